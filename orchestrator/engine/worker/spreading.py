"""Giving the tasks of a spread cell the code and the environment that any other cell has."""

import os
from typing import Any

from distributed import WorkerPlugin

from orchestrator.programs.importing import unload
from orchestrator.programs.program import Program
from orchestrator.programs.watching import Watcher


class Lent(WorkerPlugin):
    """Dask sets it up on each worker before any task runs there, and on those that join later."""

    def __init__(self, program: Program) -> None:
        self.program = program

    def setup(self, worker: Any) -> None:
        self._before = {name: os.environ.get(name) for name in self.program.environment}
        os.environ.update(self.program.environment)
        unload()
        for each in self.program.frozen.values():
            each.install()
        if worker is not None:
            Watcher(self.program.source_paths, own_only=True)

    def teardown(self, worker: Any) -> None:
        Watcher.current = None
        unload()
        for name, value in self._before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


def lend_to_scheduler(lent: Lent | None, dask_scheduler: Any) -> None:
    """A scheduler unpickles the tasks that it passes on. None takes back what was lent."""
    if before := vars(dask_scheduler).pop("lent_code", None):
        before.teardown(None)
    if lent is not None:
        lent.setup(None)
        dask_scheduler.lent_code = lent
