"""An array output that is mostly padding, held as its entries alone."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

SMALL_VALUES = 10**7  # no more than this are held whole, however sparse they are
SPARSE_SHARE = 0.25


def is_sparse(held: int, size: int) -> bool:
    return size > SMALL_VALUES and held < SPARSE_SHARE * size


class Ragged:
    """Stands in for an array with a row for each cell. A selection comes back padded with NaN."""

    dtype = np.dtype(float)

    def __init__(self, shape: tuple[int, ...], parts: Iterable[tuple[Any, Any]]) -> None:
        """Each part is an `np.ix_` of positions, and the values there."""
        self.shape = shape
        self.at, self.values = np.zeros((len(shape), 0), np.intp), np.zeros(0)
        self._add(parts)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> NDArray[Any]:
        """Rows, or an `np.ix_` of rows and positions."""
        given = [*map(np.ravel, key if isinstance(key, tuple) else [key])]
        wanted = [*given, *map(np.arange, self.shape[len(given) :])]
        block = np.full([*map(len, wanted)], np.nan)
        if not block.size:
            return block
        distinct, places = zip(*(np.unique(w, return_inverse=True) for w in wanted), strict=True)
        near = slice(*np.searchsorted(self.at[1], [distinct[1][0], distinct[1][-1] + 1]))
        at, values = self.at[:, near], self.values[near]
        keep = np.all([*map(np.isin, at, distinct)], axis=0)
        if keep.any():
            block[tuple(map(np.searchsorted, distinct, at[:, keep]))] = values[keep]
            block = block[np.ix_(*places)]
        return block

    def __setitem__(self, rows: NDArray[Any], new: Any) -> None:
        keep = ~np.isin(self.at[0], rows)
        self.at, self.values = self.at[:, keep], self.values[keep]
        self._add([(np.ix_(rows, *map(np.arange, self.shape[1:])), new)])

    def take(self, order: NDArray[Any], axis: int) -> "Ragged":
        """With the positions along one axis permuted."""
        moved = Ragged(self.shape, [])
        moved.at, moved.values = self.at.copy(), self.values
        moved.at[axis] = np.argsort(order)[self.at[axis]]
        moved._add([])
        return moved

    def _add(self, parts: Iterable[tuple[Any, Any]]) -> None:
        at, values = [self.at], [self.values]
        for where, block in parts:
            found = np.nonzero(~np.isnan(block))
            at.append(np.array([np.ravel(w)[i] for w, i in zip(where, found, strict=True)]))
            values.append(block[found])
        self.at = np.concatenate(at, axis=1)
        order = np.argsort(self.at[1], kind="stable")  # so that a chunk's entries lie together
        self.at, self.values = self.at[:, order], np.concatenate(values)[order]


Rows = NDArray[Any] | Ragged


def entries(rows: Rows, which: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The positions and the values of all that is not NaN in some rows, which are in order."""
    if isinstance(rows, Ragged):
        keep = np.isin(rows.at[0], which)
        at = rows.at[:, keep]
        at[0] = np.searchsorted(which, at[0])
        return at, rows.values[keep]
    block = rows[which]
    found = np.nonzero(~np.isnan(block))
    return np.array(found), block[found]
