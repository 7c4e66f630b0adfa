"""A figure's panels, ready to be drawn."""

from dataclasses import dataclass, field

from orchestrator.reporting.figures.curves import Curve, LegendEntry, LineStyle
from orchestrator.spec.plots import Plot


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
