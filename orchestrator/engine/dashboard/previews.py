"""Figures and verdicts of a cube under way, made in a process of their own, within a budget."""

import json
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from orchestrator.engine.worker.processes import die_first_if_out_of_memory, python_command
from orchestrator.locations import Location

Draw = Callable[[Location, bool], dict[str, Any]]

BUSY_SHARE = 0.035
"""The largest share of the machine's time that drawing takes while the run uses every core."""
_IDLE_SHARE = 0.25  # of one core, since a login node has other users
_SHORTEST_PAUSE = 3.0


class Budget:
    """Says when the next drawing is affordable. Times are seconds since the run began."""

    def __init__(self, cores: int, cells: int) -> None:
        self.cores = cores
        self.cost = 3 + 5e-6 * cells  # a guess, until one has been timed
        self.spent, self._rested_at = 0.0, _SHORTEST_PAUSE

    def allows(self, now: float, time_left: float | None, cores_used: float) -> bool:
        if now < self._rested_at:
            return False
        if self.cores - cores_used >= 0.9:
            return True
        rate = BUSY_SHARE * self.cores
        # It may run a little ahead of the run, so that curves come early, but not past its end.
        ahead = self.spent + self.cost / 4 <= rate * now
        return ahead and self.spent + self.cost <= rate * (now + (time_left or 0))

    def charge(self, now: float, cpu_seconds: float) -> None:
        """A drawing has ended. About half of the first is imports, which do not recur."""
        self.cost = cpu_seconds if self.spent else cpu_seconds / 2
        self.spent += cpu_seconds
        self._rested_at = now + max(_SHORTEST_PAUSE, self.cost * (1 / _IDLE_SHARE - 1))


class Previewer:
    """Makes one preview at a time. No method waits for a drawing."""

    def __init__(self, draw: Draw, cube: Location, budget: Budget) -> None:
        self.budget, self.began = budget, time.monotonic()
        self._draw_with, self._cube = draw, cube
        self._process: subprocess.Popen[bytes] | None = None
        self._thread: threading.Thread | None = None
        self._made: str | None = None

    @property
    def drawing(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def start(self, narrow: bool) -> None:
        """A `narrow` preview has its figures for a phone too."""
        request = pickle.dumps((self._draw_with, self._cube, narrow))
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process = subprocess.Popen(
                python_command(__name__, "serve"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # out of Ctrl-C's reach
            )
        self._thread = threading.Thread(
            target=self._draw, args=(self._process, request), daemon=True
        )
        self._thread.start()

    def take(self) -> str | None:
        """The newest preview as JSON, once."""
        if self.drawing:
            return None
        made, self._made = self._made, None
        return made

    def close(self) -> None:
        if self._process is not None:
            with suppress(OSError), self._process:
                self._process.kill()

    def _draw(self, process: Any, request: bytes) -> None:
        began = time.monotonic()
        try:
            process.stdin.write(request)
            process.stdin.flush()
            self._made, cpu_seconds = pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self._made = json.dumps({"error": "its process died, perhaps for lack of memory"})
            cpu_seconds = 10 * (time.monotonic() - began)  # so as not to try again soon
        self.budget.charge(time.monotonic() - self.began, cpu_seconds)


def serve() -> None:
    """The drawing process. If its driver dies, the end of its input ends it."""
    die_first_if_out_of_memory()
    replies, sys.stdout, charged = sys.stdout.buffer, sys.stderr, 0.0
    while True:
        draw, cube, narrow = pickle.load(sys.stdin.buffer)
        try:
            preview = json.dumps(draw(cube, narrow))
        except Exception as error:  # the page shows it, and the run goes on
            preview = json.dumps({"error": f"{type(error).__name__}: {error}"})
        total = time.process_time()
        pickle.dump((preview, total - charged), replies)
        replies.flush()
        charged = total
