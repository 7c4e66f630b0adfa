"""Rows that sum up others and columns that count them, and honest data that looks like either."""

import itertools

import numpy as np
import pandas as pd
import pytest

from orchestrator.errors import InputError
from orchestrator.experiments.tables.domains import load
from tests.experiments.tables.test_reading import origin

VALUES = np.random.default_rng(0).uniform([10, 50, 100], [20, 60, 110], (40, 3)).round(2)


def line(label, numbers):
    return ",".join([label, *(f"{number:.2f}" for number in numbers)])


ROWS = [line(f"farm {i}", row) for i, row in enumerate(VALUES)]
TOTAL, MEAN = VALUES.sum(0), VALUES.mean(0)


def with_subtotals(label):
    groups = [slice(0, 10), slice(10, 25), slice(25, 40)]
    return [row for each in groups for row in [*ROWS[each], line(label, VALUES[each].sum(0))]]


@pytest.fixture
def read(tmp_path):
    numbers = itertools.count()

    def read(table, **options):
        path = tmp_path / f"{next(numbers)}.csv"
        if isinstance(table, list):
            path.write_text("\n".join(["site,rain,area,y", *table]))
            options = {"exclude": ["site"], "missing": "drop"} | options
        else:
            table.to_csv(path, index=False)
        return load(origin(file=path, response="y", **options))

    return read


SUMMARIES = {
    "before a note": ([*ROWS, line("Total", TOTAL), "Source: made up,,,"], "row 42,"),
    "first": ([line("Total", TOTAL), *ROWS], "row 2,"),
    "in the middle": ([*ROWS[:9], line("Mean", MEAN), *ROWS[9:]], "row 11,"),
    "with SD": ([*ROWS, line("Mean", MEAN), line("SD", VALUES.std(0, ddof=1))], "rows 42, 43,"),
    "a range": ([*ROWS, line("Min.", VALUES.min(0)), line("Max.", VALUES.max(0))], "rows 42, 43,"),
    "of more rows": ([*ROWS[:9], line("Total (all)", 1.3 * TOTAL), *ROWS[9:]], "row 11,"),
    "weighted": ([line("Average", MEAN + 0.4), *ROWS], "row 2,"),
    "subtotals": ([*with_subtotals("North total"), line("Sum", TOTAL)], "rows 12, 28, 44, 45,"),
    "German subtotals": (with_subtotals("Summe"), "rows 12, 28, 44,"),
    "a German mean": ([*ROWS, line("Mittelwert", MEAN), "Quelle: keine,,,"], "row 42,"),
    "sorted by name": ([*ROWS[:30], line("World", TOTAL), *ROWS[30:]], "row 32,"),
    "two with no label": ([*ROWS, line("", TOTAL), line("", MEAN)], "rows 42, 43,"),
}


@pytest.mark.parametrize(("lines", "where"), SUMMARIES.values(), ids=SUMMARIES)
def test_a_summary_is_refused_wherever_it_stands(read, lines, where):
    with pytest.raises(InputError, match=f"{where} sums? up other rows"):
        read(lines)


def test_a_summary_that_is_dropped_anyway_does_no_harm(read):
    np.testing.assert_array_equal(read([line("Total", TOTAL[:2]) + ",", *ROWS]).y, VALUES[:, 2])


@pytest.mark.parametrize("name", ["Total", "Max", "SD", "Mean Streets", "N"])
def test_a_name_is_no_summary(read, name):
    assert len(read([*ROWS[:20], line(name, VALUES[20]), *ROWS[21:]]).y) == 40


def honest_table(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([12, 30, 200]), rng.integers(2, 7)
    kinds = [
        rng.choice([-1, 1], shape),
        rng.integers(1, 6, shape),
        rng.poisson(0.3, shape),
        rng.poisson(rng.lognormal(0, 1.5, (shape[0], 1)), shape),
        rng.standard_cauchy(shape).round(1),
        rng.permutation(np.linspace(-1, 1, 21))[:, None].round(2) * np.arange(1, shape[1] + 1),
    ]
    table = pd.DataFrame(kinds[seed % len(kinds)]).add_prefix("x").rename(columns={"x0": "y"})
    return table.assign(rating=rng.choice(["poor", "average", "good"], len(table)))


def test_honest_tables_of_small_numbers_are_read(read):
    for seed in range(36):
        assert len(read(table := honest_table(seed)).y) == len(table)


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("instant", np.arange(1, 41)),
        ("trial", np.arange(40) * 7 % 40),
        ("farm_id", np.arange(40) ** 2),
    ],
)
def test_a_column_that_counts_the_rows_is_a_feature_only_if_listed(read, name, numbers):
    table = pd.DataFrame({name: numbers, "year": np.arange(1980, 2020), "y": VALUES[:, 0]})
    with pytest.raises(InputError, match=f"{name} only counts the rows"):
        read(table)
    assert read(table, exclude=[name]).features == ("year",)
    np.testing.assert_array_equal(read(table, features=[name]).X[:, 0], numbers)


def test_a_count_that_runs_through_two_files_is_refused(tmp_path):
    table = pd.DataFrame(VALUES, columns=["a", "b", "y"]).rename_axis("trial")
    table[::2].to_csv(source := tmp_path / "source.csv")
    table[1::2].to_csv(target := tmp_path / "target.csv")
    with pytest.raises(InputError, match="trial only counts the rows"):
        load(origin(source=source, target=target, response="y"))


def test_submit_says_how_many_rows_are_dropped_and_which_column_costs_most(lab, capsys):
    table = pd.DataFrame(VALUES, columns=["a", "remark", "y"])
    table.loc[:19, "remark"] = table.loc[18:21, "y"] = np.nan
    table.to_csv("t.csv", index=False)
    grid = {"file": "t.csv", "response": "y", "missing": ["drop", "impute"], "n": [5, 6]}
    lab.study(grid, experiment="table")
    lab.submit()
    dropped, imputed = [line for line in capsys.readouterr().err.splitlines() if "dropped" in line]
    assert "22 of 40 rows" in dropped
    assert "remark costs most: it is missing in 20, of which 18 lack nothing else" in dropped
    assert "4 of 40 rows" in imputed and "y costs most" in imputed
