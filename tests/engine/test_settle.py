"""`--settle` on a real cluster and store."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import orchestrator
from orchestrator.errors import InputError

NOISY = """
    import os
    import numpy as np
    import orchestrator

    def run(gap: float, seed: int, risk_tol: float = 0.01):
        with open(os.path.join(os.path.dirname(__file__), "calls"), "a") as file:
            file.write(f"{gap},{seed}\\n")
        y = 1 - gap + 0.2 * orchestrator.stream(seed, gap).normal()
        flaky = seed == 3 and os.path.exists(os.path.join(os.path.dirname(__file__), "flaky"))
        return {"y": np.nan if flaky else y, "numerical_error": risk_tol / 10}
"""
GRID = {"gap": [0.9, 0.07, 0.6], "seed": {"count": 20}}
CLAIM = {"name": "Below one", "bound": "y <= 1"}


def counts(ds):
    return (ds["status"] == 1).sum("seed").values.tolist()


def calls():
    made = Path("calls").read_text().split()
    Path("calls").write_text("")
    return made


@pytest.fixture
def noisy(lab):
    lab.write("mine.py", NOISY)
    lab.study(GRID, expect=[CLAIM])
    return lab


def test_settling_decides_a_claim_and_the_cube_keeps_its_rounds(noisy, capfd):
    assert "--settle" in orchestrator.report(noisy.submit()).verdicts[0].finding
    ds = noisy.submit(settle=True)
    (verdict,), (close, *far) = orchestrator.report(ds).verdicts, counts(ds)
    assert verdict.verdict == "supported" and close in (40, 80, 160, 320) and far == [20, 20]
    assert "Open: 1 of 1 verdict.\n  Below one" in capfd.readouterr().err
    assert len(set(made := calls())) == len(made) == close + 40

    again = noisy.submit()
    assert not calls() and again.attrs["rounds"] == ds.attrs["rounds"]
    assert orchestrator.report(again).verdicts == [verdict]
    noisy.submit(redo="true", settle=True)
    assert sorted(calls()) == sorted(made)
    grown = noisy.submit(overrides={"gap": [0.07, 0.8]})
    assert counts(grown) == [close, 20, 20, 20] and len(calls()) == 20


def test_cells_lost_to_nan_are_named_and_retried(noisy):
    Path("flaky").touch()
    report = orchestrator.report(noisy.submit(settle=True))
    assert "(gap = 0.07, seed = 3; gap = 0.6, seed = 3;" in report.verdicts[0].finding
    assert "--retry-failed" in report.verdicts[0].finding and len(calls()) == 60
    assert "No cell failed." not in report._repr_html_()
    Path("flaky").unlink()
    assert not np.isnan(noisy.submit(retry_failed=True)["y"]).any() and len(calls()) == 3


@pytest.mark.parametrize(
    ("keys", "settle", "words"),
    [
        ({"grid": GRID | {"seed": 0}}, True, "Write seed: {count: 20}"),
        ({"over": None}, True, "Remove `over: null`"),
        ({"expect": []}, True, "no claim to settle"),
        ({}, 10**6, "from 2 to 100,000"),
    ],
)
def test_what_cannot_be_settled_is_refused_at_once(noisy, keys, settle, words):
    noisy.study(**{"grid": GRID, "expect": [CLAIM]} | keys)
    with pytest.raises(InputError, match=re.escape(words)):
        noisy.submit(settle=settle)
    assert not noisy.cube.exists()


@pytest.mark.slow
def test_the_command_that_a_verdict_gives_has_a_forecast_and_resumes_after_a_kill(noisy):
    noisy.edit("mine.py", "    y = 1", "    __import__('time').sleep(0.02)\n    y = 1")
    first = noisy.command("submit", "study.yaml", "--workers", 1)
    command = [
        *shlex.split(re.search(r"`orchestrator (submit .*?)`", first.stdout)[1]),
        "--workers",
        1,
    ]
    forecast = noisy.command(*command, "--dry-run").stdout
    assert "Below one" in forecast and "core-hours" in forecast and noisy.summary()["done"] == 60

    driver = noisy.start(*command)
    noisy.wait_for(lambda: noisy.summary()["done"] > 60)
    driver.kill()
    driver.wait()
    assert "Verdicts: 1 supported." in noisy.command(*command).stdout
    whole = noisy.submit(out="whole.zarr", settle=True)
    assert orchestrator.open_cube(noisy.cube)["y"].equals(whole["y"])


def test_a_theorem_can_be_named_after_its_cells_are_settled(noisy):
    settled = counts(noisy.submit(settle=True))
    calls()
    named = {"derive": {"half": "(1 - gap) / 2", "thm": "2 * half"}}
    named["expect"] = [{"match": "y", "to": "thm", "tolerance": 2, "where": "gap < 0.1"}]
    asked = orchestrator.report(noisy.cube, spec=named)
    noisy.study(GRID, **named)
    ds = noisy.submit()
    assert counts(ds) == settled and not calls()
    for report in (asked, orchestrator.report(ds)):
        assert report.verdicts[0].verdict == "supported"
        assert report.tables["match_y_to_thm"].data["to"].tolist() == pytest.approx([0.93])


def test_a_report_refuses_another_formula_for_a_stored_name(noisy):
    claims = {"expect": [{"match": "y", "to": "thm"}]}
    noisy.study(GRID, derive={"thm": "1 - gap"}, **claims)
    ds = noisy.submit()
    table = orchestrator.report(ds, spec=claims | {"derive": {"thm": "1-gap"}}).tables[
        "match_y_to_thm"
    ]
    assert "thm" not in table.rounded()
    with pytest.raises(InputError, match="thm is stored as 1 - gap"):
        orchestrator.report(ds, spec=claims | {"derive": {"thm": "1 + gap"}})


@pytest.mark.parametrize("settle", [None, True])
def test_reuse_keeps_the_settled_replicates_and_their_looks(noisy, settle):
    old = noisy.submit(settle=True)
    calls()
    new = noisy.submit(out="new.zarr", reuse=noisy.cube, settle=settle)
    assert counts(new) == counts(old) and not calls()
    assert new.attrs["rounds"] == old.attrs["rounds"]
    assert orchestrator.report(new).verdicts == orchestrator.report(old).verdicts
