description: >
  Does a Gaussian kernel of fixed bandwidth, with λ falling exponentially in n, learn a Sobolev
  function at the minimax rate, whether its smoothness is known (fixed) or chosen by validation
  (adaptive)? Figures 2 and 4 of Lin and Reimherr (2024), at full size. C is picked by its risk,
  since some C gives almost any slope.
experiment: sobolev_rate
grid:
  estimator: [fixed, adaptive]
  alpha: [2, 3]
  n: {from: 1000, to: 3000, step: 100}
  d: 1
  seed: {count: 100}
  C: {from: 0.05, to: 4, step: 0.05}
labels: {alpha: $\alpha$}
expect:
  - name: Theorem 3.1
    rate: risk
    along: n
    exponent: -2 * alpha / (2 * alpha + d)
    tolerance: 0.1
    best: C
    select: {estimator: fixed}
  - name: Theorem 3.3
    rate: risk
    along: n / log(n)
    exponent: -2 * alpha / (2 * alpha + d)
    tolerance: 0.1
    side: at_most
    best: C
    select: {estimator: adaptive}
compare:
  - {output: risk, across: estimator, baseline: fixed, best: C, where: n % 1000 == 0}
figures:
  - name: figure_2
    caption: The legends give slopes in n. The verdicts on adaptive are in n / log n.
    x: n
    y: risk
    row: alpha
    col: estimator
    best: C
    log: xy
    reference: n ** (-2 * alpha / (2 * alpha + d))
  - name: figure_4
    x: n
    y: risk
    row: estimator
    col: alpha
    best: C
    near: 7
    band: none
    log: xy
    reference: n ** (-2 * alpha / (2 * alpha + d))
  - name: slope_against_C
    x: C
    y: risk
    show: slope
    along: n
    hue: estimator
    col: alpha
    reference: -2 * alpha / (2 * alpha + d)
  - {name: risk_against_C, x: C, y: risk, hue: estimator, col: alpha, select: {n: 3000}, log: y}
