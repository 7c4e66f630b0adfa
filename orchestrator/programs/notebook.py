"""A function from a notebook, written out as a module with all that it uses there.

Functions and classes become their source, libraries become imports, and any other variable becomes
a pickle. Defaults, closures and attributes are taken as they are now, and not evaluated again.
Where a class or a local module then differs from the notebook's, it is amended or refused.
"""

import ast
import copy
import hashlib
import inspect
import io
import os
import pickle
import pickletools
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import Enum, EnumType
from importlib.machinery import PathFinder
from pkgutil import resolve_name
from types import FunctionType, ModuleType
from typing import Any, TypeGuard

from orchestrator.errors import InputError
from orchestrator.programs import notebook_source as syntax
from orchestrator.programs.credentials import NAME, SHORTEST
from orchestrator.programs.environment import credentials, is_tracked
from orchestrator.programs.importing import STORED_VALUE, FrozenFunction, ModuleSource
from orchestrator.programs.live_state import StateComparison, is_stale

NOTEBOOK = "<notebook>"
"""Stands where a reference has its file, as in `<notebook>:run`."""
MAX_VALUE_BYTES = 500 * 10**6
_LOADER = f"""\
def {STORED_VALUE}(key):
    import pathlib, pickle
    with open(pathlib.Path(__file__).with_suffix("") / f"{{key}}.pickle", "rb") as file:
        unpickler = type("Unpickler", (pickle.Unpickler,), {{"persistent_load": globals().get}})
        return unpickler(file).load()

"""


def notebook_reference(function: Any) -> str:
    variables = vars(sys.modules["__main__"])
    own = getattr(function, "__name__", "")
    for name in [own, *sorted(name for name in variables if not name.startswith("_"))]:
        if variables.get(name) is function:
            return f"{NOTEBOOK}:{name}"
    raise InputError(
        f"{getattr(function, '__qualname__', function)} has no name by which a cube could know it. "
        "Define it at the top level of a file, or assign it to a variable of the notebook."
    )


def notebook_module(name: str, build: Callable[[ModuleSource], FrozenFunction]) -> FrozenFunction:
    variables = vars(sys.modules["__main__"])
    if name not in variables:
        raise InputError(
            f"names {name}, a function from a notebook, which is not defined here. "
            "Run the cells that define it, and call orchestrator from that notebook."
        )
    writer = _Writer(variables, name)
    while True:
        for wanted in writer.wanted:  # writing one variable may queue more
            writer.variable(wanted)
        frozen = build(
            ModuleSource(NOTEBOOK, "\n".join(writer.lines) + "\n", False, dict(writer.values))
        )
        if not writer.amend(frozen):
            text = frozen.sources[frozen.module].text
            held = {k: v for k, v in credentials().items() if f"_environ_[{k!r}]" in text}
            return replace(frozen, environment={**frozen.environment, **held})


def notebook_files(
    source: ModuleSource, name: str, environment: set[str]
) -> dict[str, bytes | None]:
    """The module as files that run by themselves, with None for a value that is private.

    A variable that holds the value of an environment variable reads it, and adds to `environment`.
    """
    text, folder = source.text, name.removesuffix(".py")
    for variable, value in os.environ.items():
        if len(value) >= SHORTEST and repr(value) in text:
            text = text.replace(repr(value), f"__import__('os').environ[{variable!r}]")
            environment.add(variable)
    files: dict[str, bytes | None] = {name: (_LOADER + text if source.values else text).encode()}
    held = {value for value in os.environ.values() if len(value) >= SHORTEST}
    for key, pickled in source.values.items():
        texts = [item for _, item, _ in pickletools.genops(pickled) if isinstance(item, str)]
        private = any(item in held or re.fullmatch(NAME, item) for item in texts)
        files[f"{folder}/{key}.pickle"] = None if private else pickled
    return files


