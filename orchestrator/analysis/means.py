"""Means over replicates, with their intervals."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from orchestrator.analysis.intervals import estimate
from orchestrator.analysis.resampling import Array, choose, is_dominated, resample
from orchestrator.analysis.roles import Fields, Roles, as_dataset, find_roles
from orchestrator.analysis.tails import is_heavy


def summarize(
    values: xr.DataArray,
    over: str | None = "seed",
    *,
    best: str | Sequence[str] | None = None,
    along: str | None = None,
) -> xr.Dataset:
    """The mean over the replicates, at every combination of the other axes.

    Parameters
    ----------
    values : xarray.DataArray
        One output of a cube. NaN is a missing value.
    over : str or None
        The replicates' axis. None says that the values have no noise.
    best : str or list of str, optional
        An axis to tune, or several to tune together. The label with the lowest mean is used, and
        the interval allows for that choice.
    along : str, optional
        With `best`, one label serves this whole axis: the one with the lowest mean log.

    Returns
    -------
    xarray.Dataset
        ``mean``, its standard error ``se``, its 95% interval ``low`` to ``high``, the number of
        ``replicates`` that are not NaN; ``dominated``, true where a few of them make up most of the
        mean; and ``heavy_tail``, true where the mean may lie far beyond its interval, or be
        infinite. With ``best="C"`` there are also ``best_C`` and ``at_edge``.

    Examples
    --------
    >>> risk = xr.DataArray([[3.0, 4, 5], [1, 2, 3]], {"C": [0.1, 1], "seed": range(3)})
    >>> tuned = orchestrator.summarize(risk, best="C")
    >>> tuned["mean"].item(), tuned["best_C"].item()
    (2.0, 1.0)
    """
    values, roles = find_roles(values, over, best, along)
    return as_dataset(roles.labelled(mean_fields(values, roles), values))


def mean_fields(values: xr.DataArray, roles: Roles) -> Fields:
    def statistic(stack: Array) -> dict[str, Array]:
        choice = choose(stack)
        means = resample(stack, choice)
        mean, se, half = estimate(np.positive, means, count=means.count, roles=roles)
        # The mean of positive values is skewed upwards, and its interval must stay above zero.
        positive = ~(means.values <= 0).any(-1)
        factor = np.exp(estimate(np.log, means, count=means.count, roles=roles)[2])
        low = np.where(positive, mean / factor, mean - half)
        high = np.where(positive, mean * factor, mean + half)
        return {
            "mean": mean,
            "se": se,
            "low": low,
            "high": high,
            "replicates": means.count,
            "dominated": is_dominated(means.values),
            "heavy_tail": is_heavy(means.values),
        } | roles.chosen(choice)

    return roles.apply(statistic, values)


def tune(values: xr.DataArray, roles: Roles) -> Fields:
    """The best position alone, with no resampling. Nothing, if no axis is tuned."""
    if roles.best is None:
        return {}
    return roles.apply(lambda stack: roles.chosen(choose(stack)), values)


def best_fields(values: xr.DataArray, roles: Roles) -> Fields:
    """The best position, and the range of positions that win in 95% of the resamples."""

    def statistic(stack: Array) -> dict[str, Array]:
        choice = choose(stack)
        means = resample(stack, choice)
        low, high = np.quantile(means.resampled_index, [0.025, 0.975], axis=-1, method="nearest")
        return {
            "low": np.minimum(low, choice.index),
            "high": np.maximum(high, choice.index),
            "replicates": means.count,
            "dominated": is_dominated(means.values),
        } | roles.chosen(choice)

    return roles.apply(statistic, values)
