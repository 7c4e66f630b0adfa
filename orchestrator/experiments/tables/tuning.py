"""Ridge regression with an intercept, its kernel and λ chosen by weighted cross-validation."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solvers.arrays import FloatArray
from solvers.fit import AccuracyWarning, Fit
from solvers.kernels.base import KernelLike
from solvers.solving import solve
from solvers.transfer.phases import fold_rows

LAMS = np.logspace(-8, 1, 19)
ENOUGH_HELD_OUT = 400
RANKING_TOL = 1e-4  # enough to tell candidates apart
LARGEST_ERROR = 1e-2  # a candidate solved worse than this cannot win


@dataclass(frozen=True, eq=False)
class Tuned:
    """The refitted winner. `losses` has a row for each kernel and a column for each λ."""

    fit: Fit
    intercept: float
    kernel_index: int
    lam: float
    losses: FloatArray

    def __call__(self, T: FloatArray) -> FloatArray:
        return self.intercept + self.fit.predict(T)


def tuned(
    kernels: Sequence[KernelLike],
    X: FloatArray,
    y: FloatArray,
    weights: FloatArray | None = None,
    *,
    groups: NDArray[np.intp] | None = None,
    **options: Any,
) -> Tuned:
    """Minimise Σ wᵢ (f₋ᵢ(xᵢ) − yᵢ)² / Σ wᵢ, where f₋ᵢ is the weighted fit without row i's fold.

    With importance weights that estimates the risk on the target. Rows with one label in `groups`
    share a fold. Folds stop once the held-out rows' effective size is enough. `options` go to
    `solve`.
    """
    weights = np.ones(len(X)) if weights is None else weights
    groups = np.arange(len(X)) if groups is None else groups
    live = weights > 0
    X, y, weights = X[live], y[live], weights[live]
    labels, group_of = np.unique(groups[live], return_inverse=True)
    if len(labels) < 2:
        raise ValueError("Cross-validation needs two distinct rows of positive weight, or more.")

    ranking = options | {"tol": max(options.get("tol", 0), RANKING_TOL)}
    losses = np.zeros((len(kernels), len(LAMS)))
    seen = np.zeros(len(X), dtype=bool)
    for masks in fold_rows(len(labels)):
        train, held = (mask[group_of] for mask in masks)
        for kernel, loss in zip(kernels, losses, strict=True):
            with warnings.catch_warnings(action="ignore", category=AccuracyWarning):
                fit, intercept = _centred(kernel, X[train], y[train], weights[train], LAMS, ranking)
            squares = (intercept + fit.predict(X[held]) - y[held, None]) ** 2
            loss += np.where(fit.error <= LARGEST_ERROR, weights[held] @ squares, np.inf)
        seen |= held
        if weights[seen].sum() ** 2 >= ENOUGH_HELD_OUT * (weights[seen] @ weights[seen]):
            break
    losses /= weights[seen].sum()
    if not np.isfinite(losses).any():
        raise ValueError(
            "No λ could be solved for accurately. Check that the kernel is positive "
            "semi-definite, and scale the features."
        )

    best_kernel, best_lam = divmod(int(np.nanargmin(losses)), len(LAMS))
    fit, intercept = _centred(kernels[best_kernel], X, y, weights, LAMS[best_lam], options)
    return Tuned(fit, intercept, best_kernel, float(LAMS[best_lam]), losses)


def _centred(
    kernel: KernelLike,
    X: FloatArray,
    y: FloatArray,
    weights: FloatArray,
    lams: FloatArray,
    options: dict[str, Any],
) -> tuple[Fit, float]:
    intercept = float(np.average(y, weights=weights))
    fit = solve(kernel, X, y - intercept, np.log(lams), weights=weights / weights.mean(), **options)
    return fit, intercept
