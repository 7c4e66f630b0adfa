"""The `regression` experiment."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, get_args

import numpy as np

from orchestrator.errors import EntryError, InputError
from orchestrator.experiments.regression.recording import (
    NEED_DECOMPOSITION,
    Recorded,
    check_record,
    recorded,
)
from orchestrator.parts.data import Fitted, Settings
from orchestrator.parts.estimators import EstimatorPart
from orchestrator.parts.inputs import INPUTS, LOW_DIMENSION, InputsPart
from orchestrator.parts.kernels import KERNELS, KernelPart
from orchestrator.parts.noise import NOISE_LAWS
from orchestrator.parts.quadrature import default_size
from orchestrator.parts.targets import TARGETS, Domain, TargetPart
from orchestrator.parts.tuning import TuningPart
from orchestrator.parts.weights import WEIGHTS, WeightsPart
from orchestrator.programs.interface import About, Traits
from orchestrator.programs.part_registry import Part, is_own
from orchestrator.simulation.cell import experiment_of
from orchestrator.simulation.sample import BLOCK, Sample
from orchestrator.simulation.scoring import Scored
from orchestrator.simulation.simulating import RISK_OUTPUTS, THEORY_ERROR, WRONG, Noise, Simulation
from orchestrator.streams import stream
from solvers.arrays import FloatArray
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
    asked = {name for record in values("record") for name in record}
    for output in sorted(measured):
        for name in {"theory" * output.endswith("_theory"), output.removesuffix("_theory")}:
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
    lam: Annotated[float | FloatArray, About("λ", at_least=0, at_most=1e60)] = LAM
    tune: Annotated[TuningPart, About("a rule that picks λ from lams, in place of lam")] = "none"
    lams: Annotated[
        Sequence[float] | None,
        About("what tune tries; unset, four a decade from 1e-8 to 10", at_least=0, at_most=1e60),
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

    TRAITS = Traits(
        revision=2,
        wrong=f"{WRONG}; also test points far from the rows, and predictions in d ≤ 3",
        outputs=OUTPUTS,
        check_study=_check_study,
        alike={"lam": bool},
    )
    VECTORIZED, SWEPT, IDLE = ("lam", "estimator"), "lam", ("noise",)
    gives = ("lam", "X_target", "truth", "test law")

    def draw(self) -> Sample:
        n, d, p, kernel = self.n, self.d, INPUTS.make(self.inputs), KERNELS.make(self.kernel)
        target, domain = TARGETS.make(self.target), Domain(d, p, kernel, self.seed)
        return Sample(
            n=n,
            d=d,
            seed=self.seed,
            p=p,
            q=p if self.test_inputs is None else INPUTS.make(self.test_inputs),
            truth=target.on(domain),
            left_out=target.left_out(domain),
            kernel=kernel,
            noise=self.noise,
            noise_law=NOISE_LAWS.make(self.noise_law),
            n_test=self.n_test or (default_size(n, d) if d <= LOW_DIMENSION else TEST_ROWS),
            n_unlabelled=self.n_unlabelled,
            weighting=None if self.weights is None else WEIGHTS.make(self.weights),
        )

    def sweep(self, settings: Settings, values: FloatArray) -> Settings:
        return settings.at(values)

    @property
    def tuning(self) -> Part:
        return self.tune

    def rivals(self, settings: Settings) -> Sequence[Settings]:
        return [settings.at(np.array(self.lams or LAMS, np.float64))]

    @property
    def repays_decomposing(self) -> bool:
        return bool(NEED_DECOMPOSITION.intersection(self.record)) or super().repays_decomposing

    @property
    def is_streamed(self) -> bool:
        """A worker makes the rows without the study's program, so with none of a user's code."""
        if self.client is None or self.n <= BLOCK or np.min(self.lam) == 0:
            return False
        parts = (
            self.inputs,
            self.test_inputs,
            self.target,
            self.kernel,
            self.weights,
            self.noise_law,
        )
        return (
            self.fitter.is_ridge
            and set(self.record) <= {"theory"}
            and "estimated_ratio" not in self.sample.ratios_read
            and not any(map(is_own, parts))
        )

    def check(self) -> None:
        sample, d = self.sample, self.d
        if self.lams is not None and not self.lams:
            raise InputError("lams is empty. List the λ to choose from, or leave it out.")
        super().check()
        sample.p.rows(stream(0), range(1), self.n, d)  # a grid refuses some n
        for law in (sample.p, sample.q):
            TARGETS.make(self.target).check(Domain(d, sample.p, sample.kernel), law)
        rows = sample.p.probe(d)
        sample.weights_at(rows, np.ones(len(rows)))
        if (self.is_tuned or set(self.record) - {"theory", "fit"}) and sample.is_weightless:
            raise InputError("the weights are all 0, so there is no fit to tune or to measure.")
        for name in self.record:
            try:
                check_record(name, sample, self.fitter, self.method, self.shape, self.settings())
            except InputError as error:
                raise InputError(f"record has {name}, but {error}") from None

    def describe(self, scored: Scored, fit: Callable[[], Fitted]) -> Mapping[str, Any]:
        settings, outputs = self.settings(), {}
        if self.is_tuned and "lam_selected" in fit().details:
            lams = self.rivals(settings)[0].lam
            settings = settings.at(fit().details["lam_selected"])
            at_edge = np.isin(settings.lam, [end for end in (lams.min(), lams.max()) if end])
            outputs = {"lam_selected": settings.lam, "lam_at_edge": at_edge.astype(float)}
        outputs |= recorded(self.record, self.sample, self.method, settings, fit, self.risk_tol)
        error = np.maximum(scored["solver_error"], outputs.pop("measuring_error", 0))
        return outputs | {"solver_error": error}


regression = experiment_of(Regression)
