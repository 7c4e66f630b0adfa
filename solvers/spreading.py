"""Running the tasks of one solve on a Dask client, and again if a worker is lost."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar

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
                        arguments = [self._sent(argument) for argument in calls[i]]
                        futures[i] = self._client.submit(function, *arguments, pure=False)
                while done < len(calls):
                    yield futures[done].result()
                    del futures[done]
                    done, losses = done + 1, 0
            except (CancelledError, OSError) as error:
                # Dask reruns a lost task itself, but cancels one whose scattered input is lost.
                losses += 1
                if losses == _ATTEMPTS or isinstance(error, TimeoutError):
                    raise

    def _sent(self, argument: Any) -> Any:
        if not isinstance(argument, Parcel):
            return argument
        if argument.future is None or argument.future.status not in ("pending", "finished"):
            where = None
            if not argument.everywhere:
                slots = [name for name, threads in self._alive().items() for _ in range(threads)]
                where = [slots[next(self._turn) % len(slots)]]
            [argument.future] = self._client.scatter(
                [argument.value],
                workers=where,
                broadcast=argument.everywhere,
                hash=False,
                timeout=_WAIT_FOR_A_WORKER if where is None else 2,
            )
        return argument.future

    def _alive(self) -> dict[str, int]:
        while not (alive := self._client.nthreads()):
            self._client.wait_for_workers(1, timeout=_WAIT_FOR_A_WORKER)
        return dict(alive)
