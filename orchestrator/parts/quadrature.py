"""Nodes and masses for integrals under a law. A rule can tell its own error, and refine itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import numpy as np

from orchestrator.streams import stream
from solvers.arrays import FloatArray, Mask

Place = Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray, Mask]]
"""From points U of the unit cube, and 1 − U, to a law's points. With each come its mass, up to a
constant, and whether it stands for a tail that is out of reach."""

_POLE = 5  # a panel with a pole holds up to this many times what its nodes suggest
_BLOCKS = 8
_NARROWEST = 2.0**-42
_SIMPSON = np.array([1, 4, 2, 4, 1]) / 12


@dataclass(frozen=True, eq=False)
class Quadrature:
    """A fixed sample, whose only error is sampling error. The subclasses are rules that refine."""

    nodes: FloatArray  # (size, d)
    weights: FloatArray  # (size,)

    refines = False

    @staticmethod
    def of_sample(nodes: FloatArray) -> "Quadrature":
        return Quadrature(nodes, np.full(len(nodes), 1 / len(nodes)))

    def squared_norm(self, values: FloatArray) -> FloatArray:
        """‖f‖² from f at the nodes, for each column."""
        return self.weights @ np.square(values)

    def risk(self, predictions: FloatArray, truth: FloatArray) -> FloatArray:
        """‖f̂ − f‖² for each column of the predictions."""
        gaps = predictions - truth[:, None]
        return self.weights @ np.square(gaps, out=gaps)

    @property
    def keys(self) -> FloatArray:
        """A number for each node, which stays the same in every refinement."""
        return np.arange(float(len(self.nodes)))

    def errors(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The error of each integral, (functions, settings), and each region's part in it."""
        return np.zeros(values.shape[1:]), np.zeros((1, *values.shape[1:]))

    def unseen(
        self,
        values: FloatArray,
        truth: FloatArray,
        rows: FloatArray,
        at_rows: FloatArray,
        each: float,
    ) -> FloatArray | float:
        """What `values`, of which the first is a squared error, may hide in each region.

        `at_rows` are the same at some training rows, which stand for `each` rows apiece.
        """
        return 0.0

    def refined(self, shares: FloatArray) -> "Quadrature | None":
        """A finer rule, if there is one, from each region's share of the error allowed."""
        return None


