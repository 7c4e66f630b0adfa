"""The estimators that a spec can name. Each is an `Estimator`, whose fields are its arguments."""

from typing import Annotated

from orchestrator.parts.estimators.base import Estimator
from orchestrator.parts.estimators.own import OwnEstimator
from orchestrator.programs.part_registry import Part, Registry

ESTIMATORS: Registry[Estimator] = Registry(
    "estimator",
    {
        "ridge": f"{__name__}.spectral:RidgeRegression",
        "fixed": f"{__name__}.spectral:RidgeRegression",
        "flow": f"{__name__}.spectral:GradientFlow",
        "descent": f"{__name__}.spectral:GradientDescent",
        "cutoff": f"{__name__}.spectral:SpectralCutoff",
        "iterated": f"{__name__}.spectral:IteratedRidge",
        "nystrom": f"{__name__}.cheaper:Nystrom",
        "features": f"{__name__}.cheaper:RandomFeatures",
        "sketch": f"{__name__}.cheaper:Sketch",
        "divided": f"{__name__}.cheaper:Divided",
        "adaptive": f"{__name__}.smoothness:TrainAndValidate",
        "lepski": f"{__name__}.smoothness:Lepski",
        "matern": f"{__name__}.smoothness:ImposedMatern",
        "variable_bandwidth": f"{__name__}.smoothness:VariableBandwidth",
        "target_only": f"{__name__}.transfer:TargetOnly",
        "source_only": f"{__name__}.transfer:SourceOnly",
        "pooled": f"{__name__}.transfer:Pooled",
        "offset": f"{__name__}.transfer:PooledOffset",
        "satl": f"{__name__}.transfer:Offset",
        "guarded": f"{__name__}.transfer:GuardedOffset",
        "otl": f"{__name__}.transfer:MaternOffset",
        "importance_weighted": f"{__name__}.transfer:ImportanceWeighted",
        "fbe_fourier": f"{__name__}.expansions:CosineOffset",
        "fbe_bspline": f"{__name__}.expansions:SplineOffset",
    },
    adapt=OwnEstimator,
)
EstimatorPart = Annotated[Part, ESTIMATORS]
