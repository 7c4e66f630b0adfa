"""Integrals under the test law, each refined until it is within a tolerance.

Every setting is refined by its own errors alone, so a cell's numbers do not depend on which other
cells share its call. They do share the values at their nodes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from orchestrator.parts.quadrature import Quadrature
from solvers.arrays import FloatArray, spans

_FIRST_ROWS, _MOST_ROWS = 16, 4096  # training rows at which a fit is searched for spikes
_MOST_NODES = 2**20


@dataclass(frozen=True, eq=False)
class Integrand:
    """Several functions of x, each for several settings.

    at       from T to (len(T), functions, settings). The first is a squared error, and the last
             is the truth
    judged   how many of the first must meet the tolerance
    allowed  from the size of those, (judged, settings), to the error that each may have
    total    from masses and values to the results, (results, settings)
    """

    at: Callable[[FloatArray], FloatArray]
    judged: int
    allowed: Callable[[FloatArray], FloatArray]
    total: Callable[[FloatArray, FloatArray], FloatArray]


def integrate(
    integrand: Integrand, test: Quadrature, rows: FloatArray, memory: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The results; and the size and the error of each judged function's integral."""
    judged, size, n = integrand.judged, len(test.nodes), len(rows)
    rows = rows[: _MOST_ROWS if test.refines and rows.shape[1] == 1 else 0]
    few, row_keys = rows[:_FIRST_ROWS], -np.arange(1, len(rows) + 1, dtype=np.float64)
    first = integrand.at(np.vstack([test.nodes, few]) if len(few) else test.nodes)
    results = integrand.total(test.weights, first[:size])
    sizes, errors, regions = _survey(test, first[:size], few, first[size:], judged, n)
    if not len(unmet := np.flatnonzero((errors > integrand.allowed(sizes)).any(axis=0))):
        return results, sizes, errors

    # A fit that spikes does so at most of its rows, and only then are they all searched.
    spikes = test.unseen(first[:size, :judged], np.zeros(size), few, first[size:, :judged], 1)
    has_spikes = np.broadcast_to(spikes, regions.shape).sum(axis=(0, 1)) > 0
    known = _Known(integrand.at, np.append(test.keys, row_keys[: len(few)]), first, max(size, 1024))
    most = min(_MOST_NODES, memory // (4 * first[0].nbytes))
    first_sizes = sizes.copy()
    for setting in unmet.tolist():
        rule, here, own = test, regions[..., setting], first_sizes.copy()
        searched = slice(None if has_spikes[setting] else 0)
        while np.any(errors[:, setting] > (allowed := integrand.allowed(own)[:, setting])):
            finer = rule.refined((here / np.maximum(allowed, 1e-300)).max(axis=1))
            if finer is None or len(finer.nodes) > most:
                break
            rule, values = finer, known.at(finer.keys, finer.nodes, setting)
            at_rows = known.at(row_keys[searched], rows[searched], setting)
            found = _survey(rule, values, rows[searched], at_rows, judged, n)
            own[:, setting], errors[:, setting], here = (each[..., 0] for each in found)
            results[:, setting] = integrand.total(rule.weights, values)[:, 0]
        sizes[:, setting] = own[:, setting]
    return results, sizes, errors


def _survey(
    rule: Quadrature, values: FloatArray, rows: FloatArray, at_rows: FloatArray, judged: int, n: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    errors, regions = rule.errors(values[:, :judged])
    each = n / max(len(rows), 1)
    unseen = rule.unseen(values[:, :judged], values[:, -1, 0], rows, at_rows[:, :judged], each)
    regions += unseen
    errors += np.sum(unseen, axis=0) if np.ndim(unseen) else 0
    return np.tensordot(rule.weights, np.abs(values[:, :judged]), 1), errors, regions


@dataclass(eq=False)
class _Known:
    """A function's values so far, by the keys of their nodes."""

    function: Callable[[FloatArray], FloatArray]
    keys: FloatArray
    values: FloatArray
    at_once: int  # nodes, as many as the cell's memory was reckoned for

    def at(self, keys: FloatArray, nodes: FloatArray, setting: int) -> FloatArray:
        if (new := ~np.isin(keys, self.keys)).any():
            T, self.keys = nodes[new], np.append(self.keys, keys[new])
            found = [self.function(T[some]) for some in spans(len(T), self.at_once)]
            self.values = np.concatenate([self.values, *found])
        order = np.argsort(self.keys, kind="stable")
        return self.values[order[np.searchsorted(self.keys, keys, sorter=order)], :, setting, None]
