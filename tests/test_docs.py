"""The manual's examples run, and its links lead somewhere.

A page's Python blocks run in order, in a folder made by `orchestrator init`. A block that follows
`<!-- file: NAME -->` is saved as NAME, one that follows `<!-- edit: NAME -->` is a diff to it, and
one that follows `<!-- not run -->` is left alone. The tutorial's commands run too, and each of its
text blocks is part of what they have printed, where … stands for the rest of a line.
"""

import re
import shlex
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner

import orchestrator
from orchestrator.cli.main import main

ROOT = Path(__file__).parents[1]
TUTORIAL = ROOT / "docs" / "tutorial.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (\w+: \S+|not run) -->\s*)?^```(\w*)\n(.*?)^```", re.M | re.S)
DECIMAL = re.compile(r"-?\d+\.\d+")


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def apply_diff(path, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new) if old else text + new, encoding="utf-8")


def command(line, client):
    arguments = shlex.split(line.removeprefix("orchestrator "))
    if arguments[0] == "submit" and "--cluster" not in arguments:
        arguments += ["--cluster", client.scheduler.address]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def worded(line, number=float):
    return DECIMAL.sub("#", line.strip()), [number(each) for each in DECIMAL.findall(line)]


def to_the_last_digit(text):
    return pytest.approx(float(text), abs=1.1 * 10 ** -len(text.partition(".")[2]))


WITH_CODE = [page for page in PAGES if any(b[:2] == ("", "python") for b in blocks(page))]


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_examples_run(lab, page, shared_client, monkeypatch):
    printed = "" if page == TUTORIAL else command("init", shared_client)
    submit = partial(orchestrator.submit, client=shared_client)  # a cluster a page would be slow
    monkeypatch.setattr(orchestrator, "submit", submit)
    monkeypatch.syspath_prepend(Path.cwd())
    namespace = {}
    for mark, language, text in blocks(page):
        if mark.startswith("file:"):
            lab.write(mark.removeprefix("file: "), text)
        elif mark.startswith("edit:"):
            apply_diff(Path(mark.removeprefix("edit: ")), text)
        elif language == "python" and not mark:
            exec(compile(text, page.name, "exec"), namespace)
        elif page == TUTORIAL and language == "sh" and not mark:
            printed += "".join(command(line, shared_client) for line in text.splitlines())
        elif page == TUTORIAL and language == "text":
            for line in text.splitlines():
                start, cut, _ = line.partition(" …")
                found = (
                    each.strip()[: len(start) if cut else None] for each in printed.splitlines()
                )
                assert worded(start, to_the_last_digit) in map(worded, found)
    for cube in Path("results").glob("*.zarr"):
        assert not (orchestrator.open_cube(cube)["status"] == 2).any()


def test_the_readme_opens_with_a_ready_study():
    shown = next(text for _, language, text in blocks(PAGES[0]) if language == "yaml")
    assert shown == (ROOT / "studies" / "multiple_descent.yaml").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_mathematics_survives_markdown(page):
    """A repository's view reads the Markdown first: escapes, emphasis and a table's bars."""
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    pieces = re.sub(r"^\$\$\n.*?^\$\$", "", prose, flags=re.M | re.S).split("$")
    assert len(pieces) % 2 == 1
    assert [each for each in pieces[1::2] if re.search(r"\\\W|[*|\n]|^ | $", each)] == []
    assert [each for each in pieces[::2] if "^(" in each] == []
