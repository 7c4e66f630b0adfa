description: >
  After Zhang, Li and Lin (2023). The target has smoothness s below ½, so it is unbounded and far
  outside the Brownian kernel's space. Does ridge still reach the rate −2s/(2s + 1)?
experiment: regression
grid:
  n: {from: 250, to: 4000, num: 5, log: true}
  s: [0.2, 0.4]
  target: eigen(j ** -(s + 0.5))
  kernel: brownian
  noise: 1
  noise_draws: 1
  seed: {count: 20}
derive: {lam: n ** (-2 / (2 * s + 1))}
expect:
  - {name: The rate holds, rate: risk, along: n, exponent: -2 * s / (2 * s + 1)}
figures:
  - {name: main, x: n, y: risk, hue: s, log: xy}
