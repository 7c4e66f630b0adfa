"""Finding a function's or a class's syntax in a notebook's cells, and the names that it reads."""

import ast
import dis
import inspect
import linecache
import re
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from orchestrator.errors import InputError

Definition = ast.FunctionDef | ast.Lambda


def _cell(filename: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(filename)))
    except SyntaxError:
        return ast.Module([], [])


def function_definition(code: CodeType) -> Definition:
    spans = [span for span in code.co_positions() if None not in span and span[2:] != (0, 0)]

    def matches(node: Any) -> bool:
        first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
        if (getattr(node, "name", "<lambda>"), first) != (code.co_name, code.co_firstlineno):
            return False
        if not isinstance(node, ast.Lambda):
            return True
        body: Any = node.body  # several lambdas may share a line
        start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return all(start <= (s[0], s[2]) and (s[1], s[3]) <= end for s in spans)

    nodes = ast.walk(_cell(code.co_filename))
    found = [n for n in nodes if isinstance(n, Definition) and matches(n)]
    if not found or (len(found) > 1 and not spans):
        raise InputError(
            f"uses {code.co_name}, whose source Python has not kept. Define it in a cell of "
            "IPython or Jupyter, outside any %%magic, or in a file."
        )
    return found[-1]  # the innermost


def class_definition(cls: type) -> ast.ClassDef | None:
    """From the cell that holds its methods, or else the latest that defines its name."""
    members = [getattr(m, "__func__", getattr(m, "fget", m)) for m in vars(cls).values()]
    methods = [inspect.unwrap(m) for m in members if isinstance(m, FunctionType)]
    codes = [m.__code__ for m in methods if m.__code__.co_qualname.startswith(f"{cls.__name__}.")]
    in_memory = [name for name, entry in linecache.cache.items() if entry[1:2] == (None,)]
    for filename in [code.co_filename for code in codes] or reversed(in_memory):
        for node in reversed(_cell(filename).body):
            if isinstance(node, ast.ClassDef) and node.name == cls.__name__:
                return node
    return None


def globals_read(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield step.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from globals_read(constant)


def read_at_once(node: ast.AST) -> Iterator[str]:
    """The names that running a definition reads, as opposed to calling it."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        yield node.id
    later: list[Any] = node.body if isinstance(node, ast.FunctionDef) else []
    for child in ast.iter_child_nodes(node):
        if child not in later:
            yield from read_at_once(child)


def names_in(annotation: ast.expr) -> Iterator[str]:
    text = annotation.value if isinstance(annotation, ast.Constant) else None
    yield from re.findall(r"\w+", text) if isinstance(text, str) else read_at_once(annotation)


def deferred(annotation: ast.expr) -> ast.expr:
    """The annotation as a string, so that running the definition does not evaluate it."""
    is_constant = isinstance(annotation, ast.Constant)
    return annotation if is_constant else ast.Constant(ast.unparse(annotation))


def names_in_text(text: str, reflects: bool) -> list[str]:
    """What a string may name, as in df.query("x > @CUT") and "y ~ f(x)". Under `eval`, any word."""
    names = re.findall(r"\w+" if reflects else r"(?<=@)\w+", text)
    return names + re.findall(r"(\w+)[.(]", text) if "~" in text else names
