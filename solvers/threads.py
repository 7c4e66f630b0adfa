"""Work shared among as many threads as BLAS is allowed, each with a single-threaded BLAS.

This spreads kernel evaluation as well as products. It also keeps BLAS's own threads asleep: NumPy
and SciPy each bundle an OpenBLAS, and the two pools spin against each other when calls alternate.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the one search below finds it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_claimed: ContextVar[int] = ContextVar("claimed", default=1)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _blas_threads() -> int:
    return min((library.num_threads for library in _blas().lib_controllers), default=1)


def thread_count() -> int:
    return max(_claimed.get(), _blas_threads())


@contextmanager
def own_threads() -> Iterator[None]:
    """Take BLAS's threads away from it, for `share` to use."""
    count = _blas_threads()
    if count == 1:
        yield
        return
    token = _claimed.set(count)
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _claimed.reset(token)


def share(work: Callable[[Sequence[Item]], Result], items: Sequence[Item]) -> list[Result]:
    """Deal the items out like cards, and call `work` on each thread's hand."""
    count = min(thread_count(), len(items)) if len(items) > 1 else 1
    if count == 1:
        return [work(items)]
    with own_threads(), ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, [items[i::count] for i in range(count)]))


def each(work: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Call `work` on every item, in parallel."""
    share(lambda hand: [work(item) for item in hand], items)
