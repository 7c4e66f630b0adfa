"""This package as a wheel, so that a bundle installs the very code that wrote it."""

import io
import zipfile
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import IO

from orchestrator.engine.provenance import PACKAGE
from orchestrator.programs.importing import OUR_ROOT
from orchestrator.version import VERSION

_STEM = f"{PACKAGE.replace('-', '_')}-{VERSION}"
WHEEL = f"{_STEM}-py3-none-any.whl"
_METADATA = {
    "METADATA": f"Metadata-Version: 2.1\nName: {PACKAGE}\nVersion: {VERSION}\n",
    "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "entry_points.txt": "[console_scripts]\norchestrator = orchestrator.cli.main:run\n",
}


def own_wheel(requirements: list[str]) -> bytes:
    paths = [path for top in ("orchestrator", "solvers") for path in (OUR_ROOT / top).rglob("*")]
    files = {
        name.as_posix(): path.read_bytes()
        for path in sorted(paths)
        for name in [path.relative_to(OUR_ROOT)]
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts)
    }
    needs = "".join(f"Requires-Dist: {pin.partition('==')[0]}\n" for pin in requirements)
    for name, text in _METADATA.items():
        files[f"{_STEM}.dist-info/{name}"] = (text + needs * (name == "METADATA")).encode()
    record, lines = f"{_STEM}.dist-info/RECORD", []
    for name, content in files.items():
        digest = urlsafe_b64encode(sha256(content).digest()).decode().rstrip("=")
        lines.append(f"{name},sha256={digest},{len(content)}\n")
    wheel = io.BytesIO()
    write_zip(wheel, files | {record: "".join([*lines, f"{record},,\n"]).encode()})
    return wheel.getvalue()


def write_zip(file: Path | IO[bytes], files: Mapping[str, bytes]) -> None:
    """An archive without dates or owners."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
