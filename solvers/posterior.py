"""The standard deviation of the Gaussian process whose posterior mean is the fit."""

from typing import Any

import numpy as np

import solvers.direct as direct
from solvers.arrays import FloatArray, spans
from solvers.kernels.base import Kernel
from solvers.nystrom.basis import from_centers
from solvers.problem import Sizes
from solvers.solving import solve_quietly

_DIRECT_ROWS = 5000
_FINEST_TOL = 1e-11  # that the iterative methods reach


def posterior_std(
    kernel: Kernel,
    X: FloatArray,
    weights: FloatArray,
    lam: float,
    T: FloatArray,
    intercept: bool,
    **options: Any,
) -> tuple[FloatArray, float]:
    """σ at T and its relative error, where σ² = k(t, t) − k(t, X)(K + nλW⁻¹)⁻¹k(X, t).

    What is subtracted is the fit to k(X, t), at t, so any method serves. With `centers`, k(X, t)
    is projected on their span. An `intercept` has a flat prior. `options` are those of `solve`.
    """
    n, tol, prior = len(X), options.pop("tol"), kernel.diagonal(T)
    at_once = int(np.clip(options["memory"] / (400 * n), 1, 2048))
    options["weights"] = weights
    if options["method"] == "auto" and options["centers"] is None:
        fits = direct.needs(Sizes(n, X.shape[1], at_once, 1)) < options["memory"]
        if fits and n < _DIRECT_ROWS:  # it has the most digits, and so many columns repay it
            options["method"] = "direct"
    basis = None if options["centers"] is None else from_centers(kernel, options["centers"])
    log_lam, variance, worst = np.log(lam) if lam else -np.inf, prior.copy(), 0.0
    for some in spans(len(T), at_once):
        points = T[some]
        if basis is None:
            Y = kernel.matrix(X, points)
        else:
            loads = basis.features(kernel, points).T
            Y = np.vstack([basis.features(kernel, X[rows]) @ loads for rows in spans(n, 2048)])
        Y[np.abs(Y) < 1e-90] = 0  # too small to matter, and for `solve` to take
        Y, asked = np.hstack([Y, np.ones((n, int(intercept)))]), tol / 100
        for _ in range(2):  # the subtraction shows how many digits it needs
            fit = solve_quietly(kernel, X, Y, log_lam, at=points, tol=asked, **options)
            values, error = fit.predict_with_error(points)
            explained = values.diagonal()
            variance[some] = np.maximum(prior[some] - explained, 0)
            # A variance of 0, as at a row when λ = 0, can only be met beside the prior's.
            cancelled = np.abs(explained) / (2 * variance[some] + tol * prior[some] + 1e-300)
            error *= cancelled.max()
            if not error > tol or not fit.error <= asked or fit.method == "direct":
                break
            asked = max(tol / cancelled.max() / 3, _FINEST_TOL)
        if intercept:
            precision = weights @ (1 - fit.predict_with_error(X)[0][:, -1]) / (n * lam)
            variance[some] += (1 - values[:, -1]) ** 2 / precision
        worst = max(worst, np.nan_to_num(error, nan=np.inf))
    return np.sqrt(variance), worst
