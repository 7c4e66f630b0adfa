"""Functions that are defined in a real IPython shell."""

import pickle
import sys
import textwrap
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from orchestrator import InputError
from orchestrator.programs.freezing import freeze
from orchestrator.spec.sources import plain

CELLS = [
    """
    import functools, dataclasses, enum
    import numpy as np, pandas as pd, xml.dom.minidom
    from typing import Literal
    from helper import triple
    import orchestrator
    CUT, NOISE, UNUSED = 1, 0.5, 0
    frame = pd.DataFrame({"x": range(5), "g": list("aabbc")})
    groups = {"a", "b", "zebra"}
    """,
    """
    %xmode Plain
    class Kind(enum.Enum):
        ONE = 1

    @dataclasses.dataclass
    class Model:
        slope: float = 2.0
        def __call__(self, x): return self.slope * x * Kind.ONE.value

    @functools.lru_cache
    def fibonacci(k): return k if k < 2 else fibonacci(k - 1) + fibonacci(k - 2)

    def scaled(by):
        def inner(x): return by * x
        return inner

    double, model = scaled(2), Model(3.0)
    shapes = {"up": lambda x: x + 1, "down": lambda x: x - 1, "own": triple}
    """,
    """
    @orchestrator.experiment(memory=lambda n: 8 * n * CUT)
    def run(n: int, shape: Literal["up", "down", "own"] = "down", noise: float = NOISE):
        assert xml.dom.minidom.parseString("<a/>")
        rows = frame[frame.g.isin(groups)].query("x > @CUT")  # a comment
        return {"y": len(rows) + shapes[shape](n) + fibonacci(n) + double(model(n)) + noise}
    NOISE = 100
    """,
]


@pytest.fixture
def notebook(lab, monkeypatch):
    """Starts a kernel, runs the cells, and gives a function that runs one more."""
    monkeypatch.setenv("IPYTHONDIR", str(Path("ipython").resolve()))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.syspath_prepend(Path.cwd())
    lab.write("helper.py", "def triple(x): return 3 * x")

    def start(cells=CELLS):
        shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))

        def cell(text, **variables):
            shell.user_ns.update(variables)
            result = shell.run_cell(textwrap.dedent(text), store_history=True)
            result.raise_error()
            return result.result

        for text in cells:
            cell(text)
        return cell

    yield start
    sys.modules.pop("helper", None)


def identity(name="run"):
    frozen = freeze(f"<notebook>:{name}", Path.cwd())
    return frozen.digest, frozen.context


def test_it_is_submitted_extended_and_replayed(notebook, shared_client):
    cell = notebook()
    cell("spec = {'experiment': run, 'grid': {'n': [3, 6], 'shape': ['up', 'down', 'own']}}")
    submit = "orchestrator.submit(spec, client=client, report=False, **options)"
    ds = cell(submit, client=shared_client, options={})
    for n in (3, 6):
        for shape in ("up", "down", "own"):
            assert ds["y"].sel(n=n, shape=shape) == cell(f"run({n}, {shape!r})")["y"]
    assert cell("orchestrator.replay('results/run.zarr', n=3, shape='up').matches")
    more = cell(submit, options={"overrides": {"n": [3, 4]}})
    assert more["cell_run"].sel(shape="up").values.tolist() == [1, 2, 1]
    cell("frame.loc[0, 'x'] = 9")
    with pytest.raises(InputError, match="<notebook>:run changed"):
        cell(submit)


def test_a_restart_or_an_edit_elsewhere_keeps_its_identity(notebook):
    notebook()
    before = identity()
    cell = notebook(["1 + 1", *(text.replace("a comment", "another") for text in CELLS)])
    cell("run(5); UNUSED = 1; NOISE = 7; y = 3; groups = {'zebra', 'b', 'a'}")
    assert identity() == before


@pytest.mark.parametrize(
    "edit",
    [
        "CUT = 2",
        "groups.add('c')",
        "model.slope = 4",
        "double = scaled(3)",
        "shapes['up'] = lambda x: x + 2",
        "def fibonacci(k): return 0",
        CELLS[2],  # which now takes the later NOISE as its default
    ],
)
def test_whatever_it_uses_is_frozen_and_counts(notebook, edit):
    cell = notebook()
    frozen, before = pickle.dumps(freeze("<notebook>:run", Path.cwd())), identity()
    old = cell("run(5, 'up')")
    cell(edit)
    assert identity() != before
    assert pickle.loads(frozen).load()(5, "up") == old != cell("run(5, 'up')")
    assert freeze("<notebook>:run", Path.cwd()).load()(5, "up") == cell("run(5, 'up')")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import threading\nlock = threading.Lock()\nrun = lambda: lock", "lock .* be pickled"),
        ("exec('def run(): ...')", "source Python has not kept"),
        ("other = 1", "not defined here"),
    ],
)
def test_what_cannot_be_frozen_is_named(notebook, code, message):
    notebook([code])
    with pytest.raises(InputError, match=message):
        identity()


