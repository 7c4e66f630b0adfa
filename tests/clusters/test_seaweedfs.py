"""A cube on a real S3 server, SeaweedFS, on a host that has only loopback."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import xarray as xr

import orchestrator
from tests.cube.s3_server import KEY_ID, SECRET

pytestmark = pytest.mark.namespaces

WEED = Path(__file__).parents[2] / ".venv/seaweedfs/bin/weed"  # installed by the Makefile
CUBE = "s3://lab/my runs/étude.zarr"


@pytest.fixture
def host(hosts, lab, s3, monkeypatch):
    """It checks each request's signature. The fixture `s3` brings the clients' other settings."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:8333")
    monkeypatch.delenv("AWS_SESSION_TOKEN")
    host, home = hosts.add(), Path(tempfile.mkdtemp(prefix="weed"))
    credentials = [{"accessKey": KEY_ID, "secretKey": SECRET}]
    user = {"name": "lab", "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
    (home / "s3.json").write_text(json.dumps({"identities": [user]}))
    options = [f"-dir={home}", "-ip=127.0.0.1", "-master.telemetry=false", "-volume.max=16"]
    options += ["-master.volumeSizeLimitMB=16", "-volume.minFreeSpace=10MiB"]
    options += ["-s3", f"-s3.config={home}/s3.json", f"-s3.localSocket={home}/s3.sock"]
    private = ["env", f"TMPDIR={home}", WEED, f"-logdir={home}"]
    hosts.start(host, *private, "server", *options, f"-filer.localSocket={home}/filer.sock")
    lab.wait_for(lambda: hosts.listening(host, 8333))
    script = "import s3fs; s3fs.S3FileSystem().call_s3('create_bucket', Bucket='lab')"
    subprocess.run([*host, sys.executable, "-c", script], check=True)
    yield host
    shutil.rmtree(home, ignore_errors=True)


def test_a_cube_survives_a_kill_refuses_a_second_driver_and_is_extended(lab, gated, host):
    def run(*arguments, prefix=()):
        return lab.command(*arguments, prefix=[*host, *prefix])

    submit = [*gated.command(workers=1), "--out", CUBE]
    first = lab.start(*submit, prefix=host)
    gated.wait_for(first, gated.held)
    second = run(*submit)
    assert (second.returncode, "already running" in second.stderr) == (2, True), second.stderr
    first.kill()
    first.wait()
    Path("gate").touch()
    gated.write(cells=50)
    resumed = run(*submit)
    assert resumed.returncode == 0 and " 0 kept" not in resumed.stderr, resumed.stderr
    assert run("export", CUBE, "copy.zarr").returncode == 0
    xr.testing.assert_equal(orchestrator.open_cube("copy.zarr")["y"], lab.submit()["y"])
    denied = run("status", CUBE, prefix=["env", "AWS_SECRET_ACCESS_KEY=wrong"])
    assert "403 SignatureDoesNotMatch. Check AWS_ACCESS_KEY_ID" in denied.stderr
