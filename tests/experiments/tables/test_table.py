import inspect
import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import StandardScaler

import orchestrator
import solvers
from orchestrator.errors import InputError
from orchestrator.experiments.tables import table as module
from orchestrator.experiments.tables.table import table

DATA = Path(__file__).parents[4] / "shared" / "data"
ESTIMATORS = ["ridge", "source_only", "pooled", "satl", "guarded", "importance_weighted"]
DEFAULTS = {name: p.default for name, p in inspect.signature(table).parameters.items()}


def draw(**parameters):
    return table.traits.draw(**DEFAULTS | parameters)


def save(path, rows):
    np.savetxt(path, rows, delimiter=",", header="a,b,y", comments="")
    return path


def rows_of(count, offset, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 2)) + offset / 10
    y = np.sin(2 * X[:, 0]) + X[:, 1] + offset + 0.1 * rng.normal(size=count)
    return np.column_stack([X * [1, 1000], y])


SOURCE, TARGET = rows_of(100, 0, seed=1), rows_of(80, 5, seed=2)


@pytest.fixture
def files(tmp_path):
    source, target = save(tmp_path / "s.csv", SOURCE), save(tmp_path / "t.csv", TARGET)
    return {"source": source, "target": target, "response": "y"}


def as_set(X):
    return set(map(tuple, X))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_test_rows_change_no_fitted_model(files, tmp_path, monkeypatch, estimator):
    """Neither their responses nor their features: models are compared on fixed points."""
    probes, predictions, details = rows_of(20, 5, seed=3)[:, :2], [], module.scores_of

    def spy(fitted, *rest):
        predictions.append(fitted(probes))
        return details(fitted, *rest)

    monkeypatch.setattr(module, "scores_of", spy)
    cell = files | {"n": 15, "n_source": 40, "estimator": estimator}
    in_test = np.isin(TARGET[:, 0], draw(**cell).X_test[:, 0])[:, None]
    errors = [
        table(**cell | {"target": save(tmp_path / f"{i}.csv", TARGET + in_test * change)})
        for i, change in enumerate([[0, 0, 0], [0, 0, 100], [3, 500, 0]])
    ]
    assert len({outputs["test_error"] for outputs in errors}) == 3
    np.testing.assert_array_equal(predictions[1], predictions[0])
    np.testing.assert_array_equal(predictions[2], predictions[0])


def test_a_seed_has_one_test_set_and_nested_training_sets(files):
    small, large = draw(**files, n=10, n_source=20), draw(**files, n=56, estimator="pooled")
    np.testing.assert_array_equal(small.X_test, large.X_test)
    np.testing.assert_array_equal(small.X, large.X[:10])
    np.testing.assert_array_equal(small.X_source, large.X_source[:20])
    assert (len(small.X_test), len(small.X_target), len(large.X_source)) == (24, 56, 100)
    assert as_set(small.X_test) | as_set(small.X_target) == as_set(TARGET[:, :2])
    assert as_set(draw(**files, n=10, seed=1).X_test) != as_set(small.X_test)


@pytest.mark.parametrize("seed", range(5))
def test_no_copy_of_a_test_row_is_trained_on(files, seed):
    save(files["target"], np.concatenate([TARGET, TARGET[:30], TARGET[:10]]))
    save(files["source"], np.concatenate([SOURCE, TARGET[:40]]))
    sample = draw(**files, n=82, seed=seed)
    assert (len(sample.X), len(sample.X_test)) == (82, 36)
    for seen in (sample.X, sample.X_target, sample.X_source):
        assert not as_set(seen) & as_set(sample.X_test)
    assert table(**files, n=5, estimator="target_only")["rows_dropped"] == 40

    loose = draw(**files, n=82, seed=seed, duplicates="independent")
    assert as_set(loose.X) & as_set(loose.X_test)


