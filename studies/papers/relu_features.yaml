description: >
  After Mei and Montanari (2022). With N random ReLU features on a sphere and almost no penalty, does
  the risk peak where N equals n, and fall again beyond?
experiment: regression
grid:
  n: 300
  d: 100
  N: [30, 60, 120, 180, 240, 270, 300, 330, 375, 480, 750, 1500]
  inputs: sphere(sqrt(d))
  target: linear(1 / sqrt(d))
  estimator: features(N, activation=max(z, 0))
  lam: [1e-6, 1e-3]
  n_test: 1000
  record: [theory]
  seed: {count: 20}
expect:
  - {name: The peak, peak: risk, along: N, between: [0.9 * n, 1.1 * n], select: {lam: 1e-6}}
  - {name: The predicted risk, match: risk, to: risk_theory, where: N <= 0.8 * n or N >= 1.25 * n}
figures:
  - {name: main, x: N, y: risk, reference: risk_theory, hue: lam, log: xy, marks: [n]}
