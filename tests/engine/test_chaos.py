"""kill -9 at random, while a cube grows and is redone: no cell is ever lost or wrong.

CHAOS_KILLS=1000 runs the long version. To make a kill cheap, each driver is forked from a process
that has done its imports, and they all use one cluster. Only the share CHAOS_ON_CLUSTER of the
drivers do so: the others compute their own cells, with the same planner, lease and writer.
"""

import multiprocessing
import os
import random
import signal
import threading
import time
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr

import orchestrator
from orchestrator.engine.driver import stored_at
from orchestrator.locations import locate
from tests.cube.s3_server import use_settings
from tests.cube.serial import submit_serially

KILLS = int(os.environ.get("CHAOS_KILLS", "16"))
SEED = int(os.environ.get("CHAOS_SEED", "0"))
ON_CLUSTER = float(os.environ.get("CHAOS_ON_CLUSTER", "0.15"))
KILLS_A_CUBE = 25
CODE = """
import time

def run(n: int, seed: int):
    time.sleep(0.001)
    y = {version} * 1e6 + 1000 * n + seed
    return {{"y": y, f"only{{n % 3}}": -y, "vector": [y] * (2 + n)}}
"""
PRELOADED = [
    __name__,
    "distributed",
    "orchestrator.api",
    "orchestrator.engine.clusters.choice",
    "orchestrator.submission",
    "orchestrator.engine.scheduling.dispatch",
    "s3fs",
    "zarr.codecs",
]


def drive(folder, cube, settings, address, redo, writes, seconds):
    """A submit, which is killed at some write to the cube, or at some time after its first."""
    from distributed import Client

    from orchestrator.cube import layout

    os.chdir(folder)
    os.dup2(os.open("driver.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    layout.CHUNK_CELLS = 64
    timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGKILL])
    timer.daemon = True

    turn = threading.Lock()

    def counted(write):
        def counted_write(first, target, *others):
            nonlocal writes
            if "heartbeat" not in str(target):
                with turn:
                    if timer.ident is None:
                        timer.start()
                    if (writes := writes - 1) < 0:
                        signal.raise_signal(signal.SIGKILL)
            return write(first, target, *others)

        return counted_write

    if settings is None:
        os.replace = counted(os.replace)
    else:
        from orchestrator.cube.s3 import Server

        use_settings(settings)
        Server.put_if, Server.delete = counted(Server.put_if), counted(Server.delete)
    if address is None:
        submit_serially("study.yaml", cube, 30, redo=redo)
        return
    with Client(address, set_as_default=False) as client:
        orchestrator.submit("study.yaml", client=client, out=cube, redo=redo, report=False)


def versions_in(ds):
    """Which version of the code made each cell that has a result, all of whose outputs agree."""
    assert not np.any(ds["status"].values == 2), set(ds["cell_error"].values.ravel())
    found, values = {}, {name: array.values for name, array in ds.variables.items()}
    for i, j in np.argwhere(np.isin(values["status"], [1, 4])):
        n, seed, y = values["n"][i], values["seed"][j], values["y"][i, j]
        assert y % 1e6 == 1000 * n + seed
        assert values[f"only{n % 3}"][i, j] == -y
        assert [v for v in values["vector"][i, j].tolist() if v == v] == [y] * (2 + n)
        found[n, seed] = int(y // 1e6), int(values["status"][i, j])
    return found


def check(cube, before):
    """The results now, none of which may be missing or older than it was."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*outdated results")
        ds = orchestrator.open_cube(cube)
    assert "damage" not in ds.attrs
    now = versions_in(ds)
    assert all(cell in now and now[cell][0] >= version for cell, (version, _) in before.items())
    assert len({version for version, status in now.values() if status == 1}) <= 1
    plain = xr.load_dataset(str(cube), engine="zarr")  # which trusts only cells that are done
    plain["status"] = plain["status"].where(plain["status"] != 4, 0)
    assert versions_in(plain).items() <= now.items()
    return now


def kill_a_worker_or_a_cell(client, chance):
    """One of this test's own cluster. A worker is slow to replace, so that is rare."""
    with suppress(psutil.Error, IndexError, TypeError):
        worker = psutil.Process(chance.choice([n.pid for n in client.cluster.workers.values()]))
        is_worker = chance.random() < 0.1
        (worker if is_worker else chance.choice(worker.children())).kill()
        return "worker" if is_worker else "cell"
    return "none"


@pytest.fixture
def client():
    from distributed import Client

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with Client(n_workers=2, threads_per_worker=1, set_as_default=False, **options) as client:
        yield client


@pytest.mark.parametrize(
    "place",
    [
        pytest.param("disk", marks=pytest.mark.slow),
        pytest.param("bucket", marks=pytest.mark.bucket),
    ],
)
def test_chaos(lab, client, request, place):
    s3 = request.getfixturevalue("s3") if place == "bucket" else None
    folder = s3.new_bucket() if s3 else "results"
    mean_writes, slowness = (40, 20) if s3 else (20, 1)
    forking = multiprocessing.get_context("forkserver")
    forking.set_forkserver_preload(PRELOADED)
    chance, kills = random.Random(SEED), Counter()

    def killed():
        return kills.total() - kills["none"]

    def submit(redo, on_cluster, writes=10**9, seconds=600, others=False):
        arguments = (
            Path.cwd(),
            lab.cube,
            s3 and s3.settings,
            client.scheduler.address if on_cluster else None,
            redo,
            writes,
            seconds,
        )
        driver = forking.Process(target=drive, args=arguments)
        driver.start()
        try:
            if others:
                lab.wait_for(
                    lambda: driver.exitcode is not None or any(client.processing().values())
                )
                time.sleep(chance.uniform(0, 0.5))
                if driver.exitcode is None:
                    kills[kill_a_worker_or_a_cell(client, chance)] += 1
            driver.join(300)
            assert driver.exitcode in (0, -signal.SIGKILL), Path("driver.log").read_text()
        finally:
            driver.kill()
        kills[("driver" if on_cluster else "serial driver") if driver.exitcode else "none"] += 1

    while killed() < KILLS:
        sizes, seeds, version, results = [], 20, 0, {}
        lab.cube = locate(f"{folder}/study{killed()}.zarr")
        until = min(KILLS, killed() + KILLS_A_CUBE)
        while killed() < until:
            if not sizes or chance.random() < 0.4:
                sizes, seeds = sorted({*sizes, chance.randrange(300)}), seeds + chance.randrange(3)
            version += bool(results) and chance.random() < 0.25
            lab.write("mine.py", CODE.format(version=version))
            lab.study({"n": sizes, "seed": {"count": seeds}})
            redo = "true" if any(v < version and s == 1 for v, s in results.values()) else None
            on_cluster = chance.random() < ON_CLUSTER
            if chance.random() < (0.5 if on_cluster else 0.85):
                submit(redo, on_cluster, writes=int(chance.expovariate(1 / mean_writes)))
            else:
                seconds = chance.uniform(0, 2 if on_cluster else 0.1 * slowness)
                submit(redo, on_cluster, seconds=seconds, others=on_cluster)
            results = check(lab.cube, results) if results or stored_at(lab.cube) else {}
        submit("true" if any(v < version and s == 1 for v, s in results.values()) else None, True)
        expected = {(n, seed): (version, 1) for n in sizes for seed in range(seeds)}
        assert check(lab.cube, results) == expected
        print(f"Kills: {dict(kills)}", flush=True)
