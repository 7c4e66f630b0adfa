"""Seeded problems with heavy tails, clusters, duplicates, uneven scales and extreme weights."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

import solvers
from tests.solvers.stress.reference import predictions

LAWS = ["lognormal", "student", "pareto", "clusters", "outliers", "duplicates", "uneven", "uniform"]
KERNELS = 6 * ["gaussian"] + 2 * ["matern12", "matern32", "matern52"]
KERNELS += ["polynomial", "exponential", "cauchy", "brownian"]
WEIGHTS = ["none", "none", "none", "lognormal", "extreme", "zeros", "tilted"]


@dataclass(frozen=True)
class Case:
    """T is drawn afresh from the law of X, and kept where it lies inside the box that holds X."""

    seed: int
    law: str
    name: str
    weighting: str
    scale: np.ndarray
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    log_lam: float
    tol: float
    T: np.ndarray

    def __str__(self):
        return (
            f"seed {self.seed}: {self.name}, {self.law} {self.X.shape}, weights {self.weighting}, "
            f"log_lam {self.log_lam:.1f}, tol {self.tol:.0e}"
        )

    @property
    def kernel(self):
        scale = self.scale[0] if np.ptp(self.scale) == 0 else self.scale.tolist()
        if self.name.startswith("matern"):
            return solvers.Matern(int(self.name[-2]) / 2, scale)
        if self.name == "cauchy":
            return lambda A, B: 1 / (1 + cdist(A, B, "sqeuclidean", w=self.scale**-2))
        if self.name == "brownian":
            return solvers.Brownian(1.0)
        plain = {"polynomial": solvers.Polynomial(3), "exponential": solvers.Exponential()}
        return plain.get(self.name) or solvers.Gaussian(scale)

    def exact(self, decimals=False):
        data = self.X, self.y, self.weights, self.log_lam, self.T
        return predictions(self.name, self.scale, *data, decimals=decimals)


def inputs(law, rng, n, d):
    if law == "lognormal":
        return rng.lognormal(0, rng.uniform(0.5, 1.2), (n, d))
    if law == "student":
        return rng.standard_t(rng.uniform(1.5, 4), (n, d))
    if law == "pareto":
        return 2 * rng.pareto(rng.uniform(1.5, 4), (n, d))
    if law == "clusters":
        which = rng.choice(5, n, p=rng.dirichlet(np.full(5, 0.7)))
        widths = 10 ** rng.uniform(-2.5, 0, (5, 1))
        return rng.normal(0, 3, (5, d))[which] + widths[which] * rng.normal(size=(n, d))
    if law == "outliers":
        return rng.normal(size=(n, d)) * np.where(rng.random((n, 1)) < 0.01, 6, 0.7)
    if law == "duplicates":
        step = rng.uniform(0.05, 0.6)
        return np.round(rng.lognormal(0, 0.7, (n, d)) / step) * step
    if law == "uneven":
        return rng.laplace(size=(n, d)) * 10 ** rng.uniform(-3, 0.7, d)
    return rng.uniform(-2, 2, (n, d))


def row_weights(weighting, rng, X):
    n = len(X)
    if weighting == "lognormal":
        return rng.lognormal(-2, 2, n)
    if weighting == "extreme":
        return 10 ** rng.uniform(-8, 4, n)
    if weighting == "zeros":
        return np.where(np.arange(n) < 5, 1.0, rng.integers(0, 3, n))
    if weighting == "tilted":  # as under covariate shift
        return np.exp(np.clip(rng.choice([-3, 3]) * (X[:, 0] - np.median(X[:, 0])), -25, 6))
    return np.ones(n)


def draw(seed):
    rng = np.random.default_rng(seed)
    law, name, weighting = (str(rng.choice(among)) for among in (LAWS, KERNELS, WEIGHTS))
    d = 1 if name == "brownian" else rng.choice([1, 1, 1, 1, 2, 2, 3, 6])
    large = seed % 100 == 99  # more rows than Nyström chooses its first centres among
    n = 2400 if large else int(np.exp(rng.uniform(np.log(20), np.log(600))))
    X, T = np.split(inputs(law, rng, n + 800, d), [n])
    y = np.sin(X[:, 0]) + np.cos(2 * X[:, -1]) + rng.choice([0, 0.3, 0.3, 1]) * rng.normal(size=n)
    weights = row_weights(weighting, rng, X)
    if name == "brownian":
        X, T = np.abs(X), np.abs(T)
    elif name == "exponential":
        X, T = (points * 2.5 / np.abs(X).max() for points in (X, T))
    elif name != "polynomial" and rng.random() < 0.15:
        X, T = X + 1e4, T + 1e4
    live = X[weights > 0]
    T = T[((live.min(axis=0) <= T) & (live.max(axis=0) >= T)).all(axis=1)]
    scale = np.full(d, 10 ** rng.uniform(-0.8, 0.6))
    if rng.random() < 0.25:
        scale *= 10 ** rng.uniform(-0.5, 0.5, d)
    log_lam = rng.uniform(-16 if large else -45 if n < 32 else -25, -4) + np.log(weights.mean())
    tol = float(rng.choice([1e-4, 1e-6, 1e-6, 1e-6, 1e-8]))
    return Case(seed, law, name, weighting, scale, X, y, weights, log_lam, tol, T)


def shifted(seed):
    """The same problems, with T moved or widened by a tenth of the data's range to thrice it."""
    case, rng = draw(seed), np.random.default_rng([seed, 1])
    X = case.X[case.weights > 0]
    T, reach = X[rng.integers(len(X), size=150)], 10 ** rng.uniform(-1, 0.5) * np.ptp(X, axis=0)
    if case.name.startswith(("gaussian", "matern")):  # further out, every fit is zero
        reach = np.minimum(reach, 3 * case.scale)
    kind = rng.choice(["moved", "widened", "beyond"])
    if kind == "moved":
        T = T + reach * rng.normal(size=len(reach))
    elif kind == "widened":
        T = T + reach * rng.normal(size=T.shape)
    else:
        T = X[np.argmax(X[:, 0])] + reach * rng.random(T.shape)
    return replace(case, T=np.abs(T) if case.name == "brownian" else T)


