"""Calling an experiment, and checking what it returns."""

import sys
import time
import warnings
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.engine.worker.messages import Batch, Finished, Job
from orchestrator.engine.worker.outputs import agree, call_output, cell_output, output_name_problem
from orchestrator.errors import OutputError
from orchestrator.programs import randomness
from orchestrator.programs.arrays import ArrayOutput
from orchestrator.programs.environment import credentials, without_values
from orchestrator.programs.importing import MAX_ERROR_LENGTH, describe_error
from orchestrator.programs.program import EXPERIMENT
from orchestrator.programs.signature import CLIENT
from orchestrator.programs.watching import Watcher

MAX_OUTPUTS = 500
_MAX_WARNINGS = 10  # of one cell
_MANY_CALLS = 100  # in one batch, and so quick that seeding them would slow the run


def experiment_traceback(error: BaseException) -> TracebackType | None:
    """The part of a traceback that lies within an experiment, if any does."""
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_code is not Evaluator.call.__code__:
        frames = frames.tb_next
    return frames and (frames.tb_next or frames)


class Evaluator:
    def __init__(self, job: Job, client: Any = None) -> None:
        self.job, self.program = job, job.program
        self.vectorized = job.program.signature.vectorized
        self.shared = job.fixed | ({CLIENT: client} if job.program.signature.takes_client else {})
        has_lists = tuple in map(type, job.fixed.values())
        self._needs_resolving = job.program.attachments or job.program.parts or has_lists
        self._valid_names: set[str] = set()
        self._constants: set[str] = set()
        self._packages = {unit: each.package for unit, each in job.program.frozen.items()}
        self._seeding, self._draws = bool(self._packages), False
        self._state: list[Any] = []  # of the random generators, before the code could draw
        self._printed: set[str] = set()
        self._private = job.program.environment | credentials()

    def call(self, columns: Mapping[str, list[Any]], start: int, stop: int) -> dict[str, Any]:
        """The outputs of these cells, which differ at most in the vectorised parameters."""
        cell = self.shared | {name: column[start] for name, column in columns.items()}
        if self._seeding:
            self._seed(cell)
        arguments = self.program.resolve(cell) if self._needs_resolving else cell
        if self.vectorized:
            arguments = arguments | {
                name: self._vector(name, columns[name][start:stop], cell)
                if name in columns
                else self._array(name, [arguments[name]] * (stop - start))
                for name in self.vectorized
                if name in arguments
            }
        outputs = self.program.function(**arguments)
        if not isinstance(outputs, Mapping):
            raise OutputError(
                f"the experiment returned {type(outputs).__name__}. "
                'Return a dict of numbers, such as {"risk": 0.1}.'
            )
        if not self._valid_names.issuperset(outputs):
            self._check_names(outputs)
        return {
            name: value if type(value) is float else self._output(name, value, columns, start, stop)
            for name, value in outputs.items()
        }

    def run(self, batch: Batch, on_start: Callable[[int], None]) -> Finished:
        """Run calls until the batch or its budget ends. `on_start` is called before each one.

        Many quick calls go unseeded, and are run again if it turns out that they draw.
        """
        unsure = bool(self._packages) and not self._draws
        hurried = unsure and len(batch.edges) > _MANY_CALLS
        self._seeding = bool(self._packages) and not hurried
        self._state = (
            randomness.state_now() if hurried or (unsure and len(batch.edges) == 2) else []
        )
        show = warnings.showwarning
        try:
            outcome = self._run(batch, on_start)
        finally:
            warnings.showwarning = show
        self._draws |= bool(self._state) and self._state != randomness.state_now()
        return self.run(batch, on_start) if hurried and self._draws else outcome

    def _seed(self, cell: dict[str, Any]) -> None:
        """By the cell's arguments. A result must not depend on the others in a vectorised call."""
        left_out = {CLIENT, *self.vectorized} - {self.job.replicates}
        named = sorted((name, value) for name, value in cell.items() if name not in left_out)
        units = [EXPERIMENT, *(value for _, value in named)]
        randomness.seed_for(repr(named), filter(None, map(self._packages.get, units)))
        self._state = self._state and randomness.state_now()

    def _run(self, batch: Batch, on_start: Callable[[int], None]) -> Finished:
        columns = {name: column.tolist() for name, column in batch.columns.items()}
        if any(column.dtype == object for column in batch.columns.values()):  # lists or None
            self._needs_resolving = True
        edges = batch.edges.tolist()
        seconds = np.zeros(edges[-1])
        outputs: dict[str, Any] = {}
        errors: dict[int, str] = {}
        warned: dict[int, str] = {}
        heard: dict[str, None] = {}
        show = warnings.showwarning

        def hear(message: Any, category: type[Warning], file: str, line: int, *more: Any) -> None:
            words = " ".join(str(message).split())[:MAX_ERROR_LENGTH]
            heard[text := f"{category.__name__}: {words} ({Path(file).name}:{line})"] = None
            if text not in self._printed:
                self._printed.add(text)
                show(message, category, file, line, *more)

        warnings.showwarning = hear  # type: ignore[assignment]

        def attempt(call: int, start: int, stop: int) -> None:
            on_start(call)
            began = time.perf_counter()
            try:
                results = self.call(columns, start, stop)
                if stop - start > 1 and not isinstance(self.program.experiment, str):
                    self._check_constants(results, columns, (start, stop - 1))
            except BaseException as error:  # an experiment may even call sys.exit
                results, errors[start] = {}, self._stored(describe_error(error))
            if heard:
                text = self._stored("\n".join([*heard][:_MAX_WARNINGS]))
                warned.update(dict.fromkeys(range(start, stop), text))
                heard.clear()
                with warnings.catch_warnings():  # which makes Python forget what it has shown
                    pass
            cells = start if stop - start == 1 else slice(start, stop)
            seconds[cells] = (time.perf_counter() - began) / (stop - start)
            for name, value in results.items():
                if name not in outputs:
                    outputs[name] = np.full(edges[-1], np.nan)
                if type(value) is not float and _has_arrays(value):
                    outputs[name] = outputs[name].astype(object, copy=False)
                outputs[name][cells] = value

        deadline = time.perf_counter() + batch.budget
        calls = 0
        for start, stop in pairwise(edges):
            attempt(calls, start, stop)
            if stop - start > 1 and errors.pop(start, None):  # find the cells that are at fault
                for cell in range(start, stop):
                    warned.pop(cell, None)
                    attempt(calls, cell, cell + 1)
            calls += 1
            if time.perf_counter() > deadline:
                break
        sys.stdout.flush()
        end = edges[calls]
        outputs = {name: values[:end] for name, values in outputs.items()}
        return Finished(calls, seconds[:end], outputs, errors, warned)

    def _stored(self, message: str) -> str:
        read = Watcher.current.variables if Watcher.current else {}
        text = without_values(message, self._private | read)
        return text.encode(errors="replace").decode()

    def _output(
        self, name: str, value: object, columns: Mapping[str, list[Any]], start: int, stop: int
    ) -> Any:
        if not self.vectorized:
            return cell_output(name, value, self.job.parameters)
        call = {
            key: columns[key][start:stop]
            if key in columns
            else [self.shared.get(key)] * (stop - start)
            for key in self.vectorized
        }
        return call_output(name, value, call, self.job.parameters)

    def _vector(self, name: str, labels: list[Any], cell: dict[str, Any]) -> NDArray[Any]:
        """A vectorised parameter at a call's cells. Equal labels of a part share one object."""
        if name in self.program.parts:
            parts = {each: self.program.resolve(cell | {name: each})[name] for each in {*labels}}
            labels = [parts[label] for label in labels]
        return self._array(name, labels)

    def _array(self, name: str, values: list[Any]) -> NDArray[Any]:
        return np.fromiter(values, object) if name in self.program.parts else np.array(values)

    def _check_constants(
        self, results: dict[str, Any], columns: Mapping[str, list[Any]], cells: tuple[int, int]
    ) -> None:
        """Check, once for each output, that one value from a vectorised call is truly constant.

        It may instead be a mean over the call's cells, taken without `axis=`.
        """
        scalars = {name for name, value in results.items() if not np.ndim(value)} - self._constants
        for cell in cells if scalars else ():
            alone = self.call(columns, cell, cell + 1)
            for name in scalars:
                if not agree(alone.get(name, np.nan), results[name]):
                    raise OutputError(f"the output {name} depends on the other values in its call.")
        self._constants |= scalars

    def _check_names(self, outputs: Mapping[Any, Any]) -> None:
        for name in outputs:
            if problem := output_name_problem(name, self.job.parameters):
                raise OutputError(f"the output {name!r} {problem}")
        if len(self._valid_names.union(outputs)) > MAX_OUTPUTS:
            raise OutputError(f"there are over {MAX_OUTPUTS} outputs. Make an axis of them.")
        self._valid_names.update(outputs)


def _has_arrays(value: Any) -> bool:
    return isinstance(value, ArrayOutput) or value.dtype == object
