"""What cells really read counts as their code, and no stored digest gives a variable away."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import orchestrator
from orchestrator import InputError, RunError
from orchestrator.cube.exporting import export
from orchestrator.engine.planning.calls import job_for
from orchestrator.engine.worker.messages import Batch
from orchestrator.engine.worker.sandbox import Sandbox
from orchestrator.programs.environment import digest_of
from orchestrator.spec.reading import read_study
from tests.cube.serial import submit_serially

READERS = """
import glob, importlib, json, os, sqlite3, subprocess, sys, tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
import numpy as np, pandas as pd

HERE = Path(__file__).parent
CONFIG = json.loads((HERE / "config.json").read_text())

def read(name): return float((HERE / name).read_text())

def run(seed: int):
    sys.path.append(str(HERE))
    with open(HERE / "log.txt", "a") as log, tempfile.NamedTemporaryFile("w") as scratch:
        log.write(Path(scratch.name).read_text() + "ran")
    subprocess.run(f"echo {seed} > made{seed}.txt", shell=True, cwd=HERE)
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        forked = pool.submit(read, "forked.txt").result()
    try:
        extra = read("optional.txt")
    except FileNotFoundError:
        extra = 0
    return {"y": sum([
        CONFIG, forked, extra, read(f"made{seed}.txt"), len(list(HERE.glob("data/*.csv"))),
        importlib.import_module("helper").K,
        pd.read_parquet(f"{HERE}/table.parquet").size, (HERE / "override.json").exists(),
        np.loadtxt(HERE / "data/a.csv"),
        float(subprocess.check_output(["sh", HERE / "script.sh"])),
        sqlite3.connect(HERE / "rows.db").execute("select x from t").fetchone()[0],
        len((HERE / "log.txt").read_text()) * 0,
    ])}
