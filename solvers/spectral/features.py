"""Finite feature maps Φ with Φ(x)·Φ(x′) ≈ k(x, x′), which make ridge regression cheaper."""

import math

import numpy as np
from scipy.linalg import eigh

from solvers.arrays import EPS, FloatArray
from solvers.fit import Expansion
from solvers.kernels.base import Kernel
from solvers.kernels.brownian import Brownian
from solvers.kernels.gaussian import Gaussian
from solvers.kernels.linear import Linear
from solvers.kernels.matern import Matern
from solvers.kernels.periodic import Periodic, spline
from solvers.linalg.probes import stand_ins
from solvers.spectral.bases import FeatureBasis, Features
from solvers.spectral.filters import Filter
from solvers.spectral.monomials import fades_out


class Span:
    """An orthonormal basis, in the RKHS, of some functions whose inner products are `gram`."""

    def __init__(self, kernel: Kernel, functions: Features, gram: FloatArray) -> None:
        values, vectors = eigh(gram)
        self.kernel, self.functions, self.floor = kernel, functions, 4 * EPS * values[-1]
        kept = values > self.floor
        self.values, self.whitening = values[kept], vectors[:, kept] / np.sqrt(values[kept])

    def __call__(self, T: FloatArray) -> FloatArray:
        return np.asarray(self.functions(T) @ self.whitening)


class SpanBasis(FeatureBasis):
    """Its error allows for rounding in the inner products of functions that nearly depend."""

    def __init__(self, span: Span, X: FloatArray, weights: FloatArray | None) -> None:
        super().__init__(span, X, weights)
        self.span, self.doubts = span, span.floor / 4 * (1 / span.values @ self.vectors**2)
        hidden = 1 - len(span.values) / len(span.whitening)
        self.hidden = hidden if hidden and fades_out(span.values[::-1], span.floor) else 0.0
        # Each direction that rounding hid had a share of what the span leaves of the kernel.
        trace = self.weights @ span.kernel.diagonal(self.X) / self.n
        self.rounding = self.hidden * abs(trace - self.eigenvalues.sum())

    def error(
        self, filter: Filter, lam: FloatArray, at: tuple[FloatArray, FloatArray] | None = None
    ) -> FloatArray:
        """Beyond the rows, the doubtful and the hidden directions are far larger than on them."""
        error, gains = super().error(filter, lam, at), self.gains(filter, lam)
        sizes = self.eigenvalues
        if at is not None and len(at[0]):
            rows, shares = stand_ins(at[0])
            there = shares @ self._evaluate(at[0][rows]) ** 2
            left = self.hidden * abs(shares @ self.span.kernel.diagonal(at[0][rows]) - there.sum())
            error = error + math.sqrt(self.rounding * left) * np.nan_to_num(gains).max(axis=0)
            sizes = np.maximum(sizes, there)
        # Rounding perturbs the penalty. This is its first-order effect on a fit to noise.
        fitted = self.eigenvalues[:, None] * gains
        with np.errstate(all="ignore"):
            push = self.doubts * self.eigenvalues @ (1 - fitted) ** 2
            moved = np.sqrt(push * (self.doubts * sizes @ gains**2) / np.square(fitted).sum(axis=0))
        return np.asarray(error + np.nan_to_num(moved))


def nystrom_features(kernel: Kernel, centers: FloatArray) -> Span:
    """The span of the kernel at the centres."""
    return Span(kernel, lambda T: kernel.matrix(T, centers), kernel.matrix(centers, centers))


def sketch_features(kernel: Kernel, X: FloatArray, sketch: FloatArray) -> Span:
    """The span of K(·, X)·`sketch`, where `sketch` is (n, m)."""
    sketched = Expansion(kernel, X, sketch[:, :, None])
    return Span(kernel, lambda T: sketched(T)[:, :, 0], sketch.T @ sketched(X)[:, :, 0])


def random_features(kernel: Kernel, d: int, rank: int, rng: np.random.Generator) -> Features:
    """Independent features whose products have the kernel as their mean."""
    scale = 1 / math.sqrt(rank)
    if kernel.user_code is None:
        if isinstance(kernel, Gaussian | Matern):
            frequencies = rng.standard_normal((d, rank)) / np.reshape(kernel.length_scale, (-1, 1))
            if isinstance(kernel, Matern):  # its spectrum is Student's t
                frequencies /= np.sqrt(rng.gamma(kernel.nu, 1 / kernel.nu, rank))
            phases = 2 * np.pi * rng.random(rank)
            return lambda T: math.sqrt(2) * scale * np.cos(T @ frequencies + phases)
        if isinstance(kernel, Periodic):  # a spline convolved with itself has twice the order
            knots = rng.random(rank)
            return lambda T: scale * spline(float(kernel.order), T - knots)
        if isinstance(kernel, Brownian):
            jumps, levels = rng.standard_exponential(rank), rng.standard_normal(rank)
            levels *= math.sqrt(kernel.constant)
            return lambda T: scale * (levels + (jumps <= T) * np.exp(jumps / 2))
        if isinstance(kernel, Linear):
            projection = scale * rng.standard_normal((d, rank))
            return lambda T: T @ projection
    raise ValueError(
        "random features are known for the gaussian, matern, periodic, brownian and linear "
        "kernels. For another, use nystrom(rank)."
    )
