"""What the driver needs of a cluster, and what the kinds of cluster share."""

import errno
import getpass
import logging
import os
import socket
import sys
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from orchestrator.engine.clusters.profile import Profile
from orchestrator.engine.dashboard.page import study_path
from orchestrator.engine.progress import say
from orchestrator.programs.scratch import scratch

if TYPE_CHECKING:
    from distributed import Client, SpecCluster

# The dashboard has no login. Dask's `api` would retire workers, and its `proxy` relay requests.
_READING_ROUTES = [
    f"distributed.http.{name}"
    for name in ("scheduler.prometheus", "scheduler.info", "scheduler.json", "health", "statics")
]


class Deployment(ABC):
    worker_memory: float | None = None
    """Bytes on the largest worker, if that is known before any has started."""
    slots: int | None = None
    """How many cells can run at once, if that is known before any worker has started."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.name, self.blas_threads = profile, profile.cluster, profile.blas_threads
        self.last_had_workers = time.monotonic()

    @abstractmethod
    def connect(self, cube: Path) -> AbstractContextManager["Client"]:
        """Start what must be started. Leaving stops that, and nothing else."""

    @abstractmethod
    def poll(self, workers: int, demand: int) -> str:
        """Called often, with the workers in use and the threads that could be kept busy.

        Returns what the run is waiting for, if anything. It must not block.
        """


@contextmanager
def quiet_dask(settings: dict[str, Any] | None = None) -> Iterator[None]:
    """Apply our Dask settings and mute its logs. Leaving restores them and the environment."""
    import dask
    import distributed  # noqa: F401  (its default settings must be there before ours)

    environment = dict(os.environ)
    loggers = [logging.getLogger(name) for name in ("distributed", "bokeh", "tornado", "asyncio")]
    levels = [logger.level for logger in loggers]
    ours = {
        "distributed.worker.profile.enabled": False,  # it cannot see into a cell's process
        "distributed.scheduler.no-workers-timeout": None,
        "distributed.scheduler.http.routes": _READING_ROUTES,
        # Dask imports from a folder in here. In /tmp itself, another user could have made it first.
        "temporary-directory": dask.config.get("temporary-directory", None) or str(scratch()),
    }
    try:
        with dask.config.set(ours | (settings or {})):
            for logger in loggers:
                logger.setLevel(logging.CRITICAL + 1)
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
        for name in dask.config.get("distributed.nanny.pre-spawn-environ"):
            os.environ.pop(name, None)
            os.environ.update({name: environment[name]} if name in environment else {})


@contextmanager
def without_main_script() -> Iterator[None]:
    """Hide the user's script, which a new worker would rerun if it has no `__main__` guard."""
    main = vars(sys.modules["__main__"])
    hidden: dict[str, object] = {
        name: main[name] for name in ("__file__", "__spec__") if name in main
    }
    main.pop("__file__", None)
    main["__spec__"] = None
    try:
        yield
    finally:
        main.update(hidden)


def open_client(cluster: Any, **options: Any) -> "Client":
    """A client, without Dask's table of versions: the pool checks each worker in its own words."""
    from distributed import Client
    from distributed.versions import VersionMismatchWarning

    with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
        return Client(cluster, set_as_default=False, **options)


def replace_lost_workers(cluster: "SpecCluster") -> None:
    from distributed import Status

    # Dask keeps a nanny that failed to start, as one does while the last still has its name.
    for name, nanny in list(cluster.workers.items()):
        if nanny.status == Status.failed:
            cluster.workers.pop(name, None)
    # It drops one for good if its worker is away 15 s after a death, even a later one.
    if len(cluster.workers) < len(cluster.worker_spec):
        cluster.scale(len(cluster.worker_spec))


def available_address(address: str) -> str:
    """The dashboard's address, with any free port if its own is taken. Dask would warn of that."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_server((host, int(port))).close()
    except (OSError, ValueError, OverflowError) as error:  # Dask reports a bad address
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            return f"{host}:0"
    return address


def announce_dashboard(client: "Client", address: str, login: str | None = None) -> None:
    """Print the dashboard's link. Dask's own has the scheduler's host, wrong for loopback.

    `login` is what `ssh` needs to reach the scheduler's host, for a user who may not be on it.
    """
    port = client.scheduler_info()["services"].get("dashboard")
    if port is None:
        return
    host = urlsplit(f"//{address}").hostname or urlsplit(client.dashboard_link).hostname
    say(f"Dashboard: http://{host}:{port}{study_path(client)}")
    if login or "SSH_CONNECTION" in os.environ:
        say(f"To reach it from your machine: ssh -N -L {port}:127.0.0.1:{port} {login or here()}")


def announce_link(client: "Client", link: str) -> None:
    """Print the link of a dashboard that the cluster's manager forwards."""
    say(f"Dashboard: {link.removesuffix('/status')}{study_path(client)}")


def here() -> str:
    return f"{getpass.getuser()}@{socket.gethostname()}"
