"""From what an experiment returns to what a cube can hold: numbers, and labelled arrays."""

import sys
from collections.abc import Collection, Mapping
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.errors import OutputError
from orchestrator.programs.arrays import MAX_VALUES, ArrayOutput, index_dimension
from orchestrator.programs.signature import name_problem

Call = Mapping[str, list[Any]]
"""The label of each vectorised parameter at each of a call's cells."""


def cell_output(name: str, value: object, parameters: Collection[str]) -> float | ArrayOutput:
    """The output of a call that computes one cell."""
    labelled = _with_labels(name, value)
    if labelled is None:
        array = _numbers(name, value)
        return (
            float(array.item()) if array.shape in ((), (1,)) else _vector(name, array, parameters)
        )
    if labelled.shape == (1,) and labelled.dims[0] in parameters:
        return float(_numbers(name, labelled.values).item())
    return _labelled(name, labelled, parameters)


def call_output(name: str, value: object, call: Call, parameters: Collection[str]) -> Any:
    """The output of a vectorised call: one value for all its cells, or an array of one for each."""
    count = len(next(iter(call.values())))
    if (labelled := _with_labels(name, value)) is not None:
        is_series = not hasattr(value, "dims")
        if (value := _by_label(name, labelled, call, parameters, is_series)) is None:
            return _labelled(name, labelled, parameters)
    if isinstance(value, list | tuple) and not all(map(np.isscalar, value)):
        _require_in_order(name, value, call)
        array = np.fromiter((_entry(name, entry, parameters) for entry in value), object)
        if not any(isinstance(entry, ArrayOutput) for entry in array):
            array = array.astype(float)
    else:
        array = _numbers(name, value)
    if array.shape not in ((), (count,)):
        raise OutputError(
            f"the output {name} has shape {array.shape}. Return one number for each cell, a list "
            "with one array for each cell, or one xarray.DataArray for them all."
        )
    return array if array.size > 1 else array.item()


def output_name_problem(name: Any, parameters: Collection[str]) -> str | None:
    """Why an output or one of its dimensions cannot have this name, if it cannot."""
    clash = "is also a parameter's name. Rename it." if name in parameters else None
    return name_problem(name) or clash


def agree(one: float | ArrayOutput, other: float | ArrayOutput) -> bool:
    first, second = (v.values if isinstance(v, ArrayOutput) else v for v in (one, other))
    return np.shape(first) == np.shape(second) and np.allclose(first, second, 1e-9, 0, True)


def _entry(name: str, value: object, parameters: Collection[str]) -> float | ArrayOutput:
    if (labelled := _with_labels(name, value)) is not None:
        return _labelled(name, labelled, parameters)
    array = _numbers(name, value)
    return _vector(name, array, parameters) if array.ndim else float(array)


def _with_labels(name: str, value: object) -> Any:
    """A DataArray that has dimensions, or a pandas object as one. Otherwise None."""
    pandas, xarray = map(sys.modules.get, ("pandas", "xarray"))  # slow to import
    if pandas and isinstance(value, pandas.Series | pandas.DataFrame):
        xarray = import_module("xarray")
        value = xarray.DataArray(value.astype(float) if _is_numeric(value) else value)
        value = value.rename({"dim_1": f"{name}_column"}) if "dim_1" in value.dims else value
    return value if xarray and isinstance(value, xarray.DataArray) and value.ndim else None


def _is_numeric(table: Any) -> bool:
    return all(
        dtype.kind in "biuf" for dtype in ([table.dtype] if table.ndim == 1 else table.dtypes)
    )


def _by_label(
    name: str, value: Any, call: Call, parameters: Collection[str], is_series: bool
) -> Any:
    """Each cell's part of an array that runs along the call's cells. None if it does not."""
    count, taken = len(next(iter(call.values()))), {}
    if value.dims == ("dim_0",) and not call.keys() & value.coords.keys():
        return _by_unnamed_label(name, value, call, is_series)
    for dim in value.dims:
        if keys := [key for key in call if key in value.coords and value[key].dims == (dim,)]:
            labels = [*zip(*(value[key].values.tolist() for key in keys), strict=True)]
            cells = [*zip(*(call[key] for key in keys), strict=True)]
            at = {label: position for position, label in enumerate(labels)}
            if labels != cells and (len(at) < len(labels) or not at.keys() >= {*cells}):
                raise OutputError(
                    f"the output {name} must have each value of {' and '.join(keys)} in its call "
                    "once among its labels. Label it with the array that the function was given."
                )
            taken[dim] = range(count) if labels == cells else [at[cell] for cell in cells]
        elif dim in parameters and value.sizes[dim] == count:
            if count > 1 and dim in value.coords:
                raise OutputError(
                    f"the output {name} is labelled by {dim}, which is not vectorised."
                )
            taken[dim] = range(count)
    if not taken:
        return None
    along = value.isel({dim: ("cell_", np.array(at)) for dim, at in taken.items()})
    along = along.reset_coords(drop=True).transpose("cell_", ...)
    return [*along] if along.ndim > 1 else along.values


