"""The numbers that curves and heat maps show, on the cube's own axes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from orchestrator.analysis.caveats import flag_counts
from orchestrator.analysis.means import best_fields, mean_fields, tune
from orchestrator.analysis.rates import rate_fields
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.roles import Fields, Roles, is_numeric
from orchestrator.analysis.scope import RISK_TOL, Scope
from orchestrator.errors import InputError
from orchestrator.formulas import Formula
from orchestrator.reporting.figures import references
from orchestrator.reporting.figures.placement import NEAR, Arrangement
from orchestrator.reporting.figures.references import Theory
from orchestrator.spec.plots import Plot
from orchestrator.spec.reports import Rate

LOCAL_SLOPES = 8
QUANTILES = {"low": 0.1, "value": 0.5, "high": 0.9}


@dataclass(frozen=True)
class CurveSet:
    """`curves` has for each y: x, value, se, low, high, replicates, flags and maybe slopes.

    `formulas` has, for each line that is a formula of parameters, those that it and the x read.
    """

    curves: dict[str, Fields]
    theories: list[Theory]
    formulas: dict[str, Fields] = field(default_factory=dict)


def compute_series(
    scope: Scope, plot: Plot, placement: Arrangement, rates: Sequence[Rate]
) -> CurveSet:
    """The first y chooses the best label, and all other lines are read at that label."""
    roles = placement.roles
    if plot.show == "local_slope" or (plot.show == "mean" and not plot.pointwise):
        roles = replace(roles, along=placement.x)
    pairs = references.targets(scope, plot)
    shapes = {
        text: references.formula_values(scope, text)
        for text in plot.reference
        if not references.is_measured(scope, text)
    }
    if not pairs and (line := references.expected(scope, plot, placement, rates)) is not None:
        pairs, shapes = [("", plot.y[0])], {"": line}
    slopes = plot.slopes
    if slopes is None:
        of_rates = plot.near or (shapes and plot.scale_reference)
        slopes = plot.log == "xy" and bool(of_rates) and plot.band != "quantiles"

    tuned: Fields = {}
    index = None
    if roles.best:
        first = scope.values(plot.y[0])
        tuned = roles.labelled(choice := tune(first, roles), first)
        index = choice["index"]
        if plot.near:
            index = _around(index, first.sizes[roles.best], plot.near, plot.stride)
            tuned["is_best"] = index == choice["index"]
            tuned["hue"] = at_best(first, roles.best, index)[roles.best]

    def measure(text: str) -> Fields:
        values, x, own = scope.values(text), scope.parameter(plot.x), roles
        marks = at_best(scope.marks_for(values), roles.best, index)
        fields = {"x": at_best(x, roles.best, index)} | tuned
        # Only the interval of the mean that chose the label allows for the choice.
        chooses = text == plot.y[0] and not plot.near and plot.band != "quantiles"
        if roles.best and not chooses and plot.show != "best":
            values, x = at_best(values, roles.best, index), fields["x"]
            own = replace(roles, best=None)
        fields |= flag_counts(marks, [roles.over, *([roles.along] * (plot.show != "mean"))])
        fields |= _statistic(scope, plot, values, x, own)
        if plot.show == "mean" and plot.band != "quantiles":
            fields |= _with_errors(scope, fields, at_best(scope.errors(text), roles.best, index))
        if slopes and text in plot.y and plot.show == "mean" and is_numeric(x):
            fields |= _slopes(values, x, own, placement.x)
        _check_constant("x", fields["x"], fields["value"])
        return fields

    curves = {text: measure(text) for text in plot.y}
    theories = []
    for text, target in pairs:
        if text in shapes:
            fields = {"x": curves[target]["x"], "value": at_best(shapes[text], roles.best, index)}
            _check_constant("reference", fields["value"], curves[target]["value"])
        else:
            fields = measure(text)
        exact = text not in shapes or not plot.scale_reference
        theories.append(Theory(text, target, exact, fields))

    continuous = is_numeric(curves[plot.y[0]]["x"])
    formulas = _formulas(scope, plot, roles.best, index) if continuous else {}
    return CurveSet(curves, theories, formulas)


def at_best(array: xr.DataArray, dim: str | None, index: xr.DataArray | None) -> xr.DataArray:
    return array if index is None or dim not in array.dims else array.isel({dim: index.variable})


def _with_errors(scope: Scope, fields: Fields, errors: xr.DataArray) -> Fields:
    """The bands widened by the numerical error. A point is flagged if that is large, or unknown."""
    over = [scope.replicates] if scope.replicates else []
    known = errors.where(np.isfinite(errors))
    mean = (known.sum(over) / known.count(over).clip(1)).variable
    is_rough = mean > scope.parameters.get("risk_tol", RISK_TOL) * abs(fields["value"].variable)
    is_rough = is_rough | (errors == np.inf).any(over).variable
    return {
        "low": fields["low"] - mean,
        "high": fields["high"] + mean,
        "inaccurate": fields["inaccurate"].clip(is_rough.astype(int)),
    }


def _formulas(
    scope: Scope, plot: Plot, best: str | None, index: xr.DataArray | None
) -> dict[str, Fields]:
    if plot.kind != "curves" or plot.show == "local_slope":
        return {}
    return {
        text: {
            name: at_best(xr.DataArray(scope.parameters[name]), best, index)
            for name in (Formula(text).names | Formula(plot.x).names) & scope.parameters.keys()
        }
        for text in [*plot.reference, *(plot.y if plot.show == "mean" else ())]
        if not references.is_measured(scope, text)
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
    scope: Scope, plot: Plot, values: xr.DataArray, x: xr.DataArray, roles: Roles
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
        fit = rate_fields(values, scope.parameter(str(plot.along)), roles, windows=1)
        return {"value": fit["slope"]} | {n: fit[n] for n in ("se", "low", "high", *common)}
    fit = rate_fields(values, x, roles, LOCAL_SLOPES)
    local = {name: fit[f"local_{name}"] for name in ("se", "low", "high")}
    middle = abs(fit["local_from"] * fit["local_to"]) ** 0.5
    return {"x": middle, "value": fit["local_slope"], **local} | {n: fit[n] for n in common}


def _slopes(values: xr.DataArray, x: xr.DataArray, roles: Roles, along: str) -> Fields:
    pointwise = bool(roles.best and not roles.along)
    if pointwise or not roles.best:  # else leaving out zero could change the best label
        values = values.where(x != 0)
    fit = rate_fields(values, x, replace(roles, along=along), 1, pointwise)
    return {"slope": fit["slope"], "slope_low": fit["low"], "slope_high": fit["high"]}


def _around(index: xr.DataArray, size: int, near: int, stride: int) -> xr.DataArray:
    """Positions that include the best one, as centrally as the axis allows."""
    near = min(near, max(1, size // stride))
    before = np.minimum(
        index // stride, np.maximum(near // 2, near - 1 - (size - 1 - index) // stride)
    )
    positions: xr.DataArray = index + stride * (xr.DataArray(np.arange(near), dims=NEAR) - before)
    return positions
