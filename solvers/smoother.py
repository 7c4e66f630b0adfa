"""The smoother S = K(T,X)(K + nλW⁻¹)⁻¹, which maps responses at X to predictions at T.

X is (n, d), Y is (n, k), T is (t, d) and `log_lam` is a vector. `weights` is (n,), or None for
ones. Nothing here warns: each result carries its estimated error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import blas

from solvers.arrays import FloatArray, floats, real_array, spans
from solvers.kernels.base import TILE, KernelLike
from solvers.kernels.vetting import entry_rounding, vetted
from solvers.linalg.factors import invert_cholesky, whole_inverse
from solvers.transfer.paths import Path, Ridge

SMOOTHERS_AT_ONCE = 4  # so that memory does not grow with the number of λ
LARGEST_LOG_LAM = 150.0  # the largest log λ that is handed to a solver
LARGEST_PENALTY = 1e300  # stands for nλ/0


@dataclass(frozen=True)
class Solving:
    """The keywords of `solve` that choose and limit the method."""

    method: str
    rank: int | None
    tol: float
    memory: int
    seed: int = 0
    client: Any = None

    def is_dense(self, n: int, n_test: int) -> bool:
        """Whether `DenseSmoother`, or a decomposition, may stand in for the solver."""
        exact = self.method in ("auto", "direct") and self.rank is None and self.client is None
        return exact and dense_memory(n, n_test) <= self.memory

    def smoothers_at_once(self, n: int, n_test: int) -> int:
        """For how many λ at a time S is formed, off the dense route."""
        return min(max(self.memory // smoother_memory(n, n_test), 1), SMOOTHERS_AT_ONCE)


@dataclass(frozen=True)
class Smoothed:
    """What S does at one λ."""

    at: Callable[[FloatArray], tuple[FloatArray, FloatArray]]  # from T to SY and each ‖Sₜ‖²
    error: float  # estimated, relative


@dataclass(frozen=True, eq=False)
class WeightedPath:
    """A predictor from T to (len(T), k, lams): `path` times a factor for each λ."""

    path: Path | None  # None if every weight is zero, which makes the fit zero
    factors: FloatArray
    k: int

    def __call__(self, T: FloatArray) -> FloatArray:
        if self.path is None:
            return np.zeros((len(T), self.k, len(self.factors)))
        values = self.path(T)
        values *= self.factors
        return values

    @property
    def error(self) -> FloatArray:
        """At each λ, the worst of the fit and of its predictions so far."""
        return np.zeros(len(self.factors)) if self.path is None else self.path.error


def dense_memory(n: int, n_test: int) -> int:
    """The bytes that the dense route needs, for any number of λ."""
    return 8 * n * (6 * n + n_test)


def smoother_memory(n: int, n_test: int) -> int:
    """The bytes of S at one λ, with the identity and the coefficients that it is made from."""
    return 8 * n * (5 * n + 2 * n_test)


def weighted_path(
    kernel: KernelLike,
    X: FloatArray,
    Y: FloatArray,
    log_lam: FloatArray,
    weights: FloatArray | None,
    solving: Solving,
    at: FloatArray | None = None,
) -> WeightedPath:
    """The fits to Y at each λ, under weights that may be vanishingly small or all zero."""
    if weights is not None:
        if not weights.any():
            return WeightedPath(None, np.ones(len(log_lam)), Y.shape[1])
        largest = np.abs(weights).max()
        log_lam, weights = log_lam - np.log(largest), weights / largest
    capped = np.minimum(log_lam, LARGEST_LOG_LAM)
    path = Ridge(kernel, vars(solving)).path(X, Y, capped, weights, at)
    # So heavy a penalty makes the fit proportional to 1/λ.
    return WeightedPath(path, np.exp(-np.maximum(log_lam - LARGEST_LOG_LAM, 0)), Y.shape[1])


class DenseSmoother:
    """S for a problem that fits in memory, without forming it. One λ replaces the one before.

    Given `masses`, it is for the points T alone, and gives only Σₜ massₜ‖Sₜ‖². With A = K + nλW⁻¹
    and G = K(X,T)·diag(masses)·K(T,X), that is ⟨G, A⁻²⟩. The kernels and G serve every λ, so one
    more λ costs 2n³, whatever the size of T. Otherwise T is only where the error is estimated.
    """

    def __init__(
        self,
        kernel: KernelLike,
        X: FloatArray,
        weights: FloatArray | None,
        T: FloatArray,
        masses: FloatArray | None,
    ) -> None:
        n, self.kernel, self.X, self.T = len(X), vetted(kernel, X), floats(X), T
        self.weights = np.ones(n) if weights is None else real_array("weights", weights)
        if self.weights.min() < 0:
            raise ValueError("weights must not be negative.")
        self.rounding = entry_rounding(self.kernel, self.X, n)
        self.K = np.zeros((n, n))  # only its upper triangle is read
        fill = self.kernel.tiles(self.X, self.X)
        for rows in spans(n, TILE):
            fill(rows, slice(rows.start, n), self.K[rows, rows.start :])
        self.work = np.zeros((2, n, n))  # fresh memory for each λ would cost page faults
        self.masses = masses
        if masses is not None:
            # In high dimension K(T,X) is nearly constant, and its square would drown the rest.
            self.centred = self.kernel(T, X)
            self.mean = masses @ self.centred / (masses.sum() or 1)
            self.centred -= self.mean
            self.gram = _lower_gram(self.centred, masses)

    def at(self, Y: FloatArray, log_lam: float) -> Smoothed | None:
        """None if A is not positive definite to rounding."""
        n = len(self.K)
        self.work[0] = self.K
        A = self.work[0].T
        with np.errstate(all="ignore"):  # fmin takes 0/0, a zero weight, to the largest penalty
            A[np.diag_indices(n)] += np.fmin(n * np.exp(log_lam) / self.weights, LARGEST_PENALTY)
        if not invert_cholesky(A):
            return None
        return self._pointwise(A, Y) if self.masses is None else self._summed(A, Y, self.masses)

    def _pointwise(self, factor: FloatArray, Y: FloatArray) -> Smoothed:
        coefficients = _solved(factor, Y)

        def at(T: FloatArray) -> tuple[FloatArray, FloatArray]:
            S = _solved(factor, (KT := self.kernel(T, self.X)).T)
            return KT @ coefficients, np.einsum("nt,nt->t", S, S)

        self.work[1] = factor.T
        size = float(np.linalg.norm(whole_inverse(self.work[1].T)))
        fits, norms = at(self.T[len(self.T) // 16 :: max(len(self.T) // 8, 1)])
        return Smoothed(at, self.rounding * (1 + self._magnified(size, fits, norms.mean(), Y)))

    def _summed(self, factor: FloatArray, Y: FloatArray, masses: FloatArray) -> Smoothed:
        solved, mass = _solved(factor, np.column_stack([self.mean, Y])), masses.sum()
        mean_row, coefficients = solved[:, 0], solved[:, 1:]
        inverse = whole_inverse(factor)
        squared = blas.dsyrk(1.0, inverse, c=self.work[1].T, lower=True, overwrite_c=True)
        diagonals = squared.diagonal() @ self.gram.diagonal()
        norm = 2 * np.vdot(squared.T, self.gram.T) - diagonals + mass * mean_row @ mean_row
        fits = self.centred @ coefficients + self.mean @ coefficients
        error = self._magnified(np.sqrt(squared.trace()), fits, abs(norm) / (mass or 1), Y)
        error += 4 * diagonals / abs(norm) if diagonals else 0  # G's rounding, in each term
        return Smoothed(lambda T: (fits, np.full(1, norm)), self.rounding * (1 + error))

    def _magnified(self, inverse: float, fits: FloatArray, norm: float, Y: FloatArray) -> float:
        """Rounding K perturbs A by about ε√n·max K. It acts like noise in Y, which S passes on."""
        growth = np.square(fits).mean() / np.square(Y).mean() if len(fits) and Y.any() else np.inf
        passed_on = np.sqrt(max(1, norm / max(1, growth)))
        return float(np.sqrt(len(Y)) * inverse * self.K.diagonal().max() * passed_on)


def _solved(factor: FloatArray, B: FloatArray) -> FloatArray:
    """Multiplying by the two factors in turn is as accurate as solving; by A⁻¹ whole is not."""
    halfway = blas.dtrmm(1.0, factor, B, lower=True)
    return np.asarray(blas.dtrmm(1.0, factor, halfway, lower=True, trans_a=True, overwrite_b=True))


def _lower_gram(A: FloatArray, masses: FloatArray) -> FloatArray:
    """The lower triangle of Aᵀ·diag(masses)·A, with no copy of all A."""
    gram: FloatArray = np.zeros((A.shape[1], A.shape[1]), order="F")
    for rows in spans(len(A), max(TILE, A.shape[1])):
        block = A[rows] * np.sqrt(masses[rows, None])
        gram = blas.dsyrk(1.0, block.T, 1.0, gram, lower=True, overwrite_c=True)
    return gram
