"""From a spec's `grid`, `zip`, `derive` and `where` to a `Grid` that fits the experiment."""

import keyword
import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from enum import Enum
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePath
from typing import Any

import numpy as np

from orchestrator.errors import EntryError, InputError, suggest
from orchestrator.formulas import Formula
from orchestrator.programs.interface import DefaultWithout
from orchestrator.programs.signature import CLIENT, Parameter, Signature, kind_of, name_problem
from orchestrator.spec.document import entry
from orchestrator.spec.grid import Grid, Linked, Mask, describe
from orchestrator.spec.values import (
    Range,
    axis_labels,
    checked,
    fixed_value,
    needs_coding,
    read_entry,
    refuse_duplicates,
)

MAX_CELLS = 10**8
MAX_AXES = 30
_SWALLOWED_BY_SEL = ("method", "tolerance", "drop", "indexers")


def expand(
    entries: Mapping[str, Any],
    zips: list[list[str]],
    signature: Signature,
    derived: Collection[str],
) -> Grid:
    """The grid's own entries and the experiment's defaults, before anything is derived."""
    read = {}
    for name, raw in entries.items():
        with entry("grid", name):
            read[name] = read_entry(raw, _parameter(signature, name))
    lists = {name: value for name, value in read.items() if isinstance(value, list | Range)}
    leaders = _zip_leaders(zips, lists, read)
    _check_size({name: len(values) for name, values in lists.items() if name not in leaders})
    coded = frozenset(name for name, values in lists.items() if needs_coding(values))
    grid = Grid({}, {}, {}, coded)
    for name, value in read.items():
        with entry("grid", name):
            parameter = _parameter(signature, name)
            if name in coded and name in signature.vectorized and list in map(type, value):
                raise InputError(
                    "is vectorized, so its labels cannot be lists. Give single values."
                )
            if name not in lists:
                grid.fixed[name] = fixed_value(value, parameter)
            elif name in leaders:
                grid.linked[name] = Linked((leaders[name],), axis_labels(value, parameter))
            elif name in _SWALLOWED_BY_SEL:
                raise InputError(
                    "cannot be an axis, since xarray's .sel would swallow it. Rename it."
                )
            else:
                grid.axes[name] = axis_labels(value, parameter)
                refuse_duplicates(grid.axes[name])
    given = {*derived, *(name for name, raw in entries.items() if raw is not None)}
    for name, parameter in signature.parameters.items():
        if name not in entries and name not in derived:
            if (other := parameter.mark(DefaultWithout)) and given.isdisjoint(other.names):
                parameter = replace(parameter, default=other.value)
            grid.fixed.update(_default(parameter))
    return grid


def with_cases(
    entries: Mapping[str, Any], zips: list[list[str]], signature: Signature
) -> tuple[dict[str, Any], list[list[str]]]:
    """A zipped group whose first list repeats a value is led by an axis that names each case."""
    entries, zips = dict(entries), list(zips)
    for index, group in enumerate(zips):
        first = entries.get(group[0]) if group else None
        if not isinstance(first, list) or len({*map(repr, first)}) == len(first):
            continue
        columns = {}
        for name in filter(entries.__contains__, group):
            with entry("grid", name):
                values = read_entry(entries[name], parameter := _parameter(signature, name))
                is_list = isinstance(values, list | Range)
                columns[name] = axis_labels(values, parameter).tolist() if is_list else []
        if any(len(columns.get(name, ())) != len(first) for name in group):
            continue  # `expand` says what is wrong
        cases = [
            describe(dict(zip(group, row, strict=True)))
            for row in zip(*columns.values(), strict=True)
        ]
        with entry("zip", index):
            refuse_duplicates(np.array(cases))
        axis = "case" if "case" not in {*entries, *signature.parameters} else f"case_{group[0]}"
        order = [
            each for name in entries for each in ([axis, name] if name == group[0] else [name])
        ]
        entries = {name: entries.get(name, cases) for name in order}
        zips[index] = [axis, *group]
    return entries, zips


def _parameter(signature: Signature, name: str) -> Parameter:
    if problem := name_problem(name):
        raise InputError(problem)
    if name == CLIENT or (keyword.iskeyword(name) and not signature.takes_any):
        raise InputError("cannot be a parameter's name. Rename it.")
    return signature.parameters.get(name, Parameter(name))


