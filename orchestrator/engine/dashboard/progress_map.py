"""A grid's progress, pooled into tiles few enough to draw."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.cube.layout import Status
from orchestrator.spec.grid import Grid, describe

MAX_COLUMNS = 40
MAX_ROWS = 24


def progress_map(grid: Grid, status: NDArray[np.int8], replicates: str | None) -> dict[str, Any]:
    """Counts of done, failed and pending cells, as lists of rows.

    The longest axis runs across, and as many others as fit run down. A tile pools the rest, and
    neighbouring labels of an axis that is too long.
    """
    varying = [name for name, labels in grid.axes.items() if len(labels) > 1]
    free = [name for name in varying if name != replicates] or varying
    if not free:
        return {}
    across = max(free, key=lambda name: len(grid.axes[name]))
    down: list[str] = []
    for name in free:
        rows = math.prod(len(grid.axes[axis]) for axis in [*down, name])
        if name != across and (rows <= MAX_ROWS or not down):
            down.append(name)
    tiles = {name: _tiles(grid.axes[name], MAX_ROWS) for name in down}
    tiles[across] = _tiles(grid.axes[across], MAX_COLUMNS)
    shown = [list(grid.axes).index(name) for name in tiles]
    pooled = tuple(axis for axis in range(status.ndim) if axis not in shown)

    def count(*kinds: Status) -> Any:
        among = np.logical_or.reduce([status == kind.value for kind in kinds])
        counts: Any = np.sum(among, axis=pooled, dtype=np.int32, keepdims=True)
        for axis, (order, starts, _) in zip(shown, tiles.values(), strict=True):
            counts = np.add.reduceat(counts.take(order, axis), starts, axis)
        return counts.transpose(*shown, *pooled).reshape(-1, counts.shape[shown[-1]]).tolist()

    combinations = itertools.product(*(tiles[name][2] for name in down))
    return {
        "across": across,
        "columns": tiles[across][2],
        "rows": [describe(dict(zip(down, labels, strict=True))) for labels in combinations],
        "pooled": [name for name in varying if name not in tiles],
        "done": count(Status.DONE),
        "failed": count(Status.FAILED),
        "pending": count(Status.PENDING, Status.OUTDATED),
    }


def _tiles(labels: NDArray[Any], most: int) -> tuple[NDArray[np.intp], NDArray[np.intp], list[str]]:
    """The labels' order, where in it each tile starts, and the tiles' names."""
    order = np.argsort(labels) if labels.dtype.kind in "if" else np.arange(len(labels))
    starts = np.arange(0, len(labels), math.ceil(len(labels) / most))
    ends = np.append(starts[1:], len(labels)) - 1
    firsts, lasts = (map(_short, labels[order[at]].tolist()) for at in (starts, ends))
    names = [a if a == b else f"{a} to {b}" for a, b in zip(firsts, lasts, strict=True)]
    return order, starts, names


def _short(label: object) -> str:
    if isinstance(label, bool):
        return str(label).lower()
    return f"{label:.4g}" if isinstance(label, float) else str(label)
