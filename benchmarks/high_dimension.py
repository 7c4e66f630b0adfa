"""Kept tiles at d = 90 to 784, against release 1.0.0; and many targets, against himalaya.

Each fit runs in a new process on one thread, and is timed in CPU seconds, with loading numba from a
warm cache. The release is taken from this repository's history.
"""

import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.harness import Row, in_fresh_process, peak_megabytes, timed

ROOT, RELEASE = Path(__file__).parents[1], "596b8a1"
# The kernel; d; the decay of the columns' variances; and λ at n rows.
PROBLEMS = {
    "Polynomial": (("Polynomial", 5), 500, 0.5, lambda n: 1e-3 / math.sqrt(n)),
    "Gaussian": (("Gaussian", 3), 90, 1, lambda n: 1e-6),
    "Laplace": (("Matern", 0.5, 3), 784, 1, lambda n: 1e-6),
}


def in_cpu_seconds(source, function, *args):
    """With the packages in the folder `source`, which is why this file imports them late."""
    sys.path.insert(0, str(source))
    import solvers

    assert Path(solvers.__file__).is_relative_to(source)
    run = function(*args)
    before = psutil.Process().memory_info().rss / 1e6
    with threadpool_limits(1):
        start = time.process_time()
        result = run()
        seconds, megabytes = time.process_time() - start, peak_megabytes() - before
        return seconds, megabytes, *result()


def solving(name, n, options):
    import solvers

    (kind, *fields), d, decay, lam = PROBLEMS[name]
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n + 500, d))
    X *= np.arange(1, d + 1) ** (-decay / 2)
    y = np.sin(X[:n, 0]) + X[:n, 1] * X[:n, 2] / 2 + 0.3 * rng.standard_normal(n)

    def run():
        fit = solvers.solve(getattr(solvers, kind)(*fields), X[:n], y, math.log(lam(n)), **options)
        return lambda: (fit.predict(X[n:]), fit.method)

    return run


def cell(n):
    from orchestrator.programs.registry import built_in

    experiment = built_in("covariate_shift")

    def run():
        outputs = experiment(n=n, C=np.array([1e-5, 1e-3, 1e-1]), noise_draws=8)
        return lambda: (np.array([outputs["bias2"], outputs["variance"]]), "auto")

    return run


def many_targets(n, peer):
    from himalaya.kernel_ridge import KernelRidgeCV
    from sklearn.model_selection import KFold

    import solvers

    rng, lams = np.random.default_rng(0), np.logspace(-7, 0, 20)
    X = rng.standard_normal((n + 500, 200))
    Y = np.sin(X[:n] @ rng.standard_normal((200, 500)) / 14)
    Y += np.geomspace(0.1, 3, 500) * rng.standard_normal(Y.shape)
    if peer:  # its alpha is nλ for the rows of a fold, and the same in the last fit
        options = {"kernel": "rbf", "kernel_params": {"gamma": 1 / 400}, "cv": KFold(5)}
        model = KernelRidgeCV(0.8 * n * lams, **options)
    else:
        model = solvers.KernelRidgeCV(
            solvers.Gaussian(math.sqrt(200)), lams, cv=KFold(5), lam_per_target=True
        )

    def run():
        model.fit(X[:n], Y)
        return lambda: (-model.cv_scores_ if peer else model.cv_errors_.min(axis=1), "")

    return run


def agreement(found, expected, allowed=3e-6):
    relative = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not relative <= allowed:
        raise AssertionError(f"the answers differ by {relative:.1e}, and {allowed:g} is allowed")
    return f"they agree to {relative:.0e}"


def against_release(name, flops, function, *args):
    """`flops` makes the lower triangle of K once, which no method can avoid."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["git", "-C", ROOT, "archive", RELEASE, "solvers", "orchestrator"]
        archive = subprocess.run(command, check=True, capture_output=True).stdout
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        peer, _, expected, theirs = in_fresh_process(in_cpu_seconds, folder, function, *args)
    seconds, megabytes, found, _ = in_fresh_process(in_cpu_seconds, ROOT, function, *args)
    note = f"{megabytes:,.0f} MB; {agreement(found, expected)}"
    return Row(name, seconds, "s", peer, f"1.0.0 by {theirs}", flops, note=note)


def one_solve(name, n):
    d = PROBLEMS[name][1]
    return against_release(f"{name}, d = {d}, n = {n:,}", n * n * d, solving, name, n, {})


def one_cell(n):
    return against_release(f"covariate_shift, n = {n:,}, 3 C, 8 draws", n * n * 500, cell, n)


def against_himalaya(n):
    (seconds, _, found, _), (peer, _, expected, _) = (
        in_fresh_process(in_cpu_seconds, ROOT, many_targets, n, peer) for peer in (False, True)
    )
    flops = 10 / 3 * n**3 + 20 * (n**3 / 5 + 1000 * n * n) / 2  # single precision counts half
    note = f"least held-out errors: {agreement(found, expected)}"
    return Row(f"500 targets, 20 λ, n = {n:,}", seconds, "s", peer, "himalaya", flops, note=note)


def within_memory(n, memory):
    options = {"method": "blockwise", "memory": memory}
    _, megabytes, *_ = in_fresh_process(in_cpu_seconds, ROOT, solving, "Polynomial", n, options)
    if megabytes > memory / 1e6:
        raise AssertionError(f"it took {megabytes:,.0f} MB of the {memory / 1e6:,.0f} allowed")
    return Row(f"Polynomial, n = {n:,}, peak memory", megabytes, "MB", memory / 1e6, "`memory`")


def one_thread():
    threadpool_limits(1)


def on_workers(n):
    """In wall time. The `memory` of each has room for half the tiles, and little more."""
    from distributed import Client, LocalCluster

    from solvers.blockwise.plan import BlockwisePlan
    from solvers.problem import Problem

    def room(memory):
        X = np.broadcast_to(0.0, (n, 500))
        return BlockwisePlan(
            Problem(None, X, X[:, :1], None, np.zeros(1), memory=memory), [], 2
        ).room(1300)

    memory = next(m for m in range(10**8, 10**11, 10**7) if room(m) > n * (n + 2048))

    def on(workers):
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
        with (
            LocalCluster(n_workers=workers, threads_per_worker=1, **local) as cluster,
            Client(cluster) as client,
        ):
            client.run(one_thread)
            options = {"method": "blockwise", "memory": memory, "client": client}
            seconds, result = timed(solving("Polynomial", n, options))
        return seconds, result()[0]

    (one, expected), (two, found) = on(1), on(2)
    name, note = f"Polynomial, n = {n:,}, two workers", f"memory = {memory:.3g}; "
    note += agreement(found, expected)
    return Row(name, two, "s", one, "one worker", n * n * 500, cores=2, note=note)


def fill_the_cache():
    from solvers import Linear
    from solvers.linalg.kept import store
    from solvers.linalg.products import Symmetric
    from solvers.linalg.routes import Route

    route, X = Route(Linear(), None, False, True), np.ones((1, 1))
    for float32 in (False, True):
        Symmetric(route, X, float32).terms(X, store(None), [0])


def measure(quick):
    in_fresh_process(fill_the_cache)
    shrink = 8 if quick else 1
    yield one_solve("Polynomial", 16_000 // shrink)
    yield one_solve("Polynomial", 32_000 // shrink)
    yield one_solve("Gaussian", 25_000 // shrink)
    yield one_solve("Laplace", 16_000 // shrink)
    yield one_cell(20_000 // shrink)
    yield on_workers(32_000 // shrink)
    yield against_himalaya(3000 // shrink)
    yield within_memory(50_000 // shrink, 6e9 / shrink)
