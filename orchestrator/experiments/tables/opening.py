"""Opening a table's file. Its extension names its format, unless the study does."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

from orchestrator.errors import InputError

MAX_BYTES = 500 * 10**6
_EXTENSIONS = {
    "parquet": ".parquet .pq",
    "workbook": ".xlsx .xlsm .xlsb .xls .ods",
    "npz": ".npz",
    "libsvm": ".libsvm .svm .svmlight",
    "arff": ".arff",
}
DAMAGE = (OSError, EOFError, ValueError, RuntimeError, BadZipFile, lzma.LZMAError, zlib.error)
# What was taken for delimited text may be none. By the start of the file, or else its extension:
_OTHERS = [
    ("LIBSVM", rb"(#.*\n)*[-+.\deE]+( qid:\d+)?([ \t]+\d+:[-+.\deE]+)+\s*(#.*)?\n", ""),
    ("ARFF", rb"(%.*\n|\s)*@(?i:relation)\s", ""),
    ("a MATLAB file", rb"MATLAB \d\.\d MAT|# Created by Octave", ".mat"),
    ("one NumPy array", rb"\x93NUMPY", ".npy"),
    ("R data", rb"RD[XA]\d\n|X\n\0\0\0", ".rds .rda .rdata"),
    ("a Stata file", rb"<stata_dta>", ".dta"),
    ("an SPSS file", rb"\$FL[23]", ".sav .zsav"),
    ("a SAS file", rb"HEADER RECORD\*{7}", ".sas7bdat .xpt"),
    ("HDF5 or netCDF", rb"\x89HDF|CDF[\1\2\5]", ".h5 .hdf5 .nc"),
    ("Arrow or Feather", rb"ARROW1\0", ".arrow .feather"),
    ("a Python pickle", rb"\x80[\2-\5]", ".pkl .pickle .joblib .pt"),
    ("a database", rb"SQLite format 3", ".db .sqlite .duckdb .mdb .accdb .dbf"),
    ("ORC or Avro", rb"Obj\x01", ".orc .avro"),
    ("a document", rb"%PDF-", ".doc .docx .numbers"),
    ("an archive of another kind", rb"7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|(?s:.{257})ustar[\0 ]", ""),
    ("JSON", rb"""\s*(\[\s*\[|(\[\s*)?\{\s*"[^"]*"\s*:)""", ""),
    ("HTML or XML", rb"\s*<(?i:\?xml|!doctype|html|table)", ""),
]
_MISNAMED = {
    "Parquet (.parquet)": rb"PAR1\x15",
    "a workbook (.xlsx, .ods) or an archive (.zip, .npz)": rb"PK\x03\x04",
    "an old workbook (.xls)": rb"\xd0\xcf\x11\xe0",
    "compressed (.gz, .bz2 or .xz)": rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ",
}


@contextmanager
def reading(path: Path | str, *others: type[Exception]) -> Iterator[None]:
    damage: tuple[type[Exception], ...] = (*DAMAGE, *others)
    try:
        yield
    except InputError:
        raise
    except damage as error:
        raise InputError(
            f"{Path(path).name} cannot be read ({error}). Check that the file is whole, and that "
            "its extension names its format."
        ) from None


def _only_member(path: Path, mode: str) -> Any:
    with ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(f"{path.name} holds {len(names)} files. Unpack it, and name one.")
        return archive.open(names[0])


def unpacked(path: Path) -> Any:
    openers: dict[str, Callable[..., Any]]
    openers = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _only_member}
    return openers.get(path.suffix.lower(), open)(path, "rb")


def format_of(path: Path) -> str:
    """The format that the extension names, under any compression."""
    suffix = Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", path.name.lower())).suffix
    kind = next((kind for kind, known in _EXTENSIONS.items() if suffix in known.split()), "text")
    if kind in ("parquet", "workbook", "npz") and suffix != path.suffix.lower():
        raise InputError(f"{path.name} is a compressed {suffix} file. Unpack it.")
    if kind == "text":
        with reading(path), unpacked(path) as stream:
            _refuse_other_formats(path, suffix, stream.read(2**16).removeprefix(b"\xef\xbb\xbf"))
    return kind


def _refuse_other_formats(path: Path, suffix: str, start: bytes) -> None:
    for name, signature, suffixes in _OTHERS:
        if re.match(signature, start) or (suffix in suffixes.split() and b"\0" in start):
            if name.lower() in _EXTENSIONS:
                raise InputError(f"{path.name} is {name}. Set format: {name.lower()}.")
            raise InputError(
                f"{path.name} is {name}, which table does not read. Save it as CSV or Parquet."
            )
    for name, signature in _MISNAMED.items():
        if re.match(signature, start):
            raise InputError(f"{path.name} is {name}. Give it that extension.")


def unpacked_size(path: Path, kind: str = "text") -> int:
    """The bytes after decompression, found without holding them. Too many are refused."""
    size = 0
    with reading(path):
        if kind == "parquet":
            from pyarrow.parquet import read_metadata

            about = read_metadata(path)
            stored = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
            size = max(stored, 8 * about.num_rows * about.num_columns)  # runs are stored once
        elif kind in ("workbook", "npz") and is_zipfile(path):
            with ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        else:
            with unpacked(path) as stream:
                while size <= MAX_BYTES and (block := stream.read(2**20)):
                    size += len(block)
    check_size(path, size)
    return size


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path.name} unpacks to over {MAX_BYTES:,} bytes. Use a part of it.")


def read_text(path: Path, encoding: str) -> str:
    try:
        with unpacked(path) as stream, TextIOWrapper(stream, encoding) as decoded:
            text = decoded.read()
    except LookupError:
        raise InputError(f"encoding {encoding} is unknown. Try utf-8, cp1252 or utf-16.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(
            f"{path.name} is not {encoding.removesuffix('-sig')} text. Save it as CSV in UTF-8, "
            "or set encoding (Excel writes cp1252 for CSV and utf-16 for Unicode text)."
        )
    if not text.strip():
        raise InputError(f"{path.name} is empty. Export the table again.")
    return text
