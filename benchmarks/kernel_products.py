"""Blockwise and iterative Nyström, on the problem of `solvers_at_scale`.

Each fit runs in a new process, and its time includes loading numba from a warm cache.
"""

import math
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import solvers
from benchmarks.harness import Row, in_fresh_process, timed
from benchmarks.solvers_at_scale import CORES, KERNEL, LAM, D, data, difference, peer_exact
from solvers.blockwise.factor import LocalFactor
from solvers.blockwise.product import TiledProduct
from solvers.linalg import compiling
from solvers.nystrom import fitting, iterative

ENTRY = 3 * D + 4  # operations for a distance and two products; the exp is counted apart


def counted(stack, owner, name):
    spy = patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))
    return stack.enter_context(spy)


def fit(kernel, n, threads, options, without=None):
    """Seconds, predictions, and the work done. `without` switches one of our shortcuts off."""
    X, y = data(n)
    with ExitStack() as stack, threadpool_limits(threads):
        if without in ("iterating", "whitening"):
            stack.enter_context(patch.object(iterative, "seconds", lambda *_: math.inf))
        if without == "whitening":
            stack.enter_context(patch.object(fitting, "_may_skip_whitening", lambda *_: True))
            options = options | {"tol": 1.0}
        passes, grams = (
            counted(stack, TiledProduct, "__call__"),
            counted(stack, LocalFactor, "gram"),
        )
        products = counted(stack, iterative, "nystrom_product")
        seconds, model = timed(solvers.solve, kernel, X, y, np.log(LAM), **options)
        work = {
            "passes": passes.call_count + products.call_count,
            "rank": grams.call_args.args[0].rank if grams.called else 0,
            "error": model.error,
        }
        return seconds, model.predict(data(2000, 1)[0]), work


def fill_the_cache():
    with patch.object(compiling, "LOAD_SECONDS", 0):
        fit(KERNEL, 2100, 1, {"method": "blockwise"})
        with patch.object(iterative, "seconds", lambda *_: 0):
            fit(KERNEL, 3000, 1, {"rank": 300})


def blockwise_row(name, n, threads, mine, peer_seconds, peer_predictions, peer_name):
    seconds, predictions, work = mine
    entries = work["passes"] * n * n / 2
    flops = ENTRY * n * n + 4 * entries + 2 * n * work["rank"] ** 2  # made once in each precision
    note = f"{work['passes']} passes at rank {work['rank']}; "
    note += difference(predictions, peer_predictions, 2e-6)
    name = f"Blockwise, {name}, n = {n:,}, threads = {threads}"
    return Row(name, seconds, "s", peer_seconds, peer_name, flops, n * n, threads, note)


def gaussian(n):
    for threads in sorted({1, CORES}):
        peer = in_fresh_process(peer_exact, n, threads)
        mine = in_fresh_process(fit, KERNEL, n, threads, {"method": "blockwise"})
        against = peer.seconds, peer.predictions, "scikit-learn KernelRidge"
        yield blockwise_row("Gaussian", n, threads, mine, *against)


def nystrom(n, m):
    options = {"rank": m, "centers": "uniform"}
    seconds, predictions, work = in_fresh_process(fit, KERNEL, n, CORES, options)
    entries = work["passes"] * n * m
    flops = ENTRY * entries + (iterative.SAMPLE + 2 / 3) * m**3
    peers = {"iterating": "the Gram matrix, to tol", "whitening": "the Gram matrix, unwhitened"}
    for without, against in peers.items():
        peer, theirs, their_work = in_fresh_process(fit, KERNEL, n, CORES, options, without)
        note = f"{work['passes']} passes; the peer's error is {their_work['error']:.0e}; "
        note += difference(predictions, theirs, max(2e-6, 3 * their_work["error"]))
        name = f"Nyström, n = {n:,}, m = {m:,}"
        yield Row(name, seconds, "s", peer, against, flops, entries, CORES, note)


def measure(quick):
    in_fresh_process(fill_the_cache)
    yield from gaussian(2500 if quick else 12_000)
    yield from nystrom(*((10_000, 300) if quick else (150_000, 3000)))
