"""From a figure's numbers to its panels: their titles, curves, marks and legend entries."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from orchestrator.analysis.axes import Position, is_numeric, pick
from orchestrator.analysis.roles import Fields
from orchestrator.analysis.scope import Scope
from orchestrator.errors import InputError
from orchestrator.formulas import Formula
from orchestrator.reporting.figures.charts import (
    PALETTE_SIZE,
    Chart,
    Curve,
    Form,
    Hues,
    LegendEntry,
    LineStyle,
    Panel,
    VerticalMark,
    fitted_slope,
    read_curve,
    scale_factor,
    with_path,
)
from orchestrator.reporting.figures.drawing.styles import ramp
from orchestrator.reporting.figures.placement import NEAR, Arrangement, Y
from orchestrator.reporting.figures.series import CurveSet
from orchestrator.reporting.figures.theories import add_theories, formula_values, is_measured
from orchestrator.reporting.labels import Labeller, mathtext_or_literal
from orchestrator.spec.plots import Plot

MAX_LEGEND_ENTRIES = 15
VAGUE = {"none", "auto", "default", "yes", "no", ""}


@dataclass(frozen=True)
class ChartBuilder:
    """`study` is the scope before the figure's own `select` and `where`."""

    study: Scope
    scope: Scope
    plot: Plot
    placement: Arrangement
    series: CurveSet
    labeller: Labeller
    style: Mapping[str, Any]

    def chart(self, page: Position) -> Chart:
        plot, labeller = self.plot, self.labeller
        rows = [
            [self._panel({**page, **row, **col}) for col in self._positions("col")]
            for row in self._positions("row")
        ]
        if len(rows) == 1 and len(panels := rows[0]) > 4:
            width = 4 if len(panels) in (7, 8) or len(panels) > 9 else 3
            rows = [panels[start : start + width] for start in range(0, len(panels), width)]
        several = [self._setting(str(d), page) for d in page if self.scope.marks.sizes[d] > 1]
        title = ", ".join(filter(None, [mathtext_or_literal(plot.title or ""), *several]))
        hues = None
        if self._has_colour_bar:
            name = self.placement.names["hue"]
            labels = [self._value(name, {**page, **hue}) for hue in self._hues]
            numbers = labels if is_numeric(np.array(labels)) else None
            shown = [labeller.label(name, label) for label in labels]
            hues = Hues(self._axis_label(name, plot.zlabel), shown, numbers, self._ramp)
        categories = [labeller.label(plot.x, label) for label in self._categories]
        return Chart(plot, title, self._axis_label(plot.x, plot.xlabel), categories, rows, hues)

    @cached_property
    def _ys(self) -> list[str]:
        return list(self.series.curves)

    @property
    def _first(self) -> Fields:
        return self.series.curves[self._ys[0]]

    @cached_property
    def _hues(self) -> list[Position]:
        return self._positions("hue")

    @cached_property
    def _ramp(self) -> list[str]:
        return ramp(self.style, len(self._hues))

    @property
    def _has_colour_bar(self) -> bool:
        return len(self._hues) > MAX_LEGEND_ENTRIES or self.plot.kind == "heatmap"

    @cached_property
    def _categories(self) -> list[Any]:
        x = self._first["x"].values
        return [] if is_numeric(x) else list(dict.fromkeys(x.ravel().tolist()))

    @cached_property
    def _unscaled(self) -> list[str]:
        return [text for text in self._ys if text not in self.plot.scale_to]

    @cached_property
    def _guides(self) -> list[str]:
        """Each y that is scaled, or a formula of the parameters alone."""
        ys = self._ys if self.plot.kind == "curves" else []
        return [y for y in ys if y in self.plot.scale_to or not is_measured(self.scope, y)]

    def _positions(self, role: str) -> list[Position]:
        dim = self.placement.dims.get(role)
        if dim is None:
            return [{}]
        size = len(self._unscaled) if dim == Y else self._first["value"].sizes[dim]
        return [{dim: index} for index in range(size)]

    def _value(self, name: str, position: Position) -> Any:
        near = NEAR in position and name == self.placement.roles.best
        values = self._first["hue"] if near else self.scope.parameter(name)
        return np.ravel(pick(values, position)).tolist()[0]

    def _setting(self, name: str, position: Position) -> str:
        """`name = label`, or a text label alone if none on its axis is as vague as "none"."""
        label, labels = self._value(name, position), self.scope.parameter(name).values.ravel()
        vague = any(self.labeller.renaming(name, each) is None for each in VAGUE & set(labels))
        if isinstance(label, str) and not vague:
            return self.labeller.label(name, label)
        return self.labeller.setting(name, label, labels)

    def _panel(self, position: Position) -> Panel:
        plot, dims, names = self.plot, self.placement.dims, self.placement.names
        ys = self._ys
        if Y in position:
            own = self._unscaled[position[Y]]
            ys = [own, *(text for text, target in plot.scale_to.items() if target == own)]
        facets = [names[role] for role in ("row", "col") if dims.get(role, Y) != Y]
        title = [self._setting(name, position) for name in facets]
        crowded = sum(map(len, title)) * min(4, len(self._positions("col"))) > 90
        panel = Panel(("\n" if crowded else ", ").join(title), self._ylabel(ys))
        for shade, hue in enumerate(self._hues):
            at = {**position, **hue}
            curves = {}
            for text in ys:
                fields, style = self.series.curves[text], self._style(text, ys, at, shade)
                curves[text] = self._curve(text, fields, at, style)
            for text, curve in curves.items():
                if text in plot.scale_to:
                    curve = curve.scaled(scale_factor(curve, curves[plot.scale_to[text]]))
                panel.curves.append(curve)
                if curve.is_drawn and not self._has_colour_bar:
                    panel.entries |= self._legend_entries(curve, ys)
        panel.marks = [mark for text in plot.marks for mark in self._marks(text, panel)]
        add_theories(panel, self.series.theories, plot, self._curve, self.labeller)
        return panel

    def _curve(self, text: str, fields: Fields, at: Position, style: LineStyle) -> Curve:
        curve = read_curve(text, fields, at, style, self.plot, self._categories)
        operands = self.series.formulas.get(text)
        return with_path(curve, operands, self.plot) if operands else curve

    def _axis_label(self, name: str, own: str | None) -> str:
        return self.labeller.name(name) if own is None else mathtext_or_literal(own)

    def _ylabel(self, ys: list[str]) -> str:
        plot, name = self.plot, self.labeller.name
        if plot.ylabel is not None:
            return mathtext_or_literal(plot.ylabel)
        if plot.kind == "histogram":
            return "count"
        if plot.show == "best":
            return f"best {name(str(plot.best))}"
        names = ", ".join(map(name, [y for y in ys if y not in self._guides] or ys))
        if plot.show == "mean":
            return names
        along = f" in {name(plot.along)}" if plot.along else ""
        return f"{plot.show.replace('_', ' ')} of {names}{along}"

    def _style(self, text: str, ys: list[str], at: Position, shade: int) -> LineStyle:
        """Numbers take colours along a ramp, and text takes them from the palette."""
        exact = any(theory.exact and theory.target == text for theory in self.series.theories)
        forms: dict[str, Form] = {"scatter": "dots", "histogram": "bars"}
        form = forms.get(self.plot.kind, "points" if exact else "line")
        style = LineStyle("guide") if text in self._guides else LineStyle("data", form=form)
        if "hue" in self.placement.dims:
            name, shades = self.placement.names["hue"], len(self._hues)
            along = None
            if NEAR in at or is_numeric(self.scope.parameter(name)) or shades > MAX_LEGEND_ENTRIES:
                along = self._ramp[shade]
            elif len(known := self._study_labels(name)) <= PALETTE_SIZE:
                shade = known.index(self._value(name, at))
            bold = NEAR in at and bool(pick(self.series.curves[text]["is_best"], at))
            marker = None
            if form != "line" and len(ys) > 1:
                marker = ys.index(text)
            elif form != "line" or shades <= MAX_LEGEND_ENTRIES:
                marker = shade + shade // PALETTE_SIZE
            thin = not bold and (NEAR in at or shades > PALETTE_SIZE)
            style = replace(style, colour=shade, ramp=along, dash=ys.index(text), marker=marker)
            style = replace(style, bold=bold, thin=thin)
        else:
            target = self.plot.scale_to.get(text, text)
            peers = [y for y in ys if self.plot.scale_to.get(y) == target]
            dash = 1 + self._guides.index(text) if text in self._guides else 0
            # One bound shares its target's colour; several need their own.
            colour = self._ys.index(target if len(peers) == 1 else text)
            style = replace(style, colour=colour, marker=colour, dash=dash)
        # The first dashes are the references'.
        shapes = sum(not theory.exact for theory in self.series.theories)
        return replace(style, dash=style.dash and style.dash + shapes)

    def _study_labels(self, name: str) -> list[Any]:
        """All of a parameter's labels, so that each keeps its colour from figure to figure."""
        scope = self.study if name in self.study.parameters else self.scope
        return list(dict.fromkeys(scope.parameter(name).values.ravel().tolist()))

    def _legend_entries(self, curve: Curve, ys: list[str]) -> dict[LineStyle, LegendEntry]:
        fields, best = self.series.curves[curve.name], self.placement.roles.best
        at, style = curve.at, curve.style
        name = self.labeller.name(curve.name) + (", scaled" * (curve.name in self.plot.scale_to))
        hue = self._setting(self.placement.names["hue"], at) if "hue" in self.placement.dims else ""
        slope = fitted_slope(fields, at) if style.kind == "data" else ""
        if hue and len(ys) > 1 and not slope:
            marker = None if style.form == "line" else style.marker
            form: Form = "dots" if style.form == "dots" else "line"
            of_y = LineStyle(style.kind, dash=style.dash, marker=marker, form=form)
            hue_marker = style.marker if marker is None else None
            of_hue = replace(style, dash=0, form="line", marker=hue_marker)
            entries = {of_hue: LegendEntry(hue)} if style.kind == "data" else {}
            return entries | {of_y: LegendEntry(name)}
        tuning = ""
        if best and NEAR not in at and (slope or len(self._hues) == 1) and curve.name == ys[0]:
            label = np.asarray(pick(fields[f"best_{best}"], at))
            if not label.ndim and curve.name == self._ys[0]:
                tuning = self.labeller.setting(best, label.tolist())
        name = ", ".join(filter(None, [name * (len(ys) > 1), hue]))
        if not name and style.form == "points":
            name = "measured"
        return {style: LegendEntry(name, tuning, slope)}

    def _marks(self, text: str, panel: Panel) -> list[VerticalMark]:
        """One mark if it is the same for every hue; else one in each colour."""
        if self._categories:
            raise InputError(f"`marks` needs an x of numbers, and {self.plot.x} is text.")
        values, found = formula_values(self.scope, text), {}
        for curve in panel.curves:
            here = np.unique(pick(values, curve.at))
            if here.size > 1:
                dim = next(dim for dim in values.dims if dim not in curve.at)
                raise InputError(f"Its mark {text} changes with {dim}, so it has no one place.")
            found[float(here[0])] = LineStyle("mark", curve.style.colour, curve.style.ramp)
        if len(found) > 1 and self.plot.kind == "heatmap":
            raise InputError(f"Its mark {text} changes from row to row, so it has no one place.")
        named = text in self.labeller.names or Formula(text).names
        label = self.labeller.name(text) if named else ""
        return [
            VerticalMark(x, label, style if len(found) > 1 else LineStyle("mark"))
            for x, style in found.items()
        ]
