"""Drawing a panel of curves, dots or bars. Curves differ in marker or dash as well as in colour."""

import math
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from orchestrator.analysis.resampling import Array
from orchestrator.reporting.figures.charts import Chart, Curve, LineStyle, Panel, VerticalMark
from orchestrator.reporting.figures.drawing.scales import (
    Limits,
    name_ticks,
    use_log_ticks,
    x_limits,
    zero_place,
)
from orchestrator.reporting.labels import wrapped

MAX_VECTOR_DOTS = 2000
MARKERS = "os^Dv<>p"
DASHES: list[Any] = ["-", (0, (4, 1.6)), (0, (1, 1.3)), (0, (5, 1.3, 1, 1.3)), (0, (8, 2))]
MARK_LETTERS = 24


def draw_panel(ax: Axes, chart: Chart, panel: Panel, ylim: Limits) -> None:
    plot = chart.plot
    log_x, log_y = "x" in plot.log and not chart.categories, "y" in plot.log
    ax.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
    # Replicates spread differently in each panel, while parameters are the same in all.
    peers = chart.curves if plot.kind == "curves" else panel.curves
    zero = zero_place(peers) if log_x and plot.kind == "curves" and not plot.xlim else None
    xlim = plot.xlim or x_limits(peers, log_x, zero)
    ax.set(xlim=(-0.5, len(chart.categories) - 0.5) if chart.categories else xlim, ylim=ylim)
    sizes = np.unique(np.concatenate([curve.x for curve in peers]))
    if log_x:
        inside = sizes[(xlim[0] <= sizes) & (sizes <= xlim[1])]
        most = 7 if chart.shape[1] < 3 else 6
        use_log_ticks(ax.xaxis, inside.tolist() if plot.kind == "curves" else [], zero, most)
    else:
        bins = 5 if np.abs(xlim).max() > 999 or chart.shape[1] > 2 else 6
        whole = bool((sizes == sizes.round()).all())
        ax.xaxis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10], integer=whole))
    if log_y:
        use_log_ticks(ax.yaxis, [])
    else:
        whole = plot.kind == "histogram"
        ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10], integer=whole))
    if chart.categories:
        name_ticks(ax, chart.categories, chart.shape[1])

    data = [curve for curve in panel.curves if curve.style.kind == "data"]
    shifts = {id(curve): 0.5 * ((i + 0.5) / len(data) - 0.5) for i, curve in enumerate(data)}
    for curve in panel.curves:
        if curve.style.form == "bars":
            _draw_bars(ax, curve, len(data))
        elif curve.style.form == "dots":
            dots = line_properties(curve.style)
            dots["alpha"] = 0.8 if len(curve.x) < 200 else 0.4
            ax.plot(curve.x, curve.y, rasterized=len(curve.x) > MAX_VECTOR_DOTS, **dots)
        elif chart.categories:
            own = [c for c in data if (c.at, c.style.colour) == (curve.at, curve.style.colour)]
            shift = shifts.get(id(curve), shifts[id(own[0])] if own else 0)
            _draw_curve(ax, curve, curve.x + shift, np.ones(len(curve.x), bool), len(data))
        else:
            apart = (curve.x == 0) & log_x
            x = np.where(apart, zero or np.nan, curve.x)
            _draw_curve(ax, curve, x, apart | (np.isfinite(curve.y).sum() == 1), len(data))
    draw_marks(ax, [(zero if mark.x == 0 and zero else mark.x, mark) for mark in panel.marks])
    if not any(curve.is_drawn for curve in panel.curves):
        ax.text(0.5, 0.5, "no values", ha="center", color="0.4", transform=ax.transAxes)


