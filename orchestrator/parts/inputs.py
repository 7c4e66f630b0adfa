"""The laws that inputs are drawn from."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.errors import InputError
from orchestrator.parts.quadrature import Quadrature, quadrature
from orchestrator.programs.interface import About
from orchestrator.programs.part_registry import Expression, Part, Registry, Variables
from orchestrator.streams import stream
from solvers.arrays import EPS, FloatArray, Mask
from solvers.theory.covariances import principal_axes

Decay = Annotated[float, About("coordinate i has its variance scaled by i^−decay", at_least=0)]

LOW_DIMENSION = 3  # up to here, integrals are by quadrature
REACHES = (36.0, 12.0, 6.0)  # in standard deviations; the first at which all parts are finite
MAX_CORRELATED = 4000  # coordinates
_DENSITY_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class Axes:
    """A covariance: the standard deviation along each principal axis."""

    scales: FloatArray
    vectors: FloatArray | None = None  # as columns; None for the coordinates' own
    mean: float = 0.0  # of each coordinate

    def along(self, X: FloatArray) -> FloatArray:
        return X if self.vectors is None else X @ self.vectors

    def back(self, Z: FloatArray) -> FloatArray:
        return Z if self.vectors is None else Z @ self.vectors.T

    def coloured(self, Z: FloatArray) -> FloatArray:
        """Z times the covariance's symmetric root, which is the same whichever axes are found."""
        return self.back(self.along(Z) * self.scales)

    def rows(self) -> FloatArray:
        """R with RᵀR = E xxᵀ: one standard deviation along each axis, and any mean."""
        rows = self.back(np.diag(self.scales)[self.scales > 0])
        return np.vstack([rows, np.full(len(self.scales), self.mean)]) if self.mean else rows


class Law:
    """A distribution on d coordinates, for any d."""

    is_shuffled = True  # whether any part of its rows is as good a sample as another
    has_tails = False  # whether it is unbounded, and so has `from_normal`

    def sample(self, rng: np.random.Generator, size: int, d: int) -> FloatArray:
        """Independent rows, (size, d)."""
        return self.quantile(rng.random((size, d)))

    def rows(self, rng: np.random.Generator, rows: range, n: int, d: int) -> FloatArray:
        """These rows of a design that has n in all."""
        return self.sample(rng, len(rows), d)

    def quantile(self, U: FloatArray) -> FloatArray:
        """The map that takes the uniform law on the unit cube to this one."""
        raise NotImplementedError

    @property
    def has_quantiles(self) -> bool:
        return type(self).quantile is not Law.quantile

    def log_density(self, X: FloatArray) -> FloatArray | None:
        """At each row. None for a law that has no density."""
        return None

    def axes(self, d: int) -> Axes | None:
        """Its covariance, if that is known."""
        return None

    def nbytes(self, d: int) -> float:
        """The working memory that drawing from it needs."""
        return 0.0

    def probe(self, d: int) -> FloatArray:
        """A few typical rows, and extreme ones where they are known, to try other parts on."""
        ends = np.outer([1e-9, 1 - 1e-9], np.ones(d))
        rows = self.sample(stream(0, "probe"), 14, d)
        return np.vstack([rows, self.quantile(ends)]) if self.has_quantiles else rows

    def from_normal(self, Z: FloatArray) -> FloatArray:
        """For a law with tails: `quantile` at the normal law's Z, which reaches further out."""
        raise NotImplementedError

    def place(
        self, U: FloatArray, rest: FloatArray, reach: float = REACHES[0]
    ) -> tuple[FloatArray, FloatArray, Mask]:
        """The `Place` of a quadrature. Tails get more nodes than their mass, out to `reach` sd."""
        if not self.has_tails:
            X = self.quantile(np.minimum(U, 1 - 2 * EPS))
            return X, np.ones(len(U)), np.zeros(len(U), bool)
        with np.errstate(divide="ignore"):
            Z = np.clip(np.log(U / rest), -100, 100)
        masses = np.exp(np.sum(np.logaddexp(Z / 2, -Z / 2) * 2 - Z * Z / 2, axis=1))
        return self.from_normal(np.clip(Z, -reach, reach)), masses, np.abs(Z).max(axis=1) > reach

    def quadrature(self, d: int, size: int, seed: int, reach: float = REACHES[0]) -> Quadrature:
        """Nodes for integrals under this law: a rule in low d, and otherwise a sample."""
        if d <= LOW_DIMENSION and self.has_quantiles:
            return quadrature(d, size, seed, partial(self.place, reach=reach))
        return Quadrature.of_sample(self.sample(stream(seed, "test", size, d), size, d))


