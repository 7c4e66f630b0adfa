"""Kernel classes that a user writes."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from solvers import Exponential, Gaussian, InnerProduct, Kernel, Matern, Polynomial, Radial, solve
from solvers.kernels.base import as_kernel


@dataclass(frozen=True)
class Cauchy(Radial):
    length_scale: float = 1.0

    def profile(self, u):
        return 1 / (1 - 2 * u)


class CauchyInPlace(Radial):
    def profile(self, u):
        u[...] = 1 / (1 - 2 * u)


class CauchyFromGaussian(Gaussian):
    profile = Cauchy.profile


class LaplaceFromMatern(Matern):
    def profile(self, u):
        return np.exp(-np.sqrt(-2 * u))


class Cosh(InnerProduct):
    def profile(self, t):
        return np.cosh(t)


class Linear(InnerProduct):
    def profile(self, t):
        return t


class Shifted(Kernel):
    def evaluate(self, A, B):
        A += 1  # must not reach the caller's X
        return A @ (B + 1).T


def cauchy(length_scale):
    return lambda A, B: 1 / (1 + cdist(A, B, "sqeuclidean") / length_scale**2)


FORMULAS = [
    (Cauchy(0.7), cauchy(0.7)),
    (CauchyInPlace(), cauchy(1)),
    (CauchyFromGaussian(0.7), cauchy(0.7)),
    (LaplaceFromMatern(2.5, 2.0), lambda A, B: np.exp(-cdist(A, B) / 2)),
    (Cosh(), lambda A, B: np.cosh(A @ B.T / A.shape[1])),
    (Linear(), lambda A, B: A @ B.T / A.shape[1]),
    (Shifted(), lambda A, B: (A + 1) @ (B + 1).T),
]
own_kernels = pytest.mark.parametrize(
    ("kernel", "formula"), FORMULAS, ids=[type(kernel).__name__ for kernel, _ in FORMULAS]
)


@own_kernels
@pytest.mark.parametrize("d", [1, 3, 20])
@pytest.mark.parametrize("method", ["auto", "direct", "nystrom", "blockwise"])
def test_a_fit_equals_the_dense_formula(kernel, formula, d, method):
    rng = np.random.default_rng(d)
    X, T, y = rng.random((60, d)), rng.random((9, d)), rng.normal(size=60)
    expected = formula(T, X) @ np.linalg.solve(formula(X, X) + 60 * np.exp(-5) * np.eye(60), y)
    assert_allclose(solve(kernel, X, y, -5, method=method).predict(T), expected, atol=1e-5)


def test_a_subclass_takes_none_of_the_gaussians_shortcuts():
    X = np.linspace(0, 1, 20)[:, None]
    assert CauchyFromGaussian().float32_tiles(X, X) is None
    with pytest.raises(ValueError, match="Gaussian kernel only"):
        solve(CauchyFromGaussian(), X, X, -5, method="mercer")


@pytest.mark.parametrize(
    "kernel",
    [Gaussian(0.5), Matern(0.8), Polynomial(), as_kernel(cauchy(1)), *(k for k, _ in FORMULAS)],
    ids=lambda kernel: type(kernel).__name__,
)
def test_stretching_divides_the_points(kernel):
    A, B = np.random.default_rng(0).random((2, 7, 3))
    assert_allclose(kernel.stretched(3)(A, B), kernel(A / 3, B / 3))
    assert_allclose(kernel.stretched(3).diagonal(A), kernel(A / 3, A / 3).diagonal())
    with pytest.raises(ValueError, match="factor must be a positive"):
        kernel.stretched(0)


def test_a_stretched_built_in_keeps_its_class():
    assert Gaussian(0.5).stretched(4) == Gaussian(2)
    assert Matern(2.5, 0.5).stretched(4) == Matern(2.5, 2)


def test_g_is_the_profile_and_leaves_its_argument_alone():
    t = np.array([[0.0, 0.5]])
    assert_allclose(Exponential().g(t), np.exp([[0, 1]]))
    assert_allclose(Cosh().g(t), np.cosh([[0, 0.5]]))
    assert isinstance(Polynomial(2).g(1), float)
    assert Polynomial(2).g(1) == 4


def forgetful(self, argument):
    argument = np.exp(argument)


@pytest.mark.parametrize(
    ("base", "methods", "message"),
    [
        (Kernel, {}, "must define evaluate"),
        (Radial, {}, "must define the method `profile`"),
        (Radial, {"profile": forgetful}, "returns nothing"),
        (InnerProduct, {"profile": forgetful}, "returns nothing"),
        (Radial, {"profile": lambda _, u: 1.0}, "must return a matrix"),
        (Radial, {"profile": lambda _, u: u * np.nan}, "NaN"),
        (Radial, {"profile": lambda _, u: np.exp(u, dtype="f4")}, "float64"),
        (Radial, {"profile": lambda _, u: np.exp(-u)}, "positive semi-definite"),
        (Gaussian, {"profile": lambda _, u: np.exp(-u)}, "positive semi-definite"),
        (Kernel, {"evaluate": lambda _, A, B: A @ B.T + A[:, :1]}, "symmetric"),
        (Kernel, {"evaluate": lambda _, A, B: A @ B.T / len(A)}, "own two points"),
        (Linear, {"diagonal": lambda _, X: np.ones(len(X))}, "diagonal"),
        (Gaussian, {"evaluate": lambda _, A, B: A @ B.T}, "Define only"),
        (Gaussian, {"__call__": lambda _, A, B: A @ B.T}, "Define only"),
    ],
)
def test_a_faulty_class_is_refused(base, methods, message):
    X = np.random.default_rng(0).random((40, 2))
    with pytest.raises(ValueError, match=message):
        solve(type("Mine", (base,), {"__module__": __name__, **methods})(), X, X[:, 0], -5)


def test_stretching_does_not_hide_a_fault():
    mine = type("Mine", (InnerProduct,), {"__module__": __name__, "profile": forgetful})
    with pytest.raises(ValueError, match="returns nothing"):
        solve(mine().stretched(2), [0, 1, 2], [0, 1, 2], -5)
