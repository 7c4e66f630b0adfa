"""The Gaussian kernel."""

from dataclasses import dataclass

import numpy as np

from solvers.arrays import FloatArray
from solvers.kernels.base import require_positive
from solvers.kernels.radial import LOWEST_EXPONENT, Radial


@dataclass(frozen=True)
class Gaussian(Radial):
    """k(x, x′) = exp(−‖x − x′‖² / 2ℓ²), with ℓ = `length_scale`."""

    length_scale: float = 1.0

    def __post_init__(self) -> None:
        require_positive("length_scale", self.length_scale)

    def profile(self, u: FloatArray) -> None:
        np.exp(np.maximum(u, LOWEST_EXPONENT, out=u), out=u)

    def compact_profile(self, u: FloatArray) -> None:
        np.exp(u, out=u)
