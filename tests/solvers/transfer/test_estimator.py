import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import solvers

T = np.linspace(0.05, 0.95, 200)[:, None]


def wiggle(X):
    return np.sin(25 * X[:, 0])


def sample(n, truth, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 1))
    return X, truth(X) + 0.3 * rng.standard_normal(n)


def risk(model, truth):
    return np.mean((model.predict(T) - truth(T)) ** 2)


SOURCE = sample(1000, lambda X: wiggle(X) + X[:, 0], seed=0)
X, y = sample(40, wiggle, seed=1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_is_a_scikit_learn_estimator():
    check_estimator(solvers.SATL())


def test_a_good_source_helps():
    helped = solvers.SATL().fit(X, y, X_source=SOURCE[0], y_source=SOURCE[1])
    assert risk(helped, wiggle) < risk(solvers.SATL().fit(X, y), wiggle) / 3


def test_the_guard_drops_a_misleading_source():
    source, (X, y) = solvers.SATL().fit(*SOURCE), sample(40, lambda X: X[:, 0], seed=2)
    plain, safe = (solvers.SATL(C=1, guard=g).fit(X, y, source=source) for g in (False, True))
    assert safe.share_ < 0.3
    assert risk(safe, lambda X: X[:, 0]) < risk(plain, lambda X: X[:, 0]) / 3


def test_one_fitted_source_serves_many_targets():
    first = solvers.SATL(C=1).fit(X, y, *SOURCE)
    other = sample(30, wiggle, seed=3)
    second = pickle.loads(pickle.dumps(solvers.SATL(C=1).fit(*other, source=first.source_)))
    assert_allclose(second.predict(T), solvers.SATL(C=1).fit(*other, *SOURCE).predict(T))
    assert solvers.SATL(C=1).fit(*other, source=first.source_).source_ is first.source_


def test_sorted_rows_do_no_harm():
    order = np.argsort(SOURCE[0][:, 0])
    model = solvers.SATL(C=1).fit(SOURCE[0][order], SOURCE[1][order])
    assert risk(model, lambda X: wiggle(X) + X[:, 0]) < 0.02


@pytest.mark.filterwarnings("error")
def test_any_fitted_model_is_a_source_even_with_named_columns():
    frame = pd.DataFrame(X, columns=["x"])
    source = LinearRegression().fit(frame, 100 * X[:, 0])
    search = GridSearchCV(solvers.SATL(), {"C": [0.5, 1]}, cv=2, error_score="raise")
    assert search.fit(frame, 100 * X[:, 0], source=source).best_score_ > 0.999999


def test_an_inaccurate_fit_warns():
    with pytest.warns(solvers.AccuracyWarning):
        solvers.SATL(C=20, method="direct").fit(*SOURCE)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"X_source": X}, "both X_source and y_source"),
        ({}, {"X_source": X, "y_source": y, "source": LinearRegression()}, "not both"),
        ({}, {"X_source": np.hstack([X, X]), "y_source": y}, "2 features"),
        ({}, {"source": "model"}, "fitted model"),
        ({"C": 0}, {}, "positive"),
        ({"candidates": [0.5, 2]}, {}, "above d/2"),
        ({"candidates": "logs"}, {}, "above d/2"),
    ],
)
def test_bad_input_is_named(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        solvers.SATL(**options).fit(X, y, **arguments)
