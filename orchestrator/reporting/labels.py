"""Names in figures and tables. Of a study's own text, only valid mathtext is set as such."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from orchestrator.analysis.axes import format_label, round_label
from orchestrator.analysis.scope import Scope
from orchestrator.reporting.text.formulas import typeset
from orchestrator.reporting.text.pieces import Text, between_dollars, is_mathtext, own_words, plain
from orchestrator.spec.coding import decode

MAX_LETTERS = 70
MAX_UNBROKEN_LETTERS = 36  # of mathematics, on one line of a legend that is a column wide


@dataclass(frozen=True)
class Labeller:
    """A key of `labels` is a name, a formula, a text label, or one label as `weights = 1`.

    `texts` has each parameter's text labels. The labels of a `coded` one are JSON.
    """

    labels: Mapping[str, str]
    texts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    coded: frozenset[str] = frozenset()
    numbered: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, labels: Mapping[str, str], scope: Scope) -> Self:
        coords = {str(k): v for k, v in {**scope.arrays.coords, **scope.data.coords}.items()}
        texts = {k: [v] if isinstance(v, str) else [] for k, v in scope.fixed.items()}
        for name, values in coords.items():
            texts[name] = values.values.ravel().tolist() if values.dtype.kind in "UTO" else []
        return cls(labels, texts, frozenset(k for k, v in coords.items() if "coded" in v.attrs))

    @cached_property
    def names(self) -> dict[str, str]:
        """The labels of names and formulas. "1" is none, if some parameter has it as text."""
        texts = {self.value(name, text) for name, each in self.texts.items() for text in each}
        return {k: v for k, v in self.labels.items() if k not in texts or _as_number(k) is None}

    @cached_property
    def _of_settings(self) -> dict[tuple[str, str], str]:
        settings = ((re.fullmatch(r"(\w+) *= *([^=].*)", k), v) for k, v in self.labels.items())
        return {(key[1], _spelt(key[2])): label for key, label in settings if key}

    def numbering(self, texts: Iterable[str]) -> Self:
        """With "formula 1" and so on as the names of those that are too long to draw."""
        long = [t for t in dict.fromkeys(texts) if t not in self.names and _is_too_long(t)]
        return replace(self, numbered={text: f"formula {i}" for i, text in enumerate(long, 1)})

    def heading(self, text: str) -> Text:
        """What a parameter, an output or a formula is called."""
        if text in self.names:
            return own_words(self.names[text])
        if text in self.numbered:
            return (self.numbered[text],)
        if mathtext := typeset(text):
            return between_dollars(mathtext)
        words = text.replace("_", " ").strip() or text if text.isidentifier() else text
        return ("seconds" if text == "cell_seconds" else words,)

    def name(self, text: str) -> str:
        """The heading, as a figure draws it."""
        if text in self.names:
            return mathtext_or_literal(self.names[text])
        return (text not in self.numbered and typeset(text)) or literal(self.words(text))

    def words(self, text: str) -> str:
        """The heading, as plain text."""
        return plain(self.heading(text))

    def value(self, name: str, label: object) -> object:
        return decode(label) if name in self.coded and isinstance(label, str) else label

    def renaming(self, name: str, label: object) -> str | None:
        """The study's words for one label of a parameter. A number has none, unless by name."""
        value = self.value(name, label)
        own = self._of_settings and self._of_settings.get((name, _spelt(format_label(value))))
        return own or (self.labels.get(value) if isinstance(value, str) else None)

    def describe(self, at: Mapping[str, Any]) -> str:
        """Settings as plain text."""
        return ", ".join(f"{self.words(k)} = {plain(self.called(k, v))}" for k, v in at.items())

    def called(self, name: str, label: object) -> Text:
        renamed = self.renaming(name, label)
        return (format_label(label),) if renamed is None else own_words(renamed)

    def label(self, name: str, label: Any, axis: Iterable[Any] = ()) -> str:
        """One label of an axis, as a figure draws it. Powers of ten are all written alike."""
        if (renamed := self.renaming(name, label)) is not None:
            return mathtext_or_literal(renamed)
        if isinstance(label, str):
            return literal(label)
        if isinstance(label, float):
            return number(round_label(label), (label != 0 and _needs_exponents(axis)) or None)
        return format_label(label) if isinstance(label, bool) else number(label)

    def setting(self, name: str, label: object, axis: Iterable[Any] = ()) -> str:
        return f"{self.name(name)} = {self.label(name, label, axis)}"


def _as_number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None


def _spelt(label: str) -> str:
    """One spelling for 1e-4 and 0.0001."""
    return label if (value := _as_number(label)) is None else format_label(value)


def unmarked(mathtext: str) -> str:
    """A figure's text, as plain text."""
    return plain(between_dollars(mathtext))


def _is_too_long(formula: str) -> bool:
    if mathtext := typeset(formula):
        return len(unmarked(mathtext)) > MAX_UNBROKEN_LETTERS
    unbroken = max(map(len, formula.replace("_", " ").split()), default=0)
    return len(formula) > MAX_LETTERS or unbroken > MAX_UNBROKEN_LETTERS


def _needs_exponents(axis: Iterable[Any]) -> bool:
    sizes = {round_label(float(label)) for label in axis if label}
    are_powers = all(f"{size:e}".startswith("1.000000e") for size in sizes)
    return are_powers and min(sizes, default=1) < 1e-3


def literal(text: str) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    text = text if len(text) <= MAX_LETTERS else f"{text[: MAX_LETTERS - 1]}…"
    # A closing backslash would escape the dollar of whatever follows.
    return text.replace("$", r"\$") + (" " if text.endswith("\\") else "")


def mathtext_or_literal(text: str) -> str:
    """The study's own label: as it is if its mathtext is valid, and otherwise literally."""
    return text if is_mathtext(text) else literal(text)


def wrapped(text: str, letters: int) -> str:
    """In lines of about this many letters, broken at spaces outside any mathematics."""
    lines: list[str] = []
    for paragraph in text.split("\n"):
        lines.append("")
        for word in re.findall(r"(?:\\\$|\$.*?(?<!\\)\$|\S)+", paragraph):
            if lines[-1] and len(unmarked(f"{lines[-1]} {word}")) > letters:
                lines.append("")
            lines[-1] = f"{lines[-1]} {word}".lstrip()
    return "\n".join(lines)


def number(value: float, scientific: bool | None = None) -> str:
    if scientific is None:
        scientific = value != 0 and not 1e-3 <= abs(value) < 1e6
    if not scientific or not 0 < abs(value) < float("inf"):
        return signed(f"{value:.9g}")
    mantissa, exponent = f"{value:.8e}".split("e")
    factor = {1.0: "", -1.0: "-"}.get(float(mantissa), rf"{float(mantissa):.9g}{{\times}}")
    return f"${factor}10^{{{int(exponent)}}}$"


def signed(text: str) -> str:
    return re.sub(r"^-", "−", text)
