"""Writing a cube so that it is whole at every instant.

Chunks are replaced atomically. A cell's values reach the disk first and its `status` last. Shapes,
arrays and attributes change only when the root document is replaced: that one write is the commit.
"""

import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.cube.checks import Checks
from orchestrator.cube.chunks import Chunked, Index, Unreadable, checks_like, corner
from orchestrator.cube.disk import writing
from orchestrator.cube.labels import fixed_labels
from orchestrator.cube.layout import (
    BOOKKEEPING,
    CHECKS,
    DRIVER,
    FORMAT_VERSION,
    JOURNAL,
    ROOT,
    ROOTS,
    SPARE,
    STAGED,
    WARNING,
    Status,
    chunk_shape,
    chunks_for,
    has_result,
    kind_of,
    optional_in,
    relies_on,
)
from orchestrator.cube.records import Records, Shapes
from orchestrator.cube.root import GROUP, encode_root
from orchestrator.cube.storage import Storage
from orchestrator.cube.store import Store
from orchestrator.errors import RunError
from orchestrator.spec.grid import Cells, Grid, Mask

_STATUS_ATTRS = {
    "flag_values": [*map(int, Status)],
    "flag_meanings": " ".join(status.name.lower() for status in Status),
}


def seal(store: Store) -> None:
    """Remove the bare digests of environment variables from a cube of format 2, under its lease."""
    if not store.is_sealed:
        root = encode_root(store.attrs, {name: a.metadata for name, a in store.arrays.items()})
        with writing(store.path):
            for key in reversed(ROOTS):
                store.storage.put(key, root)


