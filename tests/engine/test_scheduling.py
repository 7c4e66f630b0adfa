from pathlib import Path

import pytest
import xarray as xr

from orchestrator import InputError

ESTIMATED = """
import time
from orchestrator.programs.interface import Traits

@Traits(memory=lambda gb: gb * 1e9)
def run(gb: float, seed: int):
    began = time.time()
    time.sleep(0.2)
    return {"began": began, "ended": time.time()}
"""


def test_each_cell_runs_once_even_when_its_batch_overruns(lab):
    """The cost model ignores seeds, so the slow ones end their batches early."""
    lab.write(
        "mine.py",
        """
        import time
        def run(n: int, seed: int, log: str):
            with open(log, "a") as file:
                file.write(f"{n} {seed}\\n")
            time.sleep(0.6 * (seed == 150))
            return {"y": seed}
        """,
    )
    log = Path("calls.txt").resolve()
    lab.submit({"n": [1, 2], "seed": {"count": 300}, "log": str(log)})
    expected = [f"{n} {seed}" for n in (1, 2) for seed in range(300)]
    assert sorted(log.read_text().splitlines()) == sorted(expected)


@pytest.mark.slow
def test_one_worker_and_two_give_the_same_cube(lab):
    grid = {"n": [20, 60], "d": 30, "C": [1e-5, 0.1], "seed": {"count": 3}, "n_test": 50}
    lab.study(grid, experiment="covariate_shift")
    one, two = lab.submit(client=None, workers=1, out="one.zarr"), lab.submit()
    assert (one["status"] == 1).all()
    xr.testing.assert_equal(one.drop_vars("cell_seconds"), two.drop_vars("cell_seconds"))


def test_blas_threads_are_pinned_whatever_the_environment_says(lab, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    lab.write(
        "mine.py",
        """
        import scipy.linalg, threadpoolctl
        def run():
            return {"threads": max(p["num_threads"] for p in threadpoolctl.threadpool_info())}
        """,
    )
    assert lab.submit({}, client=None, workers=1)["threads"].item() == 1


@pytest.mark.slow
def test_cells_share_a_worker_only_within_its_memory(lab):
    from distributed import Client

    lab.write("mine.py", ESTIMATED)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "set_as_default": False}
    with Client(n_workers=1, threads_per_worker=3, memory_limit="2GB", **options) as client:
        ds = lab.submit({"gb": [0.1, 1.2, 5], "seed": {"count": 4}}, client=client)
    assert ds["status"].values.tolist() == [[1] * 4, [1] * 4, [2] * 4]
    assert "needs about 5 GB" in ds["cell_error"].values[2, 0]
    large = ds.sel(gb=1.2).sortby("began")
    assert (large["began"].values[1:] >= large["ended"].values[:-1]).all()


def test_a_cell_that_fits_nowhere_is_named_before_anything_starts(lab):
    lab.write("mine.py", ESTIMATED)
    with pytest.raises(InputError, match=r"The cell gb=100000.0 seed=0 needs about 1e\+05 GB"):
        lab.submit({"gb": [1, 1e5], "seed": [0]}, client=None)
    assert not lab.cube.exists()


@pytest.mark.parametrize("more", [{}, {"sizes": {"value": [1, 2]}}], ids=["plain", "with a list"])
def test_a_spread_cell_gets_the_whole_cluster(lab, more):
    lab.write(
        "mine.py",
        """
        def run(n, sizes=(), client=None):
            return {"workers": len(client.nthreads()) if client else 0}
        """,
    )
    lab.study({"n": [1, 2, 3], **more}, spread="n >= 3")
    assert lab.submit()["workers"].values.tolist() == [0, 0, 2]
