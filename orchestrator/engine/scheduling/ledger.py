"""Recording each task's outcome: which cells are done, which have failed, which run again."""

import time
from collections import Counter
from dataclasses import replace

import numpy as np

from orchestrator.cube.layout import WARNING, Status
from orchestrator.cube.records import Records
from orchestrator.cube.summary import cause_of
from orchestrator.engine.recording import Recorder
from orchestrator.engine.scheduling.backlog import Backlog, Task
from orchestrator.engine.worker.messages import START_TRIES, Crashed, Finished
from orchestrator.errors import RunError
from orchestrator.spec.grid import Cells

SAVE_SECONDS = 1.0
_MAX_SAVE_PAUSE = 30.0
_MAX_UNSAVED = 250_000
_LOST = Crashed(
    0, "crashed: its worker died each time it ran; it may need more memory or wall time", tries=4
)


class Ledger:
    """Counts and saves finished cells, and returns unfinished calls to the backlog."""

    def __init__(self, backlog: Backlog, recorder: Recorder) -> None:
        self.backlog, self._recorder = backlog, recorder
        self.done = self.failed = 0
        self.last_result: float | None = None
        self.first_error = ""
        self._causes: set[str] = set()
        self._probe_cells = set(backlog.calls.cells(backlog.probes, backlog.wanted)[0].tolist())
        self._crashes: Counter[int] = Counter()
        self._lost_before = np.zeros(backlog.wanted.size, bool)
        self._crashes_outside_calls = 0
        self._unsaved: list[Records] = []
        self._unsaved_cells, self._save_at = 0, 0.0

    @property
    def probes_all_failed(self) -> bool:
        """Whether the probes, which cover every label, have all failed with the same cause."""
        return not self.done and not self._probe_cells and len(self._causes) == 1

    def finished(self, task: Task, outcome: Finished) -> None:
        self._recorder.note(outcome.seen)
        cells = task.cells[: task.edges[outcome.calls]]
        outputs, errors = outcome.outputs, outcome.errors
        # Until a cell succeeds, the run may yet stop early and leave the cube as it was.
        if not self.done and (misfits := self._recorder.misfits(Records(cells, outputs))):
            failed = np.isin(np.arange(cells.size), list(misfits))
            outputs = {name: np.where(failed, np.nan, values) for name, values in outputs.items()}
            errors = errors | misfits
        values: dict[str, object] = {**outputs, "cell_seconds": outcome.seconds}
        if outcome.warnings:
            values[WARNING] = [outcome.warnings.get(index, "") for index in range(cells.size)]
        self._record(cells, values, errors)
        self._crashes_outside_calls = 0
        seconds = np.add.reduceat(outcome.seconds, task.edges[: outcome.calls])
        self.backlog.observe(task.call_ids[: outcome.calls], seconds, task.cold)
        self.backlog.requeue(task.call_ids[outcome.calls :])

    def crashed(self, task: Task, crash: Crashed) -> None:
        if crash.call is None:
            self._crashes_outside_calls += 1
            # Once cells have run, the fault is more likely one machine's, and transient.
            if self._crashes_outside_calls >= (START_TRIES if self.last_result else crash.tries):
                raise RunError(f"The experiment cannot start on the workers: {crash.cause}.")
            self._retry(task)
            return
        self.backlog.requeue(np.delete(task.call_ids, crash.call))
        call_id = task.call_ids[crash.call : crash.call + 1]
        cells = task.cells[task.edges[crash.call] : task.edges[crash.call + 1]]
        if cells.size == 1:
            self._crashes[cells[0]] += 1
            if self._crashes[cells[0]] >= crash.tries:
                self._record(cells, {"cell_seconds": crash.seconds}, {0: crash.cause})
                self.backlog.observe(call_id, np.nan_to_num([crash.seconds]), task.cold)
                return
        for cell in cells[:, None]:  # a vectorised call is retried value by value
            alone = Task(call_id, cell, np.arange(2), np.inf, task.memory, suspect=True)
            self.backlog.suspects.append(alone)

    def lost(self, task: Task) -> None:
        """The task's worker has gone. Jobs expire, so only a second loss makes the task suspect."""
        if not self._lost_before[task.call_ids].any():
            self._lost_before[task.call_ids] = True
            self._retry(task)
        elif task.call_ids.size > 1:
            parts = np.array_split(task.call_ids, min(task.call_ids.size, 16))
            self.backlog.suspects.extend(self.backlog.task(part, suspect=True) for part in parts)
        elif task.suspect:
            self.crashed(task, _LOST)
        else:
            self._retry(replace(task, suspect=True))

    def fail(self, task: Task, cause: str) -> None:
        self._record(task.cells, {}, dict.fromkeys(range(task.cells.size), cause))

    def save(self, *, now: bool = False) -> None:
        """Write the finished cells: every second, or less often if that takes 10% of the time."""
        began = time.monotonic()
        due = now or began > self._save_at or self._unsaved_cells > _MAX_UNSAVED
        if self._unsaved and due:
            records, self._unsaved, self._unsaved_cells = Records.joined(self._unsaved), [], 0
            self._recorder.save(records)
            took = time.monotonic() - began  # an outage must not put off the next save for hours
            self._save_at = began + max(SAVE_SECONDS, min(10 * took, took + _MAX_SAVE_PAUSE))

    def _retry(self, task: Task) -> None:
        if task.suspect:
            self.backlog.suspects.appendleft(task)
        else:
            self.backlog.requeue(task.call_ids)

    def _record(self, cells: Cells, values: dict[str, object], errors: dict[int, str]) -> None:
        status = np.full(cells.size, Status.DONE, np.int8)
        if errors:
            status[list(errors)] = Status.FAILED
            values["cell_error"] = [errors.get(index, "") for index in range(cells.size)]
            self.first_error = self.first_error or next(iter(errors.values()))
            if not self.done:
                self._causes.update(map(cause_of, errors.values()))
                self._probe_cells.difference_update(cells.tolist())
        values |= {"status": status, "cell_run": self._recorder.run}
        self._unsaved.append(Records(cells, values))
        self._unsaved_cells += cells.size
        self.done += cells.size - len(errors)
        self.failed += len(errors)
        self.last_result = time.time()
