"""The page as its reader meets it: what comes first, whether it is current, and mailed alone."""

import gzip
import json
import shlex
import shutil
import threading
import time
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import orchestrator
from orchestrator.cli.main import main
from orchestrator.reporting.assembly import build_report
from tests.analysis.cubes import RATE, make_cube, power_law, spoil
from tests.reporting.phone import assert_fits_a_phone
from tests.reporting.test_report import Page

pytestmark = pytest.mark.slow

FOLDER = Path("results/study.report")
DIVERGING = """
import orchestrator

def run(n: int, seed: int):
    risk = orchestrator.stream(seed, n).lognormal(0, 1)  # its mean is 1.65
    if risk > 2:
        raise OverflowError(f"code {(2, 137, -9)[seed % 3]} at step {seed}")
    return {"risk": risk}
"""


def words():
    return Page((FOLDER / "index.html").read_text(encoding="utf-8")).words


def summary():
    return json.loads((FOLDER / "report.json").read_bytes())


@pytest.fixture
def served(tmp_path):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_failures_are_a_touch_away_and_verdicts_are_typeset(browser, tmp_path, served):
    labels = {"risk": r"$\mathbb{E}$ loss", "n": "$n_T$", "C": "constant"}
    figures = [{"x": "n", "y": "risk", "row": "alpha", "col": "C"}]
    ds = power_law(expect=[RATE, {"bound": "risk <= limit / n"}], labels=labels, figures=figures)
    build_report(spoil(ds, 2, f"OSError: {'/long' * 80}", n=100, seed=0)).write(tmp_path)
    browser.get(served)
    assert len(assert_fits_a_phone(browser)) == 1

    verdicts = browser.find_element("id", "verdicts")
    assert "slope of 𝔼 loss against nT is −2 α/(2 α + d)" in verdicts.text
    assert "best constant" in verdicts.text and verdicts.find_elements("tag name", "sub")
    assert not {"$", "`", "\\", "*"} & {*verdicts.text} and "risk" not in verdicts.text

    link = browser.find_element("link text", "Failures (8)")
    assert link.rect["y"] < 200
    link.click()
    top = "return document.getElementById('failures').getBoundingClientRect().top"
    assert abs(browser.execute_script(top)) < 50
    error = browser.find_element("css selector", "#failures td:last-child").rect
    assert error["x"] + error["width"] <= 360


