"""A finished report, and its forms: words, JSON, a page and a folder."""

import json
import math
import os
from collections import Counter
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from orchestrator.analysis.verdicts import Outcome, Verdict, worst_first
from orchestrator.locations import local_path
from orchestrator.reporting.figures.figure import Figure
from orchestrator.reporting.folder import write_folder
from orchestrator.reporting.page.overview import Overview
from orchestrator.reporting.tables.table import Table, to_csv
from orchestrator.reporting.wording import Wording
from orchestrator.spec.reports import Claim

MAX_LINES = 12
# An expectation that applies nowhere is likely a mistake, so it goes ahead of the supported ones.
URGENCY = [Outcome.CONTRADICTED, Outcome.INCONCLUSIVE, Outcome.NOT_APPLICABLE, Outcome.SUPPORTED]


@dataclass(frozen=True, repr=False)
class Report:
    """What `report` returns.

    Attributes
    ----------
    verdicts : list of Verdict
        In the study's order.
    figures : dict of str to Figure
        By the stems of their files.
    tables : dict of str to Table
        Likewise.
    """

    verdicts: list[Verdict]
    figures: dict[str, Figure]
    tables: dict[str, Table]
    _overview: Overview
    _omissions: dict[str, list[str]]
    _pivots: int  # the study's `tables`, which come first
    _asked_tables: int  # those, and then its comparisons
    _claims: list[tuple[Claim, list[Verdict]]]  # the expectations that have verdicts
    _wording: Wording

    @property
    def contradicted(self) -> bool:
        """Whether any verdict is."""
        return any(verdict.verdict == Outcome.CONTRADICTED for verdict in self.verdicts)

    def text(self) -> str:
        """The comparisons and the verdicts in plain words."""
        lines = list(self._overview.warnings)
        for table in islice(self.tables.values(), self._pivots, self._asked_tables):
            rows = table.rounded(MAX_LINES).to_string(index=False).splitlines()
            if more := max(0, len(table.data) - MAX_LINES):
                rows.append(f"and {more:,} more in the report")
            lines += ["", table.caption, *(f"  {line}" for line in [*rows, *table.notes])]
        for _, claim in self._claims:
            verdicts = worst_first(claim) if len(claim) > MAX_LINES else claim
            lines += ["", verdicts[0].claim]
            for verdict in verdicts[:MAX_LINES]:
                place = f"{verdict.where}: " if verdict.at else ""
                lines.append(f"  {verdict.verdict:<14}  {place}{verdict.finding}")
                lines += [f"{'':18}{note}" for note in verdict.notes]
            if rest := verdicts[MAX_LINES:]:
                lines.append(f"  and {len(rest):,} more: {_tally(rest)}")
        lines += ["", *self._omissions["figures"], *self._omissions["tables"], self._summary()]
        # A label could otherwise send control codes to the terminal.
        return "\n".join("".join(filter(str.isprintable, line)) for line in lines).strip()

    def to_dict(self) -> dict[str, Any]:
        """Plain values for strict JSON: a number that is not finite is None."""
        verdicts = [asdict(verdict) for verdict in self.verdicts]
        tables = {stem: _described(table) for stem, table in self.tables.items()}
        for stem in list(tables)[: self._asked_tables]:
            tables[stem]["rows"] = self.tables[stem].data.to_dict("records")
        content: dict[str, Any] = _strict(
            {
                "name": self._overview.name,
                "contradicted": self.contradicted,
                "stale": None,
                "verdicts": [verdict | verdict.pop("numbers") for verdict in verdicts],
                "figures": {stem: _described(figure) for stem, figure in self.figures.items()},
                "tables": tables,
                "omissions": [*self._omissions["figures"], *self._omissions["tables"]],
            }
            | asdict(self._overview)
        )
        return content

    def write(self, directory: str | os.PathLike[str]) -> Path:
        """Write the page, the figures and the tables, and return the page's path."""
        texts = {"report.json": json.dumps(self.to_dict(), indent=1, allow_nan=False)}
        files: dict[str, bytes] = {}
        for stem, figure in self.figures.items():
            files |= {f"figures/{stem}.png": figure.png, f"figures/{stem}.pdf": figure.pdf}
            texts[f"figures/{stem}.csv"] = to_csv(figure.data)
        for stem, table in self.tables.items():
            texts |= {f"tables/{stem}.csv": table.csv(), f"tables/{stem}.tex": table.latex()}
        files |= {name: text.encode(errors="replace") for name, text in texts.items()}
        files["index.html"] = self._html("page.html", files).encode(errors="replace")
        write_folder(local_path(directory), files)
        return Path(directory) / "index.html"

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return self._html("report.html", {})

    def _html(self, template: str, files: dict[str, bytes]) -> str:
        """The page carries the `files` that it offers for download."""
        from orchestrator.reporting.page.rendering import templates

        claims = [(entry, worst_first(verdicts)) for entry, verdicts in self._claims]
        claims.sort(key=lambda claim: URGENCY.index(claim[1][0].verdict))
        page = templates().get_template(template)
        return page.render(
            overview=self._overview,
            tally=self._summary(),
            claims=[(entry, verdicts, _tally(verdicts)) for entry, verdicts in claims],
            wording=self._wording,
            figures=self.figures,
            tables=self.tables,
            open_tables=self._asked_tables,
            omissions=self._omissions,
            files=files,
        )

    def _summary(self) -> str:
        if not self.verdicts:
            return "No verdicts: the study has no `expect` entries."
        return f"Verdicts: {_tally(self.verdicts)}."


def _tally(verdicts: list[Verdict]) -> str:
    counts = Counter(verdict.verdict for verdict in verdicts)
    return ", ".join(f"{counts[o]:,} {o.replace('_', ' ')}" for o in Outcome if counts[o])


def _described(item: Figure | Table) -> dict[str, Any]:
    return {"name": item.name, "caption": item.caption, "notes": item.notes}


def _strict(value: object) -> Any:
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return str(value) if isinstance(value, str) else value
