"""The low-rank bounds against the theorems as printed, in 120-digit arithmetic."""

import mpmath
import numpy as np
import pytest

from orchestrator.experiments.shift.bounds import BOUNDS, bounds
from orchestrator.experiments.shift.linearization import Linearization

D = 4


def printed_bounds(X, linear, ridge, weights, ratio, noise, sigma_q):
    def trace(A):
        return mpmath.fsum(A[i, i] for i in range(A.rows))

    n, d = X.shape
    X, eye, ones = mpmath.matrix(X), mpmath.eye(n), mpmath.ones(n, 1)
    beta, gamma, ridge = map(mpmath.mpf, (linear.beta, linear.gamma, ridge))
    W, fitted = mpmath.diag(ratio), mpmath.diag(weights)
    penalty = mpmath.diag([ridge / max(mpmath.mpf(w), mpmath.mpf(10) ** -70) for w in weights])
    gram = X * X.T / d
    K = linear.a * ones * ones.T + beta * gram + gamma * eye
    M = gram + penalty / beta
    squared = mpmath.inverse(M + gamma / beta * eye) ** 2
    scale = 8 * noise**2 * max(sigma_q) / d
    constant = 8 * noise**2 * linear.g0**2 * mpmath.norm((K + penalty) ** -1 * ones) ** 2
    return [
        scale * trace(squared * M),
        scale * trace(squared * gram) + constant,
        trace(K * W) / n,
        4 * ridge**2 / n * trace((ridge * eye + K * fitted) ** -2 * K * W),
    ]


def weightings(n, rng):
    mild, wild = rng.lognormal(size=n), np.exp(-60 * rng.random(n))
    few_heavy = np.where(np.arange(n) < 2, 1e3, 1e-12) * mild
    return {
        "none": (np.ones(n), wild),
        "truncated": (np.minimum(mild, 1), mild),
        "wild": (wild, wild),
        "few heavy": (few_heavy, few_heavy),
        "some zero": (mild * (np.arange(n) % 3 > 0), mild),
    }


@pytest.mark.parametrize("weighting", ["none", "truncated", "wild", "few heavy", "some zero"])
@pytest.mark.parametrize("n", [3, D, D + 1, 8])
@pytest.mark.parametrize("gamma", [0.0, 1e-13, 0.05])
def test_bounds_equal_the_printed_formulas(gamma, n, weighting):
    rng = np.random.default_rng(n)
    sigma = np.arange(1.0, D + 1) ** -2
    X = rng.standard_normal((n, D)) * np.sqrt(sigma)
    weights, ratio = weightings(n, rng)[weighting]
    linear = Linearization(g0=1.3, a=1.4, beta=3.0, gamma=gamma)
    ridges = np.array([1e-18, 1e-9, 1e-3, 1e9])

    ours = bounds(X, linear, ridges, weights=weights, ratio=ratio, noise=0.7, sigma_q=sigma / 2)

    with mpmath.workdps(120):
        exact = [printed_bounds(X, linear, r, weights, ratio, 0.7, sigma / 2) for r in ridges]
    for name, expected in zip(BOUNDS, np.array(exact, dtype=float).T, strict=True):
        np.testing.assert_allclose(ours[name], expected, rtol=1e-7, err_msg=name)
