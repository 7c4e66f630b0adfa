"""The commands that a report shows, run from another folder."""

import json
import shlex
from pathlib import Path

import pytest

import orchestrator

CELLS = """
import os, re, sys, time
def run(how: str):
    {
        "sleeps": lambda: time.sleep(600),
        "spins": lambda: sum(range(10**14)),  # which no signal interrupts
        "exits": lambda: sys.exit(0),
        "dies": lambda: os._exit(0),
        "fails": lambda: 1 / 0,
    }.get(how, int)()
    return {"y": float(open("here.txt").read())}
"""


@pytest.fixture
def stored(lab):
    lab.write("code/mine.py", CELLS)
    lab.write("here.txt", "3")

    def submit(*hows, **options):
        study = {"experiment": "mine.py:run", "grid": {"how": "works"}, "time_limit": 1}
        lab.write("code/study.yaml", json.dumps(study))
        return lab.submit(spec="code/study.yaml", overrides={"how": list(hows)}, **options)

    return submit


def test_replay_keeps_the_time_limit_and_does_not_exit_with_its_cell(lab, stored, monkeypatch):
    stored("sleeps", "exits")
    cube = lab.cube.resolve()
    monkeypatch.chdir("results")
    with pytest.raises(TimeoutError, match="time limit of 1 s"):
        orchestrator.replay(cube, how="sleeps")
    with pytest.raises(RuntimeError, match=r"called sys.exit\(0\)"):
        orchestrator.replay(cube, how="exits")
    assert Path.cwd() == cube.parent


@pytest.mark.slow
def test_each_command_on_the_page_says_what_became_of_its_cell(lab, stored):
    ds = stored("works", "spins", "dies", "fails", client=None, workers=1)
    summary = orchestrator.report(ds).to_dict()
    assert "It matches" in lab.command("replay", lab.cube.resolve(), "how=works", cwd="/").stdout
    said = {"spins": "Timeout", "dies": "exited with code 0", "fails": "1 / 0"}
    for failure in summary["failures"]:
        done = lab.command(*shlex.split(failure["replay"])[1:], cwd="/")
        assert done.returncode == 1 and said.pop(failure["cell"]["how"]) in done.stderr
    assert not said
    submit = *shlex.split(summary["submit"])[1:], "--no-report"
    # Cells run in the command's folder, where a relative name may be another file.
    assert "through the file ./here.txt" in lab.command(*submit, cwd="results").stderr
    lab.write("results/here.txt", "3")
    again = lab.command(*submit, cwd="results")
    assert "4 cells: 1 kept, 3 failed before, nothing to compute" in again.stderr
