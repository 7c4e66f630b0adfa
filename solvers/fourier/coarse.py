"""The preconditioner: the problem on a few smooth functions, solved exactly.

Most of the period is empty, so most leading modes are wasted on it. Each axis instead has the
kernel's leading eigenfunctions under the data's marginal. With R the projection of a function on
their products, G the Gram matrix of those under the data, and RD²Rᵀ = LLᵀ, the columns of
V = DRᵀL⁻ᵀ are orthonormal, and the system's matrix is close to σI + V(LᵀGL)Vᵀ.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import blas, eigh, lapack

from solvers.arrays import FloatArray, Indices
from solvers.fourier.grid import FourierAxis, FourierGrid, Map, by_matrices

NEGLIGIBLE = 0.1  # times σ: an eigenvalue that the preconditioner may leave out
LEAST_SHIFT = 1e-12  # below this, rounding could make the preconditioner indefinite
_JITTERS = (1e-13, 1e-10, 1e-7, 1e-4)


class Coarse:
    """`choose_rank` is given the falling eigenvalues, and says how many are worth their cost."""

    def __init__(
        self,
        grid: FourierGrid,
        masses: FloatArray,
        D: FloatArray,
        modes: Sequence[int],
        shift: float,
        choose_rank: Callable[[FloatArray], int],
    ) -> None:
        axes = [FourierAxis(m) for m in modes]
        self._leading = tuple(slice(axis.size) for axis in axes)
        self._D = D[self._leading]
        prior, least = np.square(self._D), NEGLIGIBLE * max(shift, LEAST_SHIFT)
        for a, axis in enumerate(axes):
            low = np.fft.rfft(masses, axis=a).take(range(2 * axis.modes + 1), a)
            masses = np.fft.irfft(low, axis.points, a)
        functions, projections = zip(
            *(
                _eigenfunctions(axis, _marginal(masses, a), _marginal(prior, a), least)
                for a, axis in enumerate(axes)
            ),
            strict=True,
        )
        levels = by_matrices([np.square(R) for R in projections], prior)
        levels *= by_matrices([np.square(U) for U in functions], masses)
        order = np.argsort(-levels, axis=None, kind="stable")
        self._levels = np.append(levels.ravel()[order], 0.0)
        rank = choose_rank(self._levels[: max(int(np.sum(self._levels > least)), 1) + 1])
        self._chosen = np.unravel_index(order[:rank], levels.shape)
        used = [int(which.max()) + 1 for which in self._chosen]
        self._R = [R[:count] for R, count in zip(projections, used, strict=True)]
        self._L = _cholesky(_gram(prior, self._R, self._chosen))
        G = _gram(masses, [U[:n] for U, n in zip(functions, used, strict=True)], self._chosen)
        G = blas.dtrmm(1.0, self._L, G.T, side=1, lower=True, overwrite_b=True)
        self._H = blas.dtrmm(1.0, self._L, G, lower=True, trans_a=True, overwrite_b=True)

    def inverse(self, shift: float) -> tuple[Map, float]:
        """The preconditioner at σ, and the larger shift that stands in it for all it leaves out."""
        shift = max(shift, LEAST_SHIFT)
        rank = int(np.clip(np.count_nonzero(self._levels > NEGLIGIBLE * shift), 1, len(self._L)))
        shift += max(float(self._levels[rank]), 0.0)
        L, chosen = np.asfortranarray(self._L[:rank, :rank]), tuple(i[:rank] for i in self._chosen)
        C = _cholesky(self._H[:rank, :rank].T, shift)

        def apply(residual: FloatArray) -> FloatArray:
            projected = by_matrices(self._R, self._D * residual[self._leading])
            z = blas.dtrsv(L, projected[chosen], lower=True)
            z -= shift * blas.dtrsv(C, blas.dtrsv(C, z, lower=True), lower=True, trans=1)
            projected[...] = 0
            projected[chosen] = blas.dtrsv(L, z, lower=True, trans=1)
            result = residual / shift
            result[self._leading] -= self._D * by_matrices(
                [R.T for R in self._R], projected / shift
            )
            return result

        return apply, shift


def _marginal(array: FloatArray, axis: int) -> FloatArray:
    marginal: FloatArray = array.sum(axis=tuple(a for a in range(array.ndim) if a != axis))
    return marginal


def _eigenfunctions(
    axis: FourierAxis, masses: FloatArray, prior: FloatArray, least: float
) -> tuple[FloatArray, FloatArray]:
    """One axis's eigenfunctions on the grid, and the map from coefficients to components."""
    gram = axis.sums(axis.basis.T * masses)
    root = np.sqrt(prior)
    values, vectors = eigh(gram * root * root[:, None], driver="evd", check_finite=False)
    kept = np.flatnonzero(values >= min(least, values[-1]))[::-1]
    coefficients = (vectors[:, kept] * root[:, None] / np.sqrt(values[kept])).T
    return axis.values(coefficients).T, coefficients @ gram


def _gram(
    weights: FloatArray, factors: Sequence[FloatArray], chosen: Sequence[Indices]
) -> FloatArray:
    """Σ weights·uᵢ·uⱼ over a grid, where uᵢ = Πₐ factors[a][chosen[a][i]]."""
    lead = int(np.argmax([len(factor) for factor in factors]))
    F, rest = factors[lead], [a for a in range(len(factors)) if a != lead]
    if not rest:
        return (F[chosen[0]] * weights) @ F[chosen[0]].T
    # The other axes are summed first, for every pair of their functions.
    pairs = np.moveaxis(weights, lead, -1)
    for a in rest:
        both = factors[a][:, None] * factors[a]
        pairs = np.tensordot(both, pairs, (2, 2 * rest.index(a)))
    sizes = [len(factors[a]) for a in reversed(rest)]
    if len(rest) == 2:
        pairs = pairs.transpose(0, 2, 1, 3, 4)
    pairs = pairs.reshape(math.prod(sizes), math.prod(sizes), -1)
    others = np.ravel_multi_index([chosen[a] for a in reversed(rest)], sizes)
    gram = np.empty((len(others), len(others)))
    for other in np.unique(others):
        rows = np.flatnonzero(others == other)
        weighted = F[chosen[lead][rows], None] * pairs[other]
        every = (weighted.reshape(-1, F.shape[1]) @ F.T).reshape(len(rows), -1, len(F))
        gram[rows] = every[:, others, chosen[lead]]
    return gram


def _cholesky(A: FloatArray, shift: float = 0.0) -> FloatArray:
    """The factor of A + shift·I, with as much more on the diagonal as rounding makes necessary.

    That changes the number of iterations, and not the answer.
    """
    diagonal = np.abs(A.diagonal()) + shift
    for extra in [jitter * diagonal for jitter in _JITTERS] + [np.abs(A).sum(axis=0) + diagonal]:
        shifted = A.copy()
        np.fill_diagonal(shifted, diagonal + extra)
        L: FloatArray
        L, failed = lapack.dpotrf(shifted.T, lower=True, overwrite_a=True)
        if not failed:
            break
    return L
