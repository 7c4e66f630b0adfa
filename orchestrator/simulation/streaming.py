"""A spread cell whose rows are made on the workers, so that n is not bounded by any one memory."""

import math
import pickle
from dataclasses import replace
from typing import Any

import numpy as np

from orchestrator.parts.data import Fitted, Settings
from orchestrator.simulation.sample import BLOCK, Sample
from solvers.arrays import FloatArray, spans
from solvers.solving import solve_quietly
from solvers.transfer.paths import Path

_CHUNK_VALUES, _MIN_CHUNKS = 2**23, 16


def streamed_path(sample: Sample, settings: Settings, draws: int) -> Fitted:
    """Ridge's fits to the signal and to each draw of the noise, which are a local cell's."""
    X, Y, weights = _lazy_rows(replace(sample), draws)  # a copy, without what it has drawn
    options: dict[str, Any] = vars(settings.solving) | {"at": settings.shifted}
    fit = solve_quietly(sample.kernel, X, Y, settings.log_lam, weights=weights, **options)
    path = Path(fit, np.array(fit.error))
    return Fitted(path, solves=[path])


def _lazy_rows(sample: Sample, draws: int) -> tuple[Any, Any, Any]:
    """X; the signal and each draw of the noise, as columns; and the weights, or None."""
    import cloudpickle  # type: ignore[import-untyped]
    import dask.array as da

    n, d, weighted = sample.n, sample.d, sample.weighting is not None
    width = d + 1 + draws + weighted
    height = BLOCK * max(1, min(_CHUNK_VALUES // width, n // _MIN_CHUNKS) // BLOCK)
    packed = cloudpickle.dumps((_table, sample, draws))

    # Nested, so that it travels by value and the scheduler need not import this package.
    def chunk(block_id: tuple[int, int]) -> Any:
        make, *arguments = pickle.loads(packed)
        return make(*arguments, block_id[0] * height, min((block_id[0] + 1) * height, n))

    heights = tuple(min(height, n - i * height) for i in range(math.ceil(n / height)))
    table = da.map_blocks(chunk, chunks=(heights, (width,)), meta=np.empty((0, 0)))
    return table[:, :d], table[:, d : d + 1 + draws], table[:, -1] if weighted else None


def _table(sample: Sample, draws: int, start: int, stop: int) -> FloatArray:
    blocks = []
    for rows in spans(stop, BLOCK, start):
        signal = sample.truth(X := sample.inputs_at(rows))
        columns = [X, signal, sample.noises_at(rows, X, signal, draws)]
        if sample.weighting is not None:
            weights = sample.weights_at(X)
            columns.append(np.ones(len(X)) if weights is None else weights)
        blocks.append(np.column_stack(columns))
    return np.concatenate(blocks)
