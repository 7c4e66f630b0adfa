name: highdim_shift
description: >
  Figure 1 of Chen, Liu, Suzuki and Cevher (2024). How do the bias and the variance of
  importance-weighted kernel ridge regression move as n passes d, and do the bounds follow them?
  The paper gives no C, so three are tried.
experiment: covariate_shift
grid:
  n: [100, 200, 300, 400, 450, 480, 520, 550, 600, 700, 784, 900, 1000, 1200, 1500, 2000]
  d: 500
  alpha: [0.5, 1, 1.5]          # the training covariance has eigenvalues i^-alpha
  h: 1                          # the size of the shift
  C: [1e-5, 1e-3, 1e-1]         # lambda = C / sqrt(n)
  seed: {count: 10}
  design: orthogonal
labels:
  alpha: $\alpha$
  risk: excess risk
  bias2: squared bias
  variance_bound: Theorem 4.4
  variance_bound_sharp: sharp bound
  bias_intrinsic + bias_reweighting: Theorem 4.5
expect:
  - {name: The variance peaks near n = d, peak: variance, along: n, between: [0.8 * d, 1.25 * d]}
  - {name: Theorem 4.4, bound: variance <= variance_bound}
  - {name: The sharp variance bound, bound: variance <= variance_bound_sharp}
figures:
  - name: figure1
    caption: The paper's Figure 1. Each bound is scaled to lie on the curve that it bounds.
    x: n
    y: [risk, variance, bias2, variance_bound_sharp, bias_intrinsic + bias_reweighting]
    scale_to: {variance_bound_sharp: variance, bias_intrinsic + bias_reweighting: bias2}
    col: alpha
    row: C
    ylabel: test error
  - name: variance
    caption: The variance near interpolation, with Theorem 4.4 as printed and in its sharp form.
    x: n
    y: [variance, variance_bound, variance_bound_sharp]
    scale_to: variance
    col: alpha
    select: {C: 1e-5}
  - name: bias
    caption: The sine target lies outside the kernel's space, so Theorem 4.5 does not cover it.
    x: n
    y: [bias2, bias_intrinsic + bias_reweighting]
    scale_to: bias2
    col: alpha
    select: {C: 1e-5}
    log: xy
