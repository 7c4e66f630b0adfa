"""Integrals, series and spectra against closed forms, where fixed nodes and cuts go wrong."""

import mpmath
import numpy as np
import pytest
import scipy.special
import scipy.stats

import solvers
from orchestrator import InputError
from orchestrator.programs.registry import built_in
from tests.simulation import references

regression = built_in("regression")
draw = regression.traits.draw


@pytest.mark.parametrize("noise_draws", [1, 2])
def test_a_step_between_two_close_rows(noise_draws):
    cell = {"n": 20_000, "kernel": "brownian", "target": "x > 0.5", "noise": 0, "lam": 1e-18}
    x = draw(**cell).X[:, 0]
    a, b = 0.5 - x[x <= 0.5].max(), x[x > 0.5].min() - 0.5
    found = regression(**cell, noise_draws=noise_draws, risk_tol=1e-3)
    assert found["risk"] == pytest.approx((a**3 + b**3) / (3 * (a + b) ** 2), 1e-3)
    assert found["numerical_error"] <= 1e-3


def nothing(X, y):
    return lambda T: np.zeros(len(T))


@pytest.mark.parametrize(
    ("cell", "risk"),
    [
        ({"inputs": "normal", "target": "exp(4 * x)"}, np.exp(32)),
        ({"inputs": "normal", "target": "exp(x ** 2 / 4.2)"}, 21**0.5),
        ({"inputs": "normal", "d": 2, "target": "exp(2 * x1 + x2)"}, np.exp(10)),
        ({"inputs": lambda: scipy.stats.t(2.5), "target": "x"}, 5),
        ({"inputs": "normal(7)", "target": "sqrt(x)", "kernel": "brownian"}, 7),
        ({"target": "x ** -0.4"}, 5),
        ({"target": "abs(x - 0.3) ** -0.25"}, 2 * (0.3**0.5 + 0.7**0.5)),
        ({"d": 3, "target": "x1 + x2 + x3 > 2.6"}, 0.4**3 / 6),
    ],
)
def test_the_norm_of_a_target_with_tails_or_poles(cell, risk):
    found = regression(n=5, estimator=nothing, noise_draws=1, **cell)
    assert found["risk"] == pytest.approx(risk, 0.01) and found["numerical_error"] <= 0.01


@pytest.mark.parametrize(
    "cell", [{"inputs": lambda: scipy.stats.cauchy(), "target": "x"}, {"target": "x ** -0.5"}]
)
def test_an_infinite_risk_is_not_vouched_for(cell):
    assert regression(n=5, estimator=nothing, noise_draws=1, **cell)["numerical_error"] > 0.03


def test_a_cells_numbers_do_not_depend_on_its_company():
    cell, lams = {"n": 300, "kernel": "brownian", "target": "x > 0.4"}, np.geomspace(1e-9, 0.1, 5)
    together = regression(**cell, lam=lams)["risk"]
    np.testing.assert_allclose(
        [regression(**cell, lam=lam)["risk"] for lam in lams], together, 1e-7
    )


def test_a_risk_below_the_solvers_tolerance_is_solved_closer():
    cell = {"n": 2000, "kernel": "gaussian(0.5)", "noise": 0, "lam": 1e-9, "noise_draws": 1}
    found = regression(**cell, solver="nystrom", tol=1e-3)
    drawn = draw(**cell)
    A = drawn.kernel(drawn.X, drawn.X) + 2e-6 * np.eye(2000)
    fitted = drawn.kernel(drawn.X_test, drawn.X) @ np.linalg.solve(A, drawn.y)
    risk = drawn.masses @ (fitted - drawn.truth(drawn.X_test)) ** 2
    assert found["risk"] == pytest.approx(risk, 0.01) and found["numerical_error"] <= 0.01


def test_a_fit_that_cannot_be_solved_has_an_unknown_error():
    assert regression(n=50, lam=0)["numerical_error"] == np.inf


