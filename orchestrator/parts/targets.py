"""The true regression functions."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.errors import InputError
from orchestrator.parts.eigensystems import WHERE_KNOWN, KernelExpansion, Slopes, Truth, eigensystem
from orchestrator.parts.inputs import Law
from orchestrator.parts.sample_paths import GRID, sample_path, unresolved_variance
from orchestrator.programs.interface import About, call_with_named
from orchestrator.programs.part_registry import Expression, Part, Registry, Variables
from orchestrator.streams import stream
from solvers.arrays import FloatArray, floats, points
from solvers.kernels.base import Kernel

_MAX_UNRESOLVED = 0.01  # of a path's variance


class Domain(NamedTuple):
    """All that a target may depend on. It never sees n."""

    d: int
    law: Law
    kernel: Kernel
    seed: int = 0


class Target:
    def on(self, domain: Domain) -> Truth:
        raise NotImplementedError

    def left_out(self, domain: Domain) -> float:
        """The squared norm of the part of it that `on` does not give."""
        return 0.0

    def check(self, domain: Domain, at: Law) -> None:
        """Raise `InputError` unless there is such a function, with values at rows from `at`."""
        self.on(domain)(at.probe(domain.d))


@dataclass(frozen=True)
class FormulaTarget(Target):
    """A formula of x (if d = 1), x1, x2, … and norm."""

    formula: Annotated[Expression, Variables(r"x\d*|norm")]

    def on(self, domain: Domain) -> Truth:
        d, names = domain.d, self.formula.formula.names
        columns = {name: int(name[1:] or 1) for name in names if re.fullmatch(r"x\d*", name)}
        for name, column in columns.items():
            if not 1 <= column <= d or (name == "x" and d > 1):
                known = "x or x1" if d == 1 else f"x1 to x{d}"
                raise InputError(f"the target uses {name}, but in d = {d} the inputs are {known}.")
        return partial(_checked, partial(self._evaluate, columns), d)

    def _evaluate(self, columns: dict[str, int], X: FloatArray) -> FloatArray:
        variables = {name: X[:, column - 1] for name, column in columns.items()}
        return self.formula(norm=np.sqrt(np.vecdot(X, X)), **variables)


class Sine(Target):
    """sin‖x‖²."""

    def on(self, domain: Domain) -> Truth:
        return partial(_checked, _sine, domain.d)


def _sine(X: FloatArray) -> FloatArray:
    return np.asarray(np.sin(np.einsum("ij,ij->i", X, X)))


@dataclass(frozen=True)
class LinearTarget(Target):
    """Σ formula(i)·xᵢ, over the coordinates from i = 1."""

    formula: Annotated[Expression, Variables("i")]

    def on(self, domain: Domain) -> Truth:
        slopes = self.formula(i=np.arange(1.0, domain.d + 1))
        if not np.isfinite(slopes).all():
            raise InputError(f"`{self.formula}` is not finite for every i from 1 to d.")
        return Slopes(slopes)


@dataclass(frozen=True)
class KernelSum(Target):
    """Σ cⱼ k(zⱼ, x) with normal cⱼ, and zⱼ from the inputs' law, scaled to norm 1 in the RKHS."""

    terms: Annotated[int, About("the number of terms", at_least=1, at_most=5000)] = 20

    def on(self, domain: Domain) -> Truth:
        rng = stream(domain.seed, "shift", "truth")  # stored cubes depend on this name
        coefficients = rng.standard_normal(self.terms)
        centers = domain.law.sample(rng, self.terms, domain.d)
        coefficients /= np.sqrt(coefficients @ domain.kernel(centers, centers) @ coefficients)
        return KernelExpansion(domain.kernel, centers, coefficients)


