experiment: table
grid: {estimator: [ridge, "own.py:smoother"], seed: [0], n: 12, dataset: iris, lam: 0.5}
