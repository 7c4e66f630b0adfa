"""The normal equations (DTD + σI)β = Db, by conjugate gradients, and the error of their solution.

f has the coefficients Dβ, where D² is the prior variance. T is Toeplitz: it multiplies f by the
data's masses on the grid.
"""

import math
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from solvers.arrays import EPS, FloatArray, Indices, RealArray
from solvers.fourier.density import Density
from solvers.fourier.grid import FourierGrid, Map
from solvers.linalg.witness import dilution

MAX_STEPS = 1500
_SHELL = 0.75  # of the highest mode: the modes above this show what those beyond it would add
_NOISE = np.random.default_rng(0).standard_normal(20011)
_PEAK = 3.0  # an error's largest value in the box counts as a root mean square this much smaller


class Errors(NamedTuple):
    """Squares, which add over the columns of y."""

    size: float  # of f at the rows
    inside: float  # what the omitted modes, rounding and the iteration change in the data's box
    seam: float  # f at the edge of the period, where it should have died away
    everywhere: FloatArray  # the first of those errors, at each point of the grid


@dataclass(frozen=True, eq=False)
class ErrorMap:
    """A `Check`, which looks up the error on the grid."""

    grid: FourierGrid
    errors: RealArray  # (lams, *grid.shape), relative to `size`
    scales: FloatArray  # of the columns of y
    size: FloatArray  # (lams,): of the fit at the rows

    def __call__(self, T: FloatArray, values: FloatArray) -> FloatArray:
        index: tuple[slice | Indices, ...] = (slice(None), *_nearest(self.grid, T))
        squares = np.square(self.errors[index], dtype=float)
        return np.asarray(np.sqrt(squares.mean(axis=1)) * dilution(values, self.scales, self.size))


def _nearest(grid: FourierGrid, T: FloatArray) -> tuple[Indices, ...]:
    """The points of the grid, or of its edge for those beyond its period."""
    places = np.clip(grid.angles(T) / (2 * math.pi), -0.5, 0.5) * np.array(grid.shape)[:, None]
    return tuple(np.rint(places).astype(np.intp))


class FourierSystem:
    def __init__(
        self,
        grid: FourierGrid,
        density: Density,
        masses: FloatArray,
        rows: FloatArray,
        precision: float,
    ) -> None:
        """`rows` is a sample of X, and `precision` the relative error of the masses."""
        self._grid, self._masses = grid, masses
        axes, cell = grid.axes, grid.steps.prod()
        shares = reduce(np.multiply.outer, [axis.shares for axis in axes])
        squares = grid.squared_frequencies([axis.numbers for axis in axes])
        self.D: FloatArray = np.sqrt(cell * density(squares) * shares)

        cutoff = min(axis.modes * step for axis, step in zip(axes, grid.steps, strict=True))
        inner, outer, beyond = (density.tail(share * cutoff) for share in (_SHELL, 1, 2))
        self._shell = (squares > (_SHELL * cutoff) ** 2) * (outer / max(inner - outer, 1e-300))
        numbers = [np.abs(np.fft.fftfreq(axis.points, 1 / axis.points)) for axis in axes]
        numbers[-1] = numbers[-1][: axes[-1].points // 2 + 1]
        omitted = reduce(
            np.logical_or.outer, [j > axis.modes for j, axis in zip(numbers, axes, strict=True)]
        )
        self._omitted = cell * density(grid.squared_frequencies(numbers)) * omitted
        self._omitted *= outer / max(outer - beyond, 1e-300)

        # The transform errs beside the rows, and rounding errs everywhere.
        noise = np.resize(_NOISE, masses.shape)
        self._noise = noise * (precision / 2 * np.abs(masses) + EPS / 2 / math.sqrt(masses.size))
        self._rows = _nearest(grid, rows)
        ends = np.rint(grid.widths / grid.periods * grid.shape / 2).astype(np.intp)
        self._box = np.ix_(*(np.arange(-end, end + 1) for end in ends))

    def solve(
        self, data: FloatArray, shift: float, inverse: Map, level: float, tol: float
    ) -> tuple[FloatArray, Errors]:
        """The coefficients of f, for the masses `data` of w·y.

        `inverse` is the preconditioner, and `level` the shift that stands in it.
        """
        grid, D = self._grid, self.D
        b = D * grid.sums(data)
        # |f(x)| ≤ ‖β‖ everywhere, so this much energy in the error is safe in any gap.
        beta, energy = self._iterate(b, shift, inverse, tol**2 * shift * shift / level)
        f = grid.values(D * beta)
        left = data - self._masses * f
        size = float(np.square(f[self._rows]).mean())

        # One more solve gives the first-order effect of the residual, of error in the masses,
        # and of the omitted modes, which act on the others as the outermost shell does.
        causes = D * grid.sums(left + self._noise * (1 + np.abs(f)))
        causes -= shift * beta * (1 - self._shell)
        change, _ = self._iterate(causes, shift, inverse, 1e-3 * shift / level, energy=True)
        spectrum = np.fft.rfftn(left) * self._omitted / shift
        omitted = np.fft.irfftn(spectrum, f.shape, range(f.ndim), norm="forward")
        changed = grid.values(D * change)
        inside = self._size(changed) + self._size(omitted)
        inside += math.sqrt(energy * level) / shift
        seam = max(np.abs(f.take(points // 2, a)).max() for a, points in enumerate(f.shape))
        return D * beta, Errors(size, inside**2, float(seam / _PEAK) ** 2, changed**2 + omitted**2)

    def _size(self, error: FloatArray) -> float:
        """At the rows, or anywhere in their box, so in every gap."""
        at_rows = math.sqrt(np.square(error[self._rows]).mean())
        return float(np.maximum(at_rows, np.abs(error[self._box]).max() / _PEAK))

    def _iterate(
        self, b: FloatArray, shift: float, inverse: Map, goal: float, energy: bool = False
    ) -> tuple[FloatArray, float]:
        """Until rᵀP⁻¹r is `goal` times ‖f‖², or times its first value if `energy`.

        Returns β, and 0 or what is left of rᵀP⁻¹r if it did not get there.
        """
        grid, D = self._grid, self.D
        beta, residual = np.zeros_like(b), b.copy()
        direction = inverse(residual)
        current = first = float(np.vdot(residual, direction))
        size = 0.0
        for _ in range(MAX_STEPS):
            if current <= goal * (first if energy else size):
                return beta, 0.0 if current >= 0 else math.inf
            values = grid.values(D * direction)
            values *= self._masses
            product = D * grid.sums(values) + shift * direction
            if not (curvature := float(np.vdot(direction, product))) > 0:
                return beta, math.inf
            beta += current / curvature * direction
            residual -= current / curvature * product
            size = abs(float(np.vdot(beta, b) - shift * np.vdot(beta, beta)))
            size = max(size, EPS * float(np.vdot(beta, b)) * min(1, 1 / shift))
            preconditioned = inverse(residual)
            previous, current = current, float(np.vdot(residual, preconditioned))
            direction *= current / previous
            direction += preconditioned
        return beta, abs(current)
