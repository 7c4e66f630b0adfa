description: >
  The covariate-shift experiment at d = 500, far past the range of Chen, Liu, Suzuki and Cevher
  (2024). Does the variance stay on its prediction up to 50,000 rows, and what does a Nyström
  estimator on 1,000 centres give up beside the exact one?
experiment: covariate_shift
grid:
  n: [100, 200, 350, 500, 700, 1000, 2000, 5000, 10_000, 20_000, 50_000]
  d: 500
  alpha: 0.5
  C: 1e-3
  solver: [blockwise, nystrom]
  rank: [null, 1000]
  record: [[theory], []]        # the prediction is for the exact estimator
  noise_draws: 4                # the exact variance would take n³ operations
  memory: 5e9                   # on each worker; at n = 50,000 the tiles of K are 5 GB in all
  seed: {count: 3}
zip: [[solver, rank, record]]
where: n < 20_000 or seed < 2   # a large sample varies little
spread: n >= 20_000 and solver == "blockwise"
labels: {bias2: squared bias, variance_theory: predicted}
figures:
  - {name: variance, x: n, y: variance, hue: solver, reference: variance_theory, log: xy, marks: [d]}
  - {name: bias, x: n, y: bias2, hue: solver, log: x, marks: [d]}
