"""Choosing the centres, and finding the points that they serve worst."""

from functools import partial
from typing import NamedTuple

import numpy as np

import solvers.linalg.blas as blas
import solvers.linalg.probes as probes
from solvers.arrays import EPS, FloatArray, spans
from solvers.kernels.base import TILE, Kernel
from solvers.linalg.pivoting import Factor, PivotedCholesky, greedy_cholesky
from solvers.problem import Problem

POOL = 3  # rows drawn to choose among, for each centre wanted
MIN_POOL = 2048
_CANDIDATES, _REPLACED = 768, 24  # points that `worst_probes` tries, and probes that they replace


class NystromBasis(NamedTuple):
    """With K(centers, centers) = LLᵀ, the features L⁻¹k(centers, x) are orthonormal in the RKHS."""

    centers: FloatArray
    L: FloatArray
    complete: bool  # False if rounding left room for fewer centres than were asked for

    def features(self, kernel: Kernel, X: FloatArray) -> FloatArray:
        """K(X, centers)·L⁻ᵀ."""
        K = kernel.matrix(X, self.centers)
        blas.whiten(K, self.L)
        return K

    def late_whitening_error(self, problem: Problem) -> float:
        """The rounding in ΦᵀWΦ if the sums are whitened, and not each row as it passes."""
        pivots = self.L.diagonal() ** 2
        return float(EPS * pivots.max() ** 2 / pivots.min() * problem.mean_weight * problem.n)


def requested(problem: Problem, rng: np.random.Generator) -> NystromBasis:
    """The basis that `rank=` or `centers=` asks for."""
    if isinstance(problem.centers, np.ndarray):
        return from_centers(problem.kernel, problem.centers)
    assert problem.rank is not None
    if problem.centers == "uniform":
        return from_centers(problem.kernel, problem.sample(problem.rank, rng).X)
    return pivoted(problem, problem.rank, rng)


def pivoted(
    problem: Problem,
    rank: int,
    rng: np.random.Generator,
    target_residual: float = 0.0,
    extra_rows: FloatArray | None = None,
    in_gaps: FloatArray | None = None,
) -> NystromBasis:
    """Pivot among random rows and the given points, until the mean residual is `target_residual`.

    Drawing a pool of rows keeps the memory O(m²). Weights play no part, so a row of tiny weight is
    approximated as well as any, and the centres are the same under every weighting.
    """
    pool = problem.sample(max(POOL * rank, MIN_POOL), rng).X
    if extra_rows is not None and len(pool) < problem.n:
        pool = np.vstack([pool, extra_rows])
    if in_gaps is not None:
        pool = np.vstack([pool, in_gaps])
    ones = np.ones(len(pool))
    factor = Factor(problem.kernel, pool, ones, min(rank, len(pool)))
    cholesky = PivotedCholesky(problem.kernel, pool, ones, factor, rng)
    while cholesky.grow() and cholesky.residual.mean() > target_residual:
        pass
    pivots = cholesky.pivots
    return _basis(pool[pivots], cholesky.L, len(pivots) == rank)


def from_centers(kernel: Kernel, centers: FloatArray) -> NystromBasis:
    centers = np.unique(centers, axis=0)
    K = kernel.matrix(centers, centers)
    scale = np.sqrt(np.maximum(K.diagonal(), 1e-300))
    K /= scale
    K /= scale[:, None]
    order, L = greedy_cholesky(K, 8 * EPS)
    return _basis(centers[order], L * scale[order, None], len(order) == len(centers))


def _basis(centers: FloatArray, L: FloatArray, complete: bool) -> NystromBasis:
    if not len(centers):
        raise ValueError("The kernel is zero at every centre, so there is nothing to fit with.")
    return NystromBasis(centers, np.ascontiguousarray(L), complete)


def worst_probes(
    problem: Problem, basis: NystromBasis, sample: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Fresh probes, the last being the points t of largest ‖k(t, rows) − ⟨φ(t), φ(rows)⟩‖.

    The distance from the exact fit can be a thousand times larger in one small region than anywhere
    else, so probes that know nothing of the basis would often miss it.
    """
    kernel, at = problem.kernel, problem.at
    features = partial(basis.features, kernel)
    spanned = [np.square(features(sample[some])).sum(axis=1) for some in spans(len(sample), TILE)]
    rows = sample[np.argsort(np.concatenate(spanned) - kernel.diagonal(sample))[:TILE]]
    at_rows = features(rows)

    def omitted(points: FloatArray) -> FloatArray:
        E = kernel.matrix(points, rows)
        blas.subtract_product(E, features(points), at_rows)
        squares: FloatArray = np.vecdot(E, E)
        return squares

    # The centres are spread evenly over the data, so they favour where it is thin.
    spread = np.unique(np.vstack([rng.permutation(basis.centers)[:TILE], rows]), axis=0)
    candidates = probes.inside(probes.around(spread, _CANDIDATES, rng), sample)
    if at is not None:
        candidates = np.vstack([candidates, probes.outline(at)])
    scores = np.concatenate([omitted(candidates[some]) for some in spans(len(candidates), TILE)])
    points = probes.probe_points(sample, at, int(rng.integers(1, 2**31)))
    points[-_REPLACED:] = candidates[np.argsort(scores)[-_REPLACED:]]
    return points
