from pathlib import Path

import numpy as np
import pytest

from orchestrator.errors import InputError
from orchestrator.spec.reading import read_study

EXPERIMENT = """
from typing import Literal

def run(n: int = 10, d: int = 1, alpha: float = 1, C: float = 1, seed: int = 0,
        kind: Literal["a", "no"] = "a", free=None, sizes: list[int] = (1,), tolerance=0):
    return {}
"""
CLEAN = "experiment: mine.py:run\ngrid:\n  n: [1000, 10000]\n  alpha: [0.5, 2]\n  C: 0.001\n"


@pytest.fixture
def read(lab):
    lab.write("mine.py", EXPERIMENT)

    def read(text, *overrides):
        content = text if isinstance(text, bytes) else f"experiment: mine.py:run\n{text}".encode()
        Path("s.yaml").write_bytes(content)
        return read_study("s.yaml", overrides)

    return read


@pytest.mark.parametrize(
    ("entry", "labels"),
    [
        ("n: {from: 1000, to: 1300, step: 100}", [1000, 1100, 1200, 1300]),
        ("n: {from: 3, to: 1, step: -1}", [3, 2, 1]),
        ("n: {from: 100, to: 1e4, num: 5, log: true}", [100, 316, 1000, 3162, 10000]),
        ("C: {from: 0.05, to: 4, step: 0.05}", [round(0.05 * i, 2) for i in range(1, 81)]),
        ("C: {from: 1e-5, to: 1e-1, num: 5, log: true}", [1e-5, 1e-4, 1e-3, 1e-2, 1e-1]),
        ("C: {from: -0.3, to: 0.3, num: 7}", [-0.3, -0.2, -0.1, 0.0, 0.1, 0.2, 0.3]),
        ("seed: {count: 3}", [0, 1, 2]),
        ("seed: {from: 10, count: 2}", [10, 11]),
        ("alpha: [2, 3]", [2.0, 3.0]),
        ("n: [1e3, 10_000, 2.5e3, 010, 7.0]", [1000, 10000, 2500, 10, 7]),
        ("free: [1e3, 2]", [1000, 2]),
        ("free: [1.0, 2]", [1.0, 2.0]),
        ("kind: [no, a]", ["no", "a"]),
        ("free: [007, a]", ["007", "a"]),
        ("free: [0, -1_000, 10_000_000]", [0, -1000, 10**7]),
        ("free: [true, false]", [True, False]),
    ],
)
def test_axes_have_exact_labels_of_one_type(read, entry, labels):
    [found] = read(f"grid:\n  {entry}").grid.axes.values()
    assert [(type(v), v) for v in found.tolist()] == [(type(v), v) for v in labels]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "  # 注释, комментарий, تعليق 🙂\n").encode(),
        CLEAN.replace("alpha", "α").encode(),
        CLEAN.replace("0.001", "1e-3").replace("1000, 10000", "1e3,10_000").encode(),
        f"%YAML 1.1\n---\n{CLEAN}".encode(),
        CLEAN.replace("  C: 0.001", "  <<: {C: 0.001, n: 5}").encode(),
    ],
)
def test_a_spec_as_people_save_it_reads_as_the_clean_one(read, content):
    assert read(content).to_spec() == read(CLEAN.encode()).to_spec()


