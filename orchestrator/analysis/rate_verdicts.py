"""Verdicts on a rate: where the slope's interval lies against the exponent and its tolerance."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from orchestrator.analysis import caveats
from orchestrator.analysis.advice import advise, missing_cells
from orchestrator.analysis.axes import (
    Position,
    broadcast,
    combinations,
    format_label,
    is_numeric,
    labels_at,
    pick,
)
from orchestrator.analysis.decisions import Decision, Limit, Reason
from orchestrator.analysis.intervals import RISK, student
from orchestrator.analysis.rates import (
    NO_VALUES,
    PROBLEMS,
    ROUNDING,
    TOO_FEW_SIZES,
    Leeway,
    rate_fields,
)
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.roles import WINDOW, Fields, Roles
from orchestrator.analysis.scope import Mark, Scope
from orchestrator.analysis.sides import NONE, Measured, Replicates, cell_numbers
from orchestrator.analysis.tails import is_unbounded
from orchestrator.analysis.verdicts import Advice, Finding, Judgement, Outcome, Shortfall
from orchestrator.errors import InputError
from orchestrator.spec.reports import Rate

SLIGHT_BEND = 0.05
MARGIN = 1.1


def judge_rate(scope: Scope, rate: Rate) -> Judgement:
    """One verdict for each curve."""
    (measured,), roles = Measured.of(scope, rate.rate), scope.roles(rate.best, rate.along)
    values, cells = measured.values, cell_numbers(scope)
    sizes = scope.parameter(rate.along)
    raw = rate_fields(values, sizes, roles, pointwise=rate.pointwise, errors=measured.errors)
    weights, halves = raw.pop("weight"), raw.pop("half")
    fields = roles.labelled(raw, values)
    for key in ("exponent", "rival") if rate.rival else ("exponent",):
        fields[key] = fields["slope"].copy(data=_exponents(scope, rate, key, roles, fields))
    chosen = roles.at_best(cells, raw).transpose(..., *filter(None, [roles.over]))
    judgement, outcomes = Judgement(rate), np.full(fields["slope"].shape, "", dtype=object)
    for position in combinations(fields["slope"]):
        considered, weight = pick(cells, position), np.atleast_1d(pick(weights, position))
        own = np.reshape(pick(chosen, position), (weight.size, 1, -1))
        if not (asked := (own != NONE).any((1, 2))).any():
            continue
        sample = Replicates.of([measured] * asked.sum(), own[asked], paired=False)
        fit = _numbers(fields, position) | {"tolerance": rate.tolerance, "side": rate.side}
        at, here = labels_at(values, position), tuple(position.values())
        half = float(pick(halves, position))
        limits = [_limit(fit, half, sample, weight[asked], sign, roles) for sign in (1, -1)]
        found = _finding(scope, rate, fit, sample, limits, at)
        if fit.pop("problem") != NO_VALUES:
            found.notes += _curve_notes(rate, fit, found.outcome, int(asked.sum()))
            found.notes += caveats.field_notes(fields, position, roles.best)
            found.notes += sample.notes(measured.marks, considered, roles.best)
        found.numbers = fit | {"lost_cells": 0}
        judgement.add(at, found)
        judgement.shortfalls += filter(None, [_too_wide(rate, at, sample, limits)])
        outcomes[here] = str(found.outcome)
    # The labels chosen size by size stay in the verdicts' numbers: a table has a row for a curve.
    judgement.fields = {name: f for name, f in fields.items() if roles.along not in f.dims}
    judgement.fields["verdict"] = fields["slope"].copy(data=outcomes)
    return judgement


def _limit(
    fit: dict[str, Any], half: float, sample: Replicates, weights: Array, sign: int, roles: Roles
) -> Limit:
    """The upper limit of `sign` times the slope."""
    leeway = Leeway.of(sample.values[:, 0], sample.errors[:, 0], sign * weights[None], roles)
    risk, count = RISK / roles.looks, np.array([fit["replicates"]])

    def sampling(n: Array) -> Any:
        shrunk = np.sqrt(count / n) * student(n, roles.looks) / student(count, roles.looks)
        return sign * fit["slope"] + half * shrunk

    return Limit(
        sampling,
        lambda index, n: is_unbounded(index, np.maximum(n, leeway.count), risk),
        count,
        np.array([fit["se"]]),
        leeway.index,
        leeway.allowance,
        leeway.error,
    )


def _decision(limits: list[Limit], least: float, most: float) -> Decision:
    def beyond(limit: Limit, end: float) -> Limit:
        return replace(limit, sampling=lambda n: limit.sampling(n) - end)

    high, low = limits
    return Decision(
        [beyond(high, most), beyond(low, -least)], [beyond(low, -most), beyond(high, least)]
    )


def _too_wide(
    rate: Rate, at: dict[str, Any], sample: Replicates, limits: list[Limit]
) -> Shortfall | None:
    """Only the interval's width counts, so that `precision` cannot stop on a welcome answer."""
    count = limits[0].count
    half, later = (sum(each.at(n, errors=False) for each in limits) / 2 for n in (0, 4 * count))
    is_alone = count == 1 and np.all(np.fmax.reduce(sample.values, -1) > 0)
    if not rate.precision or not (half > rate.precision or is_alone):
        return None
    growth = MARGIN * np.maximum(1, 2 * later / rate.precision) ** 2
    needs = np.ceil(count * np.where(np.isfinite(half), growth, 4))
    return Shortfall(at, sample.last, needs, for_width=True)


