description: >
  When does transfer help, and when does it hurt? The offset's size h, its length scale and the
  target's amplitude vary, and with them the relative strength ξ of section 4.2 of Lin and Reimherr
  (2024). guarded mixes satl with target_only, and should be near the better of the two everywhere.
experiment: transfer
grid:
  estimator: [target_only, satl, guarded]
  offset_scale: [0.2, 1]
  amplitude: [0.5, 1, 2]
  h: [0, 0.5, 1, 2, 3, 5]
  n: 50
  n_source: 1000
  seed: {count: 100}
labels:
  target_only: target only
  satl: SATL
  xi: $\xi$
  share: weight on SATL
  (h**2 + noise**2) / (amplitude**2 + h**2 + noise**2): nominal $\xi$
compare:
  - {name: gain, output: risk, across: estimator, baseline: target_only}
  - {name: guard, output: risk, across: estimator, baseline: satl, select: {estimator: [satl, guarded]}}
figures:
  - {name: against_h, x: h, y: risk, hue: estimator, row: offset_scale, col: amplitude, log: y}
  - name: against_xi
    x: (h**2 + noise**2) / (amplitude**2 + h**2 + noise**2)
    y: risk
    hue: estimator
    row: offset_scale
    col: amplitude
    log: y
  - {name: strength, x: h, y: xi, hue: amplitude, col: offset_scale, select: {estimator: satl}}
  - {name: share, x: h, y: share, hue: amplitude, col: offset_scale, select: {estimator: guarded}}
