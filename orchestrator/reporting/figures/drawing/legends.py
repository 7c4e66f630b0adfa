"""Legends. What all panels share goes under the figure; a panel's own numbers go with it."""

import math
from dataclasses import replace
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from orchestrator.reporting.figures.charts import Chart, Hues
from orchestrator.reporting.figures.curves import LegendEntry, LineStyle
from orchestrator.reporting.figures.drawing.corners import best_corner
from orchestrator.reporting.figures.drawing.lines import line_properties
from orchestrator.reporting.labels import wrapped

Entries = dict[LineStyle, LegendEntry]

HANDLE_INCHES = 0.5
MIN_SHRINK = 0.75  # a legend is wrapped rather than set smaller than this

FLAGS = {
    LineStyle("missing"): LegendEntry("some replicates missing"),
    LineStyle("inaccurate"): LegendEntry("numbers inaccurate"),
}


def split_entries(chart: Chart) -> tuple[Entries, list[Entries]]:
    """The legend entries of the whole figure, and those of each panel."""
    own = [
        {style: entry for style, entry in panel.entries.items() if entry.text()}
        for panel in chart.panels
    ]
    union = {style: entry for entries in own for style, entry in entries.items()}
    pairs = [(union[style], entry) for entries in own for style, entry in entries.items()]
    common: Entries = {}
    colours = {
        (entry, style.colour, style.ramp) for style, entry in union.items() if style.kind == "data"
    }
    if len(colours) > len({entry for entry, _, _ in colours}):
        pass  # the same words have another colour in another panel
    elif all(a == b for a, b in pairs) and (len(own) > 1 or not any(a.slope for a, _ in pairs)):
        common, own = union, [{} for _ in own]
    elif len(own) > 1 and len(union) > 2 and all(a.name == b.name != "" for a, b in pairs):
        varying = {
            style for entries in own for style, entry in entries.items() if entry != union[style]
        }
        common = {
            style: LegendEntry(entry.name) if style in varying else entry
            for style, entry in union.items()
        }
        own = [
            {style: replace(entry, name="") for style, entry in entries.items() if style in varying}
            for entries in own
        ]
    common = {style: common[style] for style in sorted(common, key=_rank)}
    data = [curve for curve in chart.curves if curve.style.kind == "data"]
    data = [curve for curve in data if curve.style.form in ("line", "points")]
    flags = {
        style: entry
        for style, entry in FLAGS.items()
        if any(c.flagged(style.kind).any() for c in data)
    }
    return _merged(common) | flags, [*map(_merged, own)]


def _merged(entries: Entries) -> Entries:
    """Curves of one colour and one name, which differ in their dashes or markers, share a line."""
    merged: dict[Any, tuple[LineStyle, LegendEntry]] = {}
    for style, entry in entries.items():
        key = (entry, style.colour, style.ramp) if entry.name else style
        if key in merged:
            first = merged[key][0]
            marker = first.marker if first.marker == style.marker else None
            style = replace(first, dash=0, form="line", marker=marker, bold=False)
        merged[key] = style, entry
    return {style: entry for style, entry in merged.values() if entry.text()}


def legend_inside(ax: Axes, entries: Entries) -> tuple[str, float]:
    """Put a legend in a corner. Return it, and the share by which the y axis must grow.

    Where there is little room the legend is smaller, and drops the word "slope".
    """
    size = FontProperties(size=mpl.rcParams["legend.fontsize"]).get_size()
    tight = {"handlelength": 1.5, "handletextpad": 0.35, "labelspacing": 0.1, "borderpad": 0.1}
    forms: list[tuple[str, dict[str, Any]]] = [("slope ", {"handlelength": 1.8})]
    forms += [("", tight | {"fontsize": 0.875 * size, "ncols": 1})]
    forms += [("", forms[-1][1] | {"ncols": 2, "columnspacing": 0.6})] * (len(entries) > 3)
    if len(entries) > 3 or ax.bbox.width < 2.2 * ax.figure.dpi:
        del forms[0]
    tried = []
    for word, options in forms:
        labels = [entry.text(word) for entry in entries.values()]
        corner, growth = best_corner(ax, ax.legend(_handles(entries), labels, loc=1, **options))
        tried.append((growth, corner, labels, options))
        if growth < 0.15:
            break
    growth, corner, labels, options = min(tried, key=lambda form: form[0])
    options["loc"] = corner
    ax.legend(_handles(entries), labels, **options).set_in_layout(False)
    return corner, growth


