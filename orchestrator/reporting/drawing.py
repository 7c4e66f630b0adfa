"""A chart on matplotlib's canvas. pyplot is never used, so no window or global state is either."""

import math
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

from orchestrator.reporting.charts import Chart, Panel
from orchestrator.reporting.curves import Curve, Pen
from orchestrator.reporting.limits import Limits, shared, x_limits, y_limits
from orchestrator.reporting.ticks import use_log_ticks

MARKERS = "os^Dv<>p"
DASHES: list[Any] = ["-", (0, (4, 1.6)), (0, (1, 1.3)), (0, (5, 1.3, 1, 1.3)), (0, (8, 2))]
FLAGS = {"missing": "some replicates missing", "inaccurate": "solver inaccurate"}
KEYS_INSIDE = 3
RAMP_END = 0.88  # viridis ends in a yellow too pale for paper


def draw_chart(chart: Chart) -> Figure:
    panels = [panel for row in chart.rows for panel in row]
    rows, columns = len(chart.rows), len(chart.rows[0])
    common = _common_keys(chart, panels)
    own = [{pen: key for pen, key in panel.keys.items() if pen not in common} for panel in panels]
    most = max(map(len, own))
    below = most > (KEYS_INSIDE if columns < 3 else 2)
    width, height = mpl.rcParams["figure.figsize"]
    width *= 0.55 if columns == 1 else max(1, columns / 4)
    height *= {1: 1.15, 2: 1.1}.get(columns, 0.92) * (0.85 if rows > 1 else 1)
    line = 1.45 * mpl.rcParams["font.size"] / 72
    height = rows * (height + below * most * line * 0.9) + 1.5 * line * bool(chart.title)

    figure = Figure((width, height), mpl.rcParams["figure.dpi"], layout="constrained")
    FigureCanvasAgg(figure)
    grid = figure.add_gridspec(rows, columns)
    for index, row in enumerate(chart.rows):
        limits = [y_limits(panel.curves, chart.plot) for panel in row]
        alike = len({panel.ylabel for panel in row}) == 1
        one_range = shared(limits, chart.plot) if alike or chart.plot.sharey else None
        for column, panel in enumerate(row):
            ax = figure.add_subplot(grid[index, column])
            _draw_panel(ax, chart, panel, one_range or limits[column])
            lowest = index == rows - 1 or column >= len(chart.rows[index + 1])
            ax.set_xlabel(chart.xlabel if lowest or below else "")
            ax.set_ylabel(panel.ylabel if column == 0 or not alike else "")
            if one_range and column:
                ax.tick_params(labelleft=False)
            if keys := own[index * columns + column]:
                _panel_legend(ax, keys, below)
    if chart.title:
        figure.suptitle(chart.title)
    if chart.colour_bar:
        _colour_bar(figure, *chart.colour_bar)
    if common:
        _figure_legend(figure, common)
    # Lay out once, and not again for each file.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    return figure


def _common_keys(chart: Chart, panels: list[Panel]) -> dict[Pen, str]:
    """The legend of the whole figure: every key, unless some differ between the panels."""
    keys = {pen: key for panel in panels for pen, key in panel.keys.items()}
    agree = all(keys[pen] == key for panel in panels for pen, key in panel.keys.items())
    if not agree or any("slope" in key for key in keys.values() if len(panels) == 1):
        keys = {}
    keys = dict(sorted(keys.items(), key=lambda item: item[0].colour is None))
    for flag in ("missing", "inaccurate"):
        if any(curve.flagged(flag).any() for curve in chart.curves if curve.pen.kind == "data"):
            keys[Pen(flag)] = FLAGS[flag]
    return keys


def _draw_panel(ax: Axes, chart: Chart, panel: Panel, ylim: Limits) -> None:
    log_x, log_y = "x" in chart.plot.log and not chart.categories, "y" in chart.plot.log
    ax.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
    xlim = (
        (-0.5, len(chart.categories) - 0.5) if chart.categories else x_limits(chart.curves, log_x)
    )
    ax.set(xlim=xlim, ylim=ylim)
    ax.set_title(panel.title, y=1)  # a stated y spares a search for the top of the axes
    for axis, log in ((ax.xaxis, log_x), (ax.yaxis, log_y)):
        if log:
            use_log_ticks(axis)
        else:
            whole = axis is ax.xaxis and all(curve.x.dtype.kind == "i" for curve in chart.curves)
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=whole))
    data = [curve for curve in panel.curves if curve.pen.kind == "data"]
    if chart.categories:
        slant: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
        crowded = sum(map(len, chart.categories)) * len(chart.rows[0]) > 45
        ax.set_xticks(range(len(chart.categories)), chart.categories, **(slant if crowded else {}))
    for index, curve in enumerate(panel.curves):
        shift = 0.5 * ((index + 0.5) / len(data) - 0.5) if curve.pen.kind == "data" else 0
        _draw_curve(ax, curve, ylim, shift if chart.categories else None, len(data))
    if not any(curve.is_drawn for curve in panel.curves):
        ax.text(0.5, 0.5, "no values", ha="center", color="0.4", transform=ax.transAxes)


