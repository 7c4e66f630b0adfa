"""Theory lines, quantiles, marks, heat maps, histograms and scatter plots, against plain NumPy."""

import numpy as np
import pytest
import xarray as xr
from pydantic import ValidationError

from orchestrator.errors import EntryError
from orchestrator.reporting.assembly import build_report
from orchestrator.reporting.labels import unmarked
from orchestrator.reporting.text.formulas import typeset
from orchestrator.reporting.text.pieces import is_mathtext
from orchestrator.spec.reports import ReportSpec
from tests.analysis.cubes import SIZES, make_cube, power_law, spoil

LAMS = [0.0, 1e-4, 1e-2, 1.0]


def cube(**spec):
    """The theory is half the truth, so that a line scaled to the data would show."""

    def outputs(n, lam, d, noise, **_):
        bias2, variance = lam + 1 / n, d / n / (1 + 1000 * lam)
        measured = {"bias2": bias2 * noise(0.3), "variance": variance * noise(0.3)}
        theory = {"bias2_theory": bias2 / 2, "variance_theory": variance / 2}
        return measured | theory | {"risk": sum(measured.values())}

    grid = {"n": SIZES, "lam": LAMS, "d": [150, 300], "seed": list(range(12))}
    return make_cube(grid, outputs, **spec)


def report(ds, **plot):
    ds.attrs["spec"]["figures"] = [{"name": "it", **plot}]
    return build_report(ds)


def figure(ds, **plot):
    return report(ds, **plot).figures["it"]


@pytest.mark.parametrize("reference", [["bias2_theory", "variance_theory"], ["variance_theory"]])
def test_each_theory_is_unscaled_in_the_colour_of_its_points(reference):
    ds, at = cube(), {"lam": 0.01, "d": 150}
    drawn = figure(ds, x="n", y=["bias2", "variance"], reference=reference, select=at, log="xy")
    (ax,) = drawn.draw().axes
    points, line = ax.lines[1], ax.lines[-1]
    assert line.get_ydata() == pytest.approx(ds["variance_theory"].sel(at).mean("seed").values)
    assert points.get_ydata() == pytest.approx(ds["variance"].sel(at).mean("seed").values)
    assert (points.get_linestyle(), points.get_color()) == ("None", line.get_color())
    bars = np.array(ax.collections[1].get_segments())[..., 1]
    assert bars == pytest.approx(drawn.data.query("y == 'variance'")[["low", "high"]].values)
    assert ax.get_ylabel() == "bias2, variance" and set(drawn.data["scale"]) == {1}


@pytest.mark.parametrize(
    ("plot", "formula"),
    [
        ({"x": "n", "reference": "d / abs(n - d)"}, lambda x: 150 / abs(x - 150)),
        ({"x": "d / n", "reference": "d / abs(n - d)"}, lambda x: x / abs(1 - x)),
        ({"x": "n", "y": ["risk", "d / abs(n - d)"]}, lambda x: 150 / abs(x - 150)),
    ],
)
def test_a_formula_is_drawn_between_the_labels_and_its_pole_leaves_the_view(plot, formula):
    exact = {"scale_reference": False} if "reference" in plot else {}
    drawn = figure(cube(), select={"lam": 1, "d": 150}, log="xy", **{"y": "risk"} | plot | exact)
    (ax,) = drawn.draw().axes
    x, y = ax.lines[-1].get_data()
    away = y < 1e4
    assert y[away] == pytest.approx(formula(x[away]))
    assert away.sum() > 400
    assert np.nanmax(y) > 1e6 > 10 > ax.get_ylim()[1]
    assert len(drawn.data) == 2 * len(SIZES)


def test_a_scaled_formula_passes_through_its_values_at_the_labels():
    drawn = figure(cube(), x="n", y="risk", reference="log(n) / n", select={"lam": 0, "d": 150})
    x, y = drawn.draw().axes[0].lines[-1].get_data()
    assert y == pytest.approx(drawn.data["scale"].iloc[-1] * np.log(x) / x)
    assert set(SIZES) < set(x)


def test_a_formula_has_nothing_between_text_labels():
    plot = {"x": '"few" if n == 100 else "more"', "y": "risk", "where": "n <= 200 and lam == 0"}
    drawn = figure(cube(), **plot, reference="1 / n", scale_reference=False, select={"d": 150})
    assert drawn.draw().axes[0].lines[-1].get_ydata() == pytest.approx([0.01, 0.005])


