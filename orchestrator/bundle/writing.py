"""From a cube, and the sources that it kept, to a bundle."""

import io
import os
import re
import shlex
import socket
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray
from ruamel.yaml import YAML

from orchestrator.bundle.layout import Layout
from orchestrator.bundle.privacy import Censor, own_names
from orchestrator.bundle.wheel import WHEEL, own_wheel, write_zip
from orchestrator.cube.contents import Contents, read_contents
from orchestrator.cube.creating import write_copy
from orchestrator.cube.dataset import as_dataset
from orchestrator.cube.disk import replacing
from orchestrator.cube.layout import Status
from orchestrator.cube.sources import Files, Sources, read_file
from orchestrator.engine.planning.inputs import ON_WORKERS
from orchestrator.engine.provenance import PACKAGE
from orchestrator.errors import InputError
from orchestrator.formulas import GREEK
from orchestrator.locations import Location, is_within
from orchestrator.programs.credentials import BLANK, is_editable
from orchestrator.programs.watching import ABSENT, FILE
from orchestrator.reporting.assembly import build_report
from orchestrator.spec.grid import Grid, assignments
from orchestrator.spec.study import slug
from orchestrator.version import VERSION

MAX_LISTED = 20
_AGAIN = "Submit its study again, which keeps finished cells and stores its files."
_READ_IT = (
    "Only signatures, and your names here and in git, are known. Read the comments for others."
)
_SEALED = f"({ON_WORKERS})?key "  # a digest under its author's own key
_LOCAL = {"command", "sources", "opened"}  # of a root or a run
_IDENTIFYING = {"host", "cluster", "git_commit", "git_dirty", "reused_from"}


def write_bundle(cube: Location, target: Path, anonymous: bool) -> list[str]:
    """Returns what its author should know before sending it."""
    if is_within(target, cube):
        raise InputError(f"{target} is inside the cube. Export to another place.")
    contents = read_contents(cube)
    latest = Sources.read(contents.store.storage, contents.store.attrs.get("sources"))
    if latest is None:
        raise InputError(f"{cube} does not hold the files that it was run from. {_AGAIN}")
    bundle = _Bundle(contents, latest, anonymous)
    with TemporaryDirectory() as scratch, replacing(target) as partial:
        write_zip(partial, bundle.files(Path(scratch)))
    return [*contents.caveats, *bundle.notes, *bundle.doubts, *[_READ_IT] * anonymous]


def _opened(run: dict[str, Any]) -> Files:
    """All the files that a run's cells read, whether or not they were kept."""
    seen = {what: digest for each in run.get("seen", {}).values() for what, digest in each.items()}
    read = [what for what in seen if what.startswith(FILE) and not seen[what].endswith(ABSENT)]
    names = [os.path.normpath(what.removeprefix(f"{FILE} ")) for what in read]
    return {name: run.get("opened", {}).get(name) for name in names}


