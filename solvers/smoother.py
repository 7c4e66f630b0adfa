"""The smoother S = K(T,X)(K + nλW⁻¹)⁻¹, which maps responses at X to predictions at T.

X is (n, d), Y is (n, k), T is (t, d) and `log_lam` is a vector. `weights` is (n,), or None for
ones. Nothing here warns: each result carries its estimated error.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import blas

from solvers.arrays import FloatArray, floats, real_array, spans
from solvers.kernels.base import TILE, Kernel, KernelLike
from solvers.kernels.rounding import entry_rounding
from solvers.kernels.vetting import vetted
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
        """Whether `smooth_exactly` tries the dense route, which does not form S."""
        exact = self.method in ("auto", "direct") and self.rank is None and self.client is None
        return exact and dense_memory(n, n_test) <= self.memory

    def smoothers_at_once(self, n: int, n_test: int) -> int:
        """For how many λ at a time S is formed, off the dense route."""
        return min(max(self.memory // smoother_memory(n, n_test), 1), SMOOTHERS_AT_ONCE)


@dataclass(frozen=True)
class Smoothed:
    """What S does at one λ."""

    predictions: FloatArray  # SY
    squared_norm: float  # Σₜ massₜ‖Sₜ‖², which is ‖S‖²_F for masses of 1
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


def smooth_exactly(
    kernel: KernelLike,
    X: FloatArray,
    Y: FloatArray,
    T: FloatArray,
    log_lam: FloatArray,
    weights: FloatArray | None,
    solving: Solving,
    masses: FloatArray | None = None,
) -> list[Smoothed]:
    """SY and Σₜ massₜ‖Sₜ‖² at each λ. `masses` is (t,), or None for ones."""
    n, log_lam = len(X), floats(log_lam)
    if weights is not None and real_array("weights", weights).min() < 0:
        raise ValueError("weights must not be negative.")
    results: dict[int, Smoothed] = {}
    if solving.is_dense(n, len(T)):
        dense = _DenseSmoother(vetted(kernel, X), floats(X), T, weights, masses)
        for index, value in enumerate(log_lam):
            if (result := dense.apply(Y, value)) and result.error <= solving.tol:
                results[index] = result
        del dense  # its memory is needed below

    left = [index for index in range(len(log_lam)) if index not in results]
    for some in spans(len(left), solving.smoothers_at_once(n, len(T))):
        path = weighted_path(kernel, X, with_identity(Y), log_lam[left[some]], weights, solving, T)
        found = from_identity(path(T), path.error, Y.shape[1], masses)
        results |= zip(left[some], found, strict=True)
    return [results[index] for index in range(len(log_lam))]


def with_identity(Y: FloatArray) -> FloatArray:
    """[Y I], whose fit is [SY S]."""
    return np.hstack([Y, np.eye(len(Y))])


def from_identity(
    fitted: FloatArray, errors: FloatArray, k: int, masses: FloatArray | None
) -> list[Smoothed]:
    """From the fits to `with_identity(Y)`, of shape (t, k + n, lams)."""
    results = []
    for at_lam, error in zip(np.moveaxis(fitted, -1, 0), errors, strict=True):
        SY, S = np.hsplit(at_lam, [k])
        squares = np.einsum("ij,ij->i", S, S)
        norm = squares.sum() if masses is None else masses @ squares
        results.append(Smoothed(SY.copy(), float(norm), error))
    return results


class _DenseSmoother:
    """S for a problem that fits in memory, without forming it.

    With A = K + nλW⁻¹ and G = K(X,T)·diag(masses)·K(T,X), the squared norm is ⟨G, A⁻²⟩. The kernels
    and G serve every λ, so one more λ costs 2n³, whatever the size of T.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: FloatArray,
        T: FloatArray,
        weights: FloatArray | None,
        masses: FloatArray | None,
    ) -> None:
        n = len(X)
        self.weights = np.ones(n) if weights is None else weights
        self.rounding = entry_rounding(kernel, X, n)
        self.K = np.zeros((n, n))  # only its upper triangle is read
        fill = kernel.tiles(X, X)
        for rows in spans(n, TILE):
            fill(rows, slice(rows.start, n), self.K[rows, rows.start :])
        self.centred = kernel(T, X)
        self.mass = len(T) if masses is None else masses.sum()
        # In high dimension K(T,X) is nearly constant, and squaring it whole would drown the rest.
        total = self.centred.sum(axis=0) if masses is None else masses @ self.centred
        self.mean = total / (self.mass or 1)
        self.centred -= self.mean
        self.gram = _lower_gram(self.centred, masses)
        self.work = np.zeros((2, n, n))  # fresh memory for each λ would cost page faults

    def apply(self, Y: FloatArray, log_lam: float) -> Smoothed | None:
        """None if A is not positive definite to rounding."""
        n = len(self.K)
        self.work[0] = self.K
        A, squared = self.work[0].T, self.work[1].T
        with np.errstate(all="ignore"):  # fmin takes 0/0, a zero weight, to the largest penalty
            A[np.diag_indices(n)] += np.fmin(n * np.exp(log_lam) / self.weights, LARGEST_PENALTY)
        if not invert_cholesky(A):
            return None
        # Multiplying by the two factors in turn is as accurate as solving; by A⁻¹ whole is not.
        halfway = blas.dtrmm(1.0, A, np.column_stack([self.mean, Y]), lower=True)
        solved = blas.dtrmm(1.0, A, halfway, lower=True, trans_a=True)
        mean_row, coefficients = solved[:, 0], solved[:, 1:]

        inverse = whole_inverse(A)
        squared = blas.dsyrk(1.0, inverse, c=squared, lower=True, overwrite_c=True)
        diagonals = squared.diagonal() @ self.gram.diagonal()
        norm = 2 * np.vdot(squared.T, self.gram.T) - diagonals + self.mass * mean_row @ mean_row

        # Rounding K perturbs A by about ε√n·max K; rounding G perturbs each term of the sum.
        error = np.sqrt(n * squared.trace()) * self.K.diagonal().max()
        predictions = self.centred @ coefficients + self.mean @ coefficients
        if len(predictions) and Y.any():  # that acts like noise in Y, which S magnifies far from X
            growth = np.square(predictions).mean() / np.square(Y).mean()
            error *= np.sqrt(max(1, abs(norm) / (self.mass or 1) / max(1, growth)))
        error += 4 * diagonals / abs(norm) if diagonals else 0
        return Smoothed(predictions, norm, self.rounding * (1 + error))


def _lower_gram(A: FloatArray, masses: FloatArray | None) -> FloatArray:
    """The lower triangle of Aᵀ·diag(masses)·A, with no copy of all A."""
    gram: FloatArray = np.zeros((A.shape[1], A.shape[1]), order="F")
    for rows in spans(len(A), len(A) if masses is None else max(TILE, A.shape[1])):
        block = A[rows] if masses is None else A[rows] * np.sqrt(masses[rows, None])
        gram = blas.dsyrk(1.0, block.T, 1.0, gram, lower=True, overwrite_c=True)
    return gram
