"""The roles that axes play in a statistic, and conversion from xarray to arrays and back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from orchestrator.analysis.axes import (
    JOINED_AXES,
    broadcast,
    free_axis,
    is_numeric,
    joined,
    parameter,
    single_axis,
)
from orchestrator.analysis.resampling import Array, BestLabel, resamples
from orchestrator.errors import InputError

Fields = dict[str, xr.DataArray]
"""Results by name. Unlike a Dataset's, their names may also be those of parameters."""

WINDOW = "cell_window"  # no parameter may start with cell_
BATCH_VALUES = 250_000


@dataclass(frozen=True)
class Roles:
    """The dimensions that hold the replicates, the candidates and the points; None for none.

    `exact` says that the values have no noise, so that a single one needs no interval. `grid` has,
    for each axis that the candidates span, its size and whether it is numeric, and so has edges.
    Intervals share their risk among `looks` looks at the results.
    """

    over: str | None
    best: str | None = None
    along: str | None = None
    exact: bool = False
    grid: tuple[tuple[int, bool], ...] = ()
    looks: int = 1

    def apply(self, statistic: Callable[..., dict[str, Array]], *arrays: xr.DataArray) -> Fields:
        """Run a statistic on arrays of (group, candidate, point, replicate), a batch at a time.

        It returns arrays of (group,), of (group, point), or, if named local_*, of (group, window).
        """
        like = arrays[0]
        inner = [self.best, self.along, self.over]
        outer = [dim for dim in like.dims if dim not in inner]
        order = {dim: like.sizes[dim] for dim in [*outer, *inner] if dim is not None}
        shape = [1 if dim is None else like.sizes[dim] for dim in inner]
        stacked = [
            broadcast(array, order).astype(float, copy=False).reshape(-1, *shape)
            for array in arrays
        ]
        step = math.ceil(BATCH_VALUES / (shape[1] * max(shape[2], resamples(shape[2]))))
        with np.errstate(all="ignore"):
            batches = [
                statistic(*(array[start : start + step] for array in stacked))
                for start in range(0, len(stacked[0]), step)
            ]
        fields = {}
        for name in batches[0]:
            result, dims = np.concatenate([batch[name] for batch in batches]), list(outer)
            sizes = [like.sizes[dim] for dim in outer]
            if result.ndim == 2 and (last := WINDOW if name.startswith("local_") else self.along):
                dims, sizes = [*dims, last], [*sizes, result.shape[1]]
            coords = {key: c for key, c in like.coords.variables.items() if {*c.dims} <= {*dims}}
            fields[name] = xr.DataArray(result.reshape(sizes), coords, dims)
        return fields

    def chosen(self, choice: BestLabel) -> dict[str, Array]:
        if self.best is None:
            return {}
        shape = tuple(size for size, _ in self.grid)
        at_edge = np.zeros(len(choice.index), bool)
        for axis in np.flatnonzero([numeric for _, numeric in self.grid]):
            at_edge |= choice.at_edge(shape, int(axis))
        return {
            "index": choice.index,
            "at_edge": at_edge,
            "tuned": np.asarray(choice.points.any(-1)),
        }

    def at_best(self, array: xr.DataArray, choice: Fields) -> xr.DataArray:
        """The array at the candidate that `choice` has as its index."""
        if self.best not in array.dims:
            return array
        chosen = array.isel({self.best: choice["index"].variable})
        return chosen.drop_vars([name for name in array.coords if self.best in array[name].dims])

    def labelled(self, fields: Fields, values: xr.DataArray) -> Fields:
        """The fields with the chosen position replaced by its label, as in best_C."""
        rest = {name: field for name, field in fields.items() if name not in ("index", "tuned")}
        if self.best is None:
            return rest
        edge = rest.pop("at_edge")
        for name in [self.best, *values[self.best].attrs.get(JOINED_AXES, ())]:
            label = fields["index"].copy(data=values[name].values[fields["index"].values])
            rest[f"best_{name}"] = label if fields["tuned"].all() else label.where(fields["tuned"])
        return rest | {"at_edge": edge}


def find_roles(
    values: xr.DataArray,
    over: str | None,
    best: str | Sequence[str] | None,
    along: str | None,
    across: str | None = None,
) -> tuple[xr.DataArray, Roles]:
    """The roles that a caller names, and the values laid out for them.

    The candidates are sorted, to find the grid's edges, and the replicates, for repeatability.
    """
    if not isinstance(values, xr.DataArray) or values.dtype.kind not in "fiub":
        raise InputError('Give one numeric output of a cube, such as ds["risk"].')
    if not values.size:
        raise InputError("There are no values: an axis is empty. Check the selection.")
    if isinstance(best, list | tuple):
        values, best = _join_candidates(values, best)
    found: list[str | None] = []
    for role, text in {"over": over, "best": best, "along": along}.items():
        if not isinstance(text, str | None):
            raise InputError(f"{role} is {text!r}, but must be one name.")
        find = free_axis if role == "along" else single_axis
        found.append(text and find(parameter(values, text), text, [across, *found]))
    roles = Roles(found[0], found[1], found[2], over is None, candidate_grid(values, found[1]))
    for dim in (roles.best, roles.over):
        if dim and is_numeric(values[dim]) and (np.diff(values[dim]) < 0).any():
            values = values.sortby(dim)
    return values, roles


def _join_candidates(values: xr.DataArray, best: Sequence[str]) -> tuple[xr.DataArray, str | None]:
    if len(best) < 2:
        return values, next(iter(best), None)
    dims = [single_axis(parameter(values, name), name) for name in best]
    values = values.assign_coords({dim: values[dim] for dim in dims if dim})
    values = values.sortby([dim for dim in dims if dim and is_numeric(values[dim])])
    name = f"({', '.join(best)})"
    return joined(values, name, [parameter(values, name) for name in best]), name


def candidate_grid(values: xr.DataArray, best: str | None) -> tuple[tuple[int, bool], ...]:
    if best is None:
        return ()
    axes = values[best].attrs.get(JOINED_AXES) or {best: values.sizes[best]}
    return tuple((size, is_numeric(values[name])) for name, size in axes.items())


def as_dataset(fields: Fields) -> xr.Dataset:
    """A parameter that is named like a result gets a trailing underscore."""
    renamed = {}
    for name, field in fields.items():
        clashes = {key: f"{key}_" for key in (*field.dims, *field.coords) if key in fields}
        renamed[name] = field.rename(clashes) if clashes else field
    return xr.Dataset(renamed)