def wide(seed):
    """The same in 20 to 1,000 dimensions, with rows near a plane or near each other as well."""
    rng = np.random.default_rng([seed, 2])
    laws, names = [*LAWS, "plane", "twins", "normal"], sorted({*KERNELS} - {"brownian"})
    law, name, weighting = (str(rng.choice(among)) for among in (laws, names, WEIGHTS))
    d = int(rng.choice([20, 40, 90, 200, 500, 1000]))
    n = int(rng.uniform(0.5, 1) * np.sqrt((1.5e8 if seed % 10 == 9 else 3e7) / d))
    X = inputs(law, rng, n + 60, d) if law in LAWS else rng.normal(size=(n + 60, d))
    if law == "plane":
        X = X[:, :2] @ rng.normal(size=(2, d)) + 10 ** rng.uniform(-5, -1) * X
    elif law == "twins":
        X = X[rng.integers(n // 2, size=n + 60)] + 10 ** rng.uniform(-7, -2) * X
    X *= np.arange(1, d + 1) ** -rng.choice([0, 0.25, 0.5, 0.75])
    y = np.sin(X[:n, 0]) + np.cos(2 * X[:n, 1]) + rng.choice([0, 0.3, 1]) * rng.normal(size=n)
    weights = row_weights(weighting, rng, X[:n])
    scale = np.full(d, np.median(cdist(X[:40], X[40:80])) * 10 ** rng.uniform(-0.6, 0.8))
    if name == "exponential":
        X = X / np.sqrt(max(1, np.square(X).mean(axis=1).max() / 4))
    elif name != "polynomial" and rng.random() < 0.15:
        X = X + 1e4
    log_lam = rng.uniform(-19, -5) + np.log(weights.mean())
    tol = float(rng.choice([1e-4, 1e-6, 1e-6, 1e-6, 1e-8]))
    return Case(seed, law, name, weighting, scale, X[:n], y, weights, log_lam, tol, X[n:])
