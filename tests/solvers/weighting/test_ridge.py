import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from solvers import Gaussian, ImportanceWeightedRidge, Polynomial


def problem(n=150):
    rng = np.random.default_rng(0)
    X, X_target = rng.normal(1, 0.5, (n, 1)), rng.normal(1.8, 0.25, (n, 1))
    return X, np.sinc(X[:, 0]) + 0.05 * rng.normal(size=n), X_target


def reference(X, y, weights, lam, T):
    ridge = KernelRidge(alpha=lam * weights.sum(), kernel="rbf", gamma=0.5)
    return ridge.fit(X, y, sample_weight=weights).predict(T)


def test_scikit_learns_checks():
    check_estimator(ImportanceWeightedRidge(lams=[1e-3, 1e-1], cv=2), on_skip=None)


def test_lambda_minimises_the_weighted_cross_validation_error():
    X, y, X_target = problem()
    lams = [1e-6, 1e-4, 1e-2, 1]
    model = ImportanceWeightedRidge(Gaussian(1.0), lams, cv=KFold(5)).fit(X, y, X_target)
    w, errors = model.weights_, np.zeros((4, len(X)))
    intercept = np.average(y, weights=w)
    y = y - intercept
    for fold in range(5):
        held = np.arange(len(X)) // 30 == fold
        for error, lam in zip(errors, lams, strict=True):
            error[held] = reference(X[~held], y[~held], w[~held], lam, X[held]) - y[held]
    expected = np.average(errors**2, weights=w, axis=1)

    np.testing.assert_allclose(model.cv_errors_, expected, rtol=1e-6)
    assert model.lam_ == lams[expected.argmin()]
    assert model.ess_ < len(X) / 2
    np.testing.assert_allclose(
        model.predict(X_target), intercept + reference(X, y, w, model.lam_, X_target), atol=1e-6
    )


def test_weights_rescue_a_misspecified_model():
    X, y, X_target = problem(300)
    model = ImportanceWeightedRidge(Polynomial(degree=1), clip=None)
    plain, weighted = (
        np.mean((model.fit(X, y, rows).predict(X_target) - np.sinc(X_target[:, 0])) ** 2)
        for rows in (None, X_target)
    )
    assert weighted < plain / 5


def test_a_pipeline_scales_the_target_rows_too():
    X, y, X_target = problem()
    X, X_target = 100 + 10 * X, 100 + 10 * X_target
    steps = StandardScaler(), ImportanceWeightedRidge()
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(*steps, transform_input=["X_target"]).fit(X, y, X_target=X_target)
    scale = StandardScaler().fit(X).transform
    by_hand = ImportanceWeightedRidge().fit(scale(X), y, scale(X_target))
    np.testing.assert_allclose(pipeline.predict(X_target), by_hand.predict(scale(X_target)))

    with pytest.warns(UserWarning, match="transform_input"):
        make_pipeline(*steps).fit(X, y, importanceweightedridge__X_target=X_target)


def test_target_columns_in_another_order_are_refused():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    with pytest.raises(ValueError, match="same order"):
        ImportanceWeightedRidge().fit(frame, frame["a"], frame[["b", "a"]])


def test_a_search_reaches_the_kernel_and_passes_the_target_rows():
    X, y, X_target = problem(60)
    search = GridSearchCV(ImportanceWeightedRidge(cv=2), {"kernel__length_scale": [1e-3, 1]}, cv=2)
    best = search.fit(X, y, X_target=X_target[:40]).best_estimator_
    assert best.kernel == Gaussian(1)
    assert best.ess_ < 30
