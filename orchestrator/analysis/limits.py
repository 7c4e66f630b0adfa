"""One-sided confidence limits for a mean, which keep their level on skewed and tied values.

Student's t fails on the side of a long tail: a sample that has missed the tail has both a low mean
and a small spread. It fails on counts and rare events too, whose spread may be zero. The limits
here do not depend on the values' origin or unit. benchmarks/verdicts.py measures their errors.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from orchestrator.analysis.resampling import Array, mean_and_count
from orchestrator.analysis.tails import SUSPECT, Tail

# Set by simulation, as about the least that hold the level for χ²₁ and for a lognormal of σ = 1.
SKEW_FACTOR, SKEW_MARGIN = 3, 10
MAX_SKEW = 6  # about that lognormal's
MAX_WIDENING = 5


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

    def at(self, risk: Any, count: Any = None, jointly: bool = False) -> Any:
        """The limit that the true mean exceeds with probability `risk`; NaN with one replicate.

        `count` gives the limit that so many replicates would have, if they were like these.
        `jointly` is for a risk that is shared out among the points: their average skewness then
        vouches for each, which a few replicates alone cannot.
        """
        from scipy.special import gammainccinv, stdtrit

        n = self.count if count is None else np.maximum(count, self.count)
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
