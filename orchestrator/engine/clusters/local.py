"""A cluster on this machine, on loopback and with keys of its own: one process for each core."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import resource_tracker
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.engine.clusters.allowance import (
    PER_LOCAL_WORKER,
    allow_open_files,
    allowed_cores,
    allowed_memory,
)
from orchestrator.engine.clusters.deployment import (
    Deployment,
    announce_dashboard,
    available_address,
    quiet_dask,
    replace_lost_workers,
    without_main_script,
)
from orchestrator.engine.clusters.failures import root_causes
from orchestrator.engine.clusters.keys import temporary_keys
from orchestrator.engine.clusters.profile import Profile
from orchestrator.errors import InputError, RunError, counted

if TYPE_CHECKING:
    from distributed import Client, LocalCluster

_PATIENCE_SECONDS = 120
_MAX_WORKERS_PER_CORE = 32


class Local(Deployment):
    _cluster: "LocalCluster"

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        cores = allowed_cores()
        self.workers = profile.workers or max(1, cores // profile.blas_threads)
        if self.workers > _MAX_WORKERS_PER_CORE * cores:
            raise InputError(f"{self.workers} workers are too many for {cores} cores. Use fewer.")
        allow_open_files(self.workers, PER_LOCAL_WORKER)
        self.slots = self.workers
        self.worker_memory = int(profile.memory or allowed_memory() / self.workers)
        self.name = f"local, {counted(self.workers, 'worker')}"

    @contextmanager
    def connect(self, cube: Path) -> Iterator["Client"]:
        from distributed import Client, LocalCluster

        with quiet_dask(), without_main_script(), ExitStack() as stack:
            try:
                with _ctrl_c_blocked():
                    self._cluster = cluster = LocalCluster(
                        n_workers=self.workers,
                        threads_per_worker=1,
                        memory_limit=self.worker_memory,
                        host="127.0.0.1",
                        security=temporary_keys() if self.profile.tls else None,
                        dashboard_address=available_address(self.profile.dashboard),
                        silence_logs=logging.CRITICAL + 1,
                    )
            except (OSError, RuntimeError, ValueError) as error:
                raise RunError(f"The local cluster did not start: {root_causes(error)}") from None
            stack.callback(_close, cluster)
            client = stack.enter_context(Client(cluster, set_as_default=False))
            announce_dashboard(client, self.profile.dashboard)
            self.last_had_workers = time.monotonic()
            yield client

    def poll(self, workers: int, demand: int) -> str:
        replace_lost_workers(self._cluster)
        if workers:
            self.last_had_workers = time.monotonic()
        elif time.monotonic() - self.last_had_workers > _PATIENCE_SECONDS:
            raise RunError("The local workers keep dying. Free some memory, and submit again.")
        return "" if workers else "starting workers"


def _close(cluster: "LocalCluster") -> None:
    """A slow close must not hide why the run ended. The nannies die with us in any case."""
    with suppress(TimeoutError):
        cluster.close(timeout=10)


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Threads started within, and the workers that they start, leave Ctrl-C to the driver."""
    resource_tracker.ensure_running()  # its start would unblock the signal again
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
