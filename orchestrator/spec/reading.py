"""From a spec, as a file or a dict, to a validated `Study`."""

import ast
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, field_validator

from orchestrator.errors import EntryError, InputError, suggest
from orchestrator.formulas import GREEK, Formula
from orchestrator.programs.importing import describe_error
from orchestrator.programs.program import Program
from orchestrator.programs.signature import Signature
from orchestrator.spec.document import Document, check_keys, entry
from orchestrator.spec.entries import is_misspelt
from orchestrator.spec.expansion import expand, in_order, typed_derived, with_cases, with_derived
from orchestrator.spec.grid import Grid
from orchestrator.spec.programs import (
    outputs_of,
    read_attachments,
    read_by_parts,
    read_opened,
    read_program,
)
from orchestrator.spec.reports import ReportSpec
from orchestrator.spec.sources import (
    Overrides,
    Spec,
    Written,
    parse_overrides,
    plain,
    spec_document,
)
from orchestrator.spec.study import Study


class StudyKeys(BaseModel, coerce_numbers_to_str=True, use_attribute_docstrings=True):
    experiment: str
    """A built-in, file.py:function, or module:function."""
    grid: dict[str, Any] = {}
    """The parameters. A list or a range is an axis of the cube, and a single value is fixed."""
    name: str | None = None
    """The stem of the cube and the report. By default the file's."""
    description: str = ""
    """The question that the study asks, for the top of its report."""
    derive: dict[str, str] = {}
    """Parameters that are formulas of the others: {lam: 0.1 / n}."""
    zip: list[list[str]] = []
    """Groups of lists that move together: [[n, d]]."""
    where: str | None = None
    """A condition on the parameters. Other cells are skipped."""
    spread: str | None = None
    """A condition for the cells that each use the whole cluster."""
    time_limit: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Seconds, after which a cell is stopped and marked failed."""

    @field_validator("zip", mode="before")
    @classmethod
    def _allow_one_bare_group(cls, groups: object) -> object:
        bare = isinstance(groups, list) and groups and all(isinstance(g, str) for g in groups)
        return [groups] if bare else groups


KEYS = [*StudyKeys.model_fields, *ReportSpec.model_fields]


def read_study(spec: Spec, overrides: Overrides = (), directory: Path | None = None) -> Study:
    """Paths in a file are relative to it; in a dict, to `directory` or the working directory."""
    document = spec_document(spec)
    path = None if isinstance(spec, Mapping) else Path(spec)
    directory = (path.parent if path else directory or Path()).resolve()
    with document.locating():
        keys = StudyKeys.model_validate(_section(document, StudyKeys))
        reports = ReportSpec.model_validate(_section(document, ReportSpec))
        program = read_program(keys.experiment, directory, keys.time_limit)
        with entry("experiment"):
            signature = program.signature
        keys = _normalised(keys, document, overrides, signature)
        keys.name = keys.name or (path.stem if path else keys.experiment.rpartition(":")[2])
        study = _study(keys, reports, program, directory, Written.of(path, document, overrides))
        _check_cells(study)
        return study


def read_cell(
    experiment: Any, values: Mapping[str, Any], directory: Path, *, only_taken: bool = False
) -> Study:
    """A study of one cell. `only_taken` passes over values that only fed a spec's formulas."""
    reference = plain(experiment)
    if only_taken:
        program = read_program(reference, directory)
        reads = read_by_parts(Grid(dict(values), {}), program)
        values = {k: v for k, v in values.items() if program.signature.takes(k) or k in reads}
    grid = {name: {"value": value} for name, value in values.items()}
    return read_study({"experiment": reference, "grid": grid}, directory=directory)


def read_reports(
    spec: Spec,
    axes: Mapping[str, list[Any]],
    parameters: list[str],
    outputs: list[str],
    stored: Mapping[str, Any],
) -> tuple[ReportSpec, dict[str, str]]:
    """Only a spec's expectations and figures, checked against a cube's names; and `derive`.

    That is the `stored` spec's, with any names that only the report needs.
    """
    document = spec_document(spec)
    with document.locating():
        reports = ReportSpec.model_validate(_section(document, ReportSpec))
        derive = dict(stored.get("derive", {}))
        given = {"experiment": "", "derive": document.data.get("derive") or {}}
        for name, text in StudyKeys.model_validate(given).derive.items():
            with entry("derive", name):
                new, old = (ast.dump(Formula(each).tree) for each in (text, derive.get(name, text)))
                if name not in (*parameters, *outputs, *stored.get("grid", {})):
                    derive[name] = text
                elif name in reports.names_measured and new != old:
                    raise InputError(f"is stored as {derive[name]}. Give this formula a new name.")
        reports.check_names(axes, [*parameters, *derive], outputs)
        return reports, derive


def _section(document: Document, model: type[BaseModel]) -> dict[str, Any]:
    check_keys(document.data, KEYS, "a study")
    # An empty key is an absent one, except that `over: null` says that there is no noise.
    given = {key: v for key, v in document.data.items() if v is not None or key == "over"}
    return {key: value for key, value in given.items() if key in model.model_fields}