def test_a_formula_s_line_reads_an_axis_that_has_null(lab):
    plot = {"name": "it", "x": "n", "y": "risk", "hue": "n_test", "scale_reference": False}
    plot["reference"] = "1 / n if n_test == null else n_test / n"
    lab.study({"n": [20, 40], "n_test": [None, 64]}, "regression", figures=[plot])
    lines = build_report(lab.submit()).figures["it"].draw().axes[0].lines[-2:]
    for line, constant in zip(lines, (1, 64), strict=True):
        assert line.get_ydata() == pytest.approx(constant / line.get_xdata())


def test_a_matched_name_is_drawn_unscaled_and_with_its_pole(lab):
    lab.study(
        {"gamma": [0.5, 2], "n": 20, "kernel": "linear", "lam": 0, "seed": [0, 1]},
        "regression",
        derive={"d": "gamma * n", "thm": "d / abs(n - d)"},
        expect=[{"match": "risk", "to": "thm"}],
        figures=[{"name": "it", "x": "gamma", "y": "risk", "reference": "thm", "caption": "Mine"}],
    )
    drawn = build_report(lab.submit()).figures["it"]
    x, y = drawn.draw().axes[0].lines[-1].get_data()
    away = y < 1e4
    assert y[away] == pytest.approx(x[away] / abs(1 - x[away]))
    assert np.nanmax(y) > 1e6
    assert drawn.caption.startswith("Mine. ")


def test_long_formulas_and_labels_stay_within_the_figure():
    long = [" + ".join(f"{k} / (n + {j})" for j in range(9)) for k in (1, 2)]
    ds = cube(
        labels={"bias2": r"the squared bias of $\hat f$, given the rows that were drawn, " * 2}
    )
    at, mark = {"lam": 0, "d": 150}, "200 + " + long[0].replace("n", "d")
    drawn = figure(ds, x="n", y=["risk", "bias2"], reference=long, marks=mark, select=at)
    picture = drawn.draw()
    picture.draw_without_rendering()
    (legend,) = picture.legends
    for text in [legend, *picture.axes[0].texts]:
        box = text.get_window_extent()
        assert 0 <= box.x0 < box.x1 <= picture.bbox.width
    assert "formula 2, scaled" in [text.get_text() for text in legend.texts]
    assert f"Formula 2 is {long[1]}. Formula 3 is {mark}." in drawn.caption


def test_an_axis_may_be_named_with_no_letters():
    drawn = figure(cube().rename(n="_"), x="_", y="risk", select={"lam": 0, "d": 150})
    assert drawn.draw().axes[0].lines[0].get_xdata() == pytest.approx(SIZES)


def test_a_theory_is_read_at_the_label_that_the_data_chose():
    ds = cube().sel(d=150)
    data = figure(ds, x="n", y="risk", reference="bias2_theory", best="lam", pointwise=True).data
    means = ds[["risk", "bias2_theory"]].mean("seed")
    expected = means["bias2_theory"].isel(lam=means["risk"].argmin("lam"))
    assert data.query("y == 'bias2_theory'")["value"].values == pytest.approx(expected.values)


def test_a_theory_that_could_belong_to_either_y_gets_a_message():
    text = report(cube(), x="n", y=["risk", "variance"], reference="bias2_theory").text()
    assert "Which y is bias2_theory the theory of?" in text


def test_several_slopes_fan_out_from_the_first_point():
    plot = {"x": "n", "y": "risk", "select": {"alpha": 2, "C": 2}, "log": "xy"}
    data, *lines = (
        figure(power_law(), **plot, reference=["n ** -0.8", "1 / n"]).draw().axes[0].lines
    )
    for line, slope in zip(lines, (-0.8, -1), strict=True):
        expected = data.get_ydata()[0] * (line.get_xdata() / 100) ** slope
        assert line.get_ydata() == pytest.approx(expected)


def test_quantiles_are_numpys_and_survive_gaps_and_infinities():
    ds = spoil(cube(), 2, n=200, seed=[0, 1, 2])
    plot = {"x": "n", "y": "risk", "band": "quantiles", "select": {"lam": 0, "d": 150}}
    expected = np.nanquantile(ds["risk"].sel(lam=0, d=150), [0.1, 0.5, 0.9], axis=-1)
    drawn = figure(ds, **plot)
    assert pytest.approx(expected) == drawn.data[["low", "value", "high"]].values.T
    assert drawn.caption.startswith("Medians") and "10% and 90%" in drawn.caption
    ds["risk"].loc[{"seed": [3, 4, 5]}] = np.inf
    data = figure(ds, **plot).data
    assert np.isinf(data["high"]).all() and np.isfinite(data["value"]).all()


