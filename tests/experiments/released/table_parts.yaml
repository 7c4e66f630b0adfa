experiment: table
grid:
  estimator: [ridge, flow, nystrom(8), own.py:smoother]
  kernel: [gaussian, "matern(nu=0.5, length_scale=2)"]
  tune: [cv(3), holdout]
  n: [12, 20]
  seed: [0]
  dataset: iris
