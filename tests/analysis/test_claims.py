"""Orders, peaks, rivals, and what keeps a verdict from being decided."""

import re

import numpy as np
import pytest

import orchestrator
from benchmarks import claims as simulation
from tests.analysis.cubes import RATE, SIZES, make_cube, power_law, spoil
from tests.analysis.test_verdicts import outcomes, verdicts


def methods(**spec):
    """At its best C, `new` has 0.7 of the risk of `old` and 1.4 times that of `oracle`."""

    def outputs(method, n, C, noise, **_):
        level = 0.7 * (method == "new") + (method == "old") + 0.5 * (method == "oracle")
        best = 1 + 2 * (method == "new")
        shared = noise(0.4).isel(method=0, C=0, drop=True)
        return {"risk": level * (1 + (C - best) ** 2) / n * shared * noise(0.03)}

    grid = {"method": ["new", "old", "oracle"], "n": SIZES[:3], "C": [1, 2, 3]}
    return make_cube(grid | {"seed": list(range(30))}, outputs, **spec)


LOWER = {"lower": "risk", "of": {"method": "new"}, "than": {"method": "old"}, "best": "C"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ["supported"]),
        ({"factor": 0.8}, ["supported"]),
        ({"factor": 0.7}, ["inconclusive"]),
        ({"factor": 0.6}, ["contradicted"]),
        ({"best": None}, ["contradicted"]),
        ({"best": None, "select": {"C": 3}}, ["supported"]),
        ({"along": "n"}, ["supported"]),
        ({"than": {}}, ["supported", "contradicted"]),
        ({"of": {}}, ["supported", "supported"]),
        ({"of": {"method": ["new", "oracle"]}}, ["supported", "supported"]),
        ({"of": {"method": "new", "C": 1}}, ["contradicted"]),
        ({"of": {"C": 1}, "than": {}}, ["contradicted", "supported", "supported"]),
        ({"of": {"n": 400}, "than": {}}, ["supported"] * 3),
        ({"lower": "0 * risk + 0.5"}, ["contradicted"]),
        ({"of": {"n": 7}, "than": {}}, ["not_applicable"]),
    ],
)
def test_an_order_gets_its_verdicts(changes, expected):
    assert [v.verdict for v in verdicts(methods(), LOWER | changes)] == expected


def test_an_order_is_paired_and_each_side_is_tuned_for_itself():
    ds = methods()
    report = orchestrator.report(ds, spec={"expect": [LOWER | {"factor": 0.9}]})
    table, means = report.tables["order_of_risk"].data, ds["risk"].mean("seed").min("C")
    assert table["ratio"].values == pytest.approx((means[0] / means[1]).values)
    assert table["than"].values == pytest.approx(means[1].values)
    assert set(table["best_C"]) == {3} and set(table["than_best_C"]) == {1}
    assert len(report.figures) == 1 and not report.to_dict()["omissions"]


def test_an_order_may_face_cells_that_exist_at_other_labels_only():
    ds = methods(where='method != "old" or C == 1')
    entry = {"lower": "risk", "of": {"method": "old", "C": 1}, "than": {"method": "oracle", "C": 3}}
    assert outcomes(ds, entry) == {"supported"}
    assert (
        "same other labels"
        in verdicts(ds, LOWER | {"where": "(C == 1) == (method == 'old')", "best": None})[0].finding
    )


def bump(seeds=20, sigma=0.1):
    def outputs(n, d, noise, **_):
        return {"y": noise(sigma) / (0.2 + np.log(n / d) ** 2)}

    return make_cube({"n": SIZES, "d": [400, 1600], "seed": list(range(seeds))}, outputs)


PEAK = {"peak": "y", "along": "n", "between": ["0.8 * d", "1.25 * d"]}


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (PEAK, ["supported"] * 2),
        (PEAK | {"along": "n / d", "between": [1, 1]}, ["supported"] * 2),
        (PEAK | {"between": [100, 800]}, ["supported", "contradicted"]),
        (PEAK | {"between": [101, 102]}, ["not_applicable"] * 2),
        (PEAK | {"between": [0, 1e9]}, ["not_applicable"] * 2),
        (PEAK | {"where": "n != d", "between": [0, "d"]}, ["inconclusive"] * 2),
        ({"trough": "-y", "along": "n", "between": ["d", "d"]}, ["supported"] * 2),
        ({"trough": "y", "along": "n", "between": [3200, 3200]}, ["supported", "contradicted"]),
        (PEAK | {"best": "d", "between": [800, 800]}, ["supported"]),
    ],
)
def test_an_extremum_gets_its_verdicts(entry, expected):
    assert [v.verdict for v in verdicts(bump(), entry)] == expected


