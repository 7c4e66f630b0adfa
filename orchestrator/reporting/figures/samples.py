"""The numbers of histograms and scatter plots, which show the replicates and not their means."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from orchestrator.analysis.caveats import ABSENT, flag_counts
from orchestrator.analysis.means import tune
from orchestrator.analysis.roles import Fields
from orchestrator.analysis.scope import Scope
from orchestrator.errors import InputError
from orchestrator.formulas import CONSTANTS, Formula
from orchestrator.reporting.figures.placement import Arrangement
from orchestrator.reporting.figures.references import Theory, targets
from orchestrator.reporting.figures.series import CurveSet, at_best
from orchestrator.spec.plots import Plot

BIN, ALONG = "cell_bin", "cell_along"
MAX_BINS = 50
MAX_DOTS = 200_000


def scatter_series(scope: Scope, plot: Plot, placement: Arrangement) -> CurveSet:
    roles = placement.roles
    index, tuned = _tuning(scope.values(plot.y[0]), placement)
    x = scope.values(plot.x)
    curves = {}
    for text in plot.y:
        y = scope.values(text)
        fields = {"x": x, "value": y, "missing": scope.marks_for(x, y).isin(ABSENT).astype(int)}
        fields["inaccurate"] = flag_counts(scope.marks, [])["inaccurate"]
        fields |= {dim: scope.data[dim] for dim in placement.pooled if dim != plot.x}
        fields = {name: at_best(field, roles.best, index) for name, field in fields.items()}
        like = fields["value"]
        if like.size > MAX_DOTS:
            raise InputError(f"It would have over {MAX_DOTS:,} dots. Keep fewer, with `select`.")
        curves[text] = {
            name: field.broadcast_like(like).transpose(*like.dims) for name, field in fields.items()
        } | tuned
    lines = [_line(scope, plot, placement, x, *pair) for pair in targets(scope, plot)]
    return CurveSet(curves, lines)


def histogram_series(scope: Scope, plot: Plot, placement: Arrangement) -> CurveSet:
    """The hues of a panel share its bins. Points that are pooled have equal weight."""
    equal = scope.shared(scope.marks.variable > 0, placement.pooled)
    scope = replace(scope, marks=scope.marks * equal)
    roles, values = placement.roles, scope.values(plot.x)
    index, tuned = _tuning(values, placement)
    marks = at_best(scope.marks_for(values), roles.best, index)
    values = at_best(values, roles.best, index)
    shown = values.where(np.isfinite(values) & ((values > 0) | ("x" not in plot.log)))
    if plot.xlim:
        shown = shown.where((plot.xlim[0] <= shown) & (shown <= plot.xlim[1]))
    if not shown.count():
        raise InputError(f"It has no values to draw{' within its axis' * bool(values.count())}.")
    edges = _edges(shown, plot, placement)
    counts = xr.apply_ufunc(
        lambda sample, ends: np.histogram(sample[~np.isnan(sample)], ends)[0],
        shown.drop_vars(list(shown.coords)),
        edges,
        input_core_dims=[placement.pooled, [ALONG]],
        output_core_dims=[[BIN]],
        vectorize=True,
    )
    left, right = (edges.isel({ALONG: s}).rename({ALONG: BIN}) for s in (np.s_[:-1], np.s_[1:]))
    size = values.count(placement.pooled)
    fields = {"x": (left + right) / 2, "from": left, "to": right, "value": counts.where(size > 0)}
    fields |= {"values": size, "outside": size - shown.count(placement.pooled)}
    return CurveSet({plot.x: fields | flag_counts(marks, placement.pooled) | tuned}, [])


def _edges(values: xr.DataArray, plot: Plot, placement: Arrangement) -> xr.DataArray:
    known = values.values[~np.isnan(values.values)]
    log = "x" in plot.log
    if not (log or plot.bins) and (known == known.round()).all() and np.ptp(known) < MAX_BINS:
        return xr.DataArray(np.arange(known.min() - 0.5, known.max() + 1), dims=ALONG)
    each = int(values.count(placement.pooled).max())
    pooled = [*placement.pooled, *filter(None, [placement.dims.get("hue")])]
    bins = plot.bins or min(MAX_BINS, math.ceil(2 * each ** (1 / 3)))  # Rice's rule
    values = values.drop_vars(list(values.coords))
    ends: Any = plot.xlim or [
        values.fillna(known.max()).min(pooled),
        values.fillna(known.min()).max(pooled),
    ]
    low, high = xr.broadcast(*map(xr.DataArray, ends))
    flat = low >= high
    margin = flat * (0.1 * abs(low) + (low == 0))
    first, last = low - margin, high.where(~flat, low) + margin
    edges = (np.geomspace if log else np.linspace)(first.values, last.values, bins + 1, axis=-1)
    return xr.DataArray(edges, dims=[*low.dims, ALONG])


def _tuning(values: xr.DataArray, placement: Arrangement) -> tuple[xr.DataArray | None, Fields]:
    if placement.roles.best is None:
        return None, {}
    choice = tune(values, placement.roles)
    return choice["index"], placement.roles.labelled(choice, values)


def _line(
    scope: Scope, plot: Plot, placement: Arrangement, x: xr.DataArray, text: str, target: str
) -> Theory:
    """A formula of x, over the range of the dots."""
    known = x.values[np.isfinite(x.values) & ((x.values > 0) | ("x" not in plot.log))]
    space = np.geomspace if "x" in plot.log else np.linspace
    low, high = (known.min(), known.max()) if known.size else (1, 1)
    along = xr.DataArray(space(low, high, 200), dims=ALONG)
    parameters = {
        name: value
        for name, value in scope.parameters.items()
        if not {*placement.pooled, placement.roles.best} & set(getattr(value, "dims", ()))
    }
    formula = Formula(text)
    if text == plot.x:
        return Theory(text, target, True, {"x": along, "value": along})
    for name in sorted(formula.names - {plot.x, *parameters, *CONSTANTS}):
        raise InputError(f"Its reference uses {name}. Write a formula of {plot.x}, the x.")
    line = xr.DataArray(formula.evaluate(parameters | {plot.x: along.variable}))
    return Theory(text, target, True, {"x": along, "value": line})
