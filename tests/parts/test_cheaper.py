"""The error of ridge on a span, against the same span in 120 digits."""

import mpmath
import numpy as np
import pytest

import orchestrator
import solvers
from orchestrator.programs.registry import built_in
from orchestrator.streams import stream
from solvers.spectral.features import SpanBasis, nystrom_features
from solvers.spectral.filters import RIDGE

LAMS = np.array([1e-3, 1e-6, 1e-9])


def exact_features(length_scale, centres, points, sketch=None):
    """Orthonormal in the RKHS, for the span of the kernel at the centres or of its sketch."""

    def k(a, b):
        return mpmath.exp(-(((mpmath.mpf(a) - b) / length_scale) ** 2) / 2)

    with mpmath.workdps(120):
        S = mpmath.matrix(np.eye(len(centres)) if sketch is None else sketch)
        gram = S * mpmath.matrix([[k(a, b) for a in centres] for b in centres]) * S.T
        functions = mpmath.matrix([[k(a, b) for b in centres] for a in points]) * S.T
        factor, features = mpmath.cholesky(gram).tolist(), [[] for _ in points]
        for values, found in zip(functions.tolist(), features, strict=True):
            for i, row in enumerate(factor):
                found.append((values[i] - mpmath.fdot(row[:i], found)) / row[i])
        return np.array(features, float)


@pytest.mark.parametrize(("length_scale", "rank"), [(0.3, 6), (0.3, 10), (0.3, 16), (0.1, 30)])
@pytest.mark.parametrize("seed", [0, 1, 3])  # at 3, the rows stop well short of an end
@pytest.mark.parametrize("name", ["nystrom", "sketch"])
def test_the_error_allows_for_functions_that_nearly_depend(name, length_scale, rank, seed):
    n, T = 60, np.linspace(0.001, 0.999, 201)  # where `fit` is recorded
    setting = {"n": n, "kernel": f"gaussian({length_scale})", "seed": seed}
    cell = orchestrator.draw("regression", **setting)
    x = cell.X[:, 0]
    if name == "nystrom":
        centres, sketch = x[stream(seed, "centres", n).permutation(n)[:rank]], None
    else:
        centres, sketch = x, stream(seed, "sketch", n).standard_normal((rank, n))
    features = exact_features(length_scale, centres, [*x, *T[::5]], sketch)
    U, s, Vt = np.linalg.svd(features[:n], full_matrices=False)
    exact = features[n:] @ Vt.T @ ((s * (cell.y @ U))[:, None] / (s[:, None] ** 2 + n * LAMS))

    for lam, expected in zip(LAMS, exact.T, strict=True):
        found = built_in("regression")(
            **setting, lam=lam, estimator=f"{name}({rank})", record=["fit"]
        )
        gaps = np.ravel(found["fit"])[::5] - expected
        error = np.linalg.norm(gaps) / np.linalg.norm(expected)
        assert error <= 3 * found["solver_error"]
        assert min(found["solver_error"], 1) <= max(3e4 * error, 1e-6)


def test_repeated_centres_are_no_error():
    X = np.repeat(np.random.default_rng(0).random((40, 1)), 3, axis=0)
    basis = SpanBasis(nystrom_features(solvers.Brownian(), X[:30]), X, None)
    assert basis.rank == 10
    assert basis.error(RIDGE, LAMS).max() < 1e-10
