"""The figures of a study that lists none: one for each claim, or else one for each output."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from orchestrator.analysis.axes import is_numeric
from orchestrator.analysis.caveats import ERRORS
from orchestrator.analysis.resampling import Array, mean_and_count
from orchestrator.analysis.scope import Scope
from orchestrator.errors import InputError
from orchestrator.reporting.figures.theories import is_measured
from orchestrator.spec.plots import Comparison, Plot
from orchestrator.spec.reports import Claim, Extremum, Lower, Match, Rate, ReportSpec

MAX_OUTPUTS = 6


def default_plots(scope: Scope, spec: ReportSpec) -> list[Plot]:
    plots: list[Plot] = []
    for entry in (*spec.expect, *spec.compare):
        with suppress(InputError):  # its verdict or its table says what is wrong
            plots += [plot for plot in _of_entry(scope.narrow(entry), entry) if plot not in plots]
    if not plots and scope.done.any():
        outputs = [name for name in scope.outputs if name not in ERRORS]
        present = (name for name in outputs if scope.values(name).notnull().any())
        for name in islice(present, MAX_OUTPUTS):
            plots += _against_main_axis(scope, [name], {})
    return plots


def _of_entry(scope: Scope, entry: Claim | Comparison) -> Iterator[Plot]:
    keys = entry.model_dump(include={"select", "where", "best"})
    keys["pointwise"] = bool(entry.best and not entry.along)
    if isinstance(entry, Rate | Extremum) and not scope.axis(entry.along):
        return
    if isinstance(entry, Rate):
        keys |= {"x": entry.along, "y": entry.rate, "log": "xy", "pointwise": entry.pointwise}
        yield Plot.model_validate(keys)
        return
    if isinstance(entry, Extremum):
        ys = [entry.output]
        keys |= {"pointwise": bool(entry.best), "marks": list(entry.between)}
    elif isinstance(entry, Comparison):
        ys, keys["hue"] = [entry.output], entry.across
    elif isinstance(entry, Lower):
        named = [name for name in (*entry.of, *entry.than) if name not in entry.tuned]
        # If none is named, the sides are labels of the tuned axis.
        keys |= {"hue": named[0]} if named else {"best": None, "pointwise": False}
        ys = [entry.lower]
    elif isinstance(entry, Match) and is_measured(scope, entry.to):
        ys, keys["reference"] = [entry.match], entry.to
    else:
        ys = list(entry.sides)
    yield from _against_main_axis(scope, ys, keys, entry.along)


def _against_main_axis(
    scope: Scope, ys: list[str], keys: dict[str, Any], x: str | None = None
) -> Iterator[Plot]:
    """A plot against n, or else against the longest numeric axis, or else against any axis."""
    over, sizes = scope.replicates, scope.marks.sizes
    taken = [over, scope.axis(keys.get("best")), scope.axis(keys.get("hue"))]
    free = [str(dim) for dim in sizes if dim not in taken and sizes[dim] > 1]
    free.sort(key=lambda dim: (dim != "n", not is_numeric(scope.data[dim]), -sizes[dim]))
    x = None if x in (keys.get("best"), keys.get("hue")) else x
    if x := x or next(iter(free), None) or keys.pop("hue", None):
        # xarray's mean would copy the whole grid, however sparse, to skip its NaN.
        with np.errstate(invalid="ignore"):
            means = np.array([_means(scope.values(y), over) for y in ys])
        log = "x" * _is_wide(scope.parameter(x).values, 15)
        log += "y" * _is_wide(means[np.isfinite(means)], 30)
        yield Plot.model_validate(keys | {"x": x, "y": ys, "log": log or "none"})


def _means(values: xr.DataArray, over: str | None) -> Array:
    return mean_and_count(values.transpose(..., over).values)[0] if over else values.values


def _is_wide(values: Array, ratio: float) -> bool:
    return bool(is_numeric(values) and values.size and 0 < values.min() * ratio <= values.max())
