"""A real sshd on each of three hosts, with a configuration, keys and a port of the test's own."""

import getpass
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

pytestmark = pytest.mark.namespaces

PORT = 2222
PLAIN = ["--cluster", "tcp://10.77.0.2:8786"]  # the scheduler, without TLS
CONFIGURATION = """
Port {port}
HostKey {home}/host
AuthorizedKeysFile {home}/user.pub
AuthenticationMethods publickey
StrictModes no
PermitUserRC no
PidFile none
SetEnv HOME={home} PYTHONPATH={path}
"""


class Site:
    def __init__(self, lab, hosts):
        self.lab, self.hosts, self.home = lab, hosts, Path("ssh").resolve()
        self.home.mkdir()
        for key in ("host", "user", "stranger"):
            make = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.home / key]
            subprocess.run(make, check=True)
        known = f"[10.77.0.*]:{PORT} {(self.home / 'host.pub').read_text()}"
        (self.home / "known_hosts").write_text(known)
        path = os.environ.get("PYTHONPATH", "")
        (self.home / "config").write_text(
            CONFIGURATION.format(port=PORT, home=self.home, path=path)
        )
        self.desk, *self.servers = hosts.network(nodes=3)
        for server in self.servers:
            self.boot(server)

    def boot(self, server):
        private_run = 'mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd && exec "$@"'
        sshd = ["/usr/sbin/sshd", "-D", "-e", "-f", self.home / "config"]
        self.hosts.start([*server, "unshare", "--mount"], "sh", "-c", private_run, "sh", *sshd)
        self.lab.wait_for(lambda: self.hosts.listening(server, PORT))

    def options(self, key="user", **more):
        connect = {"port": PORT, "username": getpass.getuser(), "config": None, "agent_path": None}
        connect["known_hosts"] = str(self.home / "known_hosts")
        connect["client_keys"] = [str(self.home / key)]
        return {
            "hosts": ["10.77.0.2", "10.77.0.3", "10.77.0.4"],
            "connect_options": connect,
            "scheduler_options": {"host": "10.77.0.2", "port": 8786},
            "worker_options": {"nthreads": 1, "memory_limit": "2GB"},
        } | more

    def idle(self):
        return all(len(self.hosts.pids(server)) == 1 for server in self.servers)


@pytest.fixture
def site(lab, hosts):
    return Site(lab, hosts)


def test_a_noisy_study_survives_a_host_that_reboots(lab, gated, hosts, site):
    gated.write(cells=90, passes=50, chatter=100_000)
    driver = lab.start(*gated.command(cluster="ssh", options=site.options()), prefix=site.desk)
    gated.wait_for(driver, lambda: len(gated.held()) == 2)
    for pid in hosts.pids(site.servers[1]):
        assert b"PRIVATE" not in Path(f"/proc/{pid}/cmdline").read_bytes()
    plain = lab.command("submit", "study.yaml", "--out", "x.zarr", *PLAIN, prefix=site.desk)
    assert "No scheduler can be reached" in plain.stderr

    hosts.crash(site.servers[2])
    gated.wait_for(driver, lambda: "10.77.0.4 was lost" in str(lab.summary()["activity"]))
    site.boot(site.servers[2])
    gated.wait_for(driver, lambda: str(gated.held()[-1]) in hosts.pids(site.servers[2]))
    errors = gated.finish(driver)
    assert f"-p {PORT} {getpass.getuser()}@10.77.0.2" in errors  # the tunnel to the dashboard
    lab.wait_for(site.idle, seconds=30)


def test_a_killed_driver_leaves_nothing_running(lab, gated, site):
    command = gated.command(cluster="distributed.SSHCluster", workers=1, options=site.options())
    with TemporaryDirectory(dir="/run") as own:  # each host has a /run of its own
        driver = lab.start(*command, prefix=[*site.desk, "env", f"TMPDIR={own}"])
        [worker] = gated.wait_for(driver, gated.held)
        assert not Path(f"/proc/{worker}/root{own}").exists()
        driver.kill()
    lab.wait_for(site.idle, seconds=40)


def test_a_failure_to_start_names_the_host_and_the_cause(lab, gated, site):
    for options, host, cause in [
        (site.options(key="stranger"), 2, "Permission denied"),
        (site.options(remote_python="/absent/python"), 2, "No such file or directory"),
        (site.options(worker_options={"interface": "ib9"}), 3, "'ib9' is not a valid network"),
    ]:
        result = lab.command(*gated.command(cluster="ssh", options=options), prefix=site.desk)
        last = result.stderr.splitlines()[-1]
        assert result.returncode == 2
        assert f"did not start on 10.77.0.{host}" in last and cause in last, result.stderr
    lab.wait_for(site.idle, seconds=30)
