"""Hosts of the tests' own: network namespaces, with no route to anywhere else."""

import subprocess
import uuid

import pytest


class Hosts:
    def __init__(self):
        self.names, self.processes = [], []

    def add(self):
        """A new host, as the prefix that runs a command on it."""
        self.names.append(f"krr-{uuid.uuid4().hex[:8]}")
        subprocess.run(["ip", "netns", "add", self.names[-1]], check=True)
        host = ["nsenter", f"--net=/run/netns/{self.names[-1]}"]
        self.run(host, "ip link set lo up")
        return host

    def run(self, host, command):
        return subprocess.run(
            [*host, *command.split()], check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def start(self, host, *command):
        self.processes.append(subprocess.Popen([*host, *map(str, command)], cwd="/"))

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        for name in self.names:  # whatever is left on these hosts was started by the test
            if left := self.run([], f"ip netns pids {name}").split():
                subprocess.run(["kill", "-9", *left], check=False)
            self.run([], f"ip netns delete {name}")


@pytest.fixture
def hosts():
    hosts = Hosts()
    yield hosts
    hosts.close()
