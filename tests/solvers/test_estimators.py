import pickle

import numpy as np
import pytest
from sklearn import config_context, kernel_ridge
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as peer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_validate,
)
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


T, WEIGHTS = 1.5 * RNG.normal(size=(40, 2)), RNG.exponential(size=90)


def process_std(kernel, lam, weights, X=X, T=T):
    noise = lam * weights.sum() / weights
    process = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None)
    return process.fit(X, Y).predict(T, return_std=True)[1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["auto", "nystrom", "blockwise"])
@pytest.mark.parametrize("lam", [1e-6, 0.1])
def test_the_standard_deviation_is_the_gaussian_processes(method, lam):
    rows = X.copy()
    model = KernelRidge(Matern(2.5), lam, method=method).fit(rows, np.c_[Y, -Y], WEIGHTS)
    rows[:] = 0
    far = np.vstack([T, X[:3], [[1e3, 0]]])
    mean, std = pickle.loads(pickle.dumps(model)).predict(far, return_std=True)
    expected = process_std(peer.Matern(nu=2.5), lam, WEIGHTS, T=far)
    np.testing.assert_allclose(std, np.c_[expected, expected], rtol=3e-6)
    np.testing.assert_array_equal(mean, model.predict(far))


def test_the_standard_deviation_with_an_intercept_or_centres_or_no_noise():
    std = KernelRidge(lam=0.01, fit_intercept=True).fit(X, Y, WEIGHTS).predict(T, True)[1]
    wide = peer.RBF() + peer.ConstantKernel(1e6)
    np.testing.assert_allclose(std, process_std(wide, 0.01, WEIGHTS), rtol=1e-5)

    k, Z = peer.RBF(), X[:12]
    inner = np.linalg.inv(k(Z, X) @ k(X, Z) / 0.9 + k(Z)) - np.linalg.inv(k(Z))
    std = KernelRidge(lam=0.01, centers=Z).fit(X, Y).predict(T, return_std=True)[1]
    np.testing.assert_allclose(std**2, 1 + np.diag(k(T, Z) @ inner @ k(Z, T)), rtol=1e-6)

    std = KernelRidge(Matern(0.5), 0).fit(X, Y).predict(np.vstack([X[:2], T]), True)[1]
    expected = process_std(peer.Matern(nu=0.5), 1e-15, np.ones(90))
    np.testing.assert_allclose(std, np.r_[0, 0, expected], atol=1e-6)


def test_a_standard_deviation_that_cannot_be_had_is_flagged_or_refused():
    x = np.linspace(0, 1, 90)[:, None]
    with pytest.warns(AccuracyWarning, match="standard deviation may be off"):
        KernelRidge(lam=1e-17).fit(x, x[:, 0]).predict(x, return_std=True)
    many = RNG.normal(size=(40_000, 2))
    with pytest.raises(ValueError, match="did not keep"):
        KernelRidge(rank=5, memory=1e7).fit(many, many[:, 0]).predict(T, return_std=True)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("cv", [4, "loo", GroupKFold(3), TimeSeriesSplit(3)], ids=str)
def test_each_target_gets_the_fit_that_it_would_alone(cv, intercept):
    rng, groups = np.random.default_rng(1), np.arange(90) // 7 if type(cv) is GroupKFold else None
    targets = 5 + np.sin(X[:, :1]) + np.geomspace(1e-3, 3, 5) * rng.normal(size=(90, 5))
    targets[:, 0] *= 1e-45
    options = {"lams": np.logspace(-7, 0, 5), "cv": cv, "fit_intercept": intercept}
    weights = WEIGHTS * (np.arange(90) % 9 > 0)
    model = KernelRidgeCV(lam_per_target=True, **options).fit(X, targets, weights, groups)
    mean, std = model.predict(T[:5], return_std=True)
    assert len(set(model.lam_)) > 1
    for j, y in enumerate(targets.T):
        alone = KernelRidgeCV(**options).fit(X, y, weights, groups)
        assert model.lam_[j] == alone.lam_
        np.testing.assert_allclose(model.cv_errors_[j], alone.cv_errors_, rtol=1e-5)
        refit = KernelRidge(lam=alone.lam_, fit_intercept=intercept).fit(X, y, weights)
        np.testing.assert_allclose([mean[:, j], std[:, j]], refit.predict(T[:5], True), rtol=1e-5)
    shared = KernelRidgeCV(**options).fit(X, targets, weights, groups)
    np.testing.assert_allclose(shared.cv_errors_, model.cv_errors_.mean(axis=0))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("inner", [GroupKFold(3), 3], ids=str)
def test_routed_groups_reach_the_inner_splitter_if_it_wants_them(inner):
    groups, outer = np.arange(90) // 5, {"cv": GroupKFold(3), "return_estimator": True}
    with config_context(enable_metadata_routing=True):
        found = cross_validate(KernelRidgeCV(cv=inner), X, Y, params={"groups": groups}, **outer)
    train = next(GroupKFold(3).split(X, Y, groups))[0]
    given = None if inner == 3 else groups[train]
    alone = KernelRidgeCV(cv=inner).fit(X[train], Y[train], groups=given)
    np.testing.assert_array_equal(found["estimator"][0].cv_errors_, alone.cv_errors_)
