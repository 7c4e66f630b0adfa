"""Hosts reached over SSH, with the options of `distributed.SSHCluster`.

That class is not used. It stops reading its workers' output, which freezes them; it drops the cause
when one fails; it never restarts one; and it leaves them all running if the driver is killed.
"""

import asyncio
import inspect
import json
import re
import shlex
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Nanny, Worker
from distributed.core import Server
from pydantic import BaseModel, Field, ValidationError

from orchestrator.engine.clusters import ssh_host
from orchestrator.engine.clusters.deployment import (
    Deployment,
    announce_dashboard,
    open_client,
    quiet_dask,
)
from orchestrator.engine.clusters.failures import Outage, last_complaint, root_causes
from orchestrator.engine.clusters.keys import temporary_keys
from orchestrator.engine.clusters.profile import (
    Profile,
    check_arguments,
    check_scheduler_options,
    check_worker_memory,
    tls_settings,
)
from orchestrator.errors import InputError, RunError, counted

_START_SECONDS = 180
_CONNECTION: dict[str, Any] = {"connect_timeout": 30, "keepalive_interval": 20}
_TAIL = 20_000  # characters of a host's output, kept to say why it stopped


class _Options(BaseModel, extra="forbid"):
    hosts: list[str] = Field(min_length=2)
    connect_options: dict[str, Any] | list[dict[str, Any]] = {}
    remote_python: str | list[str] | None = None
    scheduler_options: dict[str, Any] = {}
    worker_options: dict[str, Any] = {}
    worker_class: str = "distributed.Nanny"


@dataclass
class _Host:
    name: str
    connect_options: dict[str, Any]
    python: str
    address: Future[str] = field(default_factory=Future)  # of the first server to start there
    outage: Outage = field(default_factory=Outage)

    @property
    def login(self) -> str:
        user, port = (self.connect_options.get(key) for key in ("username", "port"))
        return f"{f'-p {port} ' if port else ''}{f'{user}@' if user else ''}{self.name}"

    async def keep_running(self, arguments: dict[str, Any], restart: bool) -> None:
        while True:
            try:
                cause = await self._run(arguments)
            except Exception as error:  # asyncssh raises many kinds
                cause = root_causes(error)
            if not self.address.done():
                self.address.set_exception(RunError(cause))
                return
            if not restart:
                return
            self.outage.failed(f"{self.name} was lost: {cause}")
            while not self.outage.due:
                await asyncio.sleep(0.5)

    async def _run(self, arguments: dict[str, Any]) -> str:
        """Run servers on the host until they end, and say why they did."""
        import asyncssh

        command = f"{self.python} -c 'import json; exec(json.loads(input()))'"
        async with (
            asyncssh.connect(self.name, **(_CONNECTION | self.connect_options)) as connection,
            connection.create_process(command, stderr=asyncssh.STDOUT, errors="replace") as process,
        ):
            with suppress(BrokenPipeError):  # it has ended already, and its output says why
                for part in (inspect.getsource(ssh_host), arguments):
                    process.stdin.write(json.dumps(part) + "\n")
            tail, ready = "", None
            while text := await process.stdout.read(_TAIL):
                tail = tail[-_TAIL:] + text
                if not ready and (ready := re.search(rf"{ssh_host.READY} (\S+)\n", tail)):
                    tail = tail[ready.end() :]
                    self.outage.ended()
                    if not self.address.done():
                        self.address.set_result(ready[1])
            await process.wait_closed()
            killed = process.exit_signal and f"killed by SIG{process.exit_signal[0]}"
            return killed or last_complaint(tail) or f"exit code {process.exit_status}"


