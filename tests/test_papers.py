"""The gallery's studies are short YAML, and run to their figures and verdicts."""

from pathlib import Path

import pytest

import orchestrator
from orchestrator.spec.reading import read_study
from tests.reporting.typesetting import typeset_tables

ROOT = Path(__file__).parents[1]
PAPERS = sorted((ROOT / "studies" / "papers").glob("*.yaml"))
# Fewer labels, with those that the study's entries select.
SMALLER = {
    "bounded_ratio": {"n": [50, 80], "B": [2, 6], "weights": ["1"]},
    "divide_and_conquer": {"n": [256, 8192], "parts": [1, 4]},
    "early_stopping": {"n": [25, 50], "t": [1, 100]},
    "gcv": {"n": [50, 250]},
    "nystrom_path": {"centres": [2, 5, 80, 160], "lam": [1e-9, 1e-3]},
    "overfitting": {"n": [90, 120]},
    "power_laws": {"n": [40, 60], "d": 100, "noise": [0, 0.3], "lam": [0, 1e-3]},
    "pseudo_labels": {"n": [100, 200]},
    "random_features": {"n": [50, 100], "c": [0.5]},
    "saturation": {"n": [50, 100], "s": [3.5]},
    "shift_variance": {"n": [40, 80], "alpha": [1]},
    "sketches": {"n": [32, 64]},
    "spectral_bias": {"n": [20, 40]},
    "staircase": {"kappa": [1.2, 1.4], "d": [12]},
    "variance_peak": {"n": [50, 100, 120, 200], "a": [1]},
}


@pytest.mark.slow
@pytest.mark.parametrize("spec", PAPERS, ids=lambda spec: spec.stem)
def test_a_papers_study_runs(lab, spec):
    text, study = spec.read_text(encoding="utf-8"), read_study(spec)
    assert len(text.splitlines()) <= 30 and not study.program.attachments
    assert spec.name in (ROOT / "docs" / "papers.md").read_text(encoding="utf-8")

    ds = lab.submit(spec=spec, overrides=SMALLER[spec.stem] | {"seed": [0, 1, 2]})
    assert set(ds["status"].values.ravel()) <= {1, 3}, set(ds["cell_error"].values.ravel())
    assert not (ds["solver_error"] > 100 * ds["tol"]).any()
    report = orchestrator.report(ds)
    typeset_tables(report, Path())
    assert len(report.figures) >= len(study.reports.figures) > 0
    judged = {each.claim for each in report.verdicts if each.verdict != "not_applicable"}
    assert len(judged) == len(study.reports.expect) > 0
