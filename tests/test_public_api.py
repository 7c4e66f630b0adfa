"""What programs may rely on. Later releases may add to these, and may take nothing away."""

import inspect
from pathlib import Path

import pytest

import orchestrator
import solvers
from orchestrator.cli.main import main
from orchestrator.engine.clusters.profile import Profile
from orchestrator.programs.registry import BUILT_INS, built_in
from orchestrator.spec import reports
from orchestrator.spec.reading import KEYS

PINNED = Path(__file__).with_name("public_api.txt")


def arguments(function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def surface():
    for package in (orchestrator, solvers):
        for name in sorted(package.__all__):
            value = getattr(package, name)
            plain = isinstance(value, type) and issubclass(value, Exception | solvers.Fit)
            yield f"{package.__name__}.{name}{'' if plain else arguments(value)}"
    for name, command in main.commands.items():
        yield f"orchestrator {name} {' '.join(p.opts[0] for p in command.params)}"
    for name in BUILT_INS:
        yield f"{name}{arguments(built_in(name))} -> {' '.join(built_in(name).traits.outputs)}"
    yield f"study: {' '.join(KEYS)}"
    for model in (
        reports.Rate,
        reports.Bound,
        reports.Match,
        reports.Lower,
        reports.Peak,
        reports.Trough,
        reports.Comparison,
        reports.Plot,
        reports.Pivot,
        Profile,
    ):
        yield f"{model.__name__.lower()}: {' '.join(model.model_fields)}"


def test_the_public_surface_is_the_pinned_one():
    assert list(surface()) == PINNED.read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("package", [orchestrator, solvers])
def test_no_module_shadows_a_public_name_or_imports_its_root(package):
    modules = list(Path(package.__file__).parent.rglob("*.py"))
    assert not {module.stem for module in modules} & set(package.__all__)
    imports = (f"import {package.__name__}\n", f"from {package.__name__} import")
    for module in modules:
        lines = module.read_text(encoding="utf-8").splitlines(keepends=True)
        assert not any(line.lstrip().startswith(imports) for line in lines), module
