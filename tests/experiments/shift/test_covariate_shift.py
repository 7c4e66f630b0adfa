import inspect
import tracemalloc

import mpmath
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import solvers
from orchestrator.errors import InputError
from orchestrator.experiments.shift.bounds import BOUNDS
from orchestrator.experiments.shift.covariate_shift import covariate_shift
from orchestrator.programs.interface import call_with_named

pytestmark = pytest.mark.filterwarnings("error")

SMALL = {"n": 40, "d": 12, "alpha": 0.5, "n_test": 70, "seed": 3}
C = np.array([1e-4, 1e-2, 1.0])
RISKS = ("bias2", "variance", "risk", "empirical_risk")
KERNELS = {
    "polynomial": lambda A, B: (1 + A @ B.T / A.shape[1]) ** 5,
    "exponential": lambda A, B: np.exp(2 * A @ B.T / A.shape[1]),
    "gaussian": lambda A, B: np.exp(-cdist(A, B, "sqeuclidean") / A.shape[1]),
}


def hook(name, **cell):
    defaults = {key: p.default for key, p in inspect.signature(covariate_shift).parameters.items()}
    return call_with_named(getattr(covariate_shift.traits, name), **defaults | cell)


def dense_risks(kernel, sample, lam, noise=1.0):
    X, T = sample.X, sample.X_test
    S = kernel(T, X) @ np.linalg.inv(kernel(X, X) + np.diag(len(X) * lam / sample.weights))
    bias2 = np.mean((S @ sample.truth(X) - sample.truth(T)) ** 2)
    variance = noise**2 * np.sum(S**2) / len(T)
    return bias2, variance, bias2 + variance, np.mean((S @ sample.y - sample.truth(T)) ** 2)


def assert_same(ours, theirs, names, rtol):
    for name in names:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=rtol, err_msg=name)


@pytest.mark.parametrize("solver", ["auto", "direct", "nystrom", "blockwise"])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n", [1, 8, 150])
def test_risks_equal_dense_numpy(n, kernel, solver):
    cell = SMALL | {"n": n, "kernel": kernel, "h": 4, "clip": 1.5, "noise": 0.5}
    outputs = covariate_shift(**cell, C=C, lambda_decay=0.3, solver=solver)

    sample = hook("draw", **cell)
    expected = [dense_risks(KERNELS[kernel], sample, c * n**-0.3, 0.5) for c in C]
    assert_same(outputs, dict(zip(RISKS, np.transpose(expected), strict=True)), RISKS, 2e-6)
    assert np.all(outputs["solver_error"] <= 1e-6)
    assert np.isnan([outputs[name] for name in BOUNDS]).all() == (kernel == "gaussian")


@pytest.mark.parametrize(("n", "alpha"), [(200, 0.5), (520, 1.5)])
def test_the_papers_cells_equal_a_plain_script(n, alpha):
    from benchmarks.highdim_shift import plain_script

    [expected] = plain_script((n, alpha, [1e-5]))
    outputs = covariate_shift(n=n, alpha=alpha, C=1e-5, design="orthogonal")
    assert_same(outputs, expected, expected, 1e-8)


def test_a_path_equals_its_single_cells():
    path = covariate_shift(**SMALL, C=C)
    for index, c in enumerate(C):
        assert covariate_shift(**SMALL, C=c) == {name: path[name][index] for name in path}


@pytest.mark.parametrize("C", [1e-7, 1e-10, 1e-13, 1e-30])
def test_a_nearly_singular_fit_is_right_or_marked(C):
    cell = {"n": 14, "d": 3, "degree": 1, "n_test": 6, "weighting": "none", "lambda_decay": 1}
    outputs = covariate_shift(**cell, C=C)

    sample = hook("draw", **cell)
    with mpmath.workdps(80):
        X, T = mpmath.matrix(sample.X), mpmath.matrix(sample.X_test)
        S = (1 + T * X.T / 3) * (1 + X * X.T / 3 + C * mpmath.eye(14)) ** -1
        variance = float(mpmath.mnorm(S, "f") ** 2 / 6)
    wrong_by = abs(outputs["variance"] / variance - 1)
    assert wrong_by < 1e-6 or not outputs["solver_error"] < min(wrong_by / 30, 1)


