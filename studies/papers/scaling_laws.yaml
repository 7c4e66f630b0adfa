description: >
  After Maloney, Roberts and Sully (2022). Inputs with eigenvalues j^−2 are projected on N random
  features. Does the risk fall like 1/N while rows are plenty, and like 1/n while features are?
experiment: regression
grid:
  n: [10, 20, 40, 80, 640]
  N: [10, 20, 40, 80, 640]
  d: 1000
  inputs: normal(decay=2)
  target: linear(1)
  kernel: linear
  estimator: features(N)
  noise: 0
  lam: 1e-5
  record: [theory]
  seed: {count: 30}
expect:
  - {name: In features, rate: risk, along: N, exponent: -1, select: {n: 640}, where: N <= 80}
  - {name: In rows, rate: risk, along: n, exponent: -1, select: {N: 640}, where: n <= 80}
  - {name: The predicted risk, match: risk, to: risk_theory, where: "min(n, N) >= 20 and n != N"}
figures:
  - {name: main, x: n, y: risk, reference: risk_theory, hue: N, log: xy}
