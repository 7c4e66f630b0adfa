import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from solvers import importance_weights
from solvers.weighting import logistic

METHODS = ["classifier", "ulsif"]


def gaussians(n, m, mean, covariance, seed=0):
    """Rows from N(0, I) and from the target, and the true ratio at the former."""
    rng = np.random.default_rng(seed)
    p, q = multivariate_normal(np.zeros(len(mean))), multivariate_normal(mean, covariance)
    X = p.rvs(n, rng)
    return X, q.rvs(m, rng), np.exp(q.logpdf(X) - p.logpdf(X))


def shifted(n=3000, m=2000):
    return gaussians(n, m, [0.5, 0.0], [[0.6, 0.3], [0.3, 0.7]])


@pytest.mark.parametrize(("method", "limit"), [("classifier", 0.08), ("ulsif", 0.15)])
@pytest.mark.parametrize("relative", [0, 0.5])
def test_weights_approach_the_known_ratio(method, limit, relative):
    X, X_target, ratio = shifted()
    truth = ratio / (relative * ratio + 1 - relative)
    weights = importance_weights(X, X_target, method=method, relative=relative).values
    assert np.mean(np.abs(weights - truth)) < limit < np.mean(np.abs(1 - truth)) / 2
    assert weights.min() >= 0
    assert weights.max() <= 2 if relative else weights.mean() == pytest.approx(1)


def test_a_sparse_shift_is_found_among_many_features():
    X, X_target, ratio = gaussians(500, 500, np.zeros(150), np.diag([0.3] + 149 * [1]))
    assert np.mean(np.abs(importance_weights(X, X_target).values - ratio)) < 0.15


@pytest.mark.parametrize("method", METHODS)
def test_no_shift_gives_nearly_equal_weights(method):
    X, X_target, _ = gaussians(500, 500, np.zeros(5), np.eye(5))
    assert importance_weights(X, X_target, method=method).ess > 0.95 * 500


def test_newton_finds_the_mode_that_scikit_learn_finds(monkeypatch):
    monkeypatch.setattr(logistic, "BLOCK_ROWS", 128)
    X, X_target, _ = shifted(400, 300)
    rows, is_target = np.concatenate([X, X_target]), np.arange(700) >= 400
    Z = np.vstack([np.ones(700), rows.T])
    terms = np.triu_indices(3)
    penalty = np.array([0.0, 1, 1, 1, 1, 1])
    _, logit = logistic._newton(Z, is_target, terms, np.zeros(6), penalty, np.zeros(700))
    features = (Z[terms[0]] * Z[terms[1]])[1:].T
    peer = LogisticRegression(tol=1e-10).fit(features, is_target)
    assert np.mean(np.abs(logit - peer.decision_function(features))) < 1e-3


@pytest.mark.parametrize("method", METHODS)
def test_units_and_constant_features_change_nothing(method):
    X, X_target, _ = shifted(300, 300)

    def recoded(rows):
        return np.column_stack([rows * [1e-6, 1e4] + [1, 1e9], np.full(len(rows), 0.1)])

    np.testing.assert_allclose(
        importance_weights(recoded(X), recoded(X_target), method=method).values,
        importance_weights(X, X_target, method=method).values,
        atol=1e-5,
    )


@pytest.mark.parametrize("method", METHODS)
def test_binary_and_repeated_columns(method):
    X = np.repeat([0.0, 1.0], [600, 200])[:, None].repeat(2, axis=1)
    weights = importance_weights(X, 1 - X, method=method).values
    np.testing.assert_allclose(weights[[0, -1]], [1 / 3, 3], rtol=0.1)


def test_rows_that_are_not_gaussian_keep_the_logistic_fit():
    """A tilted exponential has a linear log ratio, which two fitted Gaussians get wrong."""
    rng = np.random.default_rng(0)
    X, X_target = rng.exponential(1, 4000), rng.exponential(0.4, 4000)
    weights = importance_weights(X, X_target).values
    assert np.mean(np.abs(weights - 2.5 * np.exp(-1.5 * X))) < 0.05


def test_gaussian_rows_that_need_every_term_get_the_ratio_of_their_fitted_densities():
    X, X_target, _ = shifted()
    p, q = (multivariate_normal(rows.mean(axis=0), np.cov(rows.T)) for rows in (X, X_target))
    ratio = q.pdf(X) / p.pdf(X)
    np.testing.assert_allclose(importance_weights(X, X_target).values, ratio / ratio.mean())


def test_rows_that_do_not_overlap_get_a_warning():
    X, X_target, _ = gaussians(50, 50, [0, 30], np.eye(2))
    with pytest.warns(UserWarning, match=r"do not overlap in columns \[1\]"):
        importance_weights(X, X_target)


def test_truncation_and_effective_sample_size():
    X, X_target, _ = shifted(300, 300)
    plain, clipped = importance_weights(X, X_target), importance_weights(X, X_target, clip=1.5)
    np.testing.assert_array_equal(clipped.values, np.minimum(plain.values, 1.5))
    assert plain.ess == pytest.approx(plain.values.sum() ** 2 / np.sum(plain.values**2))
    assert plain.ess < clipped.ess < 300


def test_a_users_classifier_gives_target_over_source():
    X, X_target, ratio = gaussians(2000, 1000, [0.7, 0.0], np.eye(2))
    weights = importance_weights(X, X_target, method=LogisticRegression()).values
    assert np.mean(np.abs(weights - ratio)) < 0.1


def test_a_classifier_that_memorises_is_cross_fitted():
    X, X_target, ratio = shifted(300, 300)
    forest = RandomForestClassifier(5, bootstrap=False, random_state=0)
    weights = importance_weights(X, X_target, method=forest, clip=5).values
    assert np.corrcoef(weights, ratio)[0, 1] > 0.2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"relative": 1}, "relative must be"),
        ({"clip": 0}, "clip must be positive"),
        ({"method": "kliep"}, "method must be"),
        ({"X_target": np.zeros((20, 3))}, r"X_target must have shape \(rows, 2\)"),
        ({"X_target": np.zeros((3, 2))}, "X_target has 3 rows"),
        ({"X": np.full((20, 2), np.nan)}, "NaN"),
    ],
)
def test_bad_input_is_named(change, message):
    X, X_target, _ = shifted(20, 20)
    with pytest.raises(ValueError, match=message):
        importance_weights(**{"X": X, "X_target": X_target} | change)
