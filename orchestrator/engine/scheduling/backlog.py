"""The calls that wait to run: in order, and quick ones in batches.

They are held as arrays of ids, so that no cell is a Python object until its batch is made.
"""

import time
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from orchestrator.engine.planning.calls import Calls
from orchestrator.engine.scheduling.costs import CostModel
from orchestrator.spec.grid import Cells, Mask

PROBES = 20
MAX_BATCH_CELLS = 50_000
_SAMPLE = 4096
_REFIT_SECONDS = 0.5
_CHEAP_SECONDS = 0.01  # calls below this keep their stored order, which the cube writes fastest
_ROUND_SECONDS_PER_CELL = 2e-5  # a round rewrites every chunk, so it must have this much to compute
_MAX_ROUNDS = 1000
_UNMEASURED = 1e9


@dataclass(frozen=True)
class Task:
    """A batch of calls that runs as one Dask task, with its predicted seconds and bytes."""

    call_ids: Cells
    cells: Cells
    edges: Cells
    seconds: float
    memory: float
    suspect: bool = False  # may have killed a process, so it gets a worker to itself
    cold: bool = False  # is the first in its process


class Backlog:
    """Probes and requeued calls are at the `front`; the `rest` are as `_ordered` puts them."""

    def __init__(
        self, calls: Calls, wanted: Mask, memory: NDArray[np.float64], replicates: str | None
    ) -> None:
        self.calls, self.wanted, self.memory = calls, wanted, memory
        self.model = CostModel(calls, replicates)
        call_ids = calls.ids(wanted)
        self.probes = self.model.probes(call_ids, PROBES)
        self.front: deque[Cells] = deque(self._largest_first(self.probes)[:, None])
        self.rest = call_ids[~np.isin(call_ids, self.probes, kind="table")]
        self.suspects: deque[Task] = deque()
        self.oversized: list[Task] = []
        self.threads = 1
        self._cells_per_call = np.count_nonzero(wanted) / call_ids.size
        self._rest_seconds = np.inf
        self._measured, self._predicted = 0.0, 0.0
        self._observed = self._fitted_on = self._sorted_on = self._sorted_for = 0
        self._refit_at = self._sort_at = 0.0
        self._new_label_measured = self._sort_due = False

    def __len__(self) -> int:
        waiting = self.rest.size + sum(call_ids.size for call_ids in self.front)
        return waiting + len(self.suspects) + len(self.oversized)

    @property
    def seconds(self) -> float:
        """The predicted time of all that waits; infinite until every label is measured."""
        rest = self._rest_seconds if self.rest.size else 0
        return float(self.model.predict(self._ahead_of_rest()).sum() + rest) * self.model.drift

    def each_seconds(self) -> NDArray[np.float32]:
        """The predicted time of each waiting call, in order."""
        return self.model.predict(np.append(self._ahead_of_rest(), self.rest)) * self.model.drift

    def take(self, seconds: float, capacity: float, free: float, idle: bool) -> Task | None:
        """About `seconds` of work for a worker with `free` of its `capacity` bytes unclaimed."""
        for index, task in enumerate(self.oversized):
            if task.memory <= capacity:
                return self.oversized.pop(index) if task.memory <= free else None
        if self.suspects and self.suspects[0].memory <= capacity:
            return self.suspects.popleft() if idle else None
        while self.front or self.rest.size:
            task = self._next_task(self.front[0] if self.front else self.rest, seconds, capacity)
            if free < task.memory <= capacity:
                return None
            self._remove(task)
            if task.memory <= capacity:
                return task
            self.oversized.append(task)
        return None

    def requeue(self, call_ids: Cells) -> None:
        if call_ids.size:
            self.front.appendleft(call_ids)

    def observe(self, call_ids: Cells, seconds: NDArray[np.float64], cold: bool = False) -> None:
        """Learn from the measured times of these calls."""
        predicted = float(self.model.predict(call_ids).sum())
        if np.isfinite(predicted) and not cold:
            self._predicted = 0.9 * self._predicted + predicted
            self._measured = 0.9 * self._measured + float(seconds.sum()) + 2e-6 * call_ids.size
        self._new_label_measured |= self.model.observe(call_ids, seconds, cold)
        self._observed += call_ids.size

    def refit(self, now: float) -> None:
        """Fit the cost model to new measurements, and sort the waiting calls by it.

        Sorting is due when a label is first measured, or the measured calls or the threads have
        doubled. Each is put off as needed to take a small part of the driver's time.
        """
        if now < self._refit_at and not self._new_label_measured:
            return
        began = time.thread_time()
        if self._observed > self._fitted_on:
            self._fitted_on = self._observed
            self.model.fit()
        sample = self.rest
        if sample.size > _SAMPLE:
            sample = sample[np.random.default_rng(0).integers(sample.size, size=_SAMPLE)]
        seconds = self.model.predict(sample).astype(float)
        self._rest_seconds = float(seconds.sum()) * self.rest.size / max(sample.size, 1)
        self._refit_at = now + max(_REFIT_SECONDS, 50 * (time.thread_time() - began))
        doubled = self._observed > 2 * self._sorted_on or self.threads >= 2 * self._sorted_for
        self._sort_due |= self._new_label_measured or doubled
        self._new_label_measured = False
        if self._sort_due and now >= self._sort_at:
            self._sort_due = False
            self._sorted_on, self._sorted_for = self._observed, self.threads
            known = seconds[np.isfinite(seconds)]
            # Until there is a measurement, a great many calls are taken to be quick ones.
            call = known.mean() if known.size else float(self.rest.size < 25 * _SAMPLE)
            self.rest = _ordered(self.rest, self.model, call / self._cells_per_call, self.threads)
            self._sort_at = now + 20 * (time.thread_time() - began)

    def task(self, call_ids: Cells, seconds: float = np.inf, suspect: bool = False) -> Task:
        cells, edges = self.calls.cells(call_ids, self.wanted)
        return Task(call_ids, cells, edges, seconds, float(self.memory.flat[cells].max()), suspect)

    @property
    def _correction(self) -> float:
        """The recent ratio of measured to predicted time."""
        return self._measured / self._predicted if self._predicted else 1.0

    def _next_task(self, call_ids: Cells, seconds: float, capacity: float) -> Task:
        most = min(1 + 4 * self._observed, max(1, MAX_BATCH_CELLS // self.calls.offsets.size))
        each = self.model.predict(call_ids[:1])[0] * self._correction
        call_ids = call_ids[: int(min(most, 1 + 4 * seconds / each))]
        total = np.cumsum(self.model.predict(call_ids)) * self._correction
        count = max(1, int(np.searchsorted(total, seconds)))
        task = self.task(call_ids[:count], float(total[count - 1]))
        return task if task.memory <= capacity else self.task(call_ids[:1], float(total[0]))

    def _remove(self, task: Task) -> None:
        if self.front:
            self.requeue(self.front.popleft()[task.call_ids.size :])
        else:
            self.rest = self.rest[task.call_ids.size :]
            if np.isfinite(task.seconds):
                self._rest_seconds = max(0.0, self._rest_seconds - task.seconds / self._correction)

    def _ahead_of_rest(self) -> Cells:
        tasks = [task.call_ids for task in (*self.oversized, *self.suspects)]
        return np.concatenate([np.zeros(0, np.intp), *tasks, *self.front])

    def _largest_first(self, call_ids: Cells) -> Cells:
        """Order unmeasured calls in rounds. The last cells of a grid are likeliest to be slow."""
        rounds = self.model.replicate(call_ids)
        return call_ids[np.lexsort((-call_ids, -self.memory.flat[call_ids], rounds))]


def _ordered(call_ids: Cells, model: CostModel, cell_seconds: float, threads: int) -> Cells:
    """Sort calls whose cells take `cell_seconds` on average, for this many threads.

    Replicates come in rounds over the whole grid, so that whole curves appear early and sharpen.
    Within a round the slowest calls go first, and any that would trail at the end come earlier.
    """
    rounds = int(min(cell_seconds / _ROUND_SECONDS_PER_CELL, _MAX_ROUNDS))
    seconds = model.predict(call_ids)
    if not call_ids.size or (rounds < 2 and seconds.max() < _CHEAP_SECONDS):
        return np.sort(call_ids, kind="stable")
    # Half-octaves of time, negated so that the slowest calls sort first.
    speed = (-2 * np.log2(seconds.clip(_CHEAP_SECONDS, _UNMEASURED))).astype(np.int8)
    keys = _rounds(model.replicates, rounds)[model.replicate(call_ids)] * 256 + speed
    order = np.lexsort((call_ids, keys))
    return _without_trailing(call_ids[order], seconds[order], threads)


def _rounds(replicates: int, count: int) -> NDArray[np.int32]:
    """Each replicate's round. With too few rounds for one each, their sizes grow geometrically."""
    count = max(count, 1)
    ends = np.round(replicates ** (np.arange(1, count + 1) / count))
    return np.searchsorted(ends, np.arange(replicates), side="right").astype(np.int32)


def _without_trailing(call_ids: Cells, seconds: NDArray[np.float32], threads: int) -> Cells:
    """Start each call while there is still work to keep every thread busy for twice its time."""
    measured = np.isfinite(seconds)  # a label whose probe has not come back is likely the slowest
    seconds = np.where(measured, seconds, 2 * seconds.max(where=measured, initial=0))
    work_left = np.cumsum(seconds[::-1], dtype=np.float64)[::-1]
    start_by = np.maximum(work_left, 2 * threads * seconds)
    return call_ids[np.argsort(-start_by, kind="stable")]
