"""The paper's kernels, their linear limits (Table 2), and the gap between (Lemmas 4.2, 4.3)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.linalg import eigvalsh

from orchestrator.errors import InputError
from orchestrator.experiments.shift.covariates import (
    Covariates,
    Decay,
    Degree,
    Design,
    Dimension,
    KernelChoice,
    ShiftSize,
    TestSize,
    TrainingSize,
)
from orchestrator.parts.kernels import KERNELS
from orchestrator.programs.interface import Traits
from orchestrator.programs.part_registry import Part
from orchestrator.simulation.cell import Seed
from solvers.arrays import FloatArray
from solvers.kernels.base import Kernel, Wrapped
from solvers.kernels.inner_product import Exponential, InnerProduct, Polynomial

SMOOTH_RADIUS = 0.1  # a user's profile is differentiated on ±this
INTERPOLATION_DEGREE = 16

OUTPUTS = {
    "matrix_error": "‖K − K_lin‖₂ on the training inputs (Lemma 4.2)",
    "vector_error": "mean over q of ‖K(X,x) − K_lin(X,x)‖, with Table 2 corrected (Lemma 4.3)",
    "vector_error_printed": "the same with Table 2 as printed",
}

# K_lin(X,X); K_lin(T,X); and by how much the printed table falls short of each entry of that
Approximation = tuple[FloatArray, FloatArray, float]


@dataclass(frozen=True)
class Linearization:
    """K_lin = a·11ᵀ + β·XXᵀ/d + γI, for K = g(⟨x,x′⟩/d)."""

    g0: float
    a: float
    beta: float
    gamma: float
    curvature: float = 0.0  # g″(0)


def make_kernel(kernel: Part, degree: int, d: int) -> Kernel:
    return KERNELS.make(kernel, degree=degree, length_scale=math.sqrt(d / 2))


def linearize(kernel: Kernel, sigma_p: FloatArray) -> Linearization | None:
    """None for a kernel that is not known to be a function of the inner product."""
    tau = float(sigma_p.mean())
    if type(kernel) is Polynomial:
        degree = int(kernel.degree)
        g0, slope, curvature = 1.0, float(degree), float(degree * (degree - 1))
        gamma = math.fsum(math.comb(degree, k) * tau**k for k in range(2, degree + 1))
    elif type(kernel) is Exponential:
        g0, slope, curvature = 1.0, 2.0, 4.0
        gamma = math.expm1(2 * tau) - 2 * tau
    elif (g := profile_of(kernel)) is not None:
        g0, slope, curvature = _derivatives(g)
        gamma = max(float(g(tau)) - g0 - tau * slope, 0.0)  # rounding can make 0 negative
    else:
        return None
    a = g0 + curvature * float(sigma_p @ sigma_p) / (2 * len(sigma_p) ** 2)
    return Linearization(g0, a, slope, gamma, curvature)


def profile_of(kernel: Kernel) -> Callable[[float], float] | None:
    """The g of a kernel that is known to be g(⟨x,x′⟩/d)."""
    if isinstance(kernel, InnerProduct):
        return kernel.g
    return getattr(kernel.function, "profile", None) if isinstance(kernel, Wrapped) else None


def check_profile(kernel: Kernel, d: int) -> None:
    """Try a user's kernel on three points. A wrong profile would give another kernel's bounds."""
    if kernel.user_code is None:
        return
    A = np.sin(np.arange(1.0, 3 * d + 1)).reshape(3, d) * [[0.2], [0.5], [0.9]]
    try:
        K = kernel(A, A)
    except ValueError as error:
        raise InputError(str(error)) from None
    if not np.allclose(K, K.T, rtol=1e-8, atol=1e-12):
        raise InputError("the kernel must be symmetric, but k(A, A) is not.")
    if (g := profile_of(kernel)) is None:
        return
    if not callable(g):
        raise InputError("the kernel's profile must be the function g of k(x, x′) = g(⟨x,x′⟩/d).")
    _derivatives(g)
    if not np.allclose(K, np.vectorize(g)(A @ A.T / d), rtol=1e-8, atol=1e-12):
        raise InputError(
            "the kernel and its profile g disagree: k(A, B) must equal g(A @ B.T / d), where d is "
            "the number of columns. Correct one, or remove the profile to run without bounds."
        )


def _derivatives(g: Callable[[float], float]) -> tuple[float, float, float]:
    """g(0), g′(0) and g″(0)."""
    domain = (-SMOOTH_RADIUS, SMOOTH_RADIUS)
    series = Chebyshev.interpolate(np.vectorize(g, otypes=[float]), INTERPOLATION_DEGREE, domain)
    size = np.abs(series.coef).max()
    if not np.abs(series.coef[-2:]).max() <= 1e-12 * size:
        raise InputError(
            f"the kernel's profile must be smooth on ±{SMOOTH_RADIUS}, as the theorems assume. "
            "Remove the profile to run without bounds."
        )
    g0, slope, curvature = float(g(0.0)), float(series.deriv()(0)), float(series.deriv(2)(0))
    if g0 < 0 or slope <= 1e-9 * size or curvature < -1e-9 * size:
        raise InputError(
            f"the theorems need g(0) ≥ 0, g′(0) > 0 and g″(0) ≥ 0, but the kernel's profile has "
            f"{g0:.3g}, {slope:.3g} and {curvature:.3g}. Remove the profile to run without bounds."
        )
    return g0, slope, max(curvature, 0.0)


def _check(*, kernel: Part, degree: int, d: int) -> None:
    k = make_kernel(kernel, degree, d)
    check_profile(k, d)
    if profile_of(k) is None and k != make_kernel("gaussian", degree, d):
        raise InputError(
            "linearization needs the bare `gaussian`, or a kernel with a profile: for your own "
            "k(x, x′) = g(⟨x,x′⟩/d), subclass solvers.InnerProduct or set k.profile = g."
        )


def _memory(*, n: int, d: int, n_test: int) -> float:
    return 8 * (n + n_test) * (4 * n + 3 * d)


@dataclass(frozen=True)
class ShiftedInputs:
    X: FloatArray  # from p
    X_test: FloatArray  # from q
    sigma_p: FloatArray
    sigma_q: FloatArray


def _draw(
    *, n: int, d: int, alpha: float, h: float, seed: int, design: str, n_test: int
) -> ShiftedInputs:
    covariates = Covariates(d, alpha, h, design, seed)
    X, T = covariates.training(n), covariates.test(n_test)
    return ShiftedInputs(X, T, covariates.sigma_p, covariates.sigma_q)


@Traits(revision=1, outputs=OUTPUTS, draw=_draw, memory=_memory, check=_check)
def linearization(
    *,
    n: TrainingSize,
    d: Dimension = 500,
    alpha: Decay = 1.0,
    h: ShiftSize = 1.0,
    seed: Seed = 0,
    kernel: KernelChoice = "polynomial",
    degree: Degree = 5,
    design: Design = "gaussian",
    n_test: TestSize = 2500,
) -> dict[str, float]:
    """The distance from a kernel to its linearisation, on the inputs of `covariate_shift`."""
    inputs = _draw(n=n, d=d, alpha=alpha, h=h, seed=seed, design=design, n_test=n_test)
    k = make_kernel(kernel, degree, d)
    linear = linearize(k, inputs.sigma_p)
    if linear is None:
        _check(kernel=kernel, degree=degree, d=d)
    matrix, vectors, shortfall = _inner_product(inputs, linear) if linear else _gaussian(inputs)
    matrix -= k(inputs.X, inputs.X)
    vectors -= k(inputs.X_test, inputs.X)
    return {
        "matrix_error": np.abs(eigvalsh(matrix, overwrite_a=True)).max(),
        "vector_error": np.linalg.norm(vectors, axis=1).mean(),
        "vector_error_printed": np.linalg.norm(vectors - shortfall, axis=1).mean(),
    }


def _inner_product(inputs: ShiftedInputs, linear: Linearization) -> Approximation:
    """The printed table leaves g(0) out of K_lin(X,x)."""
    X, T = inputs.X, inputs.X_test
    slope = linear.beta / X.shape[1]
    matrix = linear.a + slope * (X @ X.T)
    matrix[np.diag_indices(len(X))] += linear.gamma
    return matrix, linear.g0 + slope * (T @ X.T), linear.g0


def _gaussian(inputs: ShiftedInputs) -> Approximation:
    """Table 2's radial column, where g = g′ = g″ = exp. The printed constant has the wrong sign."""
    X, T = inputs.X, inputs.X_test
    d, tau_p, tau_q = X.shape[1], inputs.sigma_p.mean(), inputs.sigma_q.mean()
    psi_p, psi_q = np.vecdot(X, X) / d - tau_p, np.vecdot(T, T) / d - tau_q

    g = np.exp(-2 * tau_p)
    A = psi_p[:, None] + psi_p
    constant = 1 + 2 * (inputs.sigma_p @ inputs.sigma_p) / d**2
    matrix = g * (constant + 2 / d * (X @ X.T) + A * (A / 2 - 1))
    matrix[np.diag_indices(len(X))] += -np.expm1(-2 * tau_p) - 2 * tau_p * g

    g = np.exp(-tau_p - tau_q)
    return matrix, g * (1 + 2 / d * (T @ X.T) - psi_q[:, None] - psi_p), 2 * g
