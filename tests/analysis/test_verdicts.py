import numpy as np
import pytest

import orchestrator
from orchestrator.analysis.expectations import judge
from orchestrator.analysis.scope import Scope
from orchestrator.spec.reports import ReportSpec
from tests.analysis.cubes import RATE, SIZES, make_cube, power_law, spoil


def verdicts(ds, entry, over="seed"):
    spec = ReportSpec.model_validate({"expect": [entry], "over": over})
    return judge(Scope.of(ds, spec.over), spec.expect[0]).verdicts


def outcomes(ds, entry, **options):
    return {verdict.verdict for verdict in verdicts(ds, entry, **options)}


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({}, "supported"),
        ({"exponent": -0.5}, "contradicted"),
        ({"exponent": -1.2}, "contradicted"),
        ({"exponent": -0.5, "side": "at_most"}, "supported"),
        ({"exponent": -1.2, "side": "at_most"}, "contradicted"),
        ({"exponent": -0.5, "side": "at_least"}, "contradicted"),
        ({"tolerance": 0.001}, "inconclusive"),
        ({"exponent": "log(-alpha)"}, "not_applicable"),
        ({"exponent": "-1 / n"}, "not_applicable"),
        ({"rate": "risk - 1"}, "not_applicable"),
        ({"where": "n == 100"}, "inconclusive"),
        ({"select": {"alpha": 9}}, "not_applicable"),
    ],
)
def test_a_rate_gets_its_verdict(changes, outcome):
    assert outcomes(power_law(), RATE | changes) == {outcome}


def test_three_noisy_seeds_are_inconclusive():
    assert outcomes(power_law(seeds=3, sigma=0.5), RATE) == {"inconclusive"}


def test_values_are_exact_only_if_the_study_says_so():
    ds = make_cube({"n": SIZES}, lambda n, **_: {"error": 1 / n})
    rate = {"rate": "error", "along": "n", "exponent": -1, "tolerance": 0}
    assert "over: null" in verdicts(ds, rate)[0].finding
    assert outcomes(ds, rate) == {"inconclusive"}
    assert outcomes(ds, rate, over=None) == {"supported"}
    assert outcomes(power_law().sel(seed=0), RATE) == {"inconclusive"}


def test_a_computed_label_is_shortened_in_words_and_whole_in_the_numbers():
    ds = power_law().assign_coords(C=[0.01, 0.0316227766017, 0.1, 0.316227766017])
    del ds.attrs["spec"]
    verdict, _ = verdicts(ds, RATE)
    assert verdict.finding.startswith("At C = 0.03162 the slope")
    assert verdict.numbers["best_C"] == 0.0316227766017


def test_a_misspelt_output_is_named():
    (verdict,) = verdicts(power_law(), RATE | {"rate": "rsik"})
    assert "Did you mean risk?" in verdict.finding


def test_missing_and_inaccurate_cells_are_marked_where_they_are_used():
    ds = power_law()
    ds["solver_error"] = 0 * ds["risk"] + 9e-5
    ds["solver_error"].loc[{"alpha": 2, "C": 2, "n": 100, "seed": [0, 1]}] = [2e-4, 3e-4]
    spoil(ds, 2, alpha=2, C=2, n=200, seed=[3, 4, 5])
    spoil(ds, 0, alpha=2, C=4, n=200, seed=3)
    marked, clean = verdicts(ds, RATE)
    assert marked.numbers["replicates"] == 27 and not clean.notes
    for words in ("Of its 180 cells, 3 failed", "In 2 of its 180 cells the solver", "1 pending"):
        assert words in str(marked)
    assert "solver" not in str(verdicts(ds.assign_coords(tol=1e-3), RATE)[0])


def test_only_the_latest_specs_done_cells_count():
    ds = power_law(where="n < 3000")
    ds.attrs["spec"]["grid"] |= {"seed": {"from": 0, "to": 19, "step": 1}, "alpha": [2]}
    expected = verdicts(ds.sel(n=SIZES[:-1], seed=range(19), alpha=[2]), RATE)[0].numbers["slope"]
    ds["status"].loc[{"seed": 19}] = 0
    ds["risk"].loc[{"n": 3200}] = ds["risk"].loc[{"seed": range(19, 30)}] = 1e6
    (verdict,) = verdicts(ds.isel(n=[5, 0, 3, 1, 2, 4]).chunk(), RATE)
    assert verdict.numbers["slope"] == pytest.approx(expected)


def test_a_bent_curve_says_so():
    verdict, _ = verdicts(power_law(sigma=0.05), RATE | {"rate": "risk + 0.005"})
    slopes = [window["slope"] for window in verdict.numbers["local"]]
    assert "bends" in str(verdict) and slopes == sorted(slopes) and len(slopes) == 5


@pytest.mark.parametrize(
    ("bound", "outcome"),
    [
        ("risk <= limit", "supported"),
        ("limit > risk", "supported"),
        ("risk <= risk * 3 / 3", "supported"),
        ("risk <= limit / 0", "supported"),
        ("limit <= risk", "contradicted"),
        ("risk <= limit * (n != 800)", "contradicted"),
        ("risk <= limit * log(-1)", "not_applicable"),
        ("risk <= limit / 10", "inconclusive"),
    ],
)
def test_a_bound_gets_its_verdict(bound, outcome):
    assert outcomes(power_law(), {"bound": bound}) == {outcome}


