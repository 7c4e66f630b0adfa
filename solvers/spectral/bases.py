"""The eigenbasis of a sample, in which every filter and every λ costs one matrix product.

A fit is Ψ(x)·diag(g(s))·P y. For a kernel matrix W^½KW^½/n = U diag(s) Uᵀ, Ψ = K(x,X)W^½U and
P = UᵀW^½/n. For features with ΦᵀWΦ/n = V diag(s) Vᵀ, Ψ = Φ(x)V and P = VᵀΦᵀW/n.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import eigh, null_space, qr

import solvers.linalg.probes as probes
from solvers.arrays import EPS, FloatArray, spans
from solvers.fit import Expansion
from solvers.kernels.base import Kernel
from solvers.kernels.inner_product import Exponential
from solvers.kernels.radial import Radial
from solvers.kernels.vetting import entry_rounding
from solvers.method import Predictor
from solvers.spectral.filters import Filter
from solvers.spectral.monomials import Modes, Monomials, Polynomials, fades_out, monomial_count

Features = Callable[[FloatArray], FloatArray]

_ROWS_AT_ONCE = 2048


class Basis:
    """Ψ and P for one sample. Rows of zero weight are left out of `X` and `weights`; n stays."""

    eigenvalues: FloatArray  # falling
    vectors: FloatArray
    inherited_error = 0.0  # of the features, if they stand for a kernel
    rounding = 0.0  # the norm of the error in the matrix that a user's kernel adds

    def __init__(self, X: FloatArray, weights: FloatArray | None) -> None:
        self.n, self.is_weighted = len(X), weights is not None and bool(np.any(weights != 1))
        self.live = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
        self.X = X[self.live]
        self.weights = np.ones(len(X)) if weights is None else weights[self.live]
        self._at: tuple[FloatArray, FloatArray] | None = None

    def _decompose(self, matrix: FloatArray) -> None:
        values, vectors = eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
        self.eigenvalues, self.vectors = np.maximum(values[::-1], 0), vectors[:, ::-1].copy()

    def _evaluate(self, T: FloatArray) -> FloatArray:
        raise NotImplementedError

    def project(self, Y: FloatArray) -> FloatArray:
        """PY, for Y of shape (n, k)."""
        raise NotImplementedError

    def _mode_noise(self) -> FloatArray:
        """The diagonal of PW⁻¹Pᵀ."""
        raise NotImplementedError

    def _weighted_covariance(self) -> FloatArray:
        """PPᵀ."""
        raise NotImplementedError

    def at(self, T: FloatArray) -> FloatArray:
        """Ψ(T). It is kept for the last points, which several filters or draws share."""
        if self._at is None or not np.array_equal(self._at[0], T):
            self._at = T.copy(), self._evaluate(T)
        return self._at[1]

    @property
    def _floor(self) -> float:
        return float(4 * EPS * math.sqrt(len(self.eigenvalues)) * self.eigenvalues[0])

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.eigenvalues > self._floor))

    def gains(self, filter: Filter, lam: FloatArray) -> FloatArray:
        """g(s), with a column for each λ. At λ = 0 every filter is the pseudo-inverse.

        Below 0 it is ridge's, or NaN where −λ reaches the least eigenvalue that is not 0.
        """
        s = self.eigenvalues[:, None]
        shifted = np.where(np.arange(len(s))[:, None] < self.rank, s + lam, np.inf)
        inverse = 1 / np.where(shifted.min(axis=0) > 0, shifted, np.nan)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(lam > 0, filter.gain(s, np.where(lam > 0, lam, 1)), inverse)

    def error(
        self, filter: Filter, lam: FloatArray, at: tuple[FloatArray, FloatArray] | None = None
    ) -> FloatArray:
        """The relative error of a fit among the rows; or, given `at` = (T, Y), of Y's fit at T."""
        error = self._error(filter, lam)
        if at is None or not len(at[0]):
            return error
        gains, (rows, shares) = self.gains(filter, lam), probes.stand_ins(at[0])
        there, loads = self._evaluate(at[0][rows]), self.project(at[1])[:, :, None] * gains[:, None]
        with np.errstate(all="ignore"):
            # Rounding acts like noise in y. An interpolant passes that on at its own size.
            noise = np.sqrt(shares @ there**2 * self._mode_noise() @ gains**2)
            size = probes.norms(np.tensordot(there, loads, 1), np.sqrt(shares))
            growth = size / (np.linalg.norm(at[1]) / math.sqrt(self.n))
            return np.asarray(error * np.fmax(1, noise / np.fmax(1, growth)))

    def _error(self, filter: Filter, lam: FloatArray) -> FloatArray:
        """Rounding moves each eigenvalue by about ε times the largest, and g magnifies that."""
        s, gains = self.eigenvalues, np.abs(self.gains(filter, lam))
        size = np.maximum(1, (s[:, None] * gains).max(axis=0))  # descent may diverge
        with np.errstate(divide="ignore", invalid="ignore"):
            magnified = gains.max(axis=0) / size
            if not filter.smooth:  # an eigenvalue near the cut may be on its wrong side
                nearest = np.abs(s[:, None] - lam).min(axis=0)
                gaps = -np.diff([np.inf, *s, -np.inf])[np.searchsorted(-s, -lam, side="right")]
                at_cut = np.where(nearest > 4 * EPS * s[0], 1 / gaps, np.inf)
                magnified = np.where(lam > 0, np.maximum(magnified, at_cut), magnified)
            error = EPS * (1 + 4 * s[0] * magnified) + self.inherited_error
            error += self.rounding * magnified if self.rounding else 0
        lost = (lam <= 0) & bool(lam.min() <= 0 and self._loses_rank())
        error = np.where(np.isnan(error) | lost, np.inf, error)
        return np.where((lam < 0) & np.isnan(gains[0]), 0, error)  # no fit, so no error in it

    def _loses_rank(self) -> bool:
        """Whether rounding may hide eigenvalues that are not 0, which λ = 0 would fit in full."""
        if not 0 < self.rank < len(self.eigenvalues) or self.rank >= len(np.unique(self.X, axis=0)):
            return False
        return self._hides_modes()

    def _hides_modes(self) -> bool:
        return fades_out(self.eigenvalues[: self.rank], self._floor)

    def predict(self, T: FloatArray, Y: FloatArray, gains: FloatArray) -> FloatArray:
        """The fits to Y at T, (t, k, λ)."""
        loads = (self.project(Y)[:, :, None] * gains[:, None]).reshape(len(gains), -1)
        if len(T) > 4 * _ROWS_AT_ONCE:
            values = np.vstack([self._evaluate(T[rows]) @ loads for rows in _blocks(T)])
        else:
            values = self.at(T) @ loads
        return values.reshape(len(T), Y.shape[1], -1)

    def squared_norms(
        self, T: FloatArray, masses: FloatArray | None, gains: FloatArray
    ) -> FloatArray:
        """Σₜ massₜ‖Sₜ‖² at each λ, the variance under noise of variance 1; or each ‖Sₜ‖²."""
        at, covariance = self.at(T), self._covariance
        if covariance.ndim == 1:
            squares = at**2 if masses is None else np.einsum("t,tj,tj->j", masses, at, at)
            return np.asarray(squares @ (covariance[:, None] * gains**2))
        if masses is None:
            return np.column_stack([self._squared_rows(at * each) for each in gains.T])
        at = at * np.sqrt(masses)[:, None]
        return np.asarray(np.einsum("jl,jl->l", gains, (at.T @ at * covariance) @ gains))

    def _squared_rows(self, loads: FloatArray) -> FloatArray:
        """Each row's variance. The last modes are skipped, if they carry nothing at any point."""
        parts = loads**2 * self._covariance.diagonal()
        carry = (parts > 1e-18 * parts.sum(axis=1, keepdims=True)).any(axis=0)
        loads = loads[:, : (last := np.flatnonzero(carry).max(initial=0) + 1)]
        return np.asarray(np.vecdot(loads @ self._covariance[:last, :last], loads))

    @cached_property
    def _covariance(self) -> FloatArray:
        return self._weighted_covariance() if self.is_weighted else self._mode_noise()

    def coefficients(self, Y: FloatArray, gains: FloatArray) -> FloatArray:
        """The coefficients of the kernel at `X`, or of the features: (m, k, λ)."""
        return np.tensordot(self.vectors, self.project(Y)[:, :, None] * gains[:, None], 1)

    def rkhs_norms2(self, y: FloatArray, gains: FloatArray) -> FloatArray:
        """The squared RKHS norm of the fit to y at each λ."""
        return np.asarray(np.square(self.project(y[:, None]) * gains).sum(axis=0))

    def residuals(
        self, y: FloatArray, filter: Filter, lam: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """y − f̂(X) and 1 − Hᵢᵢ, each (rows, λ), and a scale for each λ to multiply both by.

        At interpolation the scale is 0, and the ratio of the two is its limit as λ falls.
        """
        gains = self.gains(filter, lam)
        loads, residuals, complements = self.project(y[:, None]) * gains, [], []
        for rows in _blocks(self.X):
            at = self._evaluate(self.X[rows])
            residuals.append(y[self.live[rows], None] - at @ loads)
            complements.append(1 - self.weights[rows, None] * (at**2 @ gains) / self.n)
        return np.vstack(residuals), np.vstack(complements), np.ones(len(lam))


def decomposition_bytes(n: int) -> int:
    return 8 * 4 * n * n


def _blocks(X: FloatArray) -> Iterator[slice]:
    return spans(len(X), _ROWS_AT_ONCE)


class KernelBasis(Basis):
    _finite: tuple[Monomials, Modes] | None = None

    def __init__(self, kernel: Kernel, X: FloatArray, weights: FloatArray | None) -> None:
        super().__init__(X, weights)
        self.kernel, self.roots = kernel, np.sqrt(self.weights)[:, None]
        count = monomial_count(kernel, X.shape[1])
        if count and 2 * count <= len(self.X) and self._by_monomials():
            return
        matrix = kernel.matrix(self.X, self.X)
        matrix *= self.roots / self.n
        matrix *= self.roots.T
        if (rounding := entry_rounding(kernel, self.X, len(self.X))) > EPS:
            self.rounding = 2 * rounding * matrix.trace() / math.sqrt(len(matrix))
        self._decompose(matrix)
        if count and self.eigenvalues[min(count, len(matrix)) - 1] < 1e-8 * self.eigenvalues[0]:
            self._by_monomials()

    def _by_monomials(self) -> bool:
        """Decompose without forming K, unless the monomials are ill conditioned too."""
        monomials = Monomials.on(self.kernel, self.X.min(axis=0), self.X.max(axis=0))
        self.kernel.tiles(self.X, self.X)  # refuses points at which it overflows
        Q, R = qr(monomials(self.X) * self.roots / math.sqrt(self.n))
        size = min(R.shape)
        modes = Modes.of(R[:size], monomials.to_features())
        if not (modes.condition < 1e12 and len(modes.roots)):
            return False
        Q[:, :size] = Q[:, :size] @ np.hstack([modes.left, null_space(modes.left.T)])
        self.eigenvalues = np.pad(modes.roots**2, (0, len(Q) - len(modes.roots)))
        self.vectors, self._finite = Q, (monomials, modes)
        return True

    @property
    def _floor(self) -> float:
        return 0.0 if self._finite else super()._floor

    def _error(self, filter: Filter, lam: FloatArray) -> FloatArray:
        if self._finite is None:
            return super()._error(filter, lam)
        return self._finite[1].error(self.gains(filter, lam)[: self.rank])

    def _evaluate(self, T: FloatArray) -> FloatArray:
        if self._finite is not None:
            monomials, modes = self._finite
            values = monomials(T) @ (modes.coefficients * modes.roots * math.sqrt(self.n))
            return np.pad(values, ((0, 0), (0, len(self.X) - self.rank)))
        return (self.kernel.matrix(T, self.X) * self.roots.T) @ self.vectors

    def project(self, Y: FloatArray) -> FloatArray:
        return self.vectors.T @ (self.roots * Y[self.live]) / self.n

    def _mode_noise(self) -> FloatArray:
        return np.full(len(self.X), 1 / self.n**2)

    def _weighted_covariance(self) -> FloatArray:
        scaled = self.vectors * (self.roots / self.n)
        return scaled.T @ scaled

    def _hides_modes(self) -> bool:
        if isinstance(self.kernel, Radial | Exponential) or super()._hides_modes():
            return True  # those kernels are strictly definite
        # A mode that is truly 0 vanishes between the rows too; and distinct rows that the kernel
        # cannot tell apart at all have lost every mode but one.
        K = self.kernel.matrix(probes.probe_points(self.X, None), self.X) * self.roots.T
        between = np.linalg.norm(K @ self.vectors[:, self.rank :]) / np.linalg.norm(K)
        alike = np.ptp(K / self.roots.T) < 1e-6 * np.abs(K / self.roots.T).max()
        return bool(alike or between > 100 * self._floor / self.eigenvalues[self.rank - 1])

    def coefficients(self, Y: FloatArray, gains: FloatArray) -> FloatArray:
        return self.roots[:, :, None] * super().coefficients(Y, gains)

    def predictor(self, Y: FloatArray, gains: FloatArray) -> Predictor:
        """The fits to Y, in a form that needs no eigenvectors."""
        if self._finite is None:
            return Expansion(self.kernel, self.X, self.coefficients(Y, gains))
        monomials, modes = self._finite
        loads = self.project(Y)[: self.rank, :, None] * gains[: self.rank, None]
        coefficients = modes.coefficients * modes.roots * math.sqrt(self.n)
        return Polynomials(monomials, np.tensordot(coefficients, loads, 1))

    def rkhs_norms2(self, y: FloatArray, gains: FloatArray) -> FloatArray:
        return super().rkhs_norms2(y, gains * np.sqrt(self.n * self.eigenvalues)[:, None])

    def residuals(
        self, y: FloatArray, filter: Filter, lam: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        s, U = self.eigenvalues[:, None], self.vectors
        interpolates = self.rank == len(s)
        at_zero = 1 / s if interpolates else np.arange(len(s))[:, None] >= self.rank
        at_zero = np.where(lam < 0, 1 - s * self.gains(filter, lam), at_zero)
        with np.errstate(over="ignore"):
            left = np.where(lam > 0, filter.residual(s, np.where(lam > 0, lam, 1)), at_zero)
        residuals = U @ (left * self.project(y[:, None])) * self.n / self.roots
        return residuals, U**2 @ left, np.where((lam == 0) & interpolates, 0.0, 1.0)


class FeatureBasis(Basis):
    """For fewer features than rows, which stream through."""

    def __init__(self, features: Features, X: FloatArray, weights: FloatArray | None) -> None:
        super().__init__(X, weights)
        self.features = features
        self._decompose(self._gram(self.weights))

    def _gram(self, weights: FloatArray) -> FloatArray:
        scaled = (self.features(self.X[r]) * np.sqrt(weights[r, None]) for r in _blocks(self.X))
        return np.asarray(sum(block.T @ block for block in scaled) / self.n)

    def _evaluate(self, T: FloatArray) -> FloatArray:
        return np.asarray(self.features(T) @ self.vectors)

    def project(self, Y: FloatArray) -> FloatArray:
        weighted = self.weights[:, None] * Y[self.live]
        sums = sum(self.features(self.X[rows]).T @ weighted[rows] for rows in _blocks(self.X))
        return np.asarray(self.vectors.T @ sums / self.n)

    def _mode_noise(self) -> FloatArray:
        return self.eigenvalues / self.n

    def _weighted_covariance(self) -> FloatArray:
        return self.vectors.T @ self._gram(self.weights**2) @ self.vectors / self.n


class _FeatureKernel(Kernel):
    """k(x, x′) = Φ(x)·Φ(x′)."""

    def __init__(self, features: Features) -> None:
        self.features = features

    def matrix(self, A: FloatArray, B: FloatArray, out: FloatArray | None = None) -> FloatArray:
        left = self.features(A)
        return np.asarray(np.matmul(left, (left if B is A else self.features(B)).T, out=out))


def feature_basis(
    features: Features,
    X: FloatArray,
    weights: FloatArray | None,
    kind: type[FeatureBasis] = FeatureBasis,
) -> Basis:
    """The basis of a feature map, from the smaller of ΦᵀWΦ and W^½ΦΦᵀW^½."""
    rows = len(X) if weights is None else np.count_nonzero(weights)
    if features(X[:1]).shape[1] < rows:
        return kind(features, X, weights)
    return KernelBasis(_FeatureKernel(features), X, weights)