def _normalised(
    keys: StudyKeys, document: Document, overrides: Overrides, signature: Signature
) -> StudyKeys:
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
    for name, value in parse_overrides(overrides).items():
        name = spelt(name)
        grid[name] = value
        derive.pop(name, None)
        document.places = {p: at for p, at in document.places.items() if p[:2] != ("grid", name)}
        document.places["grid", name] = f"--set {name}"
    zips = [[spelt(name) for name in group] for group in keys.zip]
    grid, zips = with_cases(grid, zips, signature)
    return keys.model_copy(update={"grid": grid, "derive": derive, "zip": zips})


def _study(
    keys: StudyKeys, reports: ReportSpec, program: Program, directory: Path, written: Written
) -> Study:
    signature = program.signature
    derive = {}
    for name, text in keys.derive.items():
        with entry("derive", name):
            if name in keys.grid:
                raise InputError("is in grid too. Keep one.")
            derive[name] = Formula(text)
    derive = in_order(derive)
    # First by their words alone: a misspelt name is the cause of what `expand` would refuse.
    words = repr([keys.grid.get(name) for name in program.parts]).replace("α", "alpha")
    _check_names(keys, derive, reports, signature, re.findall(r"\w+", words))
    grid = with_derived(expand(keys.grid, keys.zip, signature, derive), derive)
    program = replace(program, reads=read_by_parts(grid, program))
    _check_names(keys, derive, reports, signature, program.reads)
    where, spread = _condition("where", keys.where, grid), _condition("spread", keys.spread, grid)
    if not grid.select(where).any():
        raise EntryError(("where",), "holds for no cell. Loosen it.")
    if spread and not signature.takes_client:
        raise EntryError(("spread",), f"needs {keys.experiment} to take an argument `client`.")
    grid = typed_derived(grid, derive, signature, grid.select(where))
    program = replace(
        program,
        attachments=read_attachments(grid, program, directory, keys.time_limit),
        opened=read_opened(keys.grid, grid, program, directory),
    )
    if reports != ReportSpec():
        axes = {name: labels.tolist() for name, labels in grid.axes.items()}
        own = not isinstance(program.experiment, str)
        reports.check_names(axes, grid.names, outputs_of(grid, program) or None, own)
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
        written=written,
    )


def _condition(key: str, text: str | None, grid: Grid) -> Formula | None:
    with entry(key):
        condition = None if text is None else Formula(text)
        grid.select(condition)
        if condition is not None:
            grid.refuse_unknown_text(condition, is_misspelt)
        return condition


def _check_names(
    keys: StudyKeys,
    derive: Mapping[str, Formula],
    reports: ReportSpec,
    signature: Signature,
    in_parts: Collection[str],
) -> None:
    """A name that nothing reads is misspelt, and would leave a default in force unseen."""
    unset = signature.parameters.keys() - keys.grid.keys() - derive.keys()
    feeding = {name for formula in derive.values() for name in formula.names} | {*in_parts}
    # These may serve only as labels, unless they are near the name of a parameter that is unset.
    shown = json.dumps([keys.where, keys.spread, reports.model_dump(mode="json")])
    labelling = derive.keys() & set(re.findall(r"\w+", shown)) | {g[0] for g in keys.zip if g}
    feeding |= {name for name in labelling if not get_close_matches(name, unset, cutoff=0.8)}
    for section, names in (("grid", keys.grid), ("derive", derive)):
        for name in names:
            if not signature.takes(name) and name not in feeding:
                hint = suggest(name, signature.parameters)
                may_be_for_a_part = name == "length_scale" or hint.startswith("Choose")
                if "kernel" in signature.parameters and may_be_for_a_part:
                    hint = f"To pass it to a part, write gaussian(length_scale={name}). {hint}"
                raise EntryError(
                    (section, name), f"is not a parameter of {keys.experiment}. {hint}"
                )


def _check_cells(study: Study) -> None:
    program, grid = study.program, study.grid
    among = grid.select(study.where)
    try:
        for name, registry in program.parts.items():
            for _, values in grid.distinct([name, *program.reads], among):
                parts = program.resolve(values)[name] or ()
                for part in parts if isinstance(parts, tuple) else [parts]:
                    registry.make(part)
        if program.traits.check is not None:
            study.check(program.traits.check, among)
        # A cell on its own may be one of a study that needs all that it names.
        if program.traits.check_study is not None and grid.axes:
            program.traits.check_study(
                lambda name: (values[name] for _, values in grid.distinct([name], among)),
                study.reports.names_measured,
            )
    except EntryError:
        raise
    except InputError as error:
        raise EntryError(("grid",), f"cannot run: {error}") from None
    except Exception as error:  # from a user's part or hook
        raise EntryError(("grid",), f"cannot run: {describe_error(error)}") from error
