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
_DEEPER = 0.1  # of the error that single precision is thought to leave, to which a run goes
_MARGIN = 10  # on the drift of a run, where it is inferred from that of the last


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
        proportion to the run's step, so after a small enough step the last one's stands for it.
        """
        X, R, drift = np.zeros_like(B), B.copy(), np.zeros_like(B)
        sizes = np.linalg.norm(B, axis=0)
        live, errors = np.flatnonzero(sizes), np.ones(len(sizes))
        measured = np.ones((3, len(sizes)))  # the last run's step, first error, and drift's error
        float32 = bool(self.float32_error[lams].max() < FLOAT32_LIMIT)
        for run in range(_MAX_RESTARTS):
            if not len(live):
                break
            own = lams[live]
            reach = errors[live] * self.float32_error[own] if float32 else np.zeros(len(live))
            goals = np.maximum(0.8 * self.tol, _DEEPER * reach)
            x, r = self._iterate(X[:, live], R[:, live], own, sizes[live], goals, float32)
            step = np.linalg.norm(x - X[:, live], axis=0)
            X[:, live] = x
            share = _MARGIN * np.maximum(step / measured[0, live], errors[live] / measured[1, live])
            if run and float32 and np.all(share * measured[2, live] < 0.2 * self.tol):
                R[:, live] = guess = r + share * drift[:, live]
                if np.all(self._judged(x, guess, own, sizes[live]) <= self.tol):
                    break
            R[:, live] = exact = B[:, live] - self._times(x, own, False, keep=not float32)
            if float32:
                drift[:, live] = exact - r
                drifted = self._judged(x, drift[:, live], own, sizes[live])
                measured[:, live] = step, errors[live], drifted
            error = self._judged(x, exact, own, sizes[live])
            gaining = error < errors[live] / 4
            errors[live] = error
            live = live[(error > self.tol) & (gaining | float32)]
            float32 = float32 and bool(gaining.all()) and run < _MAX_RESTARTS // 2
        return X, R

    def _iterate(
        self,
        x: FloatArray,
        r: FloatArray,
        lams: Indices,
        sizes: FloatArray,
        goals: FloatArray,
        float32: bool,
    ) -> tuple[FloatArray, FloatArray]:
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
            going = (self._error(x, r, z, sizes[live]) > goals[live]) & (step > 0) & (energy > 0)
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
        error: FloatArray = np.maximum(np.sqrt(_dots(r, r)) / sizes, change)
        return error


def _dots(A: FloatArray, B: FloatArray) -> FloatArray:
    dots: FloatArray = np.einsum("ij,ij->j", A, B)
    return dots
