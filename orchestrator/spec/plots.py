"""The figures, tables and comparisons that a study asks for."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from orchestrator.errors import EntryError, suggest
from orchestrator.formulas import Formula
from orchestrator.spec.entries import (
    LABEL,
    WORDS,
    Entry,
    Expression,
    Finite,
    Name,
    Text,
    listed,
    one_or_more,
)

PANEL_PER_Y = "y"
MAX_LINES = 12


def _several(given: object) -> Sequence[Any]:
    return () if given is None else listed(given)


Expressions = Annotated[
    tuple[Expression, ...], BeforeValidator(_several), WithJsonSchema(one_or_more(WORDS))
]
Scalings = Annotated[dict[Expression, Expression], WithJsonSchema({"type": ["string", "object"]})]
Ends = tuple[Finite, Finite] | None
Log = Literal["x", "y", "xy", "none", "z", "xz", "yz", "xyz"]

_OF_MEANS = {"pointwise", "show", "along", "band"}
_OF_AXES = {"hue", "xlim", "ylim", "sharey"}
_OF_THEORY = {"reference", "scale_reference", "scale_to", "slopes"}
OWN_KEYS = {
    "curves": {*_OF_MEANS, *_OF_AXES, *_OF_THEORY, "y", "near", "stride"},
    "heatmap": {*_OF_MEANS, "y", "z", "zlim", "zlabel"},
    "histogram": {*_OF_AXES, "bins"},
    "scatter": {*_OF_AXES, "y", "reference"},
}
"""The keys that only some kinds of figure take."""
_FORMS = {
    "curves": "Curves are written {x: n, y: risk}.",
    "heatmap": "A heat map is written {kind: heatmap, x: n, y: lam, z: risk}.",
    "histogram": "A histogram is written {kind: histogram, x: risk}.",
    "scatter": "A scatter plot is written {kind: scatter, x: gcv, y: risk}.",
}


def _second_role(key: str, axis: str) -> EntryError:
    return EntryError((key,), f"uses {axis}, which has another role here. Keep one.")


class Plot(Entry):
    """A figure."""

    x: Expression
    """A parameter; in a histogram an output, and in a scatter plot either. Or a formula."""
    y: Expressions = ()
    """An output, or several. In a heat map, a parameter."""
    hue: Name | None = None
    """The axis whose labels get colours."""
    row: Name | None = None
    """The axis whose labels get rows of panels, or y for a row each."""
    col: Name | None = None
    """The axis whose labels get columns of panels, or y for a column each."""
    pointwise: bool = False
    """With `best`, tunes each point, and not each curve. The first y decides."""
    near: Annotated[int, Field(ge=1, le=15)] | None = None
    """With `best`, draws this many labels around the best one."""
    stride: Annotated[int, Field(ge=1)] = 1
    """How many labels apart those are."""
    show: Literal["mean", "slope", "local_slope", "best"] = "mean"
    """The mean; the slope `along` an axis; the slope between neighbouring x; or the best label."""
    along: Expression | None = None
    """The parameter of `show: slope`."""
    log: Log = "none"
    """Which scales are logarithmic."""
    reference: Annotated[Expressions, Field(max_length=MAX_LINES)] = ()
    """The theory, or several. An output is drawn as it is; a formula of x is scaled to the data."""
    scale_to: Scalings = Field(default_factory=dict)
    """{bound: variance} scales one y to lie on another. A lone name scales the others to it."""
    band: Literal["interval", "se", "none", "quantiles"] = "interval"
    """The 95% interval, one standard error, none, or quantiles about the median."""
    slopes: bool | None = None
    """Whether the legend gives fitted and predicted slopes."""
    sharey: bool | None = None
    """Whether a row of panels has one range."""
    ylim: Ends = None
    """[low, high]."""
    title: Text | None = None
    """A title."""
    xlabel: Text | None = None
    """The x axis's label."""
    ylabel: Text | None = None
    """The y axis's label."""
    caption: Text | None = None
    """Your own caption."""
    kind: Literal["curves", "heatmap", "histogram", "scatter"] = "curves"
    """The kind of figure."""
    xlim: Ends = None
    """[low, high]."""
    marks: Annotated[Expressions, Field(max_length=MAX_LINES)] = ()
    """Vertical lines, at numbers or formulas of the parameters."""
    z: Expression | None = None
    """A heat map's output."""
    zlim: Ends = None
    """[low, high], for its colours."""
    zlabel: Text | None = None
    """Its colour bar's label."""
    bins: Annotated[int, Field(ge=1, le=1000)] | None = None
    """The number of a histogram's bins."""
    scale_reference: bool | None = None
    """Whether a formula in `reference` is scaled to the data. By default, unless it is matched."""

    of_parameters = ("x", "y", "hue", "along", "marks")
    of_outputs = ("x", "y", "z", "reference")

    def formulas(self, keys: Sequence[str]) -> Iterator[tuple[str, Formula]]:
        """Whether x and y are parameters or outputs depends on the kind of figure."""
        parameters = {"curves": {"x"}, "heatmap": {"x", "y"}}.get(self.kind, set())
        others = parameters if "z" in keys else {"x", "y"} - parameters
        return super().formulas([key for key in keys if key not in others])

    def as_rows(self) -> Self:
        """A heat map as curves of z against x, one for each row. Its y and z change places."""
        swapped = {"y": (self.z,), "hue": self.y[0], "ylim": self.zlim, "zlim": None}
        swapped |= {"ylabel": self.zlabel, "zlabel": self.ylabel}
        log = "y" if "z" in self.log else "none"
        return self.model_copy(update={**swapped, "log": log, "pointwise": bool(self.best)})

    @model_validator(mode="before")
    @classmethod
    def _scale_all_others(cls, given: object) -> object:
        if not isinstance(given, dict) or not isinstance(target := given.get("scale_to"), str):
            return given
        others = [y for y in listed(given.get("y")) if isinstance(y, str) and y != target]
        return given | {"scale_to": dict.fromkeys(others, target)}

    @model_validator(mode="after")
    def _keys_of_its_kind(self) -> Self:
        form = _FORMS[self.kind]
        for key, field in type(self).model_fields.items():
            kinds = [kind for kind, keys in OWN_KEYS.items() if key in keys]
            given = getattr(self, key) != field.get_default(call_default_factory=True)
            if given and kinds and self.kind not in kinds:
                raise EntryError((key,), f"is only for `kind: {' or '.join(kinds)}`. {form}")
            if not given and key in ("y", "z") and self.kind in kinds:
                raise EntryError((key,), f"is missing. {form}")
        return self

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        heatmap, medians = self.kind == "heatmap", self.band == "quantiles"
        colours = {"y": self.y[0]} if heatmap else {"hue": self.hue}
        roles = colours | {key: getattr(self, key) for key in ("row", "col", "best", "along")}
        axes = [self.x, *roles.values()]
        for name in set(self.tuned) & {self.x, *colours.values(), self.row, self.col, self.along}:
            raise _second_role("best", name)
        for key, axis in roles.items():
            coloured_by_x = self.kind == "scatter" and axis == self.x == self.hue
            if axis is not None and axes.count(axis) > 1 and not coloured_by_x:
                raise _second_role(key, axis)
        for text in (*self.scale_to, *self.scale_to.values()):
            if text not in self.y:
                hint = suggest(text, self.y)
                raise EntryError(("scale_to",), f"names {text}, which is not a y. {hint}")
        needs_best = "needs `best`, the axis to tune."
        for fault, key, message in [
            (set(self.scale_to) & set(self.scale_to.values()), "scale_to", "scales a target."),
            (self.scale_to and self.show != "mean", "scale_to", "applies to means only."),
            (
                self.scale_reference is False and not self.reference,
                "scale_reference",
                "needs `reference`.",
            ),
            (self.near and not self.best, "near", needs_best),
            (self.near and self.hue, "near", "colours the labels of `best`. Use col, not hue."),
            (self.near and (self.pointwise or self.show == "best"), "near", "needs one best."),
            (self.stride > 1 and not self.near, "stride", "is only for `near`."),
            (self.pointwise and not self.best, "pointwise", needs_best),
            (self.show == "best" and not self.best, "show", needs_best),
            (self.show == "slope" and not self.along, "show", "needs `along`, as in along: n."),
            (self.along and self.show != "slope", "along", "is only for `show: slope`."),
            (medians and self.show != "mean", "band", "cannot be quantiles with `show`."),
            (medians and self.slopes, "slopes", "are those of means. Drop `band: quantiles`."),
            (heatmap and len(self.y) > 1, "y", f"should be one parameter. {_FORMS[self.kind]}"),
            (heatmap and self.show == "local_slope", "show", "cannot be that in a heat map."),
            ("z" in self.log and not heatmap, "log", "has z, which only a heat map has."),
        ]:
            if fault:
                raise EntryError((key,), message)
        for axis in "xyz":
            limits = getattr(self, f"{axis}lim")
            if limits and limits[0] >= limits[1]:
                raise EntryError((f"{axis}lim",), "should be [low, high].")
            if limits and axis in self.log and limits[0] <= 0:
                raise EntryError((f"{axis}lim",), "should be above 0.")
        return self


