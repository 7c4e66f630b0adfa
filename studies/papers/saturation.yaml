description: >
  After Li, Zhang and Lin (2023). The target is an eigenfunction, so it is as smooth as any source
  condition s asks. At the λ that suits s, do flow and cut-off reach the rate −s/(s + ½), while
  ridge stops improving at s = 2?
experiment: regression
grid:
  n: {from: 250, to: 1500, num: 5, log: true}
  s: [1.5, 2.5, 3.5]
  target: eigen(j == 2)
  kernel: brownian
  estimator: [ridge, flow, cutoff]
  noise: 0.2
  seed: {count: 30}
derive: {lam: 0.01 * n ** (-1 / (s + 0.5))}
expect:
  - name: Ridge saturates
    rate: risk
    along: n
    exponent: -min(s, 2) / (s + 0.5)
    rival: -s / (s + 0.5)
    select: {estimator: ridge}
  - name: Flow and cut-off do not
    rate: risk
    along: n
    exponent: -s / (s + 0.5)
    rival: -min(s, 2) / (s + 0.5)
    select: {estimator: [flow, cutoff]}
figures:
  - {name: main, x: n, y: risk, hue: estimator, col: s, log: xy}
