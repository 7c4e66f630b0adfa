"""The identity of a user's function: the syntax that can change what it computes.

Comments, docstrings and layout are left out. So are definitions in its file that it cannot reach,
which lets several plug-ins share a file. Stored cubes hold these digests, so the scheme is fixed.
"""

import ast
import hashlib
import json
import re
from collections.abc import Collection, Iterable
from typing import Any

# Code that uses one of these can reach a definition without naming it.
_REFLECTION = {"eval", "exec", "globals", "locals", "vars", "modules", "__dict__", "__subclasses__"}
_WIDER_REFLECTION = {
    *("__globals__", "f_globals", "currentframe", "_getframe", "getmodule", "getmembers"),
    *("import_module", "__import__", "resolve_name"),
}
# These look up names from a string in their caller's module: pandas, numexpr, patsy, statsmodels.
_EVALUATORS = {"query", "evaluate", "dmatrix", "dmatrices", "from_formula", "model_matrix"}
_EVALUATORS |= {"ols", "wls", "gls", "glm", "logit", "probit", "mixedlm", "quantreg"}
_PURE_DECORATORS = {"cache", "dataclass", "lru_cache", "vectorized"}


def digest(modules: Iterable[list[ast.stmt]], function: str) -> str:
    text = json.dumps([function, *map(_canonical, modules)])
    return hashlib.sha256(text.encode()).hexdigest()


def reachable(
    body: list[ast.stmt], function: str, local: Collection[str], *, strings: bool = False
) -> list[ast.stmt]:
    """The statements that `function` needs, and all those that may have a side effect.

    With `strings`, also those that it may reach through text, as in `df.query("x > @CUT")`.
    """
    binds = {s: _only_binds(s, local) for s in body if not _is_script_guard(s)}
    kept: set[ast.stmt] = set()
    wanted = {function}
    while more := [
        statement
        for statement, names in binds.items()
        if statement not in kept and (names is None or names & wanted or wanted & _REFLECTION)
    ]:
        kept.update(more)
        for node in (node for statement in more for node in ast.walk(statement)):
            if isinstance(node, ast.Name):
                wanted.add(node.id)
            elif isinstance(node, ast.Attribute) and node.attr in _REFLECTION:
                wanted.add(node.attr)
            if strings and _may_reach_anything(node):
                wanted.add("globals")
        wanted |= words_in_strings(more) if strings else set()
    return [statement for statement in binds if statement in kept]


def words_in_strings(code: list[ast.stmt]) -> set[str]:
    """The words of every string that is not a docstring."""
    nodes = [node for statement in code for node in ast.walk(statement)]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
    words = {word for text in texts if isinstance(text, str) for word in re.findall(r"\w+", text)}
    return words - _REFLECTION


def _may_reach_anything(node: ast.AST) -> bool:
    match node:
        case ast.Name(name) | ast.Attribute(attr=name):
            return name in _WIDER_REFLECTION
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments):
            return name in _EVALUATORS and not (
                arguments and isinstance(arguments[0], ast.Constant)
            )
    return False


def _only_binds(statement: ast.stmt, local: Collection[str]) -> set[str] | None:
    """The names that a statement binds, or None if it may do anything else."""
    match statement:
        case ast.FunctionDef(name=name, decorator_list=marks) if all(map(_is_pure, marks)):
            return None if _calls(statement.args) else {name}
        case ast.ClassDef(name=name, bases=[], keywords=[], decorator_list=marks, body=body):
            pure = all(map(_is_pure, marks))
            return {name} if pure and all(_only_binds(s, local) is not None for s in body) else None
        case ast.Import(aliases) if not any(_top(alias.name) in local for alias in aliases):
            return {alias.asname or _top(alias.name) for alias in aliases}
        case ast.ImportFrom(str(module), aliases, 0) if _top(module) not in local:
            names = {alias.asname or alias.name for alias in aliases}
            return None if "*" in names else names
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if not _calls(statement):
            return {name}
    return set() if _is_docstring(statement) else None


def _top(module: str) -> str:
    return module.partition(".")[0]


def _calls(node: ast.AST) -> bool:
    return any(isinstance(child, ast.Call) for child in ast.walk(node))


def _is_pure(decorator: ast.expr) -> bool:
    target = decorator.func if isinstance(decorator, ast.Call) else decorator
    return ast.unparse(target).rpartition(".")[2] in _PURE_DECORATORS


def _is_script_guard(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.If)
        and ast.unparse(statement.test) == "__name__ == '__main__'"
        and not statement.orelse
    )


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _canonical(node: Any) -> Any:
    """Unlike `ast.dump`, the same under every Python: newer ones only add empty fields."""
    if isinstance(node, list):
        return [_canonical(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        # Python 3.12 pads some f-strings with empty pieces.
        return ["f", [p for p in map(_canonical, node.values) if p != "''"]]
    if isinstance(node, ast.AST):
        fields = {name: _canonical(value) for name, value in sorted(ast.iter_fields(node))}
        if not fields.get("is_lazy", True):  # from Python 3.15, 0 on an ordinary import
            del fields["is_lazy"]
        return [type(node).__name__, {k: v for k, v in fields.items() if v not in (None, [])}]
    return node
