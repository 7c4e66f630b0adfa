"""Trying a user's kernel on a few rows: whether it is a kernel, and how much it rounds."""

import math

import numpy as np
from numpy.typing import ArrayLike

from solvers.arrays import EPS, FloatArray, floats, points
from solvers.kernels.base import Kernel, KernelLike, Stretched, as_kernel, checked_values
from solvers.kernels.combined import Combined
from solvers.kernels.inner_product import InnerProduct
from solvers.kernels.radial import Radial

_TRIAL_ROWS = 16
_ASYMMETRY, _ROUNDING = 1e-7, 1e-6  # allowed, relative to the largest entry or eigenvalue
_LINES, _NEIGHBOURS, _ROUNDING_ROWS = 8, 4, 256
_POINTS = 10  # on a line
# As shares of the way to a neighbour. The longer steps show values rounded to a coarse grid.
_STEPS = np.array([1e-10, 1e-7, 1e-4, 1e-3])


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
    A = floats(X[:: max(1, len(X) // _TRIAL_ROWS)])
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


def entry_rounding(kernel: Kernel, X: FloatArray, n: int) -> float:
    """The typical error of k(x, x′), over √(k(x, x)·k(x′, x′)), among n rows like those of X.

    A formula such as ‖a‖² + ‖b‖² − 2⟨a, b⟩ can lose half its digits, which a small λ amplifies.
    Along a very short line a kernel is a polynomial of low degree, so what remains in its high
    differences there is rounding. This is Moré and Wild's way to estimate computational noise.
    """
    if kernel.user_code is None:
        return EPS
    X = np.unique(X[:: math.ceil(len(X) / _ROUNDING_ROWS)], axis=0)
    if len(X) < 2:
        return EPS
    sizes = np.sqrt(np.abs(kernel.diagonal(X))) + 1e-150
    starts = np.unique(np.linspace(0, len(X) - 1, _LINES).astype(int))
    likeness = np.abs(kernel.matrix(X[starts], X)) / sizes
    likeness[np.arange(len(starts)), starts] = -1
    neighbours = np.argsort(-likeness, axis=1)[:, : min(_NEIGHBOURS, len(X) - 1)]
    lines = np.vstack([_lines(X[i], X[j]) for i, j in zip(starts, neighbours[:, -1], strict=True)])
    count, own = len(starts), sizes[starts, None, None]
    K = kernel.matrix(lines, X[neighbours.ravel()]) / sizes[neighbours.ravel()]
    K = K.reshape(count, -1, *neighbours.shape)
    off_diagonal = _noise(np.einsum("ipij->ipj", K) / own)
    diagonal = _noise(kernel.diagonal(lines).reshape(count, -1, 1) / own**2)
    # The diagonal has n entries, where the rest has n².
    return float(max(EPS, 2 * off_diagonal, 4 * diagonal / math.sqrt(n)))


def _lines(start: FloatArray, towards: FloatArray) -> FloatArray:
    """`_POINTS` points for each step, exactly evenly spaced in floating point."""
    grid = 2 * np.spacing(np.maximum(np.abs(start), np.abs(towards)))
    steps = np.round(_STEPS[:, None] * (towards - start) / grid)
    counts = np.round(start / grid) + steps[:, None] * np.arange(1, _POINTS + 1)[:, None]
    points: FloatArray = (counts * grid).reshape(-1, len(start))
    return points


def _noise(values: FloatArray) -> float:
    """The deviation of the noise in (lines, points, columns), at the step that shows the most."""
    values = values.reshape(len(values), len(_STEPS), _POINTS, -1)
    low, high = (
        np.sqrt(np.square(np.diff(values, k, axis=2)).mean(axis=2) / math.comb(2 * k, k))
        for k in (4, 6)
    )
    noise = np.where(high > low / 4, high, 0.0)  # unlike the kernel's shape, alike at every order
    return float(np.median(noise, axis=(0, 2)).max())  # a kink that a few lines cross is no noise
