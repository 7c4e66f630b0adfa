"""Cubes in a bucket, on moto's S3 server, which the tests make misbehave."""

import json
import random
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr
from click.testing import CliRunner
from werkzeug.wrappers import Response

import orchestrator
from orchestrator.cli.main import main
from orchestrator.cube import bucket, lease
from orchestrator.cube.bucket import Bucket
from orchestrator.cube.lease import read_heartbeat, take_lease
from orchestrator.errors import InputError, RunError
from orchestrator.locations import Url, locate
from tests.cube.s3_server import KEY_ID, SECRET, TOKEN
from tests.cube.serial import submit_serially

slow = pytest.mark.bucket
GRID = {"n": [10, 20], "seed": [0, 1]}
COUNTING = """
import time

def run(n: int, seed: int):
    print("a cell speaks")
    with open({calls!r}, "a") as file:
        file.write(f"{{n}} {{seed}}\\n")
    time.sleep(0.2)
    return {{"y": 1000 * n + seed}}
"""


@pytest.fixture
def cube(lab, s3):
    lab.cube = locate(f"{s3.new_bucket()}/my runs/étude.zarr")
    lab.study(GRID)
    return lab.cube


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def same_results(first, second, output="risk"):
    first, second = (orchestrator.open_cube(cube)[[output, "status"]] for cube in (first, second))
    xr.testing.assert_equal(first, second)
    return bool((first["status"] == 1).all())


def objects(cube):
    store = Bucket(cube)
    return {key: store.get(key) for key in store._keys("", deep=True)}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["submit", "study.yaml", "--out", "gs://b/x.zarr"], "cannot be at a gs:// URL"),
        (["submit", "study.yaml", "--reuse", "zip::https://b/x.zarr"], "cannot be at a zip::https"),
        (["submit", "study.yaml", "--out", "s3://me:hunter2@b/x.zarr"], "no password"),
        (["submit", "study.yaml", "--out", "s3://me:hunter2/a@b/x.zarr"], "no password"),
        (["status", "s3://b/x.zarr?X-Amz-Signature=hunter2"], "no password"),
        (["status", "s3://b"], "s3://BUCKET/NAME.zarr"),
        (["cancel", "s3://"], "s3://BUCKET/NAME.zarr"),
        (["status", "s3://b/../x.zarr"], "s3://BUCKET/NAME.zarr"),
        (["report", "x.zarr", "--out", "s3://b/x.report"], "Only a cube can be at a URL"),
        (["init", "s3://b/x"], "Only a cube can be at a URL"),
        (["export", "x.zarr", "s3://b/x.csv"], "Only a cube can be at a URL"),
    ],
)
def test_a_url_that_cannot_be_served_is_refused(lab, s3, arguments, words):
    lab.study(GRID)
    result = command(*arguments)
    assert result.exit_code == 2
    assert words in result.output and "hunter2" not in result.output
    assert {path.name for path in Path().iterdir()} == {"mine.py", "study.yaml"}


def test_a_url_is_read_as_people_type_it(monkeypatch):
    for given in ("s3://b/x.zarr/", "S3://b//x.zarr", " s3://b/x.zarr ", Path("s3://b/x.zarr")):
        assert locate(given) == Url("b", "x.zarr")
    for given in ("12:30/x.zarr", "run:2.zarr", "/data/s3:/x.zarr"):
        assert locate(given) == Path(given)
    assert locate(locate("./s3:/b/x.zarr")) == Path.cwd() / "s3:/b/x.zarr"
    monkeypatch.setattr("orchestrator.locations.find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install s3fs"):
        locate("s3://b/x.zarr")


def test_a_cube_in_a_bucket_equals_one_on_a_disk(lab, cube):
    submit_serially("study.yaml", cube)
    submit_serially("study.yaml", "local.zarr")
    assert same_results(cube, "local.zarr")
    assert "4 done" in command("status", cube).output
    assert "matches the cube" in command("replay", cube, "n=10", "seed=1").output
    command("export", cube, "bundle.zip")
    assert zipfile.Path("bundle.zip", "mine.py").read_bytes() == Path("mine.py").read_bytes()


