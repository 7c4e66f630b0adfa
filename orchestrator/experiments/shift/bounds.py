"""The leading terms of Theorems 4.4 and 4.5, in O(nd²) for each λ.

Write K_lin = UUᵀ + γI, where U is √(β/d)·X with the column √a·1 added last. Then
K_lin + nλW̄⁻¹ = UUᵀ + S⁻², with the diagonal s² = w̄/(γw̄ + nλ). Let ρ = nλ/(γw̄ + nλ) and
N = (I + UUᵀS²)⁻¹, and let pᵢ and fᵢ be the squared norms of row i of NU and of N. Then

    tr[(M + bI)⁻² XXᵀ/d]                 = β Σ s⁴p            without U's last column
    tr[(M + bI)⁻² M]                     = β Σ (s⁴p + ρs²f)   without U's last column
    n²λ² tr[(nλI + K_lin W̄)⁻² K_lin W]   = Σ wρ²(p + γf)

Every term is positive and no weight is inverted, so tiny γ, λ and weights lose nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, qr

from orchestrator.experiments.shift.linearization import Linearization
from solvers.arrays import FloatArray
from solvers.linalg.factors import (
    inverse_factor,
    invert_cholesky,
    times_upper,
    whole_inverse,
)

BOUNDS = ("variance_bound", "variance_bound_sharp", "bias_intrinsic", "bias_reweighting")

WRITTEN_OUT = 2.5  # up to this n/r, inverting an n × n matrix is the quicker way
MAX_LOSS = 1e6  # how much that may magnify rounding errors
HEAVY = 0.99  # past this leverage, 1 − leverage has too few digits to be found by subtraction


def bounds(
    X: FloatArray,
    linear: Linearization,
    ridges: FloatArray,
    *,
    weights: FloatArray,
    ratio: FloatArray,
    noise: float,
    sigma_q: FloatArray,
) -> dict[str, FloatArray]:
    """Each of `BOUNDS` at each nλ in `ridges`. The fit uses `weights`; `ratio` is the true one."""
    n, d = X.shape
    U = np.empty((n, d + 1))
    np.multiply(X, np.sqrt(linear.beta / d), out=U[:, :d])
    U[:, d] = np.sqrt(linear.a)
    intrinsic = ratio @ (_squared_row_norms(U) + linear.gamma) / n
    scale = 8 * noise**2 * sigma_q.max() * linear.beta / d
    constant = 8 * noise**2 * linear.g0**2 / linear.a if linear.a else 0.0

    resolvent, rows = _resolvents(U), []
    for ridge in ridges:
        s2 = weights / (linear.gamma * weights + ridge)
        rho = ridge / (linear.gamma * weights + ridge)
        N = resolvent(s2)
        signal = N.sums(s2**2, columns=d)[0]
        penalty = N.sums(rho * s2, columns=d)[1]
        p, f = N.sums(ratio * rho**2, columns=d + 1)
        sharp = scale * signal + constant * np.sum((s2 * N.last_column) ** 2)
        rows.append((scale * (signal + penalty), sharp, intrinsic, 4 * (p + linear.gamma * f) / n))
    return dict(zip(BOUNDS, np.transpose(rows), strict=True))


def _resolvents(U: FloatArray) -> Callable[[FloatArray], "_WrittenOut | _LowRank"]:
    """The function from the diagonal of S² to N, for U of shape (n, r). It costs O(nr²)."""
    if len(U) > WRITTEN_OUT * U.shape[1]:
        return lambda s2: _LowRank(U, s2)
    gram = U[:, :-1] @ U[:, :-1].T
    return lambda s2: _write_out(U, gram, s2) or _LowRank(U, s2)


@dataclass(frozen=True)
class _WrittenOut:
    last_column: FloatArray  # of NU
    norms: dict[int, tuple[FloatArray, FloatArray]]  # by the number of columns

    def sums(self, a: FloatArray, columns: int) -> tuple[float, float]:
        """Σ aᵢpᵢ and Σ aᵢfᵢ, with U cut to its first r − 1 or r `columns`."""
        p, f = self.norms[columns]
        return float(a @ p), float(a @ f)


def _write_out(U: FloatArray, gram: FloatArray, s2: FloatArray) -> _WrittenOut | None:
    """N = DA⁻¹ with D = S⁻² and A = UUᵀ + D. None where this would lose too many digits."""
    if s2.min() * gram.diagonal().max() < 1 / MAX_LOSS:
        return None
    D, u = 1 / s2, U[:, -1]
    A = gram.copy().T
    A[np.diag_indices(len(A))] += D
    if not invert_cholesky(A):
        return None
    inverse = whole_inverse(A)
    condition = np.max(inverse.diagonal() * (gram.diagonal() + D))

    def norms() -> tuple[FloatArray, FloatArray]:
        squares = inverse**2
        return D**2 * (inverse.diagonal() - D @ squares), D**2 * squares.sum(axis=0)

    before, minuend = norms(), D**2 * inverse.diagonal()
    v = inverse @ u
    last = v / (1 + u @ v)
    inverse = blas.dger(-1.0, last, v, a=inverse, overwrite_a=True)  # Sherman and Morrison
    after = norms()
    if not np.all(condition * minuend <= MAX_LOSS * np.minimum(before[0], after[0])):
        return None
    return _WrittenOut(D * last, {U.shape[1] - 1: before, U.shape[1]: after})


class _LowRank:
    """N = I − VVᵀS² by Woodbury's identity, with V = UR⁻¹ and RᵀR = I + UᵀS²U.

    R is triangular, so dropping U's last column drops only V's. Sums over most rows come from
    small Gram matrices. The heavy rows, about r at most, are written out in full.
    """

    def __init__(self, U: FloatArray, s2: FloatArray) -> None:
        self.s2 = s2
        self.V, self.inverse = _whiten(U, np.sqrt(s2))
        self.last_column = self.V[:, -1] * self.inverse[-1, -1]  # of NU
        self.heavy = s2 * _squared_row_norms(self.V) > HEAVY
        self.inverse_gram = self.inverse.T @ self.inverse
        self.spread = self._light_gram(s2**2)

    def sums(self, a: FloatArray, columns: int) -> tuple[float, float]:
        gram = self.spread if np.array_equal(a, self.s2**2) else self._light_gram(a)
        block = np.s_[:columns, :columns]
        V, light = self.V[:, :columns], ~self.heavy
        p = np.einsum("ij,ij", gram[block], self.inverse_gram[block])
        f = np.einsum("ij,ij", gram[block], self.spread[block])
        f += (a * (1 - 2 * self.s2 * _squared_row_norms(V)))[light].sum()
        if not self.heavy.any():
            return p, f

        s2, s = self.s2[self.heavy], np.sqrt(self.s2)
        cross = V[self.heavy] @ V.T
        f += s2**2 @ cross[:, light] ** 2 @ a[light]
        Y = s[self.heavy, None] * V[self.heavy] @ self.inverse[block].T
        P = -cross * s[self.heavy, None] * s  # the heavy rows of P = SNS⁻¹
        P[np.arange(len(P)), self.heavy] += 1
        P[:, self.heavy] = Y @ Y.T + P @ P.T  # P = YYᵀ + P² restores what the subtraction lost
        share = a[self.heavy] / s2
        return p + share @ _squared_row_norms(Y), f + share @ P**2 @ self.s2

    def _light_gram(self, a: FloatArray) -> FloatArray:
        scaled = self.V * np.sqrt(np.where(self.heavy, 0, a))[:, None]
        return scaled.T @ scaled


def _whiten(U: FloatArray, s: FloatArray) -> tuple[FloatArray, FloatArray]:
    """UR⁻¹ and R⁻¹, where R is the triangular factor of SU stacked on the identity."""
    Z = U * s[:, None]
    identity = np.eye(U.shape[1])
    inverse = inverse_factor(Z.T @ Z + identity)
    if inverse is not None:
        return times_upper(U, inverse), inverse
    # Householder's method keeps small rows accurate only if they come after the large ones.
    stacked = np.vstack([Z, identity])
    order = np.argsort(-_squared_row_norms(stacked))
    Q = qr(stacked[order], mode="economic", overwrite_a=True)[0][np.argsort(order)]
    inverse = np.triu(Q[len(U) :])
    V = times_upper(U, inverse)
    large = _squared_row_norms(Z) > 1
    V[large] = Q[: len(U)][large] / s[large, None]
    return V, inverse


def _squared_row_norms(A: FloatArray) -> FloatArray:
    return np.asarray(np.einsum("ij,ij->i", A, A))
