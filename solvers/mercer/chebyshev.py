"""Chebyshev polynomials, and sums of them over data."""

import math

import numpy as np

from solvers.arrays import FloatArray


def polynomials(z: FloatArray, count: int) -> FloatArray:
    """T₀(z), T₁(z), ... as `count` rows, doubling each time by Tₘ₊ₖ = 2TₘTₖ − Tₘ₋ₖ."""
    T = np.empty((max(count, 2), len(z)))
    T[0], T[1] = 1.0, z
    m = 1
    while m + 1 < count:
        more = min(m, count - 1 - m)
        new = np.multiply(T[1 : more + 1], 2 * T[m], out=T[m + 1 : m + 1 + more])
        new -= T[m - more : m][::-1]
        m += more
    return T[:count]


def moments(z: FloatArray, values: FloatArray, count: int) -> FloatArray:
    """Σᵢ values[c, i] · Tₚ(zᵢ) for p < `count`, with shape (count, len(values)).

    Only about 2√count polynomials are evaluated: with p = aB + b, the sums of T_aB · T_b are one
    matrix product, and T_aB+b = 2 T_aB T_b − T_aB−b.
    """
    B = min(count, math.isqrt(count * (len(values) + 1)) + 1)
    low = polynomials(z, B + 1)
    high = polynomials(low[B], -(-count // B))
    products = (high[:, None] * values).reshape(-1, len(z)) @ low[:B].T
    sums = products.reshape(len(high), len(values), B).transpose(0, 2, 1).copy()
    sums[1:, 1:] *= 2
    for a in range(1, len(high)):
        sums[a, 1:] -= sums[a - 1, :0:-1]
    return sums.reshape(-1, len(values))[:count]
