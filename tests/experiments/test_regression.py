"""`regression` against dense NumPy on the same draws, and its theory against simulation."""

from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import scipy.stats

import orchestrator
import solvers
from orchestrator import InputError
from orchestrator.engine.planning.calls import job_for
from orchestrator.parts.inputs import Normal, Sphere, Uniform
from orchestrator.simulation import sample as drawing
from orchestrator.spec.reading import read_cell
from orchestrator.streams import stream
from solvers.spectral.features import random_features
from solvers.theory import spectra

SHIFTED = {
    "n": 40,
    "seed": 3,
    "inputs": "density(1 + 3 * x)",
    "test_inputs": "uniform",
    "weights": "min(ratio, 2) if ratio > 0.65 else 0",
    "target": "sin(4 * x)",
    "kernel": "matern(nu=0.5, length_scale=0.5)",
    "lam": 0.004,
    "risk_tol": 1,  # so that the nodes are those of `draw`
}


def run(experiment="regression", **cell):
    program = (study := read_cell(experiment, cell, Path())).program
    return program.function(**program.resolve(job_for(study).fixed))


def dense_smoother(estimator, cell, lam, seed):
    X, T, k, n = cell.X, cell.X_test, cell.kernel, len(cell.X)
    w = np.ones(n) if cell.weights is None else cell.weights
    K, KT, name = k(X, X), k(T, X), estimator.partition("(")[0]
    if name == "divided":
        S = np.zeros_like(KT)
        for part in (np.arange(first, n, 3) for first in range(3)):
            A = w[part, None] * K[np.ix_(part, part)] + len(part) * lam * np.eye(len(part))
            S[:, part] = KT[:, part] @ np.linalg.solve(A, np.diag(w[part])) / 3
        return S
    if name == "features":
        features = random_features(k, 1, 12, stream(seed, "features", 12))
        F = features(X)
        return features(T) @ np.linalg.solve(F.T * w @ F + n * lam * np.eye(12), F.T * w)
    if name in ("nystrom", "sketch"):
        B = stream(seed, "sketch", n).standard_normal((12, n)).T
        if name == "nystrom":
            B = np.eye(n)[:, stream(seed, "centres", n).permutation(n)[:12]]
        return KT @ B @ np.linalg.solve(B.T @ (K * w @ K + n * lam * K) @ B, B.T @ K * w)
    s, U = np.linalg.eigh(np.sqrt(np.outer(w, w)) * K / n)
    s = np.maximum(s, 1e-9)  # only the rows of weight 0 are below this
    g = {
        "ridge": 1 / (s + lam),
        "flow": (1 - np.exp(-s / lam)) / s,
        "descent": (1 - (1 - 0.7 * s) ** round(1 / (0.7 * lam))) / s,
        "cutoff": (s >= lam) / s,
        "iterated": (1 - (lam / (s + lam)) ** 2) / s,
    }[name]
    return KT * np.sqrt(w) @ (U * g) @ U.T * np.sqrt(w) / n


FILTERS = ["ridge", "flow", "descent(0.7)", "cutoff", "iterated(2)"]
CHEAPER = ["nystrom(12)", "features(12)", "sketch(12)", "divided(3)"]


@pytest.mark.parametrize(
    ("estimator", "solver", "weighted"),
    [(each, "auto", weighted) for each in FILTERS + CHEAPER for weighted in (True, False)]
    + [(each, "nystrom", True) for each in FILTERS]
    + [("flow", "blockwise", True), ("divided(3)", "blockwise", False)],
)
def test_bias_and_variance_are_dense_numpys(estimator, solver, weighted):
    parameters = SHIFTED | ({} if weighted else {"weights": None})
    cell = orchestrator.draw("regression", **parameters)
    S, truth = dense_smoother(estimator, cell, 0.004, seed=3), cell.truth(cell.X_test)
    bias2 = cell.masses @ (S @ cell.truth(cell.X) - truth) ** 2
    variance = 0.25 * cell.masses @ (S**2).sum(axis=1)
    found = run(**parameters, estimator=estimator, solver=solver)
    assert found["bias2"] == pytest.approx(bias2, rel=1e-5)
    assert found["variance"] == pytest.approx(variance, rel=1e-5)
    assert found["empirical_risk"] == pytest.approx(cell.masses @ (S @ cell.y - truth) ** 2, 1e-5)
    assert found["solver_error"] < 1e-5

    drawn = run(**parameters, estimator=estimator, solver=solver, noise_draws=200)
    assert drawn["bias2"] == pytest.approx(bias2, rel=1e-5)
    assert drawn["empirical_risk"] == pytest.approx(found["empirical_risk"], rel=1e-5)
    assert abs(drawn["risk"] - found["risk"]) < 4 * drawn["risk_se"]


