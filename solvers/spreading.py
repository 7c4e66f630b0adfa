"""Running the tasks of one solve on a Dask client, and again if a worker is lost."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar
from uuid import uuid4

Result = TypeVar("Result")

_ATTEMPTS = 8
_WAIT_FOR_A_WORKER = 300  # seconds


@dataclass(eq=False)
class Parcel:
    """A value that is sent to the workers once, and again only if every copy is lost."""

    value: Any
    everywhere: bool = False
    future: Any = None


class Workers:
    """The driver submits every task, so that none waits on another and none can deadlock."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._turn = count()

    def threads(self) -> int:
        return sum(self._alive().values())

    def run(
        self, function: Callable[..., Result], calls: Sequence[tuple[Any, ...]]
    ) -> Iterator[Result]:
        """The result of each call, in order. A `Parcel` among the arguments arrives unwrapped."""
        futures: dict[int, Any] = {}
        done = losses = 0
        while done < len(calls):
            try:
                for i in range(done, len(calls)):
                    if i not in futures or futures[i].cancelled():
                        futures[i] = self._submit(function, calls[i])
                while done < len(calls):
                    yield futures[done].result()
                    del futures[done]
                    done, losses = done + 1, 0
            except (CancelledError, OSError):
                # Dask reruns a lost task itself, but cancels one whose scattered input is lost.
                losses += 1
                if losses == _ATTEMPTS:
                    raise

    def _submit(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        # Nested, so that it travels by value and the scheduler need not import this package.
        # Unpickling inside the task makes a missing module an exception, not a dead worker.
        def unpack_and_call(*packed: bytes) -> Any:
            function, *arguments = map(pickle.loads, packed)
            return function(*arguments)

        key = f"{function.__name__}-{uuid4().hex}"
        return self._client.submit(
            unpack_and_call, *map(self._sent, (function, *arguments)), key=key
        )

    def _sent(self, argument: Any) -> Any:
        if not isinstance(argument, Parcel):
            return pickle.dumps(argument)
        from solvers.packing import pack

        if argument.future is None or argument.future.status not in ("pending", "finished"):
            slots = [name for name, threads in self._alive().items() for _ in range(threads)]
            [argument.future] = self._client.scatter(
                [pack(argument.value)],
                workers=None if argument.everywhere else [slots[next(self._turn) % len(slots)]],
                broadcast=argument.everywhere,
                hash=False,
                timeout=2,  # for that worker to be there; it may just have died
            )
        return argument.future

    def _alive(self) -> dict[str, int]:
        while not (alive := self._client.nthreads()):
            try:
                self._client.wait_for_workers(1, timeout=_WAIT_FOR_A_WORKER)
            except TimeoutError:
                raise RuntimeError(
                    f"The client has had no workers for {_WAIT_FOR_A_WORKER} s. Start some."
                ) from None
        return dict(alive)
