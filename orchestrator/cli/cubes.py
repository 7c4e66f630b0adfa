"""The commands that take a cube."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import click

from orchestrator.cli.arguments import PATH, located
from orchestrator.errors import InputError, OutputError, counted
from orchestrator.locations import Location, is_within, local_path, report_folder

_cube = click.argument("cube", callback=located)
_WATCH_SECONDS = 2


@click.command()
@_cube
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--watch", is_flag=True, help="Print it again every few seconds, until the run ends.")
def status(cube: Location, as_json: bool, watch: bool) -> None:
    """Show a cube's progress, and its failures grouped by cause."""
    from orchestrator.cube.root import strict_json
    from orchestrator.cube.summary import read_summary

    while True:
        summary = read_summary(cube)
        if watch and not as_json:
            click.clear()
        click.echo(strict_json(summary) if as_json else "\n".join(_status_lines(summary)))
        if not watch or summary["state"] != "running":
            return
        time.sleep(_WATCH_SECONDS)


def _status_lines(summary: dict[str, Any]) -> list[str]:
    from orchestrator.cube.lease import SILENT_SECONDS
    from orchestrator.cube.summary import failure_lines
    from orchestrator.engine.progress import duration

    counts = ", ".join(f"{summary[k]:,} {k}" for k in ("done", "failed", "pending", "skipped"))
    counts += f", {summary['outdated']:,} outdated" if summary["outdated"] else ""
    lines = [
        f"{summary['name']}: {summary['state']}",
        f"{counted(summary['total'], 'cell')}: {counts}",
    ]
    driver = f"The driver (process {summary['pid']} on {summary['host']})"
    age = duration(summary["heartbeat_age"] or 0)
    if summary["state"] == "running" and (summary["heartbeat_age"] or 0) > SILENT_SECONDS:
        lines.append(f"{driver} holds the cube but has been silent for {age}. Is it suspended?")
    elif summary["state"] == "running":
        lines.append(f"{driver} is alive, heard {age} ago: {summary['activity']}.")
        if summary["last_result_age"] is not None:
            lines.append(f"The last result came {duration(summary['last_result_age'])} ago.")
        if summary["time_left"] is not None:
            lines.append(f"About {duration(summary['time_left'])} left.")
        lines += [summary["stalled"]] if summary["stalled"] else []
    elif summary["state"] == "interrupted":
        all_failed = summary["failed"] and not summary["done"]
        ending = f"{driver} died {age} ago. " if summary["died"] else ""
        fix = "Correct what makes its cells fail, and submit" if all_failed else "Submit"
        lines.append(f"{ending}{fix} the study again to finish it.")
    lines += [f"Log: {summary['log']}"] if summary["log"] else []
    return [*lines, *failure_lines(summary)]


@click.command()
@_cube
@click.option("--out", type=PATH, help="The folder.  [default: the cube's path, with .report]")
@click.option("--spec", type=PATH, help="Take expectations and figures from this file.")
@click.option("--style", type=PATH, help="A matplotlib style file for the figures.")
@click.option("--json", "as_json", is_flag=True, help="Print the verdicts as JSON.")
@click.option(
    "--strict",
    is_flag=True,
    help="Exit with 1 if an expectation is contradicted, or undecided because cells failed.",
)
def report(
    cube: Location,
    out: Path | None,
    spec: Path | None,
    style: Path | None,
    as_json: bool,
    strict: bool,
) -> None:
    """Write a cube's verdicts, figures and tables as one page. CUBE may be an exported .nc."""
    from orchestrator.api import report

    if out is not None and is_within(local_path(out), cube):
        raise InputError(f"--out {out} is the cube, or inside it. Choose another folder.")
    result = report(cube, spec=spec, style=style)
    page = result.write(out or report_folder(cube))
    click.echo(f"Report: {page}", err=as_json)
    click.echo(json.dumps(result.to_dict(), indent=2) if as_json else f"\n{result.text()}")
    withheld = any(verdict.numbers.get("lost_cells") for verdict in result.verdicts)
    sys.exit(1 if strict and (result.contradicted or withheld) else 0)


@click.command()
@_cube
@click.argument("file", callback=located)
@click.option(
    "--anonymous", is_flag=True, help="Leave hosts, users, paths and commits out of a .zip."
)
def export(cube: Location, file: Location, anonymous: bool) -> None:
    """Write a cube as a tidy FILE.csv or FILE.parquet, as FILE.nc, or as a sorted FILE.zarr.

    FILE.zip is a bundle for referees: the study, its code and data, the cube and the report.
    """
    from orchestrator.cube import exporting

    if str(file).lower().endswith(".zip"):
        from orchestrator.bundle.writing import write_bundle

        caveats = write_bundle(cube, local_path(file), anonymous)
    elif anonymous:
        raise InputError("--anonymous is for a bundle. Export to FILE.zip.")
    else:
        caveats = exporting.export(cube, file)
    for caveat in caveats:
        click.echo(caveat, err=True)
    click.echo(file)


@click.command()
@_cube
def cancel(cube: Location) -> None:
    """Stop a cube's run cleanly, from any host that sees the cube."""
    from orchestrator.cube import lease

    stopped = lease.cancel(cube)
    click.echo("Stopped. Submit the study again to go on." if stopped else "Nothing is running.")


@click.command()
@_cube
@click.argument("cell", nargs=-1)
@click.option("--pdb", "debug", is_flag=True, help="Enter the debugger if the cell raises.")
def replay(cube: Location, cell: tuple[str, ...], debug: bool) -> None:
    """Run one CELL, such as n=200 seed=3, here and compare it with the cube.

    Exits with 1 if it fails or differs.
    """
    import faulthandler
    import pdb
    import traceback

    from orchestrator.engine.rerun import rerun
    from orchestrator.engine.worker.evaluation import experiment_traceback
    from orchestrator.spec.sources import split_assignments

    faulthandler.enable(2)  # shows the line of a segfault
    try:
        result = rerun(cube, split_assignments(cell), may_exit=not debug)
    except OutputError as error:
        click.echo(f"The cell fails: {error}", err=True)
        sys.exit(1)
    except Exception as error:
        if (frames := experiment_traceback(error)) is None:
            raise
        traceback.print_exception(type(error), error, frames)
        if debug:
            pdb.post_mortem(frames)
        sys.exit(1)
    click.echo(result)
    sys.exit(1 if result.differing else 0)
