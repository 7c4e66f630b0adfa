"""The words of a verdict on a bound, a match or an order."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from orchestrator.analysis import caveats
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.scope import Scope
from orchestrator.analysis.verdicts import Outcome
from orchestrator.errors import counted
from orchestrator.spec.reports import Bound, Lower, Match

Points = Mapping[str, Array]
"""By name, arrays with an entry for each of a verdict's points."""


def bound_finding(
    scope: Scope, entry: Bound | Match | Lower, points: Points, labels: Points
) -> tuple[Outcome, str, list[str], dict[str, Any]]:
    """The outcome of the points together, with its finding, notes and numbers."""
    tally = {str(outcome): int(np.sum(points["outcome"] == outcome)) for outcome in Outcome}
    outcome = next(outcome for outcome in Outcome if tally[outcome])
    numbers: dict[str, Any] = {"points": tally, "lost_cells": 0}
    measured = ~np.isnan(points["difference"])
    if not measured.any():
        undefined = outcome == Outcome.NOT_APPLICABLE
        finding = "A side is NaN here." if undefined else "None of its cells is done."
        return outcome, finding, [], numbers

    count = int(points["replicates"][measured].min())
    total = counted(sum(tally.values()) - tally[Outcome.NOT_APPLICABLE], "point")
    total += "" if scope.over is None else f" ({caveats.replicates(count, points['marks'])})"
    holds = f"It holds at {tally[Outcome.SUPPORTED]:,} of {total}"
    opening = {
        Outcome.SUPPORTED: f"{holds}.",
        Outcome.CONTRADICTED: f"It fails at {tally[outcome]:,} of {total}.",
    }.get(outcome, f"{holds}, and is undecided at {tally[Outcome.INCONCLUSIVE]:,}.")
    extreme, quoted = _extreme(entry, points, labels, outcome)
    sentences = [opening, *extreme]
    numbers |= quoted | {"replicates": count}
    if tally[Outcome.NOT_APPLICABLE]:
        sentences.append(f"A side is NaN at {tally[Outcome.NOT_APPLICABLE]:,} more.")
    notes = []
    if constant := int(points["constant"].sum()):
        notes.append(
            f"At {counted(constant, 'point')} all the replicates agree, and are taken to have no "
            "noise. An event too rare to be among them would go unseen."
        )
    return outcome, " ".join(sentences), notes, numbers


def at_a_pole(points: int) -> str:
    return (
        f"A heavy tail. At {counted(points, 'point')} the prediction is infinite, which no sample "
        "can confirm or refute. Narrow the claim with `where`."
    )


def _extreme(
    entry: Bound | Match | Lower, points: Points, labels: Points, outcome: Outcome
) -> tuple[list[str], dict[str, Any]]:
    """Sentences on the point that is worst for the claim, and the numbers that they quote."""
    measured, ratio = ~np.isnan(points["difference"]), points["ratio"]
    in_ratios = not np.isnan(ratio[measured]).any()
    severity = ratio - 1 if in_ratios else points["difference"]
    severity = np.abs(severity) if isinstance(entry, Match) else severity
    deciding = measured & (points["outcome"] == outcome)
    worst = int(np.nanargmax(np.where(deciding if deciding.any() else measured, severity, np.nan)))
    at = {name: values.tolist()[worst] for name, values in labels.items()}
    one, other = float(points["mean"][worst]), float(points["baseline_mean"][worst])
    subject = "Among those it" if 0 < deciding.sum() < measured.sum() else "It"
    extreme = "furthest off" if isinstance(entry, Match) else "closest" if one <= other else "worst"
    place = f"{subject} is {extreme} at {caveats.describe(at)}, where the" if at else "The"
    factor = entry.factor if isinstance(entry, Lower) else 1
    times = "" if factor == 1 else f"{factor:g} times "
    sentences = [f"{place} means are {one:.4g} against {times}{other / factor:.4g}."]
    ratios = ratio[measured] if in_ratios and measured.sum() > 1 else None
    if isinstance(entry, Match):
        if ratios is not None:
            span = f"{ratios.min():.3f} to {ratios.max():.3f}"
            sentences.append(
                f"Their ratio runs from {span}, for a tolerance of {entry.tolerance:g}."
            )
        else:
            sentences.append(f"The tolerance is {entry.tolerance:g}.")
        return sentences, {"worst": at, "mean": one, "to": other, "ratio": float(ratio[worst])}
    if isinstance(entry, Lower):
        if ratios is not None:
            least, most = (_rounded(factor * f(ratios)) for f in (np.min, np.max))
            sentences.append(f"Their ratio runs from {least} to {most}.")
        numbers = {"mean": one, "than": other / factor, "ratio": factor * float(ratio[worst])}
        return sentences, {"worst": at} | numbers
    if outcome == Outcome.SUPPORTED and ratios is not None:
        with np.errstate(divide="ignore"):
            least, most = (_rounded(f(1 / ratios)) for f in (np.min, np.max))
        sentences.append(f"The larger side is {least} to {most} times the smaller.")
    return sentences, {"worst": at, "smaller": one, "larger": other}


def _rounded(factor: float) -> str:
    return f"{float(f'{factor:.3g}'):,.7g}"
