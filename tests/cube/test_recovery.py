"""Damaged files, a redo that goes wrong, and a power cut each cost as little as they can."""

import json
import os
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

import orchestrator
from orchestrator import InputError
from orchestrator.cli.main import main
from orchestrator.cube import layout, lease
from orchestrator.cube.disk import Disk
from tests.cube.serial import submit_serially

GRID = {"n": [1, 2, 3, 4, 5], "seed": {"count": 10}}
SUM = "def run(n: int, seed: int): return {'v': n + seed, 'never': None}"


def command(*arguments):
    result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    return result.output


@pytest.fixture
def cube(lab, monkeypatch):
    """A finished cube with a chunk for each n."""
    monkeypatch.setattr(layout, "CHUNK_CELLS", 10)
    lab.write("mine.py", SUM)
    lab.study(GRID)
    submit_serially("study.yaml", lab.cube, 50)
    return lab.cube


@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_bytes(b"")])
def test_every_reader_names_a_lost_chunk_and_a_submit_recomputes_just_its_cells(lab, cube, harm):
    harm(cube / "v/c/3/0")
    named = "v/c/3/0. 10 cells must be computed again"
    with pytest.warns(UserWarning, match=named):
        ds = orchestrator.open_cube(cube)
    assert ds["status"].values[:, 0].tolist() == [1, 1, 1, 0, 1]
    assert "40 done, 0 failed, 10 pending" in command("status", cube)
    assert named in command("status", cube)
    assert named in command("export", cube, "table.csv")
    assert named in command("replay", cube, "n=4", "seed=0")
    assert named in orchestrator.report(cube, spec={"over": None}).text()

    assert submit_serially("study.yaml", "new.zarr", reuse=cube) == {(4, s) for s in range(10)}
    ds = lab.submit({"n": [1], "seed": [0]})  # the lost cells are not even in this spec
    assert ds["cell_run"].values[:, 0].tolist() == [1, 1, 1, 2, 1]
    xr.testing.assert_equal(xr.load_dataset(cube, engine="zarr")["v"], ds["n"] + ds["seed"])
    assert lab.summary()["damage"] is None


@pytest.mark.parametrize(
    ("file", "cells"),
    [
        ("status/c/1/0", 10),
        ("never/c/1/0", 10),
        ("cell_run/c/1/0", 10),
        ("cell_seconds/c/1/0", 0),
        ("n/c/0", 0),
        ("zarr.json", 0),
    ],
)
def test_any_missing_file_is_named_and_mended(lab, cube, file, cells):
    before = orchestrator.open_cube(cube)
    (cube / file).unlink()
    assert lab.summary()["damaged_files"] == [file]
    assert len(submit_serially("study.yaml", cube, 50)) == cells
    assert lab.summary()["damaged_files"] == []
    for after in (orchestrator.open_cube(cube), xr.load_dataset(cube, engine="zarr")):
        xr.testing.assert_equal(after[["v", "status"]], before[["v", "status"]])


def test_labels_that_are_lost_twice_are_never_guessed(cube):
    shutil.rmtree(cube / "_driver")
    (cube / "n/c/0").unlink()
    with pytest.raises(InputError, match=r"labels in .*n are damaged"):
        orchestrator.open_cube(cube)


def test_a_chunk_lost_during_a_run_returns_its_cells_to_pending(lab, cube):
    lab.write(
        "mine.py",
        """
        import pathlib
        def run(n: int, seed: int):
            if seed == 5: pathlib.Path("new.zarr/v/c/0/0").unlink()
            return {"v": n + seed}
        """,
    )
    lab.study({"n": [1], "seed": {"count": 10}})
    submit_serially("study.yaml", "new.zarr", 5)
    assert orchestrator.open_cube("new.zarr")["status"].values.tolist() == [[0] * 5 + [1] * 5]


