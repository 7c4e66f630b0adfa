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
    "covariance_ranks": {"n": [15, 90], "r": [30, 60]},
    "digits_curve": {"n": [20, 40], "keep": "target in [3, 8]"},
    "just_interpolate": {"n": 30, "keep": ["target in [3, 8]", "target in [4, 7]"]},
    "negative_lam": {"n": 80, "d": 20},
    "outside_the_rkhs": {"n": [50, 100]},
    "relu_features": {"n": 30, "d": 10, "N": [10, 30, 60], "n_test": 50},
    "scaling_laws": {"n": [20, 40, 640], "N": [20, 40, 640], "d": 60},
    "several_sources": {"n_source": 10, "h": [0.05, 1], "lam": [1e-4, 0.1]},
    "sup_norm": {"n": [50, 100]},
    "when_to_weight": {"n": 30, "lam": [1e-4, 1e-2]},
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
