"""Legends. What all panels share goes under the figure; a panel's own numbers go with it."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from matplotlib.transforms import offset_copy

from orchestrator.analysis.resampling import Array
from orchestrator.reporting.figures.charts import Chart, Hues, LegendEntry, LineStyle
from orchestrator.reporting.figures.drawing.curves import line_properties
from orchestrator.reporting.labels import wrapped

Entries = dict[LineStyle, LegendEntry]

HANDLE_INCHES = 0.5
MIN_SHRINK = 0.75  # a legend is wrapped rather than set smaller than this

FLAGS = {
    LineStyle("missing"): LegendEntry("some replicates missing"),
    LineStyle("inaccurate"): LegendEntry("numbers inaccurate"),
}
CORNERS = ("lower left", "upper right", "lower right", "upper left")
CLEARANCE = 0.04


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
        varying = {style for each in own for style in each if each[style] != union[style]}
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
    merged: dict[Hashable, tuple[LineStyle, LegendEntry]] = {}
    for style, entry in entries.items():
        key = (entry, style.colour, style.ramp) if entry.name else style
        if key in merged:
            first = merged[key][0]
            marker = first.marker if first.marker == style.marker else None
            style = replace(first, dash=0, form="line", marker=marker, bold=False)
        merged[key] = style, entry
    return {style: entry for style, entry in merged.values() if entry.text()}


def fit_inside(group: list[Axes], entries: Mapping[Axes, Entries], most: float) -> bool:
    """Put legends in the panels' corners, lengthening their y axis by `most` at most."""
    # Room made at one end of a shared axis takes some from the other.
    for _ in range(3):
        ranges = [group[0].get_ylim()]
        for ax in filter(entries.get, group):
            corner, growth = _legend_inside(ax, entries[ax])
            if growth > most:
                return False
            ranges += [_lengthened(ax, corner, growth)] * (growth > 0.01)
        for ax in group:
            ax.set_ylim(min(low for low, _ in ranges), max(high for _, high in ranges))
        if len(ranges) == 1 or len(group) == 1:
            break
    return True


def _legend_inside(ax: Axes, entries: Entries) -> tuple[str, float]:
    """Put a legend in a corner. Return it, and the share by which the y axis must grow.

    Where there is little room the legend is smaller, and drops the word "slope".
    """
    small: dict[str, Any] = {"fontsize": 0.875 * _points("legend.fontsize"), "borderpad": 0.1}
    small |= {"handlelength": 1.5, "handletextpad": 0.35, "labelspacing": 0.1}
    forms = [("", small)]
    if len(entries) > 3:
        forms.append(("", small | {"ncols": 2, "columnspacing": 0.6}))
    elif ax.bbox.width >= 2.2 * ax.figure.dpi:
        forms.insert(0, ("slope ", {"handlelength": 1.8}))
    tried = []
    for word, options in forms:
        labels = [entry.text(word) for entry in entries.values()]
        corner, growth = _best_corner(ax, ax.legend(_handles(entries), labels, loc=1, **options))
        tried.append((growth, corner, labels, options))
        if growth < 0.15:
            break
    growth, corner, labels, options = min(tried, key=lambda form: form[0])
    options["loc"] = corner
    ax.legend(_handles(entries), labels, **options).set_in_layout(False)
    return corner, growth


def legend_below(ax: Axes, entries: Entries, width: float) -> float:
    """Put a legend under a panel of this width, and return its height. Both are in inches.

    It has two columns if those fit, and is set smaller if one does not.
    """
    figure: Any = ax.figure
    room = width - 0.3
    under = offset_copy(ax.transAxes, figure, y=-2.9 * mpl.rcParams["font.size"], units="points")
    options: dict[str, Any] = {"bbox_to_anchor": (0.5, 0), "bbox_transform": under}
    labels = _labels(entries, room / MIN_SHRINK)
    if len(entries) > 4 and all(entry.slope for entry in entries.values()):
        labels = _labels(entries, room / MIN_SHRINK, word="")
        options |= {"title": "log-log slopes", "handlelength": 1.5, "columnspacing": 0.7}
    draw = partial(ax.legend, _handles(entries), labels, loc="upper center", **options)
    size = _points("legend.fontsize")
    for columns in (2, 1) if len(entries) > 4 else (1,):
        legend = draw(ncols=columns, title_fontsize=size)
        shrink = room * figure.dpi / legend.get_window_extent().width
        if shrink >= 0.88:
            break
    if shrink < 1:
        size *= max(shrink, 0.6)
        legend = draw(ncols=columns, fontsize=size, title_fontsize=size)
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


def letters_within(inches: float, font: str) -> int:
    """About how many letters of a font fit."""
    return round(72 * inches / (0.45 * _points(font)))


def _points(font: Any) -> float:
    """The size that an option of the style gives a font."""
    return FontProperties(size=mpl.rcParams[font]).get_size()


def _labels(entries: Entries, inches: float, word: str = "slope ") -> list[str]:
    """The entries' text, in lines that fit a legend of this width."""
    letters = letters_within(inches - HANDLE_INCHES, "legend.fontsize")
    return [wrapped(entry.text(word), letters) for entry in entries.values()]


def _rank(style: LineStyle) -> tuple[bool, bool, int]:
    return style.colour is None, style.kind != "data", style.colour or 0


def _handles(entries: Entries) -> list[Line2D]:
    return [Line2D([], [], **line_properties(style)) for style in entries]


def _best_corner(ax: Axes, legend: Legend) -> tuple[str, float]:
    """The corner that needs the y axis lengthened least, and by what share of its length."""
    box = legend.get_window_extent()
    width, height = box.width / ax.bbox.width + CLEARANCE, box.height / ax.bbox.height + CLEARANCE
    if width > 1 + CLEARANCE or height > 0.9:
        return CORNERS[0], np.inf
    x, y = _ink(ax).T
    growths = {}
    for corner in CORNERS:
        beside = x <= width if "left" in corner else x >= 1 - width
        free = (y[beside] if "lower" in corner else 1 - y[beside]).min(initial=1)
        growths[corner] = max(0.0, (height - free) / (1 - height))
        if "upper" in corner and any(isinstance(text, Annotation) for text in ax.texts):
            growths[corner] = np.inf  # the marks' labels are there
        if "lower" in corner and ax.patches:  # a histogram stands on its axis
            growths[corner] = np.inf
    corner = min(growths, key=lambda name: growths[name])
    return corner, float(growths[corner])


def _lengthened(ax: Axes, corner: str, growth: float) -> tuple[float, float]:
    ends = [(0, -growth), (0, 1)] if "lower" in corner else [(0, 0), (0, 1 + growth)]
    low, high = (ax.transAxes - ax.transData).transform(ends)[:, 1]
    return low, high


def _ink(ax: Axes) -> Array:
    """Points along all that is drawn, as shares of the panel's width and height."""
    to_shares = ax.transData - ax.transAxes
    lines = [line for line in ax.lines if line.get_transform() is ax.transData]
    traces = [(np.asarray(line.get_xydata()), line.get_linestyle() != "None") for line in lines]
    traces += [(np.asarray(patch.get_path().vertices), True) for patch in ax.patches]
    found = [np.empty((0, 2))]
    for points, joined in traces:
        found.append(shares := to_shares.transform(points))
        if joined:
            found.append(np.linspace(shares[:-1], shares[1:], 12).reshape(-1, 2))
    ink: Array = np.concatenate(found)
    return ink[((ink >= -1e-9) & (ink <= 1 + 1e-9)).all(axis=1)]
