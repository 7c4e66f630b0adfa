"""Drawing heat maps. Each label gets a cell of the same size, whatever its value."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from orchestrator.analysis.axes import round_label
from orchestrator.analysis.resampling import Array
from orchestrator.reporting.figures.charts import Chart, LineStyle, Panel
from orchestrator.reporting.figures.drawing.curves import draw_marks, line_properties
from orchestrator.reporting.figures.drawing.scales import (
    RoundFormatter,
    RoundLocator,
    name_ticks,
    use_log_ticks,
)
from orchestrator.reporting.labels import number

EMPTY = "0.88"


def colour_scale(chart: Chart) -> ScalarMappable:
    """One scale for all the panels."""
    values, log = _values(chart), "y" in chart.plot.log
    low, high = chart.plot.ylim or (values.min(), values.max())
    if low == high:
        low, high = low - (0.1 * abs(low) or 1), high + (0.1 * abs(high) or 1)
    return ScalarMappable((LogNorm if log else Normalize)(low, high), mpl.rcParams["image.cmap"])


def draw_colour_bar(figure: Figure, chart: Chart, scale: ScalarMappable) -> None:
    values = _values(chart)
    beyond = int(values.min() < scale.norm.vmin) + 2 * int(values.max() > scale.norm.vmax)
    extend = ["neither", "min", "max", "both"][beyond]
    label, aspect = chart.panels[0].ylabel, 22 * chart.shape[0]
    bar = figure.colorbar(
        scale, ax=figure.axes, label=label, aspect=aspect, pad=0.02, extend=extend
    )
    if "y" in chart.plot.log:
        use_log_ticks(bar.ax.yaxis, [])


def draw_heatmap(ax: Axes, chart: Chart, panel: Panel, scale: ScalarMappable) -> None:
    assert chart.hues is not None
    xs = np.unique(np.concatenate([curve.x for curve in chart.curves]))
    xs = np.arange(len(chart.categories)) if chart.categories else xs[np.isfinite(xs)]
    ys = chart.hues.numbers
    order = np.argsort(ys, kind="stable") if ys else np.arange(len(panel.curves))[::-1]
    cells = np.full((len(order), len(xs)), np.nan)
    for row, index in enumerate(order):
        curve = panel.curves[index]
        columns, known = np.searchsorted(xs, curve.x), np.isfinite(curve.y)
        cells[row, columns[known]] = curve.y[known]
        for flag in ("missing", "inaccurate"):
            if (flagged := curve.flagged(flag)).any():
                mark = line_properties(LineStyle(flag))
                ax.plot(columns[flagged], np.full(flagged.sum(), row), **mark)
    edges = (np.arange(size + 1) - 0.5 for size in cells.shape[::-1])
    ax.pcolormesh(*edges, cells, cmap=scale.cmap, rasterized=True).set_norm(scale.norm)
    ax.set(facecolor=EMPTY, xlim=(-0.5, len(xs) - 0.5), ylim=(-0.5, len(order) - 0.5))
    ax.grid(False)
    ax.spines[:].set_visible(True)
    if chart.categories:
        name_ticks(ax, chart.categories, chart.shape[1] + 1)
    else:
        _number_ticks(ax.xaxis, xs, 7 if chart.shape[1] < 3 else 5)
    if ys:
        _number_ticks(ax.yaxis, np.sort(ys), 9)
    else:
        ax.set_yticks(range(len(order)), [chart.hues.labels[index] for index in order])
    places = _places(xs, [mark.x for mark in panel.marks])
    draw_marks(ax, list(zip(places, panel.marks, strict=True)), on_colour=True)


def _values(chart: Chart) -> Array:
    values: Array = np.concatenate([curve.y[np.isfinite(curve.y)] for curve in chart.curves])
    return values


def _is_geometric(labels: Array) -> bool:
    """Whether the labels, but for a zero, are more evenly spaced in logs than as they are."""
    positive = labels[labels > 0]
    if labels[0] < 0 or len(positive) < 3:
        return False
    steps, ratios = np.diff(positive), np.diff(np.log(positive))
    return bool(ratios.std() / ratios.mean() < steps.std() / steps.mean())


def _places(labels: Array, values: Sequence[float]) -> Any:
    """Where values fall among the cells; NaN outside them."""
    cells, at = np.arange(len(labels)), np.array(values, dtype=float)
    if _is_geometric(labels):
        cells, labels, at = cells[labels > 0], np.log(labels[labels > 0]), np.log(at.clip(1e-300))
    return np.interp(at.round(9), labels.round(9), cells, left=np.nan, right=np.nan)


def _number_ticks(axis: Axis, labels: Array, most: int) -> None:
    """The labels themselves if they are few and short, and otherwise round values among them."""
    short = all(float(f"{label:.3g}") == round_label(float(label)) for label in labels)
    if len(labels) < 3 or ((short or labels.dtype.kind == "i") and len(labels) <= most):
        rounded = [round_label(float(label)) for label in labels]
        texts = RoundFormatter().format_ticks(rounded) if labels[0] >= 0 else map(number, rounded)
        axis.set_ticks(range(len(labels)), list(texts))
        return
    if geometric := _is_geometric(labels):
        ticks = RoundLocator(most).tick_values(0.999 * labels[labels > 0][0], 1.001 * labels[-1])
        places, texts = _places(labels, ticks), RoundFormatter().format_ticks(ticks)
    else:
        locator = MaxNLocator(most - 1, steps=[1, 2, 5, 10], integer=labels.dtype.kind == "i")
        ticks = locator.tick_values(labels[0], labels[-1])
        places, texts = _places(labels, ticks), [number(round(tick, 12)) for tick in ticks]
    shown = {place: text for place, text in zip(places, texts, strict=True) if np.isfinite(place)}
    if geometric and labels[0] == 0:
        shown = {0: "0"} | {p: text for p, text in shown.items() if p > len(labels) / (2 * most)}
    axis.set_ticks(list(shown), list(shown.values()))
