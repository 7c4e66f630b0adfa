"""A real one-node SLURM, on a host that has only loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import xarray as xr

import orchestrator

pytestmark = pytest.mark.slurm

CONFIGURATION = """
ClusterName=test
SlurmctldHost={node}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={home}/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
KillWait=2
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
NodeName={node} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=all Nodes={node} Default=YES State=UP
"""
GATED = """
import os, time, orchestrator

def run(seed: int):
    while seed % 10 == 5 and not os.path.exists({gate!r}):
        time.sleep(0.1)
    return {{"y": orchestrator.stream(seed).random()}}
"""


@pytest.fixture
def node(hosts, lab, monkeypatch):
    host, name = hosts.add(), socket.gethostname().partition(".")[0]
    # glibc resolves nothing, not even a number, on a host whose only address is 127.0.0.1.
    hosts.run(host, "ip address add 127.0.0.2/8 dev lo")
    home = Path(tempfile.mkdtemp(prefix="slurm"))  # short, for the socket's sake
    home.chmod(0o755)
    (home / "spool").mkdir()
    (home / "slurm.conf").write_text(CONFIGURATION.format(node=name, home=home))
    (home / "key").touch(0o600)
    (home / "key").write_bytes(os.urandom(128))
    monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))
    files = [f"--{kind}-file={home}/{kind}" for kind in ("key", "pid", "seed", "log")]
    hosts.start(host, "munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)
    lab.wait_for((home / "munge.socket").exists)
    hosts.start(host, "slurmctld", "-D")
    hosts.start(host, "slurmd", "-D")
    lab.wait_for(lambda: b"idle" in subprocess.run([*host, "sinfo"], capture_output=True).stdout)
    yield host
    shutil.rmtree(home)


def profile(lab, size, **options):
    options = {"cores": 1, "memory": "2GB", "walltime": "00:10:00", "interface": "lo", **options}
    options["shared_temp_directory"] = str(Path.cwd())
    lab.write("slurm.yaml", json.dumps({"cluster": "slurm", **size, "options": options}))
    return ["submit", "study.yaml", "--cluster", "slurm.yaml", "--no-report"]


def test_a_study_survives_a_queue_and_cancelled_jobs_and_equals_the_local_cube(lab, hosts, node):
    def running():
        return set(hosts.run(node, "squeue --noheader --states=R --format=%i").split())

    lab.write("mine.py", GATED.format(gate=str(Path("gate").resolve())))
    lab.study({"seed": {"count": 40}})
    hosts.run(node, "scontrol update PartitionName=all State=DOWN")
    driver = lab.start(*profile(lab, {"jobs": 2}), prefix=node)
    lab.wait_for(lambda: "2 jobs waiting in the queue" in str(lab.summary()["activity"]))
    hosts.run(node, "scontrol update PartitionName=all State=UP")
    lab.wait_for(lambda: lab.summary()["done"] and len(running()) == 2)
    first = running()
    assert "tls://127.0.0.1" in hosts.run(node, f"scontrol write batch_script {min(first)} -")
    hosts.run(node, f"scancel {' '.join(first)}")
    lab.wait_for(lambda: len(running() - first) == 2)
    Path("gate").touch()
    _, errors = driver.communicate(timeout=120)
    assert (driver.returncode, "ssh -N -L" in errors) == (0, True), errors
    lab.wait_for(lambda: not hosts.run(node, "squeue --noheader"), seconds=30)
    local = lab.submit(out="local.zarr")
    xr.testing.assert_equal(orchestrator.open_cube(lab.cube)["y"], local["y"])


def test_the_driver_runs_as_a_job_and_scales_adaptively(lab, hosts, node, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    grid = {"n": [20, 40], "d": 30, "C": [1e-3, 1], "seed": {"count": 3}, "n_test": 50}
    lab.study(grid, experiment="covariate_shift")
    arguments = profile(lab, {"adapt": {"maximum": 2}}, cores=2, processes=2)[1:]
    recipe = Path(__file__).parents[2] / "cluster/driver.sbatch"
    subprocess.run([*node, "sbatch", "--wait", recipe, *arguments], check=True, timeout=180)
    local = lab.submit(out="local.zarr")
    xr.testing.assert_allclose(orchestrator.open_cube(lab.cube)["risk"], local["risk"], rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queue": "absent"}, "nvalid partition"),
        ({"job_script_prologue": ["exit 1"]}, "Jobs keep ending before their workers join"),
    ],
)
def test_jobs_that_cannot_run_are_a_clear_error(lab, node, options, message):
    lab.study({"n": [1], "seed": 0})
    result = lab.command(*profile(lab, {"jobs": 3}, **options), prefix=node)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    assert "Traceback" not in result.stderr
