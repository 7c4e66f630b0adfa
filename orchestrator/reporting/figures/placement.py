"""Which axis of the cube goes where in a figure."""

from collections.abc import Collection
from dataclasses import dataclass

from orchestrator.analysis.axes import is_numeric
from orchestrator.analysis.roles import Roles
from orchestrator.analysis.scope import Scope
from orchestrator.errors import InputError
from orchestrator.formulas import Formula
from orchestrator.spec.plots import PANEL_PER_Y, Plot

NEAR = "cell_near"
Y = "cell_y"
MAX_PANELS = 36
MAX_COLOURS = 200


@dataclass(frozen=True)
class Arrangement:
    """`dims` and `names` give the dimension and the parameter behind hue, row and col.

    Each combination of `pages` gets a figure of its own. A histogram or a scatter plot shows the
    cells along `pooled` together, and has no `x`.
    """

    x: str
    roles: Roles
    dims: dict[str, str]
    names: dict[str, str]
    pages: list[str]
    pooled: list[str]


def place(scope: Scope, plot: Plot, array_dims: Collection[str] = ()) -> Arrangement:
    names = {role: name for role in ("hue", "row", "col") if (name := getattr(plot, role))}
    dims = {role: Y for role, name in names.items() if name == PANEL_PER_Y not in scope.parameters}
    samples = plot.kind in ("histogram", "scatter")
    x = "" if samples else scope.axis(plot.x, (scope.over, plot.best, plot.along, *names.values()))
    if x is None:
        raise InputError(f"{plot.x} is fixed here, so there is no curve to draw against it.")
    roles = scope.roles(plot.best, plot.along, (x, *names.values()))
    taken = [x, roles.over, roles.best, roles.along]
    for role in [role for role in names if role not in dims]:
        if dim := scope.axis(names[role], (*taken, *dims.values())):
            dims[role] = dim
            if x in scope.parameter(names[role]).dims:  # no one value of it names a curve
                names[role] = dim
    if plot.kind == "heatmap" and "hue" not in dims:
        raise InputError(f"{plot.hue} is fixed here, so the heat map would have one row.")
    pooled = []
    if samples:
        read = sorted(Formula(plot.x).names & scope.parameters.keys())
        within = [*array_dims, *(str(dim) for name in read for dim in scope.parameter(name).dims)]
        within = [dim for dim in within if dim not in (roles.best, *dims.values())]
        pooled = list(dict.fromkeys([*filter(None, [roles.over]), *within]))
        if plot.kind == "histogram" and not pooled:
            raise InputError("A histogram needs replicates. Name their axis with `over`.")
        taken += pooled
    if plot.near and roles.best:
        dims["hue"], names["hue"] = NEAR, roles.best

    sizes = {str(dim): size for dim, size in scope.marks.sizes.items()}
    free = [dim for dim in sizes if dim not in (*taken, *dims.values())]
    several = [dim for dim in free if sizes[dim] > 1]
    several.sort(key=lambda dim: (sizes[dim] <= 4, is_numeric(scope.data[dim]), -sizes[dim]))
    one_y = len(plot.y) <= 1 or Y in dims.values()
    for dim in several:
        fits = {"hue": one_y or sizes[dim] > 6, "col": sizes[dim] <= 6, "row": sizes[dim] <= 4}
        if vacant := next((role for role in fits if fits[role] and role not in dims), None):
            dims[vacant] = names[vacant] = dim

    count = {role: sizes.get(dims.get(role, ""), 1) for role in ("hue", "row", "col")}
    if count["row"] * count["col"] > MAX_PANELS or (
        count["hue"] > MAX_COLOURS and plot.kind != "heatmap"
    ):
        raise InputError(
            f"A figure has at most {MAX_PANELS} panels and {MAX_COLOURS} colours. "
            "Keep fewer labels, with `select` or `where`."
        )
    pages = [dim for dim in free if dim not in dims.values()]
    return Arrangement(x, roles, dims, names, pages, pooled)
