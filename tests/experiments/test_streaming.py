"""A spread cell of `regression` makes its rows on the workers."""

import numpy as np
import pytest
from distributed import Client

from orchestrator.experiments.regression.regression import regression
from orchestrator.simulation.sample import BLOCK, Sample

CELL = {
    "n": 2 * BLOCK + 100,
    "kernel": "gaussian(length_scale=0.2)",
    "lam": np.array([1e-6, 1e-3]),
    "test_inputs": "density(1 + x)",
    "weights": "ratio",
    "noise_draws": 2,
    "record": ["theory"],
}


@pytest.mark.filterwarnings("default")
@pytest.mark.slow
def test_it_equals_a_local_cell_and_the_driver_draws_no_rows(monkeypatch):
    local, measured = regression(**CELL), CELL | {"record": ["training_error"]}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, threads_per_worker=1, **loopback) as dask:
        assert regression(**measured, client=dask)["training_error"] == pytest.approx(0.25, 0.05)
        monkeypatch.delattr(Sample, "inputs_at")
        spread = regression(**CELL, client=dask)
    assert spread.keys() == local.keys()
    assert (spread.pop("solver_error") <= 1e-6).all()
    assert (spread.pop("numerical_error") <= 0.01).all()
    for name, values in spread.items():
        np.testing.assert_allclose(values, local[name], rtol=1e-3, err_msg=name)
