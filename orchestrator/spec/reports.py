"""What a study asks of its report.

An axis that an entry does not mention is never averaged away: each of its labels gets its own
verdict, table row, curve, panel or figure.
"""

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from orchestrator.errors import EntryError, suggest
from orchestrator.formulas import CONSTANTS, Formula
from orchestrator.programs.arrays import index_dimension
from orchestrator.spec.document import EntryPath
from orchestrator.spec.entries import (
    Entry,
    Expression,
    Finite,
    Key,
    Keys,
    Labels,
    Name,
    Text,
    is_misspelt,
)
from orchestrator.spec.plots import PANEL_PER_Y, Comparison, Pivot, Plot
from orchestrator.spec.rounds import MAX_REPLICATES, SETTLE, most_replicates

MAX_ENTRIES = 100
SECONDS = "cell_seconds"
_LISTS = ("expect", "compare", "figures", "tables")


class Rate(Entry):
    """The slope of log mean `rate` against log `along` is `exponent`, within `tolerance`."""

    rate: Expression
    """An output, or a formula of outputs."""
    along: Expression
    """A parameter, or a formula such as n / log(n)."""
    exponent: Expression
    """The predicted slope: a number, or a formula of the parameters."""
    tolerance: Annotated[Finite, Field(ge=0)] = 0.1
    """How far from it the slope may be."""
    side: Literal["both", "at_most", "at_least"] = "both"
    """at_most allows any steeper decay, and at_least any slower one."""
    rival: Expression | None = None
    """Another theory's exponent. The slope must also be nearer to `exponent` than to this."""
    precision: Annotated[Finite, Field(gt=0)] | None = None
    """Adds replicates until every interval's half-width is below this."""
    max_replicates: Annotated[int, Field(ge=2, le=MAX_REPLICATES)] = SETTLE
    """Where `precision` stops regardless."""
    pointwise: bool = False
    """With `best`, tunes each size separately."""

    of_parameters = ("along", "exponent", "rival")
    of_outputs = ("rate",)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.pointwise and not self.best:
            raise EntryError(("pointwise",), "needs `best`, the axis to tune.")
        if Formula(self.along).names & {*self.tuned}:
            raise EntryError(("best",), "is also `along`. Tune another axis, such as C.")
        self.refuse_tuned(["exponent", "rival"])
        return self


def _sides(text: str) -> tuple[str, str]:
    """The smaller and the larger side of `a <= b` or `b >= a`."""
    match Formula(text).tree:
        case ast.Compare(left, [ast.Lt() | ast.LtE()], [right]):
            return ast.unparse(left), ast.unparse(right)
        case ast.Compare(left, [ast.Gt() | ast.GtE()], [right]):
            return ast.unparse(right), ast.unparse(left)
    raise ValueError("should be one inequality, such as variance <= variance_bound.")


class Bound(Entry):
    """An inequality between the replicate means of two formulas, at every point."""

    bound: Expression
    """Such as variance <= variance_bound. `best` tunes the smaller side."""
    along: Expression | None = None
    """With `best`, one label serves this whole axis."""

    of_parameters = ("along",)
    of_outputs = ("bound",)

    @field_validator("bound")
    @classmethod
    def _inequality(cls, text: str) -> str:
        _sides(text)
        return text

    @property
    def sides(self) -> tuple[str, str]:
        return _sides(self.bound)


class Match(Entry):
    """The mean of `match` over that of `to` is within 1 ± `tolerance`, at every point."""

    match: Expression
    """An output, or a formula of outputs. `best` tunes it."""
    to: Expression
    """What it should equal, such as risk_theory."""
    tolerance: Annotated[Finite, Field(ge=0)] = 0.1
    """How far from 1 the ratio may be."""
    along: Expression | None = None
    """With `best`, one label serves this whole axis."""

    of_parameters = ("along",)
    of_outputs = ("match", "to")

    @property
    def sides(self) -> tuple[str, str]:
        return self.match, self.to


