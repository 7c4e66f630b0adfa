"""Which stored cells were made by other code than a study's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.errors import InputError
from orchestrator.experiments.program import EXPERIMENT
from orchestrator.experiments.registry import BUILT_INS
from orchestrator.spec.grid import Grid, Mask
from orchestrator.spec.study import Study


def same_experiment(study: Study, stored_spec: dict[str, Any]) -> bool:
    """A user's function may move or be renamed; its digest then tells whether it changed."""
    names = {study.experiment, stored_spec["experiment"]}
    return len(names) == 1 or not names & BUILT_INS.keys()


def outdated(
    study: Study, grid: Grid, runs: list[dict[str, Any]], cell_run: NDArray[Any]
) -> dict[str, Mask]:
    """For each unit of code that has changed, the cells that an earlier version of it made."""
    masks = {}
    for unit, digest in study.program.code.items():
        same = [run for run in runs if run["code"].get(unit) == digest]
        # Accepting a change vouches for every cell that was stored at the time.
        vouched = max((run["id"] for run in same if unit in run["accepted"]), default=0)
        other = [run["id"] for run in runs if run not in same and run["id"] > vouched]
        if other and (mask := np.isin(cell_run, other) & _uses(study, grid, unit)).any():
            masks[unit] = np.asarray(mask)
    return masks


def _uses(study: Study, grid: Grid, unit: str) -> Any:
    uses: Any = unit == EXPERIMENT
    for name in study.program.attaching:
        uses = uses | (np.asarray(grid.values.get(name), dtype=object) == unit)
    return uses


def unit_name(study: Study, unit: str) -> str:
    return study.experiment if unit == EXPERIMENT else unit


def refusal(study: Study, grid: Grid, stale: dict[str, Mask], requested: Mask) -> InputError:
    cells = np.logical_or.reduce(list(stale.values()))
    tests = [
        f'{name} == "{unit}"'
        for unit in stale
        for name in study.program.attaching
        if np.any(np.asarray(grid.values.get(name), dtype=object) == unit)
    ]
    formula = "true" if EXPERIMENT in stale else " or ".join(tests)
    outside = np.count_nonzero(cells & ~requested)
    return InputError(
        f"{' and '.join(unit_name(study, unit) for unit in stale)} changed since "
        f"{np.count_nonzero(cells):,} stored cells were computed, and old and new numbers must not "
        f"mix. Recompute them with --redo '{formula}'"
        + (f" (after widening the spec to the {outside:,} that it leaves out)" if outside else "")
        + ", keep them with --accept-code-change, or start another cube with --out NEW.zarr."
    )