@pytest.mark.parametrize(("formula", "sign"), [("j ** -0.7", 1), ("(-1) ** j * j ** -0.7", -1)])
def test_a_slow_series_is_summed_whole(formula, sign):
    """Σ zʲ/jˢ is the polylogarithm, and φⱼ = √2·sin((j − ½)πx)."""
    x = np.array([1e-8, 3e-5, 0.001, 0.0207, 0.33, 0.5, 0.98, 1 - 1e-6])
    turns = [mpmath.expjpi(each) for each in x]
    sums = [mpmath.polylog(0.7, sign * z) * mpmath.sqrt(2 / z) for z in turns]
    truth = draw(n=5, kernel="brownian", target=f"eigen({formula})").truth
    np.testing.assert_allclose(truth(x), [float(each.imag) for each in sums], 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("kernel", "inputs", "formula", "norm2"),
    [
        ("brownian", "uniform", "j ** -0.7", scipy.special.zeta(1.4)),
        ("brownian(1)", "uniform", "j ** -0.7", scipy.special.zeta(1.4)),
        ("periodic", "uniform", "j ** -0.75", scipy.special.zeta(1.5)),
        ("periodic", "uniform", "(j % 2) / j", np.pi**2 / 8),
        ("brownian", "uniform", "1, terms=3000", 3000),
        ("gaussian", "normal", "j ** -1.5", scipy.special.zeta(3)),
    ],
)
def test_a_series_has_the_norm_of_its_coefficients(kernel, inputs, formula, norm2):
    cell = {"kernel": kernel, "inputs": inputs, "target": f"eigen({formula})"}
    found = regression(n=5, estimator=nothing, noise_draws=1, **cell)
    assert found["risk"] == pytest.approx(norm2, 0.01) and found["numerical_error"] <= 0.01


def test_what_a_series_leaves_out_is_in_its_error():
    cell = {"kernel": "gaussian", "inputs": "normal", "target": "eigen(j ** -0.7)"}
    found = regression(n=5, estimator=nothing, noise_draws=1, **cell)
    assert 0.01 < 1 - found["risk"] / scipy.special.zeta(1.4) < found["numerical_error"]
    with pytest.raises(InputError, match="falls too slowly"):
        draw(n=5, kernel="brownian", target="eigen(j ** -0.5)")


def test_the_risk_on_a_slow_series_is_parsevals():
    """⟨f, k(x, ·)⟩ = Σ cⱼμⱼφⱼ(x) converges quickly."""
    cell = {"n": 400, "kernel": "brownian", "target": "eigen(j ** -0.7)", "lam": 3e-5}
    drawn, j = draw(**cell), np.arange(1.0, 10_001)
    x, omega = drawn.X[:, 0], (j - 0.5) * np.pi
    alpha = np.linalg.solve(np.minimum.outer(x, x) + 400 * 3e-5 * np.eye(400), drawn.y)
    fitted = 2**0.5 * (alpha @ np.sin(np.outer(x, omega))) / omega**2
    risk = np.sum((fitted - j**-0.7) ** 2) + scipy.special.zeta(1.4, 10_001)
    assert regression(**cell, noise_draws=1)["risk"] == pytest.approx(risk, 0.01)


def test_the_predicted_bias_at_a_step():
    cell = {"n": 10**5, "lam": 1.5e-4, "kernel": "brownian", "target": "x > 0.5", "noise_draws": 1}
    found = regression(**cell, record=["theory"])
    assert found["bias2_theory"] == pytest.approx(1.5e-4**0.5 / 4, 0.015)
    assert found["theory_error"] <= 0.01


def test_the_prediction_on_a_circle_reads_the_whole_spectrum():
    cell = {"n": 400, "d": 2, "inputs": "sphere", "kernel": "matern(0.5)", "target": "abs(x1)"}
    cell |= {"lam": 1e-5, "noise": 0.5, "n_test": 10}
    found, whole = regression(**cell, record=["theory"]), references.prediction(cell, None)
    assert found["variance_theory"] == pytest.approx(whole.variance, 0.01)
    assert found["bias2_theory"] == pytest.approx(whole.bias2, 0.01)


def test_a_fit_is_accurate_far_from_its_rows():
    cell = {"n": 1500, "lam": 1e-4, "kernel": "exponential", "test_inputs": "uniform(2, 3)"}
    drawn = draw(**cell)
    fit = solvers.solve(drawn.kernel, drawn.X, drawn.y, np.log(1e-4), method="direct")
    risk = drawn.masses @ (fit.predict(drawn.X_test) - drawn.truth(drawn.X_test)) ** 2
    assert regression(**cell, noise_draws=1)["risk"] == pytest.approx(risk, 1e-4)
