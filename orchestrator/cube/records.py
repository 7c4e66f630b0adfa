"""Cells with their values on their way into a cube, their arrays aligned on shared dimensions."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.cube.labels import joined
from orchestrator.cube.layout import Status, is_output, kind_of
from orchestrator.cube.ragged import Ragged, Rows, is_sparse
from orchestrator.errors import OutputError
from orchestrator.programs.arrays import MAX_VALUES, ArrayOutput, index_dimension
from orchestrator.spec.grid import Cells

# Labels that differ from cell to cell would make the cube grow as the square of its cells.
_FEW_LABELS, _MAX_PADDING = 4096, 32

_Placed = dict[str, tuple[Any, NDArray[Any]]]
"""A cell's array outputs: where the values go, and the values. A number has no position."""


@dataclass(frozen=True)
class Records:
    """Outputs and bookkeeping, each with an entry for each cell or one for all.

    The entries of an array output are objects: an `ArrayOutput`, or NaN where it was left out.
    """

    cells: Cells
    values: Mapping[str, Any]

    @staticmethod
    def joined(parts: Sequence["Records"]) -> "Records":
        names = dict.fromkeys(name for part in parts for name in part.values)
        values = {name: np.concatenate([part.column(name) for part in parts]) for name in names}
        return Records(np.concatenate([part.cells for part in parts]), values)

    def column(self, name: str) -> NDArray[Any]:
        dtype, unwritten = kind_of(name)
        values = self.values.get(name, unwritten)
        is_objects = isinstance(values, np.ndarray) and values.dtype == object
        return np.broadcast_to(np.asarray(values, None if is_objects else dtype), self.cells.shape)