@dataclass(frozen=True)
class Eigen(Target):
    """Σ formula(j)·φⱼ over the kernel's eigenfunctions under the inputs' law, from j = 1.

    On a sphere, formula(k) is the norm of the part of degree k, from 0, and that part is a random
    harmonic. Unless `terms` ends the series, what is left out of it counts in `numerical_error`.
    """

    formula: Annotated[Expression, Variables("j|k")]
    terms: Annotated[int | None, About("where the series ends", at_least=1, at_most=2**16)] = None

    def on(self, domain: Domain) -> Truth:
        return self._series(domain)[0]

    def left_out(self, domain: Domain) -> float:
        return self._series(domain)[1]

    def _series(self, domain: Domain) -> tuple[Truth, float]:
        system = eigensystem(domain.kernel, domain.law, domain.d)
        if system is None:
            raise InputError(f"eigen(...) needs the kernel's eigenfunctions. {WHERE_KNOWN}")
        if self.formula.formula.names & {"j", "k"} - {system.index}:
            raise InputError("eigen(...) is a formula of the degree k on a sphere, and else of j.")
        return system.series(self.formula, self.terms, domain.seed)


@dataclass(frozen=True)
class GaussianProcessPath(Target):
    """A random function of unit variance on [0, 1]^d, with this Sobolev smoothness. For d ≤ 3."""

    smoothness: Annotated[float, About("the path lies in H^smoothness", above=0, at_most=50)] = 2.0
    length_scale: Annotated[float, About("of its Matérn covariance", above=0, at_most=100)] = 0.2

    def on(self, domain: Domain) -> Truth:
        path = domain.seed, "truth", domain.d, self.smoothness, self.length_scale
        return lambda X: sample_path(*path)(X)  # drawn when it is first needed, and cached

    def left_out(self, domain: Domain) -> float:
        return unresolved_variance(min(domain.d, max(GRID)), self.smoothness, self.length_scale)

    def check(self, domain: Domain, at: Law) -> None:
        d = domain.d
        if d not in GRID or not within_unit_cube(at, d):
            raise InputError("a path is drawn on [0, 1]^d, for d ≤ 3. Choose another target.")
        if (lost := self.left_out(domain)) > _MAX_UNRESOLVED:
            raise InputError(
                f"In d = {d}, a path of smoothness {self.smoothness:g} and length scale "
                f"{self.length_scale:g} has {lost:.0%} of its variance finer than the grid it is "
                "drawn on. Raise one of the two."
            )


def within_unit_cube(law: Law, d: int) -> bool:
    rows = law.probe(d)
    return bool(0 <= rows.min() <= rows.max() <= 1)


@dataclass(frozen=True)
class OwnTarget(Target):
    """A user's `f(X)`, which is given `seed` and `kernel` if it names them."""

    function: Callable[..., ArrayLike]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError("a target is a function f(X) that gives one number a row.")

    def on(self, domain: Domain) -> Truth:
        return partial(_checked, partial(self._evaluate, domain), domain.d)

    def _evaluate(self, domain: Domain, X: FloatArray) -> Any:
        return call_with_named(self.function, X.copy(), seed=domain.seed, kernel=domain.kernel)


def _checked(function: Callable[[FloatArray], ArrayLike], d: int, X: ArrayLike) -> FloatArray:
    rows = floats(points("X", X, d))
    values = np.asarray(function(rows), dtype=np.float64)
    if values.shape not in ((len(rows),), (len(rows), 1)):
        raise InputError(f"the target gives shape {values.shape} for {len(rows)} rows of X.")
    if not np.isfinite(values).all():
        where = np.array2string(rows[~np.isfinite(values.ravel())][0], precision=3, threshold=6)
        raise InputError(f"the target is NaN or infinite at x = {where}. Check its domain.")
    return values.ravel()


TARGETS: Registry[Target] = Registry(
    "target",
    {
        "path": f"{__name__}:GaussianProcessPath",
        "eigen": f"{__name__}:Eigen",
        "kernel_sum": f"{__name__}:KernelSum",
        "rkhs": f"{__name__}:KernelSum",
        "linear": f"{__name__}:LinearTarget",
        "sine": f"{__name__}:Sine",
    },
    adapt=OwnTarget,
    formula=f"{__name__}:FormulaTarget",
)
TargetPart = Annotated[Part, TARGETS]
