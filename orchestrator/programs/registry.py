"""The built-in experiments. Each is the function of that name in its module."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

BUILT_INS = {
    "covariate_shift": "orchestrator.experiments.shift.covariate_shift",
    "linearization": "orchestrator.experiments.shift.linearization",
    "sobolev_rate": "orchestrator.experiments.sobolev",
    "transfer": "orchestrator.experiments.sobolev",
    "table": "orchestrator.experiments.tables.table",
    "regression": "orchestrator.experiments.regression.regression",
}


def built_in(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(import_module(BUILT_INS[name]), name)
    return function
