"""Which prediction of ridge's risk suits a cell, and its value."""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from orchestrator.errors import InputError
from orchestrator.parts.eigensystems import OnCoordinates, OnSphere, eigensystem
from orchestrator.parts.inputs import LOW_DIMENSION, Grid
from orchestrator.simulation.sample import Sample
from solvers.arrays import FloatArray
from solvers.theory import spectra
from solvers.theory.equivalents import Prediction, predict_risk
from solvers.theory.pointwise import Unresolved, predict_risk_pointwise

Theory = Callable[[float, float, float], Prediction]
"""From n, λ and the noise's standard deviation."""

_NODES = {1: (256, 512, 1024, 2048), 2: (1024, 2048), 3: (1024, 2048)}
_MAX_CACHED = 100_000
_predictions: dict[tuple[object, ...], Prediction] = {}  # most are the same for every seed


def theory_for(sample: Sample) -> Theory:
    """The prediction that suits this sample's laws. If none does, `InputError` says why."""
    p, q, d = sample.p, sample.q, sample.d
    if isinstance(p, Grid):
        raise InputError("it is for inputs that are drawn at random, and a grid is not.")
    if "estimated_ratio" in sample.ratios_read:
        raise InputError("it needs weights that are a fixed function of x. Use ratio.")
    system = eigensystem(sample.kernel, p, d)
    plain = p == q and sample.weights_at(p.probe(d)) is None
    if plain and isinstance(system, OnSphere):
        eigenvalues, tail = system.spectrum
        harmonics, beyond = system.harmonics(sample.truth)
        powers = np.pad(harmonics.powers(), (0, spectra.DEGREES - len(harmonics.loads)))
        # What lies beyond the last degree is one more eigenspace, which is never learnt.
        return partial(
            predict_risk,
            np.append(eigenvalues, 0),
            np.sqrt(np.append(powers, beyond)),
            multiplicities=np.append(spectra.multiplicities(d), 1),
            tail=tail,
        )
    if plain and isinstance(system, OnCoordinates) and d > LOW_DIMENSION:
        return partial(predict_risk, system.scales**2, system.coefficients(sample.truth))
    if d <= LOW_DIMENSION and all(law.quantile(np.full((1, d), 0.5)) is not None for law in (p, q)):
        return Pointwise(sample)
    raise InputError(
        "it covers d ≤ 3 under laws with known quantiles; and, without shift or weights, the "
        "sphere, or the linear kernel under rademacher or a normal of mean 0."
    )


class Pointwise:
    """The pointwise prediction, on the fewest nodes that resolve the fit. NaN if none do."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self._rules: dict[int, tuple[bytes, list[FloatArray]]] = {}

    def __call__(self, n: float, lam: float, noise: float) -> Prediction:
        for digest, (nodes, truth, p, q, weights) in self._each_rule():
            key = digest, n, lam, noise
            try:
                if key not in _predictions:
                    if len(_predictions) > _MAX_CACHED:
                        _predictions.clear()
                    _predictions[key] = predict_risk_pointwise(
                        self.sample.kernel,
                        nodes,
                        truth,
                        n,
                        lam,
                        noise,
                        p=p,
                        q=q,
                        weights=weights,
                    )
                return _predictions[key]
            except Unresolved:
                continue
        return Prediction(np.nan, np.nan)

    def _each_rule(self) -> Iterator[tuple[bytes, list[FloatArray]]]:
        for size in _NODES[self.sample.d]:
            if size not in self._rules:
                self._rules[size] = self._rule(size)
            yield self._rules[size]

    def _rule(self, size: int) -> tuple[bytes, list[FloatArray]]:
        sample = self.sample
        train, test = (law.quadrature(sample.d, size, 0) for law in (sample.p, sample.q))
        nodes, p, q = train.nodes, train.weights, test.weights
        if sample.p != sample.q:  # each law on its own nodes
            nodes = np.vstack([train.nodes, test.nodes])
            p, q = np.append(p, 0 * q), np.append(0 * p, q)
        weights, given = np.ones(len(nodes)), sample.weights_at(train.nodes)
        weights[: len(train.nodes)] = 1 if given is None else given
        arrays = [nodes, sample.truth(nodes), p, q, weights]
        content = [*arrays, sample.kernel(nodes, nodes)]
        return hashlib.sha256(b"".join(each.tobytes() for each in content)).digest(), arrays
