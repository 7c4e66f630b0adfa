"""Sums, products and multiples of kernels, which `+` and `*` make."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np

from solvers.arrays import FloatArray
from solvers.kernels.base import Kernel, KernelLike, Tiles, as_kernel


@dataclass(frozen=True)
class Constant(Kernel):
    value: float

    def __post_init__(self) -> None:
        if not 0 <= self.value < math.inf:
            raise ValueError(f"a number in a kernel must be finite and at least 0: {self.value:g}.")

    def tiles(self, A: FloatArray, B: FloatArray) -> Tiles:
        return lambda rows, columns, out: out.fill(self.value)

    def diagonal(self, X: FloatArray) -> FloatArray:
        return np.full(len(X), self.value)

    def seconds(self, d: int) -> float:
        return 0.0


@dataclass(frozen=True)
class Combined(Kernel):
    left: Kernel
    right: Kernel

    operation: ClassVar[np.ufunc]

    @classmethod
    def of(cls, *terms: KernelLike | float) -> Kernel:
        return cls(*(Constant(float(k)) if isinstance(k, Real) else as_kernel(k) for k in terms))  # type: ignore[arg-type]

    def tiles(self, A: FloatArray, B: FloatArray) -> Tiles:
        first, second = self.left.tiles(A, B), self.right.tiles(A, B)

        def fill(rows: slice, columns: slice, out: FloatArray) -> None:
            first(rows, columns, out)
            second(rows, columns, other := np.empty(out.shape))
            self.operation(out, other, out=out)

        return fill

    def diagonal(self, X: FloatArray) -> FloatArray:
        return np.asarray(self.operation(self.left.diagonal(X), self.right.diagonal(X)))

    def seconds(self, d: int) -> float:
        return self.left.seconds(d) + self.right.seconds(d) + 1e-9

    @property
    def user_code(self) -> object | None:
        return self.right.user_code if self.left.user_code is None else self.left.user_code


class Sum(Combined):
    operation = np.add


class Product(Combined):
    operation = np.multiply


def without_factor(kernel: Kernel) -> tuple[Kernel, float]:
    """The k and c > 0 of c·k. Ridge with it at λ is ridge with k at λ/c."""
    if isinstance(kernel, Product):
        for factor, rest in ((kernel.left, kernel.right), (kernel.right, kernel.left)):
            if isinstance(factor, Constant) and factor.value:
                unit, scale = without_factor(rest)
                return unit, scale * factor.value
    return kernel, 1.0
