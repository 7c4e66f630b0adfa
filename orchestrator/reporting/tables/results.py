"""The tables of a report: one for each expectation and comparison, and one of all the means."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from orchestrator.analysis import caveats
from orchestrator.analysis.axes import broadcast, format_label
from orchestrator.analysis.pairs import find_baseline, pair_fields, with_doubts
from orchestrator.analysis.resampling import mean_and_count, standard_error
from orchestrator.analysis.roles import WINDOW, Fields
from orchestrator.analysis.scope import Mark, Scope
from orchestrator.analysis.tails import TAIL_SEEN
from orchestrator.analysis.verdicts import Judgement
from orchestrator.errors import InputError
from orchestrator.reporting.labels import Labeller
from orchestrator.reporting.tables.table import (
    Columns,
    Content,
    Name,
    Precision,
    Row,
    Table,
    label_in,
)
from orchestrator.spec.plots import Comparison
from orchestrator.spec.reports import Bound, Extremum, Lower, Match, Rate

MAX_MEANS = 100_000
DOUBTS = {
    "heavy tail": "Under a heavy tail the replicates cannot bound the difference of the means. "
    "Compare `log({0})`, or a chance such as `({0}) > 1`.",
    "unresolved": "Where the numbers are not resolved, their error could overturn the finding. "
    "Lower `risk_tol`, or if they cannot be refined, make the problem easier to solve.",
}


def expectation_tables(judgement: Judgement, caption: str) -> list[Table]:
    """A row for each point or curve that has a verdict; and for a rate, its local slopes."""
    if not judgement.fields:
        return []
    entry, fields = judgement.entry, judgement.fields
    shown = {n: f for n, f in fields.items() if WINDOW not in f.dims and n != "problem"}
    data, columns = _frame(shown, fields["verdict"] != "")
    if isinstance(entry, Rate):
        name = f"rate of {entry.rate}"
        columns |= _slope_columns(data) | {
            "predicted": _number(data, "exponent"),
            "first half": lambda row: Precision(2).number(row["first_half"]),
            "second half": lambda row: Precision(2).number(row["second_half"]),
        }
    elif isinstance(entry, Extremum):
        name = f"{entry.of_outputs[0]} of {entry.output}"
        columns["mean ± s.e."] = _with_error(data, "mean", "se")
        columns["in the range"] = lambda row: "yes" if row["in_range"] else ""
    else:
        if isinstance(entry, Bound):
            name = f"bound {entry.bound}"
            sides = {"smaller side": "smaller", "larger side": "larger"}
        elif isinstance(entry, Match):
            name, sides = f"match {entry.match} to {entry.to}", {"mean": "mean", "matched to": "to"}
        else:
            name, sides = f"order of {entry.lower}", {"mean": "mean", "to beat": "than"}
        for side in entry.sides if isinstance(entry, Bound | Match) else ():
            if side not in fields["verdict"].dims:  # a derived name would have two columns
                columns.pop(Name(side), None)
        columns |= {heading: _number(data, key) for heading, key in sides.items()}
        gap = "excess" if isinstance(entry, Lower) else "difference"
        columns[f"{gap} ± s.e."] = _with_error(data, "difference", "se")
        columns["ratio"] = _number(data, "ratio")
    columns |= {"replicates": _replicates, "verdict": lambda row: row["verdict"].replace("_", " ")}
    table = Table(entry.name or name, caption, data, columns)
    if isinstance(entry, Rate) and fields["local_slope"].notnull().any():
        return [table, _local_slope_table(f"{table.name}, local slopes", fields)]
    return [table]


def _local_slope_table(name: str, fields: Fields) -> Table:
    local = {n.removeprefix("local_"): f for n, f in fields.items() if WINDOW in f.dims}
    data, columns = _frame(local | {"replicates": fields["replicates"]}, local["slope"].notnull())
    columns["sizes"] = lambda row: f"{row['from']:.6g} to {row['to']:.6g}"
    columns |= _slope_columns(data) | {"replicates": _replicates}
    return Table(name, "Slopes over runs of neighbouring sizes.", data, columns)


def comparison_table(scope: Scope, entry: Comparison, labeller: Labeller) -> Table:
    scope = scope.narrow(entry)
    values, labels = scope.values(entry.output), scope.parameter(entry.across)
    dim, position = find_baseline(labels, entry.across, entry.baseline)
    roles = scope.roles(entry.best, entry.along, (dim,))
    raw = pair_fields(values, values.isel({dim: position}, drop=True), roles, tails=True)
    errors = roles.at_best(caveats.numerical_errors(scope, entry.output), raw)
    errors = errors.fillna(0).sum(roles.over or []) / errors.count(roles.over or []).clip(1)
    raw = with_doubts(raw, errors.variable, errors.variable.isel({dim: position}))
    marks = scope.marks_for(values)
    used = roles.at_best(marks, raw)
    fields = {n: f.transpose(..., dim, missing_dims="ignore") for n, f in raw.items()}
    fields = roles.labelled(fields, values) | caveats.flag_counts(used, [roles.over])
    fields["is_baseline"] = xr.DataArray(np.arange(labels.size) == position, dims=dim)
    asked = (used != Mark.NOT_REQUESTED).any(roles.over or [])
    data, columns = _frame(fields, asked.transpose(*fields["mean"].dims))
    others = data[~data["is_baseline"]]
    if not others["replicates"].any():
        raise InputError(f"No other label of {entry.across} shares a replicate with the baseline.")

    ratios = Precision.of(others["ratio"], others["ratio"] - others["ratio_low"])

    def against(cell: Callable[[Row], str]) -> Callable[[Row], str]:
        return lambda row: "" if row["is_baseline"] else cell(row)

    columns |= {
        "mean": _number(data, "mean"),
        "difference ± s.e.": against(_with_error(others, "difference", "se")),
        "ratio": against(lambda row: ratios.number(row["ratio"])),
        "95% interval of ratio": against(
            lambda row: ratios.interval(row["ratio_low"], row["ratio_high"])
        ),
        "replicates": _replicates,
        "finding": _finding,
    }
    baseline = labeller.describe({entry.across: labels.values.tolist()[position]})
    tuned = f", each at its best {labeller.words(roles.best)}" if roles.best else ""
    caption = (
        f"{labeller.words(entry.output)} against that of {baseline}{tuned}, paired by replicate."
    )
    notes = caveats.field_notes(fields, {}, roles.best)
    notes += caveats.cell_notes(used.values, marks.values, roles.best)
    findings = {_finding(row) for row in others.to_dict("records")}
    notes += [note.format(entry.output) for finding, note in DOUBTS.items() if finding in findings]
    return Table(comparison_name(entry), caption, data, columns, tuple(notes))


def comparison_name(entry: Comparison) -> str:
    return entry.name or f"{entry.output} across {entry.across}"


def means_table(scope: Scope) -> Table:
    over = scope.replicates
    marks = scope.marks.transpose(..., *filter(None, [over]))
    asked = (marks != Mark.NOT_REQUESTED).any(over or [])
    if asked.sum() > MAX_MEANS:
        raise InputError(f"It would have over {MAX_MEANS:,} rows. Use `orchestrator export`.")
    counts = caveats.flag_counts(marks, [over])
    keys, columns = _frame(counts, asked)
    fields = {}
    for name in scope.outputs:
        values = scope.values(name).transpose(*marks.dims).values.reshape(*asked.shape, -1)
        values = values[asked.values]
        with np.errstate(all="ignore"):
            results = [*mean_and_count(values), standard_error(values)]
        for suffix, result in zip(("mean", "replicates", "se"), results, strict=True):
            fields[f"{name}_{suffix}"] = result
    labels = keys.drop(columns=list(counts)).rename(columns={name: f"{name}_" for name in fields})
    columns |= {Name(name): label_in(f"{name}_", name) for name in fields if name in keys}
    data = pd.concat([labels, pd.DataFrame(fields), keys[list(counts)]], axis=1)

    def cell(name: str) -> Callable[[Row], str]:
        mean = _with_error(data, f"{name}_mean", f"{name}_se")
        return lambda row: mean(row) and f"{mean(row)} ({row[f'{name}_replicates']:.0f})"

    columns |= {Name(name): cell(name) for name in scope.outputs}
    caption = "Every output: mean ± standard error (replicates)."
    shown = marks.values[asked.values]
    notes = caveats.cell_notes(shown, shown, None)
    return Table("means", caption, data, columns, tuple(notes))


def _frame(fields: Fields, keep: xr.DataArray) -> tuple[pd.DataFrame, Columns]:
    """A row wherever `keep` is true, and the columns that say which combination each row is."""

    def column(variable: xr.Variable) -> Any:
        return broadcast(variable, keep.sizes)[keep.values]

    names = [name for name in dict.fromkeys([*keep.dims, *keep.coords]) if name != WINDOW]
    stored = {str(name): f"{name}_" if name in fields else str(name) for name in names}
    keys = {key: column(keep[name].variable) for name, key in stored.items()}
    data = pd.DataFrame(keys | {name: column(field.variable) for name, field in fields.items()})
    columns: Columns = {Name(name): label_in(key, name) for name, key in stored.items()}
    for best in [name for name in fields if name.startswith("best_") and "at_edge" in fields][:1]:
        columns["best ", Name(best.removeprefix("best_"))] = _best(best)
    return data, columns


def _replicates(row: Row) -> str:
    return "" if pd.isna(row["replicates"]) else format_label(row["replicates"])


def _number(data: pd.DataFrame, name: str) -> Callable[[Row], str]:
    precision = Precision.of(data[name])
    return lambda row: precision.number(row[name])


def _with_error(data: pd.DataFrame, name: str, error: str) -> Callable[[Row], str]:
    precision = Precision.of(data[name], data[error])
    return lambda row: precision.with_error(row[name], row[error])


def _slope_columns(data: pd.DataFrame) -> Columns:
    precision = Precision.of(data["slope"], data["high"] - data["slope"])
    return {
        "slope": lambda row: precision.number(row["slope"]),
        "95% interval": lambda row: precision.interval(row["low"], row["high"]),
    }


def _best(column: str) -> Callable[[Row], Content]:
    label = label_in(column, column.removeprefix("best_"))
    return lambda row: (label(row), " (edge)" * bool(row["at_edge"]))


def _finding(row: Row) -> str:
    if row["is_baseline"] or not row["replicates"]:
        return "baseline" if row["is_baseline"] else "no pairs"
    if row["difference"] == 0 == row["se"] and np.isfinite(row["numerical_error"]):
        return "equal"
    # By the interval that is printed, if there is one.
    low, high = row["ratio_low"] - 1, row["ratio_high"] - 1
    low, high = (row["low"], row["high"]) if np.isnan(low) else (low, high)
    if high < 0 or low > 0:
        return "lower" if high < 0 else "higher"
    if row["numerical_error"] > max(row["se"], 0) or np.isinf(row["numerical_error"]):
        return "unresolved"
    return "heavy tail" if row["heavy_tail"] and row["replicates"] >= TAIL_SEEN else "unclear"