def allowed_slopes(fit: Mapping[str, Any]) -> tuple[float, float]:
    """Those within the tolerance, and nearer to the exponent than to any rival that differs."""
    exponent, rival = fit["exponent"], fit.get("rival", math.nan)
    least = -math.inf if fit["side"] == "at_most" else exponent - fit["tolerance"] - ROUNDING
    most = math.inf if fit["side"] == "at_least" else exponent + fit["tolerance"] + ROUNDING
    if rival > exponent + ROUNDING:
        most = min(most, (exponent + rival) / 2)
    if rival < exponent - ROUNDING:
        least = max(least, (exponent + rival) / 2)
    return least, most


def _exponents(scope: Scope, rate: Rate, key: str, roles: Roles, fields: Fields) -> Array:
    exponent = scope.parameter(getattr(rate, key)).variable
    if not is_numeric(exponent):
        raise InputError(f"The {key} {getattr(rate, key)} is not a number.")
    for dim in {roles.along, roles.best, roles.over} & set(exponent.dims):
        first = exponent.isel({dim: 0})
        if (abs(exponent - first) > ROUNDING).any():
            raise InputError(f"The {key} changes with {dim}, so no one slope can match it.")
        exponent = first
    return broadcast(exponent, fields["slope"].sizes).astype(float)


def _numbers(fields: Fields, position: Position) -> dict[str, Any]:
    picked = {name: np.asarray(pick(field, position)).tolist() for name, field in fields.items()}
    local = {n.removeprefix("local_"): picked.pop(n) for n in fields if WINDOW in fields[n].dims}
    windows = [dict(zip(local, row, strict=True)) for row in zip(*local.values(), strict=True)]
    return picked | {"local": [window for window in windows if math.isfinite(window["slope"])]}