"""
FILES = {
    "config.json": "1",
    "forked.txt": "1",
    "helper.py": "K = 1",
    "data/a.csv": "1",
    "script.sh": "echo 1",
}


def test_an_edit_to_anything_that_a_cell_read_is_a_change(lab):
    for name, text in FILES.items():
        lab.write(name, text)
    with closing(sqlite3.connect("rows.db")) as database:
        database.executescript("create table t(x); insert into t values (1)")
    pd.DataFrame({"x": [1]}).to_parquet("table.parquet")
    lab.write("mine.py", READERS)
    ds = lab.submit({"seed": [0, 1]})
    assert ds["y"].values.tolist() == [8, 9]
    names = [*FILES, "rows.db", "optional.txt", "table.parquet", "override.json"]
    expected = {f"the file {name}" for name in names} | {"the list of files data/*.csv"}
    assert ds.attrs["runs"][0]["seen"]["experiment"].keys() == expected

    shutil.copytree(".", copy := Path(f"{Path.cwd()}-copy"))
    lab.write("helper.py", "K = 1  # a comment")
    for name in [*names, "data/b.csv"]:
        before = (copy / name).read_bytes() if (copy / name).exists() else None
        (copy / name).write_text("2")
        with pytest.raises(InputError, match=f"through the .* {name.replace('b.', '..')}"):
            submit_serially(copy / "study.yaml", copy / lab.cube)
        (copy / name).unlink() if before is None else (copy / name).write_bytes(before)
    assert not submit_serially(copy / "study.yaml", copy / lab.cube)
    assert not submit_serially("study.yaml", lab.cube)

    lab.write("config.json", "11")
    assert not submit_serially("study.yaml", lab.cube, accept_code_change=True)
    assert not submit_serially("study.yaml", lab.cube)
    lab.write("config.json", "21")
    with pytest.raises(InputError, match=r"config\.json"):
        submit_serially("study.yaml", lab.cube)


@pytest.mark.slow
def test_a_file_that_changes_during_a_run_stops_it_before_anything_mixes(lab):
    lab.write("noise.txt", "1")
    code = "import time\ndef run(i): time.sleep(0.2); return {'y': float(open('noise.txt').read())}"
    lab.write("mine.py", code)
    lab.study({"i": {"count": 1000}})
    driver = lab.start("submit", "study.yaml", "--workers", 1)
    lab.wait_for(lambda: lab.summary()["done"])
    lab.write("new.txt", "2")
    Path("new.txt").replace("noise.txt")
    assert "has read the file ./noise.txt, which is not as" in driver.communicate(timeout=120)[1]
    assert driver.returncode
    assert orchestrator.open_cube(lab.cube)["y"].max() == 1


@pytest.mark.slow
def test_a_file_that_a_part_is_given_counts_for_its_own_cells(lab):
    lab.write("level.txt", "1")
    lab.write("mine.py", "def flat(X, path): return 0 * X[:, 0] + float(open(path).read())")
    targets = ["x", f"mine.py:flat(path='{Path.cwd()}/level.txt')"]
    lab.study({"n": 20, "target": targets, "seed": [0]}, "regression")
    assert (lab.submit()["status"] == 1).all()
    lab.write("level.txt", "2")
    with pytest.raises(InputError, match=r"the file level.txt\) changed since 1 stored"):
        lab.submit()


def test_an_edit_to_a_part_counts_although_its_arguments_change_too(lab):
    def submit(level, **options):
        lab.study({"n": 20, "target": [f"mine.py:flat(level={level})"], "seed": [0]}, "regression")
        return submit_serially("study.yaml", lab.cube, **options)

    lab.write("mine.py", "def flat(X, level): return 0 * X[:, 0] + 1 * level")
    assert submit(1) and submit(2)
    lab.edit("mine.py", "1 *", "100 *")
    with pytest.raises(InputError, match="changed since 2 stored cells"):
        submit(3)
    assert submit(3, accept_code_change=True) and submit(4)


@pytest.mark.slow
def test_a_variable_that_only_the_workers_have_is_held_to_its_first_value(lab, shared_client):
    def set_on_workers(value):
        import os

        os.environ.pop("AB", None) if value is None else os.environ.update(AB=value)

    read = "dict(os.environ) and os.getenv('ab'.upper())"
    lab.write("mine.py", f"import os\ndef run(i): return {{'y': int({read})}}")
    try:
        shared_client.run(set_on_workers, "1")
        assert len(lab.submit({"i": [0]}).attrs["runs"][0]["seen"]["experiment"]) == 1
        shared_client.run(set_on_workers, "2")
        with pytest.raises(RunError, match="the environment variable AB, which is not as"):
            lab.submit({"i": [0, 1]})
        assert lab.submit(accept_code_change=True)["y"].values.tolist() == [1, 2]
    finally:
        shared_client.run(set_on_workers, None)


def gives_away(path, name, value):
    files = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
    digest = digest_of([name], {name: value}).encode()
    return any(digest in file.read_bytes() for file in files)


def test_no_digest_or_message_confirms_a_guess_at_a_variable(lab, monkeypatch):
    values = {"PGPASSWORD": "dummy-1", "DB_PASS": "dummy-2", "WORD_FOR_THE_DOOR": "dummy-3"}
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    reads = ", ".join(f"os.environ[{name!r}]" for name in values)
    lab.write("mine.py", f"import os\ndef run(i): return {{'y': i or int(str([{reads}]))}}")
    lab.study({"i": [0, 1]})
    submit_serially("study.yaml", lab.cube)
    assert not any(gives_away(lab.cube, *pair) for pair in values.items())
    error = orchestrator.open_cube(lab.cube)["cell_error"].values[0]
    assert "$WORD_FOR_THE_DOOR" in error and "dummy" not in error

    monkeypatch.setenv("PGPASSWORD", "rotated")
    monkeypatch.setenv("DB_PASS", "rotated")
    assert not submit_serially("study.yaml", lab.cube)
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("another account").resolve()))
    with pytest.raises(InputError, match=r"WORD_FOR_THE_DOOR.*another account recorded"):
        submit_serially("study.yaml", lab.cube)


@pytest.mark.parametrize("target", [None, "a.parquet", "a.nc", "a.zarr"])
def test_an_old_cube_loses_its_bare_digests(lab, monkeypatch, target):
    shutil.copytree(Path(__file__).parents[1] / "cube/format_2", ".", dirs_exist_ok=True)
    shutil.unpack_archive("stored.zarr.zip")
    cube, secret = Path("stored.zarr"), ("STORED_SCALE", "100")
    assert gives_away(cube, *secret)
    assert digest_of(secret[:1], dict([secret])) not in json.dumps(
        orchestrator.open_cube(cube).runs
    )
    if target:
        export(cube, Path(target))
        assert not gives_away(Path(target), *secret) and not gives_away(cube, *secret)
    monkeypatch.setenv("STORED_SCALE", "200")
    with pytest.raises(InputError, match="STORED_SCALE"):
        lab.submit(spec="stored.yaml", out=cube)
    assert not gives_away(cube, *secret)
    monkeypatch.setenv(*secret)
    assert not submit_serially("stored.yaml", cube)


@pytest.mark.slow
def test_a_spread_cells_tasks_get_its_code_and_environment(lab, monkeypatch, shared_client):
    lab.write("more.txt", "1000")
    lab.write(
        "mine.py",
        """
        import os, pathlib
        SCALE = float(os.environ["MY_SCALE"])
        def scaled(x):
            return SCALE * x + float(pathlib.Path(__file__).with_name("more.txt").read_text())
        def run(n: int, client=None):
            return {"y": sum(client.gather(client.map(scaled, range(n))))}
        """,
    )
    lab.study({"n": [4]}, spread="true")
    for scale in (100, 200):
        monkeypatch.setenv("MY_SCALE", str(scale))
        ds = lab.submit(redo="true")
        assert ds["y"].item() == 6 * scale + 4000
    assert "the file more.txt" in ds.attrs["runs"][-1]["seen"]["experiment"]
    assert not any(shared_client.run(lambda: __import__("os").getenv("MY_SCALE")).values())


@pytest.mark.slow
def test_an_edit_after_the_cells_have_read_a_file_waits_for_the_next_submit(lab):
    lab.write("k.txt", "1")
    edit = "subprocess.run('echo 2 > k.$(echo txt)', shell=True, cwd=HERE)"
    top = (
        "import os, subprocess\nHERE = os.path.dirname(__file__)\nK = open(HERE + '/k.txt').read()"
    )
    lab.write("mine.py", f"{top}\ndef run(i): {edit}; return {{'y': int(K)}}")
    assert lab.submit({"i": [0]})["y"].item() == 1
    with pytest.raises(InputError, match=r"the file k\.txt"):
        lab.submit()


@pytest.mark.slow
def test_an_edit_to_the_solvers_during_a_run_is_noticed_where_it_is_imported():
    job = job_for(read_study({"experiment": "regression", "grid": {"n": 10}}))
    job.source["solvers/__init__.py"] += 1
    with closing(Sandbox(job)) as sandbox:
        outcome = sandbox.run(Batch({}, np.arange(2)))
    assert "solvers/__init__.py was edited during the run" in outcome.cause
