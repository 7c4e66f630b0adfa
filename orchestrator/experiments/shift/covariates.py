"""The training distribution p, the test distribution q, and samples from each."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated, Literal

import numpy as np

from orchestrator.parts.inputs import Law
from orchestrator.parts.kernels import KernelPart
from orchestrator.parts.quadrature import Quadrature
from orchestrator.parts.weights import effective_size
from orchestrator.programs.interface import About
from orchestrator.simulation.sample import Sample
from orchestrator.streams import stream
from solvers.arrays import FloatArray
from solvers.linalg.factors import orthogonal_factor

CACHED_TEST_SETS = 10
LARGEST_CACHED = 2 * 10**6  # numbers in one test set
_UNDERFLOWING = 1e-280  # as every weight is, under a large shift
TrainingSize = Annotated[int, About("training size", at_least=1)]
Dimension = Annotated[int, About("dimension", at_least=1)]
Decay = Annotated[float, About("the training covariance has eigenvalues i^−alpha", at_least=0)]
ShiftSize = Annotated[
    float, About("size of the shift: each precision grows by up to h", at_least=0)
]
KernelChoice = Annotated[
    KernelPart, About("a length scale is √(d/2) unless given; the bounds need g(⟨x,x′⟩/d)")
]
Degree = Annotated[int, About("the polynomial kernel's degree", at_least=1, at_most=100)]
Design = Annotated[
    Literal["gaussian", "orthogonal"], About("independent rows, or their orthogonal factor")
]
TestSize = Annotated[int, About("size of the test set, drawn from q", at_least=1)]


@dataclass(frozen=True)
class Covariates(Law):
    """p = N(0, Σp) and q = N(0, Σq), with Σp = diag(i^−α) and Σq⁻¹ = Σp⁻¹ + diag(ε).

    ε is uniform on [0, h]. No stream is named by α or h, so cells that differ in those are paired.
    """

    d: int
    alpha: float
    h: float
    design: str
    seed: int

    @cached_property
    def epsilon(self) -> FloatArray:
        return self.h * stream(self.seed, "shift", "epsilon").random(self.d)

    @cached_property
    def sigma_p(self) -> FloatArray:
        return np.arange(1, self.d + 1, dtype=np.float64) ** -self.alpha

    @cached_property
    def sigma_q(self) -> FloatArray:
        return self.sigma_p / (1 + self.epsilon * self.sigma_p)

    def sample(self, rng: np.random.Generator, size: int, d: int) -> FloatArray:
        """Rows from p. Coordinates come one after another, so a larger d extends the same rows."""
        return rng.standard_normal((d, size)).T * np.sqrt(self.sigma_p)

    def log_ratio(self, X: FloatArray) -> FloatArray:
        """log q(x)/p(x) for each row."""
        log_determinants = np.log1p(self.epsilon * self.sigma_p).sum()
        return np.asarray((log_determinants - np.einsum("ij,ij,j->i", X, X, self.epsilon)) / 2)

    def training(self, n: int) -> FloatArray:
        return _standard(n, self.d, self.design, self.seed, "training") * np.sqrt(self.sigma_p)

    def test(self, n: int) -> FloatArray:
        """The points that stand for q in every risk, whatever the training size."""
        standard = _cached_standard if n * self.d <= LARGEST_CACHED else _standard
        return standard(n, self.d, self.design, self.seed, "test") * np.sqrt(self.sigma_q)

    def unlabelled(self, n: int) -> FloatArray:
        """More rows from q, apart from the test set, for estimating the ratio."""
        return _standard(n, self.d, self.design, self.seed, "unlabelled") * np.sqrt(self.sigma_q)


@dataclass(frozen=True, eq=False, kw_only=True)
class ShiftSample(Sample):
    """Also `ratio`, q/p at X; the weights' `ess`; and the diagonals `sigma_p` and `sigma_q`."""

    p: Covariates

    @property
    def blocks(self) -> Iterable[slice]:
        return [slice(0, self.n)]

    def inputs_at(self, rows: slice) -> FloatArray:
        return self.p.training(self.n)

    def noise_stream(self, rows: slice) -> np.random.Generator:
        return stream(self.seed, "shift", "noise", self.n)

    @cached_property
    def X_target(self) -> FloatArray:
        return self.p.unlabelled(self.n_unlabelled)

    @cached_property
    def test(self) -> Quadrature:
        return Quadrature.of_sample(self.p.test(self.n_test))

    def ratio_at(self, X: FloatArray) -> FloatArray:
        return np.exp(self.p.log_ratio(X))

    @property
    def ratio(self) -> FloatArray:
        return self.ratio_at(self.X)

    @cached_property
    def weights(self) -> FloatArray:
        return np.ones(self.n) if (weights := super().weights) is None else weights

    @property
    def ess(self) -> float:
        if self.weights.max() > _UNDERFLOWING:
            return effective_size(self.weights)
        logs = self.p.log_ratio(self.X)
        return effective_size(np.exp(logs - logs.max()))

    @property
    def sigma_p(self) -> FloatArray:
        return self.p.sigma_p

    @property
    def sigma_q(self) -> FloatArray:
        return self.p.sigma_q


def _standard(rows: int, d: int, design: str, seed: int, purpose: str) -> FloatArray:
    """Z, whose entries have mean 0 and variance 1."""
    Z = stream(seed, "shift", purpose, rows, d).standard_normal((rows, d))
    if design == "orthogonal":
        Z = orthogonal_factor(Z) if rows >= d else np.ascontiguousarray(orthogonal_factor(Z.T).T)
        Z *= np.sqrt(max(rows, d))
    return Z


_cached_standard = lru_cache(CACHED_TEST_SETS)(_standard)
