"""Where a cube is: at a path, or at a URL in a bucket."""

import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from orchestrator.errors import InputError

# A `Path` has already turned s3://bucket into s3:/bucket.
_URL = re.compile(r"\s*((?:\w+::)*[A-Za-z][A-Za-z0-9+.-]+):/+(.*)", re.DOTALL)
_BUCKET = re.compile(r"\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Url:
    """A place in a bucket. It is not an `os.PathLike`, so that nothing takes it for a folder."""

    bucket: str
    key: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    def __truediv__(self, name: str) -> "Url":
        return Url(self.bucket, f"{self.key}/{name}".rstrip("/"))

    def absolute(self) -> Self:
        return self

    def resolve(self) -> Self:
        return self


Location = Path | Url
Given = str | os.PathLike[str] | Url


def locate(given: Given) -> Location:
    """A URL that is refused is not repeated, since it may hold a password."""
    if isinstance(given, Url):
        return given
    if not (url := _URL.match(os.fspath(given))):
        path = Path(given).expanduser()
        return path.absolute() if _URL.match(str(path)) else path  # a folder such as ./s3:/bucket
    if url[1].lower() != "s3":
        raise InputError(
            f"A cube cannot be at a {url[1]}:// URL. Give a path, or s3://BUCKET/NAME.zarr with "
            "AWS_ENDPOINT_URL set to any server that is compatible with S3."
        )
    bucket, *names = [name for name in url[2].strip().split("/") if name not in ("", ".")] or [""]
    if not _BUCKET.fullmatch(bucket) or not names or ".." in names or set("?#") & set(url[2]):
        raise InputError(
            "A cube's URL must be like s3://BUCKET/NAME.zarr, with no password, port, query or "
            "'..'. Give credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and the server "
            "in AWS_ENDPOINT_URL."
        )
    if find_spec("s3fs") is None:
        raise InputError("A cube in a bucket needs s3fs: pip install s3fs")
    return Url(bucket, "/".join(names))


def local_path(given: Given) -> Path:
    """The path of something that only a disk can hold."""
    if url := _URL.match(str(given) if isinstance(given, Url) else os.fspath(given)):
        raise InputError(
            f"Only a cube can be at a URL. Give a path on this machine in place of {url[1]}://..."
        )
    return stand_in(locate(given))


def stand_in(cube: Location) -> Path:
    """The path beside which a cube's report and logs are written."""
    return Path("results", cube.bucket, cube.key) if isinstance(cube, Url) else cube


def beside(cube: Path, suffix: str) -> Path:
    """From NAME.zarr to NAME with this suffix, in the same folder."""
    return cube.with_name(cube.name.removesuffix(".zarr") + suffix)


def report_folder(cube: Location) -> Path:
    path = stand_in(cube)
    return beside(path.resolve() if path.name in ("", "..") else path, ".report")


def is_within(place: Location, cube: Location) -> bool:
    if isinstance(place, Url) or isinstance(cube, Url):
        return f"{place}/".startswith(f"{cube}/")
    return place.resolve().is_relative_to(cube.resolve())
