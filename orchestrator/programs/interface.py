"""What an experiment can say about itself. Built-ins and users' functions use the same marks."""

import inspect
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

TOL = 1e-6  # the default `tol` of the built-ins

PlugIn = Callable[..., Any]
"""In a union such as `Literal["fixed"] | PlugIn`, lets a spec say `file.py:function`."""


@dataclass(frozen=True)
class About:
    """A parameter's meaning and range: `n: Annotated[int, About("sample size", at_least=1)]`."""

    meaning: str
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None

    def outside(self, values: Any) -> str | None:
        """What is wrong with an array of values, if any is out of range."""
        for words, limit, allowed in (
            ("at least", self.at_least, operator.ge),
            ("above", self.above, operator.gt),
            ("at most", self.at_most, operator.le),
            ("below", self.below, operator.lt),
        ):
            if limit is not None and not (inside := allowed(values, limit)).all():
                return f"has {values[~inside][0]}, but must be {words} {limit:g} ({self.meaning})."
        return None


@dataclass(frozen=True)
class DefaultWithout:
    """In a parameter's `Annotated`: its default in a study that sets none of `names`."""

    names: tuple[str, ...]
    value: object


@dataclass(frozen=True)
class Traits:
    """What an experiment adds to its function. Each hook is given the parameters that it names.

    revision  a built-in's, raised only when its numbers change
    wrong     the set-ups whose numbers were wrong before this revision
    outputs   each output's meaning
    draw      a cell's data and truth
    memory    a cell's peak working memory in bytes, beyond the interpreter and its libraries
    check     raises `InputError` for a combination that cannot run; called before any cell runs
    remarks   lines for `submit` to print before the run
    alike     by parameter, a key of its values; `check` skips those whose key it has seen
    newly     from a user's estimator and the study's values, the arguments that release 1.0.0 gave
              it otherwise; if there are any, the cells that it computed are outdated

    `check_study` refuses what no one cell shows. It is given a function from a parameter's name to
    its values, and the names that the study's report reads.
    """

    revision: int = 0
    wrong: str = ""
    outputs: Mapping[str, str] = field(default_factory=dict)
    draw: Callable[..., Any] | None = None
    memory: Callable[..., float] | None = None
    check: Callable[..., None] | None = None
    check_study: Callable[[Callable[[str], Iterable[Any]], set[str]], None] | None = None
    remarks: Callable[..., Iterable[str]] | None = None
    alike: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    newly: Callable[[inspect.Signature, Mapping[str, Any]], list[str]] | None = None

    def __call__(self, function: Function) -> Function:
        vars(function)["traits"] = self
        return function


def experiment(
    *,
    outputs: Mapping[str, str] | None = None,
    memory: Callable[..., float] | None = None,
    check: Callable[..., None] | None = None,
    draw: Callable[..., Any] | None = None,
) -> Callable[[Function], Function]:
    """Say what an experiment's outputs mean, and what its cells need.

    Each function is called with those of a cell's parameters that it names.

    Parameters
    ----------
    outputs : dict of str to str, optional
        The meaning of every output. Each becomes its variable's attribute `description`, and a
        misspelt output in a study is refused before the run.
    memory : callable, optional
        A cell's peak bytes. The cell then runs only where there is room for it.
    check : callable, optional
        Raises `InputError` for parameters that cannot run. It is called before any cell is.
    draw : callable, optional
        A cell's data, which `orchestrator.draw` returns.

    Examples
    --------
    >>> @orchestrator.experiment(outputs={"risk": "mean squared error"}, memory=lambda n: 8 * n * n)
    ... def run(n: int, seed: int):
    ...     return {"risk": 1 / n}
    >>> run(n=4, seed=0)
    {'risk': 0.25}
    """
    for name, hook in {"memory": memory, "check": check, "draw": draw}.items():
        if hook is not None and not callable(hook):
            raise TypeError(f"{name} must be a function of parameters, as in lambda n: ...")
    if outputs is not None and not isinstance(outputs, Mapping):
        raise TypeError('outputs must give each name its meaning, as in {"risk": "excess risk"}.')
    return Traits(outputs=dict(outputs or {}), draw=draw, memory=memory, check=check)


def vectorized(name: str, *names: str) -> Callable[[Function], Function]:
    """Mark an experiment that computes many cells in one call, to share data or a factorisation.

    One call serves every axis along which only the named parameters vary. Each of them arrives as
    an array with an entry for each cell of the call, and each output has as many entries. An
    output that does not depend on them may be one number, or one `xarray.DataArray`.

    Parameters
    ----------
    name, *names : str
        The parameters that arrive as arrays of shape (cells,), aligned with one another.

    Examples
    --------
    >>> @orchestrator.vectorized("lam", "order")
    ... def run(lam, order):
    ...     return {"bias": (lam / (1 + lam)) ** order}
    >>> run(lam=np.array([1.0, 1.0]), order=np.array([1, 2]))
    {'bias': array([0.5 , 0.25])}
    """
    if not all(isinstance(each, str) for each in (name, *names)):
        raise TypeError('vectorized needs a parameter\'s name, as in @vectorized("C").')

    def mark(function: Function) -> Function:
        vars(function)["vectorized"] = tuple(dict.fromkeys((name, *names)))
        return function

    return mark


def call_with_named(function: Callable[..., Any], *args: Any, **offered: Any) -> Any:
    """Call `function` with `args`, and those of `offered` that it names (all, for `**kwargs`)."""
    parameters = list(inspect.signature(function).parameters.values())
    given = {parameter.name for parameter in parameters[: len(args)]}
    given.update(function.keywords if isinstance(function, partial) else ())
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    named = set(offered) if takes_all else {parameter.name for parameter in parameters}
    return function(*args, **{key: offered[key] for key in offered if key in named - given})


def required_after(count: int, function: Callable[..., Any]) -> set[str]:
    """The parameters that have no default, beyond the first `count`."""
    parameters = list(inspect.signature(function).parameters.values())[count:]
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return {parameter.name for parameter in named if parameter.default is parameter.empty}
