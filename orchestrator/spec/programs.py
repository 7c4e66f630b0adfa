"""The code and the input files that a spec names."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_origin

from orchestrator.errors import InputError, suggest
from orchestrator.formulas import CONSTANTS
from orchestrator.programs.freezing import freeze, is_reference
from orchestrator.programs.importing import FrozenFunction, unload
from orchestrator.programs.program import InputFile, Program
from orchestrator.programs.registry import BUILT_INS
from orchestrator.programs.signature import Parameter
from orchestrator.spec.document import entry
from orchestrator.spec.grid import Grid
from orchestrator.spec.sources import FileName

MAX_FILE_BYTES = 500 * 10**6


def read_program(reference: str, directory: Path, time_limit: float | None = None) -> Program:
    unload()
    with entry("experiment"):
        return Program(_experiment(reference.strip(), directory, time_limit))


def _experiment(reference: str, directory: Path, time_limit: float | None) -> str | FrozenFunction:
    if reference in BUILT_INS:
        return reference
    if is_reference(reference):
        return freeze(reference, directory, time_limit)
    hint = "" if "." in reference else f"{suggest(reference, BUILT_INS)} "
    raise InputError(f"{reference} is not a built-in. {hint}Your own is written file.py:function.")


def read_attachments(
    grid: Grid, program: Program, directory: Path, time_limit: float | None
) -> dict[str, FrozenFunction | InputFile]:
    attachments: dict[str, FrozenFunction | InputFile] = {}
    for name in program.attaching:
        parameter = program.signature.parameters[name]
        with entry("grid", name):
            for value in grid.texts(name) - {*parameter.choices}:
                if name in program.parts:
                    if (part := program.parts[name].read(value)).is_own:
                        attachments[value] = freeze(part.head, directory, time_limit)
                elif parameter.is_file:
                    attachments[value] = _input_file(value, directory)
                else:
                    attachments[value] = freeze(value, directory, time_limit)
    return attachments


def read_opened(
    entries: Mapping[str, Any], grid: Grid, program: Program, directory: Path
) -> dict[str, str]:
    """The digests of the files that are given or annotated as `os.PathLike`.

    Unlike a `Path` parameter's, they are not copied: they may be folders, or not exist yet.
    """
    digests = {}
    for name in {*grid.names, *program.signature.parameters} - {*program.attaching}:
        parameter = program.signature.parameters.get(name, Parameter(name))
        marks = [*parameter.marks, type(parameter.default)]
        kinds = [get_origin(mark) or mark for mark in marks]
        if _has_file_name(entries.get(name)) or any(
            isinstance(kind, type) and issubclass(kind, os.PathLike) for kind in kinds
        ):
            for text in grid.texts(name) if name in grid.names else [str(parameter.default)]:
                places = {
                    (base / Path(text).expanduser()).resolve() for base in (Path(), directory)
                }
                if found := {*filter(None, map(_file_digest, places))}:
                    digests[text] = " ".join(sorted(found))
    return digests


def _has_file_name(raw: object) -> bool:
    if isinstance(raw, dict | list):
        return any(map(_has_file_name, raw.values() if isinstance(raw, dict) else raw))
    return isinstance(raw, FileName)


def _file_digest(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def outputs_of(grid: Grid, program: Program) -> dict[str, str]:
    """The meaning of each output that the experiment declares, or that its scores give."""
    listing = {name: registry for name, registry in program.parts.items() if registry.names_outputs}
    return dict(program.traits.outputs) | {
        registry.output(text): f"the {registry.kind} {text}"
        for name, registry in listing.items()
        for text in sorted(grid.texts(name))
    }


def read_by_parts(grid: Grid, program: Program) -> frozenset[str]:
    """The parameters that the arguments of parts read."""
    known, reads = grid.names, set[str]()
    for name, registry in program.parts.items():
        with entry("grid", name):
            for text in filter(None, sorted(grid.texts(name))):
                for unknown in registry.reads(text) - {*known, *CONSTANTS, *program.open_in(name)}:
                    if unknown == text.strip():
                        raise InputError(registry.unknown(unknown))
                    raise InputError(
                        f"has {text!r}, which uses {unknown}. That is not a parameter: add it to "
                        f"grid, or quote it if it is text. {suggest(unknown, known)}"
                    )
                reads |= registry.reads(text) - {*program.open_in(name)}
    return frozenset(reads).intersection(known)


def _input_file(name: str, directory: Path) -> InputFile:
    path = directory / Path(name.replace("\\", "/")).expanduser()
    if not path.is_file():
        raise InputError(f"names {path}, which is not a file. Paths are relative to the spec.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"names {path}, which is over {MAX_FILE_BYTES:,} bytes. Use a part of it.")
    try:
        return InputFile(path.name, path.read_bytes())
    except OSError as error:
        raise InputError(f"names {path}, which cannot be read: {error.strerror}.") from None
