"""What every estimator does, and what those that are linear in y do besides."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from orchestrator.errors import InputError
from orchestrator.parts.data import Data, Fitted, Settings, Shape
from orchestrator.parts.quadrature import Quadrature
from solvers.arrays import FloatArray, Indices, spans
from solvers.auto import METHODS, peak_bytes
from solvers.kernels.combined import without_factor
from solvers.kernels.gaussian import Gaussian
from solvers.kernels.linear import Linear
from solvers.kernels.vetting import vetted
from solvers.measures import FilteredFit
from solvers.method import Unsuitable
from solvers.smoother import smoother_memory
from solvers.spectral.bases import Basis

Wrap = Callable[["Estimator"], "Estimator"]
Smoothers = Iterator[tuple[Indices, Fitted]]


class Estimator:
    is_linear = False  # f̂ = Sy with S free of y, so it has `path` and `smoothers`
    is_ridge = False  # on the kernel's own space, which is what the theory describes
    is_penalised = False  # ridge on any space, whose leave-one-out error has a closed form
    halves_rows = False  # it trains on the first half of the rows
    fits_target, fits_source = True, False

    @property
    def needs(self) -> Collection[str]:
        """What the experiment must give it: parameters, or the keys of `NEEDS`."""
        return ()

    def fit(self, data: Data, settings: Settings) -> Fitted:
        raise NotImplementedError

    def within(self, wrap: Wrap, learner: "Estimator") -> "Estimator":
        """The estimator as an experiment runs it. `wrap` is how that fits any one set of rows.

        `learner` is what it fits in each phase of transfer.
        """
        return wrap(self)

    def check(self, shape: Shape, settings: Settings, X: FloatArray) -> None:
        """Raise `InputError` unless it can run at these sizes, on rows like X."""
        kernel, solver, rank = settings.kernel, settings.solving.method, settings.solving.rank
        try:
            vetted(kernel, X)(X, X)
        except ValueError as error:
            raise InputError(f"the kernel does not suit these inputs: {error}") from None
        kernel = without_factor(kernel)[0]
        if solver == "mercer" and (type(kernel) is not Gaussian or shape.d > 3):
            raise InputError("solver: mercer is for the Gaussian kernel at d ≤ 3. Use auto.")
        if solver != "auto":
            try:
                METHODS[solver].require(kernel, shape.d)
            except Unsuitable as reason:
                raise InputError(f"solver: {reason}. Use solver: auto.") from None
        if rank is not None and solver not in ("auto", "nystrom"):
            raise InputError(f"rank asks for the Nyström estimator, so solver cannot be {solver}.")

    def memory(self, shape: Shape, settings: Settings, columns: int = 1) -> float:
        """The peak bytes of one fit to this many columns of responses."""
        n, d, by, lams = shape.n, shape.d, settings.solving, len(settings)
        return peak_bytes(
            n, d, k=columns, lams=lams, method=by.method, rank=by.rank, memory=by.memory
        )

    def has_basis(self, shape: Shape, settings: Settings) -> bool:
        """Whether it decomposes such a sample, and so has `basis` and `measure`."""
        return False

    def has_features(self, settings: Settings) -> bool:
        """Whether it decomposes features, in place of the kernel at the rows."""
        return type(settings.kernel) is Linear

    def basis(self, data: Data, settings: Settings) -> Basis:
        raise NotImplementedError

    def measure(self, data: Data, settings: Settings) -> FilteredFit:
        raise NotImplementedError

    def is_exact(self, shape: Shape, settings: Settings) -> bool:
        """Whether `smoothers` is affordable. The solver's name has no say in it."""
        needed = smoother_memory(shape.n + shape.n_source * self.fits_source, shape.n_test)
        return self.is_linear and needed <= settings.solving.memory

    def path(self, data: Data, settings: Settings) -> Fitted:
        """The fits to each column of the responses, from T to (len(T), columns, settings)."""
        raise NotImplementedError

    def smoothers(
        self, data: Data, settings: Settings, test: Quadrature, sd: FloatArray
    ) -> Smoothers:
        """For some settings at a time: `path`, with the fit's variance as one more column.

        Each response has noise of that `sd`. Where the `test` does not refine, only its own nodes
        are asked for, and the variance may be given as its mean over them.
        """
        Y = data.responses
        noises = np.diag(sd)[:, : len(Y) if self.fits_source else len(data.X)]
        both = data.with_responses(np.hstack([Y, noises]))
        at_once = settings.solving.smoothers_at_once(noises.shape[1], len(test.nodes))
        for some in spans(len(settings), at_once):
            path = self.path(both, settings[some])

            def smooth(T: FloatArray, path: Fitted = path) -> FloatArray:
                fits, S = np.split(path(T), [Y.shape[1]], axis=1)
                return np.hstack([fits, np.einsum("tnl,tnl->tl", S, S)[:, None]])

            yield np.arange(some.start, some.stop), Fitted(smooth, solves=[path])

    def smoothing_memory(self, shape: Shape, settings: Settings) -> float:
        n = shape.n + shape.n_source * self.fits_source
        some = settings[: settings.solving.smoothers_at_once(n, shape.n_test)]
        return self.memory(shape, some, n + 2) + 8 * n * (3 * n + (len(some) + 1) * shape.n_test)


class LinearEstimator(Estimator):
    is_linear = True
    needs: Collection[str] = ("lam",)

    def fit(self, data: Data, settings: Settings) -> Fitted:
        path = self.path(replace(data, y=data.y[:, None]), settings)
        return Fitted(lambda T: path(T)[:, 0], {"log_lam": settings.log_lam}, [path])


@dataclass(frozen=True, eq=False)
class Wrapper(Estimator):
    """An estimator that is made of another."""

    inner: Estimator

    @property
    def halves_rows(self) -> bool:  # type: ignore[override]
        return self.inner.halves_rows

    def check(self, shape: Shape, settings: Settings, X: FloatArray) -> None:
        self.inner.check(shape, settings, X)

    def memory(self, shape: Shape, settings: Settings, columns: int = 1) -> float:
        return self.inner.memory(shape, settings, columns)


NEEDS = {
    "X_source": "rows from a source (as in transfer, table, and regression with n_source)",
    "y_source": "rows from a source (as in transfer, table, and regression with n_source)",
    "noise": "responses that are a known function plus noise",
    "labels": "a noise that may vary with x (as in regression)",
    "X_target": "unlabelled rows from the test law",
    "smoothness": "a Sobolev smoothness and a constant C (as in sobolev_rate and transfer)",
    "truth": "the function that the fit estimates",
    "test law": "a law to draw test inputs from (as in regression)",
    "weighted learner": "a learner that takes weights (as in table)",
}
