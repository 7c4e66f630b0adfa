"""Compiled loops that make each entry of a Gaussian or Matérn matrix and use it at once.

The rows' points are a flat array, D numbers each. The columns' points come in `tiles`, each a flat
(D, WIDTH) array that stays in the first-level cache. With s = Σ gainⱼ(aⱼ − bⱼ)², an entry is
2^(−s) for the Gaussian, and p(√s)·2^(−√s) for a Matérn. Nothing cancels, wherever the data lies.
`gain` has one number for all columns, or one for each. Vectors have a row for each tile.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from solvers.arrays import RealArray as Array
from solvers.linalg.compiling import vectorised

Gain = tuple[float, ...]

ROWS = 4  # that are worked on together; callers pad to a multiple of this

# Each variant of a loop is compiled with its own values for these; see `constants`.
REAL: Any = np.float64
BITS: Any = np.int64
D = WIDTH = MANTISSA = BIAS = FLOOR = 0
POWER: tuple[float, ...] = ()  # 2^(−f) for |f| ≤ 1/2, highest coefficient first
FACTOR: tuple[float, ...] = ()  # the Matérn's p
ROOT = MIRROR = False


@cache
def constants(d: int, factor: tuple[float, ...], float32: bool) -> dict[str, Any]:
    """For d columns and k = factor(z)·exp(−z), or the Gaussian if there is no factor."""
    real = np.float32 if float32 else np.float64
    in_base_2 = [c * math.log(2) ** power for power, c in enumerate(factor[::-1])][::-1]
    return {
        "REAL": real,
        "BITS": np.int32 if float32 else np.int64,
        "D": d,
        "WIDTH": 512 if float32 else 256,
        "MANTISSA": np.finfo(real).nmant,
        "BIAS": np.finfo(real).maxexp - 1,
        "FLOOR": 60 if float32 else 497,  # so that no product of two entries underflows
        "POWER": tuple(map(real, _half_to_the(5 if float32 else 11)[::-1])),
        "FACTOR": tuple(map(real, in_base_2 or [1.0])),
        "ROOT": bool(factor),
    }


def _half_to_the(degree: int) -> Array:
    """Taylor's series of 2^(−f), with its higher terms folded in by Chebyshev economisation."""
    taylor = np.array([(-math.log(2)) ** k / math.factorial(k) for k in range(20)])
    higher = Polynomial(np.where(np.arange(20) > degree, taylor, 0))
    folded = higher.convert([-0.5, 0.5], Chebyshev).cutdeg(degree).convert(kind=Polynomial)
    return np.asarray(taylor[: degree + 1] + folded.coef)


@vectorised
def _squares(points: Array, tile: Array, count: int, gain: Gain, out: Array) -> None:
    """s for two points, whose coordinates are as many as stay in registers."""
    for j in range(count):
        first = second = REAL(0)
        for c in range(D):
            a, b = points[c] - tile[c * WIDTH + j], points[D + c] - tile[c * WIDTH + j]
            weight = gain[c] if len(gain) > 1 else REAL(1)
            first, second = first + weight * a * a, second + weight * b * b
        common = REAL(1) if len(gain) > 1 else gain[0]
        out[j], out[WIDTH + j] = common * first, common * second


@vectorised
def _entry(s: Any) -> Any:
    """The kernel's value. A library's exp is a call, which would not vectorise."""
    s = np.sqrt(s) if ROOT else s
    s = s if s < REAL(FLOOR) else REAL(FLOOR)
    whole = np.rint(s)
    power, factor = POWER[0], FACTOR[0]
    for i in range(1, len(POWER)):
        power = power * (s - whole) + POWER[i]
    for i in range(1, len(FACTOR)):
        factor = factor * s + FACTOR[i]
    return factor * power * BITS((BIAS - np.int32(whole)) << MANTISSA).view(REAL)


@vectorised
def _strip(
    points: Array, tile: Array, count: int, gain: Gain, v: Array, u: Array, Ku: Array, K: Array
) -> Any:
    """K·v for `ROWS` points against a tile. It adds Kᵀu to `Ku` under `MIRROR`, or else leaves K.

    The distances have a loop of their own: in one long loop each step waits for the last.
    """
    _squares(points, tile, count, gain, K)
    _squares(points[2 * D :], tile, count, gain, K[2 * WIDTH :])
    a = b = c = d = REAL(0)
    u0, u1, u2, u3 = u[0], u[1], u[2], u[3]
    for j in range(count):
        k0, k1 = _entry(K[j]), _entry(K[WIDTH + j])
        k2, k3 = _entry(K[2 * WIDTH + j]), _entry(K[3 * WIDTH + j])
        a, b, c, d = a + k0 * v[j], b + k1 * v[j], c + k2 * v[j], d + k3 * v[j]
        if MIRROR:
            Ku[j] += k0 * u0 + k1 * u1 + k2 * u2 + k3 * u3
        else:
            K[j], K[WIDTH + j], K[2 * WIDTH + j], K[3 * WIDTH + j] = k0, k1, k2, k3
    return a, b, c, d


