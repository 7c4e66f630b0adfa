import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import KFold, cross_val_predict

from solvers import Gaussian
from solvers.transfer.adaptive import Adaptive, CrossValidated
from solvers.transfer.paths import Ridge
from solvers.validation import fold_rows, held_out_loss

RNG = np.random.default_rng(0)
X = RNG.random((60, 2))
Y, WEIGHTS = np.sin(4 * X) + 0.1 * RNG.normal(size=X.shape), RNG.integers(0, 4, 60) / 2


def zero(train):
    return lambda T: np.zeros((len(T), 1))


@pytest.mark.parametrize("y", [Y, Y[:, 0]], ids=["two columns", "one"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_the_loss_is_that_of_scikit_learn(y, weights):
    alphas, splits = np.array([0.01, 1]), list(KFold(4).split(X))

    def fit(train):
        kept = None if weights is None else weights[train]
        return Ridge(Gaussian(0.5)).path(X[train], y[train], np.log(alphas / 45), kept)

    expected = []
    for alpha in alphas:
        peer, params = KernelRidge(alpha, kernel="rbf", gamma=2), {"sample_weight": weights}
        predictions = cross_val_predict(peer, X, y, cv=splits, params=params)
        expected.append(mean_squared_error(y, predictions, sample_weight=weights))
    assert_allclose(held_out_loss(fit, X, y, splits, weights), expected)


@pytest.mark.parametrize("n", [3, 5, 13])
def test_each_row_is_held_out_once(n):
    train, held = np.transpose(list(fold_rows(n)), (1, 0, 2))
    assert (held.sum(axis=0) == 1).all()
    assert held.any(axis=1).all()
    assert (train == ~held).all()


def test_scoring_stops_once_it_has_enough_rows():
    y = np.arange(60.0) % 5  # each fold holds twelve rows of one value
    assert held_out_loss(zero, X, y, fold_rows(60), enough=24) == (0 + 1) / 2
    assert held_out_loss(zero, X, y, fold_rows(60), enough=25) == (0 + 1 + 4) / 3


def test_weight_in_one_fold_alone_is_refused():
    with pytest.raises(ValueError, match="No split has rows of positive weight"):
        held_out_loss(zero, X, Y[:, 0], fold_rows(60), np.arange(60) % 5 == 0)


@pytest.mark.parametrize("best", range(3))
def test_a_learner_takes_the_setting_that_its_score_prefers(best, monkeypatch):
    losses = 1.0 + (np.arange(3) != best)
    monkeypatch.setattr("solvers.transfer.adaptive.held_out_loss", lambda *_: losses)
    learner = Adaptive(Ridge(Gaussian(0.5)), np.array([0.5, 1, 2]))
    chosen = CrossValidated(learner)(X, Y[:, 0])
    assert chosen.C.item() == learner.C[best]
    assert_allclose(chosen(X)[:, 0], learner(X, Y[:, 0])(X)[:, best])
