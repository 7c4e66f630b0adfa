"""Importance-weighted kernel ridge regression, as a scikit-learn estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from solvers.arrays import FloatArray, floats, real_array
from solvers.kernels.base import KernelLike
from solvers.kernels.gaussian import Gaussian
from solvers.weighting.tuning import LAMS, Tuned, tuned
from solvers.weighting.weights import ImportanceWeights, importance_weights


class ImportanceWeightedRidge(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Minimise Σ wᵢ (b + f(xᵢ) − yᵢ)² / Σ wᵢ + λ‖f‖², for w estimated from unlabelled target rows.

    b is the weighted mean of y. λ minimises the cross-validation error under the same weights,
    which estimates the error on the target.

    Args:
        kernel: as in `solve`. By default a Gaussian whose ℓ² is the sum of X's variances.
        lams: the candidates for λ. By default 19, from 1e-8 to 10.
        ratio_method, relative, clip: `method`, `relative` and `clip` of `importance_weights`.
        folds: row i is held out in fold i mod `folds`.
        method, tol, rank, seed: as in `solve`.

    Attributes:
        weights_, ess_: the weights, (n,), and their effective sample size.
        lam_, cv_errors_: the λ chosen, and each candidate's weighted error.
        kernel_, intercept_, error_: the kernel, b, and the solver's estimate of its own error.
    """

    # With metadata routing on, a Pipeline or a search passes X_target without being asked to.
    __metadata_request__fit = {"X_target": True}  # noqa: RUF012

    def __init__(
        self,
        kernel: KernelLike | None = None,
        lams: ArrayLike | None = None,
        *,
        ratio_method: Any = "classifier",
        relative: float = 0.0,
        clip: float | None = 10.0,
        folds: int = 5,
        method: str = "auto",
        tol: float = 1e-6,
        rank: int | None = None,
        seed: int = 0,
    ) -> None:
        self.kernel = kernel
        self.lams = lams
        self.ratio_method = ratio_method
        self.relative = relative
        self.clip = clip
        self.folds = folds
        self.method = method
        self.tol = tol
        self.rank = rank
        self.seed = seed

    def fit(self, X: ArrayLike, y: ArrayLike, X_target: ArrayLike | None = None) -> Self:
        """Fit source rows X, (n, d), and y, (n,). Without X_target, (m, d), weights are equal.

        X_target must be in the units of X: give a Pipeline `transform_input=["X_target"]`.
        """
        rows, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        lams = LAMS if self.lams is None else floats(real_array("lams", self.lams)).reshape(-1)
        if not (lams.size and lams.min() > 0):
            raise ValueError(f"lams must be positive numbers, not {self.lams!r}.")
        if not (isinstance(self.folds, Integral) and self.folds >= 2):
            raise ValueError(f"folds must be a whole number, at least 2, not {self.folds!r}.")

        weights = self._weights(rows, X_target)
        kernel = self.kernel
        if kernel is None:
            kernel = Gaussian(float(np.sqrt(rows.var(axis=0).sum())) or 1.0)
        options = {name: getattr(self, name) for name in ("folds", "method", "tol", "rank", "seed")}
        self._model: Tuned = tuned(
            [kernel], rows, floats(real_array("y", y)), weights.values, lams=lams, **options
        )
        self.weights_, self.ess_ = weights.values, weights.ess
        self.lam_, self.cv_errors_ = self._model.lam, self._model.losses[0]
        self.kernel_, self.intercept_ = kernel, self._model.intercept
        self.error_ = self._model.fit.error
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self, "lam_")
        return self._model(validate_data(self, X, dtype=np.float64, reset=False))

    def _weights(self, X: FloatArray, X_target: ArrayLike | None) -> ImportanceWeights:
        if X_target is None:
            return ImportanceWeights(np.ones(len(X)))
        target = validate_data(self, X_target, dtype=np.float64, reset=False)
        return importance_weights(
            X,
            target,
            method=self.ratio_method,
            relative=self.relative,
            clip=self.clip,
            seed=self.seed,
        )
