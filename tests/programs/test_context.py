"""What changes a cell's numbers besides the syntax that its function names."""

import json
import subprocess
from pathlib import Path

import pytest

import orchestrator
from orchestrator import InputError
from orchestrator.engine.planning.identity import context_changes
from orchestrator.programs import program
from orchestrator.programs.freezing import freeze
from orchestrator.programs.own_edits import own_edits
from orchestrator.spec.reading import read_study


def context():
    return freeze("mine.py:run", Path.cwd()).context


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        ("df.query('x > @CUT')", True),
        ("df.query(f'x > {df} * @CUT')", True),
        ("df.query(df.condition)", True),
        ("df.fit('y ~ clip(x)')", True),
        ("run.__globals__[df]", True),
        ("df.query('x > 1')", False),
        ("'About CUT.'", False),
    ],
)
def test_a_constant_that_is_read_through_a_string_counts(lab, body, counts):
    lab.write("mine.py", f"CUT = 1\ndef clip(x): return CUT\ndef run(df):\n {body}")
    before = context()
    lab.edit("mine.py", "CUT = 1", "CUT = 2")
    assert (context() != before) == counts


@pytest.mark.parametrize(
    ("code", "name", "counts"),
    [
        ("os.environ['MY_NOISE']", "MY_NOISE", True),
        ("os.environ.get('MY_NOISE', 1)", "MY_NOISE", True),
        ("os.getenv(key='MY_NOISE')", "MY_NOISE", True),
        ("'MY_NOISE' in variables", "MY_NOISE", True),
        ("[os.getenv(k) for k in ['MY_NOISE']]", "MY_NOISE", True),
        ("variables[f'MY_{run}']", "MY_NOISE", True),
        ("os.path.expandvars('$MY_NOISE/x')", "MY_NOISE", True),
        ("os.environ['OTHER'], 'MY_NOISE'", "MY_NOISE", False),
        ("os.environ['TEMP']", "TEMP", True),
        ("os.environ['PGPASSWORD']", "PGPASSWORD", False),
        ("os.environ['SLURM_JOB_ID']", "SLURM_JOB_ID", False),
        ("os.environ['MY_API_KEY']", "MY_API_KEY", False),
    ],
)
def test_an_environment_variable_counts(lab, monkeypatch, code, name, counts):
    lab.write("mine.py", "import helper\ndef run(): ...")
    lab.write("helper.py", f"import os\nfrom os import environ as variables\ndef f(): {code}")
    monkeypatch.delenv(name, raising=False)
    seen = [context()]
    for value in ("", "5"):
        monkeypatch.setenv(name, value)
        seen.append(context())
    assert len(set(map(json.dumps, seen))) == (3 if counts else 1)


def test_workers_use_the_drivers_variable_and_a_change_is_refused(lab, monkeypatch, shared_client):
    lab.write("mine.py", "import os\nK = os.getenv('NOISE', 1)\ndef run(i): return {'y': int(K)}")
    monkeypatch.setenv("NOISE", "7654321")  # after the workers have started
    assert lab.submit({"i": [0]})["y"].item() == 7654321
    assert "7654321" not in (lab.cube / "zarr.json").read_text()
    monkeypatch.delenv("NOISE")
    with pytest.raises(InputError, match=r"environment variable NOISE\) changed since 1 stored"):
        lab.submit({"i": [0, 1]})
    ds = lab.submit(accept_code_change=True)
    assert ds["y"].values.tolist() == [7654321, 1]
    assert "mix 2 versions" in orchestrator.report(ds, spec={"over": None}).text()
    assert lab.submit()["y"].count() == 2


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("data: os.PathLike", "a.txt"),
        ("data: str | os.PathLike[str]", ["a.txt", "absent.txt", "."]),
        ("data", Path("a.txt")),
        ("data: str", [Path("a.txt")]),
        ("data=Path('a.txt')", None),
    ],
)
def test_a_file_given_as_a_path_counts(lab, parameter, value):
    lab.write("mine.py", f"import os\nfrom pathlib import Path\ndef run({parameter}): ...")
    spec = {"experiment": "mine.py:run", "grid": {"data": value} if value else {}}
    lab.write("a.txt", "1")
    runs = [{"id": 1, "context": read_study(spec).program.context}]
    assert context_changes(read_study(spec), runs, "experiment") == {1: []}
    lab.write("a.txt", "2")
    assert context_changes(read_study(spec), runs, "experiment") == {1: ["the file a.txt"]}


def test_a_run_that_recorded_no_context_is_held_to_the_first_that_did(lab, monkeypatch):
    spec = {"experiment": "sobolev_rate", "grid": {"n": 10}}
    monkeypatch.setattr(program, "own_edits", lambda: {"solvers": "edited"})
    runs = [{"id": 1}, {"id": 2, "context": {"experiment": {"solvers": ""}}}]
    assert context_changes(read_study(spec), runs[:1], "experiment") == {1: []}
    assert context_changes(read_study(spec), runs, "experiment") == {1: ["solvers"], 2: ["solvers"]}


def test_an_edit_to_the_solvers_counts_and_an_upgrade_does_not(lab):
    def git(folder, *arguments):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        subprocess.run(
            ["git", "-C", folder, *identity, *arguments], check=True, capture_output=True
        )

    lab.write("published/solvers/direct.py", "JITTER = 1")
    published = Path("published").resolve()
    without_history = own_edits(published)
    lab.edit("published/solvers/direct.py", "1", "2")
    assert own_edits(published).keys() == without_history.keys()
    assert own_edits(published) != without_history

    for step in (["init"], ["add", "."], ["commit", "-m", "one"], ["clone", ".", "../clone"]):
        git("published", *step)
    clone = Path("clone").resolve()
    clean = own_edits(clone)
    assert clean == own_edits(Path("/lib/site-packages"))
    lab.edit("published/solvers/direct.py", "2", "3")
    assert own_edits(published) != clean
    git("published", "commit", "-am", "two")
    git("clone", "pull")
    lab.edit("clone/solvers/direct.py", "3", "3  # a comment")
    assert own_edits(clone) == clean
    lab.edit("clone/solvers/direct.py", "3", "4")
    edited = own_edits(clone)
    git("clone", "commit", "-am", "mine")
    assert clean != edited == own_edits(clone)
