"""The functions that the driver calls on a worker, which keeps a sandbox for each thread."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from distributed.protocol import pickle

from orchestrator.engine.worker.messages import START_TRIES, Batch, Crashed, Job, Outcome
from orchestrator.engine.worker.printing import Printed
from orchestrator.engine.worker.sandbox import Sandbox
from orchestrator.programs.own_edits import own_source

METRIC = "running_cells"
_FOLLOW_SECONDS = 5.0


@dataclass(frozen=True)
class _Installed:
    sandboxes: list[Sandbox]
    idle: SimpleQueue[Sandbox]
    printed: Printed


_installed: dict[str, _Installed] = {}
# A worker keeps these modules as it first imported them. Its cells import the rest afresh.
_IMPORTED = own_source(["orchestrator/engine/worker", "orchestrator/programs"])


def source_in_use() -> dict[str, int]:
    return own_source() | _IMPORTED


def install(job: Job, threads: int, memory_limit: float | None) -> None:
    if job.token not in _installed:
        printed = Printed()
        sandboxes = [Sandbox(job, memory_limit, printed) for _ in range(threads)]
        installed = _Installed(sandboxes, SimpleQueue(), printed)
        for sandbox in installed.sandboxes:
            installed.idle.put(sandbox)
        _installed[job.token] = installed


def run_batch(token: str, batch: Batch) -> Outcome:
    installed = _installed.get(token)
    if installed is None:
        raise LookupError("this worker has restarted since it was given the experiment")
    sandbox = installed.idle.get()
    try:
        return sandbox.run(batch)
    except OSError as error:
        return Crashed(None, f"no process could be started for it: {error}", START_TRIES)
    finally:
        installed.idle.put(sandbox)


def take_printed(token: str) -> str:
    """What the run's cells have printed on this worker since it was last asked."""
    return installed.printed.take() if (installed := _installed.get(token)) else ""


def uninstall(token: str) -> str:
    """End the run's processes, and return the last that they printed."""
    if (installed := _installed.pop(token, None)) is None:
        return ""
    for sandbox in installed.sandboxes:
        sandbox.close()
    return installed.printed.take()


async def follow_driver(token: str, client: str, dask_worker: Any) -> None:
    """End a run's cells once its driver has left the scheduler, as it does when it is killed."""
    is_there = pickle.dumps(lambda dask_scheduler: client in dask_scheduler.clients)

    async def follow() -> None:
        while token in _installed:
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

    Cells run outside the process that Dask measures. Its pages and the driver both read the
    heartbeat. What makes a worker pause or spill is measured elsewhere, and is unchanged.
    """
    if METRIC in dask_worker.metrics:
        return
    own = dask_worker.monitor.recent
    running: dict[str, list[dict[str, Any]]] = {}

    def with_cells() -> dict[str, float]:
        totals = dict(own())
        running.clear()
        for token, installed in list(_installed.items()):
            for usage in filter(None, (sandbox.usage() for sandbox in installed.sandboxes)):
                totals["cpu"] += usage.cpu
                totals["memory"] += usage.memory
                if usage.cells:
                    running.setdefault(token, []).append(usage._asdict())
        return totals

    dask_worker.monitor.recent = with_cells
    dask_worker.metrics[METRIC] = lambda _: dict(running)
