"""`fit.error` is honest: against mpmath, each λ is either right or flagged."""

import warnings
from functools import cache

import mpmath
import numpy as np
import pytest

from solvers import AccuracyWarning, Gaussian, solve

LOG_LAM = [-5, -14, -22, -30, -45, -70]
CASES = {  # n, d, length scale, noise, orders of magnitude of the weights
    "line": (45, 1, 0.3, 0.5, 0),
    "weighted": (30, 1, 1.0, 0.5, 3),
    "noise-free": (30, 1, 0.5, 0.0, 0),
    "plane": (40, 2, 0.7, 0.5, 0),
}


def exact_kernel(A, B, length_scale):
    A, B = (np.vectorize(mpmath.mpf)(points) for points in (A, B))
    squares = ((A[:, None] - B) ** 2).sum(axis=2)
    return np.vectorize(mpmath.exp)(squares / (-2 * mpmath.mpf(length_scale) ** 2))


def eliminate(A, b):
    M = np.column_stack([A, b])
    for i in range(len(b)):
        M[i + 1 :, i:] -= np.outer(M[i + 1 :, i] / M[i, i], M[i, i:])
    for i in reversed(range(len(b))):
        M[i, -1] /= M[i, i]
        M[:i, -1] -= M[:i, i] * M[i, -1]
    return M[:, -1]


@cache
def reference(case):
    n, d, length_scale, noise, orders = CASES[case]
    rng = np.random.default_rng(n)
    X, T = rng.random((n, d)), rng.uniform(0.1, 0.9, (12, d))
    y = np.sin(5 * X[:, 0]) + noise * rng.normal(size=n)
    weights = 10 ** rng.uniform(-orders / 2, orders / 2, n)
    with mpmath.workdps(70):
        K, near = exact_kernel(X, X, length_scale), exact_kernel(T, X, length_scale)
        ridges = (np.diag([n * mpmath.exp(one) / w for w in weights]) for one in LOG_LAM)
        exact = np.array([near @ eliminate(K + ridge, y) for ridge in ridges], dtype=float).T
    return Gaussian(length_scale), X, y, weights, T, exact


def attempt(case, **options):
    kernel, X, y, weights, T, exact = reference(case)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = solve(kernel, X, y, LOG_LAM, weights=weights, tol=1e-9, **options)
    actual = np.abs(fit.predict(T) - exact).max(axis=0) / np.abs(exact).max(axis=0)
    return fit, actual, [warning.category for warning in caught]


@pytest.mark.parametrize("case", CASES)
def test_auto_is_right_far_below_rounding(case):
    fit, actual, _ = attempt(case)
    assert "mercer" in fit.method
    assert actual.max() < 1e-8


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "options",
    [{"method": name} for name in ("direct", "nystrom", "blockwise", "mercer")]
    + [{"rank": 45}, {"rank": 45, "centers": "uniform"}],
    ids=str,
)
def test_each_lambda_is_right_or_flagged(case, options):
    fit, actual, warned = attempt(case, **options)
    assert warned == [AccuracyWarning] * bool(fit.error.max() > 1e-9)
    assert fit.error[0] <= 1e-9
    estimated = np.isfinite(fit.error)
    assert (actual[estimated] <= 20 * fit.error[estimated] + 1e-13).all()


def test_a_lambda_that_cannot_be_solved_predicts_nan_and_spares_the_rest():
    kernel, X, y, _, T, exact = reference("line")
    with pytest.warns(AccuracyWarning, match=r"log_lam = -70 \(error inf\)"):
        found = solve(kernel, X, y, [-70, -5], method="direct").predict(T)
    assert np.isnan(found[:, 0]).all()
    np.testing.assert_allclose(found[:, 1], exact[:, 0], atol=1e-12)


def test_a_well_conditioned_kernel_interpolates_when_lambda_underflows():
    X, y = np.arange(40.0), np.cos(np.arange(40.0))
    fit = solve(Gaussian(0.7), X, y, -2000)
    assert fit.error < 1e-12
    np.testing.assert_allclose(fit.predict(X), y, atol=1e-12)
