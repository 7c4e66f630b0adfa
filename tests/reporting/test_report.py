import base64
import csv
import io
import json
import math
from html.parser import HTMLParser

import pytest
import xarray as xr
from matplotlib.cbook import is_math_text
from matplotlib.text import Text

import orchestrator
from orchestrator.analysis.pairs import compare
from orchestrator.errors import InputError
from orchestrator.reporting.assembly import build_report
from orchestrator.reporting.tables.table import Precision
from tests.analysis.cubes import RATE, SIZES, make_cube, power_law, spoil
from tests.reporting.typesetting import typeset

ENTRIES = {
    "expect": [RATE, {"bound": "risk <= limit"}],
    "compare": [{"output": "risk", "across": "alpha", "baseline": 3, "best": "C"}],
    "figures": [{"name": "decay", "x": "n", "y": "risk", "hue": "alpha", "best": "C", "log": "xy"}],
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.words = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.words += data

    def downloads(self):
        links = [attributes for _, attributes in self.tags if "download" in attributes]
        return {a["download"]: base64.b64decode(a["href"].partition(",")[2]) for a in links}


def test_the_page_is_self_contained_in_order_and_honest_about_gaps(tmp_path):
    ds = spoil(power_law(**ENTRIES), 0, seed=range(15, 30))
    for n in (100, 200):
        spoil(ds, 2, f"ValueError: {n} is unlucky", n=n, seed=3, C=1, alpha=2)
    page = Page(build_report(ds).write(tmp_path).read_text(encoding="utf-8"))
    headings = ["Verdicts", "Figures", "Tables", "Failures", "Cost", "Provenance"]
    assert sorted(headings, key=page.words.index) == headings
    assert "718 of 1,440 cells done (49%), with 720 pending and 2 failed" in page.words
    assert "orchestrator replay" not in page.words  # no cube holds these cells
    assert "such as n = 100, α = 2, C = 1, seed = 3" in page.words
    assert [a["src"][:15] for _, a in page.tags if "src" in a] == ["data:image/png;"]
    assert page.downloads() == {path.name: path.read_bytes() for path in tmp_path.glob("*/*")}


def test_a_comparison_table_has_the_public_functions_numbers():
    ds = power_law(**ENTRIES)
    table = build_report(ds).tables["risk_across_alpha"]
    expected = compare(ds["risk"], "alpha", 3, best="C")
    for name in ("difference", "se", "ratio_low"):
        assert table.data[name].tolist() == pytest.approx(expected[name].values.ravel())
    assert list(table.rounded())[:4] == ["n", "α", "best C", "mean"]
    assert table.rounded()["finding"].tolist() == ["higher", "baseline"] * 6


def test_a_comparison_is_in_the_words_for_a_terminal():
    report = build_report(power_law(compare=[{"output": "risk", "across": "alpha"}]))
    table, lines = report.tables["risk_across_alpha"], report.text().splitlines()
    assert lines[0] == table.caption
    assert lines[3].split() == " ".join(table.rounded().iloc[1]).split()
    assert lines[14] == f"  and {len(table.data) - 12} more in the report"


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.0022345, 0.000104, "0.00223 ± 0.00010"),
        (-12345.6, 321, "−12350 ± 320"),
        (3.14159e-9, 2e-11, "3.142e-09 ± 2.0e-11"),
        (-1e-9, 0.5, "0.00 ± 0.50"),
        (1.23456, math.nan, "1.235"),
        (0, 0, "0"),
    ],
)
def test_a_number_is_rounded_to_its_error(value, error, text):
    assert Precision.of(value, error).with_error(value, error) == text


def test_json_is_strict_whatever_the_numbers():
    ds = power_law(seeds=1, expect=[RATE, RATE | {"rate": "-risk"}, {"bound": "risk <= 1 / 0"}])
    content = json.loads(json.dumps(build_report(ds).to_dict(), allow_nan=False))
    first, _, negative, _, _ = content["verdicts"]
    assert (first["verdict"], first["at"], first["low"]) == ("inconclusive", {"alpha": 2}, None)
    assert negative["slope"] is None and not content["contradicted"]


