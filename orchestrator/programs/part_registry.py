"""From a part's text, and the cell that its arguments read, to the object that does the work."""

import ast
import inspect
import operator
import re
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from orchestrator.errors import InputError, suggest
from orchestrator.formulas import FUNCTIONS, MAX_LENGTH, Formula, plain
from orchestrator.programs.interface import PlugIn
from orchestrator.programs.part_text import Argument, PartText, read_call, split_call, value_at
from orchestrator.programs.signature import Parameter, Signature, read_signature

Made = TypeVar("Made")


@dataclass(frozen=True)
class Variables:
    """Marks an argument that stays a formula of the names that match `pattern`.

    On a parameter that names a part, `pattern` is one name, which `Registry.at` gives a value.
    """

    pattern: str


@dataclass(frozen=True)
class Expression:
    """A formula whose parameters are filled in, and whose variables are given when it is called."""

    formula: Formula
    parameters: tuple[tuple[str, Any], ...] = ()

    def __call__(self, **variables: NDArray[np.float64]) -> NDArray[np.float64]:
        """The values, with the shape that the variables broadcast to."""
        values = np.asarray(self.formula.evaluate(dict(self.parameters) | variables))
        if values.dtype.kind not in "biuf":
            raise InputError(f"`{self}` is text, and must be a number.")
        shape = np.broadcast_shapes(*map(np.shape, variables.values()))
        return np.broadcast_to(values, shape).astype(np.float64)

    def __str__(self) -> str:
        return self.formula.text


@dataclass(frozen=True, eq=False)
class BoundCall:
    """A call whose arguments have been worked out for one cell."""

    text: str
    function: Callable[..., Any]
    positional: tuple[Any, ...]
    keywords: Mapping[str, Any]
    is_own: bool
    cell: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.text


Part = str | BoundCall | PlugIn
"""A study gives an experiment a `BoundCall`. A direct call may give text, or a function."""


def is_own(part: Part | None) -> bool:
    return part.is_own if isinstance(part, BoundCall) else callable(part)


