description: >
  Does the rate of Lin and Reimherr (2024) hold up to a million rows, where the paper stops at
  3,000, and does one C serve throughout? The kernel's eigenvalues fall more slowly than the proof
  takes them to, so the best C should drift downwards as n grows.
experiment: sobolev_rate
grid:
  estimator: [fixed, adaptive]
  alpha: [2, 3]
  n: [1000, 3000, 10000, 30000, 100000, 300000, 1000000]
  seed: {count: 40}
  C: {from: 0.3, to: 3, step: 0.1}
where: estimator == "fixed" or n <= 100000  # validating five candidates on more takes seconds
labels: {alpha: $\alpha$}
expect:
  - name: Theorem 3.1
    rate: risk
    along: n
    exponent: -2 * alpha / (2 * alpha + d)
    best: C
    select: {estimator: fixed}
  - name: Theorem 3.3
    rate: risk
    along: n / log(n)
    exponent: -2 * alpha / (2 * alpha + d)
    side: at_most
    best: C
    select: {estimator: adaptive}
figures:
  - name: decay
    x: n
    y: risk
    hue: estimator
    col: alpha
    best: C
    log: xy
    reference: n ** (-2 * alpha / (2 * alpha + d))
  - {name: drift, x: n, y: risk, show: best, best: C, hue: alpha, select: {estimator: fixed}, log: x}
  - {name: risk_against_C, x: C, y: risk, hue: n, col: alpha, select: {estimator: fixed}, log: y}
