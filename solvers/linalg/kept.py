"""Tiles of K that are made once and kept, in this process or in each worker of a cluster."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

from solvers.arrays import RealArray
from solvers.parallel.spreading import Resident, Workers

_stores: WeakValueDictionary[str, "TileStore"] = WeakValueDictionary()
_lock = Lock()


class TileStore:
    """One process's tiles, in one precision at a time. Its threads share the room."""

    def __init__(self, name: str, room: float) -> None:
        self._name, self._room, self._free = name, room, room
        self._tiles: dict[Hashable, RealArray] = {}
        self._float32 = False

    def get(
        self, key: Hashable, float32: bool, entries: int, make: Callable[[], RealArray]
    ) -> RealArray | None:
        """What `make` gave for this key, now or before; None if there is no room for it."""
        with _lock:
            if float32 != self._float32:
                self._tiles, self._free, self._float32 = {}, self._room, float32
            if key in self._tiles:
                return self._tiles[key]
            if (size := entries * (4 if float32 else 8)) > self._free:
                return None
            self._free -= size
        self._tiles[key] = tiles = make()
        return tiles

    def __reduce__(self) -> tuple[object, ...]:
        """If Dask moves or spills it, the tiles are dropped, and made again."""
        return open_store, (self._name, self._room)


def open_store(name: str, room: float) -> TileStore:
    with _lock:
        return _stores.setdefault(name, TileStore(name, room))


def store(name: str | None) -> TileStore:
    """This process's store of that name; or, if no `Keeper` holds one here, one with no room."""
    return _stores.get(name or "") or TileStore("", 0)


def processes(client: Any) -> int:
    """How many processes keep tiles: this one, or each of the workers."""
    return 1 if client is None else len(set(Workers(client).slots()))


class Keeper:
    """Holds a `TileStore` of `room` bytes in each process of a solve, for as long as it lives."""

    def __init__(self, client: Any, room: float, other_bytes: float) -> None:
        self._name, self._room, self._other_bytes = uuid4().hex, room, other_bytes
        self._workers = None if client is None else Workers(client)
        self._here = open_store(self._name, room) if client is None else None
        self._held: dict[str, Resident] = {}

    def name(self) -> str:
        """The name to give `store`. Ask before each pass: it opens a store on any new worker."""
        if self._workers and self._room and set(slots := self._workers.slots()) != set(self._held):
            spare, held = self._workers.spare_bytes(), {}
            for address in slots:
                room = min(self._room, spare.get(address, 0) - self._other_bytes)
                held[address] = self._held.get(address) or Resident(open_store, (self._name, room))
            list(self._workers.run(bool, [(held[address],) for address in slots]))
            self._held = held
        return self._name
