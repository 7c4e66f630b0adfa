"""Every touch of the file system. The rest of the cube knows only keys, such as `risk/c/0/0`."""

import errno
import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from orchestrator.cube.layout import DRIVER, LOCK
from orchestrator.errors import InputError, RunError
from orchestrator.locations import Location

_WRITERS = 8
_STALE_READS = 5


@contextmanager
def writing(path: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot write to {path}: {error.strerror or error}. What was saved is intact. "
            "Free some space, or choose a folder that you can write to, and submit again."
        ) from None


def moved(path: Location) -> RunError:
    return RunError(
        f"{path} was moved or removed during the run, which has stopped. What was saved is intact "
        "wherever the cube is now: submit again with --out and its new path."
    )


def sibling(path: Path) -> Path:
    """An unused name beside `path`, from which a rename to it is atomic."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole."""
    partial = sibling(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _read(path: Path) -> bytes:
    """On NFS an open file goes stale when another host replaces it, and must be opened again."""
    for _ in range(_STALE_READS):
        try:
            return path.read_bytes()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
    return path.read_bytes()


class Disk:
    """A cube's folder. A change is atomic at once, and survives a power cut after `flush`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._unflushed: set[Path] = set()
        self._existed = os.path.lexists(path)

    def exists(self, key: str = "") -> bool:
        return (self.path / key).exists()

    def is_vacant(self) -> bool:
        path = self.path
        return not os.path.lexists(path) or (path.is_dir() and not any(path.iterdir()))

    def get(self, key: str) -> bytes | None:
        try:
            return _read(self.path / key)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:  # it may be transient, so it must not count as damage
            raise InputError(f"{self.path / key} cannot be read: {error.strerror}.") from None

    def put(self, key: str, content: bytes) -> None:
        partial = sibling(self._with_folder(self.path / DRIVER / Path(key).name))
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            self._rename(partial, self.path / key)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise

    def put_all(self, contents: Mapping[str, bytes]) -> None:
        """In no order. A disk serves many flushes at once in little more time than one."""
        with ThreadPoolExecutor(_WRITERS) as pool:
            list(pool.map(self.put, contents, contents.values()))

    def move(self, source: str, key: str) -> None:
        self._rename(self.path / source, self.path / key)

    def delete(self, key: str) -> None:
        """Remove a key, or all the keys under it, if there are any."""
        path = self.path / key
        with suppress(FileNotFoundError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
            self._unflushed.add(path.parent)

    def flush(self) -> None:
        while self._unflushed:
            with suppress(OSError):  # some network disks cannot flush a folder
                descriptor = os.open(self._unflushed.pop(), os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    @contextmanager
    def creating(self) -> Iterator["Disk"]:
        """A folder to fill, which then takes this place unless another cube gets there first."""
        partial = sibling(self.path)
        try:
            with writing(self.path):
                yield Disk(partial)
                try:
                    self._rename(partial, self.path)
                except OSError:
                    if self.is_vacant():
                        raise
                self.flush()
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def discard(self) -> None:
        with writing(self.path):
            shutil.rmtree(self.path.rename(sibling(self.path)), ignore_errors=True)

    def open_lock(self) -> IO[bytes]:
        return self._with_folder(self.path / LOCK).open("a+b")

    def is_locked(self) -> bool | None:
        """Whether a driver on this host holds the lock. None if the disk has no locks."""
        with suppress(OSError), (self.path / LOCK).open("rb") as file:
            free = try_lock(file, fcntl.LOCK_SH)
            return None if free is None else not free
        return False

    def _rename(self, source: Path, target: Path) -> None:
        source.replace(self._with_folder(target))
        self._unflushed.add(target.parent)

    def _with_folder(self, path: Path) -> Path:
        if not path.parent.is_dir():
            if path.parent == self.path and self._existed:  # what went there could never be read
                raise moved(self.path)
            self._with_folder(path.parent).mkdir(exist_ok=True)
            self._unflushed.add(path.parent.parent)
        return path


def try_lock(file: IO[bytes], kind: int = fcntl.LOCK_EX) -> bool | None:
    """Take an `flock`, which lasts until the file is closed or its holder dies.

    False if another process holds it. None on a disk without locks, such as Lustre.
    """
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True
