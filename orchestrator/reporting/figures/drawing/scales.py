"""The ranges of a panel's axes, and a few round, readable ticks however wide those are."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, Locator, LogLocator, MaxNLocator, NullFormatter

from orchestrator.analysis.resampling import Array
from orchestrator.reporting.figures.charts import Curve
from orchestrator.reporting.labels import number, unmarked, wrapped
from orchestrator.spec.plots import Plot

Limits = tuple[float, float]

MARGIN = 0.05
BAND_REACH = 0.6
ZERO_GAP = 0.22
MAX_TICKS = 7
LETTERS_ACROSS = 100
MULTIPLES = ([1], [1, 2, 5], [1, 3], [1, 2, 3, 5])


def x_limits(curves: Sequence[Curve], log: bool, zero: float | None) -> Limits:
    ends = [c.numbers[end] for c in curves if c.style.form == "bars" for end in ("from", "to")]
    xs = [curve.x for curve in curves if curve.style.kind != "theory"]
    return _padded(_scaled([*xs, *ends, np.array([zero or np.nan])], log), log)


def zero_place(curves: Sequence[Curve]) -> float | None:
    """Where zero stands on a log axis, if a curve has it: a little left of the other values."""
    if not any((curve.x == 0).any() for curve in curves):
        return None
    logs = _scaled([curve.x for curve in curves], log=True)
    return float(10 ** (logs.min() - (ZERO_GAP * np.ptp(logs) or 1))) if logs.size else 1.0


def y_limits(curves: Sequence[Curve], plot: Plot) -> Limits:
    """A range that holds all the curves, and their bands unless those would flatten the curves."""
    if plot.ylim:
        return plot.ylim
    log = "y" in plot.log
    low, high = plot.xlim or (-np.inf, np.inf)
    if plot.kind == "scatter":
        curves = [curve for curve in curves if curve.style.kind == "data"]
    seen = [(curve, (low <= curve.x) & (curve.x <= high)) for curve in curves]
    values = _scaled([curve.y[inside] for curve, inside in seen], log)
    if plot.kind == "histogram":
        tallest = values.max(initial=0 if log else 1)
        return (0.5, 1.5 * 10**tallest) if log else (0, 1.08 * tallest)
    bands = _scaled([end[inside] for c, inside in seen for end in (c.low, c.high)], log)
    if values.size and bands.size and np.ptp(values) and plot.band != "quantiles":
        typical = np.subtract(*np.quantile(bands, [0.75, 0.25]))
        reach = max(BAND_REACH * np.ptp(values), min(typical, 3 * np.ptp(values)))
        bands = bands.clip(values.min() - reach, values.max() + reach)
    return _padded(np.concatenate([values, bands]), log)


def shared(limits: Sequence[Limits], plot: Plot) -> Limits | None:
    """One range for a row of panels: if asked for, or if each would still fill half of it."""
    union = min(low for low, _ in limits), max(high for _, high in limits)
    spans = np.diff(np.log([*limits, union]) if "y" in plot.log else [*limits, union])
    share = plot.sharey if plot.sharey is not None else spans.min() >= spans[-1] / 2
    return union if share else None


def _scaled(arrays: Sequence[Array], log: bool) -> Array:
    values: Array = np.concatenate([[], *arrays])
    values = values[np.isfinite(values)]
    return np.log10(values[values > 0]) if log else values


def _padded(values: Array, log: bool) -> Limits:
    low, high = (values.min(), values.max()) if values.size else (0.0, 1.0)
    margin = MARGIN * (high - low)
    if high - low <= 1e-9 * max(abs(low), abs(high), log):
        margin = 0.1 if log else 0.1 * abs(high) or 1
    ends = np.array([low - margin, high + margin])
    low, high = 10 ** ends.clip(-307, 307) if log else ends
    return float(low), float(high)


class RoundLocator(Locator):
    def __init__(self, most: int = MAX_TICKS):
        self.most = most

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        return self.tick_values(*sorted(self.axis.get_view_interval()))

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        """The roundest choice that gives at least three ticks."""
        low, high = math.floor(math.log10(vmin)), math.ceil(math.log10(vmax))
        decades = 10.0 ** np.arange(low, min(high, 307) + 1)
        options: list[Any] = [np.outer(decades, subs).ravel() for subs in MULTIPLES]
        options += [MaxNLocator(n, steps=[1, 2, 5, 10]).tick_values(vmin, vmax) for n in (5, 7, 9)]
        inside = [[float(tick) for tick in ticks if vmin <= tick <= vmax] for ticks in options]
        if vmax / 4 < vmin:
            inside = inside[len(MULTIPLES) :]
        enough = [ticks for ticks in inside if len(ticks) >= 3] or inside[-1:]
        # Thinned, only even steps stay even: 1, 2, 5 gives way to 1, 3 instead.
        fitting = (t for t in enough[:2] if len(t) <= self.most or t is inside[0])
        ticks = next(fitting, enough[0])
        return ticks[:: max(1, math.ceil(len(ticks) / self.most))]

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return (v0, v1) if 0 < v0 < v1 else (v1 / 2, v1 * 2) if v1 > 0 else (1, 10)


class RoundFormatter(Formatter):
    """Decimals while they are short, and powers of ten for the whole axis otherwise."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return number(x)

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        positive = [value for value in values if value]
        decades = all(math.isclose(math.log10(v), round(math.log10(v))) for v in positive)
        least, most = (1e-2, 1e4) if decades else (1e-4, 1e5)
        scientific = not all(0.999 * least <= value < most for value in positive)
        return [number(value, scientific) for value in values]


