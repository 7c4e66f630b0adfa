"""The `primal` method: ridge regression on the monomials of a linear or polynomial kernel."""

import math

import numpy as np

import solvers.linalg.probes as probes
from solvers.arrays import FloatArray, spans
from solvers.kernels.base import Kernel
from solvers.linalg.witness import Witness, scaled
from solvers.method import FLOP, Cost, Method, Solution, Unsuitable
from solvers.problem import Problem
from solvers.sharding import Shards
from solvers.spectral.monomials import (
    MAX_MONOMIALS,
    Modes,
    Monomials,
    Polynomials,
    monomial_count,
    triangular_factor,
)

_ROWS = 2048


def require(kernel: Kernel, d: int) -> int:
    if (count := monomial_count(kernel, d)) is None:
        raise Unsuitable(
            f"primal takes the linear kernel, or a polynomial of up to {MAX_MONOMIALS:,} monomials"
        )
    return count


def cost(problem: Problem) -> Cost:
    n, d, k, lams = problem.sizes
    p = require(problem.kernel, d)
    seconds = 1.5e-3 + n * (p + k) * (1e-8 + 4 * FLOP * (p + k)) + 200 * FLOP * p**3
    values = 4 * (p + k) * (min(n, _ROWS) + p) + p * (8 * p + 4 * (k + probes.DRAWS) * lams)
    return Cost(seconds, 8 * (values + probes.PROBES * (p + k * lams)))


def solve(problem: Problem) -> Solution:
    survey = problem.survey
    monomials = Monomials.on(problem.kernel, survey.low, survey.high)
    p, scales = len(monomials.factors), probes.column_scales(survey.y_size**2)
    R = triangular_factor(Shards(problem).map(primal_pass, monomials), p) / math.sqrt(problem.n)
    if not np.isfinite(M := monomials.to_features()).all():
        raise ValueError(f"{problem.kernel} overflows on points this large. Standardise X first.")
    modes = Modes.of(R[:, :p], M)
    gains = 1 / (modes.roots[:, None] ** 2 + np.exp(problem.log_lam))

    def fits(projected: FloatArray) -> FloatArray:
        loads = projected[:, :, None] * (modes.roots[:, None] * gains)[:, None]
        return np.tensordot(modes.coefficients, loads, 1)

    coefficients = fits(modes.left.T @ R[:, p:])
    P = monomials(probes.probe_points(survey.sample, problem.at))
    at_probes = np.tensordot(P, coefficients / scales[:, None], 1)
    # Rounding acts like noise in y, whose fit shows how it grows away from the rows.
    moved = fits(probes.random_columns(len(gains)))
    noise = probes.norms(np.tensordot(P, moved, 1)) / math.sqrt(probes.PROBES * probes.DRAWS)
    noise *= math.sqrt(problem.mean_weight * len(scales) / p)
    error = modes.error(gains) * (1 + probes.relative(noise, at_probes))
    error[np.isnan(error)] = np.inf
    draws = Polynomials(monomials, scaled(moved, P, error))
    witness = Witness(draws, scales, probes.size(at_probes))
    return Solution(Polynomials(monomials, coefficients), error, witness)


METHOD = Method("primal", cost, solve, below_rounding=True, streams=True, require=require)


def primal_pass(shard: Problem, monomials: Monomials) -> FloatArray:
    """The triangular factor of W^½[P y]."""
    chunks = map(shard.rows, spans(shard.n, _ROWS))
    blocks = (np.hstack([monomials(X), y]) * root_w[:, None] for X, y, root_w in chunks)
    return triangular_factor(blocks, len(monomials.factors))
