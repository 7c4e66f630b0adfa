"""A study with the replicates that rounds have added to its cube, or are about to."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from orchestrator.cube.store import Store
from orchestrator.engine.planning.merging import as_stored
from orchestrator.errors import InputError
from orchestrator.locations import Location
from orchestrator.spec.rounds import Rounds
from orchestrator.spec.study import Study

if TYPE_CHECKING:
    import xarray as xr


def first_round(study: Study, store: Store | None, reused: Location | None = None) -> Study:
    """A cube keeps its rounds' replicates and limits, whether or not this submit adds to them.

    One that has no rounds takes those of the cube whose cells it reuses.
    """
    if study.reports.settle and not study.reports.expect:
        raise InputError("There is no claim to settle. List some in the study, under `expect`.")
    own = {name: labels.tolist() for name, labels in study.grid.axes.items()}
    rounds = None if store is None else Rounds.stored(store.attrs, own)
    if rounds is None and reused is not None:
        zipped = {name for group in study.zip for name in group}
        rounds = Rounds.stored(Store(reused).attrs, {k: own[k] for k in own.keys() - zipped})
    if store is not None:
        study = study.storing_only([*store.grid.names, *store.outputs, *store.dimensions])
    over, settle = study.reports.over, study.reports.settle
    labels = study.grid.axes.get(over or "")
    if labels is None or labels.dtype.kind != "i" or any(over in group for group in study.zip):
        if settle:
            raise InputError(
                "Settling adds replicates, so it needs an unzipped axis of whole numbers. "
                + (f"Write {over}: {{count: 20}}." if over else "Remove `over: null`.")
            )
    elif study.reports.adds_replicates:
        if rounds is None or rounds.over != over:
            rounds = Rounds(str(over), int(labels.max()), int(labels.max()))
        rounds = rounds.settling(labels.size, settle) if settle else rounds
    return study if rounds is None else study.with_rounds(rounds, rounds.after)


def reaching(study: Study, rounds: Rounds, store: Store, last: "xr.DataArray") -> Study:
    """`last` has each point's last replicate, on the cube's labels."""
    axes = as_stored(study, store.grid).grid.axes
    positions = {dim: last.indexes[dim].get_indexer(axes[str(dim)]) for dim in last.dims}
    reach = last.isel(positions).expand_dims(rounds.over).transpose(*axes).values
    study = study.with_rounds(replace(rounds, last=max(rounds.last, int(np.max(reach)))), reach)
    if study.program.traits.check is not None:
        study.check(study.program.traits.check, study.cells)
    return study