class Pivot(Entry):
    """A table of replicate means, or of their log-log slopes."""

    output: Annotated[Expressions, Field(min_length=1)]
    """An output, or several."""
    rows: Expressions = ()
    """The parameters down the side. Axes with no role join them."""
    columns: Expressions = ()
    """The parameters across the top."""
    along: Expression | None = None
    """Gives slopes in this parameter, in place of means."""
    pointwise: bool = False
    """With `best`, tunes each size of a slope separately."""
    error: Literal["se", "interval", "none"] = "se"
    """One standard error, the 95% interval, or none."""
    caption: Text | None = None
    """Your own caption."""

    of_parameters = ("rows", "columns", "along")
    of_outputs = ("output",)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        roles = [*self.rows, *self.columns, *self.tuned, self.along]
        for key in ("columns", "rows", "along"):
            for axis in _several(getattr(self, key)):
                if roles.count(axis) > 1:
                    raise _second_role(key, axis)
        if self.pointwise and not (self.best and self.along):
            raise EntryError(("pointwise",), "is for slopes, and needs `best` and `along`.")
        return self


class Comparison(Entry):
    """Paired differences and ratios between the labels of an axis and a baseline."""

    output: Expression
    """An output, or a formula of outputs."""
    across: Name
    """The axis whose labels are compared."""
    baseline: Annotated[Any, WithJsonSchema(LABEL)] = None
    """The label that the others are set against. By default the first."""
    along: Expression | None = None
    """With `best`, one label serves this whole axis. Otherwise each row is tuned."""

    of_parameters = ("across", "along")
    of_outputs = ("output",)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not isinstance(self.baseline, str | int | float | None):
            raise EntryError(("baseline",), f"should be one label of {self.across}.")
        if self.across in self.tuned:
            raise EntryError(("best",), "is also `across`. Tune another axis, such as C.")
        return self
