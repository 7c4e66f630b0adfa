"""The predictions between covariances, for random features and from a pool, beside simulations."""

import numpy as np
import pytest

import solvers


def ridge(Z, y, lam):
    if len(Z) < Z.shape[1]:
        return Z.T @ np.linalg.solve(Z @ Z.T + len(y) * lam * np.eye(len(y)), y)
    return np.linalg.solve(Z.T @ Z + len(y) * lam * np.eye(Z.shape[1]), Z.T @ y)


@pytest.mark.parametrize(("n", "lam"), [(150, -0.02), (120, 0.05), (25, -0.02), (25, 0), (150, 0)])
def test_between_covariances(n, lam):
    rng, i = np.random.default_rng(0), np.arange(60)
    S, T, beta = 0.5 ** abs(i[:, None] - i), 1.0 + 2 * (i % 3), rng.normal(size=60) / 8
    rows = rng.standard_normal((150, n, 60)) @ np.linalg.cholesky(S).T
    misses = [ridge(X, X @ beta + 0.4 * rng.normal(size=n), lam) - 1.5 * beta for X in rows]
    predicted = solvers.predict_risk_shifted(
        S, beta, n, lam, 0.4, test_covariance=T, test_coefficients=1.5 * beta
    )
    assert predicted.risk == pytest.approx(np.mean(np.square(misses) @ T), rel=0.06)


def test_a_singular_covariance_leaves_its_null_space_unlearnt():
    S, beta = np.repeat([1.0, 0], 10), np.ones(20)
    for given in (S, np.diag(S)):
        found = solvers.predict_risk_shifted(given, beta, 30, 0, 1, test_covariance=np.ones(20))
        assert (found.bias2, found.variance) == pytest.approx((10, 10 / 20))
    assert solvers.predict_risk_shifted(S, beta, 10, 0, 1).risk == np.inf


def test_a_negative_lam_ends_at_the_edge_of_marchenko_and_pastur():
    edge, ones = (1 - 0.5) ** 2, np.ones(100)
    assert np.isfinite(solvers.predict_risk_shifted(ones, ones, 400, -0.999 * edge, 1).risk)
    assert np.isnan(solvers.predict_risk_shifted(ones, ones, 400, -1.001 * edge, 1).risk)


@pytest.mark.parametrize(("n", "p", "lam"), [(100, 30, 0), (60, 60, 1e-3), (40, 150, 1e-5)])
def test_random_features(n, p, lam):
    rng, j, risks = np.random.default_rng(0), np.arange(1.0, 401), []
    for _ in range(100):
        F, G = (
            rng.normal(size=(400, p)) * np.sqrt(j[:, None] ** -1.5 / p),
            rng.normal(size=(n, 400)),
        )
        fit = F @ ridge(G @ F, G @ (1 / j) + 0.3 * rng.normal(size=n), lam)
        risks.append(np.sum((fit - 1 / j) ** 2))
    predicted = solvers.predict_risk_features(j**-1.5, 1 / j, n, lam, 0.3, rank=p)
    assert predicted.risk == pytest.approx(np.mean(risks), rel=0.1)


@pytest.mark.parametrize(("lam", "tail"), [(0, 0), (1e-3, 0.1), (0, 0.1)])
@pytest.mark.parametrize("n", [20, 200])
def test_many_features_are_the_kernel(n, lam, tail):
    given = np.append(np.arange(1.0, 50) ** -2, 0), np.ones(50), n, lam, 0.3
    many = solvers.predict_risk_features(*given, rank=1e12, tail=tail)
    whole = solvers.predict_risk(*given, tail=tail)
    assert (many.bias2, many.variance) == pytest.approx((whole.bias2, whole.variance), rel=1e-6)


@pytest.mark.parametrize(
    ("n", "lam", "weighted"), [(30, 1e-2, False), (80, 0, False), (60, 1e-2, True)]
)
def test_a_pool(n, lam, weighted):
    rng, k, M = np.random.default_rng(0), solvers.Gaussian(3), 200
    X, T = rng.standard_normal((M, 10)), 0.3 + rng.standard_normal((100, 10))
    y, wanted, sd = np.sin(X[:, 0]), np.sin(T[:, 0]), 0.3 * np.abs(X[:, 1])
    w = np.exp(X[:, 0]) * (X[:, 2] > -1) if weighted else np.ones(M)
    K, K_test, shifted, held = k(X, X), k(T, X), [], []
    for _ in range(300):
        i, rest = np.split(rng.permutation(M), [n])
        i = i[w[i] > 0]
        A = np.linalg.inv(K[np.ix_(i, i)] + np.diag(n * lam / w[i]))
        for found, S, f in (
            (shifted, K_test[:, i] @ A, wanted),
            (held, K[np.ix_(rest, i)] @ A, y[rest]),
        ):
            found.append([np.mean((S @ y[i] - f) ** 2), np.mean(S**2 @ sd[i] ** 2)])
    for found, test in ((shifted, {"X_test": T, "y_test": wanted}), (held, {})):
        predicted = solvers.predict_risk_pool(k, X, y, n, lam, sd, weights=w, **test)
        assert [predicted.bias2, predicted.variance] == pytest.approx(np.mean(found, 0), rel=0.06)


def test_a_whole_pool_is_the_fit_itself_and_a_finite_space_is_least_squares():
    rng, k = np.random.default_rng(0), solvers.Linear()
    X, y = rng.standard_normal((300, 20)), rng.standard_normal(300)
    whole = solvers.predict_risk_pool(k, X, y, 300, 0.1, X_test=X[:9], y_test=y[:9])
    assert whole.risk == pytest.approx(np.mean((X[:9] @ ridge(X, y, 0.1) - y[:9]) ** 2))
    least = solvers.predict_risk_pool(k, X, X[:, 0], 100, 0, 1)
    assert least.risk == pytest.approx(20 / 79, rel=0.05) and least.error < 0.01


def test_a_pool_with_close_pairs_settles_near_interpolation():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 6))
    X[150:] = X[:50] + 1e-4 * rng.standard_normal((50, 6))
    assert solvers.predict_risk_pool(solvers.Gaussian(3), X, X[:, 0], 100, 1e-8, 1).error < 0.01


def test_what_is_wrong_is_named():
    X, k = np.ones((9, 2)), solvers.Linear()
    with pytest.raises(ValueError, match="larger pool"):
        solvers.predict_risk_pool(k, X, X[:, 0], 10, 1)
    with pytest.raises(ValueError, match="Raise memory"):
        solvers.predict_risk_pool(k, X, X[:, 0], 5, 1, memory=100)
    with pytest.raises(ValueError, match="negative eigenvalue"):
        solvers.predict_risk_shifted([[1, 2], [2, 1]], [1, 1], 5, 1, 1)
    with pytest.raises(ValueError, match="must have shape"):
        solvers.predict_risk_shifted([1, 2], [1, 1, 1], 5, 1, 1)


def test_integer_coefficients_do_not_overflow_when_squared():
    unlearnt = solvers.predict_risk([0.0], np.array([100_000], np.int32), n=10, lam=1, noise=0)
    assert unlearnt.bias2 == 1e10
