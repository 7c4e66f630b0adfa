"""The `direct` method: a dense solve of (W^½ K W^½ + nλI) a = W^½ y."""

import numpy as np

import solvers.linalg.probes as probes
import solvers.linalg.shifted as shifted
from solvers.arrays import FloatArray, spans
from solvers.fit import Expansion
from solvers.kernels.base import TILE, Kernel
from solvers.kernels.vetting import entry_rounding
from solvers.linalg.witness import Witness, scaled
from solvers.method import Cost, Method, Solution
from solvers.parallel.threads import each
from solvers.problem import Problem, Sizes


def needs(sizes: Sizes) -> float:
    """The least working memory, in bytes."""
    n, d, k, lams = sizes
    columns = k + probes.MIXTURES + 2 * probes.DRAWS
    per_row = n + columns * (2 * lams + 4) + 5 * d + probes.PROBES
    return 8 * (n * per_row + 4 * min(n, 2 * TILE) ** 2)


def cost(problem: Problem) -> Cost:
    n, d, k, lams = problem.sizes
    solving = shifted.path_seconds(n, k, lams, _may_copy(problem))
    judging = 1e-3 + 5e-6 * n  # the probes, and the solves that estimate the error
    return Cost(n * n * problem.kernel.seconds(d) + solving + judging, needs(problem.sizes))


def solve(problem: Problem) -> Solution:
    X, y, root_w = problem.rows()
    scales = probes.column_scales(np.square(y).mean(axis=0))
    A = _lower_triangle(problem.kernel, X, None if problem.weights is None else root_w)
    K_probes = problem.kernel.matrix(probes.probe_points(X, problem.at), X)
    K_probes *= root_w
    B = y * root_w[:, None] / scales
    rounding = entry_rounding(problem.kernel, X, len(X))
    a, _, error, draws, size = shifted.solve_path(
        A, B, K_probes, problem.shifts, problem.tol, _may_copy(problem), rounding
    )
    coefficients = a * root_w[:, None, None]
    coefficients *= scales[:, None]
    draws, X = scaled(draws, K_probes, error) * root_w[:, None, None], X.copy()
    witness = Witness(Expansion(problem.kernel, X, draws), scales, size)
    return Solution(Expansion(problem.kernel, X, coefficients), error, witness)


METHOD = Method("direct", cost, solve)


def _may_copy(problem: Problem) -> bool:
    return needs(problem.sizes) + 8 * problem.n * (problem.n + 12 * TILE) <= problem.memory


def _lower_triangle(kernel: Kernel, X: FloatArray, root_w: FloatArray | None) -> FloatArray:
    A = np.empty((len(X), len(X)))
    fill = kernel.tiles(X, X)

    def panel(rows: slice) -> None:
        for columns in spans(rows.stop, TILE):
            tile = np.empty(A[rows, columns].shape)
            fill(rows, columns, tile)
            if root_w is not None:
                tile *= root_w[columns]
                tile *= root_w[rows, None]
            A[rows, columns] = tile

    each(panel, list(spans(len(X), TILE)))
    return A