@dataclass(frozen=True)
class Uniform(Law):
    """Uniform on the cube [low, high]^d."""

    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise ValueError(f"low = {self.low:g} must be below high = {self.high:g}.")

    def axes(self, d: int) -> Axes:
        width = self.high - self.low
        return Axes(np.full(d, width / math.sqrt(12)), mean=self.low + width / 2)

    def quantile(self, U: FloatArray) -> FloatArray:
        return self.low + (self.high - self.low) * U

    def log_density(self, X: FloatArray) -> FloatArray:
        inside = ((self.low <= X) & (self.high >= X)).all(axis=1)
        return np.where(inside, -X.shape[1] * math.log(self.high - self.low), -np.inf)


@dataclass(frozen=True)
class Lattice(Uniform):
    """Equally spaced: xᵢ = i/n on [0, 1], or a lattice if d > 1. Risks are under its limit."""

    is_shuffled = False

    def rows(self, rng: np.random.Generator, rows: range, n: int, d: int) -> FloatArray:
        side = round(n ** (1 / d))
        if side**d != n:
            raise InputError(f"a grid in d = {d} needs n = m ** {d} for a whole m, not n = {n}.")
        positions = np.unravel_index(np.arange(rows.start, rows.stop), [side] * d)
        return self.quantile((np.column_stack(positions) + 1) / side)


@dataclass(frozen=True)
class Normal(Law):
    """Normal coordinates, the i-th with variance sd²·i^−decay.

    That is multiplied by `variance`, a formula of i, from 1. Or they are correlated, by
    `covariance`, a formula of i and j such as 0.5 ** abs(i - j). Either may be singular.
    """

    mean: float = 0.0
    sd: Annotated[float, About("the first coordinate's standard deviation", above=0)] = 1.0
    decay: Decay = 0.0
    variance: Annotated[Expression | None, Variables("i")] = None
    covariance: Annotated[Expression | None, Variables("i|j")] = None

    has_tails = True

    def __post_init__(self) -> None:
        if self.variance and self.covariance:
            raise ValueError("give variance or covariance, not both.")

    def axes(self, d: int) -> Axes:
        if self.covariance:
            return replace(_correlated(self.covariance, self.sd, self.decay, d), mean=self.mean)
        scales = self.sd * _decaying(d, self.decay)
        if self.variance:
            variances = self.variance(i=np.arange(1.0, d + 1))
            if not (0 <= variances.min() <= variances.max() < np.inf and variances.any()):
                raise InputError("a law's variance must be finite, at least 0, and not always 0.")
            scales *= np.sqrt(variances)
        return Axes(scales, mean=self.mean)

    def sample(self, rng: np.random.Generator, size: int, d: int) -> FloatArray:
        return self.mean + self.axes(d).coloured(rng.standard_normal((size, d)))

    def nbytes(self, d: int) -> float:
        return 8 * 6 * d * d * bool(self.covariance)

    def quantile(self, U: FloatArray) -> FloatArray:
        from scipy.special import ndtri

        return self.from_normal(ndtri(U))

    def from_normal(self, Z: FloatArray) -> FloatArray:
        return np.asarray(self.mean + self.axes(Z.shape[1]).coloured(Z))

    def log_density(self, X: FloatArray) -> FloatArray | None:
        axes = self.axes(X.shape[1])
        if not (scales := axes.scales).all():
            return None
        Z = axes.along(X - self.mean) / scales
        return np.asarray(-np.vecdot(Z, Z) / 2 - np.log(math.sqrt(2 * math.pi) * scales).sum())


@dataclass(frozen=True)
class Rademacher(Law):
    """Independent signs, the i-th scaled to variance i^−decay."""

    decay: Decay = 0.0

    def axes(self, d: int) -> Axes:
        return Axes(_decaying(d, self.decay))

    def sample(self, rng: np.random.Generator, size: int, d: int) -> FloatArray:
        return np.where(rng.random((size, d)) < 0.5, -1.0, 1.0) * self.axes(d).scales


@dataclass(frozen=True)
class Sphere(Law):
    """Uniform on the sphere ‖x‖ = radius, in d coordinates."""

    radius: Annotated[float, About("the sphere's radius", above=0)] = 1.0

    def axes(self, d: int) -> Axes:
        return Axes(np.full(d, self.radius / math.sqrt(d)))

    def sample(self, rng: np.random.Generator, size: int, d: int) -> FloatArray:
        Z = rng.standard_normal((size, d))
        return np.asarray(Z * (self.radius / np.linalg.norm(Z, axis=1, keepdims=True)))