class Lower(Entry):
    """The mean of `lower` at the labels `of` is below that at the labels `than`, at every point."""

    lower: Expression
    """An output, or a formula of outputs. `best` tunes each side separately."""
    of: dict[Name, Labels]
    """The labels that should be lower: {estimator: satl}."""
    than: dict[Name, Labels] = Field(default_factory=dict)
    """The labels to beat: {estimator: [target_only, otl]}. By default all the others."""
    factor: Annotated[Finite, Field(gt=0)] = 1
    """The first mean must be below this many times the second. 0.8 asks for a margin."""
    along: Expression | None = None
    """With `best`, one label serves this whole axis."""

    of_parameters = ("along",)
    of_outputs = ("lower",)

    @property
    def sides(self) -> tuple[str, str]:
        return self.lower, self.lower

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not self.of and not self.than:
            raise EntryError(("of",), "should name a label, as in {estimator: satl}.")
        if self.of == self.than:
            raise EntryError(("than",), "is the same as `of`. Name the labels to beat.")
        for name in self.of.keys() & self.than.keys() - {*self.tuned}:
            if len(self.of[name]) > 1 < len(self.than[name]):
                raise EntryError(("of", name), "and `than` both list several labels. Keep one.")
        return self


def _two_ends(value: object) -> object:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("should be the two ends of a range, such as [0.8 * d, 1.25 * d].")
    if all(type(end) in (int, float) for end in value) and value[0] > value[1]:
        raise ValueError("should have its smaller end first.")
    return value


class Extremum(Entry):
    along: Expression
    """A parameter, or a formula such as n / d. `best` tunes each of its labels separately."""
    between: Annotated[tuple[Expression, Expression], BeforeValidator(_two_ends)]
    """The range, ends included: two numbers, or formulas such as [0.8 * d, 1.25 * d]."""

    of_parameters = ("along", "between")

    @property
    def output(self) -> str:
        return str(getattr(self, self.of_outputs[0]))

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        self.refuse_tuned(self.of_parameters)
        return self


class Peak(Extremum):
    """Along an axis, the largest mean of `peak` is at a label `between` two ends."""

    peak: Expression
    """An output, or a formula of outputs."""

    of_outputs = ("peak",)


class Trough(Extremum):
    """Along an axis, the smallest mean of `trough` is at a label `between` two ends."""

    trough: Expression
    """An output, or a formula of outputs."""

    of_outputs = ("trough",)


Claim = Rate | Bound | Match | Lower | Peak | Trough


def _expectation(given: object) -> Any:
    if isinstance(given, Claim):
        return given
    kinds = {kind.__name__.lower(): kind for kind in get_args(Claim)}
    if isinstance(given, dict) and len(named := kinds.keys() & given.keys()) == 1:
        return kinds[named.pop()].model_validate(given)
    raise ValueError(
        "needs either `rate: OUTPUT`, `bound: A <= B`, `match: OUTPUT`, `lower: OUTPUT`, "
        "`peak: OUTPUT` or `trough: OUTPUT`."
    )


Expectation = Annotated[Claim, BeforeValidator(_expectation)]
Most = Annotated[
    int | None, BeforeValidator(most_replicates), WithJsonSchema({"type": ["integer", "boolean"]})
]


