"""The record of a run: its host, versions, commit and code."""

import os
import socket
import subprocess
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from orchestrator.spec.programs import outputs_of
from orchestrator.spec.study import Study

PACKAGE = "krr-orchestrator"


def version_probe() -> Callable[[], dict[str, str | None]]:
    """A function that is pickled by value, and so runs on a worker that lacks this package."""

    def versions() -> dict[str, str | None]:
        import platform
        from importlib import metadata

        found: dict[str, str | None] = {"python": platform.python_version()}
        try:
            from orchestrator.version import VERSION

            found[PACKAGE] = VERSION
        except ImportError:
            found[PACKAGE] = None
        for name in ("numpy", "scipy", "scikit-learn", "pandas", "distributed", "zarr"):
            try:
                found[name] = metadata.version(name)
            except metadata.PackageNotFoundError:
                found[name] = None
        return found

    return versions


def run_record(number: int, study: Study, cluster: str, accepted: list[str]) -> dict[str, Any]:
    commit = _git(study.directory, "rev-parse", "HEAD")
    changes = commit and _git(study.directory, "status", "--porcelain", "--untracked-files=no")
    return {
        "id": number,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "host": socket.gethostname(),
        "cluster": cluster,
        "working_directory": os.path.relpath(Path.cwd(), study.directory),
        "versions": version_probe()(),
        "git_commit": commit,
        "git_dirty": bool(changes),
        "code": study.program.code,
        "context": study.program.context,
        "outputs": outputs_of(study.grid, study.program),
        "accepted": accepted,
        "reused_from": None,
    }


def _git(directory: Path, *arguments: str) -> str | None:
    try:
        command = ["git", "--no-optional-locks", *arguments]
        result = subprocess.run(command, cwd=directory, capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return result.stdout.decode(errors="replace").strip()
