"""The ways to score a fit against the truth."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from orchestrator.programs.part_registry import Part, Registry
from solvers.arrays import FloatArray
from solvers.method import Predictor


class Score:
    """The mean of a loss under the test law, unless `total` makes something else of it."""

    needs: Collection[str] = ()  # "truth", if it reads the truth anywhere but at T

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


@dataclass(frozen=True)
class OwnScore(Score):
    """A user's `score(fitted, true)`, which gives a loss for each point."""

    function: Callable[..., Any]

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
    },
    adapt=OwnScore,
    names_outputs=True,
)
ScoreParts = Annotated[Sequence[Part], SCORES]
