"""What the cells' own code may have got wrong: its warnings, and replicates that are copies."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd

from orchestrator.analysis.scope import Mark, Scope
from orchestrator.cube.layout import WARNING
from orchestrator.cube.summary import warning_groups, warning_lines
from orchestrator.errors import counted

_CELLS_COMPARED = 10**6


def notices(scope: Scope) -> list[str]:
    found = []
    if WARNING in scope.data:
        texts = scope.at(scope.data[WARNING].variable, scope.marks.values >= Mark.FAILED.value)
        found += warning_lines(warning_groups(text for text in texts if isinstance(text, str)))
    if copies := _copies(scope):
        found.append(
            f"In {counted(copies, 'cell')} every output is identical to that of another "
            f"{scope.over} at the same point. If they should be independent draws, the intervals "
            f"are too narrow: draw from orchestrator.stream({scope.over}, ...). If nothing is "
            "random, say `over: null`."
        )
    return found


def _copies(scope: Scope) -> int:
    """How many replicates repeat another. Counts and shares may well do so by chance."""
    if scope.replicates_if_clear not in scope.marks.dims or not scope.outputs:
        return 0
    done = scope.done.values.copy()
    cells = np.flatnonzero(done)
    done.flat[cells[_CELLS_COMPARED:]] = False
    at = np.array(np.unravel_index(cells[:_CELLS_COMPARED], done.shape))
    at[scope.marks.dims.index(scope.replicates)] = 0
    table = pd.DataFrame({"cell_point": np.ravel_multi_index(tuple(at), done.shape)})
    varying, key = [], np.zeros(len(table), np.uint64)
    for name in scope.outputs:
        table["cell_value"] = scope.at(scope.data[name].variable, done)
        key = 31 * key + pd.util.hash_pandas_object(table, index=False).to_numpy()
        if not pd.Series(key).duplicated().any():
            return 0
        varying.append(table.groupby("cell_point")["cell_value"].nunique().max() > 1)
    repeats = np.flatnonzero(pd.Series(key).duplicated())
    sample = np.zeros_like(done)
    sample.flat[cells[repeats[:: 1 + repeats.size // 100]]] = True
    judged = [n for n, v in zip(scope.outputs, varying, strict=True) if v or not any(varying)]
    values = (scope.at(scope.data[name].variable, sample) for name in judged)
    is_continuous = any(np.mean([*map(_is_irregular, each.tolist())]) > 0.5 for each in values)
    return repeats.size if is_continuous else 0


def _is_irregular(value: float) -> bool:
    """Whether it is no ratio of small whole numbers, times a power of two."""
    digits = math.frexp(value)[0]
    return math.isfinite(digits) and abs(Fraction(digits).limit_denominator(10**5) - digits) > 1e-14
