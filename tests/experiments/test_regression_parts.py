"""Covariances, noise, scores, sources and their predictions. The references are dense NumPy."""

import numpy as np
import pytest
import scipy.linalg
import scipy.stats

import orchestrator
from orchestrator import InputError
from orchestrator.parts.noise import NOISE_LAWS
from orchestrator.programs.registry import built_in
from orchestrator.simulation import pooling
from orchestrator.streams import stream

run = built_in("regression")
draw, check = run.traits.draw, run.traits.check
AR = "normal(covariance=0.5 ** abs(i - j))"
LINEAR = {"d": 8, "kernel": "linear", "inputs": AR, "target": "linear(1 / i)"}
BETA, S = 1 / np.arange(1, 9), scipy.linalg.toeplitz(0.5 ** np.arange(8))
SOURCES = {
    "n": 15,
    "d": 4,
    "n_test": 40,
    "n_source": 12,
    "sources": 2,
    "source_inputs": "uniform(0, source)",
    "source_target": "x1 + source * x2",
    "noise_scale": "1 + x1",
}


def smoother(kernel, X, T, lam, weights=1):
    return np.linalg.solve(kernel(X, X) + len(X) * lam * np.eye(len(X)) / weights, kernel(X, T)).T


def test_a_covariance_is_that_of_the_rows_and_of_the_density():
    cell = draw(n=40_000, **LINEAR, test_inputs="normal(mean=1, variance=i)", weights="ratio")
    np.testing.assert_allclose(np.cov(cell.X.T), S, atol=0.03)
    np.testing.assert_allclose(cell.truth(cell.X), cell.X @ BETA, atol=1e-12)
    p, q = (
        scipy.stats.multivariate_normal(m * np.ones(8), C)
        for m, C in [(0, S), (1, np.diag(1 / BETA))]
    )
    np.testing.assert_allclose(cell.weights[:9], q.pdf(cell.X[:9]) / p.pdf(cell.X[:9]))
    assert np.linalg.matrix_rank(draw(n=30, d=8, inputs="normal(covariance=cos(i - j))").X) == 2


@pytest.mark.parametrize("n", [4, 60])
@pytest.mark.parametrize(
    ("law", "moments"),
    [
        ("normal(variance=i <= 3)", np.diag(1.0 * (np.arange(8) < 3))),
        ("normal(mean=1, sd=2, covariance=0.5 ** abs(i - j))", 4 * S + 1),
        ("uniform", np.eye(8) / 12 + 0.25),
    ],
)
def test_a_linear_fits_risk_is_exact_at_any_lam(n, law, moments):
    cell = LINEAR | {"n": n, "test_inputs": law, "test_target": "x1 - 2 * x3"}
    X, wanted = draw(**cell).X, np.eye(8)[0] - 2 * np.eye(8)[2]
    least = np.linalg.svd(X)[1].min() ** 2 / n
    lams = np.array([-1.1 * least, -0.5 * least, 0.1])
    found = run(**cell, lam=lams, scores=["absolute_error"], record=["training_error", "gcv"])
    assert np.isnan([found[name][0] for name in ("risk", "absolute_error", "gcv")]).all()
    for index, lam in list(enumerate(lams))[1:]:
        B = np.linalg.solve(X.T @ X + n * lam * np.eye(8), X.T)
        miss, H, y = B @ X @ BETA - wanted, X @ B, draw(**cell).y
        assert found["bias2"][index] == pytest.approx(miss @ moments @ miss)
        assert found["variance"][index] == pytest.approx(0.25 * np.trace(B.T @ moments @ B))
        gcv = np.mean((y - H @ y) ** 2) / (1 - H.trace() / n) ** 2
        assert found["gcv"][index] == pytest.approx(gcv)
        assert found["absolute_error"][index] > 0


@pytest.mark.parametrize("draws", [None, 1])
@pytest.mark.parametrize("d", [1, 6])
def test_a_negative_lam_beside_others_with_any_kernel(d, draws):
    cell = {
        "n": 6,
        "d": d,
        "kernel": "matern(0.5, 0.3) + 0.1 * linear",
        "inputs": "grid" if d == 1 else "uniform",
    }
    found = run(**cell, lam=np.array([-9, -0.01, 1e-14, 0.1]), noise_draws=draws, risk_tol=1e-4)
    c = draw(**cell)
    error = smoother(c.kernel, c.X, c.X_test, -0.01) @ c.y - c.truth(c.X_test)
    assert np.isnan(found["risk"][0]) and np.isfinite(found["risk"][1:]).all()
    assert found["risk" if draws else "empirical_risk"][1] == pytest.approx(
        c.masses @ error**2, 1e-3
    )


