"""`statespace`, against dense NumPy and against 120-digit arithmetic."""

import pickle

import mpmath
import numpy as np
import pytest

import solvers.statespace.chain as chain
from solvers import Gaussian, Matern, solve
from solvers.auto import peak_bytes
from solvers.kernels.brownian import Brownian
from solvers.solving import solve_quietly
from tests.solvers.test_methods import assert_close, dense, peak_of

pytestmark = pytest.mark.filterwarnings("error")
KERNELS = [Brownian(), Brownian(2.0), *(Matern(nu, 0.7) for nu in (0.5, 1.5, 2.5, 3.5, 4.5))]


def awkward(n=150):
    """Duplicates, near ties, a row at 0, a long tail, zero weights, and points on every side."""
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=n)
    x[:20], x[20:30], x[30] = x[40:60], x[60:70] * (1 + 1e-15), 0
    Y = np.column_stack([np.sin(2 * x) + rng.normal(size=n), 1e-9 * x, 0 * x])
    weights = rng.integers(0, 3, n) * rng.lognormal(size=n)
    return x[:, None], Y, weights, np.r_[x, np.linspace(0, 2 * x.max(), 200)][:, None]


def assert_path_is_dense(kernel, X, Y, weights, T):
    log_lam = [-3, -11, 40]
    fit = solve(kernel, X, Y, log_lam, weights=weights, method="statespace")
    found = pickle.loads(pickle.dumps(fit)).predict(T)
    for i, one in enumerate(log_lam):
        for j, y in enumerate(Y.T):
            assert_close(found[:, j, i], dense(kernel, X, y, one, T, weights), 1e-9)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize("rows", [slice(None), slice(45, 46), slice(45, 47), slice(35, None)])
def test_a_weighted_path_matches_a_dense_solve(kernel, rows):
    X, Y, weights, T = awkward()
    weights[[30, 45, 46]] = 1
    assert_path_is_dense(kernel, X[rows], Y[rows], weights[rows], T)


@pytest.mark.parametrize("kernel", KERNELS[1:3], ids=str)
def test_the_compiled_filter_matches_a_dense_solve(kernel, monkeypatch):
    monkeypatch.setattr(chain, "LOAD_SECONDS", 0)
    monkeypatch.delattr(chain, "_tridiagonal")
    assert_path_is_dense(kernel, *awkward())


def precise(nu, scale, x, y, weights, log_lam, T):
    p = int(nu)
    f = mpmath.factorial

    def k(a, b):
        z = abs(mpmath.mpf(a) - b) * mpmath.sqrt(2 * nu) / scale
        terms = (f(p + i) / f(i) / f(p - i) * (2 * z) ** (p - i) for i in range(p + 1))
        return mpmath.exp(-z) * f(p) / f(2 * p) * sum(terms)

    with mpmath.workdps(120):
        K = mpmath.matrix([[k(a, b) for b in x] for a in x])
        K += mpmath.diag([len(x) * mpmath.exp(log_lam) / w for w in weights])
        a = mpmath.lu_solve(K, list(y))
        return np.array([float(mpmath.fdot([k(t, b) for b in x], a)) for t in T])


def test_the_error_is_honest_far_below_rounding():
    met = 0
    for seed in range(30):
        rng, n = np.random.default_rng(seed), 12
        clusters = rng.integers(0, 3, n) + 1e-6 * rng.normal(size=n)
        x = np.sort([rng.lognormal(0, 2, n), clusters, rng.random(n) ** 8][seed % 3])
        y = np.sin(3 * x) + rng.choice([0, 0.3]) * rng.normal(size=n)
        nu, scale, log_lam = seed % 5 + 0.5, 10 ** rng.uniform(-2, 2), rng.uniform(-110, -30)
        weights = 10 ** rng.uniform(-6, 6, n)
        T = np.r_[x[0] - 0.01, 0.3 * x[1:] + 0.7 * x[:-1]]
        fit = solve_quietly(Matern(nu, scale), x, y, log_lam, weights=weights, method="statespace")
        if fit.error <= 1e-6:
            met += 1
            expected = precise(nu, scale, x, y, weights, log_lam, T)
            assert_close(fit.predict(T), expected, max(10 * fit.error, 1e-12))
    assert met >= 27


@pytest.mark.parametrize(("nu", "k", "lams"), [(0.5, 1, 1), (0.5, 4, 5), (1.5, 3, 4), (4.5, 1, 2)])
def test_memory_is_a_bound(nu, k, lams):
    x = np.random.default_rng(0).random(5000)
    problem = Matern(nu), x, np.tile(x, (k, 1)).T, np.linspace(-30, -3, lams)
    solve(*problem, method="statespace")
    peak = peak_of(*problem, method="statespace")
    assert peak <= peak_bytes(5000, 1, k=k, lams=lams, method="statespace")
    with pytest.raises(ValueError, match="statespace needs"):
        solve(*problem, method="statespace", memory=peak)


@pytest.mark.parametrize(
    ("kernel", "X", "message"),
    [
        (Gaussian(), [0, 1], "takes the Brownian kernel, or Matérn"),
        (Matern(2), [0, 1], "takes the Brownian kernel, or Matérn"),
        (Matern(1.5), [[0, 1], [1, 0]], "takes one column, and X has 2"),
        (Brownian(), [-1, 1], "x ≥ 0"),
    ],
)
def test_what_it_cannot_solve_is_refused(kernel, X, message):
    with pytest.raises(ValueError, match=message):
        solve(kernel, X, [0, 1], -3, method="statespace")


def test_auto_takes_it_for_many_rows():
    x = np.random.default_rng(0).random(20_000)
    assert solve(Matern(1.5, 0.2), x, np.sin(6 * x), -12).method == "statespace"
