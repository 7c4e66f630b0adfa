"""The files and variables that a run's cells were seen to read, and whether they have changed.

A run records them as `seen`: for each unit of code, a digest for each, by a description.
"""

import glob
import os
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from orchestrator.errors import RunError
from orchestrator.programs.environment import VARIABLE, digest_of, sealed
from orchestrator.programs.program import EXPERIMENT
from orchestrator.programs.watching import ABSENT, FILE, LISTING, MADE, Sighting, digest_at
from orchestrator.spec.study import Study

Seen = dict[str, dict[str, str]]

ON_WORKERS = "on the workers: "
"""Before the digest of what the driver lacks. Only a run can tell whether that has changed."""
_PRIVATE = re.compile(r"/\.[^./]|secret|passw|token|credential|\.(pem|key|env)$", re.IGNORECASE)


def changed_inputs(study: Study, run: dict[str, Any], unit: str) -> list[str]:
    return [
        what
        for what, digest in run.get("seen", {}).get(unit, {}).items()
        if (now := _here(study, what)) != digest.removeprefix(ON_WORKERS)
        and not (digest.startswith(ON_WORKERS) and now == _lacking(what))
    ]


class SeenInputs:
    """Gathers a run's `seen`, and refuses results that were computed from anything else.

    `earlier` are the runs whose cells it keeps, and any that have accepted a change since.
    """

    def __init__(self, study: Study, earlier: Sequence[dict[str, Any]], accept: bool) -> None:
        self._study, self._made, self._heard = study, set[str](), set[Sighting]()
        self._paths: dict[str, str] = {}
        self._known: dict[str, str] = {}
        self._began = time.time()
        self.seen: Seen = {}
        self.files: dict[str, Path] = {}  # those that the driver sees too, but for private ones
        for unit, digests in (pair for run in earlier for pair in run.get("seen", {}).items()):
            if not accept:
                self._known |= {what: d.removeprefix(ON_WORKERS) for what, d in digests.items()}
            elif unit in study.program.code:  # so that a further change is noticed
                here = [what for what, d in digests.items() if not d.startswith(ON_WORKERS)]
                self.seen.setdefault(unit, {}).update({what: _here(study, what) for what in here})

    def add(self, sightings: Iterable[Sighting]) -> bool:
        """Whether `seen` has changed. What the cells themselves make is no input."""
        new = [(self._described(each), each) for each in {*sightings} - self._heard]
        self._heard.update(each for _, each in new if not each.fresh)
        made = {
            s.path for what, s in new if s.digest == MADE or (s.fresh and what not in self._known)
        }
        self._made |= made
        undone = [self._paths.pop(path) for path in made & self._paths.keys()]
        for what in undone:
            for digests in self.seen.values():
                digests.pop(what, None)
        inputs = [(what, each) for what, each in new if each.path not in self._made]
        for what, each in inputs:
            self._add(what, each)
        return bool(undone or inputs)

    def _add(self, what: str, sighting: Sighting) -> None:
        digest, here = _stored(what, str(sighting.digest)), _here(self._study, what)
        lacking = here == _lacking(what) != digest
        is_other_copy = here != digest and not lacking and not self._may_be_edited(what)
        if self._known.setdefault(what, digest) != digest or is_other_copy:
            remedy = (
                "Name it in the code, as os.environ['NAME'], and set it where you submit."
                if sighting.kind == VARIABLE
                else "Restore it, or give every worker the driver's copy, and submit again."
            )
            raise RunError(
                f"A cell has read {what}, which is not as other cells found it or as the driver "
                f"has it. Old and new numbers must not mix, so the run has stopped. {remedy} If "
                "the change is meant, add --redo true, or --accept-code-change to keep the rest."
            )
        frozen = self._study.program.frozen
        units = [unit for unit, each in frozen.items() if each.package == sighting.package]
        for unit in units or [EXPERIMENT]:
            self.seen.setdefault(unit, {})[what] = ON_WORKERS * lacking + digest
        self._paths[sighting.path] = what
        if sighting.kind == FILE and here == digest != ABSENT and not _is_private(what):
            name = what.removeprefix(f"{FILE} ")
            self.files[name] = Path(_path(self._study, FILE, name))

    def _may_be_edited(self, what: str) -> bool:
        """On the driver, since the cell read it. That is the next submit's concern."""
        if not what.startswith(FILE):
            return what.startswith(LISTING)
        path = Path(_path(self._study, FILE, what.removeprefix(f"{FILE} ")))
        return not path.exists() or path.stat().st_ctime > self._began

    def _described(self, sighting: Sighting) -> str:
        """A file near the spec is named from there, so that the project can be moved or copied."""
        name, folder = sighting.name, self._study.directory
        is_wide = len(folder.parent.parts) <= 2 or Path.home().is_relative_to(folder.parent)
        near = folder if is_wide else folder.parent
        if Path(name).is_relative_to(near):
            name = os.path.relpath(name, folder)
        return f"{sighting.kind} {name}"


def _path(study: Study, kind: str, name: str) -> str:
    base = str(Path.cwd() if name.startswith("./") else study.directory)
    return os.path.normpath(Path(glob.escape(base) if kind == LISTING else base, name))


def _here(study: Study, what: str) -> str:
    """A thing's digest on the driver, now."""
    kind = next(kind for kind in (FILE, LISTING, VARIABLE) if what.startswith(kind))
    name = what.removeprefix(f"{kind} ")
    digest = digest_of([name]) if kind == VARIABLE else digest_at(kind, _path(study, kind, name))
    return _stored(what, digest)


def _lacking(what: str) -> str:
    if what.startswith(VARIABLE):
        return digest_of([what.removeprefix(f"{VARIABLE} ")], {})
    return ABSENT


def _is_private(what: str) -> bool:
    return bool(_PRIVATE.search(what.replace(" ", "/")))


def _stored(what: str, digest: str) -> str:
    is_secret = what.startswith(VARIABLE) or (what.startswith(FILE) and _is_private(what))
    return sealed(what, digest) if is_secret and digest != ABSENT else digest
