description: >
  After Fischer and Steinwart (2020). The target is on the edge of H², the Matérn kernel's space, and
  the noise grows with x. Does the largest error fall like n^−0.3, even if the noise has heavy tails?
experiment: regression
grid:
  n: {from: 250, to: 16000, num: 7, log: true}
  target: 20 * abs(x - 0.5) ** 1.5
  kernel: matern(nu=1.5, length_scale=0.3)
  noise_law: [normal, student(3)]
  noise_scale: 0.5 + x
  noise_draws: 1
  scores: [sup_error]
  seed: {count: 30}
derive: {lam: 0.01 * n ** -0.8}
expect:
  - {name: The sup norm, rate: sup_error, along: n, exponent: -0.3, side: at_most}
  - {name: The squared L² norm, rate: risk, along: n, exponent: -0.8}
figures:
  - {name: main, x: n, y: [sup_error, risk], col: y, hue: noise_law, log: xy}
