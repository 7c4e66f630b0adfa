import numpy as np
import pandas as pd
import pytest

import solvers


def test_a_data_frames_columns_must_come_in_the_same_order():
    X = pd.DataFrame(np.random.default_rng(0).random((80, 2)) * [1, 3], columns=["a", "b"])
    fit = solvers.solve(solvers.Gaussian(), X, X["a"], -5)
    np.testing.assert_array_equal(fit.predict(X), fit.predict(X.to_numpy()))
    for swapped in (fit.predict, lambda T: solvers.importance_weights(X, T)):
        with pytest.raises(ValueError, match="in the same order"):
            swapped(X[["b", "a"]])


@pytest.mark.parametrize(
    "at",
    [
        lambda X, T: solvers.decompose(solvers.Matern(), X).fit(X["a"], 1e-3).predict(T),
        lambda X, T: solvers.solve(solvers.Matern(), X, X["a"], -5, centers=T).predict(X),
        lambda X, T: (
            solvers.predict_risk_pool(
                solvers.Matern(), X, X["a"], 20, 1e-3, X_test=T, y_test=np.zeros(len(T))
            ).risk
        ),
    ],
    ids=["a filtered fit", "centers", "a pool's tests"],
)
def test_other_points_are_held_to_the_same_order(at):
    X = pd.DataFrame(np.random.default_rng(0).random((80, 2)) * [1, 3], columns=["a", "b"])
    np.testing.assert_array_equal(at(X, X[:9]), at(X, X[:9].to_numpy()))
    with pytest.raises(ValueError, match="in the same order"):
        at(X, X[:9][["b", "a"]])
