"""How fast the kernel matrix's spectrum falls, guessed from a small sample for the cost model."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from solvers.arrays import EPS, FloatArray, Mask
from solvers.problem import Problem

_SAMPLE = 192


@dataclass(frozen=True)
class Spectrum:
    """`remainders[r]` is the mean diagonal of W^½ K W^½ that r pivots leave unexplained."""

    remainders: FloatArray
    n: int

    @classmethod
    def of(cls, problem: Problem) -> "Spectrum":
        X = problem.sample(_SAMPLE).X
        L, _, rank, _ = lapack.dpstrf(problem.kernel.matrix(X, X), lower=True)
        explained = np.zeros(len(X) + 1)
        explained[:rank] = np.square(np.tril(L)[:, :rank]).sum(axis=0)
        seen = max(2, len(X) // 2)  # beyond this the sample flatters the decay
        left = np.cumsum(explained[::-1])[::-1][:seen] / np.maximum(len(X) - np.arange(seen), 1)
        return cls(np.maximum(problem.mean_weight * left, 1e-300), problem.n)

    def remainder(self, rank: float) -> float:
        """Measured within the sample, and continued as a power law beyond it."""
        last = len(self.remainders) - 1
        if rank <= last:
            return float(self.remainders[int(rank)])
        decay = max(0.0, math.log2(self.remainders[last // 2] / self.remainders[last]))
        return max(float(self.remainders[last] * (last / rank) ** decay), 1e-300)

    def eigenvalue(self, rank: float) -> float:
        """About the largest that so many pivots leave: what one more takes from the trace."""
        left = self.remainder(rank)
        decay = math.log2(self.remainder(rank / 2)) - math.log2(left)
        return left * max(1, min(1 + self.n / rank * decay, self.n / rank))

    def ranks(self) -> FloatArray:
        """The ranks worth costing."""
        return np.geomspace(min(16, self.n), self.n, 32)

    def resolves(self, shifts: FloatArray) -> Mask:
        """Which nλ stand clear of the rounding in K, whose norm is about ε√n times an entry."""
        return shifts > 20 * EPS * math.sqrt(self.n) * float(self.remainders[0])
