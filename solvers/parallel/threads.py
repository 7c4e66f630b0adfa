"""Work shared among as many threads as BLAS is allowed, each with a single-threaded BLAS.

This spreads kernel evaluation as well as products. It also keeps BLAS's own threads asleep: NumPy
and SciPy each bundle an OpenBLAS, and the two pools spin against each other when calls alternate.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import cycle
from threading import Lock
from typing import TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the one search below finds it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_claimed: ContextVar[int] = ContextVar("claimed", default=1)
_sharing: ContextVar[bool] = ContextVar("sharing", default=False)
_claiming = Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _blas_threads() -> int:
    if libraries := _blas().lib_controllers:
        return int(min(library.num_threads for library in libraries))
    if _sharing.get():
        return 1
    # threadpoolctl can neither read nor limit Apple's Accelerate.
    asked = os.environ.get("VECLIB_MAXIMUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(asked)) if asked.isdecimal() else os.cpu_count() or 1


def thread_count() -> int:
    """How many threads a solve may use: as many as BLAS is allowed."""
    return max(_claimed.get(), _blas_threads())


@contextmanager
def own_threads() -> Iterator[None]:
    """Take BLAS's threads away from it, for `share` to use."""
    with _claiming:  # or two solves at once could each restore what the other had set
        count = _blas_threads()
        limit = _blas().limit(limits=1) if count > 1 else None
    if limit is None:
        yield
        return
    token = _claimed.set(count)
    try:
        yield
    finally:
        _claimed.reset(token)
        limit.restore_original_limits()


def share(
    work: Callable[[Sequence[Item]], Result], items: Sequence[Item], max_threads: int | None = None
) -> list[Result]:
    """Split the items into a batch for each thread, and return `work(batch)` for each."""
    count = min(len(items), len(items) if max_threads is None else max_threads)
    if count <= 1 or (count := min(count, thread_count())) == 1:
        return [work(items)]
    # Dealt in the order 0 1 2 2 1 0, so that rising costs even out.
    order = [*range(count), *reversed(range(count))]
    batches: list[list[Item]] = [[] for _ in range(count)]
    for item, thread in zip(items, cycle(order)):
        batches[thread].append(item)
    float_errors = np.geterr()

    def enter() -> None:
        np.seterr(**float_errors)
        _sharing.set(True)

    with own_threads(), ThreadPoolExecutor(count, initializer=enter) as pool:
        return list(pool.map(work, batches))


def each(work: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Call `work` on every item, in parallel."""
    share(lambda batch: [work(item) for item in batch], items)
