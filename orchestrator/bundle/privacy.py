"""What a bundle's text must not give away: credentials, and if it is anonymous, its author."""

import os
import pwd
import re
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from orchestrator.programs.credentials import BLANK, NAME, blanked

ANONYMOUS = "anonymous"
_NOBODY = {"", "root", "user", "admin", "ubuntu", "runner", "jovyan", "localhost"}
_PATH = r"(?<![\w.)}/!~-])~?(?:/[\w.@+-]+){2,}(?<!\.)"
_PRIVATE_ROOTS = ("home", "Users", "root", "scratch", "tmp", "mnt", "net", "nfs", "gpfs", "lustre")
_ADDRESS = r"(?<![\w.+-])[\w.+-]+@[a-z][\w-]*(?:\.[a-z][\w-]*)+|(?<=://)\d+(?:\.\d+){3}"
# Co-authors are known only by where their names stand: before an address, or after "Authors:".
_SIGNED = (
    rf"\b(?:[^\W\d_a-z][\w'.-]{{0,30}},? ){{2,4}}(?=[<(]?(?:{_ADDRESS}))"
    r"|(?:(?<=[Aa]uthor: )|(?<=[Aa]uthors: )|(?<=__author__ = [\"']))[^\n\"]+?(?=[\"']*$)"
)
_REMARKS = re.compile(
    r"""(?:^|(?<=\s))#.*|^__(?:author|email|maintainer)__.*|(?s:\"\"\".*?\"\"\")""", re.M
)


def own_names(folder: str) -> set[str]:
    """What the person who exports is called: by the system, and by git."""
    names = set()
    with suppress(KeyError):
        entry = pwd.getpwuid(os.getuid())
        names |= {entry.pw_name, entry.pw_gecos.partition(",")[0]}
    with suppress(OSError):
        where = ["-C", folder] if Path(folder).is_dir() else []
        command = ["git", *where, "config", "--get-regexp", r"^user\.(name|email)$"]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        names |= {line.partition(" ")[2] for line in lines}
    return names


@dataclass(frozen=True)
class Censor:
    """`names` and `folders` are those to hide, and are empty unless the bundle is anonymous.

    A name that is one plain word may also be a variable or a label, as `max` is. It is replaced
    only in prose, where no number can change with it.
    """

    renames: Mapping[str, str]
    names: Iterable[str] = ()
    folders: Iterable[str] = ()
    _paths: dict[str, str] = field(default_factory=dict)

    def value(self, value: object) -> Any:
        """A label, or any nest of them."""
        if isinstance(value, dict):
            secret = {k for k, v in value.items() if isinstance(v, str) and re.fullmatch(NAME, k)}
            return {
                self.value(k): BLANK if k in secret else self.value(v) for k, v in value.items()
            }
        if isinstance(value, list | tuple):
            return type(value)(map(self.value, value))
        return self._text(blanked(value, is_python=True)) if isinstance(value, str) else value

    def source(self, text: str) -> str:
        """Code or settings, whose comments and docstrings are prose."""
        return _REMARKS.sub(lambda remark: self._anonymous(remark[0]), self._text(text))

    def prose(self, text: str) -> str:
        return self._anonymous(self._text(blanked(text)))

    def identifies(self, content: bytes) -> bool:
        """Whether a file that cannot be edited surely gives its author away."""
        marks = [*self._names(plain=False), *(f for f in self.folders if f.count("/") > 1)]
        return any(os.fsencode(mark) in content for mark in marks)

    def doubts(self, content: bytes) -> set[str]:
        """The plain names that are left in a text."""
        text = "" if b"\0" in content else content.decode(errors="replace")
        return set(self._plain.findall(text))

    def _text(self, text: str) -> str:
        text = _renamed(text, self.renames)
        if not self.folders:
            return text
        text = re.sub(_PATH, lambda m: self._hidden(m[0]) if self._is_private(m[0]) else m[0], text)
        return self._sure.sub(ANONYMOUS, text)

    def _anonymous(self, text: str) -> str:
        if not self.folders:
            return text
        text = re.sub(_PATH, lambda path: self._hidden(path[0]), text)
        text = re.sub(_SIGNED, "", text, flags=re.M)
        return self._plain.sub(ANONYMOUS, re.sub(_ADDRESS, ANONYMOUS, text))

    def _is_private(self, path: str) -> bool:
        """Other text with slashes may be the end of a path, or a division."""
        own = {top for folder in self.folders for top in folder.split("/")[1:2]}
        roots = own.union(_PRIVATE_ROOTS)
        return path[0] == "~" or path.split("/")[1] in roots or bool(self._plain.search(path))

    def _hidden(self, path: str) -> str:
        """Paths that differ still do, since they may be the labels of an axis."""
        suffix = "".join(re.findall(r"\.[a-z]{1,8}$", path))
        return self._paths.setdefault(path, f"path-{len(self._paths) + 1}{suffix}")

    def _names(self, plain: bool) -> list[str]:
        names = {
            name for name in self.names if name.lower() not in _NOBODY and name.isalnum() == plain
        }
        return sorted(names, key=len, reverse=True)

    @cached_property
    def _sure(self) -> re.Pattern[str]:
        return _any_of(self._names(plain=False))

    @cached_property
    def _plain(self) -> re.Pattern[str]:
        return _any_of(self._names(plain=True))


def _any_of(names: list[str]) -> re.Pattern[str]:
    either = "|".join(map(re.escape, names)) or "(?!)"
    return re.compile(rf"(?<![^\W_])(?:{either})(?![^\W_]|\()", re.IGNORECASE)


def _renamed(text: str, renames: Mapping[str, str]) -> str:
    """Only whole paths are replaced, and folders at the start of a path."""
    paths = "|".join(map(re.escape, sorted(renames, key=len, reverse=True))) or "(?!)"
    return re.sub(rf"(?<![\w./~-])(?:{paths})(?![\w-]|\.\w)", lambda m: renames[m[0]], text)