def test_a_peak_has_a_table_and_a_figure_and_waits_for_its_cells():
    report = orchestrator.report(bump(), spec={"expect": [PEAK]})
    assert [v.numbers["label"] for v in report.verdicts] == [400, 1600]
    assert report.tables["peak_of_y"].data["in_range"].sum() == 2
    assert len(report.figures) == 1 and not report.to_dict()["omissions"]
    for status, reason in [(0, "pending_cells"), (2, "lost_cells")]:
        waiting, done = verdicts(spoil(bump(), status, n=100, d=400), PEAK)
        assert (waiting.numbers["reason"], done.verdict) == (reason, "supported")


def test_a_peak_of_infinite_mean_is_found_and_is_no_trough():
    variance = simulation.least_squares
    rng, n = np.random.default_rng(0), np.array([11, 20, 30])
    ds = make_cube({"n": n.tolist(), "seed": list(range(60))}, lambda noise, **_: {"y": noise(0)})
    ds["y"].values = variance(rng, (3, 60), n[:, None])
    assert outcomes(ds, {"peak": "y", "along": "n", "between": [9, 12]}) == {"supported"}
    assert outcomes(ds, {"trough": "y", "along": "n", "between": [9, 12]}) == {"contradicted"}


@pytest.mark.parametrize(
    ("exponent", "rival", "outcome"),
    [
        (-0.78, -0.7, "supported"),
        (-0.72, -0.82, "contradicted"),
        (-0.72, -0.88, "inconclusive"),
        (-0.72, -0.72, "supported"),
        (-0.78, "log(-1)", "not_applicable"),
    ],
)
def test_a_rate_must_be_nearer_to_its_exponent_than_to_its_rival(exponent, rival, outcome):
    entry = RATE | {"exponent": exponent, "rival": rival, "select": {"alpha": 2}}
    assert outcomes(power_law(sigma=0.05), entry) == {outcome}


def test_a_rate_that_the_tolerance_alone_supports_says_so():
    ds, entry = power_law(sigma=0.05), RATE | {"select": {"alpha": 2}}
    (rescued,), (plain,) = verdicts(ds, entry | {"exponent": -0.75}), verdicts(ds, entry)
    assert rescued.verdict == "supported" and "the interval excludes -0.75" in rescued.finding
    assert "within 0.1" in rescued.finding and "excludes" not in plain.finding


def heavy():
    return simulation.draw(np.random.default_rng(1), simulation.LAWS[simulation.INFINITE], 1, 200)


@pytest.mark.parametrize("kind", simulation.CLAIMS)
def test_a_heavy_tail_is_named_with_a_claim_that_can_be_decided(kind):
    claim = simulation.CLAIMS[kind][0][0]
    (verdict,) = verdicts(heavy(), claim)
    assert verdict.numbers["reason"] == "heavy_tail" and "n = 800" in str(verdict)
    key, formula = re.search(r"with `(\w+): ([^`]+)`", verdict.finding).groups()
    robust = (claim if key in claim else {"select": {"n": 800}}) | {key: formula}
    assert outcomes(heavy(), robust) <= {"supported", "contradicted"}


def test_a_tail_that_both_sides_share_does_not_count():
    ds = heavy()
    ds["limit"] = ds["y"] * np.random.default_rng(0).uniform(1.5, 2, ds["y"].shape)
    assert outcomes(ds, {"bound": "y <= limit"}) == {"supported"}
    assert outcomes(ds, {"bound": "y <= 1e9"}) == {"inconclusive"}


def test_a_comparisons_finding_agrees_with_its_interval_and_knows_a_heavy_tail():
    ds = simulation.draw(np.random.default_rng(0), lambda r, s: r.lognormal(-0.5, 1, s), 60, 30)
    ds["every"] = ds["every"] * (ds["n"] / 100) ** -0.3
    spec = {"compare": [{"name": "c", "output": "every", "across": "n"}], "figures": []}
    table = orchestrator.report(ds, spec=spec).tables["c"]
    found, data = table.rounded()["finding"].values, table.data
    assert ((found == "lower") == (data["ratio_high"] < 1)).all() and "lower" in found
    assert "heavy tail" in found and any("Compare `log(every)`" in note for note in table.notes)
    tails = orchestrator.summarize(heavy()["y"])["heavy_tail"]
    assert tails.values.tolist() == [[False, False, False, True]]


