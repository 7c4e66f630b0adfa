"""Kernels' eigenvalues and orthonormal eigenfunctions, under the laws where they are known."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from solvers.arrays import FloatArray, Indices
from solvers.kernels.base import Kernel
from solvers.kernels.spherical import Harmonic, gegenbauer

DEGREES = 64


class Line(NamedTuple):
    """In one dimension. Both functions take positions j − 1 in the falling spectrum."""

    eigenvalues: Callable[[Indices], FloatArray]
    functions: Callable[[FloatArray, Indices], FloatArray]  # (len(x), len(j))


def brownian_on_unit_interval(constant: float) -> Line:
    """μ = 1/ω² and φ ∝ cos ω(1 − x), where cot ω = constant·ω."""

    def frequencies(j: Indices) -> FloatArray:
        low, high = np.zeros(len(j)), np.full(len(j), np.pi / 2)
        for _ in range(60 if constant else 0):
            middle = (low + high) / 2
            below = np.tan(middle) * constant * (np.pi * j + middle) < 1
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return np.asarray(np.pi * j + high)

    def functions(x: FloatArray, j: Indices) -> FloatArray:
        omega = frequencies(j)
        scale = (-1.0) ** j / np.sqrt(0.5 + np.sin(2 * omega) / (4 * omega))
        return np.asarray(scale * np.cos(np.outer(1 - x, omega)))

    return Line(lambda j: frequencies(j) ** -2, functions)


def periodic_on_unit_interval(order: float) -> Line:
    """1, and then √2·cos 2πmx and √2·sin 2πmx, each with μ = m^(−2·order)."""

    def functions(x: FloatArray, j: Indices) -> FloatArray:
        phases = 2 * np.pi * np.outer(x, (j + 1) // 2) - np.pi / 2 * (1 - j % 2)
        return np.where(j > 0, math.sqrt(2) * np.cos(phases), 1)

    return Line(lambda j: np.maximum((j + 1) // 2, 1) ** (-2.0 * order), functions)


def gaussian_under_normal(length_scale: float, mean: float, sd: float) -> Line:
    """A geometric spectrum, with Hermite functions (Zhu, Williams, Rohwer and Morciniec)."""
    a, b = 1 / (4 * sd**2), 1 / (2 * length_scale**2)
    c = math.sqrt(a * a + 2 * a * b)

    def functions(x: FloatArray, j: Indices) -> FloatArray:
        z = math.sqrt(2 * c) * (x - mean)
        rows = [np.zeros_like(z), (c / a) ** 0.25 * np.exp(-(c - a) * (x - mean) ** 2)]
        for k in range(j.max()):
            rows.append(math.sqrt(2 / (k + 1)) * z * rows[-1] - math.sqrt(k / (k + 1)) * rows[-2])
        return np.array([rows[k + 1] for k in j]).T

    return Line(lambda j: math.sqrt(2 * a / (a + b + c)) * (b / (a + b + c)) ** j, functions)


@lru_cache(maxsize=64)
def multiplicities(d: int, degrees: int = DEGREES) -> FloatArray:
    """The number of harmonics of each degree, on the sphere in d ≥ 2 coordinates."""
    counts = [math.comb(k + d - 1, k) - math.comb(max(k + d - 3, 0), d - 1) for k in range(degrees)]
    return np.array([float(min(count, 10**250)) for count in counts])


@lru_cache(maxsize=64)
def zonal_rule(d: int, degrees: int = DEGREES) -> tuple[FloatArray, FloatArray]:
    """Cosines with their masses under the sphere's law.

    It is Gauss's rule on panels of the angle, in which the ReLU and Laplace kernels are smooth.
    """
    nodes, masses = np.polynomial.legendre.leggauss(24)
    panels = 26 * math.ceil(degrees / DEGREES)
    steps = (np.arange(panels)[:, None] + (nodes + 1) / 2).ravel() * 2 / panels - 1
    theta = np.pi / 2 + steps * min(np.pi / 2, 30 / math.sqrt(d))
    masses = np.tile(masses, panels) * np.sin(theta) ** (d - 2)
    return np.cos(theta), masses / masses.sum()


def zonal_series(values: FloatArray, d: int, degrees: int = DEGREES) -> FloatArray:
    """The bₖ of Σ bₖQₖ(t), from its values at the cosines of `zonal_rule`."""
    cosines, masses = zonal_rule(d, degrees)
    loads, counts = masses * values, multiplicities(d, degrees)
    sums = [(Q @ loads, np.abs(Q) @ np.abs(loads)) for Q in gegenbauer(cosines, d, degrees)]
    means, sizes = np.transpose(sums)
    # Rounding in a mean would be multiplied by a huge multiplicity.
    return np.where((np.abs(means) > 1e-12 * sizes) & (counts < 1e16), means * counts, 0)


def on_sphere(
    kernel: Kernel, d: int, radius: float, degrees: int = DEGREES
) -> tuple[FloatArray, float]:
    """The eigenvalue of each degree, for a kernel of the angle, and the trace that is left."""
    pole = radius * np.eye(1, d)
    if isinstance(kernel, Harmonic):
        traces = np.pad(kernel.coefficients, (0, degrees))[:degrees]
    else:
        values = kernel.matrix(pole, meridian(d, radius, zonal_rule(d, degrees)[0]))[0]
        traces = np.maximum(zonal_series(values, d, degrees), 0)
    whole = kernel.diagonal(pole).item()
    left = whole - traces.sum()
    return traces / multiplicities(d, degrees), left if left > 1e-10 * whole else 0.0


def continued(
    traces: FloatArray, powers: FloatArray, d: int, degrees: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The traces, a target's powers and the multiplicities, with bands beyond the first `degrees`.

    The last entry of each sequence is the sum of all that follow. That is shared out over the
    bands by the power law of the last octave.
    """
    from scipy.special import gammaln

    centre = (d - 3) / 2
    edges = (degrees + centre) * 1.1 ** np.arange(200) - centre
    below = [gammaln(edges + d - i) - gammaln(edges + 1 - i) - gammaln(d) for i in (1, 2)]
    counts = np.diff(np.exp(np.minimum(np.logaddexp(*below), 100)))
    # A kernel may have even degrees alone.
    counts = np.where(counts > 0, counts, 1e44) * (np.mean(traces[degrees // 2 : degrees] > 0) or 1)

    def banded(values: FloatArray) -> FloatArray:
        beyond, halfway = values[degrees:].sum(), values[degrees // 2 :].sum()
        octave = math.log((degrees + centre) / (degrees // 2 + centre))
        decay = math.log(halfway / beyond) / octave if beyond > 0 else 0.0
        left = np.append(1.1 ** (-decay * np.arange(199)), 0)
        return np.append(values[:degrees], -beyond * np.diff(left))

    return banded(traces), banded(powers), np.append(multiplicities(d, degrees), counts)


def meridian(d: int, radius: float, cosines: FloatArray) -> FloatArray:
    """Points at these cosines from the first axis."""
    points = np.zeros((len(cosines), d))
    points[:, 0], points[:, 1] = radius * cosines, radius * np.sqrt(1 - cosines**2)
    return points
