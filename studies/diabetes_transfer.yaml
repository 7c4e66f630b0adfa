name: diabetes_transfer
description: >
  Disease progression in scikit-learn's diabetes data, which needs no download. With few labelled
  patients of one sex, how much do those of the other help?
experiment: table
grid:
  dataset: diabetes             # for your own data: source and target, or file, and a response
  split: sex == 2               # true for the target's rows
  n: [10, 20, 40, 80, 140]
  estimator: [target_only, source_only, pooled, satl, guarded, importance_weighted]
  seed: {count: 20}
labels: {n: labelled target rows n, test_error: mean squared test error}
compare:
  - {output: test_error, across: estimator, baseline: target_only}
figures:
  - {name: learning_curves, x: n, y: test_error, hue: estimator, log: x}
