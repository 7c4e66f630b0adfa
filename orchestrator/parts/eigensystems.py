"""A kernel's eigenspaces under a law, where they are known, and functions written in them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.errors import InputError
from orchestrator.parts.inputs import Axes, Law, Normal, Rademacher, Sphere, Uniform
from orchestrator.parts.series import SeriesSum, cut, on_interval, terms_of
from orchestrator.programs.part_registry import Expression
from orchestrator.streams import stream
from solvers.arrays import FloatArray, floats, points, spans
from solvers.kernels.base import Kernel
from solvers.kernels.brownian import Brownian
from solvers.kernels.gaussian import Gaussian
from solvers.kernels.linear import Linear
from solvers.kernels.periodic import Periodic
from solvers.kernels.spherical import gegenbauer
from solvers.theory import spectra

Truth = Callable[[ArrayLike], FloatArray]
"""From points, (rows, d), to values, (rows,)."""

WHERE_KNOWN = (
    "They are known for brownian and periodic under uniform, for gaussian under normal in d = 1, "
    "for linear under rademacher or a normal of mean 0, and for a kernel of the angle on a sphere."
)
_POLES = 16  # of a random harmonic; with one alone, its tails would be heavy


@dataclass(frozen=True, eq=False)
class KernelExpansion:
    """Σ coefficientsⱼ·k(centersⱼ, x)."""

    kernel: Kernel
    centers: FloatArray
    coefficients: FloatArray

    def __call__(self, X: ArrayLike) -> FloatArray:
        return self.kernel(X, self.centers) @ self.coefficients


@dataclass(frozen=True, eq=False)
class Slopes:
    """A linear function."""

    slopes: FloatArray

    def __call__(self, X: ArrayLike) -> FloatArray:
        return floats(points("X", X, len(self.slopes))) @ self.slopes


def slopes_of(f: Truth, d: int, *laws: Law) -> FloatArray | None:
    """None unless f is linear. A formula is tried on many rows of each law."""
    if isinstance(f, Slopes):
        return f.slopes
    if isinstance(f, KernelExpansion) and type(f.kernel) is Linear:
        return f.coefficients @ f.centers
    drawn = [law.sample(stream(0, "probe"), 20_000 // d + 8, d) for law in laws]
    rows = np.vstack(drawn + [law.probe(d) for law in laws])
    values = f(rows)
    with suppress(ValueError):  # it need have no value elsewhere
        if np.allclose(f(-rows / 2), -values / 2, 1e-9, 0):
            axes = (np.eye(some.stop - some.start, d, some.start) for some in spans(d, 256))
            found = np.concatenate([f(each) for each in axes])
            if np.allclose(values, rows @ found, 0, 1e-9 * np.abs(values).max()):
                return found
    return None


class Eigensystem:
    index, first = "j", 1  # what numbers its eigenspaces, and from where
    most: int  # terms of a series, unless it is told how many

    def function(self, coefficients: FloatArray, seed: int) -> Truth:
        """A function with these coefficients on the first eigenspaces."""
        raise NotImplementedError

    def series(self, formula: Expression, terms: int | None, seed: int) -> tuple[Truth, float]:
        """The function with these coefficients, and the squared norm of what it leaves out."""
        if terms:
            return self.function(terms_of(formula, self.index, self.first, terms), seed), 0.0
        coefficients, left_out = cut(formula, self.index, self.first, self.most)
        return self.function(coefficients, seed), left_out


@dataclass(frozen=True, eq=False)
class OnLine(Eigensystem):
    line: spectra.Line

    most = 256  # further Hermite functions lie where a normal density underflows

    def function(self, coefficients: FloatArray, seed: int) -> Truth:
        return SeriesSum(self.line, coefficients)


class OnInterval(OnLine):
    most = 2**14

    def series(self, formula: Expression, terms: int | None, seed: int) -> tuple[Truth, float]:
        if terms:
            return super().series(formula, terms, seed)
        return on_interval(formula, self.line, self.most)


@dataclass(frozen=True, eq=False)
class OnCoordinates(Eigensystem):
    """The linear kernel's: φⱼ = xⱼ/σⱼ along the law's j-th axis, with the eigenvalue σⱼ² > 0."""

    law: Law
    axes: Axes

    @property
    def scales(self) -> FloatArray:
        return self.axes.scales[self.axes.scales > 0]

    def series(self, formula: Expression, terms: int | None, seed: int) -> tuple[Truth, float]:
        return super().series(formula, min(terms or len(self.scales), len(self.scales)), seed)

    def function(self, coefficients: FloatArray, seed: int) -> Truth:
        slopes, used = np.zeros_like(self.axes.scales), len(coefficients)
        slopes[np.flatnonzero(self.axes.scales)[:used]] = coefficients / self.scales[:used]
        return Slopes(self.axes.back(slopes))

    def coefficients(self, f: Truth) -> FloatArray:
        if (slopes := slopes_of(f, len(self.axes.scales), self.law)) is None:
            raise InputError("with the linear kernel, it needs a target that is linear in x.")
        return np.asarray(self.axes.along(slopes)[self.axes.scales > 0] * self.scales)


@dataclass(frozen=True, eq=False)
class Zonal:
    """Σₖ Σᵢ loadsₖᵢ·Qₖ(cos θᵢ), where θᵢ is the angle from x to the i-th pole."""

    poles: FloatArray  # of length 1
    loads: FloatArray

    def __call__(self, X: ArrayLike) -> FloatArray:
        X = floats(points("X", X, self.poles.shape[1]))
        cosines = X @ self.poles.T / np.linalg.norm(X, axis=1, keepdims=True)
        terms = zip(gegenbauer(cosines, X.shape[1], len(self.loads)), self.loads, strict=True)
        return sum((Q @ loads for Q, loads in terms), np.zeros(len(X)))

    def powers(self) -> FloatArray:
        """The squared norm of the part of each degree."""
        d, degrees = self.poles.shape[1], len(self.loads)
        terms = zip(gegenbauer(self.poles @ self.poles.T, d, degrees), self.loads, strict=True)
        sums = np.array([loads @ Q @ loads for Q, loads in terms])
        return np.asarray(np.maximum(sums, 0) / spectra.multiplicities(d, degrees))

    def minus(self, other: "Zonal", degrees: int) -> "Zonal":
        loads = (np.pad(each.loads, ((0, degrees), (0, 0)))[:degrees] for each in (self, other))
        return Zonal(np.vstack([self.poles, other.poles]), np.hstack([next(loads), -next(loads)]))


@dataclass(frozen=True, eq=False)
class OnSphere(Eigensystem):
    kernel: Kernel
    law: Sphere
    d: int

    index, first, most = "k", 0, 256

    def spectrum(self, degrees: int = spectra.DEGREES) -> tuple[FloatArray, float]:
        """The eigenvalue of each degree, and the trace beyond them."""
        radius, rows = self.law.radius, self.law.probe(self.d)
        alike = spectra.meridian(self.d, radius, np.clip(rows[1:] @ rows[0] / radius**2, -1, 1))
        at_pole = self.kernel(radius * np.eye(1, self.d), alike)
        if not np.allclose(self.kernel(rows[:1], rows[1:]), at_pole, 1e-6, 1e-12):
            raise InputError("on a sphere, it needs a kernel that depends on the angle alone.")
        return spectra.on_sphere(self.kernel, self.d, radius, degrees)

    def function(self, coefficients: FloatArray, seed: int) -> Zonal:
        rng = stream(seed, "harmonics", self.d)
        poles = Sphere().sample(rng, _POLES, self.d)
        loads = rng.standard_normal((len(coefficients), _POLES))
        loads[:1] = 1
        scales = coefficients / np.sqrt(Zonal(poles, loads).powers())
        return Zonal(poles, loads * scales[:, None])

    def harmonics(self, f: Truth, degrees: int = spectra.DEGREES) -> tuple[Zonal, float]:
        """f by degrees, and the squared norm of what lies beyond them."""
        radius = self.law.radius
        if isinstance(f, Zonal):
            return f, 0.0
        if isinstance(f, Slopes) and (norm := np.linalg.norm(f.slopes)):
            return Zonal(f.slopes[None] / norm, np.array([[0], [norm * radius]])), 0.0
        if isinstance(f, KernelExpansion):
            traces = self.spectrum(degrees)[0] * spectra.multiplicities(self.d, degrees)
            return Zonal(f.centers / radius, np.outer(traces, f.coefficients)), 0.0
        rows = self.law.probe(self.d)
        if not np.allclose(f(rows), f(spectra.meridian(self.d, radius, rows[:, 0] / radius))):
            raise InputError(
                "on a sphere, it needs a target that is eigen(...), kernel_sum, or a function of "
                "x1 alone."
            )
        cosines, masses = spectra.zonal_rule(self.d, degrees)
        values = f(spectra.meridian(self.d, radius, cosines))
        series = Zonal(np.eye(1, self.d), spectra.zonal_series(values, self.d, degrees)[:, None])
        whole = masses @ values**2
        return series, max(whole - series.powers().sum(), 0.0)


def eigensystem(kernel: Kernel, law: Law, d: int) -> Eigensystem | None:
    if isinstance(law, Sphere):
        return OnSphere(kernel, law, d) if d > 1 else None
    if type(kernel) is Linear and (
        isinstance(law, Rademacher) or (isinstance(law, Normal) and law.mean == 0)
    ):
        return OnCoordinates(law, law.axes(d))
    on_unit_interval = d == 1 and isinstance(law, Uniform) and (law.low, law.high) == (0, 1)
    if on_unit_interval and type(kernel) is Brownian:
        return OnInterval(spectra.brownian_on_unit_interval(kernel.constant))
    if on_unit_interval and type(kernel) is Periodic:
        return OnInterval(spectra.periodic_on_unit_interval(kernel.order))
    if d == 1 and isinstance(law, Normal) and type(kernel) is Gaussian:
        sd = law.axes(1).scales.item()
        length_scale = np.asarray(kernel.length_scale).item()
        return OnLine(spectra.gaussian_under_normal(length_scale, law.mean, sd))
    return None
