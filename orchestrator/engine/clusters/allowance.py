"""The cores and the memory that this process may use.

Login nodes and batch jobs set limits on a control group at any level between the process's own and
the root. Dask reads only one level.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MEMBERSHIP, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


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
    """The folder of this process's group, and of each one above it."""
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
