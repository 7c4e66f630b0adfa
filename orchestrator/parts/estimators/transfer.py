"""Ways to use a source's rows. Each phase is fitted by the experiment's own learner."""

from collections.abc import Callable, Collection
from copy import copy
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from orchestrator.parts.data import Data, Fitted, KnownError, Settings, Shape, side_by_side
from orchestrator.parts.estimators.base import Estimator, Wrap
from orchestrator.parts.estimators.smoothness import (
    LengthScale,
    Order,
    TrainAndValidate,
    with_matern,
)
from orchestrator.parts.weights import EstimatedRatio, effective_size
from orchestrator.programs.interface import About
from orchestrator.streams import stream
from solvers.arrays import FloatArray, spans
from solvers.method import Predictor
from solvers.transfer.adaptive import Adaptive
from solvers.transfer.phases import guarded, two_phase

_OTL_LOG_LAMS = np.log(10) * np.arange(-8, 1.1, 0.5)


class Strategy(Estimator):
    """It is made without a `learner`, and gets the experiment's from `within`."""

    needs: Collection[str] = ("X_source",)
    fits_source = True
    learner: Estimator
    keeps_linear = False  # whether it is linear in y if its learner is

    def within(self, wrap: Wrap, learner: Estimator) -> Estimator:
        bound, learner = copy(self), wrap(learner)
        vars(bound).update(learner=learner, is_linear=self.keeps_linear and learner.is_linear)
        return bound

    def check(self, shape: Shape, settings: Settings, X: FloatArray) -> None:
        if self.fits_source and (at := for_source(settings)) is not settings:
            self.learner.check(shape._replace(n=shape.n_source, n_source=0), at, X)
        for n in {shape.n * self.fits_target, shape.n_source * self.fits_source} - {0}:
            self.learner.check(shape._replace(n=n, n_source=0), settings, X)

    def memory(self, shape: Shape, settings: Settings, columns: int = 1) -> float:
        n = shape.n + shape.n_source * self.fits_source
        return self.learner.memory(shape._replace(n=n, n_source=0), settings, columns)

    def fit(self, data: Data, settings: Settings) -> Fitted:
        assert data.source is not None
        return self.combine(replace(data, source=None), data.source, settings)

    def combine(self, target: Data, source: Data, settings: Settings) -> Fitted:
        raise NotImplementedError

    def on_source(self, source: Data, settings: Settings) -> Fitted:
        """The learner's fit to the source. It is cached, to serve several sizes of the target."""
        if self not in source.fits:
            source.fits[self] = self.learner.fit(source, for_source(settings, len(settings)))
        return source.fits[self]

    def together(self, target: Data, source: Data, settings: Settings) -> Data:
        both = _pool(target, source)
        if not self.learner.halves_rows:
            return both
        # Unshuffled, one half would hold all of the target's rows.
        return both.shuffled(stream(settings.solving.seed, "pool", len(target.X), len(source.X)))

    def learn(self, target: Data, settings: Settings) -> Callable[..., Fitted]:
        """From X, and a y that may have a column for each setting, to the learner's fit."""

        def fit(X: FloatArray, y: FloatArray) -> Fitted:
            rows = replace(target, X=X, y=y.reshape(len(X), -1)[:, 0])
            if y.size == len(X):
                return self.learner.fit(rows, settings)
            fits = [self.learner.fit(replace(rows, y=v), settings[[i]]) for i, v in enumerate(y.T)]
            return side_by_side(fits)

        return fit


def for_source(settings: Settings, count: int = 1) -> Settings:
    """`count` settings at `source_lam`; or, if that is unset, the settings themselves."""
    lam = settings.parameters.get("source_lam")
    return settings if lam is None else settings.at(np.full(count, float(lam)))


def _pool(target: Data, source: Data | None) -> Data:
    assert source is not None
    X, y = np.concatenate([target.X, source.X]), np.concatenate([target.y, source.y])
    weights = np.append(target.row_weights, source.row_weights)
    return replace(target, X=X, y=y, weights=None if np.all(weights == 1) else weights, source=None)


def _phases(predict: Predictor, source: Fitted, *later: Fitted) -> Fitted:
    """The details are the source's, under a suffix, and those of the first later phase."""
    details = {f"{name}_source": value for name, value in source.details.items()}
    details |= later[0].details if later else {}
    return Fitted(predict, details, [source, *later], source)


class TargetOnly(Strategy):
    """The learner on the target's rows alone."""

    fits_source, keeps_linear = False, True

    def path(self, data: Data, settings: Settings) -> Fitted:
        return self.learner.path(replace(data, source=None), settings)

    def fit(self, data: Data, settings: Settings) -> Fitted:
        return self.learner.fit(replace(data, source=None), settings)