@slow
def test_every_command_takes_a_url(lab, cube):
    lab.submit(out=str(cube), report=True)
    page = Path("results", cube.bucket, "my runs/étude.report/index.html")
    assert page.exists()
    lab.submit({"n": [10, 15, 20], "seed": [0, 1]}, out=str(cube), redo="n == 10")
    assert f"report &#x27;{cube}&#x27;" in page.read_text()  # marked as out of date
    assert command("report", cube).exit_code == 0
    lab.submit(out="local.zarr")
    assert same_results(cube, "local.zarr")
    plain = xr.open_zarr(str(cube))["risk"].sortby("n")
    np.testing.assert_array_equal(plain, orchestrator.open_cube("local.zarr")["risk"])

    copy = f"s3://{cube.bucket}/copy.zarr"
    for target in ("table.csv", "copy.zarr", copy):
        assert command("export", cube, target).exit_code == 0
    assert len(pd.read_csv("table.csv")) == 6
    assert same_results(copy, "copy.zarr") and same_results(copy, cube)
    assert "never overwritten" in command("export", "local.zarr", copy).output
    assert "inside it" in command("export", cube, cube / "x.zarr").output
    reused = lab.submit(out="reused.zarr", reuse=str(cube))
    assert {run["reused_from"] for run in reused.attrs["runs"]} == {str(cube)}

    files = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    everything = b"".join([*files, *objects(cube).values()])
    assert not any(word.encode() in everything for word in (KEY_ID, SECRET, TOKEN))
    assert not list(Path().rglob("s3:*"))


@slow
def test_what_is_not_a_cube_is_left_alone_and_a_cube_without_results_gives_way(lab, cube):
    Bucket(cube).put("thesis.tex", b"mine")
    with pytest.raises(InputError, match="never overwritten"):
        lab.submit(out=cube)
    assert objects(cube) == {"thesis.tex": b"mine"}
    Bucket(cube).delete("thesis.tex")
    lab.study({"n": [0], "seed": [0], "noise": [1, 2]})
    assert len(submit_serially("study.yaml", cube)) == 2 and lab.summary()["failed"] == 2
    assert (lab.submit(GRID, out=cube)["status"] == 1).all()
    assert "noise/c/0" not in objects(cube)


@slow
def test_a_failure_names_its_cause_and_no_credential(cube, s3, monkeypatch):
    def problem(cube=cube):
        result = command("status", cube)
        assert result.exit_code == 2 and SECRET not in result.output
        return result.output

    monkeypatch.setattr(bucket, "PATIENCE", 0.2)
    assert "does not exist" in problem()
    assert "Create the bucket" in problem("s3://absent/x.zarr")
    denial = f"<Error><Code>AccessDenied</Code><Message>{SECRET}</Message></Error>"
    s3.fault = lambda *_: Response(denial, 403)
    assert "403 AccessDenied. Check AWS_ACCESS_KEY_ID" in problem()
    s3.fault = lambda *_: Response("<html>No such route</html>", 404)
    assert "answers 404" in problem()
    s3.stop()
    try:
        assert f"127.0.0.1:{s3.port} does not answer" in problem()
    finally:
        s3.start()
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "no credentials" in problem()


@pytest.mark.parametrize("header", ["HTTP_IF_MATCH", "HTTP_IF_NONE_MATCH"])
def test_a_server_that_ignores_conditions_is_refused(cube, s3, header):
    s3.fault = lambda environ, serve: (environ.pop(header, None), serve())[1]
    with pytest.raises(InputError, match="ignores conditional writes"):
        take_lease(cube, threading.Event())


def test_of_drivers_that_start_together_one_gets_the_lease(cube):
    def attempt(_):
        try:
            return take_lease(cube, threading.Event())
        except InputError as error:
            assert "already running" in str(error)

    for _ in range(2):  # with no heartbeat, and then over one that has ended
        with ThreadPoolExecutor(4) as pool:
            [winner] = filter(None, list(pool.map(attempt, range(4))))
        winner.release()