@pytest.mark.parametrize(
    ("text", "law"),
    [
        ("student(5)", scipy.stats.t(5, scale=0.6**0.5)),
        ("laplace", scipy.stats.laplace(scale=0.5**0.5)),
        ("uniform", scipy.stats.uniform(-(3**0.5), 12**0.5)),
        ("exponential", scipy.stats.expon(-1)),
    ],
)
def test_a_noise_law_is_the_one_named(text, law):
    assert law.stats() == pytest.approx((0, 1))
    cell = draw(n=5000, noise=2, noise_scale="1 + x", noise_law=text)
    assert (
        scipy.stats.kstest((cell.y - cell.signal) / (2 + 2 * cell.X[:, 0]), law.cdf).pvalue > 0.01
    )
    assert NOISE_LAWS.make(text).signs == ((1, -1) if law.median() == pytest.approx(0) else (1,))


def test_labels_have_the_target_as_their_mean():
    cell = {"n": 40, "d": 4, "n_test": 50, "target": "tanh(4 * x1 - 2)", "noise_law": "labels"}
    c = draw(**cell)
    Y = c.signal[:, None] + c.noises(4000)
    np.testing.assert_allclose(np.abs(Y), 1)
    np.testing.assert_allclose(Y.mean(axis=1), c.signal, atol=0.06)
    variance = c.masses @ smoother(c.kernel, c.X, c.X_test, 1e-3) ** 2 @ (1 - c.signal**2)
    assert run(**cell)["variance"] == pytest.approx(variance)


def test_skewed_noise_gives_the_bias_and_variance_of_the_least_response():
    """The least of n exponentials has mean 1/n and variance 1/n². Paired signs would lose that."""
    found = run(
        n=4,
        d=4,
        n_test=2,
        target="0",
        noise=1,
        noise_law="exponential",
        noise_draws=1500,
        estimator=lambda X, y: lambda T: np.full(len(T), y.min()),
    )
    assert found["bias2"] == pytest.approx((1 / 4 - 1) ** 2, rel=0.05)
    assert found["variance"] == pytest.approx(1 / 16, rel=0.2)


def test_scores_against_a_fine_grid_and_the_true_gradient():
    cell = {"n": 30, "target": "sin(6 * x)", "kernel": "gaussian(0.2)", "noise_draws": 1}
    found = run(**cell, scores=["sup_error", "error_rate", "gradient_error"])
    c, x = draw(**cell), np.linspace(0, 1, 100_001)
    fit, f = smoother(c.kernel, c.X, x, 1e-3) @ c.y, np.sin(6 * x)
    assert found["numerical_error"] < 0.02
    assert found["sup_error"] == pytest.approx(np.abs(fit - f).max(), rel=0.01)
    assert found["error_rate"] == pytest.approx(np.mean(fit * f < 0), rel=0.02)
    assert found["gradient_error"] == pytest.approx(np.mean(np.gradient(fit - f, x) ** 2), rel=0.01)
    cell = LINEAR | {"n": 30, "noise_draws": 1, "lam": 0}
    miss = np.linalg.lstsq(draw(**cell).X, draw(**cell).y)[0] - BETA
    assert run(**cell, scores=["gradient_error"])["gradient_error"] == pytest.approx(
        miss @ miss, 1e-5
    )


def test_features_with_an_activation():
    wide = run(
        n=60, d=30, inputs="normal", lam=1e-7, n_test=9, estimator="features(400, max(z, 0))"
    )
    assert wide["solver_error"] < 1e-9
    cell = LINEAR | {"n": 20, "n_test": 30, "estimator": "features(12, activation=max(z, 0))"}
    c, W = draw(**cell), stream(0, "features", 12).standard_normal((12, 8))
    W /= np.linalg.norm(W, axis=1, keepdims=True)
    H = smoother(
        lambda A, B: np.maximum(A @ W.T, 0) @ np.maximum(W @ B.T, 0) / 12, c.X, c.X_test, 1e-3
    )
    found = run(**cell)
    assert found["bias2"] == pytest.approx(np.mean((H @ c.signal - c.X_test @ BETA) ** 2))
    assert found["variance"] == pytest.approx(0.25 * np.mean(np.sum(H**2, axis=1)))