BOMB = "".join(f"  a{i}: &a{i} [{f'*a{i - 1}, ' * 9 if i else ''}1]\n" for i in range(12))


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("grid:\n  n: 1\n  alhpa: 2", 4, "grid.alhpa is not a parameter of .*Did you mean alpha"),
        ("gird: {}", 2, "Did you mean grid"),
        ("grid:\n\tn: 1", 3, "tab"),
        ("grid:\n  n: 1\n  n: 2", 4, "given twice"),
        ("grid:\n  alpha: 1\n  α: 2", 4, "one parameter"),
        ("grid:\n  n: []", 3, "empty axis"),
        ("grid:\n  n: {from: 5, to: 1, step: 1}", 3, "empty axis"),
        ("grid:\n  n: {from: 1, to: 5, step: 0}", 3, "empty axis"),
        ("grid:\n  n:", 3, "has no value"),
        ("grid:\n  n: [10, -5]", 3, "-5, but must be at least 0"),
        ("grid:\n  n: 2.5", 3, "whole number"),
        ("grid:\n  n: true", 3, "whole number"),
        ("grid:\n  n: 1 000", 3, "1000 or 1e3"),
        ("grid:\n  n: 1e30", 3, "whole number"),
        ("grid:\n  C: 0,5", 3, "not a comma"),
        ("grid:\n  free: 0,5", 3, "not a comma"),
        ("grid:\n  C: [0,5, 1,5]", 3, "one number or two"),
        ("grid:\n  n: [1,000]", 3, "one number or two"),
        ("grid:\n  C: {from: 0,05, to: 4, step: 1}", 3, "not a comma"),
        ("grid:\n  C: [1, .nan]", 3, "NaN"),
        ("grid:\n  C: [1, 1.0]", 3, "twice"),
        ("grid:\n  free: [1, a]", 3, "mixes"),
        ("grid:\n  free: [{a: 1}, 3]", 3, "To fix a list"),
        ("grid:\n  free: [yes, no]", 3, "Write true or false"),
        ("grid:\n  kind: b", 3, "not one of its choices"),
        ("grid:\n  tolerance: [1, 2]", 3, "sel would swallow"),
        ("grid:\n  n: !!python/name:os.getcwd", 3, "has the tag"),
        ("grid:\n  n: [1, 2\n  d: 3", 4, "not valid YAML"),
        ("grid:\n  n: {count: 1e12}", 3, "most for an axis"),
        ("grid:\n  n: {count: 1e6}\n  seed: {count: 1e6}", 2, "the limit is 100,000,000"),
        (f"grid:\n{BOMB}", 2, "fewer aliases"),
        ("grid: &a {n: *a}", 2, "fewer aliases"),
        ("grid: {n: [1, 2], d: [1]}\nzip: [[n, d]]", 3, "one length"),
        ("grid: {n: [1, 1], d: [2, 2]}\nzip: [[n, d]]", 3, "twice"),
        ("grid: {n: [2, 3]}\nderive: {d: n ** 0.5}", 3, r"round\(...\)"),
        ("grid: {n: [2, 3]}\nderive: {dd: n}", 3, "Did you mean d"),
        ("grid: {n: [0, 3]}\nderive: {C: 1 / n}", 3, "NaN or infinite"),
        ("derive: {n: d, d: n}", 2, "depends on itself"),
        ("grid: {n: [2, 3]}\nwhere: n > 5", 3, "no cell"),
        ("grid: {n: [2, 3]}\nwhere: n + 5", 3, "needs a condition"),
        ("time_limit: -1", 2, "greater than 0"),
        ("spread: n > 1", 2, "argument `client`"),
        ("expect:\n  - {rate: risk, along: nn, exponent: -1}", 3, r"expect\[0\].along uses nn"),
    ],
)
def test_a_mistake_gets_one_line_with_its_place(read, text, line, message):
    with pytest.raises(InputError, match=f"^s.yaml:{line}: .*{message}") as caught:
        read(text)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "not a study"), ("# é\n".encode("cp1252"), "UTF-8"), (b"#" * 600_000, "over 500,000")],
    ids=["empty", "cp1252", "long"],
)
def test_a_file_that_is_no_spec(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_zip_derive_and_where(read):
    study = read(
        "grid: {n: [4, 9, 16], d: [1, 1, 2], k: [0, 1]}\nzip: [[n, d]]\n"
        "derive: {C: 1 / (k * free), free: round(n ** 1.5)}\nwhere: k > 0 and n <= 9 * d"
    )
    cells = [study.grid.cell(cell) for cell in np.flatnonzero(study.grid.select(study.where))]
    found = [(c["n"], c["d"], c["free"], c["C"]) for c in cells]
    assert found == [(4, 1, 8, 1 / 8), (9, 1, 27, 1 / 27), (16, 2, 64, 1 / 64)]
    assert type(cells[0]["free"]) is int
    assert "k" not in study.arguments


def test_a_list_can_be_a_fixed_value(read):
    fixed = read("grid: {free: {value: [a, b]}, sizes: [1, 2]}").grid.fixed
    assert (fixed["free"], fixed["sizes"]) == (("a", "b"), (1, 2))


def test_set_replaces_an_entry_and_is_blamed_for_its_own_mistakes(read):
    grid = read(CLEAN.encode(), "n=[100,200]", "α=3", "seed={count: 2}").grid
    assert (grid.axes["n"].tolist(), grid.fixed["alpha"], grid.size) == ([100, 200], 3.0, 4)
    with pytest.raises(InputError, match=r"^--set n: grid.n has -1"):
        read(CLEAN.encode(), "n=[-1]")


def test_a_dict_may_hold_numpy_values_and_ranges(read):
    grid = {"n": np.array([1000, 10000]), "alpha": (np.float32(0.5), 2), "C": 1e-3}
    study = read_study({"name": "s", "experiment": "mine.py:run", "grid": grid})
    assert study.to_spec() == read(CLEAN.encode()).to_spec()
    assert read_study("s.yaml", {"seed": range(1, 8, 3)}).grid.axes["seed"].tolist() == [1, 4, 7]


def test_reserved_names_are_refused(lab):
    lab.write("mine.py", "def run(**anything): return {}")
    for name in ("status", "cell_size"):
        lab.study({name: 1})
        with pytest.raises(InputError, match="keeps for itself"):
            read_study("study.yaml")


@pytest.mark.parametrize("entry", ["[007, 8]", "[2023_01, 2023_02]", "0x1f", "{value: [01, 02]}"])
def test_a_label_that_may_be_text_or_a_number_is_not_guessed(read, entry):
    with pytest.raises(InputError, match=r"grid.free has \w+, which may be text or the number"):
        read(f"grid:\n  free: {entry}")


@pytest.mark.parametrize("parameter", ["month: str", "month='all'"])
def test_a_text_parameter_gets_its_labels_as_typed(lab, parameter):
    lab.write("mine.py", f"def run({parameter}): ...")
    lab.write("s.yaml", "experiment: mine.py:run\ngrid: {month: [007, 2023_01, 0x1f]}")
    assert read_study("s.yaml").grid.axes["month"].tolist() == ["007", "2023_01", "0x1f"]
