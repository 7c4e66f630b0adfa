"""Unconstrained least-squares importance fitting (uLSIF), and its relative form.

With p the source and q the target, the relative ratio g = q / (a·q + (1−a)·p) minimises
½a·E_q[g²] + ½(1−a)·E_p[g²] − E_q[g]. Here g = 1 + θᵀφ for Gaussian bumps φ on target rows, so the
ridge penalty on θ shrinks towards equal weights. Then (H + λI)θ = (1−a)(E_q[φ] − E_p[φ]), with
H = a·E_q[φφᵀ] + (1−a)·E_p[φφᵀ].
"""

import numpy as np

from solvers.arrays import FloatArray
from solvers.kernels.gaussian import Gaussian

CENTERS = 100
FOLDS = 5
BLOCK_ROWS = 2048
LENGTH_SCALES = 2.0 ** np.arange(-2.5, 1.1, 0.5)  # times the root of the number of features
LAMS = np.logspace(-5, 1, 13)  # times H's largest eigenvalue


def ulsif_ratio(
    X: FloatArray, X_target: FloatArray, relative: float, rng: np.random.Generator
) -> FloatArray:
    """The relative ratio at the rows of X, with the bandwidth and λ chosen by cross-validation."""
    source, target = rng.permutation(X), rng.permutation(X_target)
    # A centre sits on the peak of its own bump, which would favour the narrowest: set them aside.
    centers, target = np.split(target, [min(CENTERS, len(target) // 4)])

    lowest, ratio = 0.0, None  # equal weights have a loss of zero
    for length_scale in LENGTH_SCALES * np.sqrt(X.shape[1]):
        kernel = Gaussian(length_scale=float(length_scale))
        mean_p, square_p = _fold_moments(kernel, source, centers)
        mean_q, square_q = _fold_moments(kernel, target, centers)
        H = relative * square_q + (1 - relative) * square_p
        h = (1 - relative) * (mean_q - mean_p)

        losses = np.array([_held_out_loss(H, h, fold) for fold in range(FOLDS)])
        # The loss has a heavy lower tail where source rows are rare, so a lucky fold must not win.
        cautious = losses.mean(axis=0) + losses.std(axis=0, ddof=1) / np.sqrt(FOLDS)
        if cautious.min() < lowest:
            lowest = cautious.min()
            ratio = kernel, _path(H.mean(axis=0), h.mean(axis=0))[:, cautious.argmin()]

    if ratio is None:
        return np.ones(len(X))
    kernel, theta = ratio
    values = np.concatenate([1 + kernel(block, centers) @ theta for block in _blocks(X)])
    return np.clip(values, 0, 1 / relative if relative else None)


def _fold_moments(
    kernel: Gaussian, X: FloatArray, centers: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """E[φ] and E[φφᵀ] in each fold of X."""
    mean = np.zeros((FOLDS, len(centers)))
    square = np.zeros((FOLDS, len(centers), len(centers)))
    for fold, rows in enumerate(np.array_split(X, FOLDS)):
        for block in _blocks(rows):
            bumps = kernel(block, centers)
            mean[fold] += bumps.sum(axis=0) / len(rows)
            square[fold] += bumps.T @ bumps / len(rows)
    return mean, square


def _held_out_loss(H: FloatArray, h: FloatArray, fold: int) -> FloatArray:
    others = np.arange(FOLDS) != fold
    theta = _path(H[others].mean(axis=0), h[others].mean(axis=0))
    loss: FloatArray = np.sum(theta * (H[fold] @ theta), axis=0) / 2 - h[fold] @ theta
    return loss


def _path(H: FloatArray, h: FloatArray) -> FloatArray:
    """θ for each λ, as columns."""
    values, vectors = np.linalg.eigh(H)
    lams = LAMS * max(values[-1], 1e-12)
    theta: FloatArray = vectors @ ((h @ vectors)[:, None] / (values[:, None] + lams))
    return theta


def _blocks(X: FloatArray) -> list[FloatArray]:
    return np.array_split(X, -(-len(X) // BLOCK_ROWS))
