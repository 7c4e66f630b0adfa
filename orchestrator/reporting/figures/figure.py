"""From a `figures` entry to figures, each with its caption and its data."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from orchestrator.analysis.axes import combinations, format_label, is_numeric, labels_at
from orchestrator.analysis.scope import Scope
from orchestrator.errors import InputError, counted
from orchestrator.reporting.figures.charts import Chart
from orchestrator.reporting.figures.panels import ChartBuilder
from orchestrator.reporting.figures.placement import Arrangement, place
from orchestrator.reporting.figures.series import CurveSet, compute_series
from orchestrator.reporting.labels import Labeller
from orchestrator.reporting.text.pieces import own_sentence
from orchestrator.spec.plots import Plot
from orchestrator.spec.reports import Rate

if TYPE_CHECKING:
    import matplotlib.figure
BANDS = {
    "interval": "95% intervals",
    "se": "one standard error",
    "quantiles": "their 10% and 90% points",
    "none": "",
}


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
    series = compute_series(scope, plot, placement, rates)
    labeller = labeller.numbering([*plot.y, plot.x, *plot.reference, *plot.marks])
    builder = ChartBuilder(study, scope, plot, placement, series, labeller, style)
    pages = scope.marks.isel({dim: 0 for dim in scope.marks.dims if dim not in placement.pages})
    charts = ((page, builder.chart(page)) for page in combinations(pages))
    drawn = ((page, chart) for page, chart in charts if any(c.is_drawn for c in chart.curves))
    count = 0
    for page, chart in islice(drawn, most):
        at = labels_at(scope.marks, page)
        apart = [f"{dim}={format_label(at[dim])}" for dim in at if pages.sizes[dim] > 1]
        name, count = " ".join([title, *apart]), count + 1
        data = _tidy(scope, chart)
        caption = _caption(plot, placement, series, at, data, labeller)
        yield Figure(name, caption, _notes(chart, placement), data, chart, style)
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
        keys = labels_at(scope.marks, real)
        if "hue" in numbers and plot.near:
            keys[str(plot.best)] = numbers.pop("hue")
        keys[plot.x] = numbers.pop("x")
        keys = {f"{key}_" if key in numbers else key: value for key, value in keys.items()}
        frames.append({k: np.broadcast_to(v, curve.x.shape) for k, v in (keys | numbers).items()})
    return pd.concat(map(pd.DataFrame, frames), ignore_index=True)


def _caption(
    plot: Plot,
    placement: Arrangement,
    series: CurveSet,
    at: Mapping[str, Any],
    data: pd.DataFrame,
    labeller: Labeller,
) -> str:
    roles, words = placement.roles, labeller.words
    settings = ", ".join(filter(None, [labeller.describe(at), plot.where]))
    subject = _subject(plot, placement, labeller)
    sentences = [own_sentence(plot.caption), f"{subject}{settings and f' ({settings})'}."]
    exact = [t for t in series.theories if t.exact and plot.kind == "curves"]
    if "replicates" in data and not roles.exact:
        barred = bool(exact) or not is_numeric(series.curves[plot.y[0]]["x"])
        sentences.append(_replicates(plot, data["replicates"][data["y"].isin(plot.y)], barred))
    if names := ", ".join(words(theory.text) for theory in exact):
        sentences.append(f"Lines show the theory, with no constant fitted: {names}.")
    if roles.best and plot.show != "best":
        unit = "point" if plot.pointwise or plot.show == "slope" else "curve"
        unit = {"heatmap": "cell", "histogram": "histogram", "scatter": "dot"}.get(plot.kind, unit)
        best, first = words(roles.best), words(next(iter(series.curves)))
        sentences.append(
            f"The curves are for labels around the best {best}, which is drawn heavier."
            if plot.near
            else f"Each {unit} is at the {best} with the lowest mean {first}."
        )
    if "slope" in data:
        margin = ""
        if (data["slope_high"] - data["slope"] > 1e-9).any():
            margin = ", with their numerical errors" if roles.exact else ", with 95% intervals"
        sentences.append(f"The legends give least-squares slopes in logs{margin}.")
    if scaled := list(dict.fromkeys(data["y"][data["scale"] != 1])):
        names = ", ".join("the theory" if name == "reference" else words(name) for name in scaled)
        sentences.append(f"Multiplied by a constant to lie on the data: {names}.")
    if plot.marks:
        sentences.append(f"Vertical lines mark {', '.join(map(words, plot.marks))}.")
    sentences += [f"{name.capitalize()} is {text}." for text, name in labeller.numbered.items()]
    return " ".join(filter(None, sentences))


def _subject(plot: Plot, placement: Arrangement, labeller: Labeller) -> str:
    words = labeller.words
    x, ys = words(plot.x), ", ".join(map(words, plot.y))
    pooled = " and ".join(map(words, placement.pooled))
    if plot.kind == "histogram":
        return f"Histogram of {x}, over every {pooled}"
    if plot.kind == "scatter":
        return f"Values of {ys} against {x}, with a dot for each {pooled or 'cell'}"
    centres = "Medians" if plot.band == "quantiles" else "Means"
    shown = {
        "mean": f"{'Values' if placement.roles.exact else centres} of {ys}",
        "slope": f"Log-log slopes of {ys} in {words(str(plot.along))}",
        "local_slope": f"Local log-log slopes of {ys}",
        "best": f"The {words(str(plot.best))} with the lowest mean {ys}",
    }[plot.show]
    rows = f" and {words(placement.names['hue'])}" if plot.kind == "heatmap" else ""
    return f"{shown} against {x}{rows}"


def _replicates(plot: Plot, counts: pd.Series, barred: bool) -> str:
    if not len(counts := counts[counts > 0]):
        return ""
    least, most = int(counts.min()), int(counts.max())
    band = "" if plot.kind == "heatmap" else BANDS[plot.band]
    band = "the labels that win in 95% of resamples" if band and plot.show == "best" else band
    bands = f"; {'bars' if barred else 'bands'} show {band}" if band and most > 1 else ""
    fewest, unit = f"{least:,} to " * (least < most), "cell" if plot.kind == "heatmap" else "point"
    return f"Each {unit} has {fewest}{counted(most, 'replicate')}{bands}."


def _notes(chart: Chart, placement: Arrangement) -> tuple[str, ...]:
    plot = chart.plot
    curves = [c for c in chart.curves if "missing" in c.numbers and c.style.kind != "theory"]
    edges = sum(bool(np.any(curve.numbers.get("at_edge", False))) for curve in curves)
    best = placement.roles.best
    notes = [(edges, f"The best {best} is at the edge of its grid on {counted(edges, 'curve')}.")]
    if plot.kind == "histogram":
        words = {
            "outside": "Not counted: {}, infinite or beyond the axis.",
            "missing": "Not counted: {}, pending, failed or NaN.",
            "inaccurate": "The numbers are inaccurate for {}.",
        }
        totals = {key: sum(int(c.numbers[key][:1].sum()) for c in curves) for key in words}
        notes += [(n, words[key].format(counted(n, "value"))) for key, n in totals.items()]
        return tuple(note for count, note in notes if count)

    def total(name: str) -> int:
        return sum(int(np.count_nonzero(curve.numbers.get(name, 0))) for curve in curves)

    undrawn = sum(int(np.isnan(curve.y).sum()) for curve in curves)
    gaps = sum(int(np.isnan(c.y).sum()) for c in chart.curves if c.name in plot.reference)
    partial = sum(int(curve.flagged("missing").sum()) for curve in curves)
    inaccurate, dominated, heavy = map(total, ("inaccurate", "dominated", "heavy_tail"))
    reason = "no finite value" + (", or none that a log axis can show" * (plot.log != "none"))
    of_slopes = "slope" in plot.show
    effect = "leave the slope unbounded" if of_slopes else "put the mean far beyond its band"
    notes[:0] = [
        (undrawn, f"Not drawn: {counted(undrawn, 'point')} with {reason}."),
        (partial, f"Some replicates are missing at {counted(partial, 'point')}."),
        (inaccurate, f"The numbers are inaccurate at {counted(inaccurate, 'point')}."),
        (dominated, f"A few replicates dominate {counted(dominated, 'point')}."),
        (heavy, f"At {counted(heavy, 'point')} a heavy tail may {effect}."),
        (gaps, f"At {counted(gaps, 'point')} the theory has {reason}."),
    ]
    return tuple(note for count, note in notes if count)
