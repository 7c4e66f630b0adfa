"""Files whose values have types. A library reads each, and its cells become text that keeps them.

A column of a declared set of labels has the dtype `category`. A value that is neither a number nor
a label becomes an error in a spreadsheet's manner, which is refused only if its column is used.
"""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.errors import InputError, suggest
from orchestrator.experiments.tables import opening

Named = tuple[list[str], pd.DataFrame]
"""The names of the columns, and their cells."""


def read_parquet(path: Path, decimal: str) -> Named:
    """A named index comes first. An unnamed one only numbers the rows."""
    import pyarrow as pa
    from pyarrow.parquet import read_table

    import_module("pandas.core.arrays.arrow.extension_types")  # or a period reads as a number
    with opening.reading(path, pa.ArrowException):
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
    with opening.reading(path, MemoryError), path.open("rb") as stream:
        arrays = dict(np.lib.npyio.NpzFile(stream, allow_pickle=False))
    arrays = {name: np.atleast_1d(array) for name, array in arrays.items()}
    opening.check_size(path, 8 * sum(array.size for array in arrays.values()))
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

    with opening.reading(" or ".join(path.name for path in paths)), ExitStack() as stack:
        streams = [stack.enter_context(opening.unpacked(path)) for path in paths]
        loaded = load_svmlight_files(streams, zero_based=True)
    first = 0 if any((X.indices == 0).any() for X in loaded[::2]) else 1
    tables = []
    for path, X, y in zip(paths, loaded[::2], loaded[1::2], strict=True):
        opening.check_size(path, 8 * X.shape[0] * X.shape[1])
        vectors = {f"x{i}": x for i, x in enumerate(X.toarray().T) if i >= first} | {"y": y}
        tables.append(_named([(name, _text(pd.Series(x), decimal)) for name, x in vectors.items()]))
    return tables


def read_arff(path: Path, encoding: str, decimal: str) -> Named:
    import arff

    text = opening.read_text(path, encoding)
    # The library would refuse a date, and cut short the fractions that Weka allows in an integer.
    text, width = re.subn(
        r"""(?im)^(\s*@attribute\s+(?:'.*?'|".*?"|\S+)\s+)(?:(integer)|(date.*))?""",
        lambda match: match[1] + ("real" if match[2] else "string" if match[3] else ""),
        text,
    )
    opening.check_size(path, 8 * width * (text.count("\n") - width))  # its rows may be sparse
    with opening.reading(path, arff.ArffException):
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

    with opening.reading(path, CalamineError), CalamineWorkbook.from_path(path) as book:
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

    def text(value: Any) -> str:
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
