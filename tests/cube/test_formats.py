"""Cubes of earlier formats, whole and damaged. The stored examples are never regenerated."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr

import orchestrator
from orchestrator import InputError
from orchestrator.cube.chunks import Chunked
from orchestrator.cube.store import Store
from orchestrator.cube.summary import read_summary
from tests.cube.serial import submit_serially

CUBE = Path("stored.zarr")


@pytest.fixture
def format_1(lab):
    shutil.copytree(Path(__file__).with_name("format_1"), ".", dirs_exist_ok=True)


@pytest.fixture
def format_2(lab, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format_2"), ".", dirs_exist_ok=True)
    shutil.unpack_archive("stored.zarr.zip")
    monkeypatch.setenv("STORED_SCALE", "100")


def assert_right(ds, done):
    bias = (100 * ds["n"] + ds["d"] / ds["nu"] + ds["seed"]).where(ds["status"] == 1)
    xr.testing.assert_equal(ds["bias"], bias.transpose(*ds["bias"].dims))
    xr.testing.assert_equal(ds["curve"].sel(t="late", drop=True), ds["bias"])
    assert (ds["bias"].count(), ds["noise"]) == (done, 0.25)


def test_format_2_opens_whole_and_extends(lab, format_2):
    before = orchestrator.open_cube(CUBE)
    assert before.attrs["format_version"] == 2
    assert_right(before, 10)
    lab.edit("stored.yaml", "count: 2", "count: 3")
    assert len(submit_serially("stored.yaml", CUBE)) == 6
    ds = orchestrator.open_cube(CUBE)
    assert_right(ds, 16)
    xr.testing.assert_equal(ds.sel(seed=[0, 1]), before)
    assert_right(xr.load_dataset(CUBE, engine="zarr"), 16)
    for file in CUBE.rglob("zarr.json"):  # although a label is infinite
        json.loads(file.read_text(), parse_constant=pytest.fail)
    assert ds.attrs["spec"]["grid"]["nu"] == [0.5, np.inf]


@pytest.mark.parametrize("migrated", [False, True])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"fixed": {"noise": 0.25}', '"fixed": {"noise": 0.35}'),
        ('"outputs": ["bias"', '"outputs": ["biar"'),
        ('"data_type": "int8"', '"data_tyte": "int8"'),
        ('"shape": [3, 2, 2]', '"shape": [2, 2, 2]'),
        ('"host": "example"', '"host": "exbmple"'),
    ],
)
def test_a_root_that_is_damaged_but_valid_is_not_believed(format_2, old, new, migrated):
    if migrated:
        submit_serially("stored.yaml", CUBE)
    text = (CUBE / "zarr.json").read_text()
    assert old in text
    (CUBE / "zarr.json").write_text(text.replace(old, new, 1))
    with pytest.warns(UserWarning, match="files: zarr.json.* No result is lost"):
        assert_right(orchestrator.open_cube(CUBE), 10)
    assert not submit_serially("stored.yaml", CUBE)
    assert read_summary(CUBE)["damage"] is None


def test_a_cell_of_format_2_that_was_copied_before_its_run_is_computed_again(format_2):
    array = Store(CUBE).arrays["cell_run"]
    (CUBE / "cell_run/c/0/0/0").write_bytes(array.empty_content)
    assert "copy made during a run. 12 cells" in read_summary(CUBE)["damage"]
    assert len(submit_serially("stored.yaml", CUBE)) == 12


@pytest.mark.parametrize("name", ["d", "m", "n", "kind"])
def test_lost_labels_of_format_1_are_not_read_as_zeros(format_1, name):
    shutil.rmtree(CUBE / name / "c")
    with pytest.raises(InputError, match=f"labels in .*{name} are damaged"):
        orchestrator.open_cube(CUBE)


def test_format_1_opens_after_another_program_has_consolidated_it(format_1):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        zarr.consolidate_metadata(CUBE)
    assert orchestrator.open_cube(CUBE)["risk"].count() == 8


def add_blank_output():
    """Format 1 wrote no chunk for an output that was NaN everywhere."""
    root = json.loads((CUBE / "zarr.json").read_text())
    described = root["consolidated_metadata"]["metadata"]
    described["never"] = Chunked("never", described["risk"]).metadata
    root["attributes"]["outputs"].append("never")
    (CUBE / "zarr.json").write_text(json.dumps(root))


def test_format_1_keeps_the_chunks_that_it_left_blank(format_1):
    add_blank_output()
    assert Store(CUBE).damage is None
    assert not submit_serially("stored.yaml", CUBE)
    assert (Store(CUBE).version, read_summary(CUBE)["done"]) == (3, 8)


def test_a_lost_output_of_format_1_is_computed_again(format_1):
    before = orchestrator.open_cube(CUBE)
    shutil.rmtree(CUBE / "risk/c")
    assert "risk/c/0/0/0. 8 cells" in read_summary(CUBE)["damage"]
    submit_serially("stored.yaml", CUBE)
    xr.testing.assert_equal(orchestrator.open_cube(CUBE)["risk"], before["risk"])


def test_a_file_that_format_1_lost_from_its_folder_is_named(format_1):
    add_blank_output()
    (CUBE / "never/c/0/0").mkdir(parents=True)
    assert read_summary(CUBE)["damaged_files"] == ["never/c/0/0/0"]
