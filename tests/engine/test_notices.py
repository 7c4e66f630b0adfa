"""Cells' warnings, replicates that are copies, and lists of cases."""

import pytest

import orchestrator
from orchestrator import InputError
from orchestrator.cube.summary import failure_lines
from tests.cube.serial import submit_serially

WARNS = """
import warnings

def run(seed: int):
    warnings.filterwarnings("ignore", "silenced")
    warnings.warn("silenced")
    for _ in range(3 * (seed % 2)):
        warnings.warn("gave up early", RuntimeWarning)
    if seed < 2:
        warnings.warn(f"{seed} rows were dropped")
    return {"risk": 1.0 + seed}
"""


def test_warnings_are_counted_by_cause_for_as_long_as_their_cells_stand(lab):
    lab.write("mine.py", WARNS)
    ds = lab.submit({"seed": {"count": 6}})
    lines = [
        "3 cells warned: RuntimeWarning: gave up early (mine.py:8)",
        "2 cells warned: UserWarning: 0 rows were dropped (mine.py:10)",
    ]
    assert failure_lines(lab.summary()) == lines
    assert all(line in orchestrator.report(ds).text() for line in lines)
    lab.write("mine.py", "def run(seed: int): return {'risk': 1.0}")
    submit_serially("study.yaml", lab.cube, redo="seed < 4", accept_code_change=True)
    assert [group["count"] for group in lab.summary()["warnings"]] == [1]


@pytest.mark.parametrize(
    ("risk", "copies"),
    [
        ("stream(seed % 6, n).random()", 12),
        ("stream(0, n).random()", 22),
        ("stream(seed, n).random()", 0),
        ("stream(seed, n).binomial(97, 0.99) / 97", 0),
    ],
)
def test_the_report_notices_replicates_that_are_copies(lab, risk, copies):
    outputs = f"{{'risk': {risk}, 'bound': n**-0.5}}"
    lab.write("mine.py", f"from orchestrator import stream\ndef run(seed, n): return {outputs}")
    lab.study({"seed": {"count": 12}, "n": [2, 3]})
    submit_serially("study.yaml", lab.cube, 24)
    text = orchestrator.report(lab.cube).text()
    assert (f"In {copies} cells every output is identical" in text) == ("identical" in text)
    assert ("identical" in text) == bool(copies)


def test_zip_lists_cases_in_which_no_column_is_unique(lab):
    lab.write("mine.py", "def run(n: int, d: int): return {'v': n + d}")
    lab.study({"n": [10, 10, 20], "d": [1, 2, 1]}, zip=[["n", "d"]])
    assert len(submit_serially("study.yaml", lab.cube)) == 3
    lab.study({"n": [20, 20, 10], "d": [2, 1, 1]}, zip=[["n", "d"]])
    assert submit_serially("study.yaml", lab.cube) == {("n=20 d=2",)}
    ds = orchestrator.open_cube(lab.cube)
    assert ds["v"].values.tolist() == (ds["n"] + ds["d"]).values.tolist() == [11, 12, 21, 22]
    assert orchestrator.replay(lab.cube, case="n=10 d=2").matches

    lab.study({"case": [1, 2, 3], "n": [10, 10, 20], "d": [1, 2, 1]}, zip=[["case", "n", "d"]])
    assert submit_serially("study.yaml", "numbered.zarr") == {(1,), (2,), (3,)}
    lab.study({"n": [10, 10], "d": [1, 1]}, zip=[["n", "d"]])
    with pytest.raises(InputError, match="has n=10 d=1 twice"):
        submit_serially("study.yaml", "twice.zarr")
