"""However a run ends, its cube opens and a resubmit completes it."""

import os
import pty
import random
import shutil
import signal
import subprocess
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr

import orchestrator
from orchestrator import RunError
from tests.cube.serial import submit_serially

pytestmark = pytest.mark.slow

SLOW = """
import time, orchestrator

def run(n: int, seed: int, pause: float = 0.02):
    time.sleep(pause)
    return {"y": orchestrator.stream(seed, n).random(), f"only{n % 3}": n}
"""
KILLS = 3
SUBMIT = ("submit", "study.yaml", "--workers", "2", "--no-report")


def assert_every_done_cell_is_right(cube):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with xr.open_zarr(cube) as lazy:
            plain = lazy.load()
    for ds in (plain, orchestrator.open_cube(cube)):
        for i, j in np.argwhere(ds["status"].values == 1):
            n, seed = ds["n"].values[i], ds["seed"].values[j]
            assert ds["y"].values[i, j] == orchestrator.stream(seed, n).random()
            assert ds[f"only{n % 3}"].values[i, j] == n
        assert not (ds["status"] == 2).any(), set(ds["cell_error"].values.ravel())
    return int((ds["status"] == 1).sum())


def family(process):
    with suppress(psutil.Error):
        return psutil.Process(process.pid).children(recursive=True)
    return []


def test_a_killed_command_leaves_no_process_and_resumes(lab):
    """Kills of the driver, its workers and their cells' processes, while the grid grows."""
    lab.write("mine.py", SLOW)
    chance, sizes, kills, done = random.Random(0), [300], 0, 0
    while kills < KILLS:
        sizes.append(chance.choice([n for n in range(1, 1000) if n not in sizes]))
        lab.study({"n": sorted(sizes), "seed": {"count": 150 + 3 * len(sizes)}})
        before = lab.summary().get("pid")
        driver = lab.start(*SUBMIT, stderr=subprocess.DEVNULL)
        # From the moment that it has the lease, it is extending the cube.
        while driver.poll() is None and lab.summary().get("pid") == before:
            time.sleep(0.002)
        if chance.random() < 0.4:
            time.sleep(chance.uniform(0, 0.15))
        else:
            lab.wait_for(lambda: lab.summary()["activity"] == "computing" or driver.poll() == 0)  # noqa: B023
            for _ in range(2):
                time.sleep(chance.uniform(0, 1.2))
                with suppress(psutil.Error, IndexError):
                    victims = [
                        p for p in family(driver) if "resource_tracker" not in str(p.cmdline())
                    ]
                    chance.choice(victims).kill()
                    kills += 1
            time.sleep(chance.uniform(0, 1))
        orphans = family(driver)
        kills += driver.poll() is None
        driver.kill()
        assert driver.wait() in (0, -signal.SIGKILL)
        done, earlier = assert_every_done_cell_is_right(lab.cube), done
        assert done >= earlier
        lab.wait_for(lambda: not any(map(is_alive, orphans)))  # noqa: B023
    lab.submit()
    lab.edit("mine.py", "time.sleep(pause)", "pass")
    resumed, fresh = orchestrator.open_cube(lab.cube), lab.submit(out="fresh.zarr")
    bookkeeping = ["cell_run", "cell_seconds"]
    xr.testing.assert_equal(resumed.drop_vars(bookkeeping), fresh.drop_vars(bookkeeping))


