"""The `blockwise` method: size the preconditioner, iterate, and judge the result."""

import math
from dataclasses import replace

import numpy as np

import solvers.linalg.probes as probes
from solvers.arrays import FloatArray, Indices, spans
from solvers.blockwise.factor import LocalFactor, SpreadFactor
from solvers.blockwise.preconditioner import FEW_SHIFTS, Preconditioner
from solvers.blockwise.product import Product
from solvers.fit import Expansion
from solvers.kernels.base import TILE
from solvers.kernels.rounding import entry_rounding
from solvers.linalg.compiled_kernel import CompiledKernel, fastest
from solvers.linalg.compiling import LOAD_SECONDS
from solvers.linalg.gradients import FLOAT32_LIMIT, MAX_PASSES, System
from solvers.linalg.pivoting import BLOCK, PivotedCholesky
from solvers.linalg.products import offers_float32
from solvers.linalg.spectrum import Spectrum
from solvers.linalg.witness import Witness, scaled
from solvers.method import FLOP, Cost, Method, Solution
from solvers.parallel.spreading import Workers
from solvers.parallel.threads import own_threads
from solvers.problem import Problem, Rows, Sizes

_MIN_RANK = 16
_TYPICAL_PASSES = 25
_FLOAT32_BELOW = 3e3  # times nλ: the eigenvalue below which single precision does for the factor
_VECTORS = 16  # arrays of length n that one column of the iteration holds
_PRECONDITIONER_SHARE, _ITERATION_SHARE = 0.65, 0.2  # of the memory that is spare


def needs(sizes: Sizes) -> float:
    """The least working memory, in bytes."""
    n, d, k, lams = sizes
    per_row = (
        5 * d + k * (lams + 3) + 4 * probes.DRAWS * lams + probes.PROBES + _VECTORS + 2 * _MIN_RANK
    )
    return 8 * (n * per_row + 6 * min(n, TILE) ** 2)


def cost(problem: Problem) -> Cost:
    spectrum = Spectrum.of(problem)
    shifts = problem.shifts[spectrum.resolves(problem.shifts)]
    if not len(shifts):
        return Cost(math.inf, needs(problem.sizes))
    problem = _compiled(problem)
    seconds = min(
        _setup_seconds(problem, rank)
        + _iteration_seconds(problem, shifts, rank, problem.n * spectrum.remainder(rank) / rank)
        for rank in np.minimum(spectrum.ranks(), _max_rank(problem))
    )
    seconds += LOAD_SECONDS if isinstance(problem.kernel, CompiledKernel) else 0
    return Cost(seconds, needs(problem.sizes))


def solve(problem: Problem) -> Solution:
    rows = problem.rows()
    coefficients = np.full((*rows.y.shape, len(problem.log_lam)), np.nan)
    error = np.full(len(problem.log_lam), np.inf)
    resolved = np.flatnonzero(Spectrum.of(problem).resolves(problem.shifts))
    scales = probes.column_scales(np.square(rows.y).mean(axis=0))
    draws, size = np.zeros((len(rows.X), probes.DRAWS, len(error))), np.ones(len(error))
    if len(resolved):
        with own_threads():
            system, preconditioner = _system(_compiled(problem.only(resolved)), rows)
            error[resolved], draws[..., resolved], size[resolved] = _solve(
                problem, rows, scales, system, preconditioner, coefficients, resolved
            )
            del system, preconditioner
    X = rows.X.copy()
    witness = Witness(Expansion(problem.kernel, X, draws), scales, size)
    return Solution(Expansion(problem.kernel, X, coefficients), error, witness)


METHOD = Method("blockwise", cost, solve)


def _compiled(problem: Problem) -> Problem:
    entries = _TYPICAL_PASSES * problem.n**2 / 2
    return replace(problem, kernel=fastest(problem.kernel, problem.d, entries))


def _system(problem: Problem, rows: Rows) -> tuple[System, Preconditioner]:
    X, _, root_w = rows
    shifts = problem.shifts
    float32_error = np.full(len(shifts), np.inf)
    if len(X) > 8 * TILE and offers_float32(problem.kernel, X):
        float32_error = np.finfo(np.float32).eps * np.linalg.norm(root_w**2) / shifts
    K_probes = problem.kernel.matrix(probes.probe_points(X, problem.at), X)
    K_probes *= root_w
    factor = _factor(problem, rows, float32=bool(float32_error.max() < FLOAT32_LIMIT))
    product, preconditioner = Product(problem, X, root_w), Preconditioner(factor, shifts)
    system = System(product, preconditioner, shifts, float32_error, K_probes, problem.tol)
    return system, preconditioner


