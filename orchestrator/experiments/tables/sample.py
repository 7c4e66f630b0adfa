"""Drawing a table's rows: a replicate's test and training sets, and the pools of a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from orchestrator.errors import InputError
from orchestrator.experiments.tables.domains import Domains
from orchestrator.experiments.tables.encoding import Encoder, scaling
from orchestrator.parts.data import Data
from orchestrator.simulation.pooling import pool_size
from orchestrator.streams import stream
from solvers.arrays import FloatArray, Indices
from solvers.theory.pool import Pool
from solvers.weighting.weights import MIN_ROWS, disjoint_features

_LARGEST_WHOLE = 2000


@dataclass(frozen=True, eq=False)
class TableSample:
    """A cell's data, in the table's own units.

    X, y                the n labelled target rows
    X_source, y_source  the source rows
    X_target            unlabelled target rows: all that are outside the test set
    X_test, y_test      the test set
    """

    features: tuple[str, ...]
    X: FloatArray
    y: FloatArray
    X_source: FloatArray
    y_source: FloatArray
    X_target: FloatArray
    X_test: FloatArray
    y_test: FloatArray

    def encoded(self, encoder: Encoder, domains: Domains) -> "TableSample":
        return replace(
            self,
            features=encoder.names(domains),
            X=encoder(self.X),
            X_source=encoder(self.X_source),
            X_target=encoder(self.X_target),
            X_test=encoder(self.X_test),
        )

    def data(self) -> Data:
        """What an estimator may see."""
        source = Data(self.X_source, self.y_source, unlabelled=lambda: self.X_target)
        return replace(source, X=self.X, y=self.y, source=source if len(source.X) else None)


@dataclass(frozen=True, eq=False)
class Population:
    """The rows that a study can draw from, the same for every seed.

    Rows with one label in `groups` count as copies of one another. Labels come from features
    alone, so that no response has a say in which rows are drawn.
    """

    domains: Domains
    source: Indices
    target: Indices
    groups: Indices
    n_test: int

    @property
    def rows_dropped(self) -> int:
        withheld = len(self.groups) - len(self.source) - len(self.target)
        return self.domains.rows_dropped + withheld

    @property
    def largest_n(self) -> int:
        """The test set may end inside a group of copies, whose other rows then go unused."""
        unused = int(np.bincount(self.groups[self.target]).max()) - 1
        return max(len(self.target) - self.n_test - unused, 0)

    def check_sizes(self, n: int, n_source: int | None, has_source: bool) -> None:
        if n > self.largest_n:
            raise InputError(
                f"n is {n}, but the target's {len(self.target)} rows leave {self.largest_n} beside "
                "the test set. Lower n or test_fraction."
            )
        if not has_source and n_source is not None:
            raise InputError(
                f"n_source is {n_source}, but one table with no split has no source. Give split, "
                "or source and target, or leave n_source out."
            )
        if has_source and max(n_source or 0, MIN_ROWS) > len(self.source):
            left = self.rows_dropped - self.domains.rows_dropped
            copies = f", without {left} that repeat a target row (see duplicates)" if left else ""
            need = f"n_source is {n_source}" if n_source else f"table needs {MIN_ROWS} source rows"
            raise InputError(f"{need}, but the source has {len(self.source)} rows{copies}.")

    def check_overlap(self) -> None:
        """Refuse to weight the source's rows where there is nothing to learn the weights from."""
        if self.largest_n < MIN_ROWS:
            raise InputError(
                f"importance_weighted needs {MIN_ROWS} target rows beside the test set. "
                "Lower test_fraction."
            )
        columns = zip(self.domains.features, self.domains.levels, self.domains.X.T, strict=True)
        if apart := [name for name, levels, values in columns if self._is_apart(values, levels)]:
            raise InputError(
                f"The source and the target do not overlap in {', '.join(apart)}, so "
                "importance_weighted has no weights to find. Leave that column out."
            )

    def _is_apart(self, values: FloatArray, levels: Sequence[str]) -> bool:
        """Whether one feature's values, without the missing ones, share no level or no range."""
        source, target = (v[~np.isnan(v), None] for v in (values[self.source], values[self.target]))
        if not (source.size and target.size):
            return False
        if levels:
            return not np.isin(source, target).any()
        return bool(disjoint_features(source, target))

    def sample(self, n: int, n_source: int | None, seed: int) -> TableSample:
        """A larger n or n_source adds rows to a smaller one, and changes nothing else."""
        labels, group_of = np.unique(self.groups[self.target], return_inverse=True)
        rank = stream(seed, "table", "test").permutation(len(labels))[group_of]
        in_test = np.argsort(rank, kind="stable")[: self.n_test]
        test = self.target[in_test]
        others = stream(seed, "table", "target").permutation(self.target[rank > rank[in_test[-1]]])
        source = stream(seed, "table", "source").permutation(self.source)[:n_source]

        X, y = self.domains.X, self.domains.y
        return TableSample(
            features=self.domains.features,
            X=X[others[:n]],
            y=y[others[:n]],
            X_source=X[source],
            y_source=y[source],
            X_target=X[others],
            X_test=X[test],
            y_test=y[test],
        )


