"""Notes on the cells behind a result: those that are missing, inaccurate or dominant."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from orchestrator.analysis.label_text import format_label as format_label
from orchestrator.analysis.label_text import round_label as round_label
from orchestrator.analysis.roles import Fields, Roles
from orchestrator.analysis.scope import INACCURATE, Mark
from orchestrator.errors import counted

Position = Mapping[Hashable, int]

ABSENT = [Mark.PENDING, Mark.FAILED, Mark.NO_VALUE]


def combinations(like: xr.DataArray) -> Iterator[dict[Hashable, int]]:
    for index in np.ndindex(like.shape):
        yield dict(zip(like.dims, index, strict=True))


def labels_at(data: xr.DataArray, position: Position) -> dict[str, Any]:
    return {str(dim): data[dim].values[[at]].tolist()[0] for dim, at in position.items()}


def pick(array: xr.DataArray, position: Position) -> Any:
    """The values at a position, which may name axes that the array lacks. Quicker than isel."""
    return array.values[tuple(position.get(dim, slice(None)) for dim in array.dims)]


def describe(labels: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {format_label(label)}" for name, label in labels.items())


def replicates(fewest: int, marks: Any) -> str:
    """`marks` has the replicates on its last axis."""
    uneven = np.isin(marks, ABSENT).any() or (np.atleast_1d(marks) > 0).sum(-1).max() > fewest
    return f"{'at least ' if uneven else ''}{counted(fewest, 'replicate')}"


def lost_cells(marks: Any) -> Any:
    """Of marks whose last axis is the replicates: the failed, and those NaN beside others' values.

    They may be missing because of the values that they would have had, as when a fit diverges.
    """
    valued = np.isin(marks, [Mark.GOOD, Mark.INACCURATE]).any(-1, keepdims=True)
    return (marks == Mark.FAILED) | ((marks == Mark.NO_VALUE) & valued)


def marks_at_best(marks: xr.DataArray, fields: Fields, roles: Roles) -> xr.DataArray:
    """The marks of the cells at the best label."""
    if roles.best is None:
        return marks
    chosen = marks.isel({roles.best: fields["index"].variable})
    return chosen.drop_vars([name for name in marks.coords if roles.best in marks[name].dims])


def flag_counts(marks: xr.DataArray, across: Sequence[str | None]) -> Fields:
    dims = [dim for dim in across if dim]
    return {
        "missing": marks.isin(ABSENT).sum(dims),
        "inaccurate": (marks == Mark.INACCURATE).sum(dims),
    }


def cell_notes(used: Any, considered: Any, best: str | None) -> list[str]:
    """Notes on the marks of the cells `used`, and of the others `considered` for the best."""
    counts, rivals = (np.bincount(np.ravel(m), minlength=len(Mark)) for m in (used, considered))
    rivals = rivals - counts
    total, notes = int(counts[Mark.PENDING :].sum()), []
    if absent := _absent(counts):
        notes.append(f"Of its {counted(total, 'cell')}, {absent}; the means leave those out.")
    if counts[Mark.INACCURATE]:
        notes.append(
            f"In {counts[Mark.INACCURATE]:,} of its {counted(total, 'cell')} {INACCURATE}; the "
            "means include those."
        )
    inaccurate = f"{rivals[Mark.INACCURATE]:,} inaccurate" if rivals[Mark.INACCURATE] > 0 else ""
    if best and (others := ", ".join(filter(None, [_absent(rivals), inaccurate]))):
        notes.append(f"The choice of {best} also rests on other cells, with {others}.")
    return notes


def _absent(counts: Any) -> str:
    words = {Mark.PENDING: "pending", Mark.FAILED: "failed", Mark.NO_VALUE: "NaN"}
    return ", ".join(f"{counts[mark]:,} {word}" for mark, word in words.items() if counts[mark] > 0)


def field_notes(fields: Fields, position: Position, best: str | None) -> list[str]:
    notes = []
    if best and np.any(pick(fields["at_edge"], position)):
        notes.append(f"The best {best} is at the edge of its grid, so a better one may lie beyond.")
    if np.any(pick(fields["dominated"], position)):
        notes.append(
            "A few replicates make up most of a mean, so its interval may be too narrow. "
            "Add replicates, or look at the largest values."
        )
    return notes


def no_interval(over: str | None, parameters: Mapping[str, Any]) -> str:
    if over is not None and over in parameters:
        return f"Too few seeds: one replicate gives no interval. Write `{over}: {{count: 20}}`."
    return (
        f"There is no {over} axis, so no interval. Name the replicates' axis with `over`, "
        "or write `over: null` if the outputs have no noise."
    )
