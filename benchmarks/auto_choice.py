"""How often `auto` is within twice the time of the quickest method that meets `tol`.

Times are CPU seconds on one thread, with every library loaded. A method is stopped once it has
taken half of `auto`'s time, since it can then no longer count against it.
"""

import itertools
import math
import signal
import time
from traceback import walk_stack

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import Row
from solvers import Gaussian, Matern, Polynomial
from solvers.auto import METHODS
from solvers.solving import solve_quietly

TOL = 1e-6
LAMS = {"1e-3": [math.log(1e-3)], "1e-7": [math.log(1e-7)], "12 λ": np.linspace(-14, -3, 12)}


class Overtime(BaseException):
    pass


class Loaded(BaseException):
    pass


def cases(quick):
    """Uniform inputs. The largest n is for the kernels that some method solves in O(n)."""
    for d in (1, 2, 3, 10):
        narrow, wide = {1: 0.01, 2: 0.08, 3: 0.2, 10: 1}[d], 0.5 * math.sqrt(d)
        kernels = [Gaussian(narrow), Gaussian(wide), Matern(0.5, wide), Matern(2.5, wide)]
        for kernel in [*kernels, Polynomial(3)]:
            linear = d == 1 or (d <= 3 and not isinstance(kernel, Matern))
            sizes = [200] if quick else [200, 1000, 3000, *[50_000] * linear]
            yield from itertools.product([kernel], [d], sizes, LAMS)


def wide_cases(quick):
    """Normal inputs, whose variances fall like 1/i and add up to d/3."""
    for d in (30, 200, 1000):
        kernels = [Gaussian(d**0.5 / 3), Gaussian(2 * d**0.5), Matern(0.5, d**0.5), Polynomial(3)]
        yield from itertools.product(kernels, [d], [200] if quick else [1000, 2500, 6000], LAMS)


def seconds(problem, method, limit=0):
    """The time, infinite if the method does not apply, overruns or misses `tol`; and the fit."""
    start = time.thread_time()
    try:
        signal.setitimer(signal.ITIMER_PROF, limit, 0.01)
        try:
            fit = solve_quietly(*problem, method=method, tol=TOL)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except Loaded:
        return seconds(problem, method, limit)
    except (Overtime, ValueError):
        return math.inf, None
    except Exception:  # compiled code may have turned an `Overtime` into something else
        if not 0 < limit < time.thread_time() - start + 0.01:
            raise
        return math.inf, None
    met = method == "auto" or fit.error.max() <= TOL
    return time.thread_time() - start if met else math.inf, fit


def ratio(kernel, d, n, lams):
    """`auto`'s time over the best, or 1 if no method is twice as quick; and who took part."""
    rng = np.random.default_rng(n)
    X, variances = rng.random((n, d)), 1 / np.arange(1, d + 1)
    if d > 10:
        X = rng.normal(size=(n, d)) * np.sqrt(variances / variances.mean() / 3)
    problem = kernel, X, np.sin(6 * X[:, 0]) + 0.3 * rng.normal(size=n), LAMS[lams]
    ours, rivals = math.inf, METHODS
    for _ in range(2):  # a miss is timed again, in case something had to be loaded
        elapsed, fit = seconds(problem, "auto")
        ours = min(ours, elapsed)
        times = {method: seconds(problem, method, ours / 2)[0] for method in rivals}
        best = min(times, key=times.get)
        if 2 * times[best] >= ours:
            return 1.0, fit.method
        rivals = [best]
    return ours / times[best], f"{fit.method} took {ours:.2g} s, {best} {times[best]:.2g} s"


def stop(_, frame):
    """An import or a compilation is left to finish, and the method then starts again."""
    if any(f.f_code.co_name in ("_find_and_load", "_compile") for f, _ in walk_stack(frame)):
        stop.loaded = True
    else:
        loaded, stop.loaded = getattr(stop, "loaded", False), False
        signal.setitimer(signal.ITIMER_PROF, 0)
        raise Loaded if loaded else Overtime


def share_missed(name, cases):
    signal.signal(signal.SIGPROF, stop)
    with threadpool_limits(1):
        for method in METHODS:
            seconds((Matern(2.5), [0.0, 1.0], [0.0, 1.0], -3), method)
        ratios = []
        for kernel, d, n, lams in cases:
            over, note = ratio(kernel, d, n, lams)
            ratios.append(over)
            if over > 2:
                yield Row(f"auto on {kernel}, d = {d}, n = {n:,}, {lams}", over, "×", note=note)
    missed = 100 * np.mean(np.array(ratios) > 2)
    yield Row(f"auto over twice the best time, of {len(ratios)} cases in {name}", missed, "%")


def measure(quick):
    yield from share_missed("low dimension", cases(quick))
    yield from share_missed("high dimension", wide_cases(quick))
