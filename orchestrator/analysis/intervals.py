"""Standard errors and 95% intervals for any smooth function of replicate means."""

from collections.abc import Callable
from typing import Any

import numpy as np

from orchestrator.analysis.resampling import Array, Means
from orchestrator.analysis.roles import Roles

LEVEL = 0.95
RISK = 1 - LEVEL


def estimate(
    statistic: Callable[..., Array], *means: Means, count: Array, roles: Roles
) -> tuple[Array, Array, Array]:
    """A statistic of the means, its standard error, and the half-width of its interval.

    The statistic maps arrays of (..., group, point, k) to one of (..., group, any, k).

    The interval is symmetric, so it allows for the optimism of a tuned mean. It is a Student's t
    interval, on the largest of three scales: the jackknife standard error, which holds up best
    under skew; the bootstrap standard error, which allows for tuning; and the scale implied by the
    95% quantile of the bootstrap errors, which is large when another candidate sometimes wins.
    It holds over all of the looks at a growing sample.
    """
    value = statistic(*(m.mean[..., None] for m in means))
    if roles.exact:
        return value[..., 0], 0 * value[..., 0], 0 * value[..., 0]
    r = np.where((count > 1) & np.isfinite(value[..., 0]), count, np.nan)
    left_out = statistic(*(m.left_out for m in means)) - value
    jackknife = np.sqrt(_mean_square(left_out) * left_out.shape[-1] * (r - 1) / r)

    resampled = statistic(*(m.resampled for m in means))
    # Resampling sees the variance with divisor r, where r - 1 is unbiased.
    distance = np.abs(_errors(value, resampled)) * np.sqrt(r / (r - 1))[..., None]
    scale = np.maximum(jackknife, np.sqrt(_mean_square(distance)))
    distance[np.isnan(distance)] = np.inf
    rank = int(LEVEL * distance.shape[-1])
    tail = np.partition(distance, rank, axis=-1)[..., rank] / student(np.inf)
    se = jackknife if len(resampled) == 1 else scale
    return value[..., 0], se, student(count, roles.looks) * np.maximum(scale, tail)


def student(count: Array | float, tests: int = 1) -> Any:
    """The multiple of a standard error that gives 95% over all of several tests."""
    from scipy.special import stdtrit

    return stdtrit(np.clip(count - 1, 1, 1e9), 1 - RISK / (2 * tests))


def _errors(value: Array, resampled: Array) -> Any:
    """Each resample's error: the noise in its own choice, plus the gap from that choice to ours.

    An observed gap between two candidates holds noise too. Counted twice, that noise would make a
    95% interval cover over 99% of the time, so gaps count only beyond twice their noise.
    """
    if len(resampled) == 1:
        return resampled[0] - value
    held, rechosen, observed = resampled
    noise, gap = rechosen - observed, observed - value
    signal = 1 - 4 * _mean_square(noise - (held - value)) / _mean_square(gap)
    return noise + np.sqrt(np.fmax(signal, 0))[..., None] * gap


def _mean_square(values: Array) -> Any:
    defined = np.isfinite(values)
    return np.square(np.where(defined, values, 0)).sum(-1) / defined.sum(-1)
