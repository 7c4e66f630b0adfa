"""λ paths that record their error in place of warning, since most of their λ will be discarded."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from solvers.arrays import FloatArray
from solvers.fit import AccuracyWarning, Fit
from solvers.kernels.base import KernelLike
from solvers.mercer.fitting import ExtrapolationWarning
from solvers.solving import solve


@dataclass(frozen=True, eq=False)
class Path:
    """A predictor with a column for each λ. `error` grows if a prediction is worse than the fit."""

    fit: Fit
    error: FloatArray

    def __call__(self, T: FloatArray) -> FloatArray:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ExtrapolationWarning)
            values = self.fit.predict(T)
        for each in caught:
            if isinstance(each.message, ExtrapolationWarning):
                which = self.fit.log_lam[:, None] == each.message.log_lam
                np.maximum(
                    self.error, np.where(which, each.message.error, 0).max(1), out=self.error
                )
            else:
                warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
        return values


@dataclass(frozen=True)
class Ridge:
    """A kernel, and the keywords to solve it with."""

    kernel: KernelLike
    options: Mapping[str, Any] = field(default_factory=dict)

    def path(self, X: FloatArray, y: FloatArray, log_lam: FloatArray) -> Path:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AccuracyWarning)
            fit = solve(self.kernel, X, y, log_lam, **self.options)
        return Path(fit, fit.error.copy())
