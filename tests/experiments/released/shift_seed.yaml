experiment: covariate_shift
grid: {estimator: [ridge, "seeded.py:guess"], seed: [0], n: 10, d: 3, n_test: 10}
