"""A cell that knows its truth. It alone decides how the noise is averaged over."""

import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Annotated, Any

import numpy as np

from orchestrator.errors import InputError
from orchestrator.parts.data import Data, Decompositions, Fitted, Settings, Shape
from orchestrator.parts.noise import NOISE_LAWS, NoisePart
from orchestrator.programs.interface import About
from orchestrator.programs.part_registry import Part, Registry
from orchestrator.simulation.cell import SOLVER_ERROR, Cell, per_setting
from orchestrator.simulation.sample import BLOCK, Sample
from orchestrator.simulation.scoring import Scored, Scoring
from orchestrator.streams import stream
from solvers.arrays import FloatArray, spans
from solvers.solving import solve_quietly
from solvers.transfer.paths import Path
from solvers.weighting.weights import MIN_ROWS

NOISE_DRAWS = 8
RISK_OUTPUTS = {
    "bias2": "squared bias under q",
    "variance": "variance under q",
    "risk": "excess risk under q: bias2 + variance, or that of the one fit if noise_draws is 1",
    "risk_se": "standard error of risk from the noise draws; 0 where it is exact",
    "empirical_risk": "squared error under q of the fit to one noisy sample",
    "solver_error": SOLVER_ERROR,
    "numerical_error": "estimated relative error of risk, its parts and the scores, from all but "
    "sampling; infinite if unknown",
}
WRONG = (
    "targets with a jump, a pole or a slowly falling eigen(...); fits near interpolation; laws "
    "with tails; rows that come sorted; and your own estimator, if it has a default lam or draws "
    "from seed"
)
THEORY_ERROR = {"theory_error": "estimated relative error in evaluating the predictions"}

Noise = Annotated[float, About("standard deviation of the noise", at_least=0)]
NoiseDraws = Annotated[
    int | None,
    About(
        "draws of the noise that the risk is averaged over; 1 scores the one noisy sample, and "
        f"null is exact where it can be, and otherwise {NOISE_DRAWS}",
        at_least=1,
    ),
]

_LAMS_PER_DECOMPOSITION = 3  # one costs about as much as this many λ by Cholesky
_LARGEST_REUSED = 1500  # beyond this n, solving again for each noise draw is often quicker
_TYPICAL_SETTINGS = 32
_FINEST_TOL = 2e-12
_ERRORS = ("solver_error", "solver_share", "numerical_error")

_CHUNK_VALUES, _MIN_CHUNKS = 2**23, 16


