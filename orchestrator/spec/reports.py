"""What a study asks of its report.

    over: seed                       # the replicates' axis; null says that outputs have no noise
    labels: {risk: excess risk, n: $n_T$, satl: SATL}     # for a name, a formula or a text label
    expect:
      - {rate: risk, along: n, exponent: -2 * alpha / (2 * alpha + d), tolerance: 0.1, best: C}
      - {rate: risk, along: n / log(n), exponent: -0.8, side: at_most, select: {kind: adaptive}}
      - {bound: variance <= variance_bound, where: n >= 200}
    compare:
      - {output: risk, across: estimator, baseline: fixed, best: C}
    figures:
      - {name: decay, x: n, y: risk, col: alpha, best: C, log: xy, reference: n ** -0.8}
      - {name: near_best, x: n, y: risk, col: alpha, best: C, near: 7, log: xy}
      - {name: slopes, x: C, y: risk, show: slope, along: n, hue: alpha, reference: -0.8}
      - {name: drift, x: n, y: risk, show: best, best: C, hue: alpha, log: x}
      - {name: bounds, x: n, y: [risk, variance, bound], col: alpha, scale_to: {bound: variance}}

An axis that an entry does not mention is never averaged away: each of its labels gets its own
verdict, table row, curve, panel or figure.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from orchestrator.errors import EntryError, suggest
from orchestrator.formulas import CONSTANTS, Formula
from orchestrator.spec.report_values import (
    Expression,
    Finite,
    Key,
    Labels,
    Name,
    Text,
    inequality_sides,
    is_misspelt,
    listed,
)

MAX_ENTRIES = 100
PANEL_PER_Y = "y"


class _Keys(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                hint = suggest(str(key), cls.model_fields)
                raise EntryError((key,), f"is not a known key. {hint}")
        return given


class Entry(_Keys):
    """What expectations, comparisons and figures share.

    name    a heading, and the stem of the entry's files
    select  keeps these labels, in this order: {alpha: 2, estimator: [satl, otl]}
    where   keeps the cells at which a formula of the parameters holds
    best    an axis to tune: its label with the lowest mean is used
    """

    name: Text | None = None
    select: dict[Name, Labels] = {}
    where: Expression | None = None
    best: Name | None = None

    of_parameters: ClassVar[tuple[str, ...]] = ()
    of_outputs: ClassVar[tuple[str, ...]] = ()

    @property
    def conditions(self) -> str:
        """`select` and `where` in words."""
        chosen = [f"{name} = {' or '.join(map(str, ls))}" for name, ls in self.select.items()]
        return " and ".join(filter(None, [*chosen, self.where]))

    def formulas(self, keys: Sequence[str]) -> Iterator[tuple[str, Formula]]:
        for key in keys:
            for text in listed(getattr(self, key)):
                if text is not None:
                    yield key, Formula(text)


class Rate(Entry):
    """The slope of log mean `rate` against log `along` is `exponent`, within `tolerance`.

    along      a parameter (zipped and derived ones too), or a formula such as n / log(n)
    side       at_most makes the exponent an upper bound on the slope; at_least a lower one
    precision  add replicates until the interval's half-width is below it, up to `max_replicates`
    """

    rate: Expression
    along: Expression
    exponent: Expression
    tolerance: Annotated[Finite, Field(ge=0)] = 0.1
    side: Literal["both", "at_most", "at_least"] = "both"
    precision: Annotated[Finite, Field(gt=0)] | None = None
    max_replicates: Annotated[int, Field(ge=2, le=100_000)] = 1000

    of_parameters = ("along", "exponent")
    of_outputs = ("rate",)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.best in Formula(self.along).names:
            raise EntryError(("best",), "is also `along`. Tune another axis, such as C.")
        if self.best in Formula(self.exponent).names:
            raise EntryError(("exponent",), f"depends on {self.best}, which `best` tunes away.")
        return self


class Bound(Entry):
    """An inequality between the replicate means of two formulas, at every combination.

    `best` tunes the smaller side; with `along`, one label serves that whole axis.
    """

    bound: Expression
    along: Expression | None = None

    of_parameters = ("along",)
    of_outputs = ("bound",)

    @field_validator("bound")
    @classmethod
    def _inequality(cls, text: str) -> str:
        inequality_sides(text)
        return text


class Comparison(Entry):
    """Paired differences and ratios of `output` between each label `across` and the `baseline`.

    baseline  by default the first label
    along     with `best`, one label serves this whole axis; otherwise each row is tuned
    """

    output: Expression
    across: Name
    baseline: Any = None
    along: Expression | None = None

    of_parameters = ("across", "along")
    of_outputs = ("output",)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not isinstance(self.baseline, str | int | float | None):
            raise EntryError(("baseline",), f"should be one label of {self.across}.")
        if self.best == self.across:
            raise EntryError(("best",), "is also `across`. Tune another axis, such as C.")
        return self


class Plot(Entry):
    """A figure: replicate means of each `y` against `x`, a parameter or a formula of parameters.

    hue, row, col  axes for colours and panels; `row: y` or `col: y` gives each y its own panel
    best       one label for each curve, tuned on the first y; for each point if `pointwise`
    near       with `best`, draws this many labels around the best one, `stride` labels apart
    show       mean; slope (of y `along` another axis); local_slope (between neighbouring x);
               or best (the `best` label at each x)
    reference  the theory, as a dashed line: scaled to the first curve if it varies with x, and
               drawn as it is otherwise. For an exact curve, put its formula in `y`
    scale_to   {bound: variance} multiplies one y by a constant to lie on another; a lone name
               scales all the others to it
    band       the 95% interval, one standard error, or none
    slopes     fitted and predicted slopes in the legend; by default, with `log: xy` and `reference`
    """

    x: Expression
    y: Annotated[tuple[Expression, ...], BeforeValidator(listed), Field(min_length=1)]
    hue: Name | None = None
    row: Name | None = None
    col: Name | None = None
    pointwise: bool = False
    near: Annotated[int, Field(ge=1, le=15)] | None = None
    stride: Annotated[int, Field(ge=1)] = 1
    show: Literal["mean", "slope", "local_slope", "best"] = "mean"
    along: Expression | None = None
    log: Literal["x", "y", "xy", "none"] = "none"
    reference: Expression | None = None
    scale_to: dict[Expression, Expression] = {}
    band: Literal["interval", "se", "none"] = "interval"
    slopes: bool | None = None
    sharey: bool | None = None
    ylim: tuple[Finite, Finite] | None = None
    title: Text | None = None
    xlabel: Text | None = None
    ylabel: Text | None = None
    caption: Text | None = None

    of_parameters = ("x", "hue", "along", "reference")
    of_outputs = ("y",)

    @model_validator(mode="before")
    @classmethod
    def _scale_all_others(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(target := given.get("scale_to"), str):
            return given
        others = [y for y in listed(given.get("y")) if isinstance(y, str) and y != target]
        return given | {"scale_to": dict.fromkeys(others, target)}

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        roles = [self.x, self.hue, self.row, self.col, self.best, self.along]
        for key, axis in zip(("x", "hue", "row", "col", "best", "along"), roles, strict=True):
            if axis is not None and roles.count(axis) > 1 and key != "x":
                raise EntryError((key,), f"uses {axis}, which has another role here. Keep one.")
        for text in (*self.scale_to, *self.scale_to.values()):
            if text not in self.y:
                raise EntryError(("scale_to",), f"names {text}, no y. {suggest(text, self.y)}")
        needs_best = "needs `best`, the axis to tune."
        for fault, key, message in [
            (set(self.scale_to) & set(self.scale_to.values()), "scale_to", "scales a target."),
            (self.scale_to and self.show != "mean", "scale_to", "applies to means only."),
            (self.near and not self.best, "near", needs_best),
            (self.near and self.hue, "near", "colours the labels of `best`. Use col, not hue."),
            (self.near and (self.pointwise or self.show == "best"), "near", "needs one best."),
            (self.stride > 1 and not self.near, "stride", "is only for `near`."),
            (self.pointwise and not self.best, "pointwise", needs_best),
            (self.show == "best" and not self.best, "show", needs_best),
            (self.show == "slope" and not self.along, "show", "needs `along`, as in along: n."),
            (self.along and self.show != "slope", "along", "is only for `show: slope`."),
            (self.ylim and self.ylim[0] >= self.ylim[1], "ylim", "should be [low, high]."),
            (self.ylim and "y" in self.log and self.ylim[0] <= 0, "ylim", "should be above 0."),
        ]:
            if fault:
                raise EntryError((key,), message)
        return self


def _expectation(given: Any) -> Any:
    if isinstance(given, Rate | Bound):
        return given
    if isinstance(given, dict) and ("rate" in given) != ("bound" in given):
        return (Rate if "rate" in given else Bound).model_validate(given)
    raise ValueError("needs either `rate: OUTPUT` or `bound: A <= B`.")


Expectation = Annotated[Rate | Bound, BeforeValidator(_expectation)]


class ReportSpec(_Keys):
    over: Name | None = "seed"
    labels: dict[Key, Text] = {}
    expect: Annotated[tuple[Expectation, ...], Field(max_length=MAX_ENTRIES)] = ()
    compare: Annotated[tuple[Comparison, ...], Field(max_length=MAX_ENTRIES)] = ()
    figures: Annotated[tuple[Plot, ...], Field(max_length=MAX_ENTRIES)] = ()

    @field_validator("expect", "compare", "figures", mode="before")
    @classmethod
    def _entries(cls, given: Any) -> Any:
        if not isinstance(given, list | tuple | None):
            raise ValueError("should be a list: start each entry with a dash.")
        return given or ()

    def check_names(
        self,
        axes: Mapping[str, Sequence[Any]],
        parameters: Collection[str],
        outputs: Collection[str] | None,
    ) -> None:
        """Refuse names that are surely mistakes. `outputs` is None while they are unknown."""
        known = list(dict.fromkeys([*axes, *parameters]))
        if self.over not in (None, "seed", *known):
            raise EntryError(("over",), f"is not a parameter. {suggest(self.over or '', known)}")
        for section in ("expect", "compare", "figures"):
            for index, entry in enumerate(getattr(self, section)):
                for path, message in _faults(entry, axes, known, outputs, self.over):
                    raise EntryError((section, index, *path), message)


def _faults(
    entry: Entry,
    axes: Mapping[str, Sequence[Any]],
    parameters: list[str],
    outputs: Collection[str] | None,
    over: str | None,
) -> Iterator[tuple[tuple[str, ...], str]]:
    panels = [key for key in ("row", "col") if getattr(entry, key, PANEL_PER_Y) != PANEL_PER_Y]
    for key, formula in entry.formulas(["where", "best", *panels, *entry.of_parameters]):
        for name in sorted(formula.names - {*parameters, *CONSTANTS}):
            yield (key,), f"uses {name}, which is not a parameter. {suggest(name, parameters)}"
        if over in formula.names and key != "where":
            yield (key,), f"uses {over}, the replicates' axis. Name another axis with `over`."
    for key, formula in entry.formulas(entry.of_outputs if outputs is not None else ()):
        for name in sorted(formula.names - {*parameters, *CONSTANTS, *(outputs or ())}):
            yield (key,), f"uses {name}, which is not an output. {suggest(name, outputs or ())}"
    chosen: list[tuple[tuple[str, ...], str, Sequence[Any]]]
    chosen = [(("select", name), name, labels) for name, labels in entry.select.items()]
    if isinstance(entry, Comparison) and entry.baseline is not None:
        chosen.append((("baseline",), entry.across, [entry.baseline]))
    for path, name, labels in chosen:
        if name not in parameters:
            yield path, f"is not a parameter. {suggest(name, parameters)}"
        for label in labels:
            if name in axes and is_misspelt(label, list(axes[name])):
                hint = suggest(str(label), map(str, list(axes[name])[:20]))
                yield path, f"has {label}, which is not a label of {name}. {hint}"
