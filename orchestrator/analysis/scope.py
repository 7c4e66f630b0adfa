"""The cells that a report covers: those of the latest spec, narrowed by an entry's own choices."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr

from orchestrator.analysis.axes import (
    JOINED_AXES,
    broadcast,
    free_axis,
    is_numeric,
    joined,
    single_axis,
)
from orchestrator.analysis.origins import (
    cube_of,
    derive_of,
    is_joined,
    latest_grid,
    on_labels,
    rounds_of,
)
from orchestrator.analysis.resampling import Array
from orchestrator.analysis.roles import Roles, candidate_grid
from orchestrator.errors import InputError, suggest
from orchestrator.formulas import CONSTANTS, Formula
from orchestrator.programs.interface import TOL
from orchestrator.spec.coding import operands
from orchestrator.spec.entries import Entry
from orchestrator.spec.grid import Mask
from orchestrator.spec.reports import SECONDS
from orchestrator.spec.rounds import SETTLE, Rounds

DONE, FAILED, SKIPPED, OUTDATED = 1, 2, 3, 4
INACCURACY = 100
"""A cell is inaccurate when its solver_error is more than this many times its tol.

A solve that breaks down has an infinite error. NaN means that no solver ran, as with a plug-in.
"""
INACCURATE = f"the solver's error is over {INACCURACY} times tol, or the risk's over risk_tol"
RISK_TOL = 0.01
SPARSE_SHARE = 0.125
REDO_HINT = (
    "Cells of older code were kept with --accept-code-change. If the output is newer than they "
    "are, `--redo true` computes it."
)


class Mark(IntEnum):
    """A cell's state, as a report sees it. From GOOD upwards, the cell is done."""

    NOT_REQUESTED = 0
    PENDING = 1
    FAILED = 2
    GOOD = 3
    INACCURATE = 4
    NO_VALUE = 5  # done, but NaN in the output in question


class NothingDone(InputError):
    """No cell that an entry needs is done, so there may be an answer later."""


