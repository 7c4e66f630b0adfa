"""The compiled loops, against scikit-learn's dense kernels."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.gaussian_process import kernels as peer
from threadpoolctl import threadpool_limits

import solvers.linalg.compiling as compiling
import solvers.nystrom.fitting as fitting
import solvers.nystrom.iterative as iterative
from solvers import Gaussian, Matern, solve
from solvers.linalg.compiled_kernel import CompiledKernel, fastest
from solvers.linalg.kept import TileStore
from solvers.linalg.products import NormalProduct, Symmetric, product, side
from solvers.linalg.routes import Route

RNG = np.random.default_rng(0)
X = 1e6 + RNG.normal(size=(1101, 3))  # fills no whole number of tiles, nor of strips
V, WEIGHTS = RNG.normal(size=(1101, 2)), RNG.exponential(size=1101)
KERNEL, K = CompiledKernel(Matern(1.5, 2.0)), peer.Matern(2.0, nu=1.5)(X)


def assert_close(found, expected, tol):
    assert found.shape == expected.shape
    assert np.linalg.norm(found - expected) <= tol * np.linalg.norm(expected)


@pytest.fixture
def always_compiled(monkeypatch):
    monkeypatch.setattr(compiling, "LOAD_SECONDS", 0)


@pytest.mark.parametrize(("nu", "scale"), [(0.5, 2.0), (3.5, [0.5, 4, 64]), (np.inf, 2.0)])
def test_entries_are_exact_to_rounding_at_any_distance(nu, scale):
    A = np.vstack([X[:5], X[5:10] + 1e-7, X[:50] + np.geomspace(1e-3, 1e9, 50)[:, None]])
    kernel = CompiledKernel(Gaussian(scale) if nu == np.inf else Matern(nu, scale))
    expected = peer.Matern(scale, nu=nu)(A, X)
    np.testing.assert_allclose(kernel(A, X), expected, rtol=0, atol=1e-15)
    kernel.tiles(A, X)(slice(3, 8), slice(7, 300), part := np.empty((5, 400))[:, :293])
    np.testing.assert_allclose(part, expected[3:8, 7:300], rtol=0, atol=1e-15)


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize(("float32", "tol"), [(False, 1e-14), (True, 2e-6)])
def test_each_product_matches_the_dense_one(k, float32, tol):
    route, v, panels = Route(KERNEL, None, True, True), V[:, :k], range(1101 // side(float32) + 1)
    symmetric, store = Symmetric(route, X, float32), TileStore("", 3.2e6)  # room for about half
    halves = [symmetric.terms(1e-50 * v, store, panels[start::2]) for start in (0, 1)]
    assert_close(1e50 * sum(halves), K @ v, tol)
    part = K[:, :600]
    found = NormalProduct(route, X[:600], float32, TileStore("", 0)).terms(X, WEIGHTS, v[:600], v)
    assert_close(found, part.T @ (WEIGHTS[:, None] * (part @ v[:600]) + v), tol)
    assert_close(product(KERNEL, X[:7], X, v), K[:7] @ v, 1e-14)


def test_a_compiled_solve_on_threads_is_right_and_pickles_the_plain_kernel(always_compiled):
    rows = RNG.normal(size=(2101, 3))
    y, dense = np.sin(rows[:, 0]) + RNG.normal(size=2101), peer.Matern(2.0, nu=1.5)(rows)
    expected = dense @ np.linalg.solve(dense + 2101 * np.exp(-8) * np.eye(2101), y)
    with threadpool_limits(2):
        fit = solve(KERNEL.kernel, rows, y, -8, method="blockwise", tol=1e-10, memory=7e7)
        assert_close(fit.predict(rows), expected, 3e-10)
    assert b"Compiled" not in pickle.dumps(fit)


def test_only_a_large_task_on_a_built_in_kernel_is_compiled():
    class Wider(Gaussian):
        def profile(self, u):
            return np.exp(u / 2)

    assert isinstance(fastest(Gaussian(), 10, 1e10), CompiledKernel)
    for kernel, d in [(Wider(), 10), (Matern(2.2), 10), (Gaussian(), 500)]:
        assert fastest(kernel, d, 1e10) is kernel
    small = (
        "import sys, numpy, solvers; X = numpy.random.rand(300, 3); "
        "solvers.solve(solvers.Matern(), X, X, -5, method='blockwise').predict(X); "
        "sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", small], check=True)


@pytest.mark.parametrize(
    ("kernel", "log_lam", "k"), [(Matern(1.5, 2.0), [-9], 1), (Gaussian(1.2), [-15, -7], 2)]
)
def test_iterative_nystrom_matches_a_dense_least_squares(monkeypatch, kernel, log_lam, k):
    monkeypatch.setattr(compiling, "LOAD_SECONDS", 0 if k == 1 else np.inf)
    monkeypatch.setattr(iterative, "seconds", lambda *_: 0)
    monkeypatch.setattr(fitting, "fit_path", None)  # so there is nothing to fall back on
    rng = np.random.default_rng(1)
    rows = rng.standard_t(4, (5000, 3))
    Y, w = np.sin(rows[:, :k]) + rng.normal(size=(5000, k)), rng.lognormal(0, 2, 5000)
    w[::5] = 0
    fit = solve(kernel, rows, Y, log_lam, weights=w, rank=200, tol=1e-7)
    dense = peer.Matern(kernel.length_scale, nu=getattr(kernel, "nu", np.inf))
    side, root = dense(rows, fit.centers), np.linalg.cholesky(dense(fit.centers)).T
    for i, shift in enumerate(5000 * np.exp(log_lam)):
        A = np.vstack([np.sqrt(w)[:, None] * side, np.sqrt(shift) * root])
        c = np.linalg.lstsq(A, np.vstack([np.sqrt(w)[:, None] * Y, np.zeros((200, k))]))[0]
        assert_close(fit.predict(rows)[..., i], side @ c, 3 * fit.error[i])
    assert fit.error.max() <= 1e-7
