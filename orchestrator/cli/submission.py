"""`orchestrator submit`."""

import re
import sys
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli.arguments import PATH, located
from orchestrator.locations import Location

if TYPE_CHECKING:
    from orchestrator.submission import Submission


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
    no_report: bool,
    **resubmit: Any,
) -> None:
    """Run the cells of SPEC that are not yet done, then write the report."""
    from orchestrator.spec.reading import read_study

    study = read_study(spec, overrides).settling(settle)  # refused before the slow imports

    from orchestrator.cli.detaching import is_detached, relaunch_detached
    from orchestrator.engine.clusters.choice import choose_deployment
    from orchestrator.engine.planning.plan import Resubmit
    from orchestrator.submission import Submission

    submission = Submission(study, out, choose_deployment(cluster, workers), Resubmit(**resubmit))
    if dry_run:
        for line in submission.dry_run():
            click.echo(line)
    elif detach and not is_detached():
        sys.exit(relaunch_detached(submission.cube))
    else:
        sys.exit(_run(submission, with_report=not no_report))


def _run(submission: "Submission", with_report: bool) -> int:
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
        click.echo(f"Report: {submission.page}")
        click.echo(f"\n{ending.report.text()}")
    unfinished = summary["failures"] or summary["damage"] or summary["pending"]
    return 0 if ending.completed and not unfinished else 1
