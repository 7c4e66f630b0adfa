"""The cores, the memory and the open files that this process may use."""

import math
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.errors import InputError, counted

MEMBERSHIP, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
PER_LOCAL_WORKER = 14  # its nanny's pipes and sockets, and the scheduler's ends of them
PER_REMOTE_WORKER = 3
_DRIVER_FILES = 40


def allowed_memory() -> int:
    from distributed.system import MEMORY_LIMIT

    limits = [MEMORY_LIMIT]
    for group in _groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _numbers(group / name)
    return int(min(limits))


def allowed_cores() -> int:
    from dask.system import CPU_COUNT

    limits = [CPU_COUNT]
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            match [number for name in names for number in _numbers(group / name)]:
                case [quota, period]:
                    limits.append(math.ceil(quota / period))
    return int(min(limits))


def _groups(controller: str) -> Iterator[Path]:
    """The folder of this process's control group, and of each one above it.

    Login nodes and batch jobs set limits at any of these levels. Dask reads only one.
    """
    with suppress(OSError):  # only Linux has them
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # version 2 names none
                group = Path(name.lstrip("/"))
                yield from (MOUNT / controllers / level for level in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    """A group with no limit says `max` or -1, or lacks the file."""
    try:
        return [int(word) for word in file.read_text().split() if word.isdigit()]
    except OSError:
        return []


def allow_open_files(workers: int, per_worker: int) -> None:
    """Raise the limit far enough for a scheduler in this process, or refuse the workers."""
    needed = _DRIVER_FILES + workers * per_worker
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    ceiling = 2 * needed if hard == resource.RLIM_INFINITY else min(hard, 2 * needed)
    if soft == resource.RLIM_INFINITY or soft >= max(needed, ceiling):
        return
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (ceiling, hard))
    except (ValueError, OSError):  # macOS has a cap of its own, below the hard limit
        ceiling = soft
    if ceiling < needed:
        fit = (ceiling - _DRIVER_FILES) // per_worker
        fewer = f", or use at most {counted(fit, 'worker')}" if fit > 0 else ""
        raise InputError(
            f"With {counted(workers, 'worker')} the driver needs about {needed:,} open files, and "
            f"its limit is {ceiling:,}. Raise the hard limit (`ulimit -Hn` shows it; an "
            f"administrator sets it){fewer}."
        )
