"""Lists and null as labels. An axis that has one is *coded*: all its labels are stored as text.

Each is its value's JSON, except that text stays as it is unless it would read as JSON.
"""

import json
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def encode(value: object) -> str:
    if isinstance(value, str) and decode(value) == value:
        return value
    return json.dumps(value, ensure_ascii=False)


def decode(label: str) -> Any:
    try:
        value = json.loads(label)
    except (ValueError, RecursionError):
        return label
    return tuple(value) if isinstance(value, list) else value


def decoded(labels: NDArray[Any]) -> NDArray[Any]:
    """The values that an experiment is given, as objects."""
    return np.fromiter(map(decode, labels.ravel().tolist()), object).reshape(labels.shape)


def operands(labels: NDArray[Any]) -> NDArray[Any]:
    """What a formula reads: numbers, with NaN for null, or else the labels themselves."""
    values = decoded(labels)
    if all(value is None or isinstance(value, int | float) for value in values.flat):
        return values.astype(np.float64)
    return labels


def spelt_as(stored: NDArray[Any], values: list[Any]) -> NDArray[Any]:
    """The values' labels. A value keeps the stored label that it equals: 1.0 stays "1"."""
    known = {decode(label): label for label in stored.ravel().tolist()}
    numbers = [value for value in known if isinstance(value, int | float)]

    def label(value: object) -> str:
        if isinstance(value, float) and value not in known:
            value = next((x for x in numbers if math.isclose(x, value, rel_tol=1e-14)), value)
        return str(known.get(value) or encode(value))

    return np.array([*map(label, values)])
