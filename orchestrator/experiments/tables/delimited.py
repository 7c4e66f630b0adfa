"""A delimited text file as a `Sheet`: where its header is, and whether its rows line up."""

import csv
from collections.abc import Iterator
from io import StringIO
from itertools import compress, islice
from pathlib import Path

import numpy as np
import pandas as pd

from orchestrator.errors import InputError
from orchestrator.experiments.tables.sheet import Sheet, name_key

SEPARATORS = ",;\t|"
MAX_ROWS_ABOVE_HEADER = 100


def read_sheet(
    path: Path, response: str, sep: str | None, decimal: str | None, encoding: str
) -> Sheet:
    """The rows below the one that names `response`. Blank rows and blank columns hold nothing."""
    text = _text(path, encoding)
    try:
        sep, above = _header_position(text, response, SEPARATORS if sep is None else sep)
        # pandas pads a short row, whose values may then sit under the wrong names: count first.
        widths = np.array([len(row) for row in _rows(text, sep)])
        cells = pd.read_csv(
            StringIO(text),
            sep=sep,
            names=range(widths.max()),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).map(str.strip)
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(
            f"{path.name} cannot be split into fields ({str(error).strip()}). "
            "Look for a quotation mark that is never closed."
        ) from None

    cells.index += 1  # as a spreadsheet numbers them
    filled = (cells != "").to_numpy()
    in_body = filled.any(axis=1) & (cells.index > above + 1)
    header = cells.iloc[above].tolist()
    kept = filled[above] | filled[in_body].any(axis=0)
    sheet = Sheet(path.name, cells.loc[in_body, kept], list(compress(header, kept)), decimal or ".")

    if name_key(response) not in map(name_key, header):
        sheet.column(response, f"response (if row {above + 1} is not the header, set sep)")
    if not in_body.any():
        raise InputError(f"{path.name} has a header and no rows. Export the table again.")
    _check_nothing_above(path, cells.iloc[:above], header)
    _check_widths(path, cells[in_body], widths[in_body], widths[above], header, sep)
    if decimal is None and sep != ",":
        _check_points(sheet)
    return sheet


def _text(path: Path, encoding: str) -> str:
    try:
        text = path.read_text(encoding=encoding)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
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


def _rows(text: str, sep: str) -> Iterator[list[str]]:
    return csv.reader(StringIO(text), delimiter=sep, skipinitialspace=True)


def _header_position(text: str, response: str, separators: str) -> tuple[str, int]:
    """The separator, and the number of rows above the header.

    The header is the row that names the response. Of several, or of none, it has the most names.
    """

    def likeness(row: list[str]) -> tuple[bool, int]:
        names = [name_key(field) for field in row if _is_name(field)]
        return name_key(response) in map(name_key, row), len(names)

    candidates = [
        (likeness(row), -above, sep)
        for sep in separators
        for above, row in enumerate(islice(_rows(text[:100_000], sep), MAX_ROWS_ABOVE_HEADER + 1))
    ]
    _, above, sep = max(candidates, key=lambda candidate: candidate[:2])
    return sep, -above


def _is_name(field: str) -> bool:
    return bool(field.strip().strip("0123456789+-.,eE")) or field.strip() in ("e", "E")


def _check_nothing_above(path: Path, above: pd.DataFrame, header: list[str]) -> None:
    """A title is passed over, but data is not, as when a sort has moved the header down."""
    for row, fields in above.iterrows():
        numbers = sum(bool(field) and not _is_name(field) for field in fields)
        if numbers > max(1, np.count_nonzero(header) / 2):
            raise InputError(
                f"{path.name}, row {row}, has numbers above the header, which is row "
                f"{len(above) + 1}. Move the header to the top, or delete the rows above it."
            )


def _check_points(sheet: Sheet) -> None:
    """Where commas do not separate fields, 1.234 may be a thousand and more."""
    example = None
    for column in range(len(sheet.header)):
        text = sheet.text(column)
        pointed = np.asarray(text.str.fullmatch(r"[+-]?\d*\.\d+([eE].*)?"), dtype=bool)
        if not text[pointed].str.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}").all():
            return
        if pointed.any():
            example = example or sheet.describe(column, pointed)
    if example:
        raise InputError(
            f'{example}. If that point is the decimal mark, set decimal: "."; if it marks '
            "thousands, save the numbers without it."
        )


def _check_widths(
    path: Path,
    body: pd.DataFrame,
    widths: np.ndarray,
    header_width: int,
    header: list[str],
    sep: str,
) -> None:
    named = np.flatnonzero(header)[-1] + 1
    usual = np.bincount(widths).argmax()
    overflows = (body.iloc[:, header_width:] != "").any(axis=1).to_numpy()
    uneven = (widths != usual) | (widths < named) | overflows
    if uneven.any():
        first = uneven.argmax()
        expected = header_width if widths[first] == usual else usual
        raise InputError(
            f"{path.name}, row {body.index[first]} (starting {body.iat[first, 0][:30]!r}), has "
            f"{widths[first]} fields where {expected} are expected. Delete the row if it is not "
            f"data, quote any value that contains {sep!r}, or set sep."
        )
