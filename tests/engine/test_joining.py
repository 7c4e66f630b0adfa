"""A worker must run the driver's own copy of this package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

from orchestrator import RunError
from orchestrator.programs.importing import OUR_ROOT


@pytest.mark.slow
def test_a_worker_whose_code_differs_under_the_same_version_is_refused(lab):
    for package in ("orchestrator", "solvers"):
        shutil.copytree(OUR_ROOT / package, f"theirs/{package}")
    edited = Path("theirs/orchestrator/streams.py")
    published = edited.read_bytes()
    edited.write_bytes(published.replace(b'"big"', b'"little"'))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--no-nanny", "--nthreads", "1"]
        environment = os.environ | {"PYTHONPATH": str(Path("theirs").resolve())}
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as worker:
            try:
                with pytest.raises(RunError, match=r"driver's code in orchestrator/streams.py\."):
                    lab.submit({"n": [1], "seed": [0]}, client=client)
                edited.write_bytes(published.replace(b"\n", b"\r\n"))
                assert lab.submit(client=client)["risk"].count() == 1
            finally:
                worker.kill()
