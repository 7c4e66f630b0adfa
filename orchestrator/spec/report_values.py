"""The kinds of value that the entries of a report hold."""

import ast
from difflib import SequenceMatcher
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from orchestrator.formulas import GREEK, Formula
from orchestrator.spec.coding import encode


def _name(value: object) -> Any:
    return GREEK.get(value, value) if isinstance(value, str) else value


def _text(value: object) -> Any:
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


def listed(value: object) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _labels(value: object) -> Any:
    labels = [encode(v) if v is None or isinstance(v, list) else v for v in listed(value)]
    if not labels or not all(isinstance(label, str | int | float) for label in labels):
        raise ValueError("should be a label, or a list of labels.")
    return labels


def two_ends(value: object) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("should be the two ends of a range, such as [0.8 * d, 1.25 * d].")
    if all(type(end) in (int, float) for end in value) and value[0] > value[1]:
        raise ValueError("should have its smaller end first.")
    return value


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


def inequality_sides(text: str) -> tuple[str, str]:
    """The smaller and the larger side of `a <= b` or `b >= a`."""
    match Formula(text).tree:
        case ast.Compare(left, [ast.Lt() | ast.LtE()], [right]):
            return ast.unparse(left), ast.unparse(right)
        case ast.Compare(left, [ast.Gt() | ast.GtE()], [right]):
            return ast.unparse(right), ast.unparse(left)
    raise ValueError("should be one inequality, such as variance <= variance_bound.")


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
