"""The prediction point by point, for low dimension and any shift (after Malzahn and Opper)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, solve, solve_triangular

from solvers.arrays import FloatArray, floats, points, real_array
from solvers.kernels.base import KernelLike
from solvers.kernels.vetting import vetted
from solvers.theory.equivalents import Prediction, check_setting, non_negative

_MAX_ROUNDS = 200
_SETTLED = 1e-4
_MIN_NODES_PER_DOF = 6
_SMALLEST_RIDGE = 1e-13  # of λ/w beside the kernel's size; below it G is lost to rounding


class Unresolved(ValueError):
    """The nodes are too few for the fit."""


def predict_risk_pointwise(
    kernel: KernelLike,
    nodes: ArrayLike,
    truth: ArrayLike,
    n: float,
    lam: float,
    noise: ArrayLike,
    *,
    p: ArrayLike | None = None,
    q: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Prediction:
    """Weighted ridge regression's risk under q when it is trained under p, on quadrature nodes.

    a = 1/(nλ/w + diag G), R = n·p·a and G = (K⁻¹ + R)⁻¹ are iterated until they settle. With
    b = (GRf − f)² and Mᵢⱼ = Gᵢⱼ²·n·pⱼ·aⱼ², the squared bias is qᵀ(I − M)⁻¹b and the variance is
    qᵀ(I − M)⁻¹Mσ². It fails near interpolation.

    Parameters
    ----------
    kernel : Kernel or callable
    nodes : array of shape (m, d)
        Six or more for each degree of freedom of the fit; with fewer, `ValueError` is raised.
    truth : array of shape (m,)
        The target f at the nodes.
    n, lam : float
        The sample size, and λ > 0.
    noise : float or array of shape (m,)
        The noise's standard deviation σ.
    p, q : array of shape (m,), optional
        The nodes' masses under the training and the test law, up to a constant. By default p is
        equal, and q is p.
    weights : array of shape (m,), optional
        The weight w of a training row at each node, used as given.

    Returns
    -------
    Prediction
        With `bias2`, `variance` and `risk`.

    Examples
    --------
    >>> x = (np.arange(200) + 0.5) / 200
    >>> kernel = solvers.Brownian()
    >>> round(solvers.predict_risk_pointwise(kernel, x, x, n=500, lam=1e-2, noise=1).variance, 3)
    0.005
    """
    Z, f = floats(points("nodes", nodes)), floats(real_array("truth", truth))
    ones = np.ones(len(Z))
    if f.shape != ones.shape:
        raise ValueError(f"truth must have shape {ones.shape} to match nodes, not {f.shape}.")
    p = non_negative("p", ones if p is None else p, f.shape)
    q = non_negative("q", p if q is None else q, f.shape)
    w = non_negative("weights", ones if weights is None else weights, f.shape)
    sd = non_negative("noise", noise if np.ndim(noise) else ones * np.asarray(noise), f.shape)
    check_setting(n, lam, 0)
    if not (p.any() and q.any()):
        raise ValueError("p and q must each give some node a positive mass.")
    p, q, K = p / p.sum(), q / q.sum(), vetted(kernel, Z).matrix(Z, Z)
    if not lam > _SMALLEST_RIDGE * (p * w) @ K.diagonal():
        raise ValueError(f"lam = {lam:g} is too near interpolation for this prediction.")

    seen = np.flatnonzero(p * w)
    if not seen.size:
        return Prediction(float(q @ f**2), 0.0)
    K_seen, variances = K[np.ix_(seen, seen)], np.zeros(len(seen))
    for _ in range(_MAX_ROUNDS):
        a = w[seen] / (n * lam + w[seen] * variances)
        roots = np.sqrt(n * p[seen] * a)
        L = cholesky(np.eye(len(seen)) + roots[:, None] * K_seen * roots, lower=True)
        V = solve_triangular(L, roots[:, None] * K_seen, lower=True, check_finite=False)
        before, variances = variances, np.maximum(K_seen.diagonal() - np.vecdot(V.T, V.T), 0)
        if np.max(np.abs(variances - before) * a) < _SETTLED:
            break
    else:
        raise ValueError(f"lam = {lam:g} is too near interpolation for this prediction.")
    if (dof := roots**2 @ variances) * _MIN_NODES_PER_DOF > len(seen):
        raise Unresolved(
            f"The fit has {dof:.0f} degrees of freedom, too many for {len(seen)} nodes. Give more."
        )

    V = solve_triangular(L, roots[:, None] * K[seen], lower=True)
    b = np.square(V.T @ solve_triangular(L, roots * f[seen], lower=True) - f)
    M: FloatArray = np.square(K[:, seen] - V.T @ V[:, seen]) * (n * p[seen] * a**2)
    spread = solve((np.eye(len(seen)) - M[seen]).T, q @ M)
    return Prediction(float(q @ b + spread @ b[seen]), float(spread @ sd[seen] ** 2))
