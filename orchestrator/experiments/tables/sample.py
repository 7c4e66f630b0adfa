"""A replicate's rows: the test set, and the training rows, which never include it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from orchestrator.errors import InputError
from orchestrator.experiments.tables.domains import Domains
from orchestrator.experiments.tables.encoding import Encoder
from orchestrator.parts.data import Data
from orchestrator.streams import stream
from solvers.arrays import FloatArray, Indices
from solvers.weighting.weights import MIN_ROWS, disjoint_features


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
class Pools:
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
            copies = f", without {left} that repeat a target row (see duplicates)" * (left > 0)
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
        return (
            not np.isin(source, target).any() if levels else bool(disjoint_features(source, target))
        )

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
def pools(domains: Domains, test_fraction: float, duplicates: str) -> Pools:
    groups = group_labels(domains.X, duplicates)
    if groups.max() + 1 < len(groups) / 2:
        raise InputError(
            f"The {len(groups)} rows have only {groups.max() + 1} distinct sets of features. If "
            "such rows are separate observations, set duplicates: independent. If they are "
            "copies, delete them."
        )
    target = np.flatnonzero(domains.is_target)
    source = np.flatnonzero(~np.isin(groups, groups[target]))
    return Pools(domains, source, target, groups, max(1, round(test_fraction * len(target))))


def group_labels(X: FloatArray, duplicates: str) -> Indices:
    """0, 1, 2... in order of first appearance, so the order of the columns does not matter."""
    if duplicates == "independent":
        return np.arange(len(X))
    return np.asarray(
        pd.DataFrame(X).groupby(list(range(X.shape[1])), sort=False, dropna=False).ngroup()
    )
