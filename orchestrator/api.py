"""The steps that users call.

Each imports what it needs when it is called, since Dask and matplotlib are slow to load.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.errors import InputError
from orchestrator.locations import Given, Url, local_path, locate
from orchestrator.programs.interface import call_with_named
from orchestrator.spec.reading import read_cell, read_reports, read_study
from orchestrator.spec.sources import Overrides, Spec

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

    from orchestrator.engine.rerun import Replay
    from orchestrator.reporting.document import Report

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
    study = read_study(spec, overrides).settling(settle)

    from orchestrator.cube.dataset import open_quietly
    from orchestrator.engine.clusters.choice import choose_deployment
    from orchestrator.engine.planning.plan import Resubmit
    from orchestrator.engine.progress import say
    from orchestrator.submission import Submission

    source = None if reuse is None else locate(reuse)
    options = Resubmit(retry_failed, redo, accept_code_change, source)
    submission = Submission(study, out, choose_deployment(cluster, workers, client), options)
    if submission.run(report).report is not None:
        say(f"Report: {submission.page}")
    return open_quietly(submission.cube)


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
    from orchestrator.analysis.origins import with_nested_attrs
    from orchestrator.cube.dataset import open_netcdf, open_quietly
    from orchestrator.reporting.assembly import build_report

    if isinstance(cube, str | os.PathLike | Url):
        is_export = str(cube).lower().endswith(".nc")
        cube = open_netcdf(local_path(cube)) if is_export else open_quietly(cube)
    reports = None
    if spec is not None:
        axes = {str(name): cube[name].values.tolist() for name in cube.dims}
        names = [*map(str, cube.coords)], [*map(str, cube.data_vars)]
        stored = with_nested_attrs(cube).attrs.get("spec", {})
        reports, derive = read_reports(spec, axes, *names, stored)
        cube = cube.assign_attrs(spec=stored | {"derive": derive}) if derive else cube
    result = build_report(cube, reports, None if style is None else Path(style))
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
