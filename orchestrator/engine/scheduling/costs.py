"""Predicting a call's time from the calls that have been measured.

A point of the grid that has been measured is predicted by its own mean over replicates. For any
other, log seconds = mean + one effect for each axis's label. The model orders and batches the work
and gives the time left, so being wrong costs time and never a result.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.engine.planning.calls import Calls
from orchestrator.spec.grid import Cells

_BINS = 32
_SAMPLES_PER_BATCH = 16
_BATCHES_KEPT = 2048
_BLOCK = 2**18
_MAX_POINTS = 2**20
_COLD_WEIGHT = 1e-4  # a process's first call pays for imports, so it counts only until another does


class _BatchTimes(NamedTuple):
    """A sample of one batch's calls, and the size and the time of the whole."""

    call_ids: Cells
    seconds: NDArray[np.float64]
    weight: float
    calls: int
    total: float


class CostModel:
    def __init__(self, calls: Calls, replicates: str | None) -> None:
        self.grid = grid = calls.grid
        self.bins: dict[int, Cells] = {}
        for index, (name, labels) in enumerate(grid.axes.items()):
            if name not in (*calls.axes, replicates) and len(labels) > 1:
                ranks = np.argsort(np.argsort(labels))
                self.bins[index] = ranks * min(_BINS, len(labels)) // len(labels)
        self.replicates = 1
        self._stride = 1
        if replicates in grid.axes and replicates not in calls.axes:
            index = list(grid.axes).index(replicates)
            self.replicates, self._stride = grid.shape[index], math.prod(grid.shape[index + 1 :])
        self.mean = np.inf
        self.effects: dict[int, NDArray[np.float64]] = {}
        self.drift = 1.0
        """Measured over predicted time, in the last third of the work."""
        self._counts = {index: np.zeros(_BINS) for index in self.bins}
        self._batches: deque[_BatchTimes] = deque(maxlen=_BATCHES_KEPT)
        points = math.prod(grid.shape[index] for index in self.bins)
        kept = points if self.replicates > 1 and points <= _MAX_POINTS else 0
        self._point_seconds, self._point_weights = np.zeros(kept), np.zeros(kept)

    def replicate(self, call_ids: Cells) -> Cells:
        """Each call's position on the replicates' axis."""
        return call_ids // self._stride % self.replicates

    def probes(self, call_ids: Cells, at_least: int) -> Cells:
        """A few calls that between them have every label, to be measured first.

        They are of the first replicates, if there are enough of those.
        """
        sample = call_ids[
            np.random.default_rng(0).choice(call_ids.size, min(call_ids.size, 4096), False)
        ]
        sample = sample[np.argsort(self.replicate(sample), kind="stable")]
        binned = self._binned(self.grid.positions(sample))
        firsts = [np.unique(bins, return_index=True)[1] for bins in binned.values()]
        chosen = np.unique(np.concatenate([np.arange(min(at_least, sample.size)), *firsts]))
        return np.asarray(sample[chosen])

    def observe(self, call_ids: Cells, seconds: NDArray[np.float64], cold: bool) -> bool:
        """Record some calls' times. True if one has a label that was not yet measured."""
        step = -(-call_ids.size // _SAMPLES_PER_BATCH)
        batch = _BatchTimes(
            call_ids[step // 2 :: step].copy(),
            np.maximum(seconds[step // 2 :: step], 1e-6),
            _COLD_WEIGHT if cold else 1.0,
            call_ids.size,
            float(seconds.sum()),
        )
        self._batches.append(batch)
        positions = self.grid.positions(batch.call_ids)
        if self._point_weights.size:
            points = self._points(positions, batch.call_ids.size)
            np.add.at(self._point_seconds, points, batch.weight * batch.seconds)
            np.add.at(self._point_weights, points, batch.weight)
        new_label = False
        for index, bins in self._binned(positions).items():
            new_label |= not self._counts[index][bins].all()
            self._counts[index][bins] += 1
        return new_label

    def fit(self) -> None:
        if not self._batches:
            return
        ids, times, weight, calls, total = zip(*self._batches, strict=True)
        sizes = np.array([len(call_ids) for call_ids in ids])
        call_ids, seconds = np.concatenate(ids), np.concatenate(times)
        self._fit_effects(call_ids, seconds, np.repeat(weight, sizes))
        sampled = np.add.reduceat(self.predict(call_ids), np.cumsum(sizes) - sizes)
        measured = np.multiply(weight, total)
        predicted = sampled / sizes * np.multiply(weight, calls)
        recent = np.cumsum(measured) >= measured.sum() * 2 / 3
        self.drift = float(measured[recent].sum() / predicted[recent].sum()) or 1.0

    def predict(self, call_ids: Cells) -> NDArray[np.float32]:
        """Each call's seconds. Infinite with an unmeasured label, which may well be a slow one."""
        seconds = np.full(call_ids.size, np.inf, np.float32)
        for start in range(0, call_ids.size if self.mean < np.inf else 0, _BLOCK):
            block = seconds[start : start + _BLOCK]
            positions = self.grid.positions(call_ids[start : start + _BLOCK])
            effects = (self.effects[i][bins] for i, bins in self._binned(positions).items())
            block[:] = np.exp(self.mean + sum(effects))
            if self._point_weights.size:
                points = self._points(positions, block.size)
                weights = self._point_weights[points]
                np.divide(self._point_seconds[points], weights, out=block, where=weights >= 1)
        return seconds

    def _fit_effects(
        self, call_ids: Cells, seconds: NDArray[np.float64], weights: NDArray[np.float64]
    ) -> None:
        mean = float(np.average(np.log(seconds), weights=weights))
        residual, binned = np.log(seconds) - mean, self._binned(self.grid.positions(call_ids))
        counts = {index: np.bincount(bins, weights, _BINS) for index, bins in binned.items()}
        effects = {index: np.zeros(_BINS) for index in binned}
        # Axes with few labels go first: one with a label for each sample would explain them all.
        for index in sorted(binned, key=lambda i: np.count_nonzero(counts[i])) * 5:
            bins = binned[index]
            change = np.bincount(bins, weights * residual, _BINS) / np.maximum(counts[index], 1e-9)
            effects[index] += change
            residual -= change[bins]
        # A fit of logarithms gives typical times. Their sum must be the measured sum.
        self.mean = mean + math.log(weights @ seconds / (weights @ (seconds / np.exp(residual))))
        self.effects = {
            index: np.where(self._counts[index] > 0, effect, np.inf)
            for index, effect in effects.items()
        }

    def _binned(self, positions: tuple[Cells, ...]) -> dict[int, Cells]:
        return {index: bins[positions[index]] for index, bins in self.bins.items()}

    def _points(self, positions: tuple[Cells, ...], count: int) -> Cells:
        points = np.zeros(count, np.intp)
        for index in self.bins:
            points = points * self.grid.shape[index] + positions[index]
        return points
