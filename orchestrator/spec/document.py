"""YAML as people type it, read into plain values that remember their lines."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.resolver import VersionedResolver

from orchestrator.errors import EntryError, InputError, suggest

MAX_BYTES = 500_000
MAX_VALUES = 200_000
MAX_DEPTH = 20

_BACKSLASH = (
    "has a backslash in double quotes, which YAML takes for an escape. "
    r"Use single quotes, as in '$\alpha$'."
)

EntryPath = tuple[str | int, ...]


class Scientific(int):
    """A whole number written like 1e3, which may be meant as an int or as a float."""


class Spelt(int):
    """A whole number written like 007, 2023_01 or 0x1f, which may be meant as text."""

    text: str


@dataclass
class Document:
    """A YAML file's values, and where each entry came from."""

    source: str
    data: Any = None
    places: dict[EntryPath, str] = field(default_factory=dict)
    text: str | None = None  # of a file

    def place(self, path: EntryPath) -> str:
        found = (path[:end] for end in range(len(path), -1, -1) if path[:end] in self.places)
        return self.places.get(next(found, ()), self.source)

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Turn a fault in an entry into one line that starts with the entry's file and line."""
        try:
            try:
                yield
            except ValidationError as error:
                raise entry_error(error) from None
        except EntryError as error:
            raise InputError(" ".join(f"{self.place(error.path)}: {error}".split("\n"))) from None


@contextmanager
def entry(*path: str | int) -> Iterator[None]:
    """Blame an entry for any bad input found within."""
    try:
        yield
    except EntryError as error:
        raise EntryError((*path, *error.path), error.message) from None
    except InputError as error:
        raise EntryError(path, str(error)) from None


def entry_error(error: ValidationError) -> EntryError:
    # A misspelt key also leaves a required one missing, and the misspelling is the cause.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path, cause = fault["loc"], fault.get("ctx", {}).get("error")
    if isinstance(cause, EntryError):
        return EntryError((*path, *cause.path), cause.message)
    if cause is not None:
        return EntryError(path, str(cause))
    if fault["type"] == "extra_forbidden":
        return EntryError(path, "is not a known key. Check its spelling.")
    if fault["type"] == "missing":
        return EntryError(path, "is missing. Add it.")
    wanted = re.sub(r"^\w+ should| or instance of \w+", "", fault["msg"]).strip()
    return EntryError(path, f"should {wanted}, not {repr(fault['input'])[:60]}.")


def check_keys(mapping: object, known: list[str], what: str) -> None:
    if not isinstance(mapping, dict):
        raise EntryError((), f"is not {what}: write lines such as `{known[0]}: ...`.")
    for key in mapping:
        if key not in known:
            comma = re.fullmatch(r"\d+", str(key))
            hint = "Write decimals with a point, not a comma." if comma else None
            raise EntryError((key,), f"is not a key of {what}. {hint or suggest(str(key), known)}")


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None
    document = parse_document(content, str(path))
    document.text = content.decode(json.detect_encoding(content), errors="replace")
    return document


def parse_document(content: bytes | str, source: str, *, lines: bool = True) -> Document:
    if len(content) > MAX_BYTES:
        raise InputError(f"{source}: is over {MAX_BYTES:,} bytes. Write long axes as ranges.")
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver = _Yaml12
    reader = _Reader(Document(source), yaml, lines)
    try:
        root = yaml.compose(content)
        with reader.document.locating():
            reader.document.data = None if root is None else reader.value(root, ())
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise InputError(f"{reader.place(mark)}: {_syntax_problem(error)}") from None
    except YAMLError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{source}: is not plain text ({cause}). Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{source}: is nested over {MAX_DEPTH} deep. Flatten it.") from None
    return reader.document


def _syntax_problem(error: MarkedYAMLError) -> str:
    if "'\\t'" in str(error.problem):
        return "has a tab, which YAML does not allow. Use spaces."
    if "escape" in str(error.problem):
        return _BACKSLASH
    begun = f", {error.context}" if error.context else ""
    if error.context and error.context_mark:
        begun += f" from line {error.context_mark.line + 1}"
    remedy = "Check indents, brackets and quotes, and that no space is a no-break space."
    return f"is not valid YAML: {error.problem}{begun}. {remedy}"


