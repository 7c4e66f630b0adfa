"""Running cells in a child process, so that a crash, a hang or a leak costs one cell.

The worker survives to name the cell and the cause, and its heartbeat never waits for the GIL.
"""

import mmap
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from multiprocessing import Pipe

from orchestrator.engine.worker.cell_process import IDLE, IMPORTING, POSITION
from orchestrator.engine.worker.messages import START_TRIES, Batch, Crashed, Job, Outcome, Usage
from orchestrator.engine.worker.printing import Printed
from orchestrator.engine.worker.processes import Meter, kill_descendants, python_command
from orchestrator.programs.scratch import SCRATCH_VARIABLE
from orchestrator.programs.stalling import import_limit, stalled

_WATCH_SECONDS, _LONGEST_WATCH = 0.05, 0.5
_SUSPENDED_SECONDS = 2.0  # a longer gap between two looks at a child is not the cell's time
_FASTEST_GROWTH = 1e10  # bytes a second
_THREAD_VARIABLES = (
    "BLIS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",  # so that a set has one order on every worker
    # Dask has glibc return each freed array to the system, and the next one then faults it back.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
}


class Sandbox:
    """One thread's process for cells, started when it is needed and again after it dies."""

    def __init__(
        self, job: Job, memory_limit: float | None = None, printed: Printed | None = None
    ) -> None:
        self.job, self.memory_limit, self.printed = job, memory_limit, printed or Printed()
        self._child: _Child | None = None
        self._closed = False

    def _start(self) -> "_Child":
        if self._child is None or self._child.process.poll() is not None:
            self._stop()
            self._child = _Child(self.job, self.printed)
        return self._child

    def run(self, batch: Batch) -> Outcome:
        if self._closed:
            return Crashed(None, "the run has ended", tries=1)
        if batch.fresh:
            self._stop()
        child = self._start()
        try:
            child.send(batch)
            while not child.connection.poll(self._pause(child)) and child.process.poll() is None:
                if crash := self._over_limit(child):
                    child.kill()
                    return crash
            if child.connection.poll():
                outcome: Outcome = child.connection.recv()
                return outcome
        except (EOFError, OSError):
            pass
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(2)
        child.kill()
        call, seconds = child.position()
        cause, tries = _cause_of_death(child.process.returncode)
        return Crashed(call, cause, START_TRIES if call is None else tries, seconds)

    def usage(self) -> Usage | None:
        """What the process is doing, if there is one. Another thread may call this."""
        child = self._child
        if child is None or child.process.returncode is not None:
            return None
        batch = child.batch
        call, seconds = child.position()
        cells: tuple[int, ...] = ()
        if call is not None and batch and batch is child.batch and batch.cells is not None:
            cells = int(batch.cells[batch.edges[call]]), int(batch.cells[batch.edges[call + 1] - 1])
        return Usage(cells, seconds, child.meter.cpu(), child.meter.memory())

    def peak_memory(self) -> int:
        return self._child.peak if self._child else 0

    def close(self) -> None:
        """End the process. Another thread may call this: a running batch then ends as a crash."""
        self._closed = True
        self._stop()

    def _stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.close()

    def _pause(self, child: "_Child") -> float:
        """How long the child can go unwatched. Watching is most of what a thread costs a worker."""
        if self.memory_limit is None:  # a pilot, whose peak is wanted
            return _WATCH_SECONDS
        to_fill = (self.memory_limit - child.peak) / _FASTEST_GROWTH
        to_overrun = (self.job.time_limit or float("inf")) / 20
        return max(_WATCH_SECONDS, min(to_fill, to_overrun, _LONGEST_WATCH))

    def _over_limit(self, child: "_Child") -> Crashed | None:
        """The crash to report, if the child has passed its limit of time or memory."""
        child.note_gap()
        call, seconds = child.position()
        limit = self.job.time_limit
        if call is not None and limit is not None and seconds > limit:
            return Crashed(call, f"timed out: passed the time limit of {limit:g} s", 1, seconds)
        if limit is not None and child.importing() > import_limit(limit):
            return Crashed(None, stalled(import_limit(limit)), 2)
        if child.memory() > (most := self.memory_limit or float("inf")):
            cause = f"ran out of memory: passed its worker's limit of {most / 1e9:.3g} GB"
            return Crashed(call, cause, START_TRIES if call is None else 2, seconds)
        return None