def test_zero_stands_apart_on_a_log_axis():
    ds, at = cube(), {"n": 100, "d": 150}
    drawn = figure(ds, x="lam", y="risk", select=at, log="xy")
    (ax,) = drawn.draw().axes
    rest, zero = ax.lines
    assert zero.get_ydata() == pytest.approx([ds["risk"].sel(lam=0, **at).values.mean()])
    assert rest.get_xdata().tolist() == LAMS[1:] and not drawn.notes
    assert (ax.get_xticks()[0], ax.get_xticklabels()[0].get_text()) == (zero.get_xdata()[0], "0")


def test_marks_follow_the_panel_and_xlim_sets_what_y_must_hold():
    plot = {"x": "n", "y": "variance", "col": "d", "select": {"lam": 0}, "xlim": [400, 3200]}
    for ax, d in zip(
        figure(cube(), **plot, marks=["4 * d", 9]).draw().axes, (150, 300), strict=True
    ):
        assert [line.get_xdata()[0] for line in ax.lines[1:]] == [4 * d]
        assert ax.get_xlim() == (400, 3200) and ax.get_ylim()[1] < 1.2
    assert "Its mark n changes with n" in report(cube(), **plot, marks="n").text()


def test_a_heat_map_has_each_mean_in_its_cell():
    ds = spoil(cube(), 2, n=400, lam=1.0, d=300)
    drawn = figure(ds, kind="heatmap", x="n", y="lam", z="risk", col="d", log="z")
    *panels, bar = drawn.draw().axes
    means = ds["risk"].mean("seed").transpose("d", "lam", "n").values
    for ax, expected in zip(panels, means, strict=True):
        assert ax.collections[0].get_array().filled(np.nan) == pytest.approx(expected, nan_ok=True)
    assert bar.get_ylim() == pytest.approx((np.nanmin(means), np.nanmax(means)))
    assert [t.get_text() for t in panels[0].get_yticklabels()][::3] == ["0", "$10^{0}$"]
    assert (panels[0].get_ylabel(), bar.get_ylabel()) == (r"$\lambda$", "risk")
    assert "Not drawn: 1 point" in drawn.notes[0]


def test_a_heat_map_tunes_each_cell():
    ds = cube()
    data = figure(ds, kind="heatmap", x="n", y="d", z="risk", best="lam").data
    assert data["value"].values == pytest.approx(
        ds["risk"].mean("seed").min("lam").T.values.ravel()
    )


@pytest.mark.parametrize("log", ["none", "x"])
def test_a_histogram_counts_every_replicate_or_says_why_not(log):
    ds = spoil(cube(), 2, seed=0, d=150).sel(lam=0, n=[100, 3200])
    ds["risk"].loc[{"seed": 1, "d": 300, "n": 100}] = np.inf
    drawn = figure(ds, kind="histogram", x="risk", hue="d", col="n", bins=4, log=log)
    for (n, d), rows in drawn.data.groupby(["n", "d"]):
        values = ds["risk"].sel(n=n, d=d).values
        edges = [*rows["from"], rows["to"].iloc[-1]]
        assert (
            rows["value"].tolist() == np.histogram(values[np.isfinite(values)], edges)[0].tolist()
        )
        assert rows["value"].sum() == np.isfinite(values).sum()
    assert [note[:21] for note in drawn.notes] == ["Not counted: 1 value,", "Not counted: 2 values"]
    assert len(drawn.draw().axes[0].patches) == 4


def test_whole_numbers_get_a_bin_each_and_a_constant_gets_one():
    ds = cube().sel(lam=0, n=100, d=150)
    data = figure(ds, kind="histogram", x="(seed % 3) + 0 * risk").data
    assert data["value"].tolist() == [4, 4, 4] and data["from"].tolist() == [-0.5, 0.5, 1.5]
    assert figure(ds, kind="histogram", x="bias2_theory").data["value"].max() == 12


def test_a_scatter_plot_pairs_each_replicates_outputs():
    ds = cube().sel(lam=0, d=150)
    drawn = figure(ds, kind="scatter", x="bias2", y="risk", hue="n", reference="2 * bias2")
    for row in drawn.data.query("y == 'risk'").itertuples():
        cell = ds.sel(n=row.n, seed=row.seed)
        assert (row.bias2, row.value) == (cell["bias2"], cell["risk"])
    *dots, line = drawn.draw().axes[0].lines
    assert [len(each.get_xdata()) for each in dots] == [12] * 6
    assert line.get_ydata() == pytest.approx(2 * line.get_xdata())
    assert len(figure(ds, kind="scatter", x="n", y="risk").data) == 72


