"""Which stored cells were computed by code that has since changed."""

import inspect
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.engine.planning.inputs import changed_inputs
from orchestrator.engine.provenance import PACKAGE
from orchestrator.errors import InputError
from orchestrator.programs.environment import has_other_key, key_file
from orchestrator.programs.program import EXPERIMENT
from orchestrator.programs.registry import BUILT_INS
from orchestrator.spec.grid import Grid, Mask
from orchestrator.spec.study import Study


def same_experiment(study: Study, stored_spec: dict[str, Any]) -> bool:
    """A user's function may move or be renamed; its digest then tells whether it changed."""
    names = {study.experiment, stored_spec["experiment"]}
    return len(names) == 1 or not names & BUILT_INS.keys()


def outdated(
    study: Study, grid: Grid, stored: list[dict[str, Any]], cell_run: NDArray[Any]
) -> dict[str, Mask]:
    """For each changed unit (the experiment, a plug-in or a file), the cells made before it."""
    masks = {}
    for unit, digest in study.program.code.items():
        runs, labels = _as_one_unit(stored, unit)
        changes = _all_changes(study, runs, unit)
        same = [run for run in runs if run["code"].get(unit) == digest and not changes[run["id"]]]
        # --accept-code-change covers every cell that was stored at the time.
        last_accepted = max((run["id"] for run in same if unit in run["accepted"]), default=0)
        other = [run["id"] for run in runs if run not in same and run["id"] > last_accepted]
        if other and (mask := np.isin(cell_run, other) & _cells_using(study, grid, labels)).any():
            masks[unit] = np.asarray(mask)
    return masks


def _as_one_unit(
    runs: Sequence[dict[str, Any]], unit: str
) -> tuple[list[dict[str, Any]], set[str]]:
    """The runs as if each call of a plug-in had this one's arguments, and the calls' labels."""
    units = {each for run in runs for each in run["code"]}
    labels = {unit} | {each for each in units if _function(each) == _function(unit)}

    def merged(entries: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        return {unit: {k: v for label in labels for k, v in entries.get(label, {}).items()}}

    return [
        run
        | {key: merged(run.get(key, {})) for key in ("context", "seen")}
        | {"code": {unit: next((d for u, d in run["code"].items() if u in labels), None)}}
        | {"observed": "seen" in run}
        | {"accepted": [unit] if labels & {*run["accepted"]} else []}
        for run in runs
    ], labels


def _function(unit: str) -> str:
    call = re.fullmatch(r"(.+?:\w+)\s*\(.*\)", unit.strip(), re.DOTALL)
    return call[1] if call else unit


def _all_changes(study: Study, runs: list[dict[str, Any]], unit: str) -> dict[int, list[str]]:
    """A run from before inputs were observed is held to the first run that observed them."""
    changes, seen = context_changes(study, runs, unit), list[str]()
    for run in reversed(runs):
        own = changed_inputs(study, run, unit)
        changes[run["id"]] += own if run["observed"] else seen
        seen = sorted({*seen, *own})
    return changes


def context_changes(study: Study, runs: list[dict[str, Any]], unit: str) -> dict[int, list[str]]:
    """For each run, what has changed since in a unit's context, such as an environment variable.

    What a run did not record is taken from the next that did, or else taken as unchanged.
    """
    now, then, changes = study.program.context.get(unit, {}), dict[str, str](), {}
    newly = _newly_offered(study, unit)
    for run in reversed(runs):
        then |= run.get("context", {}).get(unit, {})
        changes[run["id"]] = [what for what in now if then.get(what, now[what]) != now[what]]
        if newly and run["versions"].get(PACKAGE) == "1.0.0":
            changes[run["id"]].append(f"what it is now given as {' and '.join(newly)}")
    return changes


def _newly_offered(study: Study, unit: str) -> list[str]:
    """The arguments of a user's estimator that an upgrade has changed."""
    hook = study.program.traits.newly
    if hook is None or unit not in study.program.attachments.keys() & study.grid.texts("estimator"):
        return []
    grid = study.grid
    [(_, cell), *_] = grid.distinct(study.program.reads, grid.select(study.where))
    part = study.program.resolve(cell | {"estimator": unit})["estimator"]
    return hook(
        inspect.signature(study.program.parts["estimator"].make(part).function), grid.values
    )


def _cells_using(study: Study, grid: Grid, units: set[str]) -> Mask | bool:
    uses: Mask | bool = EXPERIMENT in units
    for name in study.program.attaching:
        uses = uses | _cells_naming(grid, name, units)
    return uses


def _cells_naming(grid: Grid, name: str, units: Collection[str]) -> Mask | bool:
    """The cells in which a parameter is one of `units`, or is a list that holds one."""

    def names(value: object) -> bool:
        return any(item in units for item in (value if isinstance(value, tuple) else [value]))

    value = grid.arguments.get(name)
    if name in grid.fixed or value is None:
        return names(value)
    return np.asarray(np.vectorize(names, [bool])(value))


def runnable(study: Study, grid: Grid) -> Mask | bool:
    """The cells whose plug-ins and files the study still lists, so that they can run again."""
    has: Mask | bool = True
    for name in set(study.program.attaching) & {*grid.axes, *grid.linked}:
        has = has & np.isin(grid.values[name], study.grid.values[name])
    return has


def unit_name(study: Study, unit: str, runs: Sequence[dict[str, Any]]) -> str:
    """A unit's name for a message, with the cause if only its context has changed."""
    name = study.experiment if unit == EXPERIMENT else unit
    runs, _ = _as_one_unit(runs, unit)
    changes = _all_changes(study, runs, unit)
    same_code = [run for run in runs if run["code"].get(unit) == study.program.code[unit]]
    causes = sorted({what for run in same_code for what in changes[run["id"]]})
    return f"{name} (through {' and '.join(causes)})" if causes else name


def code_change_error(
    study: Study, grid: Grid, stale: dict[str, Mask], runs: Sequence[dict[str, Any]]
) -> InputError:
    cells = np.logical_or.reduce(list(stale.values()))
    conditions = [
        f'{name} == "{unit}"'
        for unit in stale
        for name in study.program.attaching
        if name not in grid.fixed and unit in grid.values.get(name, ())
    ]
    is_selective = EXPERIMENT not in stale and len(conditions) >= len(stale)
    formula = " or ".join(conditions) if is_selective else "true"
    redo = f"--redo '{formula}'"
    if outside := np.count_nonzero(cells & np.logical_not(runnable(study, grid))):
        redo += f" (after restoring to the spec the plug-ins and files of {outside:,})"
    return InputError(
        f"{' and '.join(unit_name(study, unit, runs) for unit in stale)} changed since "
        f"{np.count_nonzero(cells):,} stored cells were computed, and old and new numbers must not "
        f"mix. Recompute them with {redo}, keep them with --accept-code-change, or start another "
        f"cube with --out NEW.zarr.{_about_keys(runs)} {study.program.correction(runs)}".rstrip()
    )


def _about_keys(runs: Sequence[dict[str, Any]]) -> str:
    units = [
        each for run in runs for key in ("context", "seen") for each in run.get(key, {}).values()
    ]
    if not any(has_other_key(digest) for each in units for digest in each.values()):
        return ""
    return (
        " Variables that another account recorded cannot be compared here, and count as changed, "
        f"unless both accounts have the same {key_file()}."
    )
