"""The cells behind one verdict, what their replicates have not shown, and the decision on them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from orchestrator.analysis import caveats
from orchestrator.analysis.decisions import Decision
from orchestrator.analysis.inequalities import Excess, decide
from orchestrator.analysis.resampling import Array, mean_and_count
from orchestrator.analysis.roles import Roles
from orchestrator.analysis.scope import Mark, Scope
from orchestrator.formulas import Formula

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
        each = zip(texts, values, strict=True)
        return [cls(text, own, caveats.numerical_errors(scope, text), marks) for text, own in each]


def cell_numbers(scope: Scope) -> xr.DataArray:
    """Each requested cell's flat position, and NONE for the others."""
    numbers = np.arange(scope.marks.size).reshape(scope.marks.shape)
    return scope.marks.copy(data=np.where(scope.marks.values, numbers, NONE))


def take(values: xr.DataArray, cells: Array, absent: float) -> Array:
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
        """The cells that failed, are NaN beside other replicates' values, or have no known error.

        They may be missing because of the values that they would have had, as when a fit diverges.
        """
        marks = self.marks
        valued = np.isin(marks, [Mark.GOOD, Mark.INACCURATE]).any(-1, keepdims=True)
        is_nan = (marks == Mark.NO_VALUE) & valued
        return np.asarray((marks == Mark.FAILED) | is_nan | np.isinf(self.errors))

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


@dataclass(frozen=True)
class Side:
    """Arrays of (point, replicate): the values, and the least and most that a cell could hold.

    `changes` has, for each discrete output and direction, how the side would change if that output
    took one step where it has so far been constant. `is_formula` says that it uses no output.
    `error` is each value's numerical error.
    """

    values: Array
    least: Array | float
    most: Array | float
    changes: Mapping[Any, Array]
    is_formula: bool = False
    error: Array | float = 0.0

    @classmethod
    def read(cls, scope: Scope, text: str, seen: Array, cells: Array) -> "Side":
        """The formula has the values `seen` at these cells."""
        formula = Formula(text)
        outputs = sorted(formula.names & {*scope.data.data_vars})
        if not outputs:
            known = scope.on_grid(scope.parameter(text)).flat[cells]
            return cls(seen, known, known, {}, is_formula=True)
        given = scope.parameters | {name: scope.data.variables[name] for name in outputs}
        inputs = {name: scope.on_grid(given[name]).flat[cells] for name in formula.names & {*given}}
        changes = {}
        for name in outputs:
            for direction, moved in _steps(np.where(np.isnan(seen), np.nan, inputs[name])):
                changes[name, direction] = formula.evaluate(inputs | {name: moved}) - seen
        side = cls.of(seen, text)  # it may be discrete though no output is, as `risk > 1` is
        return replace(side, changes=changes or side.changes)

    @classmethod
    def of(cls, seen: Array, name: str = "") -> "Side":
        changes = {(name, direction): moved - seen for direction, moved in _steps(seen)}
        # Zeros alone say nothing of an output's range, so nothing caps them.
        most = 1 if _is_binary(seen) and np.any(seen == 1) else np.inf
        return cls(seen, -np.inf if np.any(seen < 0) else 0, most, changes)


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
    sides = []
    for place, each in enumerate(measured):
        side = Side.read(scope, each.text, sample.values[place], sample.cells[place])
        changes = {(name, place * is_order): change for name, change in side.changes.items()}
        sides.append(replace(side, changes=changes, error=sample.errors[place]))
    lost = np.asarray(sample.lost.any(0))
    claims = [excess(sides, pair, lost, least_se) for pair in weights]
    size = np.where(sample.undefined, np.nan, np.abs(sample.means[0]).max(0))
    decision = decide(claims, size, roles.exact, candidates, roles.looks, strict=is_order)
    return replace(decision, among=~sample.undefined), sides


def excess(
    sides: Sequence[Side], weights: Sequence[Any], lost: Array, least_se: Array | float
) -> Excess:
    """The weighted sum of two sides, with each `lost` cell at its extremes."""
    highest: Any = 0.0
    lowest: Any = 0.0
    error: Any = 0.0
    changes: dict[Any, Any] = {}
    for side, weight in zip(sides, weights, strict=True):
        ends = (weight * side.least, weight * side.most)
        unknown = lost & (np.isnan(side.values) | np.isinf(side.error))
        highest = highest + np.where(unknown, np.fmax(*ends), weight * side.values)
        lowest = lowest + np.where(unknown, np.fmin(*ends), weight * side.values)
        error = error + np.where(unknown, 0, np.abs(weight) * side.error)
        for key, change in side.changes.items():
            changes[key] = changes.get(key, 0) + weight * change
    moves = np.concatenate([np.zeros((*lost.shape[:-1], 1)), *changes.values()], -1)
    moves[~np.isfinite(moves)] = 0
    terms = weights[0] * sides[0].values, weights[1] * sides[1].values
    error = np.nan_to_num(mean_and_count(np.where(np.isnan(highest), np.nan, error))[0])
    return Excess(terms, highest, lowest, moves.max(-1), -moves.min(-1), least_se, error)


def _steps(values: Array) -> Iterator[tuple[int, Array]]:
    """The values after one step up, and one down, at the points where they never varied.

    Whole numbers move by one. Values that are all zero at a point move to the largest seen at a
    point where only some are zero. Any other constant is taken to have no noise.
    """
    present = ~np.isnan(values)
    constant = (np.fmin.reduce(values, -1) == np.fmax.reduce(values, -1))[..., None]
    if np.all(values == np.round(values), where=present):
        floor = -np.inf if np.any(values < 0) else 0
        ceiling = 1 if _is_binary(values) else np.inf
        for direction in (1, -1):
            yield direction, np.clip(values + direction * constant, floor, ceiling)
    elif (mixed := values[(values == 0).any(-1) & ~constant[..., 0]]).size:
        for direction, end in ((1, np.nanmax(mixed)), (-1, np.nanmin(mixed))):
            yield direction, np.where(constant & (values == 0), end, values)


def _is_binary(values: Array) -> bool:
    return bool(np.all((values == 0) | (values == 1) | np.isnan(values)))
