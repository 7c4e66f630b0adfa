"""Whatever carries labels is aligned by them, or its cell fails."""

import numpy as np
import pytest

import orchestrator
from orchestrator.engine.planning.calls import Calls, job_for
from orchestrator.engine.worker.evaluation import Evaluator
from orchestrator.spec.reading import read_study
from tests.cube.serial import submit_serially

IMPORTS = "import numpy as np, orchestrator\nfrom pandas import *\nfrom xarray import DataArray\n"


def one_call(lab, output, **grid):
    """The outcome of one vectorised call over the whole grid."""
    names = ", ".join(grid)
    code = f"@orchestrator.vectorized(*{[*grid]})\ndef run({names}): return {{'y': {output}}}"
    lab.write("mine.py", IMPORTS + code)
    study = read_study({"experiment": "mine.py:run", "grid": grid})
    size = study.grid.size
    batch = Calls.of(study, study.grid).batch(np.arange(size), np.array([0, size]))
    return Evaluator(job_for(study)).run(batch, lambda _: None)


@pytest.mark.parametrize("labels", [[1.0, 0.1, 0.01], [2, 0, 1]])
@pytest.mark.parametrize(
    "output",
    [
        "DataArray(np.tile(100 * C, 2), {'C': np.tile(C, 2)}).groupby('C').mean()",
        "DataArray(100 * C, {'C': ('k', C)}, ['k']).sortby('C')",
        "DataArray(100 * np.append(C, 7), {'C': np.append(C, 7)})",
        "DataArray(100 * C, dims='C')",
        "DataArray(100 * C)",
        "DataArray(100 * C, [C]).sortby('dim_0')",
        "[*DataArray(100 * C, {'C': C}).sortby('C')]",
        "Series(100 * C)",
        "Series(100 * C).sort_values()",
        "Series(100 * C, C).sort_index()",
        "DataFrame({'C': C, 'y': 100 * C}).groupby('C')['y'].mean()",
    ],
)
def test_each_cell_gets_the_value_at_its_own_label(lab, output, labels):
    outcome = one_call(lab, output, C=labels)
    assert not outcome.errors
    assert outcome.outputs["y"].tolist() == [100 * label for label in labels]


@pytest.mark.parametrize(
    "output",
    [
        "DataFrame({'a': a, 'b': b, 'y': a + b}).groupby(['b', 'a'])['y'].mean()",
        "DataFrame({'a': a, 'b': b, 'y': a + b}).pivot(index='b', columns='a', values='y')",
        "DataArray(a + b, {'a': a})",
    ],
)
def test_several_parameters_label_one_output(lab, output):
    assert one_call(lab, output, a=[20, 10], b=[2, 1]).outputs["y"].tolist() == [22, 21, 12, 11]


def test_an_array_along_a_parameter_gives_each_cell_its_row(lab):
    output = "DataArray(np.outer([1, 2], C), {'t': [5, 6], 'C': C}).sortby('C')"
    rows = one_call(lab, output, C=[30, 10]).outputs["y"]
    assert [row.values.tolist() for row in rows] == [[30, 60], [10, 20]]
    assert rows[0].labels["t"].tolist() == [5, 6]


def test_a_cell_whose_label_is_missing_fails(lab):
    outcome = one_call(lab, "DataArray([5, 6], {'C': [1, 3]})", C=[1, 2])
    assert outcome.outputs["y"][0] == 5
    assert list(outcome.errors) == [1] and "each value of C" in outcome.errors[1]


@pytest.mark.parametrize(
    "output",
    ["DataArray([7, 8, 9])", "Series([7, 8, 9], [*'abc'])", "Series([7, 8, 9], [1, 2, 3])"],
)
def test_an_array_as_long_as_the_call_is_not_dealt_out(lab, output):
    rows = one_call(lab, output, C=[1, 2, 3]).outputs["y"]
    assert [row.values.tolist() for row in rows] == [[7, 8, 9]] * 3


def cube_of(lab, *outputs):
    lab.write("mine.py", f"{IMPORTS}def run(i): return {{'y': [{', '.join(outputs)}][i]}}")
    lab.study({"i": {"count": len(outputs)}})
    submit_serially("study.yaml", lab.cube)
    return orchestrator.open_cube(lab.cube)


def test_a_series_keeps_its_index_at_every_length(lab):
    ds = cube_of(
        lab,
        "Series({'rain': 1, 'heat': 100})",
        "Series({'heat': 100, 'rain': None}, dtype='Int64')",
        "Series(['heat'] * 100, dtype='category').value_counts()",
        "DataArray([1], [['rain']])",
        "5",
    )
    assert ds["y_index"].values.tolist() == ["heat", "rain"]
    np.testing.assert_equal(ds["y"][:4].values, [[100, 1], *[[100, np.nan]] * 2, [np.nan, 1]])
    assert "is a number here" in ds["cell_error"].values[4]


def test_a_data_frame_keeps_both_its_labels(lab):
    frame = "DataFrame({'a': [1, 2], 'b': [3, 4]}, Index([*'uv'], name='row'))"
    ds = cube_of(lab, frame, f"{frame}.iloc[::-1, ::-1]")
    assert ds["y"].dims == ("i", "row", "y_column")
    assert ds["y"].values.tolist() == [[[1, 3], [2, 4]]] * 2


@pytest.mark.parametrize("order", [1, -1])
def test_a_vector_of_one_lies_at_the_label_0(lab, order):
    ds = cube_of(lab, *["[7]", "Series([1, 2], [3, 0])"][::order])
    np.testing.assert_equal(ds["y"].values[::order], [[7, np.nan], [2, 1]])
