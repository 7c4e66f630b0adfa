experiment: regression
grid:
  estimator: [ridge, flow, nystrom(8), divided(2), own.py:smoother]
  kernel: [gaussian(0.3), own.py:rational]
  weights: ["1", ratio]
  noise_draws: [null, 3]
  lam: [0.001, 0.1]
  seed: [0]
  n: 30
  test_inputs: density(1 + x)
  record: [training_error, fit]
