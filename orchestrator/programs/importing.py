"""Running frozen source from memory, where its files cannot be seen."""

import builtins
import hashlib
import io
import linecache
import pickle
import sys
import sysconfig
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from orchestrator.errors import OutputError
from orchestrator.programs import randomness
from orchestrator.programs.scratch import scratch

OUR_ROOT = Path(__file__).resolve().parents[2]  # the folder that holds orchestrator/ and solvers/
PREFIX = "_frozen_"
STORED_VALUE = "_stored_value_"
MAX_ERROR_LENGTH = 600
_STUB = """\
import pathlib, pickle, sys
from orchestrator.programs.watching import Watcher
importer = pickle.loads(pathlib.Path(__file__).with_suffix(".pickle").read_bytes())
sys.meta_path.insert(0, importer)
Watcher.current or Watcher(source.path for source in importer.sources.values())
__path__ = []
"""


def describe_error(error: BaseException) -> str:
    """One line, ending in the innermost place in the user's code, or else in any code."""
    frames = list(traceback.walk_tb(error.__traceback__))
    users = [pair for pair in frames if pair[0].f_globals.get("__name__", "").startswith(PREFIX)]
    message = " ".join("".join(traceback.format_exception_only(error)).split())
    message = message.removeprefix(f"{type(error).__module__}.")[:MAX_ERROR_LENGTH]
    if frames and not isinstance(error, OutputError):
        frame, line = (users or frames)[-1]
        message += f" ({Path(frame.f_code.co_filename).name}:{line})"
    return message.encode(errors="replace").decode()


def is_library(path: Path) -> bool:
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return bool(installed) or path.is_relative_to(sysconfig.get_path("stdlib"))


@dataclass(frozen=True)
class ModuleSource:
    path: str
    text: str
    is_package: bool
    values: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """Pickles by their digests, which the text loads by calling `STORED_VALUE`."""


@dataclass(frozen=True)
class FrozenFunction:
    """A function, with the source of its module and of every local module that it imports."""

    module: str
    name: str
    sources: Mapping[str, ModuleSource]
    unfound: Sequence[str]  # imports that could not be found when it was frozen
    digest: str
    context: Mapping[str, str] = field(default_factory=dict)  # see Program.context
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)  # what it reads
    imports_ours: bool = False

    @cached_property
    def package(self) -> str:
        """Each version of the code gets its own package, so that none can stand in for another."""
        return PREFIX + hashlib.sha256(repr(sorted(self.sources.items())).encode()).hexdigest()[:16]

    def install(self) -> None:
        """Make the package importable."""
        package = self.package
        if not any(getattr(finder, "package", None) == package for finder in sys.meta_path):
            importer = _Importer(package, self.sources, self.unfound)
            sys.meta_path.insert(0, importer)
            # A spawned pool inherits sys.path alone. It finds there a stub that adds the importer.
            scratch().mkdir(mode=0o700, exist_ok=True)  # a notebook may outlast its temporary files
            (scratch() / f"{package}.pickle").write_bytes(pickle.dumps(importer))
            (scratch() / f"{package}.py").write_text(_STUB)
        if str(scratch()) not in sys.path:
            sys.path.append(str(scratch()))

    def load(self) -> Callable[..., Any]:
        self.install()
        module = import_module(f"{self.package}.{self.module}")
        randomness.note_loaded(self.package)
        function: Callable[..., Any] = getattr(module, self.name)
        return function

    def live_modules(self) -> list[tuple[ModuleType, ModuleType]]:
        """Each local module that this process has itself imported, with its frozen copy."""
        return [
            (sys.modules[name], import_module(f"{self.package}.{name}"))
            for name, source in self.sources.items()
            if (file := getattr(sys.modules.get(name), "__file__", None))
            and Path(file).resolve() == Path(source.path).resolve()
        ]


def unload() -> None:
    """Have frozen code imported afresh, since what it reads as it is imported may have changed."""
    for name in [name for name in list(sys.modules) if name.startswith(PREFIX)]:
        del sys.modules[name]
    randomness.imported.clear()


class _Importer(MetaPathFinder, Loader):
    """Serves the sources under `package`, and points their own imports of each other there."""

    def __init__(
        self, package: str, sources: Mapping[str, ModuleSource], unfound: Sequence[str]
    ) -> None:
        self.package, self.unfound = package, unfound
        self.local = {name for name in sources if "." not in name}
        self.sources = {f"{package}.{name}": source for name, source in sources.items()}
        self.sources[package] = ModuleSource(package, "", is_package=True)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in self.sources:
            return None
        return ModuleSpec(fullname, self, is_package=self.sources[fullname].is_package)

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
        # Tracebacks and pdb then show the frozen lines, whatever the file holds by now.
        lines = source.text.splitlines(keepends=True)
        linecache.cache[source.path] = (len(source.text), None, lines, source.path)
        module.__file__ = source.path
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, name: str) -> Any:
                return vars(module)[name]

        if source.values:
            vars(module)[STORED_VALUE] = lambda k: Unpickler(io.BytesIO(source.values[k])).load()
        with randomness.importing(self.package, module):
            exec(compile(source.text, source.path, "exec", dont_inherit=True), vars(module))

    def _import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or top not in self.local:
            module = __import__(name, globals, locals, fromlist, level)
            if not level and top in self.unfound:
                _refuse_untracked(sys.modules[top])
            return module
        module = __import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]


def _refuse_untracked(module: ModuleType) -> None:
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", [])), None)
    if place and not is_library(Path(place)):
        del sys.modules[module.__name__]
        raise RuntimeError(
            f"{place} is found only by changing sys.path, so an edit to it would go unseen. "
            "Put it beside the experiment, or put its folder on PYTHONPATH."
        )
