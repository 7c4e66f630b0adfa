from itertools import product

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler

import orchestrator
from orchestrator.experiments.tables.encoding import Centred
from orchestrator.experiments.tables.table import LAMS, LENGTH_SCALES, table
from orchestrator.parts.data import Data, Settings
from orchestrator.parts.estimators.spectral import RidgeRegression
from orchestrator.parts.tuning import CrossValidation, Tuned
from solvers import Gaussian
from solvers.smoother import Solving


def losses(length_scale, X, y, weights, groups):
    settings = Settings(Gaussian(length_scale), Solving("auto", None, 1e-6, 10**9)).at(LAMS)
    tuned = Tuned(Centred(RidgeRegression()), CrossValidation(), list, is_hasty=True)
    return tuned.losses(Data(X, y, weights, groups=groups), [settings])[0]


def test_losses_are_weighted_out_of_fold_errors():
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(40, 2)), rng.exponential(size=40)
    y = 7 + np.sin(X[:, 0]) + 0.1 * rng.normal(size=40)
    found = losses(1.0, X, y, w, np.arange(40))

    errors = np.empty(40)
    for fold in range(5):
        train = np.arange(40) % 5 != fold
        level = np.average(y[train], weights=w[train])
        ridge = KernelRidge(alpha=LAMS[10] * w[train].sum(), kernel="rbf", gamma=0.5)
        ridge.fit(X[train], y[train] - level, sample_weight=w[train])
        errors[~train] = level + ridge.predict(X[~train]) - y[~train]
    assert found[10] == pytest.approx(np.average(errors**2, weights=w))


def test_a_given_lambda_and_length_scale_are_used():
    cell = {"n": 30, "dataset": "diabetes", "split": "sex == 2", "features": ["bmi", "bp"]}
    rows = orchestrator.draw("table", **cell)
    scaled = StandardScaler().fit(rows.X).transform
    ridge = KernelRidge(alpha=30 * 0.02, kernel="rbf", gamma=1 / 18)
    ridge.fit(scaled(rows.X), rows.y - rows.y.mean())
    errors = rows.y.mean() + ridge.predict(scaled(rows.X_test)) - rows.y_test
    found = table(**cell, estimator="ridge", kernel="gaussian(3)", lam=0.02, tune="none")
    assert found["test_error"] == pytest.approx(np.mean(errors**2))


def test_copies_in_one_group_cannot_predict_each_other():
    rng = np.random.default_rng(0)
    groups = np.arange(120) // 2
    X, y = rng.normal(size=(60, 5))[groups], rng.normal(size=60)[groups]
    assert np.nanmin(losses(0.5, X, y, np.ones(120), np.arange(120))) < 0.01 * y.var()
    assert np.nanmin(losses(0.5, X, y, np.ones(120), groups)) > 0.8 * y.var()


def unscaled(tmp_path, X, y, **cell):
    """A table that is not centred, so that ridge's own formulas may tune it."""
    header = ",".join([f"x{i}" for i in range(X.shape[1])] + ["y"])
    np.savetxt(file := tmp_path / "t.csv", np.c_[X, y], delimiter=",", header=header, comments="")
    return {"file": file, "response": "y", "estimator": "ridge", "standardize": False, **cell}


@pytest.mark.parametrize("tune", ["loo", "gcv"])
@pytest.mark.parametrize("lam", [0.01, None])
def test_a_closed_form_scores_every_length_scale(tmp_path, tune, lam):
    rng, n = np.random.default_rng(0), 30
    X = rng.normal(size=(60, 2))
    cell = unscaled(tmp_path, X, X[:, 0] + 0.3 * rng.normal(size=60), n=n, tune=tune, lam=lam)
    rows = orchestrator.draw("table", **cell)

    def loss(scale, lam):
        K = rbf_kernel(rows.X, gamma=0.5 / scale**2)
        rest = np.linalg.inv(K + (n - 1 if tune == "loo" else n) * lam * np.eye(n))
        divisor = rest.diagonal() if tune == "loo" else rest.diagonal().mean()
        return np.mean((rest @ rows.y / divisor) ** 2)

    scales = LENGTH_SCALES * np.sqrt(rows.X_target.var(axis=0).sum())
    scale, best = min(product(scales, [lam] if lam else LAMS), key=lambda pair: loss(*pair))
    assert scale > scales[0]
    found = table(**cell)
    assert found["length_scale_selected"] == pytest.approx(scale)
    assert found["log_lam"] == pytest.approx(np.log(best))


def test_leaving_one_out_leaves_its_copies_out_too(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 3)).repeat(2, axis=0), rng.normal(size=40).repeat(2)
    cell = unscaled(tmp_path, X, y, n=50, tune="loo", length_scale=1.0)
    rows = orchestrator.draw("table", **cell)
    K = rbf_kernel(rows.X, gamma=0.5)

    def loss(lam):
        errors = []
        for i, x in enumerate(rows.X):
            train = (x != rows.X).any(axis=1)
            system = K[train][:, train] + train.sum() * lam * np.eye(train.sum())
            errors.append(K[i, train] @ np.linalg.solve(system, rows.y[train]) - rows.y[i])
        return np.mean(np.square(errors))

    assert table(**cell)["log_lam"] == pytest.approx(np.log(min(LAMS, key=loss)))
