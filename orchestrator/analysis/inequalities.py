"""Limits for inequalities between two means, point by point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from orchestrator.analysis.decisions import Decision, Limit
from orchestrator.analysis.intervals import RISK
from orchestrator.analysis.limits import UpperLimit
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.tails import HEAVY, SUSPECT, Tail, is_unbounded, one_signed, paired_index

ROUNDING = 1e-12


@dataclass(frozen=True)
class Excess:
    """Values of (..., point, replicate) whose mean is claimed to be at most zero at each point.

    They are the sum of two `terms`. In `highest` and `lowest`, a lost cell has the most and the
    least that it could have held, which may be infinite. `rise` and `fall` are the changes that an
    event never seen there would make. `error` is the mean's numerical error.
    """

    terms: tuple[Array, Array]
    highest: Array
    lowest: Array
    rise: Array | float = 0.0
    fall: Array | float = 0.0
    least_se: Array | float = 0.0
    error: Array | float = 0.0


def decide(
    claims: Sequence[Excess],
    size: Array,
    exact: bool,
    candidates: tuple[int, int] = (1, 1),
    looks: int = 1,
    strict: bool = False,
) -> Decision:
    """`size` is that of the two sides, for rounding. Equal sides fail a `strict` claim.

    To be supported a claim must pass at every point, so each is tested at the whole risk. Any point
    could refute it by luck, so there the points share it. So do the `candidates` that could pass,
    and that could fail, by luck; and the `looks` of `settle`. Those spend only half of it, since a
    report without them may have come first.
    """
    slack = np.where(np.isfinite(size), ROUNDING * size, 0)
    points = np.maximum(np.sum(~np.isnan(size), -1, keepdims=True), 1)
    risk = RISK / (2 * looks) if looks > 1 else RISK
    to_hold, to_fail = risk / candidates[0], risk / (candidates[1] * len(claims) * points)
    uppers = [_limit(claim, 1, to_hold, exact) for claim in claims]
    lowers = [_limit(claim, -1, to_fail, exact) for claim in claims]
    return Decision(
        uppers, lowers, -slack - np.finfo(float).tiny if strict else slack, ~np.isnan(size)
    )


def _limit(claim: Excess, sign: int, risk: Array | float, exact: bool) -> Limit:
    """The upper limit for `sign` times the excess."""
    values, jump = (claim.highest, claim.rise) if sign > 0 else (-claim.lowest, claim.fall)
    whole, lower, jointly = UpperLimit.of(values, jump, claim.least_se), Tail.of(-values), sign < 0
    sides = (
        [whole, whole.without_lower_tail(values, lower)] if lower.shape.max() > SUSPECT else [whole]
    )
    certain = exact | np.isinf(whole.mean)
    index = np.where(certain, 0, paired_index(sign * claim.terms[0], sign * claim.terms[1]))
    tail, varies = Tail.of(values), whole.sd > 0
    if jointly:
        index, tail = _pooled(index, varies), replace(tail, shape=_pooled(tail.shape, varies))

    def sampling(count: Array | float) -> Array:
        limits = [side.at(risk, count, jointly) for side in sides]
        return np.where(certain, whole.mean, np.min(limits, 0))

    return Limit(
        sampling,
        lambda index, count: is_unbounded(index, count, risk, SUSPECT if jointly else HEAVY),
        whole.count,
        np.where(certain, 0, np.fmax(sides[-1].sd, whole.jump / np.sqrt(whole.count)))
        / np.sqrt(whole.count),
        index,
        np.where(certain, 0, tail.allowance(risk, index * one_signed(*claim.terms))),
        claim.error,
    )


def _pooled(index: Array, varies: Array) -> Array:
    """Among many points with heavy tails some look light by luck, and just those have low means."""
    typical = index.sum(-1, keepdims=True) / np.maximum(varies.sum(-1, keepdims=True), 1)
    return np.where((typical > HEAVY) & varies, np.maximum(index, typical), index)
