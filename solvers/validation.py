"""Weighted cross-validation, for any learner that fits several settings side by side."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from solvers.arrays import FloatArray, Indices, Mask, RealArray, floats, spans
from solvers.method import Predictor

Selection = Mask | Indices
FitRows = Callable[[Selection], Predictor]
"""From the training rows to a predictor, whose last axis runs over the settings."""

FOLDS = 5
_ROWS_AT_ONCE = 2**14


def fold_rows(n: int, folds: int = FOLDS) -> Iterator[tuple[Mask, Mask]]:
    """Masks of each fold's training and held-out rows. Interleaved, so sorted rows do no harm."""
    fold_of = np.arange(n) % folds
    for fold in range(min(folds, n)):
        yield fold_of != fold, fold_of == fold


def held_out_loss(
    fit: FitRows,
    X: RealArray,
    y: RealArray,
    splits: Iterable[tuple[Selection, Selection]],
    weights: RealArray | None = None,
    *,
    enough: float = math.inf,
    by_column: bool = False,
) -> FloatArray:
    """Σ wᵢ (f₋ᵢ(xᵢ) − yᵢ)² / Σ wᵢ over the held-out rows, where f₋ᵢ was fitted without row i.

    Parameters
    ----------
    fit : callable
        `fit(train)` returns a predictor from points (rows, d) to (rows, settings), or to
        (rows, k, settings) if y has k columns, whose errors are averaged.
    X : array of shape (n, d)
    y : array of shape (n,) or (n, k)
    splits : iterable of (train, held)
        Masks or indices. A split with no weight on one of its sides is skipped.
    weights : array of shape (n,), optional
        They weight the loss. It is for `fit` to weight the training rows.
    enough : float
        No more splits are used once the held-out rows' effective size (Σw)²/Σw² reaches this.
    by_column : bool
        Whether to give each column of y its own errors, in an array of shape (k, settings).

    Returns
    -------
    array of shape (settings,)
        NaN for a setting that predicted NaN.

    Examples
    --------
    >>> X, y = np.zeros((4, 1)), np.array([0.0, 2, 0, 2])
    >>> def zero_and_mean(train):
    ...     return lambda T: np.tile([0, y[train].mean()], (len(T), 1))
    >>> held_out_loss(zero_and_mean, X, y, fold_rows(4, folds=2))
    array([2., 4.])
    """
    Y = y.reshape(len(y), -1, 1)
    w = np.ones(len(y)) if weights is None else floats(weights)
    sums, scored_weight, seen = [], 0.0, np.zeros(len(y), dtype=bool)
    for train, held in splits:
        scored = np.arange(len(y))[held][w[held] > 0]
        if not (len(scored) and w[train].any()):
            continue
        predict = fit(train)
        for rows in (scored[some] for some in spans(len(scored), _ROWS_AT_ONCE)):
            residuals = predict(X[rows]).reshape(len(rows), Y.shape[1], -1) - Y[rows]
            sums.append(np.tensordot(w[rows], np.square(residuals), 1))
        scored_weight += w[scored].sum()
        seen[scored] = True
        if enough < math.inf and w[seen].sum() ** 2 >= enough * (w[seen] @ w[seen]):
            break
    if not sums:
        raise ValueError(
            "No split has rows of positive weight both to train on and to hold out. "
            "Give more such rows, or other splits."
        )
    loss: FloatArray = np.sum(sums, axis=0) / scored_weight
    return loss if by_column else loss.mean(axis=0)
