"""What a figure shows and what it leaves out, in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.analysis.roles import is_numeric
from orchestrator.errors import counted
from orchestrator.reporting.figures.charts import Chart
from orchestrator.reporting.figures.placement import Arrangement
from orchestrator.reporting.figures.series import CurveSet
from orchestrator.reporting.labels import Labeller
from orchestrator.reporting.text.pieces import own_words, plain
from orchestrator.spec.plots import Plot

BANDS = {
    "interval": "95% intervals",
    "se": "one standard error",
    "quantiles": "their 10% and 90% points",
    "none": "",
}


def caption(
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
    sentences = [plain(own_words(plot.caption or "")), f"{subject}{settings and f' ({settings})'}."]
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
        margin = "" if roles.exact else ", ± their 95% half-width"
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


def figure_notes(chart: Chart, placement: Arrangement) -> tuple[str, ...]:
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
    notes[:0] = [
        (undrawn, f"Not drawn: {counted(undrawn, 'point')} with {reason}."),
        (partial, f"Some replicates are missing at {counted(partial, 'point')}."),
        (inaccurate, f"The numbers are inaccurate at {counted(inaccurate, 'point')}."),
        (dominated, f"A few replicates dominate {counted(dominated, 'point')}."),
        (heavy, f"At {counted(heavy, 'point')} a heavy tail may put the mean far beyond its band."),
        (gaps, f"At {counted(gaps, 'point')} the theory has {reason}."),
    ]
    return tuple(note for count, note in notes if count)
