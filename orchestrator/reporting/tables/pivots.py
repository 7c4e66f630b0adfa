"""A paper's table: means or slopes, with some axes down the side and others across the top."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from orchestrator.analysis import caveats
from orchestrator.analysis.axes import broadcast, format_label, labels_at
from orchestrator.analysis.means import mean_fields
from orchestrator.analysis.rates import rate_fields
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.roles import Fields, Roles
from orchestrator.analysis.scope import Scope
from orchestrator.errors import InputError, counted
from orchestrator.reporting.labels import Labeller
from orchestrator.reporting.tables.table import (
    Columns,
    Content,
    Label,
    Name,
    Piece,
    Precision,
    Row,
    Table,
    label_in,
)
from orchestrator.reporting.text.pieces import own_sentence
from orchestrator.spec.plots import Pivot

MAX_ROWS, MAX_COLUMNS = 10_000, 50
FLAGS = ("missing", "inaccurate")


def pivot_name(entry: Pivot) -> str:
    return entry.name or f"{'slopes' if entry.along else 'table'} of {', '.join(entry.output)}"


def pivot_table(scope: Scope, entry: Pivot, labeller: Labeller) -> Table:
    """Axes that the entry does not place come first among the rows."""
    scope = scope.narrow(entry)
    roles = scope.roles(entry.best, entry.along, (*entry.rows, *entry.columns))
    if entry.along and roles.along is None:
        raise InputError(f"{entry.along} is fixed here, so there is no slope along it.")
    taken, dims = [roles.over, roles.best, roles.along], {}
    for name in (*entry.columns, *entry.rows):
        if dim := scope.axis(name, tuple(taken)):
            dims[name] = dim
            taken.append(dim)
    sizes = {str(dim): size for dim, size in scope.marks.sizes.items()}
    free = [dim for dim in sizes if dim not in taken]
    rows = {dim: dim for dim in free if sizes[dim] > 1}
    rows |= {name: dims[name] for name in entry.rows if name in dims}
    columns = {name: dims[name] for name in entry.columns if name in dims}
    order = {dim: sizes[dim] for dim in (*free, *rows.values(), *columns.values())}
    width = math.prod(sizes[dim] for dim in columns.values())
    if math.prod(order.values()) > MAX_ROWS * width or width * len(entry.output) > MAX_COLUMNS:
        raise InputError(
            f"A table has at most {MAX_ROWS:,} rows and {MAX_COLUMNS} columns. "
            "Keep fewer labels, with `select` or `where`."
        )

    def laid_out(array: xr.DataArray) -> Array:
        return broadcast(array, order).reshape(-1, width)

    def labels(name: str, axis: int) -> Any:
        """A parameter's label for each row (axis 0) or column (axis 1)."""
        values = scope.parameter(name)
        for dim in set(values.dims) - {*(columns if axis else rows).values(), *free}:
            raise InputError(f"{name} changes with {dim}, so it cannot head a row or a column.")
        if (laid_out(values) != laid_out(values).take([0], 1 - axis)).any():
            raise InputError(f"{name} changes from row to row, so it cannot head a column.")
        return laid_out(values).take(0, 1 - axis)

    results, notes = _results(scope, entry, roles)
    asked = laid_out(results[entry.output[0]]["asked"])
    data = {name: labels(name, 0) for name in rows}
    shown: Columns = {Name(name): label_in(name) for name in rows}
    for output, fields in results.items():
        numbers = {key: laid_out(field) for key, field in fields.items() if key != "asked"}
        for column in np.flatnonzero(asked.any(0)):
            at = {name: labels(name, 1)[[column]].tolist()[0] for name in columns}
            stem = " ".join([output, *(f"{k}={format_label(v)}" for k, v in at.items())])
            data |= {f"{stem} {key}": values[:, column] for key, values in numbers.items()}
            heading = _heading(output if len(results) > 1 or not at else None, at, labeller)
            shown[heading] = _cell(entry, stem, {k: v[:, column] for k, v in numbers.items()})
    frame = pd.DataFrame(data)[asked.any(1)].reset_index(drop=True)
    fixed = labels_at(scope.marks, {dim: 0 for dim in free if sizes[dim] == 1})
    caption = _caption(entry, roles, [*results.values()], labeller.describe(fixed), labeller)
    return Table(pivot_name(entry), caption, frame, shown, tuple(dict.fromkeys(notes)))


