description: >
  With 50 target rows, how much does a growing source sample help, and where does the gain level
  off? Figure 3a of Lin and Reimherr (2024), with the two basis expansions as competitors.
  Add --set tune=cv --set refit=true to give SATL the tuning and the rows that they have.
experiment: transfer
grid:
  estimator: [target_only, satl, fbe_fourier, fbe_bspline]
  h: [1, 3, 5]
  alpha: [2, 3, 4]
  n: 50
  n_source: [100, 250, 500, 750, 1000, 1500]
  C: 1
  seed: {count: 100}
labels:
  n_source: $n_S$
  alpha: $m$
  target_only: target only
  satl: SATL
  fbe_fourier: FBE (Fourier)
  fbe_bspline: FBE (B-spline)
expect:
  - name: The source term of Theorem 4.1
    rate: source_risk
    along: n_source / log(n_source)
    exponent: -2 * alpha_target / (2 * alpha_target + d)
    side: at_most
    select: {estimator: satl, alpha: 2}
  - {name: SATL beats its baselines, lower: risk, of: {estimator: satl}}
compare:
  - {output: risk, across: estimator, baseline: target_only, select: {n_source: 1500}}
figures:
  - name: figure_3a
    x: n_source
    y: risk
    hue: estimator
    row: alpha
    col: h
    band: se
    log: y
  - {name: by_smoothness, x: n_source, y: risk, hue: alpha, col: h, band: se, select: {estimator: satl}}
