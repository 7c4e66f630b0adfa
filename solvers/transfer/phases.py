"""Offset transfer for any single-phase learner: f̂_T = f̂_S + (a fit to the target's residuals).

A learner is `learn(X, y) -> predict`. Its predictions have shape (rows,), or (rows, k) for k
settings fitted side by side; such a learner also takes y of shape (n, k), a column a setting.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from solvers.arrays import FloatArray
from solvers.method import Predictor
from solvers.validation import fold_rows

Model = TypeVar("Model", bound=Predictor)
Learner = Callable[[FloatArray, FloatArray], Model]


@dataclass(frozen=True)
class TwoPhase(Generic[Model]):
    """The source's prediction plus the offset's."""

    source: Predictor
    offset: Model

    def __call__(self, T: FloatArray) -> FloatArray:
        return self.source(T) + self.offset(T)


@dataclass(frozen=True)
class Guarded(Generic[Model]):
    """share · transferred + (1 − share) · alone, with a share in [0, 1] for each setting."""

    transferred: TwoPhase[Model]
    alone: Model
    share: FloatArray

    def __call__(self, T: FloatArray) -> FloatArray:
        return self.share * self.transferred(T) + (1 - self.share) * self.alone(T)


def two_phase(
    learn: Learner[Model], source: Predictor, X: FloatArray, y: FloatArray
) -> TwoPhase[Model]:
    """Learn what the fitted `source` leaves unexplained on the target rows X, y."""
    return TwoPhase(source, learn(X, _residuals(y, source(X))))


def guarded(
    learn: Learner[Model], source: Predictor, X: FloatArray, y: FloatArray
) -> Guarded[Model]:
    """Mix the two-phase fit with the fit to the target alone, so that transfer does not hurt.

    The share minimises the squared error of the mixture's out-of-fold predictions.
    """
    base = source(X)
    residuals = _residuals(y, base)
    transferred, alone = base.copy(), np.empty_like(base)
    for train, held in fold_rows(len(X)):
        transferred[held] += learn(X[train], residuals[train])(X[held])
        alone[held] = learn(X[train], y[train])(X[held])

    gain, missed = transferred - alone, _residuals(y, alone)
    spread = np.sum(gain**2, axis=0)
    share = np.clip(np.sum(gain * missed, axis=0) / np.where(spread > 0, spread, 1), 0, 1)
    return Guarded(TwoPhase(source, learn(X, residuals)), learn(X, y), share)


def _residuals(y: FloatArray, predictions: FloatArray) -> FloatArray:
    return (y.T - predictions.T).T
