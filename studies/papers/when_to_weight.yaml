description: >
  After Gogolashvili, Zecchin, Kanagawa, Kountouris and Filippone (2023). Between shifted normals, the
  target is smooth at k = 1 and nearly a step at k = 25. Do importance weights help only for the
  step, which the Gaussian kernel cannot fit?
experiment: regression
grid:
  n: 200
  k: [1, 25]
  inputs: normal(0, sqrt(0.5))
  test_inputs: normal(1.5, sqrt(0.3))
  target: exp(-abs(x) ** (-2 * k))
  kernel: gaussian(sqrt(0.5))
  noise: 0.05
  weights: ["1", ratio]
  lam: {from: 1e-8, to: 0.1, num: 8, log: true}
  seed: {count: 60}
labels: {"1": unweighted, ratio: weighted}
expect:
  - {name: Weights help for the step, lower: risk, of: {weights: ratio}, than: {weights: "1"}, best: lam, select: {k: 25}}
  - {name: They are not needed otherwise, lower: risk, of: {weights: "1"}, than: {weights: ratio}, best: lam,
     factor: 1.1, select: {k: 1}}
figures:
  - {name: main, x: lam, y: risk, hue: weights, col: k, log: xy}