@dataclass(frozen=True, eq=False)
class Registry(Generic[Made]):
    """The parts of one kind. In a parameter's `Annotated`, it lets a spec name any of them.

    entries  each name's `module:factory`, imported when it is first used
    adapt    makes a user's function or object into a part
    formula  the factory of a part that is written as a bare formula, if this kind has one

    With `names_outputs`, a parameter lists several, and each gives an output of its own name.
    With `combines`, built-in parts and numbers may be added and multiplied.
    """

    kind: str
    entries: Mapping[str, str]
    adapt: Callable[[Any], Made]
    formula: str | None = None
    names_outputs: bool = False
    combines: bool = False

    def factory(self, name: str) -> Callable[..., Made]:
        made: Callable[..., Made] = resolve_name(self.entries[name] if name else str(self.formula))
        return made

    def read(self, text: str) -> PartText:
        """The text's syntax, if it names a part and gives it arguments that it takes."""
        return _read(self, text)

    def reads(self, text: str) -> frozenset[str]:
        """The names that the text needs from its cell, constants such as `pi` included."""
        return self._reads(self.read(text))

    def _reads(self, part: PartText | Formula) -> frozenset[str]:
        if isinstance(part, Formula):
            return part.names
        names = {name for formula in part.positional for name in formula.names}
        names.update(*map(self._reads, part.terms))
        for key, formula in part.keywords.items():
            names |= _parameters_in(formula, self._parameter(part, key))
        return frozenset(names)

    def unknown(self, name: str) -> str:
        formula = " Or write a formula." if self.formula else ""
        return (
            f"has {name!r}, which is not one of its choices. {suggest(name, self.entries)} "
            f"Your own is written file.py:function.{formula}"
        )

    def bind(self, text: str, cell: Mapping[str, Any], own: PlugIn | None = None) -> BoundCall:
        """`own` is the user's function that the text names, if it names one."""
        return self._bind(self.read(text), text, cell, own)

    def at(self, part: Part, **variables: Any) -> Part:
        """The part with these values of the names that its parameter's `Variables` leaves open."""
        if isinstance(part, BoundCall):
            own = part.function if part.is_own else None
            return self.bind(part.text, {**part.cell, **variables}, own)
        return self.bind(part, variables) if isinstance(part, str) else part

    def _bind(
        self, part: PartText, text: str, cell: Mapping[str, Any], own: PlugIn | None
    ) -> BoundCall:
        if part.terms:
            terms = tuple(
                Expression(each, tuple(cell.items()))()
                if isinstance(each, Formula)
                else self._bind(each, text, cell, None)
                for each in part.terms
            )
            # Where two terms give one argument, the first stands for the whole.
            given = ChainMap(*(dict(t.keywords) for t in terms if isinstance(t, BoundCall)))
            return BoundCall(text, _OPERATIONS[part.head], terms, given, False, cell)
        try:
            positional = tuple(value_at(argument, cell) for argument in part.positional)
            keywords = {
                key: _argument(formula, self._parameter(part, key), cell)
                for key, formula in part.keywords.items()
            }
        except InputError as error:
            raise InputError(f"in the {self.kind} {text}, {error}") from None
        function = own or self.factory(part.head)
        return BoundCall(text, function, positional, keywords, own is not None, cell)

    def given(self, part: Part) -> Mapping[str, Any]:
        """The arguments that a call to a built-in part gives it."""
        bound = self._bound(part)
        return {} if bound.is_own else bound.keywords

    def make(self, part: Part, **defaults: Any) -> Made:
        """`defaults` are the experiment's. They replace a built-in part's own defaults."""
        bound = self._bound(part)
        terms = () if bound.is_own else bound.positional
        terms = tuple(
            self.make(t, **defaults) if isinstance(t, BoundCall) else float(t) for t in terms
        )
        try:
            if bound.is_own:
                return self.adapt(_own(bound))
            if terms:
                return self.adapt(bound.function(*terms))
            takes = _signature(bound.function).parameters
            defaults = {k: v for k, v in defaults.items() if k in takes and not takes[k].required}
            made: Made = bound.function(**{**defaults, **bound.keywords})
            return made
        except ValueError as error:
            raise InputError(f"in the {self.kind} {bound}, {error}") from None

    def name(self, part: Part) -> str:
        return self._bound(part).text

    def output(self, part: Part) -> str:
        """The name of the output that a part gives: loss, for mine.py:loss(3)."""
        text = part if isinstance(part, str) else self.name(part)
        return text.partition("(")[0].rpartition(":")[2].strip()

    def _bound(self, part: Part) -> BoundCall:
        if isinstance(part, str):
            return self.bind(part, {})
        if isinstance(part, BoundCall):
            return part
        return BoundCall(getattr(part, "__name__", repr(part)), part, (), {}, is_own=True)

    def _parameter(self, part: PartText, key: str) -> Parameter:
        if part.is_own:
            return Parameter(key)
        return _signature(self.factory(part.head)).parameters[key]


_signature: Callable[[Any], Signature] = cache(read_signature)
_OPERATIONS = {"+": operator.add, "*": operator.mul}


@lru_cache(maxsize=4096)
def _read(registry: Registry[Any], text: str) -> PartText:
    """A built-in part's arguments all come back as keywords."""
    head, call = split_call(text) or ("", None)
    if registry.formula and head not in registry.entries and ":" not in head:
        if call is not None and head not in FUNCTIONS:
            raise InputError(registry.unknown(head))
        part = PartText("", (Formula(text),))
    elif head in registry.entries or ":" in head:
        part = read_call(head, call)
    elif registry.combines and not head and re.search(r"[-+*/]", text) and len(text) <= MAX_LENGTH:
        return _read_combination(registry, text)
    elif not head and "(" in text:
        raise InputError(f"has {text!r}, which is not a call such as name(a=1, b=n ** 0.5).")
    else:
        raise InputError(registry.unknown(head or text))
    if part.is_own:
        return part

    takes = _signature(registry.factory(part.head)).parameters
    if unknown := part.keywords.keys() - takes.keys():
        key = min(unknown)
        raise InputError(f"has {text!r}, but {head} has no argument {key}. {suggest(key, takes)}")
    keywords = dict(zip(takes, part.positional, strict=False)) | part.keywords
    if len(keywords) < len(part.positional) + len(part.keywords):
        listed = ", ".join(takes) or "no arguments"
        raise InputError(f"has {text!r}, which gives too many arguments: {head} takes {listed}.")
    for key, parameter in takes.items():
        if parameter.required and key not in keywords:
            raise InputError(f"has {text!r}, which lacks {key}. Write {head}({key}=...).")
    return PartText(part.head, (), keywords)


