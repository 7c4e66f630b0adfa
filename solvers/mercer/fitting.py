"""The `mercer` method: two fits that share no rounding, by the quickest route that agrees."""

import math
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from solvers.arrays import EPS, FloatArray
from solvers.kernels.gaussian import Gaussian
from solvers.mercer.basis import TILE_VALUES, MercerBasis, expand, kept_degrees
from solvers.mercer.least_squares import LeastSquares
from solvers.method import FLOP, CheckedPredictor, Cost, Method, Solution, Unsuitable
from solvers.problem import Problem

MAX_COLUMNS = 8
_SAFETY = 10.0  # two roundings can happen to agree
_DROP, _CHECK_DROP = 1e-6, 1e-4  # times tol·λ: the smallest terms that each fit keeps
_DEEPER = (40.0, 120.0, 280.0)  # how much further, in logarithms, distant points may need them


class _Extent(NamedTuple):
    """The box that holds the data, and the scales of its weights and responses."""

    low: FloatArray  # (d,)
    high: FloatArray
    length_scale: float | FloatArray
    total_weight: float
    y_size: FloatArray  # (k,): the weighted root mean square
    log_lam: FloatArray  # for weights that sum to 1

    @property
    def half_widths(self) -> FloatArray:
        return (self.high - self.low) / (2 * self.length_scale)


