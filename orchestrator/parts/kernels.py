"""The kernels that a spec can name. Each is a `solvers.Kernel`, whose fields are its arguments."""

import statistics
from typing import Annotated, Any

import numpy as np

from orchestrator.errors import InputError
from orchestrator.programs.part_registry import Expression, Part, Registry, Variables
from solvers.arrays import EPS, FloatArray
from solvers.kernels.base import Kernel, as_kernel
from solvers.kernels.spherical import Harmonic
from solvers.kernels.vetting import vetted
from solvers.theory.spectra import DEGREES

_MAX_TAIL_SHARE = 0.02  # of a series, in the later half of its terms


def harmonic(formula: Annotated[Expression, Variables("k")]) -> Kernel:
    """Σ formula(k)·Qₖ(cos θ) on a sphere, over the degrees k = 0 to 63, with Qₖ(1) = 1."""
    coefficients = series(formula, "k", np.arange(float(DEGREES)), power=1)
    if coefficients.min() < 0:
        raise ValueError("a kernel's coefficients must be at least 0.")
    return Harmonic(coefficients.tolist())


def series(formula: Expression, index: str, modes: FloatArray, power: int | None) -> FloatArray:
    """A formula's terms, without those at the end that rounding would lose.

    Σ |term|^`power` must have nearly converged by the last mode, unless `power` is None.
    """
    terms = formula(**{index: modes})
    if not np.isfinite(terms).all():
        first = modes[~np.isfinite(terms)][0]
        raise InputError(f"`{formula.formula.text}` is not finite at {index} = {first:g}.")
    sizes = np.abs(terms) ** (power or 2)
    if power and sizes[len(terms) // 2 :].sum() > _MAX_TAIL_SHARE * sizes.sum():
        raise InputError(
            f"`{formula.formula.text}` falls too slowly for a series that stops at {index} = "
            f"{modes[-1]:g}. Make it fall faster, or end it: ... if {index} <= 20 else 0."
        )
    kept = np.flatnonzero(np.abs(terms) > EPS * np.abs(terms).max())
    return np.asarray(terms[: kept.max(initial=0) + 1])


KERNELS: Registry[Kernel] = Registry(
    "kernel",
    {
        "gaussian": "solvers.kernels.gaussian:Gaussian",
        "matern": "solvers.kernels.matern:Matern",
        "polynomial": "solvers.kernels.inner_product:Polynomial",
        "exponential": "solvers.kernels.inner_product:Exponential",
        "linear": "solvers.kernels.linear:Linear",
        "brownian": "solvers.kernels.brownian:Brownian",
        "periodic": "solvers.kernels.periodic:Periodic",
        "ntk": "solvers.kernels.spherical:NTK",
        "harmonic": f"{__name__}:harmonic",
    },
    adapt=as_kernel,
    combines=True,
)
KernelPart = Annotated[Part, KERNELS]


def given_length_scale(kernel: Part, default: Any = None) -> Any:
    """The length scale that a call gives; of one for each column, their geometric mean."""
    given = KERNELS.given(kernel).get("length_scale", default)
    return statistics.geometric_mean(given) if isinstance(given, tuple) else given


def check_kernel(kernel: Kernel, X: FloatArray) -> None:
    """Try a kernel on a few rows like a cell's own."""
    try:
        vetted(kernel, X)(X, X)
    except ValueError as error:
        raise InputError(f"the kernel does not suit these inputs: {error}") from None
