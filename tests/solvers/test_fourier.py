"""`fourier`, against dense NumPy. The stress test judges its error estimate."""

import pickle

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import solvers.fourier.fitting as fitting
from solvers import AccuracyWarning, Gaussian, Matern, Polynomial, solve
from solvers.solving import solve_quietly
from tests.solvers.test_methods import assert_close, awkward_data, dense, gaussian, peak_of, sample

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("kernel", "d", "tol"),
    [
        (Gaussian(0.01), 1, 1e-8),
        (Gaussian([0.4, 2]), 2, 1e-8),
        (Gaussian(1.5), 3, 1e-4),
        (Matern(1.2, 0.5), 1, 1e-5),
        (Matern(2.5, 1), 2, 1e-4),
    ],
    ids=str,
)
def test_a_weighted_path_matches_a_dense_solve_near_the_data_and_far_away(kernel, d, tol):
    X, y, T = sample(300, d)
    T = np.vstack([T, 4 * T - 4, 30 * T, T + 1e9])
    Y, log_lam = np.column_stack([y, 1e-9 * X[:, 0], 0 * y]), [-8, 30]
    weights = np.random.default_rng(1).integers(0, 3, 300) * 1e-3
    log_lam = log_lam + np.log(1e-3)
    fit = solve(kernel, X, Y, log_lam, weights=weights, method="fourier", tol=tol)
    found = pickle.loads(pickle.dumps(fit)).predict(T)
    for i, one in enumerate(log_lam):
        for j in range(3):
            assert_close(found[:, j, i], dense(kernel, X, Y[:, j], one, T, weights), 2 * tol)
    assert fit.predict(T[:0]).shape == (0, 3, 2)


@pytest.mark.parametrize("case", awkward_data())
def test_awkward_data(case):
    X, y, T, weights = awkward_data()[case]
    fit = solve(Gaussian(), X, y, -7, weights=weights, at=T, method="fourier")
    assert_close(fit.predict(T), dense(gaussian, X, y, -7, T, weights))


def test_many_chunks_on_several_threads():
    X, y, T = sample(50_000, 1)
    with threadpool_limits(3):
        fit = solve(Matern(2.5, 0.5), X, y, -12, method="fourier", memory=1e8)
    assert_close(fit.predict(T), solve(Matern(2.5, 0.5), X, y, -12, method="statespace").predict(T))


@pytest.mark.parametrize("frequency", [0, 150, 400])
def test_a_grid_that_is_too_coarse_is_flagged_or_refined(frequency, monkeypatch):
    X, y, T = sample(1000, 1)
    problem = Matern(1.5, 0.5), X, y + np.sin(frequency * X[:, 0]), -12
    expected = dense(*problem, T)
    monkeypatch.setattr(fitting, "_AIM", 3e3)
    assert_close(solve(*problem, method="fourier").predict(T), expected, 1e-6)
    monkeypatch.setattr(fitting, "_ATTEMPTS", 1)
    with pytest.warns(AccuracyWarning):
        fit = solve(*problem, method="fourier")
    missed = np.linalg.norm(fit.predict(T) - expected) / np.linalg.norm(expected)
    assert 1e-5 < missed < fit.error < 100 * missed


def test_a_lambda_below_rounding_fails_alone():
    X, y, T = sample(100, 1)
    fit = solve_quietly(Gaussian(), X, y, [-60, -6], method="fourier")
    assert fit.error[0] == np.inf
    assert np.isnan(fit.predict(T)[:, 0]).all()
    assert_close(fit.predict(T)[:, 1], dense(gaussian, X, y, -6, T))


@pytest.mark.parametrize(("d", "k", "lams", "memory"), [(1, 9, 4, 8e6), (2, 2, 3, 12e6)])
def test_memory_is_a_bound(d, k, lams, memory):
    X, y, _ = sample(100_000, d)
    problem = Gaussian(0.2), X, np.tile(y, (k, 1)).T, np.linspace(-9, -3, lams)
    assert peak_of(*problem, method="fourier", memory=memory) <= memory


@pytest.mark.parametrize(
    ("kernel", "d", "message"),
    [
        (Polynomial(), 1, "takes the Gaussian and Matérn kernels"),
        (Gaussian(), 4, "at most 3 columns, and X has 4"),
        (Gaussian(1e-9), 1, "spans so many length scales"),
        (Gaussian(1e-3), 3, "fourier needs .* GB here"),
    ],
)
def test_what_it_cannot_solve_is_refused(kernel, d, message):
    X, y, _ = sample(20, d)
    with pytest.raises(ValueError, match=message):
        solve(kernel, X, y, -3, method="fourier")
