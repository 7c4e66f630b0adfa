"""The rules that choose among an estimator's settings, and the estimator that applies one."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.errors import InputError
from orchestrator.parts.data import (
    Data,
    Fitted,
    KnownError,
    Settings,
    Shape,
    Solve,
    side_by_side,
    worst_error,
)
from orchestrator.parts.estimators.base import Estimator, Wrapper
from orchestrator.parts.estimators.own import call_own
from orchestrator.parts.estimators.spectral import RidgeRegression, needs_decomposing
from orchestrator.programs.interface import About, required_after
from orchestrator.programs.part_registry import Part, Registry
from solvers.arrays import FloatArray, Mask
from solvers.method import Predictor
from solvers.transfer.adaptive import could_win
from solvers.validation import FOLDS, FitRows, Selection, fold_rows, held_out_loss

_MAX_REFITS = 32_000  # of a leave-one-out that has no closed form, over all draws of the noise
_CLOSED_FORM_TOL = 1e-4

_ENOUGH_HELD_OUT = 400
_RANKING_TOL = 1e-4  # enough to tell candidates apart
_LARGEST_ERROR = 1e-2


@dataclass(frozen=True, eq=False)
class Trial:
    """What a rule judges. `fit` fits all the candidates to some of the rows."""

    estimator: Estimator
    data: Data
    candidates: Sequence[Settings]  # one for each kernel
    fit: FitRows
    solves: list[Solve]  # all that the losses rest on
    enough: float  # the effective number of held-out rows after which no more splits are tried


class Rule:
    @property
    def needs(self) -> Collection[str]:
        """What the experiment must give it: parameters, or the keys of `NEEDS`."""
        return ()

    def losses(self, trial: Trial) -> FloatArray:
        """A score for each candidate. The least wins."""
        raise NotImplementedError

    def training_rows(self, n: int) -> int:
        """The fewest rows that it fits to."""
        return n

    def check(self, estimator: Estimator, shape: Shape, settings: Settings) -> None:
        if shape.n < 2:
            raise InputError("tuning needs two rows or more.")


class Untuned(Rule):
    """No tuning: the cell's own setting is used."""


class _Splitting(Rule):
    def splits(self, size: int) -> Iterable[tuple[Mask, Mask]]:
        raise NotImplementedError

    def training_rows(self, n: int) -> int:
        return int(next(iter(self.splits(n)))[0].sum())

    def losses(self, trial: Trial) -> FloatArray:
        data = trial.data
        labels = np.arange(len(data.X)) if data.groups is None else data.groups
        distinct, groups = np.unique(labels, return_inverse=True)
        if len(distinct) < 2:
            raise ValueError("tuning needs two distinct rows of positive weight, or more.")
        splits = ((train[groups], held[groups]) for train, held in self.splits(len(distinct)))
        return held_out_loss(trial.fit, data.X, data.y, splits, data.weights, enough=trial.enough)


@dataclass(frozen=True)
class CrossValidation(_Splitting):
    """The weighted squared error over interleaved folds."""

    folds: Annotated[int, About("the number of folds", at_least=2)] = FOLDS

    def splits(self, size: int) -> Iterable[tuple[Mask, Mask]]:
        return fold_rows(size, self.folds)


class LeaveOneOut(_Splitting):
    """The weighted squared error at each row of the fit to the other n − 1, at the same λ."""

    def splits(self, size: int) -> Iterable[tuple[Mask, Mask]]:
        return fold_rows(size, size)

    def check(self, estimator: Estimator, shape: Shape, settings: Settings) -> None:
        super().check(estimator, shape, settings)
        has_closed_form = estimator.is_penalised and estimator.has_basis(shape, settings)
        if (fits := shape.n * shape.refits) > _MAX_REFITS and not has_closed_form:
            raise InputError(f"loo has no closed form here, and would fit {fits:,} times. Use cv.")

    def losses(self, trial: Trial) -> FloatArray:
        estimator, data, candidates = trial.estimator, trial.data, trial.candidates
        has_closed_form = estimator.is_penalised and all(
            estimator.has_basis(data.shape(), at) for at in candidates
        )
        if has_closed_form and not data.has_copies:  # it would leave a row's copies in
            # The closed form keeps the penalty nλ, where a fit to n − 1 rows has (n − 1)λ.
            lighter = [at.at(at.lam * (1 - 1 / len(data.X))) for at in candidates]
            losses, errors = _measured("loo", estimator, data, lighter)
            unpenalised = np.hstack([at.unpenalised for at in candidates])
            if np.all((errors <= _CLOSED_FORM_TOL) | unpenalised):
                trial.solves.append(KnownError(errors))
                return losses
        return super().losses(trial)


