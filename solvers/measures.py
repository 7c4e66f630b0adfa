"""`decompose`: one eigendecomposition, and from it every filter's fit and its statistics."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from solvers.arrays import (
    FloatArray,
    column_names,
    floats,
    points,
    real_array,
    require_columns,
    require_positive,
)
from solvers.fit import AccuracyWarning
from solvers.kernels.base import KernelLike
from solvers.kernels.vetting import vetted
from solvers.problem import MEMORY
from solvers.solving import checked_weights
from solvers.spectral.bases import Basis, KernelBasis, decomposition_bytes
from solvers.spectral.filters import Filter, named_filter


@dataclass(frozen=True, eq=False)
class FilteredFit:
    """A filter's fit to one y. Each statistic has the shape of `lam`, as its last axes.

    H is the matrix that takes y to f̂(X), and r = y − f̂(X). Where the fit interpolates, `loo` and
    `gcv` are their limits as ridge's λ falls to 0.
    """

    _basis: Basis
    _y: FloatArray
    _filter: Filter
    lam: Any
    _tol: float = np.inf
    _columns: tuple[object, ...] | None = None

    def predict(self, T: ArrayLike) -> FloatArray:
        """The values at T, (t, d), with shape (t[, len(lam)])."""
        require_columns("T", T, self._columns)
        T = floats(points("T", T, self._basis.X.shape[1]))
        if isinstance(self._basis, KernelBasis) and self._basis.kernel.user_code is None:
            values = self._basis.predictor(self._y[:, None], self._gains)(T)
        else:
            values = self._basis.predict(T, self._y[:, None], self._gains)
        error = self._basis.error(self._filter, np.ravel(self.lam), (T, self._y[:, None]))
        if (missed := error > np.maximum(self._tol, 3 * np.ravel(self.error))).any():
            message = (
                f"So far from the rows, rounding may leave an error of {error[missed].max():.1e}."
            )
            warnings.warn(message, AccuracyWarning, stacklevel=2)
        return np.asarray(self._shaped(values[:, 0]))

    @property
    def coefficients(self) -> FloatArray:
        """α, of shape (n, …), with f̂(x) = K(x, X)·α."""
        return self._on_all_rows(self._basis.coefficients(self._y[:, None], self._gains)[:, 0])

    @property
    def norm2(self) -> Any:
        """‖f̂‖² in the RKHS."""
        return self._shaped(self._basis.rkhs_norms2(self._y, self._gains))

    @property
    def leverages(self) -> FloatArray:
        """The diagonal of H, of shape (n, …)."""
        _, complements, scale = self._residuals
        return self._on_all_rows(1 - scale * complements)

    @property
    def dof(self) -> Any:
        """The degrees of freedom, tr H."""
        return self._shaped(self._basis.eigenvalues @ self._gains)

    @property
    def training_error(self) -> Any:
        """Σ wᵢrᵢ² / Σ wᵢ."""
        residuals, _, scale = self._residuals
        return self._mean_square(scale * residuals, 1.0)

    @property
    def loo(self) -> Any:
        """Σ wᵢ(rᵢ/(1 − Hᵢᵢ))² / Σ wᵢ: for ridge, the error at each row if its weight were 0."""
        residuals, complements, _ = self._residuals
        return self._mean_square(residuals, complements)

    @property
    def gcv(self) -> Any:
        """`training_error` / (1 − `dof`/n)², where n counts the rows of positive weight."""
        residuals, complements, _ = self._residuals
        return self._mean_square(residuals, complements.mean(axis=0))

    @property
    def error(self) -> Any:
        """An estimate of the relative error that rounding leaves in predictions."""
        return self._shaped(self._basis.error(self._filter, np.ravel(self.lam)))

    @cached_property
    def _gains(self) -> FloatArray:
        return self._basis.gains(self._filter, np.ravel(self.lam))

    @cached_property
    def _residuals(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        return self._basis.residuals(self._y, self._filter, np.ravel(self.lam))

    def _mean_square(self, residuals: FloatArray, divisor: FloatArray | float) -> Any:
        weights = self._basis.weights
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._shaped(weights @ np.square(residuals / divisor) / weights.sum())

    def _on_all_rows(self, values: FloatArray) -> FloatArray:
        padded = np.zeros((self._basis.n, values.shape[1]))
        padded[self._basis.live] = values
        return np.asarray(self._shaped(padded))

    def _shaped(self, values: FloatArray) -> Any:
        return values.reshape(values.shape[:-1] + np.shape(self.lam))[()]


@dataclass(frozen=True, eq=False)
class Decomposition:
    """What `decompose` returns."""

    _basis: KernelBasis
    _columns: tuple[object, ...] | None = None

    @property
    def eigenvalues(self) -> FloatArray:
        """Those of W^½ K W^½ / n, falling."""
        return np.pad(self._basis.eigenvalues, (0, self._basis.n - len(self._basis.live)))

    def fit(
        self,
        y: ArrayLike,
        lam: ArrayLike,
        filter: str = "ridge",
        *,
        step: float | None = None,
        order: int | None = None,
        tol: float = 1e-6,
    ) -> FilteredFit:
        """The fit K(x, X) W^½ g(W^½ K W^½ / n) W^½ y / n.

        Parameters
        ----------
        y : array of shape (n,)
        lam : float or sequence of float
            λ ≥ 0. At 0, every filter gives the least-squares fit of least norm.
        filter : {"ridge", "flow", "descent", "cutoff", "iterated"}
            g(s) is 1/(s + λ); (1 − exp(−s/λ))/s; (1 − (1 − step·s)^t)/s with
            t = round(1/(step·λ)); 1/s where s ≥ λ, and else 0; or (1 − (λ/(s + λ))^order)/s.
        step : float
            For "descent".
        order : int
            For "iterated".
        tol : float
            An `AccuracyWarning` is given if rounding may leave a larger relative error.
        """
        y, lams = floats(real_array("y", y)), real_array("lam", lam).astype(np.float64)
        if y.shape != (self._basis.n,):
            raise ValueError(f"y must have shape ({self._basis.n},) to match X, not {y.shape}.")
        if lams.ndim > 1 or not lams.size or lams.min() < 0:
            raise ValueError(f"lam must be a number, at least 0, or a list of them, not {lam!r}.")
        require_positive("tol", tol)
        named = named_filter(filter, step, order)
        fit = FilteredFit(self._basis, y.copy(), named, lams[()], tol, self._columns)
        if (missed := ~(np.ravel(fit.error) <= tol)).any():
            message = (
                f"Rounding may leave an error above tol={tol:g} at lam = "
                f"{lams.ravel()[missed].max():g}; see fit.error. Try a larger λ."
            )
            warnings.warn(message, AccuracyWarning, stacklevel=2)
        return fit


def decompose(
    kernel: KernelLike, X: ArrayLike, weights: ArrayLike | None = None, *, memory: float = MEMORY
) -> Decomposition:
    """Diagonalise W^½ K W^½ / n, after which each filter, λ and y costs only O(n²).

    Parameters
    ----------
    kernel : Kernel or callable
    X : array of shape (n, d)
    weights : array of shape (n,), optional
        As in `solve`: used as given, and a zero drops its row.
    memory : float
        The bytes that it may use. It needs 32n².

    Returns
    -------
    Decomposition
        With `eigenvalues`, and `fit(y, lam, filter="ridge")`. A fit has `predict`, `coefficients`,
        `norm2`, `leverages`, `dof`, `training_error`, `loo`, `gcv` and `error`.

    Examples
    --------
    >>> x = np.arange(1, 51) / 50
    >>> sample = solvers.decompose(solvers.Brownian(), x)
    >>> fit = sample.fit(np.sin(3 * x), lam=[0, 1e-3], filter="flow")
    >>> fit.dof.round(1)
    array([50. , 17.4])
    """
    columns, X = column_names(X), floats(points("X", X))
    if not len(X):
        raise ValueError("X has no rows.")
    if (needed := decomposition_bytes(len(X))) > memory:
        raise ValueError(
            f"Decomposing {len(X):,} rows needs {needed / 1e9:.3g} GB, but memory is "
            f"{memory / 1e9:.3g} GB. Raise it, or use `solve` for ridge regression."
        )
    given = checked_weights(weights, len(X))
    basis = KernelBasis(vetted(kernel, X), X, None if given is None else floats(given))
    return Decomposition(basis, columns)
