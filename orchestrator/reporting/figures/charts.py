"""A figure ready to be drawn: its curves, and the panels that hold them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np

from orchestrator.analysis.axes import Position, is_numeric, pick
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.roles import Fields
from orchestrator.formulas import Formula
from orchestrator.reporting.labels import signed
from orchestrator.spec.plots import Plot

PALETTE_SIZE = 8
Form = Literal["line", "points", "dots", "bars"]
PATH_POINTS = 400
LOPSIDED = 1.5  # beyond this ratio of an interval's sides, a legend gives its ends
ZOOMS, MAX_TURNS = 6, 20


@dataclass(frozen=True)
class LineStyle:
    """How a curve looks. Data have markers and a band; guides and theory are bare lines.

    `colour` is a position in the palette, or None for black. `ramp` is a number's colour,
    which is used instead. Of the forms, points have error bars and no line, and dots are
    single replicates.
    """

    kind: Literal["data", "guide", "theory", "mark", "missing", "inaccurate"]
    colour: int | None = None
    ramp: str | None = None
    dash: int = 0
    bold: bool = False
    thin: bool = False
    marker: int | None = None
    form: Form = "line"


@dataclass(frozen=True)
class LegendEntry:
    """A line of a legend, as in "SATL, C = 2: slope −0.78 ± 0.04"."""

    name: str
    tuning: str = ""
    slope: str = ""

    def text(self, word: str = "slope ") -> str:
        subject = ", ".join(filter(None, [self.name, self.tuning]))
        return ": ".join(filter(None, [subject, self.slope and word + self.slope]))


@dataclass(frozen=True)
class Curve:
    """Points in the order of x. `numbers` are the same points in full, for the figure's CSV.

    `path` is the x and y of a formula's line between the points too, where that is known.
    """

    name: str
    at: Position
    style: LineStyle
    x: Array
    y: Array
    low: Array
    high: Array
    numbers: dict[str, Array]
    scale: float = 1.0
    path: tuple[Array, Array] | None = None

    @property
    def is_drawn(self) -> bool:
        return bool(np.isfinite(self.y).any())

    @property
    def predicted_slope(self) -> str:
        known = np.isfinite(self.y) & (self.y > 0) & (self.x > 0)
        if np.unique(self.x[known]).size < 2:
            return ""
        x, y = np.log(self.x[known]), np.log(self.y[known])
        line = np.polyfit(x, y, 1)
        exact = np.allclose(np.polyval(line, x), y, rtol=0, atol=1e-9)
        return f"{'' if exact else '≈ '}{signed(f'{line[0]:.2f}')}"

    def flagged(self, flag: str) -> Array:
        return np.isfinite(self.y) & (self.numbers.get(flag, 0) > 0)

    def scaled(self, scale: float) -> Self:
        y, low, high = (scale * values for values in (self.y, self.low, self.high))
        path = self.path and (self.path[0], scale * self.path[1])
        return replace(self, y=y, low=low, high=high, scale=scale, path=path)


@dataclass(frozen=True)
class VerticalMark:
    x: float
    label: str
    style: LineStyle


@dataclass
class Panel:
    title: str
    ylabel: str
    curves: list[Curve] = field(default_factory=list)
    entries: dict[LineStyle, LegendEntry] = field(default_factory=dict)
    marks: list[VerticalMark] = field(default_factory=list)


@dataclass(frozen=True)
class Hues:
    """What the colours stand for: a parameter's name, and its labels as shown and as numbers."""

    name: str
    labels: list[str]
    numbers: list[float] | None
    colours: list[str]


@dataclass(frozen=True)
class Chart:
    """A heat map is held as curves: one for each of its rows, which are the `hues`."""

    plot: Plot
    title: str
    xlabel: str
    categories: list[str]
    rows: list[list[Panel]]
    hues: Hues | None
    stacked: bool = False  # in one column, for a narrow screen

    @property
    def shape(self) -> tuple[int, int]:
        return (len(self.panels), 1) if self.stacked else (len(self.rows), len(self.rows[0]))

    @property
    def panels(self) -> list[Panel]:
        return [panel for row in self.rows for panel in row]

    @property
    def curves(self) -> list[Curve]:
        return [curve for panel in self.panels for curve in panel.curves]


