"""Products with a kernel matrix that need not be stored.

Tiles that a `TileStore` has room for are made once. The others are made in each product: for one
vector and a `CompiledKernel`, by a single loop that makes each entry and uses it.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import numpy as np

import solvers.linalg.fused as fused
from solvers.arrays import FloatArray, RealArray, column_sizes, spans
from solvers.kernels.base import TILE, Kernel, Tiles
from solvers.linalg.compiled_kernel import Columns, CompiledKernel, aligned_zeros
from solvers.linalg.kept import TileStore
from solvers.linalg.routes import MAX_LOOPED, Route
from solvers.parallel.threads import each

_PANEL = 2 * TILE  # rows; a multiple of the loops' width in either precision


def product(kernel: Kernel, A: FloatArray, B: FloatArray, V: FloatArray) -> FloatArray:
    """k(A, B) · V, on threads."""
    m, k = V.shape
    values = np.zeros((len(A), k))
    if isinstance(kernel, CompiledKernel) and k == 1 and m >= TILE:
        columns = Columns(kernel, B)
        v = columns.vector(V[:, 0])

        def by_loop(rows: slice) -> None:
            count, loop = rows.stop - rows.start, columns.loop(fused.product)
            unused, points = columns.padded(np.zeros(count)), columns.points(A[rows])
            Kv, scratch = np.zeros(len(unused)), columns.zeros(2, fused.ROWS * columns.width)
            loop(points, columns.tiles, columns.gain, v, unused, Kv, np.empty((0, 0)), scratch)
            values[rows, 0] = Kv[:count]

        each(by_loop, list(spans(len(A), _PANEL)))
        return values

    fill = kernel.tiles(A, B)
    width = min(m, TILE if k < TILE else 16 * TILE)  # wide once the product dominates

    def by_tiles(rows: slice) -> None:
        scratch = np.empty((rows.stop - rows.start) * width)
        for columns in spans(m, width):
            tile = _tile(fill, rows, columns, scratch)
            values[rows] += tile @ V[columns]

    each(by_tiles, list(spans(len(A), max(TILE, TILE * TILE // width))))
    return values


class Symmetric:
    """k(X, X), by panels of its lower triangle, each entry serving its mirror too.

    A panel is a row of square tiles, padded with zeros. Vectors are held as (tiles, k, side).
    """

    def __init__(self, route: Route, X: FloatArray, float32: bool) -> None:
        self._X, self._float32, self._compiled = X, float32, route.compiled
        self._real: type = np.float32 if float32 else np.float64
        self._level = route.level if float32 else 0.0
        self._side, self._fill = side(float32), route.tiles(X, X, float32)
        self._columns = route.columns(X, float32)
        self._loop = fused.kept_product.given(REAL=self._real, WIDTH=self._side)

    def terms(self, V: FloatArray, store: TileStore, panels: Sequence[int]) -> FloatArray:
        """The part of KV that comes from these panels."""
        (n, k), side, scales = V.shape, self._side, column_sizes(V)
        tiled = aligned_zeros(self._real, math.ceil(n / side), k, side)
        for t, rows in enumerate(spans(n, side)):
            tiled[t, :, : rows.stop - rows.start] = (V[rows] / scales).T
        total, scratch = np.zeros(tiled.shape), aligned_zeros(self._real, 1, side, side)
        levels = self._level * tiled.sum(axis=2, dtype=float, keepdims=True)
        for p in panels:
            kept = store.get(p, self._float32, (p + 1) * side**2, partial(self._panel, p))
            if kept is not None:
                self._multiply(kept, p, 0, tiled, total)
            elif self._columns is not None and k == 1:
                self._make_and_multiply(self._columns, p, tiled[:, 0], total[:, 0])
            else:
                for t in range(p + 1):
                    self._make(p, t, scratch[0])
                    self._multiply(scratch, p, t, tiled, total)
            if self._level:
                total[p] += levels[: p + 1].sum(axis=0)
                total[:p] += levels[p]
        total *= scales[:, None]
        return total.transpose(0, 2, 1).reshape(-1, k)[:n]

    def _make(self, p: int, t: int, out: RealArray) -> None:
        rows, columns = (slice(i * self._side, (i + 1) * self._side) for i in (p, t))
        self._fill(rows, columns, out[: len(self._X[rows]), : len(self._X[columns])])

    def _panel(self, p: int) -> RealArray:
        tiles = aligned_zeros(self._real, p + 1, self._side, self._side)
        for t, tile in enumerate(tiles):
            self._make(p, t, tile)
        return tiles

    def _multiply(self, K: RealArray, p: int, first: int, V: RealArray, total: FloatArray) -> None:
        if self._compiled and V.shape[1] <= MAX_LOOPED:
            sums = aligned_zeros(self._real, *V.shape[1:])
            self._loop(K, V[first:], V[p], total[p], total[first:], p - first, sums)
            return
        for t, tile in enumerate(K, first):
            total[p] += V[t] @ tile.T
            if t != p:
                total[t] += V[p] @ tile

    def _make_and_multiply(self, columns: Columns, p: int, v: RealArray, total: FloatArray) -> None:
        points = columns.points(self._X[p * self._side :][: self._side], self._side)
        before, Kv = total[p].copy(), np.zeros(self._side)
        scratch = columns.zeros(2, fused.ROWS * self._side)
        loop = columns.loop(fused.product, mirror=True)
        loop(points, columns.tiles[: p + 1], columns.gain, v, v[p], Kv, total, scratch)
        total[p] = before + Kv  # the tile on the diagonal is its own mirror


def side(float32: bool) -> int:
    """The side of `Symmetric`'s tiles, which is the width of the compiled loops."""
    return 2 * TILE if float32 else TILE


