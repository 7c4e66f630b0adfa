"""Which prediction of ridge's risk suits a cell, and its value to a tolerance."""

import hashlib
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial, reduce
from itertools import product

import numpy as np

from orchestrator.errors import InputError
from orchestrator.parts.data import Settings
from orchestrator.parts.eigensystems import OnCoordinates, OnSphere, eigensystem, slopes_of
from orchestrator.parts.estimators.base import Estimator
from orchestrator.parts.estimators.cheaper import RandomFeatures
from orchestrator.parts.estimators.transfer import Pooled, SourceOnly, TargetOnly, for_source
from orchestrator.parts.inputs import LOW_DIMENSION, MAX_CORRELATED, Lattice, Law
from orchestrator.parts.noise import Labels
from orchestrator.parts.quadrature import Panels, Quadrature
from orchestrator.simulation.pooling import TESTS, NoPrediction, check_pool, from_pools, pool_size
from orchestrator.simulation.sample import Sample
from orchestrator.streams import stream
from solvers.arrays import FloatArray
from solvers.kernels.base import KernelLike
from solvers.kernels.combined import without_factor
from solvers.kernels.linear import Linear
from solvers.theory import spectra
from solvers.theory.covariances import between_covariances
from solvers.theory.equivalents import Prediction, predict_risk
from solvers.theory.pointwise import Unresolved, predict_risk_pointwise
from solvers.theory.pool import Pool
from solvers.theory.random_features import predict_risk_features

Theory = Callable[[float], Prediction]
"""From λ to the prediction."""

_DEGREES = (64, 256, 1024)
_SIDES = {1: (96, 192, 384, 768, 1536, 3072), 2: (12, 16, 22, 30, 42, 58), 3: (6, 8, 10, 12, 15)}
_MAX_CACHED = 100_000
_predictions: dict[tuple[object, ...], Prediction | None] = {}  # most are the same for every seed


def theory_for(
    sample: Sample, estimator: Estimator, settings: Settings, lam: float, tol: float
) -> Theory:
    """The prediction for a cell, at any λ of this sign. `NoPrediction` says why there is none."""
    strata, learner, at = [sample], estimator, settings
    if isinstance(estimator, TargetOnly | SourceOnly | Pooled):
        strata = [sample] * estimator.fits_target + [*sample.sources] * estimator.fits_source
        learner = estimator.learner
        at = for_source(settings) if isinstance(estimator, SourceOnly) else settings
    features = learner if isinstance(learner, RandomFeatures) else None
    if not (learner.is_ridge or features) or settings.solving.rank is not None:
        raise NoPrediction(
            "it describes ridge, source_only, pooled and features, without rank or tune."
        )
    if any(isinstance(each.p, Lattice) for each in strata):
        raise NoPrediction("it is for inputs that are drawn at random, and a grid is not.")
    if "estimated_ratio" in sample.ratios_read:
        raise NoPrediction("it needs weights that are a fixed function of x, such as ratio.")
    lam = lam if at is settings else at.lam.item()
    theory = _closed_form(strata[0], features, lam, tol) if len(strata) == 1 else None
    if theory is None and lam < 0:
        raise NoPrediction("below λ = 0 it needs the linear kernel, linear targets and even noise.")
    has_spectrum = theory is not None and not isinstance(theory, Pointwise)
    if lam == 0 and sample.d <= LOW_DIMENSION and not (features or has_spectrum):
        raise NoPrediction("in low dimension it fails at λ = 0.")
    found = theory or Drawn(strata, features, tol)
    if isinstance(found, Drawn):
        check_pool(sum(found.sizes), TESTS, settings.solving.memory)
    return found if at is settings else lambda _: found(lam)


