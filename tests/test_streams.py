import hashlib

import numpy as np
import pytest

from orchestrator import stream


def test_is_pcg64_seeded_by_the_sha256_of_its_arguments():
    entropy = int(hashlib.sha256(b'[3, "noise", 0.5]').hexdigest(), 16)
    assert stream(3, "noise", 0.5).random() == np.random.default_rng(entropy).random()


def test_golden_values_on_which_stored_cubes_depend():
    assert stream(0).bit_generator.random_raw() == 3137247786294519080
    assert stream(7, "α", 100, 0.25).standard_normal() == -0.38948245356386896


@pytest.mark.parametrize("two", [2.0, np.int8(2), np.int64(2), np.float32(2), np.float64(2)])
def test_equal_numbers_name_one_stream(two):
    assert stream(two, np.str_("x"), two).random() == stream(2, "x", 2).random()


def test_different_arguments_name_different_streams():
    names = [(1, 23), (12, 3), (1, "23"), (1, 2, 3), (1, "2", "3"), (1, "2, 3"), (2**63 + 1,)]
    assert len({stream(*name).random() for name in [*names, (2**63,)]}) == len(names) + 1


def test_an_array_is_refused():
    with pytest.raises(TypeError, match="one value at a time"):
        stream(0, np.arange(3))
