description: >
  After Simon, Dickens, Karkada and DeWeese (2023), on scikit-learn's digits. Can the learning curve
  of the neural tangent kernel's interpolant be predicted on real data, with nothing fitted?
experiment: table
grid:
  dataset: digits
  response: 1 if target >= 5 else -1
  standardize: false
  kernel: ntk(depth=5)
  lam: 0
  tune: none
  n: [10, 20, 40, 80, 160, 320, 640, 1200]
  record: [theory]
  seed: {count: 20}
expect:
  - {name: The predicted error, match: test_error, to: test_error_theory}
figures:
  - {name: main, x: n, y: test_error, reference: test_error_theory, log: xy}
