"""Which columns are numbers and which are categories, and every reason that one is neither."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd

from orchestrator.errors import InputError
from orchestrator.experiments.tables.sheet import Sheet, name_key
from solvers.arrays import FloatArray

EXCLUDE = "leave the column out with exclude or features"
MAX_LEVELS = 200
_FEWEST_COUNTED = 8
_COUNTER_NAMES = r"(.*_)?(id|nr)|no|index|case|obs|record|subject|row(_?(id|names?|number))?"

Levels = tuple[str, ...]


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
