"""What a worker's cells use. They run outside the process that Dask measures."""

import asyncio
from contextlib import suppress
from typing import Any

from distributed.protocol import pickle

from orchestrator.engine.worker.entry_points import installed_sandboxes, uninstall

METRIC = "running_cells"
_FOLLOW_SECONDS = 5.0


async def follow_driver(token: str, client: str, dask_worker: Any) -> None:
    """End a run's cells once its driver has left the scheduler, as it does when it is killed."""
    is_there = pickle.dumps(lambda dask_scheduler: client in dask_scheduler.clients)

    async def follow() -> None:
        while any(token == each for each, _ in installed_sandboxes()):
            await asyncio.sleep(_FOLLOW_SECONDS)
            if any(
                token in str(t.key) and t.state == "executing" for t in dask_worker.state.executing
            ):
                continue  # a driver's tasks are cancelled when it leaves
            with suppress(OSError, ValueError):  # another worker may take the plugin back first
                reply = await dask_worker.scheduler.run_function(function=is_there)
                if reply.get("result") is False:
                    await asyncio.to_thread(uninstall, token)
                    if token in dask_worker.plugins:
                        await dask_worker.scheduler.unregister_worker_plugin(name=token)

    dask_worker.loop.add_callback(follow)


def report_usage(dask_worker: Any) -> None:
    """Add the cells' CPU and memory to the worker's heartbeat, in all and cell by cell.

    Dask's own pages and the driver both read them from there. What makes a worker pause or spill
    is measured elsewhere, and is unchanged.
    """
    if METRIC in dask_worker.metrics:
        return
    own = dask_worker.monitor.recent
    running: dict[str, list[dict[str, Any]]] = {}

    def with_cells() -> dict[str, float]:
        totals = dict(own())
        running.clear()
        for token, sandbox in installed_sandboxes():
            if (usage := sandbox.usage()) is not None:
                totals["cpu"] += usage.cpu
                totals["memory"] += usage.memory
                if usage.cells:
                    running.setdefault(token, []).append(usage._asdict())
        return totals

    dask_worker.monitor.recent = with_cells
    dask_worker.metrics[METRIC] = lambda _: dict(running)
