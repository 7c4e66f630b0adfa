"""A cube as a tidy table, as netCDF, or as a sorted copy."""

import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.cube.contents import Contents, read_contents
from orchestrator.cube.creating import write_copy
from orchestrator.cube.dataset import as_dataset
from orchestrator.cube.disk import replacing
from orchestrator.cube.labels import fixed_labels
from orchestrator.cube.layout import BOOKKEEPING, WARNING, Status, optional_in
from orchestrator.cube.lease import take_lease
from orchestrator.cube.ragged import Ragged, entries
from orchestrator.cube.root import strict_json
from orchestrator.cube.storage import storage_at
from orchestrator.cube.store import Store
from orchestrator.cube.writer import seal
from orchestrator.errors import InputError, RunError
from orchestrator.locations import Location, is_within, local_path, stand_in
from orchestrator.spec.grid import Cells

_VALUES_AT_ONCE = 2_000_000
_STATUS_NAMES = np.array([status.name.lower() for status in Status])


def export(cube: Location, target: Location) -> list[str]:
    """Write the cube in the format of the target's suffix, and return its caveats."""
    kind = stand_in(target).suffix.lower()
    if is_within(target, cube):
        raise InputError(f"{target} is the cube, or inside it. Export to another place.")
    if kind not in (*_FILE_WRITERS, ".zarr"):
        raise InputError(
            f"{target} must end in .csv or .parquet (a table), .nc (netCDF), "
            ".zarr (a sorted copy) or .zip (a bundle)."
        )
    if kind == ".nc" and find_spec("netCDF4") is None:
        raise InputError(f"Writing {target} needs netCDF4. Run: pip install netCDF4")
    file = None if kind == ".zarr" else local_path(target)
    if file is None and not storage_at(target).is_vacant():
        raise InputError(f"{target} exists, and is never overwritten. Choose another name.")
    contents = read_contents(cube)
    if not contents.store.is_sealed:
        with suppress(InputError, RunError), ExitStack() as held:  # it may be busy or read-only
            held.callback(take_lease(cube, threading.Event()).release)
            seal(Store(cube))
    if file is None:
        write_copy(contents, target, contents.store.attrs)
    else:
        with replacing(file) as partial:
            try:
                _FILE_WRITERS[kind](contents, partial)
            except RuntimeError as error:  # all that netCDF makes of a full disk
                raise OSError(str(error)) if "NetCDF" in str(error) else error from None
    return contents.caveats


