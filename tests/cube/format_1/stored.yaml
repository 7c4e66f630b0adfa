experiment: stored.py:run
grid:
  kind: [a, "=b"]
  n: [10, 20, 30]
  d: [1, 2, 3]
  seed: {count: 2}
zip: [[n, d]]
derive: {m: 2 * n}
where: n < 30 or seed == 0
