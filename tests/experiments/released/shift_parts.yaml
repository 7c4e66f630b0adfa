experiment: covariate_shift
grid:
  estimator: [ridge, flow, nystrom(8), divided(2)]
  kernel: [polynomial(3), matern(nu=0.5)]
  noise_draws: [null, 3]
  seed: [0]
  n: 30
  d: 8
  n_test: 40
  target: x1 * x2
