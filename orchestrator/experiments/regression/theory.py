"""Which prediction of ridge's risk suits a cell, and its value to a tolerance."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import product

import numpy as np

from orchestrator.errors import InputError
from orchestrator.parts.eigensystems import OnCoordinates, OnSphere, eigensystem
from orchestrator.parts.inputs import LOW_DIMENSION, Grid, Law
from orchestrator.parts.quadrature import Panels, Quadrature
from orchestrator.simulation.sample import Sample
from solvers.arrays import FloatArray
from solvers.theory import spectra
from solvers.theory.equivalents import Prediction, predict_risk
from solvers.theory.pointwise import Unresolved, predict_risk_pointwise

Theory = Callable[[float, float, float], Prediction]
"""From n, λ and the noise's standard deviation."""

_DEGREES = (64, 256, 1024)
_SIDES = {1: (96, 192, 384, 768, 1536, 3072), 2: (12, 16, 22, 30, 42, 58), 3: (6, 8, 10, 12, 15)}
_MAX_CACHED = 100_000
_predictions: dict[tuple[object, ...], Prediction | None] = {}  # most are the same for every seed


def theory_for(sample: Sample, tol: float = 0.01) -> Theory:
    """The prediction that suits this sample's laws. If none does, `InputError` says why."""
    p, q, d = sample.p, sample.q, sample.d
    if isinstance(p, Grid):
        raise InputError("it is for inputs that are drawn at random, and a grid is not.")
    if "estimated_ratio" in sample.ratios_read:
        raise InputError("it needs weights that are a fixed function of x. Use ratio.")
    system = eigensystem(sample.kernel, p, d)
    plain = p == q and sample.weights_at(p.probe(d)) is None
    if plain and isinstance(system, OnSphere):
        (theory := Spherical(sample, system, tol)).spectra(_DEGREES[0])  # it may refuse
        return theory
    if plain and isinstance(system, OnCoordinates) and d > LOW_DIMENSION:
        return partial(predict_risk, system.scales**2, system.coefficients(sample.truth))
    if d <= LOW_DIMENSION and p.has_quantiles(d) and q.has_quantiles(d):
        return Pointwise(sample, tol)
    raise InputError(
        "it covers d ≤ 3 under laws with known quantiles; and, without shift or weights, the "
        "sphere, or the linear kernel under rademacher or a normal of mean 0."
    )


def _gap(fine: Prediction, coarse: Prediction) -> float:
    """Relative, in the part that differs most. One that is all but 0 is judged beside the risk."""
    pairs = (fine.bias2, coarse.bias2), (fine.variance, coarse.variance)
    return max(abs(a - b) / (a + 1e-9 * fine.risk + 1e-24) if a != b else 0 for a, b in pairs)


def _with_error(prediction: Prediction, error: float, sample: Sample) -> Prediction:
    error += 2 * sample.left_out / prediction.risk if prediction.risk else 0
    return replace(prediction, error=math.inf if math.isnan(error) else error)


