"""The exact solution without storing K: conjugate gradients on tiles made as they are needed."""

from solvers.blockwise.fitting import METHOD, needs

__all__ = ["METHOD", "needs"]