def is_alive(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_crash_between_any_two_writes_leaves_a_cube_that_resumes(lab, monkeypatch):
    """Every file that we write arrives by a rename. Fail from each of them on, in turn."""
    lab.write("mine.py", SLOW)
    lab.submit({"n": [3, 6], "seed": [0], "pause": 0}, out="start.zarr")
    lab.study({"n": [3, 4, 6], "seed": [0, 1], "pause": 0})
    rename, left = os.replace, 0

    def failing(source, target):
        nonlocal left
        left -= "heartbeat" not in str(target)
        if left < 0:
            raise OSError(28, "No space left on device")
        rename(source, target)

    for allowed in range(100):
        shutil.rmtree(lab.cube, ignore_errors=True)
        shutil.copytree("start.zarr", lab.cube)
        left = allowed
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", failing)
            try:
                submit_serially("study.yaml", lab.cube)
                break
            except RunError as error:
                assert "No space left on device. What was saved is intact" in str(error)
        assert assert_every_done_cell_is_right(lab.cube) >= 2
        if allowed % 3 == 2:
            submit_serially("study.yaml", lab.cube)
            assert assert_every_done_cell_is_right(lab.cube) == 6
    assert 10 < allowed < 99


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_what_is_finished_and_exits(lab, number):
    lab.write("mine.py", SLOW.replace("sleep(pause)", "sleep(600 if seed == 39 else pause)"))
    lab.study({"n": [1], "seed": {"count": 40}})
    driver = lab.start(*SUBMIT, start_new_session=True)
    lab.wait_for(lambda: lab.summary()["done"] >= 30)
    second = lab.command(*SUBMIT)
    assert (second.returncode, "Another driver" in second.stderr) == (2, True)
    children = family(driver)
    os.killpg(driver.pid, number)  # as a terminal or a batch system does: to the workers too
    _, errors = driver.communicate(timeout=60)
    assert driver.returncode == 130
    assert "Traceback" not in errors
    assert assert_every_done_cell_is_right(lab.cube) >= 30
    assert (lab.summary()["state"], lab.summary()["died"]) == ("interrupted", False)
    lab.wait_for(lambda: not any(map(is_alive, children)))


def test_a_signal_that_is_slow_to_be_handled_still_stops_the_run(lab):
    lab.write(
        "mine.py",
        """
        import os, signal, time
        def run(seed: int, driver: int):
            time.sleep(1)
            os.kill(driver, signal.SIGUSR1)
            time.sleep(30)
            return {"y": seed}
        """,
    )

    def stop_late(*_):  # as on a busy machine: the driver's wait for results has run out by now
        time.sleep(0.5)
        signal.raise_signal(signal.SIGTERM)

    previous = signal.signal(signal.SIGUSR1, stop_late)
    try:
        with pytest.raises(KeyboardInterrupt):
            lab.submit({"seed": [0], "driver": os.getpid()})
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert lab.summary()["done"] == 0


def test_a_detached_run_outlives_its_terminal_and_can_be_cancelled(lab):
    lab.write(
        "mine.py",
        SLOW.replace("sleep(pause)", "sleep(0.2 * os.path.exists('slow'))").replace(
            "import time", "import os, time"
        ),
    )
    lab.write("slow", "")
    lab.study({"n": [1], "seed": {"count": 2000}})
    terminal, tty = pty.openpty()

    def log_in():
        os.login_tty(tty)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup it is inherited as ignored

    shell = subprocess.Popen(
        [
            "sh",
            "-c",
            '"$@" --detach; sleep 600',
            "sh",
            sys.executable,
            "-m",
            "orchestrator",
            *SUBMIT,
        ],
        preexec_fn=log_in,
    )
    os.close(tty)
    try:
        screen = b""
        while b"orchestrator cancel" not in screen:
            screen += os.read(terminal, 1000)
        os.close(terminal)
        assert shell.wait(30) == -signal.SIGHUP
        seen = lab.summary()["done"]
        lab.wait_for(lambda: lab.summary()["done"] > seen + 10)
        assert lab.summary()["state"] == "running"
    finally:
        shell.kill()
        cancelled = lab.command("cancel", lab.cube)
    assert cancelled.stdout.startswith("Stopped")
    assert lab.summary()["state"] == "interrupted"
    lab.wait_for(lambda: "Interrupted" in Path(lab.summary()["log"]).read_text())
    Path("slow").unlink()
    lab.submit()
    assert assert_every_done_cell_is_right(lab.cube) == 2000


@pytest.mark.slow
def test_a_detached_run_s_log_has_the_whole_of_its_cube_s_name(lab):
    lab.write("mine.py", "def run(n):\n    return {'value': n}")
    lab.study({"n": [1]})
    assert lab.command(*SUBMIT, "--detach", "--out", "a.v1").returncode == 0
    lab.wait_for(lambda: "Cube:" in Path("a.v1.log").read_text())


def test_a_folder_that_cannot_be_written_is_a_clear_error(lab):
    lab.write("results", "a file where the folder should be")
    with pytest.raises(RunError, match=r"Cannot write to .*results"):
        lab.submit({"n": [1], "seed": 0})


def test_a_killed_drivers_cells_give_up_their_threads(lab, shared_client):
    code = "open(f'{folder}/{os.getpid()}.pid', 'w').close(); time.sleep(3600)"
    lab.write("mine.py", f"import os, time\ndef run(i, folder): {code}")
    lab.study({"i": [0, 1, 2], "folder": str(Path.cwd())})
    driver = lab.start("submit", "study.yaml", "--cluster", shared_client.scheduler.address)
    lab.wait_for(lambda: len([*Path().glob("*.pid")]) == 2)
    driver.kill()
    lab.wait_for(lambda: not any(psutil.pid_exists(int(f.stem)) for f in Path().glob("*.pid")))
    lab.edit("mine.py", code, "return {'y': i}")
    assert lab.submit()["y"].values.tolist() == [0, 1, 2]


def test_a_suspension_does_not_count_against_the_time_limit(lab):
    code = "open('began', 'w').close(); [time.sleep(0.1) for _ in range(10)]"
    lab.write("mine.py", f"import time\ndef run(i): {code}; return {{'y': i}}")
    lab.study({"i": [1]}, time_limit=4)
    driver = lab.start("submit", "study.yaml", "--workers", 1, "--no-report")
    lab.wait_for(Path("began").exists)
    ours = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
    for process in ours:
        process.suspend()
    time.sleep(5)
    for process in ours:
        process.resume()
    assert driver.wait(120) == 0
