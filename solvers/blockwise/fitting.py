"""The `blockwise` method: size the preconditioner, iterate, and judge the result."""

import math

import numpy as np

import solvers.linalg.probes as probes
from solvers.arrays import FloatArray, Indices, spans
from solvers.blockwise.factor import LocalFactor, Preconditioner, SpreadFactor
from solvers.blockwise.plan import LARGE, BlockwisePlan, float32_error, needs
from solvers.blockwise.product import TiledProduct
from solvers.fit import Expansion
from solvers.kernels.vetting import entry_rounding
from solvers.linalg.gradients import System
from solvers.linalg.kept import Keeper, processes
from solvers.linalg.pivoting import BLOCK, PivotedCholesky
from solvers.linalg.routes import Route
from solvers.linalg.spectrum import Spectrum
from solvers.linalg.witness import Witness, scaled
from solvers.method import Cost, Method, Solution
from solvers.parallel.spreading import Workers
from solvers.parallel.threads import own_threads
from solvers.problem import Problem, Rows

_FLOAT32_BELOW = 3e3  # times nλ: the eigenvalue below which single precision does for the factor


def cost(problem: Problem) -> Cost:
    spectrum = Spectrum.of(problem)
    if not len(resolved := np.flatnonzero(spectrum.resolves(problem.shifts))):
        return Cost(math.inf, needs(problem.sizes))
    plan = BlockwisePlan.of(problem.only(resolved))
    seconds = min(
        plan.setup_seconds(rank)
        + plan.iterating(rank, spectrum.eigenvalue(rank), problem.n * spectrum.remainder(rank))[0]
        for rank in np.unique(np.minimum(spectrum.ranks(), plan.max_rank))
    )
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
            plan = BlockwisePlan.of(problem.only(resolved), processes(problem.client))
            error[resolved], draws[..., resolved], size[resolved] = _solve(
                plan, rows, scales, coefficients, resolved
            )
    X = rows.X.copy()
    witness = Witness(Expansion(problem.kernel, X, draws), scales, size)
    return Solution(Expansion(problem.kernel, X, coefficients), error, witness)


METHOD = Method("blockwise", cost, solve)


def _solve(
    plan: BlockwisePlan, rows: Rows, scales: FloatArray, out: FloatArray, positions: Indices
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Fill `out[:, :, positions]`. Returns the errors, and a `Witness`'s draws and size."""
    problem, (n, k), root_w = plan.problem, rows.y.shape, rows.root_weights[:, None]
    K_probes = problem.kernel.matrix(probes.probe_points(rows.X, problem.at), rows.X)
    K_probes *= rows.root_weights
    factor, route = _factor(plan, rows)
    preconditioner, room = Preconditioner(factor, problem.shifts), plan.room(factor.rank)
    keeper = Keeper(problem.client, room * route.keeps, problem.memory - room)
    product = TiledProduct(problem, rows.X, rows.root_weights, route, keeper)
    rough = float32_error(problem, route.single)
    system = System(product, preconditioner, problem.shifts, rough, K_probes, problem.tol)

    B = rows.y * root_w / scales
    entries = np.sqrt(np.einsum("ti,ti->i", K_probes, K_probes) / probes.PROBES)[:, None]
    sizes = np.sqrt(np.abs(problem.kernel.diagonal(rows.X)))[:, None] * root_w
    squares = np.zeros((4, len(positions)))
    at_probes = np.empty((probes.PROBES, k, len(positions)))
    steps, mixing = np.zeros((n, probes.DRAWS, len(positions))), probes.random_columns(k)
    for batch in spans(k * len(positions), plan.width):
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


def _factor(plan: BlockwisePlan, rows: Rows) -> tuple[LocalFactor | SpreadFactor, Route]:
    """Grow the factor until more of it would cost more than the passes that it saves."""
    problem, rng = plan.problem, np.random.default_rng(plan.problem.seed)
    matrix, most = (problem.kernel, rows.X, rows.root_weights), plan.max_rank
    if problem.client is None:
        factor: LocalFactor | SpreadFactor = LocalFactor(*matrix, most)
    else:
        factor = SpreadFactor(Workers(problem.client), *matrix, most)
    # Wider blocks read F less often, and each costs a cluster two round trips.
    cholesky = PivotedCholesky(
        *matrix, factor, rng, BLOCK * (2 if len(rows.X) > LARGE and most > 8 * BLOCK else 1)
    )
    route, left = plan.routes[0], cholesky.residual.sum()
    unit, least = 0.0, float(problem.shifts.min())
    while added := cholesky.grow(unit):
        rank, before, left = factor.rank, left, cholesky.residual.sum()
        # The newest columns are about as large as the eigenvalues that remain.
        tail_eigenvalue = (before - left) / added
        _, iterating, route = plan.iterating(rank, tail_eigenvalue, left)
        # Single precision does for the later columns, once they are small beside nλ.
        small = max(tail_eigenvalue, left / 300) < _FLOAT32_BELOW * least
        if small and least < left and len(rows.X) > LARGE:
            unit = math.sqrt(least)
        settled = left < least * (0.01 if unit else problem.tol)
        if settled or plan.setup_seconds(rank) > 0.5 * iterating + 0.03:
            break
    if isinstance(factor, LocalFactor):
        factor.trim()
    return factor, route
