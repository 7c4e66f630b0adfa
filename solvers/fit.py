"""The result of a solve."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from solvers.arrays import FloatArray, Indices, Mask, floats, points, require_columns, spans
from solvers.kernels.base import TILE, Kernel
from solvers.method import Predictor
from solvers.threads import each

_ROWS_AT_ONCE = 4096


class AccuracyWarning(UserWarning):
    """The estimated error at some λ is above `tol`."""


@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = Σⱼ k(x, centersⱼ) · coefficientsⱼ."""

    kernel: Kernel
    centers: FloatArray  # (m, d)
    coefficients: FloatArray  # (m, k, lams)

    def __call__(self, T: FloatArray) -> FloatArray:
        m, k, lams = self.coefficients.shape
        coefficients = self.coefficients.reshape(m, k * lams)
        values = np.zeros((len(T), k * lams))
        fill = self.kernel.tiles(T, self.centers)
        width = min(m, TILE if k * lams < TILE else 16 * TILE)  # wide once the product dominates

        def add(rows: slice) -> None:
            scratch = np.empty((rows.stop - rows.start) * width)
            for columns in spans(m, width):
                block = coefficients[columns]
                tile = scratch[: len(scratch) // width * len(block)].reshape(-1, len(block))
                fill(rows, columns, tile)
                values[rows] += tile @ block

        each(add, list(spans(len(T), max(TILE, TILE * TILE // width))))
        return values.reshape(len(T), k, lams)


class Part(NamedTuple):
    """One method's answer for the λ at positions `lams`."""

    method: str
    predictor: Predictor
    lams: Indices
    kept: Mask  # which of them no other method did better


@dataclass(frozen=True, eq=False)
class Fit:
    """The fitted functions, one for each column of y and each λ.

    `error` estimates the relative error of predictions, against exact arithmetic. It has the shape
    of `log_lam`, so it is a float for a scalar.
    """

    log_lam: Any
    error: Any
    _parts: Sequence[Part] = field(repr=False)
    _d: int = field(repr=False)
    _y_shape: tuple[int, ...] = field(repr=False)  # () or (k,)
    _columns: tuple[Any, ...] | None = field(repr=False)

    @property
    def method(self) -> str:
        """The method used; like "direct+mercer" where `auto` divided the λ between two."""
        return "+".join(part.method for part in self._parts)

    @property
    def centers(self) -> FloatArray | None:
        """The Nyström basis, of shape (m, d). None for the other methods."""
        predictor = self._parts[0].predictor
        if self.method == "nystrom" and isinstance(predictor, Expansion):
            return predictor.centers
        return None

    def predict(self, T: ArrayLike) -> FloatArray:
        """The values at T, of shape (len(T)[, k][, len(log_lam)])."""
        require_columns("T", T, self._columns)
        T = points("T", T, self._d)
        if len(self._parts) == 1 and self._parts[0].kept.all() and 0 < len(T) <= _ROWS_AT_ONCE:
            return self._shaped(self._parts[0].predictor(floats(T)))
        values = np.full((len(T), *(self._y_shape or (1,)), np.size(self.log_lam)), np.nan)
        for rows in spans(len(T), _ROWS_AT_ONCE):
            for _, predictor, lams, kept in self._parts:
                values[rows, :, lams[kept]] = predictor(floats(T[rows]))[:, :, kept]
        return self._shaped(values)

    def _shaped(self, values: FloatArray) -> FloatArray:
        return values.reshape(len(values), *self._y_shape, *np.shape(self.log_lam))
