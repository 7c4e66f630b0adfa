"""From a spec, as a file or a dict, to a validated `Study`."""

import inspect
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, field_validator

from orchestrator.errors import EntryError, InputError, suggest
from orchestrator.experiments.program import InputFile, Program
from orchestrator.experiments.registry import BUILT_INS
from orchestrator.experiments.signature import Signature
from orchestrator.experiments.user_code.freezing import freeze, is_reference
from orchestrator.experiments.user_code.importing import FrozenFunction
from orchestrator.formulas import GREEK, Formula
from orchestrator.spec.document import Document, check_keys, entry, parse_document, read_document
from orchestrator.spec.expansion import expand, in_order, typed_derived, with_derived
from orchestrator.spec.grid import Grid
from orchestrator.spec.report_values import is_misspelt
from orchestrator.spec.reports import ReportSpec
from orchestrator.spec.study import Study

MAX_FILE_BYTES = 500 * 10**6

Spec = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Mapping[str, Any] | Sequence[str]
"""Grid entries that replace the spec's: a mapping, or texts such as `n=[100, 200]`."""


class _Keys(BaseModel, coerce_numbers_to_str=True):
    experiment: str
    grid: dict[str, Any] = {}
    name: str | None = None
    description: str = ""
    derive: dict[str, str] = {}
    zip: list[list[str]] = []
    where: str | None = None
    spread: str | None = None
    time_limit: float | None = Field(None, gt=0, allow_inf_nan=False)

    @field_validator("zip", mode="before")
    @classmethod
    def _allow_one_bare_group(cls, groups: Any) -> Any:
        bare = isinstance(groups, list) and groups and all(isinstance(g, str) for g in groups)
        return [groups] if bare else groups


KEYS = [*_Keys.model_fields, *ReportSpec.model_fields]


def read_study(spec: Spec, overrides: Overrides = (), directory: Path | None = None) -> Study:
    """Paths in a file are relative to it; in a dict, to `directory` or the working directory."""
    document = _document(spec)
    path = None if isinstance(spec, Mapping) else Path(spec)
    directory = (path.parent if path else directory or Path()).resolve()
    with document.locating():
        keys = _Keys.model_validate(_section(document, _Keys))
        reports = ReportSpec.model_validate(_section(document, ReportSpec))
        program = read_program(keys.experiment, directory)
        with entry("experiment"):
            signature = program.signature
        keys = _normalised(keys, document, overrides, signature)
        keys.name = keys.name or (path.stem if path else keys.experiment.rpartition(":")[2])
        study = _study(keys, reports, program, directory)
        _check_cells(study)
        return study


def read_program(reference: str, directory: Path) -> Program:
    with entry("experiment"):
        return Program(_experiment(reference.strip(), directory))


def read_cell(
    experiment: Any, values: Mapping[str, Any], directory: Path, *, only_taken: bool = False
) -> Study:
    """A study of one cell. `only_taken` passes over values that only fed a spec's formulas."""
    reference = _plain(experiment)
    if only_taken:
        signature = read_program(reference, directory).signature
        values = {name: value for name, value in values.items() if signature.takes(name)}
    grid = {name: {"value": value} for name, value in values.items()}
    return read_study({"experiment": reference, "grid": grid}, directory=directory)


def read_reports(
    spec: Spec, axes: Mapping[str, list[Any]], parameters: list[str], outputs: list[str] | None
) -> ReportSpec:
    """Only a spec's expectations and figures, checked against a cube's names."""
    document = _document(spec)
    with document.locating():
        reports = ReportSpec.model_validate(_section(document, ReportSpec))
        reports.check_names(axes, parameters, outputs)
        return reports


def _document(spec: Spec) -> Document:
    if not isinstance(spec, Mapping):
        return read_document(Path(spec))
    document = Document("spec")
    with document.locating():
        document.data = _plain(spec)
    return document


