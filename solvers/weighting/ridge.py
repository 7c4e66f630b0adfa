"""Importance-weighted kernel ridge regression, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import validate_data

from solvers.arrays import FloatArray, real_array
from solvers.estimators import KernelRidgeCV
from solvers.kernels.base import KernelLike
from solvers.problem import MEMORY
from solvers.weighting.weights import ImportanceWeights, importance_weights


class ImportanceWeightedRidge(KernelRidgeCV):
    """`KernelRidgeCV` under weights estimated from unlabelled target rows, with an intercept.

    The weights enter the cross-validation error too, so λ is chosen for the target.

    Parameters
    ----------
    ratio_method, relative, clip
        The `method`, `relative` and `clip` of `importance_weights`.
    kernel, lams, cv, method, tol, seed, rank, centers, memory
        As in `KernelRidgeCV`.

    Attributes
    ----------
    weights_ : array of shape (n,)
    ess_ : float
        The weights' effective sample size.
    intercept_ : float or array of shape (k,)
        The weighted mean of y.
    lam_, lams_, cv_errors_, fit_
        As in `KernelRidgeCV`.

    Examples
    --------
    >>> X = np.linspace(0, 1, 200)[:, None]
    >>> model = solvers.ImportanceWeightedRidge().fit(X, 2 * X[:, 0], X_target=np.sqrt(X))
    >>> model.predict([[0.75]]).round(2)
    array([1.5])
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
        cv: Any = 5,
        method: str = "auto",
        tol: float = 1e-6,
        seed: int = 0,
        rank: int | None = None,
        centers: ArrayLike | None = None,
        memory: float = MEMORY,
    ) -> None:
        solving = {"method": method, "tol": tol, "rank": rank, "centers": centers, "memory": memory}
        super().__init__(kernel, lams, cv=cv, seed=seed, **solving)  # type: ignore[arg-type]
        self.ratio_method = ratio_method
        self.relative = relative
        self.clip = clip

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_target: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit source rows X, (n, d), and y. Without X_target, (m, d), the weights are equal.

        X_target must be in the units of X: give a Pipeline `transform_input=["X_target"]`.
        """
        rows, y, *_ = self._checked(X, y, None)
        weights = ImportanceWeights(np.ones(len(rows)))
        if X_target is not None:
            weights = importance_weights(
                rows,
                validate_data(self, X_target, reset=False),
                method=self.ratio_method,
                relative=self.relative,
                clip=self.clip,
                seed=self.seed,
            )
        y = real_array("y", y)
        intercept = np.average(y, axis=0, weights=weights.values)
        super().fit(X, y - intercept, weights.values, groups)
        self.intercept_: FloatArray | float = intercept
        self.weights_, self.ess_ = weights.values, weights.ess
        return self
