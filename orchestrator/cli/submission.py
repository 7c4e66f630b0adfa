"""`orchestrator submit`."""

import re
import sys
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import click

from orchestrator.cli.arguments import PATH, located
from orchestrator.errors import counted
from orchestrator.locations import Location

if TYPE_CHECKING:
    from orchestrator.api import Submission


class _Submit(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`--settle` takes the next word only if that is a number, since SPEC may follow it."""
        bare = [
            a == "--settle" and not re.fullmatch(r"[-+.\de]+", b) for a, b in pairwise([*args, ""])
        ]
        words = ["--settle=true" if alone else word for word, alone in zip(args, bare, strict=True)]
        return super().parse_args(ctx, words)


def _most(_ctx: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    return None if text is None else text == "true" or click.INT(text, _option, _ctx)


@click.command(cls=_Submit)
@click.argument("spec", type=PATH)
@click.option(
    "--out",
    callback=located,
    metavar="CUBE",
    help="A path, or s3://BUCKET/NAME.zarr.  [default: results/NAME.zarr]",
)
@click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="NAME=VALUE",
    help="Replace a grid entry, as in --set 'n=[100,200]'. Repeatable.",
)
@click.option("--workers", type=int, help="Local workers, or batch jobs.  [default: one a core]")
@click.option("--cluster", metavar="PROFILE_OR_ADDRESS", help="Where to run.  [default: here]")
@click.option("--dry-run", is_flag=True, help="Forecast time and memory, and write nothing.")
@click.option("--detach", is_flag=True, help="Run in the background, with a log beside the cube.")
@click.option(
    "--settle",
    callback=_most,
    metavar="[N]",
    help="Add replicates where a claim is undecided, up to N at a point.  [default N: 1000]",
)
@click.option("--retry-failed", is_flag=True, help="Run failed cells again, and those lost to NaN.")
@click.option("--redo", metavar="FORMULA", help="Recompute the cells where this holds.")
@click.option("--accept-code-change", is_flag=True, help="Keep cells that older code made.")
@click.option(
    "--reuse", callback=located, metavar="CUBE", help="Copy matching cells from another cube."
)
@click.option("--no-report", is_flag=True, help="Write only the cube.")
def submit(
    spec: Path,
    out: Location | None,
    overrides: tuple[str, ...],
    workers: int | None,
    cluster: str | None,
    dry_run: bool,
    detach: bool,
    settle: int | None,
    retry_failed: bool,
    redo: str | None,
    accept_code_change: bool,
    reuse: Location | None,
    no_report: bool,
) -> None:
    """Run the cells of SPEC that are not yet done, then write the report."""
    from orchestrator.api import Submission, cube_path
    from orchestrator.spec.reading import read_study

    study = read_study(spec, overrides).settling(settle)  # refused before the slow imports

    from orchestrator.cli.detaching import is_detached, relaunch_detached
    from orchestrator.engine.clusters.choice import choose_deployment
    from orchestrator.engine.planning.plan import Resubmit

    submission = Submission(
        study,
        cube_path(study, out),
        choose_deployment(cluster, workers),
        Resubmit(retry_failed, redo, accept_code_change, reuse),
    )
    if dry_run:
        _forecast(submission)
    elif detach and not is_detached():
        sys.exit(relaunch_detached(submission.cube))
    else:
        sys.exit(_run(submission, with_report=not no_report))


def _run(submission: "Submission", with_report: bool) -> int:
    from orchestrator.api import report_page
    from orchestrator.engine.progress import say

    cube = submission.cube
    try:
        ending = submission.run(with_report)
    except KeyboardInterrupt:
        say(f"Interrupted. What had finished is saved in {cube}; submit again to go on.")
        raise
    summary = ending.summary
    if summary["failures"]:
        say("Submit again after a fix to the code, or else with --retry-failed.")
    click.echo(f"Cube:   {cube}")
    if ending.report is not None:
        click.echo(f"Report: {report_page(cube)}")
        click.echo(f"\n{ending.report.text()}")
    unfinished = summary["failures"] or summary["damage"] or summary["pending"]
    return 0 if ending.completed and not unfinished else 1


def _forecast(submission: "Submission") -> None:
    from orchestrator.engine.driver import describe_plan, stored_at
    from orchestrator.engine.planning.forecast import forecast
    from orchestrator.engine.planning.placement import place
    from orchestrator.engine.planning.plan import make_plan
    from orchestrator.engine.planning.rounds import first_round
    from orchestrator.engine.progress import duration

    store, deployment = stored_at(submission.cube), submission.deployment
    study = first_round(submission.study, store)
    plan = make_plan(study, store, submission.options)
    click.echo("\n".join(describe_plan(study, plan)))
    is_first = bool(plan.pending.any() or plan.reuse)
    if not is_first:
        lines, later = submission.next_round(study, final=True)
        click.echo("\n".join(lines), nl=bool(lines))
        if later is not None:
            study, plan = later, make_plan(later, store, submission.options)
    placement = place(study, plan)
    placement.refuse_oversized(deployment.worker_memory)
    if not plan.pending.any():
        return
    slots = deployment.slots or 1
    cost = forecast(study, placement, slots, deployment.blas_threads)
    cores = counted(slots * deployment.blas_threads, "core")
    click.echo(f"Forecast from {counted(cost.pilots, 'pilot call')} on this machine:")
    click.echo(f"  core-hours   {cost.core_seconds / 3600:.3g}")
    click.echo(f"  wall time    {duration(cost.wall_seconds)} on {cores} ({deployment.name})")
    click.echo(f"  peak memory  {cost.peak_memory / 1e9:.2g} GB for one cell")
    if is_first and (most := study.reports.settle):
        own = len(submission.study.grid.axes[str(study.reports.over)])
        cells = int(submission.study.cells.sum()) // own * max(most - own, 0)
        hours = cost.core_seconds / 3600 * cells / plan.pending.sum()
        click.echo(
            f"Settling comes after that. If every point stayed open it would add {cells:,} cells "
            f"and {hours:.3g} core-hours. Once these are done, --dry-run forecasts it closely."
        )
    for caveat in cost.caveats:
        click.echo(caveat)
