"""λ paths that record their error in place of warning, since most of their λ will be discarded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from solvers.arrays import FloatArray
from solvers.fit import Fit
from solvers.kernels.base import KernelLike
from solvers.solving import solve_quietly


@dataclass(eq=False)
class Path:
    """A predictor whose last axis runs over λ. `error` is the worst of the fit and its calls."""

    fit: Fit
    error: FloatArray

    def __call__(self, T: FloatArray) -> FloatArray:
        values, error = self.fit.predict_with_error(T)
        self.error = np.maximum(self.error, error)  # a loaded array may be read-only
        return values


@dataclass(frozen=True)
class Ridge:
    """A kernel, and the keywords to solve it with."""

    kernel: KernelLike
    options: Mapping[str, Any] = field(default_factory=dict)

    def path(
        self,
        X: FloatArray,
        y: FloatArray,
        log_lam: FloatArray,
        weights: FloatArray | None = None,
        at: FloatArray | None = None,
    ) -> Path:
        """The fits to y, of shape (n,) or (n, k), at each λ. It never warns."""
        fit = solve_quietly(self.kernel, X, y, log_lam, weights=weights, at=at, **self.options)
        return Path(fit, np.array(fit.error))
