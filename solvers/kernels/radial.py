"""Kernels that depend on distance alone, and distances that do not cancel."""

from abc import abstractmethod

import numpy as np

from solvers.arrays import LARGEST, FloatArray, spans
from solvers.kernels.base import TILE, Kernel, Tiles, require_positive

# exp is forty times slower where it underflows. Above this, so is no product of two entries.
LOWEST_EXPONENT = -345.0
# Expanding ‖a − b‖² loses about ‖a‖² units of rounding, with a centred and in length scales.
_TYPICAL_SQUARE, _LARGEST_SQUARE = 16.0, 128.0
_FEW_COLUMNS = 16


class Radial(Kernel):
    """k(x, x′) = profile(−‖x − x′‖² / 2ℓ²), with ℓ = `length_scale` and k(x, x) = 1."""

    length_scale: float

    def __post_init__(self) -> None:
        require_positive("length_scale", self.length_scale)
        if not 1 / LARGEST <= float(self.length_scale) <= LARGEST:
            raise ValueError(
                f"length_scale must be from {1 / LARGEST:g} to {LARGEST:g}. Rescale X."
            )

    @abstractmethod
    def profile(self, u: FloatArray) -> None:
        """Replace each u ≤ 0 by the kernel's value."""

    @property
    def smooth(self) -> bool:
        """Whether the profile's slope at 0 is modest, so that rounding in u stays rounding."""
        return True

    def compact_profile(self, u: FloatArray) -> None:
        """The profile, given that u is above `LOWEST_EXPONENT` but may round to just above 0."""
        self.profile(np.minimum(u, 0.0, out=u))

    def diagonal(self, X: FloatArray) -> FloatArray:
        return np.ones(len(X))

    def tiles(self, A: FloatArray, B: FloatArray) -> Tiles:
        scale = -0.5 / float(self.length_scale) ** 2

        def by_differences(rows: slice, columns: slice, out: FloatArray) -> None:
            _squared_distances(A[rows], B[columns], out)
            out *= scale
            self.profile(out)

        if A.shape[1] == 1:
            return by_differences

        left, right, compact = self.lifted(A, B)
        if not compact and A.shape[1] <= _FEW_COLUMNS:
            return by_differences

        def by_products(rows: slice, columns: slice, out: FloatArray) -> None:
            np.matmul(left[rows], right[:, columns], out=out)
            if compact:
                return self.compact_profile(out)
            i, j = np.nonzero(out >= left[rows, -2, None] / 4)  # the pairs that cancelled
            for some in spans(len(i), TILE):
                gaps = A[rows][i[some]] - B[columns][j[some]]
                out[i[some], j[some]] = scale * np.vecdot(gaps, gaps)
            return self.profile(out)

        return by_products

    def lifted(self, A: FloatArray, B: FloatArray) -> tuple[FloatArray, FloatArray, bool]:
        """Two matrices whose product is u = ⟨a, b⟩ − ‖a‖²/2 − ‖b‖²/2, and whether that is safe."""
        origin = B.mean(axis=0)
        left, right = self._lift(A, origin, -2), self._lift(B, origin, -1)
        compact = self.smooth and _is_compact(left[:, -2]) and _is_compact(right[:, -1])
        return left, right.T.copy(), compact

    def _lift(self, X: FloatArray, origin: FloatArray, norm_at: int) -> FloatArray:
        lifted = np.ones((len(X), X.shape[1] + 2))
        Z = np.divide(X - origin, self.length_scale, out=lifted[:, :-2])
        lifted[:, norm_at] = -0.5 * np.einsum("ij,ij->i", Z, Z)
        return lifted


def _is_compact(halves: FloatArray) -> bool:
    """Given −‖a‖²/2 for each point."""
    typical = -2 * halves.sum() <= _TYPICAL_SQUARE * len(halves)
    return bool(typical and -2 * halves.min() <= _LARGEST_SQUARE)


def _squared_distances(A: FloatArray, B: FloatArray, out: FloatArray) -> None:
    if A.shape[1] == 1:
        np.square(np.subtract(A, B.T, out=out), out=out)
    else:
        from scipy.spatial.distance import cdist

        out[...] = cdist(A, B, "sqeuclidean")
