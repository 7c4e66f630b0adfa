import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import solvers
from solvers.transfer.adaptive import Adaptive, CrossValidated, integer_candidates, log_candidates
from solvers.transfer.paths import Ridge
from solvers.transfer.phases import guarded, two_phase

RIDGE = Ridge(solvers.Gaussian(0.2))
T = np.linspace(0.1, 0.9, 9)[:, None]


def data(n, seed=0, frequency=6, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 1))
    return X, np.sin(frequency * X[:, 0]) + noise * rng.standard_normal(n)


def line(X, y):
    coefficients = np.linalg.lstsq(np.vander(X[:, 0], 2), y)[0]
    return lambda T: np.vander(T[:, 0], 2) @ coefficients


@pytest.mark.parametrize("d", [1, 2, 3, 10])
def test_candidates_lie_above_half_the_dimension(d):
    whole, spaced = integer_candidates(1000, d), log_candidates(1000, d)
    assert d / 2 < spaced[0] <= d / 2 + 1 / np.log(1000)
    assert_allclose(np.diff(spaced), 1 / np.log(1000))
    assert whole[0] == d // 2 + 1
    assert spaced[-1] >= whole[-1] >= 5


@pytest.mark.filterwarnings("ignore::solvers.AccuracyWarning")
@pytest.mark.parametrize(("frequency", "noise"), [(6, 0.5), (150, 0.1)])
def test_skipping_hopeless_candidates_changes_no_winner(frequency, noise):
    C, alphas = np.array([0.5, 2.0, 3.0]), np.arange(1, 6)
    for seed in range(4):
        X, y = data(3000, seed, frequency, noise)
        log_lam = -np.outer(C, 1500 ** (2 / (2 * alphas + 1)))
        every = solvers.solve(RIDGE.kernel, X[:1500], y[:1500], log_lam.ravel(), method="mercer")
        losses = np.mean((every.predict(X[1500:]) - y[1500:, None]) ** 2, axis=0)
        chosen = Adaptive(RIDGE, C)(X, y)
        assert_array_equal(chosen.candidate, alphas[losses.reshape(3, 5).argmin(axis=1)])
    assert (chosen.log_lam.min() < -200) == (frequency == 150)


def test_an_unsolvable_loser_leaves_the_error_small():
    chosen = Adaptive(RIDGE, np.array([4.0]))(*data(200_000))  # α = 1 asks for log λ = −8,600
    assert chosen.error < 1e-6


def test_an_unsolvable_rival_shows_in_the_error():
    X, y = data(600, noise=0)  # without noise, ever smaller λ may win
    direct = Ridge(RIDGE.kernel, {"method": "direct"})
    assert Adaptive(direct, np.array([2.0]))(X, y).error > 1e-3


def test_each_setting_is_fitted_as_if_alone():
    X, y = data(300)
    C, Y = np.array([0.3, 1.0, 4.0]), np.column_stack([y, -y, y**2])
    together, by_column = Adaptive(RIDGE, C)(X, y)(T), Adaptive(RIDGE, C)(X, Y)(T)
    for i in range(3):
        assert_allclose(together[:, [i]], Adaptive(RIDGE, C[[i]])(X, y)(T), atol=1e-6)
        assert_allclose(by_column[:, [i]], Adaptive(RIDGE, C[[i]])(X, Y[:, i])(T), atol=1e-6)


def test_refit_uses_all_rows_and_their_lambda():
    X, y = data(200)
    chosen = Adaptive(RIDGE, np.ones(1), refit=True)(X, y)
    log_lam = -(200 ** (2 / (2 * chosen.candidate + 1)))
    assert_allclose(chosen(T), solvers.solve(RIDGE.kernel, X, y, log_lam).predict(T))


def test_cross_validation_avoids_both_extremes():
    chosen = CrossValidated(Adaptive(RIDGE, np.array([0.01, 1.0, 20.0])))(*data(200))
    assert chosen.C == 1


def test_two_phases_recover_a_linear_offset():
    X, _ = data(20)
    source = lambda T: np.sin(20 * T[:, 0])  # noqa: E731
    model = two_phase(line, source, X, source(X) + 3 * X[:, 0])
    assert_allclose(model(T), source(T) + 3 * T[:, 0])


@pytest.mark.parametrize("share", [0.0, 0.4, 1.0])
def test_the_guard_finds_how_much_of_the_source_is_there(share):
    X, _ = data(30)
    source = lambda T: np.sin(20 * T[:, 0])  # noqa: E731
    model = guarded(line, source, X, share * source(X) + X[:, 0])
    assert model.share == pytest.approx(share, abs=1e-9)
    assert_allclose(model(T), share * source(T) + T[:, 0])
