"""The private parts of Dask's packages that we call, since nothing public does their job."""

import ast
import inspect
from pathlib import Path
from pkgutil import resolve_name

import pytest

PACKAGE = Path(__file__).parents[2] / "orchestrator"
KUBE = "dask_kubernetes.operator:KubeCluster"
# Each coroutine, the arguments that we give it, and a call within it on which we rely.
COROUTINES = [
    ("distributed.client:FutureState.wait", ["self"], ""),
    ("dask_jobqueue.core:Job._submit_job", ["self", "script"], "await self._call("),
    ("dask_jobqueue.oar:OARJob._submit_job", ["self", "script"], "await self._call("),
    ("dask_jobqueue.core:Job._call", ["command"], ""),
    (f"{KUBE}._start", ["self"], "await self._create_cluster()"),
    (f"{KUBE}._create_cluster", ["self"], ""),
    (f"{KUBE}._close", ["self", "timeout"], ""),
]


@pytest.mark.parametrize(("name", "arguments", "within"), COROUTINES)
def test_a_private_coroutine_is_as_we_call_it(name, arguments, within):
    function = resolve_name(name)
    assert inspect.iscoroutinefunction(function)
    inspect.signature(function).bind(*arguments)
    assert within in inspect.getsource(function)


@pytest.mark.parametrize(
    ("name", "within"),
    [
        ("distributed:Future", "self._state.wait()"),
        ("distributed:Worker.get_metrics", "self.monitor.recent()"),  # which we replace
        ("dask_jobqueue:JobQueueCluster.__init__", '"options": self._job_kwargs'),  # `new_spec`
        ("dask_jobqueue.lsf:LSFJob.__init__", "self.use_stdin"),
    ],
)
def test_an_undocumented_attribute_is_still_in_use(name, within):
    assert within in inspect.getsource(resolve_name(name))


def test_no_other_private_name_of_a_library_is_used():
    ours, used = set(), set()
    for file in [*PACKAGE.glob("engine/**/*.py"), *PACKAGE.glob("cube/*.py")]:
        nodes = list(ast.walk(ast.parse(file.read_text())))
        ours |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        for node in nodes:
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls"):
                used.add(node.attr)
    guarded = {name.rpartition(".")[2] for name, _, _ in COROUTINES} | {"_state"}
    of_python = {"_asdict", "_replace", "_fields", "_exit", "_run_exitfuncs"}
    private = {name for name in used if name.startswith("_") and not name.endswith("__")}
    assert private - ours - guarded - of_python == set()
