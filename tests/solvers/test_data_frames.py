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
