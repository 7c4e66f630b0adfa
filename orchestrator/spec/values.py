"""One entry of the grid: a fixed value, a list or a range, typed and checked for its parameter."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.errors import EntryError, InputError, suggest
from orchestrator.programs.freezing import is_reference
from orchestrator.programs.interface import About
from orchestrator.programs.part_registry import Registry
from orchestrator.programs.signature import Parameter, kind_of
from orchestrator.spec.coding import encode
from orchestrator.spec.document import Scientific, Spelt, check_keys

MAX_LABELS = 10**7
_WORDS = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}
_ANSWERS = {"yes", "no", "on", "off"}
_SAMPLE_SIZE = About("the sample size", at_least=0)


@dataclass(frozen=True)
class Range:
    """Evenly spaced values. Its size is known before any of them is made."""

    start: Decimal
    stop: Decimal
    size: int
    step: Decimal | None
    log: bool
    whole: bool

    def __post_init__(self) -> None:
        if self.size > MAX_LABELS:
            raise InputError(f"has over {MAX_LABELS:,} values, the most for an axis. Use fewer.")

    def __len__(self) -> int:
        return self.size

    def values(self, parameter: Parameter) -> NDArray[Any]:
        if self.step is not None and self.whole:
            return np.asarray(int(self.start) + int(self.step) * np.arange(self.size))
        if self.step is not None:
            return np.array([float(self.start + i * self.step) for i in range(self.size)], float)
        ends = float(self.start), float(self.stop)
        spaced: list[Any]
        if self.log:
            spaced = np.geomspace(*ends, self.size).tolist()
        else:
            gap = (self.stop - self.start) / max(self.size - 1, 1)
            spaced = [round(self.start + i * gap, 20 - gap.adjusted()) for i in range(self.size)]
        values = np.array([float(f"{value:.12g}") for value in spaced])
        whole = self.whole and not parameter.is_array and np.all(values % 1 == 0)
        if parameter.kinds == {int} or (not parameter.kinds and (whole or parameter.name == "n")):
            return np.array(np.rint(values), np.int64)
        return values


def read_entry(raw: Any, parameter: Parameter) -> Any:
    """A list or a `Range` for an axis; a scalar, a tuple or None for a fixed value."""
    if isinstance(raw, dict) and "value" in raw:
        check_keys(raw, ["value"], "a fixed value")
        return tuple(raw["value"]) if isinstance(raw["value"], list) else raw["value"]
    if isinstance(raw, dict) and parameter.is_list and parameter.about:  # a built-in's candidates
        return tuple(_read_range(raw).values(parameter).tolist())
    if isinstance(raw, dict):
        return _read_range(raw)
    if parameter.is_list and raw is not None and not needs_coding(raw):
        return tuple(raw) if isinstance(raw, list) else (raw,)
    if raw == []:
        raise InputError("is an empty axis. Give it at least one value.")
    return raw


def _read_range(raw: dict[str, Any]) -> Range:
    check_keys(raw, ["from", "to", "step", "num", "log", "count"], "a range")
    log = raw.get("log", False)
    if not isinstance(log, bool):
        raise EntryError(("log",), "must be true or false.")
    for key, value in raw.items():
        if key != "log" and not (kind_of(value) in (int, float) and abs(value) < 2**62):
            raise EntryError((key,), _wrong_kind(value, {float}))
        if key in ("num", "count") and (value < 1 or value % 1):
            raise EntryError((key,), f"is {value}, but must be a whole number from 1 up.")
    given = {key: Decimal(repr(value)) for key, value in raw.items() if key != "log"}
    whole = all(isinstance(raw[key], int) for key in given.keys() - {"num", "count"})
    start, step = given.get("from", Decimal(0)), given.get("step", Decimal(1))
    stop = given.get("to", start)
    if given.keys() == {"from", "to", "num"}:
        if log and min(start, stop) <= 0:
            raise InputError("is a log range, so both its ends must be above 0.")
        return Range(start, stop, int(given["num"]), None, log, whole)
    if "count" in given and given.keys() <= {"count", "from", "step"} and not log:
        size = int(given["count"])
    elif given.keys() - {"step"} == {"from", "to"} and not log and (whole or "step" in given):
        size = math.floor((stop - start) / step) + 1 if step else 0
    else:
        raise InputError(
            "is not a whole range. Write {from, to, step}, {from, to, num}, "
            "{from, to, num, log: true} or {count}."
        )
    if size < 1:
        raise InputError(f"is an empty axis: steps of {step} never go from {start} to {stop}.")
    return Range(start, stop, size, step, False, whole)


def needs_coding(entry: object) -> bool:
    return isinstance(entry, list) and any(item is None or isinstance(item, list) for item in entry)


def axis_labels(entry: list[Any] | Range, parameter: Parameter) -> NDArray[Any]:
    if isinstance(entry, list) and needs_coding(entry):
        return _coded_labels(entry, parameter)
    return _plain_labels(entry, parameter)


def _coded_labels(items: list[Any], parameter: Parameter) -> NDArray[Any]:
    if None in items and not _may_be_unset(parameter):
        raise InputError(
            'has null, but cannot be unset. Write "null" if it is text, or give the parameter '
            "the default None."
        )
    takes_one = parameter.kinds and not (parameter.is_list or parameter.is_array)
    if takes_one and list in map(type, items):
        raise InputError("has a list as a label, but takes one value. Remove the inner brackets.")
    if parameter.is_list:
        items = [item if item is None or isinstance(item, list) else [item] for item in items]
    single = [item for item in items if item is not None and not isinstance(item, list)]
    typed = iter(_plain_labels(single, parameter).tolist() if single else [])

    def value_of(item: object) -> object:
        if isinstance(item, list):
            return fixed_value(tuple(item), parameter)
        return None if item is None else next(typed)

    first: dict[object, object] = {}  # equal values get one label, so that a repeat is seen
    return np.array([encode(first.setdefault(value, value)) for value in map(value_of, items)])


def _may_be_unset(parameter: Parameter) -> bool:
    return parameter.default is None or type(None) in parameter.marks


def _plain_labels(entry: list[Any] | Range, parameter: Parameter) -> NDArray[Any]:
    values = entry.values(parameter) if isinstance(entry, Range) else _array(entry, parameter)
    return checked(values, parameter)


def fixed_value(entry: Any, parameter: Parameter) -> Any:
    if entry is None and not _may_be_unset(parameter):
        raise InputError("has no value. Give it one, or remove the line.")
    if entry is None or entry == ():
        return entry
    items = list(entry) if isinstance(entry, tuple) else [entry]
    if parameter.is_list and parameter.kinds == {str, float} and str in map(kind_of, items):
        items = [str(item) if kind_of(item) in (int, float) else item for item in items]
    values = _plain_labels(items, parameter).tolist()
    return tuple(values) if isinstance(entry, tuple) else values[0]


def refuse_duplicates(labels: NDArray[Any]) -> None:
    ordered = np.sort(labels)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if repeated.size:
        raise InputError(f"has {repeated[0]} twice. An axis lists each value once.")


def _array(items: list[Any], parameter: Parameter) -> NDArray[Any]:
    if parameter.mark(Registry):  # a number is a formula too
        items = [str(item) if kind_of(item) in (int, float) else item for item in items]
    items = _as_meant(items, parameter)
    for index, item in enumerate(items):
        kind = kind_of(item)
        if kind is None:
            raise EntryError(
                (index,) if len(items) > 1 else (),
                "must be a number, text, true or false. To fix a list, write {value: [a, b]}.",
            )
        if kind is int and abs(item) >= 2**63:
            raise InputError("has a whole number of more than 63 bits. Use a smaller one.")
        if kind is str and (parameter.kinds or {float}).isdisjoint({str}) and _looks_numeric(item):
            raise InputError(_wrong_kind(item, parameter.kinds or {float}))
    kinds = {kind_of(item) for item in items}
    if len(kinds) > 1 and kinds != {int, float}:
        odd = next(item for item in items if kind_of(item) in (str, bool))
        other = next(item for item in items if kind_of(item) is not kind_of(odd))
        raise InputError(f"mixes {odd!r} with {other!r}. An axis has values of one type.")
    if not parameter.kinds and {str(item).lower() for item in items} <= _ANSWERS:
        raise InputError(f"has {items[0]}, which is text. Write true or false, or annotate it str.")
    if parameter.is_array and parameter.name != "n" and Scientific in map(type, items):
        return np.array(items, np.float64)  # an array of ints would truncate what is stored in it
    return np.array([str(item) for item in items] if kinds == {str} else items)


def _as_meant(items: list[Any], parameter: Parameter) -> list[Any]:
    """Labels such as 007 as text or as numbers, where anything says which they are."""
    spelt = next((item for item in items if isinstance(item, Spelt)), None)
    if spelt is None:
        return items
    kinds = parameter.kinds or {kind_of(parameter.default)} - {None}
    if kinds == {str} or (str in (kinds or {str}) and str in map(kind_of, items)):
        return [item.text if isinstance(item, Spelt) else item for item in items]
    if str in kinds or not (kinds or parameter.name in ("n", "seed")):
        raise InputError(
            f"has {spelt.text}, which may be text or the number {int(spelt)}. "
            f'Write "{spelt.text}" or {int(spelt)}, or annotate the parameter as str or int.'
        )
    return items


def checked(values: NDArray[Any], parameter: Parameter) -> NDArray[Any]:
    """The values in the parameter's type, if all are within its range and choices."""
    values = _typed(values, parameter)
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise InputError("is NaN, which can label no cell. Give a number.")
    if kind_of(values[0]) in map(kind_of, parameter.choices) or parameter.takes_plug_in:
        for value in np.unique(values).tolist():
            _check_choice(value, parameter)
    about = parameter.about or (_SAMPLE_SIZE if parameter.name == "n" else None)
    if about is not None and values.dtype.kind in "if" and (problem := about.outside(values)):
        raise InputError(problem)
    return values


