"""Adapting to unknown smoothness by training and validation (Lin and Reimherr, 2024, section 3.2).

Each candidate smoothness α proposes λ = exp(−C·n^(2/(2α+d))). All are fitted on the first half of
the rows, and the best on the second half is kept. Several C are fitted side by side, as settings.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from solvers.arrays import FloatArray, Indices, Mask, spans
from solvers.transfer.paths import Path, Ridge
from solvers.validation import Selection, fold_rows, held_out_loss

Candidates = Callable[[int, int], FloatArray]
"""From the sample's n and d to its candidates."""
Schedule = Callable[[FloatArray, FloatArray, int, int], FloatArray]
"""From C, a candidate, n and d to log λ. It broadcasts."""

# A loss is wide when its log likelihood ratio, rows × log(loss / best), exceeds this. Each further
# basis function adds about 1 ± 2.5 to that ratio, so it comes back to 0 once in 10⁴ times or so.
WIDE_LOSS = 30.0
_TRUSTED = 1e-3  # the error up to which a fit's loss is evidence about smaller λ
_VALUES_AT_ONCE = 2**17


def exponential_schedule(C: FloatArray, alpha: FloatArray | float, n: int, d: int) -> FloatArray:
    """log λ = −C·n^(2/(2α+d)), the schedule of Theorem 3.1."""
    return np.asarray(-C * float(n) ** (2 / (2 * alpha + d)))


