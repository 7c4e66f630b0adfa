"""Labels as a cube stores them, and their places on a dimension that only grows."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.spec.grid import Cells, Grid

ROUNDING = 1e-14  # the relative difference below which two labels are one


def fixed_labels(grid: Grid) -> dict[str, NDArray[Any]]:
    """Each fixed parameter that is set, as a scalar coordinate. A list becomes its JSON text."""
    return {
        name: np.array(json.dumps(value, ensure_ascii=False) if isinstance(value, tuple) else value)
        for name, value in grid.fixed.items()
        if value is not None
    }


def cast_like(stored: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    """The labels in the stored type. Raises `ValueError`, with a phrase, if one does not fit."""
    kinds = stored.dtype.kind + labels.dtype.kind
    if kinds[0] == kinds[1]:
        return labels
    misfits = labels
    if kinds == "if":  # a cast would turn infinity into the lowest integer
        misfits = labels[(np.rint(labels) != labels) | (np.abs(labels) >= 2.0**63)]
    if kinds == "fi" or not misfits.size:
        return labels.astype(stored.dtype)
    words = {"i": "whole numbers", "f": "numbers", "b": "true or false"}.get(kinds[0], "text")
    raise ValueError(f"holds {words} there, and cannot take {misfits.flat[0].item()!r}")


def joined(stored: NDArray[Any], labels: NDArray[Any]) -> tuple[NDArray[Any], Cells]:
    """The stored labels followed by the new ones, and where each of `labels` is among them."""
    labels = cast_like(stored, labels)
    if np.array_equal(stored[: labels.size], labels):
        return stored, np.arange(labels.size)
    if stored.dtype.kind == "f":
        labels = _snapped(stored, labels)
    grown = np.concatenate([stored, labels[~np.isin(labels, stored)]])
    order = np.argsort(grown)
    return grown, order[np.searchsorted(grown, labels, sorter=order)]


def _snapped(stored: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    """Replace a label by the stored label that differs from it only by rounding: 0.1 * 3 by 0.3.

    Labels that are given together and would then coincide were meant to differ, and still do.
    """
    known = np.sort(stored)
    after = np.searchsorted(known, labels)
    below, above = known[np.maximum(after - 1, 0)], known[np.minimum(after, known.size - 1)]
    with np.errstate(invalid="ignore"):  # labels may be infinite
        nearest = np.where(labels - below < above - labels, below, above)
    # A range that passes through zero has the rounding error of its ends, as in arange(-1, 1, 0.1).
    floor = 0.0
    for side in (known, np.sort(labels)):
        if side.size > 2 and -np.inf < side[0] < 0 <= side[-1] + ROUNDING * -side[0] < np.inf:
            steps = np.diff(side)
            if np.allclose(steps, steps[0], rtol=1e-6, atol=0):
                floor = max(floor, ROUNDING * side.size * steps[0])
    snapped = np.where(np.isclose(labels, nearest, ROUNDING, floor), nearest, labels)
    _, inverse, counts = np.unique(snapped, return_inverse=True, return_counts=True)
    return np.where(counts[inverse] > 1, labels, snapped)
