"""Formulas of a table's columns: `split`, `keep` and `response`."""

import ast
import re
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.errors import InputError, suggest
from orchestrator.experiments.tables.sheet import Sheet
from orchestrator.formulas import CONSTANTS, Formula
from solvers.arrays import Mask

ISO_DATE = r"\d{4}-\d\d(?:-\d\d.*)?"


def columns_read_by(sheet: Sheet, formula: Formula, option: str) -> dict[str, int]:
    """The column behind each name in the formula."""
    names = [name for name in sorted(formula.names) if name not in CONSTANTS or sheet.matches(name)]
    return {name: sheet.column(name, option) for name in names}


def rows_where(sheet: Sheet, formula: Formula, option: str) -> Mask:
    return np.broadcast_to(formula.holds(_operands(sheet, formula, option)), len(sheet.cells))


def with_column(sheet: Sheet, formula: Formula) -> Sheet:
    """The sheet with the formula as one more column, which is missing where an operand is."""
    columns = columns_read_by(sheet, formula, "response").values()
    for column in columns:
        sheet.check_errors(column, "choose another response")
    values = np.asarray(formula.evaluate(_operands(sheet, formula, "response")))
    absent = np.any([sheet.is_missing(column) for column in columns], axis=0)
    if values.dtype.kind not in "biuf":
        raise InputError(f"response `{formula.text}` is text, and must be a number.")
    if (wrong := ~np.isfinite(values) & ~absent).any():
        raise InputError(
            f"{sheet.describe(min(columns), wrong)}, where `{formula.text}` is not finite."
        )
    text = np.where(absent, "", values.astype(float).astype(str))
    cells = sheet.cells.copy(deep=False)
    cells[max(cells.columns) + 1] = np.char.replace(text, ".", sheet.decimal).astype(object)
    added = replace(sheet, cells=cells, header=[*sheet.header, formula.text.strip()])
    added.declare_missing(len(sheet.header), absent)  # its −1 is no code for a missing value
    return added


def _operands(sheet: Sheet, formula: Formula, option: str) -> dict[str, NDArray[Any]]:
    values = {
        name: _operand(sheet, column, _comparisons_with_text(formula, name), option)
        for name, column in columns_read_by(sheet, formula, option).items()
    }
    for name, label in _labels(formula):
        if name in values and isinstance(label, str) == (values[name].dtype.kind == "U"):
            _check_label(sheet, name, values[name], label, option)
    return values


def _labels(formula: Formula) -> list[tuple[str, Any]]:
    """Each name that is tested for equality with a constant, and that constant."""
    found = []
    for node in ast.walk(formula.tree):
        match node:
            case ast.Compare(
                ast.Name(name), [ast.In() | ast.NotIn()], [ast.List(items) | ast.Tuple(items)]
            ):
                found += [(name, item) for item in items]
            case ast.Compare(ast.Name(name), [ast.Eq() | ast.NotEq()], [item]) | ast.Compare(
                item, [ast.Eq() | ast.NotEq()], [ast.Name(name)]
            ):
                found.append((name, item))
    labels = [(name, Formula(ast.unparse(item))) for name, item in found]
    return [(name, label.scalar({})) for name, label in labels if not label.names]


def _check_label(sheet: Sheet, name: str, values: NDArray[Any], label: Any, option: str) -> None:
    """A misspelt label would quietly move its rows to the other side."""
    if (values == label).any():
        return
    if isinstance(label, str):
        known = get_close_matches(label, np.unique(values)[:1000].tolist(), n=10, cutoff=0)
        hint = suggest(repr(label), map(repr, known))
    else:
        hint = f"The nearest is {values[np.nan_to_num(abs(values - label), nan=np.inf).argmin()]}."
    raise InputError(f"{option} has {label!r}, but no row of {sheet.name} has that {name}. {hint}")


def _comparisons_with_text(formula: Formula, name: str) -> list[tuple[str, bool]]:
    """Each quoted text that `name` is compared with, and whether that is by order."""
    found = []
    for node in ast.walk(formula.tree):
        parts = list(ast.walk(node)) if isinstance(node, ast.Compare) else []
        if any(isinstance(part, ast.Name) and part.id == name for part in parts):
            ordered = any(isinstance(part, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for part in parts)
            constants = [part.value for part in parts if isinstance(part, ast.Constant)]
            found += [(value, ordered) for value in constants if isinstance(value, str)]
    return found


def _operand(
    sheet: Sheet, column: int, comparisons: list[tuple[str, bool]], option: str
) -> NDArray[Any]:
    if not comparisons:
        return sheet.numbers(column, f"or compare it with quoted text in {option}")
    text = sheet.text(column)
    for quoted, ordered in comparisons:
        if ordered:
            # Text sorts by its first letters, which puts 31/01/2011 after 01/01/2012.
            is_date = np.asarray(text.str.fullmatch(ISO_DATE), dtype=bool)
            wrong = ~is_date & ~sheet.is_missing(column)
            if wrong.any() or not re.fullmatch(ISO_DATE, quoted):
                found = sheet.describe(column, wrong) if wrong.any() else f"{option} has {quoted!r}"
                raise InputError(f"{found}, but {option} can order only dates like 2012-01-31.")
        elif (wrong := np.asarray((text.str.lower() == quoted.lower()) & (text != quoted))).any():
            raise InputError(
                f"{sheet.describe(column, wrong)}, but {option} has {quoted!r}. Use one spelling."
            )
    return np.asarray(text, dtype=str)
