import gzip
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import orchestrator
from orchestrator.errors import InputError
from orchestrator.experiments.tables import files

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "day": pd.date_range("2011-12-01", periods=60),
        "site": RNG.choice(["near bay", "inland", "007b"], 60),
        "Solar.R": np.where(np.arange(60) % 7, RNG.normal(size=60).round(9), np.nan),
        "wet": RNG.random(60) < 0.5,
        "x": RNG.normal(size=60).round(3),
        "y": RNG.integers(0, 30, 60),
    }
)
CELL = {"n": 10, "response": "y", "split": 'day > "2011-12-31"', "missing": "impute"}


def saved(path):
    if path.suffix == ".parquet":
        FRAME.astype({"site": "category", "x": "float32"}).set_index("day").to_parquet(path)
    elif path.suffix == ".xlsx":
        FRAME.to_excel(path, index=False, startrow=2, startcol=1)
    else:
        FRAME.to_csv(path, index=False)
    return path


def assert_same_rows(found, expected):
    for name in ("X", "y", "X_source", "y_source", "X_test", "y_test"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


@pytest.fixture
def expected(tmp_path):
    return orchestrator.draw("table", file=saved(tmp_path / "plain.csv"), **CELL)


NAMES = ["t.csv", "t.csv.gz", "t.csv.bz2", "t.csv.xz", "t.csv.zip", "t.parquet", "t.xlsx"]


@pytest.mark.slow
def test_each_format_gives_the_same_cube(lab, tmp_path):
    paths = [str(saved(tmp_path / name)) for name in NAMES]
    grid = CELL | {"file": paths, "estimator": "pooled", "missing_values": [-200, "unknown"]}
    lab.study(grid, experiment="table")
    cube = lab.submit()[["test_error", "log_lam", "rows_dropped"]]
    assert np.isfinite(cube["test_error"]).all()
    for path in paths:
        xr.testing.assert_equal(cube.sel(file=path, drop=True), cube.isel(file=0, drop=True))


@pytest.mark.parametrize(("sep", "options"), [(",", {}), ("\t", {}), (" ", {"sep": " "})])
def test_a_file_with_no_header_keeps_its_first_row(tmp_path, expected, sep, options):
    FRAME.to_csv(path := tmp_path / "t.data", index=False, header=False, sep=sep, na_rep="?")
    cell = CELL | options | {"response": "column_6", "split": 'column_1 > "2011-12-31"'}
    assert_same_rows(orchestrator.draw("table", file=path, header=False, **cell), expected)
    with pytest.raises(InputError, match="header: false"):
        orchestrator.draw("table", file=path, **cell)


def test_numbers_in_order_can_be_names(tmp_path):
    pd.DataFrame(RNG.normal(size=(20, 3))).to_csv(path := tmp_path / "t.csv", index=False)
    assert orchestrator.draw("table", file=path, response="2", n=5).features == ("0", "1")


def test_one_of_several_sheets_must_be_named(tmp_path, expected):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        FRAME[:30].to_excel(book, sheet_name="draft", index=False)
        FRAME.to_excel(book, sheet_name="final", index=False)
    with pytest.raises(InputError, match=r"draft, final\. Name one in sheet"):
        orchestrator.draw("table", file=path, **CELL)
    assert_same_rows(orchestrator.draw("table", file=path, sheet="final", **CELL), expected)


def test_a_missing_reader_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install python-calamine"):
        orchestrator.draw("table", file=saved(tmp_path / "t.xlsx"), **CELL)


@pytest.mark.parametrize("name", NAMES[1:])
def test_a_file_cut_short_is_refused(tmp_path, name):
    path = saved(tmp_path / name)
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(InputError, match="cannot be read"):
        orchestrator.draw("table", file=path, **CELL)


def test_an_archive_of_two_files_is_refused(tmp_path):
    with zipfile.ZipFile(path := saved(tmp_path / "t.csv.zip"), "a") as archive:
        archive.writestr("other.csv", "x,y\n1,2")
    with pytest.raises(InputError, match="holds 2 files"):
        orchestrator.draw("table", file=path, **CELL)


def test_a_file_that_unpacks_past_the_limit_is_refused_in_little_memory(tmp_path):
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 10**6) * 2000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="unpacks to over 500,000,000 bytes"):
            files.unpacked_size(path, "text")
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["t.csv.zip", "t.parquet", "t.xlsx"])
def test_the_limit_holds_for_every_format(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "MAX_BYTES", 2000)
    with pytest.raises(InputError, match="unpacks to over"):
        orchestrator.draw("table", file=saved(tmp_path / name), **CELL)


@pytest.mark.parametrize("codes", [-200, [-200], [-200, "unknown"], ["-200.0"]])
def test_codes_are_given_as_numbers_or_text(tmp_path, expected, codes):
    FRAME.to_csv(path := tmp_path / "t.csv", index=False, na_rep="-200.00")
    assert_same_rows(orchestrator.draw("table", file=path, missing_values=codes, **CELL), expected)