@pytest.mark.parametrize("source_lam", [None, 0.3])
@pytest.mark.parametrize(
    "name", ["ridge", "target_only", "source_only", "pooled", "offset", "offset(pool=true)"]
)
def test_transfer_has_an_exact_bias_and_variance(name, source_lam):
    cell, lams = SOURCES | {"estimator": name, "source_lam": source_lam}, np.array([1e-3, 0.1])
    c, found, once = draw(**cell), run(**cell, lam=lams), run(**cell, lam=lams, noise_draws=1)
    X, y, T = np.vstack([c.X, c.X_source]), np.append(c.y, c.y_source), c.X_test
    f = np.append(c.signal, X[15:, 0] + np.repeat([1, 2], 12) * X[15:, 1])
    assert c.X_source[:12].max() < 1 < c.X_source[12:].max()

    def on(rows, T, lam):
        return smoother(c.kernel, X[rows], T, lam) @ np.eye(len(X))[rows]

    for index, lam in enumerate(lams):
        target, source = slice(15), slice(0 if "pool" in name else 15, None)
        if name.startswith("offset"):
            first = on(source, np.vstack([c.X, T]), source_lam or lam)
            H = first[15:] + on(target, T, lam)[:, :15] @ (np.eye(15, 39) - first[:15])
        elif name == "source_only":
            H = on(source, T, source_lam or lam)
        else:
            H = on(source if name == "pooled" else target, T, lam)
        assert found["bias2"][index] == pytest.approx(np.mean((H @ f - c.truth(T)) ** 2), 1e-5)
        assert found["variance"][index] == pytest.approx(
            np.mean(H**2 @ (0.5 + X[:, 0] / 2) ** 2), 1e-5
        )
        assert once["risk"][index] == pytest.approx(np.mean((H @ y - c.truth(T)) ** 2), 1e-5)


def test_guarded_transfer_takes_several_lam_beside_one_for_the_source():
    cell = SOURCES | {"estimator": "guarded", "source_lam": 0.01, "noise_draws": 1}
    both = run(**cell, lam=np.array([1e-3, 0.1]))["risk"]
    assert both[1] == pytest.approx(run(**cell, lam=0.1)["risk"], 1e-5)


def test_sources_are_independent_and_weighted_by_their_own_ratio():
    cell = {
        "n": 9,
        "n_source": 9,
        "sources": 2,
        "source_inputs": "density(1 + x)",
        "weights": "ratio",
    }
    c = orchestrator.draw("regression", **cell)
    assert len(np.unique([*c.X, *c.X_source])) == len(np.unique([*c.y, *c.y_source])) == 27
    np.testing.assert_array_equal(c.y, draw(n=9).y)
    H = smoother(c.kernel, c.X_source, c.X_test, 1e-3, 1.5 / (1 + c.X_source[:, 0]))
    found = run(**cell, estimator="source_only")
    assert found["variance"] == pytest.approx(0.25 * c.masses @ (H**2).sum(axis=1), 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cell", "seeds"),
    [
        (
            LINEAR
            | {
                "d": 40,
                "n": 120,
                "lam": -0.03,
                "test_inputs": "normal(variance=i % 3)",
                "test_target": "linear(2 / i)",
            },
            20,
        ),
        (
            LINEAR | {"d": 60, "n": 30, "kernel": "linear / 60", "test_inputs": "normal(mean=0.3)"},
            60,
        ),
        (LINEAR | {"d": 60, "n": 80, "inputs": "normal(decay=1)", "estimator": "features(20)"}, 60),
        (
            {
                "d": 25,
                "n": 60,
                "inputs": "sphere(5)",
                "target": "linear(0.2)",
                "n_test": 300,
                "estimator": "features(200, activation=max(z, 0))",
            },
            30,
        ),
        (
            {
                "n": 100,
                "kernel": "brownian",
                "noise_scale": "3 * x",
                "test_target": "sin(x * x) + 0.1",
            },
            20,
        ),
        (
            {
                "d": 6,
                "n": 50,
                "inputs": "normal",
                "test_inputs": "normal(mean=0.4)",
                "kernel": "gaussian(3)",
                "target": "sin(x1)",
                "weights": "min(ratio, 3)",
                "n_test": 300,
                "risk_tol": 0.1,
            },
            60,
        ),
        (SOURCES | {"estimator": "pooled", "n_test": 200, "risk_tol": 0.1}, 150),
        (
            SOURCES
            | {"estimator": "source_only", "sources": 1, "source_lam": 0.1, "risk_tol": 0.1},
            60,
        ),
    ],
)
def test_the_prediction_is_near_the_mean_over_seeds(cell, seeds):
    predicted = run(**cell, record=["theory"])
    risks = [run(**cell, seed=seed)["risk"] for seed in range(seeds)]
    assert predicted["risk_theory"] == pytest.approx(np.mean(risks), rel=0.1)
    assert predicted["theory_error"] < 0.1