def test_slope_legends_cover_no_curve_and_take_no_height():
    plot = {"x": "n", "y": "risk", "hue": "C", "col": "alpha", "log": "xy", "reference": "1 / n"}
    drawn, bare = (figure(power_law(), **plot, slopes=s).draw() for s in (True, False))
    assert drawn.get_figheight() == pytest.approx(bare.get_figheight(), rel=0.01)
    drawn.canvas.draw()
    for ax in drawn.axes:
        box = ax.get_legend().get_window_extent()
        paths = [ax.transData.transform_path(line.get_path()) for line in ax.lines]
        assert not any(path.intersects_bbox(box, filled=False) for path in paths)


def test_colours_keep_their_scheme_and_their_labels():
    grid = {"n": SIZES, "C": [1, 2, 3, 4, 5], "kind": ["a", "b", "c"], "seed": [0, 1]}
    ds = make_cube(grid, lambda noise, **_: {"risk": noise(0.1)})

    def colours(hue, **select):
        lines = figure(ds, x="n", y="risk", hue=hue, select=select).draw().axes[0].lines
        return [line.get_color() for line in lines]

    assert colours("C", kind="a")[::4] == colours("C", kind="a", C=[1, 2, 4, 5])[::3]
    assert colours("kind", C=1, kind=["c", "a"]) == colours("kind", C=1)[::-2]


def test_captions_use_labels_as_plain_text():
    ds = cube(labels={"risk": "excess risk", "n": "$n_T$", "lam": r"$\lambda$"})
    caption = figure(ds, x="n", y="risk", hue="d", select={"lam": 1}).caption
    assert caption.startswith("Means of excess risk against n_T (λ = 1).")


@pytest.mark.parametrize(
    ("formula", "shown"),
    [
        ("log(n) / log(d)", "log(n)/log(d)"),
        ("n ** (-2 * alpha / (2 * alpha + d))", "n^(−2 α/(2 α + d))"),
        ("a - (b - c)", "a − (b − c)"),
        ("a / (b * c)", "a/(b c)"),
        ("(-a) ** 2", "(−a)²"),
        ("(a ** b) ** c", "(a^b)^c"),
        ("a * -2", "a (−2)"),
        ("n * 2", "n · 2"),
    ],
)
def test_a_typeset_formula_keeps_its_brackets(formula, shown):
    assert is_mathtext(typeset(formula)) and unmarked(typeset(formula)) == shown


@pytest.mark.parametrize(
    ("plot", "words"),
    [
        ({"kind": "heatmap", "x": "n", "y": "risk", "hue": "d"}, "A heat map is written"),
        ({"kind": "heatmap", "x": "n", "y": "d", "z": "rsik"}, "Did you mean risk?"),
        ({"kind": "heatmap", "x": "n", "y": "risk", "z": "risk"}, "not a parameter"),
        ({"kind": "histogram", "x": "n", "y": "risk"}, "A histogram is written"),
        ({"x": "n"}, "is missing"),
        ({"x": "n", "y": "risk", "reference": ["1 / n", "risc"]}, "Did you mean risk?"),
        ({"x": "n", "y": "risk", "marks": "risk"}, "not a parameter"),
        ({"x": "n", "y": "risk", "log": "x", "xlim": [0, 1]}, "above 0"),
        ({"x": "n", "y": "risk", "band": "quantiles", "slopes": True}, "those of means"),
    ],
)
def test_a_mistaken_figure_is_refused_before_the_run(plot, words):
    with pytest.raises((EntryError, ValidationError), match=words):
        ReportSpec(figures=[plot]).check_names({"n": [1, 2], "d": [1, 2]}, [], ["risk"])


def test_an_array_output_is_drawn_along_its_dimension_or_coloured_by_it_or_pooled():
    ds = cube().sel(lam=0, d=150)
    mode = xr.DataArray([1, 2, 3, 4], {"mode": [1, 2, 3, 4]})
    ds["error"] = (ds["risk"] / mode**2).where((ds["n"] > 100) | (mode < 4))
    ds["error_theory"] = ds["error"] * 0 + ds["bias2_theory"] / mode
    means = ds["error"].mean("seed").transpose("n", "mode").values
    along = figure(ds, x="mode", y="error", hue="n", log="xy", slopes=True)
    assert along.data["value"].values == pytest.approx(means[~np.isnan(means)]) and not along.notes
    assert along.data["slope"].values == pytest.approx(-2)
    data = figure(ds, x="n", y="error", hue="mode", reference="error_theory", where="mode < 3").data
    assert data.query("y == 'error'")["value"].values == pytest.approx(means.T[:2].ravel())
    pooled = figure(ds, kind="histogram", x="error", hue="n", log="x")
    assert pooled.data["value"].sum() == 23 * 12 and not pooled.notes
    dots = figure(ds, kind="scatter", x="error_theory", y="error", hue="n")
    assert len(dots.data) == 23 * 12 and not dots.notes