def read_curve(
    name: str, fields: Fields, at: Position, style: LineStyle, plot: Plot, categories: list[Any]
) -> Curve:
    picked = np.broadcast_arrays(*(np.atleast_1d(pick(field, at)) for field in fields.values()))
    numbers = dict(zip(fields, map(np.ravel, picked), strict=True))
    x = np.array([*map(categories.index, numbers["x"].tolist())] if categories else numbers["x"])
    # The line runs on across a point that the study never asked for.
    asked = ~np.isnan(numbers["value"]) | (numbers.get("missing", 0) > 0)
    order = np.argsort(x, kind="stable")
    order = order[asked[order] | ("missing" not in numbers)]
    numbers = {key: values[order] for key, values in numbers.items()}
    x, y = x[order], numbers["value"].astype(float)
    low, high = (numbers.get(end, np.nan * y) for end in ("low", "high"))
    if plot.band == "se" and "se" in numbers:
        low, high = y - numbers["se"], y + numbers["se"]
    hidden = ~np.isfinite(y) | ~np.isfinite(x) | ((y <= 0) & ("y" in plot.log))
    if "x" in plot.log and not categories:  # curves have a place for zero, beside the axis
        hidden |= (x < 0) | ((x == 0) & (plot.kind != "curves"))
    bare = hidden | (plot.band == "none" or style.kind != "data")
    y, low, high = np.where(hidden, np.nan, y), *np.where(bare, np.nan, [low, high])
    return Curve(name, at, style, x, y, low, high, numbers)


def scale_factor(curve: Curve, target: Curve, first_only: bool = False) -> float:
    """The constant that lays one curve on another: least squares in logs, if both have logs."""
    own, other = (c.y[np.isfinite(c.y)] for c in (curve, target))
    _, mine, theirs = np.intersect1d(
        curve.x[np.isfinite(curve.y)], target.x[np.isfinite(target.y)], return_indices=True
    )
    own, other = own[mine], other[theirs]
    if first_only:
        own, other = own[:1], other[:1]
    if not own.any():
        return 1.0
    if (own > 0).all() and (other > 0).all():
        return float(np.exp(np.mean(np.log(other) - np.log(own))))
    return float(own @ other / (own @ own))


def fitted_slope(fields: Fields, at: Position) -> str:
    if "slope" not in fields or not np.isfinite(slope := pick(fields["slope"], at)):
        return ""
    low, high = pick(fields["slope_low"], at), pick(fields["slope_high"], at)
    least, half = sorted([slope - low, high - slope])
    places, margin = 3 if 1e-9 < half < 0.01 else 2, ""
    if half == np.inf or half > max(LOPSIDED * least, 0.01):
        margin = f" [{low:.2f}, {high:.2f}]".replace("inf", "∞").replace("-", "−")
    elif half > 1e-9:
        margin = f" ± {max(half, 0.001):.{places}f}"
    return signed(f"{slope:.{places}f}{margin}")


@dataclass(frozen=True)
class Operands:
    """The `parameters` that a formula and the x read, directly or through the names in `derive`."""

    parameters: Fields
    derive: dict[str, Formula]


def with_path(line: Curve, operands: Operands, plot: Plot) -> Curve:
    """A formula's line with its path between the labels, where its peaks and poles may lie.

    Just one of its parameters may move: nothing says how two would.
    """
    labels = {name: np.unique(pick(field, line.at)) for name, field in operands.parameters.items()}
    moving = [name for name, values in labels.items() if values.size > 1]
    if len(moving) != 1 or moving[0] not in Formula(plot.x).names:
        return line
    ends = labels[moving[0]]
    if not is_numeric(ends) or not np.isfinite(ends).all():
        return line
    x_formula, y_formula = Formula(plot.x), Formula(line.name)

    def values_of(formula: Formula, places: Array) -> Array:
        at = {name: values[0] for name, values in labels.items()} | {moving[0]: places}
        for name, step in operands.derive.items():
            at[name] = step.evaluate(at)
        return np.full(len(places), formula.evaluate(at), np.float64)

    places = _around_turns(_between(ends, "x" in plot.log), lambda at: values_of(y_formula, at))
    y = values_of(y_formula, places)
    shown = np.isfinite(y) & ((y > 0) | ("y" not in plot.log))
    return replace(line, path=(values_of(x_formula, places), np.where(shown, y, np.nan)))


def _between(labels: Array, log: bool) -> Array:
    steps = math.ceil(PATH_POINTS / (len(labels) - 1))
    pieces = [
        (np.geomspace if log and low > 0 else np.linspace)(low, high, steps, endpoint=False)
        for low, high in pairwise(labels)
    ]
    return np.concatenate([*pieces, labels[-1:]])


def _around_turns(places: Array, function: Callable[[Array], Array]) -> Array:
    """More places wherever the function turns, or a pole would pass for a peak of some height."""
    for _ in range(ZOOMS):
        with np.errstate(invalid="ignore"):
            rises = np.sign(np.diff(function(places)))
        turns = np.flatnonzero(rises[:-1] * rises[1:] < 0)[:MAX_TURNS]
        places = np.union1d(places, np.linspace(places[turns], places[turns + 2], 20))
    return places
