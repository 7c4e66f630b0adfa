"""The driver's loop: keep each worker's threads busy, within its memory, and record the outcomes.

Each task is tied to one worker. So the number of tasks in flight is bounded by the threads, and a
worker's death implicates only the tasks that it held.
"""

import itertools
import math
import time
from collections import Counter, defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from queue import Empty, Queue

import numpy as np
from distributed import Client

from orchestrator.engine.planning.plan import too_large
from orchestrator.engine.scheduling.backlog import Task
from orchestrator.engine.scheduling.ledger import Ledger
from orchestrator.engine.scheduling.pool import Worker, WorkerPool
from orchestrator.engine.scheduling.time_left import TimeLeft, Timing
from orchestrator.engine.scheduling.transport import Transport
from orchestrator.engine.worker.messages import Batch, Crashed, Finished, Job, Outcome, Usage
from orchestrator.engine.worker.sandbox import Sandbox
from orchestrator.engine.worker.spreading import Lent, lend_to_scheduler
from orchestrator.errors import RunError

BATCH_SECONDS = 0.25
_SECONDS_PER_THREAD = 0.02  # batches lengthen with the cluster, so that the driver keeps up
_LONGEST_BATCH = 10.0
_TICK = 0.05


@dataclass(eq=False)
class _InFlight:
    task: Task
    worker: Worker
    began: float | None = None  # none while it waits for one of the worker's threads


class Dispatcher:
    """Runs a backlog on the pool's workers, one `step` at a time."""

    def __init__(self, pool: WorkerPool, ledger: Ledger, name: str) -> None:
        self.pool, self.ledger, self.backlog = pool, ledger, ledger.backlog
        self._keys = ((f"{name}-batches-0{pool.job.token}", index) for index in itertools.count())
        self._in_flight: dict[Future[Outcome], _InFlight] = {}
        # A SimpleQueue waits for ever if a signal is handled just as its timeout passes.
        self._completed: Queue[Future[Outcome]] = Queue()
        self._held: dict[Worker, list[_InFlight]] = defaultdict(list)
        self._launched: Counter[Worker] = Counter()
        self._transports: dict[Worker, Transport] = {}
        self._time_left = TimeLeft(self.backlog)

    @property
    def busy(self) -> bool:
        return bool(self._in_flight or self.backlog)

    @property
    def demand(self) -> int:
        """How many threads could be kept busy."""
        by_time = self.backlog.seconds / _LONGEST_BATCH
        return len(self._in_flight) + math.ceil(min(len(self.backlog), by_time))

    def timings(self) -> list[tuple[Task, Timing]]:
        """Each task in flight, with its predicted seconds and how long it has run."""
        now, model, in_flight = time.monotonic(), self.backlog.model, self._in_flight.values()
        firsts = model.predict(np.array([sent.task.call_ids[0] for sent in in_flight], np.intp))
        timings = []
        for sent, first in zip(in_flight, firsts.tolist(), strict=True):
            # A batch was sized by a measurement. A single call may have been sent before any.
            seconds = sent.task.seconds if sent.task.call_ids.size > 1 else first * model.drift
            timings.append((sent.task, Timing(seconds, sent.began and now - sent.began)))
        return timings

    def time_left(self, timings: list[tuple[Task, Timing]]) -> float | None:
        each = [timing for _, timing in timings]
        return self._time_left.estimate(time.monotonic(), each, self._threads())

    @property
    def running(self) -> list[tuple[str, Usage]]:
        """The running calls, as of the last heartbeat of each worker that still holds a task."""
        return [(worker.address, usage) for worker in self._held for usage in worker.running]

    def step(self) -> None:
        self.pool.update()
        with suppress(Empty):
            self._record(self._completed.get(timeout=_TICK))
        self.drain()
        if gone := self._held.keys() - self._workers():
            for future, sent in list(self._in_flight.items()):
                if sent.worker in gone:
                    future.cancel()
        if not self.pool.checking:
            self.backlog.threads = max(1, self._threads())
            self.backlog.refit(time.monotonic())
            self._feed()
            self._fail_oversized()

    def drain(self) -> None:
        while not self._completed.empty():
            self._record(self._completed.get())

    def close(self) -> None:
        in_flight, self._in_flight = self._in_flight, {}
        for future in in_flight:
            future.cancel()

    def _workers(self) -> list[Worker]:
        return list(self.pool.ready.values())

    def _threads(self) -> int:
        return sum(worker.threads for worker in self._workers())

    def _feed(self) -> None:
        workers, threads = self._workers(), self._threads()
        if not workers or not self.backlog:
            return
        longest = min(max(BATCH_SECONDS, threads * _SECONDS_PER_THREAD), _LONGEST_BATCH)
        waiting = self.backlog.seconds
        seconds = min(longest, max(0.02, waiting / (3 * threads)))  # shorter near the end
        max_wait = min(_LONGEST_BATCH, waiting / threads)  # of a task queued behind another
        # Every thread gets one task before any gets a second, to start on without a round trip.
        for depth in (1, 2):
            for worker in workers:
                tasks = [sent.task for sent in self._held.get(worker, ())]
                held = len(tasks)
                while len(tasks) < depth * worker.threads and not any(x.suspect for x in tasks):
                    quick = all(task.seconds <= max_wait for task in tasks)
                    if depth == 2 and not (quick and len(self.backlog) > threads):
                        break
                    free = worker.memory - sum(task.memory for task in tasks)
                    task = self.backlog.take(seconds, worker.memory, free, idle=not tasks)
                    if task is None:
                        break
                    tasks.append(task)
                if len(tasks) > held:
                    self._launch(tasks[held:], worker, budget=2 * longest)

    def _fail_oversized(self) -> None:
        """Once nothing is in flight, fail the tasks that fit in no worker's memory."""
        if self._in_flight or not (workers := self._workers()):
            return
        most = max(worker.memory for worker in workers)
        for tasks in (self.backlog.oversized, self.backlog.suspects):
            for index in reversed(range(len(tasks))):
                if tasks[index].memory > most:
                    self.ledger.fail(tasks[index], too_large(tasks[index].memory, most))
                    del tasks[index]

    def _launch(self, tasks: list[Task], worker: Worker, budget: float) -> None:
        batches = [self.backlog.calls.batch(t.cells, t.edges, budget, t.suspect) for t in tasks]
        for task, future in zip(tasks, self._start(batches, worker), strict=True):
            self._launched[worker] += 1
            cold = task.suspect or self._launched[worker] <= worker.threads
            self._in_flight[future] = sent = _InFlight(replace(task, cold=cold), worker)
            self._held[worker].append(sent)
            future.add_done_callback(self._completed.put)
        self._note_starts(worker)

    def _note_starts(self, worker: Worker) -> None:
        """A worker begins its tasks in order, as its threads come free."""
        for sent in self._held[worker][: worker.threads]:
            sent.began = sent.began or time.monotonic()
        if not self._held[worker]:
            del self._held[worker]

    def _start(self, batches: list[Batch], worker: Worker) -> list[Future[Outcome]]:
        if worker not in self._transports:
            pool = self.pool
            self._transports[worker] = Transport(pool.client, worker, pool.job.token, self._keys)
        return self._transports[worker].send(batches)

    def _record(self, future: Future[Outcome]) -> None:
        sent = self._in_flight.pop(future, None)
        if sent is None:
            return
        self._held[sent.worker].remove(sent)
        self._note_starts(sent.worker)
        if future.cancelled() or future.exception() is not None:
            self.pool.forget(sent.worker)
            self.ledger.lost(sent.task)
            return
        match outcome := future.result():
            case Finished():
                self.ledger.finished(sent.task, outcome)
                if sent.began and not sent.task.cold:
                    held = time.monotonic() - sent.began
                    self._time_left.observe(float(outcome.seconds.sum()), held)
            case Crashed():
                self.ledger.crashed(sent.task, outcome)
            case _:
                raise RunError(
                    f"Worker {sent.worker.address} cannot load the experiment: {outcome.cause}. "
                    "Give the workers the same packages as the driver."
                )


