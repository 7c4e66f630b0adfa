"""Predictions from the kernel's spectrum (Sollich; Bordelon et al.; Simon et al.)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from solvers.arrays import FloatArray, floats, real_array


@dataclass(frozen=True, eq=False)
class Prediction:
    """The expected squared bias and variance. `modes` splits the risk among the eigenspaces.

    `error` is the estimated relative error of evaluating them, where a sum or an integral was cut.
    """

    bias2: float
    variance: float
    modes: FloatArray | None = None
    error: float = 0.0

    @property
    def risk(self) -> float:
        return self.bias2 + self.variance


def non_negative(name: str, values: ArrayLike, shape: tuple[int, ...] | None = None) -> FloatArray:
    array = real_array(name, values).astype(np.float64)
    if array.size == 0 or array.min() < 0 or array.shape != (shape or array.shape[:1]):
        wanted = f"an array of shape {shape}" if shape else "a list of numbers"
        raise ValueError(f"{name} must be {wanted}, with no negative entry.")
    return floats(array)


def check_setting(n: float, lam: float, noise: float, tail: float = 0.0) -> None:
    for name, value in {"n": n, "lam": lam, "noise": noise, "tail": tail}.items():
        if np.ndim(value) or not 0 <= value < math.inf or (name == "n" and value == 0):
            raise ValueError(f"{name} must be one finite number, at least 0, and n above it.")


def checked_spectrum(
    eigenvalues: ArrayLike, coefficients: ArrayLike, multiplicities: ArrayLike | None
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """μ, c² and the dimension of each eigenspace."""
    mu = non_negative("eigenvalues", eigenvalues)
    powers = non_negative("coefficients", real_array("coefficients", coefficients) ** 2.0, mu.shape)
    counts = np.ones_like(mu) if multiplicities is None else multiplicities
    return mu, powers, non_negative("multiplicities", counts, mu.shape)


def predict_risk(
    eigenvalues: ArrayLike,
    coefficients: ArrayLike,
    n: float,
    lam: float,
    noise: float,
    *,
    multiplicities: ArrayLike | None = None,
    tail: float = 0.0,
) -> Prediction:
    """Ridge regression's risk, from the kernel's eigenvalues μ and the target's coefficients c.

    κ solves n = (nλ + tail)/κ + Σ μ/(μ+κ), and γ = Σ μ²/(μ+κ)² / n. Then the squared bias is
    Σ c²κ²/(μ+κ)² / (1−γ), and the variance is σ²γ/(1−γ). This suits the sphere and independent
    features. In low dimension, use `predict_risk_pointwise`.

    Parameters
    ----------
    eigenvalues : array of shape (m,)
        Under the inputs' law. Give 0 for a part of the target that the kernel cannot learn.
    coefficients : array of shape (m,)
        The L² norm of the target's part in each eigenspace. Signs do not matter.
    n, lam, noise : float
        The sample size, λ ≥ 0, and the noise's standard deviation σ.
    multiplicities : array of shape (m,), optional
        The dimension of each eigenspace.
    tail : float
        The sum of the eigenvalues that are left out, each of which must be far below κ.

    Returns
    -------
    Prediction
        With `bias2`, `variance`, `risk`, and the risk in each eigenspace as `modes`.

    Examples
    --------
    Least squares on 50 features has the variance 50/(n − 50):

    >>> predicted = solvers.predict_risk([1.0], [1.0], n=150, lam=0, noise=1, multiplicities=[50])
    >>> round(predicted.variance, 6)
    0.5
    """
    mu, powers, counts = checked_spectrum(eigenvalues, coefficients, multiplicities)
    check_setting(n, lam, noise, tail)
    kappa = effective_ridge(mu, counts, n, np.full(1, n * lam + tail))
    total = np.where(mu > 0, mu + kappa, 1)
    missed = powers * np.where(mu > 0, kappa / total, 1) ** 2
    shares = counts * (mu / total) ** 2 / n
    if (gamma := float(shares.sum())) >= 1 - 1e-12:
        return Prediction(math.inf, math.inf, np.full(len(mu), math.inf))
    bias2, variance = float(missed.sum()) / (1 - gamma), noise**2 * gamma / (1 - gamma)
    return Prediction(bias2, variance, missed + shares * (noise**2 + bias2 + variance))


def predict_variance(
    eigenvalues: ArrayLike,
    test_eigenvalues: ArrayLike,
    n: float,
    lam: float,
    noise: float,
    *,
    weights: ArrayLike | None = None,
    tail: float = 0.0,
) -> float:
    """The variance of weighted ridge regression on independent features, under covariate shift.

    With E over the weights, a = 1/(nλ/w + Σ G + tail) and G = μ/(1 + n·E[a]·μ). The variance is
    σ² m Σ G²μ′/μ / (1 − m Σ G²), where m = n·E[a²].

    Parameters
    ----------
    eigenvalues, test_eigenvalues : array of shape (m,)
        Each feature's mean square, μ under the training law and μ′ under the test law.
    n, lam, noise, tail : float
        As in `predict_risk`.
    weights : array, optional
        A sample of the weights under the training law, of any size.

    Examples
    --------
    >>> round(solvers.predict_variance([1.0] * 50, [2.0] * 50, n=150, lam=0, noise=1), 6)
    1.0
    """
    mu = non_negative("eigenvalues", eigenvalues)
    shifted = non_negative("test_eigenvalues", test_eigenvalues, mu.shape)
    w = np.ones(1) if weights is None else non_negative("weights", weights)
    check_setting(n, lam, noise, tail)
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        ridges = np.where(w > 0, n * lam / w + tail, np.inf)
    if np.isinf(ridges).all():
        return 0.0
    kappa = effective_ridge(mu, np.ones_like(mu), n, ridges)
    total = np.where(mu > 0, mu + kappa, 1)
    a = 1 / (ridges + kappa * np.sum(mu / total)) if kappa else 1.0 * (ridges == 0)
    inflation = np.mean((a / a.mean()) ** 2) / n
    gamma = inflation * np.sum((mu / total) ** 2)
    variance = noise**2 * inflation * np.sum(mu * shifted / total**2)
    return float(variance / (1 - gamma)) if gamma < 1 - 1e-12 else math.inf


def effective_ridge(mu: FloatArray, counts: FloatArray, n: float, ridges: FloatArray) -> float:
    """The κ with n·E[1/(ridge/κ + Σ μ/(μ+κ))] = 1, where E runs over `ridges`."""
    from scipy.optimize import brentq

    trace, rank = float(counts @ mu), counts[mu > 0].sum()
    finite = ridges[ridges < np.inf]
    share = len(finite) / len(ridges)
    if not finite.any() and rank <= n * share:
        return 0.0

    def excess(log_kappa: float) -> float:
        kappa = math.exp(log_kappa)
        with np.errstate(over="ignore", divide="ignore"):
            return float(
                n * share * np.mean(1 / (finite / kappa + counts @ (mu / (mu + kappa)))) - 1
            )

    highest = math.log(2 * (finite.min() + trace) * len(ridges) / n)
    return math.exp(brentq(excess, highest - 600, highest, xtol=1e-13))
