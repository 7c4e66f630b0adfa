import re

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.legend import Legend

import orchestrator
from orchestrator.errors import InputError
from orchestrator.reporting.assembly import build_report
from orchestrator.reporting.figures.drawing.scales import RoundFormatter, RoundLocator
from tests.analysis.cubes import RATE, SIZES, make_cube, power_law, spoil

DECAY = {"name": "it", "x": "n", "y": "risk", "col": "alpha", "best": "C", "log": "xy"}


def figure(ds=None, **changes):
    ds = power_law(expect=[RATE]) if ds is None else ds
    ds.attrs["spec"]["figures"] = [DECAY | changes]
    return build_report(ds).figures["it"]


def legend(holder):
    box = holder.legends[0] if hasattr(holder, "legends") else holder.get_legend()
    return [text.get_text() for text in box.get_texts()]


def test_a_decay_figure_draws_the_best_means_and_takes_its_theory_from_the_expectation():
    risk = power_law()["risk"]
    for ax, alpha, theory in zip(figure().draw().axes, (2, 3), ("−0.80", "−0.86"), strict=True):
        data, line = ax.lines
        means = risk.sel(alpha=alpha, C=2).mean("seed").values
        assert data.get_ydata() == pytest.approx(means)
        assert line.get_ydata() == pytest.approx(means, rel=0.15)
        slope = np.polyfit(np.log(SIZES), np.log(means), 1)[0]
        assert legend(ax)[0].startswith(f"$C$ = 2: slope −{-slope:.2f} ± ")
        assert legend(ax)[1] == f"theory: slope {theory}"
        assert (ax.get_title(), ax.get_xscale()) == (rf"$\alpha$ = {alpha}", "log")


def test_a_scaled_curve_lies_on_its_target_and_its_data_stay_unscaled():
    drawn = figure(power_law(sigma=0), y=["risk", "limit"], scale_to="risk")
    risk, limit = drawn.draw().axes[0].lines
    assert limit.get_ydata() == pytest.approx(risk.get_ydata())
    rows = drawn.data.query("y == 'limit' and alpha == 2")
    assert rows["value"].tolist() == pytest.approx(10 * risk.get_ydata())
    assert rows["scale"].tolist() == pytest.approx([0.1] * 6)


def test_near_draws_the_labels_around_the_best():
    data = figure(near=3).data.query("y == 'risk'")
    assert sorted(set(data["C"])) == [1, 2, 3] and set(data.query("is_best == True")["C"]) == {2}
    assert set(figure(near=3, stride=2).data["C"].dropna()) == {2, 4}
    means = power_law()["risk"].mean("seed")
    for row in data.itertuples():
        assert row.value == pytest.approx(means.sel(n=row.n, C=row.C, alpha=row.alpha).item())


def test_slopes_local_slopes_and_best_labels_can_be_shown():
    ds = power_law(sigma=0, expect=[RATE])
    for changes in (
        {"show": "slope", "x": "C", "along": "n", "best": None},
        {"show": "local_slope"},
    ):
        data = figure(ds, log="x", **changes).data
        assert set(data["y"]) == {"risk", "reference"}
        assert data["value"].tolist() == pytest.approx(list(-2 * data.alpha / (2 * data.alpha + 1)))
    ds["risk"].loc[{"n": 3200, "C": 3}] /= 10
    assert figure(ds, show="best").data["value"].tolist() == [2, 2, 2, 2, 2, 3] * 2
    assert figure(ds, pointwise=True).data["best_C"].dropna().tolist() == [2, 2, 2, 2, 2, 3] * 2


def test_x_may_be_derived_and_out_of_order():
    ds = power_law()
    drawn = figure(ds.assign_coords(gap=1 / ds["n"]), x="gap").data.query("alpha == 2")
    assert drawn["gap"].tolist() == [1 / n for n in reversed(SIZES)]
    assert drawn["value"].is_monotonic_increasing


def test_an_x_that_changes_within_a_point_gets_a_message():
    plot = {"x": "C / n", "y": "risk", "show": "slope", "along": "n"}
    assert "Its x changes with n" in build_report(power_law(figures=[plot])).text()


def test_an_axis_without_a_role_is_never_averaged():
    grid = {name: [1, 2] for name in "abcen"} | {"seed": [0, 1]}
    ds = make_cube(grid, lambda noise, **_: {"y": noise(1)}, figures=[{"x": "n", "y": "y"}])
    figures = build_report(ds).figures
    drawn = np.concatenate([figure.data["value"] for figure in figures.values()])
    assert len(figures) == 2
    assert sorted(drawn) == pytest.approx(sorted(ds["y"].mean("seed").values.ravel()))