@pytest.mark.parametrize("estimator", ["target_only", "source_only", "pooled"])
def test_the_error_is_that_of_scikit_learn_at_the_chosen_settings(files, estimator):
    outputs, sample = table(**files, n=30, estimator=estimator), draw(**files, n=30)
    parts = {"target_only": [0], "source_only": [1], "pooled": [0, 1]}[estimator]
    X = np.concatenate([(sample.X, sample.X_source)[part] for part in parts])
    y = np.concatenate([(sample.y, sample.y_source)[part] for part in parts])
    scale = StandardScaler().fit(X).transform
    ridge = KernelRidge(
        alpha=len(X) * np.exp(outputs["log_lam"]),
        kernel="rbf",
        gamma=0.5 / outputs["length_scale_selected"] ** 2,
    )
    fitted = y.mean() + ridge.fit(scale(X), y - y.mean()).predict(scale(sample.X_test))
    assert outputs["test_error"] == pytest.approx(np.mean((fitted - sample.y_test) ** 2), rel=1e-5)


def test_transfer_learns_an_offset_and_the_guard_drops_a_useless_source(files):
    def errors(n):
        names = ("target_only", "satl", "guarded")
        return [table(**files, n=n, estimator=name)["test_error"] for name in names]

    alone, transferred, guarded = errors(n=8)
    assert max(transferred, guarded) < alone / 2
    save(files["source"], np.column_stack([SOURCE[:, :2], 20 * np.cos(4 * SOURCE[:, 0])]))
    alone, transferred, guarded = errors(n=20)
    assert guarded < 1.2 * alone < transferred / 2


def test_an_axis_of_n_equals_its_single_cells(files):
    together = table(**files, n=np.array([30, 10]), estimator="satl")["test_error"]
    assert together.tolist() == [
        table(**files, n=n, estimator="satl")["test_error"] for n in (30, 10)
    ]


@pytest.mark.parametrize("kernel", ["gaussian", "matern", "polynomial", "exponential"])
def test_every_kernel_beats_the_mean_quietly(files, kernel):
    with warnings.catch_warnings(action="error"):
        outputs = table(**files, n=50, estimator="target_only", kernel=kernel)
    assert outputs["test_error"] < TARGET[:, 2].var() / 2


def test_a_kernel_plug_in_that_restates_the_gaussian_equals_it(files):
    def gaussian(A, B):
        return np.exp(-cdist(A, B, "sqeuclidean") / 2)

    ours, theirs = (
        table(**files, n=20, estimator="satl", kernel=k) for k in ("gaussian", gaussian)
    )
    assert theirs["test_error"] == pytest.approx(ours["test_error"], rel=1e-6)


def test_an_estimator_plug_in_gets_the_same_draws_and_cannot_spoil_them(files):
    def fit(X, y, y_source, n, **others):
        assert len(X) == n
        assert not {"X_test", "y_test", "target"} & set(others)
        level = y.mean() + y_source.mean()
        y[:], y_source[:] = 0, 0
        return lambda T: np.full(len(T), level)

    sample = draw(**files, n=20)
    levels = [sample.y[:n].mean() + sample.y_source.mean() for n in (10, 20)]
    np.testing.assert_allclose(
        table(**files, n=np.array([10, 20]), estimator=fit)["test_error"],
        [np.mean((sample.y_test - level) ** 2) for level in levels],
    )


@pytest.mark.parametrize(
    ("predict", "message"),
    [(None, "not a function"), (lambda T: T, "shape"), (lambda T: T[:, 0] * np.nan, "finite")],
)
def test_a_faulty_plug_in_is_named(files, predict, message):
    with pytest.raises((TypeError, ValueError), match=message):
        table(**files, n=10, estimator=lambda X, y: predict)


@pytest.mark.parametrize(
    ("target", "cell", "message"),
    [
        (TARGET, {"n": 57}, "leave 56 .* Lower n or test_fraction"),
        (TARGET, {"n_source": 101}, "the source has 100 rows"),
        (TARGET, {"response": "z"}, "no column 'z'"),
        (SOURCE, {}, "without 100 that repeat a target row"),
        (np.tile(TARGET[:2], (100, 1)), {}, "set duplicates: independent"),
        (TARGET + np.array([50, 0, 0]), {"estimator": "importance_weighted"}, "not overlap in a"),
    ],
)
def test_the_check_refuses_a_cell_that_cannot_run(files, target, cell, message):
    save(files["target"], target)
    with pytest.raises(InputError, match=message):
        table.traits.check(**DEFAULTS | files | {"n": 10} | cell)


