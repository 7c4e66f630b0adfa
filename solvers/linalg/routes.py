"""The ways to make many passes over K's entries, and the nominal time of each."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

import solvers.linalg.compiling as compiling
from solvers.arrays import FloatArray, spans
from solvers.kernels.base import TILE, Kernel, RoughTiles, Tiles
from solvers.linalg.compiled_kernel import Columns, CompiledKernel, fastest
from solvers.method import FLOP

EPS32 = float(np.finfo(np.float32).eps)
MAX_LOOPED = 48  # columns; BLAS, which first copies each tile, is quicker for more
_FRESH_BYTE = 5e-10  # nominal seconds for the system to hand over a byte of new memory
_RANGE = 1e12  # of k(x, x) either way, for products to stay clear of single precision's limits


class Single(NamedTuple):
    """K in single precision, as a constant `level` and the entries less that.

    In high dimension K is nearly constant, and rounding the constant would drown the rest.
    """

    level: float
    noise: float  # the typical rounding in an entry of W^½ K W^½
    quick: bool  # whether the entries are made in single precision too

    @classmethod
    def of(cls, kernel: Kernel, X: FloatArray, root_w: FloatArray) -> "Single":
        """Measure the level and the rounding on these rows."""
        K, rough = kernel.matrix(X, X), kernel.float32_tiles(X, X)
        if not 1 / _RANGE < (largest := K.diagonal().max()) < _RANGE:
            return cls(0.0, math.inf, False)
        level = max(float(np.median(K)), 1e-9 * largest)  # never 0: subnormal numbers are slow
        squares = np.square(EPS32 * (K - level))
        if rough is not None:
            squares += np.square(rough(slice(None), slice(None)) - K)
        w = root_w**2
        return cls(level, math.sqrt(w @ squares @ w) / len(X), rough is not None)


class Route(NamedTuple):
    kernel: Kernel  # compiled, if `compiled` and it can be
    single: Single | None  # None for double precision throughout
    keeps: bool
    compiled: bool

    @property
    def level(self) -> float:
        fuses = isinstance(self.kernel, CompiledKernel)
        return 0.0 if fuses or self.single is None else self.single.level

    def columns(self, B: FloatArray, float32: bool) -> Columns | None:
        """B laid out for the compiled loops, if the kernel is compiled."""
        return Columns(self.kernel, B, float32) if isinstance(self.kernel, CompiledKernel) else None

    def tiles(self, A: FloatArray, B: FloatArray, float32: bool) -> Tiles:
        """Like the kernel's; but if `float32`, into an `out` of that type, and less `level`."""
        if not float32:
            return self.kernel.tiles(A, B)
        if laid_out := self.columns(B, float32):
            return lambda rows, columns, out: laid_out.fill(A[rows], columns.start, out)
        rough, level = self.kernel.float32_tiles(A, B) or _in_double(self.kernel, A, B), self.level

        def fill(rows: slice, columns: slice, out: FloatArray) -> None:
            for some in spans(len(out), TILE):
                own = slice(rows.start + some.start, rows.start + some.stop)
                np.subtract(rough(own, columns), level, out=out[some])

        return fill

    def seconds(
        self, d: int, entries: float, room: float, passes: float, columns: float, square: bool
    ) -> float:
        """The time of passes that each multiply so many columns by K, and by its transpose."""
        exact = making = self.kernel.seconds(d)
        size, fuses = 8 if self.single is None else 4, isinstance(self.kernel, CompiledKernel)
        if self.single and (fuses or self.single.quick):
            making = exact / 2 if fuses else exact - FLOP * d * 0.8
        reading = (3e-10 if columns == 1 else 7.5e-10) + 2 * FLOP * (columns - 1)
        if square and self.compiled and columns <= MAX_LOOPED:
            reading = 1.7e-10 + FLOP * columns
        again = 0 if fuses and columns == 1 else reading  # what an entry costs once it is made
        kept = min(1, room / (size * entries)) if self.keeps else 0
        each = kept * (making + size * _FRESH_BYTE + passes * reading * size / 4)
        each += (1 - kept) * passes * (making + again * size / 4)
        each += 0 if self.single is None else 1.3 * (exact + 2 * again)  # for the residuals
        return entries * each + (2 * compiling.LOAD_SECONDS if self.compiled else 0)


def routes(kernel: Kernel, X: FloatArray, single: Single | None) -> list[Route]:
    """Every route that suits rows like X. `single` is None where λ is too small for it."""
    found = []
    for compiled, precision, keeps in product((False, True), (None, single), (True, False)):
        own = fastest(kernel, X.shape[1], math.inf) if compiled else kernel
        if not (precision and isinstance(own, CompiledKernel)) or own.suits_float32(X):
            found.append(Route(own, precision, keeps, compiled))
    return found


def _in_double(kernel: Kernel, A: FloatArray, B: FloatArray) -> RoughTiles:
    fill = kernel.tiles(A, B)

    def made(rows: slice, columns: slice) -> FloatArray:
        fill(rows, columns, out := np.empty((len(A[rows]), len(B[columns]))))
        return out

    return made
