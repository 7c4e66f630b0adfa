"""Smoothness-adaptive transfer learning as a scikit-learn estimator."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from solvers.arrays import FloatArray, floats, real_array
from solvers.fit import AccuracyWarning
from solvers.kernels.base import KernelLike
from solvers.kernels.gaussian import Gaussian
from solvers.method import Predictor
from solvers.transfer.adaptive import (
    CANDIDATES,
    Adaptive,
    Candidates,
    Chosen,
    CrossValidated,
    exponential_schedule,
)
from solvers.transfer.paths import Ridge
from solvers.transfer.phases import Guarded, Learner, TwoPhase, guarded, two_phase

MIN_ROWS = 4
# With C=None, the C that are tried give the smoothest candidate these log λ.
_LOG_LAMS = -np.array([1.0, 2, 3, 4, 6, 8, 11, 15])


class SATL(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """f̂ = f̂_S + δ̂: a fit to the source, plus a fit to the target's residuals from it.

    Each phase fits λ = exp(−C·n^(2/(2α+d))) for every candidate smoothness α on half of its rows,
    and keeps the best on the other half (Lin and Reimherr, 2024, Algorithm 2). There is no
    intercept. With no source, it is that adaptive fit to X and y alone.

    Parameters
    ----------
    kernel : Kernel or callable, optional
        By default a Gaussian whose length scale is a fifth of the diagonal of the box that holds
        the phase's rows.
    C : float or sequence of float, optional
        Of several, each phase chooses one by 5-fold cross-validation. By default the choice is
        from a range that suits the phase's n and d.
    candidates : {"integer", "log"} or sequence of float
        The values of α, all above d/2. "log" spaces them by 1/log n.
    refit : bool
        Fit each phase's choice again on all of its rows.
    guard : bool
        Mix with the fit to the target alone, by cross-validation, so that a misleading source
        does little harm.
    shuffle : bool
        Shuffle the rows before halving them. Without it, the first half trains.
    method, tol
        As in `solve`.
    seed : int
        Decides the shuffle.

    Attributes
    ----------
    source_ : estimator or None
        The fitted source model. Pass it to `fit` to serve another target.
    alpha_, C_, log_lam_ : float
        What the target's phase chose.
    share_ : float
        The weight of the transferred fit: 1 without `guard`, and 0 without a source.
    error_ : float
        The solver's estimate of its relative error in the target's phase.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, X_source = rng.random((40, 1)), rng.random((400, 1))
    >>> y_source = rng.normal(np.sin(6 * X_source[:, 0]), 0.05)
    >>> y = rng.normal(np.sin(6 * X[:, 0]) + 1, 0.05)
    >>> model = solvers.SATL().fit(X, y, X_source, y_source)
    >>> model.predict([[0.25]]).round(1)  # the truth is 2.0
    array([2.1])
    """

    def __init__(
        self,
        kernel: KernelLike | None = None,
        C: ArrayLike | None = None,
        *,
        candidates: str | ArrayLike = "integer",
        refit: bool = False,
        guard: bool = False,
        shuffle: bool = True,
        method: str = "auto",
        tol: float = 1e-6,
        seed: int = 0,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.candidates = candidates
        self.refit = refit
        self.guard = guard
        self.shuffle = shuffle
        self.method = method
        self.tol = tol
        self.seed = seed

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_source: ArrayLike | None = None,
        y_source: ArrayLike | None = None,
        source: Any = None,
    ) -> Self:
        """Fit to the target's X (n, d) and y (n,).

        Give either the source's rows, or as `source` any fitted model with `predict`, which is
        used as it is.
        """
        checks = {"dtype": np.float64, "y_numeric": True, "ensure_min_samples": MIN_ROWS}
        rows, values = validate_data(self, X, y, **checks)
        if (X_source is None) != (y_source is None):
            raise ValueError("Give both X_source and y_source, or neither.")
        if X_source is not None and y_source is not None:
            if source is not None:
                raise ValueError("Give the source's rows or a fitted `source`, not both.")
            validate_data(self, X_source, y_source, reset=False, **checks)
            source = type(self)(**self.get_params(deep=False)).fit(X_source, y_source)
        elif source is not None and not hasattr(source, "predict"):
            raise ValueError(f"source must be a fitted model with `predict`, not {source!r}.")
        self.source_ = source

        order = np.arange(len(rows))
        if self.shuffle:
            np.random.default_rng(self.seed).shuffle(order)
        rows, values, learn = rows[order], floats(values[order]), self._learner(rows)
        self._model: Chosen | TwoPhase[Chosen] | Guarded[Chosen]
        if source is None:
            self._model = phase = learn(rows, values)
            self._phases, self.share_ = [phase], 0.0
        elif self.guard:
            self._model = mixed = guarded(learn, self._as_predictor(source), rows, values)
            self._phases, self.share_ = [mixed.transferred.offset, mixed.alone], mixed.share.item()
        else:
            self._model = both = two_phase(learn, self._as_predictor(source), rows, values)
            self._phases, self.share_ = [both.offset], 1.0

        phase = self._phases[0]
        self.alpha_, self.C_ = phase.candidate.item(), phase.C.item()
        self.log_lam_, self.error_ = phase.log_lam.item(), self._error(above=self.tol)
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        """The fitted target function at X, of shape (len(X),)."""
        check_is_fitted(self)
        values = self._model(validate_data(self, X, dtype=np.float64, reset=False))
        self._error(above=max(self.tol, self.error_))
        return values[:, 0]

    def _error(self, above: float) -> float:
        error = float(max(phase.error.item() for phase in self._phases))
        if not error <= above:
            message = (
                f"SATL missed tol={self.tol:g}, with an error of {error:.1e}. "
                "Try a smaller C, smoother candidates or a larger tol."
            )
            warnings.warn(message, AccuracyWarning, stacklevel=3)
        return error

    def _as_predictor(self, source: Any) -> Predictor:
        names = getattr(self, "feature_names_in_", None)
        return _Source(source, names if hasattr(source, "feature_names_in_") else None)

    def _learner(self, X: FloatArray) -> Learner[Chosen]:
        n, d = X.shape
        kernel = self.kernel
        if kernel is None:
            kernel = Gaussian(float(np.linalg.norm(np.ptp(X, axis=0))) / 5 or 1.0)
        candidates = self._candidates(d)
        if self.C is None:
            C = _LOG_LAMS / exponential_schedule(np.ones(1), candidates(n, d).max(), n // 2, d)
        else:
            C = floats(real_array("C", self.C)).ravel()
            if not (len(C) and C.min() > 0):
                raise ValueError(f"C must be one or more positive numbers, not {self.C!r}.")
        ridge = Ridge(kernel, {"method": self.method, "tol": self.tol})
        learner = Adaptive(ridge, C, candidates, self.refit)
        return learner if len(C) == 1 else CrossValidated(learner)

    def _candidates(self, d: int) -> Candidates:
        if isinstance(self.candidates, str):
            if self.candidates in CANDIDATES:
                return CANDIDATES[self.candidates]
        else:
            given = floats(real_array("candidates", self.candidates)).ravel()
            if given.size and given.min() > d / 2:
                return lambda n, d: given
        raise ValueError(
            f'candidates must be "integer", "log" or numbers above d/2 = {d / 2:g}, '
            f"not {self.candidates!r}."
        )


@dataclass(frozen=True, eq=False)
class _Source:
    """A fitted model as a predictor with one setting, given column names if it learnt them."""

    model: Any
    names: Any

    def __call__(self, T: FloatArray) -> FloatArray:
        rows: Any = T
        if self.names is not None:
            import pandas as pd

            rows = pd.DataFrame(T, columns=self.names)
        return floats(real_array("source.predict(X)", self.model.predict(rows))).reshape(len(T), 1)
