name: quickstart
description: >
  A small version of highdim_shift. Kernel ridge regression gets worse, not better, as the training
  size n nears the dimension d. Does more regularisation cure that, and do the bounds hold?
experiment: covariate_shift     # `orchestrator experiments covariate_shift` lists its parameters
grid:                           # a list is an axis of the cube; a single value is fixed
  n: [20, 40, 60, 80, 100, 120, 150, 200, 300]
  d: 100
  alpha: 1                      # the training covariance has eigenvalues i^-alpha
  h: 1                          # the size of the shift
  C: [1e-5, 1e-2, 1e-1]         # lambda = C / sqrt(n)
  seed: {count: 10}             # raise it and submit again: only the new cells run
  design: orthogonal
  n_test: 500
labels: {n: training size n, risk: excess risk, bias2: squared bias}
expect:
  - bound: variance <= variance_bound
  - bound: variance <= variance_bound_sharp
compare:
  - {output: risk, across: C, baseline: 1e-5}
figures:
  - {name: peak, x: n, y: [risk, variance, bias2], col: y, hue: C}
