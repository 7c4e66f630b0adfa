"""The cells that failed: grouped by cause, and in a table with a row for each."""

import shlex
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from orchestrator.analysis.origins import cube_of, latest_grid
from orchestrator.analysis.scope import Mark, Scope
from orchestrator.cube.summary import cause_of
from orchestrator.errors import InputError
from orchestrator.reporting.tables.table import Columns, Name, Table, Verbatim, label_in
from orchestrator.spec.grid import assignments

ERROR = "cell_error"


def failed_cells(scope: Scope, measured: Collection[str]) -> pd.DataFrame:
    """Each one's labels and its error. So is one listed that has lost a `measured` output."""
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
    errors = scope.at(scope.data.variables.get(ERROR, ""), failed)
    for cause, lost in causes.items():
        errors = np.where(lost[failed], cause, errors)
    return pd.DataFrame(labels | {ERROR: errors})


def failure_groups(failed: pd.DataFrame, ds: xr.Dataset) -> list[dict[str, Any]]:
    """The commonest cause first. The cube's path is absolute, so `replay` works in any folder."""
    cube, axes = cube_of(ds), [k for k, v in latest_grid(ds).items() if isinstance(v, list | range)]
    selected = {name: ds[name].item() for name in axes if name in ds.coords and not ds[name].ndim}
    groups = []
    for _, cells in failed.groupby(failed[ERROR].map(cause_of), sort=False):
        cell = {str(name): value for name, value in cells[:1].to_dict("records")[0].items()}
        error = cell.pop(ERROR)
        replay = cube and shlex.join(
            ["orchestrator", "replay", cube, *assignments(selected | cell)]
        )
        counts = {"count": len(cells), "messages": cells[ERROR].nunique()}
        groups.append(counts | {"error": error, "cell": cell, "replay": replay})
    return sorted(groups, key=lambda group: -group["count"])


def failure_table(failed: pd.DataFrame) -> Table:
    columns: Columns = {Name(name): label_in(name) for name in failed if name != ERROR}
    columns["error"] = lambda row: Verbatim(row[ERROR])
    return Table("failures", "Every cell that failed or gave NaN, with its cause.", failed, columns)
