"""Why a verdict is inconclusive, and what to do about it."""

import math
import shlex
from collections.abc import Mapping
from typing import Any

import numpy as np

from orchestrator.analysis.axes import describe
from orchestrator.analysis.decisions import PROJECTED_COUNTS, TAIL_KNOWN, Decision, Reason
from orchestrator.analysis.origins import own_grid
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.scope import Mark, Scope
from orchestrator.analysis.sides import NONE, Replicates
from orchestrator.analysis.tails import Tail
from orchestrator.analysis.verdicts import Advice, Shortfall
from orchestrator.errors import counted
from orchestrator.spec.grid import assignments
from orchestrator.spec.reports import Claim, Extremum, Lower, Match, Rate
from orchestrator.spec.rounds import MAX_REPLICATES, SETTLE

NAMED_CELLS = 3


def advise(
    scope: Scope, entry: Claim, sample: Replicates, decision: Decision, at: dict[str, Any]
) -> Advice:
    """`at` has the labels that the verdict already names."""
    undecided = decision.undecided[:, None]
    if obstacle := missing_cells(scope, sample, undecided):
        return obstacle
    points, count = decision.open(scope.most), decision.uppers[0].count
    if (count[decision.undecided] < 2).any() and scope.over is not None:
        shortfall = Shortfall(at, sample.last[:, points], np.zeros(points.sum()))
        return Advice(Reason.FEW_SEEDS, _no_interval(scope, entry), shortfall=shortfall)
    reason, point = decision.reason(scope.most)
    needed = 0.0 if scope.over is None else float(decision.needed.max())
    errors = np.nan_to_num(sample.errors[:, point] / np.abs(sample.values[:, point]), posinf=0)
    side = errors.max(-1) if reason == Reason.UNRESOLVED else Tail.of(sample.values[:, point]).index
    place = _place(scope, sample.cells[side.argmax(), point].max(), at)
    hopeful = bool(points.any()) and scope.over is not None
    if reason == Reason.UNRESOLVED:
        words = _unresolved(scope, float(errors.max()), place)
    elif reason == Reason.HEAVY_TAIL:
        words = (
            f"A heavy tail{place}: the mean cannot be bounded from these replicates, and may be "
            f"infinite. Instead {_robust(scope, entry, sample, point)}."
        )
        if hopeful and count[point] < TAIL_KNOWN:
            words += f" More seeds may show that the tail ends. {_settle(scope, entry, 0)}."
        else:
            words += f" Then {_submit(scope)}."
    elif reason == Reason.EDGE:
        place = "" if isinstance(entry, Rate) else place
        words = _on_the_edge(scope, entry, place, int(count[point]), needed, hopeful)
    else:
        words = (
            f"Too few seeds: if the means stay as they are, about {needed:,.0f} replicates would "
            f"decide it. {_settle(scope, entry, needed)}."
        )
    shortfall = Shortfall(at, sample.last[:, points], decision.needed[points])
    return Advice(reason, words, 0, needed, shortfall if hopeful else None)


def missing_cells(scope: Scope, sample: Replicates, among: Array | bool = True) -> Advice | None:
    """On the cells that are lost or pending, `among` some. No further replicate replaces them."""
    unknown = np.isinf(sample.errors) & among
    lost = np.unique(sample.cells[sample.lost & among])
    if (cells := np.unique(sample.cells[unknown])).size:
        words = (
            f"The numbers are not resolved: the error is unknown in {counted(cells.size, 'cell')} "
            f"({_named(scope, cells)}), and such a cell counts as lost. Make the problem easier to "
            "solve, as with a larger λ, or leave those cells out with `where`."
        )
        return Advice(Reason.UNRESOLVED, f"{words}{_replay(scope, cells[0])}", lost.size)
    if lost.size:
        return _lost_cells(scope, lost)
    if pending := np.unique(sample.cells[(sample.marks == Mark.PENDING) & among]).size:
        return Advice(Reason.PENDING, f"It waits for {counted(pending, 'cell')}: {_submit(scope)}.")
    return None


def _lost_cells(scope: Scope, cells: Array) -> Advice:
    them = "it" if cells.size == 1 else "them"
    words = (
        f"The {counted(cells.size, 'cell')} that failed or gave NaN could change the verdict "
        f"({_named(scope, cells)}). Leave {them} out with `where`, or "
        f"{_submit(scope, '--retry-failed')}.{_replay(scope, cells[0])}"
    )
    return Advice(Reason.LOST, words, cells.size)


def nothing_done(scope: Scope) -> Advice:
    if (failed := np.flatnonzero(scope.marks.values == Mark.FAILED)).size:
        return _lost_cells(scope, failed)
    return Advice(Reason.PENDING, f"To compute them, {_submit(scope)}.")


def at_a_pole(points: int) -> Advice:
    words = (
        f"A heavy tail. At {counted(points, 'point')} the prediction is infinite, which no sample "
        "can confirm or refute. Narrow the claim with `where`."
    )
    return Advice(Reason.HEAVY_TAIL, words)


def _no_interval(scope: Scope, entry: Claim) -> str:
    if scope.over not in scope.parameters:
        return (
            f"There is no {scope.over} axis, so no interval. Name the replicates' axis with "
            "`over`, or write `over: null` if the outputs have no noise."
        )
    more = _settle(scope, entry, 0) if scope.replicates else f"Write `{scope.over}: {{count: 20}}`"
    return f"Too few seeds: one replicate gives no interval. {more}."


