"""Every ready study runs to a report, at a reduced size."""

from pathlib import Path

import pytest

import orchestrator
from orchestrator.spec.reading import read_study

STUDIES = sorted((Path(__file__).parents[1] / "studies").glob("*.yaml"))
SMALLER = {"large_scale": {"n": [300, 600]}, "highdim_shift": {"d": 50, "n_test": 100}}


def selected(study, name):
    return [plot.select[name][0] for plot in study.reports.figures if name in plot.select]


@pytest.mark.parametrize("spec", STUDIES, ids=lambda spec: spec.stem)
def test_a_ready_study_runs_and_reports(lab, spec):
    study = read_study(spec)
    zipped = {name for group in study.zip for name in group}
    overrides = {
        name: sorted({*labels[: 3 if name == "n" else 2].tolist(), *selected(study, name)})
        for name, labels in study.grid.axes.items()
        if labels.dtype.kind != "U" and name not in zipped
    }
    ds = lab.submit(spec=spec, overrides=overrides | SMALLER.get(spec.stem, {}))
    assert set(ds["status"].values.ravel()) <= {1, 3}, set(ds["cell_error"].values.ravel())
    if "solver_error" in ds:
        assert not (ds["solver_error"] > 100 * ds["tol"]).any()
    report = orchestrator.report(ds)
    assert len(report.figures) >= len(study.reports.figures) > 0
    assert len(report.verdicts) >= len(study.reports.expect)


def test_the_headline_studies_have_the_papers_sizes():
    sizes = {spec.stem: read_study(spec).grid.size for spec in STUDIES}
    assert (sizes["highdim_shift"], sizes["satl_rates"]) == (1440, 672_000)
