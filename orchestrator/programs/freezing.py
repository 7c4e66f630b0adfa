"""Reading `file.py:function` or `module:function`, with its local imports, once and for all."""

import ast
import sys
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import decode_source, find_spec
from pathlib import Path
from typing import Any

from orchestrator.errors import InputError, suggest
from orchestrator.programs import fingerprint
from orchestrator.programs.environment import read_environment
from orchestrator.programs.importing import (
    OUR_ROOT,
    FrozenFunction,
    ModuleSource,
    is_library,
    unload,
)
from orchestrator.programs.live_state import StateComparison
from orchestrator.programs.notebook import NOTEBOOK, notebook_module
from orchestrator.programs.stalling import limiting_imports

_OURS = {"orchestrator", "solvers"}


def is_reference(text: str) -> bool:
    where, _, function = text.rpartition(":")
    return bool(where) and function.isidentifier()


def freeze(reference: str, directory: Path, time_limit: float | None = None) -> FrozenFunction:
    """Freeze a function and check that it loads. Paths are relative to `directory`."""
    where, _, function = reference.rpartition(":")
    if where == NOTEBOOK:

        def build(source: ModuleSource) -> FrozenFunction:
            module, collector = "_notebook_", _Collector([Path.cwd(), directory])
            collector.add_source(module, source, ast.parse(source.text).body)
            collector.imported.add(module)  # all of it counts: its pickles name its definitions too
            return _frozen(collector, module, function, time_limit)

        return notebook_module(function, build)
    if where.endswith(".py"):
        path = (directory / Path(where.replace("\\", "/")).expanduser()).resolve()
        if not path.is_file():
            raise InputError(f"names {path}, which is not a file. Paths are relative to the spec.")
        root, module = path.parent, path.stem.replace(".", "_")
        packages: list[str] = []
        while (root / "__init__.py").is_file() and root != root.parent:
            packages.insert(0, root.name)
            root = root.parent
        module = ".".join([*packages, module])
        collector = _Collector([path.parent, directory, *([root] if packages else [])])
        collector.roots[module.partition(".")[0]] = root
        collector.add(module, path)
    else:
        module, collector = where, _Collector([directory, Path.cwd()])
        collector.add_importable(module)
    return _frozen(collector, module, function, time_limit)


def require_as_in_its_file(reference: str, variables: Mapping[str, Any]) -> None:
    """Refuse a function whose modules this process has changed, since cells import them afresh.

    A cache that starts empty is no change, and nor is a value that differs at each import.
    """

    def imported_afresh() -> tuple[FrozenFunction, list[tuple[Any, Any]]]:
        unload()
        frozen = freeze(reference, Path.cwd())
        entry = variables, vars(sys.modules[f"{frozen.package}.{frozen.module}"])
        return frozen, [entry, *((vars(a), vars(b)) for a, b in frozen.live_modules())]

    try:
        frozen, pairs = imported_afresh()
    except InputError:
        return  # it is reported with its place in the study
    used = {frozen.name}
    for name, source in frozen.sources.items():
        body = ast.parse(source.text).body
        for each in fingerprint.reachable(body, frozen.name, ()) if name == frozen.module else body:
            if isinstance(each, ast.FunctionDef | ast.ClassDef):
                used |= {getattr(node, "id", getattr(node, "attr", "")) for node in ast.walk(each)}
    comparison = StateComparison(frozen.sources, exact=False)
    for index, (live, built) in enumerate(pairs):
        filled = {key: built[key] for key in used & built.keys() if not _is_empty(built[key])}
        for key in comparison.differing({key: live.get(key) for key in filled}, filled):
            again = imported_afresh()[1][index][1]
            if not comparison.differing({key: built[key]}, {key: again.get(key)}):
                raise InputError(
                    f"{key} in {built['__file__']} is not what that file gives it, and the cells "
                    "would run the file. Make it a parameter, or set it there and reload the file."
                )


def _frozen(
    collector: "_Collector", module: str, function: str, time_limit: float | None
) -> FrozenFunction:
    digest = fingerprint.digest(collector.code(module, function), function)
    frozen = FrozenFunction(module, function, collector.sources, sorted(collector.unfound), digest)
    with limiting_imports(time_limit):
        _check_loads(frozen)
    code = collector.code(module, function, strings=True)
    statements = [statement for tree in code for statement in tree]
    environment, context = read_environment(statements)  # as its import has left it
    context["a definition that it reaches through a string"] = fingerprint.digest(code, function)
    ours = any(name.partition(".")[0] in _OURS for name in _imports(statements, ""))
    return replace(frozen, context=context, environment=environment, imports_ours=ours)


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, dict | list | set) and not value)


