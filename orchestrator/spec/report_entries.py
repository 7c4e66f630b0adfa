"""What all the entries of a report share."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, model_validator

from orchestrator.errors import EntryError, suggest
from orchestrator.formulas import Formula
from orchestrator.spec.report_values import (
    Expression,
    Labels,
    Name,
    Text,
    Tuned,
    listed,
)


class Keys(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                hint = suggest(str(key), cls.model_fields)
                raise EntryError((key,), f"is not a known key. {hint}")
        return given


class Entry(Keys):
    """What expectations, comparisons, figures and tables share."""

    name: Text | None = None
    """A heading, and the stem of the entry's files."""
    select: dict[Name, Labels] = {}
    """The labels to keep, in this order: {alpha: 2, estimator: [satl, otl]}."""
    where: Expression | None = None
    """Keeps the cells at which this formula of the parameters holds."""
    best: Tuned | None = None
    """An axis to tune, or several to tune together: the label with the lowest mean is used."""

    of_parameters: ClassVar[tuple[str, ...]] = ()
    of_outputs: ClassVar[tuple[str, ...]] = ()

    @property
    def conditions(self) -> str:
        """`select` and `where` in words."""
        chosen = [f"{name} = {' or '.join(map(str, ls))}" for name, ls in self.select.items()]
        return " and ".join(filter(None, [*chosen, self.where]))

    @property
    def tuned(self) -> tuple[str, ...]:
        """The names in `best`."""
        if self.best and (several := re.fullmatch(r"\((\w+(, \w+)+)\)", self.best)):
            return tuple(several[1].split(", "))
        return (self.best,) if self.best else ()

    def formulas(self, keys: Sequence[str]) -> Iterator[tuple[str, Formula]]:
        for key in keys:
            for text in self.tuned if key == "best" else listed(getattr(self, key)):
                if text is not None:
                    yield key, Formula(text)
