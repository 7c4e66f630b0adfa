"""What theorists measure, against dense NumPy, scikit-learn and refitting."""

import mpmath
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut

import solvers
from solvers.spectral.features import random_features

RNG = np.random.default_rng(0)
X, T = RNG.normal(size=(25, 2)), RNG.normal(size=(7, 2))
y, WEIGHTS = 3 + np.sin(X[:, 0]) + 0.1 * RNG.normal(size=25), RNG.exponential(size=25)
WEIGHTS[3] = 0
KERNEL = solvers.Matern(1.5)


def dense_gain(A, lam, filter, step=None, order=None):
    eye = np.eye(len(A))
    if filter == "descent":
        shrinks = (np.linalg.matrix_power(eye - step * A, t) for t in range(round(1 / step / lam)))
        return step * sum(shrinks)
    if filter == "flow":  # the integral of exp(−tA) from 0 to 1/λ
        return scipy.linalg.expm(np.block([[-A, eye], [0 * A, 0 * A]]) / lam)[: len(A), len(A) :]
    if filter == "cutoff":
        return scipy.linalg.pinvh(A, atol=lam, rtol=0)
    inverse = np.linalg.inv(A + lam * eye)
    return sum(np.linalg.matrix_power(lam * inverse, k) for k in range(order or 1)) @ inverse


@pytest.mark.parametrize(
    "filter",
    [
        {"filter": "ridge"},
        {"filter": "flow"},
        {"filter": "cutoff"},
        {"filter": "iterated", "order": 3},
        {"filter": "descent", "step": 0.5},
        {"filter": "descent", "step": 4.0},  # it overshoots the first eigenvalue
    ],
)
def test_a_filter_and_its_statistics(filter):
    K, root = KERNEL(X, X), np.sqrt(WEIGHTS)
    fit = solvers.decompose(KERNEL, X, WEIGHTS).fit(y, [0.01, 0.05], **filter)
    for at, lam in enumerate(fit.lam):
        S = root[:, None] * dense_gain(root[:, None] * K * root / 25, lam, **filter) * root / 25
        alpha, H = S @ y, K @ S
        residuals = y - H @ y
        expected = {
            "coefficients": alpha,
            "norm2": alpha @ K @ alpha,
            "leverages": H.diagonal(),
            "dof": H.trace(),
            "training_error": np.average(residuals**2, weights=WEIGHTS),
            "loo": np.average((residuals / (1 - H.diagonal())) ** 2, weights=WEIGHTS),
            "gcv": np.average(residuals**2, weights=WEIGHTS) / (1 - H.trace() / 24) ** 2,
        }
        for name, value in expected.items():
            np.testing.assert_allclose(
                getattr(fit, name)[..., at], value, 1e-8, 1e-10, err_msg=name
            )
        np.testing.assert_allclose(fit.predict(T)[:, at], KERNEL(T, X) @ alpha, 1e-8)


@pytest.mark.parametrize("lam", [0, 0.01])
def test_loo_is_the_error_of_refitting(lam):
    log_lam = np.log(lam) if lam else -np.inf
    left_out = [
        solvers.solve(KERNEL, X, y, log_lam, weights=WEIGHTS * (np.arange(25) != i)).predict(X)[i]
        for i in range(25)
    ]
    loo = solvers.decompose(KERNEL, X, WEIGHTS).fit(y, lam).loo
    assert loo == pytest.approx(np.average((y - left_out) ** 2, weights=WEIGHTS))


@pytest.mark.parametrize("d", [5, 60])
def test_zero_lambda_is_the_least_squares_fit_of_least_norm(d):
    rows, new = RNG.normal(size=(25, d)), RNG.normal(size=(4, d))
    expected = new @ np.linalg.lstsq(rows, y)[0]
    path = solvers.solve(solvers.Linear(), rows, y, [0.0, -np.inf, -2.0]).predict(new)
    np.testing.assert_allclose(path[:, 1], expected)
    np.testing.assert_allclose(
        path[:, 2], solvers.solve(solvers.Linear(), rows, y, -2).predict(new)
    )
    model = solvers.KernelRidge(solvers.Linear(), lam=0).fit(rows, y)
    np.testing.assert_allclose(model.predict(new), expected)


