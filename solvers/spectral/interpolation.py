"""λ = 0: the least-squares fit of least norm."""

import math
from collections.abc import Callable

import numpy as np

import solvers.linalg.probes as probes
from solvers.arrays import FloatArray, floats
from solvers.fit import Part
from solvers.method import Solution
from solvers.problem import Problem
from solvers.spectral.bases import KernelBasis, decomposition_bytes
from solvers.spectral.filters import RIDGE
from solvers.spectral.monomials import monomial_count

Run = Callable[[Problem, str], tuple[list[Part], FloatArray]]


def run_with_interpolation(
    run: Run, problem: Problem, method: str
) -> tuple[list[Part], FloatArray]:
    """`run` for the positive λ, and a pseudo-inverse for the others."""
    zero = np.isinf(problem.log_lam)
    if not zero.any():
        return run(problem, method)
    if method not in ("auto", "direct", "primal") or problem.rank or problem.centers is not None:
        raise ValueError('λ = 0 needs method="direct" or "auto", without rank= or centers=.')
    count = monomial_count(problem.kernel, problem.d) or problem.n
    if method == "primal" or (method == "auto" and 2 * count <= problem.n):
        return run(problem, "primal")
    if (needed := decomposition_bytes(problem.n)) > problem.memory:
        raise ValueError(
            f"λ = 0 needs {needed / 1e9:.3g} GB here, but memory is {problem.memory / 1e9:.3g} GB. "
            "Raise it, or give a small positive λ."
        )
    parts, error, positive = [], np.zeros(len(zero)), np.flatnonzero(~zero)
    if positive.size:
        found, error[positive] = run(problem.only(positive), method)
        parts = [part._replace(lams=positive[part.lams]) for part in found]
    problem = problem.gathered()
    weights = None if problem.weights is None else floats(problem.weights)
    basis = KernelBasis(problem.kernel, floats(problem.X), weights)
    solution = ridge_on(basis, floats(problem.y), np.zeros(zero.sum()))
    part = Part.of("direct", solution, np.flatnonzero(zero), problem.tol)
    error[zero] = np.maximum(solution.error, part.misses(problem.at))
    return [*parts, part], error


def ridge_on(basis: KernelBasis, Y: FloatArray, lam: FloatArray) -> Solution:
    """The fits at each λ, from a decomposition."""
    gains, error = basis.gains(RIDGE, lam), basis.error(RIDGE, lam)
    scales = probes.column_scales(np.square(Y).mean(axis=0))
    # Rounding acts like noise in y, which an interpolant passes on at its own size.
    noise = probes.random_columns(basis.n) / math.sqrt(probes.DRAWS)
    draws = basis.predictor(noise, gains * np.where(error < np.inf, error, 0))
    witness = probes.Witness(draws, scales, np.full(len(lam), math.sqrt(len(scales))))
    return Solution(basis.predictor(Y, gains), error, witness)