def legend_below(ax: Axes, entries: Entries, room: float) -> float:
    """Put a legend under a panel that is `room` inches wide, and return its height in inches."""
    figure: Any = ax.figure
    under = offset_copy(ax.transAxes, figure, y=-2.9 * mpl.rcParams["font.size"], units="points")
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": under}
    legend = _legend_within(ax, entries, room - 0.3, **place)
    return float(legend.get_window_extent().height / figure.dpi)


def figure_legend(figure: Figure, entries: Entries) -> float:
    """Put a legend under the figure, in as few rows as fit, and return its height in inches."""
    labels = _labels(entries, figure.get_figwidth())
    for rows in range(1, len(entries) + 1):
        columns = math.ceil(len(entries) / rows)
        legend = figure.legend(_handles(entries), labels, loc="outside lower center", ncols=columns)
        if (box := legend.get_window_extent()).width <= 0.98 * figure.bbox.width or columns == 1:
            break
        legend.remove()
    return box.height / figure.dpi


def colour_bar(figure: Figure, hues: Hues) -> None:
    labels, colours = hues.labels, ListedColormap(hues.colours)
    scale = ScalarMappable(Normalize(-0.5, len(labels) - 0.5), colours)
    bar = figure.colorbar(scale, ax=figure.axes, label=hues.name, aspect=30, pad=0.02)
    ticks = np.linspace(0, len(labels) - 1, 5).round().astype(int).tolist()
    bar.set_ticks(ticks, labels=[labels[tick] for tick in ticks])


def letters_within(inches: float, font: Any) -> int:
    """About how many letters of a font fit."""
    return round(72 * inches / (0.45 * FontProperties(size=mpl.rcParams[font]).get_size()))


def _legend_within(ax: Axes, entries: Entries, room: float, **options: Any) -> Any:
    """A legend no wider than `room`: in two columns if those fit, and smaller if one does not."""
    labels = _labels(entries, room / MIN_SHRINK)
    if len(entries) > 4 and all(entry.slope for entry in entries.values()):
        labels = _labels(entries, room / MIN_SHRINK, word="")
        options |= {"title": "log-log slopes", "handlelength": 1.5, "columnspacing": 0.7}
    size = FontProperties(size=mpl.rcParams["legend.fontsize"]).get_size()
    for columns in (2, 1) if len(entries) > 4 else (1,):
        legend = ax.legend(_handles(entries), labels, ncols=columns, title_fontsize=size, **options)
        shrink = room * ax.figure.dpi / legend.get_window_extent().width
        if shrink >= 0.88:
            break
    if shrink < 1:
        size *= max(shrink, 0.6)
        options |= {"fontsize": size, "title_fontsize": size}
        legend = ax.legend(_handles(entries), labels, ncols=columns, **options)
    return legend


def _labels(entries: Entries, inches: float, word: str = "slope ") -> list[str]:
    """The entries' text, in lines that fit a legend of this width."""
    letters = letters_within(inches - HANDLE_INCHES, "legend.fontsize")
    return [wrapped(entry.text(word), letters) for entry in entries.values()]


def _rank(style: LineStyle) -> tuple[bool, bool, int]:
    return style.colour is None, style.kind != "data", style.colour or 0


def _handles(entries: Entries) -> list[Line2D]:
    return [Line2D([], [], **line_properties(style)) for style in entries]
