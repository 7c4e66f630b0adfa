"""Tests write a small study in a folder of their own, and run it on real Dask processes."""

import gc
import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

import orchestrator
from orchestrator.cube.summary import read_summary
from orchestrator.errors import InputError
from tests.cube.s3_server import S3Server, use_settings

DECAY = """
import orchestrator

def run(n: int, seed: int, noise: float = 0.5):
    # A comment.
    return {"risk": noise / n * (1 + orchestrator.stream(seed, n).random())}
"""


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """The suite runs in several processes, whose BLAS threads would fight."""
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)

    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def own_key(tmp_path_factory):
    """The key for digests of environment variables stays out of the real home folder."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


def pytest_collection_finish():
    gc.freeze()  # or each collection of garbage walks every module that any test imports


@pytest.fixture(scope="session")
def shared_client():
    import dask
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    # Watching itself, an idle cluster takes a fifth of a core, and the tests' GIL every 10 ms.
    idle = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "500ms"}
    with dask.config.set(idle):
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="3GB", **options)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="session")
def s3_server():
    """Its settings outlast it, so that a thread left over from a test cannot reach Amazon."""
    server = S3Server()
    use_settings(server.settings)
    yield server
    server.stop()


@pytest.fixture
def s3(s3_server):
    yield s3_server
    s3_server.fault = None


@pytest.fixture
def browser():
    """Debian's Chromium, headless. It can reach this machine and no other."""
    from selenium import webdriver

    driver, chromium = shutil.which("chromedriver"), shutil.which("chromium")
    if not (driver and chromium):
        pytest.skip("needs the packages chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for argument in (
        "--headless",
        *["--no-sandbox"] * (os.geteuid() == 0),  # the sandbox cannot start as root
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-sync",
        "--disable-dev-shm-usage",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    ):
        options.add_argument(argument)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


class Lab:
    """A user's folder: an experiment in `mine.py`, a study in `study.yaml`, and their cube."""

    cube = Path("results/study.zarr")

    def __init__(self, request):
        self._request = request
        self._started = []
        self.write("mine.py", DECAY)

    def write(self, name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text), encoding="utf-8")

    def edit(self, name, old, new):
        text = Path(name).read_text(encoding="utf-8")
        assert old in text
        self.write(name, text.replace(old, new))

    def study(self, grid, experiment="mine.py:run", **keys):
        self.write("study.yaml", json.dumps({"experiment": experiment, "grid": grid, **keys}))

    def submit(self, grid=None, spec="study.yaml", **options):
        if grid is not None:
            self.study(grid)
        client = self._request.getfixturevalue("shared_client")
        return orchestrator.submit(spec, **{"client": client, "report": False, **options})

    def start(self, *arguments, prefix=(), **options):
        """The real command, in the background."""
        command = [*prefix, sys.executable, "-m", "orchestrator", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self._started.append(subprocess.Popen(command, **(pipes | options)))
        return self._started[-1]

    def command(self, *arguments, input=None, **options):
        process = self.start(*arguments, stdin=subprocess.PIPE, **options)
        out, err = process.communicate(input, timeout=240)
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def summary(self):
        try:
            return read_summary(self.cube)
        except InputError:
            return {"done": 0, "state": "absent", "activity": None}

    def wait_for(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, f"gave up waiting; {self.summary()}"
            time.sleep(0.1)
        return result

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()


@pytest.fixture
def lab(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab = Lab(request)
    yield lab
    lab.close()
