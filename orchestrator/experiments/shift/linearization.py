"""How far a kernel is from its linearisation: Lemmas 4.2 and 4.3."""

from dataclasses import dataclass

import numpy as np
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
from orchestrator.experiments.shift.profiles import (
    Linearization,
    check_profile,
    linearize,
    make_kernel,
    profile_of,
)
from orchestrator.programs.interface import Traits
from orchestrator.programs.part_registry import Part
from orchestrator.simulation.cell import Seed
from solvers.arrays import FloatArray

OUTPUTS = {
    "matrix_error": "‖K − K_lin‖₂ on the training inputs (Lemma 4.2)",
    "vector_error": "mean over q of ‖K(X,x) − K_lin(X,x)‖, with Table 2 corrected (Lemma 4.3)",
    "vector_error_printed": "the same with Table 2 as printed",
}

# K_lin(X,X); K_lin(T,X); and by how much the printed table falls short of each entry of that
Approximation = tuple[FloatArray, FloatArray, float]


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
