"""How fast kernel ridge regression learns a function in a Sobolev space."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from orchestrator.experiments.sobolev.setting import Sobolev
from orchestrator.parts.data import Fitted
from orchestrator.parts.estimators import EstimatorPart
from orchestrator.parts.estimators.smoothness import Bandwidth, Threshold
from orchestrator.programs.interface import About, Traits
from orchestrator.simulation.cell import experiment_of
from orchestrator.simulation.sample import Sample
from orchestrator.simulation.scoring import Scored
from orchestrator.simulation.simulating import RISK_OUTPUTS, WRONG

OUTPUTS = {
    "risk": "",
    **RISK_OUTPUTS,
    "log_lam": "log λ of the fit",
    "alpha_selected": "the smoothness that λ was set for: the true one, unless it is selected",
    "C_selected": "the C that tune chose",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class SobolevRate(Sobolev):
    """The L² risk of kernel ridge regression for a function of Sobolev smoothness alpha.

    After Lin and Reimherr (2024), section 3. With `matern`, λ = C·n^(−2m′/(2·min(α, 2m′)+d)) for
    m′ = order. With `variable_bandwidth`, λ = C/n.
    """

    n: Annotated[int, About("sample size", at_least=2)]
    alpha: Annotated[float, About("Sobolev smoothness of f", above=0, at_most=50)] = 2.0
    estimator: Annotated[EstimatorPart, About("how the kernel and λ are chosen")] = "fixed"
    bandwidth: Bandwidth = 0.5
    threshold: Threshold = 1.0

    TRAITS = Traits(revision=2, wrong=WRONG, outputs=OUTPUTS)
    IDLE = ("C", "noise", "threshold")
    gives = ("lam", "smoothness", "truth")

    @property
    def smoothness(self) -> float:
        return self.alpha

    def draw(self) -> Sample:
        return self.observe("target", self.n, self.targets[0].on(self.domain))

    def describe(self, scored: Scored, fit: Callable[[], Fitted]) -> Mapping[str, Any]:
        details = fit().details
        alpha = self.alpha if "log_lam" in details else np.nan
        outputs = {"log_lam": np.nan, "alpha_selected": alpha, **details}
        return {name: outputs[name] for name in outputs if self.is_tuned or name != "C_selected"}


sobolev_rate = experiment_of(SobolevRate)
