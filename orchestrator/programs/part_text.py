"""How a spec writes a part: `name`, `name(a, b=c)`, `file.py:function(b=c)`, or a formula."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestrator.errors import InputError
from orchestrator.formulas import MAX_LENGTH, Formula, plain
from orchestrator.programs.freezing import is_reference

_CALL = re.compile(r"(\w+|.+?:\w+)\s*\((.*)\)", re.DOTALL)


@dataclass(frozen=True)
class FormulaList:
    """An argument such as `[0.1, 2 * h]`."""

    items: tuple[Formula, ...]

    @property
    def names(self) -> frozenset[str]:
        return frozenset(name for item in self.items for name in item.names)


Argument = Formula | FormulaList


@dataclass(frozen=True)
class PartText:
    """`head` is a name, a reference to a user's function, or empty for a bare formula.

    Or it is + or *, which joins the `terms`: parts, and formulas of numbers.
    """

    head: str
    positional: tuple[Argument, ...] = ()
    keywords: dict[str, Argument] = field(default_factory=dict)
    terms: tuple["PartText | Formula", ...] = ()

    @property
    def is_own(self) -> bool:
        return is_reference(self.head)


def split_call(text: str) -> tuple[str, ast.Call | None] | None:
    """The head of a name or a call, with the call's syntax. None for any other text."""
    text = text.strip()
    if text.isidentifier() or is_reference(text):
        return text, None
    if text.count("(") != text.count(")"):
        raise InputError(
            f"has {text!r}, whose parentheses do not pair up. Within [...], YAML splits at every "
            f'comma, so put a call in quotes: ["matern(nu=1, length_scale=2)"].'
        )
    if len(text) > MAX_LENGTH or not (match := _CALL.fullmatch(text)):
        return None
    try:
        tree = ast.parse(plain(f"call({match[2]})"), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        return None
    if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name):  # f(a) + g(b) is not
        return match[1], tree
    return None


def read_call(head: str, call: ast.Call | None) -> PartText:
    if call is None:
        return PartText(head)
    keywords = {str(each.arg): _read_argument(each.value) for each in call.keywords}
    if len(keywords) < len(call.keywords) or any(each.arg is None for each in call.keywords):
        raise InputError(f"must give each argument of {head} once, as name=value.")
    return PartText(head, tuple(map(_read_argument, call.args)), keywords)


def value_at(argument: Argument, cell: Mapping[str, Any]) -> Any:
    """One value, or a tuple if the argument is a list or reads a parameter that is one."""
    if isinstance(argument, FormulaList):
        return tuple(item.scalar(cell) for item in argument.items)
    values = argument.typed(cell)
    return tuple(values.tolist()) if values.ndim else values.item()


def _read_argument(node: ast.expr) -> Argument:
    if isinstance(node, ast.List | ast.Tuple):
        return FormulaList(tuple(Formula(ast.unparse(item)) for item in node.elts))
    return Formula(ast.unparse(node))
