"""The fit on a large basis by conjugate gradients: nm a pass, where the Gram matrix costs nm².

The preconditioner is the Gram matrix of a few m rows, drawn most often where the data is thin.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

import solvers.linalg.probes as probes
import solvers.linalg.shifted as shifted
from solvers.arrays import FloatArray, Indices, column_sizes, spans
from solvers.fit import Expansion
from solvers.kernels.base import TILE, Kernel
from solvers.kernels.vetting import entry_rounding
from solvers.linalg.gradients import FLOAT32_LIMIT, System
from solvers.linalg.kept import Keeper, processes, store
from solvers.linalg.products import NormalProduct
from solvers.linalg.routes import Route, Single, routes
from solvers.linalg.witness import Witness, scaled
from solvers.method import FLOP
from solvers.nystrom.basis import NystromBasis
from solvers.nystrom.path import (
    BasisFit,
    NystromFeatures,
    moments,
    rounding_draws,
    rounding_effect,
    solve_triangular,
)
from solvers.parallel.threads import share
from solvers.problem import Problem
from solvers.sharding import Shards

SAMPLE = 4  # rows in the preconditioner, for each centre
TYPICAL_PASSES = 24
_MAX_PASSES = 60  # of a run; by then the Gram matrix would have been quicker
_SKETCH = 128  # centres, by which a row's leverage is guessed
_CHUNK = 2048
MIN_ITERATED_RANK = 512  # below this, the Gram matrix is quicker
_MARGIN = 1.75  # on its time: it may miss tol, and wide vectors favour the Gram matrix


def seconds(problem: Problem, m: int) -> float:
    """The nominal time of `fit_iteratively`. It is infinite if memory is short."""
    if m < MIN_ITERATED_RANK or _working_bytes(problem, m) > problem.memory / 2:
        return math.inf
    drawn = SAMPLE * m * m * (problem.kernel.seconds(problem.d) + FLOP * m)
    passes = min(_passes_seconds(problem, m, 1, route) for route in _routes(problem))
    return 0.1 + _MARGIN * passes + drawn + FLOP * m**3 * len(problem.log_lam) / 3


def _working_bytes(problem: Problem, m: int) -> float:
    _, d, k, lams = problem.sizes
    return 8 * m * ((lams + 5) * m + 16 * k * lams + 4 * SAMPLE * d)


def _room(problem: Problem, m: int) -> float:
    """The bytes that are left for tiles in each process."""
    return max(0.0, 0.8 * problem.memory - _working_bytes(problem, m) - 64 * _CHUNK * problem.d)


def _routes(problem: Problem) -> list[Route]:
    X, _, root_w = problem.sample(TILE)
    return routes(problem.kernel, X, Single.of(problem.kernel, X, root_w))


def _passes_seconds(problem: Problem, m: int, holders: int, route: Route) -> float:
    n, d, k, lams = problem.sizes
    responses = 0 if route.single is None else n * m * route.kernel.seconds(d)
    room = holders * _room(problem, m)
    return responses + route.seconds(d, n * m, room, TYPICAL_PASSES, k * lams, square=False)


def fit_iteratively(
    shards: Shards, basis: NystromBasis, T_probes: FloatArray, sample: FloatArray
) -> BasisFit:
    """As `fit_path`, without the truncation. `sample` holds typical rows and the outermost."""
    problem, L = shards.problem, basis.L
    m, (n, d, k, lams) = len(L), problem.sizes
    by_time = partial(_passes_seconds, problem, m, processes(problem.client))
    route = min(choices := _routes(problem), key=by_time)
    kernel, room = route.kernel, _room(problem, m)
    K_probes = basis.features(kernel, T_probes)
    drawn = _draw(replace(problem, kernel=kernel), shards, basis)
    inverse = _DrawnInverse(drawn, basis)
    keeper = Keeper(problem.client, room, problem.memory - room)

    def kept_in(keep: bool) -> str | None:
        return keeper.name() if keep and route.keeps else None

    def product(V: FloatArray, float32: bool, keep: bool) -> FloatArray:
        V = solve_triangular(L, V, transposed=True)
        sizes = column_sizes(V)
        terms = shards.map(nystrom_product, route, basis.centers, kept_in(keep), V / sizes, float32)
        return solve_triangular(L, sum(terms) * sizes, transposed=False)

    sums = np.asarray(sum(shards.map(_responses, route, basis.centers, kept_in(not route.single))))
    cross, (squares, weighted) = sums[:m], sums[m:]
    scales = probes.column_scales(squares / n)
    B = solve_triangular(L, cross / scales, transposed=False)
    float32_error = np.full(lams, np.inf)
    if route.single:
        float32_error = _float32_error(route, drawn, n, basis, inverse, B, K_probes)
    if not float32_error.max() < FLOAT32_LIMIT:
        float32_error[:], route = np.inf, min((r for r in choices if not r.single), key=by_time)
    tol = 0.7 * problem.tol
    system = System(product, inverse, problem.shifts, float32_error, K_probes, tol, _MAX_PASSES)
    columns, own = np.divmod(np.arange(k * lams), lams)
    c, r = system.solve(B[:, columns], own)
    step = inverse(r, own).reshape(m, k, lams)
    correction = np.tensordot(K_probes, step, 1)
    c = c.reshape(m, k, lams)
    causes = np.hstack([probes.mixtures(K_probes), probes.random_columns(m)])
    solved = np.stack([inverse(causes, np.full(causes.shape[1], i)) for i in range(lams)], -1)
    h, moved = np.split(solved, [probes.MIXTURES], axis=1)

    coefficients = solve_triangular(L, c, transposed=True)
    entry = math.sqrt(problem.mean_weight * np.abs(kernel.diagonal(sample)).mean())
    residual = np.full(lams, math.sqrt((weighted / scales**2).sum()))  # at most
    effect = rounding_effect(problem, basis, K_probes, coefficients, h, entry, residual)
    effect *= entry_rounding(problem.kernel, T_probes, n)
    effect += 1.4 * probes.norms(correction) / math.sqrt(probes.PROBES)
    at_probes = np.tensordot(K_probes, c, 1)
    error, size = probes.relative(effect, at_probes), probes.size(at_probes)
    pooled = probes.random_columns(k).T @ step  # draws that mix every column's error
    moved = scaled(moved, K_probes, error) + scaled(pooled, K_probes, error)
    draws = rounding_draws(basis, K_probes, coefficients, moved, error, size)
    witness = Witness(Expansion(problem.kernel, basis.centers, draws), scales, size)
    coefficients *= scales[:, None]
    return BasisFit(basis, coefficients, error, np.zeros(lams), np.empty((0, d)), witness)


class _DrawnInverse:
    """The preconditioner: (ΦᵀWΦ + nλI)⁻¹ for the drawn rows."""

    def __init__(self, drawn: Problem, basis: NystromBasis) -> None:
        m, lost = len(basis.L), basis.late_whitening_error(drawn)
        shifts = drawn.shifts
        # Where rounding allows, the matrix is left as LΦᵀWΦLᵀ + nλLLᵀ, which takes half the time.
        self._L = basis.L if lost < 1e-3 * shifts.min() else None
        whitening = basis.L if self._L is None else None
        gram = moments(Shards(drawn), NystromFeatures(basis.centers, whitening, m)).gram
        ridge = np.eye(m) if self._L is None else drawn.kernel.matrix(basis.centers, basis.centers)
        self._choleskys = []
        for shift in shifts:
            A = shift * ridge
            A += gram
            self._choleskys.append(A if shifted.cholesky(A) else np.full_like(A, np.nan))

    def __call__(self, R: FloatArray, lams: Indices) -> FloatArray:
        Z = R.copy() if self._L is None else self._L @ R
        for lam in np.unique(lams):
            Z[:, lams == lam] = lapack.dpotrs(self._choleskys[lam].T, Z[:, lams == lam])[0]
        return Z if self._L is None else self._L.T @ Z


def _draw(problem: Problem, shards: Shards, basis: NystromBasis) -> Problem:
    """A smaller problem with the same nλ, whose Gram matrix is on average the whole one's."""
    sketch = NystromBasis(basis.centers[:_SKETCH], basis.L[:_SKETCH, :_SKETCH].copy(), True)
    rows = problem.sample(4096)
    gaps = _gaps(problem.kernel, sketch, rows.X)
    floor = 0.1 * gaps.mean() + 1e-300
    w = rows.root_weights**2
    scores, live = w * (gaps + floor), min(problem.n, problem.n * problem.mean_weight / w.mean())
    wanted = min(1.0, SAMPLE * len(basis.L) / live)
    rate = wanted / scores.mean()
    for _ in range(8):  # no row can be drawn twice, so the others are drawn more
        rate *= wanted / np.minimum(rate * scores, 1).mean()
    by_shard = shards.map(_drawn_rows, problem.kernel, sketch, floor, rate)
    X, weights = map(np.concatenate, zip(*by_shard, strict=True))
    log_lam = problem.log_lam + math.log(problem.n / len(X))
    return replace(
        problem, X=X, y=np.zeros((len(X), 1)), weights=weights, log_lam=log_lam, lazy=None
    )


