"""Line styles as matplotlib properties. Curves differ in marker or dash as well as in colour."""

from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes

from orchestrator.reporting.figures.charts import VerticalMark
from orchestrator.reporting.figures.curves import LineStyle
from orchestrator.reporting.labels import wrapped

MARKERS = "os^Dv<>p"
DASHES: list[Any] = ["-", (0, (4, 1.6)), (0, (1, 1.3)), (0, (5, 1.3, 1, 1.3)), (0, (8, 2))]
MARK_LETTERS = 24


def line_properties(style: LineStyle) -> dict[str, Any]:
    size, width = mpl.rcParams["lines.markersize"], mpl.rcParams["lines.linewidth"]
    colour: Any = mpl.rcParams["text.color"]
    if style.kind == "missing":
        hollow = {"marker": "o", "markerfacecolor": "white", "markersize": 1.1 * size}
        return {"color": colour, "linestyle": "none", "zorder": 4} | hollow
    if style.kind == "inaccurate":
        cross = {"marker": "x", "markersize": 1.6 * size}
        return {"color": colour, "linestyle": "none", "zorder": 5} | cross
    if style.ramp is not None:
        colour = style.ramp
    elif style.colour is not None:
        colour = f"C{style.colour}"
    if style.kind == "mark":
        grey = "0.35" if style.colour is None else colour
        return {"color": grey, "linestyle": DASHES[2], "linewidth": 0.7 * width, "zorder": 1.8}
    line = {"color": colour, "linestyle": DASHES[style.dash % len(DASHES)]}
    if style.kind == "theory":  # a solid line runs under its points
        return line | {"linewidth": 0.85 * width, "zorder": 3.5 if style.dash else 1.9}
    if style.thin:
        size, width = 0.7 * size, 0.65 * width
    if style.kind == "data" and style.marker is not None and style.form != "bars":
        line |= {"marker": MARKERS[style.marker % len(MARKERS)], "markersize": size}
    if style.form in ("points", "dots"):
        line["linestyle"] = "none"
    if style.form == "dots":
        line |= {"markersize": 0.85 * size, "markeredgewidth": 0}
    return line | {"linewidth": width * (1.4 if style.bold else 1), "zorder": 2 + style.bold}


def draw_marks(ax: Axes, marks: list[tuple[float, VerticalMark]], on_colour: bool = False) -> None:
    """Draw each mark at its place, if the axis reaches it. A label is written once."""
    (low, high), written = ax.get_xlim(), {""}
    for x, mark in sorted(marks, key=lambda pair: -pair[0]):
        if not low <= x <= high:
            continue
        line = line_properties(mark.style)
        line |= {"color": "white"} if on_colour else {}
        ax.axvline(x, **line)
        if mark.label not in written:
            written.add(mark.label)
            right = (ax.transData - ax.transAxes).transform((x, ax.get_ylim()[1]))[0] < 0.8
            ax.annotate(
                wrapped(mark.label, MARK_LETTERS),
                (x, 1),
                (3 if right else -3, -3 - 11 * (len(written) - 2)),  # each under the last
                xycoords=ax.get_xaxis_transform(),
                textcoords="offset points",
                ha="left" if right else "right",
                va="top",
                color="0.25",
                bbox={"facecolor": "white", "linewidth": 0, "pad": 1} if on_colour else None,
                fontsize=mpl.rcParams["legend.fontsize"],
            ).set_in_layout(False)
