"""This package as a wheel, so that a bundle installs the very code that wrote it."""

import io
import zipfile
from base64 import urlsafe_b64encode
from hashlib import sha256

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
    record = f"{_STEM}.dist-info/RECORD"
    lines = [
        f"{name},sha256={urlsafe_b64encode(sha256(content).digest()).decode().rstrip('=')},{len(content)}"
        for name, content in files.items()
    ]
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in (
            files | {record: "\n".join([*lines, f"{record},,\n"]).encode()}
        ).items():
            add_file(archive, name, content)
    return wheel.getvalue()


def add_file(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    """Without a date or an owner."""
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o100644 << 16
    archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
