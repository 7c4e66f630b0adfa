"""How often bounds and matches are misjudged. benchmarks/verdicts.py is the long version."""

import numpy as np
import pytest
import xarray as xr

from benchmarks import verdicts as simulation
from tests.analysis.cubes import make_cube, power_law, spoil
from tests.analysis.test_verdicts import RATE, outcomes, verdicts


def cube_of(values):
    """Each row of (study, point, seed) gets a verdict of its own."""
    studies, points, seeds = values.shape
    labels = {"study": [f"s{i}" for i in range(studies)], "x": range(points), "seed": range(seeds)}
    return xr.Dataset({"a": (list(labels), values.astype(float))}, labels)


def within_five_percent(share, studies):
    return share <= 0.05 + 2.5 * np.sqrt(0.05 * 0.95 / studies)


@pytest.mark.parametrize("name", simulation.LAWS)
def test_errors_stay_within_five_percent(name):
    rng = np.random.default_rng(0)
    for law in simulation.LAWS[name]:
        for seeds in (10, 50):
            for sign in (1, -1):
                assert within_five_percent(simulation.supported(rng, law, seeds, sign, 1000), 1000)
        for seeds, points in [(10, 10), (40, 2)]:
            share = simulation.contradicted(rng, law, seeds, points, (1, -1), 400)
            assert within_five_percent(share, 400)


@pytest.mark.parametrize(
    ("draw", "entry", "wrong"),
    [
        (lambda r: r.random((30, 10, 20)) < 0.93, {"bound": "a <= 0.95"}, "contradicted"),
        (lambda r: r.chisquare(1, (30, 24, 20)), {"bound": "0.9 <= a"}, "contradicted"),
        (lambda r: r.random((30, 1, 20)) < 0.05, {"bound": "a <= 0.01"}, "supported"),
        (lambda r: 5 + r.chisquare(1, (30, 24, 10)), {"bound": "6 <= a"}, "contradicted"),
        (lambda r: r.random((30, 5, 20)) < 0.05, {"match": "a", "to": "0.05"}, "contradicted"),
        (
            lambda r: r.normal(size=(30, 12, 100)),
            {"bound": "a <= -0.001", "best": "x"},
            "supported",
        ),
    ],
)
def test_whole_studies_are_seldom_wrong(draw, entry, wrong):
    found = verdicts(cube_of(draw(np.random.default_rng(0))), entry)
    assert len(found) == 30 and sum(verdict.verdict == wrong for verdict in found) <= 2


def test_ordinary_outputs_are_decided_about_as_soon_as_by_students_t():
    rng = np.random.default_rng(0)
    support, by_t, contradiction, by_corrected_t = simulation.gaps(rng, 30, 10, 200)
    assert support < 1.3 * by_t and contradiction < 1.3 * by_corrected_t


@pytest.mark.parametrize(
    "bound", ["a <= 0.01", "100 * a <= 1", "0.99 <= 1 - a", "a - 0.01 <= 0", "(a > 0) <= 0.01"]
)
def test_an_event_never_seen_takes_three_over_its_chance_to_rule_out(bound):
    (few,), (enough,) = (
        verdicts(cube_of(np.zeros((1, 2, n))), {"bound": bound}) for n in (20, 300)
    )
    assert few.verdict == "inconclusive" and "about 300 replicates would decide" in few.finding
    assert enough.verdict == "supported"
    assert outcomes(cube_of(np.zeros((1, 2, 290))), {"bound": bound}) == {"inconclusive"}


def test_zeros_are_no_proof_where_other_points_show_what_may_happen():
    values = np.zeros((1, 2, 20))
    values[0, 1, :2] = 0.7
    assert outcomes(cube_of(values), {"bound": "a <= 0.01 + x"}) == {"inconclusive"}
    (constant,) = verdicts(cube_of(values * 0 + 0.005), {"bound": "a <= 0.01"})
    assert constant.verdict == "supported" and "taken to have no noise" in constant.notes[0]


def test_the_replicates_that_a_verdict_asks_for_decide_it():
    few = np.random.default_rng(0).uniform(0, 2, size=(1, 3, 20))
    for entry, outcome in [
        ({"bound": "a <= 1.2"}, "supported"),
        ({"bound": "a >= 1.15"}, "contradicted"),
    ]:
        (verdict,) = verdicts(cube_of(few), entry)
        copies = int(np.ceil(verdict.numbers["replicates_needed"] / 20))
        assert outcomes(cube_of(np.tile(few, copies + 1)), entry) == {outcome}
        assert outcomes(cube_of(np.tile(few, max(1, copies // 3))), entry) == {"inconclusive"}


@pytest.mark.parametrize("status", [1, 2], ids=["nan", "failed"])
@pytest.mark.parametrize(
    ("entry", "outcome"),
    [
        ({"bound": "risk <= limit"}, "inconclusive"),
        ({"bound": "risk <= limit", "where": "seed != 3"}, "supported"),
        ({"bound": "limit <= risk"}, "contradicted"),  # at the other points
        ({"bound": "risk >= 1", "where": "n == 200"}, "inconclusive"),
        ({"bound": "risk >= 1e-4"}, "supported"),  # even if the lost risk were zero
        ({"bound": "(risk < 1) >= 0.5"}, "supported"),
        ({"bound": "(risk < 1) <= 0.5", "where": "n == 200"}, "contradicted"),
        ({"match": "risk", "to": "limit / 10", "tolerance": 0.5}, "inconclusive"),
        (RATE, "inconclusive"),
        (RATE | {"where": "n != 200"}, "supported"),
    ],
)
def test_lost_cells_leave_only_the_verdicts_that_they_cannot_change(entry, outcome, status):
    ds = spoil(power_law(), status, n=200, alpha=2, C=2, seed=3)
    (verdict,) = verdicts(ds, entry | {"select": {"alpha": 2, "C": 2}})
    assert verdict.verdict == outcome
    assert ("1 cell that failed or gave NaN" in verdict.finding) == (outcome == "inconclusive")


def test_an_output_that_no_solver_made_is_not_called_inaccurate():
    ds = make_cube(
        {"estimator": ["fixed", "mine.py:fit"], "seed": list(range(10))},
        lambda estimator, noise, **_: {
            "risk": noise(0.1),
            "solver_error": (0 * noise(0)).where(estimator == "fixed"),
        },
    )
    assert not any(verdict.notes for verdict in verdicts(ds, {"bound": "risk <= 2"}))
