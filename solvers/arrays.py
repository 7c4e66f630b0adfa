"""Array types, the checks that every input passes, and slicing into tiles."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

FloatArray = NDArray[np.float64]
RealArray = NDArray[Any]  # as the user gave it: any real dtype, perhaps memory-mapped
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

EPS = float(np.finfo(np.float64).eps)
ROUNDING = 128 * EPS  # relative: a few operations, or a spreadsheet's 15 digits
LARGEST = 1e100  # of inputs, so that their squares are far from overflow


def spans(stop: int, size: int, start: int = 0) -> Iterator[slice]:
    """Consecutive slices of at most `size` that cover range(start, stop)."""
    return (slice(i, min(i + size, stop)) for i in range(start, stop, size))


def differ(low: FloatArray, high: FloatArray) -> Mask:
    """Where `high` exceeds `low` by more than rounding, as 0.1 + 0.2 does not exceed 0.3."""
    return np.asarray(high - low > ROUNDING * np.maximum(np.abs(low), np.abs(high)))


def real_array(name: str, values: ArrayLike) -> RealArray:
    """`values` as an array of finite real numbers, not copied if it already is one."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Drop or fill them first.")
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a dense array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")
    # The extremes show any NaN or infinity without a temporary as large as the data.
    if array.size and not -np.inf < array.min() <= array.max() < np.inf:
        raise ValueError(f"{name} contains NaN or infinity. Drop or fill those entries first.")
    return array


def points(name: str, values: ArrayLike, d: int | None = None) -> RealArray:
    """`values` as an (n, d) array. A vector is n points in one dimension."""
    array = real_array(name, values)
    shape = array.shape
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] == 0 or d not in (None, array.shape[1]):
        raise ValueError(f"{name} must have shape (rows, {d or 'columns'}), not {shape}.")
    return array


def require_positive(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise ValueError(f"{name} must be a positive, finite number, not {value!r}.")


def whole_number(name: str, value: object, least: int) -> int:
    if not (isinstance(value, Real) and not value < least and value % 1 == 0):
        raise ValueError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value) if isinstance(value, Integral) else int(float(value))


def floats(array: RealArray) -> FloatArray:
    """A contiguous float64 array, not copied if it already is one."""
    return np.ascontiguousarray(array, dtype=np.float64)


def column_sizes(V: FloatArray) -> FloatArray:
    """What to divide each column by to bring it within the range of single precision. Never 0."""
    return np.asarray(np.abs(V).max(axis=0, initial=0) + 1e-300)


def column_names(table: object) -> tuple[object, ...] | None:
    return tuple(table.columns) if hasattr(table, "columns") else None


def require_columns(name: str, table: object, expected: tuple[object, ...] | None) -> None:
    """Columns are matched by position, so a data frame must have them in the same order."""
    found = column_names(table)
    if found is not None and expected is not None and found != expected:
        raise ValueError(
            f"{name} has the columns {list(found)}, but X has {list(expected)}. "
            "Select the same ones, in the same order."
        )
