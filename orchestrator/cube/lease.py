"""One driver for a cube: its lock, its heartbeat, and requests to cancel it.

`flock` refuses a second driver, and the system frees it however the first one dies. On a network
disk it may hold within one host only, so between hosts the heartbeat decides as well. A bucket
has no locks, so there the heartbeat is the lease, and is taken and renewed by conditional writes.
"""

import json
import os
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from orchestrator.cube.bucket import Bucket, Holder
from orchestrator.cube.disk import Disk, moved, try_lock, writing
from orchestrator.cube.layout import DRIVER, LOCK
from orchestrator.cube.storage import storage_at
from orchestrator.cube.store import Store
from orchestrator.errors import InputError, RunError
from orchestrator.locations import Location, Url

BEAT_SECONDS = 2.0
SILENT_SECONDS = 60.0
LOG_VARIABLE = "ORCHESTRATOR_LOG"
STARTING = "starting"
_HEARTBEAT = f"{DRIVER}/heartbeat.json"


@dataclass(frozen=True)
class Heartbeat:
    token: str
    host: str
    pid: int
    time: float
    ended: bool = False
    activity: str = STARTING
    log: str | None = None
    time_left: float | None = None
    last_result: float | None = None
    running: list[dict[str, Any]] = field(default_factory=list)
    stalled: str | None = None  # which cells the run waits on, if it has waited far too long

    @property
    def age(self) -> float:
        return max(0.0, time.time() - self.time)

    @property
    def alive_elsewhere(self) -> bool:
        return not self.ended and self.host != socket.gethostname() and self.age < SILENT_SECONDS


def read_heartbeat(cube: Location) -> Heartbeat | None:
    beat = _parsed(storage_at(cube).get(_HEARTBEAT))
    if beat is not None and beat.time > time.time() and isinstance(cube, Path):
        with suppress(OSError):  # its host's clock is fast, but the disk has one too
            return replace(beat, time=min(beat.time, (cube / _HEARTBEAT).stat().st_mtime))
    return beat


def _parsed(content: bytes | None) -> Heartbeat | None:
    try:
        stored = json.loads(content or b"")
        return Heartbeat(**{f.name: stored[f.name] for f in fields(Heartbeat) if f.name in stored})
    except (ValueError, TypeError):
        return None


def is_running(cube: Location) -> bool:
    if isinstance(cube, Url):
        beat = read_heartbeat(cube)
        return _is_held(_is_witness_locked(beat), beat)
    return _is_held(Disk(cube).is_locked(), read_heartbeat(cube))


def cancel(cube: Location) -> bool:
    """Ask the cube's driver to stop, and wait until it has. False if none was running."""
    storage = Store(cube).storage  # refuses what is not a cube
    deadline = time.monotonic() + 2 * SILENT_SECONDS
    asked = None
    while is_running(cube):
        beat = read_heartbeat(cube)
        if beat is not None and not beat.ended and asked != beat.token:
            with writing(cube):
                storage.put(_cancel_key(beat), b"")
            asked = beat.token
        if time.monotonic() > deadline:
            where = f"process {beat.pid} on {beat.host}" if beat else "it"
            raise RunError(f"The driver of {cube} does not answer. End {where}; the cube is safe.")
        time.sleep(_poll_seconds(cube) / 2)
    return asked is not None


def _poll_seconds(cube: Location) -> float:
    return 1.0 if isinstance(cube, Url) else 0.2  # a bucket charges for each request


def _cancel_key(beat: Heartbeat) -> str:
    return f"{DRIVER}/cancel-{beat.token}"


def _is_held(locked: bool | None, beat: Heartbeat | None) -> bool:
    """Where there are no locks, the heartbeat alone decides, even on one host."""
    if locked or beat is None:
        return bool(locked)
    return beat.alive_elsewhere or (locked is None and not beat.ended and beat.age < SILENT_SECONDS)


def _witness(token: str) -> Disk:
    """A folder that the driver of a bucket locks, so that its own host knows when it has died."""
    return Disk(Path(tempfile.gettempdir(), f"orchestrator-driver-{token}"))


def _is_witness_locked(beat: Heartbeat | None) -> bool | None:
    """None if this process cannot tell, as on another host or in another container."""
    if beat is None or beat.host != socket.gethostname():
        return None
    witness = _witness(beat.token)
    return witness.is_locked() if os.access(witness.path / LOCK, os.R_OK) else None


def take_lease(
    cube: Location, stop: threading.Event, say: Callable[[str], None] = lambda _: None
) -> "Lease":
    dead = _outwait(cube, stop, say)
    return _BucketLease(cube, stop, say, dead) if isinstance(cube, Url) else Lease(cube, stop, dead)


def _outwait(cube: Location, stop: threading.Event, say: Callable[[str], None]) -> str | None:
    """A heartbeat from the future has no age, so it is watched. Its token, if it stands still."""
    beat = read_heartbeat(cube)
    if beat is None or not beat.alive_elsewhere or beat.time < time.time() + BEAT_SECONDS:
        return None
    say(f"The clock of {beat.host} is ahead. Waiting up to a minute to see if its driver is alive.")
    deadline = time.monotonic() + SILENT_SECONDS
    while read_heartbeat(cube) == beat and not stop.wait(_poll_seconds(cube)):
        if time.monotonic() > deadline:
            return beat.token
    return None


