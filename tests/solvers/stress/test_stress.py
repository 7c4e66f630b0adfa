"""Every method on unfriendly problems: right or flagged, and seldom flagged when right.

STRESS_PROBLEMS=2000 pytest -s tests/solvers/stress runs the long version and prints its rates.
"""

import os
from collections import defaultdict

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import solvers.blockwise.plan as plan
from solvers import AccuracyWarning, Gaussian, solve
from solvers.auto import METHODS
from solvers.kernels.base import as_kernel
from solvers.method import Unsuitable
from solvers.solving import solve_quietly
from solvers.spectral.bases import KernelBasis
from solvers.spectral.filters import Iterated
from tests.solvers.stress.problems import draw, shifted, wide
from tests.solvers.stress.reference import EXTENDED, predictions

pytestmark = pytest.mark.skipif(not EXTENDED, reason="long double is no wider than double here")

PROBLEMS = int(os.environ.get("STRESS_PROBLEMS", "24"))
ONCE_MISSED = [57, 529, 657]  # by probes that did not search


def distance(found, exact, least=0.0):
    """`least` is the size to measure against where the fit has died away."""
    size = max(np.linalg.norm(exact), least * np.sqrt(exact.size))
    return np.nan_to_num(np.linalg.norm(found - exact) / size, nan=np.inf)


def grid_cells(case):
    """The volume of the data's box in length scales, with a margin."""
    return np.prod(np.ptp(case.X, axis=0) / case.scale + 6)


def attempts(case, at):
    """For each method that takes the problem: its predictions, and the error that it reports."""
    weights = None if case.weighting == "none" else case.weights
    path = case.log_lam + np.arange(12 if case.seed % 8 == 7 else 1)
    for method in ["auto", *METHODS]:
        # Little memory makes blockwise iterate, where it would factor so small a matrix whole.
        tight = method == "blockwise" and case.seed % 2 and len(case.X) > 300
        options = {"weights": weights, "tol": case.tol, "memory": 6e6 if tight else 2e8}
        if method == "fourier" and case.X.shape[1] > 1 and grid_cells(case) > 1000:
            continue  # minutes of work, which `auto` would never choose
        try:
            fit = solve_quietly(case.kernel, case.X, case.y, path, method=method, at=at, **options)
        except ValueError as refusal:
            assert method != "auto"
            is_limit = "but memory is" in str(refusal) or "overflows on points" in str(refusal)
            assert isinstance(refusal, Unsuitable) or is_limit
            continue
        values, error = fit.predict_with_error(case.T)
        yield method, values[:, 0], error[0]


@pytest.mark.parametrize("where", ["among the rows", "beyond them", "beyond them, given as at"])
def test_no_method_is_silently_wrong_and_few_warnings_are_needless(where):
    silent, outcomes = [], defaultdict(list)
    among, told = where == "among the rows", where.endswith("as at")
    seeds = {*range(PROBLEMS), *ONCE_MISSED} if among else range(told, PROBLEMS, 2)
    for case in map(draw if among else shifted, sorted(seeds)):
        exact = case.exact(decimals=len(case.X) < 32 and case.log_lam < -22)
        least = 0 if among else np.sqrt(np.mean(case.y**2)) / 2
        for method, values, error in attempts(case, case.T if told else None):
            warned = not error <= case.tol
            hard = case.log_lam < -20 or case.name == "polynomial"
            if not warned and distance(values, exact, least) > 3 * case.tol and hard:
                exact = case.exact(decimals=True)  # the long doubles may be the ones at fault
            times_tol = distance(values, exact, least) / case.tol
            outcomes[method].append(
                (warned, warned and times_tol < 0.1, 0 if warned else times_tol)
            )
            if not warned and times_tol > 10:
                silent.append(f"{method} is off by {times_tol:.0f} × tol on {case}")
    judge(outcomes, silent)


