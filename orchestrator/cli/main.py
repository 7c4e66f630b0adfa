"""The `orchestrator` command. Its subcommands import what they need only when they run."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import Any

import click

from orchestrator.cli import cubes, starting, submission
from orchestrator.errors import InputError, RunError
from orchestrator.version import VERSION


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, RunError) as error:
            click.echo(error, err=True)
            sys.exit(2)
        except KeyboardInterrupt:
            sys.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="krr-orchestrator")
def main() -> None:
    """Run kernel ridge regression studies, and say whether the theory held.

    Exit codes: 0 done; 1 cells failed, or --strict and an expectation was contradicted; 2 bad
    input or a refusal; 130 interrupted.
    """


for command in (
    submission.submit,
    cubes.status,
    cubes.report,
    cubes.replay,
    cubes.export,
    cubes.cancel,
    starting.experiments,
    starting.init,
    starting.parts,
    starting.schema,
):
    main.add_command(command)


def run() -> None:
    """The process's entry point."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # batch systems often have an ASCII locale
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.argv[1:2] == ["replay"]:
        _supervise()
    # By default, collecting garbage among the libraries' objects takes about a second of each run.
    gc.set_threshold(100_000)
    try:
        main(prog_name="orchestrator")
    finally:
        gc.freeze()


def _supervise() -> None:
    """Go on in a child process, so that this one can say if a replayed cell kills it."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        own = os.getpid()  # the cell may fork too
        atexit.register(lambda: os.getpid() == own and os.write(writer, b"."))
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to both
    signal.signal(signal.SIGTERM, lambda number, _: os.kill(child, number))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.set_blocking(reader, False)
    try:
        os.read(reader, 1)
    except BlockingIOError:
        ending = (
            f"exited with code {code}" if code >= 0 else f"died of {signal.Signals(-code).name}"
        )
        click.echo(f"The cell fails: its process {ending}.", err=True)
        code = 1
    sys.exit(code)
