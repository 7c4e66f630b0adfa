"""The order of the work and the time left, on a simulated clock."""

import heapq
import itertools
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest

from orchestrator.engine.planning.calls import Calls
from orchestrator.engine.scheduling.backlog import Backlog
from orchestrator.engine.scheduling.time_left import TimeLeft, Timing
from orchestrator.spec.grid import Grid

SIZES = np.array(
    [100, 200, 300, 400, 450, 480, 520, 550, 600, 700, 784, 900, 1000, 1200, 1500, 2000]
)
SHIFT = Grid({}, {"n": SIZES, "alpha": np.array([0.5, 1, 1.5]), "seed": np.arange(10)})


@pytest.fixture(autouse=True)
def free_sorting(monkeypatch):
    """The backlog paces itself by its own CPU time, which must not reach the simulated clock."""
    clock = SimpleNamespace(thread_time=lambda: 0.0)
    monkeypatch.setattr("orchestrator.engine.scheduling.backlog.time", clock)


@dataclass
class Run:
    ended: np.ndarray
    tasks: list = field(default_factory=list)
    estimates: list = field(default_factory=list)  # (when, time left)

    def errors(self, start, stop):
        """Estimate over truth, less one, in this part of the run. NaN where there was none."""
        end = self.ended.max()
        within = [(t, left) for t, left in self.estimates if start * end <= t <= stop * end]
        return np.array([np.nan if x is None else x / (end - t) - 1 for t, x in within])


def simulate(grid, seconds, threads=2, usable=None, imports=0.0, overhead=0.005, tick=0.25):
    """Run cells of these `seconds`. Only `usable` threads get work, as when memory is short."""
    seconds = np.broadcast_to(seconds, grid.shape).ravel()
    wanted = np.ones(grid.shape, bool)
    backlog = Backlog(Calls(grid, list(grid.axes), ()), wanted, np.zeros(grid.shape), "seed")
    backlog.threads, time_left = threads, TimeLeft(backlog)
    run, flying, now, numbers = Run(np.zeros(grid.size)), [], 0.0, itertools.count()
    ticks = (tick * count for count in itertools.count())
    ask_at = next(ticks)
    while flying or backlog:
        backlog.refit(now)
        while len(flying) < (usable or threads) and backlog:
            task, number = backlog.take(0.25, np.inf, np.inf, idle=True), next(numbers)
            took = seconds[task.cells].copy()
            took[0] += imports * (number < threads)
            heapq.heappush(flying, (now + took.sum() + overhead, number, now, task, took))
            run.tasks.append(task.cells)
        while ask_at < flying[0][0]:
            predicted = [backlog.model.predict(entry[3].call_ids).sum() for entry in flying]
            sent = [
                Timing(float(total) * backlog.model.drift, ask_at - entry[2])
                for total, entry in zip(predicted, flying, strict=True)
            ]
            run.estimates.append((ask_at, time_left.estimate(ask_at, sent, threads)))
            ask_at = next(ticks)
        now, number, began, task, took = heapq.heappop(flying)
        backlog.observe(task.call_ids, took, cold=number < threads)
        if number >= threads:
            time_left.observe(took.sum(), now - began)
        assert not run.ended[task.cells].any()
        run.ended[task.cells] = now
    assert run.ended.all()
    run.ended = run.ended.reshape(grid.shape)
    return run


def cubic(noise=0.1, seed=0):
    """About the seconds of highdim_shift's calls."""
    typical = 0.02 + 1.2e-4 * SIZES + 2.6e-10 * SIZES**3.0
    return typical[:, None, None] * np.random.default_rng(seed).lognormal(0, noise, SHIFT.shape)


def test_whole_curves_come_early():
    ended = simulate(SHIFT, cubic()).ended
    assert (ended <= ended.max() / 4).sum(axis=-1).min() >= 2


def test_the_first_calls_come_in_rounds_too():
    grid = Grid({}, {"n": np.array([100, 200, 300, 400]), "seed": np.arange(6)})
    ended = simulate(grid, 1.0).ended
    assert (ended <= ended.max() / 2).sum(axis=-1).tolist() == [3, 3, 3, 3]


@pytest.mark.parametrize("threads", [2, 8, 32])
def test_dear_cells_do_not_trail(threads):
    seconds = cubic() * np.where(SIZES == 2000, 3, 1)[:, None, None]
    shortest = max(seconds.sum() / threads, seconds.max())
    run = simulate(SHIFT, seconds, threads, overhead=0, tick=10)
    assert run.ended.max() < 1.06 * shortest


def test_cheap_cells_are_batched_beside_slow_ones():
    grid = Grid({}, {"seed": np.arange(40), "n": np.array([1000, *range(1, 31)])})
    seconds = np.broadcast_to(1e-5 * grid.axes["n"] ** 2.0, grid.shape)
    tasks = [seconds.flat[cells] for cells in simulate(grid, seconds, tick=100).tasks]
    assert all(task.size == 1 for task in tasks if task.max() > 1)
    assert sum(task.max() < 1 for task in tasks) < 120


@pytest.mark.slow
def test_a_million_trivial_cells_make_few_batches_in_stored_order():
    grid = Grid({}, {"a": np.arange(1000), "seed": np.arange(1000)})
    tasks = simulate(grid, 1e-5, tick=100).tasks
    assert len(tasks) < 250
    assert all((np.diff(cells) > 0).all() for cells in tasks[40:])


def test_quick_cells_come_in_a_few_growing_rounds():
    """Each round rewrites the whole cube, which would cost more than the cells of one seed."""
    grid = Grid({}, {"a": np.arange(1000), "seed": np.arange(100)})
    run = simulate(grid, 1e-4, tick=100)
    order = np.concatenate(run.tasks[40:])
    assert 2 <= np.count_nonzero(np.diff(order) < 0) <= 6
    assert (run.ended <= run.ended.max() / 4).sum(axis=-1).min() >= 10


UNFRIENDLY = {
    "plain": (cubic(), {}),
    "noisy": (cubic(noise=0.5), {}),
    "slow imports": (cubic(), {"imports": 5.0}),
    "short of memory": (cubic(), {"threads": 6, "usable": 2}),
    "slow network": (cubic(), {"overhead": 0.3}),
    "one dear corner": (np.where(SHIFT.values["n"] * SHIFT.values["alpha"] > 2900, 9, 0.2), {}),
}


@pytest.mark.parametrize(("seconds", "options"), UNFRIENDLY.values(), ids=UNFRIENDLY)
def test_the_time_left_can_be_believed(seconds, options):
    run = simulate(SHIFT, seconds, tick=1, **options)
    assert np.abs(run.errors(0.25, 0.9)).max() < 0.3


def test_there_is_no_time_left_while_the_run_hangs_on_one_cell():
    seconds = np.full(SHIFT.shape, 0.1)
    seconds[3, 1, 7] = 300
    assert np.isnan(simulate(SHIFT, seconds, tick=1).errors(0.2, 1)).all()


def test_there_is_no_time_left_while_a_label_has_never_finished():
    grid = Grid({}, {"n": np.arange(5)})
    assert np.isnan(simulate(grid, [0.1, 0.1, 0.1, 0.1, 30]).errors(0, 1)).all()