def test_gaps_are_marked_in_the_picture_and_its_caption():
    ds = spoil(power_law(), 2, n=200, seed=[0, 1])
    ds["risk"].loc[{"n": 800, "alpha": 2}] = 0
    drawn = figure(ds, best=None, select={"C": 2})
    assert "28 to 30 replicates" in drawn.caption
    assert "Not drawn: 1 point" in drawn.notes[0] and "missing at 2 points" in drawn.notes[1]
    assert legend(drawn.draw()) == ["some replicates missing"]


def test_a_study_without_figures_gets_sensible_ones():
    assert list(build_report(power_law()).figures) == ["risk_against_n", "limit_against_n"]
    (drawn,) = build_report(power_law(expect=[RATE])).figures.values()
    assert set(drawn.data["y"]) == {"risk", "reference"}


def test_a_pdf_embeds_truetype_fonts_even_when_the_user_saves_it(tmp_path):
    figure().draw().savefig(tmp_path / "mine.pdf")
    pdf = (tmp_path / "mine.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf


def test_a_style_overrides_ours_and_leaves_no_trace(tmp_path):
    import matplotlib

    before, style = dict(matplotlib.rcParams), tmp_path / "mine.mplstyle"
    style.write_text("axes.labelsize: 17\n")
    drawn = orchestrator.report(power_law(figures=[DECAY]), style=style).figures["it"].draw()
    assert drawn.axes[0].xaxis.label.get_size() == 17 and dict(matplotlib.rcParams) == before
    style.write_text("lines.linewidth: thick\n")
    for path in (style, tmp_path / "absent"):
        with pytest.raises(InputError, match="not a usable matplotlib style"):
            build_report(power_law(), style=path)


def test_log_axes_of_any_range_have_a_few_distinct_ticks():
    rng = np.random.default_rng(0)
    for low, decades in zip(rng.uniform(-12, 8, 300), 10 ** rng.uniform(-2, 2, 300), strict=True):
        ticks = RoundLocator().tick_values(10**low, 10 ** (low + decades))
        assert 3 <= len(set(RoundFormatter().format_ticks(ticks))) == len(ticks) <= 7
    labels = RoundFormatter().format_ticks(RoundLocator().tick_values(950, 3150))
    assert all(re.fullmatch(r"\d+", label) for label in labels)


def drawn(style=None, **plot):
    def outputs(n, C, d, noise, **_):
        risk = (1 + (C - 1 - d) ** 2) / n
        return {"risk": risk * noise(0.1), "risk_theory": risk, "bias": risk * noise(0.1) / 2}

    grid = {"n": [10, 20, 40], "C": [1, 2, 3, 4], "d": [1, 2], "seed": [0, 1, 2]}
    ds = make_cube(grid, outputs, figures=[{"name": "it", "x": "n", **plot}])
    return build_report(ds, style=style).figures["it"].draw()


@pytest.mark.parametrize(
    "plot",
    [
        {"y": ["risk", "bias"], "hue": "C", "col": "d", "reference": ["risk_theory", "0.1"]},
        {"y": ["risk", "bias"], "hue": "C", "col": "y", "row": "d", "reference": "risk_theory"},
        {"y": "risk", "col": "d", "best": "C", "near": 3},
    ],
)
def test_no_legend_says_the_same_twice(plot):
    legends = [[text.get_text() for text in each.texts] for each in drawn(**plot).findobj(Legend)]
    assert all(len(set(words)) == len(words) for words in legends)
    assert {f"$C$ = {label}" for label in (1, 2, 3, 4)} <= {w for words in legends for w in words}


@pytest.mark.parametrize(
    ("colours", "expected"),
    [
        ("'r', 'g', 'b', 'k', 'y'", ["#ff0000", "#008000", "#0000ff", "#000000"]),
        ("'000000', 'ff0000'", ["#000000", "#550000", "#aa0000", "#ff0000"]),
    ],
)
def test_a_styles_colours_reach_numeric_hues(tmp_path, colours, expected):
    (style := tmp_path / "mine.mplstyle").write_text(f"axes.prop_cycle: cycler(color=[{colours}])")
    figure = drawn(style, y="risk", hue="C", select={"d": 1})
    assert [to_hex(line.get_color()) for line in figure.legends[0].legend_handles] == expected
    assert {to_hex(line.get_color()) for line in figure.axes[0].lines} == {*expected}