def test_a_redo_with_a_typo_in_one_branch_keeps_the_rest_marked_as_outdated(lab, cube):
    lab.edit("mine.py", "n + seed", "-seed if n == 1 else typo")
    lab.submit(redo="true")
    with pytest.warns(UserWarning, match="outdated results in 40 cells"):
        ds = orchestrator.open_cube(cube)
    assert ds["v"].values[:, 1].tolist() == [-1, 3, 4, 5, 6]
    assert ds["status"].values[:, 1].tolist() == [1, 4, 4, 4, 4]
    assert ds["cell_run"].values[:, 1].tolist() == [2, 1, 1, 1, 1]
    assert "0 skipped, 40 outdated\n40 failed: NameError" in command("status", cube)
    assert "outdated" in command("export", cube, "table.csv")
    assert pd.read_csv("table.csv")["status"].value_counts()["outdated"] == 40
    report = orchestrator.report(cube, spec={"over": None})
    assert "In 40 cells the result is outdated" in report.text()
    assert report.to_dict()["cells"]["done"] == 10

    lab.edit("mine.py", "typo", "0")
    assert len(submit_serially("study.yaml", cube, 50, accept_code_change=True)) == 40
    assert orchestrator.open_cube(cube)["v"].values[:, 1].tolist() == [-1, 0, 0, 0, 0]


def test_a_reader_that_a_redo_overtakes_sees_no_cell_half_replaced(lab, cube, monkeypatch):
    lab.edit("mine.py", "'v': n + seed, 'never': None", "'v': 0, 'never': 0 if n == 1 else typo")
    submit_serially("study.yaml", cube, 50, redo="true")
    lab.edit("mine.py", "typo", "0")
    get = Disk.get

    def overtaken(disk, key):
        if key == "never/c/1/0" and (reads := reads_of.get(key, 0)) < 2:
            reads_of[key] = reads + 1
            if reads:  # the first read only checks it; by now `v` has been read
                submit_serially("study.yaml", cube, 50, accept_code_change=True)
        return get(disk, key)

    reads_of = {}
    monkeypatch.setattr(Disk, "get", overtaken)
    ds = orchestrator.open_cube(cube)
    assert (ds["v"] == ds["never"]).all()


def test_values_reach_the_disk_before_status_or_a_commit_claims_them(lab, cube, monkeypatch):
    synced, unsynced, claims = set(), set(), []
    fsync, rename = os.fsync, os.replace

    def syncing(descriptor):
        fsync(descriptor)
        synced.add(os.fstat(descriptor).st_ino)
        unsynced.discard(os.fstat(descriptor).st_ino)

    def renaming(source, target):
        key = Path(target).relative_to(cube).as_posix()
        if "heartbeat" not in key:
            assert Path(source).stat().st_ino in synced
            if key.startswith(("status/c", "zarr.json", "_driver/journal")):
                claims.append(key)
                assert not unsynced, key
            else:
                unsynced.add(Path(target).parent.stat().st_ino)
        rename(source, target)
        synced.discard(Path(target).stat().st_ino if "staged" not in key else None)

    monkeypatch.setattr(os, "fsync", syncing)
    monkeypatch.setattr(os, "replace", renaming)
    lab.study(GRID | {"n": [5, 6]})
    submit_serially("study.yaml", cube, 10, redo="true")
    assert {"status/c/4/0", "status/c/5/0", "_driver/journal.json", "zarr.json"} == set(claims)


@pytest.mark.parametrize(
    ("first", "then", "count"),
    [
        ([0.1, 0.2, 0.3], np.arange(0.1, 0.55, 0.1), 5),
        (np.arange(0.1, 0.55, 0.1), [0.3], 5),
        ([-0.5, 0.0, 0.5], np.arange(-1, 1.05, 0.1), 21),
        (np.arange(-1, 1.05, 0.1), [0.0, 0.9], 21),
        ([0.0, 1e-3, 1.0], [1e-300, 1e-20, 1 + 1e-12], 6),
        ([0.3, 1.0], [0.3, 0.1 * 3], 3),
    ],
)
def test_a_label_that_differs_only_by_rounding_is_the_stored_one(lab, first, then, count):
    lab.write("mine.py", "def run(x: float): return {'y': x}")
    for labels in (first, then):
        lab.study({"x": list(labels)})
        submit_serially("study.yaml", lab.cube, 50)
    ds = orchestrator.open_cube(lab.cube)
    assert ds["y"].values.tolist() == ds["x"].values.tolist()
    assert ds.sizes["x"] == count
    assert np.isin(ds.attrs["spec"]["grid"]["x"], ds["x"]).sum() == len(then)


