"""How a grid's cells group into calls of its experiment."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from orchestrator.engine.worker.messages import Batch, Job
from orchestrator.spec.grid import Cells, Grid, Mask
from orchestrator.spec.study import Study


@dataclass(frozen=True)
class Calls:
    """A call computes a block of cells along the vectorised axes. Its id is its first cell."""

    grid: Grid
    arguments: list[str]
    axes: tuple[str, ...]

    @staticmethod
    def of(study: Study, grid: Grid) -> "Calls":
        names = study.program.signature.vectorized
        others = grid.dims({*study.arguments} - {*names} | study.program.reads)
        # One call cannot cover an axis along which another argument varies too.
        return Calls(grid, study.arguments, tuple(a for a in grid.dims(names) if a not in others))

    @cached_property
    def offsets(self) -> Cells:
        """What to add to a call's id to get each of its cells."""
        if not self.axes:
            return np.zeros(1, np.intp)
        block = np.indices(self.grid.shape_of(self.axes), sparse=True)
        return np.ravel_multi_index(block, self.grid.shape).ravel()

    def ids(self, wanted: Mask) -> Cells:
        """The calls that have a wanted cell."""
        if not self.axes:
            return np.flatnonzero(wanted)
        blocks = wanted.any(axis=tuple(map(list(self.grid.axes).index, self.axes)), keepdims=True)
        return np.asarray(np.ravel_multi_index(np.nonzero(blocks), self.grid.shape))

    def cells(self, call_ids: Cells, wanted: Mask) -> tuple[Cells, Cells]:
        """The wanted cells of these calls, and the index at which each call's cells begin."""
        rows = call_ids[:, None] + self.offsets
        kept = wanted.reshape(-1)[rows]
        return rows[kept], np.append(0, np.cumsum(kept.sum(axis=1)))

    def batch(
        self, cells: Cells, edges: Cells, budget: float = np.inf, fresh: bool = False
    ) -> Batch:
        columns = self.grid.columns(cells, self.arguments, decode=True)
        return Batch(columns, edges, budget, fresh, cells)


def job_for(study: Study, token: str = "", blas_threads: int = 1) -> Job:
    fixed = {name: value for name, value in study.grid.fixed.items() if name in study.arguments}
    names = frozenset(study.grid.names)
    program = study.program
    limit, over = study.time_limit, study.reports.over
    return Job(
        token, program, program.code, fixed, names, limit, blas_threads, over, program.own_source
    )
