"""The roles that axes play in a statistic, and conversion from xarray to arrays and back."""

import math
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from orchestrator.analysis.candidates import axes_of, joined
from orchestrator.analysis.resampling import Array, BestLabel, resamples
from orchestrator.errors import InputError, suggest
from orchestrator.formulas import GREEK, Formula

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

    @classmethod
    def find(
        cls,
        values: xr.DataArray,
        over: str | None,
        best: str | None = None,
        along: str | None = None,
        taken: Collection[str | None] = (),
    ) -> "Roles":
        if not isinstance(values, xr.DataArray) or values.dtype.kind not in "fiub":
            raise InputError('Give one numeric output of a cube, such as ds["risk"].')
        if not values.size:
            raise InputError("There are no values: an axis is empty. Check the selection.")
        found: list[str | None] = []
        for role, text in {"over": over, "best": best, "along": along}.items():
            if not isinstance(text, str | None):
                raise InputError(f"{role} is {text!r}, but must be one name.")
            find = free_axis if role == "along" else single_axis
            found.append(text and find(parameter(values, text), text, [*taken, *found]))
        return cls(found[0], found[1], found[2], over is None, candidate_grid(values, found[1]))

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
            fields[name] = xr.DataArray(result.reshape(sizes), coords_on(like, dims), dims)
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

    def ordered(self, values: xr.DataArray) -> xr.DataArray:
        """Sort the candidates, to find the grid's edges, and the replicates, for repeatability."""
        for dim in (self.best, self.over):
            if dim and is_numeric(values[dim]) and (np.diff(values[dim]) < 0).any():
                values = values.sortby(dim)
        return values

    def labelled(self, fields: Fields, values: xr.DataArray) -> Fields:
        """The fields with the chosen position replaced by its label, as in best_C."""
        rest = {name: field for name, field in fields.items() if name not in ("index", "tuned")}
        if self.best is None:
            return rest
        edge = rest.pop("at_edge")
        for name in [self.best, *axes_of(values, self.best)]:
            label = fields["index"].copy(data=values[name].values[fields["index"].values])
            rest[f"best_{name}"] = label if fields["tuned"].all() else label.where(fields["tuned"])
        return rest | {"at_edge": edge}


def candidate_grid(values: xr.DataArray, best: str | None) -> tuple[tuple[int, bool], ...]:
    if best is None:
        return ()
    axes = axes_of(values, best) or {best: values.sizes[best]}
    return tuple((size, is_numeric(values[name])) for name, size in axes.items())


def join_candidates(values: xr.DataArray, best: Any) -> tuple[xr.DataArray, Any]:
    """If `best` lists several parameters, the values with their axes joined, and the new axis."""
    if not isinstance(best, list | tuple) or not isinstance(values, xr.DataArray):
        return values, best
    if len(best) < 2:
        return values, next(iter(best), None)
    dims = [single_axis(parameter(values, name), name) for name in best]
    values = values.assign_coords({dim: values[dim] for dim in dims if dim})
    values = values.sortby([dim for dim in dims if dim and is_numeric(values[dim])])
    name = f"({', '.join(best)})"
    return joined(values, name, [parameter(values, name) for name in best]), name


def coords_on(data: xr.DataArray, dims: Collection[Hashable]) -> dict[Hashable, Any]:
    return {name: c for name, c in data.coords.variables.items() if set(c.dims) <= set(dims)}


def broadcast(values: Any, sizes: Mapping[Any, int]) -> Array:
    """A scalar or a labelled array as a plain array with these dimensions, in this order."""
    variable: Any = xr.DataArray(values).variable
    return np.asarray(variable.set_dims(dict(sizes)))


def is_numeric(values: Any) -> bool:
    return values.dtype.kind in "fiu"


def parameter(data: xr.DataArray, text: str) -> xr.DataArray:
    """A parameter, or a formula of parameters, on the axes along which it varies."""
    name = text if text in data.coords else GREEK.get(text, text)
    if name in data.coords or name in data.dims:
        return data[name]
    if name.isidentifier() and name not in ("pi", "e"):
        known = map(str, dict.fromkeys([*data.dims, *data.coords]))
        raise InputError(f"{name} is not a parameter here. {suggest(name, known)}")
    known_values = {key: c.to_base_variable() for key, c in data.coords.variables.items()}
    return xr.DataArray(Formula(text).evaluate(known_values))


def free_axis(values: xr.DataArray, text: str, taken: Collection[str | None] = ()) -> str | None:
    """The axis along which a parameter or formula varies: the longest that has no other role."""
    dims = [str(dim) for dim in values.dims]
    free = [dim for dim in dims if dim not in taken]
    if dims and not free:
        raise InputError(f"{text} varies only with {dims[0]}, which has another role. Keep one.")
    return max(free, key=lambda dim: values.sizes[dim], default=None)


def single_axis(values: xr.DataArray, text: str, taken: Collection[str | None] = ()) -> str | None:
    """The one axis that a parameter labels. Several are refused: a guess could be wrong."""
    if values.ndim > 1:
        axes = " and ".join(map(str, values.dims))
        raise InputError(f"{text} varies with {axes}. In `over` or `best`, name one of those axes.")
    return free_axis(values, text, taken)


def as_dataset(fields: Fields) -> xr.Dataset:
    """A parameter that is named like a result gets a trailing underscore."""
    renamed = {}
    for name, field in fields.items():
        clashes = {key: f"{key}_" for key in (*field.dims, *field.coords) if key in fields}
        renamed[name] = field.rename(clashes) if clashes else field
    return xr.Dataset(renamed)