def _cause_of_death(code: int) -> tuple[str, int]:
    """The message for an exit code, and how many such crashes it takes to fail a cell."""
    if code == -signal.SIGKILL:  # which can come from outside, so the cell gets more tries
        return "crashed: its process was killed (SIGKILL), most often for lack of memory", 4
    if -code in set(signal.Signals):
        name = signal.Signals(-code).name
        return f"crashed: its process died of {name} ({signal.strsignal(-code)})", 2
    return f"crashed: its process exited with code {code}", 2


class _Child:
    def __init__(self, job: Job, printed: Printed) -> None:
        self.peak = 0
        self.batch: Batch | None = None
        self._scratch, self._killed = tempfile.mkdtemp(prefix="orchestrator-"), False
        self._unsent: Job | None = job
        self._looked_at, self._gaps = time.monotonic(), list[tuple[float, float]]()
        self.connection, far_end = Pipe()
        lifeline, self._lifeline = Pipe(duplex=False)
        threads = dict.fromkeys(_THREAD_VARIABLES, str(job.blas_threads))
        output, stdout = os.pipe()
        self._reader = threading.Thread(target=printed.follow, args=(output,), daemon=True)
        self._reader.start()
        with far_end, lifeline, os.fdopen(stdout, "wb"), tempfile.TemporaryFile() as file:
            file.write(POSITION.pack(IDLE, 0))
            file.flush()
            self._position = mmap.mmap(file.fileno(), POSITION.size)
            descriptors = (far_end.fileno(), lifeline.fileno(), file.fileno())
            self.process = subprocess.Popen(
                python_command("orchestrator.engine.worker.cell_process", "main", *descriptors),
                pass_fds=descriptors,
                # By default, a killed joblib would leave its arrays in shared memory.
                env={
                    "JOBLIB_TEMP_FOLDER": self._scratch,
                    **os.environ,
                    **_ENVIRONMENT,
                    **threads,
                    SCRATCH_VARIABLE: self._scratch,
                },
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stdout,
                start_new_session=True,  # out of Ctrl-C's reach, and killable with its children
            )
        self.meter = Meter(self.process.pid)

    def send(self, batch: Batch) -> None:
        if self._unsent is not None:
            self.connection.send(self._unsent)
            self._unsent = None
        self.batch, self._looked_at, self._gaps = batch, time.monotonic(), []
        self.connection.send(batch)

    def note_gap(self) -> None:
        before, self._looked_at = self._looked_at, time.monotonic()
        if self._looked_at - before > _SUSPENDED_SECONDS:
            self._gaps.append((before, self._looked_at))

    def position(self) -> tuple[int | None, float]:
        """The running call, and for how long it has run."""
        call, seconds = self._state()
        return (None, 0.0) if call < 0 else (call, seconds)

    def importing(self) -> float:
        """For how long the experiment's import has been at one module."""
        state, seconds = self._state()
        return seconds if state == IMPORTING else 0.0

    def _state(self) -> tuple[int, float]:
        while (first := POSITION.unpack(self._position)) != POSITION.unpack(self._position):
            pass  # read while it was being written
        state, began = first
        paused = sum(max(0, end - max(start, began)) for start, end in self._gaps)
        # Packing clears the bytes first, so a start time of 0 is a write in progress.
        return (state, time.monotonic() - began - paused) if began else (IDLE, 0.0)

    def memory(self) -> int:
        """The bytes that the process holds, with any that its cells have started."""
        self.meter.recount()
        resident = self.meter.memory()
        self.peak = max(self.peak, resident)
        return resident

    def kill(self) -> None:
        """End the process and all that it started, even if it has itself died already."""
        if not self._killed:  # later, its id may be another's
            self._killed = True
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
            kill_descendants(self._scratch)
            shutil.rmtree(self._scratch, ignore_errors=True)
        self.process.wait()
        self._reader.join(0.5)

    def close(self) -> None:
        self._lifeline.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        self.kill()
