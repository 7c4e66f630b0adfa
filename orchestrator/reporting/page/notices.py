"""The warnings that open a report: on its cells, their code, and what it leaves out."""

import json
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from orchestrator.analysis.advice import submit_command
from orchestrator.analysis.origins import own_grid
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.scope import INACCURATE, OUTDATED, REDO_HINT, Mark, Scope
from orchestrator.cube.layout import WARNING
from orchestrator.cube.summary import warning_groups, warning_lines
from orchestrator.errors import counted
from orchestrator.programs.program import EXPERIMENT, Program
from orchestrator.programs.registry import BUILT_INS

_CELLS_COMPARED = 10**6


def notices(
    scope: Scope, cells: dict[str, int], runs: list[dict[str, Any]], joined: bool
) -> Iterator[str]:
    """`cells` has their counts by state. Cubes that are `joined` have no one grid, and no runs."""
    yield from _corrections(scope, runs)
    yield from _gaps(scope, cells)
    if WARNING in scope.data:
        texts = scope.read(WARNING, among=scope.marks.values >= Mark.FAILED.value)
        yield from warning_lines(warning_groups(text for text in texts if isinstance(text, str)))
    if copies := _copies(scope):
        yield (
            f"In {counted(copies, 'cell')} every output is identical to that of another "
            f"{scope.over} at the same point. If they should be independent draws, the intervals "
            f"are too narrow: draw from orchestrator.stream({scope.over}, ...). If nothing is "
            "random, say `over: null`."
        )
    at_edge = scope.read("lam_at_edge")
    if count := np.count_nonzero(at_edge == 1):
        yield (
            f"In {count:,} of {counted(np.isfinite(at_edge).sum(), 'tuned cell')} the chosen λ is "
            "the least or the greatest of `lams`, so a better one may lie beyond."
        )
    if scope.looks > 1:
        yield (
            f"Settling adds replicates where a claim is open, in up to {scope.looks} looks. Every "
            "limit and interval here holds over all of them, and so is wider than at one look."
        )
    if joined:
        yield (
            "This report joins several cubes. Its name and description are the first one's, and "
            "nothing has checked that they ran the same code."
        )
    elif cut := _cut_axes(scope):
        yield f"This report covers part of the study: {', '.join(cut)}."
    yield from _mixed_code(scope, runs)


def _corrections(scope: Scope, runs: list[dict[str, Any]]) -> Iterator[str]:
    if (experiment := scope.data.attrs.get("spec", {}).get("experiment")) not in BUILT_INS:
        return
    used = np.unique(scope.read("cell_run", 0))
    if wrong := Program(experiment).correction(run for run in runs if run["id"] in used):
        remedy = "Submitting with `--redo true` computes them again."
        yield f"These results predate a correction of {experiment}. {wrong} {remedy}"


def _gaps(scope: Scope, cells: dict[str, int]) -> Iterator[str]:
    """On cells that are missing, inaccurate, damaged or outdated, or that lack an output."""
    if cells["done"] < cells["total"]:
        rest = " and ".join(f"{cells[k]:,} {k}" for k in ("pending", "failed") if cells[k])
        yield (
            f"This report is partial: {cells['done']:,} of {counted(cells['total'], 'cell')} done "
            f"({100 * cells['done'] // cells['total']}%), with {rest}."
        )
    if cells["inaccurate"]:
        yield (
            f"In {counted(cells['inaccurate'], 'cell')} {INACCURATE}. They are included, and "
            "marked wherever they are used."
        )
    if damage := scope.data.attrs.get("damage"):
        yield f"{damage} Submit the study again."
    if outdated := np.sum(scope.read("status", 0, scope.asked.values) == OUTDATED):
        yield (
            f"In {counted(outdated, 'cell')} the result is outdated, and --redo has yet to replace "
            "it. They are left out, and count as pending or failed."
        )
    if scope.accepted_older_code and "cell_run" in scope.data:
        accepting = max(run["id"] for run in scope.data.attrs["runs"] if run.get("accepted"))
        older = scope.read("cell_run") < accepting
        for name in scope.outputs if older.any() else ():
            absent = np.isnan(scope.read(name))
            if absent[older].all() and not absent.all():
                yield f"{name} is absent from {counted(older.sum(), 'cell')}. {REDO_HINT}"


