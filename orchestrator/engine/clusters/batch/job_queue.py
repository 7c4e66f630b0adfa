"""A batch system, with jobs replaced as they end and its outages waited out."""

import inspect
import os
import re
import shlex
import shutil
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from dask.utils import parse_bytes
from distributed import Client, Scheduler, SchedulerPlugin
from distributed.utils import get_ip_interface

from orchestrator.engine.clusters.allowance import PER_REMOTE_WORKER, allow_open_files
from orchestrator.engine.clusters.batch.commands import CommandFailed
from orchestrator.engine.clusters.batch.jobs import Jobs
from orchestrator.engine.clusters.batch.queues import State
from orchestrator.engine.clusters.by_class import ByClass, Workers
from orchestrator.engine.clusters.failures import Outage
from orchestrator.engine.clusters.profile import (
    Profile,
    check_scheduler_options,
    check_worker_memory,
    refusing,
)
from orchestrator.engine.progress import duration, say
from orchestrator.errors import InputError, RunError, counted
from orchestrator.locations import beside

_FALSE_STARTS = 3  # jobs in a row that end before any of their workers joins
# Dask imports from its scratch folder. In /tmp itself, another user could have made it first.
# The job's shell runs this, and a node may lack the TMPDIR that the job was submitted with.
_PRIVATE_FOLDER = "`mktemp -d || mktemp -d /tmp/orchestrator-XXXXXX`"


class _Arrivals(SchedulerPlugin):
    """The name of every worker that has joined, even one that left before the next upkeep."""

    def __init__(self) -> None:
        self.names: list[object] = []

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.names.append(scheduler.workers[worker].name)


