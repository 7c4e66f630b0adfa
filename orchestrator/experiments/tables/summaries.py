"""Finding the rows of totals, means and the like, which would pass for data.

A label alone proves little, since `average` may be a rating and `SD` a state. Nor does one equal
number. So a row is a summary if its label and its numbers agree, or its numbers leave no doubt.
"""

import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.errors import InputError
from orchestrator.experiments.tables.sheet import Sheet
from solvers.arrays import FloatArray, Indices, Mask

_STATISTICS: dict[str, list[Any]] = {
    r"(.*\W)?((sub)?totals?|sum)(\W.*)?": [np.nansum, np.nanmean],
    r"(.*\W)?(means?|average|avg|overall)(\W.*)?": [np.nanmean],
    r"median\W*": [np.nanmedian],
    r"(s\.?d|std|std?\W*dev|standard deviation)\W*": [np.nanstd, partial(np.nanstd, ddof=1)],
    r"min(imum)?\W*": [np.nanmin],
    r"max(imum)?\W*": [np.nanmax],
    r"(count|n)\W*": [lambda block, axis: np.isfinite(block).sum(axis)],
}
_PLAINLY = r"(grand )?(totals?|sum|mean|average):?"
_MOST_TRIED = 50  # of the rows that share a label
_FEWEST_SUMMED = 6
_CLOSE: dict[str, Any] = {"rtol": 5e-5, "atol": 0}


def check_summaries(sheet: Sheet, columns: list[int], values: FloatArray, used: Mask) -> None:
    """Refuse any among the `used` rows. `values` are those of `columns`, which hold numbers."""
    finder = _Finder(sheet, columns, values)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):  # an empty column
        found = set(finder.labelled())
        for search in (finder.bare_totals, finder.bare_means):
            if len(others := finder.without(list(found))) > _FEWEST_SUMMED:
                found |= set(search(others))
    if rows := [str(sheet.cells.index[row]) for row in sorted(found) if used[row]]:
        listed = ", ".join(rows[:10]) + (f" and {len(rows) - 10} more" if rows[10:] else "")
        if len(rows) == 1:
            raise InputError(f"{sheet.name}, row {listed}, sums up other rows. Delete that row.")
        raise InputError(f"{sheet.name}, rows {listed}, sum up other rows. Delete them.")


class _Finder:
    def __init__(self, sheet: Sheet, columns: list[int], values: FloatArray) -> None:
        self.sheet, self.columns, self.values = sheet, columns, values
        self.rows = np.flatnonzero(np.isfinite(values).any(axis=1))  # a note has no numbers
        self.words = [
            sheet.text(column).astype("string[pyarrow]").str.lower()
            for column in range(len(sheet.header))
            if column not in columns
        ]

    def without(self, rows: ArrayLike) -> Indices:
        return self.rows[~np.isin(self.rows, rows)]

    def labelled(self) -> Iterator[int]:
        """Rows that are named for a statistic, if most of that name hold it."""
        marked = self._named("|".join(_STATISTICS), self.rows)
        named = {pattern: self._named(pattern, marked) for pattern in _STATISTICS}
        data = self.without(marked)
        for pattern, rows in named.items():
            holds = [self._holds(row, pattern, data, marked) for row in rows[:_MOST_TRIED]]
            if sum(holds) >= len(holds) * (0.5 if len(rows) < len(data) / 5 else 0.8):
                yield from rows if all(holds) or len(holds) > 2 else rows[holds]
        # At either end, a label that no other row has is enough: a mean may be weighted.
        for word in self.words if len(data) else []:
            for row in marked[(marked < data[0]) | (marked > data[-1])][:_MOST_TRIED]:
                if re.fullmatch(_PLAINLY, word.iloc[row]) and (word == word.iloc[row]).sum() == 1:
                    yield row

    def bare_totals(self, rows: Indices) -> Iterator[int]:
        """Totals with no label, or with one in another language."""
        for rest in (rows, rows[::-1]):  # a total follows its rows, or leads them
            while (total := _first_total(np.nan_to_num(self.values[rest]))) is not None:
                yield rest[total]
                rest = rest[total + 1 :]

    def bare_means(self, rows: Indices) -> Iterator[int]:
        """The middle row of a design is its mean, so only the ends count, and only sharp digits."""
        mean, spread = np.nanmean(self.values[rows], axis=0), np.nanstd(self.values[rows], axis=0)
        for row in {*rows[:1], *rows[-1:]}:
            rounding = self._rounding(row)
            chance = np.sort(np.fmin(2 * rounding / spread, 1))[:3].prod()  # columns may be alike
            if chance < 1e-6 and not (abs(self.values[row] - mean) > 2 * rounding).any():
                yield row

    def _named(self, pattern: str, rows: Indices) -> Indices:
        is_named = np.zeros(len(rows), bool)
        for word in self.words:
            is_named |= word.iloc[rows].str.fullmatch(f"(?:{pattern})").to_numpy(bool)
        return rows[is_named]

    def _holds(self, row: int, pattern: str, data: Indices, marked: Indices) -> bool:
        """Whether the row has its statistic of all the data, or of the run above or below it."""
        run = np.searchsorted(marked, data)  # the same for the rows between two labels
        at = np.searchsorted(data, row)
        groups = [data] + [data[run == each] for each in run[max(at - 1, 0) : at + 1]]
        own = self.values[row]
        rounding = self._rounding(row) + 1e-4 * abs(own)
        is_rare = (abs(self.values[data[:1000]] - own) <= rounding).mean(axis=0) < 0.1
        for block in (self.values[group] for group in groups if len(group) > 1):
            for statistic in _STATISTICS[pattern]:
                agrees = is_rare & (abs(own - statistic(block, axis=0)) <= rounding)
                if statistic is np.nansum and len(block) == len(data):  # some rows may be withheld
                    agrees |= own > 2 * np.nanmax(abs(block), axis=0)
                if 2 * agrees.sum() >= np.isfinite(own).sum():
                    return True
        return False

    def _rounding(self, row: int) -> FloatArray:
        """Half a unit in the last place of each number, as it is written."""
        rounding = np.full(len(self.columns), np.nan)
        for position in np.flatnonzero(np.isfinite(self.values[row])):
            text = self.sheet.cells.iat[row, self.columns[position]]
            digits = Decimal(text.replace(",", ".").replace("−", "-")).as_tuple()
            rounding[position] = 0.5 * 10.0 ** min(int(digits.exponent), 300)
        return np.asarray(rounding + 1e-12 * abs(self.values[row]))


def _first_total(block: FloatArray) -> int | None:
    """The first row that is the sum of those before it, or of all the others."""
    if len(block) <= _FEWEST_SUMMED:
        return None
    filled = block != 0
    terms = np.cumsum(filled, axis=0) - filled
    # Among small whole numbers some row equals a sum by chance, but it does not stand out.
    is_large = abs(block) > 2 * (abs(block).sum(axis=0) - abs(block)) / np.fmax(terms[-1], 1)
    is_large &= abs(block) == np.maximum.accumulate(abs(block))
    is_large[-1] |= block[-1] % 1 != 0  # a sum of mixed signs may be small, but is no accident
    equal = np.isclose(2 * block, np.cumsum(block, axis=0), **_CLOSE) & (terms >= _FEWEST_SUMMED)
    equal |= np.isclose(2 * block, block.sum(axis=0), **_CLOSE) & (terms[-1] >= _FEWEST_SUMMED)
    enough = max(2, np.count_nonzero(terms[-1]) / 4)
    found = np.flatnonzero((equal & is_large).sum(axis=1) >= enough)
    return int(found[0]) if len(found) else None
