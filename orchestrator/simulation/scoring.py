"""The risk, its two parts and other scores: of one fit, exactly, or over draws of the noise."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from orchestrator.parts.data import Fitted, Settings
from orchestrator.parts.estimators.base import Estimator
from orchestrator.parts.quadrature import Quadrature
from orchestrator.parts.scores import Score
from orchestrator.simulation.sample import Sample
from orchestrator.streams import stream
from solvers.arrays import FloatArray
from solvers.method import Predictor

Scored = dict[str, FloatArray]
"""Outputs, each with a value for every setting, or one for all."""


def scores_of(
    fit: Predictor, truth: Predictor, test: Quadrature, scores: Mapping[str, Score]
) -> Scored:
    """For each column of the fit."""
    return {
        name: score.total(score.losses(fit, truth, test.nodes), test.weights)
        for name, score in scores.items()
    }


@dataclass(frozen=True, eq=False)
class Scoring:
    sample: Sample
    scores: Mapping[str, Score]

    def truth(self, T: FloatArray) -> FloatArray:
        return self.sample.truth(T)[:, None]

    def of_one(self, fit: Fitted) -> Scored:
        scores = scores_of(fit, self.truth, self.sample.test, self.scores)
        return {"risk": self.sample.risk(fit), **scores, "solver_error": fit.error}

    def exact(self, estimator: Estimator, settings: Settings) -> Scored:
        sample, test, data = self.sample, self.sample.test, self.sample.data
        Y = sample.signal_and_noises(1).cumsum(axis=1)  # the signal, and the one noisy sample
        smoothed = estimator.smooth(data.with_responses(Y), settings, test, sample.sd)
        truth = sample.truth(test.nodes)
        bias2, sampled = np.transpose([test.risk(each.predictions, truth) for each in smoothed])
        variance = np.array([each.squared_norm for each in smoothed])
        return {
            "bias2": bias2,
            "variance": variance,
            "risk": bias2 + variance,
            "risk_se": np.zeros(1),
            "empirical_risk": sampled,
            "solver_error": np.array([each.error for each in smoothed]),
        }

    def of_path(self, path: Fitted) -> Scored:
        """From a linear estimator's fits to the signal, and then to each draw of the noise."""
        test, signs = self.sample.test, (1, -1)[: 1 + self.sample.noise_law.is_symmetric]

        def fits(T: FloatArray) -> FloatArray:
            mean, noises = np.split(path(T), [1], axis=1)
            return np.hstack([mean + sign * noises for sign in signs]).reshape(len(T), -1)

        mean, noises = np.split(path(test.nodes), [1], axis=1)
        bias = mean - self.truth(test.nodes)[..., None]
        # Its risk reads the noise through its variance alone, so any law may be paired.
        scored = _moments(test.weights, bias + noises, bias - noises)
        for name, values in scores_of(fits, self.truth, test, self.scores).items():
            scored[name] = values.reshape(-1, mean.shape[2]).mean(axis=0)
        return scored | {"solver_error": path.error}

    def of_refits(
        self, estimator: Estimator, settings: Settings, draws: int
    ) -> tuple[Scored, Fitted]:
        """And the fit to the first draw. Signs are paired only where the noise is symmetric."""
        sample, test, data = self.sample, self.sample.test, self.sample.data
        signal, noises = np.split(sample.signal_and_noises(draws), [1], axis=1)
        signs = (1, -1)[: 1 + sample.noise_law.is_symmetric]
        # With a seed of its own for each fit, an estimator's own randomness counts as variance.
        seeds = [sample.seed, *stream(sample.seed, "redraws").integers(2**31, size=2 * draws)]
        truth, worst = self.truth(test.nodes), np.zeros(1)
        errors, scores = list[FloatArray](), list[Scored]()
        responses = (signal[:, 0] + sign * noise for noise in noises.T for sign in signs)
        for y, seed in zip(responses, seeds, strict=False):
            seeded = replace(settings, parameters={**settings.parameters, "seed": int(seed)})
            fit = estimator.fit(data.with_responses(y), seeded)
            if not errors:
                first = fit
            errors.append(fit(test.nodes) - truth)
            scores.append(scores_of(fit, self.truth, test, self.scores))
            worst = np.maximum(worst, fit.error)
        both = np.stack(errors, axis=1)
        scored = _moments(
            test.weights, both[:, :: len(signs)], both[:, len(signs) - 1 :: len(signs)]
        )
        scored |= {name: np.mean([each[name] for each in scores], axis=0) for name in self.scores}
        return scored | {"solver_error": worst}, first


def _moments(masses: FloatArray, plus: FloatArray, minus: FloatArray) -> Scored:
    """Unbiased estimates, from the errors (node, draw, setting) of fits to f + ε and to f − ε.

    For a linear estimator the mean of a pair is the fit to f, so its squared bias is exact.
    Draws that are not paired are given as both.
    """
    draws = plus.shape[1]
    centres = (plus + minus) / 2
    spread = masses @ centres.var(axis=1, ddof=1)
    risks = np.tensordot(masses, plus**2 + minus**2, 1) / 2
    return {
        "bias2": masses @ centres.mean(axis=1) ** 2 - spread / draws,
        "variance": masses @ np.mean((plus - minus) ** 2, axis=1) / 4 + spread,
        "risk": risks.mean(axis=0),
        "risk_se": risks.std(axis=0, ddof=1) / np.sqrt(draws),
        "empirical_risk": masses @ plus[:, 0] ** 2,
    }
