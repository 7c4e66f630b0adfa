"""How often a risk or a prediction is further off than it says. STRESS_SET_UPS sets how many."""

import os

import numpy as np
import pytest

from orchestrator.experiments.regression.regression import Regression
from orchestrator.experiments.regression.theory import theory_for
from tests.simulation import references

pytestmark = pytest.mark.slow

SET_UPS, RISK_TOL = int(os.environ.get("STRESS_SET_UPS", "60")), 0.01


def judge(what, cells, misses, stated):
    misses, stated = np.array(misses), np.array(stated)
    ratios = misses / np.maximum(RISK_TOL, stated)
    within, flagged = np.mean(misses <= RISK_TOL), np.mean(stated > RISK_TOL)
    print(f"{len(cells)} {what}: {within:.1%} within risk_tol, {flagged:.1%} flagged, ", end="")
    print(f"median miss {np.median(misses):.1g}, worst ratio {ratios.max():.2f}")
    assert ratios.max() <= 3, cells[ratios.argmax()]
    assert within >= 0.95


def test_risks():
    cells, misses, stated = [], [], []
    for seed in range(SET_UPS):
        cell, c = references.set_up(np.random.default_rng([1, seed]))
        found = references.regression(**cell)
        cells.append(cell)
        misses.append(abs(found["risk"] / references.risk(cell, c) - 1))
        stated.append(found["numerical_error"])
    judge("risks", cells, misses, stated)


def test_predictions():
    cells, misses, stated = [], [], []
    for seed in range(SET_UPS // 5):
        cell, c = references.predicted_set_up(np.random.default_rng([2, seed]))
        made = Regression(**cell)
        theory = theory_for(made.sample, made.fitter, made.settings(), cell["lam"], RISK_TOL)
        found, true = theory(cell["lam"]), references.prediction(cell, c)
        cells.append(cell)
        misses.append(max(abs(found.risk / true.risk - 1), abs(found.variance / true.variance - 1)))
        stated.append(found.error)
    judge("predictions", cells, misses, stated)
