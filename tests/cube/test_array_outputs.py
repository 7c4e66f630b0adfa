"""Outputs that are arrays, from the experiment to the cube and on to what reads it."""

import resource
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import orchestrator
from orchestrator.cube import ragged
from orchestrator.cube.contents import read_contents
from orchestrator.cube.exporting import export
from tests.cube.serial import submit_serially

ARRAYS = """
import numpy as np, xarray as xr

def run(n: int, seed: int):
    x = np.arange(0, 0.1 * n - 0.05, 0.1) if seed else np.arange(n) / 10
    fit = xr.DataArray(np.outer(np.arange(n), [1, 2]) + seed, {"x": x, "side": ["up", "=down"]})
    spectrum = (1 + seed) / np.arange(1, n + 1) ** 2
    return {"risk": 1 / n, "spectrum": spectrum, "fit": fit.T if n == 4 else fit}
"""


def assert_right(ds):
    inside = ds["spectrum_index"] < ds["n"]
    spectrum = ((1 + ds["seed"]) / (ds["spectrum_index"] + 1) ** 2).where(inside)
    xr.testing.assert_allclose(ds["spectrum"], spectrum.transpose("n", "seed", "spectrum_index"))
    step = np.rint(10 * ds["x"])
    fit = (step * xr.where(ds["side"] == "up", 1, 2) + ds["seed"]).where(step < ds["n"])
    xr.testing.assert_allclose(ds["fit"], fit.transpose(*ds["fit"].dims))
    assert ds.sizes["x"] == ds.sizes["spectrum_index"] == ds["n"].max()


@pytest.fixture
def arrays(lab):
    lab.write("mine.py", ARRAYS)
    lab.study({"n": [4, 9], "seed": [0, 1, 2]})
    submit_serially("study.yaml", lab.cube)
    return lab


@pytest.mark.slow
def test_arrays_are_padded_aligned_by_label_and_grow_from_a_vector_of_one(lab):
    lab.write("mine.py", ARRAYS)
    assert lab.submit({"n": [1], "seed": [0, 1]})["spectrum"].dims == ("n", "seed")
    assert_right(lab.submit({"n": [1, 4], "seed": [0, 1]}))
    ds = lab.submit({"n": [1, 2, 4, 300], "seed": [0, 1]})
    assert_right(ds)
    for consolidated in (True, False):
        plain = xr.open_zarr(lab.cube, consolidated=consolidated).load()
        xr.testing.assert_equal(plain.sortby(["n", "side"])[["fit", "risk"]], ds[["fit", "risk"]])
        assert_right(plain.sortby(["n", "side"]))


@pytest.mark.parametrize("cells_a_write", [1, 2])
@pytest.mark.parametrize(
    ("second", "values", "status"),
    [
        ("[1, 2, 3]", [[7, np.nan, np.nan], [1, 2, 3]], [1, 1]),
        ("DataArray([1, 2, 3], dims='k')", [7, np.nan], [1, 2]),
    ],
)
def test_a_number_is_never_spread_along_a_later_array(lab, second, values, status, cells_a_write):
    lab.write(
        "mine.py", f"from xarray import DataArray\ndef run(i): return {{'y': [[7], {second}][i]}}"
    )
    lab.study({"i": [0, 1]})
    submit_serially("study.yaml", lab.cube, cells_a_write)
    ds = orchestrator.open_cube(lab.cube)
    np.testing.assert_equal(ds["y"].values, values)
    assert ds["status"].values.tolist() == status


def test_a_vectorised_call_returns_an_array_for_each_cell_or_one_for_all(lab):
    lab.write(
        "mine.py",
        """
        import numpy as np, orchestrator, xarray as xr
        @orchestrator.vectorized("k")
        def run(k):
            return {
                "each": [np.arange(size) + size if size else None for size in k],
                "shared": xr.DataArray([7, 8, 9], dims="mode"),
                "number": xr.DataArray(2 * k, dims="k"),
            }
        """,
    )
    ds = lab.submit({"k": [0, 1, 2]})
    np.testing.assert_equal(ds["each"].values, [[np.nan] * 2, [1, np.nan], [2, 3]])
    assert ds["shared"].values.tolist() == [[7, 8, 9]] * 3
    assert ds["number"].values.tolist() == [0, 2, 4]


@pytest.mark.slow
def test_a_cell_whose_array_does_not_fit_fails_alone_and_says_why(lab):
    cases = {
        "D([1, 2], {'x': [0.5, 1.5]})": "",
        "np.eye(2)": "Name its dimensions",
        "D([1, 2], dims='i')": "also a parameter's name",
        "D([1, 2], {'x': [3, 3]})": "repeat",
        "D([1, 2], {'x': [3, np.nan]})": "missing",
        "D([1, 2], {'x': ['a', 'b']})": "holds numbers there, and cannot take 'a'",
        "D([1, 2], dims='z')": "is an array along z here, and an array along x in other cells",
        "3.0": "is a number here",
        "None": "",
    }
    lab.write(
        "mine.py",
        "import numpy as np\nfrom xarray import DataArray as D\n"
        f"def run(i): return {{'y': [{', '.join(cases)}][i], 'other': i}}",
    )
    lab.submit({"i": [0]})
    ds = lab.submit({"i": {"count": len(cases)}})
    for i, words in enumerate(cases.values()):
        cell = ds.sel(i=i)
        assert words in cell["cell_error"].item()
        assert (cell["status"], cell["other"].isnull()) == (1 + bool(words), bool(words))
    assert dict(ds["y"].sizes) == {"i": len(cases), "x": 2}


