"""Learning a target function from few rows, helped by many rows of a shifted one."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.experiments.sobolev.setting import Sobolev
from orchestrator.parts.data import Fitted
from orchestrator.parts.estimators import EstimatorPart
from orchestrator.parts.estimators.smoothness import TrainAndValidate
from orchestrator.parts.quadrature import quadrature
from orchestrator.parts.sample_paths import sample_path
from orchestrator.parts.targets import GaussianProcessPath, Target
from orchestrator.programs.interface import About, Traits
from orchestrator.simulation.cell import experiment_of
from orchestrator.simulation.sample import Sample
from orchestrator.simulation.scoring import Scored
from orchestrator.simulation.simulating import RISK_OUTPUTS, WRONG
from solvers.arrays import FloatArray

_OWN_OUTPUTS = {
    "source_risk": "‖f̂_S − f_S‖² in L², where the source is fitted alone",
    "xi": "relative strength of the offset: (h² + noise²) / (‖f_S‖² + noise²)",
    "alpha_selected": "the smoothness selected on the target's rows",
    "alpha_selected_source": "the smoothness selected on the source's rows",
    "C_selected": "the C used on the target's rows",
    "C_selected_source": "the C used on the source's rows",
    "share": "the weight that guarded gives to satl",
}
OUTPUTS = {"risk": "", **RISK_OUTPUTS, **_OWN_OUTPUTS}

_NORM_NODES = 4096


@dataclass(frozen=True, kw_only=True, eq=False)
class Transfer(Sobolev):
    """The L² risk on a target function, given rows of it and of the target plus an offset.

    After Lin and Reimherr (2024), section 4. An output that an estimator does not have is NaN.
    """

    n: Annotated[int, About("target sample size", at_least=4)]
    n_source: Annotated[int, About("source sample size", at_least=4)]
    alpha: Annotated[float, About("smoothness of the offset", above=0, at_most=50)] = 2.0
    alpha_target: Annotated[float, About("smoothness of f_T", above=0, at_most=50)] = 1.0
    h: Annotated[float, About("L² norm of the offset f_S − f_T", at_least=0)] = 1.0
    estimator: Annotated[EstimatorPart, About("how the two samples are used")] = "satl"
    offset_scale: Annotated[float, About("length scale of the offset", above=0, at_most=100)] = 1.0
    amplitude: Annotated[float, About("standard deviation of f_T", at_least=0)] = 1.0
    refit: Annotated[bool, About("fit each phase's choice again on all of its rows")] = False

    TRAITS = Traits(revision=2, wrong=WRONG, outputs=OUTPUTS)
    IDLE = ("C", "noise", "h", "amplitude", "refit")
    gives = ("lam", "smoothness", "X_source", "y_source")
    learner = TrainAndValidate()

    @property
    def smoothness(self) -> float:
        return self.alpha_target

    @property
    def refits(self) -> bool:
        return self.refit

    @property
    def targets(self) -> Sequence[Target]:
        return [*super().targets, GaussianProcessPath(self.alpha, self.offset_scale)]

    @property
    def left_out(self) -> float:
        target, offset = (each.left_out(self.domain) for each in self.targets)
        return self.amplitude**2 * target + self.h**2 * offset

    def draw(self) -> Sample:
        unit, path = self.targets[0].on(self.domain), (self.d, self.alpha, self.offset_scale)

        def truth(X: ArrayLike) -> FloatArray:
            return self.amplitude * unit(X)

        def source_truth(X: ArrayLike) -> FloatArray:
            offset = sample_path(self.seed, "offset", *path)
            return truth(X) + self.h / _offset_norm(self.seed, *path) * offset(X)

        source = self.observe("source", self.n_source, source_truth)
        return self.observe("target", self.n, truth, source)

    def describe(self, scored: Scored, fit: Callable[[], Fitted]) -> Mapping[str, Any]:
        [source], noise, fitted = self.sample.sources, self.noise, fit()
        outputs: dict[str, Any] = dict.fromkeys(_OWN_OUTPUTS, np.nan) | {**fitted.details}
        if strength := source.test.squared_norm(source.truth(source.X_test)) + noise**2:
            outputs["xi"] = (self.h**2 + noise**2) / strength
        if fitted.source is not None:
            found = replace(self.scoring(source), scores={}).of_one(Fitted(fitted.source))
            outputs["source_risk"] = found["risk"]
            outputs["numerical_error"] = np.fmax(
                scored["numerical_error"], found["numerical_error"]
            )
        return outputs


@lru_cache(maxsize=4096)
def _offset_norm(seed: int, d: int, alpha: float, length_scale: float) -> float:
    rule = quadrature(d, _NORM_NODES, seed)
    path = sample_path(seed, "offset", d, alpha, length_scale)
    return math.sqrt(rule.squared_norm(path(rule.nodes)))


transfer = experiment_of(Transfer)