@dataclass(frozen=True)
class FormulaDensity(Law):
    """Independent coordinates on [0, 1], whose density is this formula of x, up to a constant."""

    formula: Annotated[Expression, Variables("x")]

    def __post_init__(self) -> None:
        _distribution(self.formula)

    def quantile(self, U: FloatArray) -> FloatArray:
        edges, below, _ = _distribution(self.formula)
        return np.asarray(np.interp(U, below, edges))

    def log_density(self, X: FloatArray) -> FloatArray:
        density = np.where((X >= 0) & (X <= 1), self.formula(x=X), 0)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(density / _distribution(self.formula)[2]).sum(axis=1))


@lru_cache(maxsize=16)
def _distribution(formula: Expression) -> tuple[FloatArray, FloatArray, float]:
    """Points of [0, 1], the mass below each, and the formula's integral."""
    # The cells shrink towards the ends, where a density may be unbounded.
    edges, middles = (
        np.sin(np.pi / 2 * (np.arange(_DENSITY_CELLS + 1) + shift) / _DENSITY_CELLS) ** 2
        for shift in (0, 0.5)
    )
    masses = formula(x=middles[:-1]) * np.diff(edges)
    total = float(masses.sum())
    if not (np.isfinite(total) and total > 0 and masses.min() >= 0):
        raise ValueError("a density must be finite and at least 0 on (0, 1), and not always 0.")
    if masses.max() > 0.01 * total:
        raise ValueError("the density is too sharply peaked to draw from, or is not integrable.")
    return edges, np.append(0, np.cumsum(masses)) / total, total


@lru_cache(maxsize=4)
def _correlated(formula: Expression, sd: float, decay: float, d: int) -> Axes:
    if d > MAX_CORRELATED:
        raise InputError(
            f"a covariance is a d × d matrix, so d may be {MAX_CORRELATED:,} at most, not {d:,}. "
            "Give its eigenvalues as normal(variance=...)."
        )
    i, scales = np.arange(1.0, d + 1), sd * _decaying(d, decay)
    matrix = formula(i=i[:, None], j=i) * np.outer(scales, scales)
    try:
        values, vectors = principal_axes(f"the covariance `{formula}`", matrix)
    except ValueError as error:
        raise InputError(str(error)) from None
    if not values.any():
        raise InputError(f"the covariance `{formula}` is always 0.")
    return Axes(np.sqrt(values), vectors)


def _decaying(d: int, decay: float) -> FloatArray:
    return np.arange(1.0, d + 1) ** (-decay / 2)


@dataclass(frozen=True)
class OwnLaw(Law):
    """A user's `draw(rng, n, d)`, which may have an attribute `density(X)`."""

    draw: Callable[..., ArrayLike]

    is_shuffled = False  # it may sort them

    def sample(self, rng: np.random.Generator, size: int, d: int) -> FloatArray:
        X = np.asarray(self.draw(rng, size, d), dtype=np.float64)
        if X.shape not in ((size, d), (size * d,)[:d]) or not np.isfinite(X).all():
            raise InputError(f"your law must draw finite rows of shape {size, d}, not {X.shape}.")
        return X.reshape(size, d)

    def log_density(self, X: FloatArray) -> FloatArray | None:
        if not hasattr(self.draw, "density"):
            return None
        with np.errstate(divide="ignore"):
            return np.log(np.asarray(self.draw.density(X.copy()), np.float64).reshape(len(X)))


@dataclass(frozen=True)
class Coordinates(Law):
    """Independent coordinates from a continuous distribution of scipy.stats."""

    distribution: Any

    def quantile(self, U: FloatArray) -> FloatArray:
        return np.asarray(self.distribution.ppf(U))

    @property
    def has_tails(self) -> bool:  # type: ignore[override]
        return not np.isfinite(self.distribution.support()).all()

    def from_normal(self, Z: FloatArray) -> FloatArray:
        from scipy.special import ndtr

        tail = ndtr(-np.abs(Z))
        return np.asarray(np.where(Z < 0, self.distribution.ppf(tail), self.distribution.isf(tail)))

    def log_density(self, X: FloatArray) -> FloatArray:
        return np.asarray(self.distribution.logpdf(X).sum(axis=1))


def _own(law: Any) -> Law:
    if hasattr(law, "ppf") and hasattr(law, "logpdf"):
        return Coordinates(law)
    if not callable(law):
        raise ValueError("a law is a function draw(rng, n, d), or a continuous one of scipy.stats.")
    return OwnLaw(law)


INPUTS: Registry[Law] = Registry(
    "law",
    {
        "uniform": f"{__name__}:Uniform",
        "grid": f"{__name__}:Lattice",
        "normal": f"{__name__}:Normal",
        "rademacher": f"{__name__}:Rademacher",
        "sphere": f"{__name__}:Sphere",
        "density": f"{__name__}:FormulaDensity",
    },
    adapt=_own,
)
InputsPart = Annotated[Part, INPUTS]