def _unresolved(scope: Scope, error: float, place: str) -> str:
    words = (
        f"The numbers are not resolved: their error, up to {100 * error:.2g}%{place}, could "
        "overturn the verdict."
    )
    name = "risk_tol" if "numerical_error" in scope.outputs else "tol"
    if name not in scope.parameters:
        return f"{words} Compute them more exactly, or leave them out with `where`."
    if error > 2 * np.max(scope.parameters[name]):
        return (
            f"{words} They could not be refined to `{name}`. Make the problem easier to solve, as "
            f"with a larger λ, or leave them out with `where`, and {_submit(scope)}."
        )
    finer = f"{name}={min(error, np.min(scope.parameters[name])) / 10:.1g}"
    submit = _submit(scope, "--set", finer, suffix="_finer")
    return f"{words} For finer ones, in a new cube, {submit}."


def _robust(scope: Scope, entry: Claim, sample: Replicates, point: int) -> str:
    """Claims that no tail can upset. Their constants are only a start."""
    values = sample.values[:, point]
    if isinstance(entry, Lower | Extremum):
        key = entry.of_outputs[0]
        output = getattr(entry, key)
        return (
            f"compare chances, with `{key}: {_term(output)} > {np.nanmedian(values):.2g}`, or "
            f"typical values, with `{key}: log({output})`"
        )
    if isinstance(entry, Rate):
        law = f"{_term(entry.along)} ** {_term(entry.exponent)}"
        unit = scope.on_grid(scope.parameter(law)).flat[sample.cells[:, point]]
        holds = f"{entry.rate} <= {2 * np.nanmedian(values / unit):.2g} * {law}"
    elif isinstance(entry, Match):
        holds = f"{entry.match} <= {1 + entry.tolerance:g} * {_term(entry.to)}"
    else:
        holds = entry.bound
    return f"claim a median, with `bound: ({holds}) >= 0.5`, or a chance, with 0.9 for 0.5"


def _term(formula: str) -> str:
    return formula if formula.isidentifier() else f"({formula})"


def _on_the_edge(
    scope: Scope, entry: Claim, place: str, have: int, needed: float, hopeful: bool
) -> str:
    words = f"A value on the edge{place}"
    if scope.over is None:
        return f"{words}: the two are equal, to rounding."
    if hopeful:
        return (
            f"{words}: if the means stay as they are, {scope.most:,} replicates would "
            f"not decide it, but they may move. {_settle(scope, entry, 0)}."
        )
    if needed <= MAX_REPLICATES / 2:
        return (
            f"{words}: it has {have:,} replicates, and if the means stay as they are, about "
            f"{needed:,.0f} would decide it. {_settle(scope, entry, max(needed, scope.most))}."
        )
    return (
        f"{words}: no affordable number of replicates would decide it. Report the estimate, or "
        f"state the margin that the theory allows and {_submit(scope)}."
    )


def _settle(scope: Scope, entry: Claim, needed: float) -> str:
    """The limit leaves room, since the looks widen the limits and the means may move."""
    spec = scope.data.attrs.get("spec", {})
    most = min(next(n for n in [*PROJECTED_COUNTS, math.inf] if n >= 2 * needed), MAX_REPLICATES)
    most = max(most, scope.most, SETTLE)
    limit = [] if most == (spec.get("settle") or SETTLE) else [f"{most:.0f}"]
    stored = entry.model_dump(mode="json", exclude_defaults=True) in spec.get("expect", [])
    words = _submit(scope, "--settle", *limit)
    return words[0].upper() + words[1:] if stored else f"Add the claim to the study, and {words}"


def submit_command(scope: Scope, *options: str, suffix: str = "") -> str | None:
    """What submits the study again, from any folder; with a `suffix`, to a new cube of that name.

    None if the study was no file, or the cells are not those of one cube.
    """
    if not (command := scope.data.attrs.get("command")) or not scope.cube:
        return None
    out = f"{scope.cube.removesuffix('.zarr')}{suffix}.zarr" if suffix else scope.cube
    return f"{command} {shlex.join(['--out', out, *options])}"


def replay_command(scope: Scope, labels: dict[str, Any]) -> str | None:
    """What runs a cell again, from any folder. An axis that was selected away is named too."""
    if scope.cube is None:
        return None
    grid = own_grid(scope.data)
    selected = {k: v for k, v in scope.fixed.items() if isinstance(grid.get(k), list | range)}
    return shlex.join(["orchestrator", "replay", scope.cube, *assignments(selected | labels)])


def _submit(scope: Scope, *options: str, suffix: str = "") -> str:
    if command := submit_command(scope, *options, suffix=suffix):
        return f"run `{command}`"
    if not options:
        return "submit the study again"
    key, value = options[0][2:].replace("-", "_"), [*options[1:], "True"][0]
    keyword = f"overrides=[{value!r}]" if key == "set" else f"{key}={value}"
    return f"submit the study with `{shlex.join(options)}` (in Python, `{keyword}`)"


def _replay(scope: Scope, cell: int) -> str:
    grid = own_grid(scope.data)  # which lacks the dimensions of array outputs
    command = replay_command(scope, {k: v for k, v in scope.labels(cell).items() if k in grid})
    return f" To look into it, run `{command}`." if command else ""


def _named(scope: Scope, cells: Array) -> str:
    named = [describe(scope.labels(cell)) for cell in cells[:NAMED_CELLS]]
    more = cells.size - len(named)
    return "; ".join(named + [f"and {more:,} more"] * (more > 0))


def _place(scope: Scope, cell: int, at: Mapping[str, Any]) -> str:
    labels = {} if cell == NONE else scope.labels(cell)
    free = {name: x for name, x in labels.items() if name not in (*at, scope.replicates)}
    return f" at {describe(free)}" if free else ""