class _Pair(NamedTuple):
    """The fit, and the one that checks it."""

    bases: tuple[MercerBasis, ...]
    coefficients: tuple[FloatArray, ...]  # each (M, k, lams)

    def compare(self, T: FloatArray, y_size: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The fit at T, and its largest relative error there for each λ.

        Each point is judged by its own value, so that a fit which is huge near the ends cannot
        hide errors in the middle; a value near zero is judged by the size of the others.
        """
        values, check = map(MercerBasis.evaluate, self.bases, (T, T), self.coefficients)
        size = np.abs(values)
        size += np.minimum(size.mean(axis=0), y_size[:, None]) + 1e-300
        check -= values
        check /= size
        error = _SAFETY * np.abs(check, out=check).max(axis=(0, 1)) + 64 * EPS
        return values, np.where(np.isnan(error), np.inf, error)


@dataclass(frozen=True, eq=False)
class Series(CheckedPredictor):
    """The predictor. It keeps the data, since points far outside their box need a longer series."""

    problem: Problem
    extent: _Extent
    pair: _Pair
    error: FloatArray
    _deeper: dict[float, _Pair] = field(default_factory=dict)

    def checked(self, T: FloatArray) -> tuple[FloatArray, FloatArray]:
        misses = np.zeros(len(self.error))
        with np.errstate(all="ignore"):  # overflow becomes an infinite error
            values = self.pair.bases[0].evaluate(T, self.pair.coefficients[0])
            if not self._growth(T) * self.error.max() <= self.problem.tol:
                outside = ((self.extent.low > T) | (self.extent.high < T)).any(axis=1)
                if outside.any():
                    values[outside], misses = self._extrapolated(T[outside])
        return values, misses

    def _growth(self, T: FloatArray) -> float:
        """The most by which a polynomial of the fit's degrees is larger at T than in the box."""
        low, high = self.extent.low, self.extent.high
        beyond = np.maximum(low - T.min(axis=0), T.max(axis=0) - high)
        z = 1 + 2 * np.where(beyond > 0, beyond / (high - low), 0)
        return float(np.exp(np.arccosh(z) @ [len(axis.U) for axis in self.pair.bases[0].axes]))

    def _extrapolated(self, T: FloatArray) -> tuple[FloatArray, FloatArray]:
        values, error = self.pair.compare(T, self.extent.y_size)
        allowed = np.maximum(self.problem.tol, 10 * self.error)
        for depth in _DEEPER:
            if (error <= allowed).all():
                break
            try:
                if depth not in self._deeper:
                    self._deeper[depth] = _fit(self.problem, self.extent, depth)[0]
            except Unsuitable:
                break
            other, other_error = self._deeper[depth].compare(T, self.extent.y_size)
            better = other_error < error
            values[..., better], error[better] = other[..., better], other_error[better]
        return values, np.where(error > allowed, error, 0.0)


def cost(problem: Problem) -> Cost:
    extent = _extent(problem)
    least = min(extent.log_lam.min(), 0) + _log_drop(problem, _DROP)
    M = len(kept_degrees(extent.half_widths, least)[1])
    n, d, k, lams = problem.sizes
    row = 5e-9 * math.sqrt(M * (1 + k)) if d == 1 else M * (2e-9 * d + FLOP * (M + 2 * k))
    path = min(lams, 30 if _suits_reduction(M, extent.log_lam) else lams) * (1e-5 + FLOP * M**3 / 3)
    return Cost(2 * (2e-4 + n * row + path), _bytes(problem, M))


def solve(problem: Problem) -> Solution:
    extent = _extent(problem)
    with np.errstate(all="ignore"):
        pair, error = _fit(problem, extent)
    pair.coefficients[0][..., np.isinf(error)] = np.nan
    kept = replace(problem, client=None, at=None)
    if problem.X.nbytes + problem.y.nbytes < problem.memory / 16:  # the caller may reuse its arrays
        weights = None if problem.weights is None else problem.weights.copy()
        kept = replace(kept, X=problem.X.copy(), y=problem.y.copy(), weights=weights)
    return Solution(Series(kept, extent, pair, error.copy()), error)


METHOD = Method("mercer", cost, solve, below_rounding=True)


def _fit(problem: Problem, extent: _Extent, depth: float = 0.0) -> tuple[_Pair, FloatArray]:
    """Try each route, quickest first, on the λ that have not yet met the tolerance."""
    log_lam, center = extent.log_lam, (extent.low + extent.high) / 2
    box = center, extent.half_widths, extent.length_scale, float(log_lam.min())
    bases = tuple(
        expand(*box, _log_drop(problem, drop) - depth, wider)
        for wider, drop in enumerate((_DROP, _CHECK_DROP))
    )
    if _bytes(problem, len(bases[0])) > problem.memory and depth:
        raise Unsuitable("the longer series does not fit in memory")
    systems = [LeastSquares(problem, basis, extent.total_weight) for basis in bases]
    routes = [LeastSquares.by_cholesky, LeastSquares.by_qr]
    if not depth and _suits_reduction(len(bases[0]), log_lam):  # its last coefficients are rounding
        routes.insert(0, LeastSquares.by_reduction)

    probes = center + _probes(problem.d) * (extent.high - center)
    best = _Pair(bases, tuple(routes[0](system, log_lam) for system in systems))
    error = best.compare(probes, extent.y_size)[1]
    for route in routes[1:]:
        missed = np.flatnonzero(error > problem.tol)
        if not len(missed):
            break
        pair = _Pair(bases, tuple(route(system, log_lam[missed]) for system in systems))
        new_error = pair.compare(probes, extent.y_size)[1]
        # Once both have lost every digit their errors mean nothing, and the later route is safer.
        better = (new_error < error[missed]) | (error[missed] > 0.1)
        error[missed[better]] = new_error[better]
        for old, new in zip(best.coefficients, pair.coefficients, strict=True):
            old[..., missed[better]] = new[..., better]
    return best, error


def _extent(problem: Problem) -> _Extent:
    if type(problem.kernel) is not Gaussian:
        raise Unsuitable("mercer expands the Gaussian kernel only")
    if problem.d > MAX_COLUMNS:
        raise Unsuitable(f"mercer takes at most {MAX_COLUMNS} columns, and X has {problem.d}")
    survey = problem.survey
    log_lam = problem.log_lam - math.log(survey.weight / problem.n)
    length_scale = problem.kernel.length_scales(problem.d)
    return _Extent(survey.low, survey.high, length_scale, survey.weight, survey.y_size, log_lam)


def _log_drop(problem: Problem, share: float) -> float:
    return math.log(share * min(max(problem.tol, EPS), 1e-3))


def _suits_reduction(M: int, log_lam: FloatArray) -> bool:
    """A reduction costs 10 to 30 Cholesky solves. It forms D²/λ, which must not overflow."""
    return len(log_lam) > min(8 + M / 10, 30) and 1 < M <= 300 and np.abs(log_lam).max() < 300


def _bytes(problem: Problem, M: int) -> float:
    _, d, k, lams = problem.sizes
    return 8 * (10 * (M + k) ** 2 + 4 * (M + len(_probes(d))) * k * lams + 4 * TILE_VALUES)


@cache
def _probes(d: int) -> FloatArray:
    """Points of [−1, 1]^d, denser near the faces, where a polynomial's error is largest."""
    if d == 1:
        return np.cos(np.linspace(0, np.pi, 40))[:, None]
    return np.cos(np.random.default_rng(0).uniform(0, np.pi, (256, d)))
