"""A user's estimator, `fit(X, y, ...) -> predict`, on a cell's own draws."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from orchestrator.errors import InputError
from orchestrator.experiments.interface import PlugIn, call_with_named
from orchestrator.experiments.sobolev.sample import Sample
from solvers.arrays import FloatArray


def plug_in_predictions(
    fit: PlugIn,
    sample: Sample,
    T: FloatArray,
    offered: Mapping[str, Any],
    by_setting: Mapping[str, FloatArray],
) -> FloatArray:
    """Predictions at T, a column for each setting; one column if `fit` names none of `by_setting`.

    Arrays are handed over as copies, so a plug-in that works in place spoils no other cell.
    """
    parameters = inspect.signature(fit).parameters.values()
    varies = any(each.name in by_setting or each.kind is each.VAR_KEYWORD for each in parameters)
    columns = []
    for values in list(zip(*by_setting.values(), strict=True))[: None if varies else 1]:
        given = {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in offered.items()}
        given |= dict(zip(by_setting, map(float, values), strict=True))
        predict = call_with_named(fit, sample.X.copy(), sample.y.copy(), **given)
        columns.append(_predictions(getattr(predict, "predict", predict), T))
    return np.column_stack(columns)


def _predictions(predict: Any, T: FloatArray) -> FloatArray:
    if not callable(predict):
        raise InputError(
            f"The estimator returned {type(predict).__name__}. "
            "It should return a function predict(T), or a fitted model."
        )
    values = np.asarray(predict(T.copy()), dtype=np.float64)
    if values.shape not in ((len(T),), (len(T), 1)):
        raise InputError(
            f"The estimator's predict(T) returned shape {values.shape} for {len(T)} rows. "
            "It should return one value for each row."
        )
    if not np.isfinite(values).all():
        raise InputError("The estimator's predict(T) returned NaN or infinity.")
    return values.ravel()
