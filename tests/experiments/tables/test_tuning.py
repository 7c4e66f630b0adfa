import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

from orchestrator.experiments.tables.tuning import LAMS, tuned
from solvers import Gaussian


def test_losses_are_weighted_out_of_fold_errors():
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(40, 2)), rng.exponential(size=40)
    y = 7 + np.sin(X[:, 0]) + 0.1 * rng.normal(size=40)
    model = tuned([Gaussian(0.1), Gaussian(1.0)], X, y, w)

    errors = np.empty(40)
    for fold in range(5):
        train = np.arange(40) % 5 != fold
        level = np.average(y[train], weights=w[train])
        ridge = KernelRidge(alpha=model.lam * w[train].sum(), kernel="rbf", gamma=0.5)
        ridge.fit(X[train], y[train] - level, sample_weight=w[train])
        errors[~train] = level + ridge.predict(X[~train]) - y[~train]
    assert model.losses.shape == (2, len(LAMS))
    assert model.kernel_index == 1
    assert model.losses.min() == pytest.approx(np.average(errors**2, weights=w))


def test_copies_in_one_group_cannot_predict_each_other():
    rng = np.random.default_rng(0)
    groups = np.arange(120) // 2
    X, y = rng.normal(size=(60, 5))[groups], rng.normal(size=60)[groups]
    assert tuned([Gaussian(0.5)], X, y).losses.min() < 0.01 * y.var()
    assert tuned([Gaussian(0.5)], X, y, groups=groups).losses.min() > 0.8 * y.var()