def _gaps(kernel: Kernel, sketch: NystromBasis, X: FloatArray) -> FloatArray:
    """The part of each k(x, x) that the sketch leaves out, which stands in for its leverage."""
    features = sketch.features(kernel, X)
    gaps: FloatArray = np.abs(kernel.diagonal(X) - np.vecdot(features, features))
    return gaps


def _drawn_rows(
    shard: Problem, kernel: Kernel, sketch: NystromBasis, floor: float, rate: float
) -> tuple[FloatArray, FloatArray]:
    rng = np.random.default_rng(shard.seed)
    points, weights = [np.empty((0, shard.d))], [np.empty(0)]
    for X, _, root_w in map(shard.rows, spans(shard.n, _CHUNK)):
        chance = np.minimum(rate * root_w**2 * (_gaps(kernel, sketch, X) + floor), 1)
        kept = rng.random(len(X)) < chance
        points.append(X[kept])
        weights.append(root_w[kept] ** 2 / chance[kept])
    return np.concatenate(points), np.concatenate(weights)


def _float32_error(
    route: Route,
    drawn: Problem,
    n: int,
    basis: NystromBasis,
    inverse: _DrawnInverse,
    B: FloatArray,
    K_probes: FloatArray,
) -> FloatArray:
    """For each λ, the relative error that single precision leaves, as measured on some rows."""
    lams, L = np.arange(len(drawn.log_lam)), basis.L
    X = drawn.rows(slice(None, None, math.ceil(drawn.n / _CHUNK))).X
    rough = inverse(np.tile(B.sum(axis=1)[:, None], len(lams)), lams)  # the fits, roughly
    V = solve_triangular(L, rough, transposed=True)
    sizes, noise = column_sizes(V), np.empty(V.shape)
    single, double = (
        NormalProduct(route, basis.centers, each, store(None)) for each in (True, False)
    )
    for lam in lams:
        arguments = X, np.ones(len(X)), V[:, [lam]] / sizes[lam], np.zeros((len(X), 1))
        noise[:, [lam]] = sizes[lam] * (single.terms(*arguments) - double.terms(*arguments))
    noise *= drawn.mean_weight * drawn.n / math.sqrt(len(X) * n)  # rows' errors add as squares
    moved = inverse(solve_triangular(L, noise, transposed=False), lams)
    error: FloatArray = np.divide(*(np.linalg.norm(K_probes @ c, axis=0) for c in (moved, rough)))
    return error