def test_a_tight_bound_is_not_refuted_by_the_luck_of_many_points():
    grid = {"x": list(range(400)), "seed": list(range(20))}
    ds = make_cube(grid, lambda noise, **_: {"y": noise(0.1)})
    assert outcomes(ds, {"bound": "y <= 1"}) == {"inconclusive"}


def test_a_bound_is_judged_for_each_text_label_and_waits_for_pending_points():
    def outputs(kernel, noise, **_):
        return {"y": noise(0.1), "limit": (2 + 0 * noise(0)).where(kernel == "polynomial")}

    grid = {"kernel": ["polynomial", "gaussian"], "n": SIZES, "seed": list(range(9))}
    ds = make_cube(grid, outputs)
    found = [(v.at["kernel"], v.verdict) for v in verdicts(ds, {"bound": "y <= limit"})]
    assert found == [("polynomial", "supported"), ("gaussian", "not_applicable")]
    assert len(verdicts(ds, {"bound": "y <= limit", "best": "n", "along": "kernel"})) == 1
    assert verdicts(spoil(ds, 0, n=400), {"bound": "y <= limit"})[0].verdict == "inconclusive"


def test_a_tuned_bound_reads_both_sides_at_the_same_label():
    entry = {"bound": "risk <= 2 * n ** -0.8 * (C == 2)"}
    assert outcomes(power_law(), entry) == {"contradicted"}
    assert outcomes(power_law(), entry | {"best": "C"}) == {"supported"}


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({}, "supported"),
        ({"match": "-risk", "to": "-limit / 10"}, "supported"),
        ({"to": "limit / 8"}, "contradicted"),
        ({"to": "limit / 12"}, "contradicted"),
        ({"to": "limit / 12", "tolerance": 0.3}, "supported"),
        ({"to": "limit / 10 * (1 + (n == 800))"}, "contradicted"),
        ({"to": "-limit / 10"}, "contradicted"),
        ({"to": "limit / 11"}, "inconclusive"),
        ({"tolerance": 0}, "inconclusive"),
        ({"to": "risk", "tolerance": 0}, "supported"),
        ({"to": "log(-1)"}, "not_applicable"),
        ({"to": "n ** (-2 * alpha / (2 * alpha + 1))", "best": "C"}, "supported"),
    ],
)
def test_a_match_gets_its_verdict(changes, outcome):
    entry = {"match": "risk", "to": "limit / 10"} | changes
    assert outcomes(power_law(sigma=0.05), entry) == {outcome}


def ridge(**axes):
    """The lowest risk over lam falls as n^-0.8, and is at scale = 2."""
    grid = {"n": [100, 1000, 10000, 100000], "lam": np.geomspace(1e-4, 1, 41).tolist()}

    def outputs(n, lam, noise, scale=2, **_):
        return {"risk": (lam**2 + lam**-0.5 / n) * (1 + (scale - 2) ** 2) * noise(0.05)}

    return make_cube(grid | axes | {"seed": list(range(20))}, outputs)


TUNED = {"rate": "risk", "along": "n", "exponent": -0.8, "best": "lam", "tolerance": 0.05}


def test_a_rate_may_be_tuned_at_each_size_and_one_that_is_not_says_so():
    ds = ridge()
    (once,), (each,) = verdicts(ds, TUNED), verdicts(ds, TUNED | {"pointwise": True})
    assert once.verdict == "contradicted" and "`pointwise: true`" in once.notes[0]
    means = ds["risk"].mean("seed")
    slope = np.polyfit(np.log(ds["n"]), np.log(means.min("lam")), 1)[0]
    assert each.verdict == "supported" and each.numbers["slope"] == pytest.approx(slope)
    assert each.numbers["best_lam"] == means.idxmin("lam").values.tolist()
    assert "pointwise" not in str(verdicts(ds, TUNED | {"exponent": -2})[0])

    bound = {"bound": "risk <= 2 * n ** -0.8", "best": "lam"}
    assert outcomes(ds, bound) == {"supported"}
    assert "remove `along`" in verdicts(ds, bound | {"along": "n"})[0].notes[0]


@pytest.mark.parametrize(("scales", "at_edge"), [([1, 2, 3], False), ([2, 3], True)])
def test_several_axes_are_tuned_together(scales, at_edge):
    ds = ridge(scale=scales, kind=["a", "b"], d=1).isel(lam=slice(14, None, 2))
    both = TUNED | {"best": ["lam", "scale", "d"], "pointwise": True}
    expected = orchestrator.fit_rate(ds["risk"].sel(scale=2), best="lam", pointwise=True)
    fit = orchestrator.fit_rate(ds["risk"], best=["scale", "lam"], pointwise=True)
    assert fit["slope"].values == pytest.approx(expected["slope"].values)
    assert (fit["best_lam"] == expected["best_lam"]).all() and (fit["best_scale"] == 2).all()
    for verdict, slope in zip(verdicts(ds, both), expected["slope"].values, strict=True):
        assert verdict.numbers["slope"] == pytest.approx(slope)
        assert ("edge of its grid" in str(verdict)) == at_edge
    entries = {
        "expect": [both, {"bound": "risk <= 3 * n ** -0.8", "best": ["lam", "scale"]}],
        "compare": [{"output": "risk", "across": "kind", "best": ["lam", "scale"]}],
    }
    report = orchestrator.report(ds, spec=entries)
    assert {verdict.verdict for verdict in report.verdicts} == {"supported"}
    assert len(report.figures) == 3 and not report.to_dict()["omissions"]
    assert set(report.tables["risk_across_kind"].data["best_scale"]) == {2}
