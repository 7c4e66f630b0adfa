"""How complete a cube is, why cells failed, what it cost, and what made it."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import xarray as xr

from orchestrator.analysis.caveats import format_label, labels_at
from orchestrator.analysis.origins import is_joined, submit_command
from orchestrator.analysis.scope import INACCURATE, OUTDATED, REDO_HINT, Mark, Scope
from orchestrator.cube.layout import Status
from orchestrator.errors import counted
from orchestrator.programs.program import EXPERIMENT, Program
from orchestrator.programs.registry import BUILT_INS
from orchestrator.reporting.page.notices import notices

JOINED = (
    "This report joins several cubes. Its name and description are the first one's, and nothing "
    "has checked that they ran the same code."
)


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


def read_overview(ds: xr.Dataset, scope: Scope, failures: list[dict[str, Any]]) -> Overview:
    spec, marks = ds.attrs.get("spec", {}), scope.marks.values
    counts = np.array([np.count_nonzero(marks == mark.value) for mark in Mark])
    cells = {
        "total": int(counts[Mark.PENDING :].sum()),
        "done": int(counts[Mark.GOOD :].sum()),
        "pending": int(counts[Mark.PENDING]),
        "failed": int(counts[Mark.FAILED]),
        "inaccurate": int(counts[Mark.INACCURATE]),
    }
    ids = _cells(scope, "cell_run", 0, scope.done.values)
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
        warnings=[
            *_correction_warnings(scope, spec.get("experiment"), runs),
            *_completeness_warnings(cells),
            *_storage_warnings(ds, scope),
            *notices(scope),
            *_tuning_warnings(scope),
            *_settling_warnings(scope),
            *_subset_warnings(scope, spec.get("grid", {})),
            *_mixed_code_warnings(scope, runs, submit_command(ds)),
            *([JOINED] if joined else []),
        ],
        failures=failures,
        cost=_cost(scope),
        parameters=_parameters(scope, spec),
        runs=runs,
        submit=submit_command(ds),
    )


def _cells(scope: Scope, name: str, default: Any, among: Any) -> Any:
    return scope.at(scope.data.variables.get(name, default), among)


def _storage_warnings(ds: xr.Dataset, scope: Scope) -> list[str]:
    found = [f"{damage} Submit the study again."] if (damage := ds.attrs.get("damage")) else []
    requested = _cells(scope, "status", 0, scope.marks.values != Mark.NOT_REQUESTED.value)
    if outdated := int(np.count_nonzero(requested == OUTDATED)):
        found.append(
            f"In {counted(outdated, 'cell')} the result is outdated, and --redo has yet to replace "
            "it. They are left out, and count as pending or failed."
        )
    if scope.accepted_older_code and "cell_run" in ds:
        runs = _cells(scope, "cell_run", 0, done := scope.done.values)
        older = runs < max(run["id"] for run in ds.attrs["runs"] if run.get("accepted"))
        for name in scope.outputs if older.any() else ():
            absent = np.isnan(_cells(scope, name, np.nan, done))
            if absent[older].all() and not absent.all():
                found.append(f"{name} is absent from {counted(older.sum(), 'cell')}. {REDO_HINT}")
    return found


def _stored(ds: xr.Dataset, cells: dict[str, int]) -> dict[str, int]:
    """The counts that `orchestrator status` gives, which take in cells that the report does not."""
    if "status" not in ds:
        return {kind: cells[kind] for kind in ("total", "done", "failed", "pending")}
    status = ds["status"].values
    counts = {kind.name.lower(): int(np.count_nonzero(status == kind.value)) for kind in Status}
    return {"total": status.size} | counts


def _completeness_warnings(cells: dict[str, int]) -> list[str]:
    gaps = []
    if cells["done"] < cells["total"]:
        rest = " and ".join(f"{cells[k]:,} {k}" for k in ("pending", "failed") if cells[k])
        gaps.append(
            f"This report is partial: {cells['done']:,} of {counted(cells['total'], 'cell')} done "
            f"({100 * cells['done'] // cells['total']}%), with {rest}."
        )
    if cells["inaccurate"]:
        gaps.append(
            f"In {counted(cells['inaccurate'], 'cell')} {INACCURATE}. They are included, and "
            "marked wherever they are used."
        )
    return gaps


def _tuning_warnings(scope: Scope) -> list[str]:
    at_edge = _cells(scope, "lam_at_edge", np.nan, scope.done.values)
    if not (count := int(np.count_nonzero(at_edge == 1))):
        return []
    return [
        f"In {count:,} of {counted(int(np.isfinite(at_edge).sum()), 'tuned cell')} the chosen λ is "
        "the least or the greatest of `lams`, so a better one may lie beyond."
    ]


def _settling_warnings(scope: Scope) -> list[str]:
    words = (
        f"Settling adds replicates where a claim is open, in up to {scope.looks} looks. Every "
        "limit and interval here holds over all of them, and so is wider than at one look."
    )
    return [words] * (scope.looks > 1)


def _subset_warnings(scope: Scope, grid: dict[str, Any]) -> list[str]:
    sizes = {name: np.size(value) for name, value in scope.parameters.items()}
    cut = [
        f"{sizes.get(name, 1):,} of the {len(labels):,} labels of {name}"
        for name, labels in grid.items()
        if isinstance(labels, list) and sizes.get(name, 1) < len(labels)
    ]
    return [f"This report covers part of the study: {', '.join(cut)}."] if cut else []


def _cells_using(scope: Scope, unit: str) -> Any:
    """The cells in which a parameter names a plug-in or a file, alone or in a list."""

    def names(label: object) -> bool:
        return isinstance(label, str) and (label == unit or json.dumps(unit) in label)

    uses = scope.on_grid(
        xr.Variable((), unit == EXPERIMENT or any(map(names, scope.fixed.values())))
    )
    for labels in scope.data.coords.variables.values():
        if labels.dtype.kind in "UTO":
            named = np.vectorize(names, [bool])(labels.values)
            uses = uses | scope.on_grid(xr.Variable(labels.dims, named))
    return uses


def _correction_warnings(scope: Scope, experiment: Any, runs: list[dict[str, Any]]) -> list[str]:
    if experiment not in BUILT_INS:
        return []
    used = np.unique(_cells(scope, "cell_run", 0, scope.done.values))
    wrong = Program(experiment).correction(run for run in runs if run["id"] in used)
    remedy = "Submitting with `--redo true` computes them again."
    return [f"These results predate a correction of {experiment}. {wrong} {remedy}"] * bool(wrong)


def _mixed_code_warnings(scope: Scope, runs: list[dict[str, Any]], submit: str | None) -> list[str]:
    cells: dict[str, dict[Any, int]] = defaultdict(lambda: defaultdict(int))
    first: dict[tuple[str, str], str] = {}  # a run that did not record a thing agrees with this
    made = {
        unit: _cells(scope, "cell_run", 0, scope.done.values & _cells_using(scope, unit))
        for unit in {unit for run in runs[1:] for unit in run.get("code", {})}
    }
    for run in runs:
        for unit, digest in run.get("code", {}).items():
            if not (count := np.count_nonzero(made.get(unit, 0) == run["id"])):
                continue
            context = sorted(
                c for key in ("context", "seen") for c in run.get(key, {}).get(unit, {}).items()
            )
            version = (
                digest,
                *(c for c in context if first.setdefault((digest, c[0]), c[1]) != c[1]),
            )
            cells["the experiment" if unit == EXPERIMENT else unit][version] += int(count)
    return [
        f"These results mix {len(versions)} versions of {unit}: its runs made "
        f"{' and '.join(f'{count:,}' for count in versions.values())} cells. "
        + (f"`{submit} --redo true`" if submit else "Submitting with `--redo true`")
        + " computes them all again."
        for unit, versions in cells.items()
        if len(versions) > 1
    ]


def _labels(scope: Scope, cell: int) -> dict[str, Any]:
    index = map(int, np.unravel_index(cell, scope.marks.shape))
    return labels_at(scope.marks, dict(zip(scope.marks.dims, index, strict=True)))


def _cost(scope: Scope) -> dict[str, Any]:
    ran = scope.marks.values >= Mark.FAILED.value
    seconds = _cells(scope, "cell_seconds", np.nan, ran)
    if np.isnan(seconds).all():
        return {}
    return {
        "seconds": float(np.nansum(seconds)),
        "median_seconds": float(np.nanmedian(seconds)),
        "slowest_seconds": float(np.nanmax(seconds)),
        "slowest_cell": _labels(scope, int(np.flatnonzero(ran)[np.nanargmax(seconds)])),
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
