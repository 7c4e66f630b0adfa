"""Keeping a study's spec, code and input files in its cube, as they are when it runs."""

import getpass
import io
import os
import re
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from tokenize import detect_encoding

from orchestrator.cube.sources import Files, Sources, store_file
from orchestrator.cube.storage import Storage
from orchestrator.engine.provenance import PACKAGE
from orchestrator.programs.credentials import BLANK, NAME, blanked, without_credentials
from orchestrator.programs.importing import FrozenFunction
from orchestrator.programs.notebook import NOTEBOOK, notebook_files
from orchestrator.programs.program import InputFile
from orchestrator.spec.study import Study


def keep_sources(storage: Storage, study: Study) -> str:
    """Returns the digest of their record."""
    contents: dict[str, bytes | None] = {}
    references, packages, imports = {}, set(), set[str]()
    program, environment = study.program, set(study.program.environment)
    for text, unit in [(study.experiment, program.experiment), *program.attachments.items()]:
        if isinstance(unit, InputFile):
            path = study.directory / Path(text.replace("\\", "/")).expanduser()
            references[text] = _name(path, study)
            contents[references[text]] = unit.content
        elif isinstance(unit, FrozenFunction):
            where = text.partition(f":{unit.name}")[0].strip()
            names = _module_names(unit, study, by_path=where.endswith(".py"))
            for module, source in unit.sources.items():
                imports.update(re.findall(r"^\s*(?:import|from) (\w+)", source.text, re.MULTILINE))
                if source.path == NOTEBOOK:
                    contents |= notebook_files(source, names[module], environment)
                elif source.path.endswith(".py"):  # and not a folder without __init__.py
                    encoding, _ = detect_encoding(io.BytesIO(source.text.encode()).readline)
                    contents[names[module]] = source.text.encode(encoding)
            if where.endswith(".py") or where == NOTEBOOK:
                references[where] = names[unit.module]
                if depth := unit.module.count("."):
                    packages.add(str(Path(unit.sources[unit.module].path).parents[depth - 1]))
            imports -= unit.sources.keys()
    user, overrides = "", study.written.overrides
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = getpass.getuser()
    return Sources(
        spec=blanked(study.written.text),
        overrides={k: BLANK if re.fullmatch(NAME, k) else blanked(v) for k, v in overrides.items()},
        files={name: _keep(storage, name, content) for name, content in contents.items()},
        references=references,
        packages=sorted(packages),
        environment=sorted(environment),
        requirements=_requirements(frozenset(imports - sys.stdlib_module_names)),
        folders=[str(study.directory), str(Path.cwd()), os.path.expanduser("~")],  # noqa: PTH111
        user=user,
    ).store(storage)


def keep_opened(storage: Storage, files: dict[str, Path], kept: Files, room: int) -> int:
    """Add to `kept` the files that cells have opened, within `room` bytes. Returns what is left."""
    for name, path in files.items():
        if (name := os.path.normpath(name)) not in kept:
            kept[name] = None
            with suppress(OSError):
                if (size := path.stat().st_size) <= room:
                    kept[name], room = _keep(storage, name, path.read_bytes()), room - size
    return room


def _keep(storage: Storage, name: str, content: bytes | None) -> str | None:
    safe = content and without_credentials(name, content)
    return None if safe is None else store_file(storage, safe)


def _name(path: Path, study: Study) -> str:
    path = Path(os.path.normpath(path))
    path = path if path.is_relative_to(study.directory) else path.resolve()
    return str(path.relative_to(study.directory) if path.is_relative_to(study.directory) else path)


def _module_names(unit: FrozenFunction, study: Study, by_path: bool) -> dict[str, str]:
    """A module that was found through sys.path goes beside the study, where it will be found."""
    entry = Path(unit.sources[unit.module].path)
    beside = entry.parents[: unit.module.count(".") + 1] if by_path else ()
    names = {}
    for module, source in unit.sources.items():
        path, depth = Path(source.path), module.count(".") + source.is_package
        if source.path == NOTEBOOK:
            names[module] = f"notebook_{unit.name}.py"
        elif path.suffix == ".py":
            root = path.parents[depth]
            names[module] = _name(path, study) if root in beside else str(path.relative_to(root))
    return names


@cache
def _requirements(imports: frozenset[str]) -> list[str]:
    """The installed versions of what we need, and of the libraries that a user's code imports."""
    lines = [
        line for found in metadata.distributions(name=PACKAGE) for line in found.requires or ()
    ]
    needed = [line for line in lines if not re.search("extra == .(?!excel)", line)]
    ours = [re.split(r"[^\w.-]", line)[0] for line in needed]
    others = imports - {"orchestrator", "solvers", "sklearn", *ours}
    providers = metadata.packages_distributions() if others else {}
    pins = []
    for name in sorted({*ours, *(name for module in others for name in providers.get(module, ()))}):
        with suppress(metadata.PackageNotFoundError):
            pins.append(f"{name}=={metadata.version(name).partition('+')[0]}")
    return pins