def test_the_error_of_an_interpolant_is_never_understated():
    x, t = np.sort(RNG.random(12)), np.linspace(0.1, 0.9, 5)
    for length_scale in (0.02, 0.1, 0.2, 0.5, 3, 1e4):
        with mpmath.workdps(200):
            K, k = (
                mpmath.matrix(
                    [
                        [mpmath.exp(-(((mpmath.mpf(a) - b) / length_scale) ** 2) / 2) for b in x]
                        for a in A
                    ]
                )
                for A in (x, t)
            )
            exact = np.array((k * mpmath.lu_solve(K, y[:12].tolist())).tolist(), float)[:, 0]
        fit = solvers.solving.solve_quietly(solvers.Gaussian(length_scale), x, y[:12], -np.inf)
        values, error = fit.predict_with_error(t)
        assert np.linalg.norm(values - exact) <= 10 * error * np.linalg.norm(exact)


def test_the_intercept_is_not_penalised():
    Y = np.column_stack([y, -2 * y])
    ours = solvers.KernelRidge(solvers.Linear(), 0.3, fit_intercept=True).fit(X + 2, Y, WEIGHTS)
    theirs = Ridge(0.3 * WEIGHTS.sum()).fit(X + 2, Y, WEIGHTS)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_)
    np.testing.assert_allclose(ours.predict(T), theirs.predict(T))


@pytest.mark.parametrize("intercept", [False, True])
def test_closed_form_leave_one_out_equals_its_splits(intercept):
    closed, refitted = (
        solvers.KernelRidgeCV(KERNEL, [1e-4, 0.1], cv=cv, fit_intercept=intercept).fit(
            X, y, WEIGHTS
        )
        for cv in ("loo", list(LeaveOneOut().split(X)))
    )
    np.testing.assert_allclose(closed.cv_errors_, refitted.cv_errors_, 1e-7)


def test_the_estimators_gcv_is_the_fits():
    found = solvers.KernelRidgeCV(KERNEL, [0, 0.1], cv="gcv").fit(X, y, WEIGHTS).cv_errors_
    fit = solvers.decompose(KERNEL, X, WEIGHTS / WEIGHTS.mean()).fit(y, [0, 0.1])
    np.testing.assert_allclose(found, fit.gcv)


def test_inputs_that_scikit_learn_takes():
    expected = solvers.KernelRidge().fit(X, y).predict(T)
    model = solvers.KernelRidge().fit(scipy.sparse.csr_matrix(X), y, sample_weight=2.0)
    np.testing.assert_allclose(model.predict(scipy.sparse.csr_matrix(T)), expected)
    K = solvers.Gaussian()(np.vstack([X, T]), np.vstack([X, T]))
    looked_up = solvers.KernelRidge(lambda A, B: K[A.astype(int), B.astype(int).T])
    numbers = np.arange(32)[:, None]
    np.testing.assert_allclose(looked_up.fit(numbers[:25], y).predict(numbers[25:]), expected)


@pytest.mark.parametrize(
    "kernel",
    [
        solvers.Gaussian(0.5),
        solvers.Matern(0.5, 0.5),
        solvers.Periodic(1),
        solvers.Periodic(2),
        solvers.Brownian(0.5),
        solvers.Linear(),
    ],
    ids=repr,
)
def test_random_features_average_to_their_kernel(kernel):
    x = np.array([[0.1], [0.4], [0.95]])
    features = random_features(kernel, 1, 100_000, np.random.default_rng(0))(x)
    products = 100_000 * features[:, None] * features
    errors = np.abs(products.mean(axis=2) - kernel(x, x))
    assert np.all(errors < 4 * products.std(axis=2) / np.sqrt(100_000))
