"""The dense solve of (W^½ K W^½ + nλI) a = W^½ y."""

import numpy as np

from solvers import probes, shifted
from solvers.arrays import EPS, FloatArray
from solvers.fit import Expansion
from solvers.method import Cost, Method, Solution
from solvers.problem import Problem


def cost(problem: Problem) -> Cost:
    n, d, k, lams = problem.sizes
    seconds = n * n * problem.kernel.seconds(d) + shifted.path_seconds(n, k, lams)
    return Cost(seconds, 8 * n * (n + 3 * k * lams))


def solve(problem: Problem) -> Solution:
    X, y, root = problem.rows()
    A = problem.kernel.matrix(X, X)
    A *= root
    A *= root[:, None]
    near = problem.kernel.matrix(probes.probe_points(X), X) * root
    k = y.shape[1]
    path = shifted.cholesky_path(
        A, np.hstack([y * root[:, None], probes.mixtures(near)]), problem.shifts
    )
    a, h = path[:, :k], path[:, k:]
    s: FloatArray = np.sqrt(A.diagonal())
    error = EPS * probes.norms(a, s) * (1 + probes.norms(h, s))
    error = probes.relative(error, np.tensordot(near, a, 1))
    return Solution(Expansion(problem.kernel, X, a * root[:, None, None]), error)


METHOD = Method("direct", cost, solve)
