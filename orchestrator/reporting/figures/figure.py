"""From a `figures` entry to figures, each with its caption and its data."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from orchestrator.analysis import caveats
from orchestrator.analysis.scope import Scope
from orchestrator.errors import InputError
from orchestrator.reporting.figures.captions import caption, figure_notes
from orchestrator.reporting.figures.charts import Chart
from orchestrator.reporting.figures.panels import ChartBuilder
from orchestrator.reporting.figures.placement import place
from orchestrator.reporting.figures.samples import histogram_series, scatter_series
from orchestrator.reporting.figures.series import compute_series
from orchestrator.reporting.labels import Labeller
from orchestrator.spec.plots import Plot
from orchestrator.spec.reports import Rate

if TYPE_CHECKING:
    import matplotlib.figure


@dataclass(frozen=True)
class Figure:
    """One figure of a report. Nothing is drawn until a picture is asked for.

    Attributes
    ----------
    name, caption : str
        As on the page.
    notes : tuple of str
        What qualifies it, such as missing cells.
    data : pandas.DataFrame
        One row for each point.
    png, pdf : bytes
        The picture's files.
    """

    name: str
    caption: str
    notes: tuple[str, ...]
    data: pd.DataFrame = field(repr=False)
    _chart: Chart = field(repr=False)
    _style: Mapping[str, Any] = field(repr=False)

    def draw(self) -> "matplotlib.figure.Figure":
        """A new matplotlib figure, to adjust and save."""
        from orchestrator.reporting.figures.drawing.canvas import draw_chart

        return draw_chart(self._chart, self._style)

    @cached_property
    def png(self) -> bytes:
        return self._render("png", {"Software": None})

    @cached_property
    def pdf(self) -> bytes:
        return self._render("pdf", {"CreationDate": None})

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.png, {"width": self.width}

    @property
    def width(self) -> int:
        """In CSS pixels, at which the figure's text is as large as a page's."""
        return round(140 * self._drawn.get_figwidth())

    @cached_property
    def _stacked(self) -> "Figure | None":
        """With its panels in one column, for a phone. None if they are in one already."""
        chart = self._chart
        return replace(self, _chart=replace(chart, stacked=True)) if chart.shape[1] > 1 else None

    @cached_property
    def _drawn(self) -> "matplotlib.figure.Figure":
        from orchestrator.reporting.figures.drawing.canvas import draw_chart

        return draw_chart(self._chart, self._style, final=True)

    def _render(self, kind: str, metadata: dict[str, Any]) -> bytes:
        file = io.BytesIO()
        self._drawn.savefig(file, format=kind, metadata=metadata)
        return file.getvalue()


def make_figures(
    scope: Scope,
    plot: Plot,
    rates: Sequence[Rate],
    labeller: Labeller,
    style: Mapping[str, Any],
    most: int,
) -> Iterator[Figure]:
    """One figure for each combination of the axes that have no place within one."""
    title, study = figure_name(plot), scope
    plot = plot.as_rows() if plot.kind == "heatmap" else plot
    scope = scope.narrow(plot)
    own = [str(dim) for dim in scope.marks.dims if dim in study.arrays.dims]
    placement = place(scope, plot, [dim for dim in own if dim not in study.marks.dims])
    if sampled := {"histogram": histogram_series, "scatter": scatter_series}.get(plot.kind):
        series = sampled(scope, plot, placement)
    else:
        series = compute_series(scope, plot, placement, rates if plot.kind == "curves" else [])
    labeller = labeller.numbering([*plot.y, plot.x, *plot.reference, *plot.marks])
    builder = ChartBuilder(study, scope, plot, placement, series, labeller, style)
    pages = scope.marks.isel({dim: 0 for dim in scope.marks.dims if dim not in placement.pages})
    charts = ((page, builder.chart(page)) for page in caveats.combinations(pages))
    drawn = ((page, chart) for page, chart in charts if any(c.is_drawn for c in chart.curves))
    count = 0
    for page, chart in islice(drawn, most):
        at = caveats.labels_at(scope.marks, page)
        apart = [f"{dim}={caveats.format_label(at[dim])}" for dim in at if pages.sizes[dim] > 1]
        name, count = " ".join([title, *apart]), count + 1
        data = _tidy(scope, chart)
        words = caption(plot, placement, series, at, data, labeller), figure_notes(chart, placement)
        yield Figure(name, *words, data, chart, style)
    if not count:
        reason = "it needs two sizes and positive means" if "slope" in plot.show else "all are NaN"
        reason += ", or not above zero on a log axis" * (plot.log != "none")
        raise InputError(f"It has no values to draw: {reason}.")
    if next(drawn, None):
        raise InputError(
            f"Only {most} of its {pages.size:,} combinations of {', '.join(placement.pages)} "
            "are drawn. Choose others with `select`."
        )


def figure_name(plot: Plot) -> str:
    if plot.kind == "histogram":
        return plot.name or f"histogram of {plot.x}"
    shown = {"mean": plot.z or plot.y[0], "best": f"best {plot.best}"}.get(plot.show, plot.show)
    return plot.name or f"{shown} against {plot.x}{f' and {plot.y[0]}' if plot.z else ''}"


def _tidy(scope: Scope, chart: Chart) -> pd.DataFrame:
    """`value` and its interval are as measured; they are drawn multiplied by `scale`."""
    frames, plot = [], chart.plot
    for curve in chart.curves:
        numbers: dict[str, Any] = {"y": curve.name, **curve.numbers, "scale": curve.scale}
        real = {dim: index for dim, index in curve.at.items() if dim in scope.marks.dims}
        keys = caveats.labels_at(scope.marks, real)
        if "hue" in numbers and plot.near:
            keys[str(plot.best)] = numbers.pop("hue")
        keys[plot.x] = numbers.pop("x")
        keys = {f"{key}_" if key in numbers else key: value for key, value in keys.items()}
        frames.append({k: np.broadcast_to(v, curve.x.shape) for k, v in (keys | numbers).items()})
    return pd.concat(map(pd.DataFrame, frames), ignore_index=True)
