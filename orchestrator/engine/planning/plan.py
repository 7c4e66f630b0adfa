"""What a submit will keep, recompute and add, and where its cells run. Planning writes nothing."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.cube.layout import Status, has_result
from orchestrator.cube.store import Store, listed
from orchestrator.engine.planning import identity
from orchestrator.engine.planning.merging import Conflict, merge, relabelled, stored_region
from orchestrator.engine.planning.reuse import Reuse, find_reusable, matching_cells
from orchestrator.errors import InputError, counted
from orchestrator.formulas import Formula
from orchestrator.locations import Location
from orchestrator.spec.grid import Cells, Grid, Mask, describe
from orchestrator.spec.study import Study


@dataclass(frozen=True)
class Resubmit:
    """What to do about cells that are already stored."""

    retry_failed: bool = False
    redo: str | None = None
    accept_code_change: bool = False
    reuse: Location | None = None


@dataclass
class Plan:
    grid: Grid
    requested: Mask
    status: NDArray[np.int8]
    runs: list[dict[str, Any]] = field(default_factory=list)
    cleared: Cells | None = None  # cells whose stored error is erased
    accepted: list[str] = field(default_factory=list)
    reuse: Reuse | None = None
    extends: bool = False  # false for a new cube, or in place of one without a single result
    replaces: bool = False  # whether it outdates cells that are done
    notes: list[str] = field(default_factory=list)
    kept_runs: list[dict[str, Any]] = field(default_factory=list)  # see `SeenInputs`
    accepts: bool = False

    @property
    def pending(self) -> Mask:
        pending = np.array(self.status == Status.PENDING.value)
        pending |= (self.status == Status.OUTDATED.value) & self.requested
        if self.reuse is not None:
            pending.flat[self.reuse.cells] = False
        return pending

    def count(self, status: Status) -> int:
        return int(np.count_nonzero((self.status == status) & self.requested))


def make_plan(study: Study, store: Store | None, options: Resubmit) -> Plan:
    plan = None if store is None else _extension(study, store, options)
    if plan is None:
        requested = study.cells
        _redone(study.grid, options)  # a wrong formula is refused even for a new cube
        plan = Plan(study.grid, requested, _unstarted(requested))
    if options.reuse is not None:
        source = Store(options.reuse)
        _request_added(study, plan, source)
        wanted = (plan.status == Status.PENDING.value) & ~_redone(plan.grid, options)
        plan.reuse = find_reusable(study, plan.grid, wanted, source, options.accept_code_change)
        plan.accepted = sorted({*plan.accepted, *plan.reuse.accepted})
        plan.notes += filter(None, [source.damage])
    return plan


def _request_added(study: Study, plan: Plan, source: Store) -> None:
    """The replicates that rounds added to the source are wanted here too, done or not."""
    if (rounds := study.rounds) is None:
        return
    axis = list(plan.grid.axes).index(rounds.over)
    added = plan.requested.any(axis, keepdims=True) & (plan.grid.values[rounds.over] > rounds.after)
    added = np.flatnonzero(added & (plan.status == Status.SKIPPED.value))
    asked = np.flatnonzero(source.health.status != Status.SKIPPED.value)
    cells, _ = matching_cells(study, plan.grid, added, source, asked)
    plan.requested = np.array(plan.requested)
    plan.requested.flat[cells], plan.status.flat[cells] = True, Status.PENDING


def _unstarted(requested: Mask) -> NDArray[np.int8]:
    return np.where(requested, np.int8(Status.PENDING), np.int8(Status.SKIPPED))


def _redone(grid: Grid, options: Resubmit) -> Mask:
    try:
        condition = Formula(options.redo or "false")
        selected = grid.select(condition)
        grid.refuse_unknown_text(condition, lambda *_: True)
        return selected
    except InputError as error:
        raise InputError(f"--redo {error}") from None


def _lost_to_nan(study: Study, store: Store) -> Mask:
    """The cells in which an output that the report reads is NaN, and other replicates' is not."""
    done, axes = store.health.status == Status.DONE.value, list(store.grid.axes)
    lost = np.zeros(done.shape, bool)
    for name in study.reports.names_measured & {*store.outputs}:
        if study.reports.over in axes and not store.trailing(name):
            nan = np.isnan(store.read(name))
            lost |= nan & (done & ~nan).any(axes.index(study.reports.over), keepdims=True)
    return np.asarray(lost & done)