class _Collector:
    """Follows imports through the modules that are the user's own."""

    def __init__(self, folders: list[Path]) -> None:
        self.folders = folders
        self.roots: dict[str, Path | None] = {}
        self.sources: dict[str, ModuleSource] = {}
        self.trees: dict[str, list[ast.stmt]] = {}
        self.imported: set[str] = set()
        self.unfound: set[str] = set()

    def add_importable(self, module: str) -> None:
        top = module.partition(".")[0]
        if top.isidentifier() and self._root(top) is None:
            self.roots[top] = _importable_root(top)
        if top.isidentifier():
            self.add(module)
        if module not in self.sources:
            raise InputError(
                f"names the module {module}, whose Python source cannot be found. "
                "Install it, or name a file: file.py:function."
            )

    def add(self, module: str, path: Path | None = None) -> None:
        root = self._root(module.partition(".")[0])
        if module in self.sources or root is None:
            return
        path = path or _locate(root, module)
        if path is None:
            return
        is_package = path.is_dir() or path.name == "__init__.py"
        text, tree = ("", []) if path.is_dir() else _parse(path)
        self.add_source(module, ModuleSource(str(path), text, is_package), tree)

    def add_source(self, module: str, source: ModuleSource, tree: list[ast.stmt]) -> None:
        self.sources[module], self.trees[module] = source, tree
        parent = module.rpartition(".")[0]
        for name in [parent, *_imports(tree, module if source.is_package else parent)]:
            if name:
                self.imported.add(name)
                self.add(name)

    def code(self, module: str, function: str, *, strings: bool = False) -> list[list[ast.stmt]]:
        """The statements of each module that can change what the function computes."""
        entry = self.trees[module]
        if module not in self.imported:  # else another module can reach anything in it
            entry = fingerprint.reachable(entry, function, self.sources, strings=strings)
        others = [tree for name, tree in sorted(self.trees.items()) if name != module]
        return [entry, *others]

    def _root(self, top: str) -> Path | None:
        """The folder that holds a top-level module, if the module is the user's own."""
        if top not in self.roots:
            self.roots[top] = self._find_root(top)
        return self.roots[top]

    def _find_root(self, top: str) -> Path | None:
        found = [(folder, path) for folder in self.folders if (path := _locate(folder, top))]
        for folder, path in found:
            if path.is_file() and top in _OURS and folder != OUR_ROOT:
                raise InputError(f"imports {top}, which is both {path} and ours. Rename yours.")
            if path.is_file() and top not in _OURS:
                return folder
        if top in _OURS or top in sys.stdlib_module_names:
            return None
        root = _importable_root(top)
        if root is None:  # a folder without __init__.py counts only if nothing else has the name
            self.unfound.update([] if found else [top])
            return found[0][0] if found else None
        if is_library(root) or any(root.glob("*.dist-info")):
            return None
        # Code on PYTHONPATH or installed editable changes as freely as code beside the file.
        compiled = any(any((root / top).rglob(f"*{suffix}")) for suffix in EXTENSION_SUFFIXES)
        return None if compiled else root


def _importable_root(top: str) -> Path | None:
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return None
    places = [*(spec.submodule_search_locations or []), spec.origin] if spec else []
    return Path(places[0]).resolve().parent if places and places[0] else None


def _locate(root: Path, module: str) -> Path | None:
    folder = root.joinpath(*module.split("."))
    for path in (folder / "__init__.py", folder.with_name(f"{folder.name}.py")):
        if path.is_file():
            return path
    return folder if folder.is_dir() else None


def _parse(path: Path) -> tuple[str, list[ast.stmt]]:
    try:
        text = decode_source(path.read_bytes())
        return text, ast.parse(text, str(path)).body
    except SyntaxError as error:
        raise InputError(f"cannot be read: {path}:{error.lineno or 1}: {error.msg}.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot be read: {path}: {error}. Save it as UTF-8.") from None


def _imports(body: list[ast.stmt], package: str) -> Iterator[str]:
    """Every name that an import statement may load, inside functions too."""
    for node in (node for statement in body for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parts = package.split(".") if package and node.level else []
            base = [*parts[: len(parts) - node.level + 1], *filter(None, [node.module])]
            yield ".".join(base)
            yield from (".".join([*base, alias.name]) for alias in node.names)


def _check_loads(frozen: FrozenFunction) -> None:
    paths = {source.path for source in frozen.sources.values()}
    entry = frozen.sources[frozen.module]
    search_path = list(sys.path)
    try:
        function = frozen.load()
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
        if not frames and isinstance(error, AttributeError):
            defined = [s.name for s in ast.parse(entry.text).body if isinstance(s, ast.FunctionDef)]
            hint = suggest(frozen.name, defined)
            raise InputError(f"names {frozen.name}, which {entry.path} lacks. {hint}") from None
        place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else entry.path
        raise InputError(f"fails on import, at {place}: {type(error).__name__}: {error}") from None
    finally:
        sys.path[:] = search_path
    if not callable(function):
        raise InputError(f"names {frozen.name}, which is not a function.")