@dataclass
class Shapes:
    """Each output's own dimensions, none for a number, and the labels of each dimension."""

    dims: dict[str, tuple[str, ...]]
    labels: dict[str, NDArray[Any]]

    def copy(self) -> "Shapes":
        return Shapes(dict(self.dims), dict(self.labels))

    def of(self, name: str) -> tuple[int, ...]:
        return tuple(self.labels[dim].size for dim in self.dims.get(name, ()))

    def aligned(self, records: Records, has_numbers: Callable[[str], bool]) -> dict[str, Any]:
        """Grow to hold the records, and pad their columns. A cell that does not fit has failed.

        `has_numbers` says whether an output that is stored as a number has any that is not NaN.
        """
        names = dict.fromkeys([*records.values, "status", "cell_error"])
        columns: dict[str, Any] = {name: records.column(name) for name in names}
        outputs = [name for name in columns if is_output(name)]
        to_place = [
            name
            for name in outputs
            if columns[name].dtype == object or self.dims.get(name) or name in self.labels
        ]
        self.dims |= {name: () for name in outputs if name not in (*self.dims, *to_place)}
        if not to_place:
            return columns
        placed: list[_Placed] = []
        numbers: set[str] = set()  # outputs with a number in an earlier row, not yet stored

        def has_any_number(name: str) -> bool:
            return name in numbers or has_numbers(name)

        errors = records.column("cell_error").copy()
        for row in range(records.cells.size):
            trial = self.copy()
            try:
                placed.append(trial._place({n: columns[n][row] for n in to_place}, has_any_number))
                self.dims, self.labels = trial.dims, trial.labels
                numbers.update(name for name in placed[-1] if not self.dims[name])
            except OutputError as error:
                placed.append({})
                errors[row] = f"OutputError: {error}"
        for name in to_place:
            shape = (len(placed), *self.of(name))
            # A later cell may have made a number into a vector, whose first label is then 0.
            parts = [
                (np.ix_([row], *(cell[name][0] or [[0]] * len(shape[1:]))), cell[name][1][None])
                for row, cell in enumerate(placed)
                if name in cell
            ]
            if shape[1:] and is_sparse(sum(values.size for _, values in parts), math.prod(shape)):
                columns[name] = Ragged(shape, ((at, np.atleast_2d(v)) for at, v in parts))
                continue
            columns[name] = np.full(shape, np.nan)
            for where, values in parts:
                columns[name][where] = values
        if (misfit := errors != records.column("cell_error")).any():
            for name in {*outputs} - {*to_place}:
                columns[name] = np.where(misfit, np.nan, columns[name])
            status = np.where(misfit, np.int8(Status.FAILED), columns["status"])
            columns |= {"status": status, "cell_error": errors}
        return {name: c for name, c in columns.items() if not is_output(name) or name in self.dims}

    def _place(self, cell: Mapping[str, Any], has_numbers: Callable[[str], bool]) -> _Placed:
        placed: _Placed = {}
        for name, value in cell.items():
            if not isinstance(value, ArrayOutput) and math.isnan(value):
                continue
            if name in self.labels:
                raise OutputError(f"{name} names both an output and a dimension. Rename one.")
            own = tuple(value.labels) if isinstance(value, ArrayOutput) else ()
            dims, vector = self.dims.setdefault(name, own), (index_dimension(name),)
            if not own and not dims:
                placed[name] = ((), np.array(value))
                continue
            if not own and dims == vector and self.labels[dims[0]].dtype.kind == "i":
                own, value = vector, ArrayOutput(np.array([value]), {dims[0]: np.arange(1)})
            elif not dims and not has_numbers(name):
                dims = self.dims[name] = own
            elif not dims and own == vector and value.labels[own[0]].dtype.kind == "i":
                dims = self.dims[name] = own  # a number is also a vector of one
                self.labels.setdefault(own[0], np.arange(1))
            if set(own) != set(dims):
                raise OutputError(
                    f"the output {name} is {_described(own)} here, and {_described(dims)} in "
                    "other cells. Give each form its own name, or start another cube with --out."
                )
            where = [self._positions(name, dim, value.labels[dim]) for dim in dims]
            if math.prod(self.of(name)) > MAX_VALUES:
                raise OutputError(f"the output {name} would span over {MAX_VALUES:,} values.")
            placed[name] = (where, value.values.transpose([own.index(dim) for dim in dims]))
        return placed

    def _positions(self, name: str, dim: str, labels: NDArray[Any]) -> NDArray[Any]:
        if dim in self.dims:
            raise OutputError(f"{dim} names both an output and a dimension. Rename one.")
        stored = self.labels.setdefault(dim, labels)
        try:
            grown, positions = joined(stored, labels)
        except ValueError as error:
            raise OutputError(f"the cube's dimension {dim} {error}.") from None
        if grown.size > max(stored.size, _FEW_LABELS, _MAX_PADDING * labels.size):
            raise OutputError(
                f"the labels of {dim} in the output {name} differ from cell to cell. Use the same "
                "ones in every cell, or return them as another vector."
            )
        self.labels[dim] = grown
        return positions


def as_entries(rows: Rows, labels: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    """An output's stored rows as a column of `Records`."""
    if isinstance(rows, Ragged):
        column = np.full(len(rows), np.nan, object)
        order = np.argsort(rows.at[0], kind="stable")
        held, starts = np.unique(rows.at[0, order], return_index=True)
        for row, part in zip(held, np.split(order, starts[1:]), strict=False):
            found = (np.unique(at, return_inverse=True) for at in rows.at[1:, part])
            used, at = zip(*found, strict=True)
            values = np.full([*map(len, used)], np.nan)
            values[at] = rows.values[part]
            own = {dim: labels[dim][each] for dim, each in zip(labels, used, strict=True)}
            column[row] = ArrayOutput(values, own)
        return column
    if not labels:
        return rows
    return np.fromiter((ArrayOutput(row, dict(labels)) for row in rows), object, len(rows))


def _described(dims: tuple[str, ...]) -> str:
    return f"an array along {' and '.join(dims)}" if dims else "a number"