def _typed(values: NDArray[Any], parameter: Parameter) -> NDArray[Any]:
    kind, kinds = kind_of(values[0]), parameter.kinds
    if not kinds or kind in kinds:
        return values + 0.0 if kind is float else values  # -0.0 labels the same cell as 0.0
    if kind is int and float in kinds:
        return values.astype(np.float64)
    if kind is float and int in kinds:
        whole = (np.abs(values) < 2**63) & (np.rint(values) == values)
        if whole.all():
            return values.astype(np.int64)
        values = values[~whole]
    raise InputError(_wrong_kind(values[0].item(), kinds))


def _looks_numeric(text: str) -> bool:
    """Such as 0,5 or 1 000 or 10^3, which YAML reads as text."""
    return re.fullmatch(r"[-+−–]?\d+([,\s'’^][-+]?[\d.]+|\*\*-?\d+)+|[−–][\d.]+", text) is not None


def _wrong_kind(value: object, kinds: frozenset[type] | set[type]) -> str:
    wanted = " or ".join(word for kind, word in _WORDS.items() if kind in kinds)
    if isinstance(value, str) and _looks_numeric(value):
        hint = "Write numbers as 0.5 (a point, not a comma), -2, 1000 or 1e3, and lists as [1, 2]."
    elif str not in kinds and re.fullmatch(r"\d+ *(\.\.+|-|:|to) *\d+|range\(.*", str(value)):
        hint = "Write a range as {from: 1, to: 10} or {count: 10}."
    elif str not in kinds and re.search(r"[a-z].*[*/(]|[*/].*[a-z]", str(value)):
        hint = "A formula goes under `derive`, as in derive: {lam: 1 / n}."
    else:
        hint = "Put it in quotes." if str in kinds else "Correct it."
    return f"has {value!r}, but must be {wanted}. {hint}"


def _check_choice(value: Any, parameter: Parameter) -> None:
    if registry := parameter.mark(Registry):
        registry.read(value)
        return
    if value in parameter.choices or (parameter.takes_plug_in and is_reference(str(value))):
        return
    hint = suggest(str(value), map(str, parameter.choices))
    own = " Your own is written file.py:function." if parameter.takes_plug_in else ""
    raise InputError(f"has {value!r}, which is not one of its choices. {hint}{own}")