class SpreadDispatcher(Dispatcher):
    """Runs calls one at a time beside the driver, each with a client for the whole cluster.

    A task that waited on tasks of its own could deadlock a small cluster.
    """

    def __init__(self, pool: WorkerPool, ledger: Ledger, name: str) -> None:
        super().__init__(pool, ledger, name)
        self._driver = Worker("the driver", threads=1, memory=math.inf)
        self._sandbox = Sandbox(_with_scheduler(pool.job, pool.client))
        self._thread = ThreadPoolExecutor(1)
        self._lends = bool(pool.job.program.frozen and self._sandbox.job.scheduler)
        if self._lends:
            pool.client.register_plugin(lent := Lent(pool.job.program), name=pool.job.token)
            with suppress(ImportError):  # without this package, it passes on only lambdas
                pool.client.run_on_scheduler(lend_to_scheduler, lent)

    @property
    def demand(self) -> int:
        return 10**6  # a spread cell can use every worker that the cluster will give

    @property
    def running(self) -> list[tuple[str, Usage]]:
        """The workers' CPU counts as the cell's, or it would look stuck while they compute."""
        if not ((usage := self._sandbox.usage()) and usage.cells):
            return []
        cpu = usage.cpu + sum(worker.cpu for worker in self.pool.ready.values())
        return [(self._driver.address, usage._replace(cpu=cpu))]

    def step(self) -> None:
        super().step()
        self.pool.log(self._sandbox.printed.take())

    def close(self) -> None:
        super().close()
        self._sandbox.close()
        self.pool.log(self._sandbox.printed.take())
        self._thread.shutdown(wait=False)
        if self._lends:
            with suppress(Exception):  # the cluster may have gone
                self.pool.client.unregister_worker_plugin(self.pool.job.token)
                self.pool.client.run_on_scheduler(lend_to_scheduler, None)

    def _workers(self) -> list[Worker]:
        return [self._driver] if self.pool.ready or self._in_flight else []

    def _start(self, batches: list[Batch], worker: Worker) -> list[Future[Outcome]]:
        return [self._thread.submit(self._sandbox.run, batch) for batch in batches]


def _with_scheduler(job: Job, client: Client) -> Job:
    address = str(getattr(client.scheduler, "address", ""))
    reachable = not address.startswith("inproc")
    return replace(job, scheduler=(address, client.security)) if reachable else job
