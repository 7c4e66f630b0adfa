"""What the methods need of a kernel: its matrix, a tile at a time, and its diagonal."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from solvers.arrays import FloatArray, floats, points, spans
from solvers.threads import each

TILE = 256  # a square of this side stays in the cache between the steps that make it

KernelLike = Callable[[FloatArray, FloatArray], ArrayLike]
Tiles = Callable[[slice, slice, FloatArray], object]


class Kernel(ABC):
    """A positive semi-definite function k(x, x′)."""

    @abstractmethod
    def tiles(self, A: FloatArray, B: FloatArray) -> Tiles:
        """A function `fill(rows, columns, out)` that writes k(A[rows], B[columns]) to `out`."""

    @abstractmethod
    def diagonal(self, X: FloatArray) -> FloatArray:
        """k(x, x) for each row of X."""

    def rough_tiles(self, X: FloatArray) -> Tiles | None:
        """Like `tiles(X, X)` for a float32 `out`, if the kernel has a quicker way to those."""
        return None

    def seconds(self, d: int) -> float:
        """The nominal time of one entry, for the cost model."""
        return 1.5e-9 + 4e-11 * d

    def __call__(self, A: ArrayLike, B: ArrayLike) -> FloatArray:
        """The matrix k(A, B), of shape (len(A), len(B))."""
        A = points("A", A)
        return self.matrix(floats(A), floats(points("B", B, A.shape[1])))

    def matrix(self, A: FloatArray, B: FloatArray, out: FloatArray | None = None) -> FloatArray:
        """k(A, B) for checked arrays."""
        K = np.empty((len(A), len(B))) if out is None else out
        if K.size:
            fill = self.tiles(A, B)
            # Whole rows are contiguous, which ufuncs like; wide data needs taller products.
            height = max(TILE * TILE // len(B), min(A.shape[1], TILE))
            each(lambda rows: fill(rows, slice(None), K[rows]), list(spans(len(A), height)))
        return K


@dataclass(frozen=True)
class Wrapped(Kernel):
    """A user's `k(A, B) -> matrix`."""

    function: KernelLike

    def tiles(self, A: FloatArray, B: FloatArray) -> Tiles:
        return lambda rows, columns, out: np.copyto(out, self._checked(A[rows], B[columns]))

    def diagonal(self, X: FloatArray) -> FloatArray:
        diagonal = np.empty(len(X))
        for rows in spans(len(X), 64):
            diagonal[rows] = self._checked(X[rows], X[rows]).diagonal()
        return diagonal

    def seconds(self, d: int) -> float:
        return 5 * super().seconds(d)

    def _checked(self, A: FloatArray, B: FloatArray) -> FloatArray:
        K = np.asarray(self.function(A.copy(), B.copy()))  # it may work in place
        if K.shape != (len(A), len(B)):
            raise ValueError(
                f"kernel(A, B) must return a matrix of shape (len(A), len(B)) = "
                f"{(len(A), len(B))}, not {K.shape}."
            )
        if K.dtype.kind not in "biuf" or not np.isfinite(K).all():
            raise ValueError("kernel(A, B) returned NaN, infinity or numbers that are not real.")
        if K.dtype.kind == "f" and K.itemsize < 8:
            raise ValueError(f"kernel(A, B) must compute in float64, not {K.dtype}.")
        return floats(K)


def as_kernel(kernel: KernelLike) -> Kernel:
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, type) or not callable(kernel):
        raise ValueError(
            f"kernel must be like Gaussian(1.0), or a function k(A, B), not {kernel!r}."
        )
    return Wrapped(kernel)


def require_positive(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise ValueError(f"{name} must be a positive, finite number, not {value!r}.")
