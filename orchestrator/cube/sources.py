"""The files that a study ran from, which its cube keeps by their digests.

A run's `sources` names a `Sources` record, and its `opened` names the files that its cells opened.
The root's `sources` is the latest submit's, which may have had nothing to compute.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from orchestrator.cube.disk import writing
from orchestrator.cube.layout import DRIVER
from orchestrator.cube.storage import Storage

Files = dict[str, str | None]
"""Digests by name, which is absolute or relative to the study. None if the file was not kept."""


@dataclass(frozen=True)
class Sources:
    spec: str  # as YAML
    overrides: dict[str, str]
    files: Files
    references: dict[str, str]  # the name of the file that each path in the spec stands for
    packages: list[str]  # the top folder of each function that is in a package
    environment: list[str]  # the names of the variables that the code reads
    requirements: list[str]
    folders: list[str]  # the study's, the working directory and the home
    user: str

    def store(self, storage: Storage) -> str:
        return store_file(storage, json.dumps(asdict(self), sort_keys=True).encode())

    @classmethod
    def read(cls, storage: Storage, digest: str | None) -> Self | None:
        content = read_file(storage, digest)
        return cls(**json.loads(content)) if content else None


def store_file(storage: Storage, content: bytes) -> str:
    digest = hashlib.sha256(content).hexdigest()
    if storage.get(_key(digest)) != content:
        with writing(storage.path):
            storage.put(_key(digest), content)
    return digest


def read_file(storage: Storage, digest: str | None) -> bytes | None:
    """None if it was never kept, or is damaged."""
    content = storage.get(_key(digest)) if digest and digest.isalnum() else None
    return content if hashlib.sha256(content or b"").hexdigest() == digest else None


def copy_sources(origin: Storage, target: Storage, records: Sequence[Mapping[str, Any]]) -> None:
    """Copy what some runs, or a root's attributes, refer to."""
    for digest in set(_digests(origin, records)):
        if (content := read_file(origin, digest)) is not None:
            store_file(target, content)


def _digests(storage: Storage, records: Sequence[Mapping[str, Any]]) -> Iterator[str | None]:
    for record in records:
        yield from record.get("opened", {}).values()
        if sources := Sources.read(storage, record.get("sources")):
            yield from (record["sources"], *sources.files.values())


def _key(digest: str) -> str:
    return f"{DRIVER}/sources/{digest}"
