"""Running one stored cell again, in this process."""

import faulthandler
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from orchestrator.cube.labels import joined
from orchestrator.cube.layout import Status, has_result
from orchestrator.cube.store import Store
from orchestrator.engine.planning import identity
from orchestrator.engine.planning.calls import job_for
from orchestrator.engine.worker.evaluation import Evaluator
from orchestrator.errors import InputError, suggest
from orchestrator.formulas import GREEK
from orchestrator.locations import Location, stand_in
from orchestrator.programs.arrays import ArrayOutput, index_dimension
from orchestrator.programs.interface import TOL
from orchestrator.programs.randomness import keeping_state
from orchestrator.spec.document import parse_document
from orchestrator.spec.grid import Grid, describe
from orchestrator.spec.reading import read_cell
from orchestrator.spec.study import Study

_GRACE_SECONDS = 3

# These are made of rounding errors, which depend on the other cells of a call.
_ESTIMATES = ("solver_error", "numerical_error", "theory_error")


@dataclass(frozen=True)
class Replay:
    """A cell's outputs now, beside what its cube holds.

    Attributes
    ----------
    cell : dict
        Its parameters.
    status : str
        The stored cell's, such as "done" or "failed".
    stored, outputs : dict
        Each output in the cube, and now: a float, or a DataArray for an array output.
    differing : list of str
        The outputs that differ.
    changed_code : list of str
        What has been edited since the cell ran.
    caveats : list of str
        Warnings that the cube is damaged, or that the stored result is outdated.
    """

    cell: dict[str, Any]
    status: str
    stored: dict[str, Any]
    outputs: dict[str, Any]
    differing: list[str]
    changed_code: list[str]
    caveats: list[str] = field(default_factory=list)

    @property
    def matches(self) -> bool:
        """Whether the cube holds a result, and it is the same."""
        return self.status in ("done", "outdated") and not self.differing

    def __str__(self) -> str:
        names = list(dict.fromkeys([*self.outputs, *self.stored]))
        width = max(map(len, ["output", *names]))
        lines = [f"{'output':{width}}  {'stored':>22}  {'now':>22}"]
        for name in names:
            old, new = self.stored.get(name, np.nan), self.outputs.get(name, np.nan)
            flag = "  differs" if name in self.differing else ""
            lines.append(f"{name:{width}}  {_shown(old):>22}  {_shown(new):>22}{flag}")
        lines += [f"{unit} has changed since this cell ran." for unit in self.changed_code]
        lines += self.caveats
        if self.status in ("done", "outdated"):
            lines.append(f"It {'matches' if self.matches else 'differs from'} the cube.")
        else:
            lines.append(f"The stored cell is {self.status}: nothing to compare with.")
        return "\n".join(lines)


def rerun(cube: Location, labels: Mapping[str, Any], may_exit: bool = False) -> Replay:
    """Whatever the experiment raises is passed on, for a debugger to catch.

    If it `may_exit`, compiled code that outlasts the time limit ends the process.
    """
    store = Store(cube.absolute())
    grid = store.grid
    cell = _locate(grid, labels)
    cells, status = np.array([cell]), Status(store.health.status.item(cell))
    ran = status not in (Status.PENDING, Status.SKIPPED)
    run = store.take(["cell_run"], cells)["cell_run"].reshape(()) if ran else np.array(0)
    record = store.runs[int(run) - 1] if store.runs else {}
    with _study_of(store, grid.cell(cell), record.get("working_directory")) as study:
        evaluator, limit = Evaluator(job_for(study)), store.attrs["spec"].get("time_limit")
        try:
            with threadpool_limits(1), keeping_state(), _limited(limit, may_exit):
                results = evaluator.call({}, 0, 1)
        except SystemExit as exit:  # which would end the caller too, without a word
            error = RuntimeError(f"the cell called sys.exit({exit.code!r})")
            raise error.with_traceback(exit.__traceback__) from None
    outputs = {name: _as_returned(store, name, value) for name, value in results.items()}
    stored = {
        name: _labelled(row, {dim: store.dimensions[dim] for dim in store.trailing(name)})
        for name, [row] in store.take(store.outputs if has_result(status) else [], cells).items()
    }
    changed = identity.outdated(study, study.grid, store.runs, run)
    caveats = [store.damage] if store.damage else []
    if status == Status.OUTDATED:
        caveats.append("The stored result is outdated: --redo is replacing it.")
    return Replay(
        cell=grid.cell(cell),
        status=status.name.lower(),
        stored=stored,
        outputs=outputs,
        differing=_differing(study, stored, outputs) if has_result(status) else [],
        changed_code=[identity.unit_name(study, unit, store.runs) for unit in changed],
        caveats=caveats,
    )


def _as_returned(store: Store, name: str, value: float | ArrayOutput) -> Any:
    """An output now, with the labels that the cube would give it."""
    if not isinstance(value, ArrayOutput):
        is_vector = name in store.outputs and store.trailing(name) == (index_dimension(name),)
        return _labelled(np.array([value]), {index_dimension(name): [0]}) if is_vector else value
    labels = dict(value.labels)
    for dim in labels.keys() & store.dimensions.keys():
        with suppress(ValueError):  # labels of another type differ anyway
            grown, positions = joined(store.dimensions[dim], labels[dim])
            labels[dim] = grown[positions]
    return _labelled(value.values, labels)