@pytest.mark.parametrize("d", [10, 60])
def test_the_linear_kernel_at_zero_is_least_squares(d):
    parameters = {"n": 30, "d": d, "inputs": "normal", "kernel": "linear", "target": "x1", "lam": 0}
    cell = orchestrator.draw("regression", **parameters)
    found = run(**parameters, record=["dof", "norm2", "training_error", "spectrum"])
    assert found["variance"] == pytest.approx(0.25 * np.sum(np.linalg.pinv(cell.X) ** 2))
    assert found["dof"] == pytest.approx(min(d, 30))
    slopes = np.linalg.pinv(cell.X) @ cell.y
    assert found["norm2"] == pytest.approx(slopes @ slopes)
    assert found["training_error"] == pytest.approx(np.mean((cell.X @ slopes - cell.y) ** 2))
    np.testing.assert_allclose(found["spectrum"], np.linalg.svdvals(cell.X) ** 2 / 30)


def test_one_call_for_many_cells_gives_each_its_own_numbers(lab):
    grid = SHIFTED | {"estimator": ["ridge", "flow", "nystrom(5)"], "beta": [1, 2, 3]}
    del grid["lam"]
    lab.study(grid | {"record": ["gcv", "fit"]}, "regression", derive={"lam": "n ** -beta"})
    ds = lab.submit()
    for estimator, beta in [("ridge", 3), ("flow", 1), ("nystrom(5)", 2)]:
        alone = run(**SHIFTED | {"lam": 40.0**-beta}, estimator=estimator, record=["gcv", "fit"])
        for name in ("risk", "gcv", "fit"):
            np.testing.assert_allclose(ds[name].sel(estimator=estimator, beta=beta), alone[name])
    assert orchestrator.replay(lab.cube, estimator="flow", beta=2).matches


@pytest.mark.parametrize("tune", ["loo", "gcv", "cv(4)", "holdout", "oracle", "pseudo_label"])
def test_a_rule_picks_the_lambda_that_its_definition_does(tune):
    lams = np.logspace(-5, 0, 16)
    parameters = SHIFTED | {"weights": "ratio"}
    cell = orchestrator.draw("regression", **parameters)
    X, y, w, k, n = cell.X, cell.y, cell.weights, cell.kernel, 40
    even = np.arange(n) % 2 == 0

    def fit(rows, lam, T, w=w):
        A = k(X[rows], X[rows]) + rows.sum() * lam * np.diag(1 / w[rows])
        return k(T, X[rows]) @ np.linalg.solve(A, y[rows])

    def held_out(folds, lam):
        return sum(w[f] @ (fit(~f, lam, X[f]) - y[f]) ** 2 for f in folds)

    def gcv(lam):
        H = k(X, X) @ np.linalg.inv(k(X, X) + n * lam * np.diag(1 / w))
        return w @ (y - H @ y) ** 2 / (n - H.trace()) ** 2

    labels = fit(~even, 0.2 / n, cell.X_target, np.ones(n))
    loss = {
        "loo": lambda lam: held_out(np.eye(n, dtype=bool), lam),
        "gcv": gcv,
        "cv(4)": lambda lam: held_out([np.arange(n) % 4 == f for f in range(4)], lam),
        "holdout": lambda lam: held_out([~even], lam),
        "oracle": lambda lam: run(**parameters | {"lam": lam})["empirical_risk"],
        "pseudo_label": lambda lam: np.sum((fit(even, lam, cell.X_target) - labels) ** 2),
    }[tune]
    best = min(lams, key=loss)
    found = run(**parameters, tune=tune, lams=lams.tolist())
    assert found["lam_selected"] == best and found["risk_se"] > 0
    at_best = run(**parameters | {"lam": best})
    assert found["empirical_risk"] == pytest.approx(at_best["empirical_risk"])


