"""The fit on one basis at every λ, with its error, from the sums of one pass over the rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

import solvers.linalg.blas as blas
import solvers.linalg.probes as probes
import solvers.linalg.shifted as shifted
from solvers.arrays import EPS, FloatArray, spans
from solvers.fit import Expansion
from solvers.kernels.base import Kernel
from solvers.kernels.vetting import entry_rounding
from solvers.linalg.compiled_kernel import fastest
from solvers.linalg.pivoting import NOISE_FLOOR
from solvers.linalg.witness import Witness, scaled
from solvers.nystrom.basis import NystromBasis
from solvers.parallel.threads import share
from solvers.problem import Problem
from solvers.sharding import Shards

_WITNESSES = 96  # rows, which stand for all that the basis leaves out
ROWS, _MAX_ROWS = 256, 1536  # of a chunk; taller ones are quicker, where memory allows
WORST_ROWS = 256  # how many of the rows that the basis spans least well are offered as centres


@dataclass(frozen=True)
class NystromFeatures:
    """z(x) = k(x, points), times L⁻ᵀ if there is an L. The first `rank` points are the centres."""

    points: FloatArray
    L: FloatArray | None
    rank: int


@dataclass
class Moments:
    """Sums over rows. A row's `gap` is the part of k(x, x) that whitened features leave out."""

    gram: FloatArray  # ZᵀWZ, in the lower triangle
    cross: FloatArray  # ZᵀWy
    y_squares: FloatArray  # Σ y², for each column
    weighted_y_squares: FloatArray
    gap_squares: float  # Σ (w · gap)²
    rows: int
    worst_gaps: FloatArray
    worst_points: FloatArray

    def merge(self, other: "Moments") -> "Moments":
        self.gram += other.gram
        self.cross += other.cross
        self.y_squares += other.y_squares
        self.weighted_y_squares += other.weighted_y_squares
        self.gap_squares += other.gap_squares
        self.rows += other.rows
        self.note_gaps(other.worst_gaps, other.worst_points)
        return self

    def note_gaps(self, gaps: FloatArray, points: FloatArray) -> None:
        gaps = np.concatenate([self.worst_gaps, gaps])
        worst = np.argsort(-gaps, kind="stable")[:WORST_ROWS]
        self.worst_gaps = gaps[worst]
        self.worst_points = np.concatenate([self.worst_points, points])[worst]


def thread_bytes(m: int, d: int, k: int, rows: int = ROWS) -> int:
    """What each thread of a pass holds."""
    return 8 * (m * (m + 2 * k + 3 * d) + rows * (2 * m + 4 * d + 3 * k))


def moments(shards: Shards, features: NystromFeatures) -> Moments:
    """The sums over all the rows."""
    problem = shards.problem
    kernel = fastest(problem.kernel, problem.d, problem.n * len(features.points))
    results = shards.map(nystrom_pass, kernel, features)
    first = next(results)  # arrays off the wire may be read-only
    writable = {k: np.require(v, None, "W") for k, v in vars(first).items() if np.ndim(v)}
    return reduce(Moments.merge, results, replace(first, **writable))


def nystrom_pass(problem: Problem, kernel: Kernel, features: NystromFeatures) -> Moments:
    problem = replace(problem, kernel=kernel)
    shape = len(features.points), problem.d, problem.sizes.k
    roomy = 8 * thread_bytes(*shape, _MAX_ROWS) < problem.memory
    rows = _MAX_ROWS if roomy else ROWS
    threads = problem.memory // (2 * thread_bytes(*shape, rows))
    parts = share(partial(_sum, problem, features), list(spans(problem.n, rows)), threads)
    return reduce(Moments.merge, parts)


