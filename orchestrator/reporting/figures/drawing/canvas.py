"""Drawing a chart on a matplotlib figure, without pyplot and its windows and global state."""

from collections.abc import Mapping
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from orchestrator.reporting.figures.charts import Chart
from orchestrator.reporting.figures.drawing import heatmaps, legends
from orchestrator.reporting.figures.drawing.curves import draw_panel
from orchestrator.reporting.figures.drawing.legends import letters_within
from orchestrator.reporting.figures.drawing.scales import shared, y_limits
from orchestrator.reporting.figures.drawing.styles import styled
from orchestrator.reporting.labels import wrapped

MAX_GROWTH = 0.75
"""How much longer a y axis may become, to clear a corner for a legend."""


class StyledFigure(Figure):
    """A figure that applies its style while it is saved, which is when fonts are chosen."""

    style: Mapping[str, Any]

    def savefig(self, *args: Any, **options: Any) -> None:
        with styled(self.style):
            super().savefig(*args, **options)


def draw_chart(chart: Chart, style: Mapping[str, Any], final: bool = False) -> Figure:
    """Draw a chart. A `final` figure is laid out once, and not again for each file."""
    with styled(style):
        figure = _draw_chart(chart, inside=True) or _draw_chart(chart, inside=False)
        assert figure is not None
        figure.style = style
        if final and (engine := figure.get_layout_engine()):
            engine.execute(figure)
            figure.set_layout_engine(None)
    return figure


def _draw_chart(chart: Chart, inside: bool) -> StyledFigure | None:
    """With each panel's legend `inside` it, or else below it. None if they do not fit inside."""
    rows, columns = chart.shape
    common, own = legends.split_entries(chart)
    width, height = mpl.rcParams["figure.figsize"]
    width *= 0.5 if columns == 1 else max(1, columns / 4)
    height *= rows * (1.05 if columns <= 2 else 0.88) * (0.85 if rows > 1 else 1)
    dpi = mpl.rcParams["savefig.dpi"]
    figure = StyledFigure((width, height), None if dpi == "figure" else dpi, layout="constrained")
    FigureCanvasAgg(figure)
    groups = _draw_panels(figure, chart, label_every_x=not inside)
    entries = dict(zip(figure.axes, own, strict=False))
    if not inside:
        for start in range(0, len(own), columns):
            row = [ax for ax in figure.axes[start : start + columns] if entries.get(ax)]
            below = [legends.legend_below(ax, entries[ax], width / columns) for ax in row]
            height += max(below, default=0)
    if chart.title:
        title = figure.suptitle(wrapped(chart.title, letters_within(width, "figure.titlesize")))
        height += title.get_window_extent().height / figure.dpi
    if chart.hues and chart.plot.kind != "heatmap":
        legends.colour_bar(figure, chart.hues)
    if common:
        height += legends.figure_legend(figure, common)
    figure.set_figheight(height)
    if inside and any(own) and (engine := figure.get_layout_engine()):
        engine.execute(figure)
        most = 0 if chart.plot.ylim else MAX_GROWTH
        if not all(legends.fit_inside(group, entries, most) for group in groups):
            return None
    return figure


def _draw_panels(figure: Figure, chart: Chart, label_every_x: bool) -> list[list[Axes]]:
    """Draw the panels, and return them in groups that share a y axis."""
    (rows, columns), plot, stacked = chart.shape, chart.plot, chart.stacked
    across = letters_within(figure.get_figwidth() / columns - 0.3, "axes.titlesize")
    up = letters_within(figure.get_figheight() / rows - 0.4, "axes.labelsize")
    scale = heatmaps.colour_scale(chart) if plot.kind == "heatmap" else None
    grid, groups = figure.add_gridspec(rows, columns), []
    for index, row in enumerate(chart.rows):
        limits = [y_limits(panel.curves, plot) for panel in row]
        alike = len({panel.ylabel for panel in row}) == 1
        one_range = shared(limits, plot) if alike or plot.sharey else None
        first = len(figure.axes) if stacked else index * columns
        axes = [figure.add_subplot(grid[first + column]) for column in range(len(row))]
        groups += [axes] if one_range else [[ax] for ax in axes]
        for column, (ax, panel) in enumerate(zip(axes, row, strict=True)):
            ylabel = panel.ylabel
            if scale and chart.hues:
                heatmaps.draw_heatmap(ax, chart, panel, scale)
                ylabel = chart.hues.name
            else:
                draw_panel(ax, chart, panel, one_range or limits[column])
            if stacked or not index or panel.title != chart.rows[0][column].title:
                ax.set_title(wrapped(panel.title, across))
            lowest = stacked or index == rows - 1 or column >= len(chart.rows[index + 1])
            ax.set_xlabel(wrapped(chart.xlabel, across) if lowest or label_every_x else "")
            ax.set_ylabel(wrapped(ylabel, up) if stacked or column == 0 or not alike else "")
            if (one_range or scale) and column and not stacked:
                ax.tick_params(labelleft=False)
    if scale:
        heatmaps.draw_colour_bar(figure, chart, scale)
    return groups
