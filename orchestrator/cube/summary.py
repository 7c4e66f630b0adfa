"""How far a cube has got, and why cells failed."""

import re
import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import numpy as np

from orchestrator.cube.layout import WARNING, Status, relies_on
from orchestrator.cube.lease import is_running, read_heartbeat
from orchestrator.cube.store import Store
from orchestrator.errors import counted
from orchestrator.locations import Location
from orchestrator.spec.grid import Cells, assignments

GROUPS_SHOWN = 10
_NUMBER = re.compile(
    r"(?P<naming>(\.py:|(?i:code|errno|status|signal|SystemExit)[ :=]+)-?\d+)"
    r"|(?<![\w.])-?(0x[0-9a-f]+|\d[\d.]*(e[-+]?\d+)?)"
)


def cause_of(error: str) -> str:
    """The error with its numbers masked, so that errors that differ only in those are grouped.

    A number that names the cause is kept: a line of code, an exit code, a status or a signal.
    """
    return _NUMBER.sub(lambda found: found["naming"] or "#", error)


def warning_groups(cells: Iterable[str]) -> list[dict[str, Any]]:
    """From each cell's `cell_warning`, how many cells gave each warning, the commonest first."""
    counts, examples = Counter[str](), dict[str, str]()
    for text, count in Counter(cells).items():
        for cause, line in {cause_of(line): line for line in text.splitlines()}.items():
            counts[cause] += count
            examples.setdefault(cause, line)
    return [{"count": count, "warning": examples[cause]} for cause, count in counts.most_common()]


def warning_lines(groups: list[dict[str, Any]]) -> list[str]:
    lines = [f"{counted(g['count'], 'cell')} warned: {g['warning']}" for g in groups[:GROUPS_SHOWN]]
    more = len(groups) - GROUPS_SHOWN
    return lines + [f"And {more:,} more warnings, which `status --json` lists."] * (more > 0)


def read_summary(cube: Location) -> dict[str, Any]:
    """What `orchestrator status --json` prints."""
    running = is_running(cube)
    store = Store(cube)
    status = store.health.status
    counts = {kind.name.lower(): int(np.count_nonzero(status == kind.value)) for kind in Status}
    beat = read_heartbeat(cube)
    live = beat if running else None
    cells = np.flatnonzero((status == Status.FAILED.value) | (status == Status.OUTDATED.value))
    errors = store.take(["cell_error"], cells)["cell_error"]
    failed = (errors != "") | (status.flat[cells] == Status.FAILED.value)
    to_redo = np.count_nonzero(~failed) - store.attrs.get("outdated_left_out", 0)
    warned = []
    if WARNING in store.arrays:
        warned = store.take([WARNING], np.flatnonzero(relies_on("cell_run", status)))[WARNING]
    unfinished = counts["pending"] or to_redo > 0
    return {
        "name": store.attrs["name"],
        "state": "running" if running else "interrupted" if unfinished else "finished",
        "total": status.size,
        **counts,
        "host": beat and beat.host,
        "pid": beat and beat.pid,
        "heartbeat": beat and datetime.fromtimestamp(beat.time, UTC).isoformat(timespec="seconds"),
        "heartbeat_age": beat and round(beat.age, 1),
        "died": bool(beat and not running and not beat.ended),
        "log": beat and beat.log,
        "activity": live and live.activity,
        "time_left": live and live.time_left,
        "last_result_age": live and live.last_result and round(time.time() - live.last_result, 1),
        "running": live.running if live else [],
        "stalled": live and live.stalled,
        "damage": store.damage,
        "damaged_files": store.health.files,
        "failures": _failures(store, cells[failed], errors[failed].tolist()),
        "warnings": warning_groups(warned),
    }


def failure_lines(summary: dict[str, Any]) -> list[str]:
    """What is wrong with a cube: its failures, its warnings, its outdated cells and its damage."""
    failures, lines = summary["failures"], []
    for group in failures[:GROUPS_SHOWN]:
        failed = f"{group['count']:,} failed{', such as this' * (group['messages'] > 1)}"
        lines += [f"{failed}: {group['error']}", f"  {group['replay']}"]
    if (more := len(failures) - GROUPS_SHOWN) > 0:
        lines.append(f"And {more:,} more causes, which `status --json` lists.")
    lines += warning_lines(summary["warnings"])
    if outdated := summary["outdated"]:
        lines.append(
            f"Outdated results stay in {counted(outdated, 'cell')} until --redo replaces them, and "
            "reports leave them out. A submit that covers those cells goes on with it."
        )
    if summary["damage"]:
        lines.append(f"{summary['damage']} Submit the study again to mend it.")
    return lines


def _failures(store: Store, failed: Cells, errors: list[str]) -> list[dict[str, Any]]:
    if not failed.size:
        return []
    grid, cube = store.grid, str(store.path.absolute())
    groups = defaultdict(list)
    for cell, error in zip(failed.tolist(), errors, strict=True):
        groups[cause_of(error)].append((cell, error))
    failures = []
    for group in sorted(groups.values(), key=len, reverse=True):
        first, error = group[0]
        cell = grid.labels(first)
        replay = shlex.join(["orchestrator", "replay", cube, *assignments(cell)])
        counts = {"count": len(group), "messages": len({error for _, error in group})}
        failures.append(counts | {"error": error, "cell": cell, "replay": replay})
    return failures
