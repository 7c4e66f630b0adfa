"""One-sided confidence limits for inequalities between two means, point by point.

Student's t fails on the side of a long tail: a sample that has missed the tail has both a low mean
and a small spread. It fails on counts and rare events too, whose spread may be zero. The limits
here keep their level on both, and do not depend on the values' origin or unit.
benchmarks/verdicts.py measures their errors.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from orchestrator.analysis.decisions import Decision, Limit
from orchestrator.analysis.intervals import RISK
from orchestrator.analysis.resampling import Array, mean_and_count
from orchestrator.analysis.tails import HEAVY, SUSPECT, Tail, is_unbounded, one_signed, paired_index

# Set by simulation, as about the least that hold the level for χ²₁ and for a lognormal of σ = 1.
SKEW_FACTOR, SKEW_MARGIN = 3, 10
MAX_SKEW = 6  # about that lognormal's
MAX_WIDENING = 5
ROUNDING = 1e-12


@dataclass(frozen=True)
class UpperLimit:
    """What the upper limit of each point's mean depends on. For a lower limit, negate the values.

    `jump` is how far above the others one more replicate could be, if the values are discrete.
    """

    mean: Array
    count: Array
    sd: Array
    skew: Array
    least: Array
    jump: Array

    @classmethod
    def of(
        cls, values: Array, jump: Array | float = 0.0, least_se: Array | float = 0.0
    ) -> "UpperLimit":
        """`values` is (..., point, replicate), with NaN for none. `jump` adds to what they show."""
        mean, count = mean_and_count(values)
        centred = np.where(np.isnan(values), 0, values - mean[..., None])
        unit = np.abs(centred).max(-1)
        centred /= np.where(unit > 0, unit, 1)[..., None]  # or the powers could overflow
        squares = np.square(centred)
        second, third = squares.sum(-1) / count, (squares * centred).sum(-1) / count
        ordered, ranks = np.sort(values), np.stack([(count - 1) // 2, count - 1], -1)
        median, most = np.moveaxis(np.take_along_axis(ordered, ranks, -1), -1, 0)
        tied = (np.diff(ordered) == 0).any(-1)
        return cls(
            mean,
            count,
            np.fmax(unit * np.sqrt(second * count / (count - 1)), least_se * np.sqrt(count)),
            np.nan_to_num(third / second**1.5),
            ordered[..., 0],
            np.fmax(np.where(tied, most - median, 0), jump),
        )

    def without_lower_tail(self, values: Array, lower: Tail) -> "UpperLimit":
        """That of the values with a long lower tail cut off, which can only raise their mean.

        Uncut, its spread hides even a gap that every replicate shows.
        """
        floor = np.where(lower.shape > SUSPECT, -lower.start, -np.inf)[..., None]
        cut, whole = UpperLimit.of(np.maximum(values, floor)), UpperLimit.of(values)
        return replace(cut, sd=np.fmax(cut.sd, self.sd * cut.sd / whole.sd), jump=self.jump)

    def at(self, risk: Array | float, count: Array | float, jointly: bool) -> Array:
        """The limit that the true mean exceeds with probability `risk`; NaN with one replicate.

        It is for at least `count` replicates that are like these.
        `jointly` is for a risk that is shared out among the points: their average skewness then
        vouches for each, which a few replicates alone cannot.
        """
        from scipy.special import gammainccinv, stdtrit

        n = np.maximum(count, self.count)
        skew, evidence = self.skew, n
        if jointly:
            varies = self.sd > 0
            points = np.maximum(varies.sum(-1, keepdims=True), 1)
            average = skew.sum(-1, where=varies, keepdims=True) / points
            skew, evidence = np.maximum(skew, average), n * points
        plausible = np.clip(SKEW_FACTOR * skew + SKEW_MARGIN / np.sqrt(evidence), 0, MAX_SKEW)
        t = -stdtrit(n - 1, risk)
        # The Cornish-Fisher correction to t, relative to t. Its square matters far in the tail.
        u = plausible * (2 * t + 1 / t) / (6 * np.sqrt(n))
        se = self.sd / np.sqrt(n)
        smooth = self.mean + se * t * np.minimum(1 + u + u**2 / 2, MAX_WIDENING)

        # A gamma law with one more jump than was seen. For rare events it is Poisson's exact limit.
        above, spread = self.mean - self.least + self.jump / n, np.hypot(se, self.jump / n)
        shape = (above / spread) ** 2
        quantile = gammainccinv(np.where(self.jump > 0, shape, np.nan), risk)
        return np.where(n > 1, np.fmax(smooth, self.least + above * quantile / shape), np.nan)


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
    slack = -slack - np.finfo(float).tiny if strict else slack
    return Decision(uppers, lowers, slack, ~np.isnan(size))


def _limit(claim: Excess, sign: int, risk: Array | float, exact: bool) -> Limit:
    """The upper limit for `sign` times the excess."""
    values, jump = (claim.highest, claim.rise) if sign > 0 else (-claim.lowest, claim.fall)
    whole, lower, jointly = UpperLimit.of(values, jump, claim.least_se), Tail.of(-values), sign < 0
    sides = [whole]
    if lower.shape.max() > SUSPECT:
        sides.append(whole.without_lower_tail(values, lower))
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
