name: shift_weighting
description: >
  Does importance weighting help? No weights, the true ratio and the truncated ratio are fitted to
  the same draws, as the shift grows and at each C. The paper holds that weights act as a
  regulariser that depends on the data, and that they can lower the variance.
experiment: covariate_shift
grid:
  n: 200
  d: 100
  alpha: 1
  h: [0.25, 0.5, 1, 2, 4, 8]
  C: {from: 1e-4, to: 100, num: 13, log: true}
  weighting: [none, ratio, truncated]
  clip: 2                       # the paper's 10 is not reached at a small h
  seed: {count: 30}
  n_test: 1000
labels:
  risk: excess risk
  bias2: squared bias
  ess: effective sample size
expect:
  - {name: Theorem 4.4, bound: variance <= variance_bound}
  - {name: The sharp variance bound, bound: variance <= variance_bound_sharp}
compare:
  - {name: Risk at each weighting's best C, output: risk, across: weighting, baseline: none, best: C}
  - name: Variance at the same C
    output: variance
    across: weighting
    baseline: none
    select: {C: 0.1}
figures:
  - name: tradeoff
    x: C
    y: [variance, bias2, risk]
    row: y
    col: h
    hue: weighting
    select: {h: [0.5, 2, 8]}
    where: C <= 10
    log: xy
  - {name: tuned, x: h, y: risk, hue: weighting, best: C, pointwise: true, log: x}
  - {name: ess, x: h, y: ess, hue: weighting, select: {C: 0.1}, log: xy}
