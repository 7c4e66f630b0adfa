"""Pickle a release's fits, kernels and estimators with their predictions.

Run it with that release on the path: PYTHONPATH=CHECKOUT python record.py RELEASE.pickle.xz
"""

import lzma
import pickle
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics.pairwise import laplacian_kernel

import solvers

rng = np.random.default_rng(0)
X, X_source = rng.random((2, 40, 1))
y, y_source = np.sin(6 * np.stack([X, X_source])[..., 0]) + 0.1 * rng.normal(size=(2, 40))
T = np.linspace(-0.1, 1.1, 7)[:, None]
gaussian = solvers.Gaussian(0.3)
kernels = {
    "gaussian": gaussian,
    "matern": solvers.Matern(1.5, 0.4),
    "matern from a table": solvers.Matern(0.8),
    "polynomial": solvers.Polynomial(4),
    "exponential": solvers.Exponential(),
}

models = {
    f"fit by {method}": solvers.solve(gaussian, X, y, [-6, -3], method=method)
    for method in ("direct", "nystrom", "blockwise", "mercer")
}
for name, kernel in (kernels | {"a function": laplacian_kernel}).items():
    models[f"fit of {name}"] = solvers.solve(kernel, X, y, -5)
models |= {
    "fit in two parts": solvers.solve(gaussian, X, y, [-3, -40]),
    "fit of rank 5": solvers.solve(gaussian, X, np.c_[y, -y], -5, rank=5, weights=X[:, 0]),
    "fit by statespace": solvers.solve(kernels["matern"], X, y, -5, method="statespace"),
    "fit by fourier": solvers.solve(gaussian, X, y, -5, method="fourier"),
    "interpolant": solvers.solve(solvers.Matern(0.5), X, y, -np.inf),
    "filtered fit": solvers.decompose(solvers.Matern(0.5), X).fit(y, [0, 1e-3], "flow"),
    "intercept": solvers.KernelRidgeCV(gaussian, cv="loo", fit_intercept=True).fit(X, y),
    "KernelRidge": solvers.KernelRidge(gaussian).fit(X, y),
    "KernelRidgeCV": solvers.KernelRidgeCV(gaussian).fit(X, y, X[:, 0]),
    "ImportanceWeightedRidge": solvers.ImportanceWeightedRidge(gaussian).fit(X, y, X_source**2),
    "SATL alone": solvers.SATL().fit(X, y),
    "SATL": solvers.SATL().fit(X, y + 1, X_source, y_source),
    "SATL guarded": solvers.SATL(guard=True, method="mercer").fit(X, y + 1, X_source, y_source),
}
assert "+" in models["fit in two parts"].method

weights = solvers.importance_weights(X, X_source**2)
# Predicting first fills the caches that a used model carries into its pickle.
expected = {name: model.predict(T) for name, model in models.items()}
record = {
    "X": X,
    "y": y,
    "T": T,
    "models": {name: (pickle.dumps(model), expected[name]) for name, model in models.items()},
    "kernels": {name: (pickle.dumps(kernel), kernel(T, X)) for name, kernel in kernels.items()},
    "weights": (pickle.dumps(weights), weights.ess),
}
Path(sys.argv[1]).write_bytes(lzma.compress(pickle.dumps(record)))
