"""Identities that every method obeys, against dense NumPy."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_info, threadpool_limits

from solvers import AccuracyWarning, Exponential, Gaussian, Matern, Polynomial, solve
from solvers.auto import peak_bytes

pytestmark = pytest.mark.filterwarnings("error")
ON_ANY_KERNEL = ["direct", "nystrom", "blockwise"]
every_method = pytest.mark.parametrize("method", ["auto", *ON_ANY_KERNEL, "mercer"])
any_kernel_method = pytest.mark.parametrize("method", ON_ANY_KERNEL)


def laplacian(A, B):
    return np.exp(-cdist(A, B, "cityblock"))


def gaussian(A, B):
    return np.exp(-cdist(A, B, "sqeuclidean") / 2)


def dense(kernel, X, y, log_lam, T, weights=None):
    root = np.ones(len(X)) if weights is None else np.sqrt(np.asarray(weights, float))
    A = kernel(X, X) * root * root[:, None] + len(X) * np.exp(log_lam) * np.eye(len(X))
    return kernel(T, X) * root @ np.linalg.solve(A, (root * y.T).T)


def sample(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 3, (n, d))
    return X, np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=n), rng.uniform(0.1, 2.9, (40, d))


def assert_close(found, expected, tol=3e-6):
    assert found.shape == expected.shape
    assert np.linalg.norm(found - expected) <= tol * np.linalg.norm(expected)


@any_kernel_method
@pytest.mark.parametrize(
    "kernel", [Gaussian(), Matern(0.5), Matern(2.2), Polynomial(4), Exponential(), laplacian]
)
def test_each_kernel_matches_a_dense_solve(method, kernel):
    X, y, T = sample(300, 3)
    weights = np.random.default_rng(1).exponential(size=300)
    fit = solve(kernel, X, y, -7, weights=weights, method=method)
    assert fit.method == method
    assert_close(fit.predict(T), dense(kernel, X, y, -7, T, weights))


def awkward_data():
    X, y, T = sample(150, 2)
    rng = np.random.default_rng(2)
    spread = 10 ** rng.uniform(-6, 6, 150)
    return {
        "duplicate rows": (np.tile(X[:50], (3, 1)), y, T, None),
        "one row repeated": (np.ones((150, 2)), y, T, None),
        "zero weights": (X, y, T, rng.integers(0, 3, 150)),
        "one weight": (X, y, T, np.arange(150) == 7),
        "weights around 1": (X, y, T, spread),
        "weights below 1": (X, y, T, spread / 1e6),
        "float32": (X.astype("f4"), y.astype("f4"), T.astype("f4"), np.ones(150, "f4")),
        "integers": (X.round().astype("u1"), (9 * y).astype("i1"), T.round().astype(int), None),
        "offset": (X + 1e6, y, T + 1e6, None),
        "constant column": (X * [1, 0] + 5, y, T * [1, 0] + 5, None),
        "noise-free": (X[:, :1], np.sin(X[:, 0]), T[:, :1], None),
        "zero response": (X, 0 * y, T, None),
        "n = 1": (X[:1], y[:1], T, None),
        "column-major": (np.asfortranarray(X)[::-1], y, np.asfortranarray(T), None),
    }


@every_method
@pytest.mark.parametrize("case", awkward_data())
def test_awkward_data(method, case):
    X, y, T, weights = awkward_data()[case]
    fit = solve(Gaussian(), X, y, -7, weights=weights, method=method)
    assert_close(fit.predict(T), dense(gaussian, X, y, -7, T, weights))


@every_method
def test_a_length_scale_for_each_column_equals_rescaled_columns(method):
    X, y, T = sample(150, 2)
    scales = [0.01, 300]
    fit = solve(Gaussian(scales), X * scales, y, -9, method=method)
    assert_close(fit.predict(T * scales), dense(gaussian, X, y, -9, T))


@every_method
def test_a_zero_weight_equals_a_dropped_row(method):
    X, y, T = sample(90, 2)
    X[:30], y[:30] = 1e9, 1e30
    fit = solve(Gaussian(), X, y, -6, weights=np.arange(90) >= 30, method=method)
    assert_close(fit.predict(T), dense(gaussian, X[30:], y[30:], -6 + np.log(90 / 60), T))


@every_method
@pytest.mark.parametrize("count", [2, 14])
def test_a_path_of_many_responses_equals_its_single_solves(method, count):
    X, y, T = sample(130, 2)
    Y = np.column_stack([y, 1e-9 * X[:, 1], 0 * y])
    log_lam = np.random.default_rng(0).permutation(np.linspace(-12, 3, count))
    fit = solve(Gaussian(), X, Y, log_lam, method=method)
    found = pickle.loads(pickle.dumps(fit)).predict(T)
    assert (found.shape, fit.error.shape) == ((40, 3, count), (count,))
    for i, one in enumerate(log_lam):
        for j in range(3):
            assert_close(found[:, j, i], dense(gaussian, X, Y[:, j], one, T))


@any_kernel_method
def test_the_identity_as_y_gives_the_smoother(method):
    X, _, T = sample(270, 30)
    fit = solve(Polynomial(), X, np.eye(270), -9, method=method)
    assert_close(fit.predict(T), dense(Polynomial(), X, np.eye(270), -9, T))


@every_method
def test_a_fit_owns_its_data_and_predicts_any_number_of_rows(method):
    X, y, _ = sample(30, 1)
    T = np.linspace(0.5, 2.5, 5000)
    expected = dense(gaussian, X, y, -5, T[:, None])
    fit = solve(Gaussian(), X[:, 0], y, -5, method=method)
    X[:], y[:] = 0, 0
    assert_close(fit.predict(T), expected)
    assert fit.predict(T[:0]).shape == (0,)
    assert isinstance(fit.error, float)


@any_kernel_method
def test_many_tiles_on_several_threads(method):
    X, y, T = sample(2100, 3)
    with threadpool_limits(3):
        before = threadpool_info()
        found = solve(Gaussian(), X, y, [-7, -5], method=method, tol=1e-9).predict(T)
        assert threadpool_info() == before
    assert_close(found[:, 0], dense(gaussian, X, y, -7, T), 1e-8)


def test_blockwise_iterates_to_the_tolerance_when_the_preconditioner_is_small():
    X, y, T = sample(2100, 6)
    fit = solve(Gaussian(), X, y, -8, method="blockwise", tol=1e-10, memory=8e6)
    assert_close(fit.predict(T), dense(gaussian, X, y, -8, T), 3e-10)


@pytest.mark.parametrize("n", [400, 9000])  # whitened as the rows pass, and afterwards
def test_nystrom_on_given_centres_matches_scikit_learn(n):
    X, y, T = sample(n, 6)
    weights = np.random.default_rng(1).exponential(size=n)
    features = Nystroem(gamma=0.5, n_components=120, random_state=0).fit(X)
    ridge = Ridge(n * 1e-5, fit_intercept=False).fit(features.transform(X), y, weights)
    twice = np.tile(features.components_, (2, 1))
    fit = solve(Gaussian(), X, y, np.log(1e-5), weights=weights, centers=twice)
    assert fit.centers.shape == (120, 6)
    assert_close(fit.predict(T), ridge.predict(features.transform(T)), 1e-9)


@pytest.mark.parametrize("centers", [None, "uniform"])
def test_full_rank_nystrom_equals_direct(centers):
    X, y, T = sample(200, 2)
    fit = solve(Gaussian(), X, y, -9, rank=500, centers=centers)
    assert_close(fit.predict(T), dense(gaussian, X, y, -9, T))


def test_pivoting_finds_the_small_cluster_that_uniform_centres_miss():
    X, y, _ = sample(2000, 1)
    X[:3] = 50
    pivoted, uniform = (
        solve(Gaussian(), X, y, -3, rank=8, centers=centers, tol=0.1).centers
        for centers in (None, "uniform")
    )
    assert pivoted.max() == 50 > uniform.max()


def test_the_seed_alone_decides_the_centres():
    X, y, _ = sample(500, 4)
    first, again, other = (solve(Gaussian(), X, y, -5, rank=20, seed=s).centers for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_nystrom_grows_to_reach_outliers_beyond_its_pool():
    X, y, _ = sample(30_000, 1)
    X[:6, 0], y[:6] = np.arange(1, 7) * 100, 1
    fit = solve(Gaussian(), X, y, -12, method="nystrom")
    assert_close(fit.predict(X[:6]), np.full(6, 1 / (1 + 30_000 * np.exp(-12))))


def test_nystrom_says_so_when_memory_stops_it_short():
    X, y, T = sample(1500, 4)
    with pytest.warns(AccuracyWarning, match="more memory"):
        fit = solve(Matern(0.5), X, y, -7, method="nystrom", memory=2e7)
    expected = dense(Matern(0.5), X, y, -7, T)
    assert 1e-3 < np.linalg.norm(fit.predict(T) - expected) / np.linalg.norm(expected) < fit.error


def peak_of(*args, **options):
    tracemalloc.start()
    try:
        solve(*args, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("method", "n", "k", "lams", "memory"),
    [
        ("direct", 1300, 1, 1, 24e6),
        ("direct", 700, 5, 12, 16e6),
        ("nystrom", 4000, 3, 12, 20e6),
        ("blockwise", 1500, 8, 5, 8e6),
    ],
)
def test_memory_is_a_bound(method, n, k, lams, memory):
    X, y, _ = sample(n, 2)
    Y, log_lam = np.tile(y, (k, 1)).T, np.linspace(-7, -3, lams)
    peak = peak_of(Gaussian(0.6), X, Y, log_lam, method=method, memory=memory)
    assert peak <= peak_bytes(n, 2, k=k, lams=lams, method=method, memory=memory) <= memory


def test_nystrom_streams_a_memory_map(tmp_path):
    X, y, _ = sample(200_000, 10)
    np.save(tmp_path / "X.npy", X.astype("f4"))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert peak_of(Gaussian(3), mapped, y, -5, rank=20) < mapped.nbytes / 3
