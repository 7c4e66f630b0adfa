"""Predictions beyond the rows, and polynomial kernels on columns that are not standardised."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import solvers
from solvers import AccuracyWarning, Exponential, Linear, Polynomial, solve
from tests.solvers.stress.reference import predictions


@pytest.fixture(scope="module")
def shifted():
    rng = np.random.default_rng(0)
    X, T = rng.random((1500, 1)), rng.uniform(2, 3, (300, 1))
    y = np.sin(3 * X[:, 0]) + 0.5 * rng.normal(size=1500)
    return X, y, T, predictions("exponential", np.ones(1), X, y, np.ones(1500), -9, T)


def miss(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def test_predict_warns_where_a_fit_that_met_tol_no_longer_does(shifted):
    X, y, T, exact = shifted
    fit = solve(Exponential(), X, y, -9, method="nystrom")
    with pytest.warns(AccuracyWarning, match="as at="):
        assert miss(fit.predict(T), exact) > 1e-4
    values, error = fit.predict_with_error(T)
    assert error / 10 < miss(values, exact) < 10 * error


def test_auto_meets_tol_at_the_points_that_it_is_given(shifted):
    X, y, T, exact = shifted
    values, error = solve(Exponential(), X, y, -9, at=T).predict_with_error(T)
    assert max(miss(values, exact), error) < 1e-6


def test_at_is_checked_like_x():
    with pytest.raises(ValueError, match=r"at must have shape \(rows, 2\)"):
        solve(Linear(), np.eye(2), [0, 1], -3, at=np.eye(3))


@pytest.mark.parametrize("n", [9, 100])
def test_a_polynomial_far_from_the_origin_keeps_every_mode(n):
    rng = np.random.default_rng(0)
    x, y, t = rng.uniform(10, 11, n), rng.normal(size=n), np.linspace(10, 11, 40)
    exact = np.polynomial.Polynomial.fit(x, y, 5)(t)
    fit = solvers.decompose(Polynomial(5), x).fit(y, 0)
    assert fit.dof == pytest.approx(6)
    assert miss(fit.predict(t), exact) < 1e-8
    assert miss(solve(Polynomial(5), x, y, -np.inf).predict(t), exact) < 1e-8


def test_modes_that_a_users_kernel_loses_to_rounding_are_flagged():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(10, 11, 100), rng.normal(size=100)
    with pytest.warns(AccuracyWarning):
        assert solve(lambda A, B: (1 + A @ B.T) ** 5, x, y, -np.inf).error > 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lam", [1e-8, 1e-4, 1e-2])
def test_the_linear_kernel_on_raw_units_is_ridge(lam):
    rng = np.random.default_rng(0)
    X, w = rng.uniform([2e4, 18, 0], [9e4, 70, 1], (300, 3)), rng.integers(0, 3, 300)
    y = X[:, 0] / 1e4 + X[:, 2] + 0.1 * rng.normal(size=300)
    expected = Ridge(w.sum() * lam, fit_intercept=False, solver="svd").fit(X, y, w).predict(X)
    assert_allclose(solvers.KernelRidge(Linear(), lam).fit(X, y, w).predict(X), expected, rtol=1e-8)
