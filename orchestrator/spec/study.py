"""A validated study."""

import inspect
import re
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.errors import InputError
from orchestrator.formulas import Formula
from orchestrator.programs.importing import describe_error
from orchestrator.programs.interface import call_with_named
from orchestrator.programs.program import Program
from orchestrator.spec.expansion import MAX_CELLS, typed_derived, with_derived
from orchestrator.spec.grid import Grid, Mask
from orchestrator.spec.reports import ReportSpec
from orchestrator.spec.rounds import Rounds, most_replicates
from orchestrator.spec.sources import Written

LONG_AXIS = 1000


@dataclass(frozen=True)
class Study:
    name: str
    description: str
    directory: Path
    experiment: str
    program: Program
    grid: Grid
    zip: list[list[str]]
    derive: dict[str, Formula]
    where: Formula | None
    spread: Formula | None
    time_limit: float | None
    reports: ReportSpec
    written: Written
    rounds: Rounds | None = None
    reach: NDArray[np.int64] | int = 0  # under `rounds`, each point's last replicate
    unstored: dict[str, Formula] = field(default_factory=dict)  # derived by the report alone

    @property
    def slug(self) -> str:
        return slug(self.name)

    @property
    def arguments(self) -> list[str]:
        """The parameters that the experiment or its parts read. Others only feed formulas."""
        takes, reads = self.program.signature.takes, self.program.reads
        return [name for name in self.grid.names if takes(name) or name in reads]

    def derived_on(self, grid: Grid, among: Mask | None = None) -> Grid:
        """Another grid of the same parameters, with this study's derived values worked out on it.

        They must be valid `among` some cells: by default, those that `where` keeps.
        """
        grid = with_derived(grid, self.derive)
        among = grid.select(self.where) if among is None else among
        return typed_derived(grid, self.derive, self.program.signature, among)

    @property
    def cells(self) -> Mask:
        """Those that `where` keeps, less the added replicates that a point does not need."""
        cells = self.grid.select(self.where)
        if self.rounds is None:
            return cells
        return np.asarray(cells & (self.grid.values[self.rounds.over] <= self.reach))

    def storing_only(self, stored: Collection[str]) -> "Study":
        """The study for a cube that lacks some derived names, which only the report reads."""
        needed = {*stored, *self.arguments}
        needed |= {name for f in (self.where, self.spread) if f for name in f.names}
        for name, formula in reversed(self.derive.items()):
            needed |= formula.names if name in needed else set()
        late = {name: formula for name, formula in self.derive.items() if name not in needed}
        derive = {name: formula for name, formula in self.derive.items() if name in needed}
        grid = replace(
            self.grid,
            fixed={name: value for name, value in self.grid.fixed.items() if name not in late},
            linked={name: value for name, value in self.grid.linked.items() if name not in late},
        )
        return replace(self, grid=grid, derive=derive, unstored=self.unstored | late)

    def settling(self, most: bool | int | None) -> "Study":
        """The study with another `settle`. True keeps a number of its own."""
        if most is None or (most is True and self.reports.settle):
            return self
        try:
            number = most_replicates(most)
        except ValueError as error:
            raise InputError(f"--settle {error}") from None
        reports = self.reports.model_copy(update={"settle": number and int(number)})
        return replace(self, reports=reports)

    def with_rounds(self, rounds: Rounds, reach: NDArray[np.int64] | int) -> "Study":
        """The study with further replicates. `reach` is the last label of each point."""
        own = self.grid.axes[rounds.over]
        labels = np.append(own[own <= rounds.after], np.array(rounds.added, own.dtype))
        if self.grid.size // len(own) * len(labels) > MAX_CELLS:
            raise InputError(
                f"With {len(labels):,} replicates the grid would span over {MAX_CELLS:,} cells. "
                "Lower `settle` or `max_replicates`."
            )
        grid = replace(self.grid, axes=self.grid.axes | {rounds.over: labels})
        return replace(self, grid=self.derived_on(grid), rounds=rounds, reach=reach)

    @property
    def attrs(self) -> dict[str, Any]:
        """What a cube stores of it, beside the spec. Its `command` lacks only --out."""
        rounds = {"rounds": asdict(self.rounds)} if self.rounds else {}
        return {"command": self.written.command, **rounds}

    def check(self, hook: Callable[..., None], among: Mask) -> None:
        """Call the experiment's `check` on each set of arguments that it can tell apart."""
        seen, alike = set(), self.program.traits.alike
        for _, values in self.grid.distinct(self._read_by(hook), among):
            coarse = values.keys() & alike.keys() - self.program.reads
            key = repr([alike[k](v) if k in coarse else v for k, v in values.items()])
            if key not in seen:
                seen.add(key)
                call_with_named(hook, **self.program.resolve(values))

    def memory(self, grid: Grid, among: Mask) -> NDArray[np.float64]:
        """The experiment's estimate of each cell's bytes; 0 where it makes none."""
        hook = self.program.traits.memory
        if hook is None:
            return np.broadcast_to(0.0, grid.shape)
        estimates = np.zeros(grid.shape_of(self._read_by(hook)))
        try:
            for index, values in grid.distinct(self._read_by(hook), among):
                estimates[index] = call_with_named(hook, **self.program.resolve(values))
        except Exception as error:  # from a user's hook
            raise InputError(f"The experiment's `memory` fails: {describe_error(error)}") from error
        return np.broadcast_to(estimates, grid.shape)

    def _read_by(self, hook: Callable[..., Any]) -> list[str]:
        named = inspect.signature(hook).parameters
        takes_all = any(p.kind is p.VAR_KEYWORD for p in named.values())
        reads = self.program.reads if named.keys() & self.program.parts.keys() else ()
        return [name for name in self.arguments if takes_all or name in named or name in reads]

    def to_spec(self) -> dict[str, Any]:
        """The spec with its defaults resolved and its ranges spelt out, as a cube stores it."""
        grid: dict[str, Any] = {name: _listed(labels) for name, labels in self.grid.axes.items()}
        if rounds := self.rounds:
            labels = self.grid.axes[rounds.over]
            grid[rounds.over] = _listed(labels[labels <= rounds.after])
        grid |= {name: _listed(linked.values) for name, linked in self.grid.linked.items()}
        for name, value in self.grid.fixed.items():
            grid[name] = {"value": list(value)} if isinstance(value, tuple) else value
        return {
            "name": self.name,
            "description": self.description,
            "experiment": self.experiment,
            "grid": {name: value for name, value in grid.items() if name not in self.derive},
            "derive": {name: f.text for name, f in (self.derive | self.unstored).items()},
            "zip": self.zip,
            "where": self.where and self.where.text,
            "spread": self.spread and self.spread.text,
            "time_limit": self.time_limit,
            **self.reports.model_dump(mode="json", exclude_defaults=True),
        }


def slug(name: str) -> str:
    """A study's name, fit for a file or a Dask key."""
    return re.sub(r"[^\w.-]+", "_", name).strip("._-")[:100] or "study"


def _listed(labels: NDArray[Any]) -> Any:
    """A long run of whole numbers stays a range, which keeps the cube's metadata small."""
    if labels.size > LONG_AXIS and labels.ndim == 1 and labels.dtype.kind == "i":
        step = labels[1] - labels[0]
        if step and np.all(np.diff(labels) == step):
            return {"from": int(labels[0]), "to": int(labels[-1]), "step": int(step)}
    return labels.tolist() if labels.ndim == 1 else None
