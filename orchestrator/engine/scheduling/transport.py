"""Sending batches to a worker as Dask tasks, and fetching their outcomes.

Messages are most of what a task costs the driver and the scheduler. So a worker's tasks are sent
together, and its outcomes are fetched together while it has enough work queued not to wait.
"""

import asyncio
import pickle
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from distributed import Client

from orchestrator.engine.scheduling.pool import Worker, in_background
from orchestrator.engine.worker.entry_points import run_batch
from orchestrator.engine.worker.messages import Batch, Outcome

_LONGEST_HOLD = 1.0


class Transport:
    """There is one for each worker, so that a slow worker never delays another's outcomes."""

    def __init__(self, client: Client, worker: Worker, token: str, keys: Iterator[Any]) -> None:
        self.client, self.worker, self.token, self._keys = client, worker, token, keys
        # These belong to the client's event loop.
        self._unfinished = 0
        self._finished: list[Any] = []
        self._wanted = asyncio.Event()
        self._fetching: asyncio.Task[dict[Any, Outcome]]

    def send(self, batches: list[Batch]) -> list[Future[Outcome]]:
        """Each batch's outcome, or an exception if the worker has lost it."""
        calls = [pickle.dumps((run_batch, self.token, batch)) for batch in batches]
        keys = [next(self._keys) for _ in batches]

        # Nested, and so pickled by value: a scheduler passes it on without having this package.
        def unpickle_and_call(call: bytes) -> Any:
            function, *arguments = pickle.loads(call)
            return function(*arguments)

        async def submit() -> Any:
            workers = [self.worker.address]
            return self.client.map(unpickle_and_call, calls, key=keys, workers=workers, pure=False)

        tasks = in_background(self.client, submit())
        return [in_background(self.client, self._outcome(tasks, i)) for i in range(len(batches))]

    async def _outcome(self, tasks: Future[Any], index: int) -> Outcome:
        task = (await asyncio.shield(asyncio.wrap_future(tasks)))[index]
        try:
            self._unfinished += 1
            try:
                await task._state.wait()  # awaiting the task itself would fetch its result
            finally:
                self._unfinished -= 1
            if task.status != "finished":
                raise LookupError(f"the task is {task.status}")
            if not self._finished:
                self._fetching = asyncio.create_task(self._fetch())
            self._finished.append(task.key)
            if self._unfinished <= 1.5 * self.worker.threads:
                self._wanted.set()
            return (await asyncio.shield(self._fetching))[task.key]
        finally:
            task.release()

    async def _fetch(self) -> dict[Any, Outcome]:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._wanted.wait(), _LONGEST_HOLD)
        keys, self._finished = self._finished, []
        self._wanted.clear()
        scheduler: Any = self.client.scheduler
        try:
            return dict((await scheduler.gather(keys=keys))["data"])
        except Exception:  # whatever the cause, the outcomes are lost and their calls run again
            return {}
