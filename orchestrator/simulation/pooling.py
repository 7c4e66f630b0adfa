"""A prediction from pools of rows, averaged over as many pools as its tolerance needs."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import astuple

import numpy as np

from orchestrator.errors import InputError
from solvers.arrays import FloatArray
from solvers.kernels.base import KernelLike
from solvers.theory.equivalents import Prediction
from solvers.theory.pool import Pool, pool_bytes

TESTS = 1000  # rows beside each pool
UNKNOWN = Prediction(math.nan, math.nan, error=math.nan)

_SMALLEST, _FEWEST, _WORK = 400, 4, 6e9  # rows; pools; and the sum of their sizes cubed
_MAX_CACHED = 100_000
_predictions: dict[bytes, Prediction] = {}  # most are the same for every seed


class NoPrediction(Exception):
    """None applies, for this reason."""

    @property
    def remark(self) -> str:
        return f"Some cells have no prediction, and theirs is NaN: {self}"


def pool_size(n: int) -> int:
    return max(2 * n, _SMALLEST)


def check_pool(rows: int, tests: int, memory: int) -> None:
    if (needed := pool_bytes(rows, tests)) > memory:
        raise InputError(
            f"it is predicted from a pool of {rows:,} rows, which needs a memory of {needed:.2g}. "
            "Raise memory, or give so large an n a study without theory."
        )


def from_pools(
    draw: Callable[[int], Pool], kernel: KernelLike, lam: float, tol: float, is_whole: bool = False
) -> Prediction:
    """Its error includes the half-width of a 95% interval, unless the one pool `is_whole`."""
    from scipy.special import stdtrit

    pool = draw(0)
    content: list[FloatArray] = [*astuple(pool), np.array([lam, tol])]
    content.append(np.asarray(kernel(pool.X, pool.X[:16])))
    if (key := hashlib.sha256(b"".join(c.tobytes() for c in content)).digest()) in _predictions:
        return _predictions[key]
    found, error = [pool.predict(kernel, lam)], 0.0
    most = 1 if is_whole else max(_FEWEST, int(_WORK / np.count_nonzero(pool.chances) ** 3))
    while len(found) < min(most, 64) and math.isfinite(found[-1].risk):
        found.append(draw(len(found)).predict(kernel, lam))
        risks, count = np.array([each.risk for each in found]), len(found)
        with np.errstate(invalid="ignore"):
            spread = risks.std(ddof=1) / (risks.mean() + 1e-300)
        error = float(stdtrit(count - 1, 0.975) * spread / math.sqrt(count))
        if count >= _FEWEST and error <= 0.9 * tol:
            break
    bias2, variance, own = np.mean([(f.bias2, f.variance, f.error) for f in found], axis=0).tolist()
    if len(_predictions) > _MAX_CACHED:
        _predictions.clear()
    error = own + error if math.isfinite(bias2) else math.inf
    return _predictions.setdefault(key, Prediction(bias2, variance, error=error))
