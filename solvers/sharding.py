"""Passes over the rows, a shard at a time: here, or on the workers of a cluster."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from solvers.arrays import spans
from solvers.parallel.spreading import Scattered, Workers
from solvers.problem import Problem
from solvers.rows import Block

Result = TypeVar("Result")

_MIN_ROWS, _SHARD_BYTES = 256, 2**26


class Shards:
    """One problem's rows. A cluster is sent them once, however many passes follow."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._shared: dict[int, Scattered] = {}
        if problem.client is not None and problem.lazy is None:
            self._workers = Workers(problem.client)
            threads = len(self._workers.slots())
            rounds = math.ceil((problem.X.nbytes + problem.y.nbytes) / (threads * _SHARD_BYTES))
            size = max(_MIN_ROWS, math.ceil(problem.n / (threads * rounds)))
            self._shards = [Scattered(_shard(problem, rows)) for rows in spans(problem.n, size)]

    def map(self, function: Callable[..., Result], *shared: object) -> Iterator[Result]:
        """`function(shard, *shared)` for each shard in order. A result may be read-only.

        A shard is a `Problem` in memory. Its n is its own, and all its weights may be zero.
        """
        problem = self.problem
        if problem.lazy is not None:
            empty = np.empty((0, 0))
            bare = _shard(replace(problem, X=empty, y=empty, weights=None, lazy=None), slice(0))
            return problem.lazy.map(_on_block, bare, function, *shared)
        if problem.client is None:
            return iter([function(problem, *shared)])
        # What the last pass shared is still on the workers.
        scattered = [self._shared.get(id(value)) or Scattered(value) for value in shared]
        self._shared = {id(one.value): one for one in scattered}
        return self._workers.run(function, [(shard, *scattered) for shard in self._shards])


def _shard(problem: Problem, rows: slice) -> Problem:
    weights = None if problem.weights is None else problem.weights[rows]
    X, y = problem.X[rows], problem.y[rows]
    bare = replace(problem, centers=None, client=None, at=None)
    return replace(bare, X=X, y=y, weights=weights, shard=rows.start or 0)


def _on_block(
    block: Block, number: int, bare: Problem, function: Callable[..., Result], *shared: object
) -> Result:
    return function(
        replace(bare, X=block.X, y=block.y, weights=block.weights, shard=number), *shared
    )
