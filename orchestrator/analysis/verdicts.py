"""What the data say of an expectation."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from orchestrator.analysis.caveats import describe
from orchestrator.analysis.roles import Fields


class Outcome(StrEnum):
    CONTRADICTED = "contradicted"
    INCONCLUSIVE = "inconclusive"
    SUPPORTED = "supported"
    NOT_APPLICABLE = "not_applicable"


@dataclass(frozen=True)
class Verdict:
    """The outcome of one expectation, at one combination of the axes that it leaves alone.

    Attributes
    ----------
    verdict : {"supported", "contradicted", "inconclusive", "not_applicable"}
        The outcome.
    claim : str
        The expectation, in words.
    at : dict
        The combination's labels.
    finding : str
        What was measured, in words.
    notes : tuple of str
        What qualifies it.
    numbers : dict
        The values that those words quote, such as ``slope``, ``low`` and ``high``. An
        inconclusive verdict has a ``reason``.
    """

    verdict: Outcome
    claim: str
    at: dict[str, Any]
    finding: str
    notes: tuple[str, ...] = ()
    numbers: dict[str, Any] = field(default_factory=dict)

    @property
    def where(self) -> str:
        return describe(self.at)

    def __str__(self) -> str:
        subject = f"{self.claim} ({self.where})" if self.at else self.claim
        return " ".join([f"{self.verdict}: {subject}.", self.finding, *self.notes])


@dataclass(frozen=True)
class Shortfall:
    """Where a verdict wants more replicates, and about how many each of those points `needs`.

    `cells` is of (side, point), and has the flat position in the scope of the last replicate used.
    One that is `for_width` comes from a `precision`, whatever the verdict.
    """

    at: dict[str, Any]
    cells: Any
    needs: Any
    for_width: bool = False


@dataclass(frozen=True)
class Judgement:
    """All of one expectation's verdicts, and the numbers behind them at every combination."""

    verdicts: list[Verdict]
    fields: Fields = field(default_factory=dict)
    shortfalls: list[Shortfall] = field(default_factory=list)


def decimals(uncertainty: float, most: int = 4) -> int:
    """Enough decimal places for a slope, to show two digits of its uncertainty."""
    if not 0 < uncertainty < math.inf:
        return 3
    return min(max(1 - math.floor(math.log10(uncertainty)), 2), most)
