"""Verdicts on a bound, a match or an order: inequalities between means, paired by replicate."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from orchestrator.analysis import caveats
from orchestrator.analysis.advice import advise, at_a_pole
from orchestrator.analysis.axes import combinations, describe, is_numeric, labels_at, pick
from orchestrator.analysis.means import tune
from orchestrator.analysis.pairs import pair_fields
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.roles import Fields, Roles
from orchestrator.analysis.scope import Scope
from orchestrator.analysis.sides import (
    NONE,
    Measured,
    Replicates,
    Side,
    cell_numbers,
    decide_pair,
    rows,
    take,
)
from orchestrator.analysis.verdicts import Finding, Judgement, Outcome
from orchestrator.errors import InputError, counted
from orchestrator.spec.reports import Bound, Lower, Match

Inequality = Bound | Match | Lower
Points = Mapping[str, Array]
"""By name, arrays with an entry for each of a verdict's points."""


def judge_bound(scope: Scope, entry: Inequality) -> Judgement:
    """One verdict for each combination of text labels, covering all the numeric ones."""
    roles, is_order = scope.roles(entry.best, entry.along), isinstance(entry, Lower)
    measured = Measured.of(scope, *entry.sides)
    cells = _opposed(scope, entry, roles) if isinstance(entry, Lower) else [cell_numbers(scope)] * 2
    if roles.along not in cells[0].dims:  # each side has one label of it
        roles = replace(roles, along=None)
    one, other = (
        own.copy(data=take(side.values, own.values, np.nan))
        for side, own in zip(measured, cells, strict=True)
    )
    factor = entry.factor if isinstance(entry, Lower) else 1
    raw = pair_fields(one, factor * other, roles, tune_each=is_order)
    choices = [raw, tune(other, roles) if is_order and roles.best else raw]
    fields = roles.labelled(raw, one)
    if is_order and roles.best:
        theirs = roles.labelled(choices[1], other)
        fields["at_edge"] = fields["at_edge"] | theirs.pop("at_edge")
        fields |= {f"than_{name}": field for name, field in theirs.items()}
    points = fields["difference"]
    pooled = [dim for dim in points.dims if is_numeric(points[dim]) or dim == roles.along]
    chosen = [roles.at_best(*two) != NONE for two in zip(cells, choices, strict=True)]
    requested = (chosen[0] & chosen[1]).any(roles.over or []).transpose(*points.dims)
    # How many labels could, by luck, make the claim pass; and make it fail.
    tried = [int((own != NONE).sum(roles.best).max()) if roles.best else 1 for own in cells]
    candidates = tried[0], tried[1] if is_order else 1
    judgement, outcomes = Judgement(entry), np.full(points.shape, "", dtype=object)
    for position in combinations(points.isel(dict.fromkeys(pooled, 0))):
        if not np.any(asked := pick(requested, position)):
            continue
        index = dict(zip(pooled, np.nonzero(asked), strict=True)) if pooled else {}
        index |= {dim: np.full(np.sum(asked), at) for dim, at in position.items()}
        at_points = tuple(index[dim] for dim in points.dims)
        here = {name: _gather(field, index) for name, field in fields.items()}
        tuned = [{roles.best: _gather(c["index"], index)} if roles.best else {} for c in choices]
        sides = [rows(own, roles.over, index | at) for own, at in zip(cells, tuned, strict=True)]
        sample = Replicates.of(measured, np.array(sides))
        # Under tuning, the difference's standard error includes the doubt about the best label.
        least_se = here["se"] if roles.best else 0.0
        weights = _weights(entry, here["baseline_mean"])
        decision, read = decide_pair(
            scope, roles, measured, sample, weights, candidates, least_se, is_order
        )
        # A predicted mean may be infinite, but the mean of a sample is finite even then.
        poles = np.isinf(here["baseline_mean"]) & np.isfinite(here["mean"])
        poles &= isinstance(entry, Match) and not roles.exact
        decision = replace(decision, among=decision.among & ~poles)
        cases = {
            Outcome.SUPPORTED: decision.holds,
            Outcome.CONTRADICTED: decision.fails,
            Outcome.INCONCLUSIVE: decision.among | poles,
        }
        each = np.select(list(cases.values()), list(map(str, cases)), str(Outcome.NOT_APPLICABLE))
        outcomes[at_points] = each if at_points else each[0]
        fields["low"].values[at_points] = -decision.lowers[0].at().squeeze()
        fields["high"].values[at_points] = decision.uppers[0].at().squeeze()
        here |= {"outcome": each, "marks": sample.marks}
        here["constant"] = _is_constant(read) & (here["replicates"] > 1)
        labels = {str(dim): points[dim].values[index[dim]] for dim in pooled}
        found, at = _finding(scope, entry, here, labels), labels_at(one, position)
        if found.outcome == Outcome.INCONCLUSIVE and poles.any():
            found.advice = at_a_pole(int(poles.sum()))
        elif found.outcome == Outcome.INCONCLUSIVE:
            found.advice = advise(scope, entry, sample, decision, at)
        if np.any(here["replicates"]):
            found.notes += caveats.field_notes(fields, position, roles.best)
            considered = np.array([pick(own, position) for own in cells])
            found.notes += sample.notes(measured[0].marks, considered, roles.best)
        judgement.add(at, found)
    judgement.fields = _renamed(fields | {"verdict": points.copy(data=outcomes)}, entry)
    return judgement


def _gather(field: xr.DataArray, index: dict[Any, Any]) -> Array:
    count = max(map(len, index.values()), default=1)
    return np.broadcast_to(pick(field, index), count)