def nystrom_product(
    shard: Problem,
    route: Route,
    centers: FloatArray,
    kept_in: str | None,
    V: FloatArray | None,
    float32: bool,
) -> FloatArray:
    """KᵀWKV for K = k(X, centers); or KᵀWy, if there is no V."""
    normal = NormalProduct(route, centers, float32, store(kept_in))
    vectors = np.zeros((len(centers), shard.sizes.k)) if V is None else V

    def add(chunks: Sequence[slice]) -> FloatArray:
        total = np.zeros(vectors.shape)
        for rows in chunks:
            X, y, root_w = shard.rows(rows)
            if len(X):
                w, key = root_w**2, (shard.shard, rows.start)
                Y = w[:, None] * y if V is None else np.zeros((len(X), V.shape[1]))
                total += w.max() * normal.terms(X, w / w.max(), vectors, Y / w.max(), key)
        return total

    return np.asarray(sum(share(add, list(spans(shard.n, _CHUNK)))))


def _responses(
    shard: Problem, route: Route, centers: FloatArray, kept_in: str | None
) -> FloatArray:
    """KᵀWy, and under it the rows Σ y² and Σ w y²."""
    squares = np.zeros((2, shard.sizes.k))
    for _, y, root_w in map(shard.rows, spans(shard.n, _CHUNK)):
        squares += np.vstack([np.ones(len(y)), root_w**2]) @ np.square(y)
    return np.vstack([nystrom_product(shard, route, centers, kept_in, None, False), squares])
