"""`orchestrator replay`, and the process that tells when a cell has taken the command with it."""

import atexit
import os
import signal
import sys

import click

from orchestrator.cli.arguments import located
from orchestrator.errors import OutputError
from orchestrator.locations import Location


@click.command()
@click.argument("cube", callback=located)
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


def supervise() -> None:
    """Go on in a child process. This one waits, and says so if that ends without Python's leave."""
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
