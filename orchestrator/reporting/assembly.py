"""From a cube and what its study asks, to a report."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import xarray as xr

from orchestrator.analysis.expectations import judge
from orchestrator.analysis.origins import with_nested_attrs
from orchestrator.analysis.scope import Scope
from orchestrator.errors import InputError
from orchestrator.reporting.document import Report
from orchestrator.reporting.figures.default_plots import default_plots
from orchestrator.reporting.figures.drawing.styles import read_style
from orchestrator.reporting.figures.figure import Figure, figure_name, make_figures
from orchestrator.reporting.folder import file_stems
from orchestrator.reporting.labels import Labeller
from orchestrator.reporting.page.overview import failed_cells, failure_table, read_overview
from orchestrator.reporting.tables import results
from orchestrator.reporting.tables.pivots import pivot_name, pivot_table
from orchestrator.reporting.tables.table import Table
from orchestrator.reporting.text.pieces import plain
from orchestrator.reporting.wording import Wording
from orchestrator.spec.plots import Plot
from orchestrator.spec.reports import Match, Rate, ReportSpec

MAX_PAGES = 12
MAX_DEFAULT_PAGES = 2


def build_report(
    ds: xr.Dataset, spec: ReportSpec | None = None, style: Path | None = None
) -> Report:
    """`spec` is by default the cube's own. What cannot be drawn or tabulated gets a message."""
    if not isinstance(ds, xr.Dataset):
        raise InputError("A report needs a whole cube, as open_cube returns it.")
    ds = with_nested_attrs(ds)
    if spec is None:
        stored = ds.attrs.get("spec", {})
        spec = ReportSpec(**{key: stored[key] for key in ReportSpec.model_fields if key in stored})
    rc, scope = read_style(style), Scope.of(ds, spec.over)
    labeller = Labeller.of(spec.labels, scope)
    wording = Wording(labeller)
    omissions: dict[str, list[str]] = {"figures": [], "tables": []}

    @contextmanager
    def explaining(kind: str, name: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            omissions[f"{kind}s"].append(f"{kind.title()} “{name}”: {error}")

    figures: list[Figure] = []
    rates = [entry for entry in spec.expect if isinstance(entry, Rate)]
    pages = MAX_PAGES if spec.figures else MAX_DEFAULT_PAGES
    for plot in spec.figures or default_plots(scope, spec):
        with explaining("figure", figure_name(plot)):
            for figure in make_figures(scope, _as_claimed(plot, spec), rates, labeller, rc, pages):
                figures.append(figure)

    tables: list[Table] = []
    for pivot in spec.tables:
        with explaining("table", pivot_name(pivot)):
            tables.append(pivot_table(scope, pivot, labeller))
    pivots = len(tables)
    for comparison in spec.compare:
        with explaining("table", results.comparison_name(comparison)):
            tables.append(results.comparison_table(scope, comparison, labeller))
    asked = len(tables)
    judgements = [judge(scope, entry) for entry in spec.expect]
    for judgement in judgements:
        tables += results.expectation_tables(judgement, f"{plain(wording.claim(judgement.entry))}.")
    if scope.outputs and scope.done.any():
        with explaining("table", "means"):
            tables.append(results.means_table(scope))
    failed = failed_cells(scope, spec.names_measured)
    tables += [failure_table(failed)] if len(failed) else []
    tables = [replace(table, _labeller=labeller) for table in tables]

    return Report(
        [verdict for judgement in judgements for verdict in judgement.verdicts],
        dict(zip(file_stems(figure.name for figure in figures), figures, strict=True)),
        dict(zip(file_stems(table.name for table in tables), tables, strict=True)),
        read_overview(ds, scope, failed),
        omissions,
        pivots,
        asked,
        [(each.entry, each.verdicts) for each in judgements if each.verdicts],
        wording,
    )


def _as_claimed(plot: Plot, spec: ReportSpec) -> Plot:
    """A formula that a `match` holds the data to has no free constant, so it is not scaled."""
    matched = {"".join(entry.to.split()) for entry in spec.expect if isinstance(entry, Match)}
    drawn = {"".join(text.split()) for text in plot.reference}
    is_exact = plot.scale_reference is None and drawn and drawn <= matched
    return plot.model_copy(update={"scale_reference": False}) if is_exact else plot
