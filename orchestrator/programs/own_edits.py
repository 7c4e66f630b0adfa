"""Edits to this package's numerical code, where it runs from its source folder.

An upgrade is no edit: a release that changes a built-in's numbers raises its revision.
"""

import ast
import hashlib
import subprocess
import zlib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from orchestrator.programs import fingerprint
from orchestrator.programs.importing import OUR_ROOT, is_library
from orchestrator.version import VERSION

NUMERICAL = (
    "solvers",
    "orchestrator/experiments",
    "orchestrator/simulation",
    "orchestrator/parts",
    "orchestrator/formulas.py",
    "orchestrator/streams.py",
)
_WHAT = "the source of solvers/ or of the built-ins"


def own_edits(root: Path = OUR_ROOT) -> dict[str, str]:
    """A digest of the edits, by description. It is empty for the code as it was published."""
    if is_library(root):
        return {_WHAT: ""}
    try:
        edited = _edited_since_published(root)
    except (OSError, subprocess.SubprocessError):
        # With no history to compare with, only another version or folder marks an upgrade.
        whole = {name: syntax_digest(_content(root / name)) for name in _files(NUMERICAL, root)}
        return {f"{_WHAT} (version {VERSION} in {root})": _digest(whole)}
    return {_WHAT: _digest(edited) if edited else ""}


def own_source(parts: Iterable[str] = ("orchestrator", "solvers")) -> dict[str, int]:
    """A checksum of each of this package's files, as they are on this machine's disk now."""
    names = [name for name in _files(parts, OUR_ROOT) if "/ready/" not in name]  # a wheel's studies
    return {name: zlib.crc32(_content(OUR_ROOT / name).replace(b"\r", b"")) for name in names}


def _files(parts: Iterable[str], root: Path) -> list[str]:
    files = [f for part in parts for f in [root / part, *(root / part).rglob("*.py")]]
    return [str(file.relative_to(root)) for file in files if file.is_file()]


def _edited_since_published(root: Path) -> dict[str, str]:
    """The files that differ from the last commit that the remote has too, or else from HEAD."""

    def git(*arguments: str, check: bool = True) -> bytes:
        command = ["git", "--no-optional-locks", "--git-dir=.git", "--work-tree=.", *arguments]
        return subprocess.run(
            command, cwd=root, capture_output=True, timeout=60, check=check
        ).stdout

    bases = (git("merge-base", "HEAD", to, check=False) for to in ("origin/HEAD", "@{upstream}"))
    base = next(filter(None, bases), b"HEAD").decode().strip()
    names = git("diff", "--name-only", "--no-renames", "-z", base, "--", *NUMERICAL)
    names += git("ls-files", "--others", "--exclude-standard", "-z", "--", *NUMERICAL)
    modules = [name for name in names.decode().split("\0") if name.endswith(".py")]
    now = {name: syntax_digest(_content(root / name)) for name in modules}
    return {
        name: syntax
        for name, syntax in now.items()
        if syntax != syntax_digest(git("show", f"{base}:{name}", check=False))
    }


def _content(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""


@lru_cache(maxsize=1024)
def syntax_digest(source: bytes) -> str:
    try:
        return fingerprint.digest([ast.parse(source).body], "")
    except (SyntaxError, ValueError):
        return hashlib.sha256(source).hexdigest()


def _digest(files: dict[str, str]) -> str:
    return fingerprint.digest([], repr(sorted(files.items())))
