"""A file as a `Sheet`: where its header is, and whether its rows line up."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from io import StringIO
from itertools import compress, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from orchestrator.errors import InputError
from orchestrator.experiments.tables import files
from orchestrator.experiments.tables.sheet import Sheet, name_key
from solvers.arrays import Indices

SEPARATORS = ",;\t|"
MAX_ROWS_ABOVE_HEADER = 100


@dataclass(frozen=True)
class Format:
    """The parameters of `table` that say how its files are written."""

    format: str | None
    sep: str | None
    decimal: str | None
    encoding: str
    header: bool | None
    sheet: str | None
    missing_values: tuple[str | float, ...] | None


def read_sheets(paths: Sequence[Path], response: str, form: Format) -> list[Sheet]:
    """The rows below the one that names `response`. Blank rows and blank columns hold nothing."""
    kinds = {path: form.format or files.format_of(path) for path in paths}
    sizes = {path: files.unpacked_size(path, kind) for path, kind in kinds.items()}
    decimal, sparse = form.decimal or ".", [path for path in kinds if kinds[path] == "libsvm"]
    named = dict(zip(sparse, files.read_libsvm(sparse, decimal) if sparse else [], strict=True))
    sheets = []
    for path in paths:
        match kinds[path]:
            case "text":
                sheet = _read_delimited(path, response, form)
            case "workbook":
                cells = files.read_workbook(path, form.sheet, decimal)
                first = cells.head(MAX_ROWS_ABOVE_HEADER + 1).to_numpy().tolist()
                above = _find_header(first, response).above
                sheet = _below_header(path, cells, above, response, form)
            case "parquet":
                named[path] = files.read_parquet(path, decimal)
            case "npz":
                named[path] = files.read_npz(path, response, decimal)
            case "arff":
                named[path] = files.read_arff(path, form.encoding, decimal)
        size = sizes[path]
        if path in named:
            names, cells = named[path]
            sheet, size = Sheet(path.name, cells, names, decimal), max(size, 4 * cells.size)
        if sheet.cells.empty:
            raise InputError(f"{path.name} has no rows. Export the table again.")
        sheets.append(replace(sheet, codes=form.missing_values or (), size=size))
    return sheets


def _read_delimited(path: Path, response: str, form: Format) -> Sheet:
    text = files.read_text(path, form.encoding)
    if form.sep == " ":
        text = "\n".join(line.strip(" ") for line in text.replace("\t", " ").split("\n"))
    try:
        separators = form.sep or (
            _only_separator(path, text, form) if form.header is False else SEPARATORS
        )
        found = {sep: _find_header(_rows(text[:100_000], sep), response) for sep in separators}
        sep = max(found, key=lambda sep: found[sep].score)
        above = found[sep].above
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

    sheet = _below_header(path, cells, above, response, form)
    if len(rows := sheet.cells.index - 1):
        body, header = cells.iloc[rows], cells.iloc[above]
        if form.header is False:
            width = named = np.bincount(widths[rows]).argmax()
        else:
            width, named = widths[above], np.flatnonzero(header != "")[-1] + 1
            _check_header_width(path, header.tolist()[:width], body, widths[rows])
        _check_widths(path, body, widths[rows], int(width), int(named), sep)
    if form.decimal is None and sep != ",":
        _check_points(sheet)
    return sheet


def _only_separator(path: Path, text: str, form: Format) -> str:
    first = re.sub(r'"[^"]*"', "", text[:100_000]).strip().partition("\n")[0]
    found = [sep for sep in SEPARATORS if sep in first and sep != form.decimal]
    if len(found) != 1:
        raise InputError(
            f"{path.name} starts with {first[:40]!r}, which does not show its separator. Set sep "
            '(" " for runs of spaces and tabs), and delete any title.'
        )
    return found[0]


def _below_header(
    path: Path, cells: pd.DataFrame, above: int, response: str, form: Format
) -> Sheet:
    cells.index += 1  # as a spreadsheet numbers them
    filled, decimal = (cells != "").to_numpy(), form.decimal or "."
    if form.header is False:
        body = cells.loc[filled.any(axis=1), filled.any(axis=0)]
        return Sheet(path.name, body, [f"column_{i + 1}" for i in body.columns], decimal)
    in_body = filled.any(axis=1) & (cells.index > above + 1)
    header = cells.iloc[above].tolist()
    kept = filled[above] | filled[in_body].any(axis=0)
    sheet = Sheet(path.name, cells.loc[in_body, kept], list(compress(header, kept)), decimal)

    is_named = name_key(response) in map(name_key, header)
    if form.header is None and _is_data(sheet, is_named):
        raise InputError(
            f"{path.name} has no column {response!r}: row {above + 1} looks like data. If the "
            "file has no header, set header: false, and the columns are column_1, column_2 and "
            "so on. If that row is the header, set header: true."
        )
    if not is_named:
        sheet.column(
            response, f"response (if row {above + 1} is not the header, set sep, or header: false)"
        )
    _check_nothing_above(path, cells.iloc[:above], header)
    return _without_repeated_headers(sheet, response) if _is_name(response) else sheet


def _without_repeated_headers(sheet: Sheet, response: str) -> Sheet:
    """Files that were joined end to end have a header each, and perhaps a byte-order mark."""
    text = sheet.text(sheet.matches(response)[0])
    names = [mark + name for name in sheet.header for mark in ("", "\ufeff") if name]
    repeats = []
    for row, fields in sheet.cells[text.isin(names)].iterrows():
        found = [field.removeprefix("\ufeff") for field in fields]
        if found == sheet.header:
            repeats.append(row)
        elif sum(name in sheet.header for name in set(found) if _is_name(name)) > 1:
            raise InputError(
                f"{sheet.name}, row {row}, is a second header, which differs from the first. Put "
                "the columns below it in the same order, and delete it."
            )
    return replace(sheet, cells=sheet.cells.drop(repeats)) if repeats else sheet


def _is_data(sheet: Sheet, is_named: bool) -> bool:
    """Whether the header is like the rows below. Whole numbers in order are names, as years are."""
    if not is_named and not any(map(str.isalpha, "".join(sheet.header))):
        return True
    words = [column for column, name in enumerate(sheet.header) if _is_name(name)]
    numbers = pd.to_numeric(
        pd.Series([name.replace(",", ".") for name in sheet.header]), errors="coerce"
    ).dropna()
    if numbers.empty or not all((sheet.text(i) == sheet.header[i]).any() for i in words):
        return False
    in_order = numbers.is_unique and (
        numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
    )
    return bool(words) or not (is_named and in_order and (numbers % 1 == 0).all())


def _rows(text: str, sep: str) -> Iterator[list[str]]:
    return csv.reader(StringIO(text), delimiter=sep, skipinitialspace=True)


class _Header(NamedTuple):
    """A row that may be the header."""

    has_response: bool
    names: int
    above: int  # the number of rows

    @property
    def score(self) -> tuple[bool, int, int]:
        return self.has_response, self.names, -self.above


def _find_header(rows: Iterable[list[str]], response: str) -> _Header:
    """The row that names the response. Of several, or of none, the first with the most names."""
    candidates = (
        _Header(name_key(response) in map(name_key, row), sum(map(_is_name, row)), above)
        for above, row in enumerate(islice(rows, MAX_ROWS_ABOVE_HEADER + 1))
    )
    return max(candidates, key=lambda row: row.score)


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
        text = sheet.text(column).str.replace("−", "-")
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


def _check_header_width(path: Path, header: list[str], body: pd.DataFrame, widths: Indices) -> None:
    """If every row is one field off, the fault is the header's."""
    if header[0] == "#" and (widths == len(header) - 1).all():
        raise InputError(
            f"{path.name} has a # before its header, as np.savetxt writes one. Delete the #, or "
            'save with comments="".'
        )
    if (widths == len(header) + 1).all() and (body.iloc[:, len(header)] != "").any():
        raise InputError(
            f"{path.name} has one more field in every row than in its header. If the first holds "
            "row names, as from R's write.table, save with row.names = FALSE, or start the header "
            "with a name for them and exclude it. If numbers have decimal commas, quote them."
        )


def _check_widths(
    path: Path, body: pd.DataFrame, widths: Indices, header_width: int, named: int, sep: str
) -> None:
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
