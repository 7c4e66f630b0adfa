"""A cell's data and truth. Nothing drawn depends on C, h, the estimator or the solver."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from numpy.typing import ArrayLike

from orchestrator.experiments.sobolev.quadrature import quadrature
from orchestrator.experiments.sobolev.sample_paths import sample_path
from orchestrator.streams import stream
from solvers.arrays import FloatArray

Truth = Callable[[ArrayLike], FloatArray]

_NORM_NODES = 4096


@dataclass(frozen=True, eq=False)
class Sample:
    """y = truth(X) + noise, with X of shape (n, d) uniform on the unit cube."""

    X: FloatArray
    y: FloatArray
    truth: Truth


@dataclass(frozen=True, eq=False)
class TransferSample(Sample):
    """The target's sample, and the source's. `source_truth` − `truth` has L² norm h."""

    X_source: FloatArray
    y_source: FloatArray
    source_truth: Truth


@dataclass(frozen=True, eq=False)
class _Combination:
    terms: tuple[tuple[float, Truth], ...]

    def __call__(self, X: ArrayLike) -> FloatArray:
        first, *others = (factor * path(X) for factor, path in self.terms)
        return sum(others, first)


def draw_sample(
    *, n: int, d: int, alpha: float, seed: int, noise: float, truth_scale: float
) -> Sample:
    truth = sample_path(seed, "truth", d, alpha, truth_scale)
    return Sample(*_observe(truth, "target", n, d, seed, noise), truth)


def draw_transfer_sample(
    *,
    n: int,
    n_source: int,
    d: int,
    alpha: float,
    alpha_target: float,
    h: float,
    seed: int,
    noise: float,
    truth_scale: float,
    offset_scale: float,
    amplitude: float,
) -> TransferSample:
    target = amplitude, sample_path(seed, "truth", d, alpha_target, truth_scale)
    offset = sample_path(seed, "offset", d, alpha, offset_scale)
    truth = _Combination((target,))
    source = _Combination((target, (h / _offset_norm(seed, d, alpha, offset_scale), offset)))
    return TransferSample(
        *_observe(truth, "target", n, d, seed, noise),
        truth,
        *_observe(source, "source", n_source, d, seed, noise),
        source,
    )


def _observe(
    truth: Truth, name: str, n: int, d: int, seed: int, noise: float
) -> tuple[FloatArray, FloatArray]:
    rng = stream(seed, "sample", name, n, d)
    X = rng.random((n, d))
    return X, truth(X) + noise * rng.standard_normal(n)


@lru_cache(maxsize=4096)
def _offset_norm(seed: int, d: int, alpha: float, length_scale: float) -> float:
    rule = quadrature(d, _NORM_NODES, seed)
    path = sample_path(seed, "offset", d, alpha, length_scale)
    return math.sqrt(rule.squared_norm(path(rule.nodes)))
