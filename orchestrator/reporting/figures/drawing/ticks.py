"""Log axes with a few round, readable ticks, however narrow or wide their range."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, Locator, LogLocator, MaxNLocator, NullFormatter

from orchestrator.reporting.labels import number, unmarked, wrapped

MAX_TICKS = 7
LETTERS_ACROSS = 100
MULTIPLES = ([1], [1, 2, 5], [1, 3], [1, 2, 3, 5])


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

    def __call__(self, x: float, pos: Any = None) -> str:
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