@dataclass
class _Bundle:
    contents: Contents
    latest: Sources
    anonymous: bool
    notes: list[str] = field(default_factory=list)  # for the referee too
    doubts: list[str] = field(default_factory=list)

    def files(self, scratch: Path) -> dict[str, bytes]:
        attrs, folder = self._attrs(), self._layout.folder
        own = self._own_files()
        files = own | {str(folder / "study.yaml"): self._study(attrs).encode()}
        cube, report = (f"results/{slug(attrs['name'])}.{kind}" for kind in ("zarr", "report"))
        write_copy(self._censored(), scratch / cube, attrs)
        contents = read_contents(scratch / cube)
        done = np.flatnonzero(contents.status == Status.DONE.value)
        hours = np.nansum(contents.columns["cell_seconds"].at(done)) / 3600
        ds = as_dataset(contents)
        ds.encoding.clear()  # or the page's commands would name this folder
        result = build_report(ds)
        result.write(scratch / report)
        self.notes += result.to_dict()["warnings"]
        texts = files | {"the cube's labels": repr([attrs["spec"], attrs["runs"]]).encode()}
        for name, content in texts.items():
            if words := self._censor.doubts(name.encode() + b" " + content):
                self.doubts.append(
                    f"Check {name}: it has {' and '.join(sorted(words))}, where a change could "
                    "change the results. If that gives you away, edit it in the bundle."
                )
        for path in sorted(filter(Path.is_file, scratch.rglob("*"))):
            files[str(folder / path.relative_to(scratch))] = path.read_bytes()

        ran = self._runs[-1][1] if self._runs and self._runs[-1][1] else self.latest
        pins = dict(pin.split("==") for pin in [*self.latest.requirements, *ran.requirements])
        requirements = [f"{name}=={version}" for name, version in pins.items()]
        versions = [run.get("versions", {}) for run, _ in self._runs] or [{}]
        if others := {each.get(PACKAGE, VERSION) for each in versions} - {VERSION}:
            self.notes.append(
                f"The wheel is {VERSION}, but {', '.join(sorted(others))} computed some cells."
            )
        template = (Path(__file__).parent / "README.md.jinja").read_text(encoding="utf-8")
        readme = jinja2.Template(template, trim_blocks=True).render(
            attrs["spec"],
            folder=f"{folder}/".removeprefix("./"),
            files=list(own)[:MAX_LISTED],
            cube=cube,
            report=report,
            notes=self.notes,
            python=versions[-1].get("python", "3.11 or later"),
            hours=hours,
            environment=self.latest.environment,
            cell=shlex.join(assignments(contents.grid.labels(done[0]))) if done.size else None,
        )
        listed = "".join(f"{line}\n" for line in [f"./{WHEEL}", *requirements])
        return (
            {"README.md": readme.encode(), "requirements.txt": listed.encode()}
            | files
            | {WHEEL: own_wheel(requirements)}
        )

    @cached_property
    def _runs(self) -> list[tuple[dict[str, Any], Sources | None]]:
        """Those whose cells are still in the cube."""
        store = self.contents.store
        used = np.unique(np.asarray(self.contents.columns["cell_run"].rows))
        runs = [run for run in store.runs if run["id"] in used]
        return [(run, Sources.read(store.storage, run.get("sources"))) for run in runs]

    @cached_property
    def _records(self) -> list[Sources]:
        return [*(sources for _, sources in self._runs if sources), self.latest]

    @cached_property
    def _digests(self) -> Files:
        """Each file at its latest."""
        each = [*(_opened(run) for run, _ in self._runs), *(s.files for s in self._records)]
        return {name: digest for files in each for name, digest in files.items()}

    @cached_property
    def _layout(self) -> Layout:
        references = {k: v for sources in self._records for k, v in sources.references.items()}
        return Layout(self.latest, self._digests, references)

    @cached_property
    def _censor(self) -> Censor:
        censor = Censor(self._layout.renames)
        if not self.anonymous:
            return censor
        hosts = {socket.gethostname(), *(run.get("host", "") for run in self.contents.store.runs)}
        names = hosts | {host.partition(".")[0] for host in hosts}
        names |= own_names(self.latest.folders[0]) | {sources.user for sources in self._records}
        folders = {folder for sources in self._records for folder in sources.folders}
        return replace(censor, names=names, folders=folders)

    def _own_files(self) -> dict[str, bytes]:
        place, store = self._layout.place, self.contents.store
        wanted = {place(name): digest for name, digest in self._digests.items()}
        if any(run.get("accepted") for run in store.runs):
            for run, sources in self._runs:
                then = _opened(run) | (sources.files if sources else {})
                if older := {k: v for k, v in then.items() if v != self._digests[k]}:
                    wanted |= {f"earlier/run-{run['id']}/{place(k)}": v for k, v in older.items()}
                    self.notes.append(
                        f"The cells of run {run['id']} used the files in earlier/run-{run['id']}."
                    )
        if wanted and not all(sources for _, sources in self._runs):
            self.notes.append(
                "Some cells ran before the cube kept its files. Any file that only those cells "
                "opened is missing."
            )
        files = {}
        for name, digest in wanted.items():
            content = read_file(store.storage, digest)
            if content is None and digest and digest in self.latest.files.values():
                raise InputError(f"{store.path} has a damaged copy of {name}. {_AGAIN}")
            if content is not None and is_editable(name, content):
                text = self._censor.source(content.decode(errors="surrogateescape"))
                content = text.encode(errors="surrogateescape")
                self.notes += [f"A credential in {name} reads {BLANK}."] * (BLANK in text)
            if content is None:
                self.notes.append(
                    f"{name} is left out: it may be private, or it could not be kept."
                )
            elif self._censor.identifies(content):
                self.notes.append(f"{name} is left out, since it would identify the authors.")
            else:
                files[name] = content
        return files

    def _attrs(self) -> dict[str, Any]:
        def public(record: Any) -> Any:
            if not isinstance(record, dict):
                return record
            kept = {k: v for k, v in record.items() if not re.match(_SEALED, str(v))}
            return {k: public(v) for k, v in kept.items() if "environment variable" not in k}

        stored, censor = self.contents.store.attrs, self._censor
        hidden = _LOCAL | (_IDENTIFYING if self.anonymous else set())
        runs = [{k: v for k, v in public(run).items() if k not in hidden} for run in stored["runs"]]
        runs = [run | {"working_directory": "."} for run in runs]
        attrs = {key: value for key, value in stored.items() if key not in hidden}
        words = {
            key: censor.prose(stored["spec"].get(key) or "") for key in ("name", "description")
        }
        here = {"name": words["name"], "spec_directory": ["../.."]}
        return dict(censor.value(attrs | here | {"runs": runs, "spec": stored["spec"] | words}))

    def _study(self, attrs: dict[str, Any]) -> str:
        """The author's own YAML, with what the command line added to it."""
        yaml, text = YAML(pure=True), io.StringIO()
        yaml.preserve_quotes, yaml.width = True, 1_000_000
        yaml.indent(sequence=4, offset=2)
        spec = yaml.load(self.latest.spec)
        for name, value in self.latest.overrides.items():
            grid = spec["grid"] = spec.get("grid") or {}
            keys, letter = [*grid, *(spec.get("derive") or ())], GREEK.get(name, name)
            name = next((key for key in keys if GREEK.get(key, key) == letter), name)
            (spec.get("derive") or {}).pop(name, None)
            grid[name] = yaml.load(value)
        for key in ("name", "description", "settle"):
            if (value := attrs["spec"].get(key)) and str(spec.get(key)).strip() != str(value):
                spec[key] = value
        yaml.dump(spec, text)
        self.notes += [f"A credential in study.yaml reads {BLANK}."] * (BLANK in text.getvalue())
        return self._censor.source(text.getvalue())

    def _censored(self) -> Contents:
        def labels(values: NDArray[Any]) -> NDArray[Any]:
            is_text = values.dtype.kind in "UT"
            return np.array(self._censor.value(values.tolist())) if is_text else values

        grid, columns = self.contents.grid, dict(self.contents.columns)
        axes = {name: labels(values) for name, values in grid.axes.items()}
        for name, values in axes.items():
            if len(np.unique(values)) < len(values):
                raise InputError(
                    f"Two labels of {name} name one file. Run the study with one, to another --out."
                )
        linked = {k: replace(v, values=labels(v.values)) for k, v in grid.linked.items()}
        for name, column in columns.items():
            if isinstance(column.blank, str):  # errors and warnings
                texts = np.asarray(column.rows).tolist()
                clean = {text: self._censor.prose(text) for text in set(texts)}
                columns[name] = replace(column, rows=np.array([clean[t] for t in texts], object))
        grid = Grid(self._censor.value(grid.fixed), axes, linked, grid.coded)
        return replace(self.contents, grid=grid, columns=columns)
