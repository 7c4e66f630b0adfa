"""The smoother, against S formed by dense NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from solvers import Gaussian
from solvers.smoother import DenseSmoother, Solving, dense_memory, weighted_path

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
N, KERNEL = 280, Gaussian(0.5)  # more rows than one tile
X, Y, T = RNG.random((N, 3)), RNG.normal(size=(N, 2)), RNG.random((300, 3))
WEIGHTS = RNG.integers(0, 3, N) * RNG.random(N)
MASSES = RNG.random(len(T))
LOG_LAM = np.array([-2.0, -9, -4, -6, 1])
DENSE = Solving("auto", None, 1e-8, 10**9)


def smoother(log_lam, weights):
    W = np.eye(N) if weights is None else np.diag(weights)
    system = W @ rbf_kernel(X, gamma=2) + N * np.exp(log_lam) * np.eye(N)
    return rbf_kernel(T, X, gamma=2) @ np.linalg.solve(system, W)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("masses", [None, MASSES], ids=["pointwise", "summed"])
def test_predictions_and_norm(weights, masses):
    dense = DenseSmoother(KERNEL, X, weights, T, masses)
    for log_lam in LOG_LAM:
        S, result = smoother(log_lam, weights), dense.at(Y, log_lam)
        fits, norms = result.at(T)
        assert_allclose(fits, S @ Y, atol=1e-7)
        assert_allclose(
            norms, (S**2).sum(axis=1) if masses is None else masses @ (S**2).sum(axis=1)
        )
        assert result.error < 1e-7


@pytest.mark.parametrize("scale", [1, 1e-200, 0])
def test_weights_may_be_vanishingly_small(scale):
    expected = np.array([smoother(log_lam, scale * WEIGHTS) @ Y for log_lam in LOG_LAM])
    path = weighted_path(KERNEL, X, Y, LOG_LAM, scale * WEIGHTS, DENSE)
    assert_allclose(np.moveaxis(path(T), -1, 0), expected, rtol=0, atol=1e-8 * scale)
    assert path.error.max() < 1e-8
    dense = DenseSmoother(KERNEL, X, scale * WEIGHTS, T, MASSES)
    fits = [dense.at(Y, log_lam).at(T)[0] for log_lam in LOG_LAM]
    assert_allclose(fits, expected, rtol=0, atol=1e-8 * scale + 1e-290)


def test_a_lam_below_rounding_leaves_the_dense_route():
    assert DenseSmoother(KERNEL, X[:, :1], None, T[:, :1], None).at(Y, -60) is None


def test_the_dense_route_needs_its_memory_and_the_exact_estimator():
    needed = dense_memory(100, 50)
    assert Solving("direct", None, 1e-6, needed).is_dense(100, 50)
    assert not Solving("direct", None, 1e-6, needed - 1).is_dense(100, 50)
    assert not Solving("auto", 10, 1e-6, needed).is_dense(100, 50)


@pytest.mark.parametrize(("weight", "message"), [(-1e-3, "negative"), (np.nan, "NaN")])
def test_the_dense_route_refuses_bad_weights(weight, message):
    with pytest.raises(ValueError, match=message):
        DenseSmoother(KERNEL, X, np.r_[weight, WEIGHTS[1:]], T, None)


def test_the_dense_route_vets_its_kernel():
    with pytest.raises(ValueError, match="symmetric"):
        DenseSmoother(lambda A, B: A @ B.T + A[:, :1], X, None, T, None)