class Lease:
    """The right to write a cube. `stop` is set when someone cancels the run."""

    def __init__(self, cube: Location, stop: threading.Event, dead: str | None = None) -> None:
        self._cube, self._storage, self._stop, self._dead = cube, storage_at(cube), stop, dead
        self._released = threading.Event()
        log = os.environ.get(LOG_VARIABLE)
        self._beat = Heartbeat(uuid.uuid4().hex, socket.gethostname(), os.getpid(), 0, log=log)
        self._cancel = _cancel_key(self._beat)
        with writing(cube), ExitStack() as held:
            self._acquire(held)
            self._held = held.pop_all()
        self._thread = threading.Thread(target=self._heartbeat_loop, daemon=True)
        self._thread.start()

    def update(self, **changes: Any) -> None:
        """Set fields of the next heartbeat."""
        self._beat = replace(self._beat, **changes)

    def check(self) -> None:
        """Raise if another driver has taken over, as it may while this one is suspended."""
        if self._is_gone():
            raise moved(self._cube)
        self._require_own(read_heartbeat(self._cube))

    def discard(self) -> None:
        """Remove the cube, and give up the lease."""
        self._stop_beating()
        storage_at(self._cube.resolve()).discard()
        self.release()

    def release(self) -> None:
        with self._held:
            self._stop_beating()
            self.update(ended=True, time_left=None, running=[], stalled=None)
            with suppress(OSError, InputError, RunError):
                self._storage.delete(self._cancel)
                beat = read_heartbeat(self._cube)
                if beat is not None and beat.token == self._beat.token and not beat.ended:
                    self._write()

    def _is_gone(self) -> bool:
        return isinstance(self._cube, Path) and not self._storage.exists()

    def _stop_beating(self) -> None:
        self._released.set()
        self._thread.join()

    def _acquire(self, held: ExitStack) -> None:
        assert isinstance(self._storage, Disk)
        lock = held.enter_context(self._storage.open_lock())
        deadline = time.monotonic() + 0.5  # `status` holds the lock for an instant
        while (locked := try_lock(lock)) is False and time.monotonic() < deadline:
            time.sleep(0.02)
        self._require_free(None if locked is None else not locked, read_heartbeat(self._cube))
        self._write()

    def _require_free(self, locked: bool | None, beat: Heartbeat | None) -> None:
        if _is_held(locked, None if beat and beat.token == self._dead else beat):
            who = f" (process {beat.pid} on {beat.host})" if beat else ""
            raise InputError(
                f"Another driver is already running on {self._cube}{who}. "
                f"Wait for it, or stop it with: orchestrator cancel {self._cube}"
            )

    def _require_own(self, beat: Heartbeat | None) -> None:
        if beat is not None and beat.token != self._beat.token:
            raise RunError(f"A driver on {beat.host} has taken over {self._cube}. This one stops.")

    def _write(self) -> None:
        self._storage.put(_HEARTBEAT, self._text(time.time()))

    def _text(self, now: float) -> bytes:
        return json.dumps(asdict(replace(self._beat, time=now))).encode()

    def _heartbeat_loop(self) -> None:
        last, activity = time.monotonic(), self._beat.activity
        while not self._released.wait(_poll_seconds(self._cube)):
            # The run's own writes report a full disk or a lost lease.
            with suppress(OSError, InputError, RunError):
                if self._storage.get(self._cancel) is not None or self._is_gone():
                    self._stop.set()
                if time.monotonic() - last > BEAT_SECONDS or activity != self._beat.activity:
                    last, activity = time.monotonic(), self._beat.activity
                    self.check()
                    self._write()


class _BucketLease(Lease):
    def __init__(
        self, cube: Url, stop: threading.Event, say: Callable[[str], None], dead: str | None
    ) -> None:
        self._bucket, self._holder = Bucket(cube), Holder(self._confirm, stop, say)
        self._renewing, self._renewed = threading.RLock(), 0.0
        self._ended = False
        super().__init__(cube, stop, dead)

    def _acquire(self, held: ExitStack) -> None:
        self._bucket.require_conditional_writes()
        witness = _witness(self._beat.token)
        try_lock(held.enter_context(witness.open_lock()))
        try:
            self._write_if(lambda beat: self._require_free(_is_witness_locked(beat), beat))
        except BaseException:
            witness.discard()
            raise
        # Until the heartbeat says that the run has ended, the witness does.
        held.callback(lambda: witness.discard() if self._ended else None)
        held.enter_context(self._bucket.held_by(self._holder))

    def _write(self) -> None:
        self._write_if(self._require_own)
        self._ended = self._beat.ended

    def _write_if(self, require: Callable[[Heartbeat | None], None]) -> None:
        with self._renewing:
            now = time.time()
            self._bucket.swap(_HEARTBEAT, self._text(now), lambda old: require(_parsed(old)))
            self._renewed = now

    def _confirm(self) -> None:
        """After an outage or a suspension, another driver may have had the right to take over."""
        while time.time() - self._renewed > SILENT_SECONDS / 4:
            self._write()
