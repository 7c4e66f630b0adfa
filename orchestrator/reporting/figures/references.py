"""The theory in a figure: what each `reference` is, and which y it goes with."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import xarray as xr

from orchestrator.analysis.roles import Fields, is_numeric
from orchestrator.analysis.scope import Scope
from orchestrator.errors import InputError
from orchestrator.formulas import CONSTANTS, Formula
from orchestrator.reporting.figures.placement import Arrangement
from orchestrator.spec.plots import Plot
from orchestrator.spec.reports import Rate


@dataclass(frozen=True)
class Theory:
    """A line that goes with the y `target`.

    An `exact` one is drawn as it is. Any other gives only a shape, and is scaled to the data.
    `text` is empty if the line comes from the study's expectations.
    """

    text: str
    target: str
    exact: bool
    fields: Fields


def is_measured(scope: Scope, text: str) -> bool:
    """Whether a formula reads an output, or the replicates' axis."""
    return bool(Formula(text).names - ({*scope.parameters, *CONSTANTS} - {scope.over}))


def targets(scope: Scope, plot: Plot) -> list[tuple[str, str]]:
    """Each reference with its y: in order if they are as many, and otherwise by name."""
    if len(plot.reference) == len(plot.y):
        return list(zip(plot.reference, plot.y, strict=True))
    pairs = []
    for text in plot.reference:
        named = [y for y in plot.y if text.startswith(f"{y}_")]
        if not named and len(plot.y) > 1 and is_measured(scope, text):
            raise InputError(f"Which y is {text} the theory of? Give one reference for each y.")
        pairs.append((text, max(named, key=len, default=plot.y[0])))
    return pairs


def formula_values(scope: Scope, text: str) -> xr.DataArray:
    if not is_numeric(values := scope.parameter(text)):
        raise InputError(f"{text} is not a number, so it cannot be drawn as a line.")
    return values


def expected(
    scope: Scope, plot: Plot, placement: Arrangement, rates: Sequence[Rate]
) -> xr.DataArray | None:
    """The theory of the expectations that a figure illustrates."""
    found = None
    for rate in rates:
        with suppress(InputError):
            if (
                rate.rate == plot.y[0]
                and (line := _theory(scope, plot, placement, rate)) is not None
            ):
                found = line if found is None else found.fillna(line)
    return found if found is not None and found.notnull().any() else None


def _theory(scope: Scope, plot: Plot, placement: Arrangement, rate: Rate) -> xr.DataArray | None:
    exponent, sizes = scope.parameter(rate.exponent), scope.parameter(rate.along)
    if not (is_numeric(exponent) and is_numeric(sizes)):
        return None
    if plot.show == "mean" and plot.log == "xy" and placement.x in sizes.dims:
        with np.errstate(all="ignore"):
            line = sizes.astype(float) ** exponent
    elif rate.along == {"slope": plot.along, "local_slope": plot.x}.get(plot.show):
        line = exponent
    else:
        return None
    applies = scope.selected(rate)
    inner = {placement.roles.over, placement.roles.best, placement.roles.along, placement.x}
    line = line.where(applies.any([dim for dim in applies.dims if dim in inner]))
    varying = {placement.roles.over} | ({placement.x} if plot.show == "local_slope" else set())
    return None if (varying | {placement.roles.along}) & set(line.dims) else line
