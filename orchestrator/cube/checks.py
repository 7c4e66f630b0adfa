"""A checksum for each cell, over its labels, its run and its outputs.

A chunk's own checksum shows that it was once written whole. This shows that the chunks agree, which
they need not in a copy made during a run. It is a sum over the values that are not NaN, so it
stays the same when the cube grows or is sorted. Cubes store it, so the scheme is fixed.
"""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.cube.ragged import Ragged, Rows
from orchestrator.cube.records import Shapes
from orchestrator.spec.grid import Cells, Grid


class Checks:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._labels = [
            np.broadcast_to(_label_bits(name, grid.values[name]), grid.shape)
            for name in (*grid.axes, *grid.linked)
        ]

    def of_cells(self, where: Any, runs: NDArray[Any]) -> NDArray[Any]:
        """The term for the labels and the run of the cells at this index of the grid."""
        return _mixed(sum((bits[where] for bits in self._labels), np.atleast_1d(runs).astype("u8")))

    def of_rows(self, cells: Cells, columns: Mapping[str, Rows], shapes: Shapes) -> NDArray[Any]:
        """The checksums of some cells, from columns with a row for each."""
        sums = self.of_cells(self._grid.positions(cells), np.asarray(columns["cell_run"]))
        for name, dims in shapes.dims.items():
            column, labels = columns[name], {dim: shapes.labels[dim] for dim in dims}
            if isinstance(column, Ragged):
                np.add.at(sums, column.at[0], _of_entries(name, column, labels))
            elif any(column.strides) or not np.isnan(column.flat[:1]).all():  # or it is one NaN
                sums += of_output(name, column, labels)
        return sums.astype(np.uint32)


def of_output(name: str, values: NDArray[Any], labels: Mapping[str, Any]) -> NDArray[Any]:
    """The term for an output's values, whose last dimensions have these labels."""
    values = np.atleast_1d(values)
    bits = values.view("u8") + _salt(name)
    for after, (dim, each) in enumerate(reversed(list(labels.items()))):
        bits += _label_bits(dim, each).reshape(-1, *[1] * after)
    terms = np.where(np.isnan(values), np.uint64(0), _mixed(bits))
    return np.asarray(terms.sum(axis=tuple(range(-len(labels), 0)), dtype="u8"))


def _of_entries(name: str, rows: Ragged, labels: Mapping[str, Any]) -> NDArray[Any]:
    """The same terms, one for each entry."""
    dims = zip(labels.items(), rows.at[1:], strict=True)
    bits = (_label_bits(dim, each)[at] for (dim, each), at in dims)
    return _mixed(sum(bits, rows.values.view("u8") + _salt(name)))


def _label_bits(name: str, labels: NDArray[Any]) -> NDArray[Any]:
    """The label 0 adds nothing, since a number may later become the first entry of a vector."""
    if labels.dtype.kind in "biuf":
        return _mixed((labels + 0.0).view("u8") * _salt(name))
    texts, which = np.unique(labels, return_inverse=True)
    return _mixed(np.array([*map(_salt, texts.tolist())])[which.reshape(labels.shape)])


def _salt(text: str) -> np.uint64:
    return np.uint64(2 * zlib.crc32(text.encode(errors="replace")) + 1)


def _mixed(bits: NDArray[Any]) -> NDArray[Any]:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> 31))
