"""Choosing a method."""

import numpy as np

from solvers import direct
from solvers.arrays import FloatArray
from solvers.fit import Part
from solvers.problem import MEMORY, Problem

METHODS = {method.name: method for method in (direct.METHOD,)}


def run(problem: Problem, name: str) -> tuple[list[Part], FloatArray]:
    method = METHODS.get(name, direct.METHOD)
    method.cost(problem)
    predictor, error = method.solve(problem)
    lams = np.arange(len(error))
    return [Part(method.name, predictor, lams, lams >= 0)], error


def peak_bytes(
    n: int,
    d: int,
    *,
    k: int = 1,
    lams: int = 1,
    method: str = "auto",
    rank: int | None = None,
    memory: int = MEMORY,
) -> int:
    """An upper estimate of a solve's working memory, from its sizes alone."""
    return min(memory, 8 * n * (2 * n + 3 * k * lams + 3 * d))
