"""The manual's examples run, and its links lead somewhere.

A page's Python blocks run in order, in a folder made by `orchestrator init`. A block that follows
`<!-- file: NAME -->` is saved as NAME, and one that follows `<!-- not run -->` is left alone.
"""

import re
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner

import orchestrator
from orchestrator.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (file: \S+|not run) -->\s*)?^```(\w*)\n(.*?)^```", re.M | re.S)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


WITH_CODE = [page for page in PAGES if any(b[:2] == ("", "python") for b in blocks(page))]


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_examples_run(lab, page, shared_client, monkeypatch):
    assert CliRunner().invoke(main, ["init"]).exit_code == 0
    submit = partial(orchestrator.submit, client=shared_client)  # a cluster a page would be slow
    monkeypatch.setattr(orchestrator, "submit", submit)
    monkeypatch.syspath_prepend(Path.cwd())
    namespace = {}
    for mark, language, text in blocks(page):
        if mark.startswith("file:"):
            lab.write(mark.removeprefix("file: "), text)
        elif language == "python" and not mark:
            exec(compile(text, page.name, "exec"), namespace)
    for cube in Path("results").glob("*.zarr"):
        assert not (orchestrator.open_cube(cube)["status"] == 2).any()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
