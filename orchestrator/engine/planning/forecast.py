"""What a plan will cost, from a few small pilot cells run on this machine.

Cells are grouped by all but their size `n`, their replicate and the vectorised axis. In a sample of
the groups, pilots run at increasing n for as long as they are quick. The time at any other n is
interpolated or extrapolated as a power law.
"""

import time
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from orchestrator.engine.planning.calls import Calls, job_for
from orchestrator.engine.planning.plan import Placement
from orchestrator.engine.worker.messages import Batch, Finished, Unloadable
from orchestrator.engine.worker.sandbox import Sandbox
from orchestrator.errors import InputError
from orchestrator.spec.grid import Cells, Mask
from orchestrator.spec.study import Study

SIZE = "n"
GROUPS = 12
PILOT_SECONDS = 15.0
LONGEST_PILOT = 20.0
_SMALL = 2000  # the n of the first pilot, if all the grid's sizes are much larger
_START_SECONDS = 3.0  # processes, imports and the first write


@dataclass(frozen=True)
class Forecast:
    core_seconds: float
    wall_seconds: float
    peak_memory: float
    pilots: int
    caveats: list[str]


def forecast(study: Study, placement: Placement, slots: int, blas_threads: int) -> Forecast:
    grid, pending = placement.grid, placement.whole | placement.spread
    calls = Calls.of(study, grid)
    call_ids = calls.ids(pending)
    positions = dict(zip(grid.axes, grid.positions(call_ids), strict=True))
    sized = SIZE in grid.axes and SIZE not in calls.axes and grid.axes[SIZE].dtype.kind == "i"
    sizes = grid.axes[SIZE][positions[SIZE]] if sized else np.ones(call_ids.size, int)
    groups = np.zeros(call_ids.size, np.intp)
    for name, position in positions.items():
        if name not in (*calls.axes, study.reports.over, SIZE if sized else None):
            groups = groups * len(grid.axes[name]) + position
    distinct = np.unique(groups)
    chosen = np.random.default_rng(0).choice(distinct, min(GROUPS, distinct.size), replace=False)
    job = job_for(study, blas_threads=blas_threads)
    with closing(Sandbox(replace(job, time_limit=LONGEST_PILOT))) as sandbox:
        pilot = _Pilot(study, calls, pending, sandbox, slots)
        estimates = []
        for group in chosen:
            if pilot.spent < 3 * PILOT_SECONDS:
                members = groups == group
                budget = PILOT_SECONDS / chosen.size
                estimates.append(pilot.estimate(call_ids[members], sizes[members], budget))
    seconds = np.concatenate(estimates)
    if np.isnan(seconds).all():
        raise InputError(f"No pilot cell finished, so there is no forecast. {pilot.caveats[0]}")
    total = float(np.nanmean(seconds)) * call_ids.size
    longest = 0.0 if placement.spread.any() else float(np.nanmax(seconds))
    return Forecast(
        core_seconds=total * blas_threads,
        wall_seconds=_START_SECONDS + max(total / slots, longest),
        peak_memory=max(pilot.peak, pilot.baseline + placement.memory[pending].max()),
        pilots=pilot.count,
        caveats=list(dict.fromkeys(pilot.caveats)),
    )


class _Pilot:
    def __init__(
        self, study: Study, calls: Calls, pending: Mask, sandbox: Sandbox, slots: int
    ) -> None:
        self.slots, self.predicts = slots, False
        self.study, self.calls, self.pending, self.sandbox = study, calls, pending, sandbox
        self.count, self.spent, self.peak, self.baseline = 0, 0.0, 0, 0
        self.caveats: list[str] = []

    def estimate(
        self, call_ids: Cells, sizes: NDArray[np.int_], budget: float
    ) -> NDArray[np.float64]:
        """The predicted seconds of each call of one group."""
        smallest, largest = int(sizes.min()), int(sizes.max())
        distinct = np.unique(sizes)
        pilot_sizes = set(distinct[np.linspace(0, distinct.size - 1, 4).astype(int)])
        pilot_sizes |= {_SMALL * 4**i for i in range(12) if _SMALL * 4**i < smallest / 2}
        measured: list[tuple[float, float]] = []
        for size in sorted(pilot_sizes):
            if len(measured) > 1 and _power_law(measured, np.array([size]))[0] > budget:
                break
            if len(measured) == 1 and measured[0][1] * size / measured[0][0] > LONGEST_PILOT / 2:
                break
            seconds = self._time(call_ids[sizes == max(size, smallest)], size, size < smallest)
            if seconds is not None:
                measured.append((size, seconds))
        if not measured:
            return np.full(call_ids.size, np.nan)
        if largest > 4 * measured[-1][0]:
            self.caveats.append("The largest cells are extrapolated from much smaller pilots.")
        return _power_law(measured, sizes)

    def _time(self, call_ids: Cells, size: int, shrunk: bool) -> float | None:
        """The least of a few replicates' times, since a first call also pays for imports.

        It also pays for a prediction, which each worker makes once for all the replicates.
        """
        times: list[float] = []
        for attempt in range(4):
            cells, edges = self.calls.cells(call_ids[[attempt % call_ids.size]], self.pending)
            try:
                calls = self._shrunk(cells, size) if shrunk else self.calls
            except InputError:
                return None
            seconds = self._run(calls.batch(cells, edges), quietly=shrunk)
            if seconds is None:
                return None
            times.append(seconds)
            is_enough = attempt or not self.predicts or call_ids.size == 1
            if is_enough and sum(times) > (0.1 if self.count > 1 else 3):
                break
        if self.predicts:
            return min(times) + (times[0] - min(times)) * min(self.slots / call_ids.size, 1)
        return LONGEST_PILOT if max(times) >= LONGEST_PILOT else min(times)

    def _shrunk(self, cells: Cells, size: int) -> Calls:
        grid = self.calls.grid
        among = np.zeros(grid.shape, bool)
        among.flat[cells] = True
        axes = grid.axes | {SIZE: np.full_like(grid.axes[SIZE], size)}
        return replace(self.calls, grid=self.study.derived_on(replace(grid, axes=axes), among))

    def _run(self, batch: Batch, quietly: bool) -> float | None:
        began = time.monotonic()
        outcome = self.sandbox.run(batch)
        self.count, self.spent = self.count + 1, self.spent + time.monotonic() - began
        self.peak = max(self.peak, self.sandbox.peak_memory())
        self.baseline = self.baseline or self.peak
        if isinstance(outcome, Finished) and not outcome.errors:
            self.predicts = "theory_error" in outcome.outputs
            return float(outcome.seconds.sum())
        if isinstance(outcome, Finished):
            cause = next(iter(outcome.errors.values()))
        elif not isinstance(outcome, Unloadable) and outcome.seconds >= LONGEST_PILOT:
            self.caveats.append(
                f"A pilot was stopped at {LONGEST_PILOT:g} s: the times are lower bounds."
            )
            return LONGEST_PILOT
        else:
            cause = outcome.cause
        if not quietly:
            self.caveats.append(f"A pilot cell failed: {cause}")
        return None


def _power_law(measured: list[tuple[float, float]], sizes: NDArray[np.int_]) -> NDArray[np.float64]:
    x, y = np.log(np.maximum(measured, 1e-9)).T
    slope = np.clip((y[-1] - y[-2]) / (x[-1] - x[-2]), 1, 3) if x.size > 1 else 2
    logs = np.log(np.maximum(sizes, 1))
    return np.asarray(np.exp(np.interp(logs, x, y) + slope * (logs - x[-1]).clip(0)))
