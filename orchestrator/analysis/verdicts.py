"""What the data say of an expectation."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from orchestrator.analysis.axes import describe
from orchestrator.analysis.decisions import Reason
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.roles import Fields
from orchestrator.spec.reports import Bound, Claim, Lower, Match, Peak, Rate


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
    cells: Array
    needs: Array
    for_width: bool = False


@dataclass(frozen=True)
class Advice:
    """Why a verdict is inconclusive: with how many cells are `lost`, or replicates `needed`."""

    reason: Reason
    words: str
    lost: int = 0
    needed: float = 0
    shortfall: Shortfall | None = None

    @property
    def numbers(self) -> dict[str, Any]:
        needed = {"replicates_needed": self.needed} if self.needed else {}
        return {"reason": str(self.reason), "lost_cells": self.lost} | needed


@dataclass
class Finding:
    """A `Verdict` in the making."""

    outcome: Outcome
    words: str
    advice: Advice | None = None
    notes: list[str] = field(default_factory=list)
    numbers: dict[str, Any] = field(default_factory=dict)


@dataclass
class Judgement:
    """All of one expectation's verdicts, and the numbers behind them at every combination."""

    entry: Claim
    verdicts: list[Verdict] = field(default_factory=list)
    fields: Fields = field(default_factory=dict)
    shortfalls: list[Shortfall] = field(default_factory=list)

    def add(self, at: dict[str, Any], found: Finding) -> None:
        words, numbers = found.words, found.numbers
        if advice := found.advice:
            words, numbers = f"{words} {advice.words}", numbers | advice.numbers
            self.shortfalls += filter(None, [advice.shortfall])
        claim = claim_text(self.entry)
        self.verdicts.append(Verdict(found.outcome, claim, at, words, tuple(found.notes), numbers))


def worst_first(verdicts: Iterable[Verdict]) -> list[Verdict]:
    return sorted(verdicts, key=lambda verdict: list(Outcome).index(verdict.verdict))


def claim_text(
    entry: Claim,
    name: Callable[[str], str] = str,
    setting: Callable[[Mapping[str, Any]], str] = describe,
) -> str:
    """The claim in words. Each formula passes through `name`, and each label through `setting`."""

    def labels(chosen: Mapping[str, tuple[Any, ...]]) -> str:
        each = (" or ".join(setting({key: x}) for x in values) for key, values in chosen.items())
        return ", ".join(each) or "any other label"

    if isinstance(entry, Rate):
        side = {"both": "", "at_most": "at most ", "at_least": "at least "}[entry.side]
        claim = (
            f"The log-log slope of {name(entry.rate)} against {name(entry.along)} is "
            f"{side}{name(entry.exponent)}, to within {entry.tolerance:g}"
        )
        claim += f", and not {name(entry.rival)}" if entry.rival else ""
    elif isinstance(entry, Match):
        within = f"within {100 * entry.tolerance:g}% of"
        claim = f"On average, {name(entry.match)} is {within} {name(entry.to)}"
    elif isinstance(entry, Bound):
        claim = f"On average, {name(entry.bound)}"
    elif isinstance(entry, Lower):
        below = "lower than" if entry.factor == 1 else f"below {entry.factor:g} times that"
        claim = f"On average, {name(entry.lower)} at {labels(entry.of)} is {below}"
        claim += f" at {labels(entry.than)}"
    else:
        extreme = "largest" if isinstance(entry, Peak) else "smallest"
        ends = " and ".join(map(name, entry.between))
        claim = f"On average, {name(entry.output)} is {extreme} with {name(entry.along)} between "
        claim += ends
    claim += f", at the best {name(entry.best)}" if entry.best else ""
    claim += f" for each {name(entry.along)}" if isinstance(entry, Rate) and entry.pointwise else ""
    claim += f", where {name(entry.where)}" if entry.where else ""
    return f"{entry.name}: {claim}" if entry.name else claim
