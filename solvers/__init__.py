"""Kernel ridge regression on arrays."""

from importlib import import_module
from typing import Any

from solvers.fit import AccuracyWarning, Fit
from solvers.kernels.base import Kernel
from solvers.kernels.brownian import Brownian
from solvers.kernels.gaussian import Gaussian
from solvers.kernels.inner_product import Exponential, InnerProduct, Polynomial
from solvers.kernels.linear import Linear
from solvers.kernels.matern import Matern
from solvers.kernels.periodic import Periodic
from solvers.kernels.radial import Radial
from solvers.kernels.spherical import NTK, Harmonic
from solvers.measures import decompose
from solvers.solving import solve
from solvers.theory.covariances import predict_risk_shifted
from solvers.theory.equivalents import predict_risk, predict_variance
from solvers.theory.pointwise import predict_risk_pointwise
from solvers.theory.pool import predict_risk_pool
from solvers.theory.random_features import predict_risk_features

# These need scikit-learn, which takes a second to import, so each loads when first used.
_LAZY: dict[str, str] = {
    "ImportanceWeightedRidge": "solvers.weighting.ridge",
    "importance_weights": "solvers.weighting.weights",
    "KernelRidge": "solvers.estimators",
    "KernelRidgeCV": "solvers.estimators",
    "SATL": "solvers.transfer.estimator",
}

__all__ = [
    "NTK",
    "AccuracyWarning",
    "Brownian",
    "Exponential",
    "Fit",
    "Gaussian",
    "Harmonic",
    "InnerProduct",
    "Kernel",
    "Linear",
    "Matern",
    "Periodic",
    "Polynomial",
    "Radial",
    "decompose",
    "predict_risk",
    "predict_risk_features",
    "predict_risk_pointwise",
    "predict_risk_pool",
    "predict_risk_shifted",
    "predict_variance",
    "solve",
]
__all__ += list(_LAZY)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'solvers' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
