"""Reports on what is not simply one cube: exported, joined, selected, or partly recomputed."""

import json
import shlex

import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

import orchestrator
from orchestrator.cli.main import main
from orchestrator.errors import InputError
from tests.analysis.cubes import make_cube, spoil

GRID = {"n": [10, 20], "seed": [0, 1, 2]}
PARTS = "import numpy as np\n\ndef f(X):\n    return np.full(len(X), %d.0)\n"


def command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.output


def ratios(ds, across):
    compare = [{"name": "it", "output": "risk", "across": across}]
    data = orchestrator.report(ds, spec={"compare": compare}).tables["it"].data
    return data[~data["is_baseline"]]["ratio"].tolist()


@pytest.mark.parametrize("noise", [1.0, [1.0]], ids=["fixed", "axis"])
def test_joined_cubes_are_compared_whatever_the_first_ones_spec_says(lab, noise):
    lab.study(GRID | {"noise": noise}, where="noise < 2")
    first = lab.submit()
    lab.study(GRID | {"noise": [3.0] if isinstance(noise, list) else 3.0})
    second = lab.submit(out="second.zarr")
    both = xr.concat([first, second], "noise", data_vars="all")
    assert ratios(both, "noise") == pytest.approx([3, 3])
    assert "joins several cubes" in orchestrator.report(both).text()
    assert "joins" not in orchestrator.report(first.sel(n=[10])).text()

    runs = pd.Index(["old", "new"], name="run")
    shorter = second.squeeze(drop=True).sel(n=[20])
    options = {"data_vars": "all", "coords": "minimal", "compat": "override", "join": "outer"}
    assert ratios(xr.concat([first.squeeze(), shorter], runs, **options), "run") == pytest.approx(
        [3]
    )
    with pytest.raises(InputError, match="seed has a label twice"):
        orchestrator.report(xr.concat([first, first], "seed", data_vars="all"))


def test_an_exported_cube_gives_the_same_report(lab):
    lab.submit(GRID | {"n": [5]})
    lab.study(GRID, expect=[{"rate": "risk", "along": "n", "exponent": -1}], labels={"n": "$m$"})
    expected = orchestrator.report(lab.submit())
    command("export", lab.cube, "it.nc")
    [verdict] = json.loads(CliRunner().invoke(main, ["report", "it.nc", "--json"]).stdout)[
        "verdicts"
    ]
    assert all(
        verdict[key] == expected.verdicts[0].numbers[key] for key in ("slope", "low", "high")
    )
    with xr.open_dataset("it.nc") as ds:
        tables = orchestrator.report(ds).tables
    assert [t.latex() for t in tables.values()] == [t.latex() for t in expected.tables.values()]
    lab.write("broken.nc", "text")
    with pytest.raises(InputError, match=r"broken\.nc cannot be read"):
        orchestrator.report("broken.nc")


def test_a_selections_replay_names_the_whole_cell(lab):
    lab.edit("mine.py", "# A comment.", "assert (n, seed) != (20, 1)")
    [failure] = orchestrator.report(lab.submit(GRID).sel(n=20)).to_dict()["failures"]
    assert shlex.split(failure["replay"])[2:] == [str(lab.cube.resolve()), "n=20", "seed=1"]


def test_versions_are_said_to_mix_only_in_the_cells_that_use_them(lab):
    lab.study({"n": 20, "target": ["parts.py:f", "sin(x)"], "seed": [0]}, "regression")
    lab.write("parts.py", PARTS % 1)
    lab.submit()
    lab.write("parts.py", PARTS % 2)
    reused = lab.submit(out="new.zarr", reuse=lab.cube)
    assert not any(run["accepted"] for run in reused.attrs["runs"])
    for ds in (reused, lab.submit(redo='target == "parts.py:f"')):
        assert "mix" not in orchestrator.report(ds).text()

    lab.write("parts.py", PARTS % 3)
    mixed = lab.submit(overrides={"seed": [0, 1, 2]}, accept_code_change=True)
    assert (
        "2 versions of parts.py:f: its runs made 1 and 2 cells" in orchestrator.report(mixed).text()
    )


def test_an_axis_that_is_stored_as_a_range_is_named_like_any_other():
    ds = make_cube({"n": [10], "seed": list(range(1200))}, lambda noise, **_: {"risk": noise(0.1)})
    ds = spoil(ds, 2, "it broke", seed=7)
    ds.attrs["spec"]["grid"] = {"n": 10, "seed": {"from": 0, "to": 1199, "step": 1}}
    ds.encoding["source"] = "it.zarr"
    report = orchestrator.report(ds, spec={"expect": [{"bound": "risk <= 2"}]})
    assert "it.zarr n=10 seed=7`" in report.verdicts[0].finding
    assert report.to_dict()["failures"][0]["replay"].endswith("it.zarr n=10 seed=7")
    assert "5 of the 1,200 labels of seed" in orchestrator.report(ds.isel(seed=slice(5))).text()
