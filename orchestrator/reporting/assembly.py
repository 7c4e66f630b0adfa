"""From a cube and what its study asks, to a report."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import xarray as xr

from orchestrator.analysis.expectations import judge
from orchestrator.analysis.origins import with_nested_attrs
from orchestrator.analysis.scope import Scope
from orchestrator.analysis.verdicts import Judgement
from orchestrator.errors import InputError
from orchestrator.reporting.document import Report
from orchestrator.reporting.figures.default_plots import default_plots
from orchestrator.reporting.figures.drawing.styles import read_style
from orchestrator.reporting.figures.figure import Figure, figure_name, make_figures
from orchestrator.reporting.folder import file_stems
from orchestrator.reporting.labels import Labeller
from orchestrator.reporting.page.failures import failed_cells, failure_groups, failure_table
from orchestrator.reporting.page.overview import read_overview
from orchestrator.reporting.tables import results
from orchestrator.reporting.tables.pivots import pivot_name, pivot_table
from orchestrator.reporting.tables.table import Table
from orchestrator.reporting.text.pieces import plain
from orchestrator.reporting.wording import Wording
from orchestrator.spec.reports import Bound, Claim, Lower, Match, Peak, Rate, ReportSpec, Trough

__all__ = ["Report", "build_report"]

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
        spec = ReportSpec.model_validate(
            {k: stored[k] for k in ReportSpec.model_fields if k in stored}
        )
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
            for figure in make_figures(scope, plot, rates, labeller, rc, pages):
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
    for entry, judgement in zip(spec.expect, judgements, strict=True):
        tables += _expectation_tables(entry, judgement, f"{plain(wording.claim(entry))}.")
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
        read_overview(ds, scope, failure_groups(failed, ds)),
        omissions,
        pivots,
        asked,
        list(zip(spec.expect, (len(each.verdicts) for each in judgements), strict=True)),
        wording,
    )


def _expectation_tables(entry: Claim, judgement: Judgement, caption: str) -> list[Table]:
    if not judgement.fields:
        return []
    if isinstance(entry, Bound):
        return [results.bound_table(entry.name or f"bound {entry.bound}", caption, judgement)]
    if isinstance(entry, Match):
        name = entry.name or f"match {entry.match} to {entry.to}"
        return [results.match_table(name, caption, judgement)]
    if isinstance(entry, Lower):
        return [results.order_table(entry.name or f"order of {entry.lower}", caption, judgement)]
    if isinstance(entry, Peak | Trough):
        name = entry.name or f"{entry.of_outputs[0]} of {entry.output}"
        return [results.extremum_table(name, caption, judgement)]
    name = entry.name or f"rate of {entry.rate}"
    local = results.local_slope_table(f"{name}, local slopes", judgement)
    return [results.rate_table(name, caption, judgement), *([local] if len(local.data) else [])]