@vectorised
def product(
    points: Array,
    tiles: Array,
    gain: Gain,
    v: Array,
    u: Array,
    Kv: Array,
    Ku: Array,
    scratch: Array,
) -> None:
    """Add K·v to `Kv`; and under `MIRROR`, Kᵀu to `Ku`. `scratch` is (2, ROWS·WIDTH) zeros."""
    K, sums = scratch[0], scratch[1]
    for t in range(len(tiles)):
        tile, part = tiles[t], v[t]
        for i in range(0, len(Kv), ROWS):
            dots = _strip(points[i * D :], tile, WIDTH, gain, part, u[i:], sums, K)
            for row in range(ROWS):
                Kv[i + row] += dots[row]
        for j in range(WIDTH if MIRROR else 0):
            Ku[t, j] += sums[j]
            sums[j] = 0


@vectorised
def normal_product(
    points: Array,
    tiles: Array,
    gain: Gain,
    v: Array,
    w: Array,
    y: Array,
    out: Array,
    scratch: Array,
) -> None:
    """Add Kᵀ(w·Kv + y) to `out`. `scratch` is (tiles, ROWS·WIDTH)."""
    u = np.empty(ROWS, out.dtype)
    for i in range(0, len(w), ROWS):
        u[:] = 0
        for t in range(len(tiles)):
            dots = _strip(points[i * D :], tiles[t], WIDTH, gain, v[t], w, w, scratch[t])
            for row in range(ROWS):
                u[row] += dots[row]
        u0, u1 = REAL(w[i] * u[0] + y[i]), REAL(w[i + 1] * u[1] + y[i + 1])
        u2, u3 = REAL(w[i + 2] * u[2] + y[i + 2]), REAL(w[i + 3] * u[3] + y[i + 3])
        for t in range(len(tiles)):
            K, sums = scratch[t], out[t]
            for j in range(WIDTH):
                near, far = u0 * K[j] + u1 * K[WIDTH + j], u2 * K[2 * WIDTH + j]
                sums[j] += near + far + u3 * K[3 * WIDTH + j]


@vectorised
def fill(points: Array, tiles: Array, gain: Gain, out: Array, scratch: Array) -> None:
    """Write K to `out`, which leaves out the padding. `scratch` is (ROWS·WIDTH,)."""
    rows, columns = out.shape
    for t in range(len(tiles)):
        tile, count = tiles[t], min(WIDTH, columns - t * WIDTH)
        for i in range(0, rows, 2):
            _squares(points[i * D :], tile, count, gain, scratch)
            first, second = out[i, t * WIDTH :], out[min(i + 1, rows - 1), t * WIDTH :]
            for j in range(count):
                second[j], first[j] = _entry(scratch[WIDTH + j]), _entry(scratch[j])


@vectorised
def kept_product(
    tiles: Array, V: Array, U: Array, KV: Array, KU: Array, mirrored: int, sums: Array
) -> None:
    """Add K·V to `KV`, and for the first `mirrored` tiles Kᵀ·U to `KU`, reading K once.

    K is a row of square tiles. V and `KU` are (tiles, k, WIDTH); the others are (k, WIDTH).
    """
    for t in range(len(tiles)):
        K = tiles[t]
        sums[:] = 0
        for i in range(0, WIDTH, ROWS):
            for c in range(len(U)):
                u0, u1, u2, u3 = U[c, i], U[c, i + 1], U[c, i + 2], U[c, i + 3]
                d0 = d1 = d2 = d3 = REAL(0)
                for j in range(WIDTH):
                    k0, k1, k2, k3, v = K[i, j], K[i + 1, j], K[i + 2, j], K[i + 3, j], V[t, c, j]
                    d0, d1, d2, d3 = d0 + k0 * v, d1 + k1 * v, d2 + k2 * v, d3 + k3 * v
                    sums[c, j] += k0 * u0 + k1 * u1 + k2 * u2 + k3 * u3
                KV[c, i] += d0
                KV[c, i + 1] += d1
                KV[c, i + 2] += d2
                KV[c, i + 3] += d3
        for c in range(len(U) if t < mirrored else 0):
            for j in range(WIDTH):
                KU[t, c, j] += sums[c, j]
