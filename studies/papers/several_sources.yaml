description: >
  After Wang, Wang and He (2023). Four sources differ from the target by smooth functions of size h.
  Does offset transfer beat the target alone, near or far, while pooling far sources does not?
experiment: regression
grid:
  n: 50
  n_source: 75
  sources: 4
  h: [0.05, 0.25, 0.5, 1]
  target: 3 * sin(4 * pi * x)
  source_target: 3 * sin(4 * pi * x) + h * source / 4 * exp(x)
  kernel: matern(nu=1.5, length_scale=0.3)
  estimator: [target_only, pooled, offset]
  lam: [1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1]
  source_lam: 1e-4
  seed: {count: 20}
expect:
  - {name: Offset transfer helps, lower: risk, of: {estimator: offset}, than: {estimator: target_only}, best: lam}
  - {name: Pooling near sources helps, lower: risk, of: {estimator: pooled}, than: {estimator: target_only},
     best: lam, select: {h: 0.05}}
  - {name: Pooling far ones hurts, lower: risk, of: {estimator: target_only}, than: {estimator: pooled},
     best: lam, select: {h: 1}}
figures:
  - {name: main, x: h, y: risk, hue: estimator, best: lam, pointwise: true, log: xy}
