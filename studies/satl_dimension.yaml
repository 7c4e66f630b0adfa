description: >
  Does the exponent −2α/(2α + d) of Lin and Reimherr (2024) hold beyond the line, where their
  experiments stop? The same smoothness is learnt in one, two and three dimensions.
experiment: sobolev_rate
grid:
  d: [1, 2, 3]
  alpha: 2
  n: [250, 500, 1000, 2000]
  seed: {count: 40}
  C: {from: 0.4, to: 2.2, step: 0.1}
expect:
  - {name: Theorem 3.1, rate: risk, along: n, exponent: -2 * alpha / (2 * alpha + d), best: C}
figures:
  - name: decay
    x: n
    y: risk
    col: d
    best: C
    log: xy
    reference: n ** (-2 * alpha / (2 * alpha + d))
  - {name: risk_against_C, x: C, y: risk, hue: n, col: d, log: y}
