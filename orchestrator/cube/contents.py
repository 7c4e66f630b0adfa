"""All that a cube holds, consistent and sorted, in memory that follows its results."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.cube.layout import Status, has_result, kind_of, optional_in, relies_on
from orchestrator.cube.ragged import Rows
from orchestrator.cube.store import Store
from orchestrator.errors import counted
from orchestrator.locations import Given
from orchestrator.spec.grid import Cells, Grid, Linked


@dataclass(frozen=True)
class Column:
    """A variable at the cells that have it, in rising order. Elsewhere it is `blank`."""

    cells: Cells
    rows: Rows
    blank: object
    dims: tuple[str, ...] = ()  # an array output's own

    def at(self, cells: Cells) -> NDArray[Any]:
        values = np.full((cells.size, *self.rows.shape[1:]), self.blank, self.rows.dtype)
        if self.cells.size:
            found = np.searchsorted(self.cells, cells).clip(max=self.cells.size - 1)
            has = self.cells[found] == cells
            values[has] = self.rows[found[has]]
        return values


@dataclass(frozen=True)
class Contents:
    store: Store
    grid: Grid
    dimensions: dict[str, NDArray[Any]]
    status: NDArray[np.int8]
    columns: dict[str, Column]  # the outputs, then the bookkeeping but for `status`

    @property
    def caveats(self) -> list[str]:
        """What whoever uses these numbers must be told."""
        damage = self.store.damage
        caveats = [f"{damage} Submit the study again to mend it."] if damage else []
        if outdated := int(np.count_nonzero(self.status == Status.OUTDATED.value)):
            caveats.append(
                f"{self.store.path} has outdated results in {counted(outdated, 'cell')}, whose "
                "`status` says so (4). --redo has yet to replace them: submit the study again."
            )
        return caveats


def read_contents(path: Given) -> Contents:
    """Safe during a run: every cell is as one write of the driver left it."""
    while True:
        store = Store(path)
        status = store.health.status.copy()
        kept = np.flatnonzero(has_result(status))
        failed = np.flatnonzero(status == Status.FAILED.value)
        ran = np.flatnonzero(relies_on("cell_run", status)) if failed.size else kept
        may_have_error = np.union1d(failed, np.flatnonzero(status == Status.OUTDATED.value))
        columns = {}
        for names, cells in (
            (store.outputs, kept),
            (["cell_seconds", "cell_run", *optional_in(store.arrays)], ran),
            (["cell_error"], may_have_error),
        ):
            for name, rows in store.take(names, cells).items():
                columns[name] = Column(cells, rows, kind_of(name)[1], store.trailing(name))
        latest = Store(path)
        if not store.is_as_recent_as(latest):
            continue
        # Within a run, the only results that change are outdated ones, and they change once.
        changed = ran[latest.status.flat[ran] != status.flat[ran]]
        if np.all(latest.status.flat[changed] == Status.DONE.value):
            status.flat[changed] = Status.DONE
            for name, rows in latest.take(columns, changed).items():
                column = columns[name]
                has = np.isin(changed, column.cells) if changed.size else np.zeros(0, bool)
                column.rows[np.searchsorted(column.cells, changed[has])] = rows[np.flatnonzero(has)]
            return _sorted(Contents(store, store.grid, store.dimensions, status, columns))


def _sorted(contents: Contents) -> Contents:
    grid, labels = contents.grid, contents.grid.axes | contents.dimensions
    orders = {dim: np.argsort(each) for dim, each in labels.items() if np.any(each[1:] < each[:-1])}

    def arranged(values: Any, dims: Iterable[str | None]) -> Any:
        for axis, dim in enumerate(dims):
            values = values.take(orders[dim], axis) if dim in orders else values
        return values

    ranks = [np.argsort(np.argsort(each)) for each in grid.axes.values() if grid.unsorted_axes]
    for name, column in contents.columns.items():
        cells, rows = column.cells, arranged(column.rows, [None, *column.dims])
        if ranks:
            moved = [rank[at] for rank, at in zip(ranks, grid.positions(cells), strict=True)]
            cells = np.asarray(np.ravel_multi_index(moved, grid.shape))
            order = np.argsort(cells, kind="stable")
            cells, rows = cells[order], rows.take(order, 0)
        contents.columns[name] = replace(column, cells=cells, rows=rows)
    axes = {name: arranged(each, [name]) for name, each in grid.axes.items()}
    linked = {
        n: Linked(link.dims, arranged(link.values, link.dims)) for n, link in grid.linked.items()
    }
    return replace(
        contents,
        grid=replace(grid, axes=axes, linked=linked),
        dimensions={name: arranged(each, [name]) for name, each in contents.dimensions.items()},
        status=arranged(contents.status, grid.axes),
    )
