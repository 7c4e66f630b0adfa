"""The cells behind one verdict, and the decision on a pair of sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr

from orchestrator.analysis import caveats
from orchestrator.analysis.decisions import Decision
from orchestrator.analysis.inequalities import decide
from orchestrator.analysis.resampling import Array, mean_and_count
from orchestrator.analysis.roles import Roles
from orchestrator.analysis.scope import Mark, Scope
from orchestrator.analysis.sides import Side, excess

NONE = -1


@dataclass(frozen=True)
class Measured:
    """A formula at every cell of a scope, with its numerical error."""

    text: str
    values: xr.DataArray
    errors: xr.DataArray
    marks: xr.DataArray

    @classmethod
    def of(cls, scope: Scope, *texts: str) -> list["Measured"]:
        values = [scope.values(text) for text in texts]
        marks = scope.marks_for(*values)
        return [cls(t, v, scope.errors(t), marks) for t, v in zip(texts, values, strict=True)]


def cell_numbers(scope: Scope) -> xr.DataArray:
    """Each requested cell's flat position, and NONE for the others."""
    numbers = np.arange(scope.marks.size).reshape(scope.marks.shape)
    return scope.marks.copy(data=np.where(scope.marks.values, numbers, NONE))


def take(values: xr.DataArray, cells: Array, absent: Any) -> Array:
    return np.where(cells == NONE, absent, values.values.flat[cells])


def rows(cells: xr.DataArray, over: str | None, index: dict[Any, Any]) -> Array:
    """An array of (point, replicate), given each point's position on the other axes."""
    grid = cells.values
    grid = np.moveaxis(grid, cells.dims.index(over), -1) if over else grid[..., None]
    return np.atleast_2d(grid[tuple(index[dim] for dim in cells.dims if dim != over)])


@dataclass(frozen=True)
class Replicates:
    """Arrays of (side, point, replicate). A rate has one point, and a side for each size."""

    cells: Array
    values: Array
    errors: Array
    marks: Array

    @classmethod
    def of(cls, sides: Sequence[Measured], cells: Array, paired: bool = True) -> "Replicates":
        cells = np.where((cells == NONE).any(0) & paired, NONE, cells)
        cells = cells[..., : np.flatnonzero((cells != NONE).any((0, 1))).max(initial=0) + 1]
        each = list(zip(sides, cells, strict=True))
        return cls(
            cells,
            np.array([take(side.values, own, np.nan) for side, own in each]),
            np.array([take(side.errors, own, np.nan) for side, own in each]),
            np.array([take(side.marks, own, Mark.NOT_REQUESTED) for side, own in each]),
        )

    @cached_property
    def lost(self) -> Array:
        return np.asarray(caveats.lost_cells(self.marks) | np.isinf(self.errors))

    @cached_property
    def means(self) -> tuple[Array, Array]:
        """Over the replicates that all the sides have; and how many those are."""
        means, count = mean_and_count(np.where(np.isnan(self.values).any(0), np.nan, self.values))
        return means, count[0]

    @property
    def undefined(self) -> Array:
        """The points at which a side is NaN in every replicate, or the sides are both infinite."""
        means, count = self.means
        nan = (self.marks == Mark.NO_VALUE).any((0, 2))
        return np.asarray(np.isnan(means[0] - means[1]) & (nan | (count > 0)))

    @property
    def last(self) -> Array:
        """Of (side, point): the cell of the last replicate that every side was asked for."""
        ends = self.cells.shape[-1] - 1 - (self.cells != NONE)[..., ::-1].argmax(-1)
        return np.take_along_axis(self.cells, ends.min(0)[None, :, None], -1)[..., 0]

    def notes(self, marks: xr.DataArray, considered: Array, best: str | None) -> list[str]:
        used, others = (take(marks, np.unique(c), 0) for c in (self.cells, considered))
        return caveats.cell_notes(used, others, best)


def decide_pair(
    scope: Scope,
    roles: Roles,
    measured: Sequence[Measured],
    sample: Replicates,
    weights: Sequence[tuple[Any, Any]],
    candidates: tuple[int, int] = (1, 1),
    least_se: Array | float = 0.0,
    is_order: bool = False,
) -> tuple[Decision, list[Side]]:
    """Whether each weighted sum of the sides is at most zero; for an order, below zero.

    The sides of an order are other cells, so that an event on one is no event on the other.
    """

    def at(cells: Array, values: Array) -> Array:
        return np.asarray(scope.on_grid(values).flat[cells])

    sides = []
    for place, each in enumerate(measured):
        side = Side.read(scope, each.text, sample.values[place], partial(at, sample.cells[place]))
        changes = {(name, place * is_order): change for name, change in side.changes.items()}
        sides.append(replace(side, changes=changes, error=sample.errors[place]))
    lost = np.asarray(sample.lost.any(0))
    claims = [excess(sides, pair, lost, least_se) for pair in weights]
    size = np.where(sample.undefined, np.nan, np.abs(sample.means[0]).max(0))
    decision = decide(claims, size, roles.exact, candidates, roles.looks, strict=is_order)
    return replace(decision, among=~sample.undefined), sides
