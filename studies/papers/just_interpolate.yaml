description: >
  After Liang and Rakhlin (2020), on pairs of scikit-learn's digits. With the kernel exp(−‖x − x′‖²/d)
  on pixels in [0, 1], is the interpolant within 10% of every penalised fit?
experiment: table
grid:
  dataset: digits
  keep: ["target in [2, 5]", "target in [2, 9]", "target in [3, 8]", "target in [4, 7]"]
  response: 1 if target <= 4 else -1
  standardize: false
  length_scale: 90.5              # 16·√(64/2), as the pixels run to 16
  tune: none
  n: 240
  lam: [0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2]
  scores: [error_rate]
  seed: {count: 20}
expect:
  - {name: Interpolation is about as good, lower: test_error, of: {lam: 0}, factor: 1.1}
figures:
  - {name: main, x: lam, y: test_error, hue: keep, log: xy}