def _closed_form(
    sample: Sample, features: RandomFeatures | None, lam: float, tol: float
) -> Theory | None:
    p, q, d = sample.p, sample.q, sample.d
    is_even = sample.scale is None and not isinstance(sample.noise_law, Labels)
    if is_even and sample.weights_at(p.probe(d)) is None:
        system = eigensystem(sample.kernel, p, d)
        plain = p == q and sample.test_truth is None and lam >= 0
        with suppress(InputError):  # the target or the kernel has no known spectrum
            if plain and isinstance(system, OnSphere):
                (theory := Spherical(sample, system, tol, features)).spectra(_DEGREES[0])
                return theory
            is_covered = features.activation is None if features else d > LOW_DIMENSION
            if plain and isinstance(system, OnCoordinates) and is_covered:
                spectrum = system.scales**2, system.coefficients(sample.truth)
                return partial(_predictor(features), *spectrum, sample.n, noise=sample.noise)
        if not features and (d > LOW_DIMENSION or lam <= 0) and (found := _shifted(sample)):
            return found
    is_low = d <= LOW_DIMENSION and p.has_quantiles and q.has_quantiles
    return Pointwise(sample, tol) if is_low and lam >= 0 and not features else None


def _predictor(features: RandomFeatures | None) -> Callable[..., Prediction]:
    return partial(predict_risk_features, rank=features.rank) if features else predict_risk


def _shifted(sample: Sample) -> Theory | None:
    """The prediction from the covariances of p and q, if they are known and all is linear."""
    p, q, d, (kernel, factor) = sample.p, sample.q, sample.d, without_factor(sample.kernel)
    if type(kernel) is not Linear or not (axes := p.axes(d)) or axes.mean or not q.axes(d):
        return None
    beta, wanted = (slopes_of(f, d, p, q) for f in (sample.truth, sample.wanted))
    if beta is None or wanted is None or (test := _test_moments(p, q, d)) is None:
        return None
    given = axes.scales**2, test, axes.along(beta), axes.along(wanted), sample.n
    return lambda lam: between_covariances(*given, lam / factor, sample.noise)


@lru_cache(maxsize=2)
def _test_moments(p: Law, q: Law, d: int) -> FloatArray | None:
    """E xxᵀ under q, along the axes of p; or its diagonal, if that is all of it."""
    train, test = p.axes(d), q.axes(d)
    assert train and test
    if p == q or (train.vectors is None and test.vectors is None and not test.mean):
        return test.scales**2
    return (rows := train.along(test.rows())).T @ rows if d <= MAX_CORRELATED else None


