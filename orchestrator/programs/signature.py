"""An experiment's parameters, read from its function's signature."""

import inspect
import sys
from collections import abc
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from orchestrator.errors import InputError, suggest
from orchestrator.programs.interface import About

Mark = TypeVar("Mark")

CLIENT = "client"
"""The one argument that is no parameter: a Dask client, for a cell that is spread."""

_KINDS: dict[type, tuple[type, ...]] = {
    bool: (bool, np.bool_),
    int: (int, np.integer),
    float: (float, np.floating),
    str: (str, PurePath),
}
# What annotations mean when their imports are only for a type checker.
_USUAL_NAMES = {"Path": Path, "Literal": Literal, "NDArray": NDArray, "np": np, **vars(abc)}


@dataclass(frozen=True)
class Parameter:
    name: str
    kinds: frozenset[type] = frozenset()  # empty: the spec decides
    default: Any = inspect.Parameter.empty
    choices: tuple[Any, ...] = ()
    about: About | None = None
    takes_plug_in: bool = False
    is_file: bool = False
    is_list: bool = False
    is_array: bool = False
    container: Callable[[Any], Any] = list  # what a fixed list is passed as
    marks: tuple[Any, ...] = ()  # all that its annotation holds

    def mark(self, kind: type[Mark]) -> Mark | None:
        return next((mark for mark in self.marks if isinstance(mark, kind)), None)

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty


@dataclass(frozen=True)
class Signature:
    parameters: dict[str, Parameter]
    vectorized: tuple[str, ...]
    takes_any: bool
    takes_client: bool

    def takes(self, name: str) -> bool:
        return self.takes_any or name in self.parameters


def read_signature(function: Callable[..., Any]) -> Signature:
    arguments = inspect.signature(function).parameters
    parameters = {}
    for name, argument in arguments.items():
        if argument.kind is argument.POSITIONAL_ONLY:
            raise InputError(f"takes {name} by position only. Parameters are passed by keyword.")
        if name != CLIENT and argument.kind not in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL):
            parameters[name] = _parameter(name, _annotation(function, argument), argument.default)
    takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in arguments.values())
    vectorized = getattr(function, "vectorized", ())
    for name in vectorized:
        if name not in parameters:
            hint = suggest(name, parameters)
            raise InputError(f"is vectorized over {name}, which it does not take. {hint}")
        parameters[name] = replace(parameters[name], is_array=True)
    return Signature(parameters, vectorized, takes_any, CLIENT in arguments)


def name_problem(name: object) -> str | None:
    """Why a parameter or an output cannot have this name, if it cannot."""
    if not isinstance(name, str) or not name.isidentifier() or name.startswith("_"):
        return "is not a valid name. Use letters, digits and underscores, starting with a letter."
    if name == "status" or name.startswith("cell_"):
        return "is a name that the cube keeps for itself (status, cell_*). Rename it."
    return None


def kind_of(value: object) -> type | None:
    return _kind_of_class(type(value))


def _kind_of_class(cls: object) -> type | None:
    if not isinstance(cls, type):
        return None
    return next((kind for kind, classes in _KINDS.items() if issubclass(cls, classes)), None)


def _annotation(function: Callable[..., Any], argument: inspect.Parameter) -> Any:
    """Each is resolved alone, so one that only a type checker can read spoils no other."""
    holder = type("Holder", (), {"__annotations__": {"value": argument.annotation}})
    module = sys.modules.get(getattr(function, "__module__", ""))
    names = _USUAL_NAMES | {"pathlib": sys.modules["pathlib"]} | (vars(module) if module else {})
    try:
        return get_type_hints(holder, names, include_extras=True)["value"]
    except (NameError, TypeError, AttributeError, SyntaxError):
        return Any


def _members(annotation: Any) -> Iterator[Any]:
    """The alternatives of a union, with any `Annotated` metadata among them."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        for member in get_args(annotation):
            yield from _members(member)
    else:
        yield annotation


def _parameter(name: str, annotation: Any, default: Any) -> Parameter:
    members = list(_members(annotation))
    lists = [m for m in members if (get_origin(m) or m) in (list, tuple, abc.Sequence)]
    members += [each for m in lists for item in get_args(m) for each in _members(item)]
    origins = [get_origin(member) or member for member in members]
    arrays = [m for m in members if (get_origin(m) or m) in (np.ndarray, NDArray)]
    members += [t for array in arrays for d in get_args(array)[-1:] for t in get_args(d) or [d]]
    choices = tuple(c for m in members if get_origin(m) is Literal for c in get_args(m))
    free = {_kind_of_class(member) for member in members} - {None}
    takes_plug_in = abc.Callable in origins
    kinds = free | set(map(kind_of, choices)) | ({str} if takes_plug_in else set())
    if not kinds and isinstance(default, float | bool):
        kinds = {kind_of(default)}
    immutable = {tuple, abc.Sequence} & set(origins) or (not lists and isinstance(default, tuple))
    return Parameter(
        name,
        kinds=frozenset(kind for kind in kinds if kind is not None),
        default=default,
        choices=tuple(choice for choice in choices if kind_of(choice) not in free),
        about=next((member for member in members if isinstance(member, About)), None),
        takes_plug_in=takes_plug_in,
        is_file=any(isinstance(m, type) and issubclass(m, PurePath) for m in members),
        is_list=bool(lists),
        is_array=bool(arrays),
        container=np.array if arrays else tuple if immutable else list,
        marks=tuple(members),
    )
