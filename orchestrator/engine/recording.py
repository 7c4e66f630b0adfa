"""Putting a plan, and then its results, into the cube."""

import json
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from orchestrator.cube.layout import Status, is_output
from orchestrator.cube.lease import Lease
from orchestrator.cube.records import Records
from orchestrator.cube.sources import copy_sources
from orchestrator.cube.store import Store
from orchestrator.cube.writer import CubeWriter
from orchestrator.engine.planning.inputs import SeenInputs
from orchestrator.engine.planning.merging import as_stored
from orchestrator.engine.planning.plan import Plan
from orchestrator.engine.progress import say
from orchestrator.engine.provenance import run_record
from orchestrator.engine.sources import keep_opened, keep_sources
from orchestrator.errors import counted
from orchestrator.locations import Location, stand_in
from orchestrator.programs.arrays import ArrayOutput
from orchestrator.programs.watching import Sighting
from orchestrator.spec.programs import MAX_FILE_BYTES, outputs_of
from orchestrator.spec.study import Study


def cube_attrs(study: Study, cube: Location, runs: list[dict[str, Any]]) -> dict[str, Any]:
    # Both ways to the spec's folder, since either the cube or the whole project may move.
    directories = [os.path.relpath(study.directory, stand_in(cube).resolve()), str(study.directory)]
    return {
        "name": study.name,
        "spec": study.to_spec(),
        "runs": runs,
        "spec_directory": directories,
        **study.attrs,
    }


def changes_cube(cube: Location, study: Study, plan: Plan) -> bool:
    """Whether the plan has cells to store, or another spec than the stored one."""
    spec = json.loads(json.dumps(as_stored(study, plan.grid).to_spec()))
    return bool(plan.pending.any() or plan.reuse or spec != Store(cube).attrs["spec"])


class Recorder:
    """Writes a run.

    A plan that outdates results is `deferred` until a cell succeeds, so that a typo in new code
    leaves the cube as it was.
    """

    def __init__(
        self, cube: Location, study: Study, plan: Plan, lease: Lease, cluster: str
    ) -> None:
        self.plan, self.lease, self.deferred = plan, lease, plan.replaces
        runs = [*plan.runs, *(plan.reuse.runs(len(plan.runs)) if plan.reuse else [])]
        self._inputs = SeenInputs(study, plan.kept_runs, plan.accepts)
        self._unstored_inputs = False
        if plan.pending.any() or plan.accepted:
            record = run_record(len(runs) + 1, study, cluster, plan.accepted)
            runs.append(record | {"seen": self._inputs.seen})
        self.run, self._study, self._room = len(runs), study, MAX_FILE_BYTES
        self._attrs = cube_attrs(as_stored(study, plan.grid), cube, runs)
        left_out = (plan.status == Status.OUTDATED.value) & ~plan.requested
        self._attrs["outdated_left_out"] = int(np.count_nonzero(left_out))
        store = Store(cube)
        self._writer = CubeWriter(store.storage, store)
        self._has_succeeded = False
        self._stored_outputs, self._stored_dims = list(store.outputs), list(store.dimensions)
        self._held: list[Records] = []
        if not self.deferred:
            self._lay_out()

    def save(self, records: Records) -> None:
        self.lease.check()
        if not self._has_succeeded and np.any(records.values["status"] == Status.DONE):
            self._has_succeeded = True
            self._warn_of_unknown_outputs(records)
        if self.deferred:
            self._held.append(records)
            if not self._has_succeeded:
                return
            self._lay_out()
            records, self._held, self.deferred = Records.joined(self._held), [], False
        if self._unstored_inputs:
            self._unstored_inputs = False
            opened = self._attrs["runs"][-1].setdefault("opened", {})
            self._room = keep_opened(self._writer.storage, self._inputs.files, opened, self._room)
            self._writer.annotate(self._attrs)
        self._writer.write(records)
        while self._writer.damaged:
            key, lost = self._writer.damaged.popitem()
            cost = f"Submit the study again to compute {counted(lost, 'cell')} again." * bool(lost)
            say(f"{key} was damaged or removed during the run. {cost or 'No result is lost.'}")

    def note(self, sightings: Iterable[Sighting]) -> None:
        """What a batch has read. Raises `RunError` if its cells cannot join the others."""
        self._unstored_inputs |= self._inputs.add(sightings)

    def misfits(self, records: Records) -> dict[int, str]:
        """The errors of the cells whose arrays the cube cannot take."""
        return {row: error for row, error in enumerate(self._writer.misfits(records)) if error}

    def _warn_of_unknown_outputs(self, first: Records) -> None:
        """A user's function shows its outputs only by returning them. The run goes on."""
        study = self._study
        returned = [name for name in first.values if is_output(name)]
        outputs = dict.fromkeys([*returned, *self._stored_outputs], "")
        outputs |= outputs_of(study.grid, study.program)
        columns = [np.ravel(first.values[name]) for name in returned]
        arrays = [v for c in columns if c.dtype == object for v in c if isinstance(v, ArrayOutput)]
        dims = {*self._stored_dims, *(dim for array in arrays for dim in array.labels)}
        for error in study.reports.unknown_outputs([*study.grid.names, *sorted(dims)], outputs):
            say(f"Going by the first results, {error}")
            say("Correct the study and submit it again, now or later: finished cells are kept.")

    def _lay_out(self) -> None:
        plan, storage, runs = self.plan, self._writer.storage, self._attrs["runs"]
        self._attrs["sources"] = keep_sources(storage, self._study)
        if plan.pending.any():
            runs[-1]["sources"] = self._attrs["sources"]
        if plan.reuse is not None:
            copy_sources(plan.reuse.source.storage, storage, plan.reuse.runs(0))
        self._writer.lay_out(plan.grid, plan.status, self._attrs, plan.cleared)
        if plan.reuse is not None:
            self._writer.write(plan.reuse.records(len(plan.runs)))
