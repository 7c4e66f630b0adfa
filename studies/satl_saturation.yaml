description: >
  Does a rough Matérn kernel saturate on a smooth truth, where the Gaussian does not? A Matérn
  RKHS of order m′ below α/2 cannot beat the slope −4m′/(4m′ + d), whatever λ is (Proposition 2.1
  of Lin and Reimherr, 2024). Order 3 is smooth enough, and serves as the control.
experiment: sobolev_rate
grid:
  estimator: [fixed, matern]
  order: [0.6, 1, 3]
  alpha: 5
  n: [100, 200, 400, 800, 1600]
  seed: {count: 200}
  C: {from: 0.01, to: 10, num: 25, log: true}
where: estimator == "matern" or order == 3  # the Gaussian ignores the order, so it runs once
labels: {fixed: Gaussian, matern: Matérn, order: "$m'$"}
expect:
  - name: A rough Matérn kernel saturates
    rate: risk
    along: n
    exponent: -4 * order / (4 * order + d)
    rival: -2 * alpha / (2 * alpha + d)
    tolerance: 0.05
    side: at_least
    best: C
    where: 2 * order < alpha
  - name: A smooth kernel does not
    rate: risk
    along: n
    exponent: -2 * alpha / (2 * alpha + d)
    best: C
    where: 2 * order >= alpha
compare:
  - {output: risk, across: order, baseline: 3, best: C, select: {estimator: matern}}
  - {output: risk, across: estimator, baseline: fixed, best: C, select: {order: 3}}
figures:
  - name: saturation
    x: n
    y: risk
    hue: estimator
    col: order
    best: C
    log: xy
    sharey: true
    reference: n ** (-2 * min(alpha, 2 * order) / (2 * min(alpha, 2 * order) + d))
