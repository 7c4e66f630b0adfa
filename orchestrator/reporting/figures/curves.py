"""One line of a figure."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from orchestrator.analysis.caveats import Position, pick
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.roles import Fields
from orchestrator.reporting.labels import signed
from orchestrator.spec.plots import Plot

PALETTE_SIZE = 8
Form = Literal["line", "points", "dots", "bars"]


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
    half = pick(fields["slope_high"], at) - slope
    places = 3 if 1e-9 < half < 0.01 else 2
    margin = f" ± {max(half, 0.001):.{places}f}" if 1e-9 < half < np.inf else ""
    return signed(f"{slope:.{places}f}{margin}")
