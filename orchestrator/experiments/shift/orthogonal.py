"""The QR factorisation of a tall matrix, by Cholesky wherever that is accurate."""

import numpy as np
from scipy.linalg import blas, lapack, qr

from solvers.arrays import FloatArray

MAX_CONDITION = 1e6  # of the Gram matrix; Q is then orthonormal to about 1e-10


def inverse_factor(gram: FloatArray) -> FloatArray | None:
    """R⁻¹ for gram = RᵀR with R upper triangular, or None if it would lose too many digits."""
    lower, failed = lapack.dpotrf(gram.T, lower=True)
    if failed:
        return None
    inverse: FloatArray = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T
    # Cholesky is blind to the scale of the columns, so the condition is that of a unit diagonal.
    condition = np.einsum("ij,ij->i", inverse, inverse) @ gram.diagonal()
    return inverse if condition <= MAX_CONDITION else None


def times_upper(A: FloatArray, upper: FloatArray) -> FloatArray:
    """A @ upper, in half the arithmetic of a full product."""
    product: FloatArray = blas.dtrmm(1.0, upper.T, A.T, lower=True).T
    return product


def orthogonal_factor(A: FloatArray) -> FloatArray:
    """Q of A = QR. R's diagonal is positive, which makes Q uniform when A is standard normal."""
    inverse = inverse_factor(A.T @ A)
    if inverse is not None:
        return times_upper(A, inverse)
    Q, R = qr(A, mode="economic", check_finite=False)
    return np.ascontiguousarray(Q * np.copysign(1.0, R.diagonal()))
