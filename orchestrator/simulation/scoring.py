"""The risk, its two parts and other scores: of one fit, exactly, or over draws of the noise.

Each is an integral under the test law. Every setting's is refined by its own errors alone, so a
cell's numbers do not depend on which other cells share its call.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from orchestrator.parts.data import Data, Fitted, Settings
from orchestrator.parts.estimators.base import Estimator
from orchestrator.parts.quadrature import Quadrature
from orchestrator.parts.scores import Score
from orchestrator.simulation.sample import Sample
from orchestrator.streams import stream
from solvers.arrays import EPS, FloatArray, spans
from solvers.method import Predictor

Scored = dict[str, FloatArray]
"""Outputs, each with a value for every setting, or one for all."""

AtPoints = Callable[[FloatArray, FloatArray], dict[str, FloatArray]]
"""From T and the truth there to what is integrated, (len(T), settings), or with draws between."""

_PEAK_POWER = 16  # a score that is no mean is resolved where this power of its losses is

_FIRST_ROWS, _MOST_ROWS = 16, 4096  # training rows at which a fit is searched for spikes
_MOST_NODES = 2**20


@dataclass(frozen=True, eq=False)
class Scoring:
    sample: Sample
    rows: FloatArray  # those training rows that are at hand
    scores: Mapping[str, Score]
    risk_tol: float
    memory: int

    def truth(self, T: FloatArray) -> FloatArray:
        return self.sample.truth_at(T)[:, None]

    def of_one(self, fit: Fitted, leeway: float = np.inf) -> Scored:
        """Settings whose risk is over `leeway` times the least need only be known to be so."""

        def pointwise(T: FloatArray, truth: FloatArray) -> dict[str, FloatArray]:
            return {"risk": np.square(fit(T) - truth), **self._losses([fit], T)}

        return self._integrated(pointwise, ["risk"], fit, leeway)

    def true_risk(self, fit: Predictor) -> FloatArray:
        """The risk of each column, accurate enough to tell the best."""
        return replace(self, scores={}).of_one(Fitted(fit), leeway=1.5)["risk"]

    def exact(self, estimator: Estimator, data: Data, settings: Settings) -> Scored:
        sample, scored = self.sample, Scored()
        Y = sample.signal_and_noises(1).cumsum(axis=1)  # the signal, and the one noisy sample
        data = data.with_responses(Y)
        for some, smoother in estimator.smoothers(data, settings, sample.test, sample.sd):

            def pointwise(
                T: FloatArray, truth: FloatArray, smoother: Fitted = smoother
            ) -> dict[str, FloatArray]:
                mean, noisy, variance = np.moveaxis(smoother(T), 1, 0)
                bias2, sampled = np.square(mean - truth), np.square(noisy - truth)
                return {"bias2": bias2, "variance": variance, "empirical_risk": sampled}

            found = replace(self, scores={})._integrated(pointwise, ["bias2", "variance"], smoother)
            for name, values in found.items():
                scored.setdefault(name, np.zeros(len(settings)))[some] = values
        return scored | {"risk": scored["bias2"] + scored["variance"], "risk_se": np.zeros(1)}

    def of_path(self, path: Fitted) -> Scored:
        """From a linear estimator's fits to the signal, and then to each draw of the noise."""
        signs = self.sample.noise_law.signs

        def fits(T: FloatArray) -> FloatArray:
            mean, noises = np.split(path(T), [1], axis=1)
            return np.hstack([mean + sign * noises for sign in signs]).reshape(len(T), -1)

        def pointwise(T: FloatArray, truth: FloatArray) -> dict[str, FloatArray]:
            mean, noises = np.split(path(T), [1], axis=1)
            bias, losses = mean[:, 0] - truth, self._losses([fits], T)
            return {
                "bias2": bias**2,
                "variance": np.mean(noises**2, axis=1),
                "risks": bias[:, None] ** 2 + noises**2,
                "empirical_risk": np.square(bias + noises[:, 0]),
                **{name: v.reshape(len(T), -1, bias.shape[1]) for name, v in losses.items()},
            }

        return self._integrated(pointwise, ["bias2", "variance"], path)

    def of_refits(
        self, fit: Callable[[FloatArray, int], Fitted], draws: int
    ) -> tuple[Scored, Fitted]:
        """The scores over refits, and the first of those. `fit` takes responses and a seed."""
        sample, test = self.sample, self.sample.test
        signal, noises = np.split(sample.signal_and_noises(draws), [1], axis=1)
        signs = sample.noise_law.signs
        # With a seed of its own for each fit, an estimator's own randomness counts as variance.
        seeds = [sample.seed, *stream(sample.seed, "redraws").integers(2**31, size=2 * draws)]
        responses = [signal[:, 0] + sign * noise for noise in noises.T for sign in signs]
        fits = [first := fit(responses[0], sample.seed)]
        for y, seed in zip(responses[1:], seeds[1:], strict=False):
            fitted = fit(y, int(seed))
            # A model may be large, and is needed only where the nodes may move.
            fits.append(fitted if test.refines or self.scores else fitted.only_at(test.nodes))

        def pointwise(T: FloatArray, truth: FloatArray) -> dict[str, FloatArray]:
            errors = np.stack([each(T) - truth for each in fits], axis=1)
            plus, minus = errors[:, :: len(signs)], errors[:, len(signs) - 1 :: len(signs)]
            return _moments(plus, minus) | self._losses(fits, T)

        return self._integrated(pointwise, ["risk"], Fitted(first, solves=fits)), first

    def _losses(self, fits: Sequence[Predictor], T: FloatArray) -> dict[str, FloatArray]:
        return {
            name: np.stack([score.losses(fit, self.truth, T) for fit in fits], axis=1)
            for name, score in self.scores.items()
        }

    def _integrated(
        self, pointwise: AtPoints, parts: list[str], solved: Fitted, leeway: float = np.inf
    ) -> Scored:
        """The `parts`, which add up to the risk, and the scores are held to the tolerance."""
        sample, columns, peaks = self.sample, dict[str, slice](), dict[str, FloatArray]()
        is_mean = {name: type(score).total is Score.total for name, score in self.scores.items()}
        powers = [1] * len(parts) + [1 if each else _PEAK_POWER for each in is_mean.values()]
        leniency, norm2 = np.array(powers)[:, None], 0.0

        def at(T: FloatArray) -> FloatArray:
            nonlocal norm2
            found = pointwise(T, truth := self.truth(T))
            if not columns:  # the first call is at the test nodes
                norm2 = float(sample.masses @ truth[: len(sample.masses), 0] ** 2)
            blocks = [found[name][:, None] for name in parts]
            for name, mean in is_mean.items():
                losses = found[name]
                if not mean:
                    peak = peaks.setdefault(name, np.abs(losses).max(axis=0) + 1e-300)
                    losses = (losses / peak) ** _PEAK_POWER
                blocks.append(losses.mean(axis=1, keepdims=True))
            start = len(blocks)
            for name, values in found.items():
                blocks.append(values.reshape(len(T), -1, values.shape[-1]))
                columns[name] = slice(start, start := start + blocks[-1].shape[1])
            return np.hstack([*blocks, np.broadcast_to(truth[..., None], blocks[0].shape)])

        def total(masses: FloatArray, values: FloatArray) -> FloatArray:
            results = np.tensordot(masses, values, 1)
            for name, score in self.scores.items():
                losses = values[:, columns[name]]
                totals = score.total(losses.reshape(len(losses), -1), masses)
                results[columns[name]] = totals.reshape(losses.shape[1:])
            results[-1] = masses @ values[:, -1] ** 2
            return results

        def allowed(sizes: FloatArray) -> FloatArray:
            """No integral is worth refining below what the solver gets wrong."""
            risk = sizes[: len(parts)].sum(axis=0)
            left = np.fmax(self.risk_tol - _relative(2 * sample.left_out, risk), self.risk_tol / 3)
            errors = left * leniency * sizes
            miss = _miss(np.fmax(solved.error, 100 * EPS), norm2 + risk)
            errors[: len(parts)] += _square_error(sizes[: len(parts)], miss) / 4
            return np.asarray(0.95 * errors + np.fmax(risk - leeway * (risk.min() + 1e-300), 0) / 2)

        integrand = _Integrand(at, len(powers), allowed, total)
        results, sizes, errors = _integrate(integrand, sample.test, self.rows, self.memory)
        scored = {name: results[some].mean(axis=0) for name, some in columns.items()}
        if scored.pop("risks", None) is not None:
            risks = results[columns["risks"]]
            scored["risk"] = risks.mean(axis=0)
            scored["risk_se"] = risks.std(axis=0, ddof=1) / np.sqrt(len(risks))

        risk = sizes[: len(parts)].sum(axis=0)
        miss = _miss(solved.error, results[-1] + risk)
        # A part that is lost in the solver's error is known only beside the whole risk.
        own, rounding = sizes[: len(parts)], _miss(100 * EPS, results[-1] + risk)
        is_lost = _square_error(own, miss + rounding) > self.risk_tol * own / 10
        sizes[: len(parts)] = np.where(is_lost, risk, own)
        from_solver = _relative(_square_error(risk, miss), risk)
        from_rest = _relative(errors, leniency * sizes).max(axis=0)
        from_rest += _relative(2 * sample.left_out, risk)
        return scored | {
            "solver_error": solved.error,
            "solver_share": from_solver,
            "numerical_error": from_solver + from_rest,
        }


