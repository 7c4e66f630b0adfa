"""studies/papers/saturation.yaml with 3 filters and 50 λ, from `orchestrator submit` to a cube.

The peer is the script that one writes first: it decomposes K for each cell. It is timed on a sample
of cells, one thread a core, and scaled up as if it kept every core busy and cost nothing to start.
"""

import tempfile
from pathlib import Path

import numpy as np
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

import orchestrator
from benchmarks.harness import Row, submit_seconds, timed

STUDY = Path(__file__).parents[1] / "studies" / "papers" / "saturation.yaml"
GAINS = {
    "ridge": lambda s, lam: 1 / (s + lam),
    "flow": lambda s, lam: -np.expm1(-s / lam) / s,
    "cutoff": lambda s, lam: (s >= lam) / s,
}


def numpy_script(cell, estimator, lam):
    x, t, n = cell.X[:, 0], cell.X_test[:, 0], len(cell.X)
    s, U = np.linalg.eigh(np.minimum.outer(x, x) / n)
    loads = np.minimum.outer(t, x) @ U * GAINS[estimator](s, lam) / n
    bias = loads @ (U.T @ cell.truth(cell.X)) - cell.truth(cell.X_test)
    return cell.masses @ (bias**2 + cell.noise**2 * (loads**2).sum(axis=1))


def run_peer(n, estimator, lam):
    parts = {"target": "eigen(j == 2)", "kernel": "brownian", "noise": 0.2}
    cell = orchestrator.draw("regression", n=n, **parts)
    with threadpool_limits(1):
        return timed(numpy_script, cell, estimator, lam)


def measure(quick):
    cores = cpu_count()
    options = ["--no-report", "--workers", str(cores), "--set", "s={from: 1, to: 4, num: 50}"]
    if quick:
        options += ["--set", "n=[100,200]", "--set", "seed=[0,1]"]
    with tempfile.TemporaryDirectory() as folder:
        ours = submit_seconds(STUDY, Path(folder) / "cube.zarr", *options)
        cube = orchestrator.open_cube(Path(folder) / "cube.zarr")
    picked = [
        cube.sel(n=n, estimator=estimator, seed=0).isel(s=17 * index)
        for n in cube["n"].values
        for index, estimator in enumerate(GAINS)
    ]
    cells = [[each[name].item() for name in ("n", "estimator", "lam")] for each in picked]
    seconds, risks = np.transpose(Parallel(cores)(delayed(run_peer)(*cell) for cell in cells))
    # The peer keeps to the first nodes, where we refine them to a risk_tol of 0.01.
    np.testing.assert_allclose(risks, [each["risk"] for each in picked], rtol=1e-3)
    yield Row(
        f"saturation, {cube['risk'].size:,} cells",
        ours,
        peer=seconds.mean() * cube["risk"].size / cores,
        peer_name="one eigh a cell",
        cores=cores,
        note=f"peer timed on {len(cells)} cells and scaled up",
    )
    yield from leave_one_out(100 if quick else 400)


def leave_one_out(n):
    from sklearn.model_selection import LeaveOneOut

    from solvers import Gaussian, KernelRidgeCV

    rng = np.random.default_rng(0)
    X = rng.random((n, 5))
    y = np.sin(X.sum(axis=1)) + 0.1 * rng.standard_normal(n)
    (ours, closed), (peer, refitted) = (
        timed(KernelRidgeCV(Gaussian(), cv=cv).fit, X, y)
        for cv in ("loo", list(LeaveOneOut().split(X)))
    )
    np.testing.assert_allclose(closed.cv_errors_, refitted.cv_errors_, rtol=1e-5)
    yield Row(f"Leave-one-out, n = {n}, 28 λ", ours, peer=peer, peer_name="one path a row")