def test_memory_follows_the_rows_that_are_fitted(files):
    save(files["source"], rows_of(2000, 0, seed=1))
    alone, pooled = (
        table.traits.memory(**DEFAULTS | files | {"n": 10, "estimator": name})
        for name in ("target_only", "pooled")
    )
    assert alone < 8 * 2000**2 < pooled


@pytest.mark.skipif(not DATA.exists(), reason="needs the wine tables")
def test_the_wine_tables():
    white, red = DATA / "winequality-white.csv", DATA / "winequality-red.csv"
    sample = draw(source=white, target=red, response="quality", n=1000)
    assert (sample.X_source.shape, sample.X_test.shape) == ((4896, 11), (480, 11))
    assert not as_set(sample.X_test) & (as_set(sample.X) | as_set(sample.X_source))


def test_a_study_from_files_to_a_cube(lab):
    save("s.csv", SOURCE)
    save("t.csv", TARGET)
    lab.write("mine.py", "def fit(X, y):\n    return lambda T: 0 * T[:, 0] + y.mean()\n")
    data = {"source": "s.csv", "target": "t.csv", "response": "Y", "features": ["a", "b"]}
    lab.study(data | {"n": [10, 20], "estimator": ["satl", "mine.py:fit"]}, experiment="table")
    errors = lab.submit()["test_error"].sel(n=20)

    sample = orchestrator.draw("table", **data, n=20)
    expected = np.mean((sample.y_test - sample.y.mean()) ** 2)
    assert errors.sel(estimator="mine.py:fit") == pytest.approx(expected)
    assert errors.sel(estimator="satl") < expected / 10

    lab.edit("t.csv", "a,b,y", "a,c,y")
    with pytest.raises(InputError, match=r"t\.csv has no column 'b'"):
        lab.submit()


@pytest.mark.parametrize(("exact", "rounded"), [(0.3, 0.1 + 0.2), (0, 0.1 + 0.2 - 0.3)])
def test_a_feature_that_is_constant_up_to_rounding_is_constant(files, exact, rounded):
    save(files["target"], TARGET * [1, 0, 1] + [0, 0.4, 0])
    errors = []
    for values in ([exact, exact], [exact, rounded]):
        save(files["source"], np.column_stack([SOURCE[:, 0], values * 50, SOURCE[:, 2]]))
        errors.append(table(**files, n=10, estimator="source_only")["test_error"])
    assert errors[1] == pytest.approx(errors[0], rel=1e-9)


def test_rounding_does_not_move_importance_weights():
    X, T = SOURCE[:, :1], TARGET[:, :1]
    padded = np.insert(X, 1, 0.3, axis=1), np.insert(T, 1, 0.1 + 0.2, axis=1)
    with warnings.catch_warnings(action="error"):
        found = solvers.importance_weights(*padded)
    np.testing.assert_allclose(found.values, solvers.importance_weights(X, T).values)


def test_one_table_needs_no_source(lab):
    cell = {"dataset": "breast_cancer", "n": 60}
    lab.study(cell, experiment="table")
    error = lab.submit()["test_error"].item()
    sample = orchestrator.draw("table", **cell)
    assert (len(sample.X_source), len(sample.X_target), len(sample.X_test)) == (0, 398, 171)
    assert error == pytest.approx(table(**cell, estimator="target_only")["test_error"])
    assert (
        max(error, table(**cell, estimator="nystrom(20)")["test_error"]) < sample.y_test.var() / 2
    )
    with pytest.raises(InputError, match=r"satl learns from a source.*Give split"):
        table(**cell, estimator="satl")