class JobQueue(ByClass):
    def __init__(self, profile: Profile, factory: Callable[..., Any]) -> None:
        super().__init__(profile, factory)
        self.job_class = factory.job_cls  # type: ignore[attr-defined]
        self._command = shlex.split(self.job_class.submit_command)[0]
        try:
            self.cores = int(self._setting("cores"))
            # Each cell has a process of its own anyway, and one worker pools a job's memory.
            self.processes = int(self._setting("processes") or 1)
            self.worker_memory = parse_bytes(self._setting("memory")) / self.processes
            if not 1 <= self.processes <= self.cores:
                raise ValueError
        except (AttributeError, ValueError, TypeError):
            raise InputError(
                "The profile's options must give each job's `cores` and `memory`, "
                "as in cores: 8 and memory: 32GB, and no more `processes` than cores."
            ) from None
        jobs = self.largest_size or 1
        self.slots = max(1, jobs * self.cores // self.blas_threads)
        self.name = f"{profile.cluster}, {'up to ' if profile.adapt else ''}{counted(jobs, 'job')}"
        self._has_scratch = bool(dask.config.get("temporary-directory", None))  # the site's own
        self.jobs: Jobs | None = None
        self._arrivals, self._any_joined = _Arrivals(), False
        self._false_starts, self._start_outage = 0, Outage()
        self._submitting = threading.Lock()
        self._waiting = ""

    def check(self) -> None:
        """Write a job's script as a submit would. A forecast may be made away from the cluster."""
        from dask_jobqueue.core import JobQueueCluster

        check_worker_memory(self.worker_memory or 0, "options.memory")
        allow_open_files((self.largest_size or 1) * self.processes, PER_REMOTE_WORKER)
        for key in ("job_script_prologue", "job_extra_directives", "worker_extra_args"):
            if isinstance(self._setting(key), str):  # it would be taken letter by letter
                raise InputError(f"The profile's options.{key} must be a list. Put it in [ ].")
        with dask.config.set(self.profile.dask_settings), refusing("options"):
            options = self.options(Path("cube"))
        check_scheduler_options(options["scheduler_options"])
        of_cluster = inspect.signature(JobQueueCluster).parameters
        of_job = {key: value for key, value in options.items() if key not in of_cluster}
        of_job["config_name"] = options.get("config_name")
        # A site's own class may keep some of the options for itself.
        if inspect.signature(self.factory).parameters == of_cluster:
            with TemporaryDirectory() as logs, refusing("options"):
                job = self.job_class("tls://host", name="job", **of_job | {"log_directory": logs})
                job.job_script()
        for key in {"host", "dashboard_address"} & set(self.profile.options):
            raise InputError(f"The profile's options.{key} belongs under scheduler_options.")
        if shutil.which(self._command) is None:
            say(f"{self._command} is not on PATH, so the profile is not checked against this host.")
            return
        scheduler = options["scheduler_options"]
        interface = scheduler.get("interface", self._setting("interface"))
        if interface and "host" not in scheduler:
            with refusing("interface"):
                get_ip_interface(interface)
        folder = Path(os.path.expandvars(options["shared_temp_directory"])).expanduser()
        if self.profile.tls and not self.profile.certificates and not os.access(folder, os.W_OK):
            raise InputError(
                f"The workers' keys cannot be written to {folder}. Set the profile's "
                "options.shared_temp_directory to a folder of yours that the nodes can read."
            )

    def connect(self, cube: Path) -> AbstractContextManager[Client]:  # type: ignore[override]
        if shutil.which(self._command) is None:
            raise InputError(f"Jobs need {self._command}. Submit from the cluster's login node.")
        return super().connect(cube)

    def options(self, cube: Path) -> dict[str, Any]:
        """The profile's options, over the site's jobqueue.yaml, over our defaults."""
        # Paths go into the job script unquoted, so only plain ones are used.
        logs = beside(cube, ".logs")
        logs = logs if re.fullmatch(r"[\w./-]+", str(logs)) else Path("orchestrator-logs")
        ours: dict[str, Any] = {
            "processes": 1,
            "python": shlex.quote(sys.executable),
            "log_directory": str(logs),
            "shared_temp_directory": "~",
        }
        if not self._has_scratch:
            ours["local_directory"] = _PRIVATE_FOLDER
        options = {key: self._setting(key) or value for key, value in ours.items()}
        if self._site("name") in (None, "dask-worker"):
            options["job_name"] = "orchestrator"
        options |= {"silence_logs": "critical"} | super().options(cube)
        options.pop("n_workers", None)  # its jobs would be submitted behind our back
        if "scheduler_options" not in self.profile.options:  # the site's, but with our dashboard
            site = self._site("scheduler_options") or {}
            options["scheduler_options"] = site | options["scheduler_options"]
        extra = list(self._setting("worker_extra_args") or self._setting("extra") or [])
        if not any("--dashboard-address" in str(argument) for argument in extra):
            extra += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return options | {"worker_extra_args": extra}

    def start(self) -> None:
        self.cluster.scheduler.add_plugin(self._arrivals)
        self.jobs = Jobs(self.cluster)
        with ThreadPoolExecutor(1) as thread:  # a notebook's thread has an event loop already
            thread.submit(self.jobs.submit).result()
        if self.jobs.queue is None:
            say("This batch system's queue cannot be read: a job that never starts goes unnoticed.")

    def poll(self, workers: int, demand: int) -> str:
        super().poll(workers, demand)
        if workers:
            return self._waiting
        waited = duration(time.monotonic() - self.last_had_workers)
        return f"{self._waiting or 'waiting for jobs to start workers'}, for {waited}"

    def upkeep(self, workers: Workers) -> None:
        jobs = self.jobs
        assert jobs is not None
        addresses = defaultdict(list)
        for address, info in workers.items():
            addresses[jobs.name_of(info["name"])].append(address)
        self._follow(jobs, set(addresses))
        wanted = self.wanted(self.cores)
        # Jobs that are yet to start go first, the youngest first; then those that are wholly idle.
        queued = [name for name, job in reversed(jobs.alive.items()) if job.state is State.QUEUED]
        jobs.cancel(queued[: max(0, len(jobs.alive) - wanted)])
        running = {name: addresses[name] for name in jobs.alive if name in addresses}
        jobs.cancel(self.retire_idle(running, len(running) - wanted))
        self._submit(jobs, wanted)
        self._describe(jobs)
        if not jobs.alive:
            self.outage.give_up_if_long(self.last_had_workers)

    def close(self) -> None:
        try:
            with self._submitting:
                if self.jobs is not None:
                    self.jobs.close()
        finally:
            super().close()

    def _follow(self, jobs: Jobs, connected: set[str]) -> None:
        while self._arrivals.names:
            connected.add(jobs.name_of(self._arrivals.names.pop()))
            self._any_joined, self._false_starts = True, 0
            self._start_outage.ended()
        unjoined = [job for job in jobs.follow(connected) if not job.joined]
        if not unjoined:
            return
        self._false_starts += len(unjoined)
        why = jobs.why_ended(unjoined[-1])
        if self._false_starts >= _FALSE_STARTS and not self._any_joined:
            suspects = "job_script_prologue, python and interface"
            if unjoined[-1].state is State.STUCK:  # its script never ran
                suspects = "options against that reason"
            raise RunError(
                f"Jobs keep ending before their workers join: {why}. "
                f"Check the profile's {suspects}."
            )
        self._start_outage.failed(f"A job ended before its worker joined: {why}")
        if self._false_starts >= _FALSE_STARTS:
            self._start_outage.give_up_if_long(self.last_had_workers)

    def _submit(self, jobs: Jobs, wanted: int) -> None:
        try:
            while len(jobs.alive) < wanted and self.outage.due and self._start_outage.due:
                with self._submitting:
                    if self.leaving.is_set():
                        return
                    jobs.submit()
                self.outage.ended()
        except CommandFailed as error:
            self.outage.failed(str(error))
        if len(jobs.alive) >= wanted:
            self.outage.ended()

    def _describe(self, jobs: Jobs) -> None:
        reasons = [job.reason for job in jobs.alive.values() if job.state is State.QUEUED]
        why = ", ".join(sorted(set(reasons) - {""})[:3])
        queue = f"{counted(len(reasons), 'job')} waiting in the queue" + (why and f" ({why})")
        absent = any(not job.joined for job in jobs.alive.values())
        trouble = self.outage.cause or (jobs.queue_outage.cause if absent else "")
        trouble = trouble or ("" if self._start_outage.due else self._start_outage.cause)
        self._waiting = "; ".join(filter(None, [queue if reasons else "", trouble]))

    def _setting(self, key: str) -> Any:
        given = self.profile.options.get(key)
        return self._site(key) if given is None else given

    def _site(self, key: str) -> Any:
        section = self.profile.options.get("config_name") or self.job_class.config_name
        return dask.config.get(f"jobqueue.{section}.{key}", None)
