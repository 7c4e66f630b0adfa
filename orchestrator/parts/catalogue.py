"""All the parts, as they are listed for a user."""

import inspect
from collections.abc import Callable
from typing import Any

from orchestrator.parts.estimators import ESTIMATORS
from orchestrator.parts.inputs import INPUTS
from orchestrator.parts.kernels import KERNELS
from orchestrator.parts.noise import NOISE_LAWS
from orchestrator.parts.scores import SCORES
from orchestrator.parts.targets import TARGETS
from orchestrator.parts.tuning import TUNING
from orchestrator.programs.part_registry import Registry, Variables
from orchestrator.programs.signature import read_signature

REGISTRIES: dict[str, Registry[Any]] = {
    "inputs": INPUTS,
    "targets": TARGETS,
    "noise": NOISE_LAWS,
    "kernels": KERNELS,
    "estimators": ESTIMATORS,
    "tuning": TUNING,
    "scores": SCORES,
}


def call_text(name: str, factory: Callable[..., Any]) -> str:
    """Such as matern(nu=1.5, length_scale=1.0)."""
    arguments = []
    for key, each in read_signature(factory).parameters.items():
        if each.mark(Variables):
            arguments.append("FORMULA" if each.required else f"{key}=FORMULA")
        else:
            arguments.append(key if each.required else f"{key}={each.default!r}")
    return f"{name}({', '.join(arguments)})" if arguments else name


def meaning(factory: Callable[..., Any], whole: bool = False) -> str:
    """The docstring's first paragraph, or all of it that comes before its sections."""
    paragraphs = (inspect.getdoc(factory) or "").split("\n\n")
    prose = [text for text in paragraphs if "\n---" not in text and not text.startswith(">>>")]
    return "\n\n".join(prose if whole else prose[:1])
