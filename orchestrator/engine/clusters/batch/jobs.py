"""A run's batch jobs: submitted, followed until they end, and cancelled."""

import asyncio
import itertools
import shlex
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.engine.clusters.batch.commands import CommandFailed, job_id, mentions, run
from orchestrator.engine.clusters.batch.queues import QUEUES, QueueEntry, State, by_cluster
from orchestrator.engine.clusters.failures import Outage, last_complaint
from orchestrator.engine.progress import say

GONE_SECONDS = 30.0  # long enough for a nanny to restart its worker
SHORTEST_PAUSE, LONGEST_PAUSE = 4.0, 60.0  # between looks at the queue


@dataclass(eq=False)
class BatchJob:
    id: str
    since: float  # when it was submitted, or last had a worker
    joined: bool = False
    state: State = State.QUEUED
    reason: str = ""
    listed: bool = True  # once the system has forgotten a job, its id may become another's


class Jobs:
    """The jobs of a dask-jobqueue cluster, which supplies their scheduler and their scripts.

    Its own `scale` is not used: it hides refusals, and cancels a job whichever workers are busy.
    """

    def __init__(self, cluster: Any) -> None:
        self.cluster = cluster
        self.alive: dict[str, BatchJob] = {}  # by the name that their workers start with
        self.queue_outage = Outage()
        systems = (getattr(base, "config_name", "") for base in cluster.job_cls.__mro__)
        self._system = next((system for system in systems if system in QUEUES), None)
        self.queue = QUEUES.get(self._system or "")
        self._numbers = itertools.count()
        self._cancel_command: list[str] = []
        self._to_cancel: set[str] = set()
        self._logs: str | None = None
        self._read_at = 0.0

    def name_of(self, worker: object) -> str:
        """A job with several workers numbers them, after its own name."""
        return str(worker) if str(worker) in self.alive else str(worker).rpartition("-")[0]

    def submit(self) -> None:
        scheduler = self.cluster.scheduler
        name = f"{type(self.cluster).__name__}-{next(self._numbers)}"
        address = scheduler.contact_address or scheduler.address
        job = self.cluster.job_cls(address, name=name, **self.cluster.new_spec["options"])
        self._cancel_command, self._logs = shlex.split(job.cancel_command), job.log_directory
        ours = job_id(_submitted(job), self._system, _own_pattern(type(job)))
        self.alive[name] = BatchJob(ours, time.monotonic())

    def follow(self, connected: set[str]) -> list[BatchJob]:
        """Given the jobs that have workers, drop and return those that have ended."""
        now = time.monotonic()
        absent = {name: job for name, job in self.alive.items() if name not in connected}
        for job in (job for name, job in self.alive.items() if name in connected):
            job.since, job.joined, job.state = now, True, State.STARTED
        # The longer a job has waited, the less often we ask. With none waiting, we never do.
        waited = max((now - job.since for job in absent.values()), default=0.0)
        pause = min(max(waited / 2, SHORTEST_PAUSE), LONGEST_PAUSE)
        settled = [job for job in absent.values() if now - job.since >= SHORTEST_PAUSE]
        if (settled or self._to_cancel) and now - self._read_at >= pause and self.queue_outage.due:
            self._read_queue(settled)
        ended = [
            name
            for name, job in absent.items()
            if job.state in (State.ENDED, State.STUCK)
            or (job.joined and now - job.since > GONE_SECONDS)
        ]
        return self.cancel(ended)

    def cancel(self, names: list[str]) -> list[BatchJob]:
        """If the batch system does not answer, the jobs are cancelled when it does again."""
        jobs = [self.alive.pop(name) for name in names]
        self._send_cancel({job.id for job in jobs if job.listed})
        return jobs

    def close(self) -> None:
        self._send_cancel(self._to_cancel)
        self.cancel(list(self.alive))
        with suppress(CommandFailed):  # most systems also complain of a job that has just ended
            self._to_cancel &= _alive(self._listing(self._to_cancel))
        if self._to_cancel:
            command = "; ".join(map(shlex.join, self._cancellations(self._to_cancel).values()))
            say(f"Some jobs could not be cancelled. When the batch system answers, run: {command}")

    def why_ended(self, job: BatchJob) -> str:
        """The system's reason for not starting the job, or else the job's last complaint."""
        if job.state is State.STUCK:
            return f"job {job.id} could not be started: {job.reason}"
        files = Path(self._logs).glob("*") if self._logs else []
        with suppress(OSError):
            for file in sorted(file for file in files if mentions(file.name, job.id)):
                if line := last_complaint(file.read_text(errors="replace")[-20_000:]):
                    return f"{line} (in {file})"
        return f"job {job.id}: {job.reason or 'it left the queue'}, with no log in {self._logs}"

    def _read_queue(self, jobs: list[BatchJob]) -> None:
        self._read_at = time.monotonic()
        try:
            listing = self._listing({job.id for job in jobs} | self._to_cancel)
        except CommandFailed as error:
            self.queue_outage.failed(str(error))
            return
        self.queue_outage.ended()
        for job in jobs if self.queue else []:
            _, job.state, job.reason = listing.get(job.id, QueueEntry(job.id, State.ENDED))
            job.listed = job.id in listing
            job.joined &= job.state is not State.QUEUED  # it was preempted, and will run again
        left, self._to_cancel = self._to_cancel, set()
        self._send_cancel(left & _alive(listing))

    def _listing(self, ids: set[str]) -> dict[str, QueueEntry]:
        entries = self.queue(sorted(ids)) if self.queue and ids else []
        return {entry.id: entry for entry in entries}

    def _cancellations(self, ids: set[str]) -> dict[frozenset[str], list[str]]:
        """The commands that cancel these jobs, by the jobs that each one cancels."""
        return {
            frozenset(jobs.values()): [*self._cancel_command, *cluster, *jobs]
            for cluster, jobs in by_cluster(ids)
        }

    def _send_cancel(self, ids: set[str]) -> None:
        for jobs, command in self._cancellations(ids).items():
            try:
                run(command)
                self._to_cancel -= jobs
            except CommandFailed:
                self._to_cancel |= jobs


def _alive(listing: dict[str, QueueEntry]) -> set[str]:
    return {entry.id for entry in listing.values() if entry.state is not State.ENDED}


def _submitted(job: Any) -> str:
    """Submit a job in its class's way, but with our `run`, and return the system's reply."""

    async def call(command: list[str], **_: Any) -> str:
        return run(command)

    job._call = call
    with job.job_file() as script:
        if getattr(job, "use_stdin", False):  # dask-jobqueue would discard bsub's complaints
            return run(shlex.split(job.submit_command), script=script)
        return str(asyncio.run(job._submit_job(script)))


def _own_pattern(job_class: Any) -> str | None:
    """The pattern of ids that a site's class sets, in place of dask-jobqueue's."""
    source = next(base for base in job_class.__mro__ if "job_id_regexp" in vars(base))
    return None if source.__module__.startswith("dask_jobqueue.") else str(source.job_id_regexp)
