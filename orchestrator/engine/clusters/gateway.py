"""Dask Gateway, whose server starts the scheduler and the workers, with TLS of its own."""

import time
from pathlib import Path
from typing import Any

from orchestrator.engine.clusters.by_class import ByClass, Workers
from orchestrator.engine.clusters.deployment import announce_link

_SLOW_START_SECONDS = 120


class Gateway(ByClass):
    replaces_workers = True
    remedy = (
        "Check the profile. If the scheduler itself failed, only the gateway's log says why. With "
        "distributed 2026.6 or later, its administrator must set ClusterConfig.scheduler_cmd to "
        '["dask", "scheduler"] and ClusterConfig.worker_cmd to ["dask", "worker"].'
    )

    @property
    def largest_size(self) -> int:
        return super().largest_size or 1  # a new cluster has no workers until it is scaled

    def check(self) -> None:
        """Only the gateway knows which options it offers."""

    def options(self, cube: Path) -> dict[str, Any]:
        return dict(self.profile.options)

    def announce(self) -> None:
        if self.cluster.dashboard_link:
            announce_link(self.client, self.cluster.dashboard_link)

    def poll(self, workers: int, demand: int) -> str:
        waiting = super().poll(workers, demand)
        if time.monotonic() - self.last_had_workers > _SLOW_START_SECONDS:
            return f"{waiting} (its log says if they fail, as they do with an old worker_cmd)"
        return waiting

    def shrunk(self, asked: int, wanted: int, workers: Workers) -> int:
        # The gateway stops those yet to join, then the idle, and then the busy.
        return min(asked, max(wanted, len(workers) - len(self.idle(workers))))