def _read_combination(registry: Registry[Any], text: str) -> PartText:
    problem = InputError(
        f"has {text!r}, which is not a sum or product of built-in {registry.kind}s and numbers, "
        "such as gaussian(0.3) + 0.1 * linear. Combine your own in its file."
    )

    def has_part(node: ast.expr) -> bool:
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        return not names.isdisjoint(registry.entries)

    def read(node: ast.expr) -> PartText | Formula:
        match node:
            case _ if not has_part(node):
                return Formula(ast.unparse(node))
            case ast.BinOp(left, ast.Add(), right):
                return PartText("+", terms=(read(left), read(right)))
            case ast.BinOp(left, ast.Mult(), right):
                return PartText("*", terms=(read(left), read(right)))
            case ast.BinOp(left, ast.Div(), right) if not has_part(right):
                return PartText("*", terms=(read(left), Formula(f"1 / ({ast.unparse(right)})")))
            case ast.Name() | ast.Call(ast.Name()):
                return _read(registry, ast.unparse(node))
        raise problem

    try:
        part = read(ast.parse(plain(text).strip(), mode="eval").body)
    except (SyntaxError, RecursionError):
        raise problem from None
    if isinstance(part, Formula):
        raise InputError(registry.unknown(text))
    return part


def _parameters_in(formula: Argument, parameter: Parameter) -> set[str]:
    variables = parameter.mark(Variables)
    return {n for n in formula.names if not (variables and re.fullmatch(variables.pattern, n))}


def _argument(formula: Argument, parameter: Parameter, cell: Mapping[str, Any]) -> Any:
    if parameter.mark(Variables) and isinstance(formula, Formula):
        names = sorted(_parameters_in(formula, parameter) & cell.keys())
        return Expression(formula, tuple((name, cell[name]) for name in names))
    if not isinstance(value := value_at(formula, cell), tuple):
        return _checked(value, parameter)
    if parameter.marks and not parameter.is_list:
        raise InputError(f"{parameter.name} is the list {list(value)}, but must be one value.")
    return tuple(_checked(item, parameter) for item in value)


def _checked(value: Any, parameter: Parameter) -> Any:
    name = parameter.name
    if parameter.kinds <= {int, float} and parameter.kinds:
        if isinstance(value, str | bool) or not np.isfinite(value):
            raise InputError(f"{name} is {value!r}, but must be a finite number.")
        if float not in parameter.kinds and value % 1:
            raise InputError(f"{name} is {value:g}, but must be whole. Put it in round(...).")
        value = float(value) if float in parameter.kinds else int(value)
        if parameter.about and (problem := parameter.about.outside(np.array([value]))):
            raise InputError(f"{name} {problem}")
    elif parameter.choices and value not in parameter.choices:
        raise InputError(f"{name} cannot be {value!r}. {suggest(str(value), parameter.choices)}")
    return value


def _own(bound: BoundCall) -> Any:
    """A user's function, given all its arguments, returns the part. Otherwise it is the part."""
    signature = inspect.signature(bound.function)
    try:
        given = signature.bind_partial(*bound.positional, **bound.keywords).arguments
    except TypeError as error:
        raise ValueError(f"the function {error}.") from None
    waiting = [
        each
        for each in signature.parameters.values()
        if each.name not in given and each.default is each.empty and each.kind != each.VAR_KEYWORD
    ]
    if not waiting:
        return bound.function(*bound.positional, **bound.keywords)
    if bound.positional:
        raise ValueError(f"{waiting[0].name} is left open, so the others must be given by name.")
    return partial(bound.function, **bound.keywords) if bound.keywords else bound.function
