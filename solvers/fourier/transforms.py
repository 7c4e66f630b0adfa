"""The non-uniform FFTs: from the rows to the grid, and from the modes to any points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solvers.arrays import EPS, FloatArray, spans
from solvers.fourier.grid import FourierGrid
from solvers.parallel.threads import each, share
from solvers.problem import Problem
from solvers.sharding import Shards

ComplexArray = NDArray[np.complex128]

_CACHE = 2**22  # bytes of a grid that the rows may reach in any order, so need no sorting
_MIN_ROWS, _MAX_ROWS = 2**14, 2**20


def finest(grid: FourierGrid) -> float:
    """The least error that finufft accepts: a rounded angle shifts the highest mode this much."""
    return EPS * max(100, *grid.shape)


def upsampling(grid: FourierGrid, n: int, precision: float) -> float:
    """How much finer finufft's own grid is. A coarser one costs more for each row."""
    loose = precision >= max(3e-8, 1e3 * finest(grid))
    return 1.25 if loose and n < 2 * math.prod(grid.shape) else 2.0


def thread_bytes(grid: FourierGrid, k: int, finer: float, rows: int = _MIN_ROWS) -> float:
    """What each thread of a pass holds. finufft keeps its grid, and a copy of up to as much."""
    d = len(grid.axes)
    grids = 2 * (1.05 * finer) ** d + k // 2 + 2
    return 16 * math.prod(grid.shape) * grids + 8 * rows * (4 * d + 3 * k + 10)


def measures(
    shards: Shards, grid: FourierGrid, scales: FloatArray, precision: float, finer: float
) -> FloatArray:
    """w, and w·y/scale for each column of y, as signed masses on the grid: (1 + k, *grid.shape).

    Against a function of up to twice the grid's modes, they have the same sums as the rows.
    """
    spectra = reduce(np.add, shards.map(fourier_pass, grid, scales, precision, finer))
    where = np.ix_(*(np.arange(-2 * axis.modes, 2 * axis.modes + 1) for axis in grid.axes))
    masses = np.empty((2 * len(spectra), *grid.shape))
    for i, spectrum in enumerate(spectra):
        padded = np.zeros(grid.shape, np.complex128)
        padded[where] = spectrum
        pair = np.fft.ifftn(padded, out=padded)
        masses[2 * i], masses[2 * i + 1] = pair.real, pair.imag
    return masses[: 1 + len(scales)]


def fourier_pass(
    problem: Problem, grid: FourierGrid, scales: FloatArray, precision: float, finer: float
) -> ComplexArray:
    """The spectra of w and of each w·y/scale. Two real columns ride in each complex transform."""
    k = len(scales)

    def add(chunks: Sequence[slice]) -> ComplexArray:
        plan = forward_plan(grid, precision, finer)
        spectra = np.zeros((k // 2 + 1, *(4 * axis.modes + 1 for axis in grid.axes)), np.complex128)
        for chunk in chunks:
            X, y, root_w = problem.X[chunk], problem.y[chunk], None  # views, without weights
            if problem.weights is not None:
                X, y, root_w = problem.rows(chunk)
            if not len(X):
                continue
            plan.setpts(*grid.angles(X))
            pair = np.empty((len(X), 2))
            for i, spectrum in enumerate(spectra):
                for part, j in zip(pair.T, (2 * i - 1, 2 * i), strict=True):
                    if 0 <= j < k:
                        np.divide(y[:, j], scales[j], out=part)
                    else:
                        part[:] = j < 0
                    if root_w is not None:
                        part *= np.square(root_w)
                spectrum += plan.execute(pair.view(np.complex128)[:, 0])
        return spectra

    roomy = 4 * thread_bytes(grid, k, finer, _MAX_ROWS) < problem.memory
    rows = _MAX_ROWS if roomy else max(_MIN_ROWS, min(math.prod(grid.shape) // k, _MAX_ROWS))
    chunks = list(spans(problem.n, math.ceil(problem.n / math.ceil(problem.n / rows))))
    threads = int(problem.memory // (2 * thread_bytes(grid, k, finer, rows)))
    return reduce(np.add, share(add, chunks, threads))


def forward_plan(grid: FourierGrid, precision: float, finer: float) -> Any:
    import finufft

    shape = tuple(4 * axis.modes + 1 for axis in grid.axes)
    sort = 16 * math.prod(shape) * finer ** len(shape) > _CACHE
    options: dict[str, Any] = {"nthreads": 1, "upsampfac": finer, "spread_sort": int(sort)}
    return finufft.Plan(1, shape, eps=precision, isign=-1, **options)


def modes_of(coefficients: FloatArray) -> ComplexArray:
    """The same function's coefficients of exp(i⟨j, θ⟩), for j from −m to m on each axis."""
    modes = coefficients.astype(np.complex128)
    for _ in range(modes.ndim):
        even, odd = modes[::2], 1j * modes[1::2]
        modes = np.moveaxis(np.concatenate([(even - odd)[:0:-1], even + odd]), 0, -1)
    return modes


@dataclass(frozen=True, eq=False)
class Waves:
    """The fit. It has died away at the edge of its period, and is 0 beyond."""

    grid: FourierGrid
    modes: ComplexArray  # (k, lams, ...)
    precision: float

    def __call__(self, T: FloatArray) -> FloatArray:
        import finufft

        k, lams, *shape = self.modes.shape
        angles = self.grid.angles(T)
        inside = (np.abs(angles) <= math.pi).all(axis=0)
        angles = np.ascontiguousarray(np.where(inside, angles, 0))
        values = np.empty((len(T), k * lams))

        def fill(columns: slice) -> None:
            plan = finufft.Plan(
                2, tuple(shape), eps=self.precision, isign=1, nthreads=1, upsampfac=2.0
            )
            plan.setpts(*angles)
            for j in range(columns.start, columns.stop):
                values[:, j] = plan.execute(self.modes[divmod(j, lams)]).real * inside

        each(fill, list(spans(k * lams, 16)))
        return values.reshape(len(T), k, lams)
