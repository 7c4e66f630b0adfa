"""Carrying an estimate of the error from the probes to any other points.

A few functions are drawn as the error itself might have come out, and scaled to its estimate at
the probes. Wherever the error grows, as it does past the data, they grow with it.
"""

import math
from dataclasses import dataclass

import numpy as np

import solvers.linalg.probes as probes
from solvers.arrays import FloatArray
from solvers.method import Predictor


def scaled(draws: FloatArray, K_probes: FloatArray, error: FloatArray) -> FloatArray:
    """Coefficients (m, draws, lams), scaled so that `K_probes` times them has the size `error`."""
    sizes = probes.norms(np.tensordot(K_probes, draws, 1)) / math.sqrt(len(K_probes))
    return np.nan_to_num(draws * (error / sizes), posinf=0, neginf=0)


@dataclass(frozen=True, eq=False)
class Witness:
    """A `Check`."""

    draws: Predictor  # to (t, draws, lams), with coefficients as `scaled` gives them
    scales: FloatArray  # (k,): by which the columns of y were divided
    size: FloatArray  # (lams,): of the predictions at the probes, so divided

    def __call__(self, T: FloatArray, values: FloatArray) -> FloatArray:
        rows, shares = probes.stand_ins(T)
        error = probes.norms(self.draws(T[rows]), np.sqrt(shares))
        return error * dilution(values, self.scales, self.size)


def dilution(values: FloatArray, scales: FloatArray, size: FloatArray) -> FloatArray:
    """From an error relative to `size`, to one relative to these predictions if they are larger."""
    there = probes.norms(values / scales[:, None]) / math.sqrt(len(values))
    return np.asarray(size / np.maximum(there, size))