def judge(outcomes, silent):
    outcomes["all"] = [outcome for some in outcomes.values() for outcome in some]
    for method, some in outcomes.items():
        warned, needless, unflagged = np.transpose(some)
        print(
            f"{method}: {len(some)} solves, {warned.mean():.1%} warned, {needless.mean():.1%} "
            f"needlessly; the worst without a warning is {unflagged.max():.2g} × tol"
        )
    assert not silent
    assert needless.mean() < 0.05
    assert warned.mean() < 0.25  # or warning of everything that is hard would pass


def test_kept_tiles_in_high_dimension_are_never_silently_wrong(monkeypatch):
    silent, outcomes, routes = [], defaultdict(list), plan.routes
    monkeypatch.setattr(plan, "LARGE", 0)  # so that small problems take the paths of large ones
    for case in map(wide, range(PROBLEMS // 6)):
        exact, n = case.exact(), len(case.X)
        for name, float32, room in [
            ("all kept, float32", True, 1e9),
            ("half kept, float32", True, 1.1e6 + n * n),
            ("all kept, float64", False, 1e9),
        ]:

            def only(*arguments, float32=float32):
                found = [one for one in routes(*arguments) if one.keeps and not one.compiled]
                return [found[-1 if float32 else 0]]

            monkeypatch.setattr(plan, "routes", only)
            monkeypatch.setattr(plan.BlockwisePlan, "room", lambda *_, room=room: room)
            monkeypatch.setattr(plan.BlockwisePlan, "max_rank", n // 4)
            options = {"weights": case.weights, "tol": case.tol, "method": "blockwise"}
            fit = solve_quietly(case.kernel, case.X, case.y, case.log_lam, **options)
            values, error = fit.predict_with_error(case.T)
            warned, times_tol = not error <= case.tol, distance(values, exact) / case.tol
            outcomes[name].append((warned, warned and times_tol < 0.1, 0 if warned else times_tol))
            if not warned and times_tol > 3:
                silent.append(f"{name} is off by {times_tol:.0f} × tol on {case}")
    judge(outcomes, silent)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("seed", "scale", "log_lam"), [(12, 1, -18), (13, 2, -21)])
def test_auto_meets_tol_in_the_gaps_of_a_lognormal_tail(seed, scale, log_lam):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 0.8, (1200, 1))
    y = np.sin(X[:, 0]) + 0.3 * rng.normal(size=1200)
    T = np.linspace(X.min(), X.max(), 200)[:, None]
    exact = predictions("gaussian", np.array([scale]), X, y, np.ones(1200), log_lam, T)
    assert distance(solve(Gaussian(scale), X, y, log_lam).predict(T), exact) < 1e-6


def rounded(A, B):
    return rbf_kernel(A - 2e4, B - 2e4).round(8)


@pytest.mark.parametrize("method", ["auto", "direct", "nystrom", "blockwise"])
@pytest.mark.parametrize("kernel", [rbf_kernel, rounded])
def test_a_kernel_that_loses_digits_is_flagged(method, kernel):
    rng = np.random.default_rng(0)
    X = rng.random((300, 2))
    y, T = np.sin(5 * X[:, 0]) + 0.3 * rng.normal(size=300), rng.uniform(0.1, 0.9, (50, 2))
    exact = predictions("gaussian", np.ones(2), X, y, np.ones(300), -14, T)
    with pytest.warns(AccuracyWarning, match="kernel's own values are rounded"):
        fit = solve(kernel, X + 2e4, y, -14, method=method)
    assert 1e-6 < distance(fit.predict(T + 2e4), exact) < 5 * fit.error
    assert solve(rbf_kernel, X, y, -14, method=method).error < 1e-6


def test_an_eigendecomposition_counts_the_kernels_rounding_too():
    rng = np.random.default_rng(0)
    X, y, lam = rng.random((200, 2)), rng.normal(size=200), np.exp([-14.0])
    exact = predictions("gaussian", np.ones(2), X, y, np.ones(200), -14, X)
    basis = KernelBasis(as_kernel(rbf_kernel), X + 2e4, None)
    found = basis.predict(X + 2e4, y[:, None], basis.gains(Iterated(1), lam)).ravel()
    assert 1e-6 < distance(found, exact) < 5 * basis.error(Iterated(1), lam)