class _Writer:
    """Writes what a `def` or `class` statement needs before it, and what its body reads after."""

    def __init__(self, variables: dict[str, Any], name: str) -> None:
        self.variables = variables
        self.lines: list[str] = []
        self.values: dict[str, bytes] = {}
        self.wanted = [name]
        self._amended: set[tuple[str, str]] = set()
        self._written: set[str] = set()
        self._names: dict[int, tuple[str, Any]] = {}  # with the object, to keep its id taken
        self._unfinished: set[str] = set()
        # A shorter value is likely to be a coincidence.
        self._credentials = {v: k for k, v in sorted(credentials().items()) if len(v) > 4}
        self._variables = {
            v: k for k, v in sorted(os.environ.items()) if len(v) >= SHORTEST and is_tracked(k)
        }

    def variable(self, name: str) -> None:
        if name in self.variables and name not in self._written and not name.startswith("__"):
            self._written.add(name)
            if (expression := self.expression(self.variables[name], name)) != name:
                self.lines.append(f"{name} = {expression}")

    def amend(self, frozen: FrozenFunction) -> bool:
        """Set what the source does not give as the notebook has it. False if nothing needs that."""
        comparison, amended = StateComparison(frozen.sources, exact=True), self._amended
        count = len(amended)
        built = vars(sys.modules[f"{frozen.package}.{frozen.module}"])
        pairs: list[tuple[Any, Any]] = [
            (live, built[name]) for name, live in self._names.values() if _is_own_class(live)
        ]
        for module, copied in frozen.live_modules():
            classes = [v for v in vars(module).values() if isinstance(v, type)]
            names = [c.__name__ for c in classes if c.__module__ == module.__name__]
            pairs += [(vars(module)[n], vars(copied)[n]) for n in names if n in vars(copied)]
            pairs.append((module, copied))
        for live, again in pairs:
            if isinstance(live, ModuleType) and len(amended) > count:
                break  # it is compared once its classes are right
            for key in comparison.differing(vars(live), vars(again)):
                hint, value = f"{live.__name__}.{key}", vars(live).get(key)
                if is_stale(file := getattr(inspect.getmodule(live), "__file__", "")):
                    raise _refusal(hint, f"is not what {file} now says, until it is reloaded")
                if isinstance(live, ModuleType) and isinstance(value, ModuleType):
                    continue  # a submodule that only the notebook has imported
                if (live.__name__, key) in amended and not _is_code(value):
                    continue  # it is a copy, although its pickle differs
                is_built_in = isinstance(live, EnumType) or key == "__pydantic_fields__"
                if (live.__name__, key) in amended or is_built_in:
                    raise _refusal(hint, "is not what its source gives when it is run again")
                amended.add((live.__name__, key))
                target = f"{self.expression(live, hint)}.{key}"
                if key not in vars(live):
                    self.lines.append(f"del {target}")
                elif comparison.same_code(value, vars(again).get(key)):
                    for part in ("__defaults__", "__kwdefaults__"):
                        given = self.expression(getattr(value, part), hint)
                        self.lines.append(f"{target}.{part} = {given}")
                else:
                    self.lines.append(f"{target} = {self.expression(value, hint)}")
        return len(amended) > count

    def expression(self, value: Any, hint: str) -> str:
        """Text for a value, once the lines that it needs are written. `hint` is for errors."""
        if type(value) is str and (text := self._from_environment(value)):
            name = f"_{len(self.lines)}_text_"
            self.lines += ["from os import environ as _environ_", f"{name} = {text}"]
            return name
        if value is None or type(value) in (bool, int, str):
            return repr(value)
        if id(value) in self._names:
            if (name := self._names[id(value)][0]) in self._unfinished:
                raise _refusal(hint, "holds itself")
            return name
        own = getattr(value, "__name__", "")
        is_own = isinstance(own, str) and self.variables.get(own) is value
        name = own if is_own else f"_{len(self._names)}_"
        self._names[id(value)] = name, value
        self._unfinished.add(name)
        if isinstance(value, ModuleType):
            self.lines.append(f"import {value.__name__} as {name}")
        elif isinstance(value, FunctionType) and value.__globals__ is self.variables:
            self._function(value, name)
        elif _is_own_class(value):
            self._class(value, name)
        elif _is_importable(value):
            top, dot, rest = value.__qualname__.partition(".")
            self.lines.append(f"from {value.__module__} import {top} as {name}")
            self.lines += [f"{name} = {name}.{rest}"] if dot else []
        elif is_own and (decorated := self._decorated(value, name)):
            self._as_typed(decorated)
        else:
            self.lines.append(f"{name} = {STORED_VALUE}({self._store(value, hint)!r})")
        self._unfinished.discard(name)
        return name

    def _from_environment(self, text: str) -> str | None:
        """Text that holds a variable's value is written with its name, since source is stored."""
        if name := self._variables.get(text):
            return f"_environ_[{name!r}]"
        for value, name in self._credentials.items():
            if value in text:
                pieces = (self._from_environment(each) or repr(each) for each in text.split(value))
                return f" + _environ_[{name!r}] + ".join(pieces)
        return None

    def _function(self, function: FunctionType, name: str) -> None:
        code = function.__code__
        node = copy.deepcopy(syntax.function_definition(code))
        self._want_from(node, syntax.globals_read(code))
        node.args.defaults = [self._node(value, name) for value in function.__defaults__ or ()]
        keywords = function.__kwdefaults__ or {}
        node.args.kw_defaults = [
            self._node(keywords[each.arg], name) if each.arg in keywords else None
            for each in node.args.kwonlyargs
        ]
        if isinstance(node, ast.Lambda):
            text = f"{name} = {ast.unparse(node)}"
        else:
            node.name, node.decorator_list, node.returns = name, [], None
            for each in ast.walk(node.args):
                if isinstance(each, ast.arg) and each.annotation:
                    self._want_from(each.annotation, syntax.names_in(each.annotation))
                    each.annotation = syntax.deferred(each.annotation)
            text = ast.unparse(node)
        if code.co_freevars:
            cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
            given = ", ".join(f"{k}={self.expression(c.cell_contents, name)}" for k, c in cells)
            maker: Any = ast.parse(f"def _close_({given}): return {name}").body[0]
            maker.body[:0] = ast.parse(text).body
            text = f"{ast.unparse(maker)}\n{name} = _close_()\n{name}.__qualname__ = {name!r}"
        self.lines.append(text)
        self._unfinished.discard(name)
        for key, value in vars(function).items():
            self.lines.append(f"{name}.{key} = {self.expression(value, f'{name}.{key}')}")

    def _class(self, cls: type, name: str) -> None:
        if name != cls.__name__:
            raise _refusal(cls.__name__, "is a class that was defined again after it was used")
        if (node := syntax.class_definition(cls)) is None:
            raise _refusal(name, "is a class whose source cannot be found")
        if any(_is_own_class(b) and self.variables.get(b.__name__) is not b for b in cls.__bases__):
            raise _refusal(name, "has a base class that was defined again since")
        self._as_typed(node)
        self._unfinished.discard(name)
        for key, value in vars(cls).items() if not issubclass(cls, Enum) else ():
            generated = key.startswith(("__", "_abc_", "_field"))
            if not generated and not callable(value) and not hasattr(value, "__get__"):
                self.lines.append(f"{name}.{key} = {self.expression(value, f'{name}.{key}')}")

    def _decorated(self, value: Any, name: str) -> ast.FunctionDef | None:
        """The definition of a function that a library's decorators have wrapped."""
        depth = 0
        while hasattr(value, "__wrapped__") and depth < 100:
            value, depth = value.__wrapped__, depth + 1
        if not isinstance(value, FunctionType) or value.__globals__ is not self.variables:
            return None
        node = syntax.function_definition(value.__code__)
        if isinstance(node, ast.Lambda) or node.name != name or depth > len(node.decorator_list):
            return None
        node = copy.deepcopy(node)
        node.args.defaults = [self._node(default, name) for default in value.__defaults__ or ()]
        return node

    def _as_typed(self, node: ast.FunctionDef | ast.ClassDef) -> None:
        text = ast.unparse(node)
        self._want_from(
            node, syntax.globals_read(compile(text, NOTEBOOK, "exec", dont_inherit=True))
        )
        for name in syntax.read_at_once(node):
            if name != node.name:
                self.variable(name)
        self.lines.append(text)

    def _node(self, value: Any, hint: str) -> ast.expr:
        return ast.parse(self.expression(value, hint), mode="eval").body

    def _want_from(self, tree: ast.AST, names: Iterator[str]) -> None:
        """Queue the variables that some code reads, by name or through its strings."""
        read = sorted(set(names))
        self.wanted += read
        reflects = not {"eval", "exec", "globals"}.isdisjoint(read)
        for node in ast.walk(tree):
            match node:
                case ast.Constant(str(text)):
                    self.wanted += syntax.names_in_text(text, reflects)
                case ast.Attribute():  # `import a.b` binds only a
                    head, _, rest = ast.unparse(node).partition(".")
                    package = self.variables.get(head)
                    module = f"{getattr(package, '__name__', '')}.{rest}"
                    if isinstance(package, ModuleType) and _is_submodule(module):
                        self.lines.append(f"import {module} as _module_")

    def _store(self, value: Any, hint: str) -> str:
        def name_of(item: Any) -> str | None:
            if type(item) is str:
                return self.expression(item, hint) if self._from_environment(item) else None
            named = isinstance(item, ModuleType | type | FunctionType)
            from_here = callable(item) and getattr(item, "__module__", None) == "__main__"
            if item is value or not (named or (from_here and hasattr(item, "__wrapped__"))):
                return None
            if named and not isinstance(item, ModuleType) and item.__module__ == "builtins":
                return None
            return self.expression(item, hint)

        try:
            data = _pickled(value, name_of)
        except InputError:
            raise
        except Exception as error:  # from any object's __reduce__
            raise _refusal(hint, f"cannot be pickled ({error})") from None
        if len(data) > MAX_VALUE_BYTES:
            raise _refusal(hint, f"is over {MAX_VALUE_BYTES:,} bytes")
        try:
            canonical = _pickled(value, name_of, canonical=True)
        except (ValueError, RecursionError):  # it has a cycle
            canonical = data
        key = hashlib.sha256(canonical).hexdigest()
        self.values[key] = data
        return key