def _weights(entry: Inequality, second: Array) -> list[tuple[Any, Any]]:
    if isinstance(entry, Match):  # |a - b| <= tolerance · |b|
        allowance = entry.tolerance * np.where(second < 0, -1, 1)[:, None]
        return [(1, -1 - allowance), (-1, 1 - allowance)]
    return [(1, -entry.factor if isinstance(entry, Lower) else -1)]


def _is_constant(sides: list[Side]) -> Array:
    """Where neither side varies among the replicates, and no discrete output might."""
    constant = np.full(len(sides[0].values), not all(side.is_formula for side in sides))
    for side in sides:
        constant &= np.fmin.reduce(side.values, -1) == np.fmax.reduce(side.values, -1)
        for change in side.changes.values():
            constant &= ~(np.abs(change) > 0).any(-1)
    return constant


def _renamed(fields: Fields, entry: Inequality) -> Fields:
    if isinstance(entry, Match):
        names = {"baseline_mean": "to"}
        fields = {name: field for name, field in fields.items() if name not in ("low", "high")}
    elif isinstance(entry, Lower):
        names = {"baseline_mean": "than"}
        fields = fields | {"baseline_mean": fields["baseline_mean"] / entry.factor}
        fields |= {key: entry.factor * fields[key] for key in ("ratio", "ratio_low", "ratio_high")}
    else:
        names = {"mean": "smaller", "baseline_mean": "larger"}
    return {names.get(name, name): field for name, field in fields.items()}


def _opposed(scope: Scope, entry: Lower, roles: Roles) -> list[xr.DataArray]:
    """The cells of `of` and those of `than`, lined up on common axes.

    On an axis that they name, the side with one label faces each label of the other.
    """
    cells = cell_numbers(scope)
    masks = [scope.labelled(labels) for labels in (entry.of, entry.than)]
    masks = [masks[0] if entry.of else ~masks[1], masks[1] if entry.than else ~masks[0]]
    sides = [cells.where(mask.variable, NONE) for mask in masks]
    for key, side in zip(("of", "than"), sides, strict=True):
        if (side == NONE).all():
            raise InputError(f"The study has no cell here with the labels of `{key}`.")
    compared = {*masks[0].dims, *masks[1].dims} - {roles.best}
    for dim in [dim for dim in cells.dims if dim in compared]:
        others = [other for other in sides[0].dims if other != dim]
        kept = [np.flatnonzero((side != NONE).any(others)) for side in sides]
        longer = max(kept, key=len)
        if min(map(len, kept)) > 1:
            raise InputError(f"Both sides have several labels of {dim}. Name one, on either side.")
        labels = sides[0].isel({dim: longer}).coords
        sides = [
            xr.DataArray(side.variable.isel({dim: np.resize(own, longer.size)}), labels)
            for side, own in zip(sides, kept, strict=True)
        ]
        if longer.size == 1:
            sides = [side.isel({dim: 0}, drop=True) for side in sides]
    same = sides[0].variable == sides[1].variable
    same = same.all(roles.best) if roles.best else same
    sides = [side.where(~same, NONE) for side in sides]
    tuned = [roles.best] if roles.best else []
    if not ((sides[0] != NONE).any(tuned) & (sides[1] != NONE).any(tuned)).any():
        raise InputError("No cell of `of` has a cell of `than` with the same other labels.")
    return sides


def _finding(scope: Scope, entry: Inequality, points: Points, labels: Points) -> Finding:
    """Of the points together."""
    tally = {str(outcome): int(np.sum(points["outcome"] == outcome)) for outcome in Outcome}
    outcome = next(outcome for outcome in Outcome if tally[outcome])
    numbers: dict[str, Any] = {"points": tally, "lost_cells": 0}
    measured = ~np.isnan(points["difference"])
    if not measured.any():
        undefined = outcome == Outcome.NOT_APPLICABLE
        words = "A side is NaN here." if undefined else "None of its cells is done."
        return Finding(outcome, words, numbers=numbers)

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
    return Finding(outcome, " ".join(sentences), None, notes, numbers)


def _extreme(
    entry: Inequality, points: Points, labels: Points, outcome: Outcome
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
    place = f"{subject} is {extreme} at {describe(at)}, where the" if at else "The"
    factor = entry.factor if isinstance(entry, Lower) else 1
    times = "" if factor == 1 else f"{factor:g} times "
    sentences = [f"{place} means are {one:.4g} against {times}{other / factor:.4g}."]
    ratios = ratio[measured] if in_ratios and measured.sum() > 1 else None
    if isinstance(entry, Match):
        if ratios is None:
            sentences.append(f"The tolerance is {entry.tolerance:g}.")
        else:
            span = f"{ratios.min():.3f} to {ratios.max():.3f}"
            sentences += [f"Their ratio runs from {span}, for a tolerance of {entry.tolerance:g}."]
        return sentences, {"worst": at, "mean": one, "to": other, "ratio": float(ratio[worst])}
    if isinstance(entry, Lower):
        if ratios is not None:
            sentences.append(f"Their ratio runs from {_span(factor * ratios)}.")
        numbers = {"mean": one, "than": other / factor, "ratio": factor * float(ratio[worst])}
        return sentences, {"worst": at} | numbers
    if outcome == Outcome.SUPPORTED and ratios is not None:
        sentences.append(f"The larger side is {_span(1 / ratios)} times the smaller.")
    return sentences, {"worst": at, "smaller": one, "larger": other}


def _span(factors: Array) -> str:
    return " to ".join(f"{float(f'{end:.3g}'):,.7g}" for end in (factors.min(), factors.max()))
