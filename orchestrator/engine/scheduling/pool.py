"""The workers that a run can use: checked on arrival, given the job, and watched."""

import asyncio
import sys
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import psutil
from distributed import Client

from orchestrator.engine.progress import say
from orchestrator.engine.provenance import PACKAGE, version_probe
from orchestrator.engine.worker import entry_points
from orchestrator.engine.worker.messages import Job, Usage
from orchestrator.errors import RunError
from orchestrator.programs.own_edits import own_source

SILENT_SECONDS = 30.0
"""Workers send heartbeats while cells run, so one that is silent for this long is cut off."""

_READING_SECONDS = 0.5

T = TypeVar("T")


@dataclass(eq=False)
class Worker:
    address: str
    threads: int
    memory: float
    local: bool = False
    has_job: bool = False  # it passed the checks, so it is safe to send it calls
    last_read: float = 0.0  # when it was asked what its cells have printed
    last_seen: float = 0.0  # its last heartbeat, by the scheduler's clock
    last_heard: float = 0.0  # when the driver learnt of that heartbeat, by the driver's clock
    cpu: float = 0.0  # percent of a core, with its cells
    running: list[Usage] = field(default_factory=list)


def in_background(client: Client, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Run on the client's event loop, so that a slow network never blocks the driver."""
    loop: Any = client.loop
    return asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)


def _other_python(versions: dict[str, Any]) -> str | None:
    """The minor version in Dask's own report, unless it is ours. Our bytecode would crash it."""
    theirs = ".".join(versions["host"]["python"].split(".")[:2])
    return None if theirs == "{}.{}".format(*sys.version_info) else theirs


class _Unfit(Exception):
    """A worker cannot run the job. The message says why, and the remedy."""