def inexact(error, name="numerical_error"):
    ds = power_law(sigma=0.01).sel(alpha=2, C=2)
    ds["risk_theory"] = ds["limit"] / 10
    ds[name] = 0 * ds["risk"] + error * (ds["n"] == 3200)
    return ds


CLOSE = [
    {"bound": "risk <= 1.2 * n ** -0.8"},
    {"bound": "risk >= 1.2 * n ** -0.8", "where": "n == 3200"},
    {"bound": "(risk <= 1.2 * n ** -0.8) >= 0.5"},
    {"match": "risk", "to": "n ** -0.8"},
    {"lower": "risk", "of": {"n": 3200}, "than": {"n": 1600}, "factor": 0.7},
    {"trough": "risk * n ** 0.7", "along": "n", "between": [3200, 3200]},
    {"rate": "risk", "along": "n", "exponent": -0.8, "tolerance": 0.04},
]


@pytest.mark.parametrize("entry", CLOSE)
def test_no_verdict_outruns_the_numerical_error(entry):
    assert outcomes(inexact(0.005), entry) <= {"supported", "contradicted"}
    assert outcomes(inexact(0.3, "theory_error"), entry) <= {"supported", "contradicted"}
    for ds in (inexact(0.3), inexact(0.3, "solver_error"), inexact(1).pipe(unknown)):
        (verdict,) = verdicts(ds, entry)
        assert verdict.numbers["reason"] == "unresolved_numbers"
        assert re.search("numbers are not resolved.*n = 3200", verdict.finding)
    assert verdict.numbers["lost_cells"] == 30


def unknown(ds):
    return ds.assign(numerical_error=ds["numerical_error"].where(ds["n"] < 3200, np.inf))


def test_a_prediction_has_an_error_of_its_own_and_a_wide_margin_outlasts_both():
    entry = {"match": "risk", "to": "risk_theory"}
    assert outcomes(inexact(0.3, "theory_error"), entry) == {"inconclusive"}
    assert outcomes(inexact(0.3, "theory_error"), entry | {"tolerance": 0.6}) == {"supported"}
    assert outcomes(inexact(0.3), {"bound": "risk <= limit"}) == {"supported"}
    assert outcomes(inexact(0.3), {"bound": "numerical_error <= 0.31"}) == {"supported"}


def test_comparisons_and_figures_carry_the_numerical_error():
    spec = {
        "compare": [{"name": "c", "output": "risk * n ** 0.7", "across": "n", "baseline": 1600}],
        "figures": [{"name": "f", "x": "n", "y": "risk"}],
    }
    exact, rough = (orchestrator.report(inexact(e), spec=spec) for e in (0, 0.3))
    assert exact.tables["c"].rounded()["finding"].iloc[-1] == "lower"
    assert rough.tables["c"].rounded()["finding"].iloc[-1] == "unresolved"
    last = rough.figures["f"].data.iloc[-1]
    assert last["low"] < 0.7 * last["value"] and last["high"] > 1.3 * last["value"]
    assert rough.figures["f"].notes and not exact.figures["f"].notes


def test_values_without_noise_decide_an_order_or_a_peak_unless_they_tie():
    ds = bump(seeds=1, sigma=0).sel(seed=0, d=400)
    order = {"lower": "y", "of": {"n": 100}, "than": {"n": 400}}
    assert outcomes(ds, PEAK, over=None) == outcomes(ds, order, over=None) == {"supported"}
    (tie,) = verdicts(ds, PEAK | {"where": "n != d", "between": [0, 400]}, over=None)
    assert tie.numbers["reason"] == "on_the_edge"
    assert "seed: {count: 20}" in verdicts(ds, PEAK)[0].finding


def test_an_order_may_be_along_the_axis_that_it_compares():
    along, alone = (verdicts(methods(), LOWER | keys) for keys in ({"along": "method"}, {}))
    assert along == alone and along[0].verdict == "supported"
