"""Estimated importance weights against densratio and skada, on Gaussians with a known ratio.

The error is the mean of |ŵ − w| over the source rows, with both scaled to mean 1. Every method
gets the same draws.
"""

import warnings
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import multivariate_normal

import solvers
from benchmarks.harness import Row, in_fresh_process, peak_megabytes, timed


def correlated(d, rho):
    return rho ** np.abs(np.subtract.outer(np.arange(d), np.arange(d)))


def narrowed(d):
    """The shift of `covariate_shift`: the source's variances are 1/i, and the target is tighter."""
    precision = np.arange(1.0, d + 1)
    return np.diag(1 / precision), np.zeros(d), np.diag(1 / (precision + 1))


# The source's covariance, then the target's mean and covariance. The source's mean is zero.
SHIFTS = {
    "mean and scale, d = 1": (np.eye(1), np.array([0.5]), 0.5 * np.eye(1)),
    "mean, d = 10": (np.eye(10), np.full(10, 0.25), np.eye(10)),
    "variances, d = 10": narrowed(10),
    "correlations, d = 5": (correlated(5, 0.3), np.full(5, 0.2), 0.7 * correlated(5, 0.5)),
}


def sample(shift, rows, seed):
    covariance, target_mean, target_covariance = shift
    p = multivariate_normal(np.zeros(len(covariance)), covariance)
    q = multivariate_normal(target_mean, target_covariance)
    rng = np.random.default_rng(seed)
    X, X_target = (law.rvs(rows, rng).reshape(rows, -1) for law in (p, q))
    return X, X_target, np.exp(q.logpdf(X) - p.logpdf(X))


def error(weights, ratio):
    return np.mean(np.abs(weights / weights.mean() - ratio / ratio.mean()))


def ours(X, X_target, method):
    return solvers.importance_weights(X, X_target, method=method).values


def bandwidths(X):
    return np.median(pdist(X[:500])) * np.array([0.25, 0.5, 1, 2])


def by_densratio(X, X_target):
    from densratio import densratio

    # Its default grids are several times slower. These are centred on the data's own scale.
    lambda_ = np.logspace(-3, 0, 4)
    fit = densratio(X_target, X, sigma=bandwidths(X), lambda_=lambda_, verbose=False)
    return fit.compute_density_ratio(X)


def by_skada(X, X_target, adapter, **settings):
    import skada

    rows = np.concatenate([X, X_target])
    domain = np.repeat([1, -1], [len(X), len(X_target)])
    with warnings.catch_warnings(action="ignore"):
        fit = getattr(skada, f"{adapter}ReweightAdapter")(**settings)
        return fit.fit_transform(rows, sample_domain=domain)[1]["sample_weight"][: len(X)]


def by_skada_kliep(X, X_target):
    gamma = list(0.5 / bandwidths(X) ** 2)
    return by_skada(X, X_target, "KLIEP", gamma=gamma, random_state=0)


def by_skada_discriminator(X, X_target):
    """skada 0.6.0 returns source over target. Turn that round, so that its method is compared."""
    weights = by_skada(X, X_target, "Discriminator")
    towards_target = weights @ (X - X.mean(axis=0)) @ (X_target.mean(axis=0) - X.mean(axis=0)) > 0
    return weights if towards_target else 1 / weights


METHODS = {
    "classifier": partial(ours, method="classifier"),
    "ulsif": partial(ours, method="ulsif"),
    "densratio uLSIF": by_densratio,
    "skada KLIEP": by_skada_kliep,
    "skada discriminator": by_skada_discriminator,
    "skada Gaussian": partial(by_skada, adapter="Gaussian"),
}
PAIRS = [
    ("classifier", "skada discriminator"),
    ("classifier", "skada Gaussian"),
    ("ulsif", "densratio uLSIF"),
    ("ulsif", "skada KLIEP"),
]
SLOW = ("densratio uLSIF", "skada KLIEP")


def trial(method, shift, rows, seeds):
    """The mean error and the median time."""
    errors, seconds = [], []
    for seed in range(seeds):
        X, X_target, ratio = sample(shift, rows, seed)
        np.random.seed(seed)  # noqa: NPY002  densratio draws its centres from the global state
        elapsed, weights = timed(METHODS[method], X, X_target)
        errors.append(error(weights, ratio))
        seconds.append(elapsed)
    return np.mean(errors), np.median(seconds)


def large_fit(method, rows):
    X, X_target, ratio = sample(narrowed(24), rows, seed=0)
    seconds, weights = timed(ours, X, X_target, method)
    return seconds, peak_megabytes(), error(weights, ratio), error(np.ones(rows), ratio)


def measure(quick):
    rows = 300 if quick else 5000
    for method in METHODS:
        trial(method, narrowed(2), 100, seeds=1)  # imports are not timed
    for name, shift in list(SHIFTS.items())[: 1 if quick else None]:
        for method, peer in PAIRS:
            seeds = 1 if quick or peer in SLOW else 20
            our_error, our_seconds = trial(method, shift, rows, seeds)
            peer_error, peer_seconds = trial(peer, shift, rows, seeds)
            title = f"{method} weights, {rows:,} rows, shift in {name}"
            yield Row(f"{title}: error", our_error, "", peer_error, peer)
            yield Row(f"{title}: time", our_seconds, "s", peer_seconds, peer)

    rows = 3000 if quick else 150_000
    for method in ("classifier", "ulsif"):
        seconds, peak, our_error, unweighted = in_fresh_process(large_fit, method, rows)
        note = f"{seconds:.1f} s; error {our_error:.3f}, against {unweighted:.3f} for equal weights"
        yield Row(f"{method} weights, {rows:,} × 24: peak memory", peak, "MB", note=note)
