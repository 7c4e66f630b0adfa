"""The theory in a figure: what each `reference` is, which y it goes with, and its lines."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from orchestrator.analysis.axes import Position, is_numeric
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.roles import Fields
from orchestrator.analysis.scope import Scope
from orchestrator.errors import InputError
from orchestrator.formulas import CONSTANTS, Formula
from orchestrator.reporting.figures.charts import Curve, LegendEntry, LineStyle, Panel, scale_factor
from orchestrator.reporting.figures.placement import Arrangement
from orchestrator.reporting.labels import Labeller
from orchestrator.spec.plots import Plot
from orchestrator.spec.reports import Rate

Reader = Callable[[str, Fields, Position, LineStyle], Curve]
"""Gives the curve of a formula, from its fields at one position."""
Pairs = list[tuple[Curve, Curve]]
"""Each curve of data with the theory's line for it."""


@dataclass(frozen=True, eq=False)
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
            if (line := _theory(scope, plot, placement, rate)) is not None:
                found = line if found is None else found.fillna(line)
    return found if found is not None and found.notnull().any() else None


def _theory(scope: Scope, plot: Plot, placement: Arrangement, rate: Rate) -> xr.DataArray | None:
    exponent, sizes = scope.parameter(rate.exponent), scope.parameter(rate.along)
    if rate.rate != plot.y[0] or not (is_numeric(exponent) and is_numeric(sizes)):
        return None
    if plot.show == "mean" and plot.log == "xy" and placement.x in sizes.dims:
        with np.errstate(all="ignore"):
            line = sizes.astype(float) ** exponent
    elif rate.along == {"slope": plot.along, "local_slope": plot.x}.get(plot.show):
        line = exponent
    else:
        return None
    applies, roles = scope.selected(rate), placement.roles
    inner = {roles.over, roles.best, roles.along, placement.x}
    line = line.where(applies.any([dim for dim in applies.dims if dim in inner]))
    spanned = {roles.over, roles.along, placement.x if plot.show == "local_slope" else None}
    return None if spanned & set(line.dims) else line


def add_theories(
    panel: Panel, theories: list[Theory], plot: Plot, read: Reader, labeller: Labeller
) -> None:
    """Add the theory's lines to a panel that has its data."""
    curves = sorted(panel.curves, key=lambda curve: not curve.style.bold)
    shapes = [theory for theory in theories if not theory.exact]
    for theory in theories:
        kin = [t for t in theories if (t.target, t.exact) == (theory.target, theory.exact)]
        alone = len(kin if theory.exact else shapes) == 1
        column = "reference" if alone and not theory.exact else theory.text
        pairs = []
        for curve in curves:
            if curve.name == theory.target and curve.is_drawn:
                line = read(theory.text, theory.fields, curve.at, LineStyle("theory"))
                line = replace(line, name=column)
                pairs += [(curve, line)] * (line.is_drawn or theory.exact)
        labelled = theory.text in labeller.names and (len(theories) == 1 or not theory.exact)
        is_the_theory = alone and (theory.exact or len(theories) == 1)
        name = "theory" if is_the_theory and not labelled else labeller.name(theory.text)
        if plot.kind == "scatter":
            name = "equality" if theory.text == plot.x else labeller.name(theory.text)
            _add_shape(panel, pairs, name, 1 + theories.index(theory), None)
        elif theory.exact:
            _add_exact(panel, pairs, name, kin.index(theory))
        else:
            scaling = None if "slope" in plot.show else "fit" if len(kin) == 1 else "fan"
            _add_shape(panel, pairs, name, 1 + shapes.index(theory), scaling)


def _add_exact(panel: Panel, pairs: Pairs, name: str, dash: int) -> None:
    for curve, line in pairs:
        own = curve.style
        style = LineStyle("theory", own.colour, own.ramp, own.dash + dash)
        panel.curves.append(replace(line, style=style))
        panel.entries[LineStyle("theory", dash=dash)] = LegendEntry(name)


def _add_shape(panel: Panel, pairs: Pairs, name: str, dash: int, scaling: str | None) -> None:
    """One black line if the theory is the same for every hue; else one in each colour.

    A line alone is fitted to its curve. Several fan out from the curve's first point.
    """
    same = all(_agree(line.y, pairs[0][1].y) for _, line in pairs)
    for curve, line in pairs[:1] if same else pairs:
        slope, label = "", name
        if scaling and not _agree(line.y, np.nanmax(line.y)):
            slope = line.predicted_slope if "slope" in curve.numbers else ""
            line = line.scaled(scale_factor(line, curve, first_only=scaling == "fan"))
            # A bare slope claims no constant. Any other line would pass for an exact prediction.
            label += ", scaled" * (not slope or slope.startswith("≈"))
        black = style = LineStyle("theory", dash=dash)
        if not same:
            style = replace(style, colour=curve.style.colour, ramp=curve.style.ramp)
            if slope and scaling == "fit" and (entry := panel.entries.get(curve.style)):
                panel.entries[curve.style] = replace(entry, slope=f"{entry.slope} (theory {slope})")
        panel.entries[black] = LegendEntry(label, slope=slope if same else "")
        panel.curves.append(replace(line, style=style))


def _agree(values: Array, others: Array | float) -> bool:
    return bool(np.all(np.isclose(values, others, rtol=1e-9, atol=0) | np.isnan(values)))
