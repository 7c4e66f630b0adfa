"""Kernels that depend on ⟨x, x′⟩/d alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from solvers.arrays import LARGEST, FloatArray, whole_number
from solvers.kernels.base import Profiled, RoughTiles, Tiles
from solvers.kernels.radial import LOWEST_EXPONENT


class InnerProduct(Profiled):
    """k(x, x′) = profile(t), where t = ⟨x, x′⟩/d.

    A subclass defines `profile(t)`, which returns the value at each entry of an array t.

    Examples
    --------
    >>> class Cosh(solvers.InnerProduct):
    ...     def profile(self, t):
    ...         return np.cosh(t)
    >>> Cosh()([[1.0, 1.0]], [[1.0, -1.0], [1.0, 1.0]]).round(3)
    array([[1.   , 1.543]])
    """

    def g(self, t: ArrayLike) -> Any:
        """The profile at t: a float for a number, and a new array for an array.

        Examples
        --------
        >>> solvers.Polynomial(degree=2).g([0, 0.5])
        array([1.  , 2.25])
        """
        values = np.array(t, dtype=np.float64).reshape(-1, 1)
        self.apply_profile(values)
        return values.reshape(np.shape(t))[()]

    def tiles(self, A: FloatArray, B: FloatArray) -> Tiles:
        with np.errstate(over="ignore"):
            if not self.diagonal(B).max() < LARGEST:
                raise ValueError(f"{self} overflows on points this large. Standardise X first.")
        scaled = B / B.shape[1]
        return lambda rows, columns, out: self.apply_profile(
            np.matmul(A[rows], scaled[columns].T, out=out)
        )

    def float32_tiles(self, A: FloatArray, B: FloatArray) -> RoughTiles | None:
        """The inner products are in single precision, and the profile in double."""
        largest = max(np.vecdot(X, X).max() for X in (A, B)) / B.shape[1]
        if not largest < 1e30 or type(self).tiles is not InnerProduct.tiles:
            return None
        a, b = A.astype(np.float32), (B / B.shape[1]).astype(np.float32)

        def made(rows: slice, columns: slice) -> FloatArray:
            t: FloatArray = (a[rows] @ b[columns].T).astype(np.float64)
            if self.user_code is not None:  # its profile may end where the true products do
                np.clip(t, -largest, largest, out=t)
            self.apply_profile(t)
            return t

        return made

    def diagonal(self, X: FloatArray) -> FloatArray:
        t: FloatArray = np.vecdot(X, X) / X.shape[1]
        self.apply_profile(t)
        return t


@dataclass(frozen=True)
class Polynomial(InnerProduct):
    """k(x, x′) = (1 + ⟨x, x′⟩/d)^`degree`.

    Parameters
    ----------
    degree : int
        At least 1.

    Examples
    --------
    >>> solvers.Polynomial(degree=2)([[1.0, 3.0]], [[1.0, 1.0]])
    array([[9.]])
    """

    degree: int = 3

    def __post_init__(self) -> None:
        whole_number("degree", self.degree, 1)

    def profile(self, t: FloatArray) -> None:
        t += 1.0
        base = t.copy()
        for bit in f"{int(self.degree):b}"[1:]:  # squaring is many times faster than `**`
            t *= t
            if bit == "1":
                t *= base


@dataclass(frozen=True)
class Exponential(InnerProduct):
    """k(x, x′) = exp(2⟨x, x′⟩/d).

    Examples
    --------
    >>> solvers.Exponential()([[1.0, 0.0]], [[1.0, 1.0]]).round(3)
    array([[2.718]])
    """

    def profile(self, t: FloatArray) -> None:
        t *= 2.0
        np.exp(np.maximum(t, LOWEST_EXPONENT, out=t), out=t)
