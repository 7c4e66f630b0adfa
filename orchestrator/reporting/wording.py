"""The words of verdicts and notes for a page: with the study's labels, mathematics and code."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from orchestrator.analysis.verdicts import claim_text
from orchestrator.errors import InputError
from orchestrator.formulas import GREEK, Formula
from orchestrator.reporting.labels import Labeller
from orchestrator.reporting.text.formulas import as_words, typeset_in_words
from orchestrator.reporting.text.pieces import Code, Math, Text, own_words
from orchestrator.spec.reports import Claim

_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"


@dataclass(frozen=True)
class Wording:
    labeller: Labeller

    def claim(self, entry: Claim) -> Text:
        held: list[Text] = []

        def hold(text: Text) -> str:
            held.append(text)
            return f"\0{len(held) - 1}\0"

        sentence = claim_text(
            entry.model_copy(update={"name": None}),
            lambda formula: hold(self.formula(formula)),
            lambda at: hold(self.settings(at)),
        )
        parts = [held[int(p)] if i % 2 else (p,) for i, p in enumerate(sentence.split("\0"))]
        return sum(parts, (*own_words(entry.name), ": ") if entry.name else ())

    def formula(self, text: str) -> Text:
        if text in self.labeller.names:
            return self.labeller.heading(text)
        if re.fullmatch(r"\(\w+(, \w+)+\)", text):  # axes that are tuned together
            return sum(((" and ", *self.formula(name)) for name in text[1:-1].split(", ")), ())[1:]
        with suppress(InputError, LookupError):
            return (Math(typeset_in_words(Formula(text).tree, self._renamed)),)
        return (Code(text),)

    def settings(self, at: Mapping[str, Any]) -> Text:
        each = ((", ", *self._setting(name, label)) for name, label in at.items())
        return sum(each, ())[1:]

    def prose(self, sentences: str) -> Text:
        """Sentences of ours, which put code in backticks and give settings as name = label."""
        text: list[str] = []
        start = 0
        while found := self._marked.search(sentences, start):
            text.append(_with_minus(sentences[start : found.start()]))
            start, name = found.end(), found["set"]
            if found["code"]:
                text.append(Code(found["code"]))
            elif not name:
                text += self.labeller.heading(found["named"])
            else:
                rest = sentences[start:]
                labels = [x for x in self.labeller.texts[name] if rest.startswith(str(x))]
                number = re.match(_NUMBER, rest)
                label = max(labels, key=len) if labels else number[0] if number else ""
                start += len(label)
                text += self._setting(name, float(label) if label and not labels else label)
        return (*text, _with_minus(sentences[start:]))

    def description(self, text: str) -> Text:
        """A study's own sentences, with code in backticks and mathematics between dollars."""
        parts = enumerate(re.split(r"`([^`]+)`", " ".join(text.split())))
        return sum(((Code(part),) if i % 2 else own_words(part) for i, part in parts), ())

    @cached_property
    def _marked(self) -> re.Pattern[str]:
        names = "|".join(map(re.escape, self.labeller.texts)) or "(?!)"
        leads = "|".join(
            f"(?<={lead} )" for lead in ("best", "every", "One", "half of", "choice of")
        )
        return re.compile(
            rf"`(?P<code>[^`]+)`|\b(?P<set>{names}) = |(?:{leads})(?P<named>{names})\b"
        )

    def _setting(self, name: str, label: object) -> Text:
        return (*self.labeller.heading(name), " = ", *self.labeller.called(name, label))

    @cached_property
    def _formulas(self) -> dict[str, str]:
        """The keys of `labels` that are formulas, by their spelling in `ast`."""
        found = {}
        for key in self.labeller.names:
            with suppress(InputError):
                if not isinstance(tree := Formula(key).tree, ast.Constant):
                    found[ast.unparse(tree)] = key
        return found

    def _renamed(self, node: ast.expr) -> str | None:
        match node:
            case ast.Compare(ast.Name(name), [ast.Eq()], [ast.Constant(str(label))]):
                text = self._setting(name, label)
            case _ if key := self._formulas.get(ast.unparse(node)):
                text = self.labeller.heading(key)
            case ast.Name(name):
                text = self.labeller.heading(GREEK.get(name, name))
            case _:
                return None
        return "".join(f"{{{p}}}" if isinstance(p, Math) else as_words(p) for p in text)


def _with_minus(words: str) -> str:
    return re.sub(r"(?<=[ (])-(?=\d)", "−", words)
