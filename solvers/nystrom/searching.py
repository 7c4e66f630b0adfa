"""Searching for the points at which a basis is furthest from the exact fit.

That distance can be a thousand times larger in one small region than anywhere else, so probes that
know nothing of the basis would often miss it.
"""

from functools import partial

import numpy as np

import solvers.linalg.blas as blas
import solvers.linalg.probes as probes
from solvers.arrays import FloatArray, spans
from solvers.kernels.base import TILE
from solvers.nystrom.basis import NystromBasis
from solvers.problem import Problem

_CANDIDATES = 768
_REPLACED = 24  # probes


def worst_probes(
    problem: Problem, basis: NystromBasis, sample: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Fresh probes, the last being the points t of largest ‖k(t, rows) − ⟨φ(t), φ(rows)⟩‖."""
    kernel, at = problem.kernel, problem.at
    features = partial(basis.features, kernel)
    spanned = [np.square(features(sample[some])).sum(axis=1) for some in spans(len(sample), TILE)]
    rows = sample[np.argsort(np.concatenate(spanned) - kernel.diagonal(sample))[:TILE]]
    at_rows = features(rows)

    def omitted(points: FloatArray) -> FloatArray:
        E = kernel.matrix(points, rows)
        blas.subtract_product(E, features(points), at_rows)
        squares: FloatArray = np.vecdot(E, E)
        return squares

    # The centres are spread evenly over the data, so they favour where it is thin.
    spread = np.unique(np.vstack([rng.permutation(basis.centers)[:TILE], rows]), axis=0)
    candidates = probes.inside(probes.around(spread, _CANDIDATES, rng), sample)
    if at is not None:
        candidates = np.vstack([candidates, probes.outline(at)])
    scores = np.concatenate([omitted(candidates[some]) for some in spans(len(candidates), TILE)])
    points = probes.probe_points(sample, at, int(rng.integers(1, 2**31)))
    points[-_REPLACED:] = candidates[np.argsort(scores)[-_REPLACED:]]
    return points
