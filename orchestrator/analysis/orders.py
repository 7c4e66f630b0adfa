"""The two sides of `lower`, which are other cells of one output."""

import numpy as np
import xarray as xr

from orchestrator.analysis.roles import Roles
from orchestrator.analysis.samples import NONE, cell_numbers
from orchestrator.analysis.scope import Scope
from orchestrator.errors import InputError
from orchestrator.spec.reports import Lower


def opposed(scope: Scope, entry: Lower, roles: Roles) -> list[xr.DataArray]:
    """The cells of `of` and those of `than`, lined up on common axes.

    On an axis that they name, the side with one label faces each label of the other.
    """
    cells = cell_numbers(scope)
    masks = [scope.labelled(labels) for labels in (entry.of, entry.than)]
    masks = [masks[0] if entry.of else ~masks[1], masks[1] if entry.than else ~masks[0]]
    sides = [cells.where(mask.variable, NONE) for mask in masks]
    for key, side in zip(("of", "than"), sides, strict=True):
        if (side == NONE).all():
            raise InputError(f"The study has no cell here with the labels of `{key}`.")
    compared = {*masks[0].dims, *masks[1].dims} - {roles.best}
    for dim in [dim for dim in cells.dims if dim in compared]:
        others = [other for other in sides[0].dims if other != dim]
        kept = [np.flatnonzero((side != NONE).any(others)) for side in sides]
        longer = max(kept, key=len)
        if min(map(len, kept)) > 1:
            raise InputError(f"Both sides have several labels of {dim}. Name one, on either side.")
        labels = sides[0].isel({dim: longer}).coords
        sides = [
            xr.DataArray(side.variable.isel({dim: np.resize(own, longer.size)}), labels)
            for side, own in zip(sides, kept, strict=True)
        ]
        if longer.size == 1:
            sides = [side.isel({dim: 0}, drop=True) for side in sides]
    same = sides[0].variable == sides[1].variable
    same = same.all(roles.best) if roles.best else same
    sides = [side.where(~same, NONE) for side in sides]
    tuned = [roles.best] if roles.best else []
    if not ((sides[0] != NONE).any(tuned) & (sides[1] != NONE).any(tuned)).any():
        raise InputError("No cell of `of` has a cell of `than` with the same other labels.")
    return sides