class CubeWriter:
    """The one writer of a cube. Its owner must hold the cube's lease."""

    def __init__(self, storage: Storage, stored: Store | None = None) -> None:
        self.storage, self.stored = storage, stored
        self.grid, self.status = Grid({}, {}), np.zeros((), np.int8)
        self.attrs: dict[str, Any] = {"outputs": []}
        self.arrays: dict[str, Chunked] = {}
        self._checks: Checks | None = None  # until the cube is laid out
        self.shapes = Shapes({}, {})
        self.damaged: dict[str, int] = {}  # chunks found unreadable, and the cells that each cost
        if stored is not None:
            self.attrs, self.arrays = dict(stored.attrs), dict(stored.arrays)
            dims = {name: stored.trailing(name) for name in stored.outputs}
            self.shapes = Shapes(dims, dict(stored.dimensions))

    def lay_out(
        self,
        grid: Grid,
        status: NDArray[np.int8],
        attrs: Mapping[str, Any],
        cleared: Cells | None = None,
    ) -> None:
        """Grow to `grid`, whose axes begin with the stored labels, and set every cell's status.

        The status must allow for the stored cube's damage, which is mended. `cleared` cells lose
        their errors.
        """
        self.grid, self.status, self._checks = grid, np.array(status), Checks(grid)
        with writing(self.storage.path):
            self._put_if_changed(f"{DRIVER}/{ROOT}", json.dumps(GROUP).encode())
            if self.stored is not None:
                self._apply_staged(self.stored.staged)
            self._write_coordinates()
            for name in [*BOOKKEEPING, *self.shapes.dims, *optional_in(self.arrays)]:
                self._variable(name)
            self.arrays[CHECKS] = checks_like(self.arrays["status"])
            self._write_status(self.arrays["status"].indices())
            if self.stored is not None:
                self._mend(self.stored)
            if cleared is not None:
                texts = {"cell_error": np.full(cleared.size, "", object)}
                self._put(self._changed_chunks(texts, cleared))
            self.attrs |= {**attrs, "fixed": grid.fixed, "linked": list(grid.linked)}
            self.attrs |= {"coded": sorted(grid.coded)} if grid.coded else {}
            self.attrs["coordinates"] = " ".join([*grid.linked, *fixed_labels(grid)])  # for xarray
            self._commit()

    def annotate(self, attrs: Mapping[str, Any]) -> None:
        """Change some root attributes of a cube that has been laid out."""
        self.attrs |= attrs
        with writing(self.storage.path):
            self._commit()

    def misfits(self, records: Records) -> NDArray[Any]:
        """Each cell's error, if it were written now."""
        return np.asarray(self.shapes.copy().aligned(records, self._has_numbers)["cell_error"])

    def write(self, records: Records) -> None:
        """Store finished cells. One that fails keeps the result that it had, still outdated."""
        with writing(self.storage.path):
            before = self.shapes.copy()
            aligned = self.shapes.aligned(records, cache(self._has_numbers))
            self._grow(before)
            if WARNING in aligned and WARNING not in self.arrays:
                self._variable(WARNING)
                self._commit()
            replacing = has_result(self.status.flat[records.cells])
            kept = replacing & (aligned["status"] == Status.FAILED)
            chunks = self._changed_chunks({"cell_error": aligned["cell_error"]}, records.cells)
            columns = {
                name: aligned[name] if name in aligned else self._blank(name, records.cells.size)
                for name in self._cell_values
            }
            assert self._checks is not None
            columns[CHECKS] = self._checks.of_rows(records.cells, columns, self.shapes)
            chunks |= self._changed_chunks(columns, records.cells, ~kept)
            cells = records.cells[~kept]
            self.status.flat[cells] = aligned["status"][~kept]
            status = self.arrays["status"]
            touched = [index for index, _, _ in status.split(cells, self.status.ndim)]
            if np.any(replacing & ~kept):
                self._replace(chunks | status.encoded(self.status, touched))
            else:
                self._put(chunks)
                self._write_status(touched)

    @property
    def _cell_values(self) -> list[str]:
        return [*self.shapes.dims, "cell_seconds", "cell_run", *optional_in(self.arrays)]

    def _blank(self, name: str, count: int) -> NDArray[Any]:
        return np.broadcast_to(self.arrays[name].blank(()), (count, *self.shapes.of(name)))

    def _changed_chunks(
        self, columns: Mapping[str, Any], cells: Cells, among: Mask | None = None
    ) -> dict[str, bytes]:
        """The new bytes of each chunk that these values change, by its key."""
        ndim, changed, splits = len(self.grid.axes), {}, {}
        chosen = np.arange(cells.size) if among is None else np.flatnonzero(among)
        for name, column in columns.items():
            array = self.arrays[name]
            if (outer := array.chunks[:ndim]) not in splits:
                splits[outer] = array.split(cells[chosen], ndim)
            for index, which, rows in splits[outer]:
                for inner in array.indices(ndim):
                    key = array.key(index + inner)
                    old = self.storage.get(key)
                    part = column[np.ix_(chosen[which], *array.positions(inner, ndim))]
                    if old is None and array.dtype == object and not part.any():
                        continue
                    if inner and old == array.empty_content and np.isnan(part).all():
                        continue
                    try:
                        chunk = array.decode(old).copy()
                    except Unreadable:
                        chunk = array.blank(array.chunks)
                        self._reset_lost_cells(array, index + inner)
                    array.by_cell(chunk, ndim)[(rows, *corner(part.shape[1:]))] = part
                    if (new := array.encode(chunk)) != old:
                        changed[key] = new
        return changed

    def _reset_lost_cells(self, array: Chunked, index: Index) -> None:
        """Before an unreadable chunk is written afresh, the cells that relied on it are pending."""
        status = self.status[array.region(index[: self.status.ndim])]
        if np.any(lost := relies_on(array.name, status)):
            lost = lost & (array.name != "cell_seconds")
            self.damaged[array.key(index)] = int(np.count_nonzero(lost))
            status[lost] = Status.PENDING
            self._write_status(self.arrays["status"].indices())

    def _put(self, chunks: Mapping[str, bytes]) -> None:
        self.storage.put_all(chunks)
        self.storage.flush()

    def _put_if_changed(self, key: str, content: bytes) -> None:
        if self.storage.get(key) != content:
            self.storage.put(key, content)

    def _write_status(self, indices: Iterable[Index]) -> None:
        self.storage.flush()
        for key, content in self.arrays["status"].encoded(self.status, indices).items():
            self._put_if_changed(key, content)
        self.storage.flush()

    def _replace(self, chunks: Mapping[str, bytes]) -> None:
        """Change several chunks as one, so that no crash leaves a cell half old and half new."""
        folder = f"{STAGED}/{uuid.uuid4().hex}"
        staged = {key: f"{folder}/{number}" for number, key in enumerate(chunks)}
        self._put({staged[key]: content for key, content in chunks.items()})
        self._put({JOURNAL: json.dumps(staged).encode()})
        self._apply_staged(staged)

    def _apply_staged(self, staged: Mapping[str, str]) -> None:
        """Move a journal's chunks into place, `status` last. After a crash it can be repeated."""
        for is_status in (False, True):
            for key, source in staged.items():
                if key.startswith("status/") == is_status and self.storage.exists(source):
                    self.storage.move(source, key)
            self.storage.flush()
        self.storage.delete(JOURNAL)
        self.storage.delete(STAGED)
        self.storage.flush()

    def _mend(self, stored: Store) -> None:
        """Blank the damaged chunks, for plain xarray to read, and complete an earlier format."""
        damaged = set(stored.health.files)
        for name in [*self._cell_values, "cell_error", CHECKS]:
            array = self.arrays[name]
            if any(key.startswith(f"{name}/") for key in damaged):
                self._put_blanks(array, (i for i in array.indices() if array.key(i) in damaged))
            if stored.version == 1:
                gaps = (i for i in self._relied_on(array) if not self.storage.exists(array.key(i)))
                self._put_blanks(array, gaps)
        if (checks := stored.health.checks) is not None:
            array = self.arrays[CHECKS]
            self._put(array.encoded(checks, self._relied_on(array)))

    def _relied_on(self, array: Chunked) -> Iterator[Index]:
        return array.covering(np.asarray(relies_on(array.name, self.status)))

    def _put_blanks(self, array: Chunked, indices: Iterable[Index]) -> None:
        self.storage.put_all(dict.fromkeys(map(array.key, indices), array.empty_content))

    def _has_numbers(self, name: str) -> bool:
        if (array := self.arrays.get(name)) is None:
            return False
        status = self.stored.health.status if self.stored and not self._checks else self.status
        for index in array.covering(np.asarray(has_result(status))):
            with suppress(Unreadable):
                if not np.isnan(array.decode(self.storage.get(array.key(index)))).all():
                    return True
        return False

    def _grow(self, before: Shapes) -> None:
        """Commit the outputs and labels that are new, with blank chunks for the earlier cells."""
        now, ndim = self.shapes, len(self.grid.axes)
        names = [n for n in now.dims if n not in before.dims or now.of(n) != before.of(n)]
        for dim, labels in now.labels.items() if names else ():
            self._write_labels(dim, (dim,), labels)
        numbers = {}
        for name in names:
            old = self.arrays.get(name)
            if old and not before.dims[name]:  # an array's chunks have other keys than a number's
                numbers[name], old = self._numbers(old), None
            array = self._variable(name)
            had = set(old.indices(ndim)) if old else set()
            self._put_blanks(array, (i for i in self._relied_on(array) if i[ndim:] not in had))
        for name, (cells, values) in numbers.items():
            column = self.arrays[name].blank((cells.size, *now.of(name)))
            column.reshape(cells.size, np.prod(now.of(name)))[:, 0] = values
            self._put(self._changed_chunks({name: column}, cells))
        if names:
            self._commit()

    def _numbers(self, array: Chunked) -> tuple[Cells, NDArray[Any]]:
        """The cells that have a value in an output that is about to become a vector."""
        cells = np.flatnonzero(has_result(self.status))
        values = array.blank(cells.shape)
        for index, which, rows in array.split(cells, len(array.shape)):
            try:
                values[which] = array.decode(self.storage.get(array.key(index))).reshape(-1)[rows]
            except Unreadable:
                self._reset_lost_cells(array, index)
        return cells[~np.isnan(values)], values[~np.isnan(values)]

    def _write_coordinates(self) -> None:
        grid = self.grid
        for name, labels in (grid.axes | self.shapes.labels).items():
            self._write_labels(name, (name,), labels)
        for name, linked in grid.linked.items():
            self._write_labels(name, linked.dims, linked.values)
        for name, label in fixed_labels(grid).items():
            self._write_labels(name, (), label)

    def _write_labels(self, name: str, dims: tuple[str, ...], labels: NDArray[Any]) -> None:
        if name not in self.arrays:
            sizes, fill = dict(zip(dims, labels.shape, strict=True)), np.zeros((), labels.dtype)
            chunks = chunk_shape(labels.shape)
            self._add(Chunked.new(name, sizes, chunks, labels.dtype, fill.item(), "/"))
        array = self.arrays[name] = self.arrays[name].changed(shape=list(labels.shape))
        for key, content in array.encoded(labels, array.indices()).items():
            self._put_if_changed(key, content)
            if dims:  # a fixed value is in the root document too
                self._put_if_changed(f"{SPARE}/{key}", content)

    def _variable(self, name: str) -> Chunked:
        dims, trailing = self.shapes.dims.get(name, ()), self.shapes.of(name)
        shape = [*self.grid.shape, *trailing]
        if name not in self.arrays or len(self.arrays[name].shape) != len(shape):
            sizes = dict(zip([*self.grid.axes, *dims], shape, strict=True))
            if trailing:
                chunks = chunk_shape(self.grid.shape, trailing)
            elif "status" in self.arrays:
                chunks = self.arrays["status"].chunks
            else:
                chunks = chunks_for(np.asarray(self.status != Status.SKIPPED.value))
            self._add(Chunked.new(name, sizes, chunks, *kind_of(name), "." if dims else "/"))
        attributes = {"attributes": _STATUS_ATTRS} if name == "status" else {}
        self.arrays[name] = self.arrays[name].changed(shape=shape, **attributes)
        return self.arrays[name]

    def _add(self, array: Chunked) -> None:
        """Whatever an interrupted commit left in a new array's place is removed."""
        if (name := array.name) not in self.arrays:
            if self.storage.exists(name) and name.casefold() in map(str.casefold, self.arrays):
                raise RunError(
                    f"This disk cannot tell {name} from a name that differs only in letter case. "
                    "Rename one of them."
                )
            self.storage.delete(name)
            self.storage.put(f"{name}/{ROOT}", json.dumps(array.metadata).encode())
        self.arrays[name] = array

    def _commit(self) -> None:
        self.attrs["format_version"] = FORMAT_VERSION
        self.attrs |= {"outputs": list(self.shapes.dims), "dimensions": list(self.shapes.labels)}
        described = {name: array.metadata for name, array in self.arrays.items() if name != CHECKS}
        for name, metadata in described.items():
            self._put_if_changed(f"{name}/{ROOT}", json.dumps(metadata).encode())
        root = encode_root(self.attrs, described)
        for key in reversed(ROOTS):  # the spare first
            self.storage.flush()
            self._put_if_changed(key, root)
        self.storage.flush()
