"""The report as one HTML page, with its pictures inside it."""

import base64
import gzip
import math
from collections.abc import Mapping
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from orchestrator.analysis.rate_verdicts import allowed_slopes
from orchestrator.analysis.verdicts import Verdict
from orchestrator.errors import counted
from orchestrator.reporting.text.pieces import Text, spans

SPARKLINE_HEIGHT = 56
MAX_PLAIN_BYTES = 1_000_000
_MEDIA = {"pdf": "application/pdf", "png": "image/png", "csv": "text/csv", "tex": "text/x-tex"}


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda content: base64.b64encode(content).decode(),
        "counted": counted,
        "download": _download,
        "duration": _duration,
        "html": _html,
        "sparkline": _sparkline,
    }
    return environment


def _html(text: Text) -> Markup:
    tagged = Markup("<{0}>{1}</{0}>")
    return Markup().join(tagged.format(tag, words) if tag else words for tag, words in spans(text))


def _download(content: bytes, name: str) -> Mapping[str, str]:
    """A file as a link that holds it. A long table is compressed, to keep the page small."""
    kind = name.rpartition(".")[2]
    media = _MEDIA[kind]
    if kind == "csv" and len(content) > MAX_PLAIN_BYTES:
        content = gzip.compress(content, compresslevel=3, mtime=0)
        name, kind, media = f"{name}.gz", "csv.gz", "application/gzip"
    url = f"data:{media};base64,{base64.b64encode(content).decode()}"
    return {"name": name, "kind": kind, "url": url}


def _duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{float(f'{seconds / size:.3g}'):,g} {unit}"
    return f"{seconds * 1e6:.0f} µs"


def _sparkline(verdict: Verdict) -> Mapping[str, Any] | None:
    """The SVG y coordinates of a rate's local slopes, and of the band that the theory allows."""
    fit = verdict.numbers
    if len(fit.get("local", ())) < 2 or not math.isfinite(fit["exponent"]):
        return None
    band = allowed_slopes(fit)
    windows = [[window[key] for key in ("low", "slope", "high")] for window in fit["local"]]
    finite = list(filter(math.isfinite, chain(band, [fit["exponent"]], *windows)))
    top, span = max(finite) + 0.02, max(finite) - min(finite) + 0.04

    def height(slope: float) -> float:
        y = 3 + (SPARKLINE_HEIGHT - 6) * (top - slope) / span
        return round(min(max(y, 0), SPARKLINE_HEIGHT), 1)

    return {
        "band": [height(end) for end in band],
        "exponent": height(fit["exponent"]),
        "windows": [[height(w[1] if math.isnan(v) else v) for v in w] for w in windows],
        "words": ", ".join(f"{window[1]:.2f}" for window in windows),
    }
