"""The forms in which a spec arrives: a file, Python's values, and `--set`."""

import inspect
import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.errors import InputError
from orchestrator.programs.freezing import require_as_in_its_file
from orchestrator.programs.notebook import notebook_reference
from orchestrator.spec.document import Document, parse_document, read_document

Spec = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Mapping[str, Any] | Sequence[str]
"""Grid entries that replace the spec's: a mapping, or texts such as `n=[100, 200]`."""


class FileName(str):
    """Text that was given as an `os.PathLike`."""


@dataclass(frozen=True)
class Written:
    """A study as it was submitted, in YAML. `path` is None for a dict."""

    path: Path | None
    text: str
    overrides: dict[str, str]

    @classmethod
    def of(cls, path: Path | None, document: Document, overrides: Overrides) -> "Written":
        if isinstance(overrides, Mapping):
            texts = {name: _flow(value) for name, value in plain(overrides).items()}
        else:
            texts = split_assignments(overrides)
        return cls(path and path.absolute(), document.text or _block(document.data), texts)

    @property
    def command(self) -> str:
        if self.path is None:
            return ""
        settings = [word for item in self.overrides.items() for word in ("--set", "=".join(item))]
        return shlex.join(["orchestrator", "submit", str(self.path), *settings])


def _flow(value: object) -> str:
    """JSON is YAML, but for its infinities."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return re.sub(r'("(?:\\.|[^"\\])*")|Infinity', lambda found: found[1] or ".inf", text)


def _block(spec: dict[str, Any]) -> str:
    lines = []
    for key, value in spec.items():
        if value and isinstance(value, dict):
            lines += [f"{key}:", *(f"  {_flow(k)}: {_flow(v)}" for k, v in value.items())]
        elif value and isinstance(value, list):
            lines += [f"{key}:", *(f"  - {_flow(item)}" for item in value)]
        else:
            lines.append(f"{key}: {_flow(value)}")
    return "".join(f"{line}\n" for line in lines)


def spec_document(spec: Spec) -> Document:
    if not isinstance(spec, Mapping):
        return read_document(Path(spec))
    document = Document("spec")
    with document.locating():
        document.data = plain(spec)
    return document


def plain(value: object) -> Any:
    """Python's and NumPy's values as YAML would give them."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, range) and value:
        return {"from": value[0], "to": value[-1], "step": value.step}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return FileName(os.fsdecode(value))
    if callable(value):
        return _reference(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _reference(value: Any) -> str:
    function = inspect.unwrap(value)
    name = getattr(value, "__qualname__", "")
    # Jupyter's debugger saves each cell as a file, which is still not the function's module.
    if inspect.isfunction(function) and "__file__" in function.__globals__ and name.isidentifier():
        file, named = inspect.getsourcefile(function), function.__globals__.get(name)
        # A wrapper that was added afterwards bears the name, but is not what the file defines.
        rewrapped = named is not value and inspect.unwrap(value, stop=lambda f: f is named) is named
        if file and Path(file).is_file() and not rewrapped:
            reference = f"{Path(file).resolve()}:{name}"
            require_as_in_its_file(reference, function.__globals__)
            return reference
    return notebook_reference(value)


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return dict(plain(overrides))
    return {
        name: parse_document(value, f"--set {name}", lines=False).data
        for name, value in split_assignments(overrides).items()
    }


def split_assignments(texts: Sequence[str]) -> dict[str, str]:
    assignments = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise InputError(f"{text} is not NAME=VALUE. Write it as n=200 or 'n=[100, 200]'.")
        assignments[name.strip().removeprefix("grid.")] = value.strip()
    return assignments