@pytest.mark.parametrize(
    ("inputs", "law"),
    [
        ("uniform(-1, 2)", scipy.stats.uniform(-1, 3)),
        ("normal(1, 2)", scipy.stats.norm(1, 2)),
        ("density(x ** -0.5)", scipy.stats.beta(0.5, 1)),
    ],
)
def test_a_law_its_density_and_its_quadrature_agree(inputs, law, monkeypatch):
    monkeypatch.setattr(drawing, "BLOCK", 1000)
    cell = orchestrator.draw("regression", n=3500, inputs=inputs)
    assert scipy.stats.kstest(cell.X[:, 0], law.cdf).pvalue > 0.01
    assert len(np.unique(cell.X)) == 3500
    np.testing.assert_array_equal(cell.inputs_at(slice(2000, 3000)), cell.X[2000:3000])
    np.testing.assert_allclose(cell.p.log_density(cell.X), law.logpdf(cell.X[:, 0]), 0, 1e-4)
    assert cell.masses @ cell.X_test[:, 0] ** 2 == pytest.approx(law.moment(2), rel=1e-4)


@pytest.mark.parametrize(
    ("line", "kernel", "law"),
    [
        (spectra.brownian_on_unit_interval(0), solvers.Brownian(), Uniform()),
        (spectra.brownian_on_unit_interval(1.5), solvers.Brownian(1.5), Uniform()),
        (spectra.periodic_on_unit_interval(1.25), solvers.Periodic(1.25), Uniform()),
        (spectra.gaussian_under_normal(0.7, 1, 2), solvers.Gaussian(0.7), Normal(1, 2)),
    ],
)
def test_a_closed_form_spectrum_is_quadratures(line, kernel, law):
    x = np.linspace(*law.quantile(np.array([[1e-14], [1 - 1e-14]]))[:, 0], 1201)
    x, j = (x[1:] + x[:-1]) / 2, np.arange(7)
    masses = np.exp(law.log_density(x[:, None])) * (x[1] - x[0])
    K, functions = kernel(x, x), line.functions(x, j)
    leading = scipy.linalg.eigvalsh(K * np.sqrt(np.outer(masses, masses)))[::-1][:7]
    np.testing.assert_allclose(line.eigenvalues(j), leading, 1e-3)
    np.testing.assert_allclose(functions.T * masses @ functions, np.eye(7), atol=1e-4)
    np.testing.assert_allclose(K * masses @ functions, functions * line.eigenvalues(j), atol=1e-4)


@pytest.mark.parametrize(
    "kernel",
    [solvers.NTK(3), solvers.Matern(0.5), solvers.Gaussian(), solvers.Harmonic([1, 0, 0.5, 0.2])],
    ids=repr,
)
def test_the_spectrum_on_a_sphere_is_quadratures(kernel):
    t, masses = np.polynomial.legendre.leggauss(24)
    turn = 2 * np.pi * np.arange(48) / 48
    ring = np.sqrt(1 - t * t)[:, None]
    X = 2 * np.column_stack([t.repeat(48), *(np.ravel(ring * f(turn)) for f in (np.cos, np.sin))])
    roots = np.sqrt(masses.repeat(48) / 96)
    found = scipy.linalg.eigvalsh(roots[:, None] * kernel(X, X) * roots)[::-1][:9]
    eigenvalues = spectra.on_sphere(kernel, 3, 2.0)[0][:8].repeat(2 * np.arange(8) + 1)
    np.testing.assert_allclose(np.sort(eigenvalues)[::-1][:9], found, 0.02, 1e-12)


@pytest.mark.parametrize("d", [2, 7, 300])
def test_the_degrees_of_a_polynomial_kernel_hold_its_whole_trace(d):
    eigenvalues, tail = spectra.on_sphere(solvers.Polynomial(2), d, np.sqrt(d))
    expected = [1 + 1 / d, 2 / d, 2 / (d * (d + 2))]
    np.testing.assert_allclose(eigenvalues[:3], expected)
    assert tail == 0 and not eigenvalues[3:].any()


def test_an_eigen_target_has_its_norm_in_each_degree():
    cell = orchestrator.draw("regression", n=5, d=6, inputs="sphere(3)", target="eigen(k == 2)")
    X = Sphere(3).sample(np.random.default_rng(0), 100_000, 6)
    values = cell.truth(X)
    assert np.mean(values**2) == pytest.approx(1, rel=0.03)
    assert np.abs(np.append(values.mean(), values @ X / len(X))).max() < 0.02


