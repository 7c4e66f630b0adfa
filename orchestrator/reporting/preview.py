"""A report's figures and verdicts, for the page that shows a run under way."""

import base64
from typing import Any

from orchestrator.analysis.verdicts import Verdict, worst_first
from orchestrator.reporting.document import Report
from orchestrator.reporting.figures.figure import Figure
from orchestrator.reporting.text.pieces import Text, spans
from orchestrator.reporting.wording import Wording

MAX_FIGURES = 8
MAX_VERDICTS = 12


def preview(report: Report, narrow: bool) -> dict[str, Any]:
    """Plain values, with each picture as a PNG in base 64, and each text as its `spans`."""
    content, wording = report.to_dict(), report._wording
    figures = [
        {
            "name": figure.name,
            "caption": figure.caption,
            "wide": _picture(figure),
            "stacked": narrow and figure._stacked and _picture(figure._stacked),
        }
        for figure in list(report.figures.values())[:MAX_FIGURES]
    ]
    omissions = content["omissions"]
    if more := len(report.figures) - len(figures):
        omissions.append(f"The report has {more} more.")
    return {
        "done": content["cells"]["done"],
        "figures": figures,
        "claims": [_claim(wording.claim(e), verdicts, wording) for e, verdicts in report._claims],
        "omissions": [spans(wording.prose(text)) for text in omissions],
    }


def _picture(figure: Figure) -> dict[str, Any]:
    return {"png": base64.b64encode(figure.png).decode(), "width": figure.width}


def _claim(claim: Text, verdicts: list[Verdict], wording: Wording) -> dict[str, Any]:
    if len(verdicts) > MAX_VERDICTS:
        verdicts = worst_first(verdicts)
    shown = []
    for verdict in verdicts[:MAX_VERDICTS]:
        place = (*wording.settings(verdict.at), ": ") if verdict.at else ()
        finding = spans([*place, *wording.prose(" ".join([verdict.finding, *verdict.notes]))])
        shown.append({"verdict": verdict.verdict, "finding": finding})
    return {"claim": spans(claim), "verdicts": shown, "more": len(verdicts) - len(shown)}
