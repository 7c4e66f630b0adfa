"""The steps that users call. This is the only place that joins the engine and the reporting.

Each imports what it needs when it is called, since Dask and matplotlib are slow to load.
"""

import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.errors import InputError, counted
from orchestrator.locations import Given, Location, Url, beside, local_path, locate, stand_in
from orchestrator.programs.interface import call_with_named
from orchestrator.spec.reading import read_cell, read_reports, read_study
from orchestrator.spec.sources import Overrides, Spec

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

    from orchestrator.engine.clusters.deployment import Deployment
    from orchestrator.engine.driver import Driver
    from orchestrator.engine.planning.plan import Resubmit
    from orchestrator.engine.rerun import Replay
    from orchestrator.reporting.document import Report
    from orchestrator.spec.study import Study

PathLike = str | os.PathLike[str]


def submit(
    spec: Spec,
    *,
    client: "Client | None" = None,
    out: PathLike | None = None,
    overrides: Overrides = (),
    workers: int | None = None,
    cluster: PathLike | None = None,
    retry_failed: bool = False,
    redo: str | None = None,
    accept_code_change: bool = False,
    reuse: PathLike | None = None,
    report: bool = True,
    settle: bool | int | None = None,
) -> "xr.Dataset":
    """Run a study's cells that are not yet done, write its report, and return its cube.

    Parameters
    ----------
    spec : path or dict
        The study: a YAML file, or the same keys in a dict.
    client : distributed.Client, optional
        Run on its workers. It is left running.
    out : path or URL, optional
        The cube. By default ``results/NAME.zarr``.
    overrides : dict or list of str
        Entries that replace the grid's: ``{"n": [100, 200]}``, or ``["n=[100,200]"]``.
    workers : int, optional
        The number of local workers, or of batch jobs. By default one worker for each core.
    cluster : path or str, optional
        A profile, its name in ``cluster/``, or a scheduler's address. By default this machine.
    retry_failed : bool
        Run the cells that failed again.
    redo : str, optional
        A formula of the parameters. The cells where it holds are computed again, and each keeps
        its stored result until the new one arrives.
    accept_code_change : bool
        Keep the cells that an older version of the code computed.
    reuse : path or URL, optional
        Another cube, from which to copy each cell whose parameters and code match.
    report : bool
        Whether to write the report, to ``NAME.report/`` beside the cube.
    settle : bool or int, optional
        Add replicates where a claim is undecided, until all are decided or a point has this many.
        True takes the study's own `settle`, or else 1,000. By default as the study says.

    Returns
    -------
    xarray.Dataset
        The cube, as from `open_cube`. A cell that failed raises nothing: its ``status`` is 2, and
        ``cell_error`` says why.

    Raises
    ------
    InputError
        If the study is wrong, or cannot be added to the stored cube. Nothing was changed.
    RunError
        If the cluster or the disk fails. Saved cells are kept.

    Examples
    --------
    >>> grid = {"n": [50, 100], "target": "sin(4 * x)", "seed": {"count": 3}}
    >>> study = {"name": "sine", "experiment": "regression", "grid": grid}
    >>> orchestrator.submit(study, report=False)["risk"].sizes
    Frozen({'n': 2, 'seed': 3})

    Submitting again computes only the new cells.

    >>> orchestrator.submit(study, overrides={"n": [200]}, report=False)["n"].values
    array([ 50, 100, 200])
    """
    from orchestrator.engine.clusters.choice import choose_deployment
    from orchestrator.engine.planning.plan import Resubmit
    from orchestrator.engine.progress import say

    study = read_study(spec, overrides).settling(settle)
    submission = Submission(
        study,
        cube_path(study, out),
        choose_deployment(cluster, workers, client),
        Resubmit(retry_failed, redo, accept_code_change, None if reuse is None else locate(reuse)),
    )
    if submission.run(report).report is not None:
        say(f"Report: {report_page(submission.cube)}")
    return _opened(submission.cube)


