"""Copying cells from another cube, where their parameters and their code match."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from orchestrator.cube.layout import Status, optional_in
from orchestrator.cube.records import Records, as_entries
from orchestrator.cube.store import Store
from orchestrator.engine.planning import identity
from orchestrator.errors import InputError
from orchestrator.spec.grid import Cells, Grid, Mask
from orchestrator.spec.study import Study


@dataclass(frozen=True)
class Reuse:
    source: Store
    cells: Cells
    values: dict[str, Any]
    accepted: list[str]
    outdated: int  # cells whose parameters match, but not their code

    def runs(self, after: int) -> list[dict[str, Any]]:
        """The provenance of the copied cells, numbered to follow a cube's own runs."""
        used = np.unique(self.values["cell_run"]).tolist()
        changes = {"accepted": [], "reused_from": str(self.source.path)}
        by_id = {run["id"]: run for run in self.source.runs}
        return [by_id[old] | changes | {"id": new} for new, old in enumerate(used, after + 1)]

    def records(self, after: int) -> Records:
        runs = after + 1 + np.unique(self.values["cell_run"], return_inverse=True)[1]
        return Records(self.cells, self.values | {"cell_run": runs, "status": Status.DONE})


def find_reusable(study: Study, grid: Grid, wanted: Mask, source: Store, accept: bool) -> Reuse:
    if not identity.same_experiment(study, source.attrs["spec"]):
        raise InputError(
            f"--reuse {source.path} holds {source.attrs['spec']['experiment']}, "
            f"not {study.experiment}. Name a cube of the same experiment."
        )
    if clashes := set(grid.names) & {*source.outputs, *source.dimensions}:
        raise InputError(f"--reuse {source.path} has an output {min(clashes)}, a parameter here.")
    done = np.flatnonzero(source.health.status == Status.DONE.value)
    ours, theirs = matching_cells(study, grid, np.flatnonzero(wanted), source, done)
    cell_run = source.read("cell_run")
    current = np.ones(theirs.size, bool)
    if not accept:
        for mask in identity.outdated(study, source.grid, source.runs, cell_run).values():
            current &= ~mask.ravel()[theirs]
    ours, theirs = ours[current], theirs[current]
    names = [*source.outputs, "cell_seconds", "cell_run", *optional_in(source.arrays)]
    values = {
        name: as_entries(rows, {dim: source.dimensions[dim] for dim in source.trailing(name)})
        for name, rows in source.take(names if theirs.size else ["cell_run"], theirs).items()
    }
    # The copied runs lose their acceptances, so this run makes those that its cells need.
    bare: list[dict[str, Any]] = [run | {"accepted": []} for run in source.runs]
    changed = identity.outdated(study, source.grid, bare, cell_run)
    accepted = [unit for unit, mask in changed.items() if mask.ravel()[theirs].any()]
    return Reuse(source, ours, values, accepted, int(np.count_nonzero(~current)))


def matching_cells(
    study: Study, grid: Grid, wanted: Cells, source: Store, done: Cells
) -> tuple[Cells, Cells]:
    """Pairs of cells, in this cube and in the source, that have the same arguments."""
    import pandas as pd

    old, signature = source.grid, study.program.signature
    defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
    names = dict.fromkeys([*study.arguments, *filter(signature.takes, old.names)])

    # The constant `cell_all` gives the merge a key even if the function has no parameters.
    def table(grid: Grid, cells: Cells, key: str) -> Any:
        columns = grid.columns(cells, [name for name in names if name in grid.names], decode=True)
        for name in names:
            fixed = np.empty(cells.size, object)
            fixed.fill(grid.fixed.get(name, defaults.get(name)))
            columns[name] = columns[name].astype(object) if name in columns else fixed
        return pd.DataFrame(columns, dtype=object).assign(**{key: cells, "cell_all": 0})

    theirs = table(old, done, "cell_theirs").drop_duplicates([*names, "cell_all"])
    pairs = table(grid, wanted, "cell_ours").merge(theirs, on=[*names, "cell_all"])
    return pairs["cell_ours"].to_numpy(), pairs["cell_theirs"].to_numpy()
