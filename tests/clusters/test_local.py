"""The default cluster, on a machine that other people use too."""

import asyncio
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import dask
import psutil
import pytest
from cryptography import x509
from distributed import Security, rpc
from tornado.web import RequestHandler

from orchestrator.engine.clusters import allowance
from orchestrator.engine.clusters.keys import temporary_keys
from orchestrator.engine.clusters.local import Local
from orchestrator.engine.clusters.profile import Profile
from orchestrator.engine.dashboard import server


@pytest.fixture(scope="module")
def running():
    """The user's own settings ask for Dask's HTTP API, which retires workers."""
    deployment = Local(Profile(workers=1, dashboard="127.0.0.1:0"))
    api = {"distributed.scheduler.http.routes": ["distributed.http.scheduler.api"]}
    with dask.config.set(api), deployment.connect(Path()) as client:
        yield client


def answers(address, security, timeout=0.3):
    async def ask():
        arguments = security.get_connection_args("client")
        async with rpc(address, connection_args=arguments, timeout=timeout) as peer:
            return await peer.echo(data=1) == 1

    try:
        return asyncio.run(ask())
    except OSError:
        return False


def test_scheduler_worker_and_nanny_answer_only_to_the_runs_keys(running):
    ours, stranger = running.security, temporary_keys()
    stranger.tls_ca_file = ours.tls_ca_file  # it trusts the servers, so that it is they who refuse
    [(worker, info)] = running.scheduler_info()["workers"].items()
    for address in (running.scheduler.address, worker, info["nanny"]):
        assert address.startswith("tls://127.0.0.1:") and answers(address, ours, timeout=60)
        assert not answers(address, stranger)
        assert not answers(address.replace("tls", "tcp"), Security())


def test_the_dashboard_offers_only_reading_and_no_key(running):
    def handlers(router):
        for rule in router.rules:
            yield from handlers(rule.target) if hasattr(rule.target, "rules") else [rule.target]

    scheduler = running.cluster.scheduler
    server.install(scheduler, "")
    applications = [scheduler.http_application, *scheduler.http_application.applications]
    found = {kind for each in applications for kind in handlers(each.default_router)}
    assert {"Handler", "WSHandler", "Logs"} <= {kind.__name__ for kind in found}
    for kind in found:
        assert "proxy" not in kind.__module__
        for verb in ("post", "put", "patch", "delete"):
            assert getattr(kind, verb) is getattr(RequestHandler, verb), (kind, verb)
    for page in ("json/identity.json", "info/main/logs.html", "info/main/workers.html", "metrics"):
        url = f"http://127.0.0.1:{scheduler.http_server.port}/{page}"
        with build_opener(ProxyHandler({})).open(url) as reply:
            assert b"PRIVATE KEY" not in reply.read()


def test_workers_listen_on_loopback_and_import_from_no_folder_of_another_users(running):
    def look():
        sockets = psutil.Process().net_connections()
        return {each.laddr.ip for each in sockets if each.status == "LISTEN"}, sys.path

    [(hosts, path)] = running.run(look).values()
    # Other tests' workers run in this process, and leave their folders on its path.
    folders = [Path(each) for each in {*path} - {*sys.path} if "dask-scratch-space" in each]
    assert hosts == {"127.0.0.1"} and folders
    for folder in folders:
        assert any(parent.stat().st_mode & 0o077 == 0 for parent in folder.parents)


def test_keys_are_new_for_each_run_and_valid_on_a_host_whose_clock_is_wrong():
    keys = temporary_keys()
    assert keys.tls_worker_key != temporary_keys().tls_worker_key
    certificate = x509.load_pem_x509_certificate(keys.tls_ca_file.encode())
    now, error = datetime.now(UTC), timedelta(days=400)
    assert certificate.not_valid_before_utc < now - error
    assert certificate.not_valid_after_utc > now + error


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/user.slice/user-7.slice/session-3.scope",
            {
                "user.slice/user-7.slice/session-3.scope/memory.max": "max",
                "user.slice/user-7.slice/session-3.scope/cpu.max": "max 100000",
                "user.slice/user-7.slice/memory.max": "900000000",
                "user.slice/user-7.slice/cpu.max": "250000 100000",
                "user.slice/memory.high": "2000000000",
            },
        ),
        (
            "4:memory:/slurm/job_9/step_0\n3:cpu,cpuacct:/slurm/job_9\n1:name=systemd:/\n0::/",
            {
                "memory/slurm/job_9/step_0/memory.limit_in_bytes": "9223372036854771712",
                "memory/slurm/job_9/memory.limit_in_bytes": "900000000",
                "cpu,cpuacct/slurm/job_9/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/slurm/job_9/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/slurm/cpu.cfs_quota_us": "300000",
                "cpu,cpuacct/slurm/cpu.cfs_period_us": "100000",
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_workers_are_sized_for_a_limit_at_any_level(lab, monkeypatch, membership, files):
    for name, text in {"membership": membership, **files}.items():
        lab.write(name, text + "\n")
    monkeypatch.setattr(allowance, "MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(allowance, "MOUNT", Path())
    monkeypatch.setattr("dask.system.CPU_COUNT", 64)
    deployment = Local(Profile())
    assert (deployment.workers, deployment.worker_memory) == (3, 3e8)
