"""The Gaussian kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from solvers.arrays import FloatArray
from solvers.kernels.base import RoughTiles
from solvers.kernels.radial import LOWEST_EXPONENT, Radial

_FLOAT32_REACH = -15.0  # of −‖a‖²/2; any wider, and entries could underflow in float32
_NEARLY_CONSTANT = -0.1  # of the same; any narrower, and exp in float32 would lose what varies


@dataclass(frozen=True)
class Gaussian(Radial):
    """k(x, x′) = exp(−‖x − x′‖² / 2ℓ²).

    Parameters
    ----------
    length_scale : float or sequence of shape (d,)
        ℓ > 0. A list divides each column by its own.

    Examples
    --------
    >>> solvers.Gaussian(length_scale=2)([0.0], [0.0, 2.0]).round(3)
    array([[1.   , 0.607]])
    >>> solvers.Gaussian([0.1, 2])([[0.0, 0.0]], [[0.1, 0.0], [0.0, 2.0]]).round(3)
    array([[0.607, 0.607]])
    """

    length_scale: float | Sequence[float] = 1.0

    def profile(self, u: FloatArray) -> None:
        np.exp(np.maximum(u, LOWEST_EXPONENT, out=u), out=u)

    # A subclass may have another profile, so the shortcuts below are for this class alone.

    @property
    def smooth(self) -> bool:
        return self.user_code is None

    def compact_profile(self, u: FloatArray) -> None:
        if self.user_code is None:
            np.exp(u, out=u)
        else:
            super().compact_profile(u)

    def float32_tiles(self, A: FloatArray, B: FloatArray) -> RoughTiles | None:
        left, right, compact = self.lifted(A, B)
        halves = np.append(left[:, -2], right[-1])
        if not (compact and halves.min() > _FLOAT32_REACH and halves.mean() < _NEARLY_CONSTANT):
            del left, right
            return super().float32_tiles(A, B)
        a, b = left.astype(np.float32), right.astype(np.float32)
        return lambda rows, columns: np.exp(u := a[rows] @ b[:, columns], out=u)
