"""Formulas as mathtext."""

import ast
import re
from collections.abc import Callable

from orchestrator.errors import InputError
from orchestrator.formulas import GREEK, Formula

_LETTERS = (
    "alpha|beta|gamma|delta|epsilon|zeta|eta|theta|kappa|lambda|mu|nu|xi|pi|rho|sigma|tau|phi|psi|"
    "omega"
)
_SUM, _PRODUCT, _POWER, _ATOM = range(4)
_SIGNS = {ast.Lt: "<", ast.LtE: "≤", ast.Gt: ">", ast.GtE: "≥", ast.Eq: "=", ast.NotEq: "≠"}

Rename = Callable[[ast.expr], str | None]
"""The mathtext of any part of a formula that has a name of its own."""


def typeset(text: str) -> str | None:
    """A formula as mathtext, if it has only numbers and names that are symbols, such as n_T."""
    try:
        return f"${_typeset(Formula(text).tree, lambda _: None)}$"
    except (InputError, LookupError):
        return None


def typeset_in_words(tree: ast.expr, rename: Rename) -> str:
    """Any formula or condition, with words for the names that are no symbols."""

    def part(node: ast.expr) -> str | None:
        if (own := rename(node)) is not None:
            return own
        match node:
            case ast.Compare(left, signs, rights) if all(type(sign) in _SIGNS for sign in signs):
                pairs = zip(signs, rights, strict=True)
                rest = "".join(f" {_SIGNS[type(s)]} {_typeset(x, part)}" for s, x in pairs)
                text = _typeset(left, part) + rest
                return f"({text})" if node in operands else text
            case ast.BoolOp(sign, values):
                joint = as_words(f" {type(sign).__name__.lower()} ")
                text = joint.join(_typeset(value, part) for value in values)
                return text if node is tree else f"({text})"
            case ast.Constant(float(value)) if "e" in str(value):
                mantissa, exponent = str(value).split("e")
                power = f"10^{{{int(exponent)}}}"
                return power if mantissa == "1" else f"({mantissa}×{power})"
            case ast.Constant(str(value)):
                return as_words(value)
        return None

    arithmetic = [node for node in ast.walk(tree) if isinstance(node, ast.BinOp | ast.UnaryOp)]
    operands = [child for node in arithmetic for child in ast.iter_child_nodes(node)]
    return _typeset(tree, part)


def as_words(text: str) -> str:
    escaped = re.sub(r"[{}\\]", r"\\\g<0>", text)
    return rf"\text{{{escaped}}}"


def _typeset(node: ast.expr, rename: Rename, within: int = _SUM) -> str:
    """In brackets if it binds more loosely than what it is `within`."""

    def of(part: ast.expr, within: int = _SUM) -> str:
        return _typeset(part, rename, within)

    def after(part: ast.expr, within: int) -> str:
        """The right side of an operator, where a minus sign needs brackets."""
        text = of(part, within)
        return f"({text})" if text.startswith("-") else text

    if (own := rename(node)) is not None:
        return own
    binds = _ATOM
    match node:
        case ast.Name(name):
            text = _symbol(GREEK.get(name, name))
        case ast.Constant(int() | float() as value) if "e" not in str(value):
            text = str(value)
        case ast.UnaryOp(ast.USub(), operand):
            text, binds = f"-{of(operand, _PRODUCT)}", _SUM
            if within == _PRODUCT and not isinstance(operand, ast.BinOp):
                binds = _PRODUCT
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
            symbol = "+" if isinstance(sign, ast.Add) else "-"
            text, binds = f"{of(left)} {symbol} {after(right, _PRODUCT)}", _SUM
        case ast.BinOp(left, ast.Mult(), right):
            first, second = of(left, _PRODUCT), after(right, _PRODUCT)
            dotted = second[0].isdigit() or "/" in ast.unparse(left) or r"\text" in first + second
            text, binds = first + (r" \cdot " if dotted else r"\,") + second, _PRODUCT
        case ast.BinOp(left, ast.Div(), right):
            text, binds = f"{of(left, _PRODUCT)}/{after(right, _POWER)}", _PRODUCT
        case ast.BinOp(left, ast.Pow(), right):
            # Unbracketed, a minus sign has no room about it.
            exponent = re.sub("^-", "{-}", of(right))
            text, binds = f"{of(left, _ATOM)}^{{{exponent}}}", _POWER
        case ast.Call(ast.Name("sqrt"), [argument]):
            text, binds = rf"\sqrt{{{of(argument)}}}", _POWER
        case ast.Call(ast.Name(name), arguments) if name.isalpha():
            text = rf"\mathrm{{{name}}}({', '.join(map(of, arguments))})"
        case _:
            raise LookupError(node)
    return f"({text})" if binds < within else text


def _symbol(name: str) -> str:
    head, _, tail = name.partition("_")
    head = "lambda" if head == "lam" else head
    if not re.fullmatch(f"{_LETTERS}|[A-Za-z]", head) or not re.fullmatch("[A-Za-z0-9]*", tail):
        raise LookupError(name)
    symbol = head if len(head) == 1 else rf"\{head}"
    return rf"{symbol}_\mathrm{{{tail}}}" if tail else symbol
