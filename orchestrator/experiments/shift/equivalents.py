"""The predicted variance: the kernel's terms up to the quadratic, as independent features."""

import numpy as np

from orchestrator.experiments.shift.covariates import ShiftSample
from orchestrator.experiments.shift.profiles import Linearization
from solvers.arrays import FloatArray
from solvers.theory.equivalents import predict_variance

LARGEST_DIMENSION = 5000  # there are d²/2 quadratic features


def predicted_variance(
    sample: ShiftSample, linear: Linearization, lam: FloatArray, noise: float
) -> FloatArray:
    """At each λ. The sample stands for p, in the means of the weights and of the higher terms."""
    n, d = sample.X.shape
    pairs = np.triu_indices(d)

    def eigenvalues(sigma: FloatArray) -> FloatArray:
        quadratic = linear.curvature / d**2 * sigma[pairs[0]] * sigma[pairs[1]]
        constant = linear.g0 + linear.curvature * (sigma @ sigma) / (2 * d**2)
        return np.concatenate([[constant], linear.beta / d * sigma, quadratic])

    t = np.vecdot(sample.X, sample.X) / d
    higher = (
        sample.kernel.diagonal(sample.X) - linear.g0 - t * (linear.beta + linear.curvature * t / 2)
    )
    p, q, tail = eigenvalues(sample.sigma_p), eigenvalues(sample.sigma_q), max(higher.mean(), 0)
    found = [
        predict_variance(p, q, n, one, noise, weights=sample.weights, tail=tail) for one in lam
    ]
    return np.array(found)
