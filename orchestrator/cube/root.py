"""A cube's root document: strict JSON, with a checksum."""

import hashlib
import json
import math
import re
from typing import Any

import numpy as np

from orchestrator.cube.chunks import Chunked, Unreadable
from orchestrator.cube.labels import fixed_labels
from orchestrator.cube.layout import BOOKKEEPING, FORMAT_VERSION, ROOT, ROOTS
from orchestrator.cube.storage import Storage
from orchestrator.errors import InputError
from orchestrator.spec.grid import Grid

GROUP = {"zarr_format": 3, "node_type": "group"}
_TEXT_OR_CONSTANT = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|(-?Infinity|NaN)')
_TAG = "$float"


class NotACube(InputError):
    """There is something else at the path, or nothing."""


def strict_json(value: object, tagged: bool = False) -> str:
    """JSON has no infinity. It is written 1e999, or `tagged` for parsers that refuse that too."""

    def spelt(found: re.Match[str]) -> str:
        if not (constant := found[1]):
            return found[0]
        if tagged:
            return json.dumps({_TAG: constant})
        return constant.replace("Infinity", "1e999").replace("NaN", "null")

    return _TEXT_OR_CONSTANT.sub(spelt, json.dumps(value))


def encode_root(attrs: dict[str, Any], described: dict[str, Any]) -> bytes:
    consolidated = {"kind": "inline", "must_understand": False, "metadata": described}
    if attrs["format_version"] >= 3:
        attrs = attrs | {"checksum": _checksum(attrs, described)}
    root = {**GROUP, "attributes": attrs, "consolidated_metadata": consolidated}
    return strict_json(root, tagged=True).encode()


def read_root(storage: Storage) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """The attributes, each array's metadata, and the copies of the root that are damaged."""
    contents = {key: storage.get(key) for key in ROOTS}
    parsed = {text: _parsed(text) for text in set(contents.values())}
    roots = {key: root for key, text in contents.items() if (root := parsed[text])}
    sound = {key: root for key, root in roots.items() if _is_sound(*root, storage)}
    path = storage.path
    if not roots:
        problem = "is not a cube" if storage.exists() else "does not exist"
        raise NotACube(f"{path} {problem}. A cube is at a path like results/NAME.zarr.")
    attrs, described = next(iter((sound or roots).values()))
    if (version := attrs["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade krr-orchestrator."
        )
    if not described:
        raise InputError(
            f"{path} has lost its consolidated metadata, as when another program writes "
            f"to it. Restore it with zarr.consolidate_metadata({str(path)!r})."
        )
    if not sound:
        raise InputError(
            f"{path / ROOT} is damaged, and has no intact second copy. Restore it from a copy of "
            "the cube, or compute the study again with another --out."
        )
    damaged = [key for key in ROOTS if key not in sound and (key == ROOT or contents[key])]
    if len(sound) == len(parsed) == 2:
        # The spare is written first. If it is behind, the cube was copied while it grew, and only
        # the earlier root is sure to have its labels.
        first, spare = sound.values()
        if _extent(*spare) < _extent(*first):
            (attrs, described), damaged = spare, [ROOT]
        elif version < 3 and len({len(text or b"") for text in parsed}) == 1:
            damaged = list(ROOTS)  # without a checksum, either may be the wrong one
    return {k: v for k, v in attrs.items() if k != "checksum"}, described, damaged


def _parsed(content: bytes | None) -> tuple[dict[str, Any], dict[str, Any]] | None:
    try:
        root = json.loads(content or b"", object_hook=lambda d: float(d[_TAG]) if _TAG in d else d)
        attrs = root["attributes"]
        nodes = (root.get("consolidated_metadata") or {}).get("metadata", {})
        described = {name: node for name, node in nodes.items() if node["node_type"] != "group"}
        return (attrs, described) if attrs["format_version"] > 0 and attrs["spec"] else None
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


def _checksum(attrs: dict[str, Any], described: dict[str, Any]) -> str:
    text = json.dumps([attrs | {"checksum": None}, described], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _is_sound(attrs: dict[str, Any], described: dict[str, Any], storage: Storage) -> bool:
    if "checksum" in attrs or attrs["format_version"] >= 3:
        return attrs.get("checksum") == _checksum(attrs, described)
    try:  # an earlier format has no checksum, but says most things twice
        arrays = {name: Chunked(name, metadata) for name, metadata in described.items()}
        fixed = {k: tuple(v) if isinstance(v, list) else v for k, v in attrs["fixed"].items()}
        labels = fixed_labels(Grid(fixed, {}))
        named = {*BOOKKEEPING, *attrs["outputs"], *attrs["linked"], *labels}
        for array in arrays.values():
            _ = array.empty, array.key(array.chunks)
            if array.shape != tuple(arrays[dim].shape[0] for dim in array.dims):
                return False
            named.update(array.dims)
        agree = all(_holds(storage, arrays[name], label) for name, label in labels.items())
        return agree and named <= set(arrays) and {"runs", "name"} <= attrs.keys()
    except (ValueError, KeyError, TypeError, AttributeError, IndexError):
        return False


def _holds(storage: Storage, array: Chunked, label: object) -> bool:
    try:
        return bool(np.all(array.decode(storage.get(array.key(()))) == label))
    except Unreadable:
        return True


def _extent(attrs: dict[str, Any], described: dict[str, Any]) -> tuple[int, int]:
    return len(attrs["runs"]), sum(math.prod(each["shape"]) for each in described.values())