def _sum(problem: Problem, features: NystromFeatures, chunks: Sequence[slice]) -> Moments:
    m, (_, d, k, _) = len(features.points), problem.sizes
    sums = Moments(
        gram=np.zeros((m, m)),
        cross=np.zeros((m, k)),
        y_squares=np.zeros(k),
        weighted_y_squares=np.zeros(k),
        gap_squares=0.0,
        rows=0,
        worst_gaps=np.empty(0),
        worst_points=np.empty((0, d)),
    )
    scratch = np.empty((max(rows.stop - rows.start for rows in chunks), m))
    for X, y, root_w in map(problem.rows, chunks):
        if not len(X):
            continue
        Z = problem.kernel.matrix(X, features.points, scratch[: len(X)])
        if features.L is not None:
            blas.whiten(Z, features.L)
            spanned = Z[:, : features.rank]
            diagonal = problem.kernel.diagonal(X)
            gaps = np.abs(diagonal - np.vecdot(spanned, spanned))
            gaps[gaps <= 2 * NOISE_FLOOR * diagonal] = 0
            sums.gap_squares += float(np.square(gaps * root_w**2).sum())
            sums.note_gaps(gaps, X)
        sums.rows += len(X)
        sums.y_squares += np.square(y).sum(axis=0)
        if problem.weights is not None:
            Z *= root_w[:, None]
            y = y * root_w[:, None]
        sums.weighted_y_squares += np.square(y).sum(axis=0)
        sums.cross += Z.T @ y
        blas.add_gram(sums.gram, Z)
    return sums


class BasisFit(NamedTuple):
    """The fit on one basis at every λ."""

    basis: NystromBasis
    coefficients: FloatArray  # (m, k, lams), of k(x, centers)
    rounding: FloatArray  # relative error against the estimator on this basis
    truncation: FloatArray  # that estimator's distance from the exact one, if it was measured
    worst_points: FloatArray  # the rows that the basis spans least well
    witness: Witness


def fit_path(
    shards: Shards, basis: NystromBasis, T_probes: FloatArray, *, whiten: bool, measure: bool
) -> BasisFit:
    """Solve (ΦᵀWΦ + nλI) c = ΦᵀWy for Φ = K(X, centers) L⁻ᵀ, with its error at `T_probes`.

    To `whiten` each row as it passes doubles the work. Otherwise the sums are whitened afterwards,
    which squares the condition number. To `measure` the truncation needs `whiten`.
    """
    problem, m = shards.problem, len(basis.centers)
    K_probes = basis.features(problem.kernel, T_probes)
    if measure:
        sums = moments(shards, _with_probes(basis, T_probes, K_probes))
    else:
        sums = moments(shards, NystromFeatures(basis.centers, basis.L if whiten else None, m))
    A, B = np.ascontiguousarray(sums.gram[:m, :m]), sums.cross[:m]
    raw_norms = np.sqrt(A.diagonal())
    if not whiten:
        A = lapack.dsygst(A.T, basis.L.T, overwrite_a=True)[0].T
        B = solve_triangular(basis.L, B, transposed=False)

    scales = probes.column_scales(sums.y_squares / sums.rows)
    B = B / scales
    c, h, error, draws, size = shifted.solve_path(A, B, K_probes, problem.shifts, problem.tol)
    at_probes = np.tensordot(K_probes, c, 1)
    coefficients = solve_triangular(basis.L, c, transposed=True)

    accumulated = math.sqrt(1 + sums.rows / 8192)
    if whiten:
        y_squares = (sums.weighted_y_squares / scales**2).sum()
        fitted = np.einsum("ik,ikl->l", B, c) + problem.shifts * probes.norms(c) ** 2
        entry, residual = math.sqrt(A.trace() / sums.rows), np.sqrt(np.abs(y_squares - fitted))
        effect = rounding_effect(problem, basis, K_probes, coefficients, h, entry, residual)
    else:
        effect = rounding_effect(problem, basis, K_probes, coefficients, h, 0.0, 0 * error)
        u = solve_triangular(basis.L, h, transposed=True)
        effect += accumulated * probes.norms(u, raw_norms) * probes.norms(coefficients, raw_norms)
    effect *= entry_rounding(problem.kernel, T_probes, problem.n)
    rounding = accumulated * error + probes.relative(effect, at_probes)

    truncation = np.zeros_like(rounding)
    if measure:
        # How far the ridge fit at a probe can exceed the values at the rows that it is given.
        gain = np.sqrt(
            np.maximum(_root_leverage(K_probes, h) ** 2 - problem.shifts * probes.norms(h) ** 2, 0)
        )
        omitted = _truncation(problem, sums, scales, c, gain * math.sqrt(problem.mean_weight))
        truncation = probes.relative(omitted, at_probes)
    centers = basis.centers
    draws = rounding_draws(basis, K_probes, coefficients, draws, rounding + truncation, size)
    if measure:
        centers, left_out = _omitted_draws(problem.kernel, basis, sums.worst_points[:_WITNESSES])
        left_out = scaled(left_out, problem.kernel.matrix(T_probes, centers), truncation)
        left_out[:m] += draws
        draws = left_out
    coefficients *= scales[:, None]
    witness = Witness(Expansion(problem.kernel, centers, draws), scales, size)
    return BasisFit(basis, coefficients, rounding, truncation, sums.worst_points, witness)


