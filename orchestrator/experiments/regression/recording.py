"""The outputs that cost extra. All but the theory describe the fit to the one noisy sample."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.errors import InputError
from orchestrator.parts.data import Fitted, Settings, Shape
from orchestrator.parts.eigensystems import (
    WHERE_KNOWN,
    KernelExpansion,
    OnCoordinates,
    OnLine,
    OnSphere,
    eigensystem,
)
from orchestrator.parts.estimators.base import Estimator
from orchestrator.parts.estimators.spectral import needs_decomposing
from orchestrator.parts.inputs import Sphere
from orchestrator.simulation.sample import Sample
from solvers.arrays import FloatArray
from solvers.theory.equivalents import Prediction
from solvers.theory.spectra import meridian

Recorded = Literal[
    "training_error", "norm2", "dof", "loo", "gcv", "theory", "spectrum", "fit", "mode_error"
]
MEASURES = ("norm2", "dof", "loo", "gcv")
NEED_DECOMPOSITION = frozenset({*MEASURES, "spectrum"})

_LINE_POINTS = 201
_MODES_ON_A_LINE, _DEGREES = 32, 12


def recorded(
    record: Collection[str],
    sample: Sample,
    estimator: Estimator,
    settings: Settings,
    fit: Callable[[], Fitted],
    predict: Callable[[], list[Prediction]],
) -> Iterator[tuple[str, Any]]:
    """Each output with its value at every setting, or one for all."""
    if NEED_DECOMPOSITION.intersection(record):
        measured = estimator.measure(sample.data, settings)
        yield from ((name, getattr(measured, name)) for name in MEASURES if name in record)
        yield "measuring_error", measured.error if set(record) & {*MEASURES} else 0
        if "spectrum" in record:
            eigenvalues = estimator.basis(sample.data, settings).eigenvalues
            yield "spectrum", [_along("spectrum_index", eigenvalues, first=1)]
    if "training_error" in record:
        squares = np.square(fit()(sample.X) - sample.y[:, None])
        yield "training_error", np.average(squares, axis=0, weights=sample.weights)
    if "fit" in record:
        line = _line(sample)
        yield "fit", [_labelled("x", line[:, 0], each) for each in fit()(line).T]
    if "mode_error" in record:
        first, errors = _mode_errors(sample, estimator, settings, fit)
        yield "mode_error", [_along("mode", each, first) for each in errors.T]
    if "theory" in record:
        predictions = predict()
        for name in ("risk", "bias2", "variance"):
            yield f"{name}_theory", np.array([getattr(each, name) for each in predictions])
        yield "theory_error", np.array([each.error for each in predictions])
        if "mode_error" in record and any(each.modes is not None for each in predictions):
            unknown = np.full(len(errors), np.nan)
            modes = [unknown if p.modes is None else p.modes[: len(errors)] for p in predictions]
            yield "mode_error_theory", [_along("mode", each, first) for each in modes]


def check_record(name: str, sample: Sample, method: Estimator, shape: Shape, at: Settings) -> None:
    """`method` is the estimator that the cell names, without any tuning."""
    if name == "mode_error":
        _check_modes(sample, method, at)
    decomposes = name in NEED_DECOMPOSITION or (name == "mode_error" and sample.d > 1)
    if decomposes and not method.has_basis(shape, at):
        raise InputError(f"it {needs_decomposing(sample.n)}")


def _check_modes(sample: Sample, estimator: Estimator, settings: Settings) -> None:
    """Refuse `mode_error` unless the kernel and the target can be split into eigenspaces."""
    system = eigensystem(sample.kernel, sample.p, sample.d)
    if system is None:
        raise InputError(f"it needs the kernel's eigenfunctions. {WHERE_KNOWN}")
    if isinstance(system, OnCoordinates):
        system.coefficients(sample.wanted)
        if getattr(estimator, "activation", None):
            raise InputError("with the linear kernel, it needs a fit that is linear in x.")
    if isinstance(system, OnSphere):
        system.harmonics(sample.wanted)
        system.spectrum()  # refuses a kernel that is not of the angle
        if estimator.has_features(settings):
            raise InputError("on a sphere, it needs a fit that is a sum of kernels at the rows.")


def _mode_errors(
    sample: Sample, estimator: Estimator, settings: Settings, fit: Callable[[], Fitted]
) -> tuple[int, FloatArray]:
    """The first mode's number, and the squared error under p in each, (modes, settings)."""
    system = eigensystem(sample.kernel, sample.p, sample.d)
    if isinstance(system, OnLine):
        rule = sample.p.quadrature(1, max(sample.n_test, 2048), sample.seed, sample.reach)
        functions = system.line.functions(rule.nodes[:, 0], np.arange(_MODES_ON_A_LINE))
        errors = fit()(rule.nodes) - sample.wanted(rule.nodes)[:, None]
        return 1, np.square((functions.T * rule.weights) @ errors)
    if isinstance(system, OnCoordinates):
        gaps = fit()(system.axes.rows()) - system.coefficients(sample.wanted)[:, None]
        return 1, np.square(gaps)
    assert isinstance(system, OnSphere)
    truth = system.harmonics(sample.wanted)[0]
    coefficients = estimator.measure(sample.data, settings).coefficients
    fits = (KernelExpansion(sample.kernel, sample.X, each) for each in coefficients.T)
    gaps_by_degree = [system.harmonics(f)[0].minus(truth, _DEGREES).powers() for f in fits]
    return 0, np.transpose(gaps_by_degree)


def _line(sample: Sample) -> FloatArray:
    """Points along the first axis, through the middle of q; on a sphere, from pole to pole."""
    q, d = sample.q, sample.d
    if isinstance(q, Sphere) and d > 1:
        return meridian(d, q.radius, np.linspace(-1, 1, _LINE_POINTS))
    if q.has_quantiles:
        marks = q.quantile(np.outer([1e-3, 0.5, 1 - 1e-3], np.ones(d)))
    else:
        marks = np.quantile(q.quadrature(d, 1000, 0).nodes, [0, 0.5, 1], axis=0)
    line = np.tile(marks[1], (_LINE_POINTS, 1))
    line[:, 0] = np.linspace(marks[0, 0], marks[2, 0], _LINE_POINTS)
    return line


def _along(dimension: str, values: FloatArray, first: int) -> object:
    return _labelled(dimension, first + np.arange(len(values)), values)


def _labelled(dimension: str, labels: ArrayLike, values: FloatArray) -> object:
    import xarray as xr  # slow to load, and most studies record no array

    return xr.DataArray(values, {dimension: labels})
