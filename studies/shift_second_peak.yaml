description: >
  Past the range of Chen, Liu, Suzuki and Cevher (2024): the variance peaks near n = d, so does it
  peak again near n = d²/2, where the rows are as many as the kernel's quadratic features? At d = 60
  there are 1,891 features of degree 2 or less. The paper's kernel has degree 5.
experiment: covariate_shift
grid:
  n: [15, 30, 60, 120, 250, 500, 1000, 1500, 1900, 2500, 3500, 5000, 10_000, 20_000, 50_000]
  d: 60
  alpha: 0.5
  degree: [2, 3, 5]
  C: 1e-5
  seed: {count: 3}
  noise_draws: 2                # the exact variance would take n² of memory
  n_test: 500
  tol: 1e-3
derive:
  solver: "'auto' if n <= 5000 else 'nystrom' if degree == 2 else 'blockwise'"
# Nearer to the 39,711 cubic features, one solve at a higher degree takes over half an hour.
where: n <= 5000 or (seed == 0 and (degree == 2 or n <= (10_000 if degree == 3 else 20_000)))
labels: {bias2: squared bias}
figures:
  - {name: peaks, x: n, y: variance, hue: degree, log: xy, band: none}
  - {name: risk, x: n, y: [risk, variance, bias2], col: degree, log: xy, band: none}
