"""Spectral filters g(s) ≈ 1/s, where s is an eigenvalue of W^½ K W^½ / n."""

from dataclasses import dataclass

import numpy as np

from solvers.arrays import FloatArray, require_positive, whole_number

_TINY = 1e-200  # stands for s = 0, where each g has a limit


class Filter:
    """Its methods broadcast s ≥ 0 against λ > 0."""

    smooth = True  # in s

    def log_residual(self, s: FloatArray, lam: FloatArray) -> FloatArray:
        """log(1 − s·g(s)), from which neither g nor the residual cancels."""
        raise NotImplementedError

    def residual(self, s: FloatArray, lam: FloatArray) -> FloatArray:
        return np.asarray(np.exp(self.log_residual(s, lam)).real)

    def gain(self, s: FloatArray, lam: FloatArray) -> FloatArray:
        s = np.maximum(s, _TINY)
        return np.asarray(-np.expm1(self.log_residual(s, lam)).real / s)


@dataclass(frozen=True)
class Iterated(Filter):
    """Ridge regression `order` times, each on the residuals of the last. Once is ridge itself."""

    order: int = 1

    def __post_init__(self) -> None:
        whole_number("order", self.order, 1)

    def log_residual(self, s: FloatArray, lam: FloatArray) -> FloatArray:
        return np.asarray(-self.order * np.log1p(s / lam))


@dataclass(frozen=True)
class Flow(Filter):
    """Gradient flow, until the time 1/λ."""

    def log_residual(self, s: FloatArray, lam: FloatArray) -> FloatArray:
        return -s / lam


@dataclass(frozen=True)
class Descent(Filter):
    """Gradient descent, for round(1/(step·λ)) steps."""

    step: float

    def __post_init__(self) -> None:
        require_positive("step", self.step)

    def log_residual(self, s: FloatArray, lam: FloatArray) -> FloatArray:
        steps, shrink = np.rint(1 / (self.step * lam)), self.step * s
        overshoots = shrink >= 1
        size = np.where(
            overshoots,
            np.log(np.maximum(shrink - 1, _TINY)),
            np.log1p(-np.where(overshoots, 0, shrink)),
        )
        if not overshoots.any():
            return np.asarray(steps * size)
        return np.asarray(steps * size + 1j * np.pi * overshoots * (steps % 2))


@dataclass(frozen=True)
class Cutoff(Filter):
    """Principal component regression, on the eigenvalues that are at least λ."""

    smooth = False

    def log_residual(self, s: FloatArray, lam: FloatArray) -> FloatArray:
        return np.where(s >= lam, -np.inf, 0.0)


RIDGE = Iterated(1)


def named_filter(name: str, step: float | None, order: int | None) -> Filter:
    takes = {"ridge": None, "flow": None, "cutoff": None, "descent": "step", "iterated": "order"}
    if name not in takes:
        raise ValueError(f"filter must be one of {', '.join(takes)}, not {name!r}.")
    for argument, value in {"step": step, "order": order}.items():
        if (value is None) == (takes[name] == argument):
            raise ValueError(f"{name} {'needs' if value is None else 'takes no'} {argument}=.")
    if step is not None:
        return Descent(step)
    if order is not None:
        return Iterated(order)
    return {"ridge": RIDGE, "flow": Flow(), "cutoff": Cutoff()}[name]
