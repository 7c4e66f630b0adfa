"""The preconditioner (FFᵀ + nλI)⁻¹, for a randomly pivoted Cholesky factor F of W^½ K W^½.

F is in this process, or divided by rows among a cluster's workers. See Díaz, Epperly, Frangella,
Tropp and Webber, arXiv 2304.12465.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigh, lapack

import solvers.linalg.shifted as shifted
from solvers.arrays import EPS, FloatArray, Indices, column_sizes, spans
from solvers.kernels.base import Kernel
from solvers.linalg.pivoting import Factor, FactorRows, Pivots
from solvers.parallel.spreading import Resident, Scattered, Workers, sent
from solvers.parallel.threads import each, share

_CHUNK = 2048
_ATTEMPTS = 8
FEW_SHIFTS = 3  # up to which each has a Cholesky factor; more share one eigendecomposition


class LocalFactor(Factor):
    def gram(self) -> FloatArray:
        """FᵀF, in the lower triangle."""
        gram, (first, *rest) = np.zeros((self.rank, self.rank)), self.parts

        def within(panel: tuple[FactorRows, slice]) -> None:
            (own, F, unit), rows = panel
            block = gram[own, own][rows]
            block[:, rows] = F[rows] @ F[rows].T
            block[:, : rows.start] = F[rows] @ F[: rows.start].T
            block *= unit**2

        def between(chunks: Sequence[slice]) -> FloatArray:
            total = np.zeros((len(rest[0].values), len(first.values)))
            for i in chunks:
                total += rest[0].values[:, i].astype(float) @ first.values[:, i].T
            return total

        each(within, [(p, rows) for p in self.parts for rows in spans(len(p.values), 256)][::-1])
        for own, _, unit in rest:
            gram[own, first.rows] = unit * sum(share(between, list(spans(len(self._X), 256))))
        return gram

    def project(self, R: FloatArray) -> FloatArray:
        """FᵀR."""
        sizes = column_sizes(R)
        parts = [(part, part.cast(R / sizes)) for part in self.parts]

        def add(chunks: Sequence[slice]) -> FloatArray:
            total = np.zeros((self.rank, R.shape[1]))
            for (own, F, unit), V in parts:
                for i in chunks:
                    total[own] += (F[:, i] @ V[i]) * (unit * sizes)
            return total

        return np.asarray(sum(share(add, list(spans(len(R), _CHUNK)))))

    def times(self, S: FloatArray) -> FloatArray:
        """FS."""
        out, sizes = np.zeros((len(self._X), S.shape[1])), column_sizes(S)
        parts = [(part, part.cast(S[part.rows] / sizes)) for part in self.parts]

        def fill(rows: slice) -> None:
            for (_, F, unit), V in parts:
                out[rows] += (F[:, rows].T @ V) * (unit * sizes)

        each(fill, list(spans(len(out), _CHUNK)))
        return out

    def trim(self) -> None:
        """Give back the storage that it did not grow into."""
        used = self._doubles + math.ceil((self.rank - self._doubles) / 2)
        self._storage.resize((used, len(self._X)), refcheck=False)

    def __reduce__(self) -> tuple[object, ...]:
        """If Dask moves or spills it, it arrives empty: that is quicker, and it is made again."""
        return LocalFactor, (self._kernel, self._X, self._root_w, self.max_rank)


class SpreadFactor:
    """Each worker thread makes and keeps its own rows of F. The driver holds only the pivots."""

    def __init__(
        self, workers: Workers, kernel: Kernel, X: FloatArray, root_w: FloatArray, max_rank: int
    ) -> None:
        self._workers, self.max_rank, self.rank = workers, max_rank, 0
        self._rows = list(spans(len(X), math.ceil(len(X) / len(workers.slots()))))
        self._recipes = [Scattered((kernel, X[i], root_w[i], max_rank)) for i in self._rows]
        self._parts = [Resident(make_factor, (recipe, ())) for recipe in self._recipes]
        self._blocks: list[Pivots] = []

    def at(self, rows: Indices) -> FloatArray:
        """`rows` is sorted."""
        own = [rows[(part.start <= rows) & (rows < part.stop)] - part.start for part in self._rows]
        return np.hstack(self._call("at", [(some,) for some in own]))

    def extend(self, pivots: Pivots) -> FloatArray:
        squares = np.concatenate(self._call("extend", [(sent(pivots),)] * len(self._rows)))
        self._blocks.append(pivots)
        self.rank += len(pivots.points)
        return squares

    def gram(self) -> FloatArray:
        return np.asarray(sum(self._call("gram", [()] * len(self._rows))))

    def project(self, R: FloatArray) -> FloatArray:
        return np.asarray(sum(self._call("project", [(sent(R[rows]),) for rows in self._rows])))

    def times(self, S: FloatArray) -> FloatArray:
        return np.vstack(self._call("times", [(sent(S),)] * len(self._rows)))

    def _call(self, method: str, arguments: Sequence[tuple[object, ...]]) -> list[FloatArray]:
        for _ in range(_ATTEMPTS):
            pairs = zip(self._parts, arguments, strict=True)
            calls = [(part, self.rank, method, *own) for part, own in pairs]
            results = list(self._workers.run(blockwise_factor, calls))
            if all(result is not None for result in results):
                return [result for result in results if result is not None]
            blocks = Scattered(tuple(self._blocks))
            for i in np.flatnonzero([result is None for result in results]):
                self._parts[i] = Resident(make_factor, (self._recipes[i], blocks))
        raise RuntimeError(
            "The workers keep losing blockwise's preconditioner, perhaps for lack of memory. "
            "Give the solve a `memory` that is within each worker's limit."
        )


def make_factor(
    recipe: tuple[Kernel, FloatArray, FloatArray, int], blocks: Sequence[Pivots]
) -> LocalFactor:
    factor = LocalFactor(*recipe)
    for pivots in blocks:
        factor.extend(pivots)
    return factor


def blockwise_factor(
    factor: LocalFactor, rank: int, method: str, *arguments: object
) -> FloatArray | None:
    """The method's result, or None if the factor was lost and has been made again too short."""
    return getattr(factor, method)(*arguments) if factor.rank >= rank else None


class Preconditioner:
    """Applied by Woodbury's identity, to columns that each have their own shift."""

    def __init__(self, factor: LocalFactor | SpreadFactor, shifts: FloatArray) -> None:
        self._factor = factor
        gram = factor.gram()
        # The identity subtracts, and leaves only rounding at a shift far below K's norm.
        self.shifts: FloatArray = np.maximum(shifts, 8 * EPS * gram.trace())
        self._choleskys = []
        if len(shifts) <= FEW_SHIFTS:
            for shift in self.shifts:
                L = gram.copy()
                np.fill_diagonal(L, L.diagonal() + shift)
                self._choleskys.append(L if shifted.cholesky(L) else np.full_like(L, np.nan))
        else:
            values, self._vectors = eigh(gram.T, lower=False, overwrite_a=True, driver="evd")
            self._values = np.maximum(values, 0)[:, None]

    def __call__(self, R: FloatArray, lams: Indices) -> FloatArray:
        Z = R - self._factor.times(self._solve_small(self._factor.project(R), lams))
        Z /= self.shifts[lams]
        return Z

    def _solve_small(self, B: FloatArray, lams: Indices) -> FloatArray:
        if not self._choleskys:
            B = self._vectors @ (self._vectors.T @ B / (self._values + self.shifts[lams]))
        for lam, L in enumerate(self._choleskys):
            if B.size and (own := lams == lam).any():
                B[:, own] = lapack.dpotrs(L.T, B[:, own])[0]
        return B
