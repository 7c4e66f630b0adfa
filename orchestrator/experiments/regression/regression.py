"""The `regression` experiment."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, get_args

import numpy as np

from orchestrator.errors import EntryError, InputError
from orchestrator.experiments.regression.recording import (
    NEED_DECOMPOSITION,
    Recorded,
    check_record,
    recorded,
)
from orchestrator.experiments.regression.theory import Drawn, Theory, theory_for
from orchestrator.parts.data import Fitted, Settings
from orchestrator.parts.eigensystems import Truth, slopes_of
from orchestrator.parts.estimators import EstimatorPart
from orchestrator.parts.estimators.transfer import GuardedOffset, Offset, SourceOnly
from orchestrator.parts.inputs import INPUTS, LOW_DIMENSION, MAX_CORRELATED, InputsPart, Sphere
from orchestrator.parts.kernels import KERNELS, KernelPart
from orchestrator.parts.noise import NOISE_LAWS, Labels
from orchestrator.parts.quadrature import default_size
from orchestrator.parts.targets import TARGETS, Domain, TargetPart
from orchestrator.parts.tuning import TuningPart
from orchestrator.parts.weights import WEIGHTS, WeightsPart
from orchestrator.programs.interface import About, Traits
from orchestrator.programs.part_registry import Part, Variables, is_own
from orchestrator.simulation.cell import experiment_of
from orchestrator.simulation.pooling import TESTS, UNKNOWN, NoPrediction
from orchestrator.simulation.sample import BLOCK, Sample
from orchestrator.simulation.scoring import Scored
from orchestrator.simulation.simulating import RISK_OUTPUTS, THEORY_ERROR, WRONG, Noise, Simulation
from solvers.arrays import FloatArray
from solvers.kernels.combined import without_factor
from solvers.kernels.linear import Linear
from solvers.theory.equivalents import Prediction
from solvers.theory.pool import pool_bytes
from solvers.weighting.weights import MIN_ROWS

OUTPUTS = {
    **RISK_OUTPUTS,
    "lam_selected": "the λ that tune chose for that sample",
    "lam_at_edge": "1 if that λ is the greatest of lams, or the least and not 0",
    "training_error": "weighted mean squared residual",
    "norm2": "the fit's squared norm in the RKHS",
    "dof": "degrees of freedom: the trace of the hat matrix H",
    "loo": "weighted mean square of residual/(1 − Hᵢᵢ): for ridge, the leave-one-out error",
    "gcv": "training_error / (1 − dof/n)²",
    "risk_theory": "predicted risk",
    "bias2_theory": "predicted squared bias",
    "variance_theory": "predicted variance",
    **THEORY_ERROR,
    "spectrum": "the eigenvalues of W^½KW^½/n, along spectrum_index",
    "fit": "the fit on a line, along x",
    "mode_error": "the squared error under p in each eigenspace, along mode",
    "mode_error_theory": "its prediction along mode, where the theory is from a spectrum",
}
LAM, LAMS = 1e-3, np.logspace(-8, 1, 37)
TEST_ROWS = 2500


def _check_study(values: Callable[[str], Iterable[Any]], measured: set[str]) -> None:
    """Refuse settings that no cell would read, and outputs that no cell would give."""
    tuned = {rule != "none" for rule in values("tune")}
    if tuned == {True} and any(lam != LAM for lam in values("lam")):
        raise EntryError(("grid", "lam"), "is not used with `tune`. List its candidates as `lams`.")
    if tuned == {False} and any(lams is not None for lams in values("lams")):
        raise EntryError(("grid", "lams"), "is used by `tune` alone. Set `tune`, or write `lam`.")
    if tuned == {True} and any(lam is not None for lam in values("source_lam")):
        raise EntryError(("grid", "source_lam"), "is not used with `tune`, which picks each λ.")
    unset = {"sources": 1, "source_inputs": None, "source_target": None, "source_lam": None}
    for name, default in unset.items():
        if not any(values("n_source")) and any(each != default for each in values(name)):
            raise EntryError(("grid", name), "describes a source. Give it rows, with `n_source`.")
    asked = {name for record in values("record") for name in record}
    for output in sorted(measured):
        measure = output.removesuffix("_theory")
        for name in [measure] if measure == output else [measure, "theory"]:
            if name in get_args(Recorded) and name not in asked:
                wanted = ", ".join(sorted({*asked, name}))
                raise EntryError(("grid",), f"lacks what gives {output}. Write record: [{wanted}].")


@dataclass(frozen=True, kw_only=True, eq=False)
class Regression(Simulation):
    """The bias, variance and risk of kernel regression, with any parts, beside their predictions.

    Rows are drawn from `inputs`, y is the target plus noise, and the risk is under `test_inputs`.
    """

    n: Annotated[int, About("training size", at_least=1)]
    d: Annotated[int, About("dimension", at_least=1)] = 1
    noise: Noise = 0.5
    inputs: Annotated[InputsPart, About("the training law p")] = "uniform"
    test_inputs: Annotated[InputsPart | None, About("the test law q; unset, it is p")] = None
    target: Annotated[TargetPart, About("the true function")] = "sine"
    kernel: Annotated[KernelPart, About("the kernel")] = "gaussian"
    estimator: Annotated[EstimatorPart, About("the estimator")] = "ridge"
    lam: Annotated[
        float | FloatArray,
        About("λ; NaN comes of a −λ within the spectrum", at_least=-1e60, at_most=1e60),
    ] = LAM
    tune: Annotated[TuningPart, About("a rule that picks λ from lams, in place of lam")] = "none"
    lams: Annotated[
        Sequence[float] | None,
        About(
            "what tune tries; unset, four a decade from 1e-8 to 10", at_least=-1e60, at_most=1e60
        ),
    ] = None
    weights: Annotated[WeightsPart, About("a formula of ratio or estimated_ratio")] = None
    record: Annotated[Sequence[Recorded], About("outputs that cost extra")] = ()
    n_test: Annotated[
        int | None,
        About(
            f"nodes that the risk starts from; unset, by n in d ≤ 3, and {TEST_ROWS} above",
            at_least=2,
        ),
    ] = None
    n_unlabelled: Annotated[
        int, About("rows from q, for estimated_ratio and pseudo_label", at_least=MIN_ROWS)
    ] = 1000
    test_target: Annotated[TargetPart | None, About("what the risk is from; unset, target")] = None
    noise_scale: Annotated[TargetPart | None, About("a function of x that multiplies noise")] = None
    n_source: Annotated[int, About("rows in each source", at_least=0)] = 0
    sources: Annotated[int, About("how many sources", at_least=1, at_most=1000)] = 1
    source_inputs: Annotated[
        InputsPart | None, Variables("source"), About("it may read source, from 1; unset, inputs")
    ] = None
    source_target: Annotated[
        TargetPart | None, Variables("source"), About("it may read source, from 1; unset, target")
    ] = None
    source_lam: Annotated[
        float | None, About("λ of a fit to the sources; unset, lam", at_least=0, at_most=1e60)
    ] = None

    NAME = "regression"
    TRAITS = Traits(
        revision=2,
        wrong=f"{WRONG}; also test points far from the rows, and predictions in d ≤ 3",
        outputs=OUTPUTS,
        check_study=_check_study,
        alike={"lam": np.sign},
    )
    VECTORIZED, SWEPT, IDLE = ("lam", "estimator"), "lam", ("noise",)

    @property
    def gives(self) -> Collection[str]:
        source = ("X_source", "y_source") if self.n_source else ()
        return {"lam", "X_target", "truth", "test law", "labels", *source}

    def draw(self) -> Sample:
        n, d, p, kernel = self.n, self.d, INPUTS.make(self.inputs), KERNELS.make(self.kernel)
        domain = Domain(d, p, kernel, self.seed)

        def function(part: Part | None) -> Truth | None:
            return None if part is None else TARGETS.make(part).on(domain)

        sample = Sample(
            n=n,
            d=d,
            seed=self.seed,
            p=p,
            q=p if self.test_inputs is None else INPUTS.make(self.test_inputs),
            truth=TARGETS.make(self.target).on(domain),
            test_truth=function(self.test_target),
            left_out=max(TARGETS.make(each).left_out(domain) for each in self._targets()),
            kernel=kernel,
            noise=self.noise,
            scale=function(self.noise_scale),
            noise_law=NOISE_LAWS.make(self.noise_law),
            n_test=self.n_test or (default_size(n, d) if d <= LOW_DIMENSION else TEST_ROWS),
            n_unlabelled=self.n_unlabelled,
            weighting=None if self.weights is None else WEIGHTS.make(self.weights),
        )
        sources = []
        for number in self._source_numbers:
            source = replace(sample, n=self.n_source, number=number)
            if self.source_inputs is not None:
                law = INPUTS.make(INPUTS.at(self.source_inputs, source=number))
                source = replace(source, p=law)
            if self.source_target is not None:
                truth = TARGETS.make(TARGETS.at(self.source_target, source=number)).on(domain)
                source = replace(source, truth=truth, test_truth=sample.wanted)
            sources.append(source)
        return replace(sample, sources=tuple(sources))

    @property
    def _source_numbers(self) -> range:
        return range(1, self.sources + 1) if self.n_source else range(0)

    def _targets(self) -> list[Part]:
        """The target, the test's, and each source's."""
        test = self.target if self.test_target is None else self.test_target
        source = self.target if self.source_target is None else self.source_target
        return [self.target, test, *(TARGETS.at(source, source=i) for i in self._source_numbers)]

    @property
    def sample(self) -> Sample:
        sample = super().sample
        if self.scores or not self.is_all_linear:
            return sample
        return self.once("by moments", lambda: replace(sample, by_moments=True, n_test=self.d + 1))

    @property
    def is_all_linear(self) -> bool:
        """Whether the fit's error is linear in x, so that q's covariance gives the risk."""
        sample, d = super().sample, self.d
        is_sampled = self.n_test is None and (d > LOW_DIMENSION or not sample.q.has_quantiles)
        return (
            is_sampled
            and type(without_factor(sample.kernel)[0]) is Linear
            and not (is_own(self.estimator) or getattr(self.method, "activation", None))
            and d <= MAX_CORRELATED
            and sample.q.axes(d) is not None
            and self.once("linear", lambda: slopes_of(sample.wanted, d, sample.q) is not None)
        )

    def outputs(self) -> Mapping[str, Any]:
        if self.scores and self.is_all_linear:  # the scores alone need a test sample
            scores = Simulation.outputs(replace(self, record=()))
            return {**scores, **replace(self, scores=()).outputs()}
        return super().outputs()

    def sweep(self, settings: Settings, values: FloatArray) -> Settings:
        return settings.at(values)

    def rivals(self, settings: Settings) -> Sequence[Settings]:
        return [settings.at(np.array(self.lams or LAMS, np.float64))]

    @property
    def repays_decomposing(self) -> bool:
        return bool(NEED_DECOMPOSITION.intersection(self.record)) or super().repays_decomposing

    @property
    def is_streamed(self) -> bool:
        """Never with a user's part, since the workers that make the rows lack its code."""
        if self.client is None or self.n <= BLOCK or np.min(self.lam) <= 0:
            return False
        return (
            self.fitter.is_ridge
            and not self.n_source
            and set(self.record) <= {"theory"}
            and "estimated_ratio" not in self.sample.ratios_read
            and not any(is_own(getattr(self, each.name)) for each in fields(self))
        )

    def check(self) -> None:
        sample, d = self.sample, self.d
        if self.lams is not None and not self.lams:
            raise InputError("lams is empty. List the λ to choose from, or leave it out.")
        super().check()
        laws = [sample.p, sample.q, *(each.p for each in sample.sources)]
        for target, law in zip(self._targets(), laws, strict=True):
            TARGETS.make(target).check(Domain(d, sample.p, sample.kernel), law)
        for each in (sample, *sample.sources):
            each.sd_at(rows := each.p.probe(d))
            each.weights_at(rows, np.ones(len(rows)))
        if sample.scale and isinstance(sample.noise_law, Labels):
            raise InputError("labels have their own noise. Leave noise_scale out.")
        if "gradient_error" in self.named_scores and isinstance(sample.q, Sphere):
            raise InputError("gradient_error needs inputs that fill a region, and not a sphere.")
        has_phases = isinstance(self.method, SourceOnly | Offset | GuardedOffset)
        if has_phases and {"truth", "test law"} & {*self.rule.needs}:
            raise InputError("a phase of transfer has no known truth. Tune it by cv, loo or gcv.")
        if (self.is_tuned or set(self.record) - {"theory", "fit"}) and sample.is_weightless:
            raise InputError("the weights are all 0, so there is no fit to tune or to measure.")
        for name in self.record:
            try:
                check_record(name, sample, self.method, self.shape, self.settings())
                if name == "theory":
                    self._theories()
            except InputError as error:
                raise InputError(f"record has {name}, but {error}") from None

    def probe(self) -> FloatArray:
        return np.vstack([super().probe(), *(each.p.probe(self.d) for each in self.sample.sources)])

    def _theories(self) -> dict[float, Theory | NoPrediction]:
        """The theory, or why there is none, for each sign of λ."""
        settings, found = self.settings(), dict[float, Theory | NoPrediction]()
        for sign in set(np.sign(settings.lam).tolist()):
            try:
                found[sign] = theory_for(self.sample, self.fitter, settings, sign, self.risk_tol)
            except NoPrediction as reason:
                found[sign] = reason
        return found

    def remarks(self) -> Iterable[str]:
        theories = self._theories().values() if "theory" in self.record else ()
        return [each.remark for each in theories if isinstance(each, NoPrediction)]

    def peak_bytes(self) -> float:
        sample, pool = self.sample, 0
        laws = {id(law): law for law in (sample.q, *(s.p for s in (sample, *sample.sources)))}
        if "theory" in self.record:
            with suppress(InputError):  # `check` refuses it, if it is for the cell's own λ
                drawn = [each for each in self._theories().values() if isinstance(each, Drawn)]
                pool = max((pool_bytes(sum(each.sizes), TESTS) for each in drawn), default=0)
        return super().peak_bytes() + pool + sum(law.nbytes(self.d) for law in laws.values())

    def _predictions(self) -> list[Prediction]:
        theories = self._theories()
        each = ((theories[np.sign(lam)], lam) for lam in self.settings().lam.tolist())
        return [UNKNOWN if isinstance(f, NoPrediction) else f(lam) for f, lam in each]

    def describe(self, scored: Scored, fit: Callable[[], Fitted]) -> Mapping[str, Any]:
        settings, outputs = self.settings(), {}
        if self.is_tuned and "lam_selected" in fit().details:
            lams = self.rivals(settings)[0].lam
            settings = settings.at(fit().details["lam_selected"])
            at_edge = np.isin(settings.lam, [end for end in (lams.min(), lams.max()) if end])
            outputs = {"lam_selected": settings.lam, "lam_at_edge": at_edge.astype(float)}
        outputs |= recorded(self.record, self.sample, self.method, settings, fit, self._predictions)
        error = np.maximum(scored["solver_error"], outputs.pop("measuring_error", 0))
        return outputs | {"solver_error": error}


regression = experiment_of(Regression)
