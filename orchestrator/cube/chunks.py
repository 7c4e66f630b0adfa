"""One Zarr array: its metadata, which cells lie in which chunk, and a chunk's bytes.

Zarr's own arrays read a lost chunk as blank and cannot replace several together, so the cube
handles its chunks itself.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numcodecs import VLenUTF8, Zstd
from numpy.typing import NDArray

from orchestrator.cube.layout import CHECKS
from orchestrator.spec.grid import Cells, Mask

Index = tuple[int, ...]
"""A chunk's position among the chunks."""

_ZSTD: dict[str, Any] = {"level": 1, "checksum": True}  # so that damage is never silent
_COMPRESSOR = Zstd(**_ZSTD)


class Unreadable(ValueError):
    """A chunk is missing, or is not what was written."""


@dataclass(frozen=True)
class Chunked:
    name: str
    metadata: dict[str, Any]

    @staticmethod
    def new(
        name: str, sizes: Mapping[str, int], chunks: Index, dtype: Any, fill: Any, separator: str
    ) -> "Chunked":
        from zarr.codecs import BytesCodec, VLenUTF8Codec, ZstdCodec  # slow, and no reader needs it

        is_text = np.dtype(dtype).kind in "OU"
        serializer = VLenUTF8Codec() if is_text else BytesCodec(endian="little")
        metadata = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(sizes.values()),
            "dimension_names": list(sizes),
            "data_type": "string" if is_text else np.dtype(dtype).name,
            "fill_value": "NaN" if fill != fill else fill,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(chunks)}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": separator}},
            "codecs": [serializer.to_dict(), ZstdCodec(**_ZSTD).to_dict()],
            "attributes": {},
        }
        return Chunked(name, metadata)

    def changed(self, **fields: Any) -> "Chunked":
        return Chunked(self.name, self.metadata | fields)

    @cached_property
    def shape(self) -> Index:
        return tuple(self.metadata["shape"])

    @cached_property
    def dims(self) -> tuple[str, ...]:
        return tuple(self.metadata.get("dimension_names") or ())

    @cached_property
    def chunks(self) -> Index:
        return tuple(self.metadata["chunk_grid"]["configuration"]["chunk_shape"])

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        name = self.metadata["data_type"]
        return np.dtype(object if name == "string" else np.dtype(name).newbyteorder("<").str)

    def key(self, index: Index) -> str:
        separator: str = self.metadata["chunk_key_encoding"]["configuration"]["separator"]
        return f"{self.name}/{separator.join(['c', *map(str, index)])}"

    def blank(self, shape: Index) -> NDArray[Any]:
        return np.full(shape, np.array(self.metadata["fill_value"], self.dtype))

    @cached_property
    def empty(self) -> NDArray[Any]:
        """A blank chunk. `decode` returns this very object for one, so that padding is cheap."""
        return np.broadcast_to(self.blank(()), self.chunks)

    @cached_property
    def empty_content(self) -> bytes:
        return self.encode(self.blank(self.chunks))

    def encode(self, chunk: NDArray[Any]) -> bytes:
        flat = chunk.ravel()
        return bytes(_COMPRESSOR.encode(VLenUTF8().encode(flat) if self.dtype == object else flat))

    def decode(self, content: bytes | None) -> NDArray[Any]:
        if not content:
            raise Unreadable
        if self.dtype == float and content == self.empty_content:
            return self.empty
        try:
            raw = _COMPRESSOR.decode(content)
            is_text = self.dtype == object
            flat = VLenUTF8().decode(raw) if is_text else np.frombuffer(raw, self.dtype)
            return np.asarray(flat).reshape(self.chunks)
        except (RuntimeError, ValueError, MemoryError, OverflowError):  # a header may be corrupt
            raise Unreadable from None

    def encoded(self, values: NDArray[Any], indices: Iterable[Index]) -> dict[str, bytes]:
        """Some chunks of the whole array's `values`, by their keys."""
        contents = {}
        for index in indices:
            chunk, part = self.blank(self.chunks), values[self.region(index)]
            chunk[corner(part.shape)] = part
            contents[self.key(index)] = self.encode(chunk)
        return contents

    def indices(self, first: int = 0, last: int | None = None) -> Iterator[Index]:
        """Every chunk's position along the dimensions from `first` up to `last`."""
        counts = [-(-size // step) for size, step in zip(self.shape, self.chunks, strict=True)]
        return itertools.product(*map(range, counts[first:last]))

    def region(self, index: Index, first: int = 0) -> tuple[Any, ...]:
        """Where a chunk lies in the array, along the dimensions from `first`."""
        steps = zip(index, self.chunks[first:], strict=False)
        return (*(slice(i * step, (i + 1) * step) for i, step in steps), ...)

    def positions(self, index: Index, first: int) -> list[Cells]:
        """`region`, as an array of positions along each dimension."""
        slices = zip(self.region(index, first)[:-1], self.shape[first:], strict=True)
        return [np.arange(*part.indices(size)) for part, size in slices]

    def covering(self, cells: Mask) -> Iterator[Index]:
        """The chunks that hold values of any of these cells."""
        for outer in self.indices(last=cells.ndim):
            if cells[self.region(outer)].any():
                yield from (outer + inner for inner in self.indices(cells.ndim))

    def split(self, cells: Cells, ndim: int) -> list[tuple[Index, Cells, Cells]]:
        """Cells of a grid of `ndim` axes by chunk: which of them it has, and their rows in it."""
        shape, chunks = self.shape[:ndim], self.chunks[:ndim]
        if not cells.size or not ndim:
            return [((), np.arange(cells.size), cells)] if cells.size else []
        index, within = np.divmod(np.unravel_index(cells, shape), np.array(chunks)[:, None])
        ids = np.ravel_multi_index(tuple(index), shape)
        rows = np.ravel_multi_index(tuple(within), chunks)
        order = np.argsort(ids, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(ids[order])) + 1)
        return [(tuple(index[:, group[0]].tolist()), group, rows[group]) for group in groups]

    def by_cell(self, chunk: NDArray[Any], ndim: int) -> NDArray[Any]:
        """A view of a chunk with one row for each cell."""
        return chunk.reshape(math.prod(self.chunks[:ndim]), *self.chunks[ndim:])


def checks_like(status: Chunked) -> Chunked:
    return Chunked(CHECKS, status.metadata | {"data_type": "uint32"})


def corner(shape: Index) -> tuple[Any, ...]:
    """The part of a chunk that is in use, where the array ends within it."""
    return (*map(slice, shape), ...)