def _solve(
    problem: Problem,
    rows: Rows,
    scales: FloatArray,
    system: System,
    preconditioner: Preconditioner,
    out: FloatArray,
    positions: Indices,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Fill `out[:, :, positions]`. Returns the errors, and a `Witness`'s draws and size."""
    (n, k), root_w, K_probes = rows.y.shape, rows.root_weights[:, None], system.K_probes
    B = rows.y * root_w / scales
    entries = np.sqrt(np.einsum("ti,ti->i", K_probes, K_probes) / probes.PROBES)[:, None]
    sizes = np.sqrt(np.abs(problem.kernel.diagonal(rows.X)))[:, None] * root_w
    squares = np.zeros((4, len(positions)))
    at_probes = np.empty((probes.PROBES, k, len(positions)))
    steps, mixing = np.zeros((n, probes.DRAWS, len(positions))), probes.random_columns(k)
    width = 1 + int(_ITERATION_SHARE * _spare(problem) / (8 * _VECTORS * n))
    for batch in spans(k * len(positions), width):
        lams, columns = np.divmod(np.arange(batch.start, batch.stop), k)
        x, r = system.solve(B[:, columns], lams)
        out[:, columns, positions[lams]] = x * root_w * scales[columns]
        at_probes[:, columns, lams] = K_probes @ x
        step = preconditioner(r, lams)
        for lam in np.unique(lams):
            steps[:, :, lam] += step[:, lams == lam] @ mixing[columns[lams == lam]]
        terms = r, K_probes @ step, entries * x, sizes * x
        squares += [np.bincount(lams, np.square(V).sum(axis=0), len(positions)) for V in terms]
    residual, change, summing, size = np.sqrt(squares)
    # Rounding E in K leaves no residual, but moves a prediction by hᵀEx, as in a dense solve.
    causes = np.hstack([probes.mixtures(K_probes), sizes * probes.random_columns(n)])
    sensitivity, moved = np.empty(len(positions)), np.empty_like(steps)
    for lam in range(len(positions)):
        solved = preconditioner(causes, np.full(causes.shape[1], lam))
        h, moved[:, :, lam] = np.split(solved, [probes.MIXTURES], axis=1)
        sensitivity[lam] = np.linalg.norm(sizes * h)
    rounding = entry_rounding(problem.kernel, rows.X, n) * (summing + sensitivity * size)
    change *= preconditioner.shifts / system.shifts / math.sqrt(probes.PROBES)
    error = np.maximum(
        residual / (np.linalg.norm(B) + 1e-300), probes.relative(change + rounding, at_probes)
    )
    draws = scaled(steps, K_probes, probes.relative(change, at_probes))
    draws += scaled(moved, K_probes, probes.relative(rounding, at_probes))
    draws *= root_w[:, :, None]
    return np.where(np.isnan(error), np.inf, error), draws, probes.size(at_probes)


def _factor(problem: Problem, rows: Rows, float32: bool) -> LocalFactor | SpreadFactor:
    """Grow the factor until more of it would cost more than the passes that it saves."""
    rng = np.random.default_rng(problem.seed)
    matrix, most = (problem.kernel, rows.X, rows.root_weights), _max_rank(problem)
    if problem.client is None:
        factor: LocalFactor | SpreadFactor = LocalFactor(*matrix, most)
    else:
        factor = SpreadFactor(Workers(problem.client), *matrix, most)
    # Wider blocks read F less often, and each costs a cluster two round trips.
    cholesky = PivotedCholesky(
        *matrix, factor, rng, BLOCK * (2 if len(rows.X) > 8 * TILE and most > 8 * BLOCK else 1)
    )
    speedup, left = 2 if float32 else 1, cholesky.residual.sum()
    unit, least = 0.0, float(problem.shifts.min())
    while added := cholesky.grow(unit):
        rank, before, left = factor.rank, left, cholesky.residual.sum()
        # The newest columns are about as large as the eigenvalues that remain.
        tail_eigenvalue = (before - left) / added
        iterating = _iteration_seconds(problem, problem.shifts, rank, tail_eigenvalue) / speedup
        # Single precision does for the later columns, once they are small beside nλ.
        small = max(tail_eigenvalue, left / 300) < _FLOAT32_BELOW * least
        if small and least < left and len(rows.X) > 8 * TILE:
            unit = math.sqrt(least)
        settled = left < least * (0.01 if unit else problem.tol)
        if settled or _setup_seconds(problem, rank) > 0.5 * iterating + 0.03:
            break
    return factor


def _setup_seconds(problem: Problem, rank: float) -> float:
    n, d, _, lams = problem.sizes
    entries = n * rank * (problem.kernel.seconds(d) + 5e-9)
    return 0.02 + entries + FLOP * rank**2 * (2 * n + (8 if lams > FEW_SHIFTS else lams / 3) * rank)


def _iteration_seconds(
    problem: Problem, shifts: FloatArray, rank: float, tail_eigenvalue: float
) -> float:
    """The nominal time to converge, given the largest eigenvalue that the preconditioner misses."""
    n, d, k, _ = problem.sizes
    root_condition = np.sqrt(1 + 3 * tail_eigenvalue / shifts + 1e-12)
    gain = np.log1p(2 / (root_condition - 1))  # of each pass, by the usual bound
    passes = np.minimum(2 + math.log(2 + 2 / problem.tol) / gain, MAX_PASSES)
    tiles = 5e-4 + n * n / 2 * problem.kernel.seconds(d)
    column = n * (FLOP * (2 * n + 4 * rank) + 1e-7)
    return float(passes.max() * tiles + passes.sum() * k * column)


def _spare(problem: Problem) -> float:
    return max(0.0, problem.memory - needs(problem.sizes))


def _max_rank(problem: Problem) -> int:
    """The largest r for which the factor, nr, and its Gram matrices, 4r², fit their share."""
    n, values = problem.n, _PRECONDITIONER_SHARE * _spare(problem) / 8
    return min(n, _MIN_RANK + int((math.sqrt(n * n + 16 * values) - n) / 8))