def _draw_curve(ax: Axes, curve: Curve, x: Array, apart: Array, peers: int) -> None:
    """No line or band reaches the points that stand `apart`."""
    style, line = curve.style, line_properties(curve.style)
    bottom, top = ax.get_ylim()
    # Far enough to stay outside if the axis grows, and positive on a log axis.
    reach = (bottom * 1e-9, top * 1e9) if ax.get_yscale() == "log" else (-1e100, 1e100)
    low, high = np.clip([curve.low, curve.high], *reach)
    barred = apart | (style.form == "points")
    if np.isfinite(low[barred]).any():
        ax.vlines(x[barred], low[barred], high[barred], color=line["color"], linewidth=0.8)
    if np.isfinite(low[~barred]).any() and (peers <= 6 or style.bold or style.ramp is None):
        band: dict[str, Any] = {"color": line["color"], "alpha": 0.17, "linewidth": 0}
        ax.fill_between(x[~barred], low[~barred], high[~barred], **band)
    if not apart.all():
        if style.form == "line":
            line["markevery"] = math.ceil(len(x) / 25)
        elif len(x) > 40:
            line["markersize"] *= 0.6
        along, y = x[~apart], curve.y[~apart]
        if curve.path:
            reached = (np.nanmin(along) <= curve.path[0]) & (curve.path[0] <= np.nanmax(along))
            along, y = curve.path[0][reached], curve.path[1][reached].clip(*reach)
        ax.plot(along, y, **line)
    if apart.any():
        line |= {} if "marker" in line else {"marker": "_", "markersize": 9, "markeredgewidth": 1}
        line |= {"linestyle": "none", "markevery": None}
        ax.plot(x[apart], curve.y[apart], **line)
    for flag in ("missing", "inaccurate") if style.kind == "data" else ():
        if (flagged := curve.flagged(flag)).any():
            own = {"color": line["color"], "marker": line.get("marker", "o")}
            mark = line_properties(LineStyle(flag)) | (own if flag == "missing" else {})
            ax.plot(x[flagged], curve.y[flagged], **mark)


def _draw_bars(ax: Axes, curve: Curve, peers: int) -> None:
    if not curve.is_drawn:
        return
    floor = ax.get_ylim()[0]
    heights, edges = np.fmax(curve.y, floor), [*curve.numbers["from"], curve.numbers["to"][-1]]
    bars: dict[str, Any] = {"color": line_properties(curve.style)["color"], "baseline": floor}
    ax.stairs(heights, edges, fill=True, alpha=0.45 / math.sqrt(peers), linewidth=0, **bars)
    ax.stairs(heights, edges, linewidth=0.9, **bars)


def line_properties(style: LineStyle) -> dict[str, Any]:
    size, width = mpl.rcParams["lines.markersize"], mpl.rcParams["lines.linewidth"]
    colour: Any = mpl.rcParams["text.color"]
    if style.kind == "missing":
        hollow = {"marker": "o", "markerfacecolor": "white", "markersize": 1.1 * size}
        return {"color": colour, "linestyle": "none", "zorder": 4} | hollow
    if style.kind == "inaccurate":
        cross = {"marker": "x", "markersize": 1.6 * size}
        return {"color": colour, "linestyle": "none", "zorder": 5} | cross
    if style.ramp is not None:
        colour = style.ramp
    elif style.colour is not None:
        colour = f"C{style.colour}"
    if style.kind == "mark":
        grey = "0.35" if style.colour is None else colour
        return {"color": grey, "linestyle": DASHES[2], "linewidth": 0.7 * width, "zorder": 1.8}
    line = {"color": colour, "linestyle": DASHES[style.dash % len(DASHES)]}
    if style.kind == "theory":  # a solid line runs under its points
        return line | {"linewidth": 0.85 * width, "zorder": 3.5 if style.dash else 1.9}
    if style.thin:
        size, width = 0.7 * size, 0.65 * width
    if style.kind == "data" and style.marker is not None and style.form != "bars":
        line |= {"marker": MARKERS[style.marker % len(MARKERS)], "markersize": size}
    if style.form in ("points", "dots"):
        line["linestyle"] = "none"
    if style.form == "dots":
        line |= {"markersize": 0.85 * size, "markeredgewidth": 0}
    return line | {"linewidth": width * (1.4 if style.bold else 1), "zorder": 2 + style.bold}


def draw_marks(ax: Axes, marks: list[tuple[float, VerticalMark]], on_colour: bool = False) -> None:
    """Draw each mark at its place, if the axis reaches it. A label is written once."""
    (low, high), written = ax.get_xlim(), {""}
    for x, mark in sorted(marks, key=lambda pair: -pair[0]):
        if not low <= x <= high:
            continue
        line = line_properties(mark.style)
        line |= {"color": "white"} if on_colour else {}
        ax.axvline(x, **line)
        if mark.label not in written:
            written.add(mark.label)
            right = (ax.transData - ax.transAxes).transform((x, ax.get_ylim()[1]))[0] < 0.8
            ax.annotate(
                wrapped(mark.label, MARK_LETTERS),
                (x, 1),
                (3 if right else -3, -3 - 11 * (len(written) - 2)),  # each under the last
                xycoords=ax.get_xaxis_transform(),
                textcoords="offset points",
                ha="left" if right else "right",
                va="top",
                color="0.25",
                bbox={"facecolor": "white", "linewidth": 0, "pad": 1} if on_colour else None,
                fontsize=mpl.rcParams["legend.fontsize"],
            ).set_in_layout(False)
