"""Ridge regression on random features (after Defilippis, Loureiro and Misiakiewicz)."""

import math

from numpy.typing import ArrayLike

from solvers.arrays import require_positive
from solvers.theory.equivalents import Prediction, check_setting, checked_spectrum


def predict_risk_features(
    eigenvalues: ArrayLike,
    coefficients: ArrayLike,
    n: float,
    lam: float,
    noise: float,
    *,
    rank: float,
    multiplicities: ArrayLike | None = None,
    tail: float = 0.0,
) -> Prediction:
    """The risk of ridge regression on p independent random features, each scaled by 1/√p.

    With tₖ = Σ (μ/(μ+ν))ᵏ, ν solves ν(1 − t₁/p)(1 − t₁/n) = λ. Let χ = Σ μ/(μ+ν)² / (p − t₂) and
    γ = (t₁² + (p − t₁)²t₂/(p − t₂)) / np. The variance is σ²γ/(1−γ), and the squared bias is
    Σ c²ν²(1 + χμ)/(μ+ν)² / (1−γ). As p grows, this becomes `predict_risk`.

    Parameters
    ----------
    eigenvalues, coefficients, n, lam, noise, multiplicities, tail
        As in `predict_risk`, for the kernel that is the mean product of a feature at two points.
    rank : float
        The number of features, p.

    Returns
    -------
    Prediction
        With `bias2`, `variance` and `risk`.

    Examples
    --------
    Least squares on 50 features has the variance 50/(n − 50):

    >>> j = np.arange(1.0, 1000)
    >>> round(solvers.predict_risk_features(j**-2, 1 / j, 150, lam=0, noise=1, rank=50).variance, 6)
    0.5
    """
    from scipy.optimize import brentq

    mu, powers, counts = checked_spectrum(eigenvalues, coefficients, multiplicities)
    check_setting(n, lam, noise, tail)
    require_positive("rank", rank)
    p, fewer = rank, min(n, rank)

    def excess(log_nu: float) -> float:
        t1 = counts @ (mu / (mu + (nu := math.exp(log_nu)))) + tail / nu
        return float(1 - t1 / fewer - lam / nu / max(1 - float(t1) / max(n, p), 1e-30))

    highest = math.log(4 * ((counts @ mu + tail) / fewer + lam) + 1e-100)
    lowest = highest - 200  # stands for ν = 0, where the features span the kernel's whole space
    nu = math.exp(brentq(excess, lowest, highest, xtol=1e-13) if excess(lowest) < 0 else lowest)
    learnt = mu / (mu + nu)
    t1, t2 = counts @ learnt + tail / nu, counts @ learnt**2
    if t2 >= p or (gamma := (t1**2 + (p - t1) ** 2 * t2 / (p - t2)) / (n * p)) >= 1 - 1e-9:
        return Prediction(math.inf, math.inf)
    chi = (counts @ (learnt / (mu + nu)) + tail / nu**2) / (p - t2)
    missed = powers @ ((nu / (mu + nu)) ** 2 * (1 + chi * mu))
    return Prediction(float(missed / (1 - gamma)), float(noise**2 * gamma / (1 - gamma)))
