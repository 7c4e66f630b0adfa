"""Text as pieces, each of one kind, so that nothing a user wrote is taken for markup."""

import re
import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple


class Math(str):
    """Valid mathtext, without its dollars."""


class Code(str):
    """A key or a command."""


class Numbers(str):
    """Text of ours, in which 1e-05 is a power of ten."""


Text = tuple[str, ...]
"""Any piece that is a bare `str` is shown as it is."""
Span = tuple[str, str]
"""An HTML tag, or "" for none, and the text in it."""

ACCENTS = {"hat": 0x302, "tilde": 0x303, "bar": 0x304, "breve": 0x306, "dot": 0x307, "ddot": 0x308}
ACCENTS |= {"grave": 0x300, "acute": 0x301, "check": 0x30C, "vec": 0x20D7, "mathring": 0x30A}
ACCENTS |= {"widehat": 0x302, "widetilde": 0x303, "widebar": 0x305, "overline": 0x305}
FONT = re.compile(r"\\(math(?!ring)[a-z]+|operatorname|boldsymbol)")
SWITCH = re.compile(r"\\(rm|bf|it|sf|tt|cal)")
FRACTIONS = (r"\frac", r"\dfrac")
_ALPHABETS = {r"\mathbb": "DOUBLE-STRUCK", r"\mathcal": "SCRIPT", r"\mathscr": "SCRIPT"}
_SIGNS = {rf"\{name}": " " for name in (*",;:> /", "quad", "qquad")} | {
    "~": " ",
    r"\!": "",
    r"\cdot": "·",
}
_TOKEN = re.compile(r"\\text\{(?:\\.|[^}])*\}|\\(?:left|right|middle)\b\s*\.?|\\[A-Za-z]+|\\.|.")


class Node(NamedTuple):
    """A letter, a command with its arguments, a script, or with the head { a group."""

    head: str
    arguments: tuple[list["Node"], ...] = ()


@lru_cache(maxsize=1024)
def is_mathtext(text: str) -> bool:
    dollars = len(re.findall(r"(?<!\\)\$", text))
    if not dollars or dollars % 2 or not text.isprintable() or text.endswith("\\"):
        return False
    from matplotlib.mathtext import MathTextParser

    try:
        MathTextParser("path").parse(text)
    except (ValueError, RecursionError):
        return False
    return True


def own_words(text: str) -> Text:
    """A study's own words, in which valid mathtext is mathematics."""
    return between_dollars(text) if is_mathtext(text) else (text,)


def own_sentence(text: str | None) -> str:
    """A study's own caption, with a full stop before our words follow it."""
    words = plain(own_words(text or "")).strip()
    return words if not words or words[-1] in ".?!:" else f"{words}."


def between_dollars(mathtext: str) -> Text:
    parts = enumerate(re.split(r"(?<!\\)\$", mathtext))
    return tuple(Math(part) if i % 2 else part.replace(r"\$", "$") for i, part in parts if part)


def plain(text: Iterable[str]) -> str:
    r"""As near as Unicode comes: \lambda_{\mathrm{min}} is λ_min."""
    return "".join(map(_flat, spans(text)))


def spans(text: Iterable[str]) -> list[Span]:
    found: list[Span] = []
    for piece in text:
        tag = "code" if isinstance(piece, Code) else ""
        found += _spans(parse(piece)) if isinstance(piece, Math) else [(tag, str(piece))]
    runs = groupby(found, lambda span: span[0])
    return [(tag, "".join(words for _, words in run)) for tag, run in runs]


@lru_cache(maxsize=1024)
def parse(mathtext: str) -> list[Node]:
    r"""Brackets lose their \left and \right."""
    tokens = _TOKEN.findall(mathtext)
    return _until(deque(t for t in tokens if not re.match(r"\\(left|right|middle)\b", t)), "")


def symbol_of(command: str) -> str:
    """The character of a command, or else its name, as of log."""
    from matplotlib.mathtext import get_unicode_index

    with suppress(ValueError):
        return chr(get_unicode_index({r"\le": r"\leq", r"\ge": r"\geq"}.get(command, command)))
    return command[1:]


def _until(tokens: deque[str], end: str) -> list[Node]:
    nodes = []
    while tokens and (head := tokens.popleft()) != end:
        nodes.append(_node(head, tokens))
    return nodes


def _node(head: str, tokens: deque[str]) -> Node:
    if head == "{":
        return Node(head, (_until(tokens, "}"),))
    arguments = []
    if head == r"\sqrt":
        has_root = tokens and tokens[0] == "[" and tokens.popleft()
        arguments.append(_until(tokens, "]") if has_root else [])
    unary = head in ("^", "_", r"\sqrt") or head[1:] in ACCENTS or FONT.fullmatch(head)
    for _ in range(2 if head in FRACTIONS else bool(unary)):
        while tokens and tokens[0] == " ":
            tokens.popleft()
        argument = _node(tokens.popleft() if tokens else " ", tokens)
        arguments.append(argument.arguments[0] if argument.head == "{" else [argument])
    return Node(head, tuple(arguments))


def _spans(nodes: list[Node]) -> Iterator[Span]:
    for head, arguments in nodes:
        inner = [list(_spans(argument)) for argument in arguments]
        words = "".join(_flat(span) for argument in inner for span in argument)
        if head == "{":
            yield from inner[0]
        elif head in ("^", "_"):
            yield "sup" if head == "^" else "sub", words
        elif head in FRACTIONS:
            yield from [*_bracketed(inner[0]), ("", "/"), *_bracketed(inner[1])]
        elif head == r"\sqrt":
            yield from [*(("sup", root) for _, root in inner[0]), ("", "√"), *_bracketed(inner[1])]
        elif head[1:] in ACCENTS:
            yield "i", words + chr(ACCENTS[head[1:]])
        elif arguments:
            yield "", _in_alphabet(words, _ALPHABETS[head]) if head in _ALPHABETS else words
        elif head.startswith(r"\text{"):
            yield "", re.sub(r"\\([{}\\])", r"\1", head[6:-1])
        elif not SWITCH.fullmatch(head):
            sign = _SIGNS.get(head, symbol_of(head) if len(head) > 1 else head.replace("-", "−"))
            yield "i" * bool(re.fullmatch("[A-Za-zα-ω]", sign)), sign


def _in_alphabet(letter: str, alphabet: str) -> str:
    for prefix in ("", "MATHEMATICAL ") if letter.isupper() else ():
        with suppress(KeyError):
            return unicodedata.lookup(f"{prefix}{alphabet} CAPITAL {letter}")
    return letter


def _bracketed(operand: list[Span]) -> list[Span]:
    single = re.fullmatch(r"[\d.]+|[^\W\d]|[a-z]{3,}", "".join(w for t, w in operand if t != "sub"))
    return operand if single else [("", "("), *operand, ("", ")")]


def _flat(span: Span) -> str:
    tag, words = span
    if tag not in ("sub", "sup"):
        return words
    words = words if re.fullmatch(r"−?[\w.]+|.", words) else f"({words})"
    return "²" if span == ("sup", "2") else f"{'_' if tag == 'sub' else '^'}{words}"
