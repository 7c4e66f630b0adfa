"""Ridge regression made cheaper: on fewer functions, or on parts of the sample."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np

from orchestrator.errors import InputError
from orchestrator.parts.data import Data, Decompositions, Fitted, KnownError, Settings, Shape
from orchestrator.parts.estimators.base import LinearEstimator, Smoothers
from orchestrator.parts.estimators.spectral import RidgeRegression, Spectral
from orchestrator.parts.inputs import Sphere
from orchestrator.parts.quadrature import Quadrature
from orchestrator.programs.interface import About
from orchestrator.programs.part_registry import Expression, Variables
from orchestrator.streams import stream
from solvers.arrays import FloatArray, Indices
from solvers.kernels.base import Kernel
from solvers.spectral import features
from solvers.spectral.bases import Basis, FeatureBasis, Features, feature_basis


@dataclass(frozen=True)
class OnFeatures(Spectral):
    rank: Annotated[int, About("the number of functions", at_least=1, at_most=20_000)]

    is_penalised = True
    BASIS: ClassVar[type[FeatureBasis]] = features.SpanBasis

    def features(self, X: FloatArray, kernel: Kernel, seed: int) -> Features:
        raise NotImplementedError

    def has_basis(self, shape: Shape, settings: Settings) -> bool:
        return True

    is_exact = has_basis

    def has_features(self, settings: Settings) -> bool:
        return True

    def basis(self, data: Data, settings: Settings) -> Basis:
        def decompose() -> Basis:
            made = self.features(data.X, settings.kernel, settings.solving.seed)
            return feature_basis(made, data.X, data.weights, self.BASIS)

        return settings.decompositions.of(self, data, settings, decompose)

    def _error(self, basis: Basis, data: Data, settings: Settings) -> FloatArray:
        if isinstance(basis, features.SpanBasis):  # its error soars just past the outermost row
            settings = replace(settings, is_shifted=True)
        return super()._error(basis, data, settings)

    def memory(self, shape: Shape, settings: Settings, columns: int = 1) -> float:
        n, rank = shape.n, self.rank
        return 8 * (6 * min(rank, n) ** 2 + rank * (4 * min(n, 2048) + 3 * shape.n_test + shape.d))


class Nystrom(OnFeatures):
    """Ridge on the span of the kernel at `rank` rows, drawn uniformly."""

    def features(self, X: FloatArray, kernel: Kernel, seed: int) -> Features:
        order = stream(seed, "centres", len(X)).permutation(len(X))
        return features.nystrom_features(kernel, X[order[: self.rank]])


@dataclass(frozen=True)
class RandomFeatures(OnFeatures):
    """Ridge on `rank` random features of the kernel.

    With `activation`, a formula of z such as max(z, 0), they are activation(⟨w, x⟩)/√rank in its
    place, with each w uniform on the unit sphere.
    """

    activation: Annotated[Expression | None, Variables("z")] = None

    BASIS = FeatureBasis

    def check(self, shape: Shape, settings: Settings, X: FloatArray) -> None:
        try:
            self.features(X, settings.kernel, 0)(X)
        except ValueError as error:
            raise InputError(str(error)) from None
        super().check(shape, settings, X)

    def features(self, X: FloatArray, kernel: Kernel, seed: int) -> Features:
        rng = stream(seed, "features", self.rank)
        if self.activation is None:
            return features.random_features(kernel, X.shape[1], self.rank, rng)
        directions = Sphere().sample(rng, self.rank, X.shape[1]).T
        return lambda T: self.activated(T @ directions) / self.rank**0.5

    def basis(self, data: Data, settings: Settings) -> Basis:
        basis = super().basis(data, settings)
        if self.activation:  # many small kinks, as of ReLU, would pass for a kernel's rounding
            basis.rounding = 0.0
        return basis

    def activated(self, z: FloatArray) -> FloatArray:
        assert self.activation is not None
        values = self.activation(z=z)
        if len(wrong := z[~np.isfinite(values)]):
            raise InputError(f"the activation is not finite at z = {wrong[0]:.3g}.")
        return values


class Sketch(OnFeatures):
    """Ridge with its coefficients confined to a Gaussian sketch of `rank` dimensions."""

    def features(self, X: FloatArray, kernel: Kernel, seed: int) -> Features:
        sketch = stream(seed, "sketch", len(X)).standard_normal((min(self.rank, len(X)), len(X)))
        return features.sketch_features(kernel, X, np.linalg.qr(sketch.T)[0])

    def memory(self, shape: Shape, settings: Settings, columns: int = 1) -> float:
        return super().memory(shape, settings) + 32 * shape.n * min(self.rank, shape.n)


@dataclass(frozen=True)
class Divided(LinearEstimator):
    """The mean of ridge fits to equal parts of the sample, each with the same λ and its own n."""

    parts: Annotated[int, About("the number of parts", at_least=1)]

    def check(self, shape: Shape, settings: Settings, X: FloatArray) -> None:
        if shape.n < self.parts:
            raise InputError(f"its parts need {self.parts} rows, and it is fitted to {shape.n}.")
        RidgeRegression().check(self._largest(shape), settings, X)

    def is_exact(self, shape: Shape, settings: Settings) -> bool:
        return RidgeRegression().is_exact(self._largest(shape), settings)

    def memory(self, shape: Shape, settings: Settings, columns: int = 1) -> float:
        coefficients = 8 * shape.n * columns * len(settings)
        return RidgeRegression().memory(self._largest(shape), settings, columns) + coefficients

    def smoothing_memory(self, shape: Shape, settings: Settings) -> float:
        return RidgeRegression().smoothing_memory(self._largest(shape), settings)

    def path(self, data: Data, settings: Settings) -> Fitted:
        parts = self._split(data, settings)
        paths = [RidgeRegression().path(data.rows(rows), at) for rows, at in parts]
        return Fitted(lambda T: np.asarray(sum(f(T) for f in paths) / self.parts), solves=paths)

    def smoothers(
        self, data: Data, settings: Settings, test: Quadrature, sd: FloatArray
    ) -> Smoothers:
        """The parts are solved again for new points, since all their factors may not fit."""
        worst, k = np.zeros(len(settings)), data.y.shape[1]
        shares = np.append(np.full(k, 1 / self.parts), 1 / self.parts**2)[:, None]

        def smooth(T: FloatArray) -> FloatArray:
            total = np.zeros((len(T), k + 1, len(settings)))
            for rows, at in self._split(data, settings):
                for some, part in RidgeRegression().smoothers(data.rows(rows), at, test, sd[rows]):
                    total[..., some] += shares * part(T)
                    worst[some] = np.maximum(worst[some], part.error)
            return total

        yield np.arange(len(settings)), Fitted(smooth, solves=[KnownError(worst)])

    def _largest(self, shape: Shape) -> Shape:
        return shape._replace(n=-(-shape.n // self.parts))

    def _split(self, data: Data, settings: Settings) -> Iterator[tuple[Indices, Settings]]:
        """Interleaved, so that each part of a grid covers the domain."""
        for first in range(self.parts):
            apart = Decompositions(settings.decompositions.repay)
            yield np.arange(first, len(data.X), self.parts), replace(settings, decompositions=apart)
