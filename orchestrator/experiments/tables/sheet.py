"""A table's cells as text, and its columns as numbers or categories. Nothing is coerced."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from orchestrator.errors import InputError, suggest
from solvers.arrays import FloatArray, Mask

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", ".", "-"}
ERROR = r"#(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|FIELD|BUSY|BLOCKED|CONNECT|TYPE)!|#NAME\?"

EXCLUDE = "leave the column out with exclude or features"
MAX_LEVELS = 200
_FEWEST_COUNTED = 8
_COUNTER_NAMES = r"(.*_)?(id|nr)|no|index|case|obs|record|subject|row(_?(id|names?|number))?"

Levels = tuple[str, ...]


def name_key(name: str) -> str:
    """A column's name as a formula writes it: `Sepal length (cm)` is `sepal_length_cm`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_") or name


def _number_pattern(decimal: str) -> str:
    mark = re.escape(decimal)
    return rf"[+−-]?(?:[0-9]+(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][+−-]?[0-9]+)?"


@dataclass(frozen=True, eq=False)
class Sheet:
    """`cells` is indexed by row number. Columns go by position, since names may repeat."""

    name: str
    cells: pd.DataFrame
    header: list[str]
    decimal: str = "."
    codes: tuple[str | float, ...] = ()  # that stand for a missing value
    size: int = 0  # of the file, in bytes after decompression
    _missing: dict[int, Mask] = field(default_factory=dict, init=False)

    @property
    def names(self) -> list[str]:
        return [
            str(name) or f"column_{position + 1}"
            for name, position in zip(self.header, self.cells.columns, strict=True)
        ]

    def matches(self, name: str) -> list[int]:
        """The columns of that very name, or else of that name in another case or spacing."""
        names = list(enumerate(self.names))
        exact = [column for column, other in names if other == name.strip()]
        return exact or [column for column, other in names if name_key(other) == name_key(name)]

    def column(self, name: str, option: str) -> int:
        matches = self.matches(name)
        if not matches:
            raise InputError(
                f"{self.name} has no column {name!r}, named in {option}. "
                f"{suggest(name, self.names)}"
            )
        if len(matches) > 1:
            raise InputError(f"{self.name} has {len(matches)} columns named {name!r}. Rename one.")
        return matches[0]

    def text(self, column: int) -> pd.Series:
        text = self.cells.iloc[:, column]
        return text.astype(object) if self.is_factor(column) else text

    def is_factor(self, column: int) -> bool:
        """Whether the file itself says that the column holds labels."""
        return isinstance(self.cells.iloc[:, column].dtype, pd.CategoricalDtype)

    def is_missing(self, column: int) -> Mask:
        if column not in self._missing:
            text = self.text(column)
            absent = np.array(text.str.lower().isin(MISSING | {str(c).lower() for c in self.codes}))
            if numbers := [
                float(c) for c in self.codes if re.fullmatch(r"-?\d+(\.\d*)?(e[+-]?\d+)?", str(c))
            ]:
                absent |= np.isin(self._parsed(text), numbers)
            self._missing[column] = absent
        return self._missing[column]

    def declare_missing(self, column: int, absent: Mask) -> None:
        self._missing[column] = absent

    def _parsed(self, text: pd.Series) -> FloatArray:
        is_number = np.asarray(text.str.fullmatch(_number_pattern(self.decimal)), dtype=bool)
        plain = text[is_number].str.replace(self.decimal, ".").str.replace("−", "-")
        values = np.full(len(text), np.nan)
        values[is_number] = plain.astype(np.float64)
        return values

    def numbers(self, column: int, remedy: str) -> FloatArray:
        """The column's values, with NaN where one is missing. Anything else is refused."""
        text = self.text(column)
        values = self._parsed(text)
        wrong = ~np.isfinite(values) & ~self.is_missing(column)
        if wrong.any():
            cause = self._cause(text[wrong], is_text=bool(np.isnan(values).all()), remedy=remedy)
            raise InputError(f"{self.describe(column, wrong)}{cause}")
        return np.where(self.is_missing(column), np.nan, values)

    def describe(self, column: int, rows: Mask) -> str:
        """Where the first of `rows` is and what it holds, to open a message."""
        text = self.text(column)[rows]
        more = f" (and {len(text) - 1} more)" if len(text) > 1 else ""
        return (
            f"{self.name}, row {text.index[0]}{more}: {self.names[column]} is {text.iloc[0][:40]!r}"
        )

    def check_errors(self, column: int, remedy: str) -> None:
        """A spreadsheet's error is no label, and no missing value unless it is declared one."""
        text = self.text(column)
        if not (wrong := text.str.match(ERROR).to_numpy(bool) & ~self.is_missing(column)).any():
            return
        if (what := text[wrong].iloc[0]).startswith("#TYPE! "):
            raise InputError(
                f"{self.name}: {self.names[column]} is {what.removeprefix('#TYPE! ')}, and not a "
                f"number or a label for each row. Convert it, or {remedy}."
            )
        raise InputError(
            f"{self.describe(column, wrong)}, a formula's error. Correct it, declare it in "
            f"missing_values, or {remedy}."
        )

    def _cause(self, wrong: pd.Series, is_text: bool, remedy: str) -> str:
        value = wrong.iloc[0]
        other = "," if self.decimal == "." else "."
        grouped = re.fullmatch(r"[+-]?[1-9]\d{0,2}([.,'’\s]\d{3})+([.,]\d+)?", value)
        ungroup = "save the numbers without thousands separators"
        if re.fullmatch(_number_pattern(other), value) and other in value:
            otherwise = f"; if it marks thousands, {ungroup}" if grouped else ""
            return f'. If "{other}" is the decimal mark, set decimal: "{other}"{otherwise}.'
        if grouped:
            return f", which has its digits in groups: {ungroup}."
        if is_text:
            return f": the column is text. Write it as numbers, {remedy}."
        if wrong.index.tolist() == [self.cells.index[0]]:
            return f", not a finite number. Correct it, delete the row if it gives units, {remedy}."
        return f", not a finite number. Correct it, declare it in missing_values, {remedy}."


