"""A cube as an xarray Dataset."""

import warnings
from importlib.util import find_spec
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from orchestrator.cube.contents import Column, Contents, read_contents
from orchestrator.cube.labels import fixed_labels
from orchestrator.cube.ragged import SMALL_VALUES, SPARSE_SHARE, Ragged
from orchestrator.cube.root import strict_json
from orchestrator.errors import InputError
from orchestrator.locations import Given


def open_cube(path: Given) -> xr.Dataset:
    """All that a cube stores, with sorted axes. Outputs are NaN in a cell that has no result.

    It is safe during a run, and never imports or runs the cube's experiment. It warns if the cube
    has damaged files, whose cells count as pending, or results that `--redo` has yet to replace.

    Parameters
    ----------
    path : str or path
        The cube, such as "results/rates.zarr" or "s3://bucket/rates.zarr".

    Returns
    -------
    xarray.Dataset
        A copy in memory. Of a large grid that `where` leaves mostly empty only the results are
        held, and a selection is filled out with NaN when its values are asked for.

    Examples
    --------
    >>> grid = {"n": [50, 200, 800], "kernel": "brownian", "seed": {"count": 10}}
    >>> study = {"name": "curve", "experiment": "regression", "grid": grid}
    >>> _ = orchestrator.submit(study, report=False)
    >>> orchestrator.open_cube("results/curve.zarr")["risk"].mean("seed").dims
    ('n',)
    """
    contents = read_contents(path)
    for caveat in contents.caveats:
        warnings.warn(caveat, stacklevel=2)
    return as_dataset(contents)


def open_quietly(path: Given) -> xr.Dataset:
    """`open_cube` without its warnings, for callers that say the same in their own way."""
    return as_dataset(read_contents(path))


def open_netcdf(path: Path) -> xr.Dataset:
    if find_spec("netCDF4") is None:
        raise InputError(f"Reading {path} needs netCDF4. Run: pip install netCDF4")
    try:
        return xr.open_dataset(path, engine="netcdf4", decode_timedelta=False)
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
        raise InputError(f"{path} {problem}. Export the cube again.") from None


def as_dataset(contents: Contents) -> xr.Dataset:
    """It empties `contents.columns` as it goes, so that a large cube is never held twice."""
    grid, store, columns = contents.grid, contents.store, contents.columns
    values = grid.size * sum(np.prod(column.rows.shape[1:]) for column in columns.values())
    sparse = values > SMALL_VALUES and columns["cell_run"].cells.size < SPARSE_SHARE * grid.size
    meanings = {k: v for run in store.runs for k, v in run.get("outputs", {}).items()}
    variables: dict[str, Any] = {}
    for name in list(columns):
        if name == "cell_seconds":  # `status` goes between the outputs and the other bookkeeping
            variables["status"] = (tuple(grid.axes), contents.status)
        column = columns.pop(name)
        lazy = sparse or isinstance(column.rows, Ragged)
        data = _Sparse(column, grid.shape).lazy() if lazy else _dense(column, grid.shape)
        attrs = {"description": meanings[name]} if name in meanings else {}
        variables[name] = xr.Variable((*grid.axes, *column.dims), data, attrs)
    coords: dict[str, Any] = grid.axes | contents.dimensions
    coords |= {name: (linked.dims, linked.values) for name, linked in grid.linked.items()}
    coords |= fixed_labels(grid)
    ds = xr.Dataset(variables, coords, _attrs(contents))
    for name in grid.coded:
        ds[name].attrs["coded"] = "json"
    ds.encoding["source"] = str(store.path)
    return ds


def _dense(column: Column, shape: tuple[int, ...]) -> NDArray[Any]:
    rows, size = np.asarray(column.rows), int(np.prod(shape))
    if len(rows) < size:
        rows = np.full((size, *rows.shape[1:]), column.blank, rows.dtype)
        rows[column.cells] = column.rows
    return rows.reshape((*shape, *rows.shape[1:]))


class _Sparse(BackendArray):
    """A column as an array that xarray reads on demand, as it does a file."""

    def __init__(self, column: Column, shape: tuple[int, ...]) -> None:
        self.column, self.grid_shape = column, shape
        self.shape, self.dtype = (*shape, *column.rows.shape[1:]), column.rows.dtype

    def lazy(self) -> Any:
        lazy: Any = indexing.LazilyIndexedArray(self)
        return indexing.CopyOnWriteArray(lazy)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, indexing.VectorizedIndexer):  # single cells, by an array for each axis
            at, ndim = np.broadcast_arrays(*key.tuple), len(self.grid_shape)
            cells = np.ravel_multi_index(at[:ndim], self.grid_shape, mode="wrap")
            distinct, which = np.unique(cells, return_inverse=True)
            return self.column.at(distinct)[(which.reshape(cells.shape), *at[ndim:])]
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._select)

    def _select(self, key: tuple[Any, ...]) -> NDArray[Any]:
        wanted = [np.arange(size)[each] for size, each in zip(self.shape, key, strict=True)]
        outer, inner = wanted[: len(self.grid_shape)], wanted[len(self.grid_shape) :]
        distinct = [np.unique(positions) for positions in outer]
        at = np.unravel_index(self.column.cells, self.grid_shape)
        keep = np.all([np.isin(*pair) for pair in zip(at, distinct, strict=True)], axis=0)
        rows = self.column.rows[np.ix_(np.flatnonzero(keep), *map(np.ravel, inner))]
        values = np.full((*map(len, distinct), *rows.shape[1:]), self.column.blank, self.dtype)
        values[tuple(d.searchsorted(a[keep]) for d, a in zip(distinct, at, strict=True))] = rows
        for axis, (positions, each) in enumerate(zip(outer, distinct, strict=True)):
            if not np.array_equal(np.ravel(positions), each):
                values = values.take(each.searchsorted(positions), axis)
        return values.reshape([len(positions) for positions in wanted if positions.ndim])


class _JsonInFiles:
    """An attribute that netCDF, which has no nested values, stores as its JSON text."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.array(strict_json(self), dtype)


class _Runs(_JsonInFiles, list[Any]):
    pass


class _Spec(_JsonInFiles, dict[str, Any], Number):  # type: ignore[misc]
    """`to_netcdf` checks an attribute's type. Of those it admits, a dict can only be `Number`."""


def _attrs(contents: Contents) -> dict[str, Any]:
    stored = contents.store.attrs
    grid = {
        name: list(range(entry["from"], entry["to"] + entry["step"], entry["step"]))
        if isinstance(entry, dict) and "step" in entry
        else entry
        for name, entry in stored["spec"]["grid"].items()
    }
    # By these, a report tells a cube that has grown from several that were joined.
    earlier = {
        name: sorted({*labels.tolist()} - {*np.ravel(np.array(grid.get(name), object))})
        for name, labels in contents.grid.axes.items()
    }
    return {
        "format_version": stored["format_version"],
        "name": stored["name"],
        "spec": _Spec(stored["spec"], grid=grid),
        "runs": _Runs(stored["runs"]),
        "earlier_labels": _Spec({name: labels for name, labels in earlier.items() if labels}),
        **({"rounds": _Spec(stored["rounds"])} if "rounds" in stored else {}),
        **({"command": stored["command"]} if stored.get("command") else {}),
        **({"damage": contents.store.damage} if contents.store.damage else {}),
    }
