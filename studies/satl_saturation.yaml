description: >
  Does a rough Matérn kernel saturate on a smooth truth, where the Gaussian does not? A Matérn
  RKHS of order m′ below α/2 cannot beat the slope −4m′/(4m′ + d), whatever λ is (Proposition 2.1
  of Lin and Reimherr, 2024). Order 3 is smooth enough, and serves as the control.
experiment: sobolev_rate
grid:
  imposed: [gaussian, matern 0.6, matern 1, matern 3]
  estimator: [fixed, matern, matern, matern]
  order: [3, 0.6, 1, 3]  # the Gaussian ignores its entry
  alpha: 5
  n: [100, 200, 400, 800, 1600]
  seed: {count: 60}
  C: {from: 0.01, to: 10, num: 25, log: true}
zip: [[imposed, estimator, order]]
labels: {gaussian: Gaussian, matern 0.6: Matérn 0.6, matern 1: Matérn 1, matern 3: Matérn 3}
expect:
  - name: Saturation
    rate: risk
    along: n
    exponent: -4 * order / (4 * order + d)
    tolerance: 0.05
    side: at_least
    best: C
    where: 2 * order < alpha
  - name: No saturation
    rate: risk
    along: n
    exponent: -2 * alpha / (2 * alpha + d)
    best: C
    where: 2 * order >= alpha
compare:
  - {output: risk, across: imposed, baseline: gaussian, best: C}
figures:
  - name: saturation
    x: n
    y: risk
    hue: imposed
    best: C
    log: xy
    reference: n ** (-2 * alpha / (2 * alpha + d))
