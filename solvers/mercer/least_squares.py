"""Minimising Σ wᵢ (φ(xᵢ)ᵀc − yᵢ)² + λ‖c/D‖², for weights that sum to 1.

Each route returns c with shape (M, k, lams), and NaN for a λ at which it broke down.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import numpy as np
from scipy.linalg import lapack

from solvers.arrays import FloatArray, Indices, spans
from solvers.mercer.basis import TILE_VALUES, MercerBasis, polynomials
from solvers.parallel.threads import share
from solvers.problem import Problem, Rows


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """One problem on one basis. Its routes, quickest first, are reduction, Cholesky and QR."""

    problem: Problem
    basis: MercerBasis
    total_weight: float

    def by_reduction(self, log_lam: FloatArray) -> FloatArray:
        """Every λ from one tridiagonal reduction.

        With RᵀR the normal matrix at the smallest λ, another λ adds μD⁻². Then Rc = q − μx, where
        Rᵀq = b and (RD²Rᵀ + μ)x = q. That matrix is graded, so reducing it from its large end
        keeps even its tiny eigenvalues.
        """
        A, b = self._normal_equations
        (M, k), least = b.shape, log_lam.min()
        d, mu = np.exp(self.basis.log_d - least / 2), np.expm1(log_lam - least)
        R, failed = lapack.dpotrf(A + np.diag(d**-2))
        if not failed:
            graded = R * d
            reflectors, diagonal, off, tau, _ = lapack.dsytrd(graded @ graded.T, lower=True)
            Q = np.eye(M, order="F")
            Q[1:, 1:] = lapack.dorgqr(reflectors[1:, :-1], tau)[0]
            back = lapack.dtrtri(R)[0] @ Q
            q = b.T @ back
            # The systems of all λ, end to end, are one tridiagonal system.
            between = np.tile(np.append(off, 0.0), len(mu))[:-1]
            *_, x, failed = lapack.dptsv(
                (diagonal + mu[:, None]).ravel(), between, np.tile(q, len(mu)).T
            )
        if failed:
            return np.full((M, k, len(mu)), np.nan)
        shrunk = q[:, None] - mu[:, None] * x.T.reshape(k, -1, M)
        c: FloatArray = back @ shrunk.reshape(-1, M).T
        return c.reshape(M, k, -1)

    def by_cholesky(self, log_lam: FloatArray) -> FloatArray:
        """The normal equations of each λ. The penalty is diagonal, so its range costs no digits."""
        A, b = self._normal_equations
        c = np.zeros((*b.shape, len(log_lam)))
        for i, (m, root_penalty) in enumerate(self._penalties(log_lam)):
            normal = A[:m, :m].copy()
            normal.flat[:: m + 1] += root_penalty**2
            _, solution, failed = lapack.dposv(normal.T, b[:m], overwrite_a=True)
            c[:m, :, i] = np.nan if failed else solution
        return c

    def by_qr(self, log_lam: FloatArray) -> FloatArray:
        """A streamed QR of [φ y], then one of that with each λ's penalty. It squares nothing."""
        M, k = len(self.basis), self.problem.y.shape[1]
        R = np.empty((0, M + k))
        for X, y, root_w in self._distinct_rows(max(M, self.basis.tile_rows)):
            rows = np.hstack([self.basis.features(X).T, y])
            rows *= root_w[:, None] / np.sqrt(self.total_weight)
            R = np.asarray(np.linalg.qr(np.vstack([R, rows]), mode="r"))
        R = np.pad(R, [(0, M + k - len(R)), (0, 0)])

        c = np.zeros((M, k, len(log_lam)))
        for i, (m, root_penalty) in enumerate(self._penalties(log_lam)):
            S, V, T, _ = lapack.dtpqrt(m, min(m, 32), R[:m, :m], np.diag(root_penalty))
            rotated = lapack.dtpmqrt(m, V, T, R[:m, M:], np.zeros((m, k)), trans="T")[0]
            solution, failed = lapack.dtrtrs(S, rotated)
            c[:m, :, i] = np.nan if failed else solution
        return c

    def _penalties(self, log_lam: FloatArray) -> Iterator[tuple[int, FloatArray]]:
        """For each λ, how many functions it uses, and their √λ/D."""
        for value in log_lam.tolist():
            m = self.basis.needed(value)
            yield m, np.exp(value / 2 - self.basis.log_d[:m])

    @cached_property
    def _normal_equations(self) -> tuple[FloatArray, FloatArray]:
        """Σ w φφᵀ and Σ w φy."""
        if len(self.basis.axes) == 1:
            A, b = self._from_moments()
        else:
            tiles = list(spans(self.problem.n, max(1024, self.basis.tile_rows)))
            A, b = (
                reduce(np.add, parts) for parts in zip(*share(self._products, tiles), strict=True)
            )
        return A / self.total_weight, b / self.total_weight

    def _products(self, tiles: Sequence[slice]) -> tuple[FloatArray, FloatArray]:
        M = len(self.basis)
        A, b = np.zeros((M, M)), np.zeros((M, self.problem.y.shape[1]))
        for X, y, root_w in map(self.problem.rows, tiles):
            features = self.basis.features(X)
            features *= root_w
            A += features @ features.T
            b += features @ (y * root_w[:, None])
        return A, b

    def _from_moments(self) -> tuple[FloatArray, FloatArray]:
        """On a line TⱼTₖ = (Tⱼ₊ₖ + T|ⱼ₋ₖ|)/2, so 2J sums over the data give all J² products."""
        (axis,) = self.basis.axes
        J, k = len(axis.U), self.problem.y.shape[1]

        def add(tiles: Sequence[slice]) -> FloatArray:
            sums = np.zeros((2 * J - 1, 1 + k))
            for X, y, root_w in map(self.problem.rows, tiles):
                if len(X):
                    z, envelope = axis.scaled(X[:, 0])
                    values = np.vstack([envelope, y.T])
                    values *= envelope * root_w * root_w
                    sums += moments(z, values, len(sums))
            return sums

        tiles = list(spans(self.problem.n, max(256, TILE_VALUES // (16 * (1 + k)))))
        sums = np.sum(share(add, tiles), axis=0)
        total, difference = _index_pairs(J)
        halves = sums[:, 0] / 2
        return axis.U.T @ (halves[total] + halves[difference]) @ axis.U, axis.U.T @ sums[:J, 1:]

    def _distinct_rows(self, size: int) -> Iterator[Rows]:
        """The data in tiles. Where memory allows, equal rows are merged and heavy ones come first.

        Rounding would make equal rows differ a little, and a tiny λ would fit that difference.
        """
        n, d, k, _ = self.problem.sizes
        if 64 * n * (d + k + 2) > self.problem.memory / 2:
            yield from map(self.problem.rows, spans(n, size))
            return
        X, y, root_w = self.problem.rows()
        X, group = np.unique(X, axis=0, return_inverse=True)
        weights, sums = np.bincount(group, root_w**2), np.zeros((len(X), k))
        np.add.at(sums, group, y * root_w[:, None] ** 2)
        order = np.argsort(-weights, kind="stable")
        for some in (order[rows] for rows in spans(len(X), size)):
            yield Rows(X[some], sums[some] / weights[some, None], np.sqrt(weights[some]))


def moments(z: FloatArray, values: FloatArray, count: int) -> FloatArray:
    """Σᵢ values[c, i] · Tₚ(zᵢ) for p < `count`, with shape (count, len(values)).

    Only about 2√count polynomials are evaluated: with p = aB + b, the sums of T_aB · T_b are one
    matrix product, and T_aB+b = 2 T_aB T_b − T_aB−b.
    """
    B = min(count, math.isqrt(count * (len(values) + 1)) + 1)
    low = polynomials(z, B + 1)
    high = polynomials(low[B], -(-count // B))
    products = (high[:, None] * values).reshape(-1, len(z)) @ low[:B].T
    sums = products.reshape(len(high), len(values), B).transpose(0, 2, 1).copy()
    sums[1:, 1:] *= 2
    for a in range(1, len(high)):
        sums[a, 1:] -= sums[a - 1, :0:-1]
    return sums.reshape(-1, len(values))[:count]


@lru_cache(maxsize=32)
def _index_pairs(count: int) -> tuple[Indices, Indices]:
    j = np.arange(count)
    return j[:, None] + j, abs(j[:, None] - j)
