"""A bundle, as its referee meets it: on another machine, without the author's folder."""

import io
import os
import re
import shutil
import socket
import subprocess
import sys
import textwrap
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

import orchestrator
from orchestrator.cli.main import main
from orchestrator.programs.credentials import blanked
from orchestrator.programs.interface import TOL
from tests.programs.test_notebook import notebook  # noqa: F401

USER, HOST, SECRET = "mgauss", "node7.stats.example.edu", "s3cr3t-0f-th3-auth0r"
STUDY = """\
# By mgauss, on node7.
# Émile Borel <eb@ens.example.fr>, Ada Lovelace, ada@example.org
# Authors: Sophie Germain and Li Wei
description: Does shrinking help? Ask mgauss@stats.example.edu.
experiment: table
grid:
  file: %s
  response: y
  estimator: [ridge, %s:shrunk]  # ours
  n: [10, 20]
  seed: {count: 2}
figures: [{name: decay, x: n, y: test_error}]
"""
PLUG_IN = '''\
"""Written by mgauss in %s."""
import numpy as np
from helpers.weights import FACTOR

API_KEY = "sk-abcdef123456"

def shrunk(X, y):
    mean = FACTOR * y.mean()
    return lambda T: np.full(len(T), mean)
'''


def command(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == code, result.output or result.exception
    return result.output


def unpacked(cube, *options):
    """Its files, which are also put in the folder `referee`."""
    said = command("export", cube, "bundle.zip", *options)
    shutil.rmtree("referee", ignore_errors=True)
    with zipfile.ZipFile("bundle.zip") as archive:
        archive.extractall("referee")
        return {name: archive.read(name) for name in archive.namelist()}, said


def everything(files):
    """All of a bundle's words, with those that its cube compresses."""
    [cube] = Path("referee").rglob("*.zarr")
    ds = orchestrator.open_cube(cube)
    texts = [repr(v.values.tolist()) for v in ds.variables.values() if v.dtype.kind in "UTO"]
    return b"\n".join([*map(str.encode, [*files, *texts]), *files.values()])


def recomputed(lab, monkeypatch, folder="referee", **options):
    monkeypatch.chdir(folder)
    [cube] = Path().rglob("*.zarr")
    old, new = orchestrator.open_cube(cube), lab.submit(out="again.zarr", **options)
    assert (new["status"] == 1).all(), new["cell_error"].values
    outputs = [name for name in new if not name.startswith(("cell_", "solver_"))]
    xr.testing.assert_allclose(old[outputs].reindex_like(new), new[outputs], rtol=TOL, atol=0)
    return new


@pytest.fixture
def author(lab, monkeypatch):
    """A study with a plug-in, a module that it imports, and data from another folder."""
    monkeypatch.setenv("LOGNAME", USER)
    monkeypatch.setenv("HF_TOKEN", SECRET)
    monkeypatch.setattr(socket, "gethostname", lambda: HOST)
    home = Path(USER).resolve()
    x = np.linspace(0, 1, 40)
    lab.write(home / "data/rows.csv", "x,y\n" + "".join(f"{a},{np.sin(6 * a) + 1}\n" for a in x))
    lab.write(home / "paper/ideas.py", PLUG_IN % home)
    lab.write(home / "paper/helpers/weights.py", f"FACTOR = 0.9\nUNUSED = '{SECRET}'\n")
    lab.write(home / "paper/mine.yaml", STUDY % ("../data/rows.csv", home / "paper/ideas.py"))
    lab.submit(spec=home / "paper/mine.yaml", overrides=["n=[10, 25]"], out="mine.zarr")
    shutil.rmtree(home)
    return home


def test_an_anonymous_bundle_names_nobody_and_recomputes(lab, author, monkeypatch):
    files, said = unpacked("mine.zarr", "--anonymous")
    assert {"study.yaml", "ideas.py", "helpers/weights.py", "outside/1/rows.csv"} < files.keys()
    assert b"n: [10, 25]" in files["study.yaml"] and b"# ours" in files["study.yaml"]
    wheel = zipfile.ZipFile(io.BytesIO(next(v for k, v in files.items() if k.endswith(".whl"))))
    words = everything(files | {name: wheel.read(name) for name in wheel.namelist()})
    for private in (USER, "node7", "example.edu", str(Path.cwd()), SECRET, "sk-abc", sys.prefix):
        assert private.encode() not in words
    assert not re.search(b"Borel|Lovelace|Germain|Wei", files["study.yaml"])
    assert "Read the comments" in said
    assert "A credential in ideas.py" in said and "Check" not in said
    assert recomputed(lab, monkeypatch).sizes == {"estimator": 2, "n": 2, "seed": 2}


@pytest.mark.slow
def test_the_readmes_commands_redraw_and_recompute_with_the_bundles_own_wheel(lab, author):
    files, _ = unpacked("mine.zarr", "--anonymous")
    _, *steps = re.findall(r"```sh\n(.*?)```", files["README.md"].decode(), re.DOTALL)
    # In place of the README's first step: the libraries are borrowed, and the wheel is installed.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "clean"], check=True)
    libraries = Path(np.__file__).parents[1]
    next(Path("clean").glob("lib/*/site-packages")).joinpath("libraries.pth").write_text(
        str(libraries)
    )
    script = ["python -m pip install -q --no-index --no-deps --ignore-installed ./*.whl"]
    script += ["python -c 'import orchestrator; print(orchestrator.__file__)'", *steps]
    path = {"PATH": f"{Path('clean/bin').resolve()}:{os.defpath}", "HOME": str(Path.cwd())}
    done = subprocess.run(
        ["bash", "-ec", "\n".join(script)], cwd="referee", env=path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(Path("clean").resolve()))
    assert (
        Path("referee/redrawn/figures/decay.png").read_bytes()
        == files["results/mine.report/figures/decay.png"]
    )
    gap = re.search(r"test_error: largest relative difference (\S+), 0 values not", done.stdout)
    assert float(gap[1]) < TOL and "It matches the cube." in done.stdout


def test_a_bundle_has_the_code_that_ran_and_no_value_from_the_environment(lab, monkeypatch):
    monkeypatch.setenv("MY_SETTING", "kept-to-myself")
    lab.edit("mine.py", "# A comment.", "import os; assert n < 30, os.environ['MY_SETTING']")
    first = Path("mine.py").read_bytes()
    lab.submit({"n": 10, "seed": [0]})
    lab.edit("mine.py", "noise / n", "2 * noise / n")
    second = Path("mine.py").read_bytes()
    lab.submit(
        {"n": [10, 20, 30], "seed": [0]}, accept_code_change=True, out="more.zarr", reuse=lab.cube
    )
    lab.write("mine.py", "edited later")
    command("export", "more.zarr", "copy.zarr")
    files, _ = unpacked("copy.zarr")
    assert (files["mine.py"], files["earlier/run-1/mine.py"]) == (second, first)
    assert b"MY_SETTING" in files["README.md"] and b"mix 2 versions" in files["README.md"]
    assert b"kept-to-myself" not in everything(files)
    assert socket.gethostname().encode() in files["results/study.report/index.html"]


@pytest.mark.slow
def test_files_that_cells_open_and_import_come_too_but_no_private_one(lab, monkeypatch):
    far = Path("far/away/offset.txt").resolve()
    lab.write(far, "1")
    lab.write("project/data/scale.txt", "2")
    lab.write("project/code/later.py", "POWER = 3")
    lab.write("project/code/.env", "A=private-words")
    lab.write("project/code/settings.yaml", "shift: 4\npassword: hunter2\n")
    lab.write(
        "project/code/mine.py",
        f"""
        import importlib, pathlib, sys
        HERE = pathlib.Path(__file__).parent
        def run(n: int, api_key: str):
            sys.path.append(str(HERE))
            if (HERE / ".env").exists():
                (HERE / ".env").read_text()
            y = float((HERE.parent / "data/scale.txt").read_text())
            y *= n ** importlib.import_module("later").POWER
            y += float((HERE / "settings.yaml").read_text().split()[1])
            return {{"y": y + float(open("{far}").read())}}
        """,
    )
    lab.write(
        "project/code/s.yaml", "experiment: mine.py:run\ngrid: {n: [1, 2], api_key: abcd1234}"
    )
    with chdir("project/code"):
        assert (
            lab.submit(spec="s.yaml", out="../../a.zarr", client=None, workers=1)["status"] == 1
        ).all()
    for folder in ("project", "far"):
        shutil.rmtree(folder)
    files, said = unpacked("a.zarr", "--anonymous")
    assert "study/.env is left out" in said and "data/scale.txt" in files
    for private in ("private-words", "hunter2", "abcd1234", "away", str(Path.cwd())):
        assert private.encode() not in everything(files)
    again = recomputed(lab, monkeypatch, "referee/study", client=None, workers=1)
    assert again["y"].values.tolist() == [7, 21]


@pytest.mark.parametrize(
    ("spec", "reference", "folder"),
    [("studies/s.yaml", "../pkg/mine.py", "study"), ("pkg/s.yaml", "mine.py", "pkg")],
    ids=["beside its code", "inside its package"],
)
def test_code_finds_its_package_and_its_data_in_a_bundle(lab, monkeypatch, spec, reference, folder):
    lab.write("project/pkg/__init__.py", "K = 2")
    lab.write("project/pkg/scale.txt", "3")
    code = """\
        # coding: latin-1
        import pathlib, pkg
        def run(n: int):
            scale = float(pathlib.Path(__file__).with_name("scale.txt").read_text())
            return {"y": n * pkg.K * scale + len("é")}
    """
    Path("project/pkg/mine.py").write_text(textwrap.dedent(code), "latin-1")
    lab.write(f"project/{spec}", f"experiment: {reference}:run\ngrid: {{n: [1]}}")
    lab.submit(spec=f"project/{spec}", out="a.zarr")
    shutil.rmtree("project")
    assert "pkg/scale.txt" in unpacked("a.zarr", "--anonymous")[0]
    assert recomputed(lab, monkeypatch, f"referee/{folder}")["y"].item() == 7


def test_a_notebooks_function_and_a_dict_become_files(lab, notebook, monkeypatch):  # noqa: F811
    monkeypatch.setenv("MY_PLACE", "somewhere-private")
    cell = notebook()
    cell(
        """
        import os
        PLACE, TABLE = os.environ["MY_PLACE"], np.arange(4.0)
        def short(n, limit):
            return {"y": TABLE[n] + len(PLACE) + triple(n) + model(n) + (n < limit)}
        """
    )
    lab.submit(
        spec={"experiment": cell("short"), "grid": {"n": range(3), "limit": np.inf}}, out="a.zarr"
    )
    files, _ = unpacked("a.zarr", "--anonymous")
    assert b"notebook_short.py:short" in files["study.yaml"] and "helper.py" in files
    assert b"somewhere-private" not in everything(files) and b"MY_PLACE" in files["README.md"]
    assert recomputed(lab, monkeypatch)["y"].values.tolist() == [18, 25, 32]


def test_what_cannot_be_bundled_is_refused_with_a_remedy(lab):
    shutil.copytree(Path(__file__).parent / "cube/format_1", "old")
    assert "Submit its study again" in command("export", "old/stored.zarr", "a.zip", code=2)
    assert "FILE.zip" in command("export", "old/stored.zarr", "a.csv", "--anonymous", code=2)
    lab.submit({"n": 10, "seed": [0]})
    for path in (lab.cube / "_driver/sources").iterdir():
        path.write_bytes(path.read_bytes().replace(b"noise / n", b"noise * n"))
    assert "damaged copy of mine.py" in command("export", lab.cube, "a.zip", code=2)
    assert not Path("a.zip").exists()
    lab.submit()
    assert unpacked(lab.cube)[0]["mine.py"] == Path("mine.py").read_bytes()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('login(token="hf_abcdef")', 'login(token="WITHHELD")'),
        ("DB_PASSWORD: str = 'hunter2'", "DB_PASSWORD: str = 'WITHHELD'"),
        ('{"apiKey": "abcd1234"}', '{"apiKey": "WITHHELD"}'),
        ('"postgres://ann:hunter2@db/x"', '"postgres://ann:WITHHELD@db/x"'),
        ('token = os.environ["HF_TOKEN"]', None),
        ('tokenizer = "bert-base"; pad_token = "[PAD]"; n_tokens = "many"', None),
        ('if token == "word": pass', None),
    ],
)
def test_only_credentials_are_blanked(text, expected):
    assert blanked(text, is_python=True) == (expected or text)
