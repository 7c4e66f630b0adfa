"""The next round of replicates: where a claim is open, or short of its `precision`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from orchestrator.analysis.axes import broadcast, describe
from orchestrator.analysis.expectations import judge
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.scope import Scope
from orchestrator.analysis.verdicts import Outcome, Shortfall, claim_text
from orchestrator.errors import counted
from orchestrator.spec.reports import SECONDS, Claim, Rate, ReportSpec
from orchestrator.spec.rounds import Rounds, ladder

NAMED = 8


@dataclass(frozen=True)
class Round:
    """Each point's last replicate in the `next` round, and in the `final` one if its means stay.

    `open` names the verdicts that want more replicates, and `given_up` the other undecided ones.
    """

    next: xr.DataArray
    final: xr.DataArray
    open: list[str]
    given_up: list[str]
    verdicts: int

    def lines(self) -> list[str]:
        lines = []
        for state, names in (("Given up", self.given_up), ("Open", self.open)):
            if names:
                lines.append(f"{state}: {len(names):,} of {counted(self.verdicts, 'verdict')}.")
                lines += [f"  {''.join(filter(str.isprintable, name))}" for name in names[:NAMED]]
                lines += [f"  and {len(names) - NAMED:,} more"] * (len(names) > NAMED)
        return lines

    def cost(self, scope: Scope) -> tuple[int, float]:
        """The cells still to come, and their seconds, going by those at the same points."""
        over = str(scope.replicates)
        last = scope.marks[over].where(scope.asked).max(over)
        more = (self.final - last).clip(0)
        return int(more.sum()), float((more * scope.values(SECONDS).mean(over)).sum())


def next_round(scope: Scope, spec: ReportSpec, rounds: Rounds) -> Round:
    own = int((scope.marks[rounds.over] <= rounds.after).sum())
    points = scope.marks.isel({rounds.over: 0}, drop=True).reset_coords(drop=True)
    counts = np.full((2, *points.shape), own)
    wanting, given_up, verdicts = [], [], 0
    for entry in spec.expect:
        if not spec.settle and not getattr(entry, "precision", None):
            continue
        judgement, named = judge(scope, entry), {}
        shortfalls = [s for s in judgement.shortfalls if spec.settle or s.for_width]
        narrowed = scope.narrow(entry) if shortfalls else scope
        wanted = np.zeros((2, narrowed.marks.size), int)
        for shortfall in shortfalls:
            last = narrowed.on_grid(narrowed.parameters[rounds.over]).flat[shortfall.cells]
            have = own + np.maximum(last - rounds.after, 0)
            ahead = _counts(entry, shortfall, have, own, spec.settle)
            if (ahead[0] > have).any():
                named[describe(shortfall.at)] = True
                for row, each in zip(wanted, ahead, strict=True):
                    np.maximum.at(row, shortfall.cells, each)
        if named:
            widened = [_widened(scope, narrowed, entry, each, points) for each in wanted]
            counts = np.maximum(counts, widened)
        title = entry.name or claim_text(entry)
        wanting += [f"{title}{where and f' ({where})'}" for where in named]
        given_up += [
            f"{title}{v.where and f' ({v.where})'}: {v.numbers['reason'].replace('_', ' ')}"
            for v in judgement.verdicts
            if spec.settle and v.verdict == Outcome.INCONCLUSIVE and v.where not in named
        ]
        verdicts += len(judgement.verdicts)
    following, final = (points.copy(data=rounds.after + count - own) for count in counts)
    return Round(following, final, wanting, given_up, verdicts)


def _counts(entry: Claim, shortfall: Shortfall, have: Array, own: int, settle: int | None) -> Any:
    """The replicates after the next round, and in the end.

    Under `settle` a point keeps to a ladder, so that it is looked at a known number of times.
    """
    most = entry.max_replicates if shortfall.for_width and isinstance(entry, Rate) else settle
    rungs = np.array(ladder(own, settle or own))
    rungs = np.append(rungs, ladder(rungs[-1], most or own))
    final = np.minimum(np.maximum(shortfall.needs, have + 1), most or own).astype(int)
    if not settle:
        return np.minimum(final, 4 * have), final  # the projection is rough
    at_least = [
        np.searchsorted(rungs, count).clip(max=rungs.size - 1) for count in (have + 1, final)
    ]
    return np.minimum(rungs[at_least], most or own)


def _widened(
    scope: Scope, narrowed: Scope, entry: Claim, wanted: Array, points: xr.DataArray
) -> Array:
    """From an entry's own cells to the study's points. All the candidates of `best` take part."""
    marks = narrowed.marks.reset_coords(drop=True)
    counts = marks.copy(data=wanted.reshape(marks.shape))
    tuned = {
        dim for name in scope.parameters.keys() & entry.tuned for dim in scope.parameter(name).dims
    }
    counts = counts.max([dim for dim in counts.dims if dim in tuned or dim not in points.dims])
    counts = counts.reindex({dim: points.indexes[dim] for dim in counts.dims}, fill_value=0)
    chosen = {name: labels for name, labels in entry.select.items() if name in entry.tuned}
    selected = scope.labelled(chosen).variable if tuned else 1
    return broadcast(counts.variable * selected, points.sizes)
