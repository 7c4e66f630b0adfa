"""How complete a cube is, why cells failed, what it cost, and what made it."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from orchestrator.analysis.advice import replay_command, submit_command
from orchestrator.analysis.axes import format_label
from orchestrator.analysis.origins import is_joined
from orchestrator.analysis.scope import Mark, Scope
from orchestrator.cube.layout import Status
from orchestrator.cube.summary import cause_of
from orchestrator.errors import InputError
from orchestrator.reporting.page.notices import notices
from orchestrator.reporting.tables.table import Columns, Name, Table, Verbatim, label_in

ERROR = "cell_error"


@dataclass(frozen=True)
class Overview:
    name: str
    written: str
    description: str
    experiment: str
    cells: dict[str, int]
    stored: dict[str, int]
    warnings: list[str]
    failures: list[dict[str, Any]]
    cost: dict[str, Any]
    parameters: dict[str, str]
    runs: list[dict[str, Any]]
    submit: str | None  # the command that submits the study again


def read_overview(ds: xr.Dataset, scope: Scope, failed: pd.DataFrame) -> Overview:
    spec, marks = ds.attrs.get("spec", {}), scope.marks.values
    counts = np.array([np.count_nonzero(marks == mark.value) for mark in Mark])
    cells = {
        "total": int(counts[Mark.PENDING :].sum()),
        "done": int(counts[Mark.GOOD :].sum()),
        "pending": int(counts[Mark.PENDING]),
        "failed": int(counts[Mark.FAILED]),
        "inaccurate": int(counts[Mark.INACCURATE]),
    }
    ids = scope.read("cell_run", 0)
    runs = [run | {"cells": int(np.sum(ids == run["id"]))} for run in ds.attrs.get("runs", [])]
    if joined := is_joined(ds):  # each cube numbers its own runs
        runs, spec = [], {key: spec[key] for key in spec.keys() - {"where", "derive", "grid"}}
    return Overview(
        name=str(ds.attrs.get("name", "study")),
        written=datetime.now(UTC).isoformat(timespec="seconds"),
        description=(spec.get("description") or "").strip(),
        experiment=spec.get("experiment", ""),
        cells=cells,
        stored=_stored(ds, cells),
        warnings=[*notices(scope, cells, runs, joined)],
        failures=_failure_groups(scope, failed),
        cost=_cost(scope),
        parameters=_parameters(scope, spec),
        runs=runs,
        submit=submit_command(scope),
    )


def _stored(ds: xr.Dataset, cells: dict[str, int]) -> dict[str, int]:
    """The counts that `orchestrator status` gives, which take in cells that the report does not."""
    if "status" not in ds:
        return {kind: cells[kind] for kind in ("total", "done", "failed", "pending")}
    status = ds["status"].values
    counts = {kind.name.lower(): int(np.count_nonzero(status == kind.value)) for kind in Status}
    return {"total": status.size} | counts


def _cost(scope: Scope) -> dict[str, Any]:
    ran = scope.marks.values >= Mark.FAILED.value
    seconds = scope.read("cell_seconds", among=ran)
    if np.isnan(seconds).all():
        return {}
    return {
        "seconds": float(np.nansum(seconds)),
        "median_seconds": float(np.nanmedian(seconds)),
        "slowest_seconds": float(np.nanmax(seconds)),
        "slowest_cell": scope.labels(int(np.flatnonzero(ran)[np.nanargmax(seconds)])),
    }


def _parameters(scope: Scope, spec: dict[str, Any]) -> dict[str, str]:
    words = {}
    for name in dict.fromkeys([*map(str, scope.marks.dims), *scope.parameters]):
        labels = [format_label(label) for label in np.ravel(scope.parameters[name]).tolist()]
        if len(labels) > 10:
            labels = [*labels[:3], "…", f"{labels[-1]} ({len(labels):,} values)"]
        words[name] = ", ".join(labels)
    words |= {name: f"= {formula}" for name, formula in spec.get("derive", {}).items()}
    return words | ({"where": spec["where"]} if spec.get("where") else {})


def failed_cells(scope: Scope, measured: Collection[str]) -> pd.DataFrame:
    """The labels and the error of each cell that failed, or that has lost a `measured` output."""
    failed = np.array(scope.marks.values == Mark.FAILED.value)
    causes = {}
    for name in sorted({*measured} & {*scope.outputs}):
        with suppress(InputError):  # the entries that read it say what is wrong
            nan = scope.values(name).isnull()
            lost = (nan & scope.done & ~nan.all(scope.replicates_if_clear or [])).values
            causes[f"{name} is NaN, where other replicates have a value"] = lost
            failed |= lost
    index = np.nonzero(np.atleast_1d(failed))
    labels = {
        str(d): scope.marks[d].values[i] for d, i in zip(scope.marks.dims, index, strict=False)
    }
    errors = scope.read(ERROR, "", failed)
    for cause, lost in causes.items():
        errors = np.where(lost[failed], cause, errors)
    return pd.DataFrame(labels | {ERROR: errors})


def _failure_groups(scope: Scope, failed: pd.DataFrame) -> list[dict[str, Any]]:
    """The commonest cause first."""
    groups = []
    for _, cells in failed.groupby(failed[ERROR].map(cause_of), sort=False):
        cell = {str(name): value for name, value in cells[:1].to_dict("records")[0].items()}
        group = {"count": len(cells), "messages": cells[ERROR].nunique(), "error": cell.pop(ERROR)}
        groups.append(group | {"cell": cell, "replay": replay_command(scope, cell)})
    return sorted(groups, key=lambda group: -group["count"])


def failure_table(failed: pd.DataFrame) -> Table:
    columns: Columns = {Name(name): label_in(name) for name in failed if name != ERROR}
    columns["error"] = lambda row: Verbatim(row[ERROR])
    return Table("failures", "Every cell that failed or gave NaN, with its cause.", failed, columns)
