"""What the benchmarks share. Each other module has `measure(quick) -> Iterator[Row]`."""

import multiprocessing
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    """One line of the table. Less is better for `ours` and `peer`, and the ratio is peer / ours.

    `flops` and `exps` count the arithmetic that our method does in `ours` seconds on `cores`
    cores; they give its share of the machine's dgemm and exp limits.
    """

    name: str
    ours: float
    unit: str = "s"
    peer: float | None = None
    peer_name: str = ""
    flops: float = 0
    exps: float = 0
    cores: int = 1
    note: str = ""


def timed(function, *args, **kwargs):
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def in_fresh_process(function, *args):
    """Call a module-level function in a new interpreter, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_megabytes():
    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss starts from the parent's
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def submit_seconds(spec, cube, *options):
    """The time of `orchestrator submit`, from process start to exit."""
    command = [sys.executable, "-m", "orchestrator", "submit", spec, "--out", cube, *options]
    return timed(subprocess.run, command, check=True, capture_output=True)[0]
