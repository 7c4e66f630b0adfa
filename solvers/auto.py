"""Running the method that was asked for, or choosing among them all by their cost."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

import solvers.blockwise.fitting as blockwise
import solvers.direct as direct
import solvers.fourier.fitting as fourier
import solvers.mercer.fitting as mercer
import solvers.nystrom.fitting as nystrom
import solvers.primal as primal
import solvers.statespace.fitting as statespace
from solvers.arrays import EPS, FloatArray, Indices, floats
from solvers.blockwise.plan import needs as blockwise_needs
from solvers.fit import Part
from solvers.method import Cost, Method, Unsuitable
from solvers.nystrom.iterative import MIN_ITERATED_RANK
from solvers.problem import MEMORY, Problem, Sizes
from solvers.spectral.bases import KernelBasis, decomposition_bytes
from solvers.spectral.monomials import monomial_count
from solvers.spectral.ridge import ridge_on

# In the order in which they are costed: the later ones sample the kernel to do so.
METHODS = {
    method.name: method
    for method in (
        direct.METHOD,
        statespace.METHOD,
        primal.METHOD,
        mercer.METHOD,
        fourier.METHOD,
        nystrom.METHOD,
        blockwise.METHOD,
    )
}

# For n rows, nominal seconds that a method cannot beat. If another does, it is not even costed.
_MIN_SECONDS: dict[str, Callable[[int], float]] = {
    "mercer": lambda n: 2.5e-3,
    "fourier": lambda n: 5e-3,
    "nystrom": lambda n: 6e-3 + 5e-7 * n,
    "blockwise": lambda n: 0.02 + 1e-9 * n * n,
}


def run(problem: Problem, name: str) -> tuple[list[Part], FloatArray]:
    """The parts of the fit, and the error at each λ. At λ = 0 it is the fit of least norm."""
    zero = np.isinf(problem.log_lam)
    if not zero.any():
        return _run_method(problem, name)
    if name not in ("auto", "direct", "primal") or problem.rank or problem.centers is not None:
        raise ValueError('λ = 0 needs method="direct" or "auto", without rank= or centers=.')
    count = monomial_count(problem.kernel, problem.d) or problem.n
    if name == "primal" or (name == "auto" and 2 * count <= problem.n):
        return _run_method(problem, "primal")
    if (needed := decomposition_bytes(problem.n)) > problem.memory:
        raise ValueError(
            f"λ = 0 needs {needed / 1e9:.3g} GB here, but memory is {problem.memory / 1e9:.3g} GB. "
            "Raise it, or give a small positive λ."
        )
    parts, error, positive = [], np.zeros(len(zero)), np.flatnonzero(~zero)
    if positive.size:
        found, error[positive] = _run_method(problem.only(positive), name)
        parts = [part._replace(lams=positive[part.lams]) for part in found]
    problem = problem.gathered()
    weights = None if problem.weights is None else floats(problem.weights)
    basis = KernelBasis(problem.kernel, floats(problem.X), weights)
    solution = ridge_on(basis, floats(problem.y), np.zeros(zero.sum()))
    part = Part.of("direct", solution, np.flatnonzero(zero), problem.tol)
    error[zero] = np.maximum(solution.error, part.misses(problem.at))
    return [*parts, part], error


def _run_method(problem: Problem, name: str) -> tuple[list[Part], FloatArray]:
    if not isinstance(name, str) or (name != "auto" and name not in METHODS):
        raise ValueError(f"method must be one of auto, {', '.join(METHODS)}, not {name!r}.")
    if problem.rank is not None or problem.centers is not None:
        if name not in ("auto", "nystrom"):
            raise ValueError(f'rank= and centers= need method="nystrom" or "auto", not {name!r}.')
        name = "nystrom"

    every = np.arange(len(problem.log_lam))
    method = _cheapest(problem) if name == "auto" else _require_memory(problem, METHODS[name])
    part, error = _solve(problem, method, every)
    parts = [part]
    if name == "auto" and not error.max() <= problem.tol:
        error = _fall_back(problem, parts, error.copy())
    return parts, error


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
    sizes = Sizes(n, d, k, lams)
    if rank is not None:
        tiles = 8 * n * rank if rank >= MIN_ITERATED_RANK else 0
        peak = 1.5 * nystrom.needs(sizes, min(rank, n)) + tiles
    elif method == "nystrom":
        peak = 1.5 * nystrom.needs(sizes, n)
    elif method in ("fourier", "primal"):  # these depend on the data's range, or on the kernel
        peak = memory
    elif method == "statespace":
        peak = statespace.needs(sizes)
    elif method == "blockwise":
        peak = blockwise_needs(sizes) + 8 * n * (5 * n + 14 * k * lams)
    else:  # `auto` leaves `direct` only for something quicker, which is seldom larger
        peak = direct.needs(sizes) + 8 * n * n
    return int(min(memory, peak))


def _solve(problem: Problem, method: Method, lams: Indices) -> tuple[Part, FloatArray]:
    """One method's part and its error. `lams` places the problem's λ in the whole path."""
    solution = method.solve(problem if method.streams else problem.gathered())
    part = Part.of(method.name, solution, lams, problem.tol)
    return part, np.maximum(solution.error, part.misses(problem.at))


def _cost(problem: Problem, method: Method) -> Cost:
    seconds, needed = method.cost(problem)
    return Cost(seconds, needed + _gathered_bytes(problem, method))


def _gathered_bytes(problem: Problem, method: Method) -> int:
    return problem.lazy.nbytes if problem.lazy and not method.streams else 0


def _require_memory(problem: Problem, method: Method) -> Method:
    needed = _cost(problem, method).bytes
    if needed > problem.memory:
        rows = _gathered_bytes(problem, method)
        gathers = f"It gathers all the rows, which are {_format_bytes(rows)}. " if rows else ""
        raise ValueError(
            f"{method.name} needs {_format_bytes(needed)} here, but memory is "
            f"{_format_bytes(problem.memory)}. {gathers}{_remedies(problem)}"
        )
    return method


def _cheapest(problem: Problem) -> Method:
    best, least = None, math.inf
    for method in METHODS.values():
        if method.name in _MIN_SECONDS and least < _MIN_SECONDS[method.name](problem.n):
            continue
        if (seconds := _seconds(problem, method)) < least:
            best, least = method, seconds
    if best is None:
        raise ValueError(
            f"No method can meet tol={problem.tol:g} at log_lam = {problem.log_lam.min():.4g} for "
            f"n = {problem.n:,} in {_format_bytes(problem.memory)} of memory. "
            f"{_remedies(problem)}"
        )
    return best


def _fall_back(problem: Problem, parts: list[Part], error: FloatArray) -> FloatArray:
    """Offer the λ that missed `tol` to the other methods, and keep the best answer for each."""
    untried = [method for method in METHODS.values() if method.name != parts[0].method]
    while offers := list(_offers(problem, untried, error)):
        _, method, lams = min(offers, key=lambda offer: offer[0])
        untried.remove(method)
        new, new_error = _solve(problem.only(lams), method, lams)
        better = new_error < error[lams]
        # Where neither can vouch for a digit, the method made for tiny λ is the better guess.
        if method.below_rounding:
            better |= np.isinf(error[lams])
        error[lams[better]] = new_error[better]
        for part in parts:
            part.kept[np.isin(part.lams, lams[better])] = False
        parts.append(new._replace(kept=better))
        parts[:] = [part for part in parts if part.kept.any()]
    return error


def _offers(
    problem: Problem, methods: list[Method], error: FloatArray
) -> Iterator[tuple[float, Method, Indices]]:
    """For each method that might do better on some λ: its time, and those λ."""
    missed = np.flatnonzero(error > problem.tol)
    missed = missed[np.argsort(problem.log_lam[missed])]
    rounding = EPS * problem.mean_weight * math.sqrt(problem.n)  # a solve on K errs by this over nλ
    improvable = 100 * rounding < np.minimum(error, 1) * problem.shifts
    for method in methods:
        if method.below_rounding:  # it may be the smallest λ alone that are too much for it
            lams = missed[_first_feasible(problem, method, missed) :]
        elif method is direct.METHOD:  # it succeeds at any λ if K is well conditioned
            lams = missed
        elif direct.METHOD in methods:
            lams = missed[improvable[missed]]
        else:  # these approach what `direct` has already found
            continue
        if len(lams) and (seconds := _seconds(problem.only(lams), method)) < math.inf:
            yield seconds, method, lams


def _first_feasible(problem: Problem, method: Method, lams: Indices) -> int:
    def feasible(first: int) -> bool:
        return _seconds(problem.only(lams[first:]), method) < math.inf

    return 0 if not len(lams) or feasible(0) else bisect_left(range(len(lams)), True, key=feasible)


def _seconds(problem: Problem, method: Method) -> float:
    """The method's nominal time: infinite if it does not apply or does not fit."""
    try:
        seconds, needed = _cost(problem, method)
    except Unsuitable:
        return math.inf
    return seconds if needed <= problem.memory else math.inf


def _remedies(problem: Problem) -> str:
    """The methods and ranks that would work, for the end of an error message."""
    remedies = []
    plain = replace(problem, rank=None, centers=None)
    for method in METHODS.values():
        try:
            seconds, needed = _cost(plain, method)
        except Unsuitable:
            continue
        if seconds < math.inf:
            more = f" with memory={1.05 * needed:.2e}" if needed > problem.memory else ""
            remedies.append(f'method="{method.name}"{more}')
    if rank := nystrom.max_rank(problem):
        remedies.append(f"rank={rank} or less, for the Nyström estimator")
    return f"What would work: {'; '.join(remedies)}." if remedies else "Give it more memory."


def _format_bytes(count: float) -> str:
    return f"{count / 1e9:,.2f} GB" if count >= 1e9 else f"{count / 1e6:.3g} MB"
