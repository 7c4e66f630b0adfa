"""Observing the files and the environment variables that cells really read.

An audit hook writes what it sees to a journal, which the processes that a cell starts share.
"""

import glob
import hashlib
import json
import os
import re
import sys
import threading
import time
import tokenize
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache, lru_cache, wraps
from importlib.util import source_from_cache
from pathlib import Path, PurePath
from types import FrameType
from typing import Any, NamedTuple

from orchestrator.programs.environment import VARIABLE, digest_of, is_tracked
from orchestrator.programs.importing import OUR_ROOT, PREFIX, is_library
from orchestrator.programs.own_edits import syntax_digest
from orchestrator.programs.scratch import scratch

FILE, LISTING = "the file", "the list of files"
ABSENT, MADE = "absent", "made"
MAX_HASHED_BYTES = 256 * 10**6  # every process would read all of a larger file

_SYSTEM = [f"/{name}" for name in ("proc", "sys", "dev", "run", "etc", "usr", "bin", "sbin", "lib")]
_SYSTEM += ["/lib64", "/nix", "/System", "/Library"]
_HOME = Path(os.path.expanduser("~"))  # noqa: PTH111  (which never raises)
_NO_INPUT = re.compile(r"/(__pycache__|[^/]+\.(dist|egg)-info)(/|$)")
_DATA: tuple[str, ...] = (".parquet", ".pq", ".feather", ".arrow", ".orc")
_DATA += (".h5", ".hdf", ".hdf5", ".nc", ".mat")
_DATA += (".csv", ".tsv", ".xlsx", ".npy", ".npz", ".pkl", ".pt", ".safetensors")
_DATA += (".json", ".yaml", ".yml", ".toml", ".ini")
_GO_BETWEENS = {"os", "collections.abc", "posixpath", __name__}


class Sighting(NamedTuple):
    """`name` is a variable, or a path: absolute, or from `./` if it was given as a relative one."""

    package: str  # of the frozen code that read it, if any is known
    kind: str
    name: str
    path: str
    digest: str | None
    fresh: bool  # changed while the batch ran, as it is when the batch itself has made it