class _Yaml12(VersionedResolver):
    """Under `%YAML 1.1`, n would be false and 010 would be 8."""

    @property
    def processing_version(self) -> tuple[int, int]:
        return (1, 2)


class _Reader:
    def __init__(self, document: Document, yaml: YAML, lines: bool) -> None:
        self.document, self.yaml, self.lines = document, yaml, lines
        self.count = 0
        self.seen: dict[int, tuple[Any, int]] = {}  # so that an alias costs no second walk

    def place(self, mark: Any) -> str:
        source = self.document.source
        return f"{source}:{mark.line + 1}" if self.lines and mark else source

    def value(self, node: Node, path: EntryPath) -> Any:
        self.document.places.setdefault(path, self.place(node.start_mark))
        before = self.count
        self.count += self.seen[id(node)][1] if id(node) in self.seen else 1
        if self.count > MAX_VALUES or len(path) > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise EntryError(path[:1], f"expands past {limits}. Use fewer aliases.")
        if id(node) not in self.seen:
            self.seen[id(node)] = self._read(node, path), self.count - before
        return self.seen[id(node)][0]

    def _read(self, node: Node, path: EntryPath) -> Any:
        if isinstance(node, MappingNode):
            return self._mapping(node, path)
        if isinstance(node, SequenceNode):
            _refuse_commas_in_numbers(node, path)
            return [self.value(item, (*path, index)) for index, item in enumerate(node.value)]
        return self._scalar(node, path)

    def _mapping(self, node: MappingNode, path: EntryPath) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise EntryError(path, "has a list or mapping as a key. Keys are names.")
            name = key.value.strip()
            self.document.places[(*path, name)] = self.place(key.start_mark)
            if name in own:
                raise EntryError((*path, name), "is given twice. Keep one.")
            item = self.value(value, (*path, name))
            if name != "<<":
                own[name] = item
                continue
            for part in item if isinstance(item, list) else [item]:
                if not isinstance(part, dict):
                    raise EntryError((*path, name), "merges only mappings.")
                merged = part | merged
        return merged | own

    def _scalar(self, node: Any, path: EntryPath) -> Any:
        kind, text = str(node.tag).rpartition(":")[2], node.value
        if kind not in ("int", "float", "bool", "null", "str", "timestamp", "value"):
            raise EntryError(path, f"has the tag {node.tag}. Write a plain value, or quote it.")
        if node.style == '"' and path[:1] in (("labels",), ("figures",), ("tables",)):
            _refuse_escapes_in_mathematics(text, path)
        if kind in ("str", "timestamp", "value"):
            return text
        try:
            value = self.yaml.constructor.construct_object(node)
        except (ValueError, KeyError, IndexError):
            raise EntryError(path, f"is not a valid {kind}. Correct it, or quote it.") from None
        if kind == "int" and not re.fullmatch(r"[-+]?(0|[1-9]\d*|[1-9]\d{0,2}(_\d{3})+)", text):
            value = Spelt(value)
            value.text = text
        # 1e3 is how people write a sample size, whereas 1000.0 asks for a float.
        is_scientific = kind == "float" and "e" in text.lower()
        if is_scientific and value.is_integer() and 0 < abs(value) < 2**53:
            return Scientific(Decimal(repr(value)))
        return value


def _refuse_escapes_in_mathematics(text: str, path: EntryPath) -> None:
    r"""YAML would read "$\alpha$" as a bell and lpha."""
    formulas = re.findall(r"\$([^$]*)\$(?!\d)", text)  # a price is no formula
    if not all(formula.isprintable() for formula in formulas):
        raise EntryError(path, _BACKSLASH)


def _refuse_commas_in_numbers(node: SequenceNode, path: EntryPath) -> None:
    """YAML would read [0,5, 1,5] as four numbers, and [1,000] as two."""
    pairs = list(pairwise(node.value)) if node.flow_style else []
    tight = [(a, b) for a, b in pairs if b.start_mark.index - a.end_mark.index == 1]
    for left, right in tight:
        text = f"{left.value},{right.value}" if isinstance(left, ScalarNode) else ""
        if re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", text) and (
            len(tight) < len(pairs) or re.match(r"0\d", right.value)
        ):
            raise EntryError(
                path,
                f"has {text}, which may be one number or two. Write decimals with a point, "
                "thousands as 1_000, and a space after each comma.",
            )
