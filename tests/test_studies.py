"""Every ready study runs to a report, and reaches the manual's verdicts, at a reduced size."""

from pathlib import Path

import pytest

import orchestrator
from orchestrator.analysis.rate_verdicts import allowed_slopes
from orchestrator.spec.reading import read_study
from tests.reporting.typesetting import typeset_tables

STUDIES = sorted((Path(__file__).parents[1] / "studies").glob("*.yaml"))
# Each study's replicates and labels. Any other axis keeps its first few labels.
SMALLER = {
    "highdim_shift": (10, {"n": [20, 50, 100], "d": 50, "n_test": 100, "alpha": [0.5]}),
    "large_scale": (20, {"n": [1000, 10_000, 100_000, 500_000]}),
    "multiple_descent": (30, {"n": [60, 300], "lam": [1e-4, 1e-3]}),
    "quickstart": (10, {"n": [20, 100], "n_test": 100}),
    "satl_dimension": (16, {"d": [2], "n": [250, 1000], "C": [0.7, 1, 1.3, 1.6]}),
    "satl_fixed_target": (30, {"h": [1], "alpha": [2], "n_source": [100, 1500]}),
    "satl_growing_target": (30, {"h": [1], "alpha": [2], "n": [50, 150]}),
    "satl_rates": (100, {"alpha": [2], "n": [1000, 3000], "C": [0.25, 0.5, 1, 1.5, 2]}),
    "satl_saturation": (
        60,
        {"order": [0.6, 3], "n": [100, 400], "C": [0.015, 0.03, 0.06, 1.5, 3, 6]},
    ),
    "satl_wide": (20, {"alpha": [2], "n": [1000, 30000], "C": [0.3, 0.6, 1.2, 2.4]}),
    "shift_bias_rate": (20, {"n": [50, 200], "alpha": [1], "C": [0.01, 1], "n_test": 100}),
    "shift_linearization": (10, {"n": [50, 200], "n_test": 100}),
    "shift_second_peak": (2, {"n": [15, 60, 250], "n_test": 100}),
    "shift_weighting": (10, {"h": [0.5, 8], "C": [1e-4, 0.1], "n_test": 100}),
}
FALSE_CLAIMS = {"Lemma 4.3 as printed"}
# Deciding these takes more rows or replicates than a test can afford.
CLOSE_CALLS = {
    ("satl_fixed_target", "SATL beats its baselines"),
    ("satl_growing_target", "SATL beats its baselines"),
    ("satl_growing_target", "Theorem 4.1"),
    ("satl_rates", "Theorem 3.1"),
    ("satl_saturation", "A rough Matérn kernel saturates"),
    ("satl_saturation", "A smooth kernel does not"),
    ("shift_bias_rate", "Corollary 4.5.1"),
    ("shift_bias_rate", "Theorem 4.6"),
    ("shift_linearization", "Lemma 4.2"),
}


def selected(study, name):
    return [plot.select[name][0] for plot in study.reports.figures if name in plot.select]


@pytest.mark.slow
@pytest.mark.parametrize("spec", STUDIES, ids=lambda spec: spec.stem)
def test_a_ready_study_runs_and_reaches_its_verdicts(lab, spec):
    study = read_study(spec)
    zipped = {name for group in study.zip for name in group}
    overrides = {
        name: sorted({*labels[: 3 if name == "n" else 2].tolist(), *selected(study, name)})
        for name, labels in study.grid.axes.items()
        if labels.dtype.kind != "U" and name not in zipped
    }
    if spec.stem in SMALLER:
        seeds, smaller = SMALLER[spec.stem]
        overrides |= smaller | {"seed": {"count": seeds}}
    ds = lab.submit(spec=spec, overrides=overrides)
    assert set(ds["status"].values.ravel()) <= {1, 3}, set(ds["cell_error"].values.ravel())
    if "solver_error" in ds:
        assert not (ds["solver_error"] > 100 * ds["tol"]).any()
    report = orchestrator.report(ds)
    typeset_tables(report, Path())
    assert len(report.figures) >= len(study.reports.figures) > 0
    assert len({verdict.claim for verdict in report.verdicts}) == len(study.reports.expect)
    for verdict in report.verdicts:
        claim = verdict.claim.partition(":")[0]
        is_false = claim in FALSE_CLAIMS or "fbe" in verdict.at.get("estimator", "")
        if (spec.stem, claim) not in CLOSE_CALLS or verdict.verdict != "inconclusive":
            assert verdict.verdict == ("contradicted" if is_false else "supported"), str(verdict)
        elif "slope" in (found := verdict.numbers):
            least, most = allowed_slopes(found)
            assert least <= found["slope"] <= most or found["se"] < 0.075, str(verdict)
        elif "smaller" in found:
            assert found["smaller"] < found["larger"], str(verdict)
        else:
            assert (found["ratio"] > 1) == is_false, str(verdict)


def test_the_headline_studies_have_the_papers_sizes():
    sizes = {spec.stem: read_study(spec).grid.size for spec in STUDIES}
    assert (sizes["highdim_shift"], sizes["satl_rates"]) == (1440, 672_000)
