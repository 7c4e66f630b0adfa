"""Estimators that filter a spectrum. Those of one sample share its decomposition."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from orchestrator.errors import InputError
from orchestrator.parts.data import Data, Fitted, KnownError, Settings, Shape, side_by_side
from orchestrator.parts.estimators.base import LinearEstimator, Smoothers
from orchestrator.parts.quadrature import Quadrature
from orchestrator.programs.interface import About
from solvers.arrays import FloatArray, spans
from solvers.kernels.linear import Linear
from solvers.measures import FilteredFit
from solvers.smoother import DenseSmoother, Smoothed, dense_memory, weighted_path
from solvers.solving import solve_quietly
from solvers.spectral import filters
from solvers.spectral.bases import Basis, KernelBasis, feature_basis
from solvers.spectral.features import nystrom_features
from solvers.spectral.polynomial import FilterSeries


def needs_decomposing(n: int) -> str:
    return (
        "needs an eigendecomposition: a filter, nystrom, features or sketch; solver auto or "
        f"direct; no rank; and at n = {n:,} a memory of over {dense_memory(n, 0):.2g}."
    )


def ridge_path(data: Data, settings: Settings) -> Fitted:
    """Ridge's fits to each column of y, by the cell's solver."""
    at = settings.log_lam, data.weights, settings.solving, settings.shifted
    path = weighted_path(settings.kernel, data.X, data.y, *at)
    return Fitted(path, solves=[path])


def _with_variance(fits: FloatArray, variance: FloatArray) -> FloatArray:
    return np.hstack([fits, np.broadcast_to(variance, fits[:, 0].shape)[:, None]])


class Spectral(LinearEstimator):
    """A filter on the kernel's own spectrum, or by repeated solves where that is too large."""

    @property
    def filter(self) -> filters.Filter:
        return filters.RIDGE

    def side(self, shape: Shape, settings: Settings) -> int:
        """The order of the matrix that it decomposes."""
        is_plain = type(settings.kernel) is Linear and settings.solving.rank is None
        return min(shape.n, shape.d) if is_plain else shape.n

    def has_basis(self, shape: Shape, settings: Settings) -> bool:
        side, solving = self.side(shape, settings), settings.solving
        if side < shape.n:  # the rows stream through, and no solver is used
            solving = replace(solving, method="direct", client=None)
        return solving.is_dense(side, shape.n_test)

    def is_exact(self, shape: Shape, settings: Settings) -> bool:
        return dense_memory(self.side(shape, settings), shape.n_test) <= settings.solving.memory

    def check(self, shape: Shape, settings: Settings, X: FloatArray) -> None:
        super().check(shape, settings, X)
        if (settings.lam < 0).any() and not self.is_penalised:
            raise InputError("a negative λ is for ridge. Skip those cells with `where`.")
        if settings.unpenalised.any() and not self.has_basis(shape, settings):
            raise InputError(f"λ = {settings.lam.min():g} {needs_decomposing(shape.n)}")

    def memory(self, shape: Shape, settings: Settings, columns: int = 1) -> float:
        if self.has_basis(shape, settings):
            return dense_memory(self.side(shape, settings), 3 * shape.n_test)
        return super().memory(shape, settings, columns)

    def smoothing_memory(self, shape: Shape, settings: Settings) -> float:
        if self.has_basis(shape, settings):
            return self.memory(shape, settings)
        return super().smoothing_memory(shape, settings)

    def basis(self, data: Data, settings: Settings) -> Basis:
        def decompose() -> Basis:
            if type(settings.kernel) is Linear:
                return feature_basis(np.asarray, data.X, data.weights)
            return KernelBasis(settings.kernel, data.X, data.weights)

        return settings.decompositions.of("basis", data, settings, decompose)

    def measure(self, data: Data, settings: Settings) -> FilteredFit:
        if not data.has_rows:
            raise ValueError("every row has a weight of 0, so there is no fit to measure.")
        return FilteredFit(self.basis(data, settings), data.y, self.filter, settings.lam)

    def decomposed(self, data: Data, settings: Settings, n_test: int = 0) -> list[int]:
        """The settings that it takes from the decomposition."""
        has_basis = data.has_rows and self.has_basis(data.shape(n_test), settings)
        return list(range(len(settings))) if has_basis else []

    def path(self, data: Data, settings: Settings) -> Fitted:
        if len(self.decomposed(data, settings)) == len(settings):
            return self.path_in(self.basis(data, settings), data, settings)
        if len(settings) > 1 and (settings.lam < 0).any():
            return side_by_side([self.path(data, settings[one]) for one in spans(len(settings), 1)])
        return self.large_path(data, settings) if data.has_rows else ridge_path(data, settings)

    def path_in(self, basis: Basis, data: Data, settings: Settings) -> Fitted:
        gains, error = basis.gains(self.filter, settings.lam), self._error(basis, data, settings)
        return Fitted(lambda T: basis.predict(T, data.y, gains), solves=[KnownError(error)])

    def _error(self, basis: Basis, data: Data, settings: Settings) -> FloatArray:
        at = None if settings.shifted is None else (settings.shifted, data.y.reshape(basis.n, -1))
        return basis.error(self.filter, settings.lam, at)

    def smoothers(
        self, data: Data, settings: Settings, test: Quadrature, sd: FloatArray
    ) -> Smoothers:
        data, sd = replace(data, source=None), sd[: len(data.X)]
        if np.ptp(sd):
            yield from super().smoothers(data, settings, test, sd)
            return
        if kept := self.decomposed(data, settings, len(test.nodes)):
            basis, some = self.basis(data, settings), settings[kept]
            path, gains = self.path_in(basis, data, some), basis.gains(self.filter, some.lam)

            def smooth(T: FloatArray) -> FloatArray:
                norms = basis.squared_norms(T, None if test.refines else test.weights, gains)
                return _with_variance(path(T), sd[0] ** 2 * norms)

            yield np.array(kept), Fitted(smooth, solves=[path])
        left = np.setdiff1d(np.arange(len(settings)), kept)
        for some_left, smoother in self.large_smoothers(data, settings[left.tolist()], test, sd):
            yield left[some_left], smoother

    def large_smoothers(
        self, data: Data, settings: Settings, test: Quadrature, sd: FloatArray
    ) -> Smoothers:
        return super().smoothers(data, settings, test, sd) if len(settings) else iter(())

    def large_path(self, data: Data, settings: Settings) -> Fitted:
        trace = float(np.mean(settings.kernel.diagonal(data.X) * data.row_weights))
        each = spans(len(settings), 1)
        return side_by_side([self._by_series(data, settings[one], trace) for one in each])

    def _by_series(self, data: Data, settings: Settings, trace: float) -> Fitted:
        [lam], tol, errors = settings.lam, settings.solving.tol, [0.0]
        series = FilterSeries(self.filter if lam else filters.RIDGE, lam or 1.0, trace, tol)
        solving = replace(settings.solving, tol=tol / (2 * series.amplification))
        settings = replace(settings, solving=solving)

        def fitted(V: FloatArray) -> FloatArray:
            path = ridge_path(replace(data, y=V), settings)
            values = path(data.X)[:, :, 0]
            errors.append(path.error.item())
            return values

        path = ridge_path(replace(data, y=series.apply(data.y, fitted)), settings)
        floor = KnownError(series.truncation + series.amplification * max(errors))
        return Fitted(path, solves=[path, floor])