class WorkerPool:
    """Follows the scheduler's list of workers. Those in `ready` have the job and are alive."""

    def __init__(self, client: Client, job: Job, log: Callable[[str], None]) -> None:
        self.client, self.job, self.log = client, job, log
        self._reading: dict[Worker, Future[dict[str, str]]] = {}
        self._next_reading = 0.0
        self.ready: dict[str, Worker] = {}
        self.listed = False
        self._known: dict[str, Worker] = {}
        self._arriving: dict[Worker, Future[dict[str, str | None]]] = {}
        self._initial: set[Worker] = set()
        self._listing: Future[dict[str, Any]] | None = None
        self._asked, self._answered = 0.0, time.monotonic()
        self._updated = self._answered
        self._driver_versions = version_probe()()
        version, python = self._driver_versions[PACKAGE], self._driver_versions["python"]
        self._remedy = f"Install version {version} under Python {python} on every worker."
        self._driver_source = own_source()
        self._said: set[str] = set()
        self._own_hosts = {a.address for nic in psutil.net_if_addrs().values() for a in nic}

    @property
    def checking(self) -> bool:
        """Whether the workers that were there at the start are still being checked."""
        return not self.listed or any(worker in self._arriving for worker in self._initial)

    @property
    def local_cores_used(self) -> float:
        """How many cores of the driver's machine its workers keep busy."""
        return sum(worker.cpu for worker in self.ready.values() if worker.local) / 100

    def update(self) -> None:
        before, self._updated = self._updated, time.monotonic()
        if (now := self._updated) - before > SILENT_SECONDS / 6:  # the driver was not listening
            self._answered = now
            for worker in self._known.values():
                worker.last_heard = now
        if self._listing is not None and self._listing.done():
            listing, self._listing = self._listing, None
            if not listing.cancelled() and listing.exception() is None:
                self._answered = now
                self._apply_listing(listing.result()["workers"], now)
            elif not listing.cancelled() and isinstance(error := listing.exception(), RunError):
                raise error
            elif now - self._answered > SILENT_SECONDS or self.client.status == "closed":
                raise RunError(
                    "The scheduler has stopped answering. Finished cells are saved: "
                    "restart it and submit again."
                )
        pause = 0.25 + len(self._known) / 200 if self.ready else 0.05
        if self._listing is None and now - self._asked > pause:
            self._asked, self._listing = now, in_background(self.client, self._list())
        for worker, arrival in list(self._arriving.items()):
            if arrival.done():
                del self._arriving[worker]
                self._admit(worker, arrival)
        self._read_printed(now)

    def forget(self, worker: Worker) -> None:
        """Stop using a worker. If the scheduler still lists it, it is checked anew."""
        if self._known.get(worker.address) is worker:
            del self._known[worker.address]
            self.ready.pop(worker.address, None)

    def close(self) -> None:
        """End our cells' processes. Cancelling a Dask task would leave it running."""
        for future in [*self._arriving.values(), *filter(None, [self._listing])]:
            future.cancel()
        addresses = [*self.ready, *(w.address for w in self._arriving if w.has_job)]
        with suppress(Exception):
            ending = self._run(addresses, entry_points.uninstall, self.job.token)
            wait([last := in_background(self.client, ending)], timeout=3)
            for reading in [*self._reading.values(), last]:
                self._log_reading(reading)
        for reading in self._reading.values():
            reading.cancel()

    def _read_printed(self, now: float) -> None:
        """Ask the workers in turn, so that the cost to the driver does not grow with them."""
        for worker, reading in list(self._reading.items()):
            if reading.done() or worker.address not in self.ready:
                self._log_reading(self._reading.pop(worker))
                reading.cancel()
        if now > self._next_reading:
            self._next_reading = now + _READING_SECONDS
            if unasked := [w for w in self.ready.values() if w not in self._reading]:
                worker = min(unasked, key=lambda worker: worker.last_read)
                worker.last_read = now
                asking = self._run([worker.address], entry_points.take_printed, self.job.token)
                self._reading[worker] = in_background(self.client, asking)

    def _log_reading(self, reading: Future[dict[str, str]]) -> None:
        if reading.done() and not reading.cancelled() and reading.exception() is None:
            for text in reading.result().values():
                self.log(text)

    async def _list(self) -> dict[str, Any]:
        scheduler: Any = self.client.scheduler
        async with asyncio.timeout(SILENT_SECONDS):
            if not self.listed and (python := _other_python(await scheduler.versions())):
                raise RunError(
                    f"The scheduler runs Python {python}, and would garble the tasks that it "
                    f"passes on. Start it under Python {self._driver_versions['python']}."
                )
            return dict(await scheduler.identity(n_workers=-1))

    async def _run(self, addresses: list[str], *call: Any) -> Any:
        return await self.client.run(*call, workers=addresses) if addresses else {}

    async def _prepare(self, worker: Worker) -> dict[str, str | None]:
        """Check a worker, give it the job, and return its versions."""

        async def run(*call: Any) -> Any:
            [answer] = (await self._run([worker.address], *call)).values()
            return answer

        version = self._driver_versions[PACKAGE]
        async with asyncio.timeout(10 * SILENT_SECONDS):
            scheduler: Any = self.client.scheduler
            answers = await scheduler.broadcast(msg={"op": "versions"}, workers=[worker.address])
            if python := _other_python(answers[worker.address]):
                raise _Unfit(f"runs Python {python}. {self._remedy}")
            versions = await run(version_probe())
            if (theirs := versions[PACKAGE]) != version:
                problem = f"has {PACKAGE} {theirs}" if theirs else f"lacks {PACKAGE}"
                raise _Unfit(f"{problem}. {self._remedy}")
            source = await run(entry_points.source_in_use)
            if files := sorted(dict(self._driver_source.items() - source.items())):
                more = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
                raise _Unfit(
                    f"has {PACKAGE} {version}, but not the driver's code in {files[0]}{more}. "
                    "Install the driver's own copy on every worker, and restart them."
                )
            worker.has_job = True
            await run(entry_points.install, self.job, worker.threads, worker.memory)
            await run(entry_points.report_usage)
            await run(entry_points.follow_driver, self.job.token, self.client.id)
            return dict(versions)

    def _apply_listing(self, listed: dict[str, Any], now: float) -> None:
        for address, info in listed.items():
            if address not in self._known and info["status"] == "running":
                threads = max(1, info["nthreads"] // self.job.blas_threads)
                worker = Worker(address, threads, info["memory_limit"] or float("inf"))
                worker.local = info["host"] in self._own_hosts
                worker.last_heard, self._known[address] = now, worker
                self._arriving[worker] = in_background(self.client, self._prepare(worker))
        if not self.listed:
            self.listed, self._initial = True, set(self._arriving)
        for address, worker in list(self._known.items()):
            info = listed.get(address)
            if info is None:
                self.forget(worker)
            elif info["status"] == "running" and info["last_seen"] != worker.last_seen:
                worker.last_seen, worker.last_heard = info["last_seen"], now
                cells = info["metrics"].get(entry_points.METRIC, {}).get(self.job.token, [])
                worker.cpu, worker.running = info["metrics"]["cpu"], [Usage(**c) for c in cells]
            elif now - worker.last_heard > SILENT_SECONDS + len(listed) / 10:
                self._say_once(f"Worker {address} is silent or paused. Its cells go to others.")
                self._initial.discard(worker)
                self.forget(worker)

    def _admit(self, worker: Worker, arrival: Future[dict[str, str | None]]) -> None:
        if self._known.get(worker.address) is not worker:
            return
        error = arrival.exception()
        if isinstance(error, OSError | KeyError):  # it left, or cannot be reached yet
            self.forget(worker)
            return
        if error is None:
            self.ready[worker.address], theirs = worker, arrival.result()
            for name, ours in self._driver_versions.items():
                if theirs[name] != ours:
                    found = f"{name} {theirs[name]}" if theirs[name] else f"no {name}"
                    self._say_once(f"Mismatch: a worker has {found}, and the driver has {ours}.")
            return
        unforeseen = f"cannot run {PACKAGE} ({type(error).__name__}: {error}). {self._remedy}"
        message = f"Worker {worker.address} {error if isinstance(error, _Unfit) else unforeseen}"
        if worker in self._initial or not self.ready:
            raise RunError(message)
        self._say_once(f"{message} The run goes on without it.")

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            say(message)
