"""Means over replicates, the best of several candidates, and resamples of both.

Arrays here are laid out as (group, candidate, point, replicate). A group is one combination of
the axes that are left alone, a candidate is a label of the `best` axis, and a point is a label of
the `along` axis. NaN is a missing value.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.streams import stream

Array = NDArray[Any]

RESAMPLES = 2000
MAX_BLOCKS = 1000


@dataclass(frozen=True)
class BestLabel:
    """For each group, the candidate with the lowest mean log over the points.

    Candidates compete on the same points, so one that lacks some is not `eligible`. Where a mean
    has no logarithm, the means themselves are compared.
    """

    index: Array
    scores: Array
    eligible: Array
    points: Array
    in_logs: Array

    def of(self, values: Array) -> Array:
        chosen: Array = values[np.arange(len(values)), self.index]
        return chosen

    def at_edge(self, shape: tuple[int, ...], axis: int) -> Array:
        """Whether it is at an end of an axis of the candidates' grid, on which scores differ."""
        groups, at = np.arange(len(self.index)), np.unravel_index(self.index, shape)
        line = (groups, *at[:axis], *at[axis + 1 :])
        scores = np.moveaxis(self.scores.reshape(-1, *shape), axis + 1, -1)[line]
        eligible = np.isfinite(scores)
        ends = eligible.argmax(-1), shape[axis] - 1 - eligible[:, ::-1].argmax(-1)
        matters = (eligible & (scores != self.scores[groups, self.index, None])).any(-1)
        return np.asarray(matters & (at[axis] == ends).any(0))


@dataclass(frozen=True)
class Means:
    """The chosen candidate's values and means, and each resample's own choice.

    `resampled` stacks arrays of (group, point, resample): the resampled means of our choice and,
    if there are rivals, the resampled and the observed means of the resample's own choice.
    """

    values: Array
    count: Array
    mean: Array
    resampled: Array
    resampled_index: Array

    @property
    def left_out(self) -> Array:
        """The means without each replicate in turn."""
        excess = np.where(np.isnan(self.values), 0, self.values - self.mean[..., None])
        means: Array = self.mean[..., None] - excess / np.maximum(self.count - 1, 1)[..., None]
        return means


def resamples(replicates: int) -> int:
    return RESAMPLES if replicates > 1 else 1


def mean_and_count(values: Array) -> tuple[Array, Array]:
    present = ~np.isnan(values)
    count = present.sum(-1)
    return values.sum(-1, where=present) / count, count


def standard_error(values: Array) -> Array:
    mean, count = mean_and_count(values)
    squares = np.square(values - mean[..., None]).sum(-1, where=~np.isnan(values))
    return np.where(count > 1, np.sqrt(squares / (count * (count - 1))), np.nan)


def choose(values: Array) -> BestLabel:
    mean, count = mean_and_count(values)
    groups, has = np.arange(len(values)), count > 0
    points = has[groups, has.sum(-1).argmax(-1)]
    eligible = (has | ~points[:, None]).all(-1)
    in_logs = ~((mean <= 0) & points[:, None] & eligible[..., None]).any((1, 2))
    scores = np.where(in_logs[:, None, None], np.log(mean), mean).sum(-1, where=points[:, None])
    # An infinite mean ranks last among the eligible candidates, but ahead of the others.
    ranked = np.where(eligible, np.nan_to_num(scores, nan=np.finfo(float).max), np.inf)
    return BestLabel(ranked.argmin(-1), ranked, eligible, points, in_logs)


def resample(values: Array, choice: BestLabel, given: Array | None = None) -> Means:
    """Whole replicates are drawn with replacement, and the choice is made again each time.

    `given` holds each resample's candidate instead, for values that follow another's choice.
    """
    chosen = choice.of(values)
    mean, count = mean_and_count(chosen)
    held = _resampled_means(chosen)
    index = np.repeat(choice.index[:, None], held.shape[-1], axis=1)
    if values.shape[1] == 1:
        return Means(chosen, count, mean, held[None], index)
    rechosen, lowest = held.copy(), _scores(held, choice)
    for candidate in np.flatnonzero(choice.eligible.any(0)):
        rival = _resampled_means(values[:, candidate])
        scores = _scores(rival, choice)
        wins = (scores < lowest) & choice.eligible[:, candidate, None]
        wins = wins if given is None else given == candidate
        if wins.any():
            lowest[wins], index[wins] = scores[wins], candidate
            np.copyto(rechosen, rival, where=wins[:, None])
    observed = mean_and_count(values)[0][np.arange(len(values))[:, None], index].swapaxes(1, 2)
    return Means(chosen, count, mean, np.stack([held, rechosen, observed]), index)


def resample_pointwise(values: Array) -> tuple[BestLabel, Means]:
    """As `choose` and `resample`, with a choice for each point. Its groups are (group, point)."""
    groups, candidates, points, replicates = values.shape
    apart = values.swapaxes(1, 2).reshape(-1, candidates, 1, replicates)
    choice = choose(apart)
    means = resample(apart, choice)
    return choice, Means(
        means.values.reshape(groups, points, replicates),
        means.count.reshape(groups, points),
        means.mean.reshape(groups, points),
        means.resampled.reshape(len(means.resampled), groups, points, -1),
        means.resampled_index.reshape(groups, points, -1),
    )


def is_dominated(values: Array) -> Array:
    """Whether a few replicates (one in twenty, five at most) make up most of a sum."""
    sizes = np.sort(np.where(np.isnan(values), 0, np.abs(values)), axis=-1)[..., ::-1]
    count = (~np.isnan(values)).sum(-1)
    few = np.clip(count // 20, 1, 5)
    top = sizes.sum(-1, where=np.arange(sizes.shape[-1]) < few[..., None])
    dominated: Array = top > np.maximum(0.5, 4 * few / count) * sizes.sum(-1)
    return dominated


def _scores(means: Array, choice: BestLabel) -> Array:
    scaled = np.log(np.maximum(means, 0))
    scaled[~choice.in_logs] = means[~choice.in_logs]
    scaled[~choice.points] = 0
    scores: Array = scaled.sum(1)
    return scores


def _resampled_means(values: Array) -> Array:
    rows = values.reshape(-1, values.shape[-1])
    present = np.isfinite(rows)
    weights = _weights(min(rows.shape[1], MAX_BLOCKS))
    if present.all() and rows.shape[1] <= MAX_BLOCKS:
        means = (rows / rows.shape[1]) @ weights
    else:
        counts = _blocks(present) @ weights
        means = _blocks(np.where(present, rows, 0)) @ weights / counts
        overall = mean_and_count(rows)[0][:, None]
        means = np.where((counts > 0) & np.isfinite(overall), means, overall)
    return means.reshape(*values.shape[:-1], -1)


def _blocks(rows: Array) -> Array:
    """Sums over at most MAX_BLOCKS disjoint blocks of replicates, to resample in their place.

    They are dealt out in turn, so a point that has only the first few has a block for each.
    """
    blocks = min(rows.shape[1], MAX_BLOCKS)
    padded = np.pad(rows, [(0, 0), (0, -rows.shape[1] % blocks)])
    return np.asarray(padded.reshape(len(rows), -1, blocks).sum(1, dtype=float))


@lru_cache(maxsize=4)
def _weights(size: int) -> Array:
    """How often each replicate occurs in each resample. Fixed, so that a report is repeatable."""
    draws = stream(0, "resamples", size).multinomial(size, np.full(size, 1 / size), resamples(size))
    return np.ascontiguousarray(draws.T, dtype=float)
