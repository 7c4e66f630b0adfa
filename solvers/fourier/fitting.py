"""Plan a grid, solve on it, and try a larger one if the error shows that it was too small."""

import math
from dataclasses import replace

import numpy as np

from solvers.arrays import FloatArray
from solvers.fourier.coarse import Coarse
from solvers.fourier.density import density_of
from solvers.fourier.plan import FourierPlan, shifts_of
from solvers.fourier.system import ErrorMap, FourierSystem
from solvers.fourier.transforms import Waves, finest, measures, modes_of
from solvers.linalg.probes import outline
from solvers.method import Cost, Method, Solution, Unsuitable
from solvers.parallel.threads import own_threads
from solvers.problem import Problem
from solvers.sharding import Shards

_ATTEMPTS = 3
_AIM = 0.1  # of `tol`: f is smaller than y, and a second pass costs more than a few more modes


def cost(problem: Problem) -> Cost:
    return first_plan(problem).cost()


def solve(problem: Problem) -> Solution:
    plan, shards = first_plan(problem), Shards(problem)
    resolved, best = shifts_of(problem)[1], None
    for _ in range(_ATTEMPTS):
        with own_threads():
            waves, inside, seam, check = _fit(plan, shards)
        error = inside + seam
        worst = error[resolved].max(initial=0)
        before = math.inf if best is None else best.error[resolved].max(initial=0)
        if best is None or worst < before:
            best = Solution(waves, error, check)
        if worst <= problem.tol or not worst < before / 3:
            break
        excess = [max(1, 3 * part[resolved].max() / problem.tol) for part in (inside, seam)]
        plan = replace(plan, inside=plan.inside / excess[0], seam=plan.seam / excess[1])
        if not _fits(plan, problem.memory - waves.modes.nbytes):
            break
    assert best is not None
    return best


METHOD = Method("fourier", cost, solve, require=density_of, streams=True)


def first_plan(problem: Problem) -> FourierPlan:
    density_of(problem.kernel, problem.d)
    aim = _AIM * min(max(problem.tol, 1e-14), 1e-2)
    return FourierPlan(problem, aim, aim)


def _fits(plan: FourierPlan, memory: float) -> bool:
    try:
        return plan.cost().bytes <= memory
    except Unsuitable:
        return False


def _fit(plan: FourierPlan, shards: Shards) -> tuple[Waves, FloatArray, FloatArray, ErrorMap]:
    """The fit, and at each λ its relative errors inside the data's box and at the seam."""
    problem, grid, survey = plan.problem, plan.grid, plan.problem.survey
    scales = survey.y_size
    divisors = np.where(scales > 0, scales, 1)
    masses = measures(shards, grid, divisors, plan.precision, plan.finer)
    masses /= survey.weight
    system = FourierSystem(grid, plan.density, masses[0], survey.sample, plan.precision)
    coarse = Coarse(grid, masses[0], system.D, plan.coarse_modes, plan.shift, plan.choose_rank)

    shifts, resolved = shifts_of(problem)
    shape = (len(scales), len(shifts), *(2 * axis.modes + 1 for axis in grid.axes))
    modes, squares = np.zeros(shape, np.complex128), np.zeros((len(shifts), 3))
    everywhere = np.zeros((len(shifts), *grid.shape), np.float32)
    for i in np.flatnonzero(resolved):
        inverse, level = coarse.inverse(shifts[i])
        for j in np.flatnonzero(scales):
            f, squared = system.solve(masses[1 + j], shifts[i], inverse, level, problem.tol)
            modes[j, i] = scales[j] * modes_of(f)
            squares[i] += squared[:3]
            everywhere[i] = np.hypot(everywhere[i], np.sqrt(squared.everywhere))
        everywhere[i] /= math.sqrt(max(squares[i, 0], 1e-60))
    precision = max(plan.inside / 100, finest(grid))
    errors = np.sqrt(squares[:, 1:].T / np.maximum(squares[:, 0], 1e-300)) + precision
    inside, seam = np.where(resolved & np.isfinite(errors), errors, np.inf)
    modes[:, ~resolved] = np.nan
    waves, size = Waves(grid, modes, precision), np.sqrt(squares[:, 0]) + 1e-300
    check = ErrorMap(grid, everywhere, divisors, size)
    if problem.at is not None:
        at = outline(problem.at)
        inside = np.fmax(inside, check(at, waves(at)))
    return waves, inside, seam, check