def test_replay_compares_arrays(arrays):
    replay = orchestrator.replay(arrays.cube, n=4, seed=1)
    assert replay.matches
    assert "4 values" in str(replay)
    for old, new in [("(1 + seed)", "(2 + seed)"), ("n + 1", "n + 2")]:
        arrays.write("mine.py", ARRAYS.replace(old, new))
        assert orchestrator.replay(arrays.cube, n=4, seed=1).differing == ["spectrum"]


def test_reuse_and_a_copy_keep_arrays(arrays):
    ds = arrays.submit({"n": [4, 9, 12], "seed": [0, 1]}, reuse=arrays.cube, out="new.zarr")
    assert ds["cell_run"].values.tolist() == [[1, 1], [1, 1], [2, 2]]
    assert_right(ds)
    export(arrays.cube, Path("copy.zarr"))
    xr.testing.assert_identical(*map(orchestrator.open_cube, ["copy.zarr", arrays.cube]))
    export(arrays.cube, Path("copy.nc"))
    assert_right(xr.load_dataset("copy.nc"))


@pytest.mark.parametrize(("file", "read"), [("t.csv", pd.read_csv), ("t.parquet", pd.read_parquet)])
def test_a_table_has_a_row_for_each_entry_and_each_number_once(arrays, file, read):
    export(arrays.cube, Path(file))
    table = read(file)
    assert table[["risk", "spectrum", "fit"]].count().tolist() == [6, 39, 78]
    assert set(table["side"].dropna()) == {"up", "'=down" if file == "t.csv" else "=down"}
    rows = table.dropna(subset="spectrum")
    np.testing.assert_allclose(rows.spectrum, (1 + rows.seed) / (rows.spectrum_index + 1.0) ** 2)


def test_the_statistics_and_the_report_take_arrays(arrays):
    ds = orchestrator.open_cube(arrays.cube)
    means = orchestrator.summarize(ds["spectrum"]).sel(n=4)
    np.testing.assert_allclose(means["mean"][:4], 2 / np.arange(1, 5) ** 2)
    assert means["replicates"].values.tolist() == [3] * 4 + [0] * 5
    rate = orchestrator.fit_rate(ds["spectrum"], along="spectrum_index + 1")
    np.testing.assert_allclose(rate["slope"], -2)
    ratio = orchestrator.compare(ds["spectrum"], across="n")["ratio"].sel(n=9)
    np.testing.assert_equal(ratio.values, [1] * 4 + [np.nan] * 5)

    assert orchestrator.report(ds).to_dict()["cells"]["total"] == 6
    spec = {
        "expect": [{"rate": "spectrum", "along": "spectrum_index + 1", "exponent": -2}],
        "figures": [{"x": "x", "y": "fit", "hue": "n", "col": "side"}],
    }
    report = orchestrator.report(ds, spec=spec, out="page")
    assert [verdict.numbers["slope"] for verdict in report.verdicts] == pytest.approx([-2, -2])
    assert len(report.figures) == 1


RAGGED = """
import numpy as np, xarray as xr

def run(seed: int):
    size = {long} if seed == 7 else 3
    down = xr.DataArray(np.arange(size, 0.0, -1) + seed, {{"t": np.arange(size, 0, -1)}})
    return {{"risk": 1.0 + seed, "down": down}}
"""


def test_an_array_that_is_mostly_padding_reads_as_if_it_were_held_whole(lab, monkeypatch):
    lab.write("mine.py", RAGGED.format(long=600))
    lab.study({"seed": [9, 7, 3, 1, 2, 5, 4, 8]})
    for name in ("whole", "ragged"):
        submit_serially("study.yaml", f"{name}.zarr", 4)
        for suffix in ("csv", "nc", "copy.zarr"):
            export(Path(f"{name}.zarr"), Path(f"{name}.{suffix}"))
        submit_serially("study.yaml", f"{name}.reused.zarr", reuse=Path(f"{name}.zarr"))
        monkeypatch.setattr(ragged, "SMALL_VALUES", 10)
    assert isinstance(read_contents("ragged.zarr").columns["down"].rows, ragged.Ragged)
    opened = [orchestrator.open_cube(f"ragged{end}.zarr") for end in ("", ".copy", ".reused")]
    for ds in [*opened, xr.load_dataset("ragged.nc")]:
        down = (ds["seed"] + ds["t"]).where((ds["t"] <= 3) | (ds["seed"] == 7))
        assert ds["down"].isel(seed=[5, 0, 5], t=slice(1, 5)).equals(down[[5, 0, 5], 1:5])
        xr.testing.assert_equal(ds["down"], down)
    tables = [pd.read_csv(f"{n}.csv").drop(columns="cell_seconds") for n in ("whole", "ragged")]
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.slow
def test_one_long_vector_costs_memory_for_itself_alone(lab):
    lab.write("mine.py", RAGGED.format(long=30_000))
    lab.study({"seed": {"count": 1000}})
    tracemalloc.start()
    try:
        submit_serially("study.yaml", lab.cube, 1000)
        orchestrator.report(lab.cube)
        for name in ("table.parquet", "all.nc", "copy.zarr"):
            export(lab.cube, Path(name))
        assert tracemalloc.get_traced_memory()[1] < 120e6  # padded, it takes 240 MB
    finally:
        tracemalloc.stop()
    assert pd.read_parquet("table.parquet")["down"].count() == 30_000 + 3 * 999


@pytest.mark.slow
def test_a_full_disk_under_a_netcdf_export_is_named(lab):
    lab.write("mine.py", "import numpy\ndef run(i): return {'a': numpy.random.rand(50_000)}")
    lab.study({"i": [0]})
    submit_serially("study.yaml", lab.cube)
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (10**5, 10**5))
    result = lab.command("export", lab.cube, "all.nc", preexec_fn=limit)
    assert result.returncode == 2 and "Cannot write to all.nc" in result.stderr
