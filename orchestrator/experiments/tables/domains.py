"""From a study's files and column names to the numbers of a source and a target."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from orchestrator.errors import InputError
from orchestrator.experiments.tables.column_formulas import columns_read_by, rows_where, with_column
from orchestrator.experiments.tables.layout import Format, read_sheets
from orchestrator.experiments.tables.sheet import (
    EXCLUDE,
    Faults,
    Levels,
    Sheet,
    check_not_counter,
    read_feature,
)
from orchestrator.experiments.tables.summaries import check_summaries
from orchestrator.formulas import CONSTANTS, Formula
from solvers.arrays import FloatArray, Mask


@dataclass(frozen=True)
class Origin(Format):
    """The parameters of `table` that say where its rows come from and how to read them."""

    source: Path | None
    target: Path | None
    file: Path | None
    dataset: str | None
    split: str | None
    keep: str | None
    response: str | None
    features: tuple[str, ...] | None
    exclude: tuple[str, ...] | None
    categories: tuple[str, ...] | None
    missing: str

    @classmethod
    def of(cls, cell: Mapping[str, Any]) -> Self:
        """From Python, a path may be a string and a list need not be a tuple."""
        given: dict[str, Any] = {field.name: cell.get(field.name) for field in fields(cls)}
        for name, value in given.items():
            if value is None:
                continue
            if name in ("source", "target", "file"):
                given[name] = Path(value)
            elif name in ("features", "exclude", "categories", "missing_values"):
                given[name] = (value,) if np.isscalar(value) else tuple(value)
        return cls(**given)

    @property
    def has_source(self) -> bool:
        return self.source is not None or self.split is not None

    def __post_init__(self) -> None:
        places = ("source", "target", "file", "dataset", "split")
        given = [name for name in places if getattr(self, name) is not None]
        tables = [name for name in given if name != "split"]
        if given != ["source", "target"] and tables not in (["file"], ["dataset"]):
            raise InputError(
                "table needs source and target, or else file or dataset, with or without split. "
                f"It was given {' and '.join(given) or 'none of them'}."
            )
        if not self.response and self.dataset is None:
            raise InputError("table needs response: the name of the column to predict.")
        if self.features is not None and self.exclude is not None:
            raise InputError("table takes features or exclude, not both. Remove one.")
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n'):
            raise InputError(
                f'sep must be one character, not {self.sep!r}. Write a tab as "\\t", in double '
                "quotes, or leave sep out."
            )


@dataclass(frozen=True, eq=False)
class Domains:
    """The source's rows and then the target's, or one file's rows in its own order.

    In X, a category is its position among that feature's `levels`, and a missing value is NaN.
    """

    features: tuple[str, ...]
    X: FloatArray
    y: FloatArray
    is_target: Mask
    rows_dropped: int
    levels: tuple[Levels, ...]  # empty for a feature that is a number
    bytes_read: int
    losses: tuple[str, ...]  # for each file that lost rows, how many and to which column

    @cached_property
    def has_gaps(self) -> Mask:
        return np.asarray(np.isnan(self.X).any(axis=0))


def load(origin: Origin) -> Domains:
    """Read once in each process, and again if a file is edited."""
    paths = [path for path in (origin.source, origin.target, origin.file) if path and path.exists()]
    return _load(origin, tuple((path.stat().st_mtime_ns, path.stat().st_size) for path in paths))


@lru_cache(maxsize=4)
def _load(origin: Origin, versions: object) -> Domains:
    response = origin.response or "target"
    sheets, operands = _with_response(origin, response)
    if origin.features is None:
        origin = replace(origin, exclude=(*(origin.exclude or ()), *operands))
    split = None if origin.split is None else Formula(origin.split)
    features = _features(sheets, origin, response, split)

    values, levels, gaps = _values(sheets, features, response, origin, split)
    kept = np.concatenate([~each.any(axis=1) for each in gaps])
    dropped = int((~kept).sum())
    if origin.keep is not None:
        kept &= np.concatenate([rows_where(s, Formula(origin.keep), "keep") for s in sheets])
    if split:
        is_target = rows_where(sheets[0], split, "split")
    else:
        is_target = np.repeat([False, True][-len(sheets) :], [len(sheet.cells) for sheet in sheets])
    values, is_target = values[kept], is_target[kept]
    for side, rows in (("source", ~is_target), ("target", is_target)):
        if not rows.any() and (origin.has_source or side == "target"):
            cause = f"split `{origin.split}` must be true for the target's rows only"
            cause = cause if split else "each has a missing value"
            if origin.keep is not None:
                cause = f"keep `{origin.keep}` leaves none, or {cause}"
            raise InputError(f"The {side} has no rows: {cause}.")
    size = sum(sheet.size for sheet in sheets)
    losses = tuple(filter(None, map(_loss, sheets, gaps)))
    X, y = values[:, :-1], values[:, -1]
    return Domains(features, X, y, is_target, dropped, levels, size, losses)


def _loss(sheet: Sheet, gaps: pd.DataFrame) -> str:
    if not (lost := gaps.any(axis=1).sum()):
        return ""
    column = gaps.sum().idxmax()
    alone = (gaps[column] & (gaps.sum(axis=1) == 1)).sum()
    return (
        f"{sheet.name}: {lost:,} of {len(gaps):,} rows are dropped for a missing value. "
        f"{sheet.names[column]} costs most: it is missing in {gaps[column].sum():,}, of which "
        f"{alone:,} lack nothing else."
    )


def _with_response(origin: Origin, response: str) -> tuple[list[Sheet], list[str]]:
    """The sheets; and, if the response is a formula and so becomes a column, its operands."""
    sheets = []
    with suppress(InputError):  # it may be a column's name, which need be no formula
        formula = Formula(response)
        names = [] if response.strip().isidentifier() else sorted(formula.names - {*CONSTANTS})
        sheets = _sheets(origin, names[0]) if names else []
    named = {name.casefold() for sheet in sheets for name in sheet.names}
    if not sheets or response.strip().casefold() in named or not sheets[0].matches(names[0]):
        return _sheets(origin, response), []
    operands = [*columns_read_by(sheets[0], formula, "response")]
    return [with_column(sheet, formula) for sheet in sheets], operands


def _sheets(origin: Origin, response: str) -> list[Sheet]:
    if origin.dataset is None:
        paths = [path for path in (origin.source, origin.target, origin.file) if path is not None]
        return read_sheets(paths, response, origin)
    from sklearn import datasets

    # By default the diabetes features come scaled by statistics of all rows, test rows included.
    raw = {"scaled": False} if origin.dataset == "diabetes" else {}
    frame = getattr(datasets, f"load_{origin.dataset}")(as_frame=True, **raw).frame
    cells = pd.DataFrame(frame.to_numpy().astype(str), dtype=object)
    name, codes = f"dataset {origin.dataset}", origin.missing_values or ()
    return [Sheet(name, cells, list(frame.columns), codes=codes)]


def _features(
    sheets: list[Sheet], origin: Origin, response: str, split: Formula | None
) -> tuple[str, ...]:
    """The columns listed, or else every column but the response, the split's and those excluded."""
    faults = Faults()
    for option in ("exclude", "categories", "features"):
        for name in getattr(origin, option) or ():
            if not any(sheet.matches(name) for sheet in sheets):
                with faults.noted():
                    sheets[0].column(name, option)
    faults.refuse()
    features = origin.features
    if features is None:
        names = [_other_columns(sheet, origin.exclude or (), response, split) for sheet in sheets]
        for sheet, own, other in zip(sheets, names, reversed(sheets), strict=True):
            if lacking := [name for name in own if not other.matches(name)]:
                raise InputError(
                    f"{sheet.name} has a column {', '.join(map(repr, lacking))} and "
                    f"{other.name} does not. "
                    f"Give it one name in both, or {EXCLUDE}."
                )
        features = tuple(names[0] if len(names[0]) >= len(names[-1]) else names[-1])
    if not features:
        raise InputError(f"{sheets[0].name} has no features left. List some in features.")
    return features


