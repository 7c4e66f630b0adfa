"""Heavy tails, recognised from the largest replicates. Arrays are (..., replicate), NaN for none.

Hill's index is k for a tail that falls like t^(-1/k): the variance is infinite from k = 1/2, and
the mean from k = 1. The constants were set by simulation, with benchmarks/verdicts.py.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from orchestrator.analysis.intervals import RISK
from orchestrator.analysis.resampling import Array

LIGHT, SUSPECT, HEAVY, STEEPEST = 0.2, 0.3, 0.45, 0.95
# What the estimate comes to when the true index is 1, since the origin lies below the least value.
AT_ONE = 0.92
CANCELLED = 0.6
TAIL_SEEN = 20  # with fewer replicates, the fault is more likely theirs than the tail's


def tail_size(count: Array | float) -> Array:
    """How many of the largest replicates make up the tail."""
    return np.maximum(np.minimum(np.ceil(1.6 * np.sqrt(count)), count // 2.5), 1).astype(int)


def is_unbounded(
    index: Array, count: Array | float, risk: Array | float, least: float = HEAVY
) -> Any:
    """Whether a tail is seen to be heavy, and so many replicates leave an infinite mean open."""
    from scipy.special import gammaincinv

    size = tail_size(count)
    floor = least * np.where(count < 30, 1.2, 1)  # or some of many normal points would show it
    return index > np.maximum(floor, AT_ONE * gammaincinv(size, risk) / size)


@dataclass(frozen=True)
class Tail:
    """The upper tail, which lies above `start` by `excess` on average.

    `shape` is Hill's index from an origin that moves with the values, `reach` below `start`.
    `index` is from zero if that is lower, so a tail that is small beside the values is light.
    """

    count: Array
    start: Array
    excess: Array
    reach: Array
    shape: Array
    index: Array

    @classmethod
    def of(cls, values: Array) -> "Tail":
        ordered, count = np.sort(values), (~np.isnan(values)).sum(-1, keepdims=True)
        size = tail_size(count)
        rank = np.arange(size.max(initial=1) + 1)
        top = np.take_along_axis(ordered, np.maximum(count - 1 - np.minimum(rank, size), 0), -1)
        start, middle = top[..., -1:], np.take_along_axis(ordered, count // 2, -1)
        origin = 2 * ordered[..., :1] - middle
        # Counts and rare events repeat their values, and have a limit of their own.
        continuous = 2 * (np.diff(top) < 0).sum(-1, keepdims=True) > size

        def hill(origin: Array) -> Array:
            index = np.log((top - origin) / (start - origin)).sum(-1, keepdims=True) / size
            return np.where(continuous & (count > 4) & np.isfinite(index), index, 0)

        excess = (top - start).sum(-1, keepdims=True) / size
        # A few values of both signs have no zero to go by, and would often look heavy.
        is_adrift = (ordered[..., :1] < 0) & (count < TAIL_SEEN)
        zero = np.minimum(np.where(is_adrift, 2 * origin - middle, origin), 0)
        found = count, start, excess, start - origin, hill(origin), hill(zero)
        return cls(*(each[..., 0] for each in found))

    def allowance(self, risk: Array | float, index: Array) -> Array:
        """How far the mean would rise if the tail were Pareto's, as heavy as is plausible.

        It is nothing for a shape that normal replicates show by luck. Less evidence will do if
        `index` says that the tail is large beside values of one sign, as a risk's often is.
        """
        from scipy.special import gammaincinv, ndtri

        size, normal = tail_size(self.count), np.clip(11.5 / self.count, LIGHT, 1)
        early = np.clip(HEAVY * (19 / self.count) ** 1.5, LIGHT, normal)
        normal = np.where(index > early, early, normal)
        seen = np.maximum(self.shape, index)  # the other side's noise blurs a difference's shape
        doubt = -4 * ndtri(risk) / np.sqrt(size) * (seen - normal)
        if_pareto = seen * size / gammaincinv(size, risk)
        shape = np.minimum(np.minimum(seen + doubt, if_pareto), STEEPEST)
        rise = size / self.count * (self.reach * shape / (1 - shape) - self.excess)
        return np.where(seen > normal, np.fmax(rise, 0), 0)


def paired_index(one: Array, other: Array) -> Any:
    """The tail index of a sum. A term's tail does not count if the other term cancels it."""
    index: Any = np.zeros(one.shape[:-1])
    for term, against in ((one, -other), (other, -one)):
        own = Tail.of(np.where(np.isnan(against), np.nan, term)).index
        if (own > LIGHT).any():
            positive = ~((term < 0) | (against <= 0)).any(-1, keepdims=True)
            left = Tail.of(np.where(positive, term / against, term - against)).index
            own = np.where(left < CANCELLED * own, left, own)
        index = np.maximum(index, own)
    return index


def one_signed(*terms: Array) -> Any:
    return ~np.any([(term < 0).any(-1) & (term > 0).any(-1) for term in terms], 0)


def is_heavy(values: Array) -> Any:
    tail = Tail.of(values)
    return is_unbounded(tail.index, tail.count, RISK) & (tail.count >= TAIL_SEEN)


def hidden_rise(one: Array, other: Array, risk: float) -> Array:
    """What a tail may add to the mean of a difference: infinity, if it is heavy."""
    tail, index = Tail.of(one - other), paired_index(one, -other)
    unbounded = is_unbounded(index, tail.count, risk)
    return np.where(unbounded, np.inf, tail.allowance(risk, index * one_signed(one, other)))
