"""One side of a bound or a match, with what its replicates have not shown."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from orchestrator.analysis.inequalities import Excess
from orchestrator.analysis.resampling import Array, mean_and_count
from orchestrator.analysis.scope import Scope
from orchestrator.formulas import Formula

Rows = Callable[[Any], Array]
"""Takes values on the cube's axes to an array of (point, replicate), for one verdict's points."""


@dataclass(frozen=True)
class Side:
    """Arrays of (point, replicate): the values, and the least and most that a cell could hold.

    `changes` has, for each discrete output and direction, how the side would change if that output
    took one step where it has so far been constant. `is_formula` says that it uses no output.
    `error` is each value's numerical error.
    """

    values: Array
    least: Any
    most: Any
    changes: dict[Any, Array]
    is_formula: bool = False
    error: Any = 0.0

    @classmethod
    def read(cls, scope: Scope, text: str, seen: Array, rows: Rows) -> "Side":
        formula = Formula(text)
        outputs = sorted(formula.names & {*scope.data.data_vars})
        if not outputs:
            known = rows(scope.parameter(text))
            return cls(seen, known, known, {}, is_formula=True)
        inputs = {
            name: rows(scope.parameters[name]) for name in formula.names & {*scope.parameters}
        }
        inputs |= {name: rows(scope.data.variables[name]) for name in outputs}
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
