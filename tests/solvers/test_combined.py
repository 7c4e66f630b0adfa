"""Sums, products and multiples of kernels."""

import pickle

import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern

import solvers
from orchestrator import InputError
from orchestrator.parts.kernels import KERNELS

rng = np.random.default_rng(0)
X, T = rng.random((300, 2)), rng.random((20, 2))
y = np.sin(3 * X.sum(axis=1))
OURS = solvers.Gaussian(0.3) * solvers.Matern(1.5, 2) + 0.1 * solvers.Linear() + 2
THEIRS = RBF(0.3) * Matern(2, nu=1.5) + 0.1 * DotProduct(0) + 2


def dense(kernel, X, T, lam=1e-3):
    return kernel(T, X) @ np.linalg.solve(kernel(X, X) + len(X) * lam * np.eye(len(X)), y)


def test_the_matrix_is_scikit_learns():
    np.testing.assert_allclose(pickle.loads(pickle.dumps(OURS))(X, T), THEIRS(X, T), rtol=1e-10)
    np.testing.assert_allclose(OURS.diagonal(X), THEIRS.diag(X))
    np.testing.assert_allclose(OURS.stretched(2)(X, T), THEIRS(X / 2, T / 2))
    np.testing.assert_allclose((np.float64(3) * OURS)(X, T), 3 * THEIRS(X, T))


@pytest.mark.parametrize("method", ["auto", "direct", "nystrom", "blockwise"])
def test_a_general_method_solves_it(method):
    fit = solvers.solve(OURS, X, y, np.log(1e-3), method=method)
    np.testing.assert_allclose(fit.predict(T), dense(THEIRS, X, T), atol=1e-5)


@pytest.mark.parametrize(
    ("method", "kernel"),
    [
        ("mercer", solvers.Gaussian(0.3)),
        ("fourier", solvers.Gaussian(0.3)),
        ("statespace", solvers.Matern()),
        ("primal", solvers.Polynomial(3)),
    ],
)
def test_a_multiple_keeps_its_kernels_own_method(method, kernel):
    fit = solvers.solve(5 * kernel * 4, X[:, :1], y, np.log(1e-3), method=method)
    wanted = dense(lambda A, B: 20 * kernel(A, B), X[:, :1], T[:, :1])
    np.testing.assert_allclose(fit.predict(T[:, :1]), wanted, atol=1e-5)
    assert fit.log_lam == np.log(1e-3)


def test_a_users_term_is_tried_and_a_negative_one_refused():
    with pytest.raises(ValueError, match="positive semi-definite"):
        solvers.solve(solvers.Gaussian() + (lambda A, B: -9 * A @ B.T), X, y, -3)
    with pytest.raises(ValueError, match="at least 0"):
        -1 * solvers.Linear()


def test_a_study_writes_one_as_text():
    text = "gaussian(h) * matern(nu=1.5) + linear / (5 * w) + w"
    assert KERNELS.reads(text) == {"h", "w"}
    kernel = KERNELS.make(KERNELS.bind(text, {"h": 0.3, "w": 2}), length_scale=2)
    np.testing.assert_allclose(kernel(X, T), THEIRS(X, T), rtol=1e-10)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("gaussian - linear", "not a sum or product"),
        ("gaussian ** 2", "not a sum or product"),
        ("mine.py:k + linear", "Combine your own"),
        ("gaussian(lenght_scale=1) + linear", "has no argument"),
        ("gausian(1) + linear", "gausian"),
        ("-2 * linear", "at least 0"),
        ("2 * 3", "not one of its choices"),
    ],
)
def test_a_mistake_in_the_text_is_named(text, words):
    with pytest.raises(InputError, match=words):
        KERNELS.make(text)
