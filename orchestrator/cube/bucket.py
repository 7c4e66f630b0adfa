"""A cube's keys in object storage, with the methods of a `Disk`.

Every write is conditional on what it replaces. So one that arrives late, from a request that timed
out or a driver that was replaced, can never undo a newer one.
"""

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from orchestrator.cube.layout import DRIVER, JOURNAL, LOCK, ROOTS
from orchestrator.errors import InputError, RunError
from orchestrator.locations import Url

T = TypeVar("T")

DRIVER_PATIENCE = 900.0  # the seconds for which a driver tries a failing request again
PATIENCE = 8.0  # the same for any other process, and only if the failure is transient
_WRITERS = 8
_UNFINISHED = f"{DRIVER}/unfinished"  # lists the names that are ours, although they have no root


@dataclass
class Holder:
    """The driver in this process that holds a cube's lease."""

    confirm: Callable[[], None]  # raises unless the lease will last through a write
    stop: threading.Event
    say: Callable[[str], None]
    gave_up: bool = False  # on an outage, so that closing down does not wait for it again
    quiet_until: float = 0.0  # when to mention the outage again


_holders: dict[Url, Holder] = {}


class Bucket:
    """A change is atomic, and is durable once the server has answered."""

    def __init__(self, path: Url) -> None:
        from orchestrator.cube.s3 import server_of  # s3fs is optional

        self.path = path
        self._server = server_of(path.bucket)

    def exists(self, key: str = "") -> bool:
        return self.get(key) is not None or bool(self._keys(key))

    def is_vacant(self) -> bool:
        if self._has_root():
            return False
        return self._names() <= self._unfinished()

    def get(self, key: str) -> bytes | None:
        return self._request(partial(self._server.get_tagged, self._full(key)))[0]

    def put(self, key: str, content: bytes) -> None:
        self._swap(key, content, lambda _: None, leased=True)

    def put_all(self, contents: Mapping[str, bytes]) -> None:
        with ThreadPoolExecutor(_WRITERS) as pool:
            list(pool.map(self.put, contents, contents.values()))

    def swap(self, key: str, content: bytes, check: Callable[[bytes | None], None]) -> None:
        """Write unless `check` raises at what is there, with no other write in between."""
        self._swap(key, content, check, leased=False)

    def move(self, source: str, key: str) -> None:
        """A copy and then a delete. The journal lets either be repeated."""
        if (content := self.get(source)) is not None:
            self.put(key, content)
            self._delete(source)

    def delete(self, key: str) -> None:
        """Remove a key, or all the keys under it, if there are any."""
        self._delete(key)
        while keys := self._keys(key, deep=True):
            with ThreadPoolExecutor(_WRITERS) as pool:
                list(pool.map(self._delete, keys))

    def flush(self) -> None:
        pass

    def fill(self, contents: Mapping[str, bytes]) -> None:
        """Put a whole cube in a vacant place. It becomes one when its root arrives.

        The place only looked vacant, so nothing is replaced that is not marked as unfinished.
        """

        def refuse(old: bytes | None) -> None:
            if old is not None:
                raise InputError(
                    f"{self.path} holds objects that its server did not list. They are left as "
                    "they are. Try again later, or choose another name."
                )

        def create(key: str) -> None:
            self._swap(key, contents[key], refuse, leased=True)

        for name in self._unfinished():
            self.delete(name)
        spares = {key for key in contents if key.startswith(f"{DRIVER}/")}
        self._mark_unfinished({key.partition("/")[0] for key in contents.keys() - spares})
        try:
            with ThreadPoolExecutor(_WRITERS) as pool:
                list(pool.map(create, contents.keys() - spares - set(ROOTS)))
                self._delete_staged()
                list(pool.map(create, spares - set(ROOTS)))
            for key in ROOTS:
                create(key)
        except InputError:  # what is there is not ours, and must not be marked for replacement
            self._delete(_UNFINISHED)
            raise
        self._delete(_UNFINISHED)

    def discard(self) -> None:
        """Remove all but the lease."""
        self._mark_unfinished(names := self._names())
        for key in reversed(ROOTS):
            self._delete(key)
        for name in names:
            self.delete(name)
        self._delete_staged()

    def require_conditional_writes(self) -> None:
        """Some servers ignore the conditions, and would let two drivers in. Some refuse any."""
        server, lock = self._server, self._full(LOCK)

        def accepts(tag: str | None) -> bool:
            return self._request(partial(server.put_if, lock, b"", tag))

        self.put(LOCK, b"")
        for bare in (False, True) * 3:  # another driver's trial may change the tag under ours
            server.bare_tags = bare
            if accepts(self._request(partial(server.get_tagged, lock))[1]):
                fault = "ignores" if accepts(None) or accepts(f'"{"0" * 32}"') else None
                break
        else:
            fault = "refuses"
        if fault:
            raise InputError(
                f"The server of {self.path} {fault} conditional writes (If-Match and "
                "If-None-Match), so it cannot keep a second driver out. Upgrade it, or run "
                "the study on a disk and copy the cube there."
            )

    @contextmanager
    def held_by(self, holder: Holder) -> Iterator[None]:
        """Meanwhile this process waits out an outage, and confirms the lease before each write."""
        _holders[self.path] = holder
        try:
            # A crash may have left the mark on a whole cube, which must not gain results under it.
            if self._unfinished() and self._has_root():
                self._delete(_UNFINISHED)
            yield
        finally:
            _holders.pop(self.path, None)

    def _has_root(self) -> bool:
        return any(self.get(key) is not None for key in ROOTS)

    def _names(self) -> set[str]:
        """The keys and folders at the top, apart from the driver's."""
        return {key.rstrip("/") for key in self._keys("")} - {"", DRIVER}

    def _unfinished(self) -> set[str]:
        return set(json.loads(self.get(_UNFINISHED) or b"[]"))

    def _mark_unfinished(self, names: set[str]) -> None:
        self.put(_UNFINISHED, json.dumps(sorted(names)).encode())

    def _delete_staged(self) -> None:
        for key in self._keys(DRIVER):
            if key == JOURNAL or (key != f"{DRIVER}/" and key.endswith("/")):
                self.delete(key.rstrip("/"))

    def _swap(
        self, key: str, content: bytes, check: Callable[[bytes | None], None], leased: bool
    ) -> None:
        server, full = self._server, self._full(key)
        for _ in range(20):
            old, tag = self._request(partial(server.get_tagged, full))
            if old == content:  # as when only the answer to the last attempt was lost
                return
            check(old)
            if self._request(partial(server.put_if, full, content, tag), leased):
                return
        raise RunError(f"Something else keeps changing {self.path / key}. Stop it, and try again.")

    def _delete(self, key: str) -> None:
        self._request(partial(self._server.delete, self._full(key)), leased=True)

    def _keys(self, folder: str, deep: bool = False) -> list[str]:
        keys = self._request(partial(self._server.keys, (self.path / folder).key, deep=deep))
        return [key.removeprefix(f"{self.path.key}/") for key in keys]

    def _full(self, key: str) -> str:
        return f"{self.path.key}/{key}" if key else self.path.key

    def _request(self, request: Callable[[], T], leased: bool = False) -> T:
        """A driver waits through any failure, since a restarting server may say anything."""
        from orchestrator.cube.s3 import Failure

        began, pause, renewed = time.monotonic(), 0.1, False
        while True:
            holder = _holders.get(self.path)
            if holder and leased:
                holder.confirm()
            try:
                result = request()
            except Failure as failure:
                if failure.of_credentials and not renewed:  # the next request reads them afresh
                    renewed = True
                    continue
                now = time.monotonic()
                patient = holder and not holder.gave_up and not holder.stop.is_set()
                limit = DRIVER_PATIENCE if patient else PATIENCE if failure.transient else 0
                if now - began >= limit:
                    saved = " What was saved is intact: submit again to go on." if holder else ""
                    if holder:
                        holder.gave_up = True
                    raise RunError(
                        f"Cannot use {self.path}: {failure}. {failure.remedy}{saved}"
                    ) from None
                if holder and patient and now > max(began + 2, holder.quiet_until):
                    holder.quiet_until = now + 120
                    minutes = f"{(limit - now + began) / 60:.0f} minutes"
                    remedy = f" {failure.remedy}" if failure.of_credentials else ""
                    holder.say(f"Waiting up to {minutes} for {self.path}: {failure}.{remedy}")
                time.sleep(pause)
                pause = min(2 * pause, 3.0)
            else:
                if holder:
                    holder.gave_up = False
                return result
