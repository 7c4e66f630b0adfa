"""Tables as papers use them: unscaled, at λ = 0, on some rows, and beside the prediction."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import solvers
from orchestrator import InputError
from orchestrator.experiments.tables import sample as drawing
from orchestrator.programs.registry import built_in
from orchestrator.simulation import pooling

run = built_in("table")
DIGITS = {
    "dataset": "digits",
    "keep": "target in [3, 8]",
    "response": "1 if target == 3 else -1",
    "estimator": "ridge",
    "kernel": "ntk",
    "standardize": False,
    "tune": "none",
    "lam": 0,
    "n": 30,
}


@pytest.fixture
def file(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=500), "b": 50 * rng.normal(size=500)})
    table["site"] = rng.choice(["north", "south"], 500)
    table["a"] += table["site"] == "south"
    table["price"] = np.exp(np.sin(table["a"]) + table["b"] / 100 + 0.3 * rng.normal(size=500))
    pd.concat([table, table[:100]]).to_csv(
        path := tmp_path / "t.csv", index=False, sep=";", decimal=","
    )
    return {"file": path, "decimal": ",", "response": "log(price)", "estimator": "ridge", "n": 60}


def test_the_interpolant_on_a_pair_of_digits():
    cell, k = run.traits.draw(**DIGITS), solvers.NTK()
    X, digit = load_digits(return_X_y=True)
    label = {row.tobytes(): each for row, each in zip(X, digit, strict=True)}
    assert [label[row.tobytes()] for row in cell.X_test] == np.where(cell.y_test > 0, 3, 8).tolist()
    fit = k(cell.X_test, cell.X) @ np.linalg.solve(k(cell.X, cell.X), cell.y)
    found = run(**DIGITS, scores=["error_rate"])
    assert found["test_error"] == pytest.approx(np.mean((fit - cell.y_test) ** 2))
    assert found["error_rate"] == pytest.approx(np.mean(fit * cell.y_test < 0))
    assert found["rows_dropped"] == 0


def test_unscaled_features_get_length_scales_in_their_own_units():
    found = run(**DIGITS | {"kernel": "gaussian", "tune": "cv", "lam": None})
    assert found["test_error"] < 0.3 and found["length_scale_selected"] > 8


def test_a_formulas_columns_are_no_features(file):
    cell = run.traits.draw(**file, keep="site == 'north' and a > 0")
    plain = run.traits.draw(**file | {"response": "price"}, keep="site == 'north' and a > 0")
    assert cell.features == ("a", "b", "site=north") and cell.X[:, 0].min() > 0
    np.testing.assert_allclose(cell.y, np.log(plain.y))
    np.testing.assert_array_equal(run.traits.draw(**file | {"response": "-price"}).y < 0, True)
    signs = file | {"response": "sign(price - 1)", "missing_values": [-1]}
    assert set(run.traits.draw(**signs).y) == {-1, 1}


@pytest.mark.slow
@pytest.mark.parametrize("estimator", ["ridge", "source_only", "pooled", "digits"])
@pytest.mark.parametrize("whole", [True, False])
def test_the_prediction_is_near_the_mean_over_splits(file, estimator, whole, monkeypatch):
    if not whole:
        monkeypatch.setattr(drawing, "_LARGEST_WHOLE", 100)
        monkeypatch.setattr(pooling, "_SMALLEST", 100)
    cell = file | {"lam": 1e-2, "length_scale": 1.5, "estimator": estimator}
    cell |= {} if estimator == "ridge" else {"split": "site == 'south'", "n_source": 80}
    cell = DIGITS if estimator == "digits" else cell
    errors = [run(**cell, seed=seed)["test_error"] for seed in range(40)]
    found = run(**cell, record=["theory"])
    assert found["test_error_theory"] == pytest.approx(np.mean(errors), rel=0.1)
    assert found["theory_error"] < 0.01 if whole else 0.003 < found["theory_error"] < 0.1


def test_a_tuned_fit_has_no_prediction(file):
    assert np.isnan(run(**file, record=["theory"])["test_error_theory"])
    assert "needs lam" in run.traits.remarks(**file, record=["theory"])[0]


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ({"scores": ["error_rate"], "response": "price > 1"}, "compares signs"),
        ({"keep": "site == 'nroth'"}, "keep has 'nroth'"),
        ({"keep": "a > 99"}, "leaves none"),
        ({"keep": "c > 0"}, "named in keep"),
        ({"response": "log(a)"}, r"row \d+.*is not finite"),
        ({"response": "log(prise)"}, "no column"),
        ({"lam": 1, "length_scale": 1, "record": ["theory"], "memory": 10**6}, "pool of 500 rows"),
    ],
)
def test_it_is_refused_with_the_cause(file, cell, words):
    with pytest.raises(InputError, match=words):
        run.traits.check(**file | cell)
