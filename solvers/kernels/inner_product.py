"""Kernels that depend on ⟨x, x′⟩/d alone."""

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Real

import numpy as np

from solvers.arrays import LARGEST, FloatArray
from solvers.kernels.base import Kernel, Tiles
from solvers.kernels.radial import LOWEST_EXPONENT


class InnerProduct(Kernel):
    """k(x, x′) = profile(⟨x, x′⟩/d)."""

    @abstractmethod
    def profile(self, t: FloatArray) -> None:
        """Replace each t by the kernel's value."""

    def tiles(self, A: FloatArray, B: FloatArray) -> Tiles:
        with np.errstate(over="ignore"):
            if not self.diagonal(B).max() < LARGEST:
                raise ValueError(f"{self} overflows on points this large. Standardise X first.")
        scaled = B / B.shape[1]
        return lambda rows, columns, out: self.profile(
            np.matmul(A[rows], scaled[columns].T, out=out)
        )

    def diagonal(self, X: FloatArray) -> FloatArray:
        t: FloatArray = np.vecdot(X, X) / X.shape[1]
        self.profile(t)
        return t


@dataclass(frozen=True)
class Polynomial(InnerProduct):
    """k(x, x′) = (1 + ⟨x, x′⟩/d)^`degree`."""

    degree: int = 3

    def __post_init__(self) -> None:
        if not (isinstance(self.degree, Real) and self.degree >= 1 and self.degree % 1 == 0):
            raise ValueError(f"degree must be a whole number, at least 1, not {self.degree!r}.")

    def profile(self, t: FloatArray) -> None:
        t += 1.0
        base = t.copy()
        for bit in f"{int(self.degree):b}"[1:]:  # squaring is many times faster than `**`
            t *= t
            if bit == "1":
                t *= base


@dataclass(frozen=True)
class Exponential(InnerProduct):
    """k(x, x′) = exp(2⟨x, x′⟩/d)."""

    def profile(self, t: FloatArray) -> None:
        t *= 2.0
        np.exp(np.maximum(t, LOWEST_EXPONENT, out=t), out=t)
