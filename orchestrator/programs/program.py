"""All that a cell's numbers depend on besides its parameters, in a form that can be shipped."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from orchestrator.programs.importing import FrozenFunction
from orchestrator.programs.interface import Traits
from orchestrator.programs.own_edits import NUMERICAL, own_edits, own_source
from orchestrator.programs.part_registry import BoundCall, Registry, Variables
from orchestrator.programs.registry import built_in
from orchestrator.programs.scratch import scratch
from orchestrator.programs.signature import CLIENT, Parameter, Signature, read_signature

EXPERIMENT = "experiment"
"""The unit of code that every cell uses. The others are plug-ins and input files."""


@dataclass(frozen=True)
class InputFile:
    name: str
    content: bytes = field(repr=False)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def load(self) -> Path:
        """A copy on this machine, at one path for one content."""
        path = scratch() / self.digest / self.name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.content)
        return path


@dataclass(frozen=True)
class Program:
    """An experiment, with the plug-ins and input files that a study's parameters name."""

    experiment: str | FrozenFunction
    attachments: Mapping[str, FrozenFunction | InputFile] = field(default_factory=dict)
    reads: frozenset[str] = frozenset()  # the parameters that the arguments of parts read
    opened: Mapping[str, str] = field(default_factory=dict)  # digests of files it opens in place

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.experiment, self.attachments, self.reads)  # without the caches

    @cached_property
    def function(self) -> Callable[..., Any]:
        experiment = self.experiment
        return built_in(experiment) if isinstance(experiment, str) else experiment.load()

    @cached_property
    def signature(self) -> Signature:
        return read_signature(self.function)

    @property
    def traits(self) -> Traits:
        return getattr(self.function, "traits", Traits())

    @property
    def code(self) -> dict[str, str]:
        """The digest of each unit of code. Two cells may mix only where these agree."""
        if isinstance(self.experiment, str):
            identity = f"{self.experiment} revision {self.traits.revision}"
        else:
            identity = self.experiment.digest
        return {EXPERIMENT: identity} | {key: unit.digest for key, unit in self.attachments.items()}

    def correction(self, runs: Iterable[Mapping[str, Any]]) -> str:
        """What was wrong, if any of these runs had an earlier revision of a built-in."""
        current = self.code[EXPERIMENT]
        if not self.traits.wrong or all(run["code"][EXPERIMENT] == current for run in runs):
            return ""
        return f"Before revision {self.traits.revision}, these were wrong: {self.traits.wrong}."

    @cached_property
    def context(self) -> dict[str, dict[str, str]]:
        """For each unit of code, the digest of each other thing that its numbers depend on.

        These are kept apart from `code`, so that a cube that never recorded one still extends.
        """
        frozen = self.frozen
        context = {unit: dict(each.context) for unit, each in frozen.items()}
        context.setdefault(EXPERIMENT, {})
        context[EXPERIMENT] |= {f"the file {name}": each for name, each in self.opened.items()}
        if EXPERIMENT not in frozen or any(each.imports_ours for each in frozen.values()):
            context[EXPERIMENT] |= own_edits()
        return context

    @property
    def environment(self) -> dict[str, str]:
        """The driver's values of the environment variables that the code reads."""
        return {k: v for each in self.frozen.values() for k, v in each.environment.items()}

    @cached_property
    def own_source(self) -> dict[str, int]:
        """This package's numerical code as the driver first found it."""
        return own_source(NUMERICAL)

    @property
    def source_paths(self) -> set[str]:
        return {source.path for each in self.frozen.values() for source in each.sources.values()}

    @property
    def frozen(self) -> dict[str, FrozenFunction]:
        units = {EXPERIMENT: self.experiment, **self.attachments}
        return {unit: each for unit, each in units.items() if isinstance(each, FrozenFunction)}

    @cached_property
    def attaching(self) -> list[str]:
        """The parameters whose values may name a plug-in or a file."""
        return [p.name for p in self.signature.parameters.values() if p.takes_plug_in or p.is_file]

    @cached_property
    def parts(self) -> dict[str, Registry[Any]]:
        """The parameters that name a part, with the registry of each."""
        marks = {name: p.mark(Registry) for name, p in self.signature.parameters.items()}
        return {name: registry for name, registry in marks.items() if registry is not None}

    def open_in(self, name: str) -> list[str]:
        """The names in this parameter's part to which the experiment itself gives values."""
        variables = self.signature.parameters[name].mark(Variables)
        return [variables.pattern] if variables else []

    def resolve(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Parameters as the function takes them: parts bound, plug-ins loaded, files as paths."""
        arguments = {}
        for name, value in values.items():
            if name in self.parts and value is not None:
                registry = self.parts[name]
                is_list = registry.names_outputs and isinstance(value, tuple)
                texts = value if is_list else (value,)
                cell = {**values, **dict.fromkeys(self.open_in(name), 1)}
                bound = tuple(self._bound(registry, text, cell) for text in texts)
                arguments[name] = bound if registry.names_outputs else bound[0]
            elif self.signature.takes(name) or name == CLIENT:
                arguments[name] = self._argument(name, value)
        return arguments

    def _bound(self, registry: Registry[Any], text: str, cell: Mapping[str, Any]) -> BoundCall:
        return registry.bind(text, cell, self._load(text) if text in self.attachments else None)

    def _argument(self, name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            container = self.signature.parameters.get(name, Parameter(name)).container
            return container([self._argument(name, item) for item in value])
        return self._load(value) if name in self.attaching and value in self.attachments else value

    @cached_property
    def _load(self) -> Callable[[str], Any]:
        return cache(lambda key: self.attachments[key].load())
