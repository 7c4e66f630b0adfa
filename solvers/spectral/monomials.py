"""The eigenfunctions of a linear or polynomial kernel on a sample, without forming K.

K squares the condition number of the features, so unscaled columns or rows far from the origin
hide whole modes in its rounding. Here the features are Φ = PM, for monomials P of the centred and
scaled columns and a matrix M in closed form. With W^½P/√n = QR, the eigenvalues are the squared
singular values of RM, which Jacobi's method finds to full relative accuracy however M is graded
(Demmel and Veselić, 1992).
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular, svd

from solvers.arrays import EPS, FloatArray, Indices
from solvers.kernels.base import Kernel
from solvers.kernels.inner_product import Polynomial
from solvers.kernels.linear import Linear

MAX_MONOMIALS = 2000


def monomial_count(kernel: Kernel, d: int) -> int | None:
    """The dimension of the kernel's space, if it is one of these and small enough to list."""
    count = d if type(kernel) is Linear else math.inf
    if type(kernel) is Polynomial and kernel.degree <= 30:
        count = math.comb(d + int(kernel.degree), d)
    return int(count) if count <= MAX_MONOMIALS else None


@dataclass(frozen=True, eq=False)
class Monomials:
    """P: products of the columns of [1, (x − center)/widths], in order of degree."""

    factors: Indices  # (p, degree)
    center: FloatArray
    widths: FloatArray
    affine: bool  # whether 1 is among the factors, and ⟨x, x′⟩ is divided by d

    @classmethod
    def on(cls, kernel: Kernel, low: FloatArray, high: FloatArray) -> "Monomials":
        """For rows in this box, and a kernel that has a `monomial_count`."""
        d, affine = len(low), isinstance(kernel, Polynomial)
        degree, center = int(getattr(kernel, "degree", 1)), affine * (low + high) / 2
        factors = list(combinations_with_replacement(range(not affine, d + 1), degree))
        widths = np.maximum(high - center, center - low)
        return cls(np.array(factors), center, np.where(widths > 0, widths, 1), affine)

    def __call__(self, T: FloatArray) -> FloatArray:
        columns = np.column_stack([np.ones(len(T)), (T - self.center) / self.widths])
        return np.asarray(math.prod(columns[:, j] for j in self.factors.T))

    def to_features(self) -> FloatArray:
        """M, by the multinomial theorem for k and the binomial theorem for each column."""
        if not self.affine:
            return np.diag(self.widths)
        d, degree = len(self.center), self.factors.shape[1]
        powers = (self.factors[:, :, None] == np.arange(d + 1)).sum(axis=1)
        k = np.arange(degree + 1)
        factorials = np.cumprod(np.maximum(k, 1.0))
        binomials = np.array([[math.comb(a, b) for a in k] for b in k])
        M = np.sqrt(factorials[-1] / factorials[powers].prod(axis=1)) * np.ones((len(powers), 1))
        for a, center, width in zip(powers.T[1:], self.center, self.widths, strict=True):
            terms = binomials * width ** k[:, None] * center ** np.abs(k - k[:, None])
            M *= (terms / d ** (k / 2))[np.ix_(a, a)]
        return np.asarray(M)


def triangular_factor(blocks: Iterable[FloatArray], columns: int) -> FloatArray:
    """The first rows of R, one for each of the first `columns`, in a QR of the stacked blocks."""
    R = None
    for block in blocks:
        stacked = block if R is None else np.vstack([R, block])
        R = np.asarray(np.linalg.qr(stacked, "r"))[:columns]
    assert R is not None
    return R


class Modes(NamedTuple):
    """Ψ = P·`coefficients` is orthonormal in the RKHS, and W^½Ψ/√n = Q·`left`·diag(`roots`)."""

    roots: FloatArray  # (r,): of the eigenvalues, falling
    left: FloatArray
    coefficients: FloatArray  # (p, r)
    condition: float  # of P; infinite if its rank is in doubt
    cancellation: float  # the size of the terms that Ψ is summed from, if they cancel

    @classmethod
    def of(cls, R: FloatArray, M: FloatArray) -> "Modes":
        W, values, Vt = svd(R, full_matrices=False)
        floor = 16 * EPS * math.sqrt(len(M)) * values[0]
        if not (kept := values[values > floor]).size:
            return cls(kept, W[:, :0], M[:, :0], 1.0, 0.0)
        condition = kept[0] / kept[-1]
        if len(kept) == len(M):
            roots, U, _, scale, _, failed = lapack.dgejsv(R @ M, joba=2, jobv=3, jobr=0, jobp=0)
            roots *= scale[0] / scale[1]
            return cls(roots, U, solve_triangular(R, U * roots), np.inf if failed else condition, 0)
        U, roots, Vt = svd(kept[:, None] * Vt[: len(kept)] @ M, full_matrices=False)
        doubt = len(kept) < len(values) and fades_out(kept, floor)
        left, coefficients = W[:, : len(kept)] @ U, M @ Vt.T
        return cls(roots, left, coefficients, np.inf if doubt else condition, roots[0])

    def error(self, gains: FloatArray) -> FloatArray:
        """The relative error of a fit with these g(s), (r, λ)."""
        magnified = np.abs(self.roots[:, None] * gains).max(axis=0, initial=0)
        return np.asarray(16 * EPS * (self.condition + self.cancellation * magnified))


def fades_out(values: FloatArray, floor: float) -> bool:
    """Whether falling values, all above the floor of rounding, could well go on beneath it."""
    return bool(values[-1] * np.min(values[1:] / values[:-1], initial=1) ** 2 < 100 * floor)


@dataclass(frozen=True, eq=False)
class Polynomials:
    """f(x) = P(x) · coefficients."""

    monomials: Monomials
    coefficients: FloatArray  # (p, k, lams)

    def __call__(self, T: FloatArray) -> FloatArray:
        return np.tensordot(self.monomials(T), self.coefficients, 1)
