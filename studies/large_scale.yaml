description: >
  Do the solvers for large n agree, and does the risk keep falling up to a million rows? Nyström
  runs at every size, and the exact blockwise method up to n = 50,000 on the same draws. C is small
  enough to keep λ within their reach, and is not tuned.
experiment: sobolev_rate
grid:
  solver: [nystrom, blockwise]
  n: [5_000, 50_000, 1_000_000]
  d: 3
  alpha: 3
  C: 0.7
  seed: {count: 2}
  tol: 1e-4
  memory: 1.5e9                 # bytes for one solve
where: solver == "nystrom" or n <= 50_000
spread: n >= 1e6 or (solver == "blockwise" and n >= 50_000)   # each uses all the workers
compare:
  - {output: risk, across: solver, baseline: blockwise, where: n <= 50_000}
figures:
  - {name: decay, x: n, y: risk, hue: solver, log: xy, band: none}