def escape_formula(cell: Any) -> Any:
    """Prefix a quote to text that a spreadsheet would otherwise run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def _tables(contents: Contents) -> Iterator[pd.DataFrame]:
    """A row for each cell that is not skipped, and after it one for each entry of its arrays."""
    grid, columns = contents.grid, contents.columns
    cells = np.flatnonzero(contents.status != Status.SKIPPED.value)
    numbers = [name for name in contents.store.outputs if not columns[name].dims]
    bookkeeping = [*BOOKKEEPING, *optional_in(columns)]
    width = len(grid.names) + len(columns)
    height = 1 + sum(
        c.rows.values.size // len(c.rows)
        if isinstance(c.rows, Ragged)
        else math.prod(c.rows.shape[1:])
        for c in columns.values()
        if c.dims
    )
    step = max(1, _VALUES_AT_ONCE // (width * height))
    for start in range(0, max(cells.size, 1), step):
        block = cells[start : start + step]
        table: dict[str, Any] = grid.columns(block, [*grid.axes, *grid.linked])
        table |= {name: np.broadcast_to(v, block.shape) for name, v in fixed_labels(grid).items()}
        shared = pd.DataFrame(table | {"status": _STATUS_NAMES[contents.status.flat[block]]})
        for name in [*numbers, *bookkeeping]:
            table[name] = shared[name] if name == "status" else columns[name].at(block)
        yield _with_entries(pd.DataFrame(table), shared, contents, block)


def _with_entries(
    table: pd.DataFrame, shared: pd.DataFrame, contents: Contents, cells: Cells
) -> pd.DataFrame:
    """Add the arrays' entries. A cell's numbers are not repeated, which would weight their mean."""
    arrays = {name: column for name, column in contents.columns.items() if column.dims}
    if not arrays:
        return table
    parts = [table]
    for dims in dict.fromkeys(column.dims for column in arrays.values()):
        shape, found = (cells.size, *(contents.dimensions[dim].size for dim in dims)), {}
        for name, column in arrays.items():
            if column.dims == dims:
                _, ours, theirs = np.intersect1d(cells, column.cells, True, return_indices=True)
                (row, *inner), values = entries(column.rows, theirs)
                found[name] = pd.Series(values, np.ravel_multi_index((ours[row], *inner), shape))
        frame = pd.DataFrame(found).sort_index()
        rows, *at = np.unravel_index(frame.index.to_numpy(np.intp), shape)
        labels = {d: pd.array(contents.dimensions[d][i]) for d, i in zip(dims, at, strict=True)}
        parts.append(shared.iloc[rows].assign(**labels, **{n: frame[n].to_numpy() for n in frame}))
    # Every block must have every column, in one type, with gaps where it does not apply.
    types = {dim: pd.array(labels).dtype for dim, labels in contents.dimensions.items()}
    types |= {"cell_run": "Int32"}
    names = dict.fromkeys([*shared.columns[:-1], *contents.dimensions, *contents.store.outputs])
    parts = [part.astype({n: t for n, t in types.items() if n in part}) for part in parts]
    joined = pd.concat(parts).sort_index(kind="stable").astype(types)
    joined = joined[list(names | dict.fromkeys(table.columns))]
    return joined.fillna({"cell_error": "", WARNING: ""})


def _write_csv(contents: Contents, target: Path) -> None:
    with target.open("w", encoding="utf-8", newline="") as file:
        for number, table in enumerate(_tables(contents)):
            for name in table.select_dtypes(exclude=["number", "bool"]):
                table[name] = table[name].map(escape_formula)
            table.to_csv(file, index=False, header=number == 0)


def _write_parquet(contents: Contents, target: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.Table.from_pandas(t, preserve_index=False) for t in _tables(contents))
    first = next(tables)
    about = {key: strict_json(contents.store.attrs[key]) for key in ("spec", "runs")}
    schema = first.schema.with_metadata(first.schema.metadata | about)
    with pq.ParquetWriter(target, schema) as file:
        file.write_table(first)
        for table in tables:
            file.write_table(table)


def _write_netcdf(contents: Contents, target: Path) -> None:
    """Written a chunk at a time, and only the chunks that hold something."""
    import netCDF4

    columns, ndim = dict(contents.columns), len(contents.grid.axes)
    ds = as_dataset(contents)
    frame = ds.drop_vars(list(columns))
    frame.to_netcdf(target, engine="netcdf4", encoding={"status": {"zlib": ndim > 0}})
    with netCDF4.Dataset(target, "a") as file:
        for name, column in columns.items():
            array, is_text = contents.store.arrays[name], column.rows.dtype == object
            chunks = [min(pair) for pair in zip(array.chunks, array.shape, strict=True)]
            variable = file.createVariable(
                name,
                str if is_text else array.dtype,
                array.dims,
                compression="zlib" if chunks and not is_text else None,
                complevel=1,
                chunksizes=chunks or None,
                chunk_cache=1,
                fill_value=np.nan if column.rows.dtype.kind == "f" else None,
            )
            others = [str(key) for key in ds.coords if key not in ds.dims]
            variable.setncatts(ds[name].attrs | {"coordinates": " ".join(others)})
            # Integers have no blank that readers agree on, so all their chunks are written.
            used = [index for index, _, _ in array.split(column.cells, ndim)]
            for index in array.indices(last=ndim) if name == "cell_run" else used:
                for inner in array.indices(ndim):
                    values = ds[name].variable[region := array.region(index + inner)].values
                    if not inner or not np.isnan(values).all():
                        variable[region] = values


_FILE_WRITERS = {".csv": _write_csv, ".parquet": _write_parquet, ".nc": _write_netcdf}
