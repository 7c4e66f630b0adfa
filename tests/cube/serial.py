"""A submit with the real planner, evaluator and store but no cluster, which is quick."""

import threading

import numpy as np

from orchestrator.cube.creating import create_cube
from orchestrator.cube.lease import take_lease
from orchestrator.cube.records import Records
from orchestrator.cube.storage import storage_at
from orchestrator.cube.store import Store
from orchestrator.engine.planning.calls import Calls, job_for
from orchestrator.engine.planning.plan import Resubmit, make_plan
from orchestrator.engine.recording import Recorder, cube_attrs
from orchestrator.engine.worker.evaluation import Evaluator
from orchestrator.locations import locate
from orchestrator.spec.reading import read_study


def submit_serially(spec, cube, cells_a_write=3, **options):
    """Returns the labels of the cells that it ran."""
    study, cube = read_study(spec), locate(cube)
    if storage_at(cube).is_vacant():
        plan = make_plan(study, None, Resubmit())
        create_cube(cube, plan.grid, plan.status, cube_attrs(study, cube, []))
    lease = take_lease(cube, threading.Event())
    try:
        plan = make_plan(study, Store(cube), Resubmit(**options))
        recorder = Recorder(cube, study, plan, lease, "serial")
        calls, evaluator = Calls.of(study, plan.grid), Evaluator(job_for(study))
        pending = np.flatnonzero(plan.pending)
        for start in range(0, pending.size, cells_a_write):
            cells = pending[start : start + cells_a_write]
            outcome = evaluator.run(calls.batch(cells, np.arange(cells.size + 1)), lambda *_: None)
            errors = [outcome.errors.get(index, "") for index in range(cells.size)]
            values = {"status": np.where(np.array(errors) == "", 1, 2), "cell_error": errors}
            values |= {"cell_seconds": outcome.seconds, "cell_run": recorder.run}
            if outcome.warnings:
                values["cell_warning"] = [outcome.warnings.get(i, "") for i in range(cells.size)]
            recorder.save(Records(cells, outcome.outputs | values))
    finally:
        lease.release()
    return {tuple(plan.grid.labels(cell).values()) for cell in pending}
