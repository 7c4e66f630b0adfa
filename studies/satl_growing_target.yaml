description: >
  When the source grows like the target size to the power 1.5, does the risk fall at the offset's
  rate, faster than the target alone allows? Figure 3b of Lin and Reimherr (2024), with the two
  basis expansions as competitors.
experiment: transfer
grid:
  estimator: [target_only, satl, fbe_fourier, fbe_bspline]
  h: [1, 3, 5]
  alpha: [2, 3, 4]
  n: {from: 50, to: 150, step: 25}
  C: 1
  seed: {count: 100}
derive:
  n_source: round(n ** 1.5)
labels:
  n: $n_T$
  alpha: $m$
  target_only: target only
  satl: SATL
  fbe_fourier: FBE (Fourier)
  fbe_bspline: FBE (B-spline)
expect:
  - name: Theorem 4.1
    rate: risk
    along: n / log(n)
    exponent: -2 * alpha / (2 * alpha + d)
    side: at_most
    select: {estimator: satl}
  - {name: SATL beats its baselines, lower: risk, of: {estimator: satl}}
compare:
  - {output: risk, across: estimator, baseline: target_only, select: {n: 150}}
figures:
  - name: figure_3b
    x: n
    y: risk
    hue: estimator
    row: alpha
    col: h
    select: {estimator: [satl, target_only]}
    band: se
    log: xy
    reference: n ** (-2 * alpha / (2 * alpha + d))
  - name: competitors
    x: n
    y: risk
    hue: estimator
    row: alpha
    col: h
    band: se
    log: xy
    slopes: false