def test_a_wrapper_from_the_notebook_is_not_taken_for_the_files_function(notebook):
    cell = notebook(["import functools\nfrom helper import triple"])
    cell("more = functools.wraps(triple)(lambda x: triple(x) + 1)")
    assert plain(cell("triple")).endswith("helper.py:triple")
    assert freeze(plain(cell("more")), Path.cwd()).load()(2) == 7


@pytest.mark.parametrize(
    ("cells", "y"),
    [
        (["class A:\n k = functools.partial(abs, 1)", "A.k = functools.partial(abs, 2)"], "A.k()"),
        (["class A:\n def f(self): return 1", "A.f = lambda self: 2"], "A().f()"),
        (["class A:\n def f(self, h=1): return h", "A.f.__defaults__ = (2,)"], "A().f()"),
        (["h = 2\nclass A:\n def __init__(self, *, w=h): self.w = w", "h = 1"], "A().w"),
        (["h = 2\n@dataclasses.dataclass\nclass A:\n w: float = h", "h = 1"], "A().w"),
        (["class A:\n w = 1", "del A.w"], "getattr(A, 'w', 2)"),
        (["import helper\nhelper.K = 2"], "helper.K"),
        (["import helper\nhelper.SETTINGS['k'] = 2"], "helper.setting()"),
        (["import helper\nhelper.setting = lambda: 2"], "helper.setting()"),
        (["import helper\nhelper.Model.k = 2"], "helper.Model().k"),
    ],
)
def test_a_class_or_a_module_runs_as_the_notebook_has_it(lab, notebook, cells, y):
    helper = "K, SETTINGS = 1, {'k': 1}\ndef setting(): return SETTINGS['k']\nclass Model: k = 1"
    lab.write("helper.py", helper)
    cell = notebook(["import dataclasses, functools", *cells, f"def run(): return {y}"])
    assert freeze("<notebook>:run", Path.cwd()).load()() == cell("run()") == 2


@pytest.mark.parametrize(
    ("cells", "y"),
    [
        (["import enum\nh = 2\nclass A(enum.Enum):\n W = h", "h = 1"], "A.W.value"),
        (["class B:\n w = 2\nclass A(B): ...", "class B:\n w = 1"], "A.w"),
        (["from helper import triple\nopen('helper.py', 'w').write('def triple(x): 0')"], "triple"),
    ],
)
def test_what_its_source_no_longer_gives_is_refused(notebook, cells, y):
    notebook([*cells, f"def run(): return {y}"])
    with pytest.raises(InputError, match="restart the notebook"):
        identity()


def test_a_variables_value_is_kept_out_of_the_frozen_source(notebook, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "dummy-token")
    monkeypatch.setenv("DOOR", "dummy-word")
    cells = "import os\nword = os.getenv('DOOR')\nsettings = {'url': f\"db://{os.getenv('MY_TOKEN')}/\"}"
    cell = notebook([cells, "def run(): return word, settings"])
    frozen = freeze("<notebook>:run", Path.cwd())
    [source] = frozen.sources.values()
    assert "dummy" not in source.text + repr(source.values)
    assert frozen.load()() == cell("run()")
    assert frozen.environment.keys() == {"MY_TOKEN", "DOOR"}


def test_a_files_function_is_refused_if_its_module_was_changed_in_memory(lab, notebook):
    top = "import time, solvers\nK, CACHE, BEGAN = solvers.Gaussian(1.0), {}, time.time()"
    lab.write("helper.py", f"{top}\ndef run(): return CACHE.setdefault(BEGAN, K)")
    cell = notebook(["import helper, solvers\nhelper.run()"])
    assert plain(cell("helper.run")).endswith("helper.py:run")
    cell("helper.K = solvers.Gaussian(3.0)")
    with pytest.raises(InputError, match=r"K in .*helper.py is not what that file gives"):
        plain(cell("helper.run"))