class SourceOnly(Strategy):
    """The learner on the source's rows alone."""

    fits_target, keeps_linear = False, True

    def path(self, data: Data, settings: Settings) -> Fitted:
        assert data.source is not None
        path = self.learner.path(data.source, at := for_source(settings))
        each = KnownError(np.zeros(len(settings)))
        return Fitted(lambda T: path(T).repeat(len(settings) // len(at), -1), solves=[path, each])

    def combine(self, target: Data, source: Data, settings: Settings) -> Fitted:
        return _phases(fitted := self.on_source(source, settings), fitted)


class Pooled(Strategy):
    """The learner on the target's and the source's rows together."""

    keeps_linear = True

    def path(self, data: Data, settings: Settings) -> Fitted:
        return self.learner.path(_pool(data, data.source), settings)

    def combine(self, target: Data, source: Data, settings: Settings) -> Fitted:
        return self.learner.fit(self.together(target, source, settings), settings)


class Offset(Strategy):
    """Learns the source, and then the offset from the target's residuals."""

    keeps_linear = True
    pool: bool = False

    def path(self, data: Data, settings: Settings) -> Fitted:
        assert data.source is not None
        rows = _pool(data, data.source) if self.pool else data.source
        first = self.learner.path(rows, for_source(settings))
        residuals = np.moveaxis(data.y[:, :, None] - first(data.X), -1, 0)
        each = spans(len(settings), len(settings) // len(residuals))
        paths = [
            self.learner.path(replace(data, y=y, source=None), settings[some])
            for y, some in zip(residuals, each, strict=True)
        ]
        second = side_by_side(paths)
        return Fitted(lambda T: first(T) + second(T), solves=[first, second])

    def combine(self, target: Data, source: Data, settings: Settings) -> Fitted:
        rows = self.together(target, source, settings) if self.pool else source
        first = self.on_source(rows, settings)
        both = two_phase(self.learn(target, settings), first, target.X, target.y)
        return _phases(both, first, both.offset)


@dataclass(frozen=True)
class PooledOffset(Offset):
    """The learner on the sources, at source_lam, plus the learner on the target's residuals."""

    pool: Annotated[bool, About("whether the first phase has the target's rows too")] = False

    def __post_init__(self) -> None:
        if self.pool not in (True, False):
            raise ValueError("pool must be true or false.")

    def check(self, shape: Shape, settings: Settings, X: FloatArray) -> None:
        first = shape.n_source + shape.n * self.pool
        super().check(shape._replace(n_source=first), settings, X)


class GuardedOffset(Strategy):
    """Mixes satl with target_only by cross-validation, so that transfer does not hurt."""

    def combine(self, target: Data, source: Data, settings: Settings) -> Fitted:
        first = self.on_source(source, settings)
        mixed = guarded(self.learn(target, settings), first, target.X, target.y)
        fitted = _phases(mixed, first, mixed.transferred.offset, mixed.alone)
        return replace(fitted, details={**fitted.details, "share": mixed.share})


class FixedOffset(Offset):
    """An offset method with a learner of its own, which tunes itself."""

    needs = ("X_source", "smoothness")

    def within(self, wrap: Wrap, learner: Estimator) -> Estimator:
        return self


@dataclass(frozen=True)
class _ValidatedMatern(TrainAndValidate):
    order: float
    length_scale: float

    def check(self, shape: Shape, settings: Settings, X: FloatArray) -> None:
        super().check(shape, with_matern(settings, self.order, self.length_scale, shape.d), X)

    def learner(self, settings: Settings, d: int) -> Adaptive:
        return replace(
            super().learner(with_matern(settings, self.order, self.length_scale, d), d),
            C=np.zeros(1),
            candidates=lambda n, d: _OTL_LOG_LAMS,
            schedule=lambda C, log_lam, n, d: C + log_lam,
        )

    def fit(self, data: Data, settings: Settings) -> Fitted:
        return replace(super().fit(data, settings), details={})


@dataclass(frozen=True)
class MaternOffset(FixedOffset):
    """The two phases of satl with one Matérn kernel for both, and λ by validation."""

    order: Order = 2.0
    length_scale: LengthScale = 0.2

    @property
    def learner(self) -> Estimator:  # type: ignore[override]
        return _ValidatedMatern(self.order, self.length_scale)


@dataclass(frozen=True)
class ImportanceWeighted(Strategy, EstimatedRatio):
    """The learner on the source's rows, weighted to resemble the target's unlabelled ones."""

    needs = ("X_source", "X_target", "weighted learner")
    fits_target = False

    def combine(self, target: Data, source: Data, settings: Settings) -> Fitted:
        assert target.unlabelled is not None
        if self not in source.fits:
            weights = self.estimate(source.X, target.unlabelled(), settings.solving.seed)
            fitted = self.learner.fit(replace(source, weights=weights), settings)
            details = {**fitted.details, "ess": effective_size(weights)}
            source.fits[self] = replace(fitted, details=details)
        return source.fits[self]
