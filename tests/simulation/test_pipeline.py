"""What holds in every experiment, since all take one route. The references are dense NumPy."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

import orchestrator
from orchestrator.programs.registry import built_in
from solvers.transfer.phases import guarded

SIMULATIONS = {
    "regression": {"n": 30, "lam": 0.01},
    "covariate_shift": {"n": 30, "d": 4, "n_test": 50, "C": 0.01 * 30**0.5},
    "sobolev_rate": {"n": 30, "C": np.log(100) / 30**0.4},
    "transfer": {"n": 30, "n_source": 20, "C": np.log(100) / 30 ** (2 / 3), "estimator": "fixed"},
}
TABLE = {"n": 30, "dataset": "diabetes", "lam": 0.01}


def run(experiment, **cell):
    return built_in(experiment)(**(SIMULATIONS | {"table": TABLE})[experiment] | cell)


def draw(experiment, **cell):
    return built_in(experiment).traits.draw(**SIMULATIONS[experiment] | cell)


def smoother(cell, T, lam=0.01):
    weights = np.ones(cell.n) if cell.weights is None else cell.weights
    A = cell.kernel(cell.X, cell.X) + cell.n * lam * np.diag(1 / weights)
    return np.linalg.solve(A, cell.kernel(cell.X, T)).T


def skewed(rng, n):
    return rng.exponential(size=n) - 1


@pytest.mark.parametrize("experiment", SIMULATIONS)
def test_every_simulation_gives_the_exact_bias_and_variance_or_the_risk_of_one_fit(experiment):
    cell = draw(experiment)
    S, truth = smoother(cell, cell.X_test), cell.truth(cell.X_test)
    exact = run(experiment, noise_draws=None, noise_law=skewed, risk_tol=1)
    assert exact["bias2"] == pytest.approx(
        cell.masses @ (S @ cell.truth(cell.X) - truth) ** 2, 1e-5
    )
    assert exact["variance"] == pytest.approx(cell.noise**2 * cell.masses @ (S * S).sum(1), 1e-5)
    assert exact["risk_se"] == 0
    one = run(experiment, noise_draws=1, scores=["absolute_error"], risk_tol=1)
    assert one["risk"] == pytest.approx(cell.masses @ (S @ cell.y - truth) ** 2, 1e-5)
    assert one["absolute_error"] == pytest.approx(cell.masses @ abs(S @ cell.y - truth), 0.01)


def test_the_solvers_name_does_not_decide_whether_the_risk_is_exact():
    cell = {"n": 600, "kernel": "matern(nu=0.5)"}
    direct, statespace = (run("regression", **cell, solver=s) for s in ("direct", "statespace"))
    assert statespace["risk_se"] == 0
    assert statespace["variance"] == pytest.approx(direct["variance"], 1e-6)


@pytest.mark.parametrize("experiment", SIMULATIONS)
def test_a_cell_too_large_to_be_exact_goes_on_by_draws(experiment):
    exact = run(experiment, n=500, noise_draws=None)
    drawn = run(experiment, n=500, noise_draws=None, memory=9 * 10**6)
    assert exact["risk_se"] == 0 < drawn["risk_se"]
    assert drawn["bias2"] == pytest.approx(exact["bias2"], 1e-3)
    assert abs(drawn["risk"] - exact["risk"]) < 5 * drawn["risk_se"]


@pytest.mark.parametrize("experiment", [*SIMULATIONS, "table"])
def test_an_estimator_is_offered_the_cells_lambda_whatever_its_default(experiment):
    seen = []

    def fit(X, y, lam=7.0, weights=None):
        seen.append((lam, len(weights)))
        return lambda T: np.zeros(len(T))

    run(experiment, estimator=fit)
    assert seen and all(each == (pytest.approx(0.01), 30) for each in seen)


@pytest.mark.parametrize("experiment", SIMULATIONS)
def test_an_estimators_own_randomness_is_variance(experiment):
    truth = draw(experiment).truth

    def fit(X, y, seed):
        return lambda T: truth(T) + np.random.default_rng(seed).normal()

    found = run(experiment, estimator=fit, noise_draws=200)
    assert abs(found["bias2"]) < 0.03 and found["variance"] == pytest.approx(1, 0.25)


def test_skewed_noise_gives_a_median_its_bias():
    """The median of many exponential draws less 1 is log 2 − 1, with a variance of 1/n."""

    def fit(X, y):
        return lambda T: np.full(len(T), np.median(y))

    cell = {"n": 401, "target": "0", "noise": 1.0, "noise_draws": 300, "n_test": 4}
    found = run("regression", **cell, estimator=fit, noise_law=skewed)
    assert found["bias2"] == pytest.approx((np.log(2) - 1) ** 2, 0.06)
    assert found["variance"] == pytest.approx(1 / 401, 0.25)


def test_a_score_of_a_linear_fit_does_not_flip_skewed_noise():
    def cubed(fitted, true):
        return (fitted - true) ** 3

    cell = {"n": 3, "target": "0", "noise": 1.0, "noise_law": skewed, "n_test": 16}
    drawn = draw("regression", **cell)
    third_moment = 2 * drawn.masses @ (smoother(drawn, drawn.X_test) ** 3).sum(axis=1)
    found = run("regression", **cell, scores=[cubed], noise_draws=20_000)
    assert found["cubed"] == pytest.approx(third_moment, 0.2)


def test_the_sources_noise_is_redrawn_too():
    def fit(X, y, y_source):
        return lambda T: np.full(len(T), y_source.mean())

    found = run("transfer", estimator=fit, noise_draws=300)
    assert found["variance"] == pytest.approx(0.25 / 20, 0.25)


@pytest.mark.parametrize(
    ("experiment", "cell"),
    [("sobolev_rate", {"estimator": "adaptive"}), ("transfer", {"estimator": "satl"})],
)
def test_sorted_rows_are_shuffled_before_they_are_halved(experiment, cell):
    cell = cell | {"n": 300, "C": 1.0} | ({"n_source": 600} if experiment == "transfer" else {})
    uniform, grid = (
        np.mean([run(experiment, **cell, inputs=law, seed=seed)["risk"] for seed in range(5)])
        for law in ("uniform", "grid")
    )
    assert grid < 2 * uniform


def test_leave_one_out_is_one_rule_with_or_without_its_closed_form():
    cell = {"n": 25, "tune": "loo", "lams": np.geomspace(1e-4, 1, 300).tolist(), "noise_draws": 1}
    closed, refitted = (run("regression", **cell, solver=s) for s in ("direct", "mercer"))
    assert closed["lam_selected"] == refitted["lam_selected"]


def test_a_score_is_an_output_of_the_cube_and_of_its_claims(lab):
    Path("mine.py").write_text("def power(fitted, true, p):\n    return abs(fitted - true) ** p\n")
    grid = {"n": [20, 40], "q": 2, "seed": [0, 1], "noise_draws": 1}
    grid |= {"scores": ["absolute_error", "mine.py:power(p=q)"]}
    lab.study(grid, "regression", expect=[{"bound": "power <= 10"}])
    ds = lab.submit()
    np.testing.assert_allclose(ds["power"], ds["risk"], 1e-3)
    assert (ds["absolute_error"] ** 2 < ds["risk"]).all()


def test_a_score_of_a_table_is_on_its_test_rows():
    def constant(X, y):
        return lambda T: np.full(len(T), 100.0)

    y_test = orchestrator.draw("table", **TABLE).y_test
    found = run("table", estimator=constant, scores=["absolute_error"])
    assert found["absolute_error"] == pytest.approx(np.mean(abs(y_test - 100)))


def test_an_estimated_ratio_is_near_the_true_one():
    cell = {"n": 1500, "inputs": "normal", "test_inputs": "normal(0.7)"}
    drawn = draw("regression", **cell, weights="estimated_ratio")
    true = scipy.stats.norm(0.7).logpdf(drawn.X[:, 0]) - scipy.stats.norm.logpdf(drawn.X[:, 0])
    assert np.median(abs(np.log(drawn.weights) - true)) < 0.15


def test_the_training_error_is_weighted():
    cell = {"test_inputs": "density(x ** 4)", "weights": "ratio"}
    drawn = draw("regression", **cell)
    squares = (smoother(drawn, drawn.X) @ drawn.y - drawn.y) ** 2
    found = run("regression", **cell, record=["training_error"])["training_error"]
    assert found == pytest.approx(drawn.weights @ squares / drawn.weights.sum(), 1e-6)


@pytest.mark.parametrize(("slope", "share"), [(3.0, 1.0), (-3.0, 0.0), (0.4, 0.4)])
def test_guardeds_share_stays_between_0_and_1(slope, share):
    X = np.linspace(-1, 1, 40)[:, None]
    mixed = guarded(lambda X, y: lambda T: 0 * T[:, 0], lambda T: T[:, 0], X, slope * X[:, 0])
    assert mixed.share == pytest.approx(share)


@pytest.mark.parametrize(
    ("inputs", "law"),
    [
        ("rademacher(decay=2)", scipy.stats.rv_discrete(values=([-1, 1], [0.5, 0.5]))),
        ("normal(decay=2)", scipy.stats.norm()),
        ("sphere(2)", scipy.stats.uniform(-2, 4)),  # Archimedes
    ],
)
def test_a_law_has_its_moments_in_each_coordinate(inputs, law):
    X = draw("regression", n=40_000, d=3, inputs=inputs).X * ([1, 2, 3] if "decay" in inputs else 1)
    for order in (1, 2, 3, 4):
        np.testing.assert_allclose((X**order).mean(axis=0), law.moment(order), 0.06, 0.06)


@pytest.mark.parametrize(
    ("experiment", "cell"),
    [
        ("regression", {"n": 700, "d": 5, "lam": np.geomspace(1e-4, 1, 5)}),
        ("regression", {"n": 700, "d": 5, "estimator": "sketch(300)"}),
        ("regression", {"n": 100_000, "d": 5, "estimator": "features(50)"}),
        ("covariate_shift", {"n": 700, "d": 100, "n_test": 1000}),
    ],
)
def test_the_memory_estimate_is_above_the_peak_and_near_it(experiment, cell):
    run(experiment)  # its imports
    tracemalloc.start()
    run(experiment, **cell)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    sizes = SIMULATIONS[experiment] | cell
    estimate = built_in(experiment).traits.memory(**sizes)
    assert peak < estimate < 20 * peak
