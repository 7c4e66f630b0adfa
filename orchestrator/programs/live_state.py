"""Comparing classes and modules as the user has them with what their source builds."""

import ast
import io
import pickle
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property
from importlib.util import cache_from_source
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import psutil

from orchestrator.errors import InputError
from orchestrator.programs.importing import PREFIX
from orchestrator.programs.notebook_source import function_definition

_MISSING = object()


class StateComparison:
    """`own` names the user's modules. Unless it is `exact`, a library's object is its `repr`."""

    def __init__(self, own: Collection[str], exact: bool) -> None:
        self._own, self._exact = {*own, "__main__"}, exact
        self._within: list[int] = []
        self._pickler = type("Pickler", (pickle.Pickler,), {"persistent_id": self._id})

    def differing(self, live: Mapping[str, Any], built: Mapping[str, Any]) -> list[str]:
        live, built = _members(live), _members(built)
        return [
            key
            for key in live | built
            if self._state(live.get(key, _MISSING)) != self._state(built.get(key, _MISSING))
        ]

    def same_code(self, live: Any, built: Any) -> bool:
        both = isinstance(live, FunctionType) and isinstance(built, FunctionType)
        return both and _code(live.__code__) == _code(built.__code__)

    def _state(self, value: object) -> Any:
        for fast in (True, False):  # the first ignores what is shared, but fails on a cycle
            with suppress(Exception):
                pickler = self._pickler(file := io.BytesIO(), protocol=4)
                pickler.fast = fast
                pickler.dump(value)
                return file.getvalue()
        return type(value).__name__

    def _id(self, item: Any) -> Any:
        """What stands for an object that pickle would only name. None for any other."""
        if type(item) in (str, int, float, bool, bytes, tuple, list, dict, type(None)):
            return None
        if id(item) in self._within:
            return "itself"
        self._within.append(id(item))
        try:
            parts = self._parts(item)
            return None if parts is None else repr([self._state(part) for part in parts])
        finally:
            self._within.pop()

    def _parts(self, item: Any) -> list[Any] | None:
        match item:
            case ModuleType():
                return [_plain(item.__name__)]
            case FunctionType() if self._is_own(item.__globals__.get("__name__")):
                cells = [cell.cell_contents for cell in item.__closure__ or ()]
                return [_code(item.__code__), item.__defaults__, item.__kwdefaults__, *cells]
            case type() if self._is_own(item.__module__):
                members = sorted(_members(vars(item)).items())
                return [item.__name__, *item.__bases__, *members]
            case Enum():
                return [item.name, item.value]
            case set() | frozenset():
                return sorted(repr(self._state(each)) for each in item)
            case property() | cached_property():
                return [getattr(item, name, None) for name in ("fget", "fset", "func")]
            case _ if "__wrapped__" in dir(item):
                return [type(item).__name__, item.__wrapped__]
        is_data = self._is_own(type(item).__module__) or isinstance(item, np.ndarray | type)
        return None if self._exact or is_data else [re.sub(rf"0x\w+|{PREFIX}\w+\.", "", repr(item))]

    def _is_own(self, module: Any) -> bool:
        return _plain(str(module)) in self._own


def _plain(module: str) -> str:
    return re.sub(rf"^{PREFIX}\w+\.", "", module).replace("_notebook_", "__main__")


def _members(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The namespace, without what Python keeps there for itself."""
    return {
        key: value
        for key, value in namespace.items()
        if not re.fullmatch(r"__\w+__|_abc_impl|_\w+_map_|_stored_value_|@.*", key)
        or (isinstance(value, FunctionType | staticmethod | classmethod) and key.startswith("__"))
        or key == "__pydantic_fields__"
    }


def _code(code: CodeType) -> Any:
    """What identifies code: in a notebook its syntax; in a file its place, unless it is edited."""
    with suppress(OSError):
        file = Path(code.co_filename)
        if "ipykernel" not in code.co_filename and file.is_file():
            edited = file.stat().st_mtime > psutil.Process().create_time() - 1
            return [code.co_qualname, _bytecode(code) if edited else code.co_firstlineno]
    with suppress(InputError):
        body: Any = function_definition(code).body
        return [code.co_varnames, *map(ast.dump, body if isinstance(body, list) else [body])]
    return _bytecode(code)


def _bytecode(code: CodeType) -> Any:
    constants = [_bytecode(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    return [code.co_code, code.co_names, constants]


def is_stale(path: str) -> bool:
    """Whether a file has been saved since Python last compiled it."""
    with suppress(OSError, ValueError), Path(cache_from_source(path)).open("rb") as file:
        header = np.frombuffer(file.read(16), "<u4")
        return not header[1] and header[2] != int(Path(path).stat().st_mtime)
    return False
