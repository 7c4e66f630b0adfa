"""The driver: it holds a cube's lease, lays out each plan in it, and computes what is pending."""

import os
import signal
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.cube.layout import Status
from orchestrator.cube.lease import STARTING, Lease
from orchestrator.cube.store import NotACube, Store, is_vacant
from orchestrator.cube.writer import Records, Writer, create_cube, discard_cube
from orchestrator.engine.backlog import Backlog
from orchestrator.engine.calls import Calls, job_for
from orchestrator.engine.clusters.deployment import Deployment
from orchestrator.engine.ledger import Ledger
from orchestrator.engine.placement import Placement, place
from orchestrator.engine.planning import Plan, Resubmit, make_plan
from orchestrator.engine.progress import Meter, count, duration, say
from orchestrator.engine.provenance import run_record
from orchestrator.errors import InputError
from orchestrator.spec.study import Study

if TYPE_CHECKING:
    from distributed import Client

    from orchestrator.engine.dispatch import Dispatcher

_SHOW_SECONDS = 0.25


@dataclass
class Tally:
    done: int = 0
    failed: int = 0
    hopeless: bool = False


def stored_at(cube: Path) -> Store | None:
    try:
        return None if is_vacant(cube) else Store(cube)
    except NotACube:
        problem = "is not a cube, and is never overwritten"
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    raise InputError(f"{cube} {problem}. Choose another --out.")


@contextmanager
def driving(cube: Path, deployment: Deployment) -> Iterator["Driver"]:
    """A driver, whose lease and cluster last for as many rounds as it is given."""
    with ExitStack() as resources:
        stop = resources.enter_context(_stop_signals())
        yield Driver(cube, deployment, stop, resources)


