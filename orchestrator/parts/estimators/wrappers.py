"""Estimators that wrap another: tuning, centring and standardising."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from orchestrator.parts.data import Data, Fitted, KnownError, Settings, Shape, Solve, side_by_side
from orchestrator.parts.estimators.base import Wrapper
from orchestrator.parts.tuning import Rule, Trial
from solvers.arrays import ROUNDING, FloatArray, Indices
from solvers.method import Predictor
from solvers.transfer.adaptive import could_win
from solvers.validation import Selection

_ENOUGH_HELD_OUT = 400
_RANKING_TOL = 1e-4  # enough to tell candidates apart
_LARGEST_ERROR = 1e-2


@dataclass(frozen=True, eq=False)
class Tuned(Wrapper):
    """The fit to all rows at the candidate that `rule` scores best. It is not linear in y.

    candidates  from the cell's settings to those that are tried, one `Settings` for each kernel
    is_hasty    solves candidates roughly, skips those that fail, and stops at 400 held-out rows
    """

    rule: Rule
    candidates: Callable[[Settings], Sequence[Settings]]
    is_hasty: bool = False

    def check(self, shape: Shape, settings: Settings, X: FloatArray) -> None:
        [first, *others] = self.candidates(settings)
        self.inner.check(shape, first, X)
        if others or len(first) > 1:
            self.rule.check(self.inner, shape._replace(refits=0) if self.is_hasty else shape, first)
            self.inner.check(shape._replace(n=self.rule.training_rows(shape.n)), first, X)

    def memory(self, shape: Shape, settings: Settings, columns: int = 1) -> float:
        return self.inner.memory(shape, self.candidates(settings)[0])

    def fit(self, data: Data, settings: Settings) -> Fitted:
        candidates = self.candidates(settings)
        best, rivals = 0, 0.0
        if len(candidates) * len(candidates[0]) > 1:
            losses, error = self.losses(data, candidates)
            if not np.isfinite(losses).any():
                raise ValueError(
                    "no candidate could be solved for. Tune over larger λ, and check that the "
                    "kernel is positive semi-definite."
                )
            best = int(np.nanargmin(losses))
            if not self.is_hasty:  # one of them might have won, had it been solved exactly
                rivals = error[could_win(losses, error, losses[best], data.y)].max(initial=0)
        kernel, position = divmod(best, len(candidates[0]))
        at = candidates[kernel][[position]]
        winner = self.inner.fit(data, at)
        chosen = {
            "lam_selected": at.lam,
            "C_selected": at.C,
            "length_scale_selected": at.length_scale,
        }
        solves = (*winner.solves, KnownError(rivals))
        return replace(winner, details={**winner.details, **chosen}, solves=solves)

    def losses(self, data: Data, candidates: Sequence[Settings]) -> tuple[FloatArray, FloatArray]:
        """The rule's score of each candidate, and the solver's error in it."""
        if self.is_hasty:
            solving = candidates[0].solving
            solving = replace(solving, tol=max(solving.tol, _RANKING_TOL))
            candidates = [replace(each, solving=solving) for each in candidates]
        fits: list[Solve] = []

        def fit(rows: Selection) -> Predictor:
            part = data.rows(rows)
            fits.append(fitted := side_by_side([self.inner.fit(part, at) for at in candidates]))
            if not self.is_hasty:
                return fitted
            solved = np.where(fitted.error <= _LARGEST_ERROR, 1, np.nan)
            return lambda T: fitted(T) * solved

        enough = _ENOUGH_HELD_OUT if self.is_hasty else math.inf
        trial = Trial(self.inner, data, candidates[0], fit, fits, enough)
        losses = np.broadcast_to(self.rule.losses(trial), len(candidates) * len(candidates[0]))
        return losses, np.broadcast_to(Fitted(np.asarray, solves=fits).error, losses.shape)


class Centred(Wrapper):
    """With the mean response as its intercept, and weights of mean 1."""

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
    """On features of mean 0 and variance 1 over the rows that it is given.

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
