"""A Gaussian or Matérn kernel by compiled loops, for a task large enough to repay loading them."""

import math
from dataclasses import dataclass

import numpy as np

import solvers.linalg.compiling as compiling
import solvers.linalg.fused as fused
from solvers.arrays import FloatArray, RealArray
from solvers.kernels.base import Kernel, Tiles
from solvers.kernels.gaussian import Gaussian
from solvers.kernels.matern import CLOSED_FORMS, Matern
from solvers.linalg.compiling import Loop

MAX_COLUMNS = 24  # beyond this, a matrix product makes the distances sooner
_FLOAT32_REACH = 100.0  # in length scales; further out, single precision blurs the points


def fastest(kernel: Kernel, d: int, entries: float) -> Kernel:
    """The kernel, compiled if this many entries repay that. It depends on no timing or state."""
    known = type(kernel) is Gaussian or (type(kernel) is Matern and kernel.nu in CLOSED_FORMS)
    if not (known and isinstance(kernel, Gaussian | Matern) and d <= MAX_COLUMNS):
        return kernel
    compiled = CompiledKernel(kernel)
    saved = entries * (kernel.seconds(d) - compiled.seconds(d))
    return compiled if saved > 2 * compiling.LOAD_SECONDS else kernel


def aligned_zeros(real: type, *shape: int) -> RealArray:
    """An array that starts on a cache line, since a load across two takes twice as long."""
    size = math.prod(shape)
    spare: RealArray = np.zeros(size + 16, real)
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start : start + size].reshape(shape)


@dataclass(frozen=True)
class CompiledKernel(Kernel):
    """It lives only as long as a solve or a prediction: a fit holds the kernel that it wraps."""

    kernel: Gaussian | Matern

    def tiles(self, A: FloatArray, B: FloatArray) -> Tiles:
        whole = Columns(self, B)

        def fill(rows: slice, columns: slice, out: FloatArray) -> None:
            start = columns.start or 0
            if start % whole.width:
                return Columns(self, B[columns]).fill(A[rows], 0, out)
            return whole.fill(A[rows], start, out)

        return fill

    def diagonal(self, X: FloatArray) -> FloatArray:
        return np.ones(len(X))

    def seconds(self, d: int) -> float:
        return (4e-10 if isinstance(self.kernel, Gaussian) else 7e-10) + 4e-11 * d

    @property
    def user_code(self) -> None:
        return None

    def suits_float32(self, X: FloatArray) -> bool:
        spread = np.ptp(X, axis=0) / self.kernel.length_scales(X.shape[1])
        return bool(spread.max() < 2 * _FLOAT32_REACH)


class Columns:
    """The points of K's columns, laid out for the loops in `fused`."""

    def __init__(self, compiled: CompiledKernel, B: FloatArray, float32: bool = False) -> None:
        kernel, d = compiled.kernel, B.shape[1]
        gains = (1 / kernel.length_scales(d)) ** 2 / math.log(2)
        if isinstance(kernel, Matern):
            factor, gains = CLOSED_FORMS[kernel.nu], gains * (2 * kernel.nu / math.log(2))
        else:
            factor, gains = (), gains / 2
        self._constants = fused.constants(d, factor, float32)
        self.real, self.width = self._constants["REAL"], self._constants["WIDTH"]
        # Single precision needs points near the origin. Double leaves them exactly as they are.
        self._frame = (B.mean(axis=0), np.sqrt(gains)) if float32 else None
        gains = np.ones(1) if float32 else gains if np.ptp(gains) else gains[:1]
        self.gain = tuple(map(self.real, gains))
        self.count = math.ceil(len(B) / self.width)
        by_tile = self.points(B, self.width).reshape(self.count, self.width, d)
        self.tiles = self.zeros(self.count, d * self.width)
        self.tiles.reshape(self.count, d, self.width)[...] = by_tile.transpose(0, 2, 1)

    def loop(self, loop: Loop, mirror: bool = False) -> Loop:
        return loop.given(**self._constants, MIRROR=mirror)

    def points(self, A: FloatArray, multiple: int = fused.ROWS) -> RealArray:
        """The rows of A end to end, with rows of zeros up to a multiple."""
        if self._frame is not None:
            A = (A - self._frame[0]) * self._frame[1]
        return self.padded(A, multiple).ravel()

    def padded(self, values: FloatArray, multiple: int = fused.ROWS) -> RealArray:
        padded = self.zeros(math.ceil(len(values) / multiple) * multiple, *values.shape[1:])
        padded[: len(values)] = values
        return padded

    def vector(self, v: FloatArray) -> RealArray:
        """A value for each column, with a row for each tile."""
        return self.padded(v, self.width).reshape(self.count, self.width)

    def zeros(self, *shape: int) -> RealArray:
        return aligned_zeros(self.real, *shape)

    def fill(self, A: FloatArray, start: int, out: RealArray) -> None:
        """Write k(A, the columns from `start`) to `out`. `start` is a multiple of `width`."""
        tiles = self.tiles[start // self.width :][: math.ceil(out.shape[1] / self.width)]
        K = out if out.flags.c_contiguous else np.empty(out.shape, self.real)
        self.loop(fused.fill)(self.points(A), tiles, self.gain, K, self.zeros(2 * self.width))
        if K is not out:
            out[...] = K