class Ssh(Deployment):
    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        try:
            self.options = options = _Options.model_validate(profile.options)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"The profile's options.{first['loc'][0]}: {first['msg']}. SSH needs `hosts`, the "
                "scheduler's and then the workers', and takes "
                f"{', '.join(list(_Options.model_fields)[1:])}."
            ) from None
        check_scheduler_options(options.scheduler_options)
        if options.worker_class == "distributed.Nanny":
            takers = (lambda n_workers: None, Nanny, Worker, Server)
            check_arguments(options.worker_options, "options.worker_options", *takers)
        memory = options.worker_options.get("memory_limit", "auto")
        if not re.fullmatch(r"auto|None|0?\.\d+|[01](\.0)?", str(memory)):  # a share of the host
            check_worker_memory(memory, "options.worker_options.memory_limit")
        pythons = options.remote_python or shlex.quote(sys.executable)
        columns = [
            value if isinstance(value, list) else [value] * len(options.hosts)
            for value in (options.hosts, options.connect_options, pythons)
        ]
        if len(set(map(len, columns))) > 1:
            raise InputError("A list of connect_options or remote_python needs one for each host.")
        self.head, *nodes = (_Host(*row) for row in zip(*columns, strict=True))
        if profile.adapt or (profile.size or 0) > len(nodes):
            raise InputError(
                f"Over SSH, `hosts` sets the size: {counted(len(nodes), 'host')} for workers. "
                "Drop `adapt` and `workers`, or list more hosts."
            )
        self.nodes = nodes[: profile.size]
        self.name = f"ssh, {counted(len(self.nodes), 'host')}"

    @contextmanager
    def connect(self, cube: Path) -> Iterator[Client]:
        # The hosts are sent Dask's settings, and lack this process's temporary folder.
        settings = {"temporary-directory": dask.config.get("temporary-directory", None)}
        with quiet_dask(settings | self._settings()), _event_loop() as loop, ExitStack() as stack:
            scheduler = {"dashboard_address": self.profile.dashboard, "dashboard": True}
            if dask.config.get("distributed.comm.require-encryption"):
                scheduler["protocol"] = "tls"
            scheduler |= self.options.scheduler_options
            worker = {"dashboard_address": "127.0.0.1:0", "death_timeout": 60}
            worker |= self.options.worker_options
            count = worker.pop("n_workers", 1)

            def start(hosts: list[_Host], **arguments: Any) -> list[str]:
                arguments["config"] = json.loads(json.dumps(dask.config.config, default=str))
                for host in hosts:
                    running = host.keep_running(arguments, restart=host is not self.head)
                    asyncio.run_coroutine_threadsafe(running, loop)
                return [_started(host) for host in hosts]

            [address] = start(
                [self.head], cls="distributed.Scheduler", args=[], options=scheduler, count=1
            )
            try:
                client = stack.enter_context(open_client(address))
            except OSError as error:
                raise RunError(
                    f"The scheduler started on {self.head.name}, but cannot be reached from here: "
                    f"{root_causes(error)} Give it a `host` and a `port` in scheduler_options."
                ) from None
            cls = self.options.worker_class
            start(self.nodes, cls=cls, args=[address], options=worker, count=count)
            announce_dashboard(client, str(scheduler["dashboard_address"]), self.head.login)
            self.last_had_workers = time.monotonic()
            yield client

    def poll(self, workers: int, demand: int) -> str:
        if workers:
            self.last_had_workers = time.monotonic()
        lost = [node.outage for node in self.nodes if node.outage.cause]
        if not lost:
            return "" if workers else "waiting for workers"
        lost[0].give_up_if_long(self.last_had_workers)
        return lost[0].cause if len(lost) == 1 else f"{len(lost)} hosts are lost"

    def _settings(self) -> dict[str, Any]:
        """The profile's certificates, or Dask's own, or else keys made for this run."""
        configured = dask.config.get("distributed.comm.require-encryption")
        if self.profile.certificates or configured or not self.profile.tls:
            return self.profile.dask_settings
        keys = temporary_keys().get_tls_config_for_role("client")
        return tls_settings(keys["ca_file"], keys["cert"], keys["key"])


def _started(host: _Host) -> str:
    try:
        return host.address.result(_START_SECONDS)
    except (RunError, TimeoutError) as error:
        cause = str(error).rstrip(".") or f"no answer in {_START_SECONDS} s"
        raise RunError(
            f"Dask did not start on {host.name}: {cause}. Check that `ssh {host.login}` works "
            f"without a password, and that {host.python} has this package there."
        ) from None


@contextmanager
def _event_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """A loop in a thread. Leaving cancels its tasks, which hangs up on every host."""
    running: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

    async def run() -> None:
        leaving = asyncio.Event()
        running.set_result((asyncio.get_running_loop(), leaving))
        await leaving.wait()

    thread = threading.Thread(target=asyncio.run, args=(run(),), daemon=True)
    thread.start()
    loop, leaving = running.result()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(leaving.set)
        thread.join(5)
