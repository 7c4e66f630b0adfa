"""Whatever a table holds, it compiles with the packages that it names, and fits the page."""

import random
import re

import pandas as pd
import pytest

from orchestrator.reporting.assembly import build_report
from orchestrator.reporting.labels import Labeller
from orchestrator.reporting.tables.table import Name, Table, Verbatim
from orchestrator.reporting.text.latex import _commands
from tests.analysis.cubes import make_cube
from tests.reporting.typesetting import typeset

AWKWARD = [
    r"a_b 5% & #1 {x} ~ ^ \ < > | λ α ± − é $n_T$",
    *["noise σ", "β", "ξ", "Ω", "n ≤ d", "√n", "λ₁", "m′", "‖f‖", "H²", "ℝ", "f̂", "λ̂", "Matérn ½"],
    *[
        "$λ$",
        "$n^{-α}$",
        "$n^{−1}$",
        r"$\mathbb{E}$ risk",
        r"$\lambda_\text{min}$",
        "$5%$",
        "$a&b$",
    ],
    *[r"$\operatorname{tr} K$", r"$\boldsymbol{\theta}$", r"$\dfrac{n}{d}$", r"$n \lesssim d$"],
    *[r"$\left\| \hat f - f^* \right\|_{L^2}^2$", r"$\mathscr{H}$", "$f'^2$", r"$\sqrt[3]{n}$"],
    *[
        r"$\input{x}$",
        r"\end{tabular}",
        "[1]",
        "*",
        "(a)",
        "核",
        "Жук",
        "🙂",
        "a\nb\tc\x00",
        "$",
        "x" * 300,
    ],
]


def labelled(label):
    data = pd.DataFrame({"x": ["−1.2e-05 ± 3.0e-06 †", "[a]", "*"]})
    columns = {Name("x"): lambda row: row["x"], "error": lambda _: Verbatim(label)}
    return Table("t", label, data, columns, (label,), Labeller({"x": label})).latex()


def test_awkward_labels_compile_and_read_as_they_were_written(tmp_path):
    words = typeset(map(labelled, AWKWARD), tmp_path)
    for printed in ["noise σ", "n≤d", "1/2", "E risk", "λmin", "tr K", "[a]", r"\end{tabular}"]:
        assert printed in words
    assert labelled(r"$\mathbb{E}$").startswith("% \\usepackage{booktabs,amssymb}\n")
    assert labelled("σ").startswith("% \\usepackage{booktabs}\n")


@pytest.mark.slow
def test_every_command_and_random_labels_compile(tmp_path):
    rng = random.Random(0)
    letters = [chr(c) for c in (*range(32, 0x180), *range(0x391, 0x3CA), *range(0x2010, 0x2300))]
    tokens = [
        *"xn2^_'{}()+-,λ∞≤ ",
        r"\hat",
        r"\frac",
        r"\sqrt",
        r"\mathrm",
        r"\alpha",
        r"\text{a_%}",
    ]
    labels = [f"${command}{{x}}{{y}}$" for command in _commands()]
    labels += ["".join(letters[i : i + 8]) for i in range(0, len(letters), 8)]
    labels += [f"${''.join(rng.choices(tokens, k=rng.randint(1, 7)))}$" for _ in range(600)]
    assert typeset(map(labelled, labels), tmp_path)


@pytest.mark.parametrize("size", [10, 11, 12])
def test_a_wide_long_table_keeps_every_number_on_the_page(tmp_path, size):
    names = [f"output_number_{i}" for i in range(9)]
    grid = {"n": list(range(1, 51)), "kind": ["matern(1.5, length_scale=0.25)"], "seed": [0, 1]}
    ds = make_cube(grid, lambda n, noise, **_: {name: n * noise(0.1) for name in names})
    table = build_report(ds).tables["means"]
    printed = re.findall(r"\d+\.\d+ ± \d+\.\d+", typeset([table.latex()], tmp_path, size))
    expected = table.rounded().to_numpy()[:, 2:].ravel()
    assert sorted(printed) == sorted(cell.removesuffix(" (2)") for cell in expected)
