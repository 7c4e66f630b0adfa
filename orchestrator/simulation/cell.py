"""An experiment as a class: its fields are its parameters, and an instance is one call."""

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from orchestrator.errors import InputError
from orchestrator.parts.data import Settings, Shape
from orchestrator.parts.estimators import ESTIMATORS
from orchestrator.parts.estimators.base import NEEDS, Estimator
from orchestrator.parts.estimators.spectral import RidgeRegression
from orchestrator.parts.scores import SCORES, Score, ScoreParts
from orchestrator.parts.tuning import TUNING, Rule, Tuned, Untuned
from orchestrator.programs.interface import TOL, About, Traits, vectorized
from orchestrator.programs.part_registry import BoundCall, Part, Registry
from solvers.arrays import FloatArray
from solvers.kernels.base import Kernel
from solvers.smoother import Solving

Kept = TypeVar("Kept")

Seed = Annotated[int, About("names the replicate's random streams", at_least=0)]
Solver = Literal[
    "auto", "direct", "nystrom", "blockwise", "mercer", "statespace", "fourier", "primal"
]

SOLVER_ERROR = "the solver's estimate of its own relative error"


@dataclass(frozen=True, kw_only=True, eq=False)
class Cell:
    """What every experiment that fits has. A subclass gives its data and its own outputs."""

    estimator: Part
    seed: Seed = 0
    scores: Annotated[ScoreParts, About("more measures of the fit, each an output")] = ()
    solver: Annotated[Solver, About("the solver's method")] = "auto"
    rank: Annotated[
        int | None, About("fit the Nyström estimator on this many centres", at_least=1)
    ] = None
    tol: Annotated[float, About("relative error asked of the solver", above=0, below=1)] = TOL
    memory: Annotated[
        int, About("bytes of working memory that one solve may use", at_least=10**6)
    ] = 2 * 10**9
    client: Any = None
    _kept: dict[Hashable, Any] = field(default_factory=dict)  # for all the cells of a call
    _fits: int = 1  # how many estimators or sizes the call has

    NAME: ClassVar[str]
    TRAITS: ClassVar[Traits]
    VECTORIZED: ClassVar[tuple[str, ...]]
    SWEPT: ClassVar[str] = ""  # the vectorised parameter whose values are fitted side by side
    IDLE: ClassVar[Collection[str]] = ()  # these bear on neither the checks nor the memory
    LEARNER: ClassVar[Estimator] = RidgeRegression()  # what is fitted in each phase of transfer
    tune = cast(Part, "none")  # not annotated, so a parameter only where a subclass declares it

    # What an experiment says.

    @property
    def gives(self) -> Collection[str]:
        """What it has for its parts beside its parameters: "lam", and keys of `NEEDS`."""
        raise NotImplementedError

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    def settings(self) -> Settings:
        raise NotImplementedError

    def probe(self) -> FloatArray:
        """A few rows like those that the kernel will meet."""
        raise NotImplementedError

    def draw(self) -> object:
        raise NotImplementedError

    def outputs(self) -> Mapping[str, Any]:
        """Each output, with a value for every setting or one for all."""
        raise NotImplementedError

    def rivals(self, settings: Settings) -> Sequence[Settings]:
        """What the tuning rule chooses from."""
        raise NotImplementedError

    def wrap(self, estimator: Estimator) -> Estimator:
        """How any one set of rows is fitted."""
        return Tuned(estimator, self.rule, self.rivals) if self.is_tuned else estimator

    # What follows from it.

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The parameters that a user's parts are offered. A file would show them the test rows."""
        named = {each.name: getattr(self, each.name) for each in fields(self)}
        return {
            name: value.text if isinstance(value, BoundCall) else value
            for name, value in named.items()
            if not (name.startswith("_") or isinstance(value, Path))
        }

    @cached_property
    def method(self) -> Estimator:
        """The estimator that the cell names. An argument left out is the parameter of its name."""
        given = {name: value for name, value in self.parameters.items() if value is not None}
        return ESTIMATORS.make(self.estimator, **given)

    @cached_property
    def fitter(self) -> Estimator:
        """`method`, with all that the experiment wraps it in."""
        return self.method.within(self.wrap, self.LEARNER)

    @cached_property
    def rule(self) -> Rule:
        return TUNING.make(self.tune)

    @property
    def is_tuned(self) -> bool:
        return not isinstance(self.rule, Untuned)

    @cached_property
    def named_scores(self) -> dict[str, Score]:
        return {SCORES.output(part): SCORES.make(part) for part in self.scores}

    def solving_with(self, kernel: Kernel) -> Settings:
        solving = Solving(self.solver, self.rank, self.tol, self.memory, self.seed, self.client)
        return Settings(kernel, solving, self.parameters)

    def once(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        if key not in self._kept:
            self._kept[key] = make()
        kept: Kept = self._kept[key]
        return kept

    @property
    def parts_with_needs(self) -> list[tuple[Registry[Any], Part]]:
        scores = [(SCORES, each) for each in self.scores]
        return [*scores, (ESTIMATORS, self.estimator), (TUNING, self.tune)]

    def remarks(self) -> Iterable[str]:
        """What `submit` should say before the run."""
        return ()

    def check(self) -> None:
        """Raise `InputError` if the cell cannot run."""
        has = {*self.gives, *self.parameters, "kernel", "weights"}
        for registry, part in self.parts_with_needs:
            if unmet := set(registry.make(part).needs) - has:
                raise InputError(
                    f"the {registry.kind} {registry.name(part)} needs "
                    f"{NEEDS.get(min(unmet), min(unmet))}, which {self.NAME} does not give "
                    "it. Choose another, or skip those cells with `where`."
                )
        names = [SCORES.output(part) for part in self.scores]
        for name in names:
            if names.count(name) > 1 or name in {*self.TRAITS.outputs, *self.parameters}:
                raise InputError(f"the score {name} is an output, and that name is taken.")
        try:
            self.fitter.check(self.shape, self.settings(), self.probe())
        except InputError as error:
            name = ESTIMATORS.name(self.estimator)
            raise InputError(f"with the estimator {name} at n = {self.shape.n}, {error}") from None

    def peak_bytes(self) -> float:
        n, d, n_test, n_source, _ = self.shape
        return 8 * (3 * d + 12) * (n + n_source + n_test) + self.working_bytes()

    def working_bytes(self) -> float:
        """The memory that it needs beside the rows themselves."""
        return self.fitter.memory(self.shape, self.settings())

    def run(self) -> dict[str, Any]:
        """The outputs, in the shape of the vectorised parameters."""
        given = {name: np.asarray(getattr(self, name), object) for name in self.VECTORIZED}
        shape = np.broadcast_shapes(*(each.shape for each in given.values()))
        size = math.prod(shape)
        columns = {name: np.broadcast_to(each, size) for name, each in given.items()}
        swept = columns.pop(self.SWEPT, np.zeros(size)).astype(np.float64)
        cells_of: dict[tuple[Any, ...], list[int]] = defaultdict(list)
        for index in range(size):
            cells_of[tuple(column[index] for column in columns.values())].append(index)

        found: dict[str, NDArray[Any]] = {}
        for labels, cells in cells_of.items():
            distinct, position = np.unique(swept[cells], return_inverse=True)
            own: dict[str, Any] = {self.SWEPT: distinct} if self.SWEPT else {}
            own |= zip(columns, labels, strict=True)
            for name, values in replace(self, **own, _fits=len(cells_of)).outputs().items():
                each = per_setting(values, len(distinct))
                found.setdefault(name, np.full(size, np.nan, each.dtype))[cells] = each[position]
        names = [name for name in (*self.TRAITS.outputs, *self.named_scores) if name in found]
        return {name: _shaped(found[name], shape) for name in names}


def per_setting(values: Any, count: int) -> NDArray[Any]:
    """An output's numbers, or its list of arrays, with an entry for each of `count` settings."""
    each = np.fromiter(values, object) if isinstance(values, list) else np.ravel(values)
    return np.full(count, each, object if each.dtype == object else np.float64)


def _shaped(values: NDArray[Any], shape: tuple[int, ...]) -> Any:
    if not shape:
        return values[0]
    return list(values) if values.dtype == object else values


def experiment_of(kind: type[Cell]) -> Callable[..., dict[str, Any]]:
    """The function that the engine calls, marked as a user's own would be."""
    declared = inspect.signature(kind).parameters
    own_first = dict.fromkeys(n for k in kind.__mro__ for n in inspect.get_annotations(k))
    names = [name for name in own_first if name in declared and not name.startswith("_")]

    def taking(taken: Iterable[str], act: Callable[[Cell], Any]) -> Callable[..., Any]:
        def function(**parameters: Any) -> Any:
            return act(kind(**parameters))

        vars(function)["__signature__"] = inspect.Signature([declared[name] for name in taken])
        return function

    run = taking(names, kind.run)
    run.__name__ = run.__qualname__ = kind.NAME
    run.__module__, run.__doc__ = kind.__module__, kind.__doc__
    idle = {"seed", "client", "tol", "risk_tol", *kind.IDLE}
    bearing = [name for name in names if name not in idle]
    traits = replace(
        kind.TRAITS,
        draw=taking(names, kind.draw),
        check=taking(bearing, kind.check),
        remarks=None if kind.remarks is Cell.remarks else taking(bearing, kind.remarks),
        memory=taking([name for name in bearing if name != kind.SWEPT], kind.peak_bytes),
    )
    return traits(vectorized(*kind.VECTORIZED)(run))