def _finding(
    scope: Scope,
    rate: Rate,
    fit: dict[str, Any],
    sample: Replicates,
    limits: list[Limit],
    at: dict[str, Any],
) -> Finding:
    missing = missing_cells(scope, sample)
    if fit["problem"] == NO_VALUES:
        if np.any(sample.marks == Mark.NO_VALUE):
            return Finding(Outcome.NOT_APPLICABLE, f"{rate.rate} is NaN here.")
        return Finding(Outcome.INCONCLUSIVE, "None of its cells is done.", missing)
    if fit["problem"]:
        finding = f"There is no slope: {PROBLEMS[fit['problem']]}."
        if fit["problem"] != TOO_FEW_SIZES:
            return Finding(Outcome.NOT_APPLICABLE, finding)
        more = Advice(Reason.FEW_SIZES, f"Add labels of {rate.along}, or widen `where`.")
        return Finding(Outcome.INCONCLUSIVE, finding, missing or more)
    low, high, exponent = fit["low"], fit["high"], fit["exponent"]
    places = _decimals(fit["se"] * student(fit["replicates"]))
    slope = f"The slope is {fit['slope']:.{places}f}"
    tuned = next((name for name in fit if name.startswith("best_")), None)
    if tuned is not None and not rate.pointwise:
        slope = f"At {tuned.removeprefix('best_')} = {format_label(fit[tuned])} the{slope[3:]}"
    for key in ("exponent", "rival"):
        if not math.isfinite(fit.get(key, 0)):
            return Finding(Outcome.NOT_APPLICABLE, f"{slope}, but the {key} is undefined here.")
    if scope.over is not None and not math.isnan(low):
        replicates = caveats.replicates(fit["replicates"], sample.marks)
        slope += f" (95% interval {low:.{places}f} to {high:.{places}f}, {replicates})"
    theory = f"the predicted {exponent:.{places}f}"
    beyond = f"more than {rate.tolerance:g} " if rate.tolerance else ""
    inside = {
        "both": f"within {rate.tolerance:g} of {theory}",
        "at_most": f"at most {rate.tolerance:g} above {theory}" if beyond else f"below {theory}",
        "at_least": f"at most {rate.tolerance:g} below {theory}" if beyond else f"above {theory}",
    }[rate.side]
    rival = f"the rival {fit.get('rival', 0):.{places}f}"
    if abs(fit.get("rival", exponent) - exponent) > ROUNDING:
        inside += f", and nearer to that than to {rival}"
    decision = _decision(limits, *allowed_slopes(fit))
    if missing and missing.lost:
        return Finding(Outcome.INCONCLUSIVE, f"{slope}, and should be {inside}.", missing)
    if decision.holds.all():
        if scope.over is not None and not low - ROUNDING <= exponent <= high + ROUNDING:
            word = "though" if _rests_on_tolerance(fit) else "and"
            inside += f", {word} the interval excludes {exponent:.{places}f} itself"
        return Finding(Outcome.SUPPORTED, f"{slope}: {inside}.")
    if decision.fails.any():
        least, most = allowed_slopes(fit | {"rival": math.nan})
        why = f"{beyond}{'above' if low > most else 'below'} {theory}"
        if low <= most and high >= least:
            why = f"nearer to {rival} than to {theory}"
            why += f", whatever the tolerance of {rate.tolerance:g}"
        return Finding(Outcome.CONTRADICTED, f"{slope}: {why}.")
    finding = f"{slope}: too uncertain to say whether it is {inside}."
    return Finding(Outcome.INCONCLUSIVE, finding, advise(scope, rate, sample, decision, at))


def _decimals(uncertainty: float) -> int:
    """Enough decimal places for a slope, to show two digits of its uncertainty."""
    if not 0 < uncertainty < math.inf:
        return 3
    return min(max(1 - math.floor(math.log10(uncertainty)), 2), 4)


def _rests_on_tolerance(fit: dict[str, Any]) -> bool:
    least, most = allowed_slopes(fit | {"tolerance": 0, "rival": math.nan})
    return bool(fit["low"] > most or fit["high"] < least)


def _curve_notes(rate: Rate, fit: dict[str, Any], outcome: Outcome, sizes: int) -> list[str]:
    notes = []
    if outcome == Outcome.SUPPORTED and _rests_on_tolerance(fit) and not rate.rival:
        notes.append(
            "The support rests on the tolerance. To rule out another theory, give `rival`."
        )
    if fit["points"] < sizes:
        notes.append(f"There are values at only {fit['points']:,} of the {sizes:,} sizes.")
    first, second = fit["first_half"], fit["second_half"]
    if fit["bends"] and abs(second - first) > SLIGHT_BEND:
        notes.append(
            f"The curve bends, so it is no single power law: its slope is {first:.2f} over the "
            f"smaller half of {rate.along} and {second:.2f} over the larger."
        )
    if fit["points"] == 2 and math.isfinite(fit["slope"]):
        notes.append("Two sizes cannot show whether the curve bends.")
    if rate.precision and (half := (fit["high"] - fit["low"]) / 2) > rate.precision:
        notes.append(f"The half-width is {half:.2g}, above the {rate.precision:g} asked for.")
    return notes
