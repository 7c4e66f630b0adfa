"""A number has one interval, wherever a report shows it."""

import numpy as np
import pytest
from matplotlib.text import Text

import orchestrator
from orchestrator.reporting.assembly import build_report
from tests.analysis.cubes import SIZES, make_cube

TUNED = {"best": "C"}
EVERYWHERE = {
    "expect": [{"rate": "risk", "along": "n", "exponent": -1} | TUNED],
    "figures": [
        {"name": "legend", "x": "n", "y": "risk", "log": "xy", "slopes": True} | TUNED,
        {"name": "slope", "x": "study", "y": "risk", "show": "slope", "along": "n"} | TUNED,
        {"name": "local", "x": "n", "y": "risk", "show": "local_slope"} | TUNED,
        {"name": "means", "x": "n", "y": "risk", "pointwise": True} | TUNED,
    ],
    "tables": [
        {"name": "slope", "output": "risk", "along": "n", "error": "interval"} | TUNED,
        {"name": "means", "output": "risk", "rows": "n", "error": "interval"} | TUNED,
    ],
}


def skewed_at_first(sigma, seeds, studies=3, error=0.0, spec=EVERYWHERE):
    """The risk falls like 1/n, and has a long tail at the first size alone."""
    grid = {"n": SIZES, "C": [1, 2], "study": list(range(studies)), "seed": list(range(seeds))}

    def outputs(n, C, noise, **_):
        risk = noise(sigma).where(n == SIZES[0], noise(0.2)) * (5 - 2 * C) / n
        return {"risk": risk, "numerical_error": error * C}

    return make_cube(grid, outputs, **spec)


def ends(data, stem=""):
    return data[[f"{stem}low", f"{stem}high"]].to_numpy()


@pytest.mark.parametrize(("sigma", "error"), [(0.2, 0.01), (0.7, 0), (3, 0)])
def test_legends_figures_and_tables_give_the_interval_of_the_verdict(sigma, error):
    ds = skewed_at_first(sigma, 30, error=error)
    report = build_report(ds)
    judged = np.array([[v.numbers["low"], v.numbers["high"]] for v in report.verdicts])
    plain = orchestrator.fit_rate(ds["risk"], best="C")
    assert np.any(np.diff(judged)[:, 0] > 1.2 * (plain["high"] - plain["low"]).values)

    legend = report.figures["legend"]
    assert ends(legend.data.query("y == 'risk' and n == 100"), "slope_") == pytest.approx(judged)
    assert ends(report.figures["slope"].data.query("y == 'risk'")) == pytest.approx(judged)
    assert ends(report.tables["slope"].data, "risk ") == pytest.approx(judged)

    assert (r"\infty" in report.tables["slope"].latex()) == np.isinf(judged).any()

    texts = " ".join(text.get_text() for text in legend.draw().findobj(Text))
    for slope, (low, high) in zip(plain["slope"].values, judged, strict=True):
        near, far = sorted([slope - low, high - slope])
        margin = f"± {far:.2f}" if far < 1.5 * near else f"[{low:.2f}, {high:.2f}]"
        assert f"{slope:.2f} {margin}".replace("-", "−").replace("inf", "∞") in texts


def test_a_table_of_means_allows_for_numerical_error_as_the_bands_do():
    report = build_report(ds := skewed_at_first(0.2, 30, studies=1, error=0.05))
    plain = orchestrator.summarize(ds["risk"].isel(study=0), best="C")
    expected = np.c_[plain["low"] - 0.1 * plain["mean"], plain["high"] + 0.1 * plain["mean"]]
    assert ends(report.tables["means"].data, "risk ") == pytest.approx(expected)
    assert ends(report.figures["means"].data.query("y == 'risk'")) == pytest.approx(expected)


def test_a_heavy_tail_leaves_the_local_slopes_of_other_sizes_bounded():
    local = build_report(skewed_at_first(3, 100)).figures["local"].data.query("y == 'risk'")
    first = local["n"] == local["n"].min()
    assert np.isneginf(local["low"][first]).all() and np.isfinite(ends(local[~first])).all()


@pytest.mark.parametrize("sigma", [1, 2])
def test_a_tabled_slope_covers_the_exponent_under_a_tail_at_one_end(sigma):
    ds = skewed_at_first(sigma, 30, studies=400, spec={"tables": EVERYWHERE["tables"][:1]})
    low, high = ends(build_report(ds).tables["slope"].data, "risk ").T
    assert np.mean((low < -1) & (high > -1)) >= 0.93
