"""How a blockwise solve divides its memory and its time: between the preconditioner and tiles."""

import math
from dataclasses import dataclass

import numpy as np

import solvers.linalg.probes as probes
from solvers.arrays import FloatArray
from solvers.blockwise.factor import FEW_SHIFTS
from solvers.kernels.base import TILE
from solvers.linalg.gradients import FLOAT32_LIMIT, MAX_PASSES
from solvers.linalg.routes import Route, Single, routes
from solvers.method import FLOP
from solvers.problem import Problem, Sizes

LARGE = 8 * TILE  # rows, from which single precision is considered
_MIN_RANK = 16
_EXPONENTS = np.geomspace(0.05, 30, 24)
_VECTORS = 16  # arrays of length n that one column of the iteration holds
_PRECONDITIONER_SHARE, _ITERATION_SHARE = 0.65, 0.2  # of the memory that is spare, at most


def needs(sizes: Sizes) -> float:
    """The least working memory, in bytes."""
    n, d, k, lams = sizes
    per_row = 4 * d + k * (lams + 3) + 4 * probes.DRAWS * lams + probes.PROBES
    return 8 * (n * (per_row + _VECTORS + 2 * _MIN_RANK) + 6 * TILE**2)


@dataclass(frozen=True)
class BlockwisePlan:
    problem: Problem
    routes: list[Route]
    processes: int  # that each have `memory` for tiles

    @classmethod
    def of(cls, problem: Problem, processes: int = 1) -> "BlockwisePlan":
        X, _, root_w = problem.sample(TILE)
        roomy = problem.memory > needs(problem.sizes) + 800 * TILE**2  # for its larger tiles
        single = Single.of(problem.kernel, X, root_w) if problem.n > LARGE and roomy else None
        if not float32_error(problem, single).max() < FLOAT32_LIMIT:
            single = None
        return cls(problem, routes(problem.kernel, X, single), processes)

    @property
    def _spare(self) -> float:
        return max(0.0, self.problem.memory - needs(self.problem.sizes))

    @property
    def max_rank(self) -> int:
        """The largest r for which the factor, nr, and its Gram matrices, 4r², fit their share."""
        n, values = self.problem.n, _PRECONDITIONER_SHARE * self._spare / 8
        return min(n, _MIN_RANK + int((math.sqrt(n * n + 16 * values) - n) / 8))

    @property
    def width(self) -> int:
        """How many columns iterate together."""
        n, _, k, lams = self.problem.sizes
        return min(k * lams, 1 + int(_ITERATION_SHARE * self._spare / (8 * _VECTORS * n)))

    def room(self, rank: float) -> float:
        """The bytes that are left for tiles in each process."""
        n = self.problem.n
        others = 8 * (n * (rank / self.processes + _VECTORS * self.width) + 4 * rank**2)
        return max(0.0, 0.9 * self._spare - others)  # threads' partial sums have the rest

    def setup_seconds(self, rank: float) -> float:
        n, d, _, lams = self.problem.sizes
        entries = n * rank * (self.problem.kernel.seconds(d) + 5e-9)
        small = (8 if lams > FEW_SHIFTS else lams / 3) * rank
        return 0.02 + entries + FLOP * rank**2 * (2 * n + small)

    def iterating(self, rank: float, tail: float, trace: float) -> tuple[float, float, Route]:
        """The nominal time to converge, the part of it that more rank would save, and the route.

        `tail` and `trace` are the largest and the sum of the eigenvalues that the rank leaves out.
        """
        n, d, k, _ = self.problem.sizes
        floor = _least_eigenvalue(n / rank, tail, trace / rank) / 4  # the law steepens at its end
        root_condition = np.sqrt(1 + 3 * tail / (self.problem.shifts + floor) + 1e-12)
        gain = np.log1p(2 / (root_condition - 1))  # of each pass, by the usual bound
        each = np.minimum(2 + math.log(2 + 2 / self.problem.tol) / gain, MAX_PASSES)
        passes = max(each.max(), k * each.sum() / self.width)
        columns, room = k * each.sum() / passes, self.processes * self.room(rank)

        def seconds(route: Route, passes: float = passes) -> float:
            preconditioning = n * (rank * (5e-10 + 4 * FLOP * columns) + 1e-7 * columns)
            tiles = route.seconds(d, n * (n + TILE) / 2, room, passes, columns, square=True)
            return float(tiles + passes * (5e-4 + preconditioning))

        route = min(self.routes, key=seconds)
        return seconds(route), seconds(route) - seconds(route, 0), route


def _least_eigenvalue(span: float, tail: float, integral: float) -> float:
    """The end of the power law tail·u⁻ᵃ, for u from 1 to `span`, that has this integral.

    In high dimension the law is nearly flat, and the iteration converges however small λ is.
    """
    integrals = tail * (span ** (1 - _EXPONENTS) - 1) / (1 - _EXPONENTS)
    return float(tail * span ** -np.interp(-integral, -integrals, _EXPONENTS))


def float32_error(problem: Problem, single: Single | None) -> FloatArray:
    """At each λ, the relative error that single precision leaves: its rounding's norm over nλ."""
    noise = math.inf if single is None else single.noise
    return noise * math.sqrt(problem.n) / problem.shifts
