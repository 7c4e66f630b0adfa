"""The result of a solve."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from solvers.arrays import FloatArray, Indices, Mask, floats, points, require_columns, spans
from solvers.kernels.base import Kernel
from solvers.linalg.compiled_kernel import fastest
from solvers.linalg.probes import outline
from solvers.linalg.products import product
from solvers.method import Check, CheckedPredictor, Predictor, Solution

_ROWS_AT_ONCE = 4096
_SCATTER = 3  # two estimates of one error may differ by this factor


class AccuracyWarning(UserWarning):
    """The estimated error at some λ is above `tol`.

    Examples
    --------
    To make a miss an exception:

    >>> import warnings
    >>> x = np.linspace(0, 1, 50)
    >>> with warnings.catch_warnings(action="error", category=solvers.AccuracyWarning):
    ...     solvers.solve(solvers.Gaussian(), x, x, log_lam=-70, method="direct")
    Traceback (most recent call last):
    solvers.fit.AccuracyWarning: ...
    """


@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = Σⱼ k(x, centersⱼ) · coefficientsⱼ."""

    kernel: Kernel
    centers: FloatArray  # (m, d)
    coefficients: FloatArray  # (m, k, lams)

    def __call__(self, T: FloatArray) -> FloatArray:
        m, k, lams = self.coefficients.shape
        values = product(self.kernel, T, self.centers, self.coefficients.reshape(m, k * lams))
        return values.reshape(len(T), k, lams)


class Part(NamedTuple):
    """One method's answer for the λ at positions `lams`."""

    method: str
    predictor: Predictor
    lams: Indices
    kept: Mask  # which of them no other method did better
    check: Check | None = None
    allowed: FloatArray | float = 0.0  # for each λ, the error up to which `check` finds nothing new

    @classmethod
    def of(cls, method: str, solution: Solution, lams: Indices, tol: float) -> "Part":
        allowed = np.maximum(tol, _SCATTER * solution.error)
        return cls(method, solution.predictor, lams, lams >= 0, solution.check, allowed)

    def for_rows(self, count: int) -> "Part":
        """The same part, with a compiled kernel if predicting this many rows repays it."""
        if type(f := self.predictor) is not Expansion:
            return self
        kernel = fastest(f.kernel, f.centers.shape[1], count * len(f.centers))
        return self if kernel is f.kernel else self._replace(predictor=replace(f, kernel=kernel))

    def misses(self, at: FloatArray | None) -> FloatArray:
        """What `predict` would find wrong at these points, from a sample of them."""
        return np.zeros(len(self.lams)) if at is None else self.predict(outline(at))[1]

    def predict(self, T: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The values at the kept λ, and the errors that `CheckedPredictor.checked` gives."""
        if isinstance(self.predictor, CheckedPredictor):
            values, misses = self.predictor.checked(T)
        else:
            values, misses = self.predictor(T), np.zeros(len(self.lams))
        if self.check is not None:
            with np.errstate(all="ignore"):
                error = np.nan_to_num(self.check(T, values), nan=np.inf, posinf=np.inf)
            misses = np.where(error > self.allowed, error, 0.0)
        return values if self.kept.all() else values[:, :, self.kept], misses[self.kept]


@dataclass(frozen=True, eq=False)
class Fit:
    """The fitted functions, one for each column of y and each λ.

    Attributes
    ----------
    log_lam : float or array
        As given to `solve`.
    error : float or array, in the shape of `log_lam`
        The estimated relative error of predictions, against exact arithmetic.

    Examples
    --------
    >>> x = np.linspace(0, 1, 50)
    >>> fit = solvers.solve(solvers.Matern(), x, x**2, log_lam=[-12, -6, 0], method="direct")
    >>> fit.predict([0.25, 0.5]).shape, fit.error.shape, fit.method
    ((2, 3), (3,), 'direct')
    """

    log_lam: Any
    error: Any
    _parts: Sequence[Part] = field(repr=False)
    _d: int = field(repr=False)
    _y_shape: tuple[int, ...] = field(repr=False)  # () or (k,)
    _columns: tuple[object, ...] | None = field(repr=False)

    @property
    def method(self) -> str:
        """The method used; like "direct+mercer" where `auto` divided the λ between two."""
        return "+".join(dict.fromkeys(part.method for part in self._parts))

    @property
    def centers(self) -> FloatArray | None:
        """The Nyström basis, of shape (m, d). None for the other methods."""
        predictor = self._parts[0].predictor
        if self.method == "nystrom" and isinstance(predictor, Expansion):
            return predictor.centers
        return None

    def predict(self, T: ArrayLike) -> FloatArray:
        """The values at T, (t, d), with shape (t[, k][, len(log_lam)]).

        Gives an `AccuracyWarning` if the method finds that it misses `tol` at these points.
        """
        values, misses = self._predict(T)
        for part in self._parts:
            if worst := misses[part.lams[part.kept]].max():
                message = (
                    f"{part.method} missed tol at points outside the data's range or far from its "
                    f"rows, with an error of up to {worst:.1e}. Give them to `solve` as at=, or "
                    "try a smaller tol, a larger λ or nearer points."
                )
                warnings.warn(message, AccuracyWarning, stacklevel=2)
        return values

    def predict_with_error(self, T: ArrayLike) -> tuple[FloatArray, Any]:
        """`predict` without its warning.

        Returns
        -------
        values : array of shape (t[, k][, len(log_lam)])
        error : float or array, in the shape of `log_lam`
            `self.error`, or the larger error at T for a λ that `predict` would warn of.

        Examples
        --------
        >>> x = np.linspace(0, 1, 50)
        >>> fit = solvers.solve(solvers.Gaussian(0.3), x, x**2, -12)
        >>> values, error = fit.predict_with_error([0.5])
        >>> print(values.round(2), error < 1e-6)
        [0.25] True
        """
        values, misses = self._predict(T)
        return values, np.maximum(self.error, misses.reshape(np.shape(self.log_lam)))

    def _predict(self, T: ArrayLike) -> tuple[FloatArray, FloatArray]:
        require_columns("T", T, self._columns)
        T = points("T", T, self._d)
        parts = [part.for_rows(len(T)) for part in self._parts]
        if len(parts) == 1 and parts[0].kept.all() and 0 < len(T) <= _ROWS_AT_ONCE:
            values, misses = parts[0].predict(floats(T))
            return self._shaped(values), misses
        misses = np.zeros(np.size(self.log_lam))
        values = np.full((len(T), *(self._y_shape or (1,)), len(misses)), np.nan)
        for rows in spans(len(T), _ROWS_AT_ONCE):
            for part in parts:
                lams = part.lams[part.kept]
                values[rows, :, lams], missed = part.predict(floats(T[rows]))
                misses[lams] = np.maximum(misses[lams], missed)
        return self._shaped(values), misses

    def _shaped(self, values: FloatArray) -> FloatArray:
        return values.reshape(len(values), *self._y_shape, *np.shape(self.log_lam))
