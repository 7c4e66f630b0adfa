"""`dask scheduler` and `dask worker` on separate hosts, which share no files with the driver."""

import json
import sys
from pathlib import Path

import pytest
from distributed import Security

import orchestrator

pytestmark = pytest.mark.namespaces

EXPERIMENT = """
import os, socket, time
from pathlib import Path
from helper import twice

def run(i: int, data: Path):
    time.sleep(0.1)
    return {"y": twice(i) + int(data.read_text()), "sees_files": os.path.exists(__file__),
            "host": int(os.environ["HOSTNAME"])}
"""


def test_a_users_experiment_completes_although_a_worker_is_cut_off(lab, hosts, tmp_path_factory):
    lab.write("mine.py", EXPERIMENT)
    lab.write("helper.py", "def twice(i): return 2 * i")
    lab.write("data.txt", "7")
    lab.study({"i": {"count": 200}, "data": "data.txt"})
    dask = [sys.executable, "-m", "dask"]
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    (head, *nodes), address = hosts.network(nodes=2), "tls://10.77.0.1:8786"
    keys, folder = Security.temporary(), tmp_path_factory.mktemp("keys")
    files = {"ca_file": keys.tls_ca_file, "cert": keys.tls_client_cert, "key": keys.tls_client_key}
    for name, text in files.items():
        (folder / name).write_text(text)
        quiet += [f"--tls-{name.replace('_', '-')}", folder / name]
    certificates = {name: str(folder / name) for name in files}
    lab.write("p.yaml", json.dumps({"cluster": address, "certificates": certificates}))
    hosts.start(head, *dask, "scheduler", "--host", "10.77.0.1", *quiet)
    for number, host in enumerate(nodes, start=2):
        hidden = ["sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', Path.cwd()]
        worker = ["worker", address, "--host", f"10.77.0.{number}", "--nthreads", "1", *quiet]
        named = ["env", f"HOSTNAME={number}"]
        hosts.start([*host, "unshare", "--mount"], *hidden, *named, *dask, *worker)
    lab.wait_for(lambda: hosts.listening(head, 8786))

    driver = lab.start("submit", "study.yaml", "--cluster", "p.yaml", "--no-report", prefix=head)
    lab.wait_for(
        lambda: lab.summary()["done"] and orchestrator.open_cube(lab.cube)["host"].max() == 3
    )
    hosts.run(head, "ip link set port3 down")
    _, errors = driver.communicate(timeout=200)
    assert driver.returncode == 0, errors
    ds = orchestrator.open_cube(lab.cube)
    assert ds["y"].values.tolist() == [2 * i + 7 for i in range(200)]
    assert (ds["sees_files"].max(), set(ds["host"].values)) == (0, {2, 3})
    assert all(process.poll() is None for process in hosts.processes[:2])
