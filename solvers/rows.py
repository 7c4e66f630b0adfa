"""Reading the data: a summary in one pass, and Dask or Zarr arrays a block of rows at a time.

Neither library is imported. A Dask array answers NumPy's functions with more Dask arrays, and any
other array that has `chunks` is read by slicing.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from solvers.arrays import FloatArray, Indices, RealArray, floats, real_array, spans
from solvers.parallel.spreading import Computed, Scattered, Workers

Result = TypeVar("Result")

_BLOCK_VALUES, _MIN_BLOCKS = 2**22, 16  # small chunks are read together, up to these
_SAMPLE = 512  # rows that a survey keeps
_FEW_COLUMNS = 8
_VALUES_AT_ONCE = 2**16


class Survey(NamedTuple):
    """What one pass shows of the rows of positive weight."""

    low: FloatArray  # (d,): with `high`, the box that holds them
    high: FloatArray
    weight: float  # Σ w
    weight_squares: float  # Σ w²
    y_squares: FloatArray  # (k,): Σ w·y²
    sample: FloatArray  # some hundreds of rows of X

    @classmethod
    def of(cls, X: RealArray, y: RealArray, weights: RealArray | None, n: int) -> "Survey":
        """For some of the n rows of a problem, which take their share of the sample."""
        d, k = X.shape[1], y.shape[1]
        none = np.full(d, np.inf)
        survey = cls(none, -none, 0.0, 0.0, np.zeros(k), np.empty((0, d)))
        for rows in spans(len(X), max(256, _VALUES_AT_ONCE // (d + k))):
            points, values = X[rows], floats(y[rows])
            w = np.ones(len(points)) if weights is None else floats(weights[rows])
            due = math.ceil(_SAMPLE * rows.stop / n) - len(survey.sample)
            if weights is not None and not w.all():
                points, values, w = points[w > 0], values[w > 0], w[w > 0]
            if len(w):
                columns = points.T.copy() if d <= _FEW_COLUMNS else points.T  # quicker to reduce
                box = floats(columns.min(axis=1)), floats(columns.max(axis=1))
                count = min(max(due, 0), len(w))
                sample = floats(points[np.arange(count) * len(w) // max(count, 1)])
                squares = w @ np.square(values)
                survey = survey.merge(cls(*box, w.sum(), float(w @ w), squares, sample))
        return survey

    def merge(self, other: "Survey") -> "Survey":
        return Survey(
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.weight + other.weight,
            self.weight_squares + other.weight_squares,
            self.y_squares + other.y_squares,
            np.vstack([self.sample, other.sample]) if len(other.sample) else self.sample,
        )

    @property
    def y_size(self) -> FloatArray:
        """The weighted root mean square of each column of y."""
        return np.sqrt(self.y_squares / self.weight)


def lazy(values: Any) -> Any:
    """The Dask or Zarr array that `values` is or wraps. None for anything else."""
    if getattr(values, "chunks", None) is None or not hasattr(values, "dtype"):
        return None
    return values.data if hasattr(values, "dims") else values  # xarray


class Block(NamedTuple):
    """Some consecutive rows, in memory."""

    X: RealArray
    y: RealArray
    weights: RealArray | None


class _Slice(NamedTuple):
    """Rows of a stored array, to be read wherever they are needed."""

    array: Any
    rows: slice


class LazyRows:
    """X, (n, d) or (n,); y, (n, k) or (n,); and weights, (n,) or None. At least one is lazy.

    Making it takes one pass, which checks every value. With a client, the workers do the reading.
    """

    def __init__(self, X: Any, y: Any, weights: Any, client: Any) -> None:
        self._arrays = [X, y] if weights is None else [X, y, weights]
        self._widths = [int(np.prod(array.shape[1:])) for array in self._arrays]
        self._client = client
        self.n, (self.d, self.k) = int(X.shape[0]), self._widths[:2]
        self.nbytes = 8 * self.n * sum(self._widths)
        self._joined = None
        if dask := [array for array in self._arrays if hasattr(array, "__dask_graph__")]:
            # As one array, a y that is made from X shares the work of making X.
            parts: list[Any] = [np.asarray(array, like=dask[0]) for array in self._arrays]
            # A column to a row, since work on a few long columns is quicker that way round.
            parts = [part[None] if part.ndim == 1 else part.T for part in parts]
            chunks: Any = {0: -1, 1: dask[0].chunks[0]}
            joined: Any = np.concatenate([part.rechunk(chunks) for part in parts])
            self._joined = joined.rechunk(chunks)
            edges = np.cumsum(dask[0].chunks[0])
        else:
            height = next(array for array in self._arrays if lazy(array) is not None).chunks[0]
            edges = np.append(np.arange(height, self.n, height), self.n)
        least = min(_BLOCK_VALUES // sum(self._widths), self.n // _MIN_BLOCKS)
        self._edges = _merged(edges, max(least, 1))
        self._taken: dict[bytes, Block] = {}

        found = list(self.map(_examine, self.n))
        self.survey: Survey = reduce(Survey.merge, (survey for survey, _, _, _ in found))
        self.live = np.array([live for _, live, _, _ in found])  # rows of positive weight, by block
        self.largest_y: FloatArray = np.max([y for _, _, y, _ in found], axis=0)
        self.largest_weight: float = max(weight for _, _, _, weight in found)

    def map(self, function: Callable[..., Result], *shared: object) -> Iterator[Result]:
        """`function(block, its number, *shared)` for each block, in order."""
        return self._run(function, {i: i for i in range(len(self._edges) - 1)}, *shared)

    def take(self, ranks: Indices) -> Block:
        """The rows at these rising ranks among those of positive weight. No other block is read."""
        if (key := ranks.tobytes()) not in self._taken:
            starts = np.cumsum(self.live) - self.live
            parts = np.split(ranks, np.searchsorted(ranks, starts[1:]))
            within = {i: part - starts[i] for i, part in enumerate(parts) if len(part)}
            X, y, weights = zip(*self._run(_take, within), strict=True)
            joined = None if weights[0] is None else np.concatenate(weights)
            self._taken[key] = Block(np.vstack(X), np.vstack(y), joined)
        return self._taken[key]

    def gather(self) -> Block:
        """All the rows."""
        whole = np.empty((self.n, self.d)), np.empty((self.n, self.k)), np.empty(self.n)
        for (start, stop), block in zip(pairwise(self._edges), self.map(_same), strict=True):
            for target, part in zip(whole, block, strict=True):
                if part is not None:
                    target[start:stop] = part
        return Block(*whole[:2], whole[2] if len(self._arrays) == 3 else None)

    def _run(
        self, function: Callable[..., Result], by_block: Mapping[int, object], *shared: object
    ) -> Iterator[Result]:
        """`function(block i, by_block[i], *shared)` for each i in `by_block`."""
        calls = [(self._source(i), self._widths, function, own) for i, own in by_block.items()]
        if self._client is None:
            return (read_block(*call, *shared) for call in calls)
        scattered = [Scattered(value) for value in shared]
        return Workers(self._client).run(read_block, [(*call, *scattered) for call in calls])

    def _source(self, i: int) -> Computed | list[_Slice | RealArray]:
        rows = slice(int(self._edges[i]), int(self._edges[i + 1]))
        if self._joined is not None:
            return Computed(self._joined, (slice(None), rows))
        return [
            array[rows] if lazy(array) is None else _Slice(array, rows) for array in self._arrays
        ]


def read_block(
    source: Any, widths: list[int], function: Callable[..., Result], *arguments: object
) -> Result:
    if isinstance(source, list):
        parts = [part.array[part.rows] if isinstance(part, _Slice) else part for part in source]
    else:
        joined = source.array[source.index].compute() if isinstance(source, Computed) else source
        parts = np.split(joined.T, np.cumsum(widths)[:-1], axis=1)
    X, y, *weights = (part.reshape(len(part), -1) for part in parts)
    return function(Block(X, y, weights[0][:, 0] if weights else None), *arguments)


def _merged(ends: Indices, least: int) -> Indices:
    """The edges of blocks of whole chunks, each but the last of at least so many rows."""
    edges = [0]
    for end in ends:
        if end - edges[-1] >= least or edges[-1] < end == ends[-1]:
            edges.append(int(end))
    return np.array(edges)


def _examine(block: Block, number: int, n: int) -> tuple[Survey, int, FloatArray, float]:
    X, y, weights = real_array("X", block.X), real_array("y", block.y), block.weights
    live, largest = len(X), 1.0
    if weights is not None:
        if (weights := real_array("weights", weights)).min() < 0:
            raise ValueError(f"weights must not be negative, but one is {weights.min():g}.")
        live, largest = int(np.count_nonzero(weights)), float(weights.max())
    sizes = np.maximum(floats(y.max(axis=0)), -floats(y.min(axis=0)))
    with np.errstate(over="ignore"):  # the caller refuses such sizes
        return Survey.of(X, y, weights, n), live, sizes, largest


def _take(block: Block, ranks: Indices) -> Block:
    X, y, weights = block
    rows = ranks if weights is None else np.flatnonzero(weights)[ranks]
    return Block(X[rows], y[rows], None if weights is None else weights[rows])


def _same(block: Block, number: int) -> Block:
    return block
