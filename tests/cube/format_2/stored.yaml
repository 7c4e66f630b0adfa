experiment: stored.py:run
grid:
  n: [10, 20, 30]
  d: [1, 2, 3]
  nu: [0.5, .inf]
  seed: {count: 2}
zip: [[n, d]]
