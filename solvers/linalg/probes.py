"""The points at which a method estimates the error of its own predictions.

A fit can be right at every row and wrong between them, and it is worst where the rows are few. So
a third of the probes are among the bulk of the data, and the rest are in and around its gaps. If
the points at which it will predict are known, they take half of those places.
"""

import math
from functools import lru_cache

import numpy as np

from solvers.arrays import FloatArray, Indices

PROBES = 96
BULK = 32  # the first probes; half of them are rows
MIXTURES = 4
DRAWS = 4  # of the error, for a `Witness`
_MIXING = np.random.default_rng(0).standard_normal((PROBES, MIXTURES)) / math.sqrt(
    PROBES * MIXTURES
)

_TYPICAL, _EXTREME = 128, 16  # rows of an outline: at random, and at each end of the data
_FEW_COLUMNS = 4
# Each of the widest gaps, by its rank. The very widest are probed most often.
_GAPS = np.concatenate([np.arange(count) for count in (28, 16, 8, 4, 4, 2, 2)])


def outline(X: FloatArray) -> FloatArray:
    """A few hundred rows that show the shape of X: some at random, and the outermost.

    For data that comes in chunks, stack the chunks' outlines and give that to `probe_points`.
    """
    return X[stand_ins(X)[0]]


def stand_ins(X: FloatArray) -> tuple[Indices, FloatArray]:
    """The rows of the `outline`, and the share of X that each stands for."""
    n, d = X.shape
    if n <= _TYPICAL + 2 * _EXTREME:
        return np.arange(n), np.ones(n) / n
    typical = np.random.default_rng(n).integers(n, size=_TYPICAL)
    if d > _FEW_COLUMNS:
        offsets = X - X[typical].mean(axis=0)
        columns = [np.einsum("ij,ij->i", offsets, offsets)]
    else:
        columns = list(X.T)
    ends = [_largest(sign * column, typical) for column in columns for sign in (1, -1)]
    shares = np.bincount(typical, minlength=n) / _TYPICAL
    shares[np.concatenate(ends)] = 1 / n
    chosen = np.flatnonzero(shares)
    return chosen, shares[chosen]


def _largest(values: FloatArray, typical: Indices) -> Indices:
    """Where the largest values are. Most are first ruled out by the largest of a sample."""
    above = np.flatnonzero(values >= values[typical].max())
    if len(above) < _EXTREME:
        above = np.arange(len(values))
    return above[np.argpartition(values[above], -_EXTREME)[-_EXTREME:]]


