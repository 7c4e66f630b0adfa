"""The smoother S = K(T,X)(K + nλW̄⁻¹)⁻¹ of a problem that fits in memory, without forming it.

With A = K + nλW̄⁻¹ and G = K(X,T)K(T,X), ‖S‖²_F = ⟨G, A⁻²⟩. The kernels and G serve every λ, so one
more λ costs 2n³, whatever the test set's size.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from solvers.arrays import EPS, FloatArray
from solvers.kernels.base import Kernel
from solvers.shifted import mirror

LARGEST_PENALTY = 1e300  # stands for nλ/0
LARGEST = 8000  # well below the size at which LAPACK's threaded Cholesky crashes


@dataclass(frozen=True)
class Smoothed:
    """What S does at one λ."""

    predictions: FloatArray  # SY
    squared_norm: float  # ‖S‖²_F
    error: float  # estimated, relative


def dense_memory(n: int, n_test: int) -> int:
    return 8 * n * (4 * n + n_test)


class DenseSmoother:
    def __init__(self, kernel: Kernel, X: FloatArray, T: FloatArray, weights: FloatArray) -> None:
        self.weights = weights
        self.K = kernel(X, X)
        self.centred = kernel(T, X)
        # In high dimension K(T,X) is nearly constant, and squaring it whole would drown the rest.
        self.mean = self.centred.mean(axis=0)
        self.centred -= self.mean
        self.gram = blas.dsyrk(1.0, self.centred.T, lower=True)

    def apply(self, Y: FloatArray, ridge: float) -> Smoothed | None:
        """At nλ = `ridge`. None if A is not positive definite to rounding."""
        n, n_test = len(self.K), len(self.centred)
        A = self.K.copy().T
        with np.errstate(divide="ignore", over="ignore"):
            A[np.diag_indices(n)] += np.minimum(ridge / self.weights, LARGEST_PENALTY)
        factor, failed = lapack.dpotrf(A, lower=True, clean=False, overwrite_a=True)
        if failed:
            return None
        solved = lapack.dpotrs(factor, np.column_stack([self.mean, Y]), lower=True)[0]
        mean_row, coefficients = solved[:, 0], solved[:, 1:]

        inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        mirror(inverse)
        squared = blas.dsyrk(1.0, inverse, lower=True)
        diagonals = squared.diagonal() @ self.gram.diagonal()
        norm = 2 * np.vdot(squared.T, self.gram.T) - diagonals + n_test * mean_row @ mean_row

        # Rounding K perturbs A by about ε√n·max K; rounding G perturbs each term of the sum.
        error = np.sqrt(n * squared.trace()) * self.K.diagonal().max()
        error += 4 * diagonals / abs(norm) if diagonals else 0
        predictions = self.centred @ coefficients + self.mean @ coefficients
        return Smoothed(predictions, norm, EPS * (1 + error))
