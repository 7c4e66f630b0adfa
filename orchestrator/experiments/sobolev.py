"""The experiments of Lin and Reimherr (2024): rates in Sobolev spaces, and transfer."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.errors import InputError
from orchestrator.parts.data import Fitted, Settings, Smoothness
from orchestrator.parts.eigensystems import Truth
from orchestrator.parts.estimators import EstimatorPart
from orchestrator.parts.estimators.smoothness import (
    Bandwidth,
    LengthScale,
    Order,
    Threshold,
    TrainAndValidate,
)
from orchestrator.parts.inputs import INPUTS, InputsPart
from orchestrator.parts.kernels import KERNELS, KernelPart, given_length_scale
from orchestrator.parts.noise import NOISE_LAWS
from orchestrator.parts.quadrature import default_size, quadrature
from orchestrator.parts.sample_paths import sample_path
from orchestrator.parts.targets import (
    TARGETS,
    Domain,
    GaussianProcessPath,
    Target,
    TargetPart,
    within_unit_cube,
)
from orchestrator.parts.tuning import TuningPart
from orchestrator.programs.interface import About, Traits
from orchestrator.simulation.cell import experiment_of
from orchestrator.simulation.sample import Sample
from orchestrator.simulation.scoring import Scored
from orchestrator.simulation.simulating import RISK_OUTPUTS, WRONG, Noise, NoiseDraws, Simulation
from orchestrator.streams import stream
from solvers.arrays import FloatArray
from solvers.transfer.adaptive import CANDIDATES, exponential_schedule

_PATH_BYTES = {1: 10**8, 2: 2 * 10**8, 3: 3 * 10**8}  # making one, and those that are kept

_RISK_FIRST = {"risk": RISK_OUTPUTS["risk"]} | RISK_OUTPUTS
_RATE_OUTPUTS = {
    "log_lam": "log λ of the fit",
    "alpha_selected": "the smoothness that λ was set for: the true one, unless it is selected",
    "C_selected": "the C that tune chose",
}

_TRANSFER_OUTPUTS = {
    "source_risk": "‖f̂_S − f_S‖² in L², where the source is fitted alone",
    "xi": "relative strength of the offset: (h² + noise²) / (‖f_S‖² + noise²)",
    "alpha_selected": "the smoothness selected on the target's rows",
    "alpha_selected_source": "the smoothness selected on the source's rows",
    "C_selected": "the C used on the target's rows",
    "C_selected_source": "the C used on the source's rows",
    "share": "the weight that guarded gives to satl",
}

_NORM_NODES = 4096


@dataclass(frozen=True, eq=False, kw_only=True)
class SobolevSample(Sample):
    """One stream gives the rows, and then the noise."""

    name: str

    @property
    def blocks(self) -> Iterable[slice]:
        return [slice(0, self.n)]

    @cached_property
    def _drawn(self) -> tuple[FloatArray, np.random.Generator]:
        rng = stream(self.seed, "sample", self.name, self.n, self.d)
        return self.p.rows(rng, range(self.n), self.n, self.d), rng

    def inputs_at(self, rows: slice) -> FloatArray:
        return self._drawn[0]

    def noise_stream(self, rows: slice) -> np.random.Generator:
        return deepcopy(self._drawn[1])

    @property
    def source_truth(self) -> Truth:
        return self.sources[0].truth


@dataclass(frozen=True, kw_only=True, eq=False)
class Sobolev(Simulation):
    """What the two experiments share. Nothing drawn depends on C, h or the estimator."""

    n: int
    d: Annotated[int, About("dimension of x", at_least=1, at_most=3)] = 1
    C: Annotated[
        float | FloatArray, About("the constant in λ = exp(−C·n^(2/(2α+d)))", above=0, at_most=1e6)
    ] = 1.0
    kernel: Annotated[KernelPart, About("at length_scale, unless it gives its own")] = "gaussian"
    noise: Noise = 0.5
    noise_draws: NoiseDraws = 1
    length_scale: LengthScale = 0.2
    truth_scale: Annotated[float, About("length scale of the truth", above=0, at_most=100)] = 0.2
    candidates: Annotated[
        Literal["integer", "log"], About("candidate α above d/2: up to 5, by 1 or by 1/log n")
    ] = "integer"
    order: Order = 2.0
    inputs: Annotated[InputsPart, About("the law of x, within [0, 1]^d")] = "uniform"
    target: Annotated[TargetPart, About("the true function; a bare path has truth_scale")] = "path"
    tune: Annotated[TuningPart, About("a rule that ignores C, and picks from C_grid")] = "none"
    C_grid: Annotated[Sequence[float], About("what tune tries")] = (0.25, 0.5, 1.0, 2.0, 4.0)
    n_test: Annotated[
        int | None,
        About(
            "nodes that the risk starts from; unset, 512 or more in d = 1, and 4096 above",
            at_least=16,
            at_most=2**20,
        ),
    ] = None

    VECTORIZED, SWEPT = ("C",), "C"
    refit = False  # a parameter of transfer alone

    @property
    def smoothness(self) -> float:
        """The target function's smoothness, for which λ is set."""
        raise NotImplementedError

    @property
    def targets(self) -> Sequence[Target]:
        """All the functions that it draws, with the target's first."""
        scale = self.truth_scale
        return [TARGETS.make(self.target, smoothness=self.smoothness, length_scale=scale)]

    @cached_property
    def domain(self) -> Domain:
        kernel = KERNELS.make(self.kernel, length_scale=self.length_scale)
        return Domain(self.d, INPUTS.make(self.inputs), kernel, self.seed)

    @property
    def left_out(self) -> float:
        return self.targets[0].left_out(self.domain)

    def observe(self, name: str, n: int, truth: Truth, *sources: Sample) -> SobolevSample:
        d, law, kernel, seed = self.domain
        return SobolevSample(
            name=name,
            n=n,
            d=d,
            seed=seed,
            p=law,
            q=law,
            truth=truth,
            kernel=kernel,
            noise=self.noise,
            noise_law=NOISE_LAWS.make(self.noise_law),
            n_test=self.n_test or default_size(max([n, *(each.n for each in sources)]), d),
            sources=sources,
            left_out=self.left_out,
        )

    def settings(self) -> Settings:
        candidates, test = CANDIDATES[self.candidates], self.sample.test
        return replace(
            super().settings(),
            length_scale=given_length_scale(self.kernel, self.length_scale),
            smoothness=Smoothness(self.smoothness, candidates, self.refit, test, self.noise),
        )

    def sweep(self, settings: Settings, values: FloatArray) -> Settings:
        log_lam = exponential_schedule(values, self.smoothness, self.n, self.d)
        return settings.at_log(log_lam, values)

    def rivals(self, settings: Settings) -> Sequence[Settings]:
        return [self.sweep(settings, np.array(self.C_grid, np.float64))]

    def check(self) -> None:
        if not within_unit_cube(law := self.domain.law, self.d):
            name = INPUTS.name(self.inputs)
            raise InputError(f"the law {name} leaves [0, 1]^d, where the theory is set.")
        if not (self.C_grid and min(self.C_grid) > 0):
            raise InputError("C_grid should list positive numbers, as in {value: [0.5, 1, 2]}.")
        for target in self.targets:
            target.check(self.domain, law)
        super().check()

    def working_bytes(self) -> float:
        follows_lam = self.solver == "mercer" and self.d > 1  # and not n
        return _PATH_BYTES[self.d] + (self.memory if follows_lam else super().working_bytes())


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

    NAME = "sobolev_rate"
    TRAITS = Traits(revision=2, wrong=WRONG, outputs=_RISK_FIRST | _RATE_OUTPUTS)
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

    NAME = "transfer"
    TRAITS = Traits(revision=2, wrong=WRONG, outputs=_RISK_FIRST | _TRANSFER_OUTPUTS)
    IDLE = ("C", "noise", "h", "amplitude", "refit")
    gives = ("lam", "smoothness", "X_source", "y_source")
    LEARNER = TrainAndValidate()

    @property
    def smoothness(self) -> float:
        return self.alpha_target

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
        outputs: dict[str, Any] = dict.fromkeys(_TRANSFER_OUTPUTS, np.nan) | {**fitted.details}
        if strength := source.test.squared_norm(source.truth(source.X_test)) + noise**2:
            outputs["xi"] = (self.h**2 + noise**2) / strength
        if fitted.source is not None:
            found = replace(self.scoring(source), scores={}).of_one(Fitted(fitted.source))
            outputs["source_risk"] = found["risk"]
            errors = scored["numerical_error"], found["numerical_error"]
            outputs["numerical_error"] = np.fmax(*errors)
        return outputs


@lru_cache(maxsize=4096)
def _offset_norm(seed: int, d: int, alpha: float, length_scale: float) -> float:
    rule = quadrature(d, _NORM_NODES, seed)
    path = sample_path(seed, "offset", d, alpha, length_scale)
    return math.sqrt(rule.squared_norm(path(rule.nodes)))


sobolev_rate = experiment_of(SobolevRate)
transfer = experiment_of(Transfer)
