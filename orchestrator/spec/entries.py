"""What the entries of a report share: their kinds of value, and their common keys."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from orchestrator.errors import EntryError, suggest
from orchestrator.formulas import GREEK, Formula
from orchestrator.spec.coding import encode


def _name(value: object) -> Any:
    return GREEK.get(value, value) if isinstance(value, str) else value


def _text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


def _formula(value: object) -> str:
    if not isinstance(text := _text(value), str):
        raise ValueError("should be a name, a number or a formula, such as 2 * n.")
    return str(_name(Formula(text).text.strip()))


def _tuned(value: object) -> Any:
    """Several axes become one name, (lam, scale), which is also how they are printed."""
    if not isinstance(value, list | tuple):
        return _name(value)
    if not value or not all(isinstance(name, str) and name.isidentifier() for name in value):
        raise ValueError("should be an axis, or a list of axes such as [lam, length_scale].")
    names = list(dict.fromkeys(map(_name, value)))
    return names[0] if len(names) == 1 else f"({', '.join(names)})"


def listed(value: object) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _labels(value: object) -> list[object]:
    labels = [encode(v) if v is None or isinstance(v, list) else v for v in listed(value)]
    if not labels or not all(isinstance(label, str | int | float) for label in labels):
        raise ValueError("should be a label, or a list of labels.")
    return labels


def one_or_more(schema: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [schema, {"type": "array", "items": schema}]}


# What may be written, for editors: the validators take more than the types that they return.
WORDS = {"type": ["string", "number"]}
LABEL = {"type": ["string", "number", "boolean", "null", "array"]}

Name = Annotated[str, BeforeValidator(_name)]
Tuned = Annotated[str, BeforeValidator(_tuned), WithJsonSchema(one_or_more({"type": "string"}))]
Text = Annotated[str, BeforeValidator(_text), Field(max_length=2000), WithJsonSchema(WORDS)]
Expression = Annotated[str, BeforeValidator(_formula), WithJsonSchema(WORDS)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Labels = Annotated[tuple[Any, ...], BeforeValidator(_labels), WithJsonSchema(LABEL)]
Key = Annotated[Name, BeforeValidator(_text)]


def is_misspelt(label: object, labels: list[Any]) -> bool:
    """A label that is merely absent is no mistake, since `--set` may have left it out."""
    if label in labels or not labels:
        return False
    if isinstance(label, str) != isinstance(labels[0], str):
        return True
    word = str(label).lower()
    return word.replace("_", "").isalpha() and any(
        sorted(word) == sorted(other.lower()) or SequenceMatcher(None, word, other).ratio() >= 0.85
        for other in map(str, labels)
    )


class Keys(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                hint = suggest(str(key), cls.model_fields)
                raise EntryError((key,), f"is not a known key. {hint}")
        return given


class Entry(Keys):
    """What expectations, comparisons, figures and tables share."""

    name: Text | None = None
    """A heading, and the stem of the entry's files."""
    select: dict[Name, Labels] = {}
    """The labels to keep, in this order: {alpha: 2, estimator: [satl, otl]}."""
    where: Expression | None = None
    """Keeps the cells at which this formula of the parameters holds."""
    best: Tuned | None = None
    """An axis to tune, or several to tune together: the label with the lowest mean is used."""

    of_parameters: ClassVar[tuple[str, ...]] = ()
    of_outputs: ClassVar[tuple[str, ...]] = ()

    @property
    def conditions(self) -> str:
        """`select` and `where` in words."""
        chosen = [f"{name} = {' or '.join(map(str, ls))}" for name, ls in self.select.items()]
        return " and ".join(filter(None, [*chosen, self.where]))

    @property
    def tuned(self) -> tuple[str, ...]:
        """The names in `best`."""
        if self.best and (several := re.fullmatch(r"\((\w+(, \w+)+)\)", self.best)):
            return tuple(several[1].split(", "))
        return (self.best,) if self.best else ()

    @property
    def names_measured(self) -> set[str]:
        """The names that stand where an output may."""
        return {name for _, formula in self.formulas(self.of_outputs) for name in formula.names}

    def refuse_tuned(self, keys: Sequence[str]) -> None:
        for key, formula in self.formulas(keys):
            for name in formula.names & {*self.tuned}:
                raise EntryError((key,), f"depends on {name}, which `best` tunes away.")

    def formulas(self, keys: Sequence[str]) -> Iterator[tuple[str, Formula]]:
        for key in keys:
            for text in self.tuned if key == "best" else listed(getattr(self, key)):
                if text is not None:
                    yield key, Formula(text)
