"""The cube's format. docs/cube.md describes it; every later release must open it."""

import math
from collections.abc import Container, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 3
CHUNK_CELLS = 2**15
CHUNK_VALUES = 2**17  # of an array output
ROOT = "zarr.json"
DRIVER = "_driver"
"""A group without arrays, for the lease and for recovery. Readers of the arrays ignore it."""
SPARE = f"{DRIVER}/spare"
"""Second copies of what no cell can compute again: the root document and the labels."""
ROOTS = (ROOT, f"{SPARE}/{ROOT}")
LOCK = f"{DRIVER}/lock"
STAGED = f"{DRIVER}/staged"
"""Chunks that replace stored results together, once `JOURNAL` lists them."""
JOURNAL = f"{DRIVER}/journal.json"
CHECKS = f"{DRIVER}/checks"
"""Each cell's checksum, in chunks like those of `status`."""
WARNING = "cell_warning"
"""A line for each warning of a cell. A cube has this array only once some cell has warned."""


class Status(IntEnum):
    PENDING = 0
    DONE = 1
    FAILED = 2
    SKIPPED = 3
    OUTDATED = 4  # holds a result that --redo has yet to replace


# Each variable that describes a cell, with its type and the value that it has until written.
BOOKKEEPING: dict[str, tuple[Any, Any]] = {
    "status": (np.int8, 0),
    "cell_seconds": (np.float64, np.nan),
    "cell_run": (np.int32, 0),
    "cell_error": (object, ""),
}
_KINDS = BOOKKEEPING | {WARNING: (object, ""), CHECKS: (np.uint32, 0)}


def kind_of(name: str) -> tuple[Any, Any]:
    return _KINDS.get(name, (np.float64, np.nan))


def is_output(name: str) -> bool:
    return name not in _KINDS


def optional_in(arrays: Container[str]) -> list[str]:
    """Of the bookkeeping that a cube may lack, what is among these arrays."""
    return [WARNING] if WARNING in arrays else []


def has_result(status: Any) -> Any:
    return (status == Status.DONE.value) | (status == Status.OUTDATED.value)


def relies_on(name: str, status: Any) -> Any:
    """The cells whose status promises a value in this array, so that its chunk must exist."""
    if name == "cell_error":
        return status == Status.FAILED.value
    if name == WARNING:
        return np.zeros_like(status, bool)
    if name in BOOKKEEPING:
        return has_result(status) | (status == Status.FAILED.value)
    return has_result(status)


def chunks_for(used: NDArray[np.bool_]) -> tuple[int, ...]:
    """Chunks for a grid of which these cells are used: contiguous, unless that takes many more.

    A diagonal, say, crosses every contiguous chunk, but few of those whose sides are equal.
    """
    contiguous, equal = chunk_shape(used.shape), list(used.shape)
    if used.size <= CHUNK_CELLS or 4 * np.count_nonzero(used) > used.size:
        return contiguous
    while math.prod(equal) > CHUNK_CELLS:
        equal[equal.index(max(equal))] = -(-max(equal) // 2)

    def crossed(chunks: Sequence[int]) -> int:
        covered = used
        for axis, step in enumerate(chunks):
            covered = np.logical_or.reduceat(covered, np.arange(0, used.shape[axis], step), axis)
        return int(np.count_nonzero(covered))

    return tuple(equal) if 2 * crossed(equal) < crossed(contiguous) else contiguous


def chunk_shape(shape: tuple[int, ...], trailing: tuple[int, ...] = ()) -> tuple[int, ...]:
    """Chunks that are contiguous in C order. Their shape is permanent, so it allows for growth."""
    inner = []
    for size in trailing:
        least, most = (2 ** (bits // len(trailing)) for bits in (8, 16))
        inner.append(min(max(2 ** (size - 1).bit_length(), least), most))
    cells = min(CHUNK_CELLS, CHUNK_VALUES // math.prod(inner))
    chunks = list(shape)
    for axis in range(len(chunks)):
        chunks[axis] = max(1, min(chunks[axis], cells // math.prod(chunks[axis + 1 :])))
    while chunks and 2 * math.prod(chunks) <= cells // 4:
        chunks[min(reversed(range(len(chunks))), key=lambda i: chunks[i] / shape[i])] *= 2
    return (*chunks, *inner)
