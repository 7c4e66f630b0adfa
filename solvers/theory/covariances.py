"""Linear ridge regression, trained under one covariance and scored under another."""

import math

import numpy as np
from numpy.typing import ArrayLike

from solvers.arrays import EPS, FloatArray, floats, real_array
from solvers.theory.equivalents import Prediction, check_setting


def principal_axes(name: str, covariance: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The eigenvalues, falling, with 0 for those within rounding; and the vectors, as columns."""
    size = np.abs(covariance).max()
    if not np.isfinite(size) or np.abs(covariance - covariance.T).max() > 1e-12 * size:
        raise ValueError(f"{name} must be finite and symmetric.")
    values, vectors = (each[..., ::-1] for each in np.linalg.eigh(covariance))
    floor = 4 * len(values) * EPS * np.abs(values).max()
    if values[-1] < -floor:
        raise ValueError(f"{name} must have no negative eigenvalue, but has {values[-1]:.3g}.")
    leading = np.argmax(np.abs(vectors) > 1e-6, axis=0)  # signs that no library has a say in
    signs = np.sign(vectors[leading, np.arange(len(values))])
    return np.where(values > floor, values, 0), vectors * signs


def predict_risk_shifted(
    covariance: ArrayLike,
    coefficients: ArrayLike,
    n: float,
    lam: float,
    noise: float,
    *,
    test_covariance: ArrayLike | None = None,
    test_coefficients: ArrayLike | None = None,
) -> Prediction:
    """Linear ridge regression's risk, trained under (Σ, β) and scored under (Σ′, β′).

    κ is the greater root of κ(1 − tr Σ(Σ+κ)⁻¹/n) = λ. With R = (Σ+κ)⁻¹, the variance is σ²v,
    where v = tr Σ′ΣR² / (n − tr Σ²R²). The squared bias is ‖ΣRβ − β′‖² under Σ′, plus vκ²βᵀΣR²β.

    Parameters
    ----------
    covariance, test_covariance : array of shape (d, d), or (d,) for a diagonal
        Σ and Σ′, of inputs of mean 0. They may be singular. By default Σ′ is Σ.
    coefficients, test_coefficients : array of shape (d,)
        β and β′. By default β′ is β.
    n, lam, noise : float
        The sample size, λ, and the noise's standard deviation σ. λ may be negative; where −λ
        would lie within the sample's spectrum, the prediction is NaN.

    Returns
    -------
    Prediction
        With `bias2`, `variance` and `risk`.

    Examples
    --------
    >>> ones = np.ones(50)
    >>> shifted = solvers.predict_risk_shifted(ones, ones, 150, 0, 1, test_covariance=2 * ones)
    >>> round(shifted.risk, 6)
    1.0
    """
    beta = floats(real_array("coefficients", coefficients))
    wanted = beta if test_coefficients is None else real_array("coefficients", test_coefficients)
    given = covariance, covariance if test_covariance is None else test_covariance
    S, T = (floats(real_array("covariance", each)) for each in given)
    if (
        beta.ndim != 1
        or wanted.shape != beta.shape
        or {S.shape, T.shape} - {(d := len(beta),), (d, d)}
    ):
        raise ValueError("coefficients must have shape (d,), and covariances (d, d) or (d,).")
    if S.ndim == T.ndim == 1:
        if min(S.min(), T.min()) < 0:
            raise ValueError("a variance must not be negative.")
        return between_covariances(S, T, beta, floats(wanted), n, lam, noise)
    S, T = (np.diag(each) if each.ndim == 1 else each for each in (S, T))
    principal_axes("test_covariance", T)
    mu, U = principal_axes("covariance", S)
    return between_covariances(mu, U.T @ T @ U, beta @ U, wanted @ U, n, lam, noise)


def between_covariances(
    mu: FloatArray,
    test: FloatArray,
    beta: FloatArray,
    test_beta: FloatArray,
    n: float,
    lam: float,
    noise: float,
) -> Prediction:
    """Along the training law's principal axes. `test` is Σ′ there, or its diagonal."""
    check_setting(n, abs(lam), noise)
    kappa = _effective_ridge(mu[mu > 0], n, lam)
    total = np.where(mu > 0, mu + kappa, 1)
    shares, miss = mu / total**2, mu / total * beta - test_beta
    if (room := n - shares @ mu) <= 1e-9 * n:
        return Prediction(math.inf, math.inf)
    spread = shares @ (test if test.ndim == 1 else test.diagonal()) / room
    bias2 = test @ miss**2 if test.ndim == 1 else miss @ test @ miss
    return Prediction(float(bias2 + spread * kappa**2 * shares @ beta**2), float(spread * noise**2))


def _effective_ridge(mu: FloatArray, n: float, lam: float) -> float:
    from scipy.optimize import brentq

    if not len(mu) or (lam == 0 and len(mu) <= n):
        return lam

    def excess(kappa: float) -> float:
        return float(kappa * (1 - np.sum(mu / (mu + kappa)) / n) - lam)

    def slope(kappa: float) -> float:
        return float(1 - np.sum((mu / (mu + kappa)) ** 2) / n)

    highest, exactly = 2 * (mu.sum() / n + abs(lam)), {"xtol": 1e-300, "maxiter": 2000}
    turn = brentq(slope, -mu.min() * (1 - 0.5 / math.sqrt(max(n, 1))), highest, **exactly)
    return math.nan if excess(turn) > 0 else float(brentq(excess, turn, highest, **exactly))