def _other_columns(
    sheet: Sheet, exclude: tuple[str, ...], response: str, split: Formula | None
) -> list[str]:
    taken = {sheet.column(response, "response")}
    taken.update(column for name in exclude for column in sheet.matches(name))
    taken.update(columns_read_by(sheet, split, "split").values() if split else ())
    others = {column: name for column, name in enumerate(sheet.names) if column not in taken}
    for column, name in others.items():
        if not sheet.header[column]:
            raise InputError(
                f"{sheet.name} has values under no name. Name the column, or if it numbers the "
                f"rows, add {name} to exclude."
            )
    return list(others.values())


def _values(
    sheets: list[Sheet],
    features: tuple[str, ...],
    response: str,
    origin: Origin,
    split: Formula | None,
) -> tuple[FloatArray, tuple[Levels, ...], list[pd.DataFrame]]:
    """The features and then the response, each feature's levels, and each sheet's fatal gaps."""
    faults, read, responses, gaps = Faults(), [], [], []
    for name in features:
        with faults.noted():
            read.append(read_feature(sheets, name, origin.categories or ()))
            if origin.features is None and not read[-1][1]:
                check_not_counter(sheets, name, read[-1][0])
    for sheet in sheets:
        columns = [sheet.column(name, "features") for name in features]
        if len({*columns, y := sheet.column(response, "response")}) <= len(columns):
            raise InputError("features repeats a column, or includes the response. Remove it.")
        with faults.noted():
            sheet.check_errors(y, "choose another response")
            responses.append(sheet.numbers(y, "or choose another response"))
        essential = [y, *(columns_read_by(sheet, split, "split").values() if split else ())]
        if origin.keep:
            essential += columns_read_by(sheet, Formula(origin.keep), "keep").values()
        for column in essential[1:]:
            with faults.noted():
                sheet.check_errors(column, "choose rows by another column")
        for column in columns + essential:
            with faults.noted():
                _check_missing(sheet, column, origin.missing)
        needed = essential if origin.missing == "impute" else columns + essential
        gaps.append(pd.DataFrame({column: sheet.is_missing(column) for column in needed}))
    faults.refuse()

    columns_read, levels = zip(*read, strict=True)
    values = np.column_stack([*columns_read, np.concatenate(responses)])
    are_numbers = [not each for each in levels] + [True]
    blocks = np.split(values[:, are_numbers], [len(sheets[0].cells)])
    for sheet, block, lacking in zip(sheets, blocks, gaps, strict=False):
        numeric = [sheet.matches(name)[0] for name in compress([*features, response], are_numbers)]
        check_summaries(sheet, numeric, block, ~lacking.to_numpy().any(axis=1))
    return values, levels, gaps


def _check_missing(sheet: Sheet, column: int, missing: str) -> None:
    absent = sheet.is_missing(column)
    if absent.all():
        raise InputError(
            f"{sheet.name} has no values under {sheet.names[column]}. Fill them, or {EXCLUDE}."
        )
    if absent.any() and missing == "refuse":
        raise InputError(
            f"{sheet.describe(column, absent)}, a missing value. Set missing: impute or "
            f"missing: drop, or {EXCLUDE}."
        )
