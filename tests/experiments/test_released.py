"""The built-ins keep their released numbers, and their released cubes keep growing.

released/ holds the cubes that each release made of the studies there. They are never regenerated.
"""

import shutil
from pathlib import Path

import pytest
import xarray as xr

import orchestrator

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).with_name("released")
FIRST = ["covariate_shift", "linearization", "sobolev_rate", "table", "transfer"]
SECOND = ["regression", "shift_parts", "table_parts"]
CORRECTED = ["regression", "sobolev_rate", "transfer"]


def unpack(archive):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    shutil.unpack_archive(archive)


@pytest.mark.parametrize("name", FIRST + SECOND)
def test_a_released_cube_has_todays_numbers_and_grows(lab, name):
    unpack("cubes.zip" if name in FIRST else "format_2.zip")
    stored = orchestrator.open_cube(f"{name}.zarr").load()

    # On the nodes that the release had, however coarse they are.
    unrefined = {"risk_tol": 1e6} if name in CORRECTED else {}
    fresh = lab.submit(spec=f"{name}.yaml", overrides=unrefined)
    xr.testing.assert_equal(fresh["status"].variable, stored["status"].variable)
    # That estimator now gets the cell's λ in place of its default.
    other = {"estimator": "own.py:smoother"} if name in ("sobolev_rate", "transfer") else {}
    # Where Nyström's centres nearly coincide, the fit moves with the processor's rounding.
    rounding = fresh["solver_error"].fillna(0).clip(max=1e-4) if "solver_error" in fresh else 0
    for output in set(stored) - {"solver_error", "cell_seconds", "cell_error", "cell_run"}:
        now, then = fresh[output], stored[output]
        size = abs(then).max(set(then.dims) - set(stored["status"].dims))
        if "nystrom(8)" in stored.coords.get("estimator", ()):
            is_rounding = (now["estimator"] == "nystrom(8)") & (abs(now - then) <= rounding * size)
            now = now.where(~is_rounding, then)
        xr.testing.assert_allclose(
            now.drop_sel(other).variable, then.drop_sel(other).variable, 1e-6, 1e-12
        )

    more = {"seed": [0, 1], "kernel": stored["kernel"].values[:1]}
    study = {"spec": f"{name}.yaml", "out": f"{name}.zarr", "overrides": more}
    if name in CORRECTED:
        with pytest.raises(orchestrator.InputError, match=r"--redo 'true'.*were wrong: targets"):
            lab.submit(**study)
        orchestrator.report(stored, spec={"figures": []}, out="old")
        page = next(Path("old").glob("*.html")).read_text(encoding="utf-8")
        assert "predate a correction" in page and "a jump, a pole" in page
    grown = lab.submit(**study, accept_code_change=name in CORRECTED)
    assert (grown["status"].sel(seed=1) == 1).any()
    for output in stored:
        xr.testing.assert_equal(grown[output].sel(seed=[0]).variable, stored[output].variable)


@pytest.mark.parametrize(("name", "argument"), [("shift_seed", "seed"), ("table_lam", "lam")])
def test_cells_of_an_estimator_that_is_now_given_other_arguments_do_not_mix(lab, name, argument):
    unpack("format_2.zip")
    study = {"spec": f"{name}.yaml", "out": f"{name}.zarr", "overrides": {"seed": [0, 1]}}
    with pytest.raises(orchestrator.InputError, match=f"now given as {argument}.* 1 stored"):
        lab.submit(**study)
    redone = lab.submit(**study, redo='estimator != "ridge"')
    assert redone["cell_run"].sel(estimator="ridge", seed=0) == 1 and redone["cell_run"].sum() == 7
    lab.submit(**study)
