import re

import numpy as np
import pytest

from orchestrator.analysis.rates import fit_rate
from orchestrator.reporting.assembly import build_report
from orchestrator.reporting.tables.table import Precision
from tests.analysis.cubes import SIZES, make_cube, power_law, spoil


def report(ds, **entry):
    ds.attrs["spec"]["tables"] = [{"name": "it", "output": "risk", **entry}]
    return build_report(ds)


def table(ds, **entry):
    return report(ds, **entry).tables["it"]


def numbers(shown):
    return shown.map(lambda text: float(text.split()[0].replace("−", "-"))).values


def test_means_are_pivoted_and_no_axis_is_averaged():
    ds = power_law()
    shown = table(ds, rows="n", columns="C").rounded()
    assert list(shown) == ["α", "n", "C = 1", "C = 2", "C = 3", "C = 4"]
    means = ds["risk"].mean("seed").transpose("alpha", "n", "C").values.reshape(12, 4)
    assert numbers(shown)[:, 2:] == pytest.approx(means, rel=0.01)
    assert numbers(shown)[:, :2].tolist() == [[alpha, n] for alpha in (2, 3) for n in SIZES]
    for name in shown.columns[2:]:
        assert len({len(digits) for digits in re.findall(r"\.(\d+)", " ".join(shown[name]))}) == 1


def test_other_outputs_are_read_at_the_first_ones_best_label():
    ds = power_law()
    data = table(ds, output=["risk", "-limit"], rows="n", columns="alpha", best="C").data
    at = ds.sel(alpha=3, C=2)
    assert set(data["risk alpha=3 best_C"]) == {2}
    assert data["risk alpha=3 se"].values == pytest.approx(
        at["risk"].std("seed") / 29**0.5, rel=0.1
    )
    assert data["-limit alpha=3 mean"].values == pytest.approx(-at["limit"].mean("seed").values)


@pytest.mark.parametrize("pointwise", [False, True])
def test_slopes_are_those_of_the_verdicts(pointwise):
    ds = power_law()
    ds["risk"].loc[{"n": 3200, "C": 3}] /= 10
    entry = {"along": "n", "best": "C", "pointwise": pointwise}
    made = table(ds, output=["risk", "limit"], rows="alpha", error="interval", **entry)
    fit = fit_rate(ds["risk"], **entry)
    for key in ("slope", "low"):
        assert made.data[f"risk {key}"].values == pytest.approx(fit[key].values)
    assert re.fullmatch(r"−\d\.\d+ \(−\d\.\d+ to −\d\.\d+\)", made.rounded()["risk"][0])


def test_gaps_are_marked_and_cells_never_asked_for_are_blank():
    ds = spoil(power_law(), 2, n=100, alpha=2, seed=0)
    made = table(ds, rows="n", columns="alpha", select={"C": 2}, where="n < 100 * alpha")
    shown = made.rounded()
    assert [cell[-1:] == "†" for cell in shown["α = 2"]] == [True, False]
    assert shown["n"].tolist() == ["100", "200"] and shown["α = 2"][1] == ""
    assert "29 to 30 replicates" in made.caption and "1 failed" in made.notes[0]


def test_a_heading_that_would_be_wrong_gets_a_message():
    assert "n * C changes with" in report(power_law(), rows="n * C", columns="C").text()


def test_labels_reach_every_table_and_only_their_mathematics_is_latex():
    labels = {"risk": "excess risk", "n": "$n_T$", "a": r"$\alpha$-ridge & co", "b": r"$\input{x}$"}
    labels |= {"c": r"flow, $\lambda^2$"}
    grid = {"n": [10, 1000], "kind": ["a", "b", "c"], "seed": [0, 1, 2]}
    ds = make_cube(grid, lambda n, noise, **_: {"risk": noise(0.1) / n**4}, labels=labels)
    made = report(ds, rows="n", columns="kind")
    assert list(made.tables["it"].rounded()) == ["n_T", "α-ridge & co", labels["b"], "flow, λ²"]
    assert list(made.tables["means"].rounded()) == ["n_T", "kind", "excess risk"]
    latex = made.tables["it"].latex()
    assert r"$n_{T}$ & $\alpha$-ridge \& co " in latex and r"\$\textbackslash{}input" in latex
    assert r"flow, $\lambda^{2}$ \\" in latex and r"{\times}10^{-13}$" in latex
    assert made.tables["it"].caption.startswith("Means of excess risk, over 3 replicates")


def test_rounding_never_hides_a_value_or_its_error():
    rng = np.random.default_rng(0)
    for _ in range(300):
        values = 10 ** (rng.uniform(-12, 9) + rng.uniform(0, rng.uniform(0, 8), 5))
        errors = values * 10 ** rng.uniform(-3, 0, 5)
        precision, bare = Precision.of(values, errors), Precision.of(values)
        for value, error in zip(values, errors, strict=True):
            shown, margin = map(float, precision.with_error(value, error).split(" ± "))
            assert abs(shown - value) <= error / 2 and margin == pytest.approx(
                error, rel=0.5, abs=0
            )
            assert float(bare.number(value)) == pytest.approx(value, rel=0.005, abs=0)


def weighted(labels, **spec):
    grid = {"weights": ["1", "ratio"], "lam": [1e-5, 1e-4, 1.0], "k": [1, 2], "seed": [0]}
    ds = make_cube(grid, lambda k, **_: {"risk": k}, labels=labels, **spec)
    return report(ds, rows="lam", columns="weights")


def test_a_label_renames_only_what_it_was_meant_for():
    compare = [{"output": "risk", "across": "weights"}]
    made = weighted({"1": "unweighted", "ratio": "weighted"}, compare=compare)
    shown = made.tables["it"].rounded()
    assert list(shown) == ["k", "λ", "unweighted", "weighted"]
    assert shown.iloc[2].tolist() == ["1", "1e+00", "1", "1"]
    compared = made.tables["risk_across_weights"].rounded()
    assert set(compared["weights"]) == {"unweighted", "weighted"}
    assert set(compared["ratio"]) == {"", "1"} and set(compared["replicates"]) == {"1"}
    assert made.tables["it"].latex().count("unweighted") == 1


def test_one_label_of_one_parameter_can_be_renamed():
    shown = weighted({"k = 1": "single", "lam = 1e-4": "default"}).tables["it"].rounded()
    assert set(shown["k"]) == {"single", "2"} and list(shown)[2:] == ["1", "ratio"]
    assert shown["λ"][:3].tolist() == ["1e-05", "default", "1e+00"]


def test_a_column_of_labels_has_one_notation():
    rows = weighted({}).tables["it"].latex().splitlines()
    assert r"$k$ & $\lambda$ & 1 & ratio \\" in rows
    assert [row.split(" & ")[1] for row in rows if row.startswith("1 &")] == [
        f"$10^{{{power}}}$" for power in (-5, -4, 0)
    ]