def test_a_driver_that_was_replaced_writes_nothing(cube):
    first, store = take_lease(cube, threading.Event()), Bucket(cube)
    first._stop_beating()  # as if it had been suspended for a minute
    first._renewed -= lease.SILENT_SECONDS
    other = {"token": "other", "host": "elsewhere", "pid": 1, "time": time.time()}
    store.swap("_driver/heartbeat.json", json.dumps(other).encode(), lambda _: None)
    with pytest.raises(RunError, match="has taken over"):
        store.put("y/c/0", b"late")
    first.release()
    assert store.get("y/c/0") is None and read_heartbeat(cube).token == "other"
    with pytest.raises(InputError, match="process 1 on elsewhere"):
        take_lease(cube, threading.Event())
    other["time"] -= lease.SILENT_SECONDS
    store.put("_driver/heartbeat.json", json.dumps(other).encode())
    take_lease(cube, threading.Event()).release()


@slow
def test_a_write_that_arrives_late_undoes_nothing(cube, s3):
    delayed = []

    def time_out_once(environ, serve):
        if environ["REQUEST_METHOD"] != "PUT" or delayed:
            return serve()
        environ["wsgi.input"] = BytesIO(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
        delayed.append(serve)
        return Response(status=504)

    s3.fault, store = time_out_once, Bucket(cube)
    store.put("y/c/0", b"old")
    store.put("y/c/0", b"new")
    assert delayed[0]().status_code == 412
    assert store.get("y/c/0") == b"new"


@slow
def test_lost_requests_and_lost_answers_change_nothing(lab, cube, s3):
    chance = random.Random(0)

    def unreliable(environ, serve):
        draw = chance.random()
        answer = serve() if draw > 0.04 else None
        return answer if draw > 0.08 else Response(status=503)

    s3.fault = unreliable
    submit_serially("study.yaml", cube)
    lab.edit("mine.py", "noise / n", "2 * noise / n")
    submit_serially("study.yaml", cube, redo="true")
    submit_serially("study.yaml", "local.zarr")
    assert same_results(cube, "local.zarr")


@contextmanager
def detached(lab, seeds):
    lab.write("mine.py", COUNTING.format(calls=str(Path("calls").resolve())))
    lab.study({"n": [1], "seed": {"count": seeds}})
    options = ["--out", lab.cube, "--workers", 1, "--detach", "--no-report"]
    started = lab.command("submit", "study.yaml", *options)
    assert started.returncode == 0, started.stderr
    driver = psutil.Process(read_heartbeat(lab.cube).pid)
    try:
        lab.wait_for(lambda: lab.summary()["done"])
        yield driver
    finally:
        with suppress(psutil.NoSuchProcess):
            driver.terminate()


@slow
def test_a_second_driver_is_refused_until_the_first_is_cancelled(lab, cube):
    with detached(lab, 10_000) as driver:
        second = command("submit", "study.yaml", "--out", cube)
        assert second.exit_code == 2
        assert f"already running on {cube} (process {driver.pid} " in second.output
        assert "Stopped" in command("cancel", cube).output
    assert lab.summary()["state"] == "interrupted" and not lab.summary()["died"]
    take_lease(cube, threading.Event()).release()


@slow
def test_an_outage_of_30_seconds_loses_nothing(lab, cube, s3):
    with detached(lab, 50):
        s3.stop()
        time.sleep(30)
        s3.start()
        lab.wait_for(lambda: lab.summary()["state"] == "finished")
    ds = orchestrator.open_cube(cube)
    np.testing.assert_array_equal(ds["y"].sel(n=1), 1000 + np.arange(50))
    assert sorted(Path("calls").read_text().splitlines()) == sorted(f"1 {i}" for i in range(50))
    beside = Path("results", cube.bucket, "my runs")
    log = (beside / "étude.log").read_text()
    assert "Waiting up to 15 minutes" in log and "Traceback" not in log and SECRET not in log
    assert "a cell speaks" in (beside / "étude.cells.log").read_text()