def probe_points(X: FloatArray, at: FloatArray | None, draw: int = 0) -> FloatArray:
    """`PROBES` points inside the box that holds X, or from `at`. Each `draw` gives other ones."""
    rows = outline(X)
    (first, second), steps, sideways = _draws(len(X), X.shape[1], draw)
    outer, inner, widths = _gaps(rows)
    gaps = _GAPS % len(widths)
    start, end = np.vstack([X[first], rows[outer[gaps]]]), np.vstack([X[second], rows[inner[gaps]]])
    points = start + steps * (end - start)
    points[BULK:] += sideways * widths[gaps, None]
    points = inside(points, rows)
    if at is not None:
        at = outline(at)
        farthest = np.argsort(-np.square(at - rows.mean(axis=0)).sum(axis=1))
        places = np.linspace(0, 1, (PROBES - BULK) // 2, endpoint=False) ** 1.5
        points[BULK + 1 :: 2] = at[farthest[(places * len(at)).astype(int)]]
    return points


def inside(points: FloatArray, rows: FloatArray) -> FloatArray:
    """The points, moved into the rows' box; and onto their sphere, if they lie on one."""
    points, squares = np.clip(points, rows.min(axis=0), rows.max(axis=0)), np.vecdot(rows, rows)
    if np.ptp(squares) < 1e-9 * squares[0]:
        points[~points.any(axis=1)] = rows[0]
        points *= np.sqrt(squares[0] / np.vecdot(points, points))[:, None]
    return points


@lru_cache(maxsize=16)
def random_columns(n: int) -> FloatArray:
    """`DRAWS` standard normal columns, the same at every call."""
    return np.random.default_rng(n).standard_normal((DRAWS, n)).T


def summing_draws(x: FloatArray) -> FloatArray:
    """What a unit of rounding in each term adds to sums with the coefficients x, (n, k, lams)."""
    sizes = np.sqrt(np.einsum("ikl,ikl->il", x, x))
    return np.asarray(random_columns(len(x))[::-1, :, None] * sizes[:, None])


def around(rows: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
    """Points between neighbouring rows, and points that take each column from another row."""
    outer, inner, widths = _gaps(rows)
    gaps, d = np.arange(count) % len(rows), rows.shape[1]
    start, end = rows[outer[gaps]], rows[inner[gaps]]
    points: FloatArray = start + rng.random((count, 1)) * (end - start)
    if d > 1:
        points[::2] += rng.standard_normal(points[::2].shape) * widths[gaps[::2], None] / d
        points[::3] = rows[rng.integers(len(rows), size=points[::3].shape), np.arange(d)]
    return points


def _gaps(rows: FloatArray) -> tuple[Indices, Indices, FloatArray]:
    """The two ends and the width of each gap, widest first.

    Each row is joined to the nearest of those closer to the middle. The long edges of that tree
    lead to outliers and across to other clusters; on a line they are the gaps between neighbours.
    """
    offsets = rows - np.sort(rows, axis=0)[len(rows) // 2]
    squares = np.einsum("ij,ij->i", offsets, offsets)
    order = squares.argsort()
    offsets, squares = offsets[order], squares[order]
    distances = np.where(np.tri(len(rows), k=-1, dtype=bool), offsets @ (-2 * offsets.T), np.inf)
    distances += squares
    nearest = distances.argmin(axis=1)
    widths = np.linalg.norm(offsets - offsets[nearest], axis=1)
    widest = np.argsort(-widths)
    return order[widest], order[nearest[widest]], widths[widest]


@lru_cache(maxsize=256)
def _draws(n: int, d: int, draw: int) -> tuple[Indices, FloatArray, FloatArray]:
    """Pairs of rows for the bulk; each probe's step along its line, and aside from it."""
    rng = np.random.default_rng([n, draw])
    # A kernel may reach only a little way into a gap, so steps are of many sizes, from each end.
    into = 0.5 * 0.02 ** (rng.random(len(_GAPS)) ** 2)
    across = np.where(rng.random(len(_GAPS)) < 0.5, into, 1 - into)
    steps = np.concatenate([np.zeros(BULK // 2), rng.uniform(-0.25, 1.25, BULK // 2), across])
    sideways = rng.standard_normal((len(_GAPS), d)) * into[:, None] * math.sqrt(d - 1) / d
    return rng.integers(n, size=(2, BULK)), steps[:, None], sideways


def mixtures(at_probes: FloatArray) -> FloatArray:
    """A few columns whose sum of squares, after any linear map, estimates the probes' mean."""
    return at_probes.T @ _MIXING


def column_scales(mean_squares: FloatArray) -> FloatArray:
    """What to divide each column of y by, so that all count alike in the error."""
    return np.where(mean_squares > 0, np.sqrt(mean_squares), 1.0)


def norms(values: FloatArray, row_scales: FloatArray | None = None) -> FloatArray:
    """For (rows, k, lams), the Frobenius norm at each λ, of rows multiplied by their scales."""
    squares = np.einsum("ikl,ikl->il", values, values)
    total: FloatArray = squares.sum(axis=0) if row_scales is None else row_scales**2 @ squares
    return np.sqrt(total)


def size(at_probes: FloatArray) -> FloatArray:
    """The size of the predictions, (probes, k, lams), at each λ."""
    everywhere, at_rows = (
        norms(values) / math.sqrt(len(values)) for values in (at_probes, at_probes[: BULK // 2])
    )
    # A fit that swings widely in a gap must not make its errors elsewhere look small.
    return np.maximum(np.clip(2 * at_rows, everywhere / 10, everywhere), 1e-300)


def relative(error: FloatArray, at_probes: FloatArray) -> FloatArray:
    """An error over the `size` of the predictions. It is infinite where either is NaN."""
    ratio = error / size(at_probes)
    return np.where(np.isnan(ratio), np.inf, ratio)
