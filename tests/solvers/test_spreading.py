"""One solve over real Dask worker processes."""

import gc
import os
import signal
import time
from importlib import import_module

import numpy as np
import pytest
from distributed import Client, LocalCluster

import solvers.nystrom.iterative as iterative
from solvers import Gaussian, solve
from solvers.blockwise.factor import LocalFactor, SpreadFactor
from solvers.blockwise.plan import BlockwisePlan
from solvers.blockwise.product import TiledProduct
from solvers.linalg.kept import Keeper, store
from solvers.linalg.pivoting import PivotedCholesky
from solvers.linalg.routes import Route
from solvers.parallel.spreading import Workers

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
X = RNG.random((1200, 3))
Y, WEIGHTS = np.sin(5 * X[:, :2]), RNG.integers(0, 3, 1200)
SOLVES = [{"method": "nystrom"}, {"rank": 40}, {"method": "blockwise", "memory": 6e6}]


@pytest.fixture(scope="module")
def client():
    """Its own cluster, since two tests each kill a worker that Dask may not replace."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=3, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def predictions(kernel, **options):
    return solve(kernel, X, Y, [-7, -4], weights=WEIGHTS, tol=1e-8, **options).predict(X[:50])


def on_workers(action):
    """The Gaussian kernel, which first calls `action` when it runs outside this process."""
    driver = os.getpid()

    def kernel(A, B):
        if os.getpid() != driver:
            action()
        return Gaussian()(A, B)

    return kernel


@pytest.mark.parametrize("options", SOLVES, ids=str)
def test_every_worker_takes_part_and_the_answer_is_the_same(client, options, tmp_path):
    kernel = on_workers(lambda: (tmp_path / str(os.getpid())).touch())
    spread = predictions(kernel, client=client, **options)
    np.testing.assert_allclose(spread, predictions(Gaussian(), **options), atol=1e-7)
    assert len(list(tmp_path.iterdir())) == 3


def test_a_kernel_from_a_file_that_the_workers_cannot_import(client, tmp_path, monkeypatch):
    source = "from solvers import Gaussian\nWIDE = Gaussian(2)\ndef k(A, B): return WIDE(A, B)"
    (tmp_path / "only_here.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    spread = predictions(import_module("only_here").k, client=client, rank=20)
    np.testing.assert_allclose(spread, predictions(Gaussian(2), rank=20), atol=1e-7)


def test_a_kernel_class_that_the_workers_cannot_import(client, tmp_path, monkeypatch):
    source = "import numpy, solvers\nclass K(solvers.Radial): profile = lambda _, u: numpy.exp(u)"
    (tmp_path / "class_only_here.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    spread = predictions(import_module("class_only_here").K().stretched(2), client=client, rank=20)
    np.testing.assert_allclose(spread, predictions(Gaussian(2), rank=20), atol=1e-7)


def test_iterative_nystrom_is_the_same_on_workers(client, monkeypatch):
    expected = predictions(Gaussian(0.3), rank=60)
    monkeypatch.setattr("solvers.nystrom.iterative.seconds", lambda *_: 0)
    monkeypatch.setattr("solvers.nystrom.fitting.fit_path", None)  # nothing to fall back on
    spread = predictions(Gaussian(0.3), client=client, rank=60)
    np.testing.assert_allclose(spread, expected, atol=1e-7)


def test_a_kernels_own_error_reaches_the_caller(client):
    with pytest.raises(ZeroDivisionError):
        predictions(on_workers(lambda: 1 / 0), client=client, rank=40)


def test_the_workers_hold_the_preconditioner_and_remake_it_if_it_is_lost(client):
    def held(empty=False):
        factors = [one for one in gc.get_objects() if type(one) is LocalFactor]
        shapes = [factor.parts[0].values.shape for factor in factors]
        for factor in factors if empty else ():
            factor.rank = 0
        return shapes

    factor = SpreadFactor(Workers(client), Gaussian(0.3), X, np.ones(1200), 60)
    cholesky = PivotedCholesky(Gaussian(0.3), X, np.ones(1200), factor, np.random.default_rng(0))
    while cholesky.grow():
        pass
    assert not held()
    assert all((60, 400) in shapes for shapes in client.run(held, empty=True).values())
    pivots = X[cholesky.pivots]
    side = Gaussian(0.3)(X, pivots)
    expected = side @ np.linalg.solve(Gaussian(0.3)(pivots, pivots), side.T @ Y)
    np.testing.assert_allclose(factor.times(factor.project(Y)), expected, atol=1e-8)


@pytest.mark.parametrize("options", SOLVES[1:], ids=str)
def test_a_solve_survives_losing_a_worker(client, options, tmp_path):
    def die_once():
        try:
            (tmp_path / "died").touch(exist_ok=False)
        except FileExistsError:
            return
        os._exit(1)

    spread = predictions(on_workers(die_once), client=client, **options)
    assert (tmp_path / "died").exists()
    np.testing.assert_allclose(spread, predictions(Gaussian(), **options), atol=1e-7)


@pytest.mark.parametrize("options", [{"method": "blockwise"}, {"rank": 200}], ids=str)
def test_the_workers_room_for_tiles_adds_up_and_is_given_back(options, tmp_path, monkeypatch):
    def kernel(A, B):
        with (tmp_path / str(os.getpid())).open("a") as log:
            log.write(f"{len(A) * len(B)}\n")
        return Gaussian(0.3)(A, B)

    def held():
        from solvers.linalg.kept import _stores

        gc.collect()
        return len(_stores)

    entries = 1200 * (1200 + 256) / 2 if "method" in options else 1200 * 200
    for owner, name in [(BlockwisePlan, "room"), (iterative, "_room")]:
        monkeypatch.setattr(owner, name, lambda *_: 0.65 * 8 * entries)
    monkeypatch.setattr(BlockwisePlan, "max_rank", 32)
    monkeypatch.setattr(iterative, "seconds", lambda *_: 0)
    monkeypatch.setattr(iterative, "_routes", lambda p: [Route(p.kernel, None, True, False)])
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **local) as cluster, Client(cluster) as client:
        fit = solve(kernel, X, Y, -6, client=client, **options)
        logs = [path for path in tmp_path.iterdir() if path.name != str(os.getpid())]
        made = sum(int(line) for path in logs for line in path.read_text().split())
        assert made < (1.2 if "method" in options else 3.5) * entries, made / entries
        expected = solve(Gaussian(0.3), X, Y, -6, **options).predict(X)
        np.testing.assert_allclose(fit.predict(X), expected, atol=1e-5)
        deadline = time.monotonic() + 30
        while any(client.run(held).values()):
            assert time.monotonic() < deadline
            time.sleep(0.1)


def test_tiles_leave_room_in_a_worker_that_is_smaller_than_memory():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 1e9}
    with LocalCluster(n_workers=1, **local) as cluster, Client(cluster) as client:
        keeper = Keeper(client, 4e9, 1e8)
        [room] = client.run(lambda name: store(name)._room, keeper.name()).values()
    assert 1e8 < room < 4e8


def test_a_worker_that_dies_with_its_tiles_between_passes_is_made_up_for(monkeypatch):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    expected, multiply, passes = predictions(Gaussian(0.3)), TiledProduct.__call__, []

    def losing_one(*arguments):
        passes.append(multiply(*arguments))
        if len(passes) == 3:
            os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        return passes[-1]

    monkeypatch.setattr(TiledProduct, "__call__", losing_one)
    monkeypatch.setattr(BlockwisePlan, "max_rank", 64)
    with LocalCluster(n_workers=2, **local) as cluster, Client(cluster) as client:
        found = predictions(Gaussian(0.3), method="blockwise", client=client)
    assert len(passes) > 4
    np.testing.assert_allclose(found, expected, atol=1e-7)