def report(
    cube: "xr.Dataset | Given",
    *,
    spec: Spec | None = None,
    style: PathLike | None = None,
    out: PathLike | None = None,
) -> "Report":
    """A cube's verdicts, tables and figures, which a notebook renders.

    Parameters
    ----------
    cube : xarray.Dataset, path or URL
        A cube, its export as FILE.nc, a selection from one, or several joined by `xarray.concat`.
    spec : path or dict, optional
        Expectations, comparisons, figures and tables, in place of the stored ones.
    style : path, optional
        A matplotlib style file, applied over ours.
    out : path, optional
        A folder for the page, the figures and the tables. Without it, nothing is written.

    Returns
    -------
    Report

    Examples
    --------
    >>> grid = {"n": [50, 200, 800], "kernel": "brownian", "seed": {"count": 10}}
    >>> study = {"name": "curve", "experiment": "regression", "grid": grid}
    >>> ds = orchestrator.submit(study, report=False)
    >>> claim = {"rate": "variance", "along": "n", "exponent": -1}
    >>> print(orchestrator.report(ds, spec={"expect": [claim]}).verdicts[0].verdict)
    supported
    """
    if isinstance(cube, str | os.PathLike | Url):
        cube = _exported(local_path(cube)) if str(cube).lower().endswith(".nc") else _opened(cube)
    result = _report(cube, spec, style)
    if out is not None:
        result.write(out)
    return result


def replay(cube: Given, /, **cell: Any) -> "Replay":
    """Run one cell of a cube in this process, with the code as it is now, and compare.

    Whatever the experiment raises is passed on, for a debugger to catch.

    Parameters
    ----------
    cube : path or URL
        The cube. It is not changed.
    **cell
        The cell's label on each axis.

    Returns
    -------
    Replay

    Examples
    --------
    >>> grid = {"n": [50, 200, 800], "kernel": "brownian", "seed": {"count": 10}}
    >>> study = {"name": "curve", "experiment": "regression", "grid": grid}
    >>> ds = orchestrator.submit(study, report=False)
    >>> orchestrator.replay("results/curve.zarr", n=50, seed=3).matches
    True
    """
    from orchestrator.engine.rerun import rerun

    return rerun(locate(cube), cell)


def draw(experiment: str, /, **parameters: Any) -> Any:
    """The data and the truth of one cell of an experiment, exactly as it draws them.

    Parameters
    ----------
    experiment : str
        A built-in, or ``file.py:function`` if that is marked ``experiment(draw=...)``.
    **parameters
        One value of each, as in a study's grid. The rest take their defaults.

    Returns
    -------
    object
        Of a simulation, at least ``X`` of shape (n, d), ``y`` of shape (n,), and the function
        ``truth``. `regression` adds ``X_test`` and ``kernel``.

    Examples
    --------
    >>> cell = orchestrator.draw("regression", n=50, d=2, target="x1 * x2", noise=0)
    >>> cell.X.shape, np.allclose(cell.y, cell.truth(cell.X))
    ((50, 2), True)
    """
    study = read_cell(experiment, parameters, Path())
    hook = study.program.traits.draw
    if hook is None:
        raise InputError(f"{experiment} does not say what it draws. Mark it experiment(draw=...).")
    return call_with_named(hook, **study.program.resolve(study.grid.fixed))


@dataclass(frozen=True)
class Ending:
    """A run is not `completed` if it gave up because its cells kept failing."""

    completed: bool
    summary: dict[str, Any]
    report: "Report | None"


