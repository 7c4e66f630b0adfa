"""Paired comparisons: two sets of values that share their replicates' random draws."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from orchestrator.analysis.axes import parameter
from orchestrator.analysis.intervals import RISK, estimate
from orchestrator.analysis.resampling import Array, choose, is_dominated, resample
from orchestrator.analysis.roles import Fields, Roles, as_dataset, find_roles
from orchestrator.analysis.tails import hidden_rise
from orchestrator.errors import InputError, suggest


def compare(
    values: xr.DataArray,
    across: str,
    baseline: object = None,
    over: str | None = "seed",
    *,
    best: str | Sequence[str] | None = None,
    along: str | None = None,
) -> xr.Dataset:
    """Each label of an axis against a baseline, on the replicates that both have.

    Parameters
    ----------
    values : xarray.DataArray
        One output of a cube. NaN is a missing value.
    across : str
        The axis whose labels are compared.
    baseline : label, optional
        By default the first.
    over : str or None
        The replicates' axis. None says that the values have no noise.
    best, along : optional
        As in `summarize`. Each label is tuned separately.

    Returns
    -------
    xarray.Dataset
        ``mean`` and ``baseline_mean``; their ``difference``, with its standard error ``se`` and its
        95% interval ``low`` to ``high``; their ``ratio``, with ``ratio_low`` and ``ratio_high``;
        the number of paired ``replicates``; and ``dominated`` and ``heavy_tail``, as in
        `summarize`. With ``best="C"`` there are also ``best_C`` and ``at_edge``.

    Examples
    --------
    >>> axes = {"estimator": ["ridge", "mine"], "seed": range(3)}
    >>> risk = xr.DataArray([[2.0, 4, 6], [1, 2, 3]], axes)
    >>> orchestrator.compare(risk, across="estimator")["ratio"].sel(estimator="mine").item()
    0.5
    """
    values, roles = find_roles(values, over, best, along, across)
    dim, position = find_baseline(parameter(values, across), across, baseline)
    fields = pair_fields(values, values.isel({dim: position}, drop=True), roles, tails=True)
    fields["heavy_tail"] = fields.pop("rise") + fields.pop("fall") == np.inf
    return as_dataset(roles.labelled(fields, values))


def find_baseline(labels: xr.DataArray, across: str, baseline: object) -> tuple[str, int]:
    if labels.ndim != 1:
        raise InputError(f"{across} is not one axis here, so there is nothing to compare across.")
    known = labels.values.tolist()
    if baseline is not None and baseline not in known:
        hint = suggest(str(baseline), map(str, known[:20]))
        raise InputError(f"The baseline {baseline} is not a label of {across} here. {hint}")
    return str(labels.dims[0]), 0 if baseline is None else known.index(baseline)


def pair_fields(
    values: xr.DataArray,
    baseline: xr.DataArray,
    roles: Roles,
    tune_each: bool = True,
    tails: bool = False,
) -> Fields:
    """`compare`'s results. Without `tune_each`, the baseline follows the choice for `values`.

    With `tails`, the difference may `rise` and `fall` beyond its interval by what they hide.
    """

    def statistic(stack: Array, other_stack: Array) -> dict[str, Array]:
        choice = choose(stack)
        other_choice = choose(other_stack) if tune_each else choice
        unpaired = (np.isnan(choice.of(stack)) | np.isnan(other_choice.of(other_stack)))[:, None]
        stack, other_stack = (np.where(unpaired, np.nan, s) for s in (stack, other_stack))
        one = resample(stack, choice)
        other = resample(other_stack, other_choice, None if tune_each else one.resampled_index)
        difference, se, half = estimate(np.subtract, one, other, count=one.count, roles=roles)
        log_ratio, _, log_half = estimate(_log_ratio, one, other, count=one.count, roles=roles)
        ratio = np.where(np.isfinite(log_ratio), one.mean / other.mean, np.nan)
        sides = {"rise": (one.values, other.values), "fall": (other.values, one.values)}
        hidden = {end: hidden_rise(*two, RISK / roles.looks) for end, two in sides.items() if tails}
        return {
            "mean": one.mean,
            "baseline_mean": other.mean,
            "difference": difference,
            "se": se,
            "low": difference - half,
            "high": difference + half,
            "ratio": ratio,
            "ratio_low": ratio / np.exp(log_half),
            "ratio_high": ratio * np.exp(log_half),
            "replicates": one.count,
            "dominated": is_dominated(one.values) | is_dominated(other.values),
            **hidden,
            **roles.chosen(choice),
        }

    return roles.apply(statistic, values, baseline)


def with_doubts(fields: Fields, error: xr.Variable, baseline_error: xr.Variable) -> Fields:
    """The intervals widened by what tails may hide, and by each mean's numerical error."""
    rise, fall, errors = fields["rise"], fields["fall"], error + baseline_error
    fields = {name: field for name, field in fields.items() if name not in ("rise", "fall")}
    unit = abs(fields["baseline_mean"])
    of_ratio = (abs(fields["ratio"]) * baseline_error + error) / unit
    return fields | {
        "low": fields["low"] - fall - errors,
        "high": fields["high"] + rise + errors,
        "ratio_low": (fields["ratio_low"] - fall / unit - of_ratio).clip(0),
        "ratio_high": fields["ratio_high"] + rise / unit + of_ratio,
        "heavy_tail": rise + fall == np.inf,
        "numerical_error": xr.zeros_like(rise) + errors,
    }


def _log_ratio(one: Array, other: Array) -> Array:
    return np.log(one) - np.log(other)
