"""Each estimator against a plain restatement, with scikit-learn's kernels and dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import simpson
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.neighbors import KNeighborsRegressor

import orchestrator
import solvers
from orchestrator.errors import InputError
from orchestrator.experiments.sobolev import sobolev_rate

pytestmark = pytest.mark.filterwarnings("error")

GRID = np.linspace(0, 1, 2001)[:, None]
N = 150


def ridge(kernel, X, y, log_lam, T=GRID):
    return kernel(T, X) @ np.linalg.solve(kernel(X) + len(X) * np.exp(log_lam) * np.eye(len(X)), y)


def squared_norm(values):
    return simpson(values**2, x=GRID[:, 0])


@pytest.fixture(scope="module")
def sample():
    return orchestrator.draw("sobolev_rate", n=N, alpha=3, seed=4)


def cell(**parameters):
    return sobolev_rate(**{"n": N, "alpha": 3, "seed": 4} | parameters)


@pytest.mark.parametrize(
    ("parameters", "kernel", "log_lam"),
    [
        ({}, RBF(0.2), -2 * N ** (2 / 7)),
        ({"kernel": Matern(0.3, nu=2.5)}, Matern(0.3, nu=2.5), -2 * N ** (2 / 7)),
        ({"estimator": "matern"}, Matern(0.2, nu=1.5), np.log(2 * N ** (-4 / 7))),
        ({"estimator": "matern", "order": 1}, Matern(0.2, nu=0.5), np.log(2 * N ** (-2 / 5))),
        ({"estimator": "variable_bandwidth"}, RBF(0.5 * N ** (-1 / 7)), np.log(2 / N)),
        (
            {"estimator": "variable_bandwidth", "kernel": RBF(0.2)},
            RBF(0.5 * N ** (-1 / 7)),
            np.log(2 / N),
        ),
    ],
)
def test_schedules(sample, parameters, kernel, log_lam):
    outputs = cell(C=2, **parameters)
    risk = squared_norm(ridge(kernel, sample.X, sample.y, log_lam) - sample.truth(GRID))
    assert outputs["log_lam"] == pytest.approx(log_lam)
    assert outputs["risk"] == pytest.approx(risk, rel=2e-4)


def test_adaptive(sample):
    X, y, half = sample.X, sample.y, N // 2
    log_lams = -(half ** (2 / (2 * np.arange(1, 6) + 1)))
    fits = [ridge(RBF(0.2), X[:half], y[:half], each, X[half:]) for each in log_lams]
    best = np.argmin([np.mean((fit - y[half:]) ** 2) for fit in fits])
    risk = squared_norm(ridge(RBF(0.2), X[:half], y[:half], log_lams[best]) - sample.truth(GRID))
    outputs = cell(estimator="adaptive")
    assert outputs["alpha_selected"] == best + 1
    assert outputs["risk"] == pytest.approx(risk, rel=1e-5)


def test_lepski(sample):
    alphas, selected = np.arange(1, 6), set()
    fits = [ridge(RBF(0.2), sample.X, sample.y, -0.7 * N ** (2 / (2 * a + 1))) for a in alphas]
    for threshold in (0.01, 0.3, 1, 10):
        radii = threshold * (N / np.log(N)) ** (-2 * alphas / (2 * alphas + 1))
        near = [
            all(squared_norm(fits[i] - fits[j]) <= radii[j] for j in range(i)) for i in range(5)
        ]
        outputs = cell(estimator="lepski", C=0.7, threshold=threshold)
        assert outputs["alpha_selected"] == alphas[near].max()
        selected.add(outputs["alpha_selected"])
    assert len(selected) > 2


@pytest.mark.parametrize(("n", "C", "candidates"), [(200, 1, "log"), (1000, 3, "integer")])
def test_lepski_is_not_captured_by_a_candidate_that_explodes(n, C, candidates):
    lepski, fixed = (
        np.mean(
            [cell(n=n, C=C, seed=s, estimator=e, candidates=candidates)["risk"] for s in range(3)]
        )
        for e in ("lepski", "fixed")
    )
    assert lepski < 5 * fixed


@pytest.mark.parametrize("d", [2, 3])
def test_higher_dimensions_against_monte_carlo(d):
    sample = orchestrator.draw("sobolev_rate", n=N, d=d)
    T = np.random.default_rng(0).random((20_000, d))
    gaps = ridge(RBF(0.2), sample.X, sample.y, -(N ** (2 / (4 + d))), T) - sample.truth(T)
    assert sobolev_rate(n=N, d=d)["risk"] == pytest.approx(np.mean(gaps**2), rel=0.05)


@pytest.mark.parametrize("candidates", ["integer", "log"])
@pytest.mark.parametrize("estimator", ["fixed", "adaptive", "lepski", "matern"])
def test_a_cell_does_not_depend_on_the_other_C(estimator, candidates):
    C = np.linspace(0.1, 3, 20)
    together = cell(C=C, estimator=estimator, candidates=candidates)
    for i in (0, 7, 19):
        alone = cell(C=C[i], estimator=estimator, candidates=candidates)
        if alone["solver_error"] < 1e-6:
            assert together["risk"][i] == pytest.approx(alone["risk"], rel=1e-5)
        else:
            assert estimator == "lepski"  # which depends on its roughest candidate


def test_the_truth_is_shared_across_n_and_the_rows_are_fresh(sample):
    other = orchestrator.draw("sobolev_rate", n=N + 1, alpha=3, seed=4, C=3, estimator="lepski")
    assert_array_equal(other.truth(GRID), sample.truth(GRID))
    assert not np.isin(other.X, sample.X).any()
    assert np.std(sample.y - sample.truth(sample.X)) == pytest.approx(0.5, rel=0.2)


def test_stored_numbers_keep_their_meaning():
    """A change here needs a new revision of the experiment."""
    assert sobolev_rate(n=1000, C=1.4)["risk"] == pytest.approx(0.0020838838, rel=1e-6)


def test_a_solver_that_cannot_cope_says_so():
    outputs = sobolev_rate(n=500, C=np.array([1.0, 4.0]), solver="direct")
    assert outputs["solver_error"][0] < 1e-6
    assert not outputs["solver_error"][1] < 1e-3


def test_a_plug_in_that_restates_fixed_differs_by_nothing():
    def restated(X, y, C, n, alpha, kernel):
        predict = solvers.solve(kernel, X.copy(), y.copy(), -C * n ** (2 / (2 * alpha + 1))).predict
        X[:], y[:] = 0, 0  # which must not reach the next C
        return predict

    C = np.array([0.5, 2, 9])
    assert_allclose(cell(C=C, estimator=restated)["risk"], cell(C=C)["risk"], rtol=1e-6)


def test_a_plug_in_may_return_a_model_and_runs_once_if_it_ignores_C():
    models = []

    def fit(X, y):
        models.append(KNeighborsRegressor().fit(X, y))
        return models[-1]

    risks = cell(C=np.array([1.0, 2.0]), estimator=fit)["risk"]
    assert len(models) == 1
    assert 0 < risks[0] == risks[1] < 0.2


@pytest.mark.parametrize(
    ("predict", "message"),
    [(None, "NoneType"), (lambda T: T[:3], "shape"), (lambda T: T * np.nan, "NaN")],
)
def test_a_faulty_plug_in_is_named(predict, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cell(estimator=lambda X, y: predict)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"estimator": "matern", "d": 2, "order": 1}, "above d/2"),
        ({"estimator": "matern", "solver": "mercer"}, "for the Gaussian kernel"),
        ({"solver": "statespace"}, "statespace takes the Brownian kernel, or Matérn"),
        ({"d": 3, "truth_scale": 0.001}, "finer than the grid"),
    ],
)
def test_impossible_cells_are_refused_before_the_run(tmp_path, grid, message):
    study = {"name": "refused", "experiment": "sobolev_rate", "grid": {"n": 50} | grid}
    with pytest.raises(InputError, match=message):
        orchestrator.submit(study, out=tmp_path / "cube.zarr")