def _draw_curve(ax: Axes, curve: Curve, ylim: Limits, shift: float | None, peers: int) -> None:
    """`shift` sets a category's point beside its neighbours'; such points are never joined."""
    look, x = _look(curve.pen), curve.x + (shift or 0)
    low, high = np.clip([curve.low, curve.high], *ylim)
    if shift is not None or np.isfinite(curve.y).sum() == 1:
        look |= {"linestyle": "none", "marker": look.get("marker", "_")}
        ax.vlines(x, low, high, color=look["color"], linewidth=0.9)
    elif np.isfinite(low).any() and (peers <= 6 or curve.pen.bold or curve.pen.ramp is None):
        ax.fill_between(x, low, high, color=look["color"], alpha=0.17, linewidth=0)
    ax.plot(x, curve.y, markevery=math.ceil(len(x) / 25) or None, **look)
    for flag in ("missing", "inaccurate") if curve.pen.kind == "data" else ():
        if (flagged := curve.flagged(flag)).any():
            own = {"color": look["color"], "marker": look.get("marker", "o")}
            mark = _look(Pen(flag)) | (own if flag == "missing" else {})
            ax.plot(x[flagged], curve.y[flagged], **mark)


def _look(pen: Pen) -> dict[str, Any]:
    size, width = mpl.rcParams["lines.markersize"], mpl.rcParams["lines.linewidth"]
    colour: Any = mpl.rcParams["text.color"]
    if pen.kind == "missing":
        hollow = {"marker": "o", "markerfacecolor": "white", "markersize": 1.1 * size}
        return {"color": colour, "linestyle": "none", "zorder": 4} | hollow
    if pen.kind == "inaccurate":
        cross = {"marker": "x", "markersize": 1.6 * size}
        return {"color": colour, "linestyle": "none", "zorder": 5} | cross
    if pen.ramp is not None:
        colour = mpl.colormaps[mpl.rcParams["image.cmap"]](RAMP_END * pen.ramp)
    elif pen.colour is not None:
        colour = f"C{pen.colour}"
    if pen.kind == "theory":
        return {"color": colour, "linestyle": DASHES[1], "linewidth": 0.85 * width, "zorder": 3.5}
    look = {"color": colour, "linestyle": DASHES[pen.dash % len(DASHES)], "zorder": 2 + pen.bold}
    if pen.ramp is not None and not pen.bold:
        size, width = 0.7 * size, 0.65 * width
    if pen.kind == "data" and pen.marked:
        look |= {"marker": MARKERS[(pen.colour or 0) % len(MARKERS)], "markersize": size}
    return look | {"linewidth": width * (1.4 if pen.bold else 1)}


def _handles(keys: dict[Pen, str]) -> tuple[list[Line2D], list[str]]:
    return [Line2D([], [], **_look(pen)) for pen in keys], list(keys.values())


def _panel_legend(ax: Axes, keys: dict[Pen, str], below: bool) -> None:
    if not below:
        ax.legend(*_handles(keys), loc="best").set_in_layout(False)
        return
    figure: Any = ax.figure
    under = offset_copy(ax.transAxes, figure, y=-3 * mpl.rcParams["font.size"], units="points")
    ax.legend(*_handles(keys), loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=under)


def _figure_legend(figure: Figure, keys: dict[Pen, str]) -> None:
    """In as few rows as fit, with the figure made taller by as much."""
    for rows in range(1, len(keys) + 1):
        columns = math.ceil(len(keys) / rows)
        legend = figure.legend(*_handles(keys), loc="outside lower center", ncols=columns)
        box = legend.get_window_extent()
        if box.width <= 0.98 * figure.bbox.width or columns == 1:
            figure.set_figheight(figure.get_figheight() + box.height / figure.dpi)
            return
        legend.remove()


def _colour_bar(figure: Figure, name: str, labels: list[str]) -> None:
    colours = mpl.colormaps[mpl.rcParams["image.cmap"]](np.linspace(0, RAMP_END, len(labels)))
    scale = ScalarMappable(Normalize(-0.5, len(labels) - 0.5), ListedColormap(colours))
    bar = figure.colorbar(scale, ax=figure.axes, label=name, aspect=30, pad=0.02)
    ticks = np.linspace(0, len(labels) - 1, 5).round().astype(int).tolist()
    bar.set_ticks(ticks, labels=[labels[tick] for tick in ticks])
