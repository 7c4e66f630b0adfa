"""Tables through pdflatex, as an author would use them."""

import re
import shutil
import subprocess
from collections import defaultdict

import pytest


def typeset(sources, folder, size=10):
    """The printed words. Each source gets only the packages that its first line names."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs the packages texlive-latex-recommended and poppler-utils")
    papers = defaultdict(list)
    for i, source in enumerate(sources):
        (folder / f"table{i}.tex").write_text(source, "utf-8")
        papers[source.splitlines()[0].removeprefix("% ")].append(rf"\input{{table{i}}}\par\bigskip")
    words = ""
    for i, (preamble, inputs) in enumerate(papers.items()):
        lines = [rf"\documentclass[{size}pt]{{article}}", preamble, r"\begin{document}", *inputs]
        (folder / f"paper{i}.tex").write_text("\n".join([*lines, r"\end{document}"]))
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", f"paper{i}"]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        log = (folder / f"paper{i}.log").read_text(errors="replace")
        assert done.returncode == 0, log[-1500:]
        assert not re.findall("Overfull.*|Missing character.*", log)
        words += subprocess.check_output(
            ["pdftotext", "-layout", folder / f"paper{i}.pdf", "-"]
        ).decode()
    return words


def typeset_tables(report, folder):
    """At the smallest and the largest size of an article, since either may be the tighter."""
    for size in (10, 12):
        assert typeset([table.latex() for table in report.tables.values()], folder, size)
