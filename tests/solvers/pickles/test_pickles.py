"""What a release pickled loads, and predicts what it did then. record.py makes the fixture."""

import lzma
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

RECORD, LATER = (
    pickle.loads(lzma.decompress(Path(__file__).with_name(f"{release}.pickle.xz").read_bytes()))
    for release in ("14a891a", "596b8a1")
)
MODELS = RECORD["models"] | {f"later {name}": model for name, model in LATER["models"].items()}
X, y, T = RECORD["X"], RECORD["y"], RECORD["T"]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.mark.parametrize("name", MODELS)
def test_a_released_model_predicts_the_same(name):
    pickled, expected = MODELS[name]
    model = pickle.loads(pickled)
    assert_allclose(model.predict(T), expected, rtol=1e-7)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(T), expected, rtol=1e-7)


@pytest.mark.parametrize("name", RECORD["kernels"])
def test_a_released_kernel_gives_the_same_matrix(name):
    pickled, expected = RECORD["kernels"][name]
    assert_allclose(pickle.loads(pickled)(T, X), expected, rtol=1e-12)


def test_released_weights_load():
    pickled, ess = RECORD["weights"]
    assert pickle.loads(pickled).ess == pytest.approx(ess)


def test_cross_validation_gives_the_released_numbers():
    ridge, satl = (pickle.loads(RECORD["models"][n][0]) for n in ("KernelRidgeCV", "SATL alone"))
    assert_allclose(clone(ridge).fit(X, y, X[:, 0]).cv_errors_, ridge.cv_errors_, rtol=1e-6)
    assert_allclose(clone(satl).fit(X, y).predict(T), satl.predict(T), rtol=1e-6)
