"""Importance-weighted kernel ridge regression in high dimension, with the paper's bounds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import Signature
from typing import Annotated, Any, Literal

import numpy as np

from orchestrator.errors import InputError
from orchestrator.experiments.shift.bounds import BOUNDS, bounds
from orchestrator.experiments.shift.covariates import (
    Covariates,
    Decay,
    Degree,
    Design,
    Dimension,
    KernelChoice,
    ShiftSample,
    ShiftSize,
    TestSize,
    TrainingSize,
)
from orchestrator.experiments.shift.linearization import (
    Linearization,
    check_profile,
    linearize,
    make_kernel,
    profile_of,
)
from orchestrator.parts.data import Fitted, Settings
from orchestrator.parts.estimators import EstimatorPart
from orchestrator.parts.noise import NOISE_LAWS
from orchestrator.parts.targets import TARGETS, Domain, TargetPart
from orchestrator.parts.weights import WEIGHTS, Clip, EstimatedRatio, RatioMethod
from orchestrator.programs.interface import About, Traits
from orchestrator.simulation.cell import experiment_of
from orchestrator.simulation.scoring import Scored
from orchestrator.simulation.simulating import RISK_OUTPUTS, THEORY_ERROR, Noise, Simulation
from solvers.arrays import FloatArray
from solvers.theory.equivalents import predict_variance
from solvers.weighting.weights import MIN_ROWS

OUTPUTS = {
    **RISK_OUTPUTS,
    "ess": "effective sample size of the weights",
    "variance_bound": "leading term of Theorem 4.4",
    "variance_bound_sharp": "what Theorem 4.4's proof derives, with the kernel's constant part",
    "bias_intrinsic": "Theorem 4.5's intrinsic term",
    "bias_reweighting": "leading term of Theorem 4.5's re-weighting bias",
    "variance_theory": "the variance that deterministic equivalents predict",
    **THEORY_ERROR,
}

_WEIGHTS = {
    "truncated": "min(ratio, clip)",
    "none": "1",
    "ratio": "ratio",
    "estimated": "estimated_ratio",
}
_BOUND_COPIES = 7  # of an n × (d + 1) array, at the worst

LARGEST_DIMENSION = 5000  # there are d²/2 quadratic features


def _newly_offered(estimator: Signature, values: Mapping[str, Any]) -> list[str]:
    return [name for name in ("seed", "record") if name in estimator.parameters]


@dataclass(frozen=True, kw_only=True, eq=False)
class CovariateShift(Simulation):
    """Bias, variance and their bounds for weighted kernel ridge regression under covariate shift.

    After Chen, Liu, Suzuki and Cevher (2024). The bounds are NaN where the theorems do not apply:
    for a kernel that is not a function of the inner product, and for any estimator but ridge.
    """

    n: TrainingSize
    d: Dimension = 500
    alpha: Decay = 1.0
    h: ShiftSize = 1.0
    C: Annotated[float | FloatArray, About("λ = C·n^−lambda_decay", above=0)] = 1e-3
    lambda_decay: Annotated[float, About("how fast λ falls with n", at_least=0, at_most=10)] = 0.5
    kernel: KernelChoice = "polynomial"
    degree: Degree = 5
    estimator: Annotated[EstimatorPart, About("fixed is ridge regression at that λ")] = "fixed"
    weighting: Annotated[
        Literal["truncated", "none", "ratio", "estimated"],
        About("min(w, clip), 1, w = q/p, or min(ŵ, clip) with ŵ from unlabelled rows"),
    ] = "truncated"
    clip: Clip = 10.0
    ratio_method: RatioMethod = "classifier"
    n_unlabelled: Annotated[
        int, About("rows from q for ŵ, apart from the test set", at_least=MIN_ROWS)
    ] = 1000
    design: Design = "gaussian"
    target: Annotated[TargetPart, About("sine is sin‖x‖²; rkhs is a kernel expansion")] = "sine"
    target_terms: Annotated[int, About("terms of that expansion", at_least=1, at_most=5000)] = 20
    noise: Noise = 1.0
    n_test: TestSize = 2500
    record: Annotated[Sequence[Literal["theory"]], About("theory gives variance_theory")] = ()

    NAME = "covariate_shift"
    TRAITS = Traits(revision=1, outputs=OUTPUTS, newly=_newly_offered)
    VECTORIZED, SWEPT = ("C",), "C"
    IDLE = ("C", "alpha", "h", "lambda_decay", "clip", "noise")
    gives = ("lam", "X_target", "truth")
    repays_decomposing = False  # K(T,X) is nearly constant, which the Cholesky route allows for

    def draw(self) -> ShiftSample:
        law = Covariates(self.d, self.alpha, self.h, self.design, self.seed)
        kernel = make_kernel(self.kernel, self.degree, self.d)
        target = TARGETS.make(self.target, terms=self.target_terms)
        return ShiftSample(
            n=self.n,
            d=self.d,
            seed=self.seed,
            p=law,
            q=law,  # it knows both laws
            truth=target.on(Domain(self.d, law, kernel, self.seed)),
            kernel=kernel,
            noise=self.noise,
            noise_law=NOISE_LAWS.make(self.noise_law),
            n_test=self.n_test,
            n_unlabelled=self.n_unlabelled,
            weighting=WEIGHTS.make(WEIGHTS.bind(_WEIGHTS[self.weighting], {"clip": self.clip})),
            estimated=EstimatedRatio(self.ratio_method, clip=self.clip),
        )

    def sweep(self, settings: Settings, values: FloatArray) -> Settings:
        return settings.at(values * float(self.n) ** -self.lambda_decay, values)

    def check(self) -> None:
        kernel, law = self.sample.kernel, self.sample.p
        check_profile(kernel, self.d)
        super().check()
        TARGETS.make(self.target).check(Domain(self.d, law, kernel), law)
        described = self.method.is_ridge and self.rank is None and profile_of(kernel) is not None
        is_covered = self.design == "gaussian" and self.d <= LARGEST_DIMENSION
        if self.record and not (described and is_covered):
            raise InputError(
                "record has theory, but it describes ridge without `rank`, a kernel g(⟨x,x′⟩/d), "
                f"design: gaussian and d ≤ {LARGEST_DIMENSION}."
            )

    def working_bytes(self) -> float:
        has_bounds = profile_of(self.sample.kernel) is not None
        bounding = 8 * _BOUND_COPIES * (self.n + self.d) * (self.d + 1) * has_bounds
        return max(bounding, super().working_bytes())

    def describe(self, scored: Scored, fit: Callable[[], Fitted]) -> Mapping[str, Any]:
        sample, lam = self.once("sample", self.draw), self.settings().lam
        outputs: dict[str, Any] = {"ess": sample.ess, **dict.fromkeys(BOUNDS, np.nan)}
        linear = linearize(sample.kernel, sample.sigma_p)
        if linear is not None and self.method.is_ridge:
            outputs |= bounds(
                sample.X,
                linear,
                self.n * lam,
                weights=sample.weights,
                ratio=sample.ratio,
                noise=self.noise,
                sigma_q=sample.sigma_q,
            )
            if self.record:
                outputs["variance_theory"] = _predicted_variance(sample, linear, lam)
                outputs["theory_error"] = 0.0  # a finite sum
        return outputs


def _predicted_variance(sample: ShiftSample, linear: Linearization, lam: FloatArray) -> FloatArray:
    """At each λ, with the kernel's terms up to the quadratic as independent features.

    The sample stands for p, in the means of the weights and of the higher terms.
    """
    n, d = sample.X.shape
    pairs = np.triu_indices(d)

    def eigenvalues(sigma: FloatArray) -> FloatArray:
        quadratic = linear.curvature / d**2 * sigma[pairs[0]] * sigma[pairs[1]]
        constant = linear.g0 + linear.curvature * (sigma @ sigma) / (2 * d**2)
        return np.concatenate([[constant], linear.beta / d * sigma, quadratic])

    t, diagonal = np.vecdot(sample.X, sample.X) / d, sample.kernel.diagonal(sample.X)
    higher = diagonal - linear.g0 - t * (linear.beta + linear.curvature * t / 2)
    p, q, tail = eigenvalues(sample.sigma_p), eigenvalues(sample.sigma_q), max(higher.mean(), 0)
    predict = partial(predict_variance, noise=sample.noise, weights=sample.weights, tail=tail)
    return np.array([predict(p, q, n, one) for one in lam])


covariate_shift = experiment_of(CovariateShift)
