"""Computing a plan's pending cells on a cluster, and showing the progress."""

import threading
import time
import uuid
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from orchestrator.cube.lease import STARTING
from orchestrator.engine.cell_log import CellLog
from orchestrator.engine.clusters.deployment import Deployment
from orchestrator.engine.dashboard.publisher import Publisher
from orchestrator.engine.planning.calls import Calls, job_for
from orchestrator.engine.planning.plan import Placement
from orchestrator.engine.progress import ProgressDisplay, say
from orchestrator.engine.recording import Recorder
from orchestrator.engine.scheduling.backlog import Backlog
from orchestrator.engine.scheduling.ledger import Ledger
from orchestrator.engine.scheduling.running import running_cells, stall
from orchestrator.errors import counted
from orchestrator.spec.study import Study

if TYPE_CHECKING:
    from distributed import Client

    from orchestrator.engine.scheduling.dispatch import Dispatcher

_SHOW_SECONDS = 0.25


@dataclass
class Tally:
    """A run's counts of cells. It is `aborted` if it gave up because no cell succeeded."""

    done: int = 0
    failed: int = 0
    first_error: str = ""
    aborted: bool = False


@dataclass
class Computation:
    """Runs the cells that fit on one worker, and then those that are spread over all."""

    study: Study
    placement: Placement
    deployment: Deployment
    recorder: Recorder
    publisher: Publisher
    log: CellLog
    stop: threading.Event
    tally: Tally = field(default_factory=Tally)

    def run(self, client: "Client", stop_early: bool) -> Tally:
        from orchestrator.engine.scheduling.dispatch import Dispatcher, SpreadDispatcher
        from orchestrator.engine.scheduling.pool import WorkerPool

        study, placement = self.study, self.placement
        job = job_for(study, uuid.uuid4().hex, self.deployment.blas_threads)
        calls = Calls.of(study, placement.grid)
        phases = [
            (Dispatcher, placement.whole, placement.memory),
            (SpreadDispatcher, placement.spread, np.broadcast_to(0.0, placement.grid.shape)),
        ]
        total = int(np.count_nonzero(placement.whole | placement.spread))
        with (
            closing(WorkerPool(client, job, self.log.write)) as pool,
            closing(ProgressDisplay(study.name, total)) as display,
        ):
            for kind, cells, memory in phases:
                if cells.any() and not self.tally.aborted and not self.stop.is_set():
                    backlog = Backlog(calls, cells, memory, study.reports.over)
                    ledger = Ledger(backlog, self.recorder)
                    with closing(kind(pool, ledger, study.slug)) as dispatcher:
                        self._drive(dispatcher, display, stop_early)
        return self.tally

    def _drive(self, dispatcher: "Dispatcher", display: ProgressDisplay, stop_early: bool) -> None:
        ledger, pool, tally = dispatcher.ledger, dispatcher.pool, self.tally
        show_at, warned = 0.0, False
        # Spread cells come last, and nothing that has run says how long they take.
        unmeasured = ledger.backlog.wanted is self.placement.whole and self.placement.spread.any()
        try:
            while dispatcher.busy and not self.stop.is_set() and not tally.aborted:
                dispatcher.step()
                ledger.save()
                tally.aborted = stop_early and ledger.probes_all_failed and bool(ledger.backlog)
                if pool.ready and not pool.checking and not warned:
                    warned, largest = True, max(worker.memory for worker in pool.ready.values())
                    if warning := self.placement.oversized(largest):
                        say(f"{warning} Unless a larger worker joins, such cells will fail.")
                if time.monotonic() > show_at:
                    show_at = time.monotonic() + _SHOW_SECONDS
                    self._show(dispatcher, display, bool(unmeasured))
            dispatcher.drain()
        finally:
            ledger.save(now=True)
        tally.done += ledger.done
        tally.failed += ledger.failed
        tally.first_error = tally.first_error or ledger.first_error
        if tally.aborted:
            first = counted(ledger.failed, "cell")
            self.publisher.gave_up = f"The first {first} all failed."
            say(f"Stopped early: the first {first} all failed with {ledger.first_error}")

    def _show(self, dispatcher: "Dispatcher", display: ProgressDisplay, unmeasured: bool) -> None:
        ledger, pool, grid = dispatcher.ledger, dispatcher.pool, self.placement.grid
        timings, usages = dispatcher.timings(), dispatcher.running
        stalled = stall(grid, timings, usages, ledger.last_result)
        left = None if unmeasured else dispatcher.time_left(timings)
        waiting = self.deployment.poll(len(pool.ready), dispatcher.demand)
        display.show(
            self.tally.done + ledger.done, self.tally.failed + ledger.failed, left, waiting
        )
        display.warn(stalled)
        activity = STARTING if pool.checking else waiting or "computing"
        running = running_cells(grid, usages)
        live = {"activity": activity, "time_left": left, "running": running, "stalled": stalled}
        self.recorder.lease.update(last_result=ledger.last_result, **live)
        workers = pool.ready.values()
        threads = sum(worker.threads for worker in workers)
        self.publisher.update(pool.local_cores_used, workers=len(workers), threads=threads, **live)