def rounding_draws(
    basis: NystromBasis,
    K_probes: FloatArray,
    coefficients: FloatArray,
    moved: FloatArray,
    error: FloatArray,
    size: FloatArray,
) -> FloatArray:
    """The draws of a `Witness`, from draws of the error in the whitened coefficients."""
    draws = solve_triangular(basis.L, scaled(moved, K_probes, error), transposed=True)
    return draws + EPS * probes.summing_draws(coefficients) / size


def _omitted_draws(
    kernel: Kernel, basis: NystromBasis, rows: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The centres and coefficients of Σᵢ E(·, xᵢ) zᵢ over these rows, for random z."""
    z = probes.random_columns(len(rows))
    spanned = solve_triangular(basis.L, basis.features(kernel, rows).T @ z, transposed=True)
    return np.vstack([basis.centers, rows]), np.vstack([-spanned, z])[:, :, None]


def rounding_effect(
    problem: Problem,
    basis: NystromBasis,
    K_probes: FloatArray,
    coefficients: FloatArray,
    h: FloatArray,
    entry: float,
    residual: FloatArray,
) -> FloatArray:
    """How far a unit of rounding in each kernel entry moves the predictions, at each λ.

    The coefficients are large, so this can matter. `h` solves the system for the probes' mixtures,
    `entry` is the typical norm of a weighted row of Φ, and `residual` is ‖W^½(y − Φc)‖.
    """
    sizes = np.sqrt(np.vecdot(basis.L, basis.L))  # √k(z, z)
    size = probes.norms(coefficients, sizes)
    sensitivity = probes.norms(solve_triangular(basis.L, h, transposed=True), sizes)
    typical_probe = float(np.linalg.norm(K_probes)) / math.sqrt(len(K_probes))
    among_centers = size * (typical_probe + sensitivity * problem.shifts)
    return among_centers + entry * (sensitivity * residual + size * _root_leverage(K_probes, h))


def _root_leverage(K_probes: FloatArray, h: FloatArray) -> FloatArray:
    """√(φ(t)ᵀ(ΦᵀWΦ + nλI)⁻¹φ(t)), typical of the probes t."""
    norms: FloatArray = np.sqrt(np.abs(np.einsum("ik,ikl->l", probes.mixtures(K_probes), h)))
    return norms


def _with_probes(
    basis: NystromBasis, T_probes: FloatArray, K_probes: FloatArray
) -> NystromFeatures:
    """Features followed by E(x, t) = k(x, t) − ⟨φ(x), φ(t)⟩ for each probe t."""
    L = np.block([[basis.L, np.zeros(K_probes.T.shape)], [K_probes, np.eye(len(T_probes))]])
    return NystromFeatures(np.vstack([basis.centers, T_probes]), L, len(basis.centers))


def _truncation(
    problem: Problem, sums: Moments, scales: FloatArray, c: FloatArray, gain: FloatArray
) -> FloatArray:
    """The size of g(t) = Σᵢ E(t, xᵢ) αᵢ, where α = W(y − Φc)/nλ.

    The exact fit differs from this one by g less the ridge fit of g. The probes can miss a few
    outlying rows, so each row's own term of g is added, as if its residual were as large as y.
    """
    m = len(c)
    g = (sums.cross[m:] / scales)[:, :, None] - np.tensordot(sums.gram[m:, :m], c, 1)
    own = math.sqrt(sums.gap_squares / sums.rows * np.count_nonzero(sums.y_squares))
    at_rows = probes.norms(g[: probes.BULK // 2]) / math.sqrt(probes.BULK // 2) + own
    return (probes.norms(g) / math.sqrt(len(g)) + own + gain * at_rows) / problem.shifts


def solve_triangular(L: FloatArray, B: FloatArray, *, transposed: bool) -> FloatArray:
    solved: FloatArray = lapack.dtrtrs(L.T, B.reshape(len(B), -1), trans=not transposed)[0]
    return np.ascontiguousarray(solved).reshape(B.shape)
