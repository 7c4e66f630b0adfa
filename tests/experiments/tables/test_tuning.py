import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import StandardScaler

import orchestrator
from orchestrator.experiments.tables.encoding import Centred
from orchestrator.experiments.tables.table import LAMS, table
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
