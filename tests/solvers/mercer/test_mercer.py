"""The mercer method against dense solves in 100-digit arithmetic."""

import pickle
import tracemalloc
import warnings

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import solvers
from solvers.mercer.basis import expand
from solvers.mercer.least_squares import moments


def exact(X, y, T, length_scale, log_lams, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    with mpmath.workdps(100):

        def kernel(A, B):
            A, B = (
                np.vectorize(mpmath.mpf)(points) / mpmath.mpf(length_scale) for points in (A, B)
            )
            return np.vectorize(mpmath.exp)(-((A[:, None] - B) ** 2).sum(axis=2) / 2)

        K, at_T, columns = kernel(X, X), kernel(T, X), []
        for log_lam in log_lams:
            ridge = [len(X) * mpmath.exp(log_lam) / mpmath.mpf(w) for w in weights]
            system = mpmath.matrix((K + np.diag(ridge)).tolist())
            columns.append(at_T @ np.array(list(mpmath.cholesky_solve(system, y.tolist()))))
        return np.array(columns, dtype=float).T


def data(n, d=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, d))
    y = np.sin(5 * X.sum(axis=1)) + 0.5 * rng.standard_normal(n)
    return X, y, rng.uniform(X.min(axis=0), X.max(axis=0), (12, d))


def mercer(length_scale, X, y, log_lam, **options):
    return solvers.solve(solvers.Gaussian(length_scale), X, y, log_lam, method="mercer", **options)


def errors(predictions, reference):
    return np.max(np.abs(predictions - reference) / (1 + np.abs(reference)), axis=0)


@pytest.mark.parametrize("half_width", [0.01, 1, 2.5, 5])
def test_the_expansion_is_the_kernel(half_width):
    basis = expand(np.zeros(1), np.array([half_width]), 1.0, -40, 0)
    x = np.linspace(-half_width, half_width, 101)[:, None]
    features = basis.features(x) * np.exp(basis.log_d)[:, None]
    assert_allclose(features.T @ features, np.exp(-((x - x.T) ** 2) / 2), rtol=0, atol=1e-9)


@pytest.mark.parametrize("count", [1, 2, 7, 139])
def test_moments_are_sums_of_chebyshev_polynomials(count):
    rng = np.random.default_rng(count)
    z, values = rng.uniform(-1, 1, 50), rng.standard_normal((3, 50))
    expected = np.polynomial.chebyshev.chebvander(z, count - 1).T @ values.T
    assert_allclose(moments(z, values, count), expected, atol=1e-11)


@pytest.mark.parametrize(
    ("n", "d", "length_scale", "log_lams"),
    [
        (60, 1, 0.2, [3, -20, -45]),
        (50, 1, 1.0, [-10, -100, -150]),
        (40, 2, 0.7, [-8, -40]),
        (30, 3, 3.0, [-8, -38]),
    ],
)
def test_it_matches_exact_arithmetic(n, d, length_scale, log_lams):
    X, y, T = data(n, d)
    weights = np.random.default_rng(1).lognormal(size=n)
    reference = exact(X, y, T, length_scale, log_lams, weights)
    for method in ("mercer", "auto"):
        kernel = solvers.Gaussian(length_scale)
        fit = solvers.solve(kernel, X, y, log_lams, weights=weights, method=method, tol=1e-7)
        assert np.all(errors(fit.predict(T), reference) <= 10 * fit.error + 1e-13)


def test_lost_digits_are_flagged():
    X, y, T = data(30)
    X = X / 5 + 0.8 * (np.arange(30) % 2)[:, None]  # two clusters, with the fit huge between them
    T = np.linspace(X.min(axis=0), X.max(axis=0), 12)
    log_lams = [-20, -50, -80, -110]
    with pytest.warns(solvers.AccuracyWarning):
        fit = mercer(0.2, X, y, log_lams, tol=1e-10)
    actual = errors(fit.predict(T), exact(X, y, T, 0.2, log_lams))
    assert actual.max() > 1e-9
    assert np.all(actual <= 10 * fit.error)


