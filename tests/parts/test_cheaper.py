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


def exact_features(length_scale, centres, points):
    def k(a, b):
        return mpmath.exp(-(((mpmath.mpf(a) - b) / length_scale) ** 2) / 2)

    with mpmath.workdps(120):
        factor = mpmath.cholesky(mpmath.matrix([[k(a, b) for a in centres] for b in centres]))
        features = [[] for _ in points]
        for point, found in zip(points, features, strict=True):
            for i, row in enumerate(factor.tolist()):
                found.append((k(point, centres[i]) - mpmath.fdot(row[:i], found)) / row[i])
        return np.array(features, float)


@pytest.mark.parametrize(("length_scale", "rank"), [(0.3, 6), (0.3, 10), (0.3, 16), (0.1, 30)])
@pytest.mark.parametrize("seed", range(3))
def test_nystroms_error_allows_for_centres_that_nearly_depend(length_scale, rank, seed):
    n, T = 60, np.linspace(0.001, 0.999, 201)  # where `fit` is recorded
    setting = {"n": n, "kernel": f"gaussian({length_scale})", "seed": seed}
    cell = orchestrator.draw("regression", **setting)
    x = cell.X[:, 0]
    centres = x[stream(seed, "centres", n).permutation(n)[:rank]]
    features = exact_features(length_scale, centres, [*x, *T[::5]])
    U, s, Vt = np.linalg.svd(features[:n], full_matrices=False)
    exact = features[n:] @ Vt.T @ ((s * (cell.y @ U))[:, None] / (s[:, None] ** 2 + n * LAMS))

    for lam, expected in zip(LAMS, exact.T, strict=True):
        found = built_in("regression")(
            **setting, lam=lam, estimator=f"nystrom({rank})", record=["fit"]
        )
        error = np.linalg.norm(np.ravel(found["fit"])[::5] - expected) / np.linalg.norm(expected)
        assert error <= 10 * found["solver_error"]
        assert min(found["solver_error"], 1) <= max(1e4 * error, 1e-6)


def test_repeated_centres_are_no_error():
    X = np.repeat(np.random.default_rng(0).random((40, 1)), 3, axis=0)
    basis = SpanBasis(nystrom_features(solvers.Brownian(), X[:30]), X, None)
    assert basis.rank == 10
    assert basis.error(RIDGE, LAMS).max() < 1e-10
