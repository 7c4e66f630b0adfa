"""Any Dask cluster class, named by its import path."""

import inspect
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dask
from distributed import Client, LocalCluster, Scheduler, Security, SpecCluster

from orchestrator.engine.clusters.allowance import PER_LOCAL_WORKER, allow_open_files
from orchestrator.engine.clusters.deployment import (
    Deployment,
    announce_dashboard,
    available_address,
    here,
    open_client,
    quiet_dask,
    replace_lost_workers,
    without_main_script,
)
from orchestrator.engine.clusters.failures import Outage, root_causes
from orchestrator.engine.clusters.keys import temporary_keys
from orchestrator.engine.clusters.profile import Profile, check_arguments, refusing
from orchestrator.errors import InputError, RunError

UPKEEP_SECONDS = 5.0
_ROUNDS_BEFORE_SHRINKING = 3

Workers = dict[str, dict[str, Any]]
"""What the scheduler knows of each worker, by its address."""


class ByClass(Deployment):
    """A cluster that a thread keeps at the wanted size, counted in workers or in jobs."""

    remedy = "Check the profile."
    replaces_workers = False  # if not, `scale` is called again at the same size to replace them
    client: Client

    def __init__(self, profile: Profile, factory: Callable[..., Any]) -> None:
        super().__init__(profile)
        self.factory, self.dashboard = factory, profile.dashboard
        self.demand = 1
        self.cluster: Any = None
        self.outage = Outage()
        self.leaving = threading.Event()
        self._asked = 0
        self._wanted: deque[int] = deque(maxlen=_ROUNDS_BEFORE_SHRINKING)
        self._error: Exception | None = None
        if factory is LocalCluster:
            workers = self.largest_size or profile.options.get("n_workers") or 1
            allow_open_files(workers, PER_LOCAL_WORKER)

    @property
    def largest_size(self) -> int | None:
        return self.profile.adapt.maximum if self.profile.adapt else self.profile.size

    def check(self) -> None:
        """Refuse what would stop `connect`, so far as that shows without starting anything."""
        check_arguments(self.profile.options, "options", self.factory)
        with dask.config.set(self.profile.dask_settings), refusing("options"):
            self.options(Path("cube"))

    @contextmanager
    def connect(self, cube: Path) -> Iterator[Client]:
        with quiet_dask(self.profile.dask_settings), without_main_script(), ExitStack() as stack:
            self.dashboard = available_address(self.profile.dashboard)
            try:
                self.cluster = self.factory(**self.options(cube))
                stack.callback(self.close)
                self.client = stack.enter_context(open_client(self.cluster))
                self.start()
            except InputError:
                raise
            except Exception as error:  # each class raises its own kinds
                cause = root_causes(error)
                raise RunError(f"{self.name} did not start: {cause} {self.remedy}") from None
            self.announce()
            self.last_had_workers = time.monotonic()
            thread = threading.Thread(target=self._upkeep_loop, daemon=True)
            thread.start()
            stack.callback(thread.join, 2 * UPKEEP_SECONDS)
            stack.callback(self.leaving.set)
            yield self.client

    def poll(self, workers: int, demand: int) -> str:
        self.demand = demand
        if self._error is not None:
            raise self._error
        if workers:
            self.last_had_workers = time.monotonic()
        return self.outage.cause or ("" if workers else f"waiting for {self.name} to start workers")

    def options(self, cube: Path) -> dict[str, Any]:
        """The profile's options, with TLS and a dashboard on loopback unless they say otherwise."""
        options = dict(self.profile.options)
        takes = inspect.signature(self.factory).parameters
        if "scheduler_options" in takes:
            dashboard = {"dashboard_address": self.dashboard}
            options["scheduler_options"] = dashboard | options.get("scheduler_options", {})
        elif "dashboard_address" in takes:
            options.setdefault("dashboard_address", self.dashboard)
        if not self.profile.tls or options.get("security", True) is not True:
            return options
        configured = dask.config.get("distributed.comm.require-encryption")
        if "security" in takes:
            return options | {"security": Security() if configured else temporary_keys()}
        if configured and "scheduler_options" in takes:  # or it would refuse its own tcp://
            options["scheduler_options"].setdefault("protocol", "tls")
        if not configured:
            raise InputError(
                f"{self.name} cannot make its own TLS keys, and anyone who reaches a scheduler "
                "without TLS can run code as you. Give `certificates` in the profile, or say "
                "`tls: false` on a network that you trust."
            )
        return options

    def start(self) -> None:
        """Ask for the first workers. A refusal now is a mistake in the profile, not an outage."""
        if self.largest_size:
            self.resize(self.wanted(threads=1), {})

    def announce(self) -> None:
        local = isinstance(getattr(self.cluster, "scheduler", None), Scheduler)
        address = self.client.scheduler_info()["address"]
        login = here() if local else urlsplit(address).hostname
        announce_dashboard(self.client, self.profile.dashboard, login)

    def wanted(self, threads: int) -> int:
        """The size to ask for, in units of so many threads. It rises at once, and falls late."""
        adapt = self.profile.adapt
        if adapt is None:
            return self.profile.size or 1
        needed = math.ceil(self.demand / max(1, threads // self.blas_threads))
        self._wanted.append(min(max(needed, adapt.minimum, 1), adapt.maximum))
        return max(self._wanted)

    def upkeep(self, workers: Workers) -> None:
        if isinstance(self.cluster, SpecCluster):
            replace_lost_workers(self.cluster)
        if not self.largest_size:
            return
        wanted = self.wanted(max((info["nthreads"] for info in workers.values()), default=1))
        if self.outage.due:
            try:
                self.resize(wanted, workers)
                self.outage.ended()
            except Exception as error:  # each class raises its own kinds
                self.outage.failed(f"{self.name} cannot be resized: {root_causes(error)}")
        self.outage.give_up_if_long(self.last_had_workers)

    def resize(self, wanted: int, workers: Workers) -> None:
        size = wanted if wanted >= self._asked else self.shrunk(self._asked, wanted, workers)
        if size != self._asked or not self.replaces_workers:
            self.cluster.scale(size)
        self._asked = size

    def shrunk(self, asked: int, wanted: int, workers: Workers) -> int:
        """The size nearest to `wanted` at which `scale` stops no busy worker."""
        if not isinstance(self.cluster, SpecCluster):  # its `scale` might stop any worker
            return wanted if len(self.idle(workers)) == len(workers) else asked
        groups = {info["name"]: [address] for address, info in workers.items()}
        retired = self.retire_idle(groups, len(workers) - wanted)
        self.cluster.sync(self.cluster.scale_down, retired)
        return max(wanted, len(workers) - len(retired))  # it drops those yet to join first

    def idle(self, workers: Workers) -> list[str]:
        tasks = self.client.processing()
        return [address for address in workers if not tasks.get(address)]

    def retire_idle(self, groups: dict[Any, list[str]], most: int) -> list[Any]:
        """Close up to `most` groups of workers that are wholly idle, and return their keys."""

        # On the scheduler, so that no task can arrive between the look and the closing.
        async def retire(dask_scheduler: Scheduler) -> list[Any]:
            busy = {address for address, w in dask_scheduler.workers.items() if w.processing}
            idle = [key for key, group in groups.items() if busy.isdisjoint(group)][:most]
            addresses = [address for key in idle for address in groups[key]]
            closed = await dask_scheduler.retire_workers(addresses, close_workers=True)
            return [key for key in idle if set(groups[key]) <= set(closed)]

        return list(self.client.run_on_scheduler(retire)) if most > 0 else []

    def close(self) -> None:
        # Dask's own checks and calls can fail once its jobs have gone, and every result is saved.
        with suppress(AssertionError, OSError):
            self.cluster.close()

    async def _workers(self) -> Workers:
        """Not from `scheduler_info`, which the client may overwrite with an empty list."""
        scheduler: Any = self.client.scheduler
        if scheduler is None:
            raise ConnectionError
        return dict((await scheduler.identity(n_workers=-1))["workers"])

    def _upkeep_loop(self) -> None:
        while not self.leaving.is_set():
            try:
                self.upkeep(self.client.sync(self._workers))
            except OSError:  # the scheduler is silent, which the pool of workers reports
                pass
            except Exception as error:
                self._error = error
            self.leaving.wait(UPKEEP_SECONDS)
