"""A table as LaTeX tabulars that fit an article's page.

What is too wide is tried with its headings on several lines, then in smaller type, and then in
blocks of columns, each with the columns that name the rows. What is too long goes on in another.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from orchestrator.reporting.text.latex import latex, packages, width
from orchestrator.reporting.text.pieces import Math, Numbers, Text, plain

# Each is the least over the article class's three sizes. Widths are in ems of the table's type.
ROOM, SMALL_ROOM, SMALLEST_ROOM, PAGE_LINES = 32.5, 38.0, 42.0, 36
GAP, SMALL_GAP = 1.2, 0.8
TIGHT = rf"\setlength{{\tabcolsep}}{{{SMALL_GAP / 2}em}}"
WIDEST_CELL, MOST_LINES = 18.0, 16
_BREAK = re.compile(r"(?<!=)\s+(?!=|(?<=[a-z] )\d\b)")  # not within "n = 10" or "Theorem 1"
_END = r"\end{tabular}"

Lines = list[Text]


@dataclass(frozen=True)
class Shown:
    """A column as the reader sees it. A `key` is one of those that say which row is which."""

    heading: Text
    cells: list[Text]
    key: bool

    @cached_property
    def numeric(self) -> bool:
        return all(re.match(r"$|[−-]?(\d|inf)", plain(cell)) for cell in self.cells)

    @cached_property
    def long(self) -> bool:
        return any(len(plain(cell)) > 40 for cell in self.cells)


@dataclass(frozen=True)
class TypesetColumn:
    heading: Lines
    cells: list[Lines]
    alignment: str
    width: float


def tabulars(shown: list[Shown], notes: list[str]) -> str:
    keys = next((i for i, column in enumerate(shown) if not column.key), len(shown))
    for narrow in (False, True):
        columns = [_column(column, narrow) for column in shown]
        if fits := _width(columns, GAP) <= ROOM:
            break
    barely = SMALL_ROOM < _width(columns, SMALL_GAP) <= SMALLEST_ROOM
    blocks = [columns] if fits or barely else _blocks(columns, keys)
    body = "\n\\par\\medskip\n".join(part for block in blocks for part in _parts(block))
    size = r"\scriptsize" if barely else r"\footnotesize"
    body = body if fits else f"{{{size}{TIGHT}%\n{body}}}"
    comments = [rf"\usepackage{{{','.join(['booktabs', *packages(body)])}}}"]
    comments += [" ".join("".join(filter(str.isprintable, note)).split()) for note in notes if note]
    return "".join(f"% {comment}\n" for comment in comments) + f"{body}\n"


def _column(shown: Shown, narrow: bool) -> TypesetColumn:
    wrapped = [_wrapped(cell, WIDEST_CELL) for cell in shown.cells]
    body = max((width(line) for lines in wrapped for line in lines), default=0)
    room = max(body, width(shown.heading) / 2) if narrow else WIDEST_CELL
    lines = _wrapped(shown.heading, min(room, WIDEST_CELL))
    alignment = "r" if shown.numeric else "l"
    return TypesetColumn(lines, wrapped, alignment, max(body, *map(width, lines)))


def _width(columns: list[TypesetColumn], gap: float) -> float:
    return sum(column.width + gap for column in columns) - gap


def _blocks(columns: list[TypesetColumn], count: int) -> list[list[TypesetColumn]]:
    if _width(columns, SMALL_GAP) <= SMALL_ROOM:
        return [columns]
    keys, rest = columns[:count], columns[count:]
    if not rest or any(_width([*keys, column], SMALL_GAP) > SMALL_ROOM for column in rest):
        numbers: list[Text] = [(str(row + 1),) for row in range(len(columns[0].cells))]
        keys, rest = [_column(Shown(("row",), numbers, key=True), narrow=False)], columns
    blocks = [[*keys]]
    for column in rest:
        if _width([*blocks[-1], column], SMALL_GAP) > SMALL_ROOM:
            blocks.append([*keys])
        blocks[-1].append(column)
    return blocks


def _parts(columns: list[TypesetColumn]) -> Iterator[str]:
    """A tabular for each page of rows."""
    pages: list[list[TypesetColumn]] = []
    heights = [max(map(len, row)) for row in zip(*(c.cells for c in columns), strict=True)]
    room, start = PAGE_LINES - max(len(column.heading) for column in columns), 0
    for end in range(1, len(heights) + 1):
        if end == len(heights) or sum(heights[start : end + 1]) > room:
            pages.append([replace(column, cells=column.cells[start:end]) for column in columns])
            start = end
    for page in pages or [columns]:
        sides = [column.alignment for column in page]
        header = [_cell(column.heading, column.alignment, "b") for column in page]
        rows = zip(
            *([_cell(lines, c.alignment, "t") for lines in c.cells] for c in page), strict=True
        )
        first, *others = (" & ".join(row) + r" \\" for row in [header, *rows])
        begin = rf"\noindent\begin{{tabular}}{{@{{}}{''.join(sides)}@{{}}}}"
        yield "\n".join([begin, r"\toprule", first, r"\midrule", *others, r"\bottomrule", _END])


def _cell(lines: Lines, alignment: str, anchor: str) -> str:
    # A bracket that opens a row would be read as the argument of the rule above it.
    source = r"\\ ".join(map(latex, lines))
    if len(lines) > 1:
        return rf"\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}{source}{_END}"
    return f"{{}}{source}" if source.startswith("(") else source


def _wrapped(text: Text, room: float) -> Lines:
    """Broken at spaces, and within a word only if no cell could hold it."""
    if width(text) <= room:
        return [text]
    lines: Lines = [()]
    for word in _words(text):
        joined = (*lines[-1], " ", *word) if lines[-1] else word
        lines[-1:] = [joined] if not lines[-1] or width(joined) <= room else [lines[-1], word]
    return lines if len(lines) <= MOST_LINES else [*lines[: MOST_LINES - 1], ("…",)]


def _words(text: Text) -> Iterator[Text]:
    words: Lines = [()]
    for piece in text:
        parts = [piece] if isinstance(piece, Math) else _BREAK.split(piece)
        first, *others = (Numbers(part) if isinstance(piece, Numbers) else part for part in parts)
        words[-1:] = [(*words[-1], first), *((part,) for part in others)]
    for word in filter(any, words):
        if width(word) <= (ROOM if any(isinstance(p, Math) for p in word) else WIDEST_CELL):
            yield word
            continue
        part = ""
        for letter in plain(word):
            if width([part, letter]) > WIDEST_CELL:
                yield (part,)
                part = ""
            part += letter
        yield (part,)
