"""The numbers that a figure shows, on the cube's own axes: means, or the replicates themselves."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from orchestrator.analysis.axes import is_numeric
from orchestrator.analysis.caveats import ABSENT, flag_counts, mean_error, numerical_errors
from orchestrator.analysis.means import best_fields, mean_fields, tune
from orchestrator.analysis.rates import rate_fields
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.roles import Fields, Roles
from orchestrator.analysis.scope import RISK_TOL, Scope
from orchestrator.errors import InputError
from orchestrator.formulas import CONSTANTS, Formula
from orchestrator.reporting.figures.charts import Operands
from orchestrator.reporting.figures.placement import NEAR, Arrangement
from orchestrator.reporting.figures.theories import (
    Theory,
    expected,
    formula_values,
    is_measured,
    targets,
)
from orchestrator.spec.plots import Plot
from orchestrator.spec.reports import Rate

LOCAL_SLOPES = 8
QUANTILES = {"low": 0.1, "value": 0.5, "high": 0.9}
BIN, ALONG = "cell_bin", "cell_along"
MAX_BINS = 50
MAX_DOTS = 200_000


@dataclass(frozen=True)
class CurveSet:
    """`curves` has for each y: x, value, se, low, high, replicates, flags and maybe slopes.

    `formulas` has the lines that are formulas of parameters.
    """

    curves: dict[str, Fields]
    theories: list[Theory]
    formulas: dict[str, Operands] = field(default_factory=dict)


def compute_series(
    scope: Scope, plot: Plot, placement: Arrangement, rates: Sequence[Rate]
) -> CurveSet:
    """The first y chooses the best label, and all other lines are read at that label."""
    if plot.kind == "histogram":
        return _histogram(scope, plot, placement)
    if plot.kind == "scatter":
        return _scatter(scope, plot, placement)
    return _curves(scope, plot, placement, rates if plot.kind == "curves" else [])


def _curves(scope: Scope, plot: Plot, placement: Arrangement, rates: Sequence[Rate]) -> CurveSet:
    roles = placement.roles
    if plot.show == "local_slope" or (plot.show == "mean" and not plot.pointwise):
        roles = replace(roles, along=placement.x)
    pairs = targets(scope, plot)
    shapes = {
        text: formula_values(scope, text) for text in plot.reference if not is_measured(scope, text)
    }
    if not pairs and (line := expected(scope, plot, placement, rates)) is not None:
        pairs, shapes = [("", plot.y[0])], {"": line}
    slopes = plot.slopes
    if slopes is None:
        of_rates = plot.near or (shapes and plot.scale_reference is not False)
        slopes = plot.log == "xy" and bool(of_rates) and plot.band != "quantiles"

    first = scope.values(plot.y[0])
    choice = tune(first, roles)
    tuned = roles.labelled(choice, first)
    if roles.best and plot.near:
        index = _around(choice["index"], first.sizes[roles.best], plot.near, plot.stride)
        tuned["is_best"], choice = index == choice["index"], {"index": index}
        tuned["hue"] = roles.at_best(first[roles.best], choice)
    at_best = partial(roles.at_best, choice=choice)

    def measure(text: str) -> Fields:
        values, x, own = scope.values(text), scope.parameter(plot.x), roles
        marks, errors = at_best(scope.marks_for(values)), numerical_errors(scope, text)
        fields = {"x": at_best(x)} | tuned
        # Only the interval of the mean that chose the label allows for the choice.
        chooses = text == plot.y[0] and not plot.near and plot.band != "quantiles"
        if roles.best and not chooses and plot.show != "best":
            values, errors, x = at_best(values), at_best(errors), fields["x"]
            own = replace(roles, best=None)
        fields |= flag_counts(marks, [roles.over, *([roles.along] * (plot.show != "mean"))])
        fields |= _statistic(scope, plot, values, errors, x, own)
        if plot.show == "mean" and plot.band != "quantiles":
            fields |= _with_errors(scope, fields, at_best(errors))
        if slopes and text in plot.y and plot.show == "mean" and is_numeric(x):
            fields |= _slopes(values, errors, x, own, placement.x)
        _check_constant("x", fields["x"], fields["value"])
        return fields

    curves = {text: measure(text) for text in plot.y}
    theories = []
    for text, target in pairs:
        if text in shapes:
            fields = {"x": curves[target]["x"], "value": at_best(shapes[text])}
            _check_constant("reference", fields["value"], curves[target]["value"])
        else:
            fields = measure(text)
        exact = text not in shapes or plot.scale_reference is False
        theories.append(Theory(text, target, exact, fields))

    formulas = {}
    if plot.kind == "curves" and plot.show != "local_slope" and is_numeric(curves[plot.y[0]]["x"]):
        for text in [*plot.reference, *(plot.y if plot.show == "mean" else ())]:
            if not is_measured(scope, text):
                formulas[text] = _operands(scope, text, plot.x, at_best)
    return CurveSet(curves, theories, formulas)


def _operands(
    scope: Scope, text: str, x: str, at_best: Callable[[xr.DataArray], xr.DataArray]
) -> Operands:
    read, steps = {*Formula(text).names, *(of_x := Formula(x).names)}, dict[str, Formula]()
    for name, formula in reversed([*scope.derive.items()]):
        if name in read - of_x and formula.names <= {*scope.parameters, *CONSTANTS}:
            read, steps = read - {name} | formula.names, {name: formula} | steps
    known = scope.parameters
    return Operands({n: at_best(xr.DataArray(known[n])) for n in read & known.keys()}, steps)


def _with_errors(scope: Scope, fields: Fields, errors: xr.DataArray) -> Fields:
    """The bands widened by the numerical error. A point is flagged if that is large, or unknown."""
    over = [scope.replicates] if scope.replicates else []
    mean = mean_error(errors, scope.replicates)
    is_rough = mean > scope.parameters.get("risk_tol", RISK_TOL) * abs(fields["value"].variable)
    is_rough = is_rough | (errors == np.inf).any(over).variable
    return {
        "low": fields["low"] - mean,
        "high": fields["high"] + mean,
        "inaccurate": fields["inaccurate"].clip(is_rough.astype(int)),
    }


def _check_constant(key: str, values: xr.DataArray, points: xr.DataArray) -> None:
    for dim in set(values.dims) - set(points.dims):
        raise InputError(f"Its {key} changes with {dim}, which each of its points spans.")


def _quantiles(stack: Array) -> dict[str, Array]:
    """Interpolated as by NumPy, which would make a quantile beside an infinite value NaN."""
    ordered = np.sort(stack[:, 0], axis=-1)
    count = (~np.isnan(ordered)).sum(-1, keepdims=True)
    fields = {"replicates": count[..., 0]}
    for name, level in QUANTILES.items():
        rank = level * np.maximum(count - 1, 0)
        below, above = (
            np.take_along_axis(ordered, near(rank).astype(int), -1) for near in (np.floor, np.ceil)
        )
        value = np.where(below == above, below, (1 - rank % 1) * below + rank % 1 * above)
        fields[name] = np.where((count > 1) | (name == "value"), value, np.nan)[..., 0]
    return fields


def _statistic(
    scope: Scope,
    plot: Plot,
    values: xr.DataArray,
    errors: xr.DataArray,
    x: xr.DataArray,
    roles: Roles,
) -> Fields:
    common = ("replicates", "dominated", *["heavy_tail"] * (plot.show != "best"))
    if plot.band == "quantiles":
        return roles.apply(_quantiles, values)
    if plot.show == "mean":
        means = mean_fields(values, roles)
        return {"value": means["mean"]} | {n: means[n] for n in ("se", "low", "high", *common)}
    if plot.show == "best":
        labels = scope.parameter(str(plot.best))
        if roles.best is None or labels.ndim > 1 or not is_numeric(labels):
            raise InputError(f"{plot.best} is not an axis of numbers here, so it has no best.")
        best = best_fields(values, roles)
        value, low, high = (
            best[name].copy(data=labels.values[best[name].values]).where(best["tuned"])
            for name in ("index", "low", "high")
        )
        several = best["replicates"] > 1
        ends = {"low": low.where(several), "high": high.where(several)}
        return {"value": value, **ends} | {name: best[name] for name in common}
    if plot.show == "slope":
        fit = rate_fields(values, scope.parameter(str(plot.along)), roles, 1, errors=errors)
        return {"value": fit["slope"]} | {n: fit[n] for n in ("se", "low", "high", *common)}
    fit = rate_fields(values, x, roles, LOCAL_SLOPES, errors=errors)
    local = {name: fit[f"local_{name}"] for name in ("se", "low", "high")}
    middle = abs(fit["local_from"] * fit["local_to"]) ** 0.5
    return {"x": middle, "value": fit["local_slope"], **local} | {n: fit[n] for n in common}


def _slopes(
    values: xr.DataArray, errors: xr.DataArray, x: xr.DataArray, roles: Roles, along: str
) -> Fields:
    pointwise = bool(roles.best and not roles.along)
    if pointwise or not roles.best:  # else leaving out zero could change the best label
        values = values.where(x != 0)
    fit = rate_fields(values, x, replace(roles, along=along), 1, pointwise, errors)
    return {"slope": fit["slope"], "slope_low": fit["low"], "slope_high": fit["high"]}


def _around(index: xr.DataArray, size: int, near: int, stride: int) -> xr.DataArray:
    """Positions that include the best one, as centrally as the axis allows."""
    near = min(near, max(1, size // stride))
    before = np.minimum(
        index // stride, np.maximum(near // 2, near - 1 - (size - 1 - index) // stride)
    )
    positions: xr.DataArray = index + stride * (xr.DataArray(np.arange(near), dims=NEAR) - before)
    return positions


def _scatter(scope: Scope, plot: Plot, placement: Arrangement) -> CurveSet:
    roles = placement.roles
    first, x = scope.values(plot.y[0]), scope.values(plot.x)
    choice = tune(first, roles)
    curves = {}
    for text in plot.y:
        y = scope.values(text)
        fields = {"x": x, "value": y, "missing": scope.marks_for(x, y).isin(ABSENT).astype(int)}
        fields["inaccurate"] = flag_counts(scope.marks, [])["inaccurate"]
        fields |= {dim: scope.data[dim] for dim in placement.pooled if dim != plot.x}
        fields = {name: roles.at_best(field, choice) for name, field in fields.items()}
        fields |= roles.labelled(choice, first)
        like = fields["value"]
        if like.size > MAX_DOTS:
            raise InputError(f"It would have over {MAX_DOTS:,} dots. Keep fewer, with `select`.")
        curves[text] = {
            name: field.broadcast_like(like).transpose(*like.dims) for name, field in fields.items()
        }
    lines = [_line(scope, plot, placement, x, *pair) for pair in targets(scope, plot)]
    return CurveSet(curves, lines)


def _histogram(scope: Scope, plot: Plot, placement: Arrangement) -> CurveSet:
    """The hues of a panel share its bins. Points that are pooled have equal weight."""
    equal = scope.shared(scope.asked.variable, placement.pooled)
    scope = replace(scope, marks=scope.marks * equal)
    roles, values = placement.roles, scope.values(plot.x)
    if points := [dim for dim in placement.pooled if dim != roles.over]:  # one label serves all
        together = values.stack({ALONG: points}, create_index=False)
        choice = tune(together, replace(roles, along=ALONG))
    else:
        choice = tune(values, roles)
    tuned = roles.labelled(choice, values)
    marks, values = roles.at_best(scope.marks_for(values), choice), roles.at_best(values, choice)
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