@dataclass(frozen=True, eq=False)
class Spherical:
    """From as many degrees as it takes for half of them to give the same."""

    sample: Sample
    system: OnSphere
    tol: float
    _spectra: dict[int, tuple[FloatArray, FloatArray]] = field(default_factory=dict)

    def spectra(self, degrees: int) -> tuple[FloatArray, FloatArray]:
        """The kernel's trace and the target's power in each degree, and last in all the others."""
        if degrees not in self._spectra:
            eigenvalues, tail = self.system.spectrum(degrees)
            harmonics, beyond = self.system.harmonics(self.sample.truth, degrees)
            powers = np.pad(harmonics.powers(), (0, degrees))
            self._spectra[degrees] = (
                np.append(eigenvalues * spectra.multiplicities(self.sample.d, degrees), tail),
                np.append(powers[:degrees], powers[degrees:].sum() + beyond),
            )
        return self._spectra[degrees]

    def __call__(self, n: float, lam: float, noise: float) -> Prediction:
        def predict(kept: int) -> Prediction:
            sums, parts, counts = spectra.continued(traces, powers, self.sample.d, kept)
            return predict_risk(sums / counts, np.sqrt(parts), n, lam, noise, multiplicities=counts)

        for degrees in _DEGREES:
            traces, powers = self.spectra(degrees)
            last = int(np.flatnonzero(traces[:-1]).max(initial=0))
            # Where a spectrum fades into rounding, its last degrees show what is lost.
            has_faded = last >= 8 and traces[last] < 1e-8 * traces.max()
            half = min(degrees // 2, 3 * last // 4) if has_faded else degrees // 2
            if (error := _gap(fine := predict(degrees), predict(half))) <= self.tol / 2:
                break
        return _with_error(fine, error, self.sample)


@dataclass(frozen=True, eq=False)
class Pointwise:
    """On more and more nodes, until it settles. It is NaN if none resolve the fit."""

    sample: Sample
    tol: float
    _rules: dict[int, tuple[bytes, list[FloatArray]]] = field(default_factory=dict)

    def __call__(self, n: float, lam: float, noise: float) -> Prediction:
        found: list[Prediction] = []
        gaps = [math.inf]
        for side in _SIDES[self.sample.d]:
            if (prediction := self._on(side, n, lam, noise)) is None:
                continue
            gaps += [_gap(prediction, each) for each in found[-1:]]
            found.append(prediction)
            # Above d = 1 the nodes are only a little closer each time.
            error = gaps[-1] if self.sample.d == 1 else max(2 * gaps[-1], gaps[-2:][0] / 2)
            if error <= self.tol / 2:
                break
        if not found:
            return Prediction(np.nan, np.nan, error=math.inf)
        return _with_error(found[-1], error, self.sample)

    def _on(self, side: int, n: float, lam: float, noise: float) -> Prediction | None:
        if side not in self._rules:
            self._rules[side] = self._rule(side)
        digest, (nodes, truth, p, q, weights) = self._rules[side]
        if (key := (digest, n, lam, noise)) not in _predictions:
            if len(_predictions) > _MAX_CACHED:
                _predictions.clear()
            try:
                _predictions[key] = predict_risk_pointwise(
                    self.sample.kernel, nodes, truth, n, lam, noise, p=p, q=q, weights=weights
                )
            except Unresolved:
                _predictions[key] = None
        return _predictions[key]

    def _rule(self, side: int) -> tuple[bytes, list[FloatArray]]:
        sample, lay = self.sample, self._graded if self.sample.d == 1 else self._lattice
        train = lay(sample.p, side)
        nodes, p, q = train.nodes, train.weights, train.weights
        if sample.p != sample.q:  # each law on its own nodes
            test = lay(sample.q, side)
            nodes = np.vstack([train.nodes, test.nodes])
            p, q = np.append(p, 0 * test.weights), np.append(0 * p, test.weights)
        weights, given = np.ones(len(nodes)), sample.weights_at(train.nodes)
        weights[: len(train.nodes)] = 1 if given is None else given
        arrays = [nodes, sample.truth(nodes), p, q, weights]
        content = [*arrays, sample.kernel(nodes, nodes[:: len(nodes) // 16])]
        return hashlib.sha256(b"".join(each.tobytes() for each in content)).digest(), arrays

    def _graded(self, law: Law, size: int) -> Quadrature:
        """With nodes that close in on the target's jumps and poles."""
        rule = law.quadrature(1, size, 0, self.sample.reach)
        assert isinstance(rule, Panels)
        for _ in range(24):
            hidden = rule.masses * rule.singularities(truth := self.sample.truth(rule.nodes))
            if hidden.max() <= (least := 1e-4 / size * rule.squared_norm(truth)):
                break
            rule = rule.split((hidden > least) & (hidden >= np.sort(hidden)[-4]))
        return rule

    def _lattice(self, law: Law, side: int) -> Quadrature:
        """A product rule, which converges far faster than a net where all is smooth."""
        if law.has_tails:
            axis = np.linspace(-1, 1, side) * min(1.2 * math.sqrt(side), self.sample.reach)
            masses = np.exp(-(axis**2) / 2)
        else:
            axis, masses = np.polynomial.legendre.leggauss(side)
        Z = np.array(list(product(axis, repeat=self.sample.d)))
        weights = reduce(np.kron, [masses] * self.sample.d)
        nodes = law.from_normal(Z) if law.has_tails else law.place((1 + Z) / 2, (1 - Z) / 2)[0]
        kept = weights >= masses.min() * masses.max() ** (self.sample.d - 1) * law.has_tails
        return Quadrature(nodes[kept], weights[kept] / weights[kept].sum())
