"""A table's test error, predicted from its own rows. It is the mean over all splits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from orchestrator.experiments.tables.encoding import Encoder
from orchestrator.experiments.tables.sample import Pools
from orchestrator.parts.estimators.wrappers import scaling
from orchestrator.simulation.pooling import pool_size
from orchestrator.streams import stream
from solvers.theory.pool import Pool

_LARGEST_WHOLE = 2000


@dataclass(frozen=True, eq=False)
class TablePools:
    """For a fit to `n` of the target's rows and `n_source` of the source's. Either may be 0."""

    rows: Pools
    n: int
    n_source: int
    standardize: bool

    @cached_property
    def groups(self) -> int:
        return len(np.unique(self.rows.groups[self.rows.target]))

    @cached_property
    def sizes(self) -> tuple[int, int, int]:
        """A pool's groups of copies from the target, its source rows, and its further tests."""
        target, source = self.groups * bool(self.n), len(self.rows.source) * bool(self.n_source)
        if target + source > _LARGEST_WHOLE:
            each = pool_size(self.n + self.n_source) / (self.n + self.n_source)
            target, source = min(target, int(each * self.n)), min(source, int(each * self.n_source))
        return target, source, min(self.groups - target, _LARGEST_WHOLE)

    @property
    def is_whole(self) -> bool:
        target, source, tests = self.sizes
        all_source = len(self.rows.source) * bool(self.n_source)
        return (target, source, target + tests) == (
            self.groups * bool(self.n),
            all_source,
            self.groups,
        )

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
