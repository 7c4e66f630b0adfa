"""A statistic never guesses which axis to average or to tune."""

import numpy as np
import pytest

import orchestrator
from orchestrator import InputError

RATE = {"rate": "risk", "along": "n", "exponent": -1}


def verdict(ds, **spec):
    [found] = orchestrator.report(ds, spec=spec or None).to_dict()["verdicts"]
    return found["verdict"], str(found)


def test_a_seed_or_candidate_that_varies_with_two_axes_is_refused(lab):
    grid = {"n": [10, 20, 40, 80, 160], "rep": {"count": 4}, "c": [1, 2]}
    lab.study(grid, derive={"seed": "1000 * rep + n", "noise": "c / n ** 0.1"}, expect=[RATE])
    ds = lab.submit(report=True)
    assert verdict(ds)[0] == "not_applicable"
    assert "seed varies with n and rep" in verdict(ds)[1]
    for roles in ({}, {"over": "rep", "best": "noise"}, {"over": ["rep", "c"]}):
        with pytest.raises(InputError, match=r"name one of those axes|must be one name"):
            orchestrator.summarize(ds["risk"], **roles)
    means = orchestrator.summarize(ds["risk"], over="rep")["mean"]
    np.testing.assert_allclose(means, ds["risk"].mean("rep"))


def test_over_null_in_a_spec_judges_exact_values(lab):
    lab.write("mine.py", "def run(n): return {'risk': 1 / n}")
    lab.study({"n": [10, 20, 40]}, over=None, expect=[RATE | {"exponent": -2}])
    assert verdict(lab.submit())[0] == "contradicted"


def test_a_mean_is_not_taken_for_identical_replicates(lab):
    ds = lab.submit({"n": [10, 20, 40], "seed": {"count": 5}})
    found = verdict(ds.assign(risk=ds["risk"].mean("seed")), expect=[RATE])
    assert (found[0], "has no axis seed" in found[1]) == ("not_applicable", True)
