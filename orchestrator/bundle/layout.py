"""Where a study's files go in a bundle, and what the paths that name them become."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath as Path

from orchestrator.cube.sources import Sources

OWN_FILES = {"README.md", "requirements.txt"}


@dataclass(frozen=True)
class Layout:
    """Files keep their places relative to the study. Any from elsewhere go under outside/."""

    sources: Sources
    names: Collection[str]
    references: Mapping[str, str]

    @cached_property
    def folder(self) -> Path:
        """The study's. It is the top, unless it is in a package, or a cell reads above it."""
        study, tops = Path(self.sources.folders[0]), map(Path, self.sources.packages)
        within = [study.relative_to(top.parent).parts for top in tops if study.is_relative_to(top)]
        package = max(within, key=len, default=())
        ups = max((Path(name).parts.count("..") for name in self.names), default=0)
        ups = max(ups, bool(OWN_FILES & {*self.names}))
        return Path(*["study"] * (ups - len(package)), *package)

    def place(self, name: str) -> str:
        return os.path.normpath(self.folder / self._from_study(name))

    @cached_property
    def renames(self) -> dict[str, str]:
        study, _, home = self.sources.folders
        paths = [*self.names, *(str(f) for f in self._outside if not self._is_wide(f))]
        new = {study: "."} | {path: self._from_study(path) for path in paths if path[0] == "/"}
        new |= {f"~{k.removeprefix(home)}": v for k, v in new.items() if k.startswith(f"{home}/")}
        for text, name in self.references.items():
            if os.path.normpath(text) != self._from_study(name):
                new[text] = self._from_study(name)
        return {old: path for old, path in new.items() if old != "/"}

    def _from_study(self, name: str) -> str:
        path = Path(name)
        if self._is_near(path):
            return os.path.relpath(path, self.sources.folders[0])
        for number, folder in enumerate(self._outside, 1):
            if folder == path.parent or (path.is_relative_to(folder) and not self._is_wide(folder)):
                return str(f"outside/{number}" / path.relative_to(folder))
        return name

    @cached_property
    def _outside(self) -> list[Path]:
        """A folder is kept whole from the top, so that what is in it finds its neighbours."""
        folders = {Path(name).parent for name in [*self.names, *self.sources.packages]}
        folders = {
            folder for folder in folders if folder.is_absolute() and not self._is_near(folder)
        }
        whole = {folder for folder in folders if not self._is_wide(folder)}
        return sorted((f for f in folders if not whole.intersection(f.parents)), reverse=True)

    def _is_near(self, path: Path) -> bool:
        """Whether it lies within the folder that the bundle stands for."""
        top = Path(
            os.path.normpath(Path(self.sources.folders[0], *[".."] * len(self.folder.parts)))
        )
        return path.is_relative_to(top) and not self._is_wide(top)

    def _is_wide(self, folder: Path) -> bool:
        """Whether it lies above the home, so that the names within it say whose that is."""
        return folder in Path(self.sources.folders[2]).parents
