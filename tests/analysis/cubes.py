"""Cubes with known answers, shaped as `open_cube` gives them."""

import numpy as np
import xarray as xr

SIZES = [100, 200, 400, 800, 1600, 3200]


def make_cube(grid, outputs, **spec):
    """`outputs` is given each parameter, and `noise(sigma)`: lognormal, of mean 1, in each cell."""
    axes = {name: sorted(labels) for name, labels in grid.items() if isinstance(labels, list)}
    ds = xr.Dataset(coords=grid | axes)
    cells = xr.DataArray(np.ones([len(labels) for labels in axes.values()]), ds.coords, list(axes))
    rng = np.random.default_rng(0)

    def noise(sigma):
        return cells * rng.lognormal(-(sigma**2) / 2, sigma, cells.shape)

    for name, values in outputs(noise=noise, **{name: ds[name] for name in grid}).items():
        ds[name] = cells * values
    ds["status"], ds["cell_run"] = cells.astype(np.int8), cells.astype(np.int32)
    ds["cell_seconds"], ds["cell_error"] = cells / 100, xr.full_like(cells, "", dtype=object)
    run = {"id": 1, "started": "2026-01-01T00:00:00", "host": "here", "code": {"experiment": "a1"}}
    spec = {"name": "study", "experiment": "mine.py:run", "grid": grid, **spec}
    return ds.assign_attrs(name=spec["name"], spec=spec, runs=[run])


def power_law(seeds=30, sigma=0.2, **spec):
    """risk falls as n^(-2α/(2α+1)), and is lowest at C = 2."""
    grid = {"n": SIZES, "alpha": [2, 3], "C": [1, 2, 3, 4], "d": 1, "seed": list(range(seeds))}

    def outputs(n, alpha, C, noise, **_):
        risk = n ** (-2 * alpha / (2 * alpha + 1)) * (1 + (C - 2) ** 2)
        return {"risk": risk * noise(sigma), "limit": 10 * risk}

    return make_cube(grid, outputs, **spec)


def spoil(ds, status, error="", **cell):
    """Make cells pending (0) or failed (2)."""
    for name in ds.data_vars:
        if ds[name].dtype == float:
            ds[name].loc[cell] = np.nan
    ds["status"].loc[cell], ds["cell_error"].loc[cell] = status, error
    return ds


RATE = {"rate": "risk", "along": "n", "exponent": "-2 * alpha / (2 * alpha + d)", "best": "C"}
