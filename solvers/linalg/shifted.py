"""Solving (A + μI)x = b for a dense, positive semi-definite A and many shifts μ.

Both routes take A in the lower triangle of a row-major array, and return (n, columns, shifts),
with NaN for a shift at which A + μI is not positive definite in floating point.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

import solvers.linalg.blas as blas
import solvers.linalg.probes as probes
from solvers.arrays import EPS, FloatArray, spans
from solvers.kernels.base import TILE
from solvers.method import FLOP
from solvers.parallel.threads import each, own_threads

# Threaded LAPACK Cholesky crashes OpenBLAS near n = 16,000, so it only ever sees one tile.
_CHOLESKY_TILE = 512
_REDUCTION = 9  # a tridiagonal reduction takes about as long as this many Cholesky factorisations
_FIRST_ORDER = 0.03
_ABOVE_DIAGONAL = ~np.tri(TILE, dtype=bool)

_Route = Callable[[FloatArray, FloatArray, FloatArray], FloatArray]


class ShiftedPath(NamedTuple):
    """x at each shift, with its estimated error."""

    solutions: FloatArray  # (n, k, shifts)
    influences: FloatArray  # (n, mixtures, shifts): how the right-hand side moves the predictions
    error: FloatArray  # of the predictions, relative
    draws: FloatArray  # (n, draws, shifts): of rounding's effect, in any unit
    size: FloatArray  # of the predictions


def path_seconds(n: int, columns: int, shifts: int, may_copy: bool = True) -> float:
    """The nominal time of `solve_path`."""
    factorisations = min(shifts, _REDUCTION) if may_copy else shifts
    return FLOP * (factorisations * n**3 / 3 + 2 * n**2 * columns * shifts)


def solve_path(
    A: FloatArray,
    B: FloatArray,
    K_probes: FloatArray,
    shifts: FloatArray,
    tol: float,
    may_copy: bool = True,
    rounding: float = EPS,
) -> ShiftedPath:
    """Solve at every shift, and estimate the error of the predictions `K_probes` @ x.

    `rounding` is the relative error that the entries of A and `K_probes` already carry.

    A route solves exactly with some A + E, where Eᵢⱼ is about ε·sᵢsⱼ and s² = `noise`. To first
    order that moves a prediction by hᵀEx, where h solves the system for its row of `K_probes`.
    First order is enough while E is small beside A + μI, which one random column tests.
    """
    (n, k), mixtures, random = B.shape, probes.mixtures(K_probes), probes.random_columns(len(A))

    def solve(route: _Route, shifts: FloatArray, noise: FloatArray) -> ShiftedPath:
        s = np.sqrt(np.abs(noise))
        path = route(A, np.column_stack([B, mixtures, s[:, None] * random]), shifts)
        x, h, moved = np.split(path, [k, k + probes.MIXTURES], axis=1)
        at_probes = (K_probes @ path.reshape(n, -1)).reshape(len(K_probes), -1, len(shifts))[:, :k]
        entries = np.sqrt(np.einsum("ti,ti->i", K_probes, K_probes) / len(K_probes))
        effect = probes.norms(h, s) * probes.norms(x, s) + probes.norms(x, entries)
        error = probes.relative(rounding * effect, at_probes)
        error[~(rounding * probes.norms(moved[:, :1], s) < _FIRST_ORDER)] = np.inf
        moved *= probes.norms(x, s)
        moved += probes.summing_draws(x)
        return ShiftedPath(x, h, error + 4 * EPS, moved, probes.size(at_probes))

    if not (may_copy and n > 2 and len(shifts) > (_REDUCTION if n > 100 else 3)):
        return solve(cholesky_path, shifts, A.diagonal().copy())
    # A reduction spreads the rounding of the largest entries over all, where Cholesky does not.
    path = solve(reduction_path, shifts, np.full(n, A.trace() / math.sqrt(n)))
    missed = np.flatnonzero(path.error > tol)
    if len(missed):
        again = solve(cholesky_path, shifts[missed], A.diagonal().copy())
        for old, new in zip(path, again, strict=True):
            old[..., missed] = new
    return path


def mirror(A: FloatArray) -> None:
    """Copy the lower triangle onto the upper."""
    for rows in spans(len(A), TILE):
        corner = A[rows, rows]
        np.copyto(corner, corner.T, where=_ABOVE_DIAGONAL[: len(corner), : len(corner)])
        for columns in spans(rows.start, TILE):
            A[columns, rows] = A[rows, columns].T


def cholesky(A: FloatArray) -> bool:
    """Overwrite the lower triangle with its factor, and say whether that succeeded."""
    n = len(A)
    for pivot in spans(n, _CHOLESKY_TILE):
        factor, failed = lapack.dpotrf(A[pivot, pivot].T, clean=False, overwrite_a=True)
        if failed:
            return False
        A[pivot, pivot] = factor.T
        if pivot.stop < n:
            _eliminate(A, pivot)
    return True


def _eliminate(A: FloatArray, pivot: slice) -> None:
    below = list(spans(len(A), _CHOLESKY_TILE, pivot.stop))
    each(lambda rows: blas.whiten(A[rows, pivot], A[pivot, pivot]), below)

    def update(rows: slice) -> None:
        left = slice(pivot.stop, rows.start)
        blas.subtract_product(A[rows, left], A[rows, pivot], A[left, pivot])
        blas.add_gram(A[rows, rows], A[rows, pivot].T.copy(), -1.0)

    each(update, below[::-1])


def cholesky_path(A: FloatArray, B: FloatArray, shifts: FloatArray) -> FloatArray:
    """One factorisation for each shift, in place: the upper triangle remembers A meanwhile."""
    solutions = np.empty((*B.shape, len(shifts)))
    diagonal = A.diagonal().copy()
    mirror(A)
    for i, shift in enumerate(shifts):
        np.fill_diagonal(A, diagonal + shift)
        with own_threads():
            factored = cholesky(A)
        solutions[:, :, i] = lapack.dpotrs(A.T, B)[0] if factored else np.nan
        mirror(A.T)
    np.fill_diagonal(A, diagonal)
    return solutions


def reduction_path(A: FloatArray, B: FloatArray, shifts: FloatArray) -> FloatArray:
    """Reduce A = QTQᵀ once, on a copy; T is tridiagonal, so each shift then costs O(n).

    This is the first third of an eigendecomposition, and all of it that a path needs.
    """
    n, columns = B.shape
    padded = np.empty(n * n + 1)
    padded[:-1].reshape(n, n)[...] = A.T
    square = padded[:-1].reshape(n, n).T
    _, diagonal, off, tau, _ = lapack.dsytrd(square, lower=True, lwork=32 * n, overwrite_a=True)
    # Q is stored like the Q of a QR factorisation, one row down. A last column with τ = 0 and a
    # spare row of zeros let LAPACK read it where it lies.
    reflectors = padded[1:].reshape(n, n).T[:, :-1]
    reflectors[-1] = 0

    def rotate(transpose: str, C: FloatArray) -> None:
        below = np.zeros(C.shape, order="F")
        below[:-1] = C[1:]
        work = 64 * C.shape[1] + 4160
        C[1:] = lapack.dormqr("L", transpose, reflectors, tau, below, work, True)[0][:-1]

    rotated = np.array(B, order="F")
    rotate("T", rotated)
    solutions = np.empty((n, columns, len(shifts)))
    for i, shift in enumerate(shifts):
        *_, solution, failed = lapack.dptsv(diagonal + shift, off, rotated)
        solutions[:, :, i] = np.nan if failed else solution
    flat = solutions.reshape(n, -1)
    for some in spans(flat.shape[1], 4 * TILE):
        rotate("N", flat[:, some])
    return solutions
