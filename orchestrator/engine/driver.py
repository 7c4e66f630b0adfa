"""The driver: it holds a cube's lease, lays out each plan in it, and computes what is pending."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from orchestrator.cube.creating import create_cube
from orchestrator.cube.layout import Status
from orchestrator.cube.lease import Lease, take_lease
from orchestrator.cube.root import NotACube
from orchestrator.cube.storage import storage_at
from orchestrator.cube.store import Store
from orchestrator.cube.writer import seal
from orchestrator.engine.cell_log import CellLog
from orchestrator.engine.clusters.deployment import Deployment
from orchestrator.engine.clusters.existing import Existing
from orchestrator.engine.computing import Computation, Tally
from orchestrator.engine.dashboard.previews import Draw
from orchestrator.engine.dashboard.publisher import REPORTING, Publisher, publishing
from orchestrator.engine.planning.plan import Placement, Plan, Resubmit, make_plan, place
from orchestrator.engine.progress import duration, say
from orchestrator.engine.recording import Recorder, changes_cube, cube_attrs
from orchestrator.errors import InputError, counted
from orchestrator.locations import Location, stand_in
from orchestrator.spec.study import Study

if TYPE_CHECKING:
    from distributed import Client


def stored_at(cube: Location) -> Store | None:
    try:
        return None if storage_at(cube).is_vacant() else Store(cube)
    except NotACube:
        problem = "is not a cube, and is never overwritten"
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    raise InputError(f"{cube} {problem}. Choose another --out.")


class Driver:
    """Its lease and its cluster last for any number of rounds, until `resources` closes."""

    def __init__(
        self,
        resources: ExitStack,
        cube: Location,
        deployment: Deployment,
        draw: Draw,
        before_change: Callable[[], None],
    ) -> None:
        self.cube, self.deployment, self._resources = cube, deployment, resources
        self.stop = resources.enter_context(_stop_signals())
        self._lease_holder = resources.enter_context(ExitStack())
        self._log = CellLog(stand_in(cube))
        self._lease: Lease | None = None
        self._draw, self._before_change = draw, before_change
        self._connection: tuple[Client, Publisher] | None = None

    def run(self, study: Study, options: Resubmit) -> bool:
        """Compute the study's pending cells. False if it gave up because none succeeded.

        Raises `KeyboardInterrupt` if told to stop.
        """
        plan, placement, lease = self._claim(study, options)
        if changes_cube(self.cube, study, plan):
            self._before_change()
        recorder = Recorder(self.cube, study, plan, lease, self.deployment.name)
        for line in describe_plan(study, plan):
            say(line)
        tally = Tally()
        if plan.pending.any() and not self.stop.is_set():
            began = time.monotonic()
            client, publisher = self._connect(study)
            computation = Computation(
                study, placement, self.deployment, recorder, publisher, self._log, self.stop
            )
            tally = computation.run(client, stop_early=not options.retry_failed)
            took = duration(time.monotonic() - began)
            say(f"Computed {counted(tally.done + tally.failed, 'cell')} in {took}.")
        if recorder.deferred:
            say("No cell succeeded, so --redo has left the cube as it was.")
            if tally.failed and not tally.aborted:
                say(f"The first error: {tally.first_error}")
        if self.stop.is_set():
            lease.check()
            raise KeyboardInterrupt
        return not (tally.aborted or recorder.deferred)

    def reporting(self, page: Path) -> AbstractContextManager[dict[str, Any]]:
        """Say on the Study page and in `status` that the report is being written."""
        if self._lease is not None:
            self._lease.update(**REPORTING)
        return self._connection[1].reporting(page) if self._connection else nullcontext({})

    def _connect(self, study: Study) -> tuple["Client", Publisher]:
        if self._connection is None:
            hold = self._resources.enter_context
            client = hold(self.deployment.connect(stand_in(self.cube)))
            announce = isinstance(self.deployment, Existing)  # the others print their own address
            page = publishing(client, study, self.cube, self._draw, announce)
            self._connection = client, hold(page)
        return self._connection

    def _claim(self, study: Study, options: Resubmit) -> tuple[Plan, Placement, Lease]:
        """Take the lease on a cube that can hold the study, and plan with it held."""
        while True:
            if self._lease is None and stored_at(self.cube) is not None:
                self._lease = take_lease(self.cube, self.stop, say)
                self._lease_holder.callback(self._lease.release)
                seal(Store(self.cube))
            plan = make_plan(study, Store(self.cube) if self._lease else None, options)
            placement = place(study, plan)
            placement.refuse_oversized(self.deployment.worker_memory)
            if self._lease is not None and plan.extends:
                return plan, placement, self._lease
            if self._lease is not None:
                self._lease.discard()
                self._lease_holder.pop_all()
                self._lease = None
            attrs = cube_attrs(study, self.cube, [])
            create_cube(self.cube.resolve(), plan.grid, plan.status, attrs)


def _remarks(study: Study) -> list[str]:
    """What the experiment has to say of these cells, each line once."""
    lines: list[str] = []
    if hook := study.program.traits.remarks:
        study.check(wraps(hook)(lambda **cell: lines.extend(hook(**cell))), study.cells)
    return list(dict.fromkeys(lines))


def describe_plan(study: Study, plan: Plan) -> list[str]:
    total, pending = np.count_nonzero(plan.requested), np.count_nonzero(plan.pending)
    parts = [f"{plan.count(Status.DONE):,} kept"]
    parts += [f"{plan.reuse.cells.size:,} reused"] if plan.reuse else []
    parts += [f"{failed:,} failed before"] if (failed := plan.count(Status.FAILED)) else []
    parts += [f"{pending:,} to compute" if pending else "nothing to compute"]
    lines = [f"{study.name}: {counted(int(total), 'cell')}: {', '.join(parts)}.", *plan.notes]
    lines += _remarks(study)
    if plan.reuse and plan.reuse.outdated:
        others = counted(plan.reuse.outdated, "matching cell")
        lines.append(f"Not reused: {others} made by other code (see --accept-code-change).")
    numeric = [name for name in plan.grid.unsorted_axes if plan.grid.axes[name].dtype.kind in "if"]
    if numeric:
        lines.append(
            f"The labels of {' and '.join(numeric)} are stored out of order, so slices of "
            "xarray.open_zarr miss some. orchestrator.open_cube sorts them."
        )
    return lines


@contextmanager
def _stop_signals() -> Iterator[threading.Event]:
    """Turn signals into a flag, so that they never interrupt a write."""
    stop = threading.Event()
    numbers = [signal.SIGINT, signal.SIGTERM]
    numbers += [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []

    def handle(number: int, _: object) -> None:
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
