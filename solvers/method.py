"""What a method implements. A new one is a module with a `METHOD`, listed in `auto.METHODS`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from solvers.arrays import FloatArray
from solvers.kernels.base import Kernel
from solvers.problem import Problem

FLOP = 2.5e-11  # nominal seconds for one operation of a large matrix product

Predictor = Callable[[FloatArray], FloatArray]
Check = Callable[[FloatArray, FloatArray], FloatArray]
"""From points and the predictions there to their estimated relative error, at each λ."""


class CheckedPredictor(ABC):
    """A predictor that estimates its error again at points outside the data's range."""

    @abstractmethod
    def checked(self, T: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The values, and for each λ their error if it misses `tol` and the fit's own, else 0."""

    def __call__(self, T: FloatArray) -> FloatArray:
        return self.checked(T)[0]


class Solution(NamedTuple):
    """`predictor` maps float64 points (t, d) to (t, k, lams), and can be pickled.

    It is given a few thousand points at a time at most. `error` (lams,) estimates the relative
    error of predictions among the data. A λ that the method cannot solve has infinite error and
    predicts NaN: a method neither warns nor raises for it. `check` speaks for other points, unless
    the predictor is a `CheckedPredictor` or `error` holds everywhere.
    """

    predictor: Predictor
    error: FloatArray
    check: Check | None = None


class Cost(NamedTuple):
    seconds: float  # nominal, on one core: never measured, so that `auto` is reproducible
    bytes: float  # the least working memory in which the method runs, its result included


class Unsuitable(ValueError):
    """The method does not apply to this problem. The message says why."""


@dataclass(frozen=True)
class Method:
    """`cost` is quick, allocates little and may raise `Unsuitable`; `solve` follows if it fits."""

    name: str
    cost: Callable[[Problem], Cost]
    solve: Callable[[Problem], Solution]
    below_rounding: bool = False  # whether it solves λ at which K + nλI rounds to K
    streams: bool = False  # whether it reads lazy data as it is; any other is given all the rows
    # Raises `Unsuitable` for a kernel and a number of columns that it never takes.
    require: Callable[[Kernel, int], object] = lambda kernel, d: None
