"""A simulation's data. The draws depend on the seed, n, d and the laws, so comparisons are paired.

Rows come in fixed blocks, each from its own stream, so any worker can make any block.
"""

import math
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np

from orchestrator.errors import InputError
from orchestrator.parts.data import Data
from orchestrator.parts.eigensystems import Truth
from orchestrator.parts.inputs import LOW_DIMENSION, REACHES, Law
from orchestrator.parts.noise import NoiseLaw
from orchestrator.parts.quadrature import Quadrature
from orchestrator.parts.weights import EstimatedRatio, Weighting
from orchestrator.streams import stream
from solvers.arrays import FloatArray, spans
from solvers.kernels.base import Kernel

BLOCK = 2**16  # rows; stored cubes depend on it

_PROBE_VALUES = 20_000
_UNCLIPPED = EstimatedRatio(clip=math.inf)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample:
    """A cell's draws. Each is made when it is first read.

    X, y                the n training rows, from p, and their noisy responses
    weights             those that the fit uses; None if all are 1
    X_test, masses      nodes and their masses, on which risks under q are integrated
    X_target            unlabelled rows from q
    X_source, y_source  the rows of the sources, one after another
    truth, kernel       functions
    wanted              the function that the risk is measured against
    """

    n: int
    d: int
    seed: int
    p: Law
    q: Law
    truth: Truth
    kernel: Kernel
    noise: float
    noise_law: NoiseLaw
    n_test: int
    n_unlabelled: int = 0
    weighting: Weighting | None = None
    estimated: EstimatedRatio = _UNCLIPPED
    sources: tuple["Sample", ...] = ()
    number: int = 0  # of a source, from 1
    test_truth: Truth | None = None
    scale: Truth | None = None  # multiplies the noise
    by_moments: bool = False  # whether the test's nodes are exact, for linear functions alone
    left_out: float = 0.0  # the squared norm of what `truth` lacks of the target that was named
    _truths: dict[bytes, FloatArray] = field(default_factory=dict, init=False)

    @property
    def blocks(self) -> Iterable[slice]:
        return spans(self.n, BLOCK)

    def inputs_at(self, rows: slice) -> FloatArray:
        rng = self._stream("inputs", rows)
        return self.p.rows(rng, range(rows.start, rows.stop), self.n, self.d)

    def noise_stream(self, rows: slice) -> np.random.Generator:
        return self._stream("noise", rows)

    def _stream(self, name: str, rows: slice) -> np.random.Generator:
        source = ("source", self.number) if self.number else ()
        return stream(self.seed, name, self.n, self.d, rows.start // BLOCK, *source)

    @property
    def wanted(self) -> Truth:
        return self.test_truth or self.truth

    def noise_scale(self, X: FloatArray) -> FloatArray:
        if self.scale is None:
            return np.full(len(X), self.noise)
        if (scales := self.scale(X)).min() < 0:
            raise InputError(f"noise_scale reaches {scales.min():.3g}. It must be at least 0.")
        return self.noise * scales

    def sd_at(self, X: FloatArray) -> FloatArray:
        return self.noise_law.sd(self.truth(X), self.noise_scale(X))

    def noises_at(self, rows: slice, X: FloatArray, signal: FloatArray, draws: int) -> FloatArray:
        """One draw in each column. The first is the noise in y, however many follow."""
        return self.noise_law.draw(self.noise_stream(rows), signal, self.noise_scale(X), draws)

    @cached_property
    def X(self) -> FloatArray:
        return _joined([self.inputs_at(rows) for rows in self.blocks])

    @cached_property
    def signal(self) -> FloatArray:
        return _joined([self.truth(self.X[rows]) for rows in self.blocks])

    def noises(self, draws: int) -> FloatArray:
        return _joined([self.noises_at(r, self.X[r], self.signal[r], draws) for r in self.blocks])

    @cached_property
    def y(self) -> FloatArray:
        return self.signal + self.noises(1)[:, 0]

    @property
    def X_source(self) -> FloatArray:
        return _joined([each.X for each in self.sources] or [np.empty((0, self.d))])

    @property
    def y_source(self) -> FloatArray:
        return _joined([each.y for each in self.sources] or [np.empty(0)])

    def signal_and_noises(self, draws: int) -> FloatArray:
        """The signal and each draw of the noise, with a row for each of `data.responses`."""
        each = (self, *self.sources)
        return _joined([np.column_stack([one.signal, one.noises(draws)]) for one in each])

    @property
    def sd(self) -> FloatArray:
        """The standard deviation of the noise in each of `data.responses`."""
        each = (self, *self.sources)
        return _joined([one.noise_law.sd(one.signal, one.noise_scale(one.X)) for one in each])

    def ratio_at(self, X: FloatArray) -> FloatArray:
        """q/p. It is 0 where p is, since no training row lies there."""
        if self.p == self.q:
            return np.ones(len(X))
        log_p, log_q = self.p.log_density(X), self.q.log_density(X)
        if log_p is None or log_q is None:
            law = "inputs" if log_p is None else "test_inputs"
            raise InputError(f"ratio needs a density, and {law} has none. Use estimated_ratio.")
        with np.errstate(invalid="ignore"):
            return np.where(log_p > -np.inf, np.exp(log_q - log_p), 0)

    @property
    def ratios_read(self) -> Collection[str]:
        return () if self.weighting is None else self.weighting.needs

    def weights_at(self, X: FloatArray, estimated: FloatArray | None = None) -> FloatArray | None:
        if self.weighting is None:
            return None
        ratios = {"ratio": self.ratio_at(X)} if "ratio" in self.ratios_read else {}
        ratios |= {} if estimated is None else {"estimated_ratio": estimated}
        weights = self.weighting.at(X, ratios)
        return None if np.all(weights == 1) else weights

    @property
    def is_weightless(self) -> bool:
        """Whether the weights are 0 at every one of many rows like its own."""
        if self.weighting is None:
            return False
        rows = self.p.sample(stream(0, "probe"), _PROBE_VALUES // self.d + 1, self.d)
        weights = self.weights_at(rows, np.geomspace(1e-3, 1e3, len(rows)))
        return weights is not None and not weights.any()

    @cached_property
    def weights(self) -> FloatArray | None:
        if "estimated_ratio" not in self.ratios_read:
            return self.weights_at(self.X)
        return self.weights_at(self.X, self.estimated.estimate(self.X, self.X_target, self.seed))

    @cached_property
    def X_target(self) -> FloatArray:
        size = self.n_unlabelled
        return self.q.sample(stream(self.seed, "unlabelled", size, self.d), size, self.d)

    @cached_property
    def test(self) -> Quadrature:
        if self.by_moments and (axes := self.q.axes(self.d)):
            rows = axes.rows()
            return Quadrature.of_sample(rows * math.sqrt(len(rows)))
        return self.q.quadrature(self.d, self.n_test, self.seed, self.reach)

    @cached_property
    def reach(self) -> float:
        """How far into the laws' tails the truth and the kernel are defined, and finite."""
        laws = [law for law in (self.p, self.q) if law.has_tails and self.d <= LOW_DIMENSION]
        for reach in REACHES[:-1] if laws else ():
            Z = reach * np.array(list(product((-1, 1), repeat=self.d)))
            with suppress(ValueError, ArithmeticError), np.errstate(all="ignore"):
                X = np.vstack([law.from_normal(Z) for law in laws])
                values = [*self.truth(X), *self.wanted(X), *self.kernel(X, X).diagonal(), *X.flat]
                if np.abs(values).max() < 1e140:
                    return reach
        return REACHES[-1]

    def truth_at(self, T: FloatArray) -> FloatArray:
        """`wanted` at T. It is cached for the first T and the latest, which many fits share."""
        if (key := T.tobytes()) not in self._truths:
            if len(self._truths) > 1:
                self._truths.popitem()
            self._truths[key] = self.wanted(T)
        return self._truths[key]

    @property
    def X_test(self) -> FloatArray:
        return self.test.nodes

    @property
    def masses(self) -> FloatArray:
        return self.test.weights

    @property
    def test_points(self) -> FloatArray:
        """The test nodes whose mass matters."""
        return self.X_test[self.masses > 1e-3 / len(self.masses)]

    @property
    def data(self) -> Data:
        """What an estimator may see."""
        is_shuffled = len(self.sources) == 1 and self.sources[0].p.is_shuffled
        source = Data(self.X_source, self.y_source, is_shuffled=is_shuffled)
        if any(each.weights is not None for each in self.sources):
            weights = _joined([each.data.row_weights for each in self.sources])
            source = replace(source, weights=weights)
        return Data(
            self.X,
            self.y,
            self.weights,
            source=source if self.sources else None,
            unlabelled=(lambda: self.X_target) if self.n_unlabelled else None,
            is_shuffled=self.p.is_shuffled,
        )


def _joined(blocks: list[FloatArray]) -> FloatArray:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