class ReportSpec(Keys):
    over: Name | None = "seed"
    """The replicates' axis. null says that the outputs have no noise."""
    labels: dict[Key, Text] = Field(default_factory=dict)
    """What figures and tables call a name, a formula or a text label: {n: $n_T$}."""
    expect: Annotated[tuple[Expectation, ...], Field(max_length=MAX_ENTRIES)] = ()
    """Claims to judge: rates, bounds, matches, orders, peaks and troughs."""
    settle: Most = None
    """Adds replicates where a claim is undecided, up to this many at a point. true is 1,000."""
    compare: Annotated[tuple[Comparison, ...], Field(max_length=MAX_ENTRIES)] = ()
    """Paired comparisons."""
    figures: Annotated[tuple[Plot, ...], Field(max_length=MAX_ENTRIES)] = ()
    """Curves, heat maps, histograms and scatter plots."""
    tables: Annotated[tuple[Pivot, ...], Field(max_length=MAX_ENTRIES)] = ()
    """Tables of means or of slopes."""

    @field_validator(*_LISTS, mode="before")
    @classmethod
    def _entries(cls, given: object) -> object:
        if not isinstance(given, list | tuple | None):
            raise ValueError("should be a list: start each entry with a dash.")
        return given or ()

    @property
    def adds_replicates(self) -> bool:
        return bool(self.settle) or any(getattr(claim, "precision", 0) for claim in self.expect)

    @property
    def entries(self) -> dict[EntryPath, Entry]:
        return {(key, i): entry for key in _LISTS for i, entry in enumerate(getattr(self, key))}

    @property
    def names_measured(self) -> set[str]:
        return {name for entry in self.entries.values() for name in entry.names_measured}

    def check_names(
        self,
        axes: Mapping[str, Sequence[Any]],
        parameters: Collection[str],
        outputs: Collection[str] | None,
        own: bool = False,
    ) -> None:
        """Refuse names that are surely mistakes. `outputs` is None while they are unknown.

        The arrays of a user's `own` experiment show their dimensions only when they are returned.
        """
        known = list(dict.fromkeys([*axes, *parameters]))
        if self.over not in (None, "seed", *known):
            raise EntryError(("over",), f"is not a parameter. {suggest(self.over or '', known)}")
        known += self._possible_dimensions(known) if own else []
        for error in self.unknown_outputs(known, outputs, axes):
            raise error

    def unknown_outputs(
        self,
        parameters: Collection[str],
        outputs: Collection[str] | None,
        axes: Mapping[str, Sequence[Any]] = {},
    ) -> Iterator[EntryError]:
        """Each unknown output, parameter or label. A user's outputs show only when cells run."""
        # An output's meaning names its dimensions, as in "the fit, along t".
        meanings = outputs.values() if isinstance(outputs, Mapping) else ()
        known = [*parameters, *re.findall(r"\balong (\w+)", " ".join(meanings))]
        for place, entry in self.entries.items():
            for path, message in _faults(entry, axes, known, outputs, self.over):
                yield EntryError((*place, *path), message)

    def _possible_dimensions(self, known: list[str]) -> list[str]:
        """The names that stand where an axis may, and are no near miss of a parameter."""
        names: set[str] = set()
        for entry in self.entries.values():
            panels = [key for key in ("row", "col") if hasattr(entry, key)]
            for key, formula in entry.formulas(["where", "best", *panels, *entry.of_parameters]):
                names |= formula.names if key not in ("exponent", "marks") else set()
            names |= entry.select.keys()
        return [name for name in sorted(names) if not get_close_matches(name, known)]


def _faults(
    entry: Entry,
    axes: Mapping[str, Sequence[Any]],
    parameters: list[str],
    outputs: Collection[str] | None,
    over: str | None,
) -> Iterator[tuple[tuple[str, ...], str]]:
    parameters = [*parameters, *map(index_dimension, sorted(entry.names_measured - {*parameters}))]
    panels = [key for key in ("row", "col") if getattr(entry, key, PANEL_PER_Y) != PANEL_PER_Y]
    for key, formula in entry.formulas(["where", "best", *panels, *entry.of_parameters]):
        for name in sorted(formula.names - {*parameters, *CONSTANTS}):
            yield (key,), f"uses {name}, which is not a parameter. {suggest(name, parameters)}"
        if over in formula.names and key != "where":
            yield (key,), f"uses {over}, the replicates' axis. Name another axis with `over`."
    for key, formula in entry.formulas(entry.of_outputs if outputs is not None else ()):
        for name in sorted(formula.names - {*parameters, *CONSTANTS, *(outputs or ()), SECONDS}):
            yield (key,), f"uses {name}, which is not an output. {suggest(name, outputs or ())}"
    chosen: list[tuple[tuple[str, ...], str, Sequence[Any]]]
    chosen = [(("select", name), name, labels) for name, labels in entry.select.items()]
    for key in ("of", "than") if isinstance(entry, Lower) else ():
        chosen += [((key, name), name, labels) for name, labels in getattr(entry, key).items()]
    if isinstance(entry, Comparison) and entry.baseline is not None:
        chosen.append((("baseline",), entry.across, [entry.baseline]))
    for path, name, labels in chosen:
        if name not in parameters:
            yield path, f"is not a parameter. {suggest(name, parameters)}"
        for label in labels:
            if name in axes and is_misspelt(label, list(axes[name])):
                hint = suggest(str(label), map(str, list(axes[name])[:20]))
                yield path, f"has {label}, which is not a label of {name}. {hint}"