@pytest.mark.parametrize("solver", ["direct", "nystrom", "blockwise"])
@pytest.mark.parametrize("h", [20.0, 1e4])
def test_vanishing_weights_leave_no_fit(h, solver):
    cell = SMALL | {"d": 40, "alpha": 0, "h": h, "weighting": "ratio"}
    outputs = covariate_shift(**cell, solver=solver)

    sample = hook("draw", **cell)
    assert outputs["bias2"] == pytest.approx(np.mean(sample.truth(sample.X_test) ** 2))
    assert 0 <= outputs["variance"] < 1e-20
    assert 1 <= outputs["ess"] < 2
    assert np.isfinite(list(outputs.values())).all()


def test_rank_gives_the_nystrom_estimator():
    exact = covariate_shift(**SMALL, C=C)
    assert_same(covariate_shift(**SMALL, C=C, rank=40), exact, RISKS, 1e-6)
    assert covariate_shift(**SMALL, C=C, rank=5)["variance"][0] < exact["variance"][0] / 2


def test_noise_draws_estimate_the_variance_and_keep_the_rest_exact():
    exact, drawn = covariate_shift(**SMALL, C=C), covariate_shift(**SMALL, C=C, noise_draws=400)
    assert_same(drawn, exact, ["bias2", "empirical_risk", *BOUNDS], 1e-6)
    assert np.all(abs(drawn["risk"] - exact["risk"]) < 3 * drawn["risk_se"])
    assert np.all(drawn["risk_se"] < 0.05 * exact["variance"])
    assert not exact["risk_se"].any()


@pytest.mark.filterwarnings("default")
@pytest.mark.slow
def test_a_spread_cell_equals_a_local_one():
    from distributed import Client

    cell = SMALL | {"n": 600, "C": C[1:], "solver": "blockwise", "noise_draws": 2}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, threads_per_worker=1, **loopback) as dask:
        spread = covariate_shift(**cell, client=dask)
        assert any(dask.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert_same(spread, covariate_shift(**cell), RISKS, 1e-5)


def restated(X, y, kernel, lam, weights):
    a = np.linalg.solve(kernel(X, X) + np.diag(len(X) * lam / weights), y)
    centers = X.copy()
    X[:] = weights[:] = y[:] = 0
    return lambda T: kernel(T, centers) @ a


def test_an_estimator_that_restates_fixed_gives_its_numbers():
    theirs = covariate_shift(**SMALL, C=C, estimator=restated)
    assert_same(theirs, covariate_shift(**SMALL, C=C, noise_draws=8), [*RISKS, "risk_se"], 1e-6)
    assert np.isnan([theirs[name] for name in BOUNDS]).all()


def test_a_nonlinear_estimators_bias_and_variance_are_unbiased():
    def squared_noise(X, y):
        return lambda T: np.sin((T**2).sum(axis=1)) + (y[0] - np.sin(X[0] @ X[0])) ** 2

    tiny = {"n": 1, "d": 1, "n_test": 1, "n_unlabelled": 8, "noise_draws": 2}
    cells = [covariate_shift(**tiny, seed=s, estimator=squared_noise) for s in range(600)]
    for name, expected in {"bias2": 1, "variance": 2}.items():  # χ² with one degree of freedom
        values = np.array([cell[name] for cell in cells])
        assert abs(values.mean() - expected) < 3 * values.std() / np.sqrt(len(values))


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda X, y: y, "not a function of new rows"),
        (lambda X, y: lambda T: T, "one finite number a row"),
    ],
)
def test_an_estimator_of_the_wrong_shape_is_told_so(fit, message):
    with pytest.raises((TypeError, ValueError), match=message):
        covariate_shift(**SMALL, estimator=fit)


def with_profile(name, g):
    def kernel(A, B):
        return KERNELS[name](A, B)

    kernel.profile = g
    return kernel


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("polynomial", with_profile("polynomial", lambda t: (1 + t) ** 5)),
        ("exponential", with_profile("exponential", lambda t: np.exp(2 * t))),
        ("polynomial", solvers.Polynomial(5)),
    ],
)
def test_a_users_kernel_with_its_profile_gets_the_bounds(name, kernel):
    hook("check", **SMALL, kernel=kernel)
    built_in = covariate_shift(**SMALL, C=C, kernel=name)
    assert_same(covariate_shift(**SMALL, C=C, kernel=kernel), built_in, RISKS + BOUNDS, 1e-9)


