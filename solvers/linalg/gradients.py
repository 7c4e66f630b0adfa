"""Preconditioned conjugate gradients on many columns, which share each pass over K."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import solvers.linalg.probes as probes
from solvers.arrays import FloatArray, Indices

MAX_PASSES = 1000
FLOAT32_LIMIT = 0.01  # the largest `float32_error` at which single precision is used
_MAX_RESTARTS = 12
_MARGIN = 3  # on the drift of the second run, where it is inferred from that of the first


@dataclass(frozen=True)
class System:
    """(A + shift·I) x = b. Multiplying x by `K_probes` gives the predictions at the probes.

    `float32_error` is, for each shift, the relative error that float32 products would leave in x.
    `product(V, float32, keep)` is AV, where `keep` says that more in that precision will follow.
    """

    product: Callable[[FloatArray, bool, bool], FloatArray]
    preconditioner: Callable[[FloatArray, Indices], FloatArray]
    shifts: FloatArray
    float32_error: FloatArray
    K_probes: FloatArray
    tol: float
    max_passes: int = MAX_PASSES  # of a run

    def solve(self, B: FloatArray, lams: Indices) -> tuple[FloatArray, FloatArray]:
        """For column j of B at shift `lams[j]`: x, and its residual.

        The iteration's own residual drifts from the true one, and faster in float32. So a run ends
        by recomputing it in double precision, and the next starts from there. The drift is in
        proportion to the run's step, so that of the second run can often be told from the first.
        """
        X, R, drift = np.zeros_like(B), B.copy(), np.zeros_like(B)
        sizes = np.linalg.norm(B, axis=0)
        live, errors = np.flatnonzero(sizes), np.ones(len(sizes))
        drifted_in = np.ones((2, len(sizes)))  # the last run's step, and its first residual
        float32 = bool(self.float32_error[lams].max() < FLOAT32_LIMIT)
        for run in range(_MAX_RESTARTS):
            if not len(live):
                break
            own, size, first = lams[live], sizes[live], np.linalg.norm(R[:, live], axis=0)
            floor = first * self.float32_error[own] / 2 if float32 else 0 * first
            floor[floor < 0.3 * self.tol * size] = 0  # drift that is no obstacle
            goal = (0.6 if run == 1 and float32 else 0.8) * self.tol
            x, r = self._iterate(X[:, live], R[:, live], own, size, goal, floor, float32)
            extent = np.array([np.linalg.norm(x - X[:, live], axis=0), first])
            X[:, live] = x
            if run == 1 and float32:
                inferred = _MARGIN * (extent / drifted_in[:, live]).max(axis=0) * drift[:, live]
                if np.all(self._judged(x, r + inferred, own, size) <= self.tol):
                    R[:, live] = r + inferred
                    break
            R[:, live] = exact = B[:, live] - self._times(x, own, False, keep=not float32)
            drift[:, live], drifted_in[:, live] = exact - r, extent
            error = self._judged(x, exact, own, size)
            fell = float32 & (np.linalg.norm(exact, axis=0) < first / 4) & (floor > 0)
            gaining = (error < errors[live] / 4) | fell
            errors[live] = error
            live = live[(error > self.tol) & (gaining | float32)]
            float32 &= bool(np.all(gaining | (error <= self.tol))) and run < _MAX_RESTARTS // 2
        return X, R

    def _iterate(
        self,
        x: FloatArray,
        r: FloatArray,
        lams: Indices,
        sizes: FloatArray,
        goal: float,
        floor: FloatArray,
        float32: bool,
    ) -> tuple[FloatArray, FloatArray]:
        """Until the error is within `goal`, or the residual's norm is at its `floor`."""
        result, residual, live = np.empty_like(x), np.empty_like(r), np.arange(len(lams))
        p = self.preconditioner(r, lams)
        energy = _dots(r, p)
        for _ in range(self.max_passes):
            q = self._times(p, lams[live], float32, keep=True)
            step = energy / _dots(p, q)
            step[~(step > 0)] = 0  # rounding has made the system indefinite
            x += step * p
            r -= step * q
            z = self.preconditioner(r, lams[live])
            previous, energy = energy, _dots(r, z)
            p *= energy / previous
            p += z
            going = (self._error(x, r, z, sizes[live]) > goal) & (step > 0) & (energy > 0)
            going &= _dots(r, r) > floor[live] ** 2
            if not going.all():
                result[:, live], residual[:, live] = x, r
                x, r, p = x[:, going], r[:, going], p[:, going]
                live, energy = live[going], energy[going]
                if not len(live):
                    break
        result[:, live], residual[:, live] = x, r
        return result, residual

    def _times(self, V: FloatArray, lams: Indices, float32: bool, keep: bool) -> FloatArray:
        return self.product(V, float32, keep) + self.shifts[lams] * V

    def _judged(self, x: FloatArray, r: FloatArray, lams: Indices, sizes: FloatArray) -> FloatArray:
        return self._error(x, r, self.preconditioner(r, lams), sizes)

    def _error(self, x: FloatArray, r: FloatArray, z: FloatArray, sizes: FloatArray) -> FloatArray:
        """The relative residual, or the relative change that z would make at the probes."""
        change = np.linalg.norm(self.K_probes @ z, axis=0) / math.sqrt(len(self.K_probes))
        change = probes.relative(change, (self.K_probes @ x)[:, None])
        return np.maximum(np.sqrt(_dots(r, r)) / sizes, change)


def _dots(A: FloatArray, B: FloatArray) -> FloatArray:
    dots: FloatArray = np.einsum("ij,ij->j", A, B)
    return dots
