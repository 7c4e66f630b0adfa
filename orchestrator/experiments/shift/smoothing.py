"""The smoother S = K(T,X)(K + nλW̄⁻¹)⁻¹ applied to responses, by the solver that a cell names."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

import solvers
from orchestrator.experiments.shift.dense import DenseSmoother, Smoothed, dense_memory
from orchestrator.experiments.shift.sample import Sample
from solvers.arrays import FloatArray, spans

SMOOTHERS_AT_ONCE = 4  # so that a cell's memory does not grow with the number of λ
LARGEST_LOG_LAM = 150.0  # the largest log λ that is handed to a solver


@dataclass(frozen=True)
class Solving:
    """The arguments of `solvers.solve` that a cell sets."""

    method: str
    rank: int | None
    tol: float
    memory: int
    seed: int = 0
    client: Any = None

    def is_dense(self, n: int, n_test: int) -> bool:
        exact = self.method in ("auto", "direct") and self.rank is None and self.client is None
        return exact and dense_memory(n, n_test) <= self.memory

    def smoothers_at_once(self, n: int, n_test: int) -> int:
        return min(max(self.memory // smoother_memory(n, n_test), 1), SMOOTHERS_AT_ONCE)


def smoother_memory(n: int, n_test: int) -> int:
    """The bytes of S at one λ, with the identity and the coefficients that it is made from."""
    return 8 * n * (5 * n + 2 * n_test)


def smooth_exactly(
    sample: Sample, Y: FloatArray, lam: FloatArray, solving: Solving
) -> list[Smoothed]:
    """SY and ‖S‖²_F at each λ."""
    n, n_test = len(sample.X), len(sample.X_test)
    results: dict[int, Smoothed] = {}
    if solving.is_dense(n, n_test):
        results = _densely(sample, Y, lam, solving.tol)

    # S is the fit to the columns of the identity.
    left = [index for index in range(len(lam)) if index not in results]
    for some in spans(len(left), solving.smoothers_at_once(n, n_test)):
        predictions, errors = smooth(sample, np.hstack([Y, np.eye(n)]), lam[left[some]], solving)
        for index, fitted, error in zip(left[some], predictions, errors, strict=True):
            SY, S = np.hsplit(fitted, [Y.shape[1]])
            results[index] = Smoothed(SY.copy(), np.einsum("ij,ij", S, S), error)
    return [results[index] for index in range(len(lam))]


def smooth(
    sample: Sample, Y: FloatArray, lam: FloatArray, solving: Solving
) -> tuple[FloatArray, FloatArray]:
    """SY with shape (λ, test point, column of Y), and the solver's error at each λ."""
    largest = sample.weights.max()
    if largest == 0:
        return np.zeros((len(lam), len(sample.X_test), Y.shape[1])), np.zeros(len(lam))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", solvers.AccuracyWarning)  # it is reported as an output
        log_lam = np.log(lam) - np.log(largest)
        beyond = np.maximum(log_lam - LARGEST_LOG_LAM, 0)
        fit = solvers.solve(
            sample.kernel,
            sample.X,
            Y,
            log_lam - beyond,
            weights=sample.weights / largest,
            **vars(solving),
        )
    predictions = fit.predict(sample.X_test)
    predictions *= np.exp(-beyond)  # so heavy a penalty makes the fit proportional to 1/λ
    return np.moveaxis(predictions, -1, 0), fit.error


def _densely(sample: Sample, Y: FloatArray, lam: FloatArray, tol: float) -> dict[int, Smoothed]:
    """Those λ at which the dense route meets the tolerance, by position."""
    smoother = DenseSmoother(sample.kernel, sample.X, sample.X_test, sample.weights)
    results = (smoother.apply(Y, ridge) for ridge in len(sample.X) * lam)
    return {index: fit for index, fit in enumerate(results) if fit and fit.error <= tol}
