"""A user's estimator: `fit(X, y, ...) -> predict`."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.parts.data import Data, Fitted, Settings, Shape, side_by_side
from orchestrator.parts.estimators.base import Estimator, Wrap
from orchestrator.programs.interface import call_with_named, required_after
from solvers.arrays import FloatArray, spans
from solvers.smoother import dense_memory


def takes(function: Callable[..., Any], *names: str) -> bool:
    named = inspect.signature(function).parameters.values()
    return any(each.name in names or each.kind is each.VAR_KEYWORD for each in named)


def call_own(function: Callable[..., Any], data: Data, settings: Settings, *first: Any) -> Any:
    """Call it on X, y and what it names. It gets copies, since it may work in place."""
    offered = {**settings.parameters, "kernel": settings.kernel, "weights": data.row_weights}
    if data.unlabelled is not None and takes(function, "X_target"):
        offered["X_target"] = data.unlabelled()
    if data.source is not None:
        offered |= {"X_source": data.source.X, "y_source": data.source.y}
    for name in ("lam", "log_lam", "C"):
        offered.pop(name, None)
        if len(settings) == 1 and not np.isnan(value := getattr(settings, name).item()):
            offered[name] = value
    copies = {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in offered.items()}
    return call_with_named(function, *first, data.X.copy(), data.y.copy(), **copies)


@dataclass(frozen=True)
class OwnEstimator(Estimator):
    function: Callable[..., Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError("an estimator is a function fit(X, y, ...) that returns a predictor.")

    @property
    def needs(self) -> Collection[str]:
        return {name.replace("log_lam", "lam") for name in required_after(2, self.function)}

    @property
    def fits_source(self) -> bool:  # type: ignore[override]
        return "lam" not in self.needs

    @property
    def reads_settings(self) -> bool:
        return takes(self.function, "lam", "log_lam", "C")

    def within(self, wrap: Wrap, learner: Estimator) -> Estimator:
        return wrap(self) if self.reads_settings else self

    def check(self, shape: Shape, settings: Settings, X: FloatArray) -> None:
        """It need not use the kernel or the solver."""

    def memory(self, shape: Shape, settings: Settings, columns: int = 1) -> float:
        n = shape.n + shape.n_source * self.fits_source
        return min(settings.solving.memory, dense_memory(n, shape.n_test))  # a kernel method's

    def fit(self, data: Data, settings: Settings) -> Fitted:
        count = len(settings) if self.reads_settings else 1
        return side_by_side([self._fit(data, settings[one]) for one in spans(count, 1)])

    def _fit(self, data: Data, settings: Settings) -> Fitted:
        fitted = call_own(self.function, data, settings)
        predict = getattr(fitted, "predict", fitted)
        if not callable(predict):
            raise TypeError(
                f"the estimator returned {type(predict).__name__}, not a function of new rows. "
                "Return one, or a fitted model."
            )
        return Fitted(lambda T: _checked(predict(T.copy()), len(T)))


def _checked(predictions: ArrayLike, rows: int) -> FloatArray:
    values = np.asarray(predictions, dtype=np.float64)
    if not np.isfinite(values).all():
        raise ValueError("the estimator predicts NaN or infinity. It must give finite numbers.")
    if values.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"the estimator's predictions have shape {values.shape} for {rows} rows. "
            "They must be one finite number a row."
        )
    return values.reshape(rows, 1)
