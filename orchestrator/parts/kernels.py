"""The kernels that a spec can name. Each is a `solvers.Kernel`, whose fields are its arguments."""

import statistics
from typing import Annotated, Any

from orchestrator.errors import InputError
from orchestrator.parts.series import terms_of
from orchestrator.programs.interface import About
from orchestrator.programs.part_registry import Expression, Part, Registry, Variables
from solvers.kernels.base import Kernel, as_kernel
from solvers.kernels.spherical import Harmonic
from solvers.theory.spectra import DEGREES

_MAX_TAIL_SHARE = 0.02  # of a series, in the later half of its terms


def harmonic(
    formula: Annotated[Expression, Variables("k")],
    terms: Annotated[int | None, About("the number of degrees", at_least=1, at_most=4096)] = None,
) -> Kernel:
    """Σ formula(k)·Qₖ(cos θ) on a sphere, with Qₖ(1) = 1, over 64 degrees unless given."""
    coefficients = terms_of(formula, "k", 0, terms or DEGREES)
    if coefficients.min() < 0:
        raise ValueError("a kernel's coefficients must be at least 0.")
    if terms is None and coefficients[DEGREES // 2 :].sum() > _MAX_TAIL_SHARE * coefficients.sum():
        raise InputError(
            f"`{formula}` falls too slowly for a series that stops at k = "
            f"{DEGREES - 1}. Make it fall faster, or say where it ends with terms=."
        )
    return Harmonic(coefficients.tolist())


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


def given_length_scale(kernel: Part, default: float | None = None) -> Any:
    """The length scale that a call gives; of one for each column, their geometric mean."""
    given = KERNELS.given(kernel).get("length_scale", default)
    return statistics.geometric_mean(given) if isinstance(given, tuple) else given
