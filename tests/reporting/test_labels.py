import pytest

from orchestrator.reporting.labels import Labeller


@pytest.mark.parametrize(
    ("axis", "expected"),
    [
        ([0.0, 1e-4, 1e-3, 0.1], ["0", "$10^{-4}$", "$10^{-3}$", "$10^{-1}$"]),
        ([1e-3, 0.1], ["0.001", "0.1"]),
        ([1e-4, 0.5], ["$10^{-4}$", "0.5"]),
    ],
)
def test_an_axis_of_powers_of_ten_has_one_notation(axis, expected):
    assert [Labeller({}).label("lam", label, axis) for label in axis] == expected
