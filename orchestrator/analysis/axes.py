"""A cube's axes: their labels, positions on them, and the parameters that vary along them."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from orchestrator.analysis.resampling import Array
from orchestrator.errors import InputError, suggest
from orchestrator.formulas import GREEK, Formula

Position = Mapping[Hashable, int]
Labelled = TypeVar("Labelled", xr.DataArray, xr.Dataset)

JOINED_AXES = "cell_tuned_axes"
"""The attribute of a `joined` axis that has the axes within it, and their sizes."""


def format_label(label: object) -> str:
    if isinstance(label, bool | np.bool_):
        return str(label).lower()
    return f"{round_label(label):.9g}" if isinstance(label, float) else str(label)


def round_label(label: float) -> float:
    """A label as typed, or to four digits if it was computed, as on a geometric axis."""
    return label if float(f"{label:.9g}") == float(f"{label:.14g}") else float(f"{label:.4g}")


def describe(labels: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {format_label(label)}" for name, label in labels.items())


def combinations(like: xr.DataArray) -> Iterator[dict[Hashable, int]]:
    for index in np.ndindex(like.shape):
        yield dict(zip(like.dims, index, strict=True))


def labels_at(data: xr.DataArray, position: Position) -> dict[str, Any]:
    return {str(dim): data[dim].values[[at]].tolist()[0] for dim, at in position.items()}


def pick(array: xr.DataArray, position: Position) -> Any:
    """The values at a position, which may name axes that the array lacks. Quicker than isel."""
    return array.values[tuple(position.get(dim, slice(None)) for dim in array.dims)]


def broadcast(values: Any, sizes: Mapping[Any, int]) -> Array:
    """A scalar or a labelled array as a plain array with these dimensions, in this order."""
    variable: Any = xr.DataArray(values).variable
    return np.asarray(variable.set_dims(dict(sizes)))


def is_numeric(values: Array | xr.Variable | xr.DataArray) -> bool:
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


def joined(data: Labelled, name: str, parameters: Sequence[xr.DataArray]) -> Labelled:
    """`data` with several tuned axes as one, named as in (lam, scale) and labelled (0.1, 2)."""
    dims = list(dict.fromkeys(str(dim) for parameter in parameters for dim in parameter.dims))
    axes = {dim: data.sizes[dim] for dim in dims}
    variables: list[Any] = [parameter.variable for parameter in parameters]
    columns = [variable.set_dims(axes).values.ravel().tolist() for variable in variables]
    labels = [f"({', '.join(map(format_label, row))})" for row in zip(*columns, strict=True)]
    data = data.stack({name: dims}, create_index=False) if dims else data.expand_dims(name)
    return data.assign_coords({name: (name, np.array(labels), {JOINED_AXES: axes})})
