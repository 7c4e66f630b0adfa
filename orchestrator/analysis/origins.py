"""What a dataset's attributes still say of it, once it has been exported, selected or joined."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from orchestrator.analysis.axes import is_numeric
from orchestrator.errors import InputError
from orchestrator.formulas import Formula
from orchestrator.locations import locate
from orchestrator.spec.expansion import in_order
from orchestrator.spec.rounds import Rounds

_NESTED = ("spec", "runs", "rounds", "earlier_labels")


def with_nested_attrs(ds: xr.Dataset) -> xr.Dataset:
    """netCDF holds them as JSON."""
    texts = {key: text for key in _NESTED if isinstance(text := ds.attrs.get(key), str)}
    return ds.assign_attrs({key: json.loads(text) for key, text in texts.items()})


def own_grid(ds: xr.Dataset) -> dict[str, Any]:
    """The latest spec's entries. An axis is a list, or if it is long a range."""
    grid = dict(ds.attrs.get("spec", {}).get("grid", {}))
    for name, entry in grid.items():
        if isinstance(entry, dict) and "step" in entry:
            grid[name] = range(entry["from"], entry["to"] + np.sign(entry["step"]), entry["step"])
    return grid


def derive_of(ds: xr.Dataset) -> dict[str, Formula]:
    """The latest spec's `derive`. Of joined cubes it would speak for only one."""
    texts = {} if is_joined(ds) else ds.attrs.get("spec", {}).get("derive", {})
    return in_order({name: Formula(text) for name, text in texts.items()})


def rounds_of(ds: xr.Dataset) -> Rounds | None:
    return Rounds.stored(ds.attrs, own_grid(ds))


def latest_grid(ds: xr.Dataset) -> dict[str, Any]:
    """With any replicates that rounds have added."""
    grid = own_grid(ds)
    if rounds := rounds_of(ds):
        grid[rounds.over] = [*grid[rounds.over], *rounds.added]
    return grid


def is_joined(ds: xr.Dataset) -> bool:
    """Whether it has cells that the cube named in its attributes never had."""
    if "earlier_labels" not in ds.attrs or "status" not in ds:
        return False
    grid, earlier = latest_grid(ds), ds.attrs["earlier_labels"]
    for dim in ds["status"].dims:
        own: Any = grid.get(str(dim), [])
        own = {*(own if isinstance(own, list | range) else [own]), *earlier.get(dim, [])}
        labels = ds[dim].values.tolist()
        if not own.issuperset(labels) or len(set(labels)) < len(labels):
            return True
    return False


def cube_of(ds: xr.Dataset) -> str | None:
    """The one cube that holds its cells, as it is called from any folder."""
    source = ds.encoding.get("source")
    if source is None or source.lower().endswith(".nc") or is_joined(ds):
        return None
    return str(locate(source).resolve())


def on_labels(ds: xr.Dataset, grid: Mapping[str, Any]) -> xr.Dataset:
    """Only the labels that a spec's grid has: numbers in rising order, and text in its order."""
    return ds.isel({dim: _positions(ds[dim], grid.get(str(dim))) for dim in ds.dims})


def _positions(axis: xr.DataArray, wanted: Any) -> slice | list[int]:
    labels = axis.values.tolist()
    if not isinstance(wanted, list | range):
        wanted = labels if wanted is None else [wanted]
    position = {label: index for index, label in enumerate(labels)}
    if len(position) < len(labels):
        raise InputError(
            f"{axis.name} has a label twice, so its cells cannot be told apart. Join the cubes "
            'along a new axis: xr.concat([a, b], pd.Index(["a", "b"], name="run")).'
        )
    kept = [label for label in wanted if label in position]
    if not kept:
        raise InputError(
            f"No label of {axis.name} here is in the latest spec, whose cells a report covers. "
            "Select other labels, or submit a spec that has these."
        )
    found = [position[label] for label in (sorted(kept) if is_numeric(axis) else kept)]
    return slice(None) if found == list(range(len(labels))) else found