@pytest.mark.parametrize("more", [0, 40])
def test_points_outside_the_data_are_right_too(more):
    X, y, _ = data(40)
    T = np.array([[-1e9], [-3], [-0.7], [-0.05], [1.02], [1.3], [2], [40]])
    fit = mercer(0.2, X, y, [-3, -12, *np.linspace(-1, -20, more)])
    assert errors(fit.predict(T)[:, :2], exact(X, y, T, 0.2, [-3, -12])).max() < 1e-6


def test_a_distant_point_that_cannot_be_reached_is_flagged():
    X, y, _ = data(300, 2)
    fit = mercer(0.25, X, y, -8, memory=2e7)
    with pytest.warns(solvers.AccuracyWarning, match="outside the data's range"):
        fit.predict([[1.8, 1.8]])


def test_a_path_equals_its_single_solves():
    X, y, T = data(1000)
    X[:, 0] = np.linspace(0, 1, 1000)  # a symmetric design is the hardest for the reduction
    Y, log_lams = np.column_stack([y, 1e6 * np.cos(y)]), np.linspace(30, -100, 40)
    path = mercer(0.2, X, Y, log_lams, tol=1e-9).predict(T)
    for column in (0, 1):
        for i in (0, 10, 25, 39):
            single = mercer(0.2, X, Y[:, column], log_lams[i], tol=1e-9).predict(T)
            assert_allclose(path[:, column, i], single, atol=1e-9 * np.abs(single).max())


def test_repeated_rows_and_constant_columns_are_exact_at_tiny_lambda():
    X, y, T = data(30, 2)
    X[:, 0], X[:, 1] = np.round(X[:, 0] * 5) / 5, 0.3
    fit = mercer(0.5, X, y, [-40], tol=1e-5)
    T[:, 0] = np.linspace(X[:, 0].min(), X[:, 0].max(), len(T))
    assert errors(fit.predict(T), exact(X, y, T, 0.5, [-40])).max() < 1e-5


def test_a_zero_weight_drops_its_row_however_far_it_is():
    X, y, T = data(200)
    X[0], y[0] = 1e6, 1e12
    weighted = mercer(0.2, X, y, -50, weights=np.arange(200) > 0)
    dropped = mercer(0.2, X[1:], y[1:], -50 + np.log(200 / 199))
    assert_allclose(weighted.predict(T), dropped.predict(T), atol=1e-8)


def test_a_million_rows_stream_through_little_memory():
    X, _, T = data(10**6)
    y = np.exp(-((X[:, 0] - 0.4) ** 2) / (2 * 0.2**2))  # one kernel function: any λ → 0 finds it
    tracemalloc.start()
    fit = mercer(0.2, X, y, [-60, -250], memory=2e7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7
    assert errors(fit.predict(T), np.exp(-((T - 0.4) ** 2) / (2 * 0.2**2))).max() < 1e-9


def test_a_fit_survives_pickling_and_changes_to_its_data():
    X, y, _ = data(100)
    expected = mercer(0.2, X, y, -10).predict([1.6])
    fit = mercer(0.2, X, y, -10)
    y[:] = 0
    with warnings.catch_warnings(action="error"):
        assert_allclose(pickle.loads(pickle.dumps(fit)).predict([1.6]), expected)


@pytest.mark.parametrize(
    ("kernel", "d", "log_lam", "message"),
    [
        (solvers.Matern(), 1, -5, "Gaussian kernel only"),
        (solvers.Gaussian(0.05), 1, -5, "length scales"),
        (solvers.Gaussian(0.2), 1, -1e5, "1,500 basis functions"),
        (solvers.Gaussian(0.2), 3, -60, "10,000 basis functions"),
        (solvers.Gaussian(9.0), 20, -5, "at most 8 columns"),
    ],
)
def test_each_limit_is_refused_by_name(kernel, d, log_lam, message):
    X, y, _ = data(50, d)
    with pytest.raises(ValueError, match=message):
        solvers.solve(kernel, X, y, log_lam, method="mercer")
