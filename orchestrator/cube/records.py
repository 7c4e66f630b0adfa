"""Cells with their values, on their way into a cube."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.cube.layout import kind_of
from orchestrator.spec.grid import Cells


@dataclass(frozen=True)
class Records:
    """Outputs and bookkeeping, each with an entry for each cell or one for all.

    The entries of an array output are objects: an `ArrayOutput`, or NaN where it was left out.
    """

    cells: Cells
    values: Mapping[str, Any]

    @staticmethod
    def joined(parts: Sequence["Records"]) -> "Records":
        names = dict.fromkeys(name for part in parts for name in part.values)
        values = {name: np.concatenate([part.column(name) for part in parts]) for name in names}
        return Records(np.concatenate([part.cells for part in parts]), values)

    def column(self, name: str) -> NDArray[Any]:
        dtype, unwritten = kind_of(name)
        values = self.values.get(name, unwritten)
        is_objects = isinstance(values, np.ndarray) and values.dtype == object
        return np.broadcast_to(np.asarray(values, None if is_objects else dtype), self.cells.shape)
