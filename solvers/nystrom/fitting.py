"""The `nystrom` method: on a basis that was asked for, or on one grown until it meets `tol`."""

import math
from bisect import bisect_right

import numpy as np

import solvers.linalg.probes as probes
import solvers.linalg.shifted as shifted
import solvers.nystrom.iterative as iterative
from solvers.arrays import FloatArray, spans
from solvers.fit import Expansion
from solvers.linalg.spectrum import Spectrum
from solvers.method import FLOP, Cost, Method, Solution
from solvers.nystrom.basis import MIN_POOL, POOL, NystromBasis, pivoted, requested, worst_probes
from solvers.nystrom.path import WORST_ROWS, BasisFit, fit_path, thread_bytes
from solvers.parallel.threads import own_threads
from solvers.problem import Problem, Sizes
from solvers.sharding import Shards

_MIN_RANK, _FIRST_RANK = 16, 256


def needs(sizes: Sizes, rank: int | None) -> float:
    """The least working memory at this rank, in bytes."""
    n, d, k, lams = sizes
    m = _MIN_RANK if rank is None else rank
    pool = min(n, max(POOL * m, MIN_POOL) + m + WORST_ROWS)
    choosing = 8 * (pool * (m + 3 * d + k + 8) + 3 * m * m + 400 * min(pool, 1024))
    m += probes.PROBES
    solving = 8 * m * (5 * m + 5 * (k + probes.MIXTURES + 2 * probes.DRAWS) * lams)
    return max(choosing, solving + thread_bytes(m, d, k))


def cost(problem: Problem) -> Cost:
    if (rank := _fixed_rank(problem)) is not None:
        fitting = min(iterative.seconds(problem, rank), _gram_seconds(problem, rank))
        return Cost(fitting + _pivoting_seconds(rank), needs(problem.sizes, rank))
    spectrum = Spectrum.of(problem)
    seconds = math.inf
    if spectrum.resolves(problem.shifts).any():
        target_residual = _target_residual(problem, spectrum)
        rank = next(
            (int(m) for m in spectrum.ranks() if spectrum.remainder(m) <= target_residual),
            problem.n,
        )
        if rank <= max_rank(problem):
            m = rank + probes.PROBES
            seconds = 3 * (_gram_seconds(problem, m) + _pivoting_seconds(m))  # whitened, in rounds
    return Cost(seconds, needs(problem.sizes, None))


def solve(problem: Problem) -> Solution:
    rng = np.random.default_rng(problem.seed)
    sample, shards = problem.sample(1024, rng).X, Shards(problem)
    if problem.n > len(sample):
        outermost = probes.outline(np.vstack(list(shards.map(streamed_outline))))
        sample = np.unique(np.vstack([sample, outermost]), axis=0)
    with own_threads():
        fit = _fit_growing_basis if _fixed_rank(problem) is None else _fit_fixed_basis
        path = fit(shards, sample, rng)
    predictor = Expansion(problem.kernel, path.basis.centers, path.coefficients)
    return Solution(predictor, path.rounding + path.truncation, path.witness)


METHOD = Method("nystrom", cost, solve, streams=True)


