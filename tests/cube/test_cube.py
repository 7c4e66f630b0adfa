import json
import math
import shutil
import socket
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import orchestrator
from orchestrator import InputError, RunError
from orchestrator.cube.exporting import export
from orchestrator.cube.layout import CHUNK_CELLS, chunk_shape
from orchestrator.cube.lease import Lease
from orchestrator.cube.summary import cause_of

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.fixture
def released(lab):
    """A cube as format 1 wrote it, with its study. It is never regenerated."""
    shutil.copytree(FORMAT_1, ".", dirs_exist_ok=True)
    shutil.copytree("stored.zarr", lab.cube)
    return lab


def expected(ds):
    draw = np.vectorize(lambda seed, n: orchestrator.stream(seed, n).random())
    risk = xr.apply_ufunc(draw, ds["seed"], ds["n"]) + ds["m"] * ds["d"] * (ds["kind"] == "=b")
    return risk.transpose(*ds["status"].dims).where(ds["status"] == 1)


def test_a_cube_of_format_1_opens_whole(released):
    Path("stored.py").unlink()
    ds = orchestrator.open_cube(released.cube)
    assert ds["status"].sel(kind="=b").values.tolist() == [[1, 1], [1, 2], [1, 3]]
    assert ds["cell_error"].sel(kind="a", n=20, seed=1).item().startswith("ValueError: unlucky")
    assert (ds["d"].values.tolist(), ds["noise"].item(), ds["exact"].item()) == (
        [1, 2, 3],
        0.5,
        True,
    )
    assert [run["id"] for run in ds.attrs["runs"]] == [1, 2]
    xr.testing.assert_equal(ds["risk"], expected(ds))


def test_a_cube_of_format_1_extends(released):
    before = orchestrator.open_cube(released.cube)
    ds = released.submit(spec="stored.yaml", out=released.cube, overrides={"seed": range(3)})
    assert (ds["cell_run"] == 3).sum() == 4
    xr.testing.assert_equal(ds["risk"], expected(ds))
    xr.testing.assert_equal(ds.sel(seed=[0, 1]), before)


@pytest.mark.parametrize("consolidated", [None, False])
def test_plain_xarray_opens_a_cube_without_a_warning(released, consolidated):
    released.submit(spec="stored.yaml", out=released.cube, overrides={"seed": range(3)})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        plain = xr.open_zarr(released.cube, consolidated=consolidated).load()
    ours = orchestrator.open_cube(released.cube)
    assert (plain["status"].dtype, plain["seed"].values.tolist()) == (np.int8, [0, 1, 2])
    assert (set(plain.coords), set(plain)) == (set(ours.coords), set(ours))
    cell = {"kind": "=b", "n": 30, "seed": 0}
    assert plain["risk"].sel(cell).item() == ours["risk"].sel(cell).item()


def test_unknown_fields_are_ignored_and_a_newer_format_is_refused(released):
    root = released.cube / "zarr.json"
    document = json.loads(root.read_text())
    document["attributes"]["from_the_future"] = 1
    root.write_text(json.dumps(document))
    assert orchestrator.open_cube(released.cube)["risk"].count() == 8
    document["attributes"]["format_version"] = 4
    root.write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"format 4.*Upgrade"):
        orchestrator.open_cube(released.cube)


def test_a_table_has_every_digit_and_keeps_text_as_text(released):
    export(released.cube, Path("tidy.csv"))
    table, ds = (
        pd.read_csv("tidy.csv"),
        orchestrator.open_cube("stored.zarr"),
    )
    assert table["status"].value_counts().to_dict() == {"done": 8, "failed": 2}
    assert set(table["kind"]) == {"a", "'=b"}
    for row in table[table["status"] == "done"].itertuples():
        cell = ds.sel(n=row.n, seed=row.seed, kind=row.kind.lstrip("'"))
        assert (row.risk, row.m) == (cell["risk"].item(), cell["m"].item())


def test_an_exported_cube_is_sorted_and_overwrites_nothing(released):
    export(released.cube, Path("sorted.zarr"))
    assert xr.open_zarr("sorted.zarr")["n"].values.tolist() == [10, 20, 30]
    copy, original = map(orchestrator.open_cube, ["sorted.zarr", released.cube])
    xr.testing.assert_identical(copy, original.assign_attrs(format_version=3))
    for target in ("sorted.zarr", "table.xlsx", released.cube / "inside.csv"):
        with pytest.raises(InputError):
            export(released.cube, Path(target))


def test_a_driver_on_another_host_is_respected_until_it_falls_silent(released):
    def beat(age):
        heartbeat = {"token": "theirs", "host": "elsewhere", "pid": 1, "time": time.time() - age}
        (released.cube / "_driver/heartbeat.json").write_text(json.dumps(heartbeat))

    beat(age=1)
    assert released.summary()["state"] == "running"
    with pytest.raises(InputError, match="process 1 on elsewhere"):
        Lease(released.cube, threading.Event())
    beat(age=600)
    assert released.summary()["died"]
    lease = Lease(released.cube, threading.Event())
    assert released.summary()["host"] == socket.gethostname()
    beat(age=0)
    with pytest.raises(RunError, match="taken over"):
        lease.check()
    lease.release()


def test_chunks_are_few_and_bounded():
    rng = np.random.default_rng(0)
    for _ in range(300):
        shape = tuple(int(10 ** rng.uniform(0, 2.5)) for _ in range(rng.integers(1, 5)))
        chunks = chunk_shape(shape)
        files = math.prod(-(-size // chunk) for size, chunk in zip(shape, chunks, strict=True))
        assert math.prod(chunks) <= CHUNK_CELLS
        assert files <= 1 + 4 * math.prod(shape) / CHUNK_CELLS


def test_errors_group_by_place_and_words_but_not_by_numbers():
    assert cause_of("ValueError: n=10, 1e-3 (a.py:6)") == cause_of(
        "ValueError: n=200, 0.5 (a.py:6)"
    )
    assert cause_of("ValueError: bad (a.py:16)") != cause_of("ValueError: bad (a.py:17)")