def _default(parameter: Parameter) -> dict[str, Any]:
    """A default that is no plain value stays with the function, as part of its code."""
    name, default = parameter.name, parameter.default
    if parameter.required:
        raise EntryError(("grid",), f"lacks {name}, which has no default. Add it.")
    items = default if isinstance(default, tuple) else [default]
    plain = all(kind_of(item) and item == item and not isinstance(item, Enum) for item in items)
    if any(isinstance(item, PurePath) for item in items) and str not in parameter.kinds:
        return {}
    if default is not None and not plain:
        return {}
    if problem := name_problem(name):
        if name.startswith("_"):
            return {}
        raise EntryError(("experiment",), f"takes {name}, which {problem}")
    try:
        return {name: fixed_value(default, parameter)}
    except InputError:  # Python does not hold a default to its annotation, so neither do we
        return {}


def _zip_leaders(
    zips: list[list[str]], lists: Mapping[str, Any], given: Collection[str]
) -> dict[str, str]:
    """The axis that each zipped list follows."""
    leaders: dict[str, str] = {}
    seen: set[str] = set()
    for index, group in enumerate(zips):
        with entry("zip", index):
            if len(group) < 2:
                raise InputError("needs two or more names, as in zip: [[n, d]].")
            for name in group:
                if name not in given:
                    raise InputError(f"names {name}, which is not in grid. {suggest(name, lists)}")
                if name in seen:
                    raise InputError(f"names {name} again. Put all that move together in one list.")
                seen.add(name)
            if not lists.keys() & set(group):
                continue  # all were fixed, as by --set
            sizes = {name: len(lists[name]) if name in lists else 0 for name in group}
            if len(set(sizes.values())) > 1:
                counts = ", ".join(f"{name} has {size or 'one'}" for name, size in sizes.items())
                raise InputError(f"needs lists of one length, but {counts}. Make them equal.")
            leaders |= dict.fromkeys(group[1:], group[0])
    return leaders


def _check_size(sizes: Mapping[str, int]) -> None:
    if len(sizes) > MAX_AXES:
        raise EntryError(("grid",), f"has over {MAX_AXES} axes. Fix some to one value.")
    if (cells := math.prod(sizes.values())) > MAX_CELLS:
        raise EntryError(
            ("grid",), f"has {cells:,} cells, and the limit is {MAX_CELLS:,}. Split the study."
        )


def in_order(derive: Mapping[str, Formula]) -> dict[str, Formula]:
    """The formulas, each after those that it reads."""
    needs = {name: sorted(formula.names & derive.keys()) for name, formula in derive.items()}
    try:
        return {name: derive[name] for name in TopologicalSorter(needs).static_order()}
    except CycleError as error:
        circle = error.args[1]
        message = f"depends on itself ({' → '.join(circle)}). Break the circle."
        raise EntryError(("derive", circle[0]), message) from None


def with_derived(grid: Grid, derive: Mapping[str, Formula]) -> Grid:
    grid = replace(
        grid,
        fixed={name: value for name, value in grid.fixed.items() if name not in derive},
        linked={name: linked for name, linked in grid.linked.items() if name not in derive},
    )
    for name, formula in derive.items():
        with entry("derive", name):
            grid = grid.with_derived(name, formula)
    return grid


def typed_derived(grid: Grid, names: Collection[str], signature: Signature, among: Mask) -> Grid:
    """Derived values in their parameters' types. Only the cells `among` need valid ones."""
    fixed, linked = dict(grid.fixed), dict(grid.linked)
    for name in names:
        with entry("derive", name):
            parameter = _parameter(signature, name)
            if name in fixed:
                fixed[name] = _checked(np.array([fixed[name]]), parameter).item()
                continue
            dims, values = linked[name].dims, linked[name].values
            used = among.any(axis=tuple(i for i, a in enumerate(grid.axes) if a not in dims))
            dtype = _checked(values[used], parameter).dtype
            with np.errstate(invalid="ignore"):
                values = np.where(np.isfinite(values), values, 0) if dtype.kind == "i" else values
                linked[name] = Linked(dims, values.astype(dtype))
    return replace(grid, fixed=fixed, linked=linked)


def _checked(values: np.ndarray, parameter: Parameter) -> np.ndarray:
    if values.dtype.kind == "f":
        if not np.isfinite(values).all():
            raise InputError(
                "is NaN or infinite in some cells. Correct it, or skip them with where."
            )
        if parameter.kinds == {int} and np.any(values % 1):
            odd = values[values % 1 != 0][0]
            raise InputError(f"gives {odd}, but must be a whole number. Put it in round(...).")
    return checked(values, parameter)