class NormalProduct:
    """k(Z, X) · (W k(X, Z) V + Y), for centres Z and any chunk of rows X."""

    def __init__(self, route: Route, Z: FloatArray, float32: bool, store: TileStore) -> None:
        self._route, self._Z, self._float32, self._store = route, Z, float32, store
        self._columns = route.columns(Z, float32)

    def terms(
        self, X: FloatArray, w: FloatArray, V: FloatArray, Y: FloatArray, key: Hashable = None
    ) -> FloatArray:
        """`key` names these rows in the store."""
        m, real = len(V), np.float32 if self._float32 else np.float64
        kept = self._store.get(key, self._float32, len(X) * m, partial(self._made, X, real))
        if kept is None and self._columns is not None and V.shape[1] == 1:
            return self._make_and_multiply(self._columns, X, w, V[:, 0], Y[:, 0])
        total, V = np.zeros(V.shape), V.astype(real, copy=False)
        level = self._route.level if self._float32 else 0.0
        constant = level * V.sum(axis=0, dtype=float)
        for rows, K in self._strips(X, real, kept):
            U = (w[rows, None] * (K @ V + constant) + Y[rows]).astype(real, copy=False)
            total += K.T @ U + level * U.sum(axis=0, dtype=float)
        return total

    def _strips(
        self, X: FloatArray, real: type, kept: RealArray | None
    ) -> Iterator[tuple[slice, RealArray]]:
        m, height = len(self._Z), max(32, TILE * TILE // len(self._Z))
        if kept is not None:
            yield from ((rows, kept[rows]) for rows in spans(len(X), height))
            return
        height = max(height, min(X.shape[1], TILE))  # wide data needs taller products
        fill, scratch = self._route.tiles(X, self._Z, self._float32), np.empty(height * m, real)
        for rows in spans(len(X), height):
            yield rows, _tile(fill, rows, slice(0, m), scratch)

    def _made(self, X: FloatArray, real: type) -> RealArray:
        K: RealArray = np.empty((len(X), len(self._Z)), real)
        for rows, strip in self._strips(X, real, None):
            K[rows] = strip
        return K

    def _make_and_multiply(
        self, columns: Columns, X: FloatArray, w: FloatArray, vector: FloatArray, y: FloatArray
    ) -> FloatArray:
        v, Kv = columns.vector(vector), np.zeros((columns.count, columns.width))
        scratch = columns.zeros(columns.count, fused.ROWS * columns.width)
        loop = columns.loop(fused.normal_product)
        for rows in spans(len(X), TILE):  # few enough to sum in single precision
            sums, points = columns.zeros(*v.shape), columns.points(X[rows])
            weights, added = columns.padded(w[rows]), columns.padded(y[rows])
            loop(points, columns.tiles, columns.gain, v, weights, added, sums, scratch)
            Kv += sums
        return Kv.reshape(-1, 1)[: len(vector)]


def _tile(fill: Tiles, rows: slice, columns: slice, scratch: RealArray) -> RealArray:
    height, width = rows.stop - rows.start, columns.stop - columns.start
    tile = scratch[: height * width].reshape(height, width)
    fill(rows, columns, tile)
    return tile
