"""Three BLAS routines that work in place on tiles of a row-major matrix, without the GIL.

NumPy cannot accumulate into a product or solve a triangular system. The wrappers in
scipy.linalg.blas can, but they hold the GIL and copy any tile that is not contiguous. So these
call the same routines through the pointers that SciPy exports for Cython. BLAS is column-major and
sees each matrix transposed.
"""

import ctypes
from collections.abc import Callable
from functools import cache

from scipy import LowLevelCallable
from scipy.linalg import cython_blas

from solvers.arrays import FloatArray


def add_gram(C: FloatArray, A: FloatArray, scale: float = 1.0) -> None:
    """C += scale · AᵀA, in the lower triangle alone."""
    _call("dsyrk", b"U", b"N", len(C), len(A), scale, A, 1.0, C)


def subtract_product(C: FloatArray, A: FloatArray, B: FloatArray, transposed: bool = True) -> None:
    """C −= ABᵀ, or AB if B is not to be `transposed`."""
    form = b"T" if transposed else b"N"
    _call("dgemm", form, b"N", C.shape[1], len(A), A.shape[1], -1.0, B, A, 1.0, C)


def whiten(A: FloatArray, L: FloatArray) -> None:
    """A ← AL⁻ᵀ, reading the lower triangle of L."""
    _call("dtrsm", b"L", b"U", b"T", b"N", len(L), len(A), 1.0, L, A)


@cache
def _routine(name: str) -> Callable[..., object]:
    capsule = LowLevelCallable.from_cython(cython_blas, name)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.CFUNCTYPE(None)(address_of(capsule.function, capsule.signature.encode()))


def _call(name: str, *arguments: bytes | int | float | FloatArray) -> None:
    pointers: list[object] = []
    for argument in arguments:
        if isinstance(argument, bytes):
            pointers.append(argument)
        elif isinstance(argument, int):
            pointers.append(ctypes.byref(ctypes.c_int64(argument)))
        elif isinstance(argument, float):
            pointers.append(ctypes.byref(ctypes.c_double(argument)))
        elif argument.size == 0:
            return
        else:
            pointers += [ctypes.c_void_p(argument.ctypes.data), _row_length(argument)]
    _routine(name)(*pointers)


def _row_length(matrix: FloatArray) -> object:
    columns = matrix.shape[1]
    if matrix.dtype != float or (columns > 1 and matrix.strides[1] != matrix.itemsize):
        raise TypeError("BLAS needs float64 matrices with contiguous rows.")
    return ctypes.byref(ctypes.c_int64(max(matrix.strides[0] // matrix.itemsize, columns)))
