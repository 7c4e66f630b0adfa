"""Child processes, with any that they start: their start, their CPU and memory, and their end."""

import json
import os
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from orchestrator.programs.scratch import SCRATCH_VARIABLE


class _ProcessTable:
    """Each process's children. Reading them all is slow, so a worker's threads share one copy."""

    def __init__(self) -> None:
        self._children: dict[int, list[psutil.Process]] = {}
        self._reading, self._read_at = threading.Lock(), 0.0

    def descendants(self, pid: int) -> list[psutil.Process]:
        if time.monotonic() > self._read_at and self._reading.acquire(blocking=False):
            try:
                self._read()
            finally:
                self._reading.release()
        children = self._children
        found = list(children.get(pid, ()))
        for process in found:
            found += children.get(process.pid, ())
        return found

    def _read(self) -> None:
        began, children = time.thread_time(), defaultdict(list)
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                children[process.ppid()].append(process)
        self._children, self._read_at = children, _next_due(began)


_table = _ProcessTable()


class Meter:
    """What a process uses, with any that it has started. Only `recount` is slow."""

    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)
        self._descendants: list[psutil.Process] = []
        self._extra_memory, self._count_at = 0, 0.0
        self._cpu_seconds, self._cpu_read_at = 0.0, time.monotonic()

    def recount(self) -> None:
        """Find the descendants and their memory again, if that is due."""
        if time.monotonic() > self._count_at:
            self._descendants = _table.descendants(self._process.pid)
            began = time.thread_time()
            with suppress(psutil.Error):
                self._extra_memory = _extra_memory(self._process, self._descendants)
            self._count_at = _next_due(began)

    def memory(self) -> int:
        try:
            return int(self._process.memory_info().rss) + self._extra_memory
        except psutil.Error:
            return 0

    def cpu(self) -> float:
        """Percent of a core, since this was last asked."""
        before, read_at = self._cpu_seconds, self._cpu_read_at
        self._cpu_seconds, self._cpu_read_at = 0.0, time.monotonic()
        for process in [self._process, *self._descendants]:
            with suppress(psutil.Error):
                self._cpu_seconds += sum(process.cpu_times()[:4])  # with its children that ended
        return 100 * max(0, self._cpu_seconds - before) / max(self._cpu_read_at - read_at, 0.05)


def _next_due(began: float) -> float:
    """When to repeat work that began at this thread time, for it to take at most 2% of the time."""
    return time.monotonic() + max(0.2, 50 * (time.thread_time() - began))


def _extra_memory(process: psutil.Process, children: list[psutil.Process]) -> int:
    """The bytes that a process and its descendants hold, beyond its own resident set."""
    if not children:
        return 0
    total = -process.memory_info().rss
    for member in [process, *children]:
        with suppress(psutil.Error):
            total += _held(member)
    return max(0, int(total))


def _held(process: psutil.Process) -> int:
    """Forks share most of their pages, which a sum of resident sets would count in each."""
    try:
        held = process.memory_full_info()
    except psutil.AccessDenied:  # macOS gives only the resident set without privileges
        return int(process.memory_info().rss)
    return int(getattr(held, "pss", held.uss))


def kill_descendants(scratch: str) -> None:
    """Kill every process that inherited this scratch folder, whatever its session or parent."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and process.environ().get(SCRATCH_VARIABLE) == scratch:
                process.kill()


def python_command(module: str, function: str, *numbers: int) -> list[str]:
    """The command that calls a function in a new interpreter, with this one's `sys.path`."""
    code = (
        "import json, sys; sys.path[:] = json.loads(sys.argv[1]);"
        f"from {module} import {function}; {function}(*map(int, sys.argv[2:]))"
    )
    search_path = json.dumps([str(folder) for folder in sys.path])
    return [sys.executable, "-P", "-c", code, search_path, *map(str, numbers)]


def die_first_if_out_of_memory() -> None:
    """Have Linux kill this process rather than its parent, which can then report it and go on."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
