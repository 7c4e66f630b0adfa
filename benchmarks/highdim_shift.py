"""studies/highdim_shift.yaml on two cores, from process start to report, against plain NumPy.

The script gets two single-threaded processes, which suits it better than two BLAS threads. It is
timed on the first seed alone, without starting up or drawing figures, and scaled to all ten. It
makes the same draws as the study, so each of its numbers is checked against the cube.
"""

import itertools
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import orchestrator
from benchmarks.harness import Row, submit_seconds, timed
from orchestrator.streams import stream

STUDY = Path(__file__).parents[1] / "studies" / "highdim_shift.yaml"
CORES = 2
D, DEGREE, N_TEST, CLIP = 500, 5, 2500, 10


def measure(quick):
    smaller = ["--set", "n=[100,200]", "--set", "seed=[0,1]"] if quick else []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cube.zarr"
        ours = submit_seconds(STUDY, path, "--workers", str(CORES), *smaller)
        cube = orchestrator.open_cube(path).load()

    sizes, Cs = cube["n"].values.tolist(), cube["C"].values.tolist()
    samples = list(itertools.product(sizes[::-1], cube["alpha"].values.tolist()))
    peers = {
        "NumPy, cell by cell": [(n, alpha, [C]) for n, alpha in samples for C in Cs],
        "NumPy, one draw and kernel for all C": [(n, alpha, Cs) for n, alpha in samples],
    }
    flops = sum(_flops(n, len(Cs)) for n, _ in samples) * cube.sizes["seed"]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(CORES, context, initializer=_one_thread) as pool:
        list(pool.map(plain_script, [(20, 1.0, [1.0])] * 2 * CORES))
        for name, jobs in peers.items():
            seconds, results = timed(lambda jobs=jobs: list(pool.map(plain_script, jobs)))
            _check(cube.sel(seed=0), jobs, results)
            yield Row(
                f"highdim_shift, {cube['status'].size:,} cells",
                ours,
                peer=seconds * cube.sizes["seed"],
                peer_name=name,
                flops=flops,
                cores=CORES,
                note="peer timed on one seed and scaled; outputs agree to 1e-6",
            )


def plain_script(job):
    n, alpha, Cs = job
    seed = 0

    def orthogonal(rows, purpose):
        Z = stream(seed, "shift", purpose, rows, D).standard_normal((rows, D))
        Q, R = np.linalg.qr(Z if rows >= D else Z.T)
        Q *= np.sign(np.diag(R)) * np.sqrt(max(rows, D))
        return Q if rows >= D else Q.T

    epsilon = stream(seed, "shift", "epsilon").random(D)
    sigma_p = np.arange(1.0, D + 1) ** -alpha
    sigma_q = 1 / (1 / sigma_p + epsilon)
    X = orthogonal(n, "training") * np.sqrt(sigma_p)
    T = orthogonal(N_TEST, "test") * np.sqrt(sigma_q)
    f, f_test = np.sin((X**2).sum(axis=1)), np.sin((T**2).sum(axis=1))
    y = f + stream(seed, "shift", "noise", n).standard_normal(n)
    w = np.exp(np.log(sigma_p / sigma_q).sum() / 2 - X**2 @ epsilon / 2)
    clipped = np.minimum(w, CLIP)

    gram, eye = X @ X.T / D, np.eye(n)
    K, K_test = (1 + gram) ** DEGREE, (1 + T @ X.T / D) ** DEGREE
    tau, beta = sigma_p.mean(), DEGREE
    gamma = (1 + tau) ** DEGREE - 1 - tau * beta
    K_lin = 1 + DEGREE * (DEGREE - 1) * (sigma_p**2).sum() / (2 * D**2) + beta * gram + gamma * eye

    def solve(lam):
        penalty = np.diag(n * lam / clipped)
        S = np.linalg.solve(K + penalty, K_test.T).T
        M = gram + penalty / beta
        P = np.linalg.inv(M + gamma / beta * eye)
        B = np.linalg.inv(n * lam * eye + K_lin * clipped)
        constant = np.linalg.solve(K_lin + penalty, np.ones(n))
        scale = 8 * sigma_q.max() / D
        return {
            "bias2": np.mean((S @ f - f_test) ** 2),
            "variance": np.sum(S**2) / N_TEST,
            "empirical_risk": np.mean((S @ y - f_test) ** 2),
            "variance_bound": scale * np.sum(P * (P @ M)),
            "variance_bound_sharp": scale * np.sum((P @ X) ** 2) / D + 8 * constant @ constant,
            "bias_intrinsic": np.diag(K_lin) @ w / n,
            "bias_reweighting": 4 * lam**2 * n * np.sum(B.T * (B @ (K_lin * w))),
        }

    return [solve(C / np.sqrt(n)) for C in Cs]


def _check(cube, jobs, results):
    for (n, alpha, Cs), cells in zip(jobs, results, strict=True):
        for C, outputs in zip(Cs, cells, strict=True):
            stored = cube.sel(n=n, alpha=alpha, C=C)
            for name, value in outputs.items():
                np.testing.assert_allclose(stored[name], value, rtol=1e-6, err_msg=name)


def _flops(n, count):
    """The two kernels and the test kernel's Gram matrix; then the variance and bounds at each C."""
    shared = n * n * D + 2 * n * N_TEST * D + n * n * N_TEST
    return shared + count * (2 * n**3 + min(n**3, 4 * n * D * D))


def _one_thread():
    threadpool_limits(1)
