"""Mistakes in a profile's options, found before anything starts, so that a dry run finds them."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from orchestrator.errors import InputError

_SMALLEST_WORKER = 100e6  # bytes: Python and NumPy alone take about this much


@contextmanager
def refusing(key: str) -> Iterator[None]:
    """Blame this key of the profile for whatever Dask's classes raise."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        unknown = re.search(r"unexpected keyword argument '(\w+)'", str(error))
        cause = f"`{unknown[1]}` is not an option of this cluster" if unknown else repr(error)
        raise InputError(f"The profile's {key} cannot be used: {cause}. Correct it.") from None


def check_arguments(options: Mapping[str, Any], key: str, *takers: Callable[..., Any]) -> None:
    """Each of the `takers` passes the arguments that it does not know to the next."""
    for taker in takers[:-1]:
        known = inspect.signature(taker).parameters
        options = {name: value for name, value in options.items() if name not in known}
    with refusing(key):
        inspect.signature(takers[-1]).bind_partial(**options)


def check_scheduler_options(options: Mapping[str, Any]) -> None:
    from distributed.core import Server
    from distributed.scheduler import Scheduler

    check_arguments(options, "options.scheduler_options", Scheduler, Server)


def check_worker_memory(memory: float | str, key: str) -> None:
    from dask.utils import parse_bytes

    with refusing(key):
        size = parse_bytes(memory)
    if size < _SMALLEST_WORKER:
        raise InputError(
            f"The profile's {key} gives a worker {size:,} bytes, which is too little to start. "
            "Write a size with its unit, as in 4GB."
        )
