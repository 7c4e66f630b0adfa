"""The ways to score a fit against the truth."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.programs.part_registry import Part, Registry
from solvers.arrays import FloatArray
from solvers.method import Predictor

_STEP = 1e-6  # of the points' range


class Score:
    """The mean of a loss under the test law, unless `total` makes something else of it."""

    needs: Collection[str] = ()  # "noise", which a table lacks, if it reads the truth beyond T

    def losses(self, fit: Predictor, truth: Predictor, T: FloatArray) -> FloatArray:
        """At each point of T, for each fit. `fit` gives (points, fits), and `truth` (points, 1)."""
        raise NotImplementedError

    def total(self, losses: FloatArray, masses: FloatArray) -> FloatArray:
        return masses @ losses


class SquaredError(Score):
    def losses(self, fit: Predictor, truth: Predictor, T: FloatArray) -> FloatArray:
        return np.square(fit(T) - truth(T))


class AbsoluteError(Score):
    """The mean of |f̂ − f|."""

    def losses(self, fit: Predictor, truth: Predictor, T: FloatArray) -> FloatArray:
        return np.abs(fit(T) - truth(T))


class SupError(AbsoluteError):
    """The largest |f̂ − f| at the test points."""

    def total(self, losses: FloatArray, masses: FloatArray) -> FloatArray:
        return np.asarray(losses[masses > 0].max(axis=0))


class ErrorRate(Score):
    """The mass where f̂ and f differ in sign."""

    def losses(self, fit: Predictor, truth: Predictor, T: FloatArray) -> FloatArray:
        gaps = np.sign(fit(T)) - np.sign(truth(T))
        return np.asarray(np.abs(np.sign(gaps)))  # a fit of NaN stays NaN


class GradientError(Score):
    """The mean of ‖∇f̂ − ∇f‖², by finite differences."""

    needs = ("noise",)

    def losses(self, fit: Predictor, truth: Predictor, T: FloatArray) -> FloatArray:
        # Each step is towards the middle, since neither function need exist beyond the points.
        spread = np.ptp(T, axis=0)
        steps = _STEP * np.where(T.mean(axis=0) < T, -1, 1) * np.where(spread > 0, spread, 1)
        here = fit(T) - truth(T)
        total = np.zeros_like(here)
        for step, axis in zip(steps.T[:, :, None], np.eye(T.shape[1]), strict=True):
            near, far = (fit(at := T + k * step * axis) - truth(at) for k in (1, 2))
            total += np.square((4 * near - far - 3 * here) / (2 * step))
        return total


@dataclass(frozen=True)
class OwnScore(Score):
    """A user's `score(fitted, true)`, which gives a loss for each point."""

    function: Callable[..., ArrayLike]

    def losses(self, fit: Predictor, truth: Predictor, T: FloatArray) -> FloatArray:
        values, true = fit(T), truth(T)[:, 0]
        found = np.array([self.function(each.copy(), true.copy()) for each in values.T], float).T
        if found.shape != values.shape:
            raise ValueError("a score(fitted, true) must return one loss for each point.")
        return found


SCORES: Registry[Score] = Registry(
    "score",
    {
        "absolute_error": f"{__name__}:AbsoluteError",
        "sup_error": f"{__name__}:SupError",
        "gradient_error": f"{__name__}:GradientError",
        "error_rate": f"{__name__}:ErrorRate",
    },
    adapt=OwnScore,
    names_outputs=True,
)
ScoreParts = Annotated[Sequence[Part], SCORES]