@dataclass(frozen=True, kw_only=True, eq=False)
class Simulation(Cell):
    noise: Noise
    noise_law: Annotated[NoisePart, About("of mean 0 and variance 1, times noise")] = "normal"
    noise_draws: NoiseDraws = None
    risk_tol: Annotated[
        float, About("relative error asked of the risk and its predictions", at_least=1e-8)
    ] = 0.01

    # What an experiment says.

    def draw(self) -> Sample:
        raise NotImplementedError

    def sweep(self, settings: Settings, values: FloatArray) -> Settings:
        """A setting for each of these values of the swept parameter."""
        raise NotImplementedError

    def describe(self, scored: Scored, fit: Callable[[], Fitted]) -> Mapping[str, Any]:
        """The outputs that are particular to it. `fit()` is the fit to the one noisy sample."""
        return {}

    @property
    def is_streamed(self) -> bool:
        """Whether the rows are made on the workers, and read by the solver alone."""
        return False

    @property
    def repays_decomposing(self) -> bool:
        if self.is_tuned:
            return self.noise_draws != 1 and self.sample.n <= _LARGEST_REUSED
        several = self._fits > 1 or np.size(getattr(self, self.SWEPT)) >= _LAMS_PER_DECOMPOSITION
        return several and self.noise_draws is None

    # What follows from it.

    @property
    def sample(self) -> Sample:
        return self.once("sample", self.draw)

    @property
    def shape(self) -> Shape:
        sample, draws = self.sample, self.noise_draws or NOISE_DRAWS
        refits = draws * len(sample.noise_law.signs) if draws > 1 else 1
        return Shape(sample.n, sample.d, sample.n_test, sum(s.n for s in sample.sources), refits)

    def settings(self) -> Settings:
        kept = self.once("decompositions", lambda: Decompositions(self.repays_decomposing))
        values = np.atleast_1d(getattr(self, self.SWEPT)).astype(np.float64)
        settings = replace(self.solving_with(self.sample.kernel), decompositions=kept)
        return self.sweep(settings, values[:1] if self.is_tuned else values)

    def probe(self) -> FloatArray:
        p, q, d = self.sample.p, self.sample.q, self.sample.d
        return p.probe(d) if p is q else np.vstack([p.probe(d), q.probe(d)])

    @property
    def parts_with_needs(self) -> list[tuple[Registry[Any], Part]]:
        return [*super().parts_with_needs, (NOISE_LAWS, self.noise_law)]

    def check(self) -> None:
        if "estimated_ratio" in self.sample.ratios_read and self.sample.n < MIN_ROWS:
            raise InputError(f"n is {self.sample.n}, but estimated weights need {MIN_ROWS} rows.")
        super().check()
        for each in (self.sample, *self.sample.sources):
            each.p.rows(stream(0), range(1), each.n, each.d)  # a grid refuses some n

    @property
    def draws(self) -> int:
        """Draws of the noise. If there is no noise, 2: the fewest that have a variance."""
        return self.noise_draws or (NOISE_DRAWS if self.noise else 2)

    def is_exact(self, settings: Settings) -> bool:
        may_be = self.noise_draws is None and not self.is_streamed
        return may_be and self.fitter.is_exact(self.shape, settings)

    def peak_bytes(self) -> float:
        return super().peak_bytes() + 8 * 6 * self.sample.d * self.sample.n_unlabelled

    def working_bytes(self) -> float:
        shape, settings = self.shape, self.settings()
        settings = settings[[0] * (1 if self.is_tuned else _TYPICAL_SETTINGS)]
        if self.is_exact(settings):
            scoring = 8 * 6 * shape.n_test * len(settings)
            return self.fitter.smoothing_memory(shape, settings) + scoring
        settings = settings[: self._at_once(settings)]
        columns = self.draws + 1 if self.fitter.is_linear and self.draws > 1 else 1
        scoring = 8 * self.draws * (5 * shape.n + 6 * shape.n_test * len(settings))
        return self.fitter.memory(shape, settings, columns) + scoring

    def _at_once(self, settings: Settings) -> int:
        """For how many settings the fits to all the draws are held."""
        if self.draws == 1 or not self.fitter.is_linear:
            return len(settings)
        rows = self.shape.n_test + self.shape.n * (not self.is_streamed)
        return max(self.memory // (8 * 6 * (self.draws + 1) * rows), 1)

    def scoring(self, sample: Sample) -> Scoring:
        rows = np.empty((0, sample.d)) if self.is_streamed else sample.X
        return Scoring(sample, rows, self.named_scores, self.risk_tol, self.memory)

    @cached_property
    def data(self) -> Data:
        return replace(self.sample.data, risk=self.scoring(self.sample).true_risk)

    def outputs(self) -> Mapping[str, Any]:
        """A setting whose risk is too small for the solver's `tol` is solved again, closer."""
        outputs = dict(self._outputs())
        values = np.atleast_1d(getattr(self, self.SWEPT))
        share = np.resize(outputs["solver_share"], len(values))
        error = np.resize(outputs["solver_error"], len(values))
        again = np.flatnonzero((share > self.risk_tol / 10) & (error > _FINEST_TOL) & (error < 1))
        if not len(again) or self.tol <= _FINEST_TOL:
            return outputs
        changes: dict[str, Any] = {"tol": self.tol / 1000, self.SWEPT: values[again]}
        with suppress(ValueError):  # no method may reach that in the cell's memory
            closer = replace(self, **changes).outputs()
            before = np.resize(outputs["numerical_error"], len(values))[again]
            better = np.flatnonzero(before > np.resize(closer["numerical_error"], len(again)))
            for name in outputs.keys() & closer.keys():
                outputs[name] = merged = per_setting(outputs[name], len(values))
                merged[again[better]] = per_setting(closer[name], len(again))[better]
        return outputs

    def _outputs(self) -> Mapping[str, Any]:
        estimator, scoring = self.fitter, self.scoring(self.sample)
        points, is_shifted = self.sample.test_points, self.sample.p != self.sample.q
        settings = replace(self.settings(), test_points=points, is_shifted=is_shifted)
        fit: Callable[[], Fitted] = cache(lambda: self._fit(settings))
        if self.draws == 1:
            scored = scoring.of_one(fit())
        elif not estimator.is_linear:
            scored, first = scoring.of_refits(partial(self._refit, settings), self.draws)
            fit = lambda: first  # noqa: E731
        else:
            is_exact, scored = self.is_exact(settings), {}
            if self.scores or not is_exact:
                some = spans(len(settings), self._at_once(settings))
                found = [scoring.of_path(self._path(settings[each])) for each in some]
                scored = {name: np.hstack([each[name] for each in found]) for name in found[0]}
            if is_exact:
                exact = scoring.exact(estimator, self.data, settings)
                errors = {name: np.maximum(scored.get(name, 0), exact[name]) for name in _ERRORS}
                scored |= exact | errors
        return {**scored, **self.describe(scored, fit)}

    def _fit(self, settings: Settings) -> Fitted:
        if not self.is_streamed:
            return self.fitter.fit(self.data, settings)
        path = _streamed_path(self.sample, settings, draws=1)
        return Fitted(lambda T: path(T).sum(axis=1), solves=[path])

    def _refit(self, settings: Settings, responses: FloatArray, seed: int) -> Fitted:
        seeded = replace(settings, parameters={**settings.parameters, "seed": seed})
        return self.fitter.fit(self.data.with_responses(responses), seeded)

    def _path(self, settings: Settings) -> Fitted:
        if self.is_streamed:
            return _streamed_path(self.sample, settings, self.draws)
        columns = self.sample.signal_and_noises(self.draws)
        return self.fitter.path(self.data.with_responses(columns), settings)


def _streamed_path(sample: Sample, settings: Settings, draws: int) -> Fitted:
    """Ridge's fits to the signal and to each draw of the noise, from rows made on the workers.

    The rows are those of a local cell, but n is not bounded by any one machine's memory.
    """
    X, Y, weights = _lazy_rows(replace(sample), draws)  # a copy, without what it has drawn
    options: dict[str, Any] = vars(settings.solving) | {"at": settings.shifted}
    fit = solve_quietly(sample.kernel, X, Y, settings.log_lam, weights=weights, **options)
    path = Path(fit, np.array(fit.error))
    return Fitted(path, solves=[path])


def _lazy_rows(sample: Sample, draws: int) -> tuple[Any, Any, Any]:
    """X; the signal and each draw of the noise, as columns; and the weights, or None."""
    import cloudpickle  # type: ignore[import-untyped]
    import dask.array as da

    n, d, weighted = sample.n, sample.d, sample.weighting is not None
    width = d + 1 + draws + weighted
    height = BLOCK * max(1, min(_CHUNK_VALUES // width, n // _MIN_CHUNKS) // BLOCK)
    packed = cloudpickle.dumps((_table, sample, draws))

    # Nested, so that it travels by value and the scheduler need not import this package.
    def chunk(block_id: tuple[int, int]) -> object:
        make, *arguments = pickle.loads(packed)
        return make(*arguments, block_id[0] * height, min((block_id[0] + 1) * height, n))

    heights = tuple(rows.stop - rows.start for rows in spans(n, height))
    table = da.map_blocks(chunk, chunks=(heights, (width,)), meta=np.empty((0, 0)))
    return table[:, :d], table[:, d : d + 1 + draws], table[:, -1] if weighted else None


def _table(sample: Sample, draws: int, start: int, stop: int) -> FloatArray:
    blocks = []
    for rows in spans(stop, BLOCK, start):
        signal = sample.truth(X := sample.inputs_at(rows))
        columns = [X, signal, sample.noises_at(rows, X, signal, draws)]
        if sample.weighting is not None:
            weights = sample.weights_at(X)
            columns.append(np.ones(len(X)) if weights is None else weights)
        blocks.append(np.column_stack(columns))
    return np.concatenate(blocks)