@dataclass(frozen=True, eq=False)
class Panels(Quadrature):
    """Simpson's rule in θ, with u = sin²(θ/2): a fit at small λ oscillates fastest near the ends.

    Each panel has five nodes. Those at θ = 0 and π have du/dθ = 0, and are left out.
    """

    edges: FloatArray  # θ/π
    density: FloatArray  # of mass in θ/π, at the nodes
    beyond: Mask
    place: Place

    refines = True

    @classmethod
    def on(cls, edges: FloatArray, place: Place) -> "Panels":
        s = _quarters(edges)[:, None]
        lower, upper = np.sin(np.pi / 2 * s), np.sin(np.pi / 2 * (1 - s))
        nodes, masses, beyond = place(lower**2, upper**2)
        density, shares = masses * (lower * upper)[:, 0], np.outer(np.diff(edges), _SIMPSON)
        shares[1:, 0] += shares[:-1, 4]
        weights = shares[:, :4].ravel()[1:] * density
        return cls(nodes, weights / weights.sum(), edges, density / weights.sum(), beyond, place)

    @cached_property
    def keys(self) -> FloatArray:
        return _quarters(self.edges)

    @cached_property
    def masses(self) -> FloatArray:
        return np.asarray(np.append(0, self.weights).reshape(-1, 4).sum(axis=1))

    def errors(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """From the rule on every other node. Panels err alike if smooth, and at random if rough."""
        gaps = _fourth_difference(values * self.density[:, None, None], ends=0)
        gaps *= np.diff(self.edges)[:, None, None] / 12
        error = np.maximum(np.abs(gaps.sum(axis=0)), 2 * np.linalg.norm(gaps, axis=0))
        return error + _mass_beyond(self.weights, self.beyond, values), 2 * np.abs(gaps)

    def singularities(self, truth: FloatArray) -> FloatArray:
        """About the squared height of a jump or a pole in each panel, where it stands alone."""
        rough = np.square(np.diff(_by_panel(truth), 3, axis=0)).max(axis=0)
        return np.where(rough > 8 * np.convolve(rough, [1, 1, 0, 0, 0, 1, 1])[3:-3], rough, 0)

    def unseen(
        self,
        values: FloatArray,
        truth: FloatArray,
        rows: FloatArray,
        at_rows: FloatArray,
        each: float,
    ) -> FloatArray:
        """A fit is most wrong at a pole or a jump of the truth, or in a spike at a row."""
        seen = reduce(np.maximum, _by_panel(values))
        rough = np.square(_fourth_difference(truth) / 3)[:, None]
        heights, lone = np.zeros_like(seen), _POLE * self.singularities(truth)[:, None]
        heights[:, 0] = np.maximum(rough - 2 * _nearby(seen[:, 0]), lone)
        after = np.searchsorted(self.nodes[:, 0], rows[:, 0])
        inside = (after > 0) & (after < len(self.nodes))
        panels = after[inside] // 4
        if (spikes := at_rows[inside] - 2 * seen[panels]).max(initial=0) > 0:
            np.add.at(heights, panels, each * np.maximum(spikes, 0) / 4)
        return np.asarray(self.masses[:, None, None] * heights)

    def refined(self, shares: FloatArray) -> "Panels | None":
        """Neighbours are split too, or those that look smooth by chance would bias the sum."""
        shares = np.where(np.diff(self.edges) > _NARROWEST, shares, 0)
        least = min(0.5 / math.sqrt(len(shares)), shares.max() / 4)
        return self.split(_nearby(shares) > least) if shares.max() > 1e-3 / len(shares) else None

    def split(self, panels: Mask) -> "Panels":
        panels = panels & (np.diff(self.edges) > _NARROWEST)
        return self.on(np.union1d(self.edges, self.keys[1::4][panels]), self.place)


def _quarters(edges: FloatArray) -> FloatArray:
    middles = (edges[:-1] + edges[1:]) / 2
    points = edges[:-1], (edges[:-1] + middles) / 2, middles, (middles + edges[1:]) / 2
    return np.column_stack(points).ravel()[1:]


def _by_panel(values: FloatArray, ends: float | None = None) -> list[FloatArray]:
    """At each panel's first node, its second, and so on. Unset, `ends` are as their neighbours."""
    first, last = (v if ends is None else np.full_like(v, ends) for v in (values[:1], values[-1:]))
    whole = np.concatenate([first, values, last])
    return [whole[i : len(whole) - 4 + i : 4] for i in range(5)]


def _fourth_difference(values: FloatArray, ends: float | None = None) -> FloatArray:
    a, b, c, d, e = _by_panel(values, ends)
    return np.asarray(a + e - 4 * (b + d) + 6 * c)


def _nearby(values: FloatArray) -> FloatArray:
    """The largest within two panels on either side."""
    whole = np.concatenate([values[:1], values[:1], values, values[-1:], values[-1:]])
    return reduce(np.maximum, (whole[i : i + len(values)] for i in range(5)))


def _mass_beyond(weights: FloatArray, beyond: Mask, values: FloatArray) -> FloatArray | float:
    return 4 * np.tensordot(weights[beyond], np.abs(values[beyond]), 1) if beyond.any() else 0.0


@dataclass(frozen=True, eq=False)
class Net(Quadrature):
    """Sobol points, shifted at random for each seed so that their error averages out."""

    shift: FloatArray
    beyond: Mask
    place: Place

    refines = True

    @classmethod
    def on(cls, size: int, shift: FloatArray, place: Place) -> "Net":
        U = (_sobol(len(shift), size) + shift) % 1
        nodes, masses, beyond = place(U, 1 - U)
        return cls(nodes, masses / masses.sum(), shift, beyond, place)

    def errors(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """2.5 standard errors, from the spread of its blocks, each of which is a net."""
        masses = self.weights.reshape(_BLOCKS, -1)
        sums = np.einsum("bt,bt...->b...", masses, values.reshape(*masses.shape, *values.shape[1:]))
        means = (sums.T / masses.sum(axis=1)).T
        error = 2.5 * means.std(axis=0, ddof=1) / math.sqrt(_BLOCKS)
        return error + _mass_beyond(self.weights, self.beyond, values), error[None]

    def refined(self, shares: FloatArray) -> "Net":
        return self.on(2 * len(self.nodes), self.shift, self.place)


@lru_cache(maxsize=16)
def _sobol(d: int, size: int) -> FloatArray:
    from scipy.stats import qmc

    return np.asarray(qmc.Sobol(d, scramble=False).random_base2((size - 1).bit_length())[:size])


def _in_cube(U: FloatArray, rest: FloatArray) -> tuple[FloatArray, FloatArray, Mask]:
    return U, np.ones(len(U)), np.zeros(len(U), bool)


def default_size(n: int, d: int) -> int:
    """Several nodes for each wiggle that a fit to n rows can have."""
    return max(512, 2 ** math.ceil(math.log2(8 * math.sqrt(n)))) if d == 1 else 4096


def quadrature(d: int, size: int, seed: int, place: Place = _in_cube) -> Quadrature:
    """The rule that an integral starts from, with about `size` nodes."""
    if d == 1:
        return Panels.on(np.linspace(0, 1, math.ceil(size / 4) + 1), place)
    size = _BLOCKS * math.ceil(size / _BLOCKS)
    return Net.on(size, stream(seed, "quadrature", d).random(d), place)
