"""Encoding categories, filling gaps and standardising, all learnt from the training rows alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from orchestrator.experiments.tables.domains import Domains
from orchestrator.parts.data import Data, Fitted, Settings
from orchestrator.parts.estimators.base import Wrapper
from solvers.arrays import ROUNDING, FloatArray, Indices
from solvers.method import Predictor

ABSENT = -1  # the level of a missing category


@dataclass(frozen=True)
class Encoder:
    """For each feature, the levels that the training rows have, or else their median.

    A level that they lack has no indicator, so a row of that level has 0 in all of them.
    """

    learnt: tuple[tuple[int, ...] | float, ...]

    @classmethod
    def learn(cls, domains: Domains, X: FloatArray) -> Self:
        learnt: list[tuple[int, ...] | float] = []
        for values, levels, has_gaps in zip(X.T, domains.levels, domains.has_gaps, strict=True):
            if levels:
                present = np.unique(np.nan_to_num(values, nan=ABSENT).astype(int))
                learnt.append(tuple(present.tolist()))
            else:
                needed = has_gaps and not np.isnan(values).all()
                learnt.append(float(np.nanmedian(values)) if needed else 0.0)
        return cls(tuple(learnt))

    def __call__(self, X: FloatArray) -> FloatArray:
        columns = [
            np.nan_to_num(values, nan=ABSENT)[:, None] == each
            if isinstance(each, tuple)
            else np.nan_to_num(values, nan=each)
            for values, each in zip(X.T, self.learnt, strict=True)
        ]
        return np.ascontiguousarray(np.column_stack(columns), dtype=np.float64)

    @property
    def indicators(self) -> list[bool]:
        """Which of the encoded columns stand for a level."""
        flags = ([True] * len(each) if isinstance(each, tuple) else [False] for each in self.learnt)
        return [flag for each in flags for flag in each]

    def names(self, domains: Domains) -> tuple[str, ...]:
        names = []
        for name, levels, each in zip(domains.features, domains.levels, self.learnt, strict=True):
            labels = (*levels, "NA")
            names += [f"{name}={labels[i]}" for i in each] if isinstance(each, tuple) else [name]
        return tuple(names)


class Centred(Wrapper):
    """The fit with the mean response as its intercept, and weights of mean 1."""

    def fit(self, data: Data, settings: Settings) -> Fitted:
        weights = data.row_weights
        intercept = float(np.average(data.y, weights=weights))
        centred = replace(data, y=data.y - intercept, weights=weights / weights.mean())
        fitted = self.inner.fit(centred, settings)
        return replace(fitted, predict=lambda T: intercept + fitted(T))


def scaling(X: FloatArray, others: FloatArray, indicators: Sequence[bool]) -> Predictor:
    # A feature that varies only by rounding says nothing, so its value elsewhere must not
    # count. Other rows give the size of one that is about 0 in these.
    size = np.maximum(np.abs(X).max(axis=0), np.median(np.abs(others[:1000]), axis=0))
    varies, mean = np.ptp(X, axis=0) > ROUNDING * size, X.mean(axis=0)
    factors = 1 / np.where(varies, np.where(indicators, 1, X.std(axis=0)), np.inf)
    return lambda rows: np.asarray((rows - mean) * factors)


@dataclass(frozen=True, eq=False)
class Standardised(Wrapper):
    """The fit on features of mean 0 and variance 1 over the rows that it is given.

    indicators  the columns that stand for a level. Scaled up, a rare one would isolate its rows.
                None leaves every column as it is
    group       labels the rows that are copies of one another
    """

    indicators: Sequence[bool] | None
    group: Callable[[FloatArray], Indices]

    def fit(self, data: Data, settings: Settings) -> Fitted:
        X, others = data.X, data.X if data.unlabelled is None else data.unlabelled()
        scaled = np.asarray if self.indicators is None else scaling(X, others, self.indicators)
        groups = self.group(X)
        rows = Data(scaled(X), data.y, data.weights, unlabelled=lambda: scaled(others))
        rows = replace(rows, groups=groups if groups.any() else None).rows(data.row_weights > 0)
        fitted = self.inner.fit(rows, settings)
        return replace(fitted, predict=lambda T: fitted(scaled(T)))
