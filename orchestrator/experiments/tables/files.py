"""Opening a table's file. Its extension names its format, unless the study does.

A library reads each format whose values have types, and the cells become text that keeps those
types. A column of a declared set of labels has the dtype `category`. A value that is neither a
number nor a label becomes an error like a spreadsheet's, and is refused if its column is used.
"""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.util import find_spec
from io import TextIOWrapper
from pathlib import Path
from typing import IO, Any, cast
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
import pandas as pd

from orchestrator.errors import InputError, suggest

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

Named = tuple[list[str], pd.DataFrame]
"""The names of the columns, and their cells."""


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


def _only_member(path: Path, mode: str) -> IO[bytes]:
    with ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(f"{path.name} holds {len(names)} files. Unpack it, and name one.")
        return archive.open(names[0])


def unpacked(path: Path) -> IO[bytes]:
    openers: dict[str, Callable[..., Any]]
    openers = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _only_member}
    return cast(IO[bytes], openers.get(path.suffix.lower(), open)(path, "rb"))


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


def unpacked_size(path: Path, kind: str) -> int:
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


def read_parquet(path: Path, decimal: str) -> Named:
    """A named index comes first. An unnamed one only numbers the rows."""
    import pyarrow as pa
    from pyarrow.parquet import read_table

    import_module("pandas.core.arrays.arrow.extension_types")  # or a period reads as a number
    with reading(path, pa.ArrowException):
        table = read_table(path)
    about = table.schema.pandas_metadata or {}
    index = about.get("index_columns", [])
    factors = [c["name"] for c in about.get("columns", []) if c["pandas_type"] == "categorical"]
    columns = [
        (each["name"], _text(pd.Series(range(each["start"], each["stop"], each["step"])), decimal))
        for each in index
        if isinstance(each, dict) and each["name"]
    ]
    named = zip(table.column_names, table.columns, strict=True)
    for name, column in sorted(named, key=lambda pair: pair[0] not in index):
        if name.startswith("__index_level_") and name in index:
            continue
        try:
            if pa.types.is_nested(column.type):
                raise ValueError
            text = _text(column.to_pandas(integer_object_nulls=True), decimal)
        except (ValueError, OverflowError, LookupError, pa.ArrowException):
            text = _unusable(f"of type {column.type}", len(column))
        if pa.types.is_decimal(column.type):
            text = text.str.replace(".", decimal)
        is_factor = name in factors or pa.types.is_dictionary(column.type)
        columns.append((name, text.astype("category") if is_factor else text))
    return _named(columns)


def read_npz(path: Path, response: str, decimal: str) -> Named:
    """A vector is a column, and a matrix X is X_1, X_2 and so on."""
    with reading(path, MemoryError), path.open("rb") as stream:
        arrays = dict(np.lib.npyio.NpzFile(stream, allow_pickle=False))
    arrays = {name: np.atleast_1d(array) for name, array in arrays.items()}
    check_size(path, 8 * sum(array.size for array in arrays.values()))
    rows = len(arrays.get(response, max(arrays.values(), key=len, default=())))
    columns = []
    for name, array in arrays.items():
        if len(array) != rows or array.ndim > 2 or array.dtype.kind not in "biufUM":
            columns.append((name, _unusable(f"of shape {array.shape}, {array.dtype}", rows)))
            continue
        vectors = array.T if array.ndim == 2 else [array]
        for number, vector in enumerate(vectors, 1):
            text = _text(pd.Series(vector.astype(vector.dtype.newbyteorder("="))), decimal)
            columns.append((f"{name}_{number}" if len(vectors) > 1 else name, text))
    return _named(columns)


def read_libsvm(paths: Sequence[Path], decimal: str) -> list[Named]:
    """The label is y, and index 3 is x3. Read together, since each file leaves out its zeros."""
    from sklearn.datasets import load_svmlight_files

    with reading(" or ".join(path.name for path in paths)), ExitStack() as stack:
        streams = [stack.enter_context(unpacked(path)) for path in paths]
        loaded = load_svmlight_files(streams, zero_based=True)
    first = 0 if any((X.indices == 0).any() for X in loaded[::2]) else 1
    tables = []
    for path, X, y in zip(paths, loaded[::2], loaded[1::2], strict=True):
        check_size(path, 8 * X.shape[0] * X.shape[1])
        vectors = {f"x{i}": x for i, x in enumerate(X.toarray().T) if i >= first} | {"y": y}
        tables.append(_named([(name, _text(pd.Series(x), decimal)) for name, x in vectors.items()]))
    return tables


def read_arff(path: Path, encoding: str, decimal: str) -> Named:
    import arff

    text = read_text(path, encoding)
    # The library would refuse a date, and cut short the fractions that Weka allows in an integer.
    text, width = re.subn(
        r"""(?im)^(\s*@attribute\s+(?:'.*?'|".*?"|\S+)\s+)(?:(integer)|(date.*))?""",
        lambda match: match[1] + ("real" if match[2] else "string" if match[3] else ""),
        text,
    )
    check_size(path, 8 * width * (text.count("\n") - width))  # its rows may be sparse
    with reading(path, arff.ArffException):
        content = arff.loads(text)
    columns = []
    for position, (name, kind) in enumerate(content["attributes"]):
        cells = _text(pd.Series([row[position] for row in content["data"]]), decimal)
        columns.append((name, cells.astype("category") if isinstance(kind, list) else cells))
    return _named(columns)


def read_workbook(path: Path, sheet: str | None, decimal: str) -> pd.DataFrame:
    """One sheet's cells. An error keeps its name, as in #DIV/0!."""
    if find_spec("python_calamine") is None:
        raise InputError(
            f"Reading {path.name} needs python-calamine, on every worker too. "
            "Run: pip install python-calamine"
        )
    from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

    with reading(path, CalamineError), CalamineWorkbook.from_path(path) as book:
        sheets = {
            each.name: book.get_sheet_by_name(each.name, load_merged_cells=False)
            for each in book.sheets_metadata
            if each.typ == SheetTypeEnum.WorkSheet
        }
    names = [name for name, each in sheets.items() if each.height]
    if not names:
        raise InputError(f"{path.name} is empty. Export the table again.")
    if sheet is None and len(names) > 1:
        raise InputError(f"{path.name} has the sheets {', '.join(names)}. Name one in sheet.")
    if sheet is not None and sheet not in names:
        raise InputError(f"{path.name} has no sheet {sheet!r}. {suggest(sheet, names)}")

    def text(value: object) -> str:
        if isinstance(value, CellError):
            return value.value
        if isinstance(value, float):
            return str(int(value) if value.is_integer() else value).replace(".", decimal)
        return str(value).strip().removesuffix(" 00:00:00")

    rows = sheets[sheet or names[0]].to_python(skip_empty_area=False, preserve_errors=True)
    return pd.DataFrame([list(map(text, row)) for row in rows], dtype=object)


def _text(column: pd.Series, decimal: str) -> pd.Series:
    text = column.astype(str).astype(object).where(column.notna(), "").str.strip()
    return text.str.replace(".", decimal) if column.dtype.kind == "f" else text


def _unusable(what: str, rows: int) -> pd.Series:
    return pd.Series([f"#TYPE! {what}"] * rows, dtype=object)


def _named(columns: Sequence[tuple[str, pd.Series]]) -> Named:
    cells = pd.DataFrame({position: text for position, (_, text) in enumerate(columns)})
    cells.index += 1
    return [str(name).strip() for name, _ in columns], cells
