"""The weights of a sample's rows, as a function of the density ratio."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.errors import InputError
from orchestrator.programs.interface import About, call_with_named, required_after
from orchestrator.programs.part_registry import Expression, Part, Registry, Variables
from solvers.arrays import FloatArray
from solvers.weighting.weights import importance_weights

RATIOS = {"ratio", "estimated_ratio"}

RatioMethod = Annotated[Literal["classifier", "ulsif"], About("how the ratio is estimated")]
Relative = Annotated[
    float, About("the weights are q / (a·q + (1−a)·p) for this a", at_least=0, below=1)
]
Clip = Annotated[float, About("the largest weight", above=0)]


@dataclass(frozen=True)
class EstimatedRatio:
    ratio_method: RatioMethod = "classifier"
    relative: Relative = 0.0
    clip: Clip = 10.0

    def estimate(self, X: FloatArray, unlabelled: FloatArray, seed: int) -> FloatArray:
        """q/p at rows X from p, given unlabelled rows from q."""
        method, a = self.ratio_method, self.relative
        ratio = importance_weights(X, unlabelled, method=method, relative=a, seed=seed)
        return np.minimum(ratio.values, self.clip)


def effective_size(weights: FloatArray) -> float:
    shares = weights / weights.max()
    return float(shares.sum() ** 2 / (shares @ shares))


@dataclass(frozen=True)
class Weighting:
    function: Callable[..., ArrayLike]  # of X, and of the ratios by name
    needs: Collection[str]  # the `RATIOS` that it reads

    def at(self, X: FloatArray, ratios: dict[str, FloatArray]) -> FloatArray:
        weights = np.asarray(self.function(X, **ratios), np.float64)
        if weights.shape not in ((), (len(X),)) or not 0 <= weights.min() <= weights.max() < np.inf:
            raise InputError("weights must be one number a row, finite and at least 0.")
        return np.full(len(X), weights)


def from_formula(formula: Annotated[Expression, Variables("ratio|estimated_ratio")]) -> Weighting:
    """A formula of `ratio`, the true q/p, or of `estimated_ratio`."""
    return Weighting(partial(_evaluate, formula), formula.formula.names & RATIOS)


def _evaluate(formula: Expression, X: FloatArray, **ratios: FloatArray) -> FloatArray:
    return formula(**ratios)


def _own(function: Callable[..., ArrayLike]) -> Weighting:
    """A user's `w(X)`, which is given the ratios that it names."""
    return Weighting(partial(_call_own, function), required_after(1, function) & RATIOS)


def _call_own(function: Callable[..., ArrayLike], X: FloatArray, **ratios: FloatArray) -> ArrayLike:
    weights: ArrayLike = call_with_named(function, X.copy(), **ratios)  # it may write to its rows
    return weights


WEIGHTS = Registry("weighting", {}, _own, formula=f"{__name__}:from_formula")
WeightsPart = Annotated[Part | None, WEIGHTS]
