import re

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import orchestrator
from orchestrator.errors import InputError
from orchestrator.experiments.tables import table as module
from orchestrator.experiments.tables.table import table

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": RNG.normal(size=120),
        "gappy": np.where(RNG.random(120) < 0.3, np.nan, RNG.exponential(size=120)),
        "kind": RNG.choice(list("abcde"), 120, p=[0.5, 0.3, 0.1, 0.05, 0.05]),
        "side": np.arange(120) % 2,
        "y": RNG.normal(size=120),
    }
)


@pytest.fixture
def cell(tmp_path):
    def cell(frame=FRAME, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        frame.to_csv(path, index=False)
        usual = {"response": "y", "split": "side == 1", "missing": "impute", "n": 12}
        return {"file": path} | usual | options

    return cell


def test_the_error_is_that_of_a_scikit_learn_pipeline(cell):
    given = cell(estimator="ridge", lam=0.01, length_scale=2.0)
    rows = orchestrator.draw("table", **given)
    train, test = (FRAME.set_index("y", drop=False).loc[y] for y in (rows.y, rows.y_test))
    assert set(test["kind"]) - set(train["kind"])
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), ["x", "gappy"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["kind"]),
    )
    model = make_pipeline(columns, KernelRidge(alpha=0.12, kernel="rbf", gamma=1 / 8))
    fitted = rows.y.mean() + model.fit(train, rows.y - rows.y.mean()).predict(test)
    assert table(**given)["test_error"] == pytest.approx(np.mean((fitted - rows.y_test) ** 2))
    assert rows.features == ("x", "gappy", *(f"kind={k}" for k in sorted(set(train["kind"]))))


def least_squares(X, y):
    return lambda T: T @ np.linalg.lstsq(X, y)[0]


@pytest.mark.parametrize("estimator", ["ridge", "satl", "importance_weighted", least_squares])
def test_no_test_row_reaches_the_encoder_the_imputer_or_the_scaler(cell, monkeypatch, estimator):
    """Whatever the test rows hold, the same raw points get the same predictions."""
    encoders, predictions, learn, details = [], [], module.TableCell.encoder, module.scores_of
    probes = np.array([[0.5, np.nan, 0], [-1, 2, 1], [0, 1, 5]])

    def spy_on_encoder(*arguments):
        encoders.append(learn(*arguments))
        return encoders[-1]

    def spy_on_fit(fitted, *rest):
        predictions.append(fitted(encoders[-1](probes)))
        return details(fitted, *rest)

    monkeypatch.setattr(module.TableCell, "encoder", spy_on_encoder)
    monkeypatch.setattr(module, "scores_of", spy_on_fit)
    in_test = FRAME["y"].isin(orchestrator.draw("table", **cell()).y_test)
    changed = FRAME.copy()
    changed.loc[in_test, ["gappy", "kind"]] = 1e6, "z"
    changed.loc[in_test, "x"] *= 100
    errors = [table(**cell(each, estimator=estimator))["test_error"] for each in (FRAME, changed)]
    assert errors[0] != errors[1]
    assert encoders[-2] == encoders[-1]
    np.testing.assert_array_equal(*predictions)


def test_an_axis_of_n_learns_an_encoding_at_each(cell):
    together = table(**cell(n=np.array([20, 8]), estimator="satl"))["test_error"]
    assert together.tolist() == [
        table(**cell(n=n, estimator="satl"))["test_error"] for n in (20, 8)
    ]


@pytest.mark.parametrize(("missing", "incomplete"), [("impute", ["y"]), ("drop", ["y", "gappy"])])
def test_a_declared_code_is_a_missing_value(cell, missing, incomplete):
    blank = FRAME.assign(y=FRAME["y"].mask(FRAME.index % 5 == 0))
    options = {"missing": missing, "estimator": "ridge"}
    coded = table(**cell(blank.fillna(-200), missing_values=[-200], **options))
    assert coded == table(**cell(blank, **options))
    assert coded["rows_dropped"] == blank[incomplete].isna().any(axis=1).sum()


def test_numbers_can_be_categories_and_a_missing_category_is_a_level(cell):
    frame = FRAME.assign(kind=["2", "4", "5more", None, "2"] * 24)
    rows = orchestrator.draw("table", **cell(frame, categories=["Kind"]))
    assert rows.features[2:] == ("kind=NA", "kind=2", "kind=4", "kind=5more")
    assert (rows.X_test[:, 2:].sum(axis=1) == 1).all()


def test_a_category_has_no_one_length_scale(cell):
    with pytest.raises(InputError, match="needs features that are all numbers"):
        orchestrator.draw("table", **cell(FRAME, kernel="gaussian([1, 2, 3])"))


def test_one_refusal_names_every_column_at_fault(cell):
    faulty = {
        "stray": ["1.5"] * 119 + ["broken"],
        "name": [f"car {i}" for i in range(120)],
        "price": ["$5", "$7"] * 60,
        "mass": ["5 kg", "7.5 kg"] * 60,
        "day": ["2011-01-31", "2011-02-01"] * 60,
        "site": ["north", "North"] * 60,
        "town": ["Nîmes", "Ni\u0302mes."] * 60,
    }
    with pytest.raises(InputError) as refusal:
        orchestrator.draw("table", **cell(FRAME.assign(**faulty), missing="refuse"))
    lines = re.split(r"\(\d\) ", str(refusal.value))[1:]
    for name, line in zip([*faulty, "gappy"], lines, strict=True):
        assert f": {name} " in line


def test_weights_need_a_level_in_common(cell):
    frame = FRAME.assign(kind=["a", "b", "c", "b"] * 30)
    with pytest.raises(InputError, match="do not overlap in kind"):
        table(**cell(frame, estimator="importance_weighted"))


def test_a_plug_in_keeps_its_defaults_for_what_the_cell_lacks(cell):
    def fit(X, y, lam=3, file=1, X_source="none"):
        assert (lam, file, X_source) == (3, 1, "none")
        return lambda T: np.zeros(len(T))

    assert table(**cell(split=None, estimator=fit))["test_error"] > 0
