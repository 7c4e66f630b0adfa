"""Joining a study's grid to a stored one, whose axes only grow."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.cube.labels import ROUNDING, cast_like, joined
from orchestrator.errors import InputError
from orchestrator.spec.coding import encode, spelt_as
from orchestrator.spec.expansion import MAX_CELLS
from orchestrator.spec.grid import Grid, Linked, Mask
from orchestrator.spec.study import Study


class Conflict(InputError):
    """The stored cells and the study's cannot be cells of one cube."""


def merge(study: Study, stored: Grid, has_result: Mask) -> tuple[Grid, Mask]:
    """The grid that holds both, with the stored labels first, and the study's cells within it."""
    _check_layout(study, stored)
    study = _coded_like(study, stored)
    new = study.grid
    axes, positions = {}, {}
    for name, old in stored.axes.items():
        axes[name], positions[name] = joined(old, _cast_like(old, new.axes[name], name))
    if math.prod(map(len, axes.values())) > MAX_CELLS:
        raise Conflict(f"together their axes would span over {MAX_CELLS:,} cells")
    zipped = {}
    for name, linked in new.linked.items():
        if name not in study.derive:
            [axis] = linked.dims
            old = stored.linked[name].values
            values = _cast_like(old, linked.values, name)
            grown = np.resize(old, len(axes[axis])).astype(np.result_type(old, values))
            grown[positions[axis]] = values
            zipped[name] = Linked(linked.dims, grown)
    requested = np.zeros([len(labels) for labels in axes.values()], bool)
    stored_order = [list(new.axes).index(name) for name in axes]
    kept_cells = as_stored(study, Grid({}, axes, zipped, new.coded)).cells
    requested[np.ix_(*positions.values())] = kept_cells.transpose(stored_order)
    grid = study.derived_on(Grid(new.fixed, axes, zipped, new.coded), requested)
    kept = {name: _merge_linked(name, grid, stored, has_result, requested) for name in grid.linked}
    return replace(grid, linked=kept), requested


def as_stored(study: Study, grid: Grid) -> Study:
    """The study with each label as the cube has it, which may differ from its own by rounding."""
    study = _coded_like(study, grid)
    axes = {
        name: grid.axes[name][joined(grid.axes[name], labels)[1]].astype(labels.dtype)
        for name, labels in study.grid.axes.items()
    }
    if all(np.array_equal(labels, study.grid.axes[name]) for name, labels in axes.items()):
        return study
    return replace(study, grid=study.derived_on(replace(study.grid, axes=axes)))


def _coded_like(study: Study, stored: Grid) -> Study:
    """The study with its labels coded wherever either it or the cube has a list or null."""
    new = study.grid
    if not (coded := new.coded | stored.coded):
        return study
    axes, linked = dict(new.axes), dict(new.linked)
    for name in coded:
        old = stored.values[name].ravel()
        if name in study.derive:
            raise Conflict(f"{name} holds lists or null there, and is derived now")
        if name not in stored.coded and old.tolist() != [*map(encode, old.tolist())]:
            raise Conflict(f"{name} was stored without lists or null, and cannot take them now")
        labels = spelt_as(old, new.arguments[name].ravel().tolist())
        if name in axes:
            axes[name] = labels
        else:
            linked[name] = Linked(linked[name].dims, labels)
    return replace(study, grid=Grid(new.fixed, axes, linked, coded))


def stored_region(stored: Grid) -> tuple[slice, ...]:
    """Where a stored grid lies within a grown one."""
    return tuple(slice(size) for size in stored.shape)


def relabelled(grid: Grid, stored: Grid) -> Mask:
    """The stored cells that have another zipped or derived value in the grown grid."""
    changed = np.zeros(grid.shape, bool)
    for name in stored.linked:
        now = np.broadcast_to(grid.values[name], grid.shape)[stored_region(stored)]
        changed[stored_region(stored)] |= now != stored.values[name]
    return changed


def _role(grid: Grid, name: str) -> str:
    if name in grid.axes:
        return "an axis"
    if name in grid.linked:
        return f"tied to {' and '.join(sorted(grid.linked[name].dims))}"
    if name not in grid.fixed:
        return "absent"
    value = grid.fixed[name]
    return "unset" if value is None else f"fixed at {value!r}"


def _check_layout(study: Study, stored: Grid) -> None:
    new, parameters = study.grid, study.program.signature.parameters
    differences = []
    for name in dict.fromkeys([*stored.names, *new.names]):
        if name in stored.fixed and name in new.fixed and stored.fixed[name] == new.fixed[name]:
            continue
        # A parameter that was added later defaults to the old behaviour.
        added = name not in stored.names and name in new.fixed and name in parameters
        if added and new.fixed[name] == parameters[name].default:
            continue
        if _role(stored, name) != _role(new, name):
            differences.append(f"{name} is {_role(stored, name)} there, and {_role(new, name)} now")
    if differences:
        raise Conflict("; ".join(differences))


def _cast_like(old: NDArray[Any], new: NDArray[Any], name: str) -> NDArray[Any]:
    try:
        return cast_like(old, new)
    except ValueError as error:
        raise Conflict(f"{name} {error}") from None


def _merge_linked(name: str, grid: Grid, stored: Grid, has_result: Mask, requested: Mask) -> Linked:
    """A zipped or derived parameter on the grown grid. Its value at a stored result must stay."""
    dims, old = grid.linked[name].dims, stored.linked[name].values
    others = tuple(i for i, axis in enumerate(grid.axes) if axis not in dims)
    used = has_result.any(axis=others)
    inside = tuple(slice(size) for size in old.shape)
    values = grid.linked[name].values
    needed = np.array(requested.any(axis=others))
    needed[inside] |= used
    _cast_like(old, values[needed], name)
    if old.dtype.kind != "U" and old.dtype != values.dtype:
        values = np.where(needed, values, 0).astype(old.dtype)
    same = values[inside] == old
    if old.dtype.kind == "f":  # another processor may round a power or a logarithm differently
        same = np.isclose(values[inside], old, rtol=ROUNDING, atol=0)
        values = values.copy()
        values[inside] = np.where(same, old, values[inside])
    if (changed := np.argwhere(used & ~same)).size:
        index = tuple(changed[0])
        at = " ".join(f"{dim}={stored.axes[dim][i]}" for dim, i in zip(dims, index, strict=True))
        raise Conflict(f"at {at}, {name} is {old[index]} there, and {values[index]} now")
    return Linked(dims, values)
