"""What the methods need of a kernel: its matrix, a tile at a time, and its diagonal."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from solvers.arrays import FloatArray, RealArray, floats, points, require_positive, spans
from solvers.parallel.threads import each

TILE = 256  # a square of this side stays in the cache between the steps that make it

KernelLike = Callable[[FloatArray, FloatArray], ArrayLike]
Tiles = Callable[[slice, slice, FloatArray], object]
RoughTiles = Callable[[slice, slice], RealArray]


class Kernel:
    """A symmetric, positive semi-definite function k(x, x′), and the base class of all kernels.

    A subclass is a few fields and `evaluate`. `solve` tries it on some rows before trusting it.
    Kernels add and multiply, with each other and with numbers: `Gaussian(0.3) + 0.1 * Linear()`.

    See Also
    --------
    Radial, InnerProduct : Quicker, for a function of the distance or of the inner product.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class Brownian(solvers.Kernel):
    ...     constant: float = 0.0
    ...
    ...     def evaluate(self, A, B):
    ...         return self.constant + np.minimum(A, B.T)
    >>> Brownian(1.0)([0.25, 0.75], [0.5])
    array([[1.25],
           [1.5 ]])
    """

    def evaluate(self, A: FloatArray, B: FloatArray) -> ArrayLike:
        """The float64 matrix k(A, B), of shape (a, b), for A of shape (a, d) and B of (b, d).

        It is called on tiles of a few hundred rows, perhaps from several threads at once.
        """
        if type(self).tiles is Kernel.tiles:
            raise ValueError(f"{type(self).__name__} must define evaluate(self, A, B).")
        return self.matrix(A, B)

    def tiles(self, A: FloatArray, B: FloatArray) -> Tiles:
        """A function `fill(rows, columns, out)` that writes k(A[rows], B[columns]) to `out`."""

        def fill(rows: slice, columns: slice, out: FloatArray) -> None:
            K = self.evaluate(A[rows].copy(), B[columns].copy())  # it may work in place
            out[...] = checked_values("kernel(A, B)", K, out.shape)

        return fill

    def diagonal(self, X: FloatArray) -> FloatArray:
        """k(x, x) for each row of X."""
        diagonal = np.empty(len(X))
        for rows in spans(len(X), 64):
            diagonal[rows] = self.matrix(X[rows], X[rows]).diagonal()
        return diagonal

    def stretched(self, factor: float) -> "Kernel":
        """The kernel k(x/factor, x′/factor). A `Gaussian` or a `Matern` stays one."""
        require_positive("factor", factor)
        return Stretched(self, factor)

    @property
    def user_code(self) -> object | None:
        """The class or function that defines this kernel. None for exactly a built-in one."""
        return None if type(self).__module__.startswith("solvers.kernels.") else type(self)

    def float32_tiles(self, A: FloatArray, B: FloatArray) -> RoughTiles | None:
        """From (rows, columns) to k(A[rows], B[columns]) in single precision, if quicker."""
        return None

    def seconds(self, d: int) -> float:
        """The nominal time of one entry, for the cost model."""
        in_place = type(self).tiles is not Kernel.tiles
        return (1 if in_place else 5) * (1.5e-9 + 4e-11 * d)

    def __add__(self, other: "KernelLike | float") -> "Kernel":
        from solvers.kernels.combined import Sum

        return Sum.of(self, other)

    def __mul__(self, other: "KernelLike | float") -> "Kernel":
        from solvers.kernels.combined import Product

        return Product.of(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __call__(self, A: ArrayLike, B: ArrayLike) -> FloatArray:
        """The matrix k(A, B), of shape (len(A), len(B))."""
        A = points("A", A)
        return self.matrix(floats(A), floats(points("B", B, A.shape[1])))

    def matrix(self, A: FloatArray, B: FloatArray, out: FloatArray | None = None) -> FloatArray:
        """k(A, B) for checked arrays."""
        K = np.empty((len(A), len(B))) if out is None else out
        if K.size:
            fill = self.tiles(A, B)
            # Whole rows are contiguous, which ufuncs like; wide data needs taller products.
            height = max(TILE * TILE // len(B), min(A.shape[1], TILE))
            each(lambda rows: fill(rows, slice(None), K[rows]), list(spans(len(A), height)))
        return K


@dataclass(frozen=True)
class Wrapped(Kernel):
    """A user's `k(A, B) -> matrix`."""

    function: KernelLike

    def evaluate(self, A: FloatArray, B: FloatArray) -> ArrayLike:
        return self.function(A, B)

    @property
    def user_code(self) -> object:
        return self.function


@dataclass(frozen=True)
class Stretched(Kernel):
    """k(x/factor, x′/factor), which gives any kernel a bandwidth."""

    kernel: Kernel
    factor: float

    def tiles(self, A: FloatArray, B: FloatArray) -> Tiles:
        return self.kernel.tiles(A / self.factor, B / self.factor)

    def float32_tiles(self, A: FloatArray, B: FloatArray) -> RoughTiles | None:
        return self.kernel.float32_tiles(A / self.factor, B / self.factor)

    def diagonal(self, X: FloatArray) -> FloatArray:
        return self.kernel.diagonal(X / self.factor)

    def seconds(self, d: int) -> float:
        return self.kernel.seconds(d)

    @property
    def user_code(self) -> object | None:
        return self.kernel.user_code


class Profiled(Kernel):
    """A kernel that applies one function, its profile, to a number made from each pair."""

    def profile(self, argument: FloatArray, /) -> ArrayLike | None:
        """Return the kernel's value at each entry; or overwrite the entries, and return None."""
        raise ValueError(f"{type(self).__name__} must define the method `profile`.")

    def apply_profile(self, argument: FloatArray) -> None:
        """Overwrite each entry with the profile there, whichever way `profile` is written."""
        values = self.profile(argument)
        if values is not None:
            argument[...] = checked_values("The kernel's profile", values, argument.shape)
        elif self.user_code is not None:
            checked_values("The kernel's profile", argument, argument.shape)


def checked_values(name: str, values: ArrayLike, shape: tuple[int, ...]) -> FloatArray:
    """What a user's code returned, if it has this shape and is finite and in double precision."""
    array = np.asarray(values)
    if array.shape != shape:
        kind = "a matrix" if len(shape) == 2 else "an array"
        raise ValueError(f"{name} must return {kind} of shape {shape} here, not {array.shape}.")
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ValueError(f"{name} returned NaN, infinity or numbers that are not real.")
    if array.dtype.kind == "f" and array.itemsize < 8:
        raise ValueError(f"{name} must compute in float64, not {array.dtype}.")
    return array.astype(np.float64, copy=False)


def as_kernel(kernel: KernelLike) -> Kernel:
    """A `Kernel` as it is, or a function wrapped in one. `vetted` also tries it."""
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, type) or not callable(kernel):
        raise ValueError(
            f"kernel must be like Gaussian(1.0), or a function k(A, B), not {kernel!r}."
        )
    return Wrapped(kernel)