def _by_unnamed_label(name: str, value: Any, call: Call, is_series: bool) -> Any:
    """Labels without a name may be positions, a parameter's values, or the array's own.

    Where that is in doubt the call fails, and is retried value by value, which leaves no doubt.
    """
    labels, count = value["dim_0"].values.tolist(), len(next(iter(call.values())))
    if len(labels) != count or (count > 1 and not is_series and "dim_0" not in value.coords):
        return None
    in_order = labels == [*range(count)]
    keys = [key for key in call if {*call[key]} == {*labels}]
    if count == 1:
        return value.values if in_order or keys else None
    if len(keys) == 1 and not all(isinstance(label, int) for label in labels):
        return _by_label(name, value.rename(dim_0=keys[0]), call, (), is_series)
    if is_series and in_order and all(call[key] == labels for key in keys):
        return value.values
    raise OutputError(f"the output {name} has labels without a name.")


def _require_in_order(name: str, entries: Any, call: Call) -> None:
    for position, entry in enumerate(entries):
        for key in call.keys() & getattr(entry, "coords", {}).keys():
            labels = call[key]
            if len(labels) > 1 and np.any(entry[key].values != labels[position : position + 1]):
                raise OutputError(f"the output {name} is not in the order of {key}.")


def _numbers(name: str, value: Any) -> NDArray[np.float64]:
    """A copy, since an experiment may use its buffer again."""
    if value is None:
        return np.array(np.nan)
    array = np.asarray(value)
    if array.dtype.kind == "O" and hasattr(value, "__float__") and not array.ndim:
        return np.array(float(value))  # such as a Fraction, or mpmath's numbers
    if array.dtype.kind not in "biuf":
        raise OutputError(f"the output {name} is {repr(value)[:40]}. Outputs are real numbers.")
    if array.size > MAX_VALUES:
        raise OutputError(f"the output {name} has over {MAX_VALUES:,} values. Return a summary.")
    if np.ma.isMaskedArray(value):
        array = np.where(np.ma.getmaskarray(value), np.nan, array)
    return array.astype(np.float64)


def _vector(name: str, array: NDArray[Any], parameters: Collection[str]) -> float | ArrayOutput:
    if array.ndim > 1:
        raise OutputError(
            f"the output {name} has shape {array.shape}. Name its dimensions, as in "
            'xarray.DataArray(values, dims=["row", "column"]).'
        )
    return _checked(name, array, {index_dimension(name): np.arange(array.size)}, parameters)


def _labelled(name: str, value: Any, parameters: Collection[str]) -> float | ArrayOutput:
    if value.dims == ("dim_0",) and value["dim_0"].values.tolist() == [0]:
        return float(_numbers(name, value.values).item())  # a vector of one
    is_own = value.ndim == 1 or f"{name}_column" in value.dims
    dims = [index_dimension(name) if dim == "dim_0" and is_own else dim for dim in value.dims]
    if len(set(dims)) < len(dims):
        raise OutputError(f"the output {name} has two dimensions of one name. Rename one.")
    labels = {new: _labels(name, value[old]) for new, old in zip(dims, value.dims, strict=True)}
    return _checked(name, _numbers(name, value.values), labels, parameters)


def _labels(name: str, coordinate: Any) -> NDArray[Any]:
    labels = np.array(coordinate.values.tolist())
    if labels.ndim > 1 or {labels.dtype.kind, coordinate.dtype.kind} - set("biufUOT"):
        problem = "are neither numbers nor text"
    elif labels.dtype.kind == "O" or np.any(labels != labels):
        problem = "include one that is missing"
    elif np.unique(labels).size < labels.size:
        problem = "repeat"
    else:
        return labels
    raise OutputError(
        f"the labels of {coordinate.name} in the output {name} {problem}. "
        "Give each position a number or a word of its own, or give no labels."
    )


def _checked(
    name: str, values: NDArray[Any], labels: dict[str, NDArray[Any]], parameters: Collection[str]
) -> float | ArrayOutput:
    for dim in labels:
        if problem := output_name_problem(dim, parameters):
            raise OutputError(f"the dimension {dim!r} of the output {name} {problem}")
    return ArrayOutput(values, labels) if values.size else np.nan
