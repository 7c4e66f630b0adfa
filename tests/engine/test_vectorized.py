"""Which cells share a call, and what the call is given."""

import numpy as np
import xarray as xr

SEVERAL = """
import numpy as np, orchestrator

@orchestrator.vectorized("lam", "order", "scale")
def run(n, lam, order, scale):
    assert lam.shape == order.shape == scale.shape == (len(lam),)
    return {"y": n + scale * lam**order, "together": np.full(len(lam), len(lam))}
"""
PARTS = """
from typing import Annotated
import numpy as np, orchestrator
from orchestrator.parts.kernels import KERNELS
from orchestrator.programs.part_registry import Part

@orchestrator.vectorized("lam", "kernel")
def run(lam, kernel: Annotated[Part, KERNELS]):
    assert kernel.dtype == object and kernel.shape == lam.shape
    scale = [part.keywords.get("length_scale", 0) for part in kernel]
    return {"y": lam + scale, "together": np.full(len(lam), len(lam))}
"""


def test_one_call_covers_every_axis_that_moves_only_the_named_parameters(lab):
    lab.write("mine.py", SEVERAL)
    grid = {"beta": [1, 2], "n": [10, 20], "order": [1, 2, 3], "c": [1, 3], "scale": 2}
    lab.study(grid, derive={"lam": "c * n + beta"}, where="c + order < 6")
    ds = lab.submit()
    expected = (ds["n"] + 2 * ds["lam"] ** ds["order"]).where(ds["c"] + ds["order"] < 6)
    xr.testing.assert_equal(ds["y"], expected.transpose(*ds["y"].dims))
    assert ds["together"].min() == ds["together"].max() == 10


def test_parts_arrive_bound_and_no_call_spans_an_axis_that_they_read(lab):
    lab.write("mine.py", PARTS)
    kernels = ["gaussian", "gaussian(length_scale=h)"]
    ds = lab.submit({"kernel": kernels, "h": [10, 20], "lam": [1, 2, 3]})
    np.testing.assert_equal(ds["y"].values, [[[1, 2, 3]] * 2, [[11, 12, 13], [21, 22, 23]]])
    assert (ds["together"] == 6).all()
