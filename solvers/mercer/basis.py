"""The Gaussian kernel on a box as Σ Dₖ² φₖ(x) φₖ(x′), with each Dₖ to full relative accuracy.

On an interval of half-width r, let z = (x − centre)/r and e = (r/ℓ)². Then

    K(x, x′) = exp(−ez²/2) · exp(ezz′) · exp(−ez′²/2),   exp(ezz′) = t(z)ᵀ U D² Uᵀ t(z′),

where t holds the Chebyshev polynomials and U is unit lower triangular. So φ = exp(−ez²/2) · Uᵀt(z).
A box takes products of these, one factor for each column of X.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from solvers.arrays import EPS, FloatArray, Indices, spans
from solvers.method import Unsuitable

# In length scales. Here the condition number of φ is 6e4, and it grows like exp(e/2).
MAX_RANGE = 10
MAX_DEGREE = 1500
MAX_FUNCTIONS = 10_000
TILE_VALUES = 2**17

_POWERS = np.arange(MAX_DEGREE + 1)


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


@dataclass(frozen=True, eq=False)
class MercerAxis:
    """The expansion along one column of X. A constant column has e = 0 and a single function."""

    center: float
    length_scale: float
    e: float
    log_d: FloatArray  # (functions,)
    U: FloatArray  # (polynomials, functions)

    def scaled(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """z and the envelope exp(−ez²/2)."""
        u = (x - self.center) / self.length_scale
        np.minimum(np.maximum(u, -39.0, out=u), 39.0, out=u)  # beyond this the envelope is 0
        return u / (math.sqrt(self.e) or 1.0), np.exp(-0.5 * u * u)

    def features(self, x: FloatArray) -> FloatArray:
        z, envelope = self.scaled(x)
        values: FloatArray = self.U.T @ polynomials(z, len(self.U))
        values *= envelope
        return values


@dataclass(frozen=True, eq=False)
class MercerBasis:
    """Products of the axes' functions, in order of falling `log_size`."""

    axes: tuple[MercerAxis, ...]
    degrees: Indices  # (d, M)
    log_size: FloatArray  # (M,): about the log of each function's largest term in the kernel
    log_d: FloatArray  # (M,)
    log_drop: float  # a function whose size is below λ·exp(log_drop) is left out

    def __len__(self) -> int:
        return len(self.log_d)

    @property
    def tile_rows(self) -> int:
        return max(256, TILE_VALUES // len(self))

    def needed(self, log_lam: float) -> int:
        """How many of the functions this λ uses."""
        return int(np.count_nonzero(self.log_size >= min(log_lam, 0) + self.log_drop))

    def features(self, X: FloatArray) -> FloatArray:
        """φ(X), of shape (M, len(X))."""
        values: FloatArray = self.axes[0].features(X[:, 0])[self.degrees[0]]
        for axis, degrees, x in zip(self.axes[1:], self.degrees[1:], X.T[1:], strict=True):
            values *= axis.features(x)[degrees]
        return values

    def evaluate(self, T: FloatArray, coefficients: FloatArray) -> FloatArray:
        """Σₖ φₖ(T) · coefficients[k], which maps (M, k, lams) to (len(T), k, lams)."""
        flat = coefficients.reshape(len(self), -1)
        values = np.empty((len(T), flat.shape[1]))
        for rows in spans(len(T), self.tile_rows):
            if len(self.axes) == 1:  # U is cheaper to apply to the coefficients than to the points
                z, envelope = self.axes[0].scaled(T[rows, 0])
                series = self.axes[0].U @ flat
                terms = polynomials(z, len(series))
                terms *= envelope
                np.matmul(terms.T, series, out=values[rows])
            else:
                np.matmul(self.features(T[rows]).T, flat, out=values[rows])
        return values.reshape(len(T), *coefficients.shape[1:])


Axis, Basis = MercerAxis, MercerBasis  # the names in earlier pickles


def kept_degrees(half_widths: FloatArray, log_least: float) -> tuple[Indices, FloatArray]:
    """The degrees and log sizes of the functions above `log_least`, without factorising anything.

    `half_widths` are in length scales. Raises `Unsuitable` beyond the method's limits.
    """
    if 2 * half_widths.max() > MAX_RANGE:
        raise Unsuitable(
            f"the data's range is {2 * half_widths.max():.3g} length scales, and mercer can "
            f"expand the kernel over {MAX_RANGE} at most"
        )
    first, *others = (_log_sizes(r, log_least) for r in half_widths.tolist())
    degrees, log_size = _POWERS[None, : len(first)], first
    for sizes in others:
        counts = np.searchsorted(-sizes, log_size - log_least, side="right")
        if counts.sum() > MAX_FUNCTIONS:
            raise _too_many(MAX_FUNCTIONS)
        old, new = np.nonzero(np.arange(len(sizes)) < counts[:, None])
        total = log_size[old] + sizes[new]
        order = np.argsort(-total, kind="stable")
        degrees, log_size = np.vstack([degrees[:, old], new])[:, order], total[order]
    return degrees, log_size


def expand(
    center: FloatArray,
    half_widths: FloatArray,
    length_scale: float | FloatArray,
    log_lam: float,
    log_drop: float,
    wider: int = 0,
) -> MercerBasis:
    """The basis for λ down to `log_lam`, on the box rounded up to a grid and `wider` steps more.

    The grid lets samples from one distribution share a factorisation. Its step is about 1/degree²,
    since on that scale a polynomial cannot grow much between the data's end and the box's.
    """
    degrees, log_size = kept_degrees(half_widths, min(log_lam, 0) + log_drop)
    axes = []
    scales, counts = np.full(len(center), length_scale), degrees.max(axis=1) + 1
    for middle, r, scale, count in zip(center, half_widths, scales, counts, strict=True):
        e, log_d, U = 0.0, np.zeros(1), np.ones((1, 1))
        if r > 0:
            rounded = 16 * math.ceil(count / 16)
            step = 2.0 ** -math.floor(2 * math.log2(rounded))
            e = math.exp(2 * step * (math.ceil(math.log(r) / step) + wider))
            log_d, U, rows = _factors(e, rounded)
            U = U[: rows[count - 1], :count]
        axes.append(MercerAxis(float(middle), float(scale), e, log_d, U))
    log_d = np.sum([axis.log_d[k] for axis, k in zip(axes, degrees, strict=True)], axis=0)
    return MercerBasis(tuple(axes), degrees, log_size, log_d, log_drop)


def _log_sizes(r: float, log_least: float) -> FloatArray:
    """log(eᵏ/k! · 4¹⁻ᵏ), which Dₖ² approaches; but no term of the kernel exceeds 1."""
    if r == 0:
        return np.zeros(1)
    # From k = 2e on, the size is below exp(−k).
    k = _POWERS[: int(min(MAX_RANGE**2 / 2 - log_least, len(_POWERS)))]
    sizes = k * (2 * math.log(r / 2)) - _log_factorials()[: len(k)] + math.log(4)
    if sizes[-1] >= log_least:
        raise _too_many(MAX_DEGREE)
    return np.minimum(sizes[: np.count_nonzero(sizes >= log_least)], 0.0)


def _too_many(limit: int) -> Unsuitable:
    return Unsuitable(f"the smallest λ would take mercer more than {limit:,} basis functions")


@cache
def _log_factorials() -> FloatArray:
    return np.array([math.lgamma(k + 1) for k in range(MAX_DEGREE + 300)])


@lru_cache(maxsize=256)
def _factors(e: float, count: int) -> tuple[FloatArray, FloatArray, Indices]:
    """log D and U for `count` functions, and how many of U's rows the first k + 1 of them need.

    exp(ezz′) = Σₚ (eᵖ/p!) zᵖz′ᵖ = t(z)ᵀBBᵀt(z′), where column p of B is √(eᵖ/p!) · zᵖ in Chebyshev
    coefficients. A QR factorisation of Bᵀ loses half as many digits as a Cholesky one of BBᵀ.
    Even and odd degrees do not mix.
    """
    band = 2 * math.ceil(6 + 4 * math.sqrt(e))
    log_factorial = _log_factorials()
    log_d, U = np.empty(count), np.zeros((count + band, count))
    for parity in (0, 1):
        j = np.arange(parity, count + band, 2)[:, None]
        p = np.arange(parity, count + 2 * band + 2 * math.ceil(e), 2)
        log_B = p * math.log(math.sqrt(e) / 2) + log_factorial[p] / 2 + (j > 0) * math.log(2)
        log_B -= log_factorial[abs(p - j) // 2] + log_factorial[(p + j) // 2]
        log_B[p < j] = -np.inf
        scale = log_B.max(axis=1, keepdims=True)
        L = np.asarray(np.linalg.qr(np.exp(log_B - scale).T, mode="r"))[: count // 2].T
        own = scale[: count // 2, 0]
        log_d[parity::2] = own + np.log(np.abs(L.diagonal()))
        U[parity::2, parity::2] = np.exp(np.minimum(scale - own, 300)) * L / L.diagonal()
    last = len(U) - np.argmax(np.abs(U[::-1]) > EPS / 16, axis=0)
    return log_d, U, np.maximum.accumulate(last)
