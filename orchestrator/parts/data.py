"""What an estimator is given, and what it gives back."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from orchestrator.parts.quadrature import Quadrature
from solvers.arrays import FloatArray, Indices, Mask
from solvers.kernels.base import Kernel
from solvers.method import Predictor
from solvers.smoother import Solving
from solvers.transfer.adaptive import Candidates
from solvers.validation import Selection

Kept = TypeVar("Kept")

_MAX_REMEMBERED = 12


class Shape(NamedTuple):
    """The sizes of a cell, which are known before its rows are drawn."""

    n: int
    d: int
    n_test: int = 0
    n_source: int = 0
    refits: int = 1  # one for each draw of the noise


@dataclass(frozen=True, eq=False)
class Data:
    """Labelled rows, and what else an estimator may learn from. What a cell lacks is None."""

    X: FloatArray
    y: FloatArray  # (n,); or (n, k), for the `path` of a linear estimator
    weights: FloatArray | None = None
    source: "Data | None" = None
    unlabelled: Callable[[], FloatArray] | None = None  # draws rows from the test law
    risk: Callable[[Predictor], FloatArray] | None = None  # the true risk, for the oracle
    groups: Indices | None = None  # rows with one label stay on one side of every split
    is_shuffled: bool = True
    fits: dict[Hashable, "Fitted"] = field(default_factory=dict, init=False)  # of these very rows

    @property
    def has_rows(self) -> bool:
        return self.weights is None or bool(self.weights.any())

    @property
    def has_copies(self) -> bool:
        return self.groups is not None and len(np.unique(self.groups)) < len(self.groups)

    @property
    def row_weights(self) -> FloatArray:
        return np.ones(len(self.X)) if self.weights is None else self.weights

    def shape(self, n_test: int = 0) -> Shape:
        return Shape(len(self.X), self.X.shape[1], n_test, len(self.source.X) if self.source else 0)

    def rows(self, rows: Selection) -> "Data":
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, X=self.X[rows], y=self.y[rows], weights=weights, groups=groups)

    def shuffled(self, rng: np.random.Generator) -> "Data":
        return replace(self.rows(rng.permutation(len(self.X))), is_shuffled=True)

    @property
    def responses(self) -> FloatArray:
        """y, and then the source's y."""
        return np.concatenate([self.y, self.source.y]) if self.source else self.y

    def with_responses(self, responses: FloatArray) -> "Data":
        y, y_source = np.split(responses, [len(self.X)])
        return replace(self, y=y, source=self.source and replace(self.source, y=y_source))


@dataclass(frozen=True, eq=False)
class Smoothness:
    """A problem on the unit cube whose target lies in H^alpha."""

    alpha: float
    candidates: Candidates
    refit: bool
    quadrature: Quadrature
    noise: float


@dataclass(frozen=True, eq=False)
class Decompositions:
    """What is kept between the fits of a cell, by their rows, weights and kernel."""

    repay: bool = False  # whether the rows are fitted often enough to decompose them for ridge
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    def of(self, label: Hashable, data: Data, at: "Settings", make: Callable[[], Kept]) -> Kept:
        weights = None if data.weights is None else data.weights.tobytes()
        key = label, id(at.kernel), hash((data.X.tobytes(), weights))
        if key not in self._kept:
            room = min(at.solving.memory // (96 * len(data.X) ** 2), _MAX_REMEMBERED)
            while len(self._kept) > room:
                self._kept.popitem()
            self._kept[key] = make(), at.kernel  # held, so that its id is not reused
        kept: Kept = self._kept[key][0]
        return kept


@dataclass(frozen=True, eq=False)
class Settings:
    """How to fit. `lam`, `log_lam` and `C` have an entry for each setting, or are NaN."""

    kernel: Kernel
    solving: Solving
    parameters: Mapping[str, Any] = field(default_factory=dict)  # the cell's, for a user's parts
    lam: FloatArray = field(default_factory=lambda: np.full(1, np.nan))
    log_lam: FloatArray = field(default_factory=lambda: np.full(1, np.nan))  # λ may underflow
    C: FloatArray = field(default_factory=lambda: np.full(1, np.nan))
    length_scale: float = np.nan  # that the kernel is taken to have
    smoothness: Smoothness | None = None
    test_points: FloatArray | None = None  # only for estimating the error there
    is_shifted: bool = False  # whether their law is not that of the rows
    decompositions: Decompositions = field(default_factory=Decompositions)

    def __len__(self) -> int:
        return len(self.lam)

    def __getitem__(self, kept: slice | list[int]) -> "Settings":
        return replace(self, lam=self.lam[kept], log_lam=self.log_lam[kept], C=self.C[kept])

    @property
    def shifted(self) -> FloatArray | None:
        """The test points, where they may lie far beyond the rows."""
        return self.test_points if self.is_shifted else None

    @property
    def unpenalised(self) -> Mask:
        """Where λ ≤ 0, which only a decomposition can fit."""
        return np.isinf(self.log_lam) | (self.lam < 0)

    def at(self, lam: FloatArray, C: FloatArray | float = np.nan) -> "Settings":
        with np.errstate(divide="ignore", invalid="ignore"):  # no solver takes a negative λ
            return replace(self, lam=lam, log_lam=np.log(lam), C=np.full(len(lam), C))

    def at_log(self, log_lam: FloatArray, C: FloatArray) -> "Settings":
        return replace(self, lam=np.exp(log_lam), log_lam=log_lam, C=C)


class Solve(Protocol):
    @property
    def error(self) -> FloatArray | float:
        """The solver's relative error at each setting. Predicting can raise it."""


@dataclass(frozen=True, eq=False)
class Fitted:
    """A predictor whose last axis runs over the settings, or has one entry that serves them all.

    details  what was selected, by the names of outputs
    solves   the kernel fits that it rests on
    source   its estimate of the source's function, if it made one
    """

    predict: Predictor
    details: Mapping[str, Any] = field(default_factory=dict)
    solves: Sequence[Solve] = ()
    source: Predictor | None = None

    def __call__(self, T: FloatArray) -> FloatArray:
        return self.predict(T)

    def only_at(self, T: FloatArray) -> "Fitted":
        """A stand-in that holds its values at T, so that the model can be freed."""
        values = self(T)
        return Fitted(lambda _: values, self.details, [KnownError(self.error)])

    @property
    def error(self) -> FloatArray:
        return worst_error(self.solves)


def worst_error(solves: Sequence[Solve]) -> FloatArray:
    return np.asarray(reduce(np.maximum, (each.error for each in solves), np.zeros(1)))


class KnownError(NamedTuple):
    """A `Solve` whose error predicting does not change."""

    error: FloatArray | float


def side_by_side(fits: Sequence[Fitted]) -> Fitted:
    """One predictor, from one for each setting."""
    details = {name: np.hstack([fit.details[name] for fit in fits]) for name in fits[0].details}
    return Fitted(
        lambda T: np.concatenate([f(T) for f in fits], axis=-1), details, [_JoinedErrors(fits)]
    )


class _JoinedErrors(NamedTuple):
    fits: Sequence[Fitted]

    @property
    def error(self) -> FloatArray:
        return np.concatenate([fit.error for fit in self.fits])
