"""The Matérn kernel: in closed form at the usual half-integers, and from a table at any other ν."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from solvers.arrays import EPS, FloatArray, require_positive, spans
from solvers.kernels.radial import LOWEST_EXPONENT, Radial

# k = p(z)·exp(−z); the coefficients of p, highest first.
CLOSED_FORMS = {
    0.5: (1.0,),
    1.5: (1.0, 1.0),
    2.5: (1 / 3, 1.0, 1.0),
    3.5: (1 / 15, 2 / 5, 1.0, 1.0),
}
# Quintics on pieces of this width in log(−u) are exact to rounding.
_DEGREE, _WIDTH = 5, 1 / 64


@dataclass(frozen=True)
class Matern(Radial):
    """k(x, x′) = 2^(1−ν)/Γ(ν) · z^ν K_ν(z), where z = √(2ν)·‖x − x′‖/ℓ.

    Parameters
    ----------
    nu : float
        ν > 0. The RKHS is H^(ν + d/2).
    length_scale : float or sequence of shape (d,)
        ℓ > 0. A list divides each column by its own.

    Examples
    --------
    >>> solvers.Matern(nu=0.5, length_scale=2)([0.0], [0.0, 2.0]).round(3)
    array([[1.   , 0.368]])
    """

    nu: float = 1.5
    length_scale: float | Sequence[float] = 1.0

    def __post_init__(self) -> None:
        if isinstance(self.nu, float) and self.nu == math.inf:
            raise ValueError("nu must be finite. Its limit is Gaussian(length_scale): use that.")
        require_positive("nu", self.nu)
        super().__post_init__()

    @property
    def smooth(self) -> bool:
        return self.user_code is None and self.nu >= 1.5

    def seconds(self, d: int) -> float:
        return super().seconds(d) + (3e-9 if self.nu in CLOSED_FORMS else 12e-9)

    def profile(self, u: FloatArray) -> None:
        if self.nu in CLOSED_FORMS:
            _closed_form(float(self.nu), u)
        else:
            _interpolate(float(self.nu), u)


def _closed_form(nu: float, u: FloatArray) -> None:
    u *= -4 * nu
    z = np.minimum(np.sqrt(u, out=u), -LOWEST_EXPONENT)
    np.exp(np.negative(z, out=u), out=u)
    leading, *rest = CLOSED_FORMS[nu]
    if rest:
        polynomial = leading * z
        for coefficient in rest[:-1]:
            polynomial += coefficient
            polynomial *= z
        polynomial += rest[-1]
        u *= polynomial


def _interpolate(nu: float, u: FloatArray) -> None:
    first, table = _table(nu)
    coincide = u == 0
    t = np.clip(-u, math.exp(first * _WIDTH), math.exp((first + table.shape[1] - 1) * _WIDTH))
    np.log(t, out=t)
    t /= _WIDTH
    nearest = np.rint(t)
    t -= nearest
    piece = nearest.astype(np.intp)
    piece -= first
    u[...] = table[0].take(piece, out=nearest, mode="clip")
    for coefficients in table[1:]:
        u *= t
        u += coefficients.take(piece, out=nearest, mode="clip")
    u[coincide] = 1.0


@lru_cache(maxsize=32)
def _table(nu: float) -> tuple[int, FloatArray]:
    """The first piece's number and each piece's coefficients. Piece i centres on i·_WIDTH."""
    # 1 − k falls like |u|^min(ν, 1) towards 0, and k like exp(−z) far away.
    lowest = max(math.log(EPS / 100) / min(nu, 1.0), -700.0)
    highest = math.log(max(60.0, 60.0**2 / nu))
    pieces = np.arange(math.floor(lowest / _WIDTH), math.ceil(highest / _WIDTH))
    nodes = np.polynomial.chebyshev.chebpts1(_DEGREE + 1) / 2
    v = np.exp((pieces + nodes[:, None]) * _WIDTH)
    values = _by_bessel(nu, v) if nu < 1 else _by_mixture(nu, v.ravel()).reshape(v.shape)
    table = np.linalg.solve(np.vander(nodes), values - values[0])
    table[-1] += values[0]
    return int(pieces[0]), np.ascontiguousarray(table, dtype=np.float64)


def _by_bessel(nu: float, v: FloatArray) -> FloatArray:
    from scipy.special import kv

    z = np.sqrt(4 * nu * v)
    values: FloatArray = 2 ** (1 - nu) / math.gamma(nu) * z**nu * kv(nu, z)
    return values


def _by_mixture(nu: float, v: FloatArray) -> FloatArray:
    """k = E exp(−v/g) for g ~ Gamma(ν, 1/ν), by the trapezoid rule in log g.

    Unlike z^ν K_ν(z), this neither overflows nor cancels as ν grows.
    """
    spread = 1 / math.sqrt(nu)
    log_g = np.arange(-10 * spread - 40 / nu, 10 * spread, spread / 5)
    density = np.exp(nu * (log_g - np.expm1(log_g)))
    density /= density.sum()
    values = np.empty_like(v)
    for some in spans(len(v), 256):
        exponents = np.maximum(np.outer(v[some], -np.exp(-log_g)), LOWEST_EXPONENT)
        values[some] = (np.exp(exponents) * density).sum(axis=1)
    return values
