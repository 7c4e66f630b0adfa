"""A cell that is run alone matches the one that shared its call with others."""

import pytest

import orchestrator
from orchestrator.engine import rerun

SPHERE = {"d": 15, "inputs": "sphere", "kernel": "harmonic(15 ** -k * (k <= 2))", "n": 200}
NO_BIAS = {"d": 10, "inputs": "normal", "kernel": "linear", "target": "linear(1)", "n": 50}


@pytest.mark.parametrize(("grid", "least"), [(SPHERE, 1e-6), (NO_BIAS, 0)])
def test_rounding_is_no_difference_and_a_wrong_part_is(lab, monkeypatch, grid, least):
    lab.study(grid | {"lam": [least, 1e-4, 1e-3], "seed": [0]}, "regression")
    lab.submit()
    for lam in (least, 1e-3):
        assert orchestrator.replay(lab.cube, lam=lam, seed=0).differing == []

    def off(store, name, value):
        return 1.001 * value if name == "variance" else value

    monkeypatch.setattr(rerun, "_as_returned", off)
    assert orchestrator.replay(lab.cube, lam=least, seed=0).differing == ["variance"]