@contextmanager
def _stop_signals() -> Iterator[threading.Event]:
    """Signals only set a flag, so that they never land in the middle of a write."""
    stop = threading.Event()
    numbers = [signal.SIGINT, signal.SIGTERM]
    numbers += [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []

    def handle(number: int, _: Any) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    on_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in numbers if on_main}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class Driver:
    def __init__(
        self, cube: Path, deployment: Deployment, stop: threading.Event, resources: ExitStack
    ) -> None:
        self.cube, self.deployment, self.stop = cube, deployment, stop
        self._resources = resources
        self._lease_holder = resources.enter_context(ExitStack())
        self._cluster_holder = resources.enter_context(ExitStack())
        self._lease: Lease | None = None
        self._client: Client | None = None

    def run(self, study: Study, options: Resubmit) -> Tally:
        """Compute the study's pending cells. Raises `KeyboardInterrupt` if told to stop."""
        plan, placement, lease = self._claim(study, options)
        writer = Writer(self.cube, Store(self.cube))
        pending = int(np.count_nonzero(plan.pending))
        runs = [*plan.runs, *(plan.reuse.runs(len(plan.runs)) if plan.reuse else [])]
        if pending or plan.accepted:
            runs.append(run_record(len(runs) + 1, study, self.deployment.name, plan.accepted))
        writer.lay_out(plan.grid, plan.status, self._attrs(study, runs), plan.cleared)
        if plan.reuse is not None:
            writer.write(plan.reuse.records(len(plan.runs)))
        for line in describe_plan(study, plan):
            say(line)

        def save(records: Records) -> None:
            lease.check()
            writer.write(records)

        tally = Tally()
        if pending and not self.stop.is_set():
            began = time.monotonic()
            self._compute(study, plan, placement, len(runs), save, tally, options.retry_failed)
            took = duration(time.monotonic() - began)
            say(f"Computed {count(tally.done + tally.failed, 'cell')} in {took}.")
        if self.stop.is_set():
            raise KeyboardInterrupt
        return tally

    def _claim(self, study: Study, options: Resubmit) -> tuple[Plan, Placement, Lease]:
        """Take the lease on a cube that can hold the study, and plan with it held."""
        while True:
            if self._lease is None and stored_at(self.cube) is not None:
                self._lease = Lease(self.cube, self.stop)
                self._lease_holder.callback(self._lease.release)
            plan = make_plan(study, Store(self.cube) if self._lease else None, options)
            placement = place(study, plan)
            placement.refuse_beyond(self.deployment.worker_memory)
            if self._lease is not None and plan.extends:
                return plan, placement, self._lease
            if self._lease is not None:
                discard_cube(self.cube.resolve())
                self._lease_holder.close()
                self._lease = None
            create_cube(self.cube.resolve(), plan.grid, plan.status, self._attrs(study, []))

    def _attrs(self, study: Study, runs: list[dict[str, Any]]) -> dict[str, Any]:
        # Both ways to the spec's folder, since either the cube or the whole project may move.
        directories = [os.path.relpath(study.directory, self.cube.resolve()), str(study.directory)]
        spec = study.to_spec()
        return {"name": study.name, "spec": spec, "runs": runs, "spec_directory": directories}

    def _compute(
        self,
        study: Study,
        plan: Plan,
        placement: Placement,
        run: int,
        save: Any,
        tally: Tally,
        persist: bool,
    ) -> None:
        from orchestrator.engine.dispatch import Dispatcher, SpreadDispatcher
        from orchestrator.engine.workers import Roster

        if self._client is None:
            self._client = self._cluster_holder.enter_context(self.deployment.connect(self.cube))
        job = job_for(study, uuid.uuid4().hex, self.deployment.blas_threads)
        calls = Calls.of(study, plan.grid)
        nothing: NDArray[np.float64] = np.broadcast_to(0.0, plan.grid.shape)
        phases = [
            (Dispatcher, placement.whole, placement.memory),
            (SpreadDispatcher, placement.spread, nothing),
        ]
        total = int(np.count_nonzero(plan.pending))
        with (
            closing(Roster(self._client, job, say)) as roster,
            closing(Meter(study.name, total)) as meter,
        ):
            for kind, cells, memory in phases:
                if cells.any() and not tally.hopeless and not self.stop.is_set():
                    ledger = Ledger(Backlog(calls, cells, memory, study.reports.over), run, save)
                    with closing(kind(roster, ledger, study.slug)) as dispatcher:
                        self._drive(dispatcher, placement, meter, tally, persist)

    def _drive(
        self,
        dispatcher: "Dispatcher",
        placement: Placement,
        meter: Meter,
        tally: Tally,
        persist: bool,
    ) -> None:
        assert self._lease is not None
        ledger, roster = dispatcher.ledger, dispatcher.roster
        show_at, warned = 0.0, False
        try:
            while dispatcher.busy and not self.stop.is_set() and not tally.hopeless:
                dispatcher.step()
                ledger.save()
                tally.hopeless = ledger.hopeless and bool(ledger.backlog) and not persist
                if roster.ready and not roster.checking and not warned:
                    warned = True
                    if warning := placement.beyond(max(w.memory for w in roster.ready.values())):
                        say(f"{warning} Unless a larger worker joins, such cells will fail.")
                if time.monotonic() > show_at:
                    show_at = time.monotonic() + _SHOW_SECONDS
                    waiting = self.deployment.tend(len(roster.ready), dispatcher.demand)
                    left = dispatcher.time_left
                    meter.show(
                        tally.done + ledger.done, tally.failed + ledger.failed, left, waiting
                    )
                    activity = STARTING if roster.checking else waiting or "computing"
                    self._lease.tell(
                        activity=activity, time_left=left, last_result=ledger.last_result
                    )
            dispatcher.drain()
        finally:
            ledger.save(now=True)
        tally.done += ledger.done
        tally.failed += ledger.failed
        if tally.hopeless:
            first = count(ledger.failed, "cell")
            say(f"Stopped early: the first {first} all failed with {ledger.first_error}")


def describe_plan(study: Study, plan: Plan) -> list[str]:
    total, pending = np.count_nonzero(plan.requested), np.count_nonzero(plan.pending)
    parts = [f"{plan.count(Status.DONE):,} kept"]
    parts += [f"{plan.reuse.cells.size:,} reused"] if plan.reuse else []
    parts += [f"{failed:,} failed before"] if (failed := plan.count(Status.FAILED)) else []
    parts += [f"{pending:,} to compute" if pending else "nothing to compute"]
    lines = [f"{study.name}: {count(int(total), 'cell')}: {', '.join(parts)}."]
    if plan.reuse and plan.reuse.outdated:
        others = count(plan.reuse.outdated, "matching cell")
        lines.append(f"Not reused: {others} made by other code (see --accept-code-change).")
    numeric = [name for name in plan.grid.unsorted_axes if plan.grid.axes[name].dtype.kind in "if"]
    if numeric:
        lines.append(
            f"The labels of {' and '.join(numeric)} are stored out of order, so slices of "
            "xarray.open_zarr miss some. orchestrator.open_cube sorts them."
        )
    return lines
