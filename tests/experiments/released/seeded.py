"""A stored cube holds this code's digest, so it must not change."""

import numpy as np


def guess(X, y, seed):
    return lambda T: np.full(len(T), np.random.default_rng(seed).choice(y))
