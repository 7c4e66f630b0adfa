"""The points at which a method judges its own predictions."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from solvers.arrays import FloatArray

PROBES = 48
MIXTURES = 3


@lru_cache(maxsize=256)
def _pattern(n: int) -> tuple[NDArray[np.int64], FloatArray, FloatArray]:
    rng = np.random.default_rng(n)
    steps = rng.uniform(-0.25, 1.25, (PROBES, 1))
    steps[: PROBES // 3] = 0
    mixing = rng.standard_normal((PROBES, MIXTURES)) / np.sqrt(PROBES * MIXTURES)
    return rng.integers(n, size=(2, PROBES)), steps, mixing


def probe_points(X: FloatArray) -> FloatArray:
    """Rows of X, and points on lines through two rows, inside the box that holds X.

    The rows alone would not do: near interpolation, a fit can be right there and wrong between.
    """
    (first, second), steps, _ = _pattern(len(X))
    start = X[first]
    inside: FloatArray = np.minimum(start + steps * (X[second] - start), X.max(axis=0))
    return np.maximum(inside, X.min(axis=0), out=inside)


def mixtures(at_probes: FloatArray) -> FloatArray:
    """A few columns whose sum of squares, after any linear map, estimates the probes' mean."""
    return at_probes.T @ _pattern(1)[2]


def column_scales(mean_squares: FloatArray) -> FloatArray:
    """What to divide each column of y by, so that all count alike in the error."""
    return np.where(mean_squares > 0, np.sqrt(mean_squares), 1.0)


def typical(near: FloatArray) -> float:
    """The root mean square length of the probes' rows."""
    return float(np.linalg.norm(near)) / math.sqrt(len(near))


def norms(values: FloatArray, row_scales: FloatArray | None = None) -> FloatArray:
    """For (rows, k, lams), the Frobenius norm at each λ, of rows multiplied by their scales."""
    squares = np.einsum("ikl,ikl->il", values, values)
    total: FloatArray = squares.sum(axis=0) if row_scales is None else row_scales**2 @ squares
    return np.sqrt(total)


def relative(error: FloatArray, at_probes: FloatArray) -> FloatArray:
    """An error over the root mean square of the predictions. It is infinite where either is NaN."""
    size = norms(at_probes) / np.sqrt(len(at_probes))
    ratio = error / np.maximum(size, 1e-300)
    return np.where(np.isnan(ratio), np.inf, ratio)