@dataclass(frozen=True)
class Scope:
    """A cube's variables on the labels in question, and each cell's `Mark`.

    Fixed parameters are kept apart, since each coordinate slows every xarray operation.
    So are array outputs, until `narrow` finds that an entry uses one.
    """

    data: xr.Dataset
    marks: xr.DataArray
    fixed: dict[str, Any]
    over: str | None
    arrays: xr.Dataset = field(default_factory=xr.Dataset)
    rounds: Rounds | None = None
    cube: str | None = None
    derive: Mapping[str, Formula] = field(default_factory=dict)

    @classmethod
    def of(cls, ds: xr.Dataset, over: str | None) -> "Scope":
        """Of joined cubes it has every cell that is not skipped, since the spec is only one's."""
        grid, is_one, cube = latest_grid(ds), not is_joined(ds), cube_of(ds)
        rounds, derive = rounds_of(ds), derive_of(ds)
        fixed = {key: value for key, value in grid.items() if isinstance(value, str | int | float)}
        scalars = {str(key): c.values.tolist() for key, c in ds.coords.items() if not c.ndim}
        ds = ds.drop_vars(list(scalars))
        ds = ds.assign_coords({dim: ds[dim].values for dim in ds.dims if dim not in ds.coords})
        ds = on_labels(ds, grid if is_one else {})
        own = [dim for dim in ds.dims if "status" in ds and dim not in ds["status"].dims]
        arrays = ds[[name for name, values in ds.items() if {*own} & {*values.dims}]]
        data = ds.drop_dims(own)
        data = data if _is_sparse(data) else data.compute()
        scope = cls(data, xr.DataArray(), fixed | scalars, over, arrays, rounds, cube, derive)
        return replace(scope, marks=scope._marks(ds.attrs.get("spec", {}).get("where"), is_one))

    @cached_property
    def outputs(self) -> list[str]:
        return [
            name
            for name, values in self.data.data_vars.items()
            if isinstance(name, str) and name != "status" and not name.startswith("cell_")
            if values.dtype.kind in "fiub"
        ]

    @cached_property
    def parameters(self) -> dict[str, Any]:
        coords = self.data.coords.variables
        known = self.fixed | {
            str(name): xr.Variable(c.dims, operands(c.values))
            if "coded" in c.attrs
            else c.to_base_variable()
            for name, c in coords.items()
        }
        for name, formula in self.derive.items():  # one that was named after the run is not stored
            if name not in known and formula.names <= {*known, *CONSTANTS}:
                value = xr.DataArray(formula.evaluate(known)).variable
                known[name] = value if value.ndim else value.values.item()
        return known

    @cached_property
    def replicates(self) -> str | None:
        """The axis of replicates, if there is one."""
        if self.over is None or self.over not in self.parameters:
            return None
        return single_axis(self.parameter(self.over), self.over)

    @property
    def replicates_if_clear(self) -> str | None:
        """For what a report adds unasked, which must not stop it."""
        try:
            return self.replicates
        except InputError:
            return None

    @property
    def asked(self) -> xr.DataArray:
        return self.marks != Mark.NOT_REQUESTED.value

    @property
    def done(self) -> xr.DataArray:
        return self.marks >= Mark.GOOD.value

    @property
    def looks(self) -> int:
        return self.rounds.looks if self.rounds else 1

    @property
    def most(self) -> int:
        """The limit that `settle` had, or else its default."""
        return (self.rounds and self.rounds.most) or SETTLE

    @property
    def _is_added(self) -> Any:
        """Which replicates rounds have added, at some points."""
        rounds = self.rounds
        return rounds is not None and self.parameters[rounds.over] > rounds.after

    def selected(self, entry: Entry) -> xr.DataArray:
        """Where an entry's `select` and `where` hold, on the axes that they mention."""
        keep = xr.DataArray(entry.where is None or Formula(entry.where).holds(self.parameters))
        return keep & self.labelled(entry.select)

    def labelled(self, chosen: Mapping[str, tuple[Any, ...]]) -> xr.DataArray:
        keep = xr.DataArray(True)
        for name, labels in chosen.items():
            keep = keep & self.parameter(name).isin(np.array(labels, dtype=object))
        return keep

    def narrow(self, entry: Entry) -> "Scope":
        """Only the entry's cells, on axes without the labels that have none of them."""
        if names := sorted(entry.names_measured & {*self.arrays}):
            return self._with_arrays(names).narrow(entry)
        keep = self.asked.variable & self.selected(entry).variable
        # Candidates compete on the same draws, or the luckier would beat the better.
        keep = self.shared(keep, {d for name in entry.tuned for d in self.parameter(name).dims})
        if not keep.any():
            raise InputError(f"The study has no cell where {entry.conditions or 'it can run'}.")
        positions: dict[Any, Any] = {}
        for dim in keep.dims:
            used = np.flatnonzero(keep.any([other for other in keep.dims if other != dim]))
            if dim in entry.select and not is_numeric(self.data[dim]):
                ranks = [*map(entry.select[str(dim)].index, self.data[dim].values[used].tolist())]
                positions[dim] = used[np.argsort(ranks)]
            elif len(used) < keep.sizes[dim]:
                positions[dim] = used
        marks = (self.marks * keep).isel(positions)
        scope = replace(self, data=self.data.isel(positions), marks=marks)
        return scope._joined(str(entry.best), entry.tuned) if len(entry.tuned) > 1 else scope

    def shared(self, cells: xr.Variable, along: Collection[Hashable]) -> Any:
        """The cells, less any added replicates that not every label of these axes has."""
        if self.rounds is None or not (dims := {*along} - {self.rounds.over}):
            return cells
        common = (cells | ~cells.any(self.parameter(self.rounds.over).dims)).all(list(dims))
        return cells & (common | np.logical_not(self._is_added))

    def _with_arrays(self, names: list[str]) -> "Scope":
        """The scope with these outputs, whose dimensions become axes. Padding is not requested."""
        # By position, since `sel` would read the labels true and false as a mask.
        labels = self.arrays.indexes
        kept = {dim: labels[dim].get_indexer(self.data.indexes[dim]) for dim in self.marks.dims}
        arrays = self.arrays[names].isel(kept).compute()
        own = [dim for dim in arrays.dims if dim not in self.marks.dims]
        filled = arrays.notnull().to_dataarray("cell_output").any("cell_output")
        wanted = filled.any([self.replicates] if self.replicates else []) | ~filled.any(own)
        marks = (self.marks * wanted).transpose(*self.marks.dims, *own)
        return replace(self, data=self.data.assign(arrays), marks=marks, arrays=xr.Dataset())

    def _joined(self, name: str, tuned: tuple[str, ...]) -> "Scope":
        parameters = [self.parameter(text) for text in tuned]
        for text, values in zip(tuned, parameters, strict=True):
            single_axis(values, text, [self.replicates])
        records = ["status", "cell_error", "cell_warning", "cell_run"]
        outputs = self.data.drop_vars(records, errors="ignore")
        data, marks = joined(outputs, name, parameters), joined(self.marks, name, parameters)
        return replace(self, data=data, marks=marks)

    def parameter(self, text: str) -> xr.DataArray:
        """A parameter or a formula of parameters, on the axes along which it varies."""
        if text in self.data.coords:
            return self.marks[text]
        return xr.DataArray(Formula(text).evaluate(self.parameters))

    def values(self, text: str, scaled: Mapping[str, Any] = {}) -> xr.DataArray:
        """A formula of outputs and parameters at every cell; NaN unless the cell is done.

        `scaled` has factors for some outputs, at the cells that are done.
        """
        if not self.done.any():
            raise NothingDone("None of its cells is done.")
        formula = Formula(text)
        readable = {*self.outputs, *{SECONDS} & {*self.data}}
        for name in sorted(formula.names - {*readable, *self.parameters, *CONSTANTS}):
            hint = suggest(name, [*self.outputs, *map(str, self.arrays)])
            hint += f" {REDO_HINT}" if self.accepted_older_code else ""
            raise InputError(f"No cell has the output {name}. {hint}")
        outputs = {name: self.data.variables[name] for name in formula.names & readable}
        for name, variable in outputs.items():
            if self.replicates not in (None, *variable.dims):
                raise InputError(
                    f"{name} has no axis {self.replicates}, so its noise is unknown. "
                    "Report on the values before they are averaged."
                )
        done, known = self.done.values, self.parameters | outputs
        given = {
            name: self.at(value, done) if isinstance(value, xr.Variable) else value
            for name, value in known.items()
            if name in formula.names
        }
        given |= {name: given[name] * factor for name, factor in scaled.items()}
        result = np.asarray(formula.evaluate(given))
        if result.dtype.kind not in "fiub":
            raise InputError(f"{text} is text, so it has no mean.")
        for name in outputs:  # a comparison would turn NaN into false
            result = np.where(np.isnan(given[name]), np.nan, result)
        values = np.full(done.shape, np.nan)
        values[done] = result
        return self.marks.copy(data=values)

    @property
    def accepted_older_code(self) -> bool:
        return any(run.get("accepted") for run in self.data.attrs.get("runs", []))

    def roles(
        self, best: str | None, along: str | None, taken: tuple[str | None, ...] = ()
    ) -> Roles:
        """The roles' axes. A role that names a fixed parameter has none."""
        over = self.replicates
        tuned = best and single_axis(self.parameter(best), best, (over, *taken))
        points = self.axis(along, (over, tuned, *taken))
        grid = candidate_grid(self.marks, tuned)
        return Roles(over, tuned, points, self.over is None, grid, self.looks)

    def axis(self, text: str | None, taken: tuple[str | None, ...] = ()) -> str | None:
        return None if text is None else free_axis(self.parameter(text), text, taken)

    def marks_for(self, *values: xr.DataArray) -> xr.DataArray:
        """The marks, with NO_VALUE where a done cell has NaN in any of these."""
        lacking = np.any([np.isnan(array.values) for array in values], axis=0) & self.done.values
        return self.marks.copy(data=np.where(lacking, np.int8(Mark.NO_VALUE), self.marks.values))

    def on_grid(self, values: Any) -> Array:
        """The values as a plain array, broadcast to one for each cell."""
        return broadcast(values, self.marks.sizes)

    def at(self, values: Any, among: Mask) -> Array:
        """The values at some cells, in order. Of a sparse cube only those are read."""
        variable, dims = xr.as_variable(values), self.marks.dims
        if variable.dims == dims and np.count_nonzero(among) < SPARSE_SHARE * among.size > 1:
            positions = (xr.Variable("cell", each) for each in np.nonzero(among))
            return variable.isel(dict(zip(dims, positions, strict=True))).values
        return self.on_grid(variable)[among]

    def read(self, name: str, default: object = np.nan, among: Mask | None = None) -> Array:
        """A variable that the cube may lack, `among` some cells: by default the done ones."""
        among = self.done.values if among is None else among
        return self.at(self.data.variables.get(name, default), among)

    def labels(self, cell: int) -> dict[str, Any]:
        """Those of the cell at a flat position, with the axes that are tuned together apart."""
        marks, labels = self.marks, {}
        for dim, at in zip(marks.dims, np.unravel_index(cell, marks.shape), strict=True):
            for name in marks[dim].attrs.get(JOINED_AXES, [dim]):
                labels[str(name)] = marks[name].values[[at]].tolist()[0]
        return labels

    def _marks(self, where: str | None, is_one_cube: bool) -> xr.DataArray:
        ds = self.data
        on_grid = partial(broadcast, sizes=ds.sizes)
        if "status" in ds:
            status = on_grid(ds["status"].variable)
        else:
            status = on_grid(ds[self.outputs].notnull().to_dataarray().any("variable"))
        asked = ~np.isnan(status)
        if is_one_cube and where and Formula(where).names <= {*self.parameters, *CONSTANTS}:
            asked = asked & on_grid(Formula(where).holds(self.parameters))
        elif where or not is_one_cube:
            asked = asked & (status != SKIPPED)
        asked = asked & ~(on_grid(self._is_added) & (status == SKIPPED))
        accurate: Any = np.True_
        for name, key, default, times in (
            ("solver_error", "tol", TOL, INACCURACY),
            ("numerical_error", "risk_tol", RISK_TOL, 1),
        ):
            if name in ds:
                tol: Any = self.parameters.get(key)
                limit = times * (tol if is_numeric(np.asarray(tol)) else default)
                accurate = accurate & ~on_grid(ds[name].variable > limit)
        failed = status == FAILED
        if "cell_error" in ds and (outdated := status == OUTDATED).any():
            failed |= outdated & on_grid(ds["cell_error"].variable != "")  # in its replacement
        cases: Mapping[Mark, Any] = {
            Mark.NOT_REQUESTED: ~asked,
            Mark.FAILED: failed,
            Mark.PENDING: status != DONE,
            Mark.INACCURATE: ~accurate,
        }
        marks = np.select(list(cases.values()), list(map(np.int8, cases)), np.int8(Mark.GOOD))
        return xr.DataArray(marks, ds.coords, list(ds.sizes))


def _is_sparse(ds: xr.Dataset) -> bool:
    """Whether the cube is large and mostly skipped, so that it must not be loaded whole."""
    status = ds["status"].values if "status" in ds else np.zeros(0)
    return ds.nbytes > 1e8 and int(np.count_nonzero(status != SKIPPED)) < SPARSE_SHARE * status.size