def integer_candidates(n: int, d: int) -> FloatArray:
    """The whole numbers above d/2, up to 5 as in the paper's experiments; at least four of them."""
    return np.arange(d // 2 + 1.0, max(5, d // 2 + 4) + 1)


def log_candidates(n: int, d: int) -> FloatArray:
    """The multiples of 1/log n above d/2, over the same range (Algorithm 2)."""
    step = 1 / math.log(max(n, 3))
    return step * np.arange(d / 2 // step + 1, integer_candidates(n, d)[-1] // step + 2)


CANDIDATES: dict[str, Candidates] = {"integer": integer_candidates, "log": log_candidates}


class Choice(NamedTuple):
    """The fit that one setting kept: a column of `path`.

    `rival_error` is the largest solver error among the fits that could have won in its place.
    """

    path: Path
    column: int
    C: float
    candidate: float
    rival_error: float = 0.0


@dataclass(frozen=True, eq=False)
class Chosen:
    """A predictor with a column for each setting."""

    choices: Sequence[Choice]

    def __call__(self, T: FloatArray) -> FloatArray:
        values = np.empty((len(T), len(self.choices)))
        for path in dict.fromkeys(choice.path for choice in self.choices):
            settings = [i for i, choice in enumerate(self.choices) if choice.path is path]
            columns = [self.choices[i].column for i in settings]
            for rows in _tiles(len(T), path):
                values[rows, settings] = path(T[rows])[:, columns]
        return values

    @property
    def C(self) -> FloatArray:
        return np.array([choice.C for choice in self.choices])

    @property
    def candidate(self) -> FloatArray:
        return np.array([choice.candidate for choice in self.choices])

    @property
    def log_lam(self) -> FloatArray:
        return np.array([path.fit.log_lam[column] for path, column, *_ in self.choices])

    @property
    def error(self) -> FloatArray:
        return np.array(
            [max(each.path.error[each.column], each.rival_error) for each in self.choices]
        )


@dataclass(frozen=True, eq=False)
class Adaptive:
    """A learner with a setting for each C. `refit` fits each winner again on all rows."""

    ridge: Ridge
    C: FloatArray
    candidates: Candidates = integer_candidates
    refit: bool = False
    schedule: Schedule = exponential_schedule

    def __call__(self, X: FloatArray, y: FloatArray) -> Chosen:
        if y.ndim == 2:
            alone = (replace(self, C=self.C[[i]])(X, y[:, i]) for i in range(len(self.C)))
            return Chosen([model.choices[0] for model in alone])
        n, d = X.shape
        candidates = self.candidates(n, d)
        log_lam = self.schedule(self.C[:, None], candidates, (n + 1) // 2, d)
        winners, fits, rival_errors = _validate(self.ridge, X, y, log_lam)
        kept = candidates[winners]
        if self.refit:
            path = self.ridge.path(X, y, self.schedule(self.C, kept, n, d))
            fits = [(path, column) for column in range(len(kept))]
        details = zip(fits, self.C.tolist(), kept.tolist(), rival_errors.tolist(), strict=True)
        return Chosen([Choice(*fit, C, candidate, error) for fit, C, candidate, error in details])


@dataclass(frozen=True, eq=False)
class CrossValidated:
    """A learner with one setting: the C of `learner` whose error over five folds is least."""

    learner: Adaptive

    def __call__(self, X: FloatArray, y: FloatArray) -> Chosen:
        y = y.reshape(len(X))
        models: list[Chosen] = []

        def fit(train: Selection) -> Chosen:
            models.append(self.learner(X[train], y[train]))
            return models[-1]

        loss = held_out_loss(fit, X, y, fold_rows(len(X)))
        # Read after scoring, since predicting can raise a model's error.
        error = np.max([np.zeros(len(loss)), *(model.error for model in models)], axis=0)
        best = np.argmin(np.nan_to_num(loss, nan=np.inf))
        rival_error = error[could_win(loss, error, loss[best], y)].max()
        (choice,) = replace(self.learner, C=self.learner.C[[best]])(X, y).choices
        return Chosen([choice._replace(rival_error=max(choice.rival_error, rival_error))])


def _validate(
    ridge: Ridge, X: FloatArray, y: FloatArray, log_lam: FloatArray
) -> tuple[Indices, list[tuple[Path, int]], FloatArray]:
    """For each row of `log_lam`: the winner's position, its fit, and its `rival_error`.

    A rough candidate's λ can be too small for any solver. So λ is lowered in stages, with a trial
    fit at each stage's floor, and a candidate is out once a larger λ has overfitted by a wide
    margin. One stage is nearly always enough.
    """
    n, d = X.shape
    half, settings = (n + 1) // 2, np.arange(len(log_lam))
    loss, error = np.full((2, *log_lam.shape), np.inf)
    stage, column = np.zeros((2, *log_lam.shape), dtype=np.intp)
    waiting, eliminated = np.ones(log_lam.shape, dtype=bool), np.zeros(log_lam.shape, dtype=bool)
    paths: list[Path] = []
    floor = -max(100 / d**2, 16)
    while waiting.any():
        now = waiting & (log_lam >= floor)
        waiting &= ~now
        on_trial = waiting.any(axis=1) & (log_lam >= floor).any(axis=1)
        values = np.append(log_lam[now], [floor] if on_trial.any() else [])
        if len(values):
            values, position = np.unique(values, return_inverse=True)
            path = ridge.path(X[:half], y[:half], values)
            losses = _losses(path, X[half:], y[half:])
            stage[now], column[now] = len(paths), position[: now.sum()]
            loss[now], error[now] = losses[column[now]], path.error[column[now]]
            paths.append(path)

            winners = loss.argmin(axis=1)
            wide = loss[settings, winners, None] * math.exp(WIDE_LOSS / max(n - half, 1))
            overfit = (log_lam < log_lam[settings, winners, None]) & (error < _TRUSTED)
            limit = np.where(overfit & (loss > wide), log_lam, -np.inf).max(axis=1)
            if on_trial.any() and path.error[0] < _TRUSTED:
                limit = np.maximum(limit, np.where(losses[0] > wide[:, 0], floor, -np.inf))
            eliminated |= log_lam < limit[:, None]
            waiting &= ~eliminated
            if not path.error[0] < np.inf:
                break  # no smaller λ can be solved either; those waiting keep an infinite error
        floor *= 1.5

    winners = loss.argmin(axis=1)
    fits = [(paths[stage[at]], int(column[at])) for at in zip(settings, winners, strict=True)]
    rivals = could_win(loss, error, loss[settings, winners, None], y) & ~eliminated
    return winners, fits, np.where(rivals | np.isinf(loss).all(1)[:, None], error, 0).max(axis=1)


def could_win(loss: FloatArray, error: FloatArray, best: FloatArray, y: FloatArray) -> Mask:
    """Whether each fit's relative `error` is enough to close its gap to the `best` loss."""
    with np.errstate(invalid="ignore"):
        gap = np.sqrt(loss) - np.sqrt(best)
        return np.asarray(~(gap > error * (np.sqrt(loss) + np.sqrt(np.mean(y * y)))))


def _losses(path: Path, X: FloatArray, y: FloatArray) -> FloatArray:
    total = np.zeros(len(path.error))
    for rows in _tiles(len(X), path):
        residuals = path(X[rows])
        residuals -= y[rows, None]
        total += np.einsum("ij,ij->j", residuals, residuals)
    return np.where(np.isnan(total), np.inf, total / max(len(X), 1))


def _tiles(rows: int, path: Path) -> list[slice]:
    return list(spans(rows, max(1024, _VALUES_AT_ONCE // len(path.error))))
