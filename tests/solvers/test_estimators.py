import numpy as np
import pytest
from sklearn import kernel_ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from solvers import AccuracyWarning, Gaussian, KernelRidge, KernelRidgeCV, Matern

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 2))
Y = np.sin(2 * X[:, 0]) + 0.2 * RNG.normal(size=90)


@pytest.mark.parametrize("estimator", [KernelRidge(), KernelRidgeCV()], ids=repr)
def test_scikit_learns_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_lam_is_scikit_learns_alpha_over_the_total_weight():
    weights = RNG.exponential(5, size=90)
    ours = KernelRidge(Gaussian(2.0), lam=1e-3).fit(X, Y, weights)
    peer = kernel_ridge.KernelRidge(1e-3 * weights.sum(), kernel="rbf", gamma=1 / 8)
    np.testing.assert_allclose(ours.predict(X), peer.fit(X, Y, weights).predict(X), atol=1e-11)


def test_a_grid_search_reaches_the_kernel_through_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), KernelRidge(Matern(2.5)))
    grid = {"kernelridge__lam": [1e-3, 10], "kernelridge__kernel__length_scale": [0.001, 2]}
    best = GridSearchCV(pipeline, grid, cv=3).fit(X, Y).best_estimator_[-1]
    assert (best.kernel, best.lam) == (Matern(2.5, 2), 1e-3)
    with pytest.raises(ValueError, match="no parameter 'degree'"):
        best.set_params(kernel__degree=2)


@pytest.mark.parametrize(
    ("cv", "splitter", "groups"),
    [
        (4, KFold(4, shuffle=True, random_state=0), None),
        (GroupKFold(3), GroupKFold(3), np.arange(90) % 7),
    ],
)
def test_one_path_scores_like_a_fit_for_each_lambda(cv, splitter, groups):
    lams = np.logspace(-6, 0, 7)
    ours = KernelRidgeCV(lams=lams, cv=cv).fit(X, Y, groups=groups)
    errors = [
        np.mean(
            (cross_val_predict(KernelRidge(lam=lam), X, Y, cv=splitter, groups=groups) - Y) ** 2
        )
        for lam in lams
    ]
    np.testing.assert_allclose(ours.cv_errors_, errors, rtol=1e-8)
    assert ours.lam_ == lams[np.argmin(errors)]
    np.testing.assert_allclose(ours.predict(X), KernelRidge(lam=ours.lam_).fit(X, Y).predict(X))


def test_an_unsolvable_lambda_is_never_fitted():
    wide = Gaussian(30.0)
    with pytest.warns(AccuracyWarning):
        assert KernelRidgeCV(wide, [1e-40, 1e-3], method="direct").fit(X, Y).lam_ == 1e-3
    with pytest.warns(AccuracyWarning), pytest.raises(ValueError, match="too small"):
        KernelRidge(wide, 1e-40, method="direct").fit(X, Y)
