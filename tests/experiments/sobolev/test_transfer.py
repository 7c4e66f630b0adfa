"""Each estimator against a plain restatement, with scikit-learn's kernels and dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import simpson
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import SplineTransformer

import orchestrator
import solvers
from orchestrator.experiments.sobolev import transfer
from orchestrator.parts.estimators.expansions import (
    b_splines,
    cosines,
    fit_b_splines,
    fit_expansion,
)
from orchestrator.streams import stream

pytestmark = pytest.mark.filterwarnings("error")

GRID = np.linspace(0, 1, 4001)[:, None]
CELL = {"n": 40, "n_source": 120, "h": 2, "seed": 3}
GAUSSIAN = RBF(0.2)


@pytest.fixture(scope="module")
def sample():
    return orchestrator.draw("transfer", **CELL)


def squared_norm(values):
    return simpson(values**2, x=GRID[:, 0])


def validated(X, y, kernel=GAUSSIAN, lams=None):
    half = len(X) // 2
    if lams is None:
        lams = np.exp(-0.8 * half ** (2 / (2 * np.arange(1, 6) + 1)))
    duals = [
        np.linalg.solve(kernel(X[:half]) + half * each * np.eye(half), y[:half]) for each in lams
    ]
    dual = min(duals, key=lambda a: np.sum((kernel(X[half:], X[:half]) @ a - y[half:]) ** 2))
    return lambda T: kernel(T, X[:half]) @ dual


def restated(estimator, X, y, X_source, y_source):
    options = (Matern(0.2, nu=1.5), np.logspace(-8, 1, 19)) if estimator == "otl" else ()
    source = validated(X_source, y_source, *options)
    if estimator == "pooled":
        order = stream(CELL["seed"], "pool", 40, 120).permutation(160)
        return validated(np.vstack([X, X_source])[order], np.append(y, y_source)[order])(GRID)
    if estimator == "source_only":
        return source(GRID)
    if estimator == "target_only":
        return validated(X, y)(GRID)
    return source(GRID) + validated(X, y - source(X), *options)(GRID)


@pytest.mark.parametrize("estimator", ["satl", "otl", "target_only", "source_only", "pooled"])
def test_kernel_estimators(sample, estimator):
    fit = restated(estimator, sample.X, sample.y, sample.X_source, sample.y_source)
    outputs = transfer(**CELL, C=0.8, estimator=estimator)
    assert outputs["risk"] == pytest.approx(squared_norm(fit - sample.truth(GRID)), rel=2e-3)
    assert outputs["solver_error"] < 1e-6


def test_the_offset_has_norm_h_and_xi_follows(sample):
    source, outputs = sample.source_truth(GRID), transfer(**CELL, C=0.8)
    assert squared_norm(source - sample.truth(GRID)) == pytest.approx(4, rel=1e-6)
    assert outputs["xi"] == pytest.approx(4.25 / (squared_norm(source) + 0.25), rel=1e-3)
    gap = validated(sample.X_source, sample.y_source)(GRID) - source
    assert outputs["source_risk"] == pytest.approx(squared_norm(gap), rel=2e-3)


def test_draws_are_paired(sample):
    other = orchestrator.draw("transfer", **CELL | {"n_source": 77, "h": 5, "alpha": 4})
    assert_array_equal(other.y, sample.y)
    other = orchestrator.draw("transfer", **CELL | {"h": 0})
    noises = (each.y_source - each.source_truth(each.X_source) for each in (sample, other))
    assert_allclose(*noises, atol=1e-14)


def test_stored_numbers_keep_their_meaning():
    """A change here needs a new revision of the experiment."""
    assert transfer(n=50, n_source=500, risk_tol=0.1)["risk"] == pytest.approx(0.10062851, rel=1e-6)


@pytest.mark.parametrize(
    ("parameters", "options"),
    [
        ({}, {"C": 1}),
        ({"refit": True, "candidates": "log"}, {"C": 1, "refit": True, "candidates": "log"}),
        ({"estimator": "guarded"}, {"C": 1, "guard": True}),
        ({"tune": "cv", "C_grid": (0.5, 2.0)}, {"C": [0.5, 2]}),
    ],
)
def test_the_estimator_as_a_plug_in_equals_the_built_in(parameters, options):
    def fit(X, y, X_source, y_source, kernel):
        return solvers.SATL(kernel, shuffle=False, **options).fit(X, y, X_source, y_source)

    expected = transfer(**CELL, **parameters)["risk"]
    assert transfer(**CELL, estimator=fit)["risk"] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("estimator", ["satl", "guarded", "otl", "fbe_fourier", "fbe_bspline"])
def test_a_cell_does_not_depend_on_the_other_C(estimator):
    C = np.array([0.3, 1.0, 3.0])
    together = transfer(**CELL, C=C, estimator=estimator)
    for i in range(3):
        alone = transfer(**CELL, C=C[i], estimator=estimator)
        for name in alone.keys() - {"solver_error"}:
            assert_allclose(together[name][i], alone[name], rtol=1e-5)


def test_guarded_escapes_negative_transfer():
    def mean_risk(estimator):
        cell = {"n": 50, "n_source": 200, "h": 5, "offset_scale": 0.2, "estimator": estimator}
        return np.mean([transfer(**cell, seed=seed)["risk"] for seed in range(15)])

    assert mean_risk("guarded") < 1.15 * mean_risk("target_only") < mean_risk("satl") / 2


def test_b_splines_span_scikit_learns():
    expected = SplineTransformer(n_knots=6, degree=3).fit_transform(GRID)
    basis = b_splines(GRID[:, 0], 8)
    assert basis.shape == expected.shape
    assert_allclose(basis @ np.linalg.lstsq(basis, expected)[0], expected, atol=1e-12)


def test_b_splines_are_constant_beyond_the_rows():
    X = np.linspace(0.3, 0.6, 40)[:, None]
    fit = fit_b_splines(X, X[:, 0] ** 3)
    assert_allclose(fit(GRID), np.clip(GRID, 0.3, 0.6) ** 3, atol=1e-9)


def test_cosines_are_orthonormal():
    basis = cosines((np.arange(100) + 0.5) / 100, 7)
    assert_allclose(basis.T @ basis / 100, np.eye(7), atol=1e-12)


@pytest.mark.parametrize("design", [cosines, b_splines])
def test_a_basis_size_is_chosen_by_cross_validation(design):
    rng = np.random.default_rng(0)
    X = rng.random((24, 1))
    y = np.cos(3 * np.pi * X[:, 0]) + 0.3 * rng.standard_normal(24)
    model, folds = LinearRegression(fit_intercept=False), PredefinedSplit(np.arange(24) % 5)
    size = min(
        range(1, 13),
        key=lambda m: np.sum((cross_val_predict(model, design(X[:, 0], m), y, cv=folds) - y) ** 2),
    )
    expected = model.fit(design(X[:, 0], size), y).predict(design(GRID[:, 0], size))
    assert_allclose(fit_expansion(design, X, y)(GRID)[:, 0], expected, atol=1e-9)


def test_a_sources_size_that_is_no_grid_is_refused_before_the_run():
    with pytest.raises(orchestrator.InputError, match="not n = 50"):
        transfer.traits.check(n=16, n_source=50, d=2, inputs="grid")


def test_a_basis_expansion_is_refused_off_the_line(tmp_path):
    grid = {"n": 50, "n_source": 50, "d": 2, "estimator": "fbe_fourier"}
    with pytest.raises(ValueError, match="d = 1 only"):
        orchestrator.submit(
            {"name": "f", "experiment": "transfer", "grid": grid}, out=tmp_path / "f"
        )
