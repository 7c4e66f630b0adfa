"""Trying a user's kernel on a few rows, since the methods take it on trust to be a kernel."""

import numpy as np
from numpy.typing import ArrayLike

from solvers.arrays import FloatArray, floats, points
from solvers.kernels.base import Kernel, KernelLike, Stretched, as_kernel, checked_values
from solvers.kernels.combined import Combined
from solvers.kernels.inner_product import InnerProduct
from solvers.kernels.radial import Radial

_ROWS = 16
_ASYMMETRY, _ROUNDING = 1e-7, 1e-6  # allowed, relative to the largest entry or eigenvalue


def vetted(kernel: KernelLike, X: ArrayLike) -> Kernel:
    """`kernel` as a `Kernel`, once it has behaved like one on some rows of X, (n, d).

    Built-in kernels pass untried; a subclass of one does not.

    Raises
    ------
    ValueError
        If its matrix has the wrong shape or type, is not finite, symmetric and positive
        semi-definite, or depends on which of the kernel's methods computes it.
    """
    kernel = as_kernel(kernel)
    if kernel.user_code is None:
        return kernel
    _require_a_result(kernel)
    X = points("X", X)
    A = floats(X[:: max(1, len(X) // _ROWS)])
    n = len(A)
    # An entry that the kernel leaves unwritten stays NaN.
    K = checked_values("kernel(A, A)", kernel.matrix(A, A, np.full((n, n), np.nan)), (n, n))
    if np.abs(K - K.T).max() > _ASYMMETRY * np.abs(K).max():
        raise ValueError("kernel must be symmetric, but kernel(A, A) is not.")
    eigenvalues = np.linalg.eigvalsh(K)
    if eigenvalues[0] < -_ROUNDING * abs(eigenvalues[-1]):
        raise ValueError(
            f"kernel must be positive semi-definite, but kernel(A, A) has the eigenvalue "
            f"{eigenvalues[0]:.3g}."
        )

    def require(name: str, values: ArrayLike, expected: FloatArray, remedy: str) -> None:
        gaps = np.abs(checked_values(name, values, expected.shape) - expected)
        if gaps.max() > _ROUNDING * np.abs(K).max():
            raise ValueError(f"{name} disagrees with the kernel's matrix on all of A. {remedy}")

    require("kernel.diagonal(A)", kernel.diagonal(A), K.diagonal(), "Correct it, or remove it.")
    one_method = "Define only `profile` on a Radial or InnerProduct, or `evaluate` on a Kernel."
    require("kernel(A, A)", kernel(A, A), K, one_method)
    if type(kernel).evaluate is not Kernel.evaluate:
        require("kernel.evaluate(A, A)", kernel.evaluate(A.copy(), A.copy()), K, one_method)
    if n > 2:
        rows, columns = slice(n // 2, n), slice(1, n)
        tile = np.full(K[rows, columns].shape, np.nan)
        kernel.tiles(A, A)(rows, columns, tile)
        remedy = "Each entry must depend on its own two points alone."
        require("The kernel on some rows of A", tile, K[rows, columns], remedy)
    return kernel


def _require_a_result(kernel: Kernel) -> None:
    """A profile that lacks its `return` leaves ⟨x, x′⟩/d as it is, which would pass as a kernel."""
    while isinstance(kernel, Stretched):
        kernel = kernel.kernel
    if isinstance(kernel, Combined):
        _require_a_result(kernel.left)
        _require_a_result(kernel.right)
    if isinstance(kernel, Radial | InnerProduct):
        given = np.array([[0.125, 0.375]]) * (-1 if isinstance(kernel, Radial) else 1)
        argument = given.copy()
        if kernel.profile(argument) is None and np.array_equal(argument, given):
            raise ValueError(f"{type(kernel).__name__}.profile returns nothing. Return its value.")
