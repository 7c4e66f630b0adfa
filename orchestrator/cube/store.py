"""Reading a cube as it was last committed, in the order in which it is stored."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from orchestrator.cube.layout import FORMAT_VERSION, ROOT
from orchestrator.errors import InputError
from orchestrator.spec.grid import Grid, Linked


class NotACube(InputError):
    """There is something else at the path, or nothing."""


def is_vacant(path: Path) -> bool:
    return not os.path.lexists(path) or (path.is_dir() and not any(path.iterdir()))


def read_root(path: Path) -> dict[str, Any]:
    """The cube's root document, if this is a cube that we can read."""
    try:
        root: dict[str, Any] = json.loads((path / ROOT).read_bytes())
        version, _ = int(root["attributes"]["format_version"]), root["attributes"]["spec"]
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (OSError, ValueError, KeyError, TypeError):
        problem = "is not a cube" if path.exists() else "does not exist"
        raise NotACube(f"{path} {problem}. A cube is at a path like results/NAME.zarr.") from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade krr-orchestrator."
        )
    return root


class Store:
    """A view of one commit: axes that grow and outputs that appear later are not in it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        root = read_root(self.path)
        self.attrs: dict[str, Any] = root["attributes"]
        if not root.get("consolidated_metadata"):
            raise InputError(
                f"{path} has lost its consolidated metadata, as when another program writes to it. "
                f"Restore it with zarr.consolidate_metadata({str(path)!r})."
            )
        self.arrays: dict[str, Any] = root["consolidated_metadata"]["metadata"]

    @property
    def outputs(self) -> list[str]:
        return list(self.attrs["outputs"])

    @property
    def runs(self) -> list[dict[str, Any]]:
        return list(self.attrs["runs"])

    def dims(self, name: str) -> tuple[str, ...]:
        return tuple(self.arrays[name].get("dimension_names") or ())

    def read(self, name: str, positions: Any = ...) -> NDArray[Any]:
        """A whole array, or the elements at one array of positions for each of its axes."""
        location = zarr.storage.StorePath(zarr.storage.LocalStore(self.path, read_only=True), name)
        array = zarr.Array.from_dict(location, self.arrays[name])
        try:
            whole = positions is ... or not array.shape
            return np.asarray(array[...] if whole else array.vindex[positions])
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(
                f"{self.path / name} is damaged ({error}). Restore the cube from a copy, "
                "or compute it again with another --out."
            ) from None

    @cached_property
    def grid(self) -> Grid:
        def labels(name: str) -> NDArray[Any]:
            values = self.read(name)
            return np.array(values.tolist(), dtype=str) if values.dtype.kind in "OT" else values

        fixed = self.attrs["fixed"]
        return Grid(
            fixed={name: tuple(v) if isinstance(v, list) else v for name, v in fixed.items()},
            axes={name: labels(name) for name in self.dims("status")},
            linked={name: Linked(self.dims(name), labels(name)) for name in self.attrs["linked"]},
        )