@dataclass(frozen=True)
class Submission:
    study: "Study"
    cube: Location
    deployment: "Deployment"
    options: "Resubmit"

    def run(self, with_report: bool) -> Ending:
        """The report is written before the dashboard closes, so that its page can tell of it."""
        from orchestrator.cube.summary import failure_lines, read_summary
        from orchestrator.engine.driver import driving
        from orchestrator.engine.progress import say

        with driving(self.cube, self.deployment, _preview, self._outdate_report) as driver:
            completed = self._compute(driver)
            summary, result = read_summary(self.cube), None
            for line in failure_lines(summary):
                say(line)
            if with_report and (completed or not summary["done"]):
                from orchestrator.reporting.preview import preview

                with driver.reporting(report_page(self.cube)) as shown:
                    result = report(self.cube, out=report_path(self.cube))
                    shown |= preview(result, narrow=True)
        return Ending(completed, summary, result)

    def _compute(self, driver: "Driver") -> bool:
        """Compute the cells, and then rounds of replicates while `settle` or `precision` ask."""
        from orchestrator.engine.driver import stored_at
        from orchestrator.engine.planning.rounds import first_round
        from orchestrator.engine.progress import say

        study, options = first_round(self.study, stored_at(self.cube)), self.options
        while not driver.run(study, options).aborted:
            lines, later = self.next_round(study)
            for line in lines:
                say(line)
            if later is None:
                return True
            study, options = later, replace(options, redo=None, retry_failed=False)
        return False

    def next_round(self, study: "Study", final: bool = False) -> tuple[list[str], "Study | None"]:
        """What is still open, in words, and the study with the replicates that it wants next.

        With `final`, it has all that it will want if the means stay as they are.
        """
        if study.rounds is None or not study.reports.adds_replicates:
            return [], None
        from orchestrator.analysis.scope import Scope
        from orchestrator.analysis.settling import next_round
        from orchestrator.cube.store import Store
        from orchestrator.engine.planning.rounds import reaching
        from orchestrator.engine.progress import duration

        # A dry run has not stored its looks.
        scope = replace(Scope.of(_opened(self.cube), study.reports.over), rounds=study.rounds)
        wanted = next_round(scope, study.reports, study.rounds)
        if not wanted.open:
            return wanted.lines(), None
        cells, seconds = wanted.cost(scope)
        outlook = (
            f"If the means stay as they are, that takes about {counted(cells, 'more cell')}, or "
            f"{duration(seconds)} of one worker."
        )
        try:
            last = wanted.final if final else wanted.next
            return [*wanted.lines(), outlook], reaching(study, study.rounds, Store(self.cube), last)
        except InputError as error:  # the cells so far still get their report
            return [*wanted.lines(), f"No more replicates can be added. {error}"], None

    def _outdate_report(self) -> None:
        """Mark the report before the cube changes, since the run may end at any moment after."""
        from orchestrator.engine.progress import say
        from orchestrator.reporting.folder import mark_stale

        folder = report_path(self.cube)
        try:
            mark_stale(folder, shlex.join(["orchestrator", "report", str(self.cube.absolute())]))
        except (OSError, ValueError, InputError) as error:
            say(f"The report in {folder} is about to be out of date, and cannot be marked: {error}")


def cube_path(study: "Study", out: Given | None) -> Location:
    return Path("results", f"{study.slug}.zarr") if out is None else locate(out)


def report_path(cube: Location) -> Path:
    path = stand_in(cube)
    return beside(path.resolve() if path.name in ("", "..") else path, ".report")


def report_page(cube: Location) -> Path:
    return report_path(cube) / "index.html"


def _opened(cube: Given) -> "xr.Dataset":
    """`open_cube` without its warnings, for callers that say the same in their own way."""
    from orchestrator.cube.contents import read_contents
    from orchestrator.cube.dataset import as_dataset

    return as_dataset(read_contents(cube))


def _exported(path: Path) -> "xr.Dataset":
    import xarray as xr

    try:
        return xr.open_dataset(path, engine="netcdf4", decode_timedelta=False)
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Export the cube again."
        ) from None


def _preview(cube: Location, narrow: bool) -> dict[str, Any]:
    from orchestrator.reporting.preview import preview

    return preview(report(cube), narrow)


def _report(ds: "xr.Dataset", spec: Spec | None = None, style: PathLike | None = None) -> "Report":
    from orchestrator.reporting.assembly import build_report

    reports = None
    if spec is not None:
        axes = {str(name): ds[name].values.tolist() for name in ds.dims}
        outputs = [str(name) for name in ds.data_vars]
        reports = read_reports(spec, axes, [str(name) for name in ds.coords], outputs)
    return build_report(ds, reports, None if style is None else Path(style))
