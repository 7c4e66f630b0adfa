"""Running the tasks of one solve on a Dask client, and again if a worker is lost."""

import io
import math
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import uuid4

Result = TypeVar("Result")

_ATTEMPTS = 8
_AHEAD = 3  # tasks in flight for each thread, which bounds the blocks and results that are held
_SMALL = 2**20  # bytes
_WAIT_FOR_A_WORKER = 300  # seconds
_USABLE, _AT_REST = 0.65, 3e8  # of a worker's limit; and the bytes that its libraries hold


@dataclass(eq=False)
class Scattered:
    """A value that is sent to the cluster once, and again only if every copy is lost."""

    value: object
    future: Any = None


@dataclass(frozen=True)
class Computed:
    """Part of a Dask array, which the cluster makes, or finds where it already is."""

    array: Any
    index: tuple[slice, ...]


@dataclass(eq=False)
class Resident:
    """`make(*arguments)`, made on the worker that uses it and kept there from call to call.

    It may be made afresh at any time, so a call that changes it must be able to tell.
    """

    make: Callable[..., Any]
    arguments: tuple[object, ...]
    future: Any = None
    home: str = ""


def sent(value: object) -> object:
    """An argument for one round of calls. Scattering takes a round trip, so a small one is not."""
    parts = value if isinstance(value, tuple) else (value,)
    return Scattered(value) if sum(getattr(part, "nbytes", 0) for part in parts) > _SMALL else value


class Workers:
    """The driver submits every task, so that none waits on another and none can deadlock."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def slots(self) -> list[str]:
        """Each worker's address, once for each of its threads."""
        while not (threads := self._client.nthreads()):
            try:
                self._client.wait_for_workers(1, timeout=_WAIT_FOR_A_WORKER)
            except TimeoutError:
                raise RuntimeError(
                    f"The client has had no workers for {_WAIT_FOR_A_WORKER} s. Start some."
                ) from None
        return [address for address in sorted(threads) for _ in range(threads[address])]

    def spare_bytes(self) -> dict[str, float]:
        """What each worker can take on before Dask would spill its data, or pause it."""
        workers = self._client.sync(self._client.scheduler.identity, n_workers=-1)["workers"]
        return {
            address: _USABLE * (worker["memory_limit"] or math.inf)
            - worker["metrics"].get("managed_bytes", 0)
            - _AT_REST
            for address, worker in workers.items()
        }

    def run(
        self, function: Callable[..., Result], calls: Sequence[tuple[Any, ...]]
    ) -> Iterator[Result]:
        """The result of each call, in order. A `Scattered` or `Computed` arrives as its value."""
        futures: dict[int, Any] = {}
        done = losses = 0
        while done < len(calls):
            try:
                slots = self.slots()
                for i in [i for i, future in futures.items() if future.cancelled()]:
                    del futures[i]
                if not done and not futures and _at_home(calls, slots):
                    futures = dict(enumerate(self._submit_together(function, calls)))
                while done < len(calls):
                    for i in range(done, min(done + _AHEAD * len(slots), len(calls))):
                        if i not in futures:
                            futures[i] = self._submit(function, calls[i], slots[i % len(slots)])
                    yield futures[done].result()
                    del futures[done]
                    done, losses = done + 1, 0
            except (CancelledError, OSError):
                # Dask reruns a lost task itself, but cancels one whose scattered input is lost.
                losses += 1
                if losses == _ATTEMPTS:
                    raise
                if losses > 1:  # the client can miss the news that a value was lost
                    for part in calls[done]:
                        _forget(part)

    def _submit(self, function: Callable[..., Any], arguments: Sequence[object], to: str) -> Any:
        follows_data = any(isinstance(part, Computed) for part in arguments)
        return self._client.submit(
            _task(),
            *(self._send(part, to) for part in (function, *arguments)),
            key=f"{function.__name__}-{uuid4().hex}",
            workers=None if follows_data else [to],
            allow_other_workers=not follows_data,
        )

    def _submit_together(
        self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]
    ) -> list[Any]:
        """In one message, since a second waits 10 ms. Each task follows its `Resident`."""
        packed = [[self._send(part, call[0].home) for part in (function, *call)] for call in calls]
        keys = [f"{function.__name__}-{uuid4().hex}" for _ in calls]
        return list(self._client.map(_task(), *zip(*packed, strict=True), key=keys))

    def _send(self, argument: object, to: str) -> object:
        """A `Scattered` value goes to one worker, and any other fetches it from there.

        Dask's own `broadcast` never returns if a worker dies during it.
        """
        if isinstance(argument, Computed):
            return self._client.compute(argument.array[argument.index])
        if isinstance(argument, Resident):
            if argument.home != to or argument.future is None or argument.future.cancelled():
                argument.future = self._submit(argument.make, argument.arguments, to)
                argument.home = to
            return argument.future
        if not isinstance(argument, Scattered):
            return pickle.dumps(argument)
        if argument.future is None or argument.future.status not in ("pending", "finished"):
            packed = _pack(argument.value)
            try:
                [argument.future] = self._client.scatter([packed], workers=[to], hash=False)
            except KeyError as gone:
                raise ConnectionError(f"The worker {to} has left the cluster.") from gone
        return argument.future


def _task() -> Callable[..., Any]:
    # Nested, so that it travels by value and the scheduler need not import this package.
    # Unpickling inside the task makes a missing module an exception, not a dead worker.
    def unpack_and_call(*packed: Any) -> Any:
        function, *arguments = (pickle.loads(p) if isinstance(p, bytes) else p for p in packed)
        return function(*arguments)

    return unpack_and_call


def _at_home(calls: Sequence[tuple[Any, ...]], slots: list[str]) -> bool:
    """Whether each call depends on one `Resident` alone, which is ready in the call's own slot."""
    return [getattr(call[0], "home", None) for call in calls] == slots and all(
        resident.future is not None
        and resident.future.status == "finished"
        and not any(isinstance(part, Scattered | Computed | Resident) for part in rest)
        for resident, *rest in calls
    )


def _forget(argument: object) -> None:
    if isinstance(argument, Scattered | Resident):
        argument.future = None
    for part in argument.arguments if isinstance(argument, Resident) else ():
        _forget(part)


def _pack(value: object) -> bytes:
    """A pickle that carries each kernel's `user_code`, which workers may be unable to import."""
    import cloudpickle  # type: ignore[import-untyped]

    stream = io.BytesIO()
    with ExitStack() as undo:

        class Packer(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, part: Any) -> Any:
                name = _local_package(part.user_code) if hasattr(type(part), "user_code") else None
                if name and name not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(sys.modules[name])
                    undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
                return super().reducer_override(part)

        Packer(stream).dump(value)
    return stream.getvalue()


def _local_package(function: object) -> str | None:
    """The top-level package of a function or class, unless it is ours or installed."""
    function = getattr(function, "func", function)  # a functools.partial
    name = (getattr(function, "__module__", None) or "").partition(".")[0]
    if name not in sys.modules:
        return None
    path = getattr(sys.modules[name], "__file__", None) or ""
    installed = name in sys.stdlib_module_names or "-packages" in path
    return None if installed or name == "solvers" else name
