"""A user's parts, of each kind and in each form."""

from dataclasses import dataclass

import numpy as np
import scipy.stats
from sklearn.neighbors import KNeighborsRegressor

import solvers

MATERN = solvers.Matern(2.5)


def rational(A, B, scale=1.0):
    return 1 / (1 + ((A[:, None] - B) ** 2).mean(axis=2) / scale**2)


@dataclass(frozen=True)
class Cauchy(solvers.Radial):
    length_scale: float = 1.0

    def profile(self, u):
        return 1 / (1 - 2 * u)


def indefinite(A, B):
    return ((A[:, None] - B) ** 2).sum(axis=2)


def mean(X, y):
    return lambda T: np.full(len(T), y.mean())


def ridge(X, y, kernel, lam, weights):
    return solvers.solve(kernel, X, y, np.log(lam), weights=weights)


def borrowed(X, y, X_source, y_source):
    return lambda T: np.full(len(T), y_source.mean())


def neighbours(k):
    return lambda X, y: KNeighborsRegressor(k).fit(X, y)


def beta(a):
    return scipy.stats.beta(a, 1)


def squares(rng, n, d):
    return rng.random((n, d)) ** 2


def wave(X, frequency=1):
    return np.cos(frequency * X.sum(axis=1))


def first_half(fit, X, y):
    half = len(X) // 2
    return np.mean((fit(np.arange(half))(X[half:]) - y[half:, None]) ** 2, axis=0)


def skewed(rng, n):
    return rng.exponential(size=n) - 1


def quartic(fitted, true):
    return (fitted - true) ** 4
