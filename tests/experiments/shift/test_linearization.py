import mpmath
import numpy as np
import pytest

from orchestrator.errors import InputError
from orchestrator.experiments.shift.linearization import linearization

PROFILES = {
    "polynomial": lambda t: (1 + t) ** 5,
    "exponential": lambda t: np.e ** (2 * t),
    "gaussian": lambda t: np.e**t,
}


def table_2(kernel, inputs):
    """The errors, with each entry of the paper's table typed as it stands."""
    X, T, g = inputs.X, inputs.X_test, PROFILES[kernel]
    n, d = X.shape
    tau, tau_q, squares = inputs.sigma_p.mean(), inputs.sigma_q.mean(), np.sum(inputs.sigma_p**2)

    def slope(t, order=1):
        return float(mpmath.diff(g, t, order))

    if kernel == "gaussian":
        K, k = (g(-((A[:, None] - X) ** 2).sum(axis=2) / d) for A in (X, T))
        psi, psi_x = (X**2).sum(axis=1) / d - tau, (T**2).sum(axis=1) / d - tau_q
        A, at, beta = np.add.outer(psi, psi), -2 * tau, 2 * slope(-tau - tau_q)
        K_lin = g(at) + 2 * slope(at, 2) * squares / d**2 + 2 * slope(at) * X @ X.T / d
        K_lin += (g(0) - 2 * tau * slope(at) - g(at)) * np.eye(n)
        K_lin += -slope(at) * A + slope(at, 2) * A * A / 2
        linear = beta * T @ X.T / d - beta / 2 * np.add.outer(psi_x, psi)
        corrected, printed = linear + g(-tau - tau_q), linear - g(-tau - tau_q)
    else:
        K, k = g(X @ X.T / d), g(T @ X.T / d)
        K_lin = g(0) + slope(0, 2) * squares / (2 * d**2) + slope(0) * X @ X.T / d
        K_lin += (g(tau) - g(0) - tau * slope(0)) * np.eye(n)
        printed = slope(0) * T @ X.T / d
        corrected = printed + g(0)
    return {
        "matrix_error": np.linalg.norm(K - K_lin, 2),
        "vector_error": np.linalg.norm(k - corrected, axis=1).mean(),
        "vector_error_printed": np.linalg.norm(k - printed, axis=1).mean(),
    }


@pytest.mark.parametrize("kernel", PROFILES)
def test_errors_equal_those_of_the_papers_table(kernel):
    cell = {"n": 30, "d": 20, "alpha": 0.3, "h": 2, "seed": 1, "design": "gaussian", "n_test": 25}
    expected = table_2(kernel, linearization.traits.draw(**cell))
    assert linearization(**cell, kernel=kernel) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("kernel", PROFILES)
def test_the_corrected_lemma_converges_and_the_printed_one_grows_like_root_n(kernel):
    small, large = (linearization(n=n, d=n, alpha=0, kernel=kernel, n_test=50) for n in (100, 400))
    assert large["matrix_error"] < 0.8 * small["matrix_error"]
    assert large["vector_error"] < 0.6 * small["vector_error"]
    assert large["vector_error_printed"] / small["vector_error_printed"] == pytest.approx(
        2, rel=0.1
    )


def test_a_users_kernel_needs_its_profile():
    def kernel(A, B):
        return np.exp(2 * A @ B.T / A.shape[1])

    with pytest.raises(InputError, match="profile"):
        linearization(n=10, d=10, kernel=kernel)
    kernel.profile = PROFILES["exponential"]
    built_in = linearization(n=10, d=10, kernel="exponential")
    assert linearization(n=10, d=10, kernel=kernel) == pytest.approx(built_in)
