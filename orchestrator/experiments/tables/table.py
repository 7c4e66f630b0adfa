"""The `table` experiment."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from inspect import Signature
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from orchestrator.errors import InputError
from orchestrator.experiments.tables.domains import Origin, load
from orchestrator.experiments.tables.encoding import Centred, Encoder, Standardised
from orchestrator.experiments.tables.sample import (
    Population,
    TablePools,
    TableSample,
    group_labels,
    population_of,
)
from orchestrator.parts.data import Settings, Shape
from orchestrator.parts.estimators import ESTIMATORS, EstimatorPart
from orchestrator.parts.estimators.base import Estimator
from orchestrator.parts.estimators.transfer import Pooled, SourceOnly, TargetOnly
from orchestrator.parts.inputs import Normal
from orchestrator.parts.kernels import KERNELS, KernelPart, given_length_scale
from orchestrator.parts.quadrature import Quadrature
from orchestrator.parts.scores import Score, SquaredError
from orchestrator.parts.tuning import Tuned, TuningPart
from orchestrator.parts.weights import Clip, RatioMethod, Relative
from orchestrator.programs.interface import About, DefaultWithout, Traits
from orchestrator.simulation.cell import SOLVER_ERROR, Cell, experiment_of
from orchestrator.simulation.pooling import UNKNOWN, NoPrediction, check_pool, from_pools
from solvers.arrays import FloatArray
from solvers.kernels.inner_product import InnerProduct
from solvers.method import Predictor
from solvers.theory.pool import pool_bytes
from solvers.weighting.weights import MIN_ROWS

OUTPUTS = {
    "test_error": "mean squared error on the target's test rows",
    "length_scale_selected": "the last phase's bandwidth, in standard deviations of the features",
    "log_lam": "the last phase's log λ",
    "share": "the share that guarded gives to satl",
    "ess": "effective sample size of importance_weighted's weights",
    "rows_dropped": "rows with a missing value, and source rows that repeat a target row",
    "solver_error": SOLVER_ERROR,
    "test_error_theory": "its prediction from the table's own rows, as a mean over splits",
    "theory_error": "estimated relative error in evaluating that",
}

LAMS = np.logspace(-8, 1, 19)
LENGTH_SCALES = 2.0 ** np.arange(-2, 3)  # times √d, the size of a standardised row

Dataset = Literal["diabetes", "breast_cancer", "digits", "iris", "wine"]

_BYTES_PER_BYTE_READ = 25  # every cell of a file is a Python string until it is a number


def _newly_offered(estimator: Signature, values: Mapping[str, Any]) -> list[str]:
    names = ["header", "sheet", "categories", "missing_values", "tune"]
    names += [] if values["lam"] is None else ["lam", "log_lam"]
    taken = estimator.parameters.values()
    return [each.name for each in taken if each.name in names and each.default is not each.empty]


@dataclass(frozen=True, kw_only=True, eq=False)
class TableCell(Cell):
    """Learning curves on a table, alone or with a source, scored on rows held out."""

    n: Annotated[int | NDArray[np.int64], About("labelled target rows", at_least=5)]
    n_source: Annotated[int | None, About("source rows; unset, all", at_least=MIN_ROWS)] = None
    estimator: Annotated[
        EstimatorPart,
        About("how to use the rows; with no source, ridge by default"),
        DefaultWithout(("source", "split"), "ridge"),
    ] = "guarded"
    kernel: Annotated[KernelPart, About("on standardised features")] = "gaussian"
    source: Annotated[Path | None, About("the source's table, with target")] = None
    target: Annotated[Path | None, About("the target's table, with source")] = None
    file: Annotated[Path | None, About("one table; split gives it a source")] = None
    dataset: Annotated[Dataset | None, About("a data set of scikit-learn's, in place of file")] = (
        None
    )
    split: Annotated[str | None, About("a formula that is true for the target's rows")] = None
    response: Annotated[str | None, About("the column to predict, or a formula of columns")] = None
    features: Annotated[Sequence[str] | None, About("the columns to predict from")] = None
    exclude: Annotated[Sequence[str] | None, About("or the columns to leave out")] = None
    format: Annotated[
        Literal["text", "libsvm", "arff"] | None, About("of the files; unset, by their extension")
    ] = None
    sep: Annotated[str | None, About("the separator; unset, a comma, semicolon, tab or |")] = None
    decimal: Annotated[Literal[".", ","] | None, About("the decimal mark; unset, a point")] = None
    encoding: Annotated[str, About("the files' text encoding")] = "utf-8-sig"
    header: Annotated[bool | None, About("false, if no row names the columns")] = None
    sheet: Annotated[str | None, About("which sheet of a workbook")] = None
    categories: Annotated[
        Sequence[str] | None, About("columns to read as labels, even if numbers")
    ] = None
    missing_values: Annotated[
        Sequence[float] | Sequence[str] | None, About("more codes for a missing value")
    ] = None
    missing: Annotated[
        Literal["refuse", "drop", "impute"], About("what to do about missing values")
    ] = "refuse"
    duplicates: Annotated[
        Literal["together", "independent"],
        About("whether rows with equal features stay on one side of each split"),
    ] = "together"
    test_fraction: Annotated[float, About("of the target's rows", above=0, below=1)] = 0.3
    length_scale: Annotated[
        float | None, About("the bandwidth, in standard deviations; unset, it is learnt", above=0)
    ] = None
    ratio_method: RatioMethod = "classifier"
    relative: Relative = 0.0
    clip: Clip = 10.0
    tune: Annotated[TuningPart, About("how each phase picks its bandwidth and λ")] = "cv"
    lam: Annotated[float | None, About("λ; unset, it is learnt", at_least=0, at_most=1e60)] = None
    standardize: Annotated[
        bool, About("false leaves the features unscaled, and the response uncentred")
    ] = True
    keep: Annotated[str | None, About("a formula that is true for the rows to use")] = None
    record: Annotated[Sequence[Literal["theory"]], About("outputs that cost extra")] = ()
    _encoder: Encoder | None = None  # known once the rows are drawn

    NAME = "table"
    TRAITS = Traits(revision=1, outputs=OUTPUTS, newly=_newly_offered)
    VECTORIZED, IDLE = ("n",), ("relative", "clip")

    @cached_property
    def population(self) -> Population:
        return population_of(load(Origin.of(vars(self))), self.test_fraction, self.duplicates)

    @property
    def gives(self) -> Collection[str]:
        # The source's rows are not scaled like those that a λ is tuned on.
        source = () if "lam" in self.method.needs else ("X_source", "y_source")
        return {"lam", "X_target", "weighted learner", *source}

    @property
    def shape(self) -> Shape:
        rows = self.population
        d = sum(len(levels) or 1 for levels in rows.domains.levels)
        return Shape(int(self.n), d, rows.n_test, self.n_source or len(rows.source))

    def probe(self) -> FloatArray:
        return Normal().probe(self.shape.d) / 4

    def settings(self) -> Settings:
        settings = self.solving_with(self.once("kernel", lambda: KERNELS.make(self.kernel)))
        parameters = self.parameters | {"n_source": self.shape.n_source}
        settings = replace(settings, parameters=parameters)
        return settings if self.lam is None else settings.at(np.array([self.lam]))

    def rivals(self, settings: Settings) -> Sequence[Settings]:
        """Each λ, for the kernel at each length scale."""
        unit, settings = settings.kernel, settings.at(LAMS) if self.lam is None else settings
        if given := given_length_scale(self.kernel):
            return [replace(settings, length_scale=given)]
        if not (self.is_tuned or self.length_scale):  # it has no length scale
            return [settings]
        # An inner-product kernel divides by d itself, and its narrow forms only blow up.
        domains = self.population.domains
        typical = 4.0 if isinstance(unit, InnerProduct) else np.sqrt(len(domains.features))
        if not self.standardize:
            X = Encoder.learn(domains, self.drawn.X_target)(self.drawn.X_target)
            typical *= np.sqrt(X.var(axis=0).sum() / len(domains.features)) or 1
        scales = [self.length_scale] if self.length_scale else (typical * LENGTH_SCALES).tolist()
        return [replace(settings, kernel=unit.stretched(s), length_scale=s) for s in scales]

    def wrap(self, estimator: Estimator) -> Estimator:
        if "lam" not in estimator.needs:  # a user's, which takes the table in its own units
            return estimator
        inner = Centred(estimator) if self.standardize else estimator
        tuned = Tuned(inner, self.rule, self.rivals, is_hasty=True)
        indicators = self._encoder.indicators if self._encoder else ()
        group = partial(group_labels, duplicates=self.duplicates)
        return Standardised(tuned, indicators if self.standardize else None, group)

    def check(self) -> None:
        rows, method = self.population, self.method
        rows.check_sizes(int(self.n), self.n_source, Origin.of(vars(self)).has_source)
        needs_source = method.fits_source and {"X_source", "y_source"} & {*method.needs}
        if needs_source and not len(rows.source):
            raise InputError(
                f"the estimator {ESTIMATORS.name(self.estimator)} learns from a source, but one "
                "table with no split has no source. Give split, or source and target, or choose an "
                "estimator such as ridge."
            )
        length_scale = KERNELS.given(self.kernel).get("length_scale", self.length_scale)
        lacks_scale = length_scale is None and hasattr(self.settings().kernel, "length_scale")
        if not self.is_tuned and (self.lam is None or lacks_scale):
            raise InputError("tune: none needs both lam and length_scale. Give them, or use cv.")
        if isinstance(length_scale, tuple) and any(rows.domains.levels):
            raise InputError(
                "a list of length scales needs features that are all numbers, since a category "
                "becomes several columns. Give one length scale, or leave the categories out."
            )
        super().check()
        if "weighted learner" in method.needs:
            rows.check_overlap()
        y = rows.domains.y
        if "error_rate" in self.named_scores and not (y.all() and y.min() < 0 < y.max()):
            raise InputError(
                "error_rate compares signs, so the response must have both, and no 0. Write it "
                "as a formula, such as 1 if target == 1 else -1."
            )
        if isinstance(theory := self._theory, TablePools):
            try:
                check_pool(*theory.fitted, self.memory)
            except InputError as error:
                raise InputError(f"record has theory, but {error}") from None

    @cached_property
    def _theory(self) -> TablePools | NoPrediction | None:
        if "theory" not in self.record:
            return None
        method, shape = self.method, self.shape
        if not (method.is_ridge or isinstance(method, TargetOnly | SourceOnly | Pooled)):
            return NoPrediction("it describes ridge, target_only, source_only and pooled.")
        if self.lam is None or self.rank or len(self.rivals(self.settings())) > 1:
            return NoPrediction("it needs lam and the length scale to be given, and no rank.")
        sizes = shape.n * method.fits_target, shape.n_source * method.fits_source
        return TablePools(self.population, *sizes, self.standardize)

    def remarks(self) -> Iterable[str]:
        unpredicted = [self._theory.remark] if isinstance(self._theory, NoPrediction) else []
        return [*self.population.domains.losses, *unpredicted]

    def peak_bytes(self) -> float:
        domains = self.population.domains
        reading = _BYTES_PER_BYTE_READ * domains.bytes_read
        pool = pool_bytes(*self._theory.fitted) if isinstance(self._theory, TablePools) else 0
        return 64 * len(domains.X) * self.shape.d + max(reading, pool, self.working_bytes())

    @property
    def drawn(self) -> TableSample:
        """The sample with all the target's training rows, of which each n takes the first."""
        rows = self.population
        return self.once("drawn", lambda: rows.sample(len(rows.target), self.n_source, self.seed))

    def encoder(self) -> Encoder:
        """The encoder, learnt from just the rows that the estimator is fitted to."""
        drawn, method = self.drawn, self.method
        fitted = [drawn.X[: self.n]] * method.fits_target + [drawn.X_source] * method.fits_source
        return Encoder.learn(self.population.domains, np.concatenate(fitted))

    def draw(self) -> TableSample:
        self.check()
        sample = self.population.sample(int(self.n), self.n_source, self.seed)
        return sample.encoded(self.encoder(), self.population.domains)

    def outputs(self) -> Mapping[str, Any]:
        self.check()
        # While the encoding stays the same from one n to the next, so does the fit to the source.
        if (encoder := self.encoder()) != self._kept.get("encoder"):
            self._kept.pop("encoded", None)  # its memory is needed
            sample = self.drawn.encoded(encoder, self.population.domains)
            fitter = replace(self, _encoder=encoder).fitter
            self._kept.update({"encoder": encoder, "encoded": (sample, sample.data(), fitter)})
        sample, data, fitter = self._kept["encoded"]
        fitted = fitter.fit(data.rows(np.arange(int(self.n))), self.settings())
        outputs = scores_of(fitted, sample, {"test_error": SquaredError(), **self.named_scores})

        # The details are those of the last phase. A mixture has no one last phase.
        details = {name.removesuffix("_source"): value for name, value in fitted.details.items()}
        if "lam_selected" in details:
            details["log_lam"] = self.settings().at(details["lam_selected"]).log_lam
        outputs |= {"share": details["share"]} if "share" in details else details
        if self._theory:
            predicted, [at, *_] = UNKNOWN, self.rivals(self.settings())
            if isinstance(pools := self._theory, TablePools):
                predicted = from_pools(pools.draw, at.kernel, at.lam.item(), 0.01, pools.is_whole)
            outputs |= {"test_error_theory": predicted.risk, "theory_error": predicted.error}
        dropped = self.population.rows_dropped
        return outputs | {"rows_dropped": dropped, "solver_error": fitted.error}


def scores_of(fit: Predictor, sample: TableSample, scores: Mapping[str, Score]) -> dict[str, Any]:
    test, y = Quadrature.of_sample(sample.X_test), sample.y_test[:, None]
    return {
        name: score.total(score.losses(fit, lambda T: y, test.nodes), test.weights)
        for name, score in scores.items()
    }


table = experiment_of(TableCell)
