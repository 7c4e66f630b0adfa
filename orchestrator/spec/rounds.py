"""The replicates that `settle` and `precision` add to a study's own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

FIRST_RUNG = 20
SETTLE, MAX_REPLICATES = 1000, 100_000


@dataclass(frozen=True)
class Rounds:
    """A cube's record of its rounds, which holds for as long as a study has the label `after`.

    The labels of `over` that follow `after`, up to `last`, were added at some points only. Every
    limit and interval shares its risk among `looks` looks at the results. `most` is the limit of
    the latest `settle`.
    """

    over: str
    after: int
    last: int
    looks: int = 1
    most: int = 0

    @classmethod
    def stored(cls, attrs: Mapping[Any, Any], grid: Mapping[str, Any]) -> "Rounds | None":
        """`grid` has a study's own labels."""
        if "rounds" not in attrs:
            return None
        rounds = cls(**attrs["rounds"])
        labels = grid.get(rounds.over)
        if not isinstance(labels, list | range) or rounds.after not in labels:
            return None
        return replace(rounds, after=max(labels), last=max(rounds.last, *labels))

    def settling(self, own: int, most: int) -> "Rounds":
        """Ready to take a study's `own` replicates up to `most`. Earlier looks still count."""
        rungs = ladder(own, most)
        earlier = self.most > own and self.most not in rungs
        return replace(self, looks=max(self.looks, len(rungs) + earlier), most=most)

    @property
    def added(self) -> range:
        return range(self.after + 1, self.last + 1)


def ladder(own: int, most: int) -> list[int]:
    """The numbers of replicates at which `settle` looks. They double, with no small last step."""
    rungs = [own]
    while rungs[-1] < most:
        rung = max(2 * rungs[-1], FIRST_RUNG)
        rungs.append(rung if 1.25 * rung < most else most)
    return rungs


def most_replicates(given: object) -> float | None:
    if given is None or isinstance(given, bool):
        return SETTLE if given else None
    if not isinstance(given, int | float) or not 2 <= given <= MAX_REPLICATES:
        raise ValueError(f"should be true, or a number of replicates from 2 to {MAX_REPLICATES:,}.")
    return given
