"""What limits decide, why they leave a claim open, and what more replicates would do.

Arrays are (..., point). A claim is that some quantities are at most zero at every point.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from orchestrator.analysis.resampling import Array
from orchestrator.analysis.tails import TAIL_SEEN, tail_size
from orchestrator.spec.rounds import FIRST_RUNG

PROJECTED_COUNTS = [m * 10**p for p in range(1, 6) for m in (1, 1.5, 2, 3, 4, 5, 7)] + [10**6]
TAIL_KNOWN = 100  # fewer replicates cannot tell a heavy tail from a long one


class Reason(StrEnum):
    """Why a verdict is inconclusive."""

    PENDING = "pending_cells"
    LOST = "lost_cells"
    UNRESOLVED = "unresolved_numbers"
    HEAVY_TAIL = "heavy_tail"
    EDGE = "on_the_edge"
    FEW_SEEDS = "too_few_seeds"
    FEW_SIZES = "too_few_sizes"


@dataclass(frozen=True)
class Limit:
    """An upper limit, in its parts. Each function takes a number of replicates.

    `sampling` is the limit for the noise alone, to which a long tail adds `allowance`, and the
    numbers' own inaccuracy `error`. It is infinite where `unbounded` says so of the tail's `index`.
    """

    sampling: Callable[[Array], Array]
    unbounded: Callable[[Array, Array], Array]
    count: Array
    se: Array
    index: Array
    allowance: Array
    error: Array | float

    @cached_property
    def _present(self) -> Array:
        return self.sampling(self.count)

    @np.errstate(all="ignore")
    def at(
        self, count: Array | float = 0, hope: bool = False, errors: bool = True, tails: bool = True
    ) -> Array:
        """For at least `count` replicates like these; with `hope`, a standard error better."""
        n = np.maximum(count, self.count)
        limit = self.sampling(n) if np.any(count) else self._present
        limit = limit + self.error if errors else limit
        if hope:
            index = self.index * (1 - tail_size(self.count) ** -0.5) * (self.count >= TAIL_KNOWN)
            limit = np.where(self.unbounded(index, n), np.inf, limit - self.se - self.allowance)
            return np.where(np.isnan(limit) & (self.count == 1), -np.inf, limit)
        if not tails:
            return limit
        limit = limit + self.allowance * np.sqrt(self.count / np.maximum(n, 1))
        return np.where(self.unbounded(self.index, n), np.inf, limit)


@dataclass(frozen=True)
class Decision:
    """`uppers` are the limits of the quantities, and `lowers` those of their negatives.

    Only the points that are `among` count. A claim that is not `refutable` is open until it holds.
    """

    uppers: Sequence[Limit]
    lowers: Sequence[Limit]
    slack: Array | float = 0.0
    among: Any = np.True_
    refutable: bool = True

    def _holds(self, count: Array | float = 0, **options: bool) -> Any:
        return np.all([side.at(count, **options) <= self.slack for side in self.uppers], 0)

    def _fails(self, count: Array | float = 0, **options: bool) -> Any:
        return np.any([-side.at(count, **options) > self.slack for side in self.lowers], 0)

    @cached_property
    def holds(self) -> Any:
        return self._holds() & self.among

    @cached_property
    def fails(self) -> Any:
        return self._fails() & self.among & self.refutable

    @property
    def undecided(self) -> Any:
        return self.among & ~self.holds & ~self.fails.any(-1, keepdims=True)

    def _decided(self, count: Array | float = 0, **options: bool) -> Any:
        fails = (self._fails(count, **options) & self.undecided).any(-1) & self.refutable
        return fails | (self._holds(count, **options) | ~self.undecided).all(-1)

    def open(self, most: int) -> Any:
        """The points at which further replicates, up to `most`, could well decide the claim."""
        room = self.undecided & (self.uppers[0].count < most)
        may_hold = (self._holds(most, hope=True) & room) | ~self.undecided
        may_fail = self._fails(most, hope=True)
        too_early = self.uppers[0].count < FIRST_RUNG  # to trust a standard error
        return room & (may_hold.all(-1, keepdims=True) | may_fail | too_early)

    @cached_property
    def needed(self) -> Array:
        """The replicates that one claim's points need, if their means stay as they are."""
        counts = np.array(PROJECTED_COUNTS, float)[:, None]
        whole = np.where(self._decided(counts), counts[:, 0], np.inf).min()
        each = np.where(self._holds(counts), counts, np.inf).min(0)
        return np.where(self.undecided, np.minimum(each, whole), 0)

    def reason(self, most: int) -> tuple[Reason, int]:
        """Why one claim is undecided, and the point that shows it best."""
        limits, count = [*self.uppers, *self.lowers], self.uppers[0].count

        def worst(values: Array) -> int:
            return int(np.argmax(np.where(self.undecided, np.nan_to_num(values), -np.inf)))

        blocked = np.isinf(self.needed.max()) and self._decided(PROJECTED_COUNTS[-1], errors=False)
        if blocked or self._decided(errors=False):
            return Reason.UNRESOLVED, worst(self._holds(most, errors=False) * limits[0].error)
        index = np.max([side.index * side.unbounded(side.index, count) for side in limits], 0)
        against = np.any([side.unbounded(side.index, count) for side in self.uppers], 0)
        against = against & self._holds(PROJECTED_COUNTS[-1], tails=False)
        against = against | self._fails(tails=False)
        if (heavy := index * (against & self.undecided & (count >= TAIL_SEEN))).any():
            return Reason.HEAVY_TAIL, worst(heavy)
        near = self.needed.max() > 10 * most or not self.open(most).any()
        return Reason.EDGE if near else Reason.FEW_SEEDS, worst(self.needed)
