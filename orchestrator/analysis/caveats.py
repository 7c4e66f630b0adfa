"""What qualifies a result: its numerical error, and its missing or dominant cells."""

import re
from collections.abc import Sequence

import numpy as np
import xarray as xr

from orchestrator.analysis.axes import Position, pick
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.roles import Fields
from orchestrator.analysis.scope import INACCURATE, Mark, Scope
from orchestrator.errors import counted
from orchestrator.formulas import Formula

ABSENT = [Mark.PENDING, Mark.FAILED, Mark.NO_VALUE]
ERRORS = ("solver_error", "numerical_error", "theory_error")


def numerical_errors(scope: Scope, text: str) -> xr.DataArray:
    """How far numerical error could move a formula in each cell: infinity if it is unknown."""
    values = scope.values(text).values
    errors = np.where(np.isnan(values), np.nan, 0)
    for name in Formula(text).names & {*scope.outputs}:
        if not np.any(relative := _relative_error(scope, name)):
            continue
        known = np.where(np.isinf(relative), 0, relative)
        ends = (scope.values(text, {name: np.maximum(1 + s * known, 0)}) for s in (1, -1))
        with np.errstate(invalid="ignore"):
            errors += np.fmax(np.fmax(*(np.abs(end.values - values) for end in ends)), 0)
        errors[scope.done.values] += np.where(np.isinf(relative), np.inf, 0)
    return scope.marks.copy(data=errors)


def mean_error(errors: xr.DataArray, over: str | None) -> xr.Variable:
    """The numerical error of a mean, from those of its replicates that have a known one."""
    known = errors.where(np.isfinite(errors))
    return (known.sum(over or []) / known.count(over or []).clip(1)).variable


def _relative_error(scope: Scope, output: str) -> Array | float:
    """At the cells that are done. The errors themselves, choices and counts have none."""
    values, is_risk = scope.read(output), re.search("risk|bias|variance|error", output)
    whole = np.all(values == np.round(values.astype(float)), where=~np.isnan(values))
    if output in ERRORS or output.endswith("_selected") or (whole and not is_risk):
        return 0
    if output.endswith("_theory"):
        error = scope.read("theory_error")
    else:
        error = scope.read("numerical_error")
        error = np.where(np.isnan(error), scope.read("solver_error"), error)
    return np.where(np.isnan(error), 0, np.abs(error))


def replicates(fewest: int, marks: Array) -> str:
    """`marks` has the replicates on its last axis."""
    uneven = np.isin(marks, ABSENT).any() or (np.atleast_1d(marks) > 0).sum(-1).max() > fewest
    return f"{'at least ' if uneven else ''}{counted(fewest, 'replicate')}"


def flag_counts(marks: xr.DataArray, across: Sequence[str | None]) -> Fields:
    dims = [dim for dim in across if dim]
    return {
        "missing": marks.isin(ABSENT).sum(dims),
        "inaccurate": (marks == Mark.INACCURATE).sum(dims),
    }


def cell_notes(used: Array, considered: Array, best: str | None) -> list[str]:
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


def _absent(counts: Array) -> str:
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