def _miss(relative: FloatArray | float, norm2: FloatArray | float) -> FloatArray:
    """How far off a fit of about this squared norm is."""
    return np.asarray(relative * np.sqrt(norm2 + 1e-300))


def _square_error(square: FloatArray, miss: FloatArray) -> FloatArray:
    return np.asarray(miss * (2 * np.sqrt(square) + miss))


def _relative(error: FloatArray | float, size: FloatArray) -> FloatArray:
    with np.errstate(all="ignore"):
        ratio = np.where(np.asarray(error) < 1e-290, 0, error / size)
    return np.where(np.isnan(ratio), np.inf, ratio)


def _moments(plus: FloatArray, minus: FloatArray) -> dict[str, FloatArray]:
    """Unbiased estimates, from the errors (node, draw, setting) of fits to f + ε and to f − ε.

    Draws that are not paired are given as both.
    """
    centres, risks = (plus + minus) / 2, (plus**2 + minus**2) / 2
    spread = centres.var(axis=1, ddof=1)
    return {
        "risk": risks.mean(axis=1),
        "bias2": centres.mean(axis=1) ** 2 - spread / plus.shape[1],
        "variance": np.mean((plus - minus) ** 2, axis=1) / 4 + spread,
        "risks": risks,
        "empirical_risk": plus[:, 0] ** 2,
    }


@dataclass(frozen=True, eq=False)
class _Integrand:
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


def _integrate(
    integrand: _Integrand, test: Quadrature, rows: FloatArray, memory: float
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