def _cut_axes(scope: Scope) -> list[str]:
    sizes = {name: np.size(value) for name, value in scope.parameters.items()}
    return [
        f"{sizes.get(name, 1):,} of the {len(labels):,} labels of {name}"
        for name, labels in own_grid(scope.data).items()
        if isinstance(labels, list | range) and sizes.get(name, 1) < len(labels)
    ]


def _cells_using(scope: Scope, unit: str) -> Array:
    """The cells in which a parameter names a plug-in or a file, alone or in a list."""

    def names(label: object) -> bool:
        return isinstance(label, str) and (label == unit or json.dumps(unit) in label)

    uses = scope.on_grid(unit == EXPERIMENT or any(map(names, scope.fixed.values())))
    for labels in scope.data.coords.variables.values():
        if labels.dtype.kind in "UTO":
            named = np.vectorize(names, [bool])(labels.values)
            uses = uses | scope.on_grid(xr.Variable(labels.dims, named))
    return uses


def _mixed_code(scope: Scope, runs: list[dict[str, Any]]) -> Iterator[str]:
    cells: dict[str, dict[Hashable, int]] = defaultdict(lambda: defaultdict(int))
    first: dict[tuple[str, str], str] = {}  # a run that did not record a thing agrees with this
    made = {
        unit: scope.read("cell_run", 0, scope.done.values & _cells_using(scope, unit))
        for unit in {unit for run in runs[1:] for unit in run.get("code", {})}
    }
    for run in runs:
        for unit, digest in run.get("code", {}).items():
            if not (count := np.count_nonzero(made.get(unit, 0) == run["id"])):
                continue
            records = [run.get(key, {}).get(unit, {}) for key in ("context", "seen")]
            seen = sorted(item for record in records for item in record.items())
            changes = [c for c in seen if first.setdefault((digest, c[0]), c[1]) != c[1]]
            cells["the experiment" if unit == EXPERIMENT else unit][digest, *changes] += int(count)
    redo = submit_command(scope, "--redo", "true")
    remedy = f"`{redo}`" if redo else "Submitting with `--redo true`"
    for unit, versions in cells.items():
        if len(versions) > 1:
            counts = " and ".join(f"{count:,}" for count in versions.values())
            yield (
                f"These results mix {len(versions)} versions of {unit}: its runs made {counts} "
                f"cells. {remedy} computes them all again."
            )


def _copies(scope: Scope) -> int:
    """How many replicates repeat another. Counts and shares may well do so by chance."""
    if scope.replicates_if_clear not in scope.marks.dims or not scope.outputs:
        return 0
    done = scope.done.values.copy()
    cells = np.flatnonzero(done)
    done.flat[cells[_CELLS_COMPARED:]] = False
    at = np.array(np.unravel_index(cells[:_CELLS_COMPARED], done.shape))
    at[scope.marks.dims.index(scope.replicates)] = 0
    table = pd.DataFrame({"cell_point": np.ravel_multi_index(tuple(at), done.shape)})
    varying, key = [], np.zeros(len(table), np.uint64)
    for name in scope.outputs:
        table["cell_value"] = scope.read(name, among=done)
        key = 31 * key + pd.util.hash_pandas_object(table, index=False).to_numpy()
        if not pd.Series(key).duplicated().any():
            return 0
        varying.append(table.groupby("cell_point")["cell_value"].nunique().max() > 1)
    repeats = np.flatnonzero(pd.Series(key).duplicated())
    sample = np.zeros_like(done)
    sample.flat[cells[repeats[:: 1 + repeats.size // 100]]] = True
    judged = [n for n, v in zip(scope.outputs, varying, strict=True) if v or not any(varying)]
    values = (scope.read(name, among=sample) for name in judged)
    is_continuous = any(np.mean([*map(_is_irregular, each.tolist())]) > 0.5 for each in values)
    return repeats.size if is_continuous else 0


def _is_irregular(value: float) -> bool:
    """Whether it is no ratio of small whole numbers, times a power of two."""
    digits = math.frexp(value)[0]
    return math.isfinite(digits) and abs(Fraction(digits).limit_denominator(10**5) - digits) > 1e-14