def use_log_ticks(
    axis: Axis, sizes: Sequence[float], zero: float | None = None, most: int = MAX_TICKS
) -> None:
    """Put the ticks at `sizes` if those are few, round and well spaced, or else at round values.

    `zero` is where 0 stands, left of a break in the axis.
    """
    low, high = axis.get_view_interval()
    axis.set_major_formatter(RoundFormatter())
    axis.set_minor_formatter(NullFormatter())
    room = math.log(high / low) / (most - 0.5)
    if zero:
        low = math.sqrt(zero * sizes[0]) if sizes else high
    are_round = len(sizes) > 2 and all(0 < s < 1e4 and float(f"{s:.3g}") == s for s in sizes)
    if (are_round and np.diff(np.log(sizes)).min() > room) or (zero and len(sizes) < 2):
        axis.set_ticks(sizes)
        axis.set_ticks([], minor=True)
    else:
        axis.set_major_locator(RoundLocator(most))
        minor = np.array(LogLocator(subs=range(1, 10), numticks=99).tick_values(low, high))
        axis.set_ticks(minor[(low < minor) & (minor <= high) & (high / 1e5 < low)], minor=True)
    if zero:
        fixed = not isinstance(axis.get_major_locator(), RoundLocator)
        ticks = sizes if fixed else RoundLocator(most).tick_values(0.999 * sizes[0], high)
        axis.set_ticks([zero, *ticks], ["0", *RoundFormatter().format_ticks(ticks)])
        where = axis.axes.get_xaxis_transform()
        axis.axes.text(low, 0, "//", ha="center", va="center", transform=where, in_layout=False)


def name_ticks(ax: Axes, names: Sequence[str], columns: int) -> None:
    """Text labels along x: in several lines if they would touch, or failing that slanted."""
    room = LETTERS_ACROSS // (len(names) * max(columns, 2))
    if max(len(unmarked(name)) for name in names) > room:
        broken = [wrapped(name if "$" in name else name.replace("(", " ("), room) for name in names]
        if max(len(unmarked(line)) for name in broken for line in name.split("\n")) > 1.2 * room:
            ax.set_xticks(range(len(names)), names, rotation=30, ha="right", rotation_mode="anchor")
            return
        names = [name.replace(" (", "(") for name in broken]
    ax.set_xticks(range(len(names)), names)
