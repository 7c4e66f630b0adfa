"""Sort the rows into knots, solve the chain at each λ, and refine it to learn its error."""

import math

import numpy as np

from solvers.arrays import EPS, FloatArray, Indices
from solvers.linalg.probes import column_scales
from solvers.method import Cost, Method, Solution
from solvers.problem import Problem, Sizes
from solvers.statespace.chain import Chain, scalar_seconds, scalar_states
from solvers.statespace.process import MAX_ORDER, Process, process_of
from solvers.statespace.spline import Spline, stencil

_SPREAD_PROBES, _WIDEST_GAPS = 32, 16
_REFINEMENTS = 6
_BACKWARD = 1e-6  # the residual, relative to its terms, up to which refinement is trusted
_ROUNDING = EPS * np.random.default_rng(0).uniform(-1, 1, 1021)
_SAFETY = 4.0  # a correction is one draw of the rounding, and may happen to be small


def needs(sizes: Sizes, order: int = MAX_ORDER) -> float:
    """The working memory, in bytes."""
    n, _, k, lams = sizes
    work = 9 + 2 * k if order == 1 else 2 * order * (9 * order + 7 + 9 * k)
    return 8 * (n * (2 * order * k * lams + work + 3 * k + 5) + 1000 * order * k + 10**4)


def cost(problem: Problem) -> Cost:
    n, d, k, lams = problem.sizes
    p = process_of(problem.kernel, d).order
    if p == 1:
        path = 5e-5 * lams + scalar_seconds(n * k * lams)
    else:
        path = lams * (2e-4 + n * p * p * (7e-8 + 5e-8 * k))
    return Cost(3e-4 + n * 6e-8 * p + path, needs(problem.sizes, p))


def solve(problem: Problem) -> Solution:
    process = process_of(problem.kernel, problem.d)
    knots, y, weights = _knots(problem, process)
    scales = column_scales(np.einsum("ik,ik->k", y, y) / len(y))
    judge = _Judge(process, knots, scales)
    if process.order == 1:
        states = scalar_states(process, knots, y, weights, problem.shifts)
        error = np.array([judge.error(one.T) for one in states.transpose(2, 0, 1)])
    else:
        chain = Chain(process, knots, weights)
        states = np.empty((2 * process.order * len(knots), y.shape[1], len(problem.log_lam)))
        error = np.empty(len(problem.log_lam))
        for i, shift in enumerate(problem.shifts):
            found, error[i] = _refined(chain, chain.set_shift(shift, y), judge, problem.tol)
            states[..., i] = found.T
    return Solution(Spline(process, knots, states), error)


METHOD = Method("statespace", cost, solve, below_rounding=True, require=process_of)


def _knots(problem: Problem, process: Process) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The distinct x in order, the weighted mean of y at each, and their weights."""
    X, y, weights = problem.rows()
    order, x = _sorted(X[:, 0])
    problem.kernel.diagonal(x[:1, None])  # the Brownian kernel refuses x < 0
    y = y.take(order, axis=0)
    if problem.weights is not None:
        weights = np.square(weights[order])
    if not (distinct := x[1:] > x[:-1]).all():
        starts = np.flatnonzero(np.append(True, distinct))
        sums = np.add.reduceat(y * weights[:, None], starts)
        x, weights = x[starts], np.add.reduceat(weights, starts)
        y = sums / weights[:, None]
    first = int(x[0] == process.origin and len(x) > 1)  # f is 0 there, whatever y is
    return x[first:], y[first:], weights[first:]


def _sorted(x: FloatArray) -> tuple[Indices, FloatArray]:
    """The order of x, and x in that order.

    Sorting values is several times quicker than `argsort`, so each row's number rides in the last
    bits of its x. That misplaces only near ties, which a merge sort then mends in one pass.
    """
    mask = (1 << len(x).bit_length()) - 1
    keys = (x - x.min() + 1e-300).view(np.intp)  # positive floats sort as their bits do
    keys &= ~mask
    keys |= np.arange(len(x))
    keys.sort()
    order = np.bitwise_and(keys, mask, out=keys)
    x = x[order]
    if (x[1:] < x[:-1]).any():
        mended = np.argsort(x, kind="stable")
        return order[mended], x[mended]
    return order, x


class _Judge:
    """Relative errors of f, at knots, beside them, in the widest gaps and past the ends."""

    def __init__(self, process: Process, knots: FloatArray, scales: FloatArray) -> None:
        n = len(knots)
        spread = np.arange(_SPREAD_PROBES) * (n - 1) // (_SPREAD_PROBES - 1)
        probes = knots[spread]
        if process.order > 1 and n > 1:  # at order 1, f is largest at the knots
            gaps, count = np.diff(knots), min(_WIDEST_GAPS, n - 1)
            chosen = np.append(np.minimum(spread, n - 2), np.argpartition(gaps, -count)[-count:])
            steps = np.minimum(gaps[chosen] / 3, process.reach)
            beyond = np.array([steps.max(), process.reach])  # further out, errors die away
            ends = np.append(knots[0] - beyond, knots[-1] + beyond)
            probes = np.hstack([probes, knots[chosen] + steps, knots[chosen + 1] - steps, ends])
        self._where, self._factors = stencil(process, knots, probes)
        self._drift = EPS * (16 + math.sqrt(n))  # rounding accumulates along the chain
        self.scales = scales[:, None]

    def error(self, states: FloatArray, correction: FloatArray | None = None) -> float:
        """The worst probe, against its own value or the typical one, whichever is larger."""
        terms = self._terms(states)
        errors = self._drift * np.abs(terms).sum(axis=1)
        if correction is not None:
            errors += np.abs(self._terms(correction).sum(axis=1))
        squares = np.square(terms.sum(axis=1)).sum(axis=0)
        sizes = np.maximum(squares, squares[:_SPREAD_PROBES].mean() + 1e-300)
        worst = _SAFETY * math.sqrt((np.square(errors).sum(axis=0) / sizes).max())
        return worst if math.isfinite(worst) else math.inf

    def _terms(self, states: FloatArray) -> FloatArray:
        return states[:, self._where] * self._factors / self.scales[:, None]


def _refined(chain: Chain, B: FloatArray, judge: _Judge, tol: float) -> tuple[FloatArray, float]:
    """The solution, (k, unknowns), and its error.

    A correction shows the error only if the factors solve each equation to the size of its own
    terms. Where they do not, pivoting by those sizes mends them (Skeel, 1979).
    """
    inverse = chain.factor()
    states, error = inverse(B), math.inf
    for _ in range(_REFINEMENTS):
        residual, terms = chain.residual(B, states)
        sizes = (terms / judge.scales).sum(axis=0)
        sizes += 1e-100 * sizes.max() + 1e-300
        if not ((np.abs(residual) / judge.scales).sum(axis=0) <= _BACKWARD * sizes).all():
            del inverse
            inverse = chain.factor(sizes)
            states, error = inverse(B), math.inf
            continue
        # Rounding in A and Q leaves no residual, so its like is added to see what it would do.
        residual += terms * np.resize(_ROUNDING, len(sizes))
        correction = inverse(residual)
        states += correction
        if (error := judge.error(states, correction)) <= tol / 10:
            break
    return states, error
