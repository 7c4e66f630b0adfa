name: shift_bias_rate
description: >
  Theorem 4.6. With n and d growing together, a target in the kernel's space, bounded weights and
  lambda = C / sqrt(n), the bias should fall at least like n^(-1/4), so its square like n^(-1/2).
  The theorem asks for a large enough C.
experiment: covariate_shift
grid:
  n: [50, 100, 200, 400, 800]
  alpha: [0.5, 1, 1.5]
  h: 1
  C: [0.01, 0.1, 1, 10]
  seed: {count: 20}
  target: rkhs
  weighting: ratio
  n_test: 500
derive:
  d: n / 2
labels:
  alpha: $\alpha$
  bias2: squared bias
  bias_intrinsic + bias_reweighting: Corollary 4.5.1
expect:
  - {name: Theorem 4.6, rate: bias2, along: n, exponent: -0.5, side: at_most, tolerance: 0.05}
  - {name: Corollary 4.5.1, bound: bias2 <= bias_intrinsic + bias_reweighting}
figures:
  - {name: decay, x: n, y: bias2, col: alpha, hue: C, log: xy, reference: n ** -0.5}
  - name: bound
    x: n
    y: [bias2, bias_intrinsic + bias_reweighting]
    col: alpha
    select: {C: 1}
    log: xy
    ylabel: squared bias
    slopes: false
