"""The exact solution by conjugate gradients, on as many of K's tiles as fit and the rest remade."""

from solvers.blockwise.fitting import METHOD
from solvers.blockwise.plan import needs

__all__ = ["METHOD", "needs"]
