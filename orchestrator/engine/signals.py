"""Ctrl-C, SIGTERM and a hangup, as a request to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_signals() -> Iterator[threading.Event]:
    """Turn signals into a flag, so that they never interrupt a write."""
    stop = threading.Event()
    numbers = [signal.SIGINT, signal.SIGTERM]
    numbers += [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []

    def handle(number: int, _: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    on_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in numbers if on_main}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