class RidgeRegression(Spectral):
    """Kernel ridge regression, by the cell's solver. At λ = 0 it is the fit of least norm."""

    is_ridge = is_penalised = True

    def is_exact(self, shape: Shape, settings: Settings) -> bool:
        return super().is_exact(shape, settings) or LinearEstimator.is_exact(self, shape, settings)

    def decomposed(self, data: Data, settings: Settings, n_test: int = 0) -> list[int]:
        """The settings at which decomposing is quicker than the solver, and accurate enough."""
        interpolates = settings.unpenalised
        repays = settings.decompositions.repay or type(settings.kernel) is Linear
        if not ((repays or interpolates.any()) and super().decomposed(data, settings, n_test)):
            return []
        error = self._error(self.basis(data, settings), data, settings)
        return np.flatnonzero((error <= settings.solving.tol) | interpolates).tolist()

    def large_path(self, data: Data, settings: Settings) -> Fitted:
        return ridge_path(data, settings)

    def large_smoothers(
        self, data: Data, settings: Settings, test: Quadrature, sd: FloatArray
    ) -> Smoothers:
        """By a Cholesky factor where that fits in memory and is accurate, which does not form S."""
        left, solving = list(range(len(settings))), settings.solving
        if left and solving.is_dense(len(data.X), len(test.nodes)):
            masses = None if test.refines else test.weights
            dense = DenseSmoother(settings.kernel, data.X, data.weights, test.nodes, masses)
            for index, log_lam in enumerate(settings.log_lam):
                if (found := dense.at(data.y, log_lam)) and found.error <= solving.tol:

                    def smooth(T: FloatArray, found: Smoothed = found) -> FloatArray:
                        fits, norms = found.at(T)
                        return _with_variance(fits[..., None], sd[0] ** 2 * norms[:, None])

                    left.remove(index)
                    yield np.array([index]), Fitted(smooth, solves=[KnownError(found.error)])
            del dense, found  # their memory is needed below
        for some, smoother in super().large_smoothers(data, settings[left], test, sd):
            yield np.array(left)[some], smoother


class GradientFlow(Spectral):
    """Gradient flow until the time 1/λ: g(s) = (1 − exp(−s/λ))/s."""

    filter = filters.Flow()


@dataclass(frozen=True)
class GradientDescent(Spectral):
    """Gradient descent for t = round(1/(step·λ)) steps: g(s) = (1 − (1 − step·s)^t)/s."""

    step: Annotated[float, About("the step size", above=0)]

    @property
    def filter(self) -> filters.Filter:
        return filters.Descent(self.step)


@dataclass(frozen=True)
class IteratedRidge(Spectral):
    """Ridge, repeated on its residuals: g(s) = (1 − (λ/(s + λ))^order)/s."""

    order: Annotated[int, About("the number of rounds", at_least=1)]

    @property
    def filter(self) -> filters.Filter:
        return filters.Iterated(self.order)


class SpectralCutoff(Spectral):
    """Spectral cut-off: g(s) = 1/s where s ≥ λ, and else 0."""

    filter = filters.Cutoff()

    def check(self, shape: Shape, settings: Settings, X: FloatArray) -> None:
        # No series in ridge's residuals can jump.
        if (solver := settings.solving.method) not in ("auto", "direct", "nystrom"):
            raise InputError(f"for cutoff, solver cannot be {solver}. Use auto, direct or nystrom.")
        super().check(shape, settings, X)

    def large_path(self, data: Data, settings: Settings) -> Fitted:
        """On the centres that ridge needs at the smallest λ, which span the modes above it."""
        kernel, options = settings.kernel, vars(replace(settings.solving, method="nystrom"))
        least = settings.log_lam.min()
        ridge = solve_quietly(kernel, data.X, data.y, least, weights=data.weights, **options)
        assert ridge.centers is not None
        basis = feature_basis(nystrom_features(kernel, ridge.centers), data.X, data.weights)
        basis.inherited_error = float(ridge.error)
        return self.path_in(basis, data, settings)
