"""The cells of a study, held as axes and never as a list."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.errors import InputError, suggest
from orchestrator.formulas import Formula
from orchestrator.spec.coding import decoded, operands

Cells = NDArray[np.intp]
"""Cells by their flat, C-order positions in a grid."""
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Linked:
    """A zipped or derived parameter: its values along the axes that it depends on."""

    dims: tuple[str, ...]
    values: NDArray[Any]


@dataclass(frozen=True)
class Grid:
    fixed: dict[str, Any]
    axes: dict[str, NDArray[Any]]
    linked: dict[str, Linked] = field(default_factory=dict)
    coded: frozenset[str] = frozenset()  # the parameters whose labels stand for lists or null

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(labels) for labels in self.axes.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def names(self) -> list[str]:
        return [*self.axes, *self.linked, *self.fixed]

    @property
    def unsorted_axes(self) -> list[str]:
        return [name for name, labels in self.axes.items() if np.any(labels[1:] < labels[:-1])]

    def labels(self, cell: int) -> dict[str, Any]:
        """A cell's place on each axis."""
        return {name: at.item() for name, at in self.columns(np.array([cell]), self.axes).items()}

    def texts(self, name: str) -> set[str]:
        """Each piece of text among a parameter's values."""
        values = np.ravel(self.arguments.get(name, [])).tolist()
        items = [item for v in values for item in (v if isinstance(v, tuple) else [v])]
        return {item for item in items if isinstance(item, str)}

    def dims(self, names: Iterable[str]) -> tuple[str, ...]:
        """The axes along which any of these parameters varies."""
        used = {d for n in names for d in (self.linked[n].dims if n in self.linked else [n])}
        return tuple(axis for axis in self.axes if axis in used)

    @cached_property
    def values(self) -> dict[str, Any]:
        """Every parameter, shaped to broadcast over the grid."""
        varying = {name: Linked((name,), labels) for name, labels in self.axes.items()}
        return self.fixed | {
            name: linked.values.reshape(self.shape_of(linked.dims))
            for name, linked in (varying | self.linked).items()
        }

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """`values`, as an experiment is given them."""
        return self.values | {name: decoded(self.values[name]) for name in self.coded}

    @cached_property
    def operands(self) -> dict[str, Any]:
        """`values`, as a formula reads them."""
        return self.values | {name: operands(self.values[name]) for name in self.coded}

    def select(self, condition: Formula | None) -> Mask:
        """Where a condition holds, as a read-only array of the grid's shape."""
        return np.broadcast_to(condition is None or condition.holds(self.operands), self.shape)

    def refuse_unknown_text(self, condition: Formula, is_wrong: Callable[..., bool]) -> None:
        """A misspelt label would make a condition select the wrong cells without a word."""
        for name, text in condition.texts:
            labels = np.unique(self.values.get(name, [])).tolist()
            if text not in labels and is_wrong(text, labels):
                hint = suggest(text, map(str, labels))
                raise InputError(f"has {text!r}, which is not a label of {name}. {hint}")

    def positions(self, cells: Cells) -> tuple[Cells, ...]:
        return np.unravel_index(cells, self.shape) if self.axes else ()

    def columns(
        self, cells: Cells, names: Iterable[str], *, decode: bool = False
    ) -> dict[str, NDArray[Any]]:
        """The labels, or the arguments, at these cells of the named parameters that vary."""
        positions, values = self.positions(cells), self.arguments if decode else self.values
        return {
            name: np.broadcast_to(values[name], self.shape)[positions]
            for name in names
            if name not in self.fixed
        }

    def cell(self, cell: int) -> dict[str, Any]:
        """All of one cell's parameters, as Python values."""
        columns = self.columns(np.array([cell]), self.names, decode=True)
        return {name: column.item() for name, column in columns.items()} | self.fixed

    def distinct(self, names: Collection[str], among: Mask) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Each combination of the named parameters that occurs `among` some cells.

        With each comes its index into an array of `shape_of(names)`.
        """
        dims = self.dims(names)
        others = tuple(i for i, axis in enumerate(self.axes) if axis not in dims)
        occurs = among.any(axis=others, keepdims=True)
        arrays = {
            name: np.broadcast_to(self.arguments[name], occurs.shape)
            for name in names
            if name not in self.fixed
        }
        fixed = {name: self.fixed[name] for name in names if name in self.fixed}
        for index in map(tuple, np.argwhere(occurs)):
            yield index, fixed | {name: array.item(index) for name, array in arrays.items()}

    def shape_of(self, names: Iterable[str]) -> list[int]:
        """The grid's shape, with 1 for each axis along which none of these parameters varies."""
        dims = self.dims(names)
        return [len(labels) if axis in dims else 1 for axis, labels in self.axes.items()]

    def with_derived(self, name: str, formula: Formula) -> "Grid":
        """The grid with one more parameter, computed from those that it has."""
        dims = self.dims(formula.names)
        values = formula.typed(self.operands)
        if not dims:
            return replace(self, fixed=self.fixed | {name: values.item()})
        # A branch that is never taken leaves the values constant along the axes that it reads.
        values = np.broadcast_to(values, self.shape_of(dims))
        shaped = values.reshape([len(self.axes[axis]) for axis in dims])
        return replace(self, linked=self.linked | {name: Linked(dims, shaped)})


def assignments(values: Mapping[str, Any]) -> list[str]:
    """Parameters as they are typed on the command line."""
    return [
        f"{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in values.items()
    ]


def describe(values: Mapping[str, Any]) -> str:
    return " ".join(assignments(values))
