"""Periodic functions, as coefficients and as values on a regular grid.

Along an axis with m modes the coefficients are those of 1, 0, 2cos θ, −2sin θ, ..., −2sin mθ, which
is how a real FFT lays them out. The data is centred on θ = 0. The grid has over 4m points, so sums
over it are exact for a product of two such functions and the data's first 2m modes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from solvers.arrays import FloatArray

Map = Callable[[FloatArray], FloatArray]

_BY_MATRIX = 96  # modes, up to which a matrix product is quicker than an FFT


@dataclass(frozen=True)
class FourierAxis:
    modes: int

    @cached_property
    def points(self) -> int:
        least = 4 * self.modes + 1
        if self.modes <= _BY_MATRIX:
            return least + 1
        return min(odd << math.ceil(math.log2(least / odd)) for odd in (1, 3, 5, 9, 15, 25, 45))

    @property
    def size(self) -> int:
        return 2 * self.modes + 2

    @cached_property
    def numbers(self) -> FloatArray:
        """The mode that each coefficient belongs to."""
        return (np.arange(self.size) // 2).astype(np.float64)

    @cached_property
    def squares(self) -> FloatArray:
        """The mean square of each basis function, which is 0, 1 or 2."""
        return np.append([1.0, 0.0], np.full(self.size - 2, 2.0))

    @cached_property
    def shares(self) -> FloatArray:
        """Each coefficient's share of its mode's prior variance."""
        return np.append([1.0, 0.0], np.full(self.size - 2, 0.5))

    @cached_property
    def basis(self) -> FloatArray:
        """The basis functions on the grid, (points, size)."""
        return np.ascontiguousarray(self._by_fft(np.eye(self.size)).T)

    def values(self, coefficients: FloatArray) -> FloatArray:
        """From (rows, size) to (points, rows)."""
        if self.modes <= _BY_MATRIX:
            return self.basis @ coefficients.T
        return self._by_fft(coefficients).T

    def sums(self, values: FloatArray) -> FloatArray:
        """The adjoint of `values`: from (rows, points) to (size, rows)."""
        if self.modes <= _BY_MATRIX:
            return self.basis.T @ values.T
        spectrum = np.fft.rfft(np.ascontiguousarray(values))
        return (spectrum.view(np.float64)[:, : self.size] * self.squares).T

    def _by_fft(self, coefficients: FloatArray) -> FloatArray:
        padded = np.zeros((len(coefficients), self.points // 2 + 1), np.complex128)
        padded.view(np.float64)[:, : self.size] = coefficients
        return np.fft.irfft(padded, self.points, norm="forward")


def along_axes(maps: Sequence[Map], array: FloatArray) -> FloatArray:
    """Apply a map from (rows, a) to (b, rows) along each axis. Each turns its axis to the front."""
    for apply in reversed(maps):
        turned = apply(np.ascontiguousarray(array).reshape(-1, array.shape[-1]))
        array = turned.reshape(-1, *array.shape[:-1])
    return np.ascontiguousarray(array)


def by_matrices(matrices: Sequence[FloatArray], array: FloatArray) -> FloatArray:
    """Multiply each axis by its matrix, (b, a)."""
    for matrix in reversed(matrices):
        array = (matrix @ array.reshape(-1, array.shape[-1]).T).reshape(-1, *array.shape[:-1])
    return array


@dataclass(frozen=True, eq=False)
class FourierGrid:
    """One period, centred on the data. `center` and `scales` are in the units of X."""

    center: FloatArray  # (d,)
    scales: FloatArray  # the length scales
    widths: FloatArray  # of the data
    periods: FloatArray
    axes: tuple[FourierAxis, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.points for axis in self.axes)

    @property
    def steps(self) -> FloatArray:
        """The spacing of the frequencies, on each axis."""
        return 2 * math.pi / self.periods

    def angles(self, X: FloatArray) -> FloatArray:
        """θ for each row, as (d, rows)."""
        angles: FloatArray = np.subtract(X.T, self.center[:, None], order="C", dtype=np.float64)
        angles *= (self.steps / self.scales)[:, None]
        return angles

    def values(self, coefficients: FloatArray) -> FloatArray:
        return along_axes([axis.values for axis in self.axes], coefficients)

    def sums(self, values: FloatArray) -> FloatArray:
        return along_axes([axis.sums for axis in self.axes], values)

    def squared_frequencies(self, numbers: Sequence[FloatArray]) -> FloatArray:
        """‖ω‖² for every combination of these mode numbers."""
        squares = [np.square(j * step) for j, step in zip(numbers, self.steps, strict=True)]
        return np.asarray(reduce(np.add.outer, squares))


Axis, Grid = FourierAxis, FourierGrid  # the names in earlier pickles