class GeneralisedCrossValidation(Rule):
    """The training error, divided by (1 − dof/n)²."""

    def check(self, estimator: Estimator, shape: Shape, settings: Settings) -> None:
        if not estimator.has_basis(shape, settings):
            raise InputError(f"gcv, as in regression, {needs_decomposing(shape.n)}")

    def losses(self, trial: Trial) -> FloatArray:
        losses, errors = _measured("gcv", trial.estimator, trial.data, trial.candidates)
        trial.solves.append(KnownError(errors))
        return losses


def _measured(
    name: str, estimator: Estimator, data: Data, candidates: Sequence[Settings]
) -> tuple[FloatArray, FloatArray]:
    """That measure of every candidate, and its error, from a decomposition for each kernel."""
    fits = (estimator.measure(data, at) for at in candidates)
    losses, errors = zip(*((getattr(fit, name), fit.error) for fit in fits), strict=True)
    return np.hstack(losses), np.hstack(errors)


@dataclass(frozen=True)
class HoldOut(_Splitting):
    """The weighted squared error on this share of the rows, of fits to the others."""

    share: Annotated[float, About("of the rows, held out", above=0, below=1)] = 0.5

    def splits(self, size: int) -> Iterable[tuple[Mask, Mask]]:
        count = min(max(round(self.share * size), 1), size - 1)
        held = np.diff(np.arange(size + 1) * count // size) > 0  # spread out, as rows may be sorted
        return [(~held, held)]


class PseudoLabel(Rule):
    """The distance under q from each fit to one half of the rows, to a ridge fit to the other.

    That fit labels unlabelled rows from q. It has nλ = 0.1, for a small bias (Wang, 2023).
    """

    needs = ("test law",)

    def training_rows(self, n: int) -> int:
        return HoldOut().training_rows(n)

    def losses(self, trial: Trial) -> FloatArray:
        data = trial.data
        assert data.unlabelled is not None
        T, [(train, held)] = data.unlabelled(), HoldOut().splits(len(data.X))
        light = trial.candidates[0].at(np.array([0.1 / held.sum()]))
        labels = RidgeRegression().fit(replace(data.rows(held), weights=None), light)(T)
        return np.asarray(np.square(trial.fit(train)(T) - labels).mean(axis=0))


class Oracle(Rule):
    """The true risk of the fit to this sample, which no real rule can beat."""

    needs = ("truth",)

    def losses(self, trial: Trial) -> FloatArray:
        assert trial.data.risk is not None
        return trial.data.risk(trial.fit(np.ones(len(trial.data.X), dtype=bool)))


@dataclass(frozen=True)
class OwnRule(Rule):
    """A user's `rule(fit, X, y, ...) -> losses`, where `fit(rows)(T)` has a column a candidate."""

    function: Callable[..., ArrayLike]

    @property
    def needs(self) -> Collection[str]:
        return required_after(3, self.function)

    def losses(self, trial: Trial) -> FloatArray:
        widths = []

        def fit(rows: Selection) -> Predictor:
            predict = trial.fit(rows)
            widths.append(predict(trial.data.X[:1]).shape[1])
            return predict

        found = call_own(self.function, trial.data, trial.candidates[0], fit)
        losses = np.asarray(found, dtype=np.float64)
        if losses.ndim != 1 or any(width != len(losses) for width in widths):
            raise ValueError("the rule must return one loss for each column of fit(rows)(T).")
        return losses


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
        trial = Trial(self.inner, data, candidates, fit, fits, enough)
        losses = np.broadcast_to(self.rule.losses(trial), len(candidates) * len(candidates[0]))
        return losses, np.broadcast_to(worst_error(fits), losses.shape)


TUNING: Registry[Rule] = Registry(
    "tuning rule",
    {
        "none": f"{__name__}:Untuned",
        "cv": f"{__name__}:CrossValidation",
        "loo": f"{__name__}:LeaveOneOut",
        "holdout": f"{__name__}:HoldOut",
        "gcv": f"{__name__}:GeneralisedCrossValidation",
        "pseudo_label": f"{__name__}:PseudoLabel",
        "oracle": f"{__name__}:Oracle",
    },
    adapt=OwnRule,
)
TuningPart = Annotated[Part, TUNING]