def _labelled(values: Any, labels: dict[str, Any]) -> Any:
    """A number, or an array without its padding."""
    if not labels or np.isnan(values).all():
        return np.nan if labels else float(values)
    array = xr.DataArray(values, labels, list(labels))
    for dim in labels:
        array = array.dropna(dim, how="all").sortby(dim)
    return array


def _shown(value: Any) -> str:
    return f"{' × '.join(map(str, value.shape))} values" if np.ndim(value) else f"{value:.15g}"


def _differing(study: Study, stored: dict[str, Any], outputs: dict[str, Any]) -> list[str]:
    """A built-in must agree to its solver's tolerance, and the risk's parts beside their sum."""
    built_in = isinstance(study.program.experiment, str)
    tolerance = 100 * study.grid.fixed.get("tol", TOL) if built_in else 1e-9
    differing = []
    for name in dict.fromkeys([*outputs, *stored]):
        now, before = outputs.get(name, np.nan), stored.get(name, np.nan)
        if built_in and name in ("bias2", "variance", "risk_se"):  # one may be only rounding
            risk = np.nan_to_num(stored.get("risk", 0), posinf=0)
            now, before = now + tolerance * risk, before + tolerance * risk
        if not (built_in and name in _ESTIMATES) and not _agree(now, before, tolerance):
            differing.append(name)
    return differing


def _agree(now: Any, stored: Any, tolerance: float) -> bool:
    if not np.ndim(now) or not np.ndim(stored):
        return np.ndim(now) == np.ndim(stored) and np.allclose(now, stored, tolerance, 0, True)
    if set(now.dims) != set(stored.dims) or not now.coords.equals(stored.coords):
        return False
    # Small entries, such as the last eigenvalues, carry the rounding error of the largest.
    noise = 1e-12 * np.abs(stored.values).max(initial=0, where=np.isfinite(stored.values))
    return np.allclose(now.transpose(*stored.dims), stored, tolerance, noise, True)


@contextmanager
def _study_of(store: Store, values: dict[str, Any], ran_in: str | None) -> Iterator[Study]:
    """The cell as a study of its own, with the code as it is now, in the folder that it ran in."""
    cube, errors = stand_in(store.path).resolve(), []
    for folder in (cube / name for name in store.attrs["spec_directory"]):
        working = folder / (ran_in or Path.cwd())
        with chdir(working if working.is_dir() else Path.cwd()):
            try:
                study = read_cell(
                    store.attrs["spec"]["experiment"], values, folder, only_taken=True
                )
            except InputError as error:
                errors.append(error)
                continue
            yield study
            return
    raise errors[0]


@contextmanager
def _limited(seconds: float | None, may_exit: bool) -> Iterator[None]:
    """Raise within the cell at its time limit, so that the traceback shows where it was."""
    if seconds is None or threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: Any) -> None:
        if "bdb" not in getattr(sys.gettrace(), "__module__", ""):  # not while it is debugged
            raise TimeoutError(f"timed out: passed the time limit of {seconds:g} s")

    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds, 1)
    if may_exit:
        faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True, file=2)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
        if may_exit:
            faulthandler.cancel_dump_traceback_later()


def _locate(grid: Grid, given: Mapping[str, Any]) -> int:
    labels = {name if name in grid.names else GREEK.get(name, name): v for name, v in given.items()}
    for name in labels.keys() - set(grid.names):
        raise InputError(f"{name} is not a parameter of this cube. {suggest(name, grid.names)}")
    missing = [name for name, axis in grid.axes.items() if name not in labels and len(axis) > 1]
    if missing:
        example = describe({name: grid.axes[name][0].item() for name in missing})
        raise InputError(f"Name one cell: add {example}, say.")
    cell = 0
    for name, axis in grid.axes.items():
        values = grid.arguments[name].ravel().tolist()
        found = [i for i, value in enumerate(values) if _is_label(value, labels.get(name, value))]
        if name in grid.coded and isinstance(labels.get(name), str):  # as the cube spells it
            found = np.flatnonzero(axis == labels[name]).tolist() or found
        if not found:
            shown = ", ".join(map(str, sorted(axis.tolist())[:20])) + (", ..." * (len(values) > 20))
            raise InputError(f"The cube has no {name}={labels[name]}. It has {shown}.")
        cell = cell * len(values) + found[0]
    for name, value in grid.cell(cell).items():
        if name in labels and not _is_label(value, labels[name]):
            raise InputError(f"That cell has {name}={value}, not {labels[name]}. Leave it out.")
    return cell


def _is_label(stored: Any, given: Any) -> bool:
    """Text from the command line is read by the stored label's type, so "010" can be a label."""
    if isinstance(given, str) and (stored is None or isinstance(stored, tuple)):
        given = None if given == "None" else parse_document(given, given, lines=False).data
    if isinstance(stored, tuple):
        return bool(stored == tuple(np.atleast_1d(given).tolist()))
    if not isinstance(given, str) or isinstance(stored, str) or stored is None:
        return bool(stored == given)
    try:
        number = int(given) if given.isdecimal() else float(given)
    except ValueError:
        return given.lower() == str(stored).lower()
    return bool(stored == number)