def test_a_lone_page_works_on_a_phone(browser, tmp_path, served):
    true = [{"name": f"Lemma {i}", "bound": f"risk <= {i} * limit"} for i in range(1, 4)]
    ds = power_law(
        expect=[*true, RATE | {"tolerance": 0.001}, {"name": "Theorem", "bound": "limit <= risk"}],
        figures=[{"name": "decay", "x": "n", "y": "risk", "col": "alpha", "select": {"C": 2}}],
    )
    report = build_report(ds)
    page = Path(shutil.move(report.write(tmp_path / "report"), tmp_path))
    shutil.rmtree(tmp_path / "report")
    saving = {"behavior": "allow", "downloadPath": str(tmp_path)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", saving)
    browser.get(f"{served}/{page.name}")

    [(width, height)] = assert_fits_a_phone(browser)
    assert height > width  # its two panels are stacked
    lines = browser.find_elements("css selector", ".claims li")
    assert [line.text.split()[0] for line in lines] == [
        "contradicted",
        "inconclusive",
        *["supported"] * 3,
    ]
    assert "Theorem" in lines[0].text and lines[0].rect["y"] < 260

    figure = report.figures["decay"]
    drawn = figure._stacked.draw()
    pixels_per_point = width / (72 * drawn.get_figwidth())
    assert drawn.axes[0].get_xticklabels()[0].get_fontsize() * pixels_per_point >= 10

    link = browser.find_element("css selector", "a[download='decay.pdf']")
    link.click()
    saved, deadline = tmp_path / "decay.pdf", time.monotonic() + 60
    while not (saved.exists() and saved.stat().st_size) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert saved.read_bytes() == figure.pdf


def test_every_row_of_a_long_table_is_in_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr("orchestrator.reporting.page.rendering.MAX_PLAIN_BYTES", 100_000)
    ds = make_cube(
        {"x": list(range(2100)), "seed": [0, 1]},
        lambda noise, **_: {"y": noise(0.1), "z": noise(0.1)},
        figures=[{"x": "x", "y": "y", "where": "x < 0"}],
    )
    page = Page(build_report(ds).write(tmp_path).read_text(encoding="utf-8"))
    whole = gzip.decompress(page.downloads()["means.csv.gz"])
    assert whole == (tmp_path / "tables/means.csv").read_bytes() and whole.count(b"\n") == 2101


def test_failed_cells_are_listed_replayable_and_withhold_the_verdict(lab, monkeypatch):
    lab.write("mine.py", DIVERGING)
    grid = {"n": [100, 200, 400], "seed": {"count": 60}}
    lab.study(grid, where="n < 400", expect=[{"bound": "risk <= 1.2"}])
    ds = lab.submit()
    result = CliRunner().invoke(main, ["report", str(lab.cube), "--strict"])
    assert result.exit_code == 1 and "inconclusive" in result.stdout

    status, table = lab.summary(), pd.read_csv(FOLDER / "tables/failures.csv")
    assert len(table) == status["failed"] > 20
    for n, seed, error in table.itertuples(index=False):
        assert error == ds["cell_error"].sel(n=n, seed=seed) and error in words()
    counts = f"180 cells: {status['done']} done, {status['failed']} failed, 60 skipped"
    assert counts in words() and status["total"] == 180 and "--retry-failed" in words()

    causes = summary()["failures"]
    assert sorted(cause["error"].split()[2] for cause in causes) == ["-9", "137", "2"]
    monkeypatch.chdir(FOLDER)
    replayed = CliRunner().invoke(main, shlex.split(causes[0]["replay"])[1:])
    assert causes[0]["error"].partition(" (")[0] in replayed.stderr


def test_a_report_that_a_run_has_left_behind_says_so(lab):
    began = datetime.now(UTC).replace(microsecond=0)
    lab.study({"n": 100, "seed": {"count": 12}}, expect=[{"bound": "risk <= 1"}])
    lab.submit(report=True)
    assert datetime.fromisoformat(summary()["written"]) >= began
    assert summary()["written"][:10] in words()

    lab.submit()
    lab.edit("mine.py", "return", "raise ValueError('broken')\n    return")
    with pytest.raises(orchestrator.InputError):
        lab.submit()
    assert "Out of date" not in words() and summary()["stale"] is None  # the cube is as it was

    for _ in range(2):
        lab.submit(redo="true", report=True)
    assert words().count("Out of date") == 1 and summary()["stale"]
    orchestrator.report(lab.cube, out=FOLDER)
    assert "Out of date" not in words() and summary()["stale"] is None


def test_a_misspelt_output_is_named_once_while_the_run_goes_on(lab, capsys):
    lab.study({"n": [100, 200], "seed": [0, 1]}, expect=[{"match": "risk", "to": "rsik"}])
    assert (lab.submit()["status"] == 1).all()
    before_the_end, after = capsys.readouterr().err.split("Computed 4 cells")
    assert before_the_end.count("expect[0].to uses rsik") == 1 and "rsik" not in after
    assert "Did you mean risk?" in before_the_end


def test_a_claim_runs_along_an_arrays_own_dimension_and_a_wrong_one_is_named_early(lab, capsys):
    lab.write(
        "mine.py",
        """
        import numpy as np, xarray as xr
        def run(n: int):
            t = np.arange(1, 9)
            return {"cdf": xr.DataArray(1 / t, {"t": t})}
        """,
    )
    rates = [{"rate": "cdf", "along": name, "exponent": -1} for name in "tu"]
    lab.study({"n": 5}, over=None, expect=[*rates, {"bound": "cdf <= 0.4", "where": "t > 2"}])
    verdicts = orchestrator.report(lab.submit()).verdicts
    assert [v.verdict for v in verdicts] == ["supported", "not_applicable", "supported"]
    said = capsys.readouterr().err
    assert said.count("not a parameter") == 1 and "expect[1].along uses u" in said