def _pickled(value: Any, name_of: Callable[[Any], str | None], canonical: bool = False) -> bytes:
    """A canonical pickle depends neither on which objects are shared nor on the order of sets."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, item: Any) -> Any:
            if canonical and type(item) in (set, frozenset):
                return sorted(_pickled([each], name_of, canonical) for each in item)
            return name_of(item)

    file = io.BytesIO()
    pickler = Pickler(file, protocol=4)
    pickler.fast = canonical
    pickler.dump(value)
    return file.getvalue()


def _refusal(name: str, problem: str) -> InputError:
    return InputError(
        f"uses {name} from the notebook, which {problem}. Make it inside the function, "
        "or restart the notebook and run its cells in order, or move the code to a file."
    )


def _is_own_class(value: Any) -> TypeGuard[type]:
    return isinstance(value, type) and value.__module__ == "__main__"


def _is_code(value: Any) -> bool:
    return isinstance(value, type | FunctionType) or hasattr(value, "__wrapped__")


def _is_importable(value: Any) -> bool:
    try:
        module = value.__module__
        return module != "__main__" and resolve_name(f"{module}:{value.__qualname__}") is value
    except (AttributeError, ImportError, ValueError):
        return False


def _is_submodule(name: str) -> bool:
    """Whether it exists, loaded or not: a call in the notebook must not change what is written."""
    parent, _, child = name.rpartition(".")
    folders = getattr(sys.modules.get(parent), "__path__", [])
    return PathFinder.find_spec(child, folders) is not None
