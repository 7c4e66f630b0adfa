"""Two estimators for plugin.yaml. Each is given X, y and the cell's parameters that it names."""

import numpy as np

import solvers


def restated(X, y, C, alpha, length_scale):
    """The built-in `fixed`: a Gaussian kernel with λ = exp(−C·n^(2/(2α+d)))."""
    n, d = X.shape
    log_lam = -C * n ** (2 / (2 * alpha + d))
    return solvers.solve(solvers.Gaussian(length_scale), X, y, log_lam).predict


def neighbours(X, y, C):
    """The mean of the k nearest responses, with k = √n / C."""
    k = int(np.clip(np.sqrt(len(X)) / C, 1, len(X)))

    def predict(T):
        distances = np.linalg.norm(T[:, None] - X, axis=2)
        return y[np.argpartition(distances, k - 1, axis=1)[:, :k]].mean(axis=1)

    return predict
