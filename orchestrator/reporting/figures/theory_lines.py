"""The theory's lines in one panel."""

from dataclasses import replace
from typing import Any

import numpy as np

from orchestrator.analysis.resampling import Array
from orchestrator.reporting.figures.charts import Panel
from orchestrator.reporting.figures.curves import (
    Curve,
    LegendEntry,
    LineStyle,
    read_curve,
    scale_factor,
)
from orchestrator.reporting.figures.paths import with_path
from orchestrator.reporting.figures.references import Theory
from orchestrator.reporting.figures.series import CurveSet
from orchestrator.reporting.labels import Labeller
from orchestrator.spec.plots import Plot

Pairs = list[tuple[Curve, Curve]]
"""Each curve of data with the theory's line for it."""


def add_theories(
    panel: Panel, series: CurveSet, plot: Plot, categories: list[Any], labeller: Labeller
) -> None:
    theories = series.theories
    curves = sorted(panel.curves, key=lambda curve: not curve.style.bold)
    shapes = [theory for theory in theories if not theory.exact]
    for theory in theories:
        kin = [t for t in theories if (t.target, t.exact) == (theory.target, theory.exact)]
        alone = len(kin if theory.exact else shapes) == 1
        column = "reference" if alone and not theory.exact else theory.text
        style, pairs = LineStyle("theory"), []
        for curve in curves:
            if curve.name == theory.target and curve.is_drawn:
                line = read_curve(column, theory.fields, curve.at, style, plot, categories)
                line = with_path(line, theory.text, series.formulas.get(theory.text, {}), plot)
                pairs += [(curve, line)] * (line.is_drawn or theory.exact)
        labelled = theory.text in labeller.names and (len(theories) == 1 or not theory.exact)
        is_the_theory = alone and (theory.exact or len(theories) == 1)
        name = "theory" if is_the_theory and not labelled else labeller.name(theory.text)
        if plot.kind == "scatter":
            name = "equality" if theory.text == plot.x else labeller.name(theory.text)
            _add_shape(panel, pairs, name, 1 + _place(theory, theories), None)
        elif theory.exact:
            _add_exact(panel, pairs, name, _place(theory, kin))
        else:
            scaling = None if "slope" in plot.show else "fit" if len(kin) == 1 else "fan"
            _add_shape(panel, pairs, name, 1 + _place(theory, shapes), scaling)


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


def _place(theory: Theory, among: list[Theory]) -> int:
    return [other is theory for other in among].index(True)


def _agree(values: Array, others: Any) -> bool:
    return bool(np.all(np.isclose(values, others, rtol=1e-9, atol=0) | np.isnan(values)))
