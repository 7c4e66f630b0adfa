"""A report's figures and verdicts, for the page that shows a run under way."""

import base64
from itertools import groupby
from typing import Any

from orchestrator.analysis.verdicts import Outcome, Verdict
from orchestrator.reporting.document import Report

MAX_FIGURES = 8
MAX_VERDICTS = 12


def preview(report: Report, narrow: bool) -> dict[str, Any]:
    """Plain values, with each picture as a PNG in base 64."""
    content = report.to_dict()
    figures = [
        {
            "name": figure.name,
            "caption": figure.caption,
            "png": base64.b64encode(figure.png).decode(),
            "width": figure.width,
        }
        for figure in list(report.figures.values())[:MAX_FIGURES]
    ]
    more = len(report.figures) - len(figures)
    claims = groupby(report.verdicts, lambda verdict: verdict.claim)
    return {
        "done": content["cells"]["done"],
        "figures": figures,
        "claims": [_claim(claim, list(verdicts)) for claim, verdicts in claims],
        "omissions": content["omissions"] + [f"The report has {more} more."] * (more > 0),
    }


def _claim(claim: str, verdicts: list[Verdict]) -> dict[str, Any]:
    if len(verdicts) > MAX_VERDICTS:
        verdicts.sort(key=lambda verdict: list(Outcome).index(verdict.verdict))
    shown = [
        {"verdict": v.verdict, "finding": " ".join([f"{v.where}:"] * bool(v.at) + [v.finding])}
        for v in verdicts[:MAX_VERDICTS]
    ]
    return {"claim": claim, "verdicts": shown, "more": len(verdicts) - len(shown)}
