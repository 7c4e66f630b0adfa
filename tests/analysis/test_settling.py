"""The rounds of `settle` and `precision`, on cubes that hold every cell they could ask for."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import orchestrator
from benchmarks import claims as simulation
from benchmarks.claims import settled
from orchestrator.analysis.scope import Scope
from orchestrator.analysis.settling import next_round
from orchestrator.spec.reports import ReportSpec
from orchestrator.spec.rounds import Rounds
from tests.analysis.cubes import RATE, make_cube, power_law
from tests.analysis.test_claims import LOWER, PEAK, bump
from tests.analysis.test_error_rates import within_five_percent
from tests.analysis.test_verdicts import outcomes, verdicts


def bare(ds):
    return ds[[name for name in ds if name != "status" and not name.startswith("cell_")]]


def counts(ds):
    return (ds["status"] == 1).sum("seed")


def margins(*gaps, sigma=0.2):
    ds = make_cube(
        {"x": list(range(len(gaps))), "seed": list(range(1000))},
        lambda x, noise, **_: {"y": noise(sigma) - x.copy(data=list(gaps))},
    )
    return bare(ds)


def test_only_the_undecided_points_get_replicates_and_each_keeps_its_own_interval():
    claim = {"bound": "y <= 1"}
    ds = settled(margins(0.5, 0.05, 0.5), {"expect": [claim], "settle": 1000}, 20)
    few, many, _ = counts(ds).values
    assert few == 20 and many in (80, 160, 320) and outcomes(ds, claim) == {"supported"}
    spec = {"figures": [{"name": "f", "x": "x", "y": "y"}]}
    report = orchestrator.report(ds, spec=spec)
    values, data = ds["y"].where(ds["status"] == 1), report.figures["f"].data
    assert data["value"].values == pytest.approx(values.mean("seed").values)
    se = values.std("seed", ddof=1) / np.sqrt(counts(ds))
    assert data["se"].values == pytest.approx(se.values) and not report.figures["f"].notes
    assert ((data["high"] - data["low"]) / data["se"]).between(2 * 2.5, 2 * 3.3).all()
    assert report.tables["means"].data["y_replicates"].tolist() == [20, many, 20]


@pytest.mark.parametrize(
    ("cube", "claim"),
    [
        (lambda: power_law(seeds=400, sigma=0.3), RATE | {"tolerance": 0.03}),
        (lambda: bump(seeds=400, sigma=0.3), PEAK | {"peak": "y ** 0.1 * (n / d) ** 0.1"}),
        (
            lambda: power_law(seeds=400),
            LOWER | {"of": {"alpha": 3}, "than": {"alpha": 2}, "factor": 0.85, "best": ["C", "d"]},
        ),
    ],
)
def test_each_kind_of_claim_settles(cube, claim):
    whole = bare(cube())
    assert "inconclusive" in outcomes(whole.isel(seed=slice(4)), claim)
    ds = settled(whole, {"expect": [claim], "settle": 400}, 4)
    assert outcomes(ds, claim) == {"supported"} and counts(ds).min() < 400


@pytest.mark.parametrize(
    ("cube", "reason"),
    [
        (
            lambda: margins(0.0, sigma=0.2).pipe(
                lambda ds: ds.assign(y=1 + (-1) ** ds["seed"] * 0.1 + 0 * ds["y"])
            ),
            "on_the_edge",
        ),
        (
            lambda: margins(0.05).assign(numerical_error=lambda ds: 0 * ds["y"] + 0.3),
            "unresolved_numbers",
        ),
        (lambda: margins(0.05).where(lambda ds: ds["seed"] != 3), "lost_cells"),
        (lambda: bare(margins(0, sigma=3)).assign(y=lambda ds: ds["y"] / 1e4), "heavy_tail"),
    ],
)
def test_it_gives_up_early_with_the_reason(cube, reason):
    claim = {"bound": "y <= 1"}
    ds = settled(cube(), {"expect": [claim], "settle": 1000}, 20)
    assert verdicts(ds, claim)[0].numbers["reason"] == reason and counts(ds).max() <= 320


def test_precision_stops_at_the_width_whatever_the_verdict():
    whole, claim = bare(power_law(seeds=400)), RATE | {"precision": 0.02}
    ds = settled(whole, {"expect": [claim]}, 1)
    widths = [(v.numbers["high"] - v.numbers["low"]) / 2 for v in verdicts(ds, claim)]
    assert 0.012 < max(widths) <= 0.02
    assert counts(settled(whole, {"expect": [claim | {"exponent": 3}]}, 1)).equals(counts(ds))
    for changes, most in [({"max_replicates": 12}, 12), ({"rate": "risk - 1"}, 1)]:
        assert counts(settled(whole, {"expect": [claim | changes]}, 1)).max() == most


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Normal", "Least squares, n = d + 2", simulation.INFINITE])
def test_every_kind_of_claim_keeps_its_error_rate(name):
    whole = simulation.draw(np.random.default_rng(0), simulation.LAWS[name], 40, 120)
    infinite = name == simulation.INFINITE
    shares = [
        simulation.errors(whole, c[:1], 30, infinite, 120) for c in simulation.CLAIMS.values()
    ]
    assert within_five_percent(np.mean(shares, 0).max() - 0.07 * infinite, 80)


def test_a_study_of_one_point_and_a_claim_on_part_of_an_array_settle():
    claim = {"bound": "y <= 1"}
    alone = settled(margins(0.05).isel(x=0), {"expect": [claim], "settle": 1000}, 20)
    assert outcomes(alone, claim) == {"supported"} and counts(alone) > 20

    ds = margins(0.05, 0.5).rename(x="mode").isel(seed=slice(20))
    ds["status"] = xr.ones_like(ds["seed"])
    spec = ReportSpec.model_validate({"expect": [claim | {"select": {"mode": 0}}], "settle": 1000})
    rounds = Rounds("seed", 19, 19).settling(20, 1000)
    assert next_round(replace(Scope.of(ds, "seed"), rounds=rounds), spec, rounds).next == 39


def test_a_pooled_histogram_gives_each_point_the_same_weight():
    ds = settled(margins(0.5, 0.05), {"expect": [{"bound": "y <= 1"}], "settle": 1000}, 20)
    spec = {"figures": [{"name": "h", "kind": "histogram", "x": "y + x"}]}
    assert (
        counts(ds).sum() > 40 == orchestrator.report(ds, spec=spec).figures["h"].data["value"].sum()
    )
