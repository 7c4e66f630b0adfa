"""From an `expect` entry to its verdicts."""

from dataclasses import replace

import numpy as np

from orchestrator.analysis.advice import nothing_done
from orchestrator.analysis.bound_verdicts import judge_bound
from orchestrator.analysis.extremum_verdicts import judge_extremum
from orchestrator.analysis.rate_verdicts import judge_rate
from orchestrator.analysis.scope import NothingDone, Scope
from orchestrator.analysis.verdicts import Finding, Judgement, Outcome, Verdict, worst_first
from orchestrator.errors import InputError
from orchestrator.spec.reports import Claim, Extremum, Peak, Rate, Trough


def judge(scope: Scope, entry: Claim) -> Judgement:
    """An expectation that cannot be judged gets one verdict, which says why."""
    try:
        scope = scope.narrow(entry)
        judgement = _judge(scope, entry)
        if any(verdict.verdict == Outcome.CONTRADICTED for verdict in judgement.verdicts):
            judgement.verdicts = _with_pointwise_notes(scope, entry, judgement.verdicts)
        return judgement
    except NothingDone as error:
        found = Finding(Outcome.INCONCLUSIVE, str(error), nothing_done(scope))
    except InputError as error:
        found = Finding(Outcome.NOT_APPLICABLE, str(error))
    judgement = Judgement(entry)
    judgement.add({}, found)
    return judgement


@np.errstate(all="ignore")
def _judge(scope: Scope, entry: Claim) -> Judgement:
    if isinstance(entry, Rate):
        return judge_rate(scope, entry)
    if isinstance(entry, Peak | Trough):
        return judge_extremum(scope, entry)
    return judge_bound(scope, entry)


def _with_pointwise_notes(scope: Scope, entry: Claim, verdicts: list[Verdict]) -> list[Verdict]:
    """A claim that fails with one tuned label for a whole axis may hold with one for each point."""
    roles, is_rate = scope.roles(entry.best, entry.along), isinstance(entry, Rate)
    is_pointwise = entry.pointwise if isinstance(entry, Rate) else isinstance(entry, Extremum)
    if is_pointwise or not (roles.best and roles.along):
        return verdicts
    change = {"pointwise": True} if is_rate else {"along": None}
    remedy = "write `pointwise: true`" if is_rate else "remove `along`"
    pointwise = worst_first(_judge(scope, entry.model_copy(update=change)).verdicts)

    def noted(verdict: Verdict) -> Verdict:
        other = next((v for v in pointwise if verdict.at.items() <= v.at.items()), verdict)
        if other.verdict not in (Outcome.SUPPORTED, Outcome.INCONCLUSIVE):
            return verdict
        slope = f"the slope is {other.numbers['slope']:.3f} and " if is_rate else ""
        note = (
            f"One {entry.best} serves every {entry.along} here. Tuned at each separately, "
            f"{slope}the claim is {other.verdict}: {remedy} if that is what you mean."
        )
        return replace(verdict, notes=(note, *verdict.notes))

    return [noted(v) if v.verdict == Outcome.CONTRADICTED else v for v in verdicts]
