"""Tiles that are made once: for any kernel, in either precision, and within `memory`."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import solvers.blockwise.plan as plan
import solvers.linalg.kept as kept
import solvers.nystrom.fitting as fitting
import solvers.nystrom.iterative as iterative
from solvers import Exponential, Gaussian, InnerProduct, Linear, Matern, Polynomial, solve
from solvers.blockwise.product import deal
from solvers.kernels.base import as_kernel
from solvers.linalg.products import NormalProduct, Symmetric
from solvers.linalg.routes import Route, Single

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1101, 40)) / np.sqrt(np.arange(1, 41))
X[7] = X[3] + 1e-6  # a pair whose distance cancels
Y, WEIGHTS = RNG.normal(size=(1101, 3)), RNG.exponential(size=1101)
T, R = X @ X.T / 40, cdist(X, X)


class Cosh(InnerProduct):
    def profile(self, t):
        return np.cosh(t)


def cauchy(A, B):
    return 1 / (1 + cdist(A, B, "sqeuclidean"))


KERNELS = [
    (Polynomial(5), (1 + T) ** 5),
    (Exponential(), np.exp(2 * T)),
    (Linear(), 40 * T),
    (Cosh(), np.cosh(T)),
    (Gaussian(2), np.exp(-(R**2) / 8)),
    (Gaussian(30), np.exp(-(R**2) / 1800)),
    (Matern(0.5, 2), np.exp(-R / 2)),
    (as_kernel(cauchy), 1 / (1 + R**2)),
]


def miss(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(("kernel", "K"), KERNELS, ids=lambda one: type(one).__name__)
def test_single_precision_errs_as_little_as_it_says_and_alike_kept_or_not(kernel, K):
    single = Single.of(kernel, X[:256], np.ones(256))
    route = Route(kernel, single, True, False)
    assert single.quick == (kernel.user_code is not cauchy)
    assert single.noise < 1e-6 * K.std()  # however nearly constant K is
    symmetric, store = Symmetric(route, X, True), kept.TileStore("", 1e9)
    found = symmetric.terms(Y, store, range(3))
    assert np.array_equal(found, symmetric.terms(Y, kept.TileStore("", 0), range(3)))
    centred = Y - Y.mean(axis=0)  # as a solution is, where K is nearly constant
    error = symmetric.terms(centred, store, range(3)) - K @ centred
    assert miss(found, K @ Y) < 1e-6
    assert error.std() < 10 * (single.noise + 3e-8 * single.level) * np.sqrt(len(X))
    normal, side = NormalProduct(route, X[:300], True, store), K[:, :300]
    expected = side.T @ (WEIGHTS[:, None] * (side @ Y[:300]) + Y)
    assert miss(normal.terms(X, WEIGHTS, Y[:300], Y, "rows"), expected) < 2e-6


def counting():
    def kernel(A, B):
        kernel.entries += len(A) * len(B)
        return cauchy(A, B)

    kernel.entries = 0
    return kernel


def test_one_set_of_a_users_tiles_serves_every_column_and_goes_with_the_solve(monkeypatch):
    monkeypatch.setattr(plan.BlockwisePlan, "max_rank", 32)
    made, K = {}, 1 / (1 + R**2)
    expected = K @ np.linalg.solve(K + np.diag(1101 * np.exp(-7) / WEIGHTS), Y)
    for memory in (7e6, 1.3e7, 1e8):
        kernel = counting()
        fit = solve(kernel, X, Y, [-7, -4], weights=WEIGHTS, method="blockwise", memory=memory)
        made[memory] = kernel.entries / 1101**2
        assert miss(fit.predict(X)[..., 0], expected) < 1e-6
    assert made[1e8] < 1 < made[1.3e7] < made[7e6] / 2
    assert not kept._stores


@pytest.mark.parametrize("float32", [False, True])
def test_iterative_nystrom_keeps_its_tiles(monkeypatch, float32):
    routes = iterative.routes
    monkeypatch.setattr(iterative, "seconds", lambda *_: 0)
    monkeypatch.setattr(fitting, "fit_path", None)  # so there is nothing to fall back on
    monkeypatch.setattr(iterative, "routes", lambda *given: [routes(*given)[2 * float32]])
    rows, kernel = RNG.normal(size=(9000, 40)) / np.arange(1, 41), counting()
    y = np.sin(rows[:, 0]) + RNG.normal(size=9000)
    fit = solve(kernel, rows, y, -8, centers=rows[:200])
    assert kernel.entries < (6 if float32 else 3) * 9000 * 200
    side = cauchy(rows, rows[:200])
    c = np.linalg.solve(side.T @ side + 9000 * np.exp(-8) * side[:200], side.T @ y)
    assert miss(fit.predict(rows), side @ c) < 1e-6


def test_only_a_lost_workers_panels_change_hands():
    before = deal(60, "abc", {})
    after = deal(60, "ac", before)
    again = deal(60, "acd", after)
    for hands in (before, after, again):
        assert sorted(p for own in hands.values() for p in own) == list(range(60))
        assert np.ptp([sum(p + 1 for p in own) for own in hands.values()]) <= 60
    assert all(set(before[worker]) <= set(after[worker]) for worker in "ac")
    moved = [p for worker in "ac" for p in again[worker] if p not in after[worker]]
    assert sum(moved) <= 60


@pytest.mark.parametrize("rank", [0, 1, 60, 95])
def test_a_kernel_of_any_low_rank_is_costed_and_solved(rank):
    rows, y = RNG.normal(size=(400, 95)) * (np.arange(95) < rank), RNG.normal(size=400)
    K = rows @ rows.T
    found = solve(Linear(), rows, y, -3, method="blockwise").predict(rows)
    expected = K @ np.linalg.solve(K + 400 * np.exp(-3) * np.eye(400), y)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_single_precision_that_overflows_past_its_sample_gives_way_to_double(monkeypatch):
    class Overflowing(Cosh):
        def float32_tiles(self, A, B):
            made = super().float32_tiles(A, B)
            return made if len(A) < 300 else lambda *where: made(*where) * 1e60

    routes = plan.routes
    monkeypatch.setattr(plan, "LARGE", 0)
    monkeypatch.setattr(plan, "routes", lambda *given: [routes(*given)[2]])
    found = solve(Overflowing(), X, Y, -6, method="blockwise").predict(X)
    K = np.cosh(T)
    assert miss(found, K @ np.linalg.solve(K + 1101 * np.exp(-6) * np.eye(1101), Y)) < 1e-6


@pytest.mark.parametrize(
    ("n", "memory", "options"),
    [(4000, 8e7, {"method": "blockwise"}), (30_000, 1.2e8, {"rank": 512})],
)
def test_tiles_fill_most_of_memory_and_no_more(monkeypatch, n, memory, options):
    monkeypatch.setattr(iterative, "seconds", lambda *_: 0)
    monkeypatch.setattr(iterative, "routes", lambda kernel, *_: [Route(kernel, None, True, False)])
    rows, y = RNG.normal(size=(n, 60)), RNG.normal(size=n)
    tracemalloc.start()
    try:
        solve(Matern(0.5, 9), rows, y, -4, tol=1e-3, memory=memory, **options)
        assert 0.6 * memory < tracemalloc.get_traced_memory()[1] < memory
    finally:
        tracemalloc.stop()
