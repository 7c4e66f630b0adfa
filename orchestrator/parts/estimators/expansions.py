"""Least squares on a finite basis of [0, 1], its size chosen by cross-validation (Appendix E.2)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from orchestrator.errors import InputError
from orchestrator.parts.data import Data, Fitted, Settings, Shape
from orchestrator.parts.estimators.base import Estimator
from orchestrator.parts.estimators.transfer import FixedOffset
from solvers.arrays import FloatArray
from solvers.method import Predictor
from solvers.validation import fold_rows

Design = Callable[[FloatArray, int], FloatArray]
"""From x and a size to the basis at x, (len(x), size)."""


def cosines(x: FloatArray, size: int) -> FloatArray:
    """1, √2·cos(πx), √2·cos(2πx), ..."""
    k = np.arange(size)
    return np.cos(np.pi * np.outer(x, k)) * np.where(k > 0, np.sqrt(2), 1)


def b_splines(x: FloatArray, size: int) -> FloatArray:
    """Cubic B-splines on equally spaced knots; below size 4, polynomials of degree size − 1."""
    from scipy.interpolate import BSpline

    degree = min(size - 1, 3)
    knots = np.clip(np.arange(-degree, size + 1) / (size - degree), 0, 1)
    return np.asarray(BSpline.construct_fast(knots, np.eye(size), degree)(x))


def largest_size(n: int) -> int:
    """Several times the best size for a function in H¹, which grows like n^(1/3)."""
    return max(1, min(n // 2, round(6 * n ** (1 / 3))))


def fit_b_splines(X: FloatArray, y: FloatArray) -> Predictor:
    """The knots span the rows, and the fit is constant beyond them, where a cubic would run off."""
    ends = X.min(), X.max()
    return fit_expansion(lambda x, size: b_splines(np.interp(x, ends, (0, 1)), size), X, y)


def fit_expansion(design: Design, X: FloatArray, y: FloatArray) -> Predictor:
    y = y.reshape(len(X), 1)
    sizes = np.unique(np.geomspace(1, largest_size(len(X)), 20).round().astype(int))
    folds = [held for _, held in fold_rows(len(X))]
    size = min(sizes.tolist(), key=lambda size: _held_out_loss(design(X[:, 0], size), y, folds))
    coefficients = np.linalg.lstsq(design(X[:, 0], size), y)[0]
    return lambda T: design(T[:, 0], size) @ coefficients


def _held_out_loss(basis: FloatArray, y: FloatArray, folds: list[np.ndarray]) -> float:
    parts = [(basis[held], y[held]) for held in folds]
    grams = np.array([rows.T @ rows for rows, _ in parts])
    sums = np.array([rows.T @ values for rows, values in parts])
    # The tiny ridge stands in for the least norm where a spline has no row under it.
    ridge = 1e-12 * len(y) * np.eye(basis.shape[1])
    fits = np.linalg.solve(grams.sum(axis=0) - grams + ridge, sums.sum(axis=0) - sums)
    pairs = zip(parts, fits, strict=True)
    return float(sum(np.sum((rows @ fit - values) ** 2) for (rows, values), fit in pairs))


@dataclass(frozen=True)
class _ExpansionFit(Estimator):
    learn: Callable[[FloatArray, FloatArray], Predictor]

    def fit(self, data: Data, settings: Settings) -> Fitted:
        return Fitted(self.learn(data.X, data.y))

    def check(self, shape: Shape, settings: Settings, X: FloatArray) -> None:
        if shape.d > 1:
            raise InputError("a basis expansion is for d = 1 only. Skip other cells with `where`.")

    def memory(self, shape: Shape, settings: Settings, columns: int = 1) -> float:
        return 3 * 8 * shape.n * largest_size(shape.n)


class CosineOffset(FixedOffset):
    """The two phases of satl by least squares on cosines. For d = 1."""

    learner = _ExpansionFit(lambda X, y: fit_expansion(cosines, X, y))


class SplineOffset(FixedOffset):
    """The two phases of satl by least squares on B-splines. For d = 1."""

    learner = _ExpansionFit(fit_b_splines)
