"""Power laws: the least-squares slope of log mean against log size."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import xarray as xr

from orchestrator.analysis.axes import is_numeric, parameter
from orchestrator.analysis.intervals import RISK, estimate
from orchestrator.analysis.resampling import (
    Array,
    choose,
    is_dominated,
    mean_and_count,
    resample,
    resample_pointwise,
)
from orchestrator.analysis.roles import WINDOW, Fields, Roles, as_dataset, find_roles
from orchestrator.analysis.tails import Tail, is_heavy, is_unbounded, one_signed
from orchestrator.errors import InputError

WINDOWS = 5
ROUNDING = 1e-9
PROBLEMS = (
    "",
    "there are no values",
    "a mean is infinite",
    "a mean is zero or negative, and has no logarithm",
    "a size is zero, negative or undefined, and has no logarithm",
    "a slope needs at least two sizes",
)
NO_VALUES, TOO_FEW_SIZES = 1, 5


def fit_rate(
    values: xr.DataArray,
    along: str = "n",
    over: str | None = "seed",
    *,
    best: str | Sequence[str] | None = None,
    pointwise: bool = False,
) -> xr.Dataset:
    """Fit log mean = intercept + slope · log `along`, at every combination of the other axes.

    Parameters
    ----------
    values : xarray.DataArray
        One output of a cube. NaN is a missing value.
    along : str
        A parameter, or a formula such as "n / log(n)".
    over : str or None
        The replicates' axis. None says that the values have no noise.
    best : str or list of str, optional
        An axis to tune, or several to tune together. The one label with the lowest mean log is
        used, and the interval allows for that choice.
    pointwise : bool
        With `best`, tune each size separately.

    Returns
    -------
    xarray.Dataset
        ``slope``, its standard error ``se`` and its 95% interval ``low`` to ``high``;
        ``intercept``; the slopes ``first_half`` and ``second_half``, and ``bends``, true where they
        differ beyond noise; the number of ``points`` and the fewest ``replicates`` at any;
        ``dominated`` and ``heavy_tail``, as in `summarize`, at any size; and ``problem``, which
        says why a slope is NaN. With ``best="C"`` there are also ``best_C`` and ``at_edge``.

    Examples
    --------
    >>> n, noise = np.array([100, 400, 1600]), np.random.default_rng(0).uniform(1, 2, (50, 3))
    >>> rate = orchestrator.fit_rate(xr.DataArray(noise / n, {"seed": range(50), "n": n}))
    >>> bool(rate["low"] < -1 < rate["high"])
    True
    """
    values, roles = find_roles(values, over, best, along)
    raw = rate_fields(values, parameter(values, along), roles, pointwise=pointwise)
    fields = roles.labelled(raw, values)
    del fields["weight"], fields["half"]
    fields["problem"] = fields["problem"].copy(data=np.array(PROBLEMS)[fields["problem"].values])
    return as_dataset({name: field for name, field in fields.items() if WINDOW not in field.dims})


def rate_fields(
    values: xr.DataArray,
    sizes: xr.DataArray,
    roles: Roles,
    windows: int = WINDOWS,
    pointwise: bool = False,
    errors: xr.DataArray | None = None,
) -> Fields:
    """`fit_rate`'s results, and local_* slopes in up to `windows` runs of neighbouring sizes.

    The slope is the sum of each size's `weight` times its log mean, and its noise is ± `half`.
    Given the values' numerical `errors`, the intervals allow for those and for tails, as a
    verdict's does.
    """
    if not is_numeric(sizes):
        raise InputError(f"{sizes.name or 'It'} is not a number, so there is no slope along it.")
    if roles.over in sizes.dims:
        raise InputError(f"The size changes with {roles.over}, so the means have no one size.")

    def statistic(stack: Array, size_stack: Array, error_stack: Array) -> dict[str, Array]:
        if pointwise:
            choice, means = resample_pointwise(stack)
            tuned = {n: f.reshape(means.mean.shape) for n, f in roles.chosen(choice).items()}
        else:
            choice = choose(stack)
            means, tuned = resample(stack, choice), roles.chosen(choice)
        index = choice.index.reshape(len(stack), 1, -1)
        x, used = np.take_along_axis(size_stack[..., 0], index, 1)[:, 0], means.count > 0
        problem = _problem(x, means.mean, used)
        log_x, log_mean = (np.where(used, np.log(v), 0) for v in (x, means.mean))
        spans = _spans(x, used, max(1, min(windows, x.shape[1] - 1)))
        weights = _slope_weights(log_x, spans)
        weights = np.concatenate([weights, weights[:, 2:3] - weights[:, 1:2]], axis=1)
        weights[problem > 0] = np.nan
        count = means.count.min(-1, where=used, initial=stack.shape[-1]) * used.any(-1)
        slopes, se, half = estimate(
            lambda mean: weights @ np.where(used[..., None], np.log(mean), 0),
            means,
            count=count[:, None],
            roles=roles,
        )
        low, high, local = slopes - half, slopes + half, np.s_[:, 3:-1]
        if errors is not None:
            own = np.take_along_axis(error_stack, index[..., None], 1)[:, 0]
            spanned = np.where(spans, weights[:, :-1], np.nan)
            low[:, :-1] -= Leeway.of(means.values, own, -spanned, roles).total
            high[:, :-1] += Leeway.of(means.values, own, spanned, roles).total
        return {
            "slope": slopes[:, 0],
            "se": se[:, 0],
            "half": half[:, 0],
            "low": low[:, 0],
            "high": high[:, 0],
            "intercept": (log_mean - slopes[:, :1] * log_x).sum(-1) / used.sum(-1),
            "first_half": slopes[:, 1],
            "second_half": slopes[:, 2],
            "bends": np.abs(slopes[:, -1]) > half[:, -1] + 1e-9,
            "points": used.sum(-1),
            "replicates": count,
            "dominated": is_dominated(means.values).any(-1),
            "heavy_tail": is_heavy(means.values).any(-1),
            "problem": problem,
            "weight": weights[:, 0],
            "local_from": np.where(spans, x[:, None], np.inf).min(-1)[:, 3:],
            "local_to": np.where(spans, x[:, None], -np.inf).max(-1)[:, 3:],
            "local_slope": slopes[local],
            "local_se": se[local],
            "local_low": low[local],
            "local_high": high[local],
        } | tuned

    return roles.apply(statistic, values, sizes, xr.DataArray(0.0) if errors is None else errors)


@dataclass(frozen=True)
class Leeway:
    """How far slopes may rise beyond their noise, as arrays of (..., span).

    A tail can raise the means by `allowance`, and numerical `error` can move them. The heaviest
    tail that would raise the slope has this `index`, from `count` replicates.
    """

    allowance: Array
    error: Array
    index: Array
    count: Array
    total: Array

    @classmethod
    def of(cls, values: Array, errors: Array, weights: Array, roles: Roles) -> Self:
        """From `values` and `errors` of (..., size, replicate).

        `weights` are (..., span, size), and NaN at the sizes that a span leaves out.
        """
        values, errors = values[..., None, :, :], errors[..., None, :, :]
        tail, means, risk = Tail.of(values), mean_and_count(values)[0], RISK / roles.looks
        raises = weights > -ROUNDING
        index = tail.index * raises
        hidden = tail.allowance(risk, index * one_signed(values))
        rises = np.abs(weights) * raises * np.log1p(hidden / means)
        errors = mean_and_count(np.where(np.isinf(errors), np.nan, errors))[0]
        moves = weights * np.log(np.maximum(1 + np.where(raises, 1, -1) * errors / means, 0))
        allowance, error = np.sqrt(np.nansum(rises**2, -1)), np.nansum(moves, -1)
        unbounded = is_unbounded(index, tail.count, risk)
        worst = np.argmax(index + unbounded, -1, keepdims=True)
        total = np.where(unbounded.any(-1), np.inf, allowance + error)
        index, count = (np.take_along_axis(a, worst, -1)[..., 0] for a in (index, tail.count))
        return cls(allowance, error, index, count, total)


def _problem(x: Array, mean: Array, used: Array) -> Array:
    """The position in PROBLEMS of the first that applies."""
    faults = [
        ~used.any(-1),
        (used & ~np.isfinite(mean)).any(-1),
        (used & (mean <= 0)).any(-1),
        (used & ~np.isfinite(np.log(x))).any(-1),
        x.min(-1, where=used, initial=np.inf) == x.max(-1, where=used, initial=-np.inf),
    ]
    return np.select(faults, range(1, len(PROBLEMS)))


def _spans(x: Array, used: Array, windows: int) -> Array:
    """Masks of (group, span, point): all the points, each half, then each window."""
    rank = np.where(used, x, np.inf).argsort(-1).argsort(-1)
    last = used.sum(-1, keepdims=True) - 1
    ends = [(0, last), (0, last // 2), ((last + 1) // 2, last)]
    ends += pairwise(last * step // windows for step in range(windows + 1))
    return np.stack([used & (start <= rank) & (rank <= end) for start, end in ends], axis=1)


def _slope_weights(log_x: Array, spans: Array) -> Array:
    """Weights w for each span, such that its least-squares slope is w @ log_y."""
    x = log_x[:, None]
    centre = (spans * x).sum(-1, keepdims=True) / spans.sum(-1, keepdims=True)
    centred = spans * (x - centre)
    squares = np.square(centred).sum(-1, keepdims=True)
    return np.where(squares > 1e-24, centred / squares, np.nan)