@lru_cache(maxsize=4)
def population_of(domains: Domains, test_fraction: float, duplicates: str) -> Population:
    groups = group_labels(domains.X, duplicates)
    if groups.max() + 1 < len(groups) / 2:
        raise InputError(
            f"The {len(groups)} rows have only {groups.max() + 1} distinct sets of features. If "
            "such rows are separate observations, set duplicates: independent. If they are "
            "copies, delete them."
        )
    target = np.flatnonzero(domains.is_target)
    source = np.flatnonzero(~np.isin(groups, groups[target]))
    return Population(domains, source, target, groups, max(1, round(test_fraction * len(target))))


def group_labels(X: FloatArray, duplicates: str) -> Indices:
    """0, 1, 2... in order of first appearance, so the order of the columns does not matter."""
    if duplicates == "independent":
        return np.arange(len(X))
    copies = pd.DataFrame(X).groupby(list(range(X.shape[1])), sort=False, dropna=False)
    return np.asarray(copies.ngroup())


@dataclass(frozen=True, eq=False)
class TablePools:
    """Pools that predict the test error, as a mean over all splits.

    The fit is to `n` of the target's rows and `n_source` of the source's. Either may be 0.
    """

    rows: Population
    n: int
    n_source: int
    standardize: bool

    @cached_property
    def groups(self) -> int:
        return len(np.unique(self.rows.groups[self.rows.target]))

    @property
    def available(self) -> tuple[int, int]:
        """The target's groups and the source's rows that the fit draws from."""
        return self.groups if self.n else 0, len(self.rows.source) if self.n_source else 0

    @cached_property
    def sizes(self) -> tuple[int, int, int]:
        """A pool's groups of copies from the target, its source rows, and its further tests."""
        target, source = self.available
        if target + source > _LARGEST_WHOLE:
            each = pool_size(self.n + self.n_source) / (self.n + self.n_source)
            target, source = min(target, int(each * self.n)), min(source, int(each * self.n_source))
        return target, source, min(self.groups - target, _LARGEST_WHOLE)

    @property
    def is_whole(self) -> bool:
        """Whether one pool holds the whole table."""
        target, source, tests = self.sizes
        return (target, source) == self.available and target + tests == self.groups

    @property
    def fitted(self) -> tuple[int, int]:
        """The rows of a pool that may be fitted, and those that are only tests."""
        return sum(self.sizes[:2]), self.sizes[2]

    def draw(self, index: int) -> Pool:
        rows, domains, rng = self.rows, self.rows.domains, stream(index, "table", "pool")
        # Copies are held out together, so one stands for all, with their chance and their weight.
        shuffled = rng.permutation(rows.target)
        _, first, copies = np.unique(rows.groups[shuffled], return_index=True, return_counts=True)
        taken = rng.permutation(len(first))[: self.sizes[0] + self.sizes[2]]
        target, copies = shuffled[first[taken]], copies[taken]
        source = rng.permutation(rows.source)[: self.sizes[1]]
        share = np.zeros(len(target))
        share[: self.sizes[0]] = self.n / max(copies[: self.sizes[0]].sum(), 1)
        share_of_source = self.n_source / max(len(source), 1)
        chances = np.append(1 - (1 - share) ** copies, np.full(len(source), share_of_source))
        counts = np.append(share * copies, chances[len(target) :])
        weights = counts / np.where(chances > 0, chances, 1) * chances.sum() / counts.sum()

        both = np.append(target, source)
        typical = rng.random(len(both)) * counts.max() < counts  # in the fit's own proportions
        encoder = Encoder.learn(domains, domains.X[both[typical]])
        X, y = encoder(domains.X[both]), domains.y[both]
        if self.standardize:
            X, y = scaling(X[typical], X, encoder.indicators)(X), y - np.average(y, weights=counts)
        masses = np.pad(copies / copies.sum(), (0, len(source)))
        return Pool(X, y, chances, masses, np.zeros(len(y)), weights)