@dataclass(frozen=True, eq=False)
class Drawn:
    """The prediction from pools drawn from the laws themselves, the same for every seed."""

    strata: Sequence[Sample]
    features: RandomFeatures | None
    tol: float

    @property
    def sizes(self) -> list[int]:
        n = sum(each.n for each in self.strata)
        return [each.n * pool_size(n) // n for each in self.strata]

    def __call__(self, lam: float) -> Prediction:
        first = self.strata[0]
        kernel: KernelLike = first.kernel
        if self.features:  # those of this seed
            made = self.features.features(first.X, first.kernel, first.seed)
            kernel = lambda A, B: made(A) @ made(B).T  # noqa: E731
        found = from_pools(self.draw, kernel, lam, self.tol)
        return _with_error(found, found.error, first)

    def draw(self, index: int) -> Pool:
        rng, first, blocks = stream(index, "pool"), self.strata[0], []
        for each, size in zip(self.strata, self.sizes, strict=True):
            X, ones = each.p.sample(rng, size, each.d), np.ones(size)
            weights = ones if (given := each.weights_at(X)) is None else given
            blocks.append(
                (X, each.truth(X), ones * each.n / size, 0 * ones, each.sd_at(X), weights)
            )
        T, none = first.q.sample(rng, TESTS, first.d), np.zeros(TESTS)
        blocks.append((T, first.wanted(T), none, none + 1 / TESTS, none, none))
        return Pool(*map(np.concatenate, zip(*blocks, strict=True)))


def _gap(fine: Prediction, coarse: Prediction) -> float:
    """The larger relative gap, in bias² or variance. A part near 0 is judged beside the risk."""
    pairs = (fine.bias2, coarse.bias2), (fine.variance, coarse.variance)
    return max(abs(a - b) / (a + 1e-9 * fine.risk + 1e-24) if a != b else 0 for a, b in pairs)


def _with_error(prediction: Prediction, error: float, sample: Sample) -> Prediction:
    error += 2 * sample.left_out / prediction.risk if prediction.risk else 0
    return replace(prediction, error=math.inf if math.isnan(error) else error)


@dataclass(frozen=True, eq=False)
class Spherical:
    """The prediction from a spectrum, with as many degrees as it takes for half to agree."""

    sample: Sample
    system: OnSphere
    tol: float
    features: RandomFeatures | None
    _spectra: dict[int, tuple[FloatArray, FloatArray]] = field(default_factory=dict)

    def spectra(self, degrees: int) -> tuple[FloatArray, FloatArray]:
        """The kernel's trace and the target's power in each degree, and last in all the others."""
        if degrees not in self._spectra:
            eigenvalues, tail = self._spectrum(degrees)
            harmonics, beyond = self.system.harmonics(self.sample.truth, degrees)
            powers = np.pad(harmonics.powers(), (0, degrees))
            self._spectra[degrees] = (
                np.append(eigenvalues * spectra.multiplicities(self.sample.d, degrees), tail),
                np.append(powers[:degrees], powers[degrees:].sum() + beyond),
            )
        return self._spectra[degrees]

    def _spectrum(self, degrees: int) -> tuple[FloatArray, float]:
        if not (self.features and self.features.activation):
            return self.system.spectrum(degrees)
        d = self.sample.d
        cosines, masses = spectra.zonal_rule(d, degrees)
        counts = spectra.multiplicities(d, degrees)
        values = self.features.activated(self.system.law.radius * cosines)
        eigenvalues = (spectra.zonal_series(values, d, degrees) / counts) ** 2
        trace = masses @ values**2
        tail = float(trace - eigenvalues @ counts)
        return eigenvalues, tail if tail > 1e-10 * trace else 0.0

    def __call__(self, lam: float) -> Prediction:
        def predict(kept: int) -> Prediction:
            sums, parts, counts = spectra.continued(traces, powers, self.sample.d, kept)
            given = sums / counts, np.sqrt(parts), self.sample.n, lam, self.sample.noise
            return _predictor(self.features)(*given, multiplicities=counts)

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
    """The prediction on more and more nodes, until it settles. NaN if none resolve the fit."""

    sample: Sample
    tol: float
    _rules: dict[int, tuple[bytes, list[FloatArray]]] = field(default_factory=dict)

    def __call__(self, lam: float) -> Prediction:
        found: list[Prediction] = []
        gaps = [math.inf]
        for side in _SIDES[self.sample.d]:
            if (prediction := self._on(side, lam)) is None:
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

    def _on(self, side: int, lam: float) -> Prediction | None:
        n = self.sample.n
        if side not in self._rules:
            self._rules[side] = self._rule(side)
        digest, (nodes, truth, p, q, weights, noise) = self._rules[side]
        if (key := (digest, n, lam)) not in _predictions:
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
        truth, sd = sample.truth(nodes), sample.sd_at(nodes)
        if sample.p != sample.q or sample.test_truth:  # each on its own nodes
            test = lay(sample.q, side)
            truth, sd = np.append(truth, sample.wanted(test.nodes)), np.append(sd, 0 * test.weights)
            nodes = np.vstack([train.nodes, test.nodes])
            p, q = np.append(p, 0 * test.weights), np.append(0 * p, test.weights)
        weights, given = np.ones(len(nodes)), sample.weights_at(train.nodes)
        weights[: len(train.nodes)] = 1 if given is None else given
        arrays = [nodes, truth, p, q, weights, sd]
        content = [*arrays, sample.kernel(nodes, nodes[:: len(nodes) // 16])]
        return hashlib.sha256(b"".join(each.tobytes() for each in content)).digest(), arrays

    def _graded(self, law: Law, size: int) -> Quadrature:
        """A rule whose nodes close in on the target's jumps and poles."""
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
            least = masses.min() * masses.max() ** (self.sample.d - 1)  # the corners are cut off
        else:
            (axis, masses), least = np.polynomial.legendre.leggauss(side), 0
        Z = np.array(list(product(axis, repeat=self.sample.d)))
        weights = reduce(np.kron, [masses] * self.sample.d)
        nodes = law.from_normal(Z) if law.has_tails else law.place((1 + Z) / 2, (1 - Z) / 2)[0]
        kept = weights >= least
        return Quadrature(nodes[kept], weights[kept] / weights[kept].sum())
