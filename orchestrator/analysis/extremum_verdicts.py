"""Verdicts on a peak or a trough: the leading label against each on the range's other side."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from orchestrator.analysis import caveats
from orchestrator.analysis.advice import advise, missing_cells
from orchestrator.analysis.axes import (
    broadcast,
    combinations,
    format_label,
    is_numeric,
    labels_at,
    pick,
)
from orchestrator.analysis.means import mean_fields
from orchestrator.analysis.resampling import Array, mean_and_count
from orchestrator.analysis.roles import Roles
from orchestrator.analysis.scope import Mark, Scope
from orchestrator.analysis.sides import NONE, Measured, Replicates, cell_numbers, decide_pair, rows
from orchestrator.analysis.verdicts import Finding, Judgement, Outcome
from orchestrator.errors import InputError, counted
from orchestrator.spec.reports import Peak, Trough

ROUNDING = 1e-9


def judge_extremum(scope: Scope, entry: Peak | Trough) -> Judgement:
    """One verdict for each combination of the other axes."""
    (measured,), roles = Measured.of(scope, entry.output), scope.roles(entry.best, entry.along)
    if roles.along is None:
        raise InputError(f"{entry.along} is fixed here, so nothing peaks along it.")
    raw = mean_fields(measured.values, replace(roles, along=None))
    fields = roles.labelled(raw, measured.values)
    fields = {name: field.transpose(..., roles.along) for name, field in fields.items()}
    points, cells = fields["mean"], cell_numbers(scope)
    x, low, high = (_numbers(scope, text, points) for text in (entry.along, *entry.between))
    slack = ROUNDING * np.where(np.isfinite(x), np.abs(x), 0)
    inside = (low - slack <= x) & (x <= high + slack)
    fields["in_range"] = points.copy(data=inside)
    judgement, outcomes = Judgement(entry), np.full(points.shape, "", dtype=object)
    for position in combinations(points.isel({roles.along: 0})):
        index: dict[Any, Any] = position | {roles.along: np.arange(x.shape[-1])}
        index |= {roles.best: pick(raw["index"], position)} if roles.best else {}
        own, here = rows(cells, roles.over, index), tuple(position.values())
        if not (asked := (own != NONE).any(-1)).any():
            continue
        curve = Replicates.of([measured], own[asked][None])
        at = labels_at(points, position)
        labels, within = x[here][asked], inside[here][asked]
        found = _finding(scope, entry, roles, measured, curve, labels, within, at)
        found.notes += caveats.field_notes(fields, position, roles.best)
        found.notes += curve.notes(measured.marks, pick(cells, position), roles.best)
        judgement.add(at, found)
        outcomes[here] = np.where(asked, str(found.outcome), "")
    judgement.fields = fields | {"verdict": points.copy(data=outcomes)}
    return judgement


def _numbers(scope: Scope, text: str, points: xr.DataArray) -> Array:
    values = scope.parameter(text)
    if not is_numeric(values):
        raise InputError(f"{text} is not a number, so no label lies between two ends of it.")
    for dim in set(values.dims) - set(points.dims):
        raise InputError(f"{text} changes with {dim}, which has another role.")
    return broadcast(values, points.sizes)


def _finding(
    scope: Scope,
    entry: Peak | Trough,
    roles: Roles,
    measured: Measured,
    curve: Replicates,
    x: Array,
    inside: Array,
    at: dict[str, Any],
) -> Finding:
    sign, extreme = (1, "largest") if isinstance(entry, Peak) else (-1, "smallest")
    means, counts = mean_and_count(curve.values[0])
    defined = (counts > 0) | ~(curve.marks[0] == Mark.NO_VALUE).any(-1)
    if not (inside & defined).any() or not (~inside & defined).any():
        where = "outside" if (inside & defined).any() else "in"
        words = f"No label with a value has {entry.along} {where} the range."
        return Finding(Outcome.NOT_APPLICABLE, words)
    if not counts.any() and (advice := missing_cells(scope, curve)):
        return Finding(Outcome.INCONCLUSIVE, "None of its cells is done.", advice)

    leader = _leader(sign * curve.values[0], np.flatnonzero(counts))
    rivals = np.flatnonzero(defined & (inside != inside[leader]))
    sample = Replicates.of([measured] * 2, curve.cells[0, [rivals, np.full(rivals.size, leader)]])
    # Any label on the leader's side could have led by luck, and any candidate have been tuned so.
    chances = int(np.sum(defined & (inside == inside[leader])))
    chances *= scope.marks.sizes[roles.best] if roles.best else 1
    weights = [(sign, -sign)]
    decision, _ = decide_pair(
        scope, roles, [measured] * 2, sample, weights, (chances, 1), is_order=True
    )
    decision = replace(decision, refutable=False, among=np.ones(rivals.size, bool))

    def label(point: int) -> str:
        return f"{entry.along} = {format_label(x[[point]].tolist()[0])}"

    gaps = sign * (sample.means[0][0] - sample.means[0][1])
    nearest = rivals[np.argmax(np.nan_to_num(gaps, nan=-np.inf))]
    here, there = ("in", "outside") if inside[leader] else ("outside", "in")
    beaten, fewest = int(decision.holds.sum()), int(counts[defined].min())
    replicates = "" if roles.exact else f" ({caveats.replicates(fewest, curve.marks)})"
    words = (
        f"The {extreme} mean is {means[leader]:.4g}, at {label(leader)}, {here} the range. It is "
        f"clearly {'above' if sign > 0 else 'below'} {beaten:,} of "
        f"{counted(rivals.size, 'label')} {there} it{replicates}; the nearest is "
        f"{means[nearest]:.4g}, at {label(nearest)}."
    )
    numbers = {"label": x[[leader]].tolist()[0], "mean": float(means[leader]), "lost_cells": 0}
    numbers |= {"nearest": x[[nearest]].tolist()[0], "replicates": fewest}
    found = Finding(Outcome.INCONCLUSIVE, words, numbers=numbers)
    if undefined := int(np.sum(~defined)):
        found.notes.append(f"{entry.output} is NaN at {counted(undefined, 'label')}.")
    if x[leader] in (x.min(), x.max()):
        found.notes.append(f"That is at the edge of the grid, so the {extreme} may lie beyond.")
    if beaten == rivals.size:
        found.outcome = Outcome.SUPPORTED if inside[leader] else Outcome.CONTRADICTED
    else:
        found.advice = advise(scope, entry, sample, decision, at)
    return found


def _leader(values: Array, points: Array) -> int:
    """The largest mean. Two labels may have unequal replicates, and compete on those they share."""
    leader = points[np.argmax(np.nan_to_num(mean_and_count(values[points])[0], nan=-np.inf))]
    for _ in points:
        gaps = np.nan_to_num(mean_and_count(values[points] - values[leader])[0])
        if gaps.max() <= 0:
            break
        leader = points[gaps.argmax()]
    return int(leader)
