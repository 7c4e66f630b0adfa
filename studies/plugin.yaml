description: >
  Your method against the paper's, on the very same draws. plugin.py has two estimators: restated
  repeats the built-in fixed, so its paired difference is zero, and neighbours is a stranger.
  Edit one and submit again with --redo, and only its cells run.
experiment: sobolev_rate
grid:
  estimator: [fixed, plugin.py:restated, plugin.py:neighbours]
  n: [250, 500, 1000, 2000]
  seed: {count: 20}
  C: [0.5, 1, 1.5, 2, 3]
compare:
  - {output: risk, across: estimator, baseline: fixed, best: C}
figures:
  - name: decay
    x: n
    y: risk
    hue: estimator
    best: C
    log: xy
    reference: n ** (-2 * alpha / (2 * alpha + d))
