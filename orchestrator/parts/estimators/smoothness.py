"""Estimators that set λ or the kernel by a Sobolev smoothness (Lin and Reimherr, 2024)."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from orchestrator.errors import InputError
from orchestrator.parts.data import Data, Fitted, Settings, Shape
from orchestrator.parts.estimators.base import Estimator, LinearEstimator, Smoothers
from orchestrator.parts.estimators.spectral import RidgeRegression
from orchestrator.parts.quadrature import Quadrature
from orchestrator.programs.interface import About
from orchestrator.streams import stream
from solvers.arrays import FloatArray
from solvers.kernels.matern import Matern
from solvers.transfer import paths
from solvers.transfer.adaptive import Adaptive, Choice, Chosen

Order = Annotated[float, About("Sobolev order m′ of an imposed Matérn kernel", above=0)]
LengthScale = Annotated[float, About("length scale of the imposed kernel", above=0)]
Bandwidth = Annotated[float, About("variable_bandwidth has ℓ = bandwidth·n^(−1/(2α+d))", above=0)]
Threshold = Annotated[float, About("lepski allows a squared distance of this many rates", above=0)]

_LEPSKI_DRAWS = 16


class TrainAndValidate(Estimator):
    """Fits each candidate smoothness to half of the rows, and keeps the best on the other half."""

    needs = ("smoothness",)
    halves_rows = True

    def learner(self, settings: Settings, d: int) -> Adaptive:
        smoothness = settings.smoothness
        assert smoothness is not None
        ridge = paths.Ridge(settings.kernel, vars(settings.solving))
        return Adaptive(ridge, settings.C, smoothness.candidates, smoothness.refit)

    def choose(self, data: Data, settings: Settings) -> Chosen:
        if not data.is_shuffled:
            data = data.shuffled(stream(settings.solving.seed, "halves", len(data.X)))
        return self.learner(settings, data.X.shape[1])(data.X, data.y)

    def fit(self, data: Data, settings: Settings) -> Fitted:
        chosen = self.choose(data, settings)
        details = {"log_lam": chosen.log_lam, "alpha_selected": chosen.candidate}
        return Fitted(chosen, details | {"C_selected": chosen.C}, [chosen])


@dataclass(frozen=True)
class Lepski(TrainAndValidate):
    """The smoothest candidate whose fit is near that of every rougher one.

    Near means ‖f̂_α − f̂_β‖² ≤ threshold · (n / log n)^(−2β/(2β+d)). The rule trusts each β to reach
    that rate, so one whose variance alone exceeds it is dropped: far from every other fit, it
    would always win.
    """

    threshold: Threshold = 1.0

    halves_rows = False

    def choose(self, data: Data, settings: Settings) -> Chosen:
        assert settings.smoothness is not None
        rule, noise = settings.smoothness.quadrature, settings.smoothness.noise
        n, d = data.X.shape
        learner = self.learner(settings, d)
        alphas = learner.candidates(n, d)
        log_lam = learner.schedule(learner.C[:, None], alphas, n, d)
        path = learner.ridge.path(data.X, data.y, log_lam.ravel())
        fits = path(rule.nodes).T * np.sqrt(rule.weights)
        rates = (n / math.log(n)) ** (-2 * alphas / (2 * alphas + d))
        pure_noise = noise * stream(0, "lepski", n).standard_normal((n, _LEPSKI_DRAWS))
        noise_fits = learner.ridge.path(data.X, pure_noise, log_lam.ravel())(rule.nodes)
        variances = (rule.weights @ np.mean(noise_fits**2, axis=1)).reshape(log_lam.shape)
        trusted = variances <= rates
        trusted[:, -1] = True

        choices = []
        for row, C in enumerate(learner.C):
            kept = np.flatnonzero(trusted[row])
            columns, radii = row * len(alphas) + kept, np.sqrt(self.threshold * rates[kept])
            rougher = np.tri(len(kept), k=-1, dtype=bool)
            own, error = fits[columns], path.error[columns]
            excess = np.array([np.linalg.norm(own - fit, axis=1) for fit in own]) - radii
            winner = np.flatnonzero(((excess <= 0) | ~rougher).all(axis=1))[-1]
            # An inaccurate fit matters only if its error could reverse a comparison.
            slack = error * np.linalg.norm(own, axis=1)
            unsure = rougher & ~(np.abs(excess) > slack[:, None] + slack)
            rival_error = np.max(np.maximum.outer(error, error), where=unsure, initial=0)
            choices.append(Choice(path, columns[winner], C, alphas[kept[winner]], rival_error))
        return Chosen(choices)


def with_matern(settings: Settings, order: float, length_scale: float, d: int) -> Settings:
    if order <= d / 2:
        raise InputError(
            f"order = {order:g} has no Matérn kernel in d = {d}: it must be above d/2."
        )
    return replace(settings, kernel=Matern(order - d / 2, length_scale))


class _Rescheduled(LinearEstimator):
    """Ridge, at a kernel and λ of its own for n rows."""

    needs = ("smoothness",)

    def schedule(self, settings: Settings, n: int, d: int) -> Settings:
        raise NotImplementedError

    def check(self, shape: Shape, settings: Settings, X: FloatArray) -> None:
        super().check(shape, self.schedule(settings, shape.n, shape.d), X)

    def fit(self, data: Data, settings: Settings) -> Fitted:
        return RidgeRegression().fit(data, self.schedule(settings, *data.X.shape))

    def path(self, data: Data, settings: Settings) -> Fitted:
        return RidgeRegression().path(data, self.schedule(settings, *data.X.shape))

    def smoothers(
        self, data: Data, settings: Settings, test: Quadrature, sd: FloatArray
    ) -> Smoothers:
        return RidgeRegression().smoothers(data, self.schedule(settings, *data.X.shape), test, sd)


@dataclass(frozen=True)
class ImposedMatern(_Rescheduled):
    """Ridge in the Sobolev space of order m′, at λ = C·n^(−2m′/(2·min(α, 2m′)+d))."""

    order: Order = 2.0
    length_scale: LengthScale = 0.2

    def schedule(self, settings: Settings, n: int, d: int) -> Settings:
        assert settings.smoothness is not None
        decay = 2 * self.order / (2 * min(settings.smoothness.alpha, 2 * self.order) + d)
        log_lam = np.log(settings.C) - decay * math.log(n)
        return with_matern(settings, self.order, self.length_scale, d).at_log(log_lam, settings.C)


@dataclass(frozen=True)
class VariableBandwidth(_Rescheduled):
    """Ridge at λ = C/n, with the kernel narrowed to ℓ = bandwidth·n^(−1/(2α+d))."""

    bandwidth: Bandwidth = 0.5

    def schedule(self, settings: Settings, n: int, d: int) -> Settings:
        assert settings.smoothness is not None
        wanted = self.bandwidth * n ** (-1 / (2 * settings.smoothness.alpha + d))
        kernel = settings.kernel.stretched(wanted / settings.length_scale)
        return replace(settings, kernel=kernel).at(settings.C / n, settings.C)
