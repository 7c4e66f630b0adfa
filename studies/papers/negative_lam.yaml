description: >
  Patil, Du and Tibshirani (2024). The covariance is AR(1), and the slopes are the mean of its first
  and last eigenvectors. When the test's slopes are s = 2 times those, is the best λ negative?
experiment: regression
grid:
  n: 1000
  d: 500
  s: [1, 2]
  inputs: normal(covariance=0.5 ** abs(i - j))
  target: eigen((j == 1) * sqrt(3) / 2 + (j == d) / sqrt(3) / 2)
  test_target: eigen(s * ((j == 1) * sqrt(3) / 2 + (j == d) / sqrt(3) / 2))
  kernel: linear
  noise: 0.1
  lam: [-0.04, -0.035, -0.03, -0.025, -0.02, -0.01, 0, 0.005, 0.01, 0.02, 0.04]
  record: [theory]
  seed: {count: 20}
expect:
  - {name: Under shift it is negative, trough: risk, along: lam, between: [-1, -0.001], select: {s: 2}}
  - {name: Without shift it is not, trough: risk, along: lam, between: [0, 1], select: {s: 1}}
  - {name: The predicted risk, match: risk, to: risk_theory, where: lam >= -0.03}
figures:
  - {name: main, x: lam, y: risk, reference: risk_theory, col: s}
