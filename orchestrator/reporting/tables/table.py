"""A table, the precision of its numbers, and its forms as CSV and LaTeX. Text stays text."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from orchestrator.analysis.axes import format_label, round_label
from orchestrator.cube.exporting import escape_formula
from orchestrator.reporting.labels import Labeller, signed
from orchestrator.reporting.tables.tabular import Shown, tabulars
from orchestrator.reporting.text.pieces import Numbers, Text, plain

MAX_LATEX_ROWS = 500
DIGITS = 4
MAX_DIGITS = 7


@dataclass(frozen=True)
class Name:
    """A parameter, an output or a formula."""

    text: str


@dataclass(frozen=True)
class Label:
    """One value of a parameter."""

    name: str
    value: object


class Verbatim(str):
    """A user's text that is no label, such as an error."""


Piece = str | Name | Label
"""A `str` is a word or a number of ours, which a study's `labels` never rename."""
Content = Piece | tuple[Piece, ...]
Row = Mapping[str, Any]
Columns = dict[Content, Callable[[Row], Content]]


@dataclass(frozen=True)
class Table:
    """One table of a report.

    Attributes
    ----------
    name, caption : str
        As on the page.
    notes : tuple of str
        What qualifies it, such as missing cells.
    data : pandas.DataFrame
        Every number in full. The page and the LaTeX show them rounded.
    """

    name: str
    caption: str
    data: pd.DataFrame = field(repr=False)
    _columns: Columns = field(repr=False)
    notes: tuple[str, ...] = ()
    _labeller: Labeller = field(default_factory=lambda: Labeller({}), repr=False)

    def rounded(self, rows: int | None = None) -> pd.DataFrame:
        """The table as the page shows it, or its first `rows`."""
        columns: dict[str, list[str]] = {}
        for column in self._shown(rows):
            name = plain(column.heading)
            while name in columns:  # two names may have one label
                name += " "
            columns[name] = [plain(cell) for cell in column.cells]
        return pd.DataFrame(columns)

    def csv(self) -> str:
        """`data`, as the text of a CSV file."""
        return to_csv(self.data)

    def latex(self) -> str:
        """Tabulars that fit an article's page. The first line names the packages that they need."""
        left_out = len(self.data) - MAX_LATEX_ROWS
        ending = f"\\par\\noindent and {left_out} more rows\n" if left_out > 0 else ""
        return tabulars(self._shown(MAX_LATEX_ROWS), [self.caption, *self.notes]) + ending

    def _shown(self, rows: int | None) -> list[Shown]:
        records = self.data[:rows].to_dict("records")
        columns = [[heading, *map(cell, records)] for heading, cell in self._columns.items()]
        scientific: dict[str, bool] = defaultdict(bool)  # a parameter's labels share a notation
        for piece in (piece for column in columns for e in column for piece in _pieces(e)):
            if isinstance(piece, Label) and isinstance(value := self._value(piece), float):
                scientific[piece.name] |= "e" in format_label(value)

        def text(piece: Piece) -> Text:
            if isinstance(piece, Name):
                return self._labeller.heading(piece.text)
            if isinstance(piece, Label):
                return self._label(piece, scientific[piece.name])
            return (str(piece) if isinstance(piece, Verbatim) else Numbers(piece),)

        shown = []
        for column in columns:
            heading, *cells = (sum(map(text, _pieces(entry)), ()) for entry in column)
            shown.append(Shown(heading, cells, all(isinstance(e, Label) for e in column[1:])))
        return shown

    def _value(self, label: Label) -> Any:
        return self._labeller.value(label.name, label.value)

    def _label(self, label: Label, scientific: bool) -> Text:
        value = self._value(label)
        numeric = isinstance(value, int | float) and not isinstance(value, bool)
        if not numeric or self._labeller.renaming(label.name, label.value) is not None:
            return self._labeller.called(label.name, label.value)
        if scientific and value:
            return (Numbers(np.format_float_scientific(round_label(float(value)), 8, trim="-")),)
        return (Numbers(format_label(value)),)

    def _repr_html_(self) -> str:
        return str(self.rounded().to_html(index=False, max_rows=60))


def label_in(column: str, name: str | None = None) -> Callable[[Row], Piece]:
    """The cells of a column that holds a parameter's labels."""
    return lambda row: "" if pd.isna(row[column]) else Label(name or column, row[column])


def _pieces(entry: Content) -> tuple[Piece, ...]:
    return entry if isinstance(entry, tuple) else (entry,)


def to_csv(data: pd.DataFrame) -> str:
    text = data.select_dtypes(exclude=["number", "bool"]).map(escape_formula)
    safe = data.assign(**dict(text.items())).rename(columns=escape_formula)
    return str(safe.to_csv(index=False, lineterminator="\n"))


@dataclass(frozen=True)
class Precision:
    """Digits after the point: of the number itself, or if `scientific` of its mantissa."""

    places: int
    scientific: bool = False

    @classmethod
    def of(cls, values: Any, errors: Any = math.nan) -> Self:
        """A typical error gets two digits, and the smallest one. Without errors, the largest value
        gets four digits, and the smallest three. A column too wide for that is scientific.
        """
        sizes, errors = np.broadcast_arrays(*(abs(np.asarray(a, float)) for a in (values, errors)))
        sizes, errors = sizes[np.isfinite(sizes)], errors[np.isfinite(sizes)]
        noisy = (1e-9 * sizes < errors) & (errors < math.inf)
        sizes = np.where(noisy, np.fmax(sizes, errors), sizes)
        if not sizes.any():
            return cls(0)
        top, digits = _decade(sizes.max()), DIGITS - 1
        if noisy.any():
            last = min(_decade(np.median(errors[noisy])) - 1, _decade(errors[noisy].min()))
            spans = np.floor(np.log10(sizes[noisy])) - np.floor(np.log10(errors[noisy]))
            digits = int(max(np.median(spans) + 1, spans.max()))
        elif (sizes == sizes.round()).all():
            last = 0
        else:
            last = min(top - digits, _decade(sizes[sizes > 0].min()) - 2)
        if (exact := sizes[~noisy & (sizes > 0)]).size:  # none may read as 0
            last = min(last, _decade(exact.min()))
        if top < -5 or top >= 7 or max(top, -1) - last >= max(MAX_DIGITS, digits + 2):
            return cls(digits, scientific=True)
        return cls(-last)

    def number(self, value: float) -> str:
        if math.isnan(value):
            return ""
        if self.scientific:
            return signed(f"{value:z.{self.places}e}")
        return signed(f"{round(value, self.places):z.{max(0, self.places)}f}")

    def with_error(self, value: float, error: float) -> str:
        if not (math.isfinite(value) and 1e-9 * abs(value) < error < math.inf):
            return self.number(value)
        return f"{self.number(value)} ± {f'{error:.1e}' if self.scientific else self.number(error)}"

    def interval(self, low: float, high: float) -> str:
        ends = f"{self.number(low)} to {self.number(high)}".replace("inf", "∞")
        return ends if low < high else ""


def _decade(value: float) -> int:
    return math.floor(math.log10(value))