def test_an_output_that_accepted_cells_lack_points_to_redo(lab, cube):
    lab.edit("mine.py", "'never': None", "'new': n")
    expect = [{"rate": "new", "along": "n", "exponent": 1}]
    lab.study(GRID, expect=expect)
    submit_serially("study.yaml", cube, accept_code_change=True)
    assert "`--redo true` computes it" in orchestrator.report(cube).text()
    lab.study(GRID | {"n": [5, 6]}, expect=expect)
    submit_serially("study.yaml", cube, 10)
    text = orchestrator.report(cube).text()
    assert "new is absent from 10 cells" in text
    assert "`--redo true` computes it" in text


@pytest.mark.parametrize("early", ["v", "cell_run", "_driver", "zarr.json"])
def test_a_copy_made_during_a_run_has_no_cell_that_is_done_without_its_values(lab, cube, early):
    shutil.copytree(cube, "early.zarr")
    lab.study(GRID | {"seed": {"count": 12}})
    submit_serially("study.yaml", cube, 50, redo="n == 2")
    copy = shutil.copytree if early != "zarr.json" else shutil.copy
    shutil.rmtree(cube / early, ignore_errors=True)
    copy(Path("early.zarr", early), cube / early)
    with pytest.warns(UserWarning, match="0 cells must be computed again"):
        ds = orchestrator.open_cube(cube)
    assert ((ds["v"] == ds["n"] + ds["seed"]) == (ds["status"] == 1)).all()
    submit_serially("study.yaml", cube, 50)
    assert orchestrator.open_cube(cube)["v"].count() == 60


def test_a_redo_in_which_every_array_is_misshapen_stops_early_and_changes_nothing(lab, capsys):
    code = "import xarray\ndef run(i): return {'y': xarray.DataArray([1, 2], dims='t')}"
    lab.write("mine.py", code)
    lab.study({"i": {"count": 200}})
    submit_serially("study.yaml", lab.cube, 200)
    before = orchestrator.open_cube(lab.cube)
    lab.edit("mine.py", "'t'", "'tt'")
    xr.testing.assert_identical(lab.submit(redo="true"), before)
    assert "Stopped early" in capsys.readouterr().err


@pytest.mark.slow
def test_damage_during_a_run_is_named_and_the_exit_code_says_so(lab):
    lab.write(
        "mine.py",
        """
        import pathlib
        def run(seed: int):
            if seed: pathlib.Path("results/study.zarr/v/c/0").write_bytes(b"garbled")
            return {"v": seed}
        """,
    )
    lab.study({"seed": [0]})
    submit_serially("study.yaml", lab.cube)
    result = lab.command("submit", "study.yaml", "--set", "seed=[1]", "--workers", 1, "--no-report")
    assert "v/c/0 was damaged or removed during the run" in result.stderr
    assert result.returncode == 1


@pytest.mark.slow
def test_a_run_whose_cube_is_moved_stops_at_once(lab):
    lab.write("mine.py", "import time\ndef run(i): return {'y': time.sleep(600 * i) or 1}")
    lab.study({"i": [0]})
    submit_serially("study.yaml", lab.cube)
    driver = lab.start("submit", "study.yaml", "--set", "i=[0, 1]", "--workers", 1)
    lab.wait_for(lambda: lab.summary()["activity"] == "computing")
    Path("results").rename("archive")
    assert "was moved or removed during the run" in driver.communicate(timeout=120)[1]
    assert driver.returncode and not Path("results").exists()
    assert orchestrator.open_cube("archive/study.zarr")["status"].values.tolist() == [1, 0]


def test_a_heartbeat_from_a_fast_clock_holds_the_cube_only_while_it_beats(cube, monkeypatch):
    monkeypatch.setattr(lease, "SILENT_SECONDS", 0.5)
    file, future = cube / "_driver/heartbeat.json", time.time() + 3600
    beat = json.loads(file.read_text()) | {"host": "other", "ended": False, "time": future}

    def write(when, **changes):
        file.write_text(json.dumps(beat | changes))
        os.utime(file, (when, when))

    write(time.time() - 61)
    assert not lease.is_running(cube)
    write(future)  # the disk's clock is fast too
    with pytest.raises(InputError, match="Another driver"):
        lease.take_lease(cube, threading.Event(), lambda _: write(future + 2, time=future + 2))
    lease.take_lease(cube, threading.Event()).release()