def _results(scope: Scope, entry: Pivot, roles: Roles) -> tuple[dict[str, Fields], list[str]]:
    """Each output's numbers, at the label that is best for the first; and notes on them."""
    results: dict[str, Fields] = {}
    notes: list[str] = []
    choice: Fields = {}
    for output in entry.output:
        values, own = scope.values(output), roles
        marks, errors = scope.marks_for(values), caveats.numerical_errors(scope, output)
        sizes = scope.parameter(entry.along) if entry.along else None
        if choice:
            values, errors = roles.at_best(values, choice), roles.at_best(errors, choice)
            own = replace(roles, best=None)
            sizes = None if sizes is None else roles.at_best(sizes, choice)
        if sizes is None:
            raw = mean_fields(values, own)
            error = caveats.mean_error(own.at_best(errors, raw), roles.over)
            raw |= {"low": raw["low"] - error, "high": raw["high"] + error}
        else:
            raw = rate_fields(values, sizes, own, 1, entry.pointwise and bool(own.best), errors)
        choice = choice or raw
        used, inner = roles.at_best(marks, choice), [roles.over, roles.along]
        keys = ("slope" if entry.along else "mean", "se", "low", "high", "replicates")
        labelled = own.labelled(raw, values)
        tuned = [k for k, v in labelled.items() if k[:5] == "best_" and roles.along not in v.dims]
        fields = {key: labelled[key] for key in (*keys, *tuned)} | caveats.flag_counts(used, inner)
        fields["asked"] = scope.asked.any([dim for dim in (*inner, roles.best) if dim])
        results[output] = fields
        notes += caveats.field_notes(labelled, {}, own.best)
        notes += caveats.cell_notes(used.values, marks.values, own.best)
    return results, notes


def _heading(output: str | None, at: dict[str, Any], labeller: Labeller) -> Content:
    pieces: list[Piece] = [] if output is None else [Name(output)]
    for name, label in at.items():
        pieces += [", "] * bool(pieces)
        pieces += [] if isinstance(labeller.value(name, label), str) else [Name(name), " = "]
        pieces.append(Label(name, label))
    return tuple(pieces)


def _cell(entry: Pivot, stem: str, numbers: dict[str, Array]) -> Callable[[Row], str]:
    centre = "slope" if entry.along else "mean"
    errors = numbers["high"] - numbers[centre] if entry.error == "interval" else numbers["se"]
    precision = Precision.of(numbers[centre], errors)

    def text(row: Row) -> str:
        value, se, low, high = (row[f"{stem} {key}"] for key in (centre, "se", "low", "high"))
        words = precision.with_error(value, se if entry.error == "se" else math.nan)
        if entry.error == "interval" and (ends := precision.interval(low, high)):
            words += f" ({ends})"
        return words + "†" * any(row[f"{stem} {flag}"] for flag in FLAGS)

    return text


def _caption(
    entry: Pivot, roles: Roles, results: list[Fields], fixed: str, labeller: Labeller
) -> str:
    words = labeller.words
    outputs = ", ".join(map(words, entry.output))
    subject = f"{'Values' if roles.exact else 'Means'} of {outputs}"
    subject = f"Log-log slopes of {outputs} in {words(entry.along)}" if entry.along else subject
    if settings := ", ".join(filter(None, [fixed, entry.where])):
        subject += f" ({settings})"
    counts = np.concatenate([fields["replicates"].values.ravel() for fields in results])
    if not roles.exact and counts.any():
        least, most = int(counts[counts > 0].min()), int(counts.max())
        subject += f", over {f'{least:,} to ' * (least < most)}{counted(most, 'replicate')}"
        errors = {"se": ", ± one standard error", "interval": ", with 95% intervals", "none": ""}
        subject += errors[entry.error] * (most > 1)
    sentences = [own_sentence(entry.caption), f"{subject}."]
    if roles.best:
        unit = f"Each {words(str(entry.along))}" if entry.pointwise else "Each"
        best, first = words(roles.best), words(entry.output[0])
        sentences.append(f"{unit} is at the {best} with the lowest mean {first}.")
    if any(fields[flag].any() for fields in results for flag in FLAGS):
        sentences.append("† has missing or inaccurate cells.")
    return " ".join(filter(None, sentences))
