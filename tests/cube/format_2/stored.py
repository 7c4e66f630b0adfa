import os

import xarray as xr


def run(n: int, d: int, nu: float, seed: int, noise: float = 0.25):
    if (n, seed) == (20, 1):
        raise ValueError("unlucky")
    bias = float(os.environ["STORED_SCALE"]) * n + d / nu + seed
    return {"bias": bias, "curve": xr.DataArray([bias, noise], {"t": ["late", "early"]})}
