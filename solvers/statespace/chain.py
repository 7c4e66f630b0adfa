"""The equations of the Kalman smoother, as one banded system.

With the state sᵢ and its adjoint rᵢ at each knot, and e the first unit vector:

    sᵢ − Aᵢ·sᵢ₋₁ − Qᵢ·rᵢ = 0
    rᵢ − Aᵢ₊₁ᵀ·rᵢ₊₁ + e·(wᵢ/nλ)·(eᵀsᵢ − yᵢ) = 0

Nothing is divided by a gap. Elimination in order is the Kalman filter; LAPACK also pivots.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import lapack

from solvers.arrays import FloatArray
from solvers.linalg.compiling import LOAD_SECONDS, compiled
from solvers.statespace.process import Process

_BY_LAPACK, _COMPILED = 4e-8, 8e-9  # nominal seconds for a knot, a right-hand side and a λ


class Chain:
    """The system at one λ at a time. Its unknowns are (k, 2·order·n)."""

    def __init__(self, process: Process, knots: FloatArray, weights: FloatArray) -> None:
        p = self._order = process.order
        gaps = np.diff(knots, prepend=process.origin)
        A, Q = process.transition(gaps)[:, 1:], process.noise(gaps)
        self._weights, self._decay = weights, A[0]
        # Entry (i, j) of the matrix is at [p + i − j, j], with j split into a knot and an unknown.
        self._diagonals = band = np.zeros((2 * p + 1, len(knots), 2 * p))
        band[2 * p, :, :p] = band[0, :, p:] = 1
        for a in range(p):
            band[p - a : 2 * p - a, :, a] = -Q[:, a]
            band[: p - a, 1:, a] = -A[: p - a]
            band[2 * p - a :, :-1, p + a] = -A[a::-1]

    def set_shift(self, shift: float, y: FloatArray) -> FloatArray:
        """Take nλ, and return the right-hand side for y, (n, k).

        Each equation that holds a y is multiplied by nλ/(nλ + w), so λ may be 0.
        """
        p, band = self._order, self._diagonals
        total = self._weights + shift
        slack = np.divide(shift, total, out=band[2 * p, :, 0])
        np.multiply(slack[:-1], -self._decay, out=band[0, 1:, 0])
        pull = np.divide(self._weights, total, out=band[p, :, p])
        B = np.zeros((y.shape[1], 2 * p * len(y)))
        np.multiply(y.T, pull, out=B[:, p :: 2 * p])
        return B

    def factor(self, sizes: FloatArray | None = None) -> Callable[[FloatArray], FloatArray]:
        """A function that solves for a right-hand side. It gives NaN if the matrix is singular.

        Each equation is first divided by its entry of `sizes`, which changes the pivots.
        """
        p = self._order
        diagonals = self._diagonals.reshape(2 * p + 1, -1)
        band = np.empty((3 * p + 1, diagonals.shape[1]), order="F")
        band[p:] = diagonals
        if sizes is not None:
            band[p:] /= sliding_window_view(np.pad(sizes, p, constant_values=1), len(sizes))
        lu, pivots, singular = lapack.dgbtrf(band, p, p, overwrite_ab=True)
        if singular:
            return lambda B: np.full_like(B, np.nan)
        return lambda B: lapack.dgbtrs(lu, p, p, (B if sizes is None else B / sizes).T, pivots)[0].T

    def residual(self, B: FloatArray, states: FloatArray) -> tuple[FloatArray, FloatArray]:
        """What is left of each equation, and the sum of the sizes of its terms."""
        p, count = self._order, B.shape[1]
        left, sizes = np.zeros((2, len(B), count + 2 * p))
        left[:, p:-p] = B
        terms = np.empty_like(states)
        for offset, diagonal in enumerate(self._diagonals.reshape(2 * p + 1, -1)):
            left[:, offset : offset + count] -= np.multiply(diagonal, states, out=terms)
            sizes[:, offset : offset + count] += np.abs(terms, out=terms)
        return left[:, p:-p], sizes[:, p:-p]


def scalar_seconds(count: int) -> float:
    """The nominal time of `scalar_states`, for knots × right-hand sides × λ."""
    return min(count * _BY_LAPACK, LOAD_SECONDS / 2 + count * _COMPILED)


def scalar_states(
    process: Process, knots: FloatArray, y: FloatArray, weights: FloatArray, shifts: FloatArray
) -> FloatArray:
    """The states, (2n, k, lams), for y of shape (n, k), when the state is f alone.

    Each step then averages, so no digits cancel at any λ.
    """
    gaps = np.empty_like(knots)
    gaps[0] = knots[0] - process.origin
    np.subtract(knots[1:], knots[:-1], out=gaps[1:])
    decay, noise = process.transition(gaps)[0], process.noise(gaps)[0, 0]
    states = np.empty((len(knots), 2, y.shape[1], len(shifts)))
    count = states.size // 2
    route = _kalman if scalar_seconds(count) < count * _BY_LAPACK else _tridiagonal
    route(decay, noise, y, weights, shifts, states)
    return states.reshape(-1, *states.shape[2:])


def _tridiagonal(
    decay: FloatArray,
    noise: FloatArray,
    y: FloatArray,
    weights: FloatArray,
    shifts: FloatArray,
    states: FloatArray,
) -> None:
    n, k = y.shape
    above, middle, below = diagonals = np.empty((3, n, 2))
    in_place = k * len(shifts) == 1
    B = states.reshape(1, n, 2) if in_place else np.empty((k, n, 2))
    for i, shift in enumerate(shifts):
        total = np.add(weights, shift, out=middle[:, 1])
        slack = np.divide(-shift, total, out=below[:, 0])
        pull = np.divide(weights, total, out=total)
        np.multiply(slack[:-1], decay[1:], out=above[:-1, 1])
        np.negative(slack, out=slack)
        np.negative(decay[1:], out=below[:-1, 1])
        np.negative(noise, out=middle[:, 0])
        above[:, 0], B[..., 0] = 1, 0
        np.multiply(y.T, pull, out=B[..., 1])
        du, d, dl = diagonals.reshape(3, -1)
        if lapack.dgtsv(dl[:-1], d, du[:-1], B.reshape(k, -1).T, True, True, True, True)[-1]:
            B[...] = np.nan
        if not in_place:
            states[..., i] = B.transpose(1, 2, 0)


@compiled
def _kalman(
    decay: FloatArray,
    noise: FloatArray,
    y: FloatArray,
    weights: FloatArray,
    shifts: FloatArray,
    states: FloatArray,
) -> None:
    """The filter leaves each predicted variance and mean where the smoother puts r and s."""
    (n, k), lams = y.shape, len(shifts)
    means, variances, adjoints = np.zeros((k, lams)), np.zeros((k, lams)), np.zeros((k, lams))
    for i in range(n):
        a, q, w = decay[i], noise[i], weights[i]
        for j in range(k):
            response = y[i, j]
            for lam in range(lams):
                P, m = a * a * variances[j, lam] + q, a * means[j, lam]
                states[i, 0, j, lam], states[i, 1, j, lam] = P, m
                inverse = 1 / (w * P + shifts[lam])
                slack = shifts[lam] * inverse
                means[j, lam] = slack * m + w * P * inverse * response
                variances[j, lam] = slack * P
    for i in range(n - 1, -1, -1):
        a, w = decay[i], weights[i]
        for j in range(k):
            response = y[i, j]
            for lam in range(lams):
                P, m = states[i, 0, j, lam], states[i, 1, j, lam]
                r = (w * (response - m) + shifts[lam] * adjoints[j, lam]) / (w * P + shifts[lam])
                states[i, 0, j, lam], states[i, 1, j, lam] = r, m + P * r
                adjoints[j, lam] = a * r
