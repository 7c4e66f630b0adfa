"""Reading a cube as it was last committed, in the order in which it is stored."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.cube.checks import Checks, of_output
from orchestrator.cube.chunks import Chunked, Index, Unreadable, checks_like, corner
from orchestrator.cube.layout import CHECKS, JOURNAL, SPARE, WARNING, Status, has_result, relies_on
from orchestrator.cube.ragged import Ragged, is_sparse
from orchestrator.cube.root import read_root
from orchestrator.cube.storage import storage_at
from orchestrator.errors import InputError, counted
from orchestrator.formulas import Formula
from orchestrator.locations import Given, Location, locate
from orchestrator.programs.environment import sealed_runs
from orchestrator.spec.grid import Cells, Grid, Linked, Mask

_CELLS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Health:
    """Each cell's status once the damage is allowed for. The `lost` cells count as pending."""

    status: NDArray[np.int8]
    lost: Cells
    files: list[str]
    torn: int  # how many are lost because their chunks disagree
    checks: NDArray[Any] | None  # each cell's checksum, if the cube's format has none


class Store:
    """A view of one commit: axes that grow and outputs that appear later are not in it."""

    def __init__(self, path: Given) -> None:
        self.path = locate(path)
        self.storage = storage_at(self.path)
        self.attrs, described, damaged = read_root(self.storage)
        runs, self.attrs["runs"] = self.attrs["runs"], sealed_runs(self.attrs["runs"])
        self.is_sealed = runs == self.attrs["runs"]  # as it is stored
        self.version: int = self.attrs["format_version"]
        self._damaged = dict.fromkeys(damaged)
        self._held: Counter[str] = Counter()  # an array output's values, without its padding
        self.omitted: list[str] = []  # chunks of format 1 that are either all NaN or lost
        self.arrays = {name: Chunked(name, metadata) for name, metadata in described.items()}
        if self.version >= 3:
            self.arrays[CHECKS] = checks_like(self.arrays["status"])
        self.staged: dict[str, str] = {}  # where the chunks of an unfinished replacement wait
        with suppress(ValueError):  # without a journal, its cells are still outdated
            self.staged = json.loads(self.storage.get(JOURNAL) or b"{}")

    @property
    def outputs(self) -> list[str]:
        return list(self.attrs["outputs"])

    @property
    def runs(self) -> list[dict[str, Any]]:
        return list(self.attrs["runs"])

    @cached_property
    def grid(self) -> Grid:
        fixed, linked = self.attrs["fixed"], self.attrs["linked"]
        grid = Grid(
            fixed={name: tuple(v) if isinstance(v, list) else v for name, v in fixed.items()},
            axes={name: self._labels(name) for name in self.arrays["status"].dims},
            linked={name: Linked(self.arrays[name].dims, self._labels(name)) for name in linked},
            coded=frozenset(self.attrs.get("coded", ())),
        )
        for name in (*grid.axes, *linked) if self.version == 1 else ():
            self._require_labels(grid, name)
        return grid

    @cached_property
    def dimensions(self) -> dict[str, NDArray[Any]]:
        """The labels of the array outputs' own dimensions."""
        return {name: self._labels(name) for name in self.attrs.get("dimensions", [])}

    def trailing(self, name: str) -> tuple[str, ...]:
        """An array output's own dimensions, which follow the grid's axes."""
        return self.arrays[name].dims[len(self.grid.axes) :]

    @cached_property
    def status(self) -> NDArray[np.int8]:
        """As stored, and pending where that is unreadable. `health` also checks the values."""
        return self.read("status")

    @cached_property
    def health(self) -> Health:
        """Read every chunk that a cell relies on."""
        _ = self.grid, self.dimensions  # reading the labels notes any damage to them
        status = self.status.copy()
        lost = np.zeros(status.shape, bool)
        array = self.arrays["status"]
        if unknown := [index for index in array.indices() if array.key(index) in self._damaged]:
            ran = self.read("cell_run") > 0
            for region in map(array.region, unknown):
                lost[region] = ran[region]
        sums, checks = np.zeros(status.shape, np.uint32), Checks(self.grid)
        torn = np.zeros(status.shape, bool)
        names = [*self.outputs, "cell_seconds", "cell_error", "cell_run", CHECKS]
        for name in filter(self.arrays.__contains__, names):
            relying = np.asarray(relies_on(name, status))
            for region, inner, values in self._relied_on(name, relying, lost):
                term = None
                if name == CHECKS:
                    torn[region] |= relying[region] & (sums[region] != values)
                elif name == "cell_run":
                    torn[region] |= relying[region] & ((values < 1) | (values > len(self.runs)))
                    term = checks.of_cells(region, values)
                elif name in self.attrs["outputs"]:
                    dims = zip(self.trailing(name), inner, strict=True)
                    term = of_output(name, values, {d: self.dimensions[d][at] for d, at in dims})
                    self._held[name] += int(np.count_nonzero(values == values)) if inner else 0
                if term is not None:
                    sums[region] += term.astype(np.uint32).reshape(sums[region].shape)
        for index in array.indices() if WARNING in self.arrays else ():
            try:
                if (content := self.storage.get(self.arrays[WARNING].key(index))) is not None:
                    self.arrays[WARNING].decode(content)
            except Unreadable:
                self._damaged[self.arrays[WARNING].key(index)] = None
        if self.version == 1:
            self._find_lost_outputs(has_result(status), lost)
        torn &= ~lost
        if torn.any():  # or else a driver was replacing them as they were read
            latest = Store(self.path)
            torn &= self.is_as_recent_as(latest) and latest.status == status
        status[lost | torn] = Status.PENDING
        files, old = list(self._damaged), sums if self.version < 3 else None
        return Health(status, np.flatnonzero(lost | torn), files, int(torn.sum()), old)

    def is_as_recent_as(self, other: "Store") -> bool:
        return self.arrays == other.arrays and len(self.runs) == len(other.runs)

    def _relied_on(self, name: str, relying: Mask, lost: Mask) -> Iterator[tuple[Any, Any, Any]]:
        """Each such chunk's cells, own positions and values. If it is unreadable, they are lost."""
        array, ndim = self.arrays[name], relying.ndim
        for index in array.covering(relying):
            region, inner = array.region(index[:ndim]), array.positions(index[ndim:], ndim)
            try:
                if (chunk := self._chunk(array, index)) is not array.empty:
                    yield region, inner, chunk[corner((*lost[region].shape, *map(len, inner)))]
            except Unreadable:
                self._damaged[array.key(index)] = None
                if name != "cell_seconds":  # a time is not worth computing a cell again
                    lost[region] |= relying[region]

    def _find_lost_outputs(self, done: Mask, lost: Mask) -> None:
        """Format 1 left out a chunk that was all NaN, but not every output's, nor just its file."""
        status = self.arrays["status"]
        for index in status.covering(np.asarray(done)):
            keys = [self.arrays[name].key(index) for name in self.outputs]
            absent = [key for key in keys if not self.storage.exists(key)]
            folders = {key: self.path / key.rpartition("/")[0] for key in absent if index}
            emptied = [key for key, at in folders.items() if _is_empty_folder(at)]
            if gone := absent if absent == keys else emptied:
                self._damaged |= dict.fromkeys(gone)
                lost[status.region(index)] |= done[status.region(index)]
            else:
                self.omitted += absent

    @property
    def damage(self) -> str | None:
        """The damaged files and what they cost, in words, if there are any."""
        files, lost = self.health.files, self.health.lost.size
        faults = [f"damaged or missing files: {listed(files)}"] if files else []
        if self.health.torn:
            faults.append("damaged cells, whose files disagree, as in a copy made during a run")
        cost = f"{counted(lost, 'cell')} must be computed again." if lost else "No result is lost."
        return f"{self.path} has {'; and '.join(faults)}. {cost}" if faults else None

    def _chunk(self, array: Chunked, index: Index) -> NDArray[Any]:
        key = array.key(index)
        content = self.storage.get(self.staged[key]) if key in self.staged else None
        content = self.storage.get(key) if content is None else content
        # Format 1 left out blank chunks. A used chunk of `cell_run` or `cell_error` is never blank.
        omitted = self.version == 1 and array.name not in ("cell_run", "cell_error")
        return array.empty if content is None and omitted else array.decode(content)

    def read(self, name: str) -> NDArray[Any]:
        """A whole array of bookkeeping, which is blank where it is unreadable."""
        array = self.arrays[name]
        values = array.blank(array.shape)
        for index in array.indices():
            part = values[array.region(index)]
            try:
                part[...] = self._chunk(array, index)[corner(part.shape)]
            except Unreadable:
                if name == "status":
                    self._damaged[array.key(index)] = None
        return values

    def take(self, names: Iterable[str], cells: Cells) -> dict[str, Any]:
        """Each array with a row for each of these cells, which `health` must have found intact.

        One that would be large and mostly padding is `Ragged`.
        """
        ndim, columns = len(self.grid.axes), dict[str, Any]()
        splits: dict[tuple[int, Index], list[tuple[Index, Cells, Cells]]] = {}

        def parts(array: Chunked) -> Iterator[tuple[Any, Any]]:
            for start in range(0, cells.size, _CELLS_AT_ONCE):
                if (key := (start, array.chunks[:ndim])) not in splits:
                    splits.clear()
                    splits[key] = array.split(cells[start : start + _CELLS_AT_ONCE], ndim)
                for index, which, rows in splits[key]:
                    for inner in array.indices(ndim):
                        if (chunk := self._intact_chunk(array, index + inner)) is not array.empty:
                            at = array.positions(inner, ndim)
                            values = array.by_cell(chunk, ndim)[(rows, *corner((*map(len, at),)))]
                            yield np.ix_(start + which, *at), values

        for name in names:
            array = self.arrays[name]
            shape = (cells.size, *array.shape[ndim:])
            if shape[1:] and is_sparse(self._held[name], math.prod(shape)):
                columns[name] = Ragged(shape, parts(array))
                continue
            columns[name] = array.blank(shape)
            for where, values in parts(array):
                columns[name][where] = values
        return columns

    def _intact_chunk(self, array: Chunked, index: Index) -> NDArray[Any]:
        try:
            return self._chunk(array, index)
        except Unreadable:
            if array.name in ("cell_seconds", "cell_error", WARNING):
                return array.empty
            raise InputError(
                f"{self.path / array.key(index)} changed while it was being read. Try again."
            ) from None

    def _labels(self, name: str) -> NDArray[Any]:
        array = self.arrays[name]
        values = array.blank(array.shape)
        for index in array.indices():
            part, key = values[array.region(index)], array.key(index)
            try:
                chunk = self._chunk(array, index)
            except Unreadable:
                self._damaged[key] = None
                try:
                    chunk = array.decode(self.storage.get(f"{SPARE}/{key}"))
                except Unreadable:
                    raise self._unlabelled(name) from None
            part[...] = chunk[corner(part.shape)]
        labels = np.array(values.tolist(), dtype=str) if values.dtype == object else values
        if array.dims == (name,) and np.count_nonzero(labels == np.zeros((), labels.dtype)) > 1:
            raise self._unlabelled(name)  # a chunk that is lost, or older than the root
        return labels

    def _require_labels(self, grid: Grid, name: str) -> None:
        """Format 1 left out a chunk of zeros, so only the spec can tell whether one is lost."""
        array, spec = self.arrays[name], self.attrs["spec"]
        absent = [index for index in array.indices() if not self.storage.exists(array.key(index))]
        if absent and name in spec["derive"]:
            values = grid.with_derived(name, Formula(spec["derive"][name])).linked[name].values
            if any(values[array.region(index)].astype(bool).any() for index in absent):
                raise self._unlabelled(name)
        elif absent and not np.isin(spec["grid"][name], grid.values[name]).all():
            raise self._unlabelled(name)

    def _unlabelled(self, name: str) -> InputError:
        return InputError(
            f"The labels in {self.path / name} are damaged, so the cells cannot be told apart. "
            "Restore that folder from a copy, or compute the study again with another --out."
        )


def _is_empty_folder(path: Location) -> bool:
    storage = storage_at(path)
    return storage.exists() and storage.is_vacant()


def listed(files: list[str]) -> str:
    return ", ".join(files[:3]) + (f" and {len(files) - 3:,} more" if len(files) > 3 else "")
