"""A Sphinx extension that writes docs/reference/ from the code and the registries."""

import inspect
import json
import re
from pathlib import Path

import click

import orchestrator
import solvers
from orchestrator.cli.main import main
from orchestrator.parts.catalogue import REGISTRIES, call_text, meaning
from orchestrator.programs.registry import BUILT_INS, built_in
from orchestrator.programs.signature import read_signature
from orchestrator.spec.schema import study_schema

# What the public functions return. Only the members named here are promised.
RESULTS = {
    orchestrator: {
        "orchestrator.reporting.document.Report": "contradicted, text, to_dict, write",
        "orchestrator.analysis.verdicts.Verdict": "",
        "orchestrator.reporting.figures.figure.Figure": "draw",
        "orchestrator.reporting.tables.table.Table": "rounded, csv, latex",
        "orchestrator.engine.rerun.Replay": "matches",
    },
    solvers: {
        "solvers.measures.Decomposition": "eigenvalues, fit",
        "solvers.measures.FilteredFit": "predict, coefficients, norm2, leverages, dof, "
        "training_error, loo, gcv, error",
        "solvers.theory.equivalents.Prediction": "risk",
        "solvers.weighting.weights.ImportanceWeights": "ess",
    },
}
METHODS = ["fit", "predict", "predict_with_error", "method", "centers"]
KERNEL_METHODS = ["__call__", "evaluate", "diagonal", "stretched"]


def plain(text):
    """Text in which Markdown sees only the `code`."""
    pieces = re.split(r"(`[^`]*`)", " ".join(text.split()))
    escaped = (p if p.startswith("`") else re.sub(r"([*_<$\[\\])", r"\\\1", p) for p in pieces)
    return "".join(escaped).replace("|", r"\|")


def table(header, rows):
    lines = [header, ["---"] * len(header), *([plain(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def prose(text):
    return "\n\n".join(map(plain, text.split("\n\n")))


def choices(values):
    return f" One of {', '.join(f'`{value}`' for value in values)}." if values else ""


def parameters(function):
    rows = [
        (
            f"`{name}`",
            "required"
            if each.required
            else "unset"
            if each.default is None
            else f"`{each.default}`",
            (f"{each.about.meaning}." if each.about else "") + choices(each.choices),
        )
        for name, each in read_signature(function).parameters.items()
    ]
    return table(("Parameter", "Default", "Meaning"), rows) if rows else ""


def python_page(package):
    def entry(kind, name, members):
        option = f"\n   :members: {members}" if members else ""
        return f"```{{eval-rst}}\n.. auto{kind}:: {name}{option}\n```"

    yield f"# `{package.__name__}`"
    for name in sorted(package.__all__, key=lambda name: (name[0].isupper(), name)):
        value = getattr(package, name)
        kind = "class" if inspect.isclass(value) else "function"
        members = KERNEL_METHODS if value is solvers.Kernel else METHODS
        own = [m for m in members if kind == "class" and hasattr(value, m)]
        signature = "()" if value is solvers.Fit else ""
        yield entry(kind, f"{package.__name__}.{name}{signature}", ", ".join(own))
    yield "## What they return\n\nUse these objects as they come: their modules are not public."
    for name, members in RESULTS[package].items():
        module, _, name = name.rpartition(".")
        yield f"```{{eval-rst}}\n.. currentmodule:: {module}\n```"
        yield entry("class", f"{name}()", members)


def commands_page():
    yield "# Commands"
    root = click.Context(main, info_name="orchestrator", terminal_width=88)
    for name, command in main.commands.items():
        yield f"## `{name}`\n\n```text\n{command.get_help(click.Context(command, root, name))}\n```"


def experiments_page():
    yield "# Experiments"
    for name in BUILT_INS:
        function = built_in(name)
        yield f"## `{name}`\n\n{prose(inspect.getdoc(function))}"
        yield parameters(function)
        outputs = [(f"`{output}`", text) for output, text in function.traits.outputs.items()]
        yield table(("Output", "Meaning"), outputs)


def parts_page():
    yield "# Built-in parts\n\n[Parts](../parts.md) says how they are written."
    for kind, registry in REGISTRIES.items():
        yield f"## {kind.capitalize()}"
        if registry.formula:
            yield f"### A formula\n\n{prose(meaning(registry.factory(''), whole=True))}"
        for name in registry.entries:
            factory = registry.factory(name)
            yield f"### `{call_text(name, factory)}`\n\n{prose(meaning(factory, whole=True))}"
            if any(each.about for each in read_signature(factory).parameters.values()):
                yield parameters(factory)


def keys_page(schema):
    def keys(model):
        rows = [
            (
                f"`{name}`",
                "required" if name in model.get("required", ()) else default(key.get("default")),
                key["description"] + choices(key.get("enum")),
            )
            for name, key in model["properties"].items()
        ]
        return table(("Key", "Default", "Meaning"), rows)

    def default(value):
        return "" if value in (None, "", [], {}) else f"`{json.dumps(value).strip(chr(34))}`"

    yield "# Keys of a study\n\nEditors can check these with the [schema](study.schema.json)."
    yield keys(schema)
    claims = ("Rate", "Bound", "Match", "Lower", "Peak", "Trough")
    for name in ("Range", *claims, "Comparison", "Plot", "Pivot"):
        model = schema["$defs"][name]
        heading = {"Plot": "Figure", "Pivot": "Table"}.get(name, name)
        yield f"## {heading}\n\n{plain(model.get('description', ''))}\n\n{keys(model)}"


def write(app):
    folder, schema = Path(app.srcdir, "reference"), study_schema()
    folder.mkdir(exist_ok=True)
    (folder / "study.schema.json").write_text(json.dumps(schema, indent=1))
    pages = {
        "commands": commands_page(),
        "keys": keys_page(schema),
        "experiments": experiments_page(),
        "parts": parts_page(),
        "orchestrator": python_page(orchestrator),
        "solvers": python_page(solvers),
    }
    for name, blocks in pages.items():
        (folder / f"{name}.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def setup(app):
    app.connect("builder-inited", write)
