"""Every part, in every experiment that has its kind: it works, or is refused before the run."""

from pathlib import Path

import numpy as np
import pytest

from orchestrator import InputError
from orchestrator.engine.planning.calls import job_for
from orchestrator.engine.worker.evaluation import Evaluator
from orchestrator.parts.catalogue import REGISTRIES
from orchestrator.programs.program import Program
from orchestrator.programs.registry import BUILT_INS
from orchestrator.spec.reading import read_cell

CELLS = {
    "covariate_shift": {"n": 20, "d": 4, "n_test": 30, "n_unlabelled": 20, "noise_draws": None},
    "linearization": {"n": 20, "d": 10, "n_test": 20},
    "sobolev_rate": {"n": 24, "C": 0.5, "n_test": 64},
    "transfer": {"n": 12, "n_source": 24, "C": 0.5, "n_test": 64, "C_grid": [0.5, 1]},
    "regression": {"n": 20, "n_test": 64, "n_unlabelled": 20},
    "table": {
        "n": 12,
        "n_source": 20,
        "dataset": "diabetes",
        "split": "sex == 2",
        "features": ["bmi", "bp"],
        "estimator": "satl",
    },
}
WITH_ARGUMENTS = {
    "density": "density(1 + x)",
    "eigen": "eigen(j ** -2)",
    "harmonic": "harmonic(2 ** -k)",
    "descent": "descent(0.1)",
    "student": "student(3)",
    **{name: f"{name}(3)" for name in ("iterated", "nystrom", "features", "sketch", "divided")},
}
OWN = {
    "inputs": ["mine.py:squares", "mine.py:beta(a=n / 10)"],
    "targets": ["mine.py:wave", "mine.py:wave(frequency=d + 1)", "sin(3 * x1) + norm / n"],
    "kernels": [
        "gaussian(0.5) + 0.1 * linear",
        "mine.py:rational",
        "mine.py:rational(scale=2)",
        "mine.py:Cauchy",
        "mine.py:Cauchy(n ** -0.1)",
        "mine.py:MATERN",
        "mine.py:indefinite",
    ],
    "estimators": ["mine.py:mean", "mine.py:ridge", "mine.py:borrowed", "mine.py:neighbours(3)"],
    "noise": ["mine.py:skewed"],
    "scores": ["mine.py:quartic"],
    "tuning": ["mine.py:first_half"],
}
TRANSFER = "target_only source_only pooled offset satl guarded mine.py:borrowed"
SMOOTHNESS = "adaptive lepski matern variable_bandwidth"
BOTH = "otl fbe_fourier fbe_bspline"
OFF_THE_CUBE = "normal rademacher sphere"
REFUSED = {
    (
        "covariate_shift",
        "estimator",
    ): f"{TRANSFER} {SMOOTHNESS} {BOTH} importance_weighted features",
    ("covariate_shift", "target"): "path eigen",
    ("covariate_shift", "kernel"): "brownian periodic harmonic",
    (
        "linearization",
        "kernel",
    ): "matern linear brownian periodic ntk harmonic gaussian(0.5)+0.1*linear "
    "mine.py:rational mine.py:Cauchy mine.py:MATERN",
    ("sobolev_rate", "estimator"): f"{TRANSFER} {BOTH} importance_weighted",
    ("sobolev_rate", "inputs"): OFF_THE_CUBE,
    ("transfer", "estimator"): "importance_weighted",
    ("transfer", "inputs"): OFF_THE_CUBE,
    ("transfer", "tune"): "oracle gcv pseudo_label",
    ("sobolev_rate", "tune"): "pseudo_label",
    ("table", "kernel"): "brownian periodic harmonic",
    ("regression", "estimator"): f"{TRANSFER} {SMOOTHNESS} {BOTH} importance_weighted",
    **{(name, "kernel"): "harmonic" for name in ("sobolev_rate", "transfer", "regression")},
    **{(name, "target"): "eigen" for name in ("sobolev_rate", "transfer", "regression")},
    ("table", "estimator"): f"{SMOOTHNESS} {BOTH}",
    **{("regression", name): "eigen" for name in ("test_target", "source_target")},
    **{(name, "noise_law"): "labels" for name in ("covariate_shift", "sobolev_rate", "transfer")},
    ("table", "scores"): "gradient_error error_rate",
    ("table", "tune"): "none oracle gcv pseudo_label",
}


def run(experiment, **parameters):
    if parameters.keys() & {"source_inputs", "source_target"}:
        parameters |= {"n_source": 10, "estimator": "offset"}
    study = read_cell(experiment, CELLS[experiment] | parameters, Path(__file__).parent)
    return lambda: Evaluator(job_for(study)).call({}, 0, 1)


def cases():
    for experiment in BUILT_INS:
        for parameter, registry in Program(experiment).parts.items():
            if parameter == "noise_scale":  # most targets are negative somewhere
                yield from ((experiment, parameter, text) for text in ("1 + x", "mine.py:wave"))
                continue
            for kind in (kind for kind, each in REGISTRIES.items() if each is registry):
                written = WITH_ARGUMENTS | (
                    {"linear": "linear(1 / i)"} if kind == "targets" else {}
                )
                texts = [written.get(name, name) for name in registry.entries]
                yield from ((experiment, parameter, text) for text in texts + OWN[kind])


@pytest.mark.parametrize(("experiment", "parameter", "text"), list(cases()))
def test_a_part_works_or_is_refused_with_the_reason(experiment, parameter, text):
    refused = [*REFUSED.get((experiment, parameter), "").split(), "mine.py:indefinite"]
    if {text.partition("(")[0], text.replace(" ", "")} & {*refused}:
        reasons = "needs|compares|leaves|is drawn on|does not suit|are known for"
        with pytest.raises(InputError, match=f"cannot run: .*({reasons})"):
            run(experiment, **{parameter: text})
        return
    outputs = run(experiment, **{parameter: text})()
    [headline] = outputs.keys() & {"risk", "test_error", "matrix_error"}
    assert np.isfinite(outputs[headline]) and outputs[headline] > 0


@pytest.mark.parametrize("experiment", sorted(CELLS.keys() - {"linearization"}))
def test_no_name_falls_through_to_another(experiment):
    def result(**parameters):
        outputs = run(experiment, **parameters)()
        return outputs.get("risk", outputs.get("test_error"))

    kernels = ["gaussian", "matern", "matern(nu=0.5)", "polynomial", "exponential"]
    assert len({result(kernel=kernel, estimator="ridge") for kernel in kernels}) == len(kernels)
    key = "empirical_risk" if experiment in ("covariate_shift", "regression") else None
    ours, theirs = (run(experiment, estimator=name)() for name in ("ridge", "mine.py:ridge"))
    key = key or ("test_error" if experiment == "table" else "risk")
    assert theirs[key] == pytest.approx(ours[key], rel=1e-6)


@pytest.mark.parametrize(
    ("experiment", "estimator", "d"),
    [
        ("covariate_shift", "ridge", 4),
        ("regression", "features(3)", 1),
        ("sobolev_rate", "variable_bandwidth", 1),
        ("transfer", "satl", 1),
        ("table", "satl", 2),
    ],
)
def test_equal_length_scales_are_one_length_scale(experiment, estimator, d):
    one, listed = (
        run(experiment, estimator=estimator, kernel=f"gaussian({scale})")()
        for scale in (0.7, [0.7] * d)
    )
    for name in one.keys() - {"solver_error"}:
        assert listed[name] == pytest.approx(one[name], rel=1e-6, nan_ok=True), name