def test_a_users_kernel_without_a_profile_has_no_bounds():
    outputs = covariate_shift(**SMALL, kernel=KERNELS["polynomial"])
    assert outputs["risk"] == pytest.approx(covariate_shift(**SMALL)["risk"])
    assert np.isnan([outputs[name] for name in BOUNDS]).all()


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ({"kernel": with_profile("polynomial", lambda t: (1 + t) ** 4)}, "disagree"),
        ({"kernel": with_profile("polynomial", lambda t: 1 + abs(t))}, "smooth"),
        ({"kernel": with_profile("polynomial", lambda t: 1 + t * t)}, "theorems need"),
        ({"kernel": with_profile("polynomial", 5)}, "must be the function"),
        ({"kernel": lambda A, B: A @ (B + 1).T}, "symmetric"),
        ({"kernel": lambda A, B: A}, "shape"),
        ({"solver": "mercer"}, "Gaussian"),
        ({"solver": "direct", "rank": 5}, "Nyström"),
        ({"n": 5, "weighting": "estimated"}, "need 8 rows"),
    ],
)
def test_what_cannot_run_is_refused_beforehand(cell, message):
    with pytest.raises(InputError, match=message):
        hook("check", **SMALL | cell)


@pytest.mark.parametrize(
    "cell",
    [
        {"n": 600, "d": 30, "n_test": 500},
        {"n": 100, "d": 400, "n_test": 1500, "design": "orthogonal", "degree": 1, "h": 100},
        {"n": 400, "d": 20, "n_test": 800, "solver": "blockwise"},
        {"n": 400, "d": 20, "n_test": 800, "solver": "nystrom"},
        {"n": 3000, "d": 10, "n_test": 300, "rank": 50, "noise_draws": 4},
    ],
)
def test_the_memory_estimate_covers_the_peak(cell):
    hook("check", **cell)
    tracemalloc.start()
    covariate_shift(**cell, C=C)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= hook("memory", **cell) <= 5 * peak


def test_draws_are_paired_across_what_does_not_concern_them():
    base = hook("draw", **SMALL, target="rkhs")
    for change in [{"h": 7}, {"weighting": "estimated"}, {"n_test": 9}, {"estimator": restated}]:
        other = hook("draw", **SMALL | change, target="rkhs")
        np.testing.assert_array_equal(other.X, base.X)
        np.testing.assert_array_equal(other.y, base.y)
    larger = hook("draw", **SMALL | {"n": 50}, target="rkhs")
    np.testing.assert_array_equal(larger.truth(base.X), base.truth(base.X))
    np.testing.assert_array_equal(larger.sigma_q, base.sigma_q)
    assert not np.isin(base.X, larger.X).any()


def test_the_rkhs_target_has_norm_one():
    # With degree 1 the features are (1, x/√d), so the norm can be read off the function.
    truth = hook("draw", **SMALL, target="rkhs", degree=1).truth
    constant = truth(np.zeros((1, 12)))[0]
    slopes = truth(np.sqrt(12) * np.eye(12)) - constant
    assert constant**2 + slopes @ slopes == pytest.approx(1)


@pytest.mark.parametrize("method", ["classifier", "ulsif"])
def test_estimated_weights_follow_the_ratio_and_never_see_the_test_set(method):
    cell = {"n": 600, "d": 2, "h": 5, "weighting": "estimated", "ratio_method": method}
    sample = hook("draw", **cell, n_test=1000)
    assert np.mean((sample.weights - sample.ratio) ** 2) < 0.2 * np.var(sample.ratio)
    assert not np.isin(sample.X_target, sample.X_test).any()
    clipped = hook("draw", **cell, n_test=5, clip=1.2)
    np.testing.assert_allclose(clipped.weights, np.minimum(sample.weights, 1.2))
    assert clipped.ess == pytest.approx(clipped.weights.sum() ** 2 / np.sum(clipped.weights**2))
