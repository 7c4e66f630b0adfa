"""Preconditioned conjugate gradients on many columns, which share each pass over K."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from solvers.arrays import FloatArray
from solvers.blockwise.preconditioner import Preconditioner

MOST_PASSES = 1000
_RESTARTS = 3


@dataclass(frozen=True)
class System:
    """(A + shift·I) x = b. Multiplying x by `near` gives the predictions at the probes."""

    product: Callable[[FloatArray], FloatArray]
    preconditioner: Preconditioner
    shifts: FloatArray
    near: FloatArray
    tol: float

    def solve(self, B: FloatArray, lams: NDArray[np.intp]) -> tuple[FloatArray, FloatArray]:
        """For column j of B at shift `lams[j]`: x, and the residual recomputed from it.

        The recurrence's own residual drifts from the true one, so it only says when to look.
        """
        X, R = np.zeros_like(B), B.copy()
        sizes = np.linalg.norm(B, axis=0)
        live, previous = np.flatnonzero(sizes), np.full(len(sizes), np.inf)
        for _ in range(_RESTARTS):
            if not len(live):
                break
            x = self._iterate(X[:, live], R[:, live], lams[live], sizes[live])
            r = B[:, live] - self._times(x, lams[live])
            X[:, live], R[:, live] = x, r
            error = self._error(x, r, self.preconditioner(r, lams[live]), sizes[live])
            hopeful = (error > self.tol) & (error < np.minimum(previous[live] / 4, 1e3 * self.tol))
            previous[live] = error
            live = live[hopeful]
        return X, R

    def _iterate(
        self, x: FloatArray, r: FloatArray, lams: NDArray[np.intp], sizes: FloatArray
    ) -> FloatArray:
        result, live = np.empty_like(x), np.arange(len(lams))
        p = self.preconditioner(r, lams)
        energy = _dots(r, p)
        for _ in range(MOST_PASSES):
            q = self._times(p, lams)
            step = energy / _dots(p, q)
            step[~(step > 0)] = 0  # rounding has made the system indefinite
            x += step * p
            r -= step * q
            z = self.preconditioner(r, lams)
            previous, energy = energy, _dots(r, z)
            p *= energy / previous
            p += z
            going = (self._error(x, r, z, sizes) > 0.9 * self.tol) & (step > 0) & (energy > 0)
            if not going.all():
                result[:, live] = x
                x, r, p = x[:, going], r[:, going], p[:, going]
                live, lams, sizes, energy = live[going], lams[going], sizes[going], energy[going]
                if not len(live):
                    break
        result[:, live] = x
        return result

    def _times(self, V: FloatArray, lams: NDArray[np.intp]) -> FloatArray:
        return self.product(V) + self.shifts[lams] * V

    def _error(self, x: FloatArray, r: FloatArray, z: FloatArray, sizes: FloatArray) -> FloatArray:
        """The relative residual, or the relative change that z would make at the probes."""
        change, fitted = (np.linalg.norm(self.near @ V, axis=0) for V in (z, x))
        error: FloatArray = np.maximum(np.sqrt(_dots(r, r)) / sizes, change / (fitted + 1e-300))
        return error


def _dots(A: FloatArray, B: FloatArray) -> FloatArray:
    dots: FloatArray = np.einsum("ij,ij->j", A, B)
    return dots
