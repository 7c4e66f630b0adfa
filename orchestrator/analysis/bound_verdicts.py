"""Verdicts on a bound, a match or an order: inequalities between means, paired by replicate."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from orchestrator.analysis import caveats
from orchestrator.analysis.advice import advise
from orchestrator.analysis.bound_findings import at_a_pole, bound_finding
from orchestrator.analysis.caveats import Position, pick
from orchestrator.analysis.decisions import Reason
from orchestrator.analysis.means import tune
from orchestrator.analysis.pairs import pair_fields
from orchestrator.analysis.roles import Fields, Roles, is_numeric
from orchestrator.analysis.samples import (
    NONE,
    Measured,
    Replicates,
    cell_numbers,
    decide_pair,
    rows,
    take,
)
from orchestrator.analysis.scope import Scope
from orchestrator.analysis.sides import Side
from orchestrator.analysis.verdicts import Judgement, Outcome, Shortfall, Verdict
from orchestrator.errors import InputError
from orchestrator.spec.reports import Bound, Lower, Match

Inequality = Bound | Match | Lower


def judge_bound(scope: Scope, entry: Inequality, claim: str) -> Judgement:
    """One verdict for each combination of text labels, covering all the numeric ones."""
    roles, is_order = scope.roles(entry.best, entry.along), isinstance(entry, Lower)
    measured = Measured.of(scope, *entry.sides)
    cells = opposed(scope, entry, roles) if isinstance(entry, Lower) else [cell_numbers(scope)] * 2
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
    chosen = [
        caveats.marks_at_best(*two, roles) != NONE for two in zip(cells, choices, strict=True)
    ]
    requested = (chosen[0] & chosen[1]).any(roles.over or []).transpose(*points.dims)
    candidates = _candidates(cells, roles, is_order)
    verdicts: list[Verdict] = []
    shortfalls: list[Shortfall] = []
    outcomes = np.full(points.shape, "", dtype=object)
    for position in caveats.combinations(points.isel(dict.fromkeys(pooled, 0))):
        if not np.any(asked := pick(requested, position)):
            continue
        index = _index(position, pooled, asked)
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
        poles = _at_a_pole(entry, roles, here)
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
        outcome, finding, notes, numbers = bound_finding(scope, entry, here, labels)
        at = caveats.labels_at(one, position)
        if outcome == Outcome.INCONCLUSIVE and poles.any():
            finding += f" {at_a_pole(int(poles.sum()))}"
            numbers["reason"] = str(Reason.HEAVY_TAIL)
        elif outcome == Outcome.INCONCLUSIVE:
            advice = advise(scope, entry, sample, decision, at)
            finding, numbers = f"{finding} {advice.words}", numbers | advice.numbers
            shortfalls += filter(None, [advice.shortfall])
        if np.any(here["replicates"]):
            notes += caveats.field_notes(fields, position, roles.best)
            considered = np.array([pick(own, position) for own in cells])
            notes += sample.notes(measured[0].marks, considered, roles.best)
        verdicts.append(Verdict(outcome, claim, at, finding, tuple(notes), numbers))
    fields["verdict"] = points.copy(data=outcomes)
    if roles.best and roles.along:
        verdicts = _with_pointwise_notes(scope, entry, verdicts)
    return Judgement(verdicts, _renamed(fields, entry), shortfalls)


def _candidates(cells: Sequence[xr.DataArray], roles: Roles, is_order: bool) -> tuple[int, int]:
    """How many labels could, by luck, make the claim pass; and make it fail."""
    if roles.best is None:
        return 1, 1
    one, other = (int((own != NONE).sum(roles.best).max()) for own in cells)
    return one, other if is_order else 1


def _index(position: Position, pooled: list[Any], asked: Any) -> dict[Any, Any]:
    """For each axis, the positions of one verdict's points."""
    index = dict(zip(pooled, np.nonzero(asked), strict=True)) if pooled else {}
    return index | {dim: np.full(np.sum(asked), at) for dim, at in position.items()}


def _gather(field: xr.DataArray, index: dict[Any, Any]) -> Any:
    count = max(map(len, index.values()), default=1)
    return np.broadcast_to(pick(field, index), count)


def _weights(entry: Inequality, second: Any) -> list[tuple[Any, Any]]:
    if isinstance(entry, Match):  # |a - b| <= tolerance · |b|
        allowance = entry.tolerance * np.where(second < 0, -1, 1)[:, None]
        return [(1, -1 - allowance), (-1, 1 - allowance)]
    return [(1, -entry.factor if isinstance(entry, Lower) else -1)]


def _at_a_pole(entry: Inequality, roles: Roles, here: Any) -> Any:
    """Where the predicted mean is infinite. The mean of a sample is finite even if that is so."""
    is_sampled_match = isinstance(entry, Match) and not roles.exact
    return np.isinf(here["baseline_mean"]) & np.isfinite(here["mean"]) & is_sampled_match


def _is_constant(sides: list[Side]) -> Any:
    """Where neither side varies among the replicates, and no discrete output might."""
    constant = np.full(len(sides[0].values), not all(side.is_formula for side in sides))
    for side in sides:
        constant &= np.fmin.reduce(side.values, -1) == np.fmax.reduce(side.values, -1)
        for change in side.changes.values():
            constant &= ~(np.abs(change) > 0).any(-1)
    return constant


def _with_pointwise_notes(
    scope: Scope, entry: Inequality, verdicts: list[Verdict]
) -> list[Verdict]:
    if all(verdict.verdict != Outcome.CONTRADICTED for verdict in verdicts):
        return verdicts
    pointwise = judge_bound(scope, entry.model_copy(update={"along": None}), "").verdicts
    noted = []
    for verdict in verdicts:
        others = {v.verdict for v in pointwise if verdict.at.items() <= v.at.items()}
        outcome = next(filter(others.__contains__, Outcome), Outcome.CONTRADICTED)
        if verdict.verdict == Outcome.CONTRADICTED != outcome:
            note = (
                f"One {entry.best} serves every {entry.along} here. Tuned at each separately, the "
                f"claim is {outcome.replace('_', ' ')}: remove `along` if that is what you mean."
            )
            noted.append(replace(verdict, notes=(note, *verdict.notes)))
        else:
            noted.append(verdict)
    return noted


def _renamed(fields: Fields, entry: Inequality) -> Fields:
    if isinstance(entry, Match):
        names = {"baseline_mean": "to"}
        fields = {name: field for name, field in fields.items() if name not in ("low", "high")}
    elif isinstance(entry, Lower):
        names = {"baseline_mean": "than"}
        fields = fields | {"baseline_mean": fields["baseline_mean"] / entry.factor}
        fields |= {name: entry.factor * fields[name] for name in fields if "ratio" in name[:5]}
    else:
        names = {"mean": "smaller", "baseline_mean": "larger"}
    return {names.get(name, name): field for name, field in fields.items()}


def opposed(scope: Scope, entry: Lower, roles: Roles) -> list[xr.DataArray]:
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
