"""From an `expect` entry to its verdicts."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from orchestrator.analysis.advice import nothing_done
from orchestrator.analysis.bound_verdicts import judge_bound
from orchestrator.analysis.caveats import describe
from orchestrator.analysis.extremum_verdicts import judge_extremum
from orchestrator.analysis.rate_verdicts import judge_rate
from orchestrator.analysis.scope import NothingDone, Scope
from orchestrator.analysis.verdicts import Judgement, Outcome, Verdict
from orchestrator.errors import InputError
from orchestrator.spec.reports import Bound, Claim, Lower, Match, Peak, Rate, Trough


def judge(scope: Scope, entry: Claim) -> Judgement:
    """An expectation that cannot be judged gets one verdict, which says why."""
    claim = claim_text(entry)
    try:
        scope = scope.narrow(entry)
        with np.errstate(all="ignore"):
            if isinstance(entry, Rate):
                return judge_rate(scope, entry, claim)
            if isinstance(entry, Peak | Trough):
                return judge_extremum(scope, entry, claim)
            return judge_bound(scope, entry, claim)
    except NothingDone as error:
        advice = nothing_done(scope)
        finding = f"{error} {advice.words}"
        return Judgement([Verdict(Outcome.INCONCLUSIVE, claim, {}, finding, (), advice.numbers)])
    except InputError as error:
        return Judgement([Verdict(Outcome.NOT_APPLICABLE, claim, {}, str(error))])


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
