"""Text as LaTeX that pdflatex compiles, whatever the text holds."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from pathlib import Path

from orchestrator.reporting.text import pieces
from orchestrator.reporting.text.pieces import Math, Node, Numbers

_ESCAPES = (
    {letter: rf"\{letter}" for letter in "&%$#_{}"}
    | {letter: f"{{{letter}}}" for letter in "[]*"}  # each means something after a line's end
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"−": "$-$", "′": "$'$", "″": "$''$", "√": r"$\surd$", "°": r"$^\circ$", "†": r"\dag{}"}
    | {"⁄": "/", "–": "--", "—": "---", "‘": "`", "’": "'", "“": "``", "”": "''"}
    | {"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}", "æ": r"\ae{}"}
    | dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
)
_TEXT_ACCENTS = dict(zip(map(chr, [*range(0x300, 0x305), *range(0x306, 0x309)]), "`'^~=u.\""))  # noqa: B905
_TEXT_ACCENTS |= {"\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0327": "c"}
_MATH_ACCENTS = {chr(code): name for name, code in reversed(pieces.ACCENTS.items())}
_SPELLINGS = {r"\widebar": r"\overline", r"\mathscr": r"\mathcal", r"\dfrac": r"\frac"}
_POWER = re.compile(r"(\d[\d.]*)e([-+]\d+)")
_LETTER = re.compile(r"[^\u0300-\u036f][\u0300-\u036f]*|.", re.DOTALL)  # with its accents


def latex(text: Iterable[str]) -> str:
    return "".join(map(_piece, text))


def packages(source: str) -> list[str]:
    """Those that some LaTeX from this module needs."""
    needed = {_commands().get(command) for command in re.findall(r"\\[A-Za-z]+", source)}
    return sorted(filter(None, needed))


def width(text: Iterable[str]) -> float:
    """In ems of Computer Modern, and rather too much than too little."""
    return sum(map(_width, text))


@cache
def _commands() -> dict[str, str]:
    """The commands of mathtext that LaTeX has too, each with the package that it needs."""
    lines = (Path(__file__).parent / "latex_commands.txt").read_text("ascii").splitlines()
    rows = [line.partition(":") for line in lines if not line.startswith("#")]
    return {rf"\{name}": package for package, _, names in rows for name in names.split()}


@cache
def _symbols() -> dict[str, str]:
    """Each character's command: the first listed, if it has several."""
    bare = [command for command in _commands() if not pieces.parse(command)[0].arguments]
    return {pieces.symbol_of(command): command for command in reversed(bare)}


def _piece(piece: str) -> str:
    if isinstance(piece, Math):
        try:
            return f"${_math(pieces.parse(piece)) or ' '}$"
        except LookupError:  # mathtext has commands that LaTeX lacks
            piece = pieces.plain([piece])
    letters = _LETTER.findall(re.sub(r"\s+", " ", piece))
    escaped = "".join(_letter(a) + "{}" * (a == b == "-") for a, b in pairwise([*letters, ""]))
    if isinstance(piece, Numbers):
        return _POWER.sub(_power, re.sub(r"^-(?=\d|inf)", "$-$", escaped))
    return escaped


def _power(number: re.Match[str]) -> str:
    factor = "" if number[1] == "1" else rf"{number[1]}{{\times}}"
    return f"${factor}10^{{{int(number[2])}}}$"


def _letter(letter: str) -> str:
    if letter in _ESCAPES or letter.isascii():
        return _ESCAPES.get(letter, letter if letter.isprintable() else " ")
    if letter in _symbols():
        return f"${_symbols()[letter]}$"
    simpler = unicodedata.normalize("NFKD", letter)
    base, marks = simpler[0], simpler[1:]
    kind = unicodedata.decomposition(letter[0]).partition(" ")[0]
    if kind in ("<sub>", "<super>"):
        return rf"\text{kind[1:-1]}script{{{_piece(simpler)}}}"
    if "DOUBLE-STRUCK CAPITAL" in unicodedata.name(letter[0], "") and base.isascii():
        return rf"$\mathbb{{{base}}}$"
    if len(marks) == 1 and base.isascii() and base.isalpha() and marks[0] in _TEXT_ACCENTS:
        return rf"\{_TEXT_ACCENTS[marks[0]]}{{{base}}}"
    if len(marks) == 1 and base in _symbols() and marks[0] in _MATH_ACCENTS:
        return rf"$\{_MATH_ACCENTS[marks[0]].replace('widebar', 'bar')}{{{_symbols()[base]}}}$"
    if (composed := unicodedata.normalize("NFKC", letter)) != letter:
        return "".join(map(_letter, composed))
    # Only XeLaTeX and LuaLaTeX can have a font for it.
    codes = " ".join(f"U+{ord(part):04X}" for part in letter)
    return rf"{{\ifdefined\Umathchar {letter * letter.isprintable()}\else[{codes}]\fi}}"


def _math(nodes: list[Node]) -> str:
    """Raises `LookupError` at a command that LaTeX may not have."""
    source, scripts = "", ""
    for head, arguments in nodes:
        head = _SPELLINGS.get(head, head)
        braced = [f"{{{_math(argument)}}}" for argument in arguments]
        if head in ("^", "_", "'"):
            # TeX allows a letter one superscript, which may begin with primes.
            doubled = head == "_" in scripts or re.search(r"(\^.*|'_)[\^']$", scripts + head)
            source, scripts = source + "{}" * bool(doubled), scripts * (not doubled) + head
        elif head != " ":
            scripts = ""
        if head == r"\sqrt":
            braced[0] = f"[{braced[0]}]" * bool(arguments[0])
        if head.startswith(r"\text{"):
            source += rf"\text{{{_piece(pieces.plain([Math(head)]))}}}"
        elif len(head) > 1 and head not in _commands():
            raise LookupError(head)
        elif head.isascii():
            source += " " * bool(re.search(r"\\[A-Za-z]+$", source) and head.isalpha())
            source += {"{": "", "%": r"\%", "#": r"\#", "&": r"\&"}.get(head, head)
            source += "".join(braced)
        elif head == "−" or head in _symbols():
            source += f"{_symbols().get(head, '-')} "
        else:
            source += rf"\mbox{{{_letter(head)}}}"
    return source.strip(" ") if not source.endswith("\\ ") else source


def _width(piece: str) -> float:
    if isinstance(piece, Numbers):
        piece = _POWER.sub(lambda m: f"{f'{m[1]}×' * (m[1] != '1')}10{int(m[2])}0", piece)
    if not isinstance(piece, Math):
        return sum(map(_letter_width, piece))
    # Mathematics has room about its signs, and wider letters.
    return piece.count("quad") * 2 + sum(
        1.15 * _letter_width(letter) + 0.5 * (unicodedata.category(letter) == "Sm")
        for _, words in pieces.spans([piece])
        for letter in words
        if not unicodedata.combining(letter)
    )


@cache
def _letter_width(letter: str) -> float:
    if absent := _letter(letter).count("U+"):
        return 5.5 * absent
    widths = {
        r"[ ijl.,:;!'|]": 0.34,
        r"[ftr()\[\]-]": 0.4,
        r"[\dacegosz_/]": 0.5,
        "[a-ln-vx-z]": 0.56,
    }
    widths |= {"[A-LN-VX-Zw+=<>±−×α-ω]": 0.79, "[ -~]": 1.03}
    return next((ems for kind, ems in widths.items() if re.match(kind, letter)), 1.7)