class Faults:
    """Gathers the columns at fault, so that one refusal names them all."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.messages.append(str(error))

    def refuse(self) -> None:
        messages = list(dict.fromkeys(self.messages))
        if len(messages) > 1:
            listed = " ".join(f"({i}) {message}" for i, message in enumerate(messages, 1))
            raise InputError(f"the columns have {len(messages)} faults. {listed}")
        if messages:
            raise InputError(messages[0])


def read_feature(
    sheets: Sequence[Sheet], name: str, categories: Collection[str]
) -> tuple[FloatArray, Levels]:
    """A feature in all sheets: numbers, or positions among its levels. NaN where it is missing."""
    columns = [(sheet, sheet.column(name, "features")) for sheet in sheets]
    declared = any(
        column in sheet.matches(each) for sheet, column in columns for each in categories
    )
    for sheet, column in columns:
        sheet.check_errors(column, EXCLUDE)
    if not declared and not any(sheet.is_factor(column) for sheet, column in columns):
        try:
            remedy = f"list it in categories, or {EXCLUDE}"
            return np.concatenate([sheet.numbers(column, remedy) for sheet, column in columns]), ()
        except InputError:
            if _are_quantities(_labels(columns).dropna().drop_duplicates()):
                raise
    codes, levels = pd.factorize(_labels(columns), sort=True)
    if not declared:
        _check_levels(f"{sheets[0].name}: {name}", list(levels), int((codes >= 0).sum()))
    return np.where(codes < 0, np.nan, codes), tuple(levels)


def _labels(columns: Sequence[tuple[Sheet, int]]) -> pd.Series:
    """pandas writes 1 as 1.0 in a column that has a gap, so those are one label."""
    labels = pd.concat(
        [sheet.text(column).mask(sheet.is_missing(column)) for sheet, column in columns]
    )
    known, zeros = set(labels.dropna().unique()), re.compile(rf"(-?\d+)[{columns[0][0].decimal}]0+")
    same = {label: m[1] for label in known if (m := zeros.fullmatch(label)) and m[1] in known}
    return labels.map(lambda label: same.get(label, label)) if same else labels


def check_not_counter(sheets: Sequence[Sheet], name: str, values: FloatArray) -> None:
    """Refuse a column that numbers the rows, in any order, of each file or of both together."""

    def counts(numbers: FloatArray) -> bool:
        numbers = np.sort(numbers[~np.isnan(numbers)])
        if len(numbers) < _FEWEST_COUNTED or (numbers % 1).any():
            return False
        if re.fullmatch(_COUNTER_NAMES, name_key(name)) or name.endswith(("Id", "ID")):
            return bool(np.diff(numbers).all())  # rows may have been deleted
        return numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())  # years are no count

    in_each = np.split(values, np.cumsum([len(sheet.cells) for sheet in sheets])[:-1])
    if counts(values) or all(map(counts, in_each)):
        raise InputError(
            f"{sheets[0].name}: {name} only counts the rows. Add it to exclude, or if it is a "
            "feature, list it with the others in features."
        )


def _are_quantities(labels: pd.Series) -> bool:
    """Whether any is a number, a date or a price, or all are numbers with one unit."""
    if labels.str.fullmatch(r"[\W\d]*\d[\W\d]*([eE][+-]?\d+)?").any():
        return True
    units = labels.str.extract(r"^\W*\d[\W\d]*(.*)", expand=False)
    return bool(units.notna().all() and units.nunique() == 1)


def _check_levels(column: str, levels: list[str], rows: int) -> None:
    if len(levels) > min(MAX_LEVELS, max(rows / 2, 2)):
        raise InputError(
            f"{column} is text with {len(levels):,} different values in {rows:,} rows, like an "
            f"identifier. List it in categories if it is none, or {EXCLUDE}."
        )
    spellings: dict[str, str] = {}
    for level in levels:
        key = re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", level).casefold()).rstrip(".")
        if (other := spellings.setdefault(key, level)) != level:
            raise InputError(
                f"{column} has both {other!r} and {level!r}. Use one spelling, or if they differ, "
                "list the column in categories."
            )
