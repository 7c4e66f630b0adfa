"""A new cube appears whole or not at all."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.cube.bucket import Bucket
from orchestrator.cube.contents import Column, Contents
from orchestrator.cube.disk import Disk
from orchestrator.cube.layout import Status
from orchestrator.cube.lease import take_lease
from orchestrator.cube.records import Records, as_entries
from orchestrator.cube.sources import copy_sources
from orchestrator.cube.writer import CubeWriter
from orchestrator.locations import Location
from orchestrator.spec.grid import Grid


def create_cube(
    path: Location, grid: Grid, status: NDArray[np.int8], attrs: Mapping[str, Any]
) -> None:
    with _creating(path) as disk:
        CubeWriter(disk).lay_out(grid, status, attrs)


def write_copy(contents: Contents, target: Location, attrs: Mapping[str, Any]) -> None:
    """The copy is a cube like any other, and can be resubmitted to."""
    cells = contents.columns["cell_run"].cells
    values = {"status": contents.status.flat[cells]}
    for name, column in contents.columns.items():
        rows = as_entries(column.rows, {d: contents.dimensions[d] for d in column.dims})
        values[name] = Column(column.cells, rows, column.blank).at(cells)
    status = contents.status.copy()
    status.flat[cells] = Status.PENDING
    with _creating(target) as disk:
        writer = CubeWriter(disk)
        writer.shapes.labels |= contents.dimensions
        copy_sources(contents.store.storage, disk, [attrs, *attrs["runs"]])
        writer.lay_out(contents.grid, status, attrs)
        writer.write(Records(cells, values))


@contextmanager
def _creating(cube: Location) -> Iterator[Disk]:
    """A folder to fill, which then takes this place unless another cube gets there first."""
    if isinstance(cube, Path):
        with Disk(cube).creating() as disk:
            yield disk
        return
    with TemporaryDirectory() as name:
        yield Disk(folder := Path(name))
        files = [path for path in folder.rglob("*") if path.is_file()]
        contents = {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
    # A bucket cannot rename a folder, so the lease keeps out a second creator.
    bucket, lease = Bucket(cube), take_lease(cube, threading.Event())
    try:
        if bucket.is_vacant():
            bucket.fill(contents)
    finally:
        lease.release()