@pytest.mark.parametrize(
    "shrunk", [{"n": 100}, {"n": [100]}, {"seed": 0}, {"C": 2}, {"alpha": [2]}]
)
def test_a_shrunken_study_still_reports(shrunk):
    report = build_report(power_law(**ENTRIES).sel(shrunk))
    assert not report.contradicted and "This report covers part of the study" in report.text()
    assert ("decay" in report.figures) != ("n is fixed here" in report.text())
    assert ("risk_across_alpha" in report.tables) != ("The baseline 3 is not" in report.text())


def test_a_cube_with_no_outputs_yet_reports_that():
    report = build_report(spoil(power_law(**ENTRIES), 0).drop_vars(["risk", "limit"]))
    assert {verdict.verdict for verdict in report.verdicts} == {"inconclusive"}
    assert "0 of 1,440 cells done" in report._repr_html_()


def test_mixed_code_is_announced_only_while_its_cells_remain():
    ds = power_law()
    ds.attrs["runs"].append({"id": 2, "code": {"experiment": "b2"}, "accepted": ["experiment"]})
    ds["cell_run"].loc[{"alpha": 3}] = 2
    assert "mix 2 versions of the experiment" in build_report(ds).text()
    assert "mix" not in build_report(ds.sel(alpha=3)).text()


def test_a_users_text_stays_text_everywhere(tmp_path):
    nasty = [
        "<script>alert(1)</script>",
        "$x_1^",
        "$x_1^$",
        "100% a_b & \\input{x}",
        "=1+1",
        "[$\\",
    ]
    name = " ".join(nasty)
    ds = make_cube(
        {"kind": nasty, "n": SIZES, "seed": [0, 1, 2]},
        lambda n, noise, **_: {"risk": noise(0.1) / n},
        name=name,
        description=name,
        labels={"risk": "$x_1^$", "n": "$n_T$"},
        expect=[{"name": name, "rate": "risk", "along": "n", "exponent": -1}],
        compare=[{"name": "../pairs", "output": "risk", "across": "kind"}],
        figures=[{"name": "it", "x": "n", "y": "risk", "title": "$x_1^ 5%", "log": "xy"}],
    )
    report = build_report(spoil(ds, 2, name, n=100, seed=0))
    page = Page(report.write(tmp_path).read_text(encoding="utf-8"))
    assert "script" not in dict(page.tags) and page.words.count(name) >= 5

    texts = [text.get_text() for text in report.figures["it"].draw().findobj(Text)]
    assert [text for text in texts if is_math_text(text)] == ["$n_T$"]
    for label in nasty:
        assert any(text.replace(r"\$", "$").startswith(label) for text in texts)

    for path in tmp_path.glob("*/*.csv"):
        kinds = {row["kind"] for row in csv.DictReader(io.StringIO(path.read_text("utf-8")))}
        assert kinds == {"'=1+1", *nasty} - {"=1+1"}
    latex = (tmp_path / "tables" / "pairs.tex").read_text(encoding="utf-8")
    assert "alert(1)" in typeset([latex], tmp_path)
    assert (
        r"100\% a\_b \& \textbackslash{}input\{x\}" in latex
        and r"\$x\_1\textasciicircum{}" in latex
    )


def test_writing_again_removes_our_stale_files_and_nobody_elses(tmp_path):
    ds = power_law(figures=[{"name": "old", "x": "n", "y": "risk", "best": "C"}])
    build_report(ds).write(tmp_path)
    theirs = tmp_path / "figures" / "new.pdf"
    theirs.write_text("mine")
    ds.attrs["spec"]["figures"][0]["name"] = "new"
    with pytest.raises(InputError, match="no report wrote it"):
        build_report(ds).write(tmp_path)
    assert (tmp_path / "figures" / "old.png").exists()
    build_report(ds.sel(n=100)).write(tmp_path)
    assert list((tmp_path / "figures").iterdir()) == [theirs] and theirs.read_text() == "mine"


def test_a_real_cube_reports_alike_however_it_is_opened(lab):
    rate = {"rate": "risk", "along": "n", "exponent": -1, "precision": 0.03}
    lab.study({"n": [400, 100, 1600], "seed": {"count": 4}}, expect=[rate])
    (verdict,) = orchestrator.report(lab.submit()).verdicts
    assert verdict.verdict == "supported" and verdict.numbers["replicates"] > 4
    assert verdict.numbers["high"] - verdict.numbers["slope"] <= 0.03
    assert str(orchestrator.report(xr.open_zarr(lab.cube)).verdicts[0]) == str(verdict)
