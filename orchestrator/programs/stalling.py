"""Under a time limit, an import that blocks is stopped. One that is only slow is not."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

IMPORT_SECONDS = 30.0
"""Under a shorter time limit, one module may still take this long to import."""
_CHECKS = 4


def import_limit(time_limit: float) -> float:
    return max(time_limit, IMPORT_SECONDS)


def stalled(seconds: float) -> str:
    return (
        f"importing it stalled for {seconds:g} s. Move what waits or computes at the top of its "
        "files into the function, or raise time_limit"
    )


@contextmanager
def limiting_imports(time_limit: float | None) -> Iterator[None]:
    """Raise `TimeoutError` once no new module has appeared for too long. This is for the driver."""
    alarm_is_free = signal.getsignal(signal.SIGALRM) is signal.SIG_DFL
    in_main_thread = threading.current_thread() is threading.main_thread()
    if time_limit is None or not (alarm_is_free and in_main_thread):
        yield
        return
    limit, counts = import_limit(time_limit), [len(sys.modules)]

    def check(*_: object) -> None:
        counts.append(len(sys.modules))
        if len(counts) > _CHECKS and len({*counts[-_CHECKS - 1 :]}) == 1:
            raise TimeoutError(stalled(limit))

    signal.signal(signal.SIGALRM, check)
    interval = min(limit, 1e6) / _CHECKS  # the timer overflows on a very long one
    signal.setitimer(signal.ITIMER_REAL, interval, interval)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
