"""Lepski's rule (Remark 3.4), which needs no validation rows since x's distribution is known."""

import math

import numpy as np

from orchestrator.experiments.sobolev.quadrature import Quadrature
from solvers.arrays import FloatArray
from solvers.transfer.adaptive import Adaptive, Choice, Chosen


def lepski(
    learner: Adaptive, X: FloatArray, y: FloatArray, rule: Quadrature, constant: float
) -> Chosen:
    """The largest α whose fit is near that of every rougher candidate β, for each of learner's C.

    Near means ‖f̂_α − f̂_β‖² ≤ constant · (n / log n)^(−2β/(2β+d)).
    """
    n, d = X.shape
    alphas = learner.candidates(n, d)
    log_lam = learner.schedule(learner.C[:, None], alphas, n, d)
    path = learner.ridge.path(X, y, log_lam.ravel())
    fits = path(rule.nodes).T * np.sqrt(rule.weights)
    radii = np.sqrt(constant * (n / math.log(n)) ** (-2 * alphas / (2 * alphas + d)))
    rougher = np.tri(len(alphas), k=-1, dtype=bool)

    choices = []
    for C, columns in zip(learner.C, np.arange(log_lam.size).reshape(log_lam.shape), strict=True):
        own, error = fits[columns], path.error[columns]
        excess = np.array([np.linalg.norm(own - fit, axis=1) for fit in own]) - radii
        winner = np.flatnonzero(((excess <= 0) | ~rougher).all(axis=1))[-1]
        # An inaccurate fit matters only if its error could reverse a comparison.
        slack = error * np.linalg.norm(own, axis=1)
        unsure = rougher & ~(np.abs(excess) > slack[:, None] + slack)
        doubt = np.max(np.maximum.outer(error, error), where=unsure, initial=0)
        choices.append(Choice(path, columns[winner], C, alphas[winner], doubt))
    return Chosen(choices)
