"""The messages that the driver sends to a worker, and the outcomes that come back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.programs.program import Program
from orchestrator.programs.watching import Sighting

START_TRIES = 20
"""How many crashes in a row, outside any call, end a run."""


@dataclass(frozen=True)
class Job:
    """What all the batches of a run share. Each worker is sent it once."""

    token: str
    program: Program
    code: dict[str, str]
    fixed: dict[str, Any]
    parameters: frozenset[str]
    time_limit: float | None = None
    blas_threads: int = 1
    replicates: str | None = None
    source: dict[str, int] = field(default_factory=dict)  # see Program.own_source
    scheduler: tuple[str, Any] | None = None  # address and security, for cells that are spread


@dataclass(frozen=True)
class Batch:
    """Calls of the experiment. Call i computes the cells from `edges[i]` up to `edges[i + 1]`."""

    columns: dict[str, NDArray[Any]]
    edges: NDArray[np.intp]
    budget: float = np.inf  # seconds after which no further call is begun
    fresh: bool = False  # run in a new process, which no earlier cell can have spoilt
    cells: NDArray[np.intp] | None = None  # their places in the grid, to say which is running


@dataclass(frozen=True)
class Finished:
    """The results of a batch's first calls, a value for each of their cells."""

    calls: int
    seconds: NDArray[np.float64]
    outputs: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)
    warnings: dict[int, str] = field(default_factory=dict)
    seen: list[Sighting] = field(default_factory=list)


@dataclass(frozen=True)
class Crashed:
    """The process died in this call (or outside any, if None). Its batch has no results."""

    call: int | None
    cause: str
    tries: int  # how many such crashes it takes to mark the cell as failed
    seconds: float = np.nan


@dataclass(frozen=True)
class Unloadable:
    """The experiment cannot even be loaded on this worker."""

    cause: str


class Usage(NamedTuple):
    """What a process for cells is doing. `cpu` is in percent of a core, and `memory` in bytes."""

    cells: tuple[int, ...]  # the running call's first and last, or none between calls
    seconds: float
    cpu: float
    memory: int


Outcome = Finished | Crashed | Unloadable