@pytest.mark.parametrize(
    "entries",
    [
        {"figures": [{"x": "mode", "y": "error"}]},
        {"expect": [{"rate": "error", "along": "mode", "exponent": -1}]},
        {"expect": [{"bound": "error <= 1", "where": "mode > 2"}]},
        {"compare": [{"output": "error", "across": "n", "select": {"mode": 1}}]},
    ],
)
def test_the_name_of_an_arrays_dimension_passes_the_check_before_the_run(entries):
    spec, axes = ReportSpec(**entries), {"n": [1, 2]}
    spec.check_names(axes, [], {"error": "each mode's, along mode"})
    for outputs in (None, {"error": "each mode's"}):
        spec.check_names(axes, [], outputs, own=True)
    for parameters, own in (([], False), (["modes"], True)):
        with pytest.raises(EntryError, match="not a parameter"):
            spec.check_names(axes, parameters, {"error": "a number"}, own)


def test_a_cells_time_is_an_output():
    plot = {"x": "n", "y": "cell_seconds", "select": {"lam": 0}}
    ReportSpec(figures=[plot]).check_names({"n": [1, 2]}, ["lam"], ["risk"])
    assert figure(cube(), **plot).data["value"].values == pytest.approx(0.01)


def test_an_array_output_keeps_both_labels_of_a_true_or_false_axis():
    grid = {"weighted": [False, True], "seed": [0, 1]}
    ds = make_cube(grid, lambda weighted, **_: {"risk": 1.0 + weighted})
    ds["error"] = ds["risk"] * xr.DataArray([1, 10], {"mode": [1, 2]})
    assert figure(ds, x="mode", y="error", hue="weighted").data["value"].tolist() == [1, 10, 2, 20]


@pytest.mark.parametrize("scaled", [True, False])
def test_a_closed_form_is_drawn_as_it_is_or_says_that_it_is_scaled(scaled):
    plot = {"x": "n", "y": "bias2", "select": {"lam": 0.01, "d": 150}, "scale_reference": scaled}
    drawn = figure(cube(), **plot, reference="3 * (lam + 1 / n)").draw()
    x, y = drawn.axes[0].lines[-1].get_data()
    assert y / (0.01 + 1 / x) == pytest.approx(1 if scaled else 3, rel=0.1)
    assert drawn.legends[0].get_texts()[-1].get_text() == "theory" + ", scaled" * scaled


@pytest.mark.parametrize(("to", "tolerance"), [("2 * bias2_theory", 0.9), ("bias2_theory", 3)])
def test_a_pole_of_the_theory_decides_no_match(to, tolerance):
    ds = cube(expect=[{"match": "bias2", "to": to, "tolerance": tolerance}])
    assert [each.verdict for each in build_report(ds).verdicts] == ["supported"]
    ds["bias2_theory"] = ds["bias2_theory"].where(ds["n"] != SIZES[0], np.inf)
    (verdict,) = build_report(ds).verdicts
    assert verdict.verdict == "inconclusive" and "At 8 points the prediction is inf" in str(verdict)


@pytest.mark.parametrize("seeds", [2, 3])
def test_each_dot_names_the_label_that_was_best_at_its_point(seeds):
    def outputs(n, C, **_):
        return {"risk": n + (C - n) ** 2}

    ds = make_cube({"n": [1, 2, 3], "C": [1, 2, 3], "seed": list(range(seeds))}, outputs)
    dots = figure(ds, kind="scatter", x="n", y="risk", best="C").data
    assert len(dots) == 3 * seeds
    assert dots["best_C"].tolist() == dots["n"].tolist() == dots["value"].tolist()


def test_a_histogram_that_pools_points_is_at_one_best_label():
    def outputs(n, C, **_):
        return {"risk": (C - n) ** 2}

    ds = make_cube({"n": [1, 2, 3], "C": [1, 2, 3], "seed": [0, 1]}, outputs)
    bars = figure(ds, kind="histogram", x="risk + 0 * n", best="C").data
    assert bars["best_C"].tolist() == [2, 2] and bars["value"].tolist() == [2, 4]
