description: >
  Canatar, Bordelon and Pehlevan (2021). The training inputs fill r of 120 coordinates, and the test
  inputs fill all. Does the predicted curve hold: quicker learning for a smaller r, and a plateau
  once r misses part of the target?
experiment: regression
grid:
  n: [10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600]
  d: 120
  r: [30, 40, 60, 120]
  inputs: normal(variance=i <= r)
  test_inputs: normal
  target: linear((1 if i <= 40 else 0.1 if i <= 60 else 0) / sqrt(40.2))
  kernel: linear
  noise: 0
  record: [theory]
  seed: {count: 30}
derive: {lam: 0.12 / n}
expect:
  - {name: The predicted risk, match: risk, to: risk_theory, where: n <= 0.75 * r or n >= 1.5 * r}
figures:
  - {name: main, x: n, y: risk, reference: risk_theory, hue: r, log: xy}