def digest_at(kind: str, path: str) -> str:
    if kind == LISTING:
        names = [Path(each).name for each in _matches(path)]
        return hashlib.sha256(ascii(names).encode()).hexdigest() if names else ABSENT
    with suppress(OSError, ValueError):
        if (file := Path(path)).is_file():
            stat = file.stat()
            return _file_digest(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return ABSENT


@lru_cache(maxsize=2**16)
def _file_digest(path: Path, size: int, modified: int, _changed: int) -> str:
    if size > MAX_HASHED_BYTES:
        return f"{size} bytes at {modified // 10**9}"
    with path.open("rb") as file:
        if path.suffix == ".py":
            return syntax_digest(file.read())
        return hashlib.file_digest(file, "sha256").hexdigest()


def _matches(pattern: str) -> list[str]:
    found = glob.glob(pattern, recursive=True)  # noqa: PTH207  (the pattern is absolute)
    return sorted(p for p in found if not _NO_INPUT.search(p) and Path(p).name != "results")


class Watcher:
    """`sources` are the paths of the frozen code. `own_only` passes over other code's reads."""

    current: "Watcher | None" = None

    def __init__(self, sources: Iterable[str], own_only: bool = False) -> None:
        self._sources, self._own_only, self._cwd = {*sources}, own_only, Path.cwd()
        self._folders = [self._cwd, *(Path(path).parent for path in self._sources if "/" in path)]
        installs = [Path(p).absolute() for p in sys.path if any(Path(p).glob("*.dist-info"))]
        self._libraries = [
            *(scratch(), OUR_ROOT / "orchestrator", OUR_ROOT / "solvers"),
            *(
                folder
                for folder in (*installs, Path(sys.prefix), Path(sys.base_prefix))
                if not any(own.is_relative_to(folder) for own in self._folders)
            ),
        ]
        self._is_own = cache(self._judge)
        self._journal, self._taken = scratch() / "seen", 0
        self._journal.touch()
        self._busy, self._noted = threading.local(), set[Any]()
        self._written: set[str] = set()
        self._inputs: set[Sighting] = set()
        self.variables: dict[str, str] = {}  # the values of those that the code has read
        self.began = time.time()
        _add_hook()
        Watcher.current = self

    def watch_names(self) -> None:
        """Python audits neither a test for a file nor a compiled reader, such as Arrow or HDF5.

        But the name of what such a reader is given passes through `os.fspath`.
        """

        def watched(function: Any, event: str) -> Any:
            @wraps(function)
            def wrapper(path: Any, **options: Any) -> Any:
                if isinstance(path, str | PurePath) and str(path).endswith(_DATA):
                    self.hear(event, (str(path),), sys._getframe(1))
                return function(path, **options)

            return wrapper

        os.fspath = watched(os.fspath, "named")
        for owner, names in ((os.path, ["exists", "isfile"]), (Path, ["exists", "is_file"])):
            for name in names:
                setattr(owner, name, watched(getattr(owner, name), "tested"))

    def watch_variables(self, named: Iterable[str]) -> None:
        """Python does not audit these, so `os.environ` is given a class that does."""
        watcher, initial, copying, known = self, dict(os.environ), set[str](), {*named}

        class Watched(type(os.environ)):  # type: ignore[misc]
            def __iter__(self) -> Any:
                if watcher._caller_is_own(sys._getframe(1)):  # a copy uses none of the values
                    copying.update(initial)
                return super().__iter__()

            def __getitem__(self, name: str) -> Any:
                if name in copying:
                    copying.remove(name)
                elif name not in known and watcher._caller_is_own(sys._getframe(1)):
                    known.add(name)
                    if is_tracked(name):
                        watcher.variables[name] = initial.get(name, "")
                        digest = digest_of([name], initial)
                        watcher._write(Sighting(_package(), VARIABLE, name, name, digest, False))
                return super().__getitem__(name)

        os.environ.__class__ = Watched

    def take(self, errors: str) -> list[Sighting]:
        """What the latest batch has made, and every input so far, since an outcome may be lost.

        A missing file that is named in the batch's `errors` has given no numbers.
        """
        self._busy.now = True
        with self._journal.open("rb") as file:
            file.seek(self._taken)
            lines = [line for line in file if line.endswith(b"\n")]
        self._taken += sum(map(len, lines))
        new = [Sighting(*json.loads(line)) for line in lines]
        new = [s if s.digest else self._looked_at(s.package, s.kind, s.name, s.path) for s in new]
        new = [s for s in new if s.digest != ABSENT or f"{Path(s.path).name}'" not in errors]
        made = {s.path for s in new if s.digest == MADE}
        new += [
            s._replace(digest=MADE, fresh=True)
            for s in new
            if s.kind == LISTING and any(fnmatch(p, s.path.replace("**/", "")) for p in made)
        ]
        self._written |= {s.path for s in new if s.digest == MADE}
        self._inputs.update(s for s in new if not s.fresh and s.path not in self._written)
        self._noted.clear()
        self._busy.now, self.began = False, time.time()
        return [*self._inputs, *(s for s in new if s.fresh)]

    def hear(self, event: str, args: Any, frame: FrameType) -> None:
        if getattr(self._busy, "now", False) or (self._own_only and not _package()):
            return
        self._busy.now = True
        try:
            for kind, name, how in self._uses(event, args, frame):
                with suppress(OSError, ValueError, TypeError):  # it is no usable path
                    self._note(kind, os.fsdecode(name), how)
        finally:
            self._busy.now = False

    def _uses(self, event: str, args: Any, frame: FrameType) -> Iterator[tuple[str, Any, str]]:
        """Each path in an event, and whether it is read, written, either, or tested for."""
        match event, args:
            case "open", (name, _, flags) if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                yield FILE, name, "write"
            case "open", (name, mode, flags) if (
                mode and frame.f_code.co_filename != tokenize.__file__
            ):
                if isinstance(name, str) and name.endswith(".pyc") and "/__pycache__/" in name:
                    name = source_from_cache(name)
                yield FILE, name, "either" if flags & os.O_RDWR else "read"
            case (("os.rename" | "os.link" | "os.symlink"), (_, name, *_)):
                yield FILE, name, "write"
            case "named", _ if _only_spells(frame):
                return
            case "import", (_, name, *_):
                yield FILE, name, "either"
            case (("sqlite3.connect" | "ctypes.dlopen" | "named"), (name,)):
                yield FILE, name, "either"
            case ("subprocess.Popen", (_, words, *_)) | ("os.system", (words,)):
                words = [*map(os.fsdecode, words if isinstance(words, list | tuple) else [words])]
                base = os.fsdecode(args[2] or "") if event != "os.system" else ""
                for word in {*words, *re.findall(r"[^\s'\"=<>|;&]+", " ".join(words))}:
                    yield FILE, Path(base, word), "either"
            case _ if not self._caller_is_own(frame, "glob", "pathlib"):
                return
            case "tested", (name,):
                yield FILE, name, "test"
            case "glob.glob", (pattern, _):
                yield LISTING, pattern, "read"
            case (("pathlib.Path.glob" | "pathlib.Path.rglob"), (folder, pattern)):
                between = "**" if event.endswith("rglob") else ""
                yield LISTING, Path(glob.escape(str(folder)), between, pattern), "read"
            case (("os.listdir" | "os.scandir"), (str() | os.PathLike() | None as folder,)):
                if frame.f_code.co_name == "iterdir" or self._caller_is_own(frame):
                    yield LISTING, Path(glob.escape(str(folder or ".")), "*"), "read"

    def _note(self, kind: str, given: str, how: str) -> None:
        path = os.path.abspath(given)  # noqa: PTH100  (a link may later be pointed elsewhere)
        if path in self._written or not self._is_own(path):
            return
        name = path if Path(given).is_absolute() else f"./{os.path.relpath(path, self._cwd)}"
        if how == "write":
            self._written.add(path)
            self._write(Sighting("", kind, name, path, MADE, True))
        elif how != "read":
            if how == "test" or Path(path).is_file():  # it is looked at when the batch ends
                self._write(Sighting(_package(), kind, name, path, None, False))
        elif kind == FILE or (_package(), path) not in self._noted:
            self._noted.add((_package(), path))
            self._write(self._looked_at(_package(), kind, name, path))

    def _looked_at(self, package: str, kind: str, name: str, path: str) -> Sighting:
        fresh = False
        for each in _matches(path) if kind == LISTING else [path]:
            with suppress(OSError):
                fresh |= self.began - 0.02 < Path(each).stat().st_mtime < time.time() + 1
        return Sighting(package, kind, name, path, digest_at(kind, path), fresh)

    def _write(self, sighting: Sighting) -> None:
        if sighting not in self._noted:
            self._noted.add(sighting)
            with self._journal.open("ab", buffering=0) as file:
                file.write(json.dumps(sighting).encode() + b"\n")

    def _judge(self, name: str) -> bool:
        """Whether a file is the user's, and not frozen, a library's or the system's."""
        path = Path(name)
        if name in self._sources or _NO_INPUT.search(name) or is_library(path):
            return False
        if any(map(path.is_relative_to, self._libraries)):
            return False
        settings = name.startswith(f"{_HOME}/.")
        if settings or any(map(path.is_relative_to, _SYSTEM)):
            near = [own for own in self._folders if own not in (Path("/"), _HOME)]
            return any(map(path.is_relative_to, near))
        return True

    def _caller_is_own(self, frame: FrameType | None, *others: str) -> bool:
        while frame and (name := frame.f_globals.get("__name__") or ""):
            if name not in _GO_BETWEENS and name.partition(".")[0] not in others:
                file = frame.f_code.co_filename
                return name.startswith(PREFIX) or (file.startswith("/") and self._is_own(file))
            frame = frame.f_back
        return False


def _only_spells(frame: FrameType) -> bool:
    """Whether a name is being joined or split. Readers call `expanduser`, or `fspath` itself."""
    module = str(frame.f_globals.get("__name__")).partition(".")[0]
    return module in ("pathlib", "posixpath") and frame.f_code.co_name != "expanduser"


def take_seen(errors: str = "") -> list[Sighting]:
    return Watcher.current.take(errors) if Watcher.current else []


def _package() -> str:
    """The innermost frozen code that is running."""
    frame: FrameType | None = sys._getframe()
    while frame and not str(frame.f_globals.get("__name__")).startswith(PREFIX):
        frame = frame.f_back
    return frame.f_globals["__name__"].partition(".")[0] if frame else ""


@cache
def _add_hook() -> None:
    """A hook can never be removed, so there is one for every watcher to come."""
    events = {"open", "import", "glob.glob", "pathlib.Path.glob", "pathlib.Path.rglob"}
    events |= {"os.listdir", "os.scandir", "os.rename", "os.link", "os.symlink", "os.system"}
    events |= {"subprocess.Popen", "sqlite3.connect", "ctypes.dlopen"}

    def hook(event: str, args: Any) -> None:
        if event in events and Watcher.current and (frame := sys._getframe().f_back):
            Watcher.current.hear(event, args, frame)

    sys.addaudithook(hook)
