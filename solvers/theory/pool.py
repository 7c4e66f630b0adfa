"""The risk of a fit to some of a pool's rows, averaged over which (after Malzahn and Opper)."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, lapack, solve

from solvers.arrays import (
    FloatArray,
    Mask,
    column_names,
    floats,
    points,
    real_array,
    require_columns,
)
from solvers.kernels.base import KernelLike
from solvers.kernels.vetting import vetted
from solvers.problem import MEMORY
from solvers.theory.equivalents import Prediction, check_setting, non_negative

_MAX_ROUNDS, _SETTLED = 100, 3e-4
_SMALLEST_RIDGE = 1e-13  # of the trace of K; a smaller one is lost to rounding


def pool_bytes(rows: int, tests: int) -> int:
    return 8 * rows * (5 * rows + 3 * tests)


@dataclass(frozen=True, eq=False)
class Pool:
    """Rows that each enter the fit with some chance. All arrays but X have an entry for each.

    y, sd    the response, and that of any further noise, which is averaged over
    masses   each row's share of the test law; it is scored where it is left out
    weights  in the fit. A row whose chance or weight is 0 serves only as a test
    """

    X: FloatArray
    y: FloatArray
    chances: FloatArray
    masses: FloatArray
    sd: FloatArray
    weights: FloatArray

    def predict(self, kernel: KernelLike, lam: float) -> Prediction:
        used = self.chances * self.weights > 0
        if not used.any():
            return Prediction(float(self.masses @ self.y**2), 0.0)
        K = vetted(kernel, self.X)(self.X, self.X[used])
        ridges = self.chances.sum() * lam / self.weights[used]
        floor = _SMALLEST_RIDGE * K[used].trace() + 1e-150
        found, m = self._at(K, used, np.maximum(ridges, floor))
        if ridges.min() < floor and m.min() < 1e4 * floor:  # the floor may have had a say
            other = self._at(K, used, np.maximum(ridges, 30 * floor))[0]
            gap = abs(other.risk - found.risk) / (found.risk + 1e-300)
            return replace(found, error=found.error + gap)
        return found

    def _at(self, K: FloatArray, used: Mask, ridges: FloatArray) -> tuple[Prediction, FloatArray]:
        chances, y, noise = self.chances[used], self.y[used], self.sd[used] ** 2
        m, root, error = _effective_ridges(K[used], chances, ridges)
        A, odds = root.T @ root, (1 - chances) / chances
        S, alpha = K[~used] @ A, A @ y
        missed = S @ y - self.y[~used]
        reach = self.masses[~used] @ np.square(S, out=S)
        # Divided by Aᵢᵢ, so that row i gives the error at i of the fit that lacks it.
        alpha, A = alpha / A.diagonal(), np.square(A / A.diagonal()[:, None], out=A)
        alone = np.column_stack([alpha**2, A @ noise])
        A *= -odds
        np.fill_diagonal(A, 1)
        left_out = solve(A, alone, overwrite_a=True, check_finite=False)
        if left_out.min() < -1e-9 * np.abs(left_out).max():  # at the peak of interpolation
            return Prediction(math.inf, math.inf), m
        bias2, variance = (reach * odds + self.masses[used]) @ left_out
        bias2 += self.masses[~used] @ missed**2
        variance += (reach - self.masses[used]) @ noise
        return Prediction(float(bias2), float(variance), error=error), m


def _effective_ridges(
    K: FloatArray, chances: FloatArray, ridges: FloatArray
) -> tuple[FloatArray, FloatArray, float]:
    """m, a root of (K + diag m)⁻¹, and the relative error that is left in m."""
    lowest, highest = np.log([ridges, ridges + (1 - chances) * K.diagonal()] / chances)
    log_m, ends, steps = highest, list[FloatArray](), list[FloatArray]()
    for _ in range(_MAX_ROUNDS):
        m = np.exp(log_m)
        factor = cholesky(K + np.diag(m), lower=True, overwrite_a=True, check_finite=False)
        root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        unexplained = np.maximum(1 / np.einsum("ij,ij->j", root, root) - m, 0)
        step = np.log((ridges + (1 - chances) * unexplained) / (chances * m))
        if (size := np.abs(step).max()) < _SETTLED:
            return m, root, 5 * _SETTLED
        # Anderson's acceleration, since near interpolation the steps shrink slowly.
        ends, steps = [*ends[-10:], log_m + step], [*steps[-10:], step]
        mixture = np.linalg.lstsq(np.diff(steps, axis=0).T, step)[0]
        log_m = np.clip(ends[-1] - np.clip(mixture @ np.diff(ends, axis=0), -2, 2), lowest, highest)
    return m, root, size * _MAX_ROUNDS


def predict_risk_pool(
    kernel: KernelLike,
    X: ArrayLike,
    y: ArrayLike,
    n: float,
    lam: float,
    noise: ArrayLike = 0.0,
    *,
    X_test: ArrayLike | None = None,
    y_test: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    memory: float = MEMORY,
) -> Prediction:
    """The mean test error of ridge regression on n rows, drawn from M without replacement.

    It needs no model of the data. With δ = n/M and A = (K + diag m)⁻¹, each row's effective ridge
    solves δmᵢ = nλ/wᵢ + (1 − δ)(1/Aᵢᵢ − mᵢ), and the mean fit is K(x, X)Ay. The squared errors at
    rows left out solve Aᵢᵢ²Eᵢ = (Ay)ᵢ² + ρ Σⱼ≠ᵢ Aᵢⱼ²Eⱼ, with ρ = 1/δ − 1. The fit at x varies by
    ρ Σⱼ (K(x, X)A)ⱼ²Eⱼ about its mean. It takes about ten factorisations of K.

    Parameters
    ----------
    kernel : Kernel or callable
    X, y : arrays of shape (M, d) and (M,)
        The pool.
    n, lam : float
        The sample size, at most M, and λ ≥ 0.
    noise : float or array of shape (M,)
        The standard deviation of any noise that is added to y, and not to the test's responses.
    X_test, y_test : arrays of shape (t, d) and (t,), optional
        By default, each row of the pool is a test of the fits that lack it.
    weights : array of shape (M,), optional
        As in `solve`.
    memory : float
        The bytes that it may use. It needs 40M² + 24Mt.

    Returns
    -------
    Prediction
        `variance` is what `noise` adds, `bias2` is the rest, and `risk` is their sum.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((400, 20))
    >>> pool = solvers.predict_risk_pool(solvers.Linear(), X, X[:, 0], n=60, lam=1e-6, noise=1)
    >>> round(pool.risk, 1)  # 20/(n − 21)
    0.5
    """
    require_columns("X_test", X_test, column_names(X))
    X = floats(points("X", X))
    if (X_test is None) != (y_test is None):
        raise ValueError("Give both X_test and y_test, or neither.")
    T = X[:0] if X_test is None else floats(points("X_test", X_test, X.shape[1]))
    y, wanted = real_array("y", y), np.empty(0) if y_test is None else real_array("y_test", y_test)
    if y.shape != (M := len(X),) or wanted.shape != (t := len(T),):
        raise ValueError("y and y_test must have one number for each row of X and of X_test.")
    check_setting(n, lam, 0)
    if n > M:
        raise ValueError(f"n is {n:g}, but the pool has {M} rows. Give a larger pool.")
    if (needed := pool_bytes(M, t)) > memory:
        raise ValueError(f"This pool needs {needed:.2g} bytes. Raise memory, or give fewer rows.")
    sd = non_negative("noise", np.full(M, noise) if np.ndim(noise) == 0 else noise, (M,))
    w = non_negative("weights", np.ones(M) if weights is None else weights, (M,))
    chances, sd, w = (np.pad(each, (0, t)) for each in (np.full(M, n / M), sd, w))
    masses = np.append(np.zeros(M), np.full(t, 1 / t)) if t else np.full(M, 1 / M)
    pool = Pool(np.vstack([X, T]), floats(np.append(y, wanted)), chances, masses, sd, w)
    return pool.predict(kernel, lam)
