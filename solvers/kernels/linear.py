"""The linear kernel."""

from dataclasses import dataclass

import numpy as np

from solvers.arrays import FloatArray
from solvers.kernels.base import Kernel, RoughTiles, Tiles


@dataclass(frozen=True)
class Linear(Kernel):
    """k(x, x′) = ⟨x, x′⟩, which makes kernel ridge regression plain ridge regression.

    Examples
    --------
    >>> solvers.Linear()([[1.0, 3.0]], [[2.0, 1.0]])
    array([[5.]])
    """

    def tiles(self, A: FloatArray, B: FloatArray) -> Tiles:
        return lambda rows, columns, out: np.matmul(A[rows], B[columns].T, out=out)

    def float32_tiles(self, A: FloatArray, B: FloatArray) -> RoughTiles | None:
        if self.user_code is not None:
            return None
        a, b = A.astype(np.float32), B.astype(np.float32)
        return lambda rows, columns: a[rows] @ b[columns].T

    def diagonal(self, X: FloatArray) -> FloatArray:
        return np.asarray(np.vecdot(X, X))
