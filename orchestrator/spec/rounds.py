"""The replicates that `settle` and `precision` add to a study's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Rounds:
    """A cube's record of its rounds, which holds for as long as a study has the label `after`.

    The labels of `over` that follow `after`, up to `last`, were added at some points only. Every
    limit and interval shares its risk among `looks` looks at the results.
    """

    over: str
    after: int
    last: int
    looks: int = 1

    @classmethod
    def stored(cls, attrs: Mapping[Any, Any], grid: Mapping[str, Any]) -> "Rounds | None":
        """`grid` has a study's own labels."""
        if "rounds" not in attrs:
            return None
        rounds = cls(**attrs["rounds"])
        labels = grid.get(rounds.over)
        if not isinstance(labels, list | range) or rounds.after not in labels:
            return None
        return cls(rounds.over, max(labels), max(rounds.last, *labels), rounds.looks)

    @property
    def added(self) -> range:
        return range(self.after + 1, self.last + 1)
