"""Old and new numbers never mix unseen, and what is done stays done."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import orchestrator
from orchestrator import InputError

GRID = {"n": [100, 400], "seed": {"count": 3}}
PLUG_INS = """
from collections.abc import Callable
from pathlib import Path

def run(seed: int, fit: Callable, data: Path):
    return {"value": fit(float(data.read_text())) + seed}
"""


def runs(ds):
    return ds["cell_run"].values.tolist()


def test_extended_equals_fresh_and_computes_only_the_new_cells(lab):
    lab.submit(GRID)
    assert len(lab.submit(GRID).attrs["runs"]) == 1
    extended = lab.submit({"seed": {"count": 4}, "n": [100, 200, 400]})
    assert runs(extended) == [[1, 1, 1, 2], [2, 2, 2, 2], [1, 1, 1, 2]]
    xr.testing.assert_equal(extended["risk"], lab.submit(out="fresh.zarr")["risk"].T)
    with xr.open_zarr(lab.cube) as plain:
        assert plain["n"].values.tolist() == [100, 400, 200]
        xr.testing.assert_equal(plain["risk"].sortby("n").load(), extended["risk"])


def test_cells_outside_the_latest_spec_are_kept_or_skipped(lab):
    lab.study(GRID, where="seed < 2")
    assert lab.submit()["status"].values.tolist() == [[1, 1, 3], [1, 1, 3]]
    ds = lab.submit({"n": [400, 800], "seed": [2]})
    assert ds["status"].values.tolist() == [[1, 1, 3], [1, 1, 1], [3, 3, 1]]
    assert (ds["risk"].notnull() == (ds["status"] == 1)).all()


def test_a_comment_resumes_and_arithmetic_is_refused_with_the_ways_forward(lab):
    before = lab.submit(GRID)
    lab.edit("mine.py", "# A comment.", '"""A docstring."""')
    assert runs(lab.submit()) == runs(before)
    lab.edit("mine.py", "noise / n", "2 * noise / n")
    with pytest.raises(InputError, match=r"mine.py:run changed.* 6 stored.*--redo.*--accept-code"):
        lab.submit()
    with pytest.raises(InputError, match=" 3 stored"):
        lab.submit(redo="n == 100")
    xr.testing.assert_identical(orchestrator.open_cube(lab.cube), before)

    mixed = lab.submit(redo="n == 100", accept_code_change=True)
    assert (mixed["risk"] / before["risk"]).values.tolist() == [[2, 2, 2], [1, 1, 1]]
    assert runs(lab.submit()) == runs(mixed)
    lab.edit("mine.py", "2 * noise / n", "noise / n")
    with pytest.raises(InputError, match=" 3 stored"):
        lab.submit()


def test_each_plug_in_and_input_file_is_identified_alone(lab):
    lab.write("mine.py", PLUG_INS)
    lab.write("fits.py", "def a(x): return x\ndef b(x): return 2 * x")
    lab.write("x.txt", "10")
    grid = {"fit": ["fits.py:a", "fits.py:b"], "seed": [0], "data": "x.txt"}
    lab.submit(grid)
    lab.edit("fits.py", "2 * x", "3 * x\ndef c(x): return 4 * x")
    grid["fit"].append("fits.py:c")
    with pytest.raises(InputError, match=r"""^fits.py:b changed.*--redo 'fit == "fits.py:b"'"""):
        lab.submit(grid)
    ds = lab.submit(redo='fit == "fits.py:b"')
    assert (ds["value"].values.tolist(), runs(ds)) == ([[10], [30], [40]], [[1], [2], [2]])
    lab.write("x.txt", "11")
    with pytest.raises(InputError, match=r"^x.txt changed"):
        lab.submit()


@pytest.mark.parametrize(
    ("grid", "keys", "message"),
    [
        ({"a": 2}, {}, "a is fixed at 1 there, and fixed at 2 now"),
        ({"a": [1, 2]}, {}, "a is fixed at 1 there, and an axis now"),
        ({"b": 1}, {}, "b is absent there"),
        ({"n": [1, 2.5]}, {}, "n holds whole numbers there, and cannot take 2.5"),
        ({"n": [1, 1e30]}, {}, "n holds whole numbers there, and cannot take 1e.30"),
        ({"d": [5, 7]}, {}, "at n=2, d is 6 there, and 7 now"),
        ({}, {"derive": {"m": "n * n"}}, "at n=1, m is 2 there, and 1 now"),
        ({}, {"zip": []}, "d is tied to n there, and an axis now"),
    ],
)
def test_another_meaning_for_stored_cells_is_refused(lab, grid, keys, message):
    lab.write("mine.py", "def run(**cell): return {'y': 1}")
    first = {"n": [1, 2], "d": [5, 6], "a": 1}, {"zip": [["n", "d"]], "derive": {"m": "2 * n"}}
    lab.study(first[0], **first[1])
    lab.submit()
    lab.study(first[0] | grid, **(first[1] | keys))
    with pytest.raises(InputError, match=f"{message}.*--out NEW.zarr --reuse"):
        lab.submit()


def test_zipped_and_derived_values_grow_with_their_axes(lab):
    lab.write("mine.py", "def run(n, d, m, k): return {'y': 100 * d + m}")
    keys = {"zip": [["n", "d"]], "derive": {"m": "n * k"}}
    lab.study({"n": [1, 3], "d": [5, 7], "k": [1]}, **keys)
    lab.submit()
    lab.study({"n": [2, 3], "d": [6, 7], "k": [1, 2]}, **keys)
    ds = lab.submit()
    assert ds["d"].values.tolist() == [5, 6, 7]
    np.testing.assert_equal(ds["y"].values, [[501, np.nan], [602, 604], [703, 706]])


def test_reuse_copies_the_cells_whose_parameters_and_code_match(lab):
    old = lab.submit(GRID, out="old.zarr")
    ds = lab.submit(GRID | {"noise": [0.5, 1]}, reuse="old.zarr")
    assert [run["reused_from"] for run in ds.attrs["runs"]] == ["old.zarr", None]
    assert (ds["cell_run"] == xr.where(ds["noise"] == 0.5, 1, 2)).all()
    np.testing.assert_equal(ds["risk"].values, old["risk"].values[..., None] * [1, 2])
    lab.edit("mine.py", "noise / n", "3 * noise / n")
    again = lab.submit(GRID, reuse="old.zarr", out="new.zarr")
    np.testing.assert_allclose(again["risk"], 3 * old["risk"])


def test_a_redo_whose_new_code_is_broken_loses_nothing(lab, capsys):
    before = lab.submit(GRID)
    lab.edit("mine.py", "noise / n", "nois / n")
    xr.testing.assert_identical(lab.submit(redo="true"), before)
    assert "NameError" in capsys.readouterr().err


def test_a_redo_reaches_outdated_cells_that_the_spec_leaves_out(lab):
    before = lab.submit(GRID)
    lab.edit("mine.py", "noise / n", "2 * noise / n")
    after = lab.submit({"n": [100], "seed": [0]}, redo="true")
    xr.testing.assert_equal(after["risk"], 2 * before["risk"])


def test_a_corrected_zipped_value_reruns_its_failed_cell(lab):
    lab.write("mine.py", "def run(n, d): return {'y': n / d}")
    for d, expected in (([1, 0], [1, np.nan]), ([1, 4], [1, 0.5])):
        lab.study({"n": [1, 2], "d": d}, zip=[["n", "d"]])
        np.testing.assert_equal(lab.submit()["y"].values, expected)


def test_a_misspelt_label_in_a_condition_is_refused(lab):
    lab.write("mine.py", "def run(kind): return {}")
    lab.study({"kind": ["fast", "slow"]}, where="kind != 'slw'")
    with pytest.raises(InputError, match="Did you mean slow"):
        lab.submit()
    with pytest.raises(InputError, match="--redo has 'x', which is not a label of kind"):
        lab.submit({"kind": ["fast", "slow"]}, redo="kind in ['fast', 'x']")


def test_lists_arrive_as_annotated_and_listed_files_are_tracked(lab):
    lab.write(
        "spec/mine.py",
        """
        from __future__ import annotations
        import numpy as np, typing
        if typing.TYPE_CHECKING:
            from pathlib import Path

        def run(rows: list[int], files: list[Path], seed):
            return {"y": np.eye(3)[rows].sum(), "z": sum(int(f.read_text()) for f in files)}
        """,
    )
    for name, text in {"spec/a": "1", "spec/b": "2", "a": "100", "b": "200"}.items():
        lab.write(name, text)
    lab.write(
        "spec/study.yaml",
        "experiment: mine.py:run\ngrid: {rows: [0, 2], files: [a, b], seed: [0, 1, 2]}",
    )
    ds = lab.submit(spec="spec/study.yaml")
    assert (ds["y"].values[0], ds["z"].values[0]) == (2, 3)
    lab.write("spec/b", "3")
    with pytest.raises(InputError, match=r"^b changed.*--redo 'true'"):
        lab.submit(spec="spec/study.yaml")


def test_a_fix_reruns_failed_cells_when_nothing_could_mix(lab):
    lab.edit("mine.py", "noise / n", "nois / n")
    assert (lab.submit(GRID)["status"] == 2).all()
    lab.edit("mine.py", "nois / n", "noise / n")
    assert (lab.submit()["status"] == 1).all()


def test_a_cube_without_results_gives_way_to_a_corrected_spec(lab):
    assert (lab.submit({"n": 0, "seed": [0]})["status"] == 2).all()
    assert (lab.submit(GRID)["status"] == 1).all()


def test_out_never_overwrites_what_is_not_this_studys_cube(lab):
    lab.write("thesis/chapter.tex", "years of work")
    for out in ("thesis", "thesis/chapter.tex"):
        with pytest.raises(InputError, match="never overwritten"):
            lab.submit(GRID, out=out)
    assert [file.read_text() for file in Path("thesis").iterdir()] == ["years of work"]
    lab.submit(GRID)
    lab.study({"n": [10], "d": 3}, experiment="covariate_shift")
    with pytest.raises(InputError, match=r"holds mine.py:run, not covariate_shift"):
        lab.submit(accept_code_change=True)


def test_provenance_is_stored(lab):
    [run] = lab.submit(GRID).attrs["runs"]
    assert run["versions"]["numpy"] == np.__version__
    assert run["cluster"].startswith("tcp://127.0.0.1")
    assert orchestrator.open_cube(lab.cube).attrs["spec"]["grid"]["noise"] == 0.5


@pytest.mark.slow
def test_a_redo_with_a_precision_computes_each_cell_once(lab):
    lab.write(
        "mine.py",
        """
        import orchestrator
        def run(n: int, seed: int, log: str):
            with open(log, "a") as file: print(n, seed, file=file)
            return {"risk": 1 * (1 + orchestrator.stream(seed, n).random()) / n}
        """,
    )
    claim = {"rate": "risk", "along": "n", "exponent": -1, "precision": 1e-3, "max_replicates": 10}
    grid = {"n": [10, 20, 40], "seed": {"count": 5}, "log": str(Path("calls").resolve())}
    lab.study(grid, expect=[claim])
    lab.submit()
    lab.edit("mine.py", "1 *", "2 *")
    Path("calls").unlink()
    assert (lab.submit(redo="true")["status"] == 1).all()
    calls = Path("calls").read_text().splitlines()
    assert len(calls) == len(set(calls)) == 30