def streamed_outline(shard: Problem) -> FloatArray:
    """An `outline` of the rows of positive weight, read a chunk at a time."""
    kept = np.empty((0, shard.d))
    for rows in spans(shard.n, max(512, 2**16 // (shard.d + shard.sizes.k))):
        kept = probes.outline(np.vstack([kept, shard.rows(rows).X]))
    return kept


def _fit_fixed_basis(shards: Shards, sample: FloatArray, rng: np.random.Generator) -> BasisFit:
    problem = shards.problem
    basis, T_probes = requested(problem, rng), probes.probe_points(sample, problem.at)
    m = len(basis.centers)
    if basis.complete and iterative.seconds(problem, m) < _gram_seconds(problem, m):
        path = iterative.fit_iteratively(shards, basis, T_probes, sample)
        if path.rounding.max() <= problem.tol:
            return path
    if basis.complete and _may_skip_whitening(problem, basis):
        path = fit_path(shards, basis, T_probes, whiten=False, measure=False)
        if path.rounding.max() <= problem.tol:
            return path
    # The estimator on centres lost to rounding lies between this fit and the exact one.
    path = fit_path(shards, basis, T_probes, whiten=True, measure=not basis.complete)
    return path if basis.complete else _mark_unresolved(problem, Spectrum.of(problem), path)


def _fit_growing_basis(shards: Shards, sample: FloatArray, rng: np.random.Generator) -> BasisFit:
    problem = shards.problem
    spectrum = Spectrum.of(problem)
    resolved = spectrum.resolves(problem.shifts)
    most = max_rank(problem)
    rank, previous = min(_FIRST_RANK, most), math.inf
    target_residual = _target_residual(problem, spectrum) / problem.mean_weight
    extra_rows = probes.outline(sample)
    in_gaps = worst_rows = np.empty((0, problem.d))
    while True:
        basis = pivoted(problem, rank, rng, target_residual, extra_rows, in_gaps)
        T_probes = worst_probes(problem, basis, np.vstack([sample, worst_rows]), rng)
        path = fit_path(shards, basis, T_probes, whiten=True, measure=True)
        too_coarse = resolved & (
            path.truncation > np.maximum(problem.tol - path.rounding, path.rounding)
        )
        worst = path.truncation[too_coarse].max(initial=0)
        exhausted = not basis.complete and not target_residual and not worst < previous / 2
        if not too_coarse.any() or exhausted or len(basis.centers) == most:
            break
        if basis.complete:
            rank = most if 3 * rank > most else 2 * rank
        else:
            target_residual = (
                target_residual * problem.tol / (10 * worst) if previous == math.inf else 0.0
            )
            previous = worst
            # Rounding hides at the rows what the kernel's small terms do in the gaps between them.
            if len(basis.centers) < problem.n / 2:
                in_gaps = np.vstack([in_gaps[-probes.PROBES :], T_probes[probes.BULK :]])
        worst_rows = path.worst_points
        extra_rows = np.vstack([basis.centers, worst_rows])
        del basis, path
    return _mark_unresolved(problem, spectrum, path)


def _mark_unresolved(problem: Problem, spectrum: Spectrum, path: BasisFit) -> BasisFit:
    """Give infinite error to each λ below rounding, where the omitted directions matter."""
    roots = path.basis.L.diagonal()
    least_pivot = roots.min() ** 2 if len(roots) == problem.n else 0.0
    path.truncation[~spectrum.resolves(problem.shifts + least_pivot)] = np.inf
    return path


def _may_skip_whitening(problem: Problem, basis: NystromBasis) -> bool:
    """Whether the quicker pass is worth a try; its own error estimate has the last word."""
    pivots = basis.L.diagonal() ** 2
    lost = basis.late_whitening_error(problem)
    large = problem.n * len(pivots) ** 2 > 1e8
    return bool(large and lost < 10 * problem.tol * (problem.shifts.min() + pivots.min()))


def _target_residual(problem: Problem, spectrum: Spectrum) -> float:
    """The mean weighted residual of K at which noisy data is fitted to about `tol`."""
    shifts = problem.shifts[spectrum.resolves(problem.shifts)]
    return problem.tol * float(shifts.min()) / math.sqrt(problem.n) if len(shifts) else 0.0


def _fixed_rank(problem: Problem) -> int | None:
    if isinstance(problem.centers, np.ndarray):
        return len(problem.centers)
    return None if problem.rank is None else min(problem.rank, problem.n)


def max_rank(problem: Problem) -> int:
    """The largest rank that fits in `problem.memory`."""
    ranks = range(1, problem.n + 1)
    return bisect_right(ranks, problem.memory, key=lambda m: math.ceil(needs(problem.sizes, m)))


def _pivoting_seconds(m: int) -> float:
    return FLOP * POOL * m**3


def _gram_seconds(problem: Problem, m: int) -> float:
    n, d, k, lams = problem.sizes
    one_pass = n * m * (problem.kernel.seconds(d) + FLOP * (m + 2 * k))
    return 2e-3 + one_pass + shifted.path_seconds(m, k, lams)
