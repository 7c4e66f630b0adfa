"""Series whose terms are a formula: where they are cut, and what that leaves out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.errors import InputError
from orchestrator.programs.part_registry import Expression
from solvers.arrays import EPS, FloatArray, Indices, floats, points, spans
from solvers.theory.spectra import Line

_NEGLIGIBLE = 1e-20  # of a squared norm
_DENSE, _OCTAVES = 2**16, 30  # terms that are read one by one; and octaves that are sampled
_PERIOD = 12  # a formula that is smooth but for a pattern of 2, 3, 4 or 6 terms is summed whole
_FIRST_OCTAVE, _WIDTH = 768, 16


def terms_of(formula: Expression, index: str, first: int, count: int) -> FloatArray:
    """The first `count` terms, without any at the end that rounding would lose."""
    modes = np.arange(float(first), first + count)
    if not np.isfinite(terms := formula(**{index: modes})).all():
        where = modes[~np.isfinite(terms)][0]
        raise InputError(f"`{formula}` is not finite at {index} = {where:g}.")
    kept = np.flatnonzero(np.abs(terms) > EPS * np.abs(terms).max())
    return terms[: kept.max(initial=0) + 1]


@lru_cache(maxsize=64)
def _tails(formula: Expression, index: str, first: int) -> FloatArray:
    """The sum of squares beyond the first 0, 1, … `_DENSE` terms; and last, beyond the octaves."""

    def sizes(modes: FloatArray) -> FloatArray:  # a term that overflows on its way to 0 is NaN
        return np.asarray(np.nan_to_num(formula(**{index: modes}) ** 2, posinf=np.inf))

    starts = np.floor(_DENSE * np.outer(2.0 ** np.arange(_OCTAVES), 1 + (np.arange(16) + 0.5) / 16))
    sampled = sizes(starts[..., None] + np.arange(_PERIOD)).mean(axis=(1, 2))
    *_, before, last = octaves = sampled * _DENSE * 2.0 ** np.arange(_OCTAVES)
    if last and not last < 0.99 * before:
        raise InputError(
            f"`{formula}` falls too slowly for its series to converge. Make it fall "
            "faster, or end it with terms=."
        )
    rest = last**2 / (before - last) if last else 0.0
    dense = np.append(sizes(np.arange(float(first), first + _DENSE)), octaves.sum() + rest)
    return np.append(np.cumsum(dense[::-1])[::-1], rest)


def cut(formula: Expression, index: str, first: int, most: int) -> tuple[FloatArray, float]:
    """The terms that matter, up to the `most`, and the sum of the squares of the others."""
    beyond = _tails(formula, index, first)
    count = min(most, max(1, int(np.count_nonzero(beyond[:-1] > _NEGLIGIBLE * beyond[0]))))
    return terms_of(formula, index, first, count), float(beyond[count])


@dataclass(frozen=True, eq=False)
class SeriesSum:
    """Σ cⱼφⱼ on a line: `terms` at every point, and `octaves` near the `poles` alone.

    A smooth window on one octave of smooth coefficients gives a function that vanishes except near
    a few points. There, every so-many terms stand for all (Poisson's summation formula).
    """

    line: Line
    terms: FloatArray
    octaves: tuple[tuple[float, Indices, FloatArray], ...] = ()  # reach, j − 1 and coefficients
    poles: tuple[float, ...] = ()

    def __call__(self, X: ArrayLike) -> FloatArray:
        x, used = floats(points("X", X, 1))[:, 0], np.flatnonzero(self.terms)
        values = self._sum(x, used, self.terms[used])
        distances = np.abs(x[:, None] - self.poles).min(axis=1, initial=np.inf)
        near = np.arange(len(x))
        for reach, modes, coefficients in self.octaves:
            if not len(near := near[distances[near] < reach]):
                break
            values[near] += self._sum(x[near], modes, coefficients)
        return values

    def _sum(self, x: FloatArray, modes: Indices, coefficients: FloatArray) -> FloatArray:
        values = np.zeros(len(x))
        for rows in spans(len(x) if len(modes) else 0, 2**20 // max(len(modes), 1) + 1):
            values[rows] = self.line.functions(x[rows], modes) @ coefficients
        return values


def on_interval(formula: Expression, line: Line, most: int) -> tuple[SeriesSum, float]:
    """The whole of a series in sines and cosines, if it is smooth in j; and what is left out."""
    terms, left_out = cut(formula, "j", 1, most)
    head = _FIRST_OCTAVE
    while 9 * head // 4 < len(terms) and not _is_smooth(formula, 3 * head // 4):
        head *= 2
    if 9 * head // 4 >= len(terms):
        return SeriesSum(line, terms), left_out
    terms, octaves = _windowed(formula, head)
    reach, modes, coefficients = octaves[0]
    candidates = np.arange(_PERIOD // 2 + 1) / (_PERIOD // 2)
    around = np.clip(candidates[:, None] + reach / _WIDTH * np.array([-0.3, -0.1, 0.1, 0.3]), 0, 1)
    heights = np.abs(line.functions(around.ravel(), modes) @ coefficients).reshape(around.shape)
    poles = candidates[heights.max(axis=1) > 1e-6 * heights.max()]
    return SeriesSum(line, terms, octaves, tuple(poles)), 10 * float(_tails(formula, "j", 1)[-1])


@lru_cache(maxsize=64)
def _is_smooth(formula: Expression, start: int) -> bool:
    j = np.arange(float(start), 4 * _DENSE)
    below, here, above = (formula(j=j + step) for step in (-_PERIOD, 0, _PERIOD))
    allowed = 200 * (_PERIOD / j) ** 2 * np.abs(here) + 1e-14 * np.abs(here[:_PERIOD]).max()
    return bool(np.all(np.abs(below - 2 * here + above) <= allowed))


@lru_cache(maxsize=64)
def _windowed(
    formula: Expression, head: int
) -> tuple[FloatArray, tuple[tuple[float, Indices, FloatArray], ...]]:
    def window(t: FloatArray) -> FloatArray:
        """It falls from 1 at t = 3/4 to 0 at 9/4."""
        return np.asarray(np.vectorize(math.erfc)((t - 1.5) * 4 * math.sqrt(2)) / 2)

    def octaves() -> Iterator[tuple[float, Indices, FloatArray]]:
        for start in head * 2 ** np.arange(_OCTAVES + 1):
            stride = start // _WIDTH
            firsts = np.arange(3 * start // 4, 9 * start // 2, stride)
            j = (firsts[:, None] + range(_PERIOD)).ravel()
            shares = (window(j / (2 * start)) - window(j / start)) * stride / _PERIOD
            yield _WIDTH / start, j - 1, shares * formula(j=j.astype(float))

    j = np.arange(1.0, 9 * head // 4)
    return formula(j=j) * window(j / head), tuple(octaves())
