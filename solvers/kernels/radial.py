"""Kernels that depend on distance alone, and distances that do not cancel."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from solvers.arrays import LARGEST, FloatArray, Mask, require_positive, spans
from solvers.kernels.base import TILE, Kernel, Profiled, RoughTiles, Tiles

# exp is forty times slower where it underflows. Above this, no product of two entries underflows.
LOWEST_EXPONENT = -345.0
# Expanding ‖a − b‖² loses about ‖a‖² units of rounding, with a centred and in length scales.
_TYPICAL_SQUARE, _LARGEST_SQUARE = 16.0, 128.0
_FEW_COLUMNS = 16


class Radial(Profiled):
    """k(x, x′) = profile(u), where u = −‖x − x′‖² / 2ℓ².

    A subclass defines `profile(u)`, which returns the value at each entry of an array u ≤ 0.
    ℓ is its field `length_scale`, or 1 if it has none. So the Gaussian's profile is exp(u), and
    the distance in length scales is √(−2u). A list of length scales gives each column its own.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class Cauchy(solvers.Radial):
    ...     length_scale: float = 1.0
    ...
    ...     def profile(self, u):
    ...         return 1 / (1 - 2 * u)
    >>> Cauchy(0.5)([0.0], [0.0, 0.5, 1.0])
    array([[1. , 0.5, 0.2]])
    """

    length_scale: float | Sequence[float]

    def __post_init__(self) -> None:
        given = self._length_scale
        listed = np.ndim(given) == 1 and len(given) > 0
        for scale in given if listed else [given]:
            require_positive("length_scale", scale)
            if not 1 / LARGEST <= float(scale) <= LARGEST:
                raise ValueError(
                    f"length_scale must be from {1 / LARGEST:g} to {LARGEST:g}. Rescale X."
                )
        if listed:  # a tuple can be hashed and compared, and cannot change under a fit
            object.__setattr__(self, "length_scale", tuple(map(float, given)))

    def length_scales(self, d: int) -> FloatArray:
        """ℓ for each of d columns."""
        scales = np.array(self._length_scale, dtype=np.float64)
        if scales.ndim and len(scales) != d:
            raise ValueError(
                f"length_scale has {len(scales)} values, but X has {d} column(s). "
                "Give one number, or one for each column."
            )
        return np.full(d, scales)

    def stretched(self, factor: float) -> Kernel:
        if self.user_code is not None:
            return super().stretched(factor)
        require_positive("factor", factor)
        scales = np.multiply(self.length_scale, factor).tolist()
        return replace(self, length_scale=scales)  # type: ignore[type-var]

    @property
    def _length_scale(self) -> Any:
        # A default on the class would become the default of every subclass's field.
        return getattr(self, "length_scale", 1.0)

    @property
    def smooth(self) -> bool:
        """Whether the profile's slope at 0 is known to be modest, so that rounding in u is safe."""
        return False

    def compact_profile(self, u: FloatArray) -> None:
        """The profile, given that u is above `LOWEST_EXPONENT` but may round to just above 0."""
        self.apply_profile(np.minimum(u, 0.0, out=u))

    def diagonal(self, X: FloatArray) -> FloatArray:
        at_zero = np.zeros((1, 1))
        self.apply_profile(at_zero)
        return np.full(len(X), at_zero.item())

    def tiles(self, A: FloatArray, B: FloatArray) -> Tiles:
        scales = 0.5 / self.length_scales(A.shape[1]) ** 2

        def by_differences(rows: slice, columns: slice, out: FloatArray) -> None:
            _exponents(A[rows], B[columns], scales, out)
            self.apply_profile(out)

        if A.shape[1] == 1:
            return by_differences

        left, right, compact = self.lifted(A, B)
        if not compact and A.shape[1] <= _FEW_COLUMNS:
            return by_differences

        def by_products(rows: slice, columns: slice, out: FloatArray) -> None:
            np.matmul(left[rows], right[:, columns], out=out)
            if compact:
                return self.compact_profile(out)
            _mend(A[rows], B[columns], scales, out, out >= left[rows, -2, None] / 4)
            return self.apply_profile(out)

        return by_products

    def float32_tiles(self, A: FloatArray, B: FloatArray) -> RoughTiles | None:
        """The distances are in single precision, and the profile in double."""
        if A.shape[1] <= _FEW_COLUMNS or type(self).tiles is not Radial.tiles:
            return None
        scales = 0.5 / self.length_scales(A.shape[1]) ** 2
        left, right, compact = self.lifted(A, B)
        a, b = left.astype(np.float32), right.astype(np.float32)

        def made(rows: slice, columns: slice) -> FloatArray:
            rough = a[rows] @ b[:, columns]
            u = rough.astype(np.float64)
            if compact:
                self.compact_profile(u)
            else:
                _mend(A[rows], B[columns], scales, u, ~(rough < a[rows, -2, None] / 64))
                self.apply_profile(u)
            return u

        return made

    def lifted(self, A: FloatArray, B: FloatArray) -> tuple[FloatArray, FloatArray, bool]:
        """Two matrices whose product is u = ⟨a, b⟩ − ‖a‖²/2 − ‖b‖²/2, and whether that is safe."""
        origin = B.mean(axis=0)
        left, right = self._lift(A, origin, -2), self._lift(B, origin, -1)
        compact = self.smooth and _is_compact(left[:, -2]) and _is_compact(right[:, -1])
        return left, right.T if A.shape[1] > _FEW_COLUMNS else right.T.copy(), compact

    def _lift(self, X: FloatArray, origin: FloatArray, norm_at: int) -> FloatArray:
        lifted = np.ones((len(X), X.shape[1] + 2))
        Z = np.subtract(X, origin, out=lifted[:, :-2])
        Z /= self.length_scales(X.shape[1])
        lifted[:, norm_at] = -0.5 * np.einsum("ij,ij->i", Z, Z)
        return lifted


def _is_compact(halves: FloatArray) -> bool:
    """Whether the points, given as −‖a‖²/2, are close enough together to expand ‖a − b‖²."""
    typical = -2 * halves.sum() <= _TYPICAL_SQUARE * len(halves)
    return bool(typical and -2 * halves.min() <= _LARGEST_SQUARE)


def _mend(A: FloatArray, B: FloatArray, scales: FloatArray, u: FloatArray, lost: Mask) -> None:
    """Make u again from the differences, for the pairs where the product cancelled."""
    i, j = np.divmod(np.flatnonzero(lost), len(B))
    for some in spans(len(i), TILE):
        gaps = A[i[some]] - B[j[some]]
        u[i[some], j[some]] = -np.vecdot(gaps * scales, gaps)


def _exponents(A: FloatArray, B: FloatArray, scales: FloatArray, out: FloatArray) -> None:
    """−Σⱼ scalesⱼ (aⱼ − bⱼ)² for each pair."""
    if A.shape[1] == 1:
        np.square(np.subtract(A, B.T, out=out), out=out)
        out *= -scales[0]
    else:
        from scipy.spatial.distance import cdist

        uneven = scales / scales[0] if np.ptp(scales) else None
        np.multiply(cdist(A, B, "sqeuclidean", w=uneven), -scales[0], out=out)
