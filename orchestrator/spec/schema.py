"""A JSON Schema of studies, for editors. It checks keys and types; `read_study` checks the rest."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from orchestrator.programs.part_registry import Registry
from orchestrator.programs.registry import BUILT_INS, built_in
from orchestrator.programs.signature import Parameter, read_signature
from orchestrator.spec.entries import WORDS, listed, one_or_more
from orchestrator.spec.reading import StudyKeys
from orchestrator.spec.reports import ReportSpec

Schema = dict[str, Any]

# Editors read YAML 1.2, in which 10_000 is text.
_NUMBER = {"type": ["number", "string"], "pattern": r"^[-+]?\d[\d_.]*$"}
_RANGE = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "from": _NUMBER | {"description": "The first value."},
        "to": _NUMBER | {"description": "The last, if a step lands on it."},
        "step": _NUMBER | {"description": "The gap between values."},
        "num": _NUMBER | {"description": "The number of values, ends included."},
        "log": {"type": "boolean", "description": "With `num`, spaces them geometrically."},
        "count": _NUMBER | {"description": "This many whole numbers, from 0 or `from`."},
        "value": {"description": "Fixes the parameter to this, even if it is a list."},
    },
}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def study_schema() -> Schema:
    study, reports = (
        model.model_json_schema(schema_generator=_Untitled) for model in (StudyKeys, ReportSpec)
    )
    keys = study["properties"] | reports["properties"]
    keys["experiment"]["examples"] = list(BUILT_INS)
    keys["grid"]["additionalProperties"] = _entry({"type": ["string", "number", "boolean"]})
    keys["derive"]["additionalProperties"] = WORDS
    keys["zip"]["items"] = one_or_more({"type": "string"})
    keys["name"] = WORDS | {"description": keys["name"]["description"]}
    for name, key in keys.items():
        if "type" in key and name != "experiment":  # an empty key is an absent one
            key["type"] = [*listed(key["type"]), "null"]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A krr-orchestrator study",
        "type": "object",
        "required": ["experiment"],
        "additionalProperties": False,
        "properties": keys,
        "allOf": [_for_experiment(name) for name in BUILT_INS],
        "$defs": reports["$defs"] | {"Range": _RANGE},
    }


def _for_experiment(name: str) -> Schema:
    """Other names in the grid are allowed, since an axis may only feed a formula."""
    parameters = read_signature(built_in(name)).parameters
    grid = {"properties": {key: _parameter(each) for key, each in parameters.items()}}
    return {
        "if": {"properties": {"experiment": {"const": name}}, "required": ["experiment"]},
        "then": {"properties": {"grid": grid}},
    }


def _parameter(parameter: Parameter) -> Schema:
    one: Schema = {"type": ["string", "number", "boolean"]}
    if registry := parameter.mark(Registry):
        one = WORDS | {"examples": list(registry.entries)}
        if not registry.formula:  # a name, a call, or file.py:function
            one |= {"type": "string", "pattern": rf"^\s*({'|'.join(registry.entries)})\s*($|\()|:"}
    elif parameter.choices and parameter.kinds == {str} and not parameter.takes_plug_in:
        one = {"enum": list(parameter.choices)}
    elif parameter.choices:
        one = one | {"examples": list(parameter.choices)}
    elif parameter.kinds <= {int, float}:
        one = _NUMBER
    schema = _entry(one)
    if parameter.about:
        schema["description"] = parameter.about.meaning
    if not parameter.required:
        schema["default"] = parameter.default
    return schema


def _entry(one: Schema) -> Schema:
    """A fixed value, an axis of values or of lists, or a range."""
    labels = [one, {"type": "null"}, {"type": "array", "items": one}]
    axis = {"type": "array", "items": {"anyOf": labels}}
    return {"anyOf": [one, {"type": "null"}, axis, {"$ref": "#/$defs/Range"}]}
