"""The Gaussian kernel."""

from dataclasses import dataclass

import numpy as np

from solvers.arrays import FloatArray
from solvers.kernels.base import Tiles
from solvers.kernels.radial import LOWEST_EXPONENT, Radial

_ROUGH_REACH = -15.0  # of −‖a‖²/2; any wider, and entries could underflow in float32


@dataclass(frozen=True)
class Gaussian(Radial):
    """k(x, x′) = exp(−‖x − x′‖² / 2ℓ²), with ℓ = `length_scale`."""

    length_scale: float = 1.0

    def profile(self, u: FloatArray) -> None:
        np.exp(np.maximum(u, LOWEST_EXPONENT, out=u), out=u)

    def compact_profile(self, u: FloatArray) -> None:
        np.exp(u, out=u)

    def rough_tiles(self, X: FloatArray) -> Tiles | None:
        left, right, compact = self.lifted(X, X)
        if not compact or left[:, -2].min() < _ROUGH_REACH:
            return None
        A, B = left.astype(np.float32), right.astype(np.float32)
        return lambda rows, columns, out: np.exp(np.matmul(A[rows], B[:, columns], out), out)