def test_a_pools_error_covers_its_miss_and_seeds_share_it(monkeypatch):
    """Least squares on d normal features has the variance d/(n − d − 1), and weights hide that."""
    cell = LINEAR | {
        "n": 60,
        "lam": 0,
        "noise": 1,
        "weights": "2",
        "record": ["theory"],
        "risk_tol": 0.05,
    }
    first = run(**cell)
    assert 0.002 < first["theory_error"] < 0.05
    assert first["risk_theory"] == pytest.approx(8 / 51, rel=first["theory_error"] + 0.03)
    monkeypatch.delattr(pooling.Pool, "predict")
    assert run(**cell, seed=1)["risk_theory"] == first["risk_theory"]


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ({"tune": "cv"}, "without rank or tune"),
        ({"lam": 0}, "in low dimension"),
        ({"lam": -1e-9, "d": 5}, "below λ = 0"),
        ({"inputs": "grid"}, "drawn at random"),
        ({"estimator": "offset", "n_source": 9}, "it describes ridge"),
    ],
)
def test_a_missing_prediction_has_its_reason(cell, words):
    cell = cell | {"n": 9, "n_test": 16, "record": ["theory"]}
    assert np.isnan(run(**cell)["risk_theory"]) and words in run.traits.remarks(**cell)[0]


@pytest.mark.slow
def test_cells_without_a_prediction_are_nan_and_the_reason_is_given_once(lab, capsys):
    grid = {"n": [20, 30], "estimator": ["ridge", "flow"], "record": ["theory"], "seed": [0, 1]}
    ds = lab.submit(spec={"name": "some", "experiment": "regression", "grid": grid})
    assert ds["risk"].notnull().all() and ds["risk_theory"].sel(estimator="ridge").notnull().all()
    assert ds["risk_theory"].sel(estimator="flow").isnull().all()
    assert "".join(capsys.readouterr()).count("it describes ridge") == 1


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ({"d": 5000, "inputs": AR}, "4,000 at most"),
        ({"d": 3, "inputs": "normal(covariance=i + j)"}, "negative eigenvalue"),
        ({"d": 3, "inputs": "normal(covariance=i / j)"}, "symmetric"),
        ({"d": 3, "inputs": "normal(variance=i - 2)"}, "at least 0"),
        (
            {
                "d": 3,
                "inputs": "normal(variance=i - 1)",
                "test_inputs": "normal",
                "weights": "ratio",
            },
            "needs a density",
        ),
        ({"n": 50_000, "d": 5, "record": ["theory"]}, "pool of 100,000 rows"),
        ({"noise_law": "student(2)"}, "above 2"),
        ({"noise_law": "labels", "target": "2 * x"}, "within"),
        ({"noise_scale": "x - 0.5"}, "at least 0"),
        ({"lam": -0.1, "estimator": "flow"}, "is for ridge"),
        ({"lam": -0.1, "n": 10**5}, "eigendecomposition"),
        ({"estimator": "offset"}, "n_source"),
        ({"estimator": "offset", "n_source": 9, "tune": "oracle"}, "no known truth"),
        ({"estimator": "features(5, activation=log(z))", "inputs": "normal"}, "not finite"),
        ({"scores": ["gradient_error"], "inputs": "sphere", "d": 3}, "not a sphere"),
    ],
)
def test_it_is_refused_before_the_run(cell, words):
    with pytest.raises(InputError, match=words):
        check(**{"n": 20} | cell)
