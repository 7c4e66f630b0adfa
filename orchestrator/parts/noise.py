"""The laws of the noise."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.errors import InputError
from orchestrator.programs.interface import About
from orchestrator.programs.part_registry import Part, Registry
from solvers.arrays import FloatArray


class NoiseLaw:
    """A law of mean 0 and variance 1."""

    signs: tuple[int, ...] = (1,)  # with −1 if it is symmetric, so that each draw serves twice
    needs: Collection[str] = ()

    def standard(self, rng: np.random.Generator, shape: tuple[int, int]) -> FloatArray:
        raise NotImplementedError

    def draw(
        self, rng: np.random.Generator, signal: FloatArray, scale: FloatArray, draws: int
    ) -> FloatArray:
        """y − f at each row, with a column for each draw. More draws leave the first alone."""
        return (scale * self.standard(rng, (draws, len(signal)))).T

    def sd(self, signal: FloatArray, scale: FloatArray) -> FloatArray:
        return scale


class NormalNoise(NoiseLaw):
    """Standard normal."""

    signs = (1, -1)

    def standard(self, rng: np.random.Generator, shape: tuple[int, int]) -> FloatArray:
        return rng.standard_normal(shape)


@dataclass(frozen=True)
class Student(NoiseLaw):
    """Student's t, scaled to variance 1."""

    df: Annotated[float, About("degrees of freedom; at 2 or fewer it has no variance", above=2)]

    signs = (1, -1)

    def standard(self, rng: np.random.Generator, shape: tuple[int, int]) -> FloatArray:
        return rng.standard_t(self.df, shape) * math.sqrt(1 - 2 / self.df)


class Laplace(NoiseLaw):
    """Two-sided exponential, of variance 1."""

    signs = (1, -1)

    def standard(self, rng: np.random.Generator, shape: tuple[int, int]) -> FloatArray:
        return rng.laplace(0, math.sqrt(0.5), shape)


class UniformNoise(NoiseLaw):
    """Uniform on [−√3, √3]."""

    signs = (1, -1)

    def standard(self, rng: np.random.Generator, shape: tuple[int, int]) -> FloatArray:
        return rng.uniform(-math.sqrt(3), math.sqrt(3), shape)


class ExponentialNoise(NoiseLaw):
    """Standard exponential, less 1. It is skewed."""

    def standard(self, rng: np.random.Generator, shape: tuple[int, int]) -> FloatArray:
        return rng.standard_exponential(shape) - 1


class Labels(NoiseLaw):
    """y = ±1, with the target as its mean. `noise` is not used."""

    needs = ("labels",)

    def draw(
        self, rng: np.random.Generator, signal: FloatArray, scale: FloatArray, draws: int
    ) -> FloatArray:
        self.sd(signal, scale)
        return (np.where(rng.uniform(-1, 1, (draws, len(signal))) < signal, 1, -1) - signal).T

    def sd(self, signal: FloatArray, scale: FloatArray) -> FloatArray:
        if (largest := np.abs(signal).max()) > 1 + 1e-12:
            raise InputError(
                f"labels needs a target within [−1, 1], and this one reaches ±{largest:.3g}. "
                "Put it in tanh(...)."
            )
        return np.sqrt(np.maximum(1 - signal**2, 0))


@dataclass(frozen=True)
class OwnNoise(NoiseLaw):
    """A user's `draw(rng, n)`."""

    function: Callable[..., ArrayLike]

    def __post_init__(self) -> None:
        """The exact variance takes the law's moments on trust, so they are tried here."""
        [values] = self.standard(np.random.default_rng(0), (1, 20_000))
        for moment, wanted, found in (("mean", 0, values), ("variance", 1, values**2)):
            if abs(found.mean() - wanted) > 0.02 + 6 * found.std() / len(found) ** 0.5:
                raise ValueError(f"the {moment} must be {wanted}, but is about {found.mean():.2g}.")

    def standard(self, rng: np.random.Generator, shape: tuple[int, int]) -> FloatArray:
        drawn = np.array([self.function(rng, shape[1]) for _ in range(shape[0])], np.float64)
        if drawn.shape != shape or not np.isfinite(drawn).all():
            raise InputError("your noise law must be a draw(rng, n) that gives n finite numbers.")
        return drawn


NOISE_LAWS: Registry[NoiseLaw] = Registry(
    "noise law",
    {
        "normal": f"{__name__}:NormalNoise",
        "student": f"{__name__}:Student",
        "laplace": f"{__name__}:Laplace",
        "uniform": f"{__name__}:UniformNoise",
        "exponential": f"{__name__}:ExponentialNoise",
        "labels": f"{__name__}:Labels",
    },
    adapt=OwnNoise,
)
NoisePart = Annotated[Part, NOISE_LAWS]