@pytest.mark.parametrize(
    "cell",
    [
        {"d": 8, "inputs": "sphere", "kernel": "ntk(3)", "target": "eigen(2 ** -k)", "n_test": 800},
        {"d": 8, "inputs": "sphere(2)", "target": "abs(x1)", "n_test": 800},
        {
            "d": 200,
            "inputs": "normal(decay=1.5)",
            "kernel": "linear",
            "target": "eigen(1 / j)",
            "n_test": 400,
        },
        SHIFTED | {"weights": "min(ratio, 1.5)", "kernel": "matern(1.5, 0.3)"},
    ],
    ids=["sphere", "formula on a sphere", "power law", "weighted shift"],
)
def test_the_predicted_risk_is_within_a_tenth_of_simulation(cell):
    cell = cell | {"n": 120, "lam": 1e-3}
    record = ["theory", *["mode_error"] * ("weights" not in cell)]
    runs = [run(**cell | {"seed": seed}, record=record) for seed in range(12)]
    mean = {name: np.mean([each[name] for each in runs], axis=0) for name in runs[0]}
    assert mean["risk_theory"] == pytest.approx(mean["risk"], rel=0.1)
    assert mean["variance_theory"] == pytest.approx(mean["variance"], rel=0.1)
    if "mode_error" in mean:
        assert mean["mode_error"].sum() == pytest.approx(mean["empirical_risk"], rel=0.06)
        assert mean["mode_error_theory"][1:4].sum() == pytest.approx(
            mean["mode_error"][1:4].sum(), 0.4
        )


def test_the_predicted_variance_under_the_papers_shift():
    cell = {"n": 150, "d": 100, "C": 1e-2, "n_test": 500, "h": 3, "record": ["theory"]}
    runs = [run("covariate_shift", **cell, seed=seed) for seed in range(4)]
    predicted, measured = np.mean([[r["variance_theory"], r["variance"]] for r in runs], axis=0)
    assert predicted == pytest.approx(measured, rel=0.2)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ({"d": 3, "inputs": "sphere", "test_inputs": "normal", "weights": "ratio"}, "has none"),
        ({"kernel": "brownian", "test_inputs": "normal"}, "for x ≥ 0"),
        ({"kernel": "harmonic(1 / k)", "d": 3, "inputs": "sphere"}, "not finite at k = 0"),
        ({"kernel": "harmonic(1 / (k + 1))", "d": 3, "inputs": "sphere"}, "falls too slowly"),
        ({"target": "path", "test_inputs": "uniform(0, 2)"}, "a path is drawn on"),
        ({"target": "eigen(1 / j)"}, "needs the kernel's eigenfunctions"),
        ({"target": "eigen(k)", "kernel": "brownian"}, "and else of j"),
        ({"inputs": "grid", "d": 2}, "needs n = m"),
        ({"weights": "ratio - 2"}, "at least 0"),
        ({"weights": "ratoi"}, "ratoi"),
        ({"estimator": "divided(50)"}, "need 50 rows"),
        ({"n": 40, "estimator": "divided(32)", "tune": "holdout"}, "it is fitted to 20"),
        ({"weights": "0", "record": ["gcv"]}, "the weights are all 0"),
        ({"weights": "0 * ratio", "tune": "cv"}, "the weights are all 0"),
        ({"scores": ["absolute_error", "absolute_error"]}, "that name is taken"),
        ({"estimator": "cutoff", "solver": "blockwise"}, "solver cannot be blockwise"),
        ({"n": 10**5, "lam": 0}, "λ = 0 needs an eigendecomposition"),
        ({"n": 10**5, "tune": "loo"}, "Use cv"),
        ({"n": 10**5, "tune": "gcv"}, "needs an eigendecomposition"),
        ({"n": 10**5, "record": ["dof"]}, "record has dof, but it needs an eigendecomposition"),
        ({"record": ["theroy"]}, "Did you mean theory"),
        ({"record": ["mode_error"], "d": 5, "inputs": "sphere", "target": "x1 * x2"}, "x1 alone"),
    ],
)
def test_a_bad_combination_is_refused_before_the_run(cell, message):
    with pytest.raises(InputError, match=message):
        read_cell("regression", {"n": 30} | cell, Path())
