"""A checked problem, as every method receives it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from solvers.arrays import FloatArray, Indices, RealArray, floats
from solvers.kernels.base import Kernel
from solvers.rows import LazyRows, Survey

MEMORY = 4 * 10**9


class Rows(NamedTuple):
    """Some rows of the data in float64, without those of zero weight."""

    X: FloatArray  # (rows, d)
    y: FloatArray  # (rows, k), not weighted
    root_weights: FloatArray  # (rows,): √w

    @classmethod
    def of(cls, X: RealArray, y: RealArray, weights: RealArray | None) -> "Rows":
        X, y = floats(X), floats(y)
        if weights is None:
            return cls(X, y, np.ones(len(X)))
        weights = floats(weights)
        if not weights.all():
            kept = weights > 0
            X, y, weights = X[kept], y[kept], weights[kept]
        return cls(X, y, np.sqrt(weights))


class Sizes(NamedTuple):
    """All that the memory estimates need to know of a problem."""

    n: int
    d: int
    k: int  # right-hand sides
    lams: int


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise (1/n) Σ wᵢ (f(xᵢ) − yᵢ)² + λ‖f‖², for each column of y and each λ.

    X, y and weights are finite but otherwise as given, so perhaps integers or memory-mapped, and
    with rows of zero weight. Read them through `rows`, or pass over them with `Shards`.
    If the data is `lazy`, they have its shapes but hold no values.
    """

    kernel: Kernel
    X: RealArray  # (n, d)
    y: RealArray  # (n, k)
    weights: RealArray | None  # (n,), not all zero
    log_lam: FloatArray  # (lams,), in any order
    tol: float = 1e-6
    seed: int = 0
    memory: int = MEMORY
    rank: int | None = None
    centers: FloatArray | Literal["uniform"] | None = None
    client: Any = None
    lazy: LazyRows | None = None
    at: FloatArray | None = None  # (t, d): where the fit will predict, if that is known
    shard: int = 0  # tells the rows of one of `Shards` from those of the others

    @property
    def n(self) -> int:
        return len(self.X)

    @property
    def d(self) -> int:
        return int(self.X.shape[1])

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.n, self.d, self.y.shape[1], len(self.log_lam))

    @property
    def shifts(self) -> FloatArray:
        """nλ, which is 0 where λ underflows."""
        return self.n * np.exp(self.log_lam)

    @cached_property
    def survey(self) -> Survey:
        return self.lazy.survey if self.lazy else Survey.of(self.X, self.y, self.weights, self.n)

    @property
    def mean_weight(self) -> float:
        if self.lazy:
            return self.survey.weight / self.n
        return 1.0 if self.weights is None else float(self.weights.mean(dtype=float))

    def gathered(self) -> "Problem":
        """The same problem with all its rows in memory, which they then count against."""
        if not self.lazy:
            return self
        X, y, weights = self.lazy.gather()
        memory = self.memory - self.lazy.nbytes
        return replace(self, X=X, y=y, weights=weights, memory=memory, lazy=None)

    def rows(self, which: slice | Indices = slice(None)) -> Rows:
        assert not self.lazy, "use `sample`, `gathered` or `Shards`"
        weights = None if self.weights is None else self.weights[which]
        return Rows.of(self.X[which], self.y[which], weights)

    def sample(self, size: int, rng: np.random.Generator | None = None) -> Rows:
        """`size` distinct rows of positive weight, or all that there are, in their own order.

        Without `rng`, they depend on `seed` alone.
        """
        rng = rng or np.random.default_rng(self.seed)

        def ranks(count: int) -> Indices:
            return np.sort(rng.choice(count, min(size, count), replace=False))

        if self.lazy:
            return Rows.of(*self.lazy.take(ranks(int(self.lazy.live.sum()))))
        if self.weights is None or self.weights.all():
            return self.rows(ranks(self.n))
        live = np.flatnonzero(self.weights)
        return self.rows(live[ranks(len(live))])

    def only(self, lams: Indices) -> "Problem":
        """The same problem for some of its λ."""
        return replace(self, log_lam=self.log_lam[lams])