def _extension(study: Study, store: Store, options: Resubmit) -> Plan | None:
    """None if the cube cannot take the study, but is its own and has no result to lose."""
    stored_status = store.health.status
    # A damaged cube keeps its meaning, even if every cell must be computed again.
    occupied = np.array(has_result(stored_status))
    occupied.flat[store.health.lost] = True
    try:
        if not identity.same_experiment(study, store.attrs["spec"]):
            raise Conflict(f"it holds {store.attrs['spec']['experiment']}, not {study.experiment}")
        grid, requested = merge(study, store.grid, occupied)
        if clashes := set(grid.names) & {*store.outputs, *store.dimensions}:
            raise Conflict(f"{min(clashes)} is an output there, and a parameter now")
    except Conflict as conflict:
        if not occupied.any() and store.attrs["name"] == study.name:
            return None
        raise InputError(
            f"{store.path} cannot take this study's cells: {conflict}. Start another cube, and "
            f"copy the cells that match: --out NEW.zarr --reuse {store.path}"
        ) from None

    before = np.full(grid.shape, Status.SKIPPED, np.int8)
    cell_run = np.zeros(grid.shape, np.int32)
    lost = np.zeros(grid.shape, bool)
    region = stored_region(store.grid)
    before[region], cell_run[region] = stored_status, store.read("cell_run")
    lost[region] = occupied & ~has_result(stored_status)
    if study.rounds is not None:  # what earlier rounds asked for is still wanted
        everywhere = merge(replace(study, reach=study.rounds.last), store.grid, occupied)[1]
        requested = requested | (everywhere & ((before != Status.SKIPPED.value) | lost))
    outdated = identity.outdated(study, grid, store.runs, cell_run)
    # Outdated cells that the spec leaves out are redone too, or they would block every submit.
    outside = np.logical_or.reduce([before == Status.OUTDATED.value, *outdated.values()])
    runnable = identity.runnable(study, grid)
    redone = np.array(
        _redone(grid, options) & (requested | (outside & has_result(before) & runnable))
    )
    if options.retry_failed:
        redone[region] |= requested[region] & _lost_to_nan(study, store)
    requested = requested | redone | (lost & runnable)
    done = (before == Status.DONE.value) & ~redone
    stale = {unit: mask & done for unit, mask in outdated.items() if (mask & done).any()}
    if stale and not options.accept_code_change:
        raise identity.code_change_error(study, grid, stale, store.runs)
    failed = (before == Status.FAILED) & requested & ~redone & (not options.retry_failed)
    for mask in [*outdated.values(), relabelled(grid, store.grid)]:  # the change may be the fix
        failed = failed & ~mask
    status = _unstarted(requested)
    status[has_result(before)] = Status.OUTDATED
    status[done], status[failed] = Status.DONE, Status.FAILED
    may_have_error = (before == Status.FAILED.value) | (before == Status.OUTDATED.value)
    notes = [store.damage] if store.damage else []
    if store.omitted:
        notes.append(
            f"This cube of format 1 lacks {listed(store.omitted)}, which means all NaN, unless the "
            "file was lost. If those cells should have numbers, --redo computes them."
        )
    if stranded := np.count_nonzero(lost & ~requested):
        notes.append(f"{stranded:,} of them need plug-ins or files that the spec no longer lists.")
    return Plan(
        grid,
        requested,
        status,
        store.runs,
        cleared=np.flatnonzero(may_have_error & ~failed),
        accepted=list(stale),
        extends=True,
        replaces=bool(np.any(redone & (before == Status.DONE.value))),
        notes=notes,
        kept_runs=_kept_runs(store.runs, cell_run[done]),
        accepts=options.accept_code_change,
    )


def _kept_runs(runs: list[dict[str, Any]], cell_run: NDArray[Any]) -> list[dict[str, Any]]:
    kept = np.flatnonzero(np.bincount(cell_run))
    return [run for run in runs if run["id"] in kept or (run["accepted"] and any(kept < run["id"]))]


@dataclass(frozen=True)
class Placement:
    """Pending cells run each on one worker that has the memory, or spread over them all."""

    grid: Grid
    whole: Mask
    spread: Mask
    memory: NDArray[np.float64]  # each cell's estimated bytes

    def oversized(self, largest_worker: float) -> str | None:
        """A sentence that names the largest cell, if any fits on no worker."""
        cells = np.flatnonzero(self.whole & (self.memory > largest_worker))
        if not cells.size:
            return None
        cell = int(cells[np.argmax(self.memory.flat[cells])])
        others = f" Nor do {counted(cells.size - 1, 'other')} fit." if cells.size > 1 else ""
        needs = too_large(self.memory.flat[cell], largest_worker)
        return f"The cell {describe(self.grid.labels(cell))} {needs}.{others}"

    def refuse_oversized(self, largest_worker: float | None) -> None:
        if largest_worker is not None and (problem := self.oversized(largest_worker)):
            raise InputError(
                f"{problem} Use fewer or larger workers, lower the study's `memory`, "
                "or leave such cells out with `where`."
            )


def place(study: Study, plan: Plan) -> Placement:
    pending = plan.pending
    spread = pending & (study.spread is not None and plan.grid.select(study.spread))
    memory = study.memory(plan.grid, pending)
    return Placement(plan.grid, np.asarray(pending & ~spread), np.asarray(spread), memory)


def too_large(needed: float, largest: float) -> str:
    return (
        f"needs about {needed / 1e9:.3g} GB of memory, and the largest worker has "
        f"{largest / 1e9:.3g} GB"
    )