def _plain(value: Any) -> Any:
    """Python's and NumPy's values as YAML would give them."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, range) and value:
        return {"from": value[0], "to": value[-1], "step": value.step}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if inspect.isfunction(value):
        file = inspect.getsourcefile(inspect.unwrap(value))
        if not file or not Path(file).is_file() or not value.__qualname__.isidentifier():
            raise InputError(
                f"{value.__qualname__} is not at the top level of a file, so it cannot be frozen. "
                "Save it in one (%%writefile in a notebook) and name it as file.py:function."
            )
        return f"{Path(file).resolve()}:{value.__qualname__}"
    return value.tolist() if hasattr(value, "tolist") else value


def _section(document: Document, model: type[BaseModel]) -> dict[str, Any]:
    check_keys(document.data, KEYS, "a study")
    return {k: v for k, v in document.data.items() if k in model.model_fields and v is not None}


def _experiment(reference: str, directory: Path) -> str | FrozenFunction:
    if reference in BUILT_INS:
        return reference
    if is_reference(reference):
        return freeze(reference, directory)
    hint = "" if "." in reference else f"{suggest(reference, BUILT_INS)} "
    raise InputError(f"{reference} is not a built-in. {hint}Your own is written file.py:function.")


def _normalised(
    keys: _Keys, document: Document, overrides: Overrides, signature: Signature
) -> _Keys:
    """The keys with α spelt out, and with the overrides in place."""

    def spelt(name: str) -> str:
        return name if name in signature.parameters else GREEK.get(name, name)

    def renamed(section: str, entries: Mapping[str, Any]) -> dict[str, Any]:
        for name in entries:
            if spelt(name) != name and spelt(name) in entries:
                raise EntryError((section, name), f"and {spelt(name)} are one parameter. Keep one.")
            document.places[section, spelt(name)] = document.place((section, name))
        return {spelt(name): value for name, value in entries.items()}

    grid, derive = renamed("grid", keys.grid), renamed("derive", keys.derive)
    for name, value in _parsed(overrides).items():
        name = spelt(name)
        grid[name] = value
        derive.pop(name, None)
        document.places = {p: at for p, at in document.places.items() if p[:2] != ("grid", name)}
        document.places["grid", name] = f"--set {name}"
    zips = [[spelt(name) for name in group] for group in keys.zip]
    return keys.model_copy(update={"grid": grid, "derive": derive, "zip": zips})


def _parsed(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return dict(_plain(overrides))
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


def _study(keys: _Keys, reports: ReportSpec, program: Program, directory: Path) -> Study:
    signature = program.signature
    derive = {}
    for name, text in keys.derive.items():
        with entry("derive", name):
            if name in keys.grid:
                raise InputError("is in grid too. Keep one.")
            derive[name] = Formula(text)
    derive = in_order(derive)
    _check_names(keys, derive, reports, signature)
    grid = with_derived(expand(keys.grid, keys.zip, signature, derive), derive)
    where, spread = _condition("where", keys.where, grid), _condition("spread", keys.spread, grid)
    if not grid.select(where).any():
        raise EntryError(("where",), "holds for no cell. Loosen it.")
    if spread and not signature.takes_client:
        raise EntryError(("spread",), f"needs {keys.experiment} to take an argument `client`.")
    grid = typed_derived(grid, derive, signature, grid.select(where))
    program = replace(program, attachments=_attachments(grid, program, directory))
    if reports != ReportSpec():
        axes = {name: labels.tolist() for name, labels in grid.axes.items()}
        reports.check_names(axes, grid.names, list(program.traits.outputs) or None)
    return Study(
        name=str(keys.name),
        description=keys.description.strip(),
        directory=directory,
        experiment=keys.experiment.strip(),
        program=program,
        grid=grid,
        zip=keys.zip,
        derive=derive,
        where=where,
        spread=spread,
        time_limit=keys.time_limit,
        reports=reports,
    )


def _condition(key: str, text: str | None, grid: Grid) -> Formula | None:
    with entry(key):
        condition = None if text is None else Formula(text)
        grid.select(condition)
        if condition is not None:
            grid.refuse_unknown_text(condition, is_misspelt)
        return condition


def _check_names(
    keys: _Keys, derive: Mapping[str, Formula], reports: ReportSpec, signature: Signature
) -> None:
    """A name that nothing reads is misspelt, and would leave a default in force unseen."""
    feeding = {name for formula in derive.values() for name in formula.names}
    shown = json.dumps([keys.where, keys.spread, reports.model_dump(mode="json")])
    unset = signature.parameters.keys() - keys.grid.keys() - derive.keys()
    feeding |= {
        name
        for name in derive.keys() & set(re.findall(r"\w+", shown))
        if not get_close_matches(name, unset, cutoff=0.8)
    }
    for section, names in (("grid", keys.grid), ("derive", derive)):
        for name in names:
            if not signature.takes(name) and name not in feeding:
                hint = suggest(name, signature.parameters)
                raise EntryError(
                    (section, name), f"is not a parameter of {keys.experiment}. {hint}"
                )


def _attachments(
    grid: Grid, program: Program, directory: Path
) -> dict[str, FrozenFunction | InputFile]:
    attachments: dict[str, FrozenFunction | InputFile] = {}
    for name in program.attaching:
        parameter = program.signature.parameters[name]
        with entry("grid", name):
            for value in set(np.ravel(grid.values.get(name, [])).tolist()) - {*parameter.choices}:
                if isinstance(value, str) and parameter.is_file:
                    attachments[value] = _input_file(value, directory)
                elif isinstance(value, str):
                    attachments[value] = freeze(value, directory)
    return attachments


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


def _check_cells(study: Study) -> None:
    hook, grid = study.program.traits.check, study.grid
    if hook is None:
        return
    for _, values in study.hook_calls(hook, grid, grid.select(study.where)):
        try:
            hook(**study.program.resolve(values))
        except EntryError:
            raise
        except InputError as error:
            raise EntryError(("grid",), f"cannot run: {error}") from None
