"""Ridge regression on the span of m kernel functions, with the rows streamed through."""

from solvers.nystrom.fitting import METHOD, max_rank, needs
from solvers.nystrom.iterative import MIN_ITERATED_RANK

__all__ = ["METHOD", "MIN_ITERATED_RANK", "max_rank", "needs"]
