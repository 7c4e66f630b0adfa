"""The process in which cells run. `sandbox` starts it, and outlives whatever a cell does to it."""

import atexit
import ctypes
import faulthandler
import mmap
import os
import shutil
import signal
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

from orchestrator.engine.worker.evaluation import Evaluator
from orchestrator.engine.worker.messages import (
    START_TRIES,
    Batch,
    Crashed,
    Finished,
    Job,
    Outcome,
    Unloadable,
)
from orchestrator.engine.worker.printing import LabelledLines
from orchestrator.engine.worker.processes import die_first_if_out_of_memory, kill_descendants
from orchestrator.programs.importing import describe_error
from orchestrator.programs.own_edits import own_source
from orchestrator.programs.scratch import scratch
from orchestrator.programs.signature import CLIENT
from orchestrator.programs.watching import Watcher, take_seen

IDLE, IMPORTING = -1, -2
POSITION = struct.Struct("qd")
"""Shared with the parent: the running call's index (or `IDLE` or `IMPORTING`), and its start."""
IDLE_SECONDS = 600
_checked: set[str] = set()


class _Position:
    """Tells the parent what this process is doing."""

    def __init__(self, descriptor: int) -> None:
        self._shared = mmap.mmap(descriptor, POSITION.size)
        self.call = IDLE
        self.batch: Batch | None = None

    def set(self, call: int) -> None:
        self.call = call
        POSITION.pack_into(self._shared, 0, call, time.monotonic())

    def find_spec(self, *_: Any, **__: Any) -> None:
        """On `sys.meta_path`, restarts the clock at each module: a slow disk is not a hang."""
        if self.call == IMPORTING:
            self.set(IMPORTING)

    def label(self) -> str:
        batch, call = self.batch, self.call
        if batch is None or call < 0 or call + 1 >= len(batch.edges):
            return ""
        first, last = batch.edges[call], batch.edges[call + 1] - 1
        shared = [f"{k}={v[first]}" for k, v in batch.columns.items() if v[first] == v[last]]
        return f"[{' '.join(shared)}] " if shared else ""


def main(channel: int, lifeline: int, shared: int) -> None:
    os.set_inheritable(channel, False)
    connection, position = Connection(channel), _Position(shared)
    os.register_at_fork(after_in_child=connection.close)
    signals = _survive_sigterm()
    die_first_if_out_of_memory()
    threading.Thread(target=_die_with_parent, args=(lifeline,), daemon=True).start()
    sys.stdout, sys.stderr = LabelledLines(1, position.label), LabelledLines(2, position.label)
    faulthandler.enable(2, all_threads=False)
    flush_c_streams = ctypes.CDLL(None).fflush

    with suppress(EOFError, ConnectionError):
        # The parent watches the clock only once it has sent both.
        job, batch = connection.recv(), connection.recv()
        sys.meta_path.insert(0, position)
        position.set(IMPORTING)
        evaluator = _load(job)
        while True:
            position.batch = batch
            outcome: Outcome = (
                _watched(evaluator, batch, position.set)
                if isinstance(evaluator, Evaluator)
                else evaluator
            )
            if signals and isinstance(outcome, Finished) and outcome.errors:
                # The signal may have broken a cell's pool, so the errors must recur to count.
                outcome = Crashed(None, "its processes were sent SIGTERM", START_TRIES)
            signals.clear()
            position.set(IDLE)
            flush_c_streams(None)
            connection.send(outcome)
            if not connection.poll(IDLE_SECONDS):
                break
            batch = connection.recv()
    _leave()


def _watched(evaluator: Evaluator, batch: Batch, on_start: Callable[[int], None]) -> Outcome:
    if Watcher.current:
        Watcher.current.began = time.time()
    outcome, client = evaluator.run(batch, on_start), evaluator.shared.get(CLIENT)
    if edited := _edited_on_import(evaluator.job):
        return Unloadable(f"{edited} was edited during the run, and would give other numbers")
    seen = take_seen(" ".join({*outcome.errors.values()}))
    if client is not None and Watcher.current:
        seen += [s for each in client.run(take_seen, on_error="ignore").values() for s in each]
    return replace(outcome, seen=seen)


def _edited_on_import(job: Job) -> str | None:
    """One of this package's files that was imported since the last call, unlike the driver's."""
    modules = {
        name.removesuffix(".py").removesuffix("/__init__").replace("/", "."): name
        for name in job.source
    }
    imported = [name for module, name in modules.items() if module in sys.modules]
    now = own_source({*imported} - _checked)
    _checked.update(imported)
    return next((name for name in now if now[name] != job.source[name]), None)


def _survive_sigterm() -> list[int]:
    """A batch system signals every process of a job that it ends. That is no cell's fault.

    Returns the list to which signals are added. Forks get the default action back, since that is
    how a pool ends them. The signal is blocked across the fork, or an early one would be lost.
    """
    received: list[int] = []
    forking = threading.local()

    def note(number: int, _: object) -> None:
        received.append(number)

    def block() -> None:
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def restore() -> None:
        if signal.getsignal(signal.SIGTERM) is note:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        unblock()

    signal.signal(signal.SIGTERM, note)
    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=restore)
    return received


def _load(job: Job) -> Evaluator | Unloadable:
    try:
        os.environ.update(job.program.environment)
        if job.program.frozen:
            watcher = Watcher(job.program.source_paths)
            watcher.watch_names()
            watcher.watch_variables(job.program.environment)
        if job.program.code != job.code:
            return Unloadable("it has another revision of the experiment")
        for attachment in job.program.attachments.values():
            attachment.load()
        return Evaluator(job, _connect(*job.scheduler) if job.scheduler else None)
    except (Exception, SystemExit) as error:
        return Unloadable(describe_error(error))


def _connect(address: str, security: Any) -> Any:
    from distributed import Client

    return Client(address, security=security, set_as_default=False)


def _die_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    _leave()


def _leave() -> None:
    threading.Timer(0.5, _die).start()  # an exit handler may wait for a pool for ever
    atexit._run_exitfuncs()
    _die()


def _die() -> None:
    try:
        kill_descendants(str(scratch()))
        shutil.rmtree(scratch(), ignore_errors=True)
    finally:
        os.killpg(0, signal.SIGKILL)
