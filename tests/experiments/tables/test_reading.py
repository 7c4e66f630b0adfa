from dataclasses import fields

import numpy as np
import pytest

from orchestrator.errors import InputError
from orchestrator.experiments.tables.domains import Origin, load

CLEAN = """\
day,site,Wind speed,load,y
2011-01-31,north,0.1,1200,3.5
2011-12-01,south,-2.25,800,4
2012-01-15,north,7,950.5,-1e-3
2012-02-01,south,0.30000000000000004,15,6
"""
X = [[0.1, 1200], [-2.25, 800], [7, 950.5], [0.1 + 0.2, 15]]
Y = [3.5, 4, -0.001, 6]
HEADER, *ROWS = CLEAN.splitlines()
SEMICOLONS = CLEAN.replace(",", ";")


def each_line(change, text=CLEAN):
    return "\n".join(map(change, text.splitlines()))


def origin(**given):
    unset = dict.fromkeys(field.name for field in fields(Origin))
    return Origin.of(unset | {"encoding": "utf-8-sig", "missing": "refuse"} | given)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        usual = {"split": 'site == "south"', "response": "y", "exclude": ["day"]}
        return load(origin(file=path, **usual | options))

    return read


SAME = {
    "clean": (CLEAN, {}),
    "two headers": ("\n".join([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]), {}),
    "semicolons": (SEMICOLONS, {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "another separator": (CLEAN.replace(",", ":"), {"sep": ":"}),
    "aligned with spaces": (CLEAN.replace("d s", "d_s").replace(",", "   "), {"sep": " "}),
    "decimal commas": (SEMICOLONS.replace(".", ","), {"decimal": ","}),
    "spaces and tabs": (
        CLEAN.replace("d s", "d_s")
        .replace(",", " \t", 7)
        .replace(",", "\t")
        .replace("3.5", "3.5 "),
        {"sep": " "},
    ),
    "unicode minus": (CLEAN.replace(",-", ",−"), {}),
    "byte-order mark": ("\ufeff" + CLEAN, {}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "cp1252": (CLEAN.replace("north", "nörd").encode("cp1252"), {"encoding": "cp1252"}),
    "windows lines": (CLEAN.replace("\n", "\r\n"), {}),
    "old mac lines": (CLEAN.replace("\n", "\r"), {}),
    "blank rows": ("\n" + CLEAN.replace("\n", "\n\n  \n,,,,\n"), {}),
    "title": ("Loads; by site, 2011\nresponse,y\n,,,,\n" + CLEAN, {}),
    "separator hint": ("sep=;\n" + SEMICOLONS, {}),
    "spaces": (CLEAN.replace(",", " , ").replace("7", "7\xa0"), {}),
    "quotes": (each_line(lambda line: '"' + line.replace(",", '","') + '"'), {}),
    "line break in a name": (CLEAN.replace("Wind speed", '"Wind\nspeed"'), {}),
    "comma in a name": (SEMICOLONS.replace("load", "load, net, in kW, a, b, c"), {}),
    "capitals": (CLEAN.replace(HEADER, HEADER.upper()), {}),
    "blank columns": (each_line(lambda line: f",{line},"), {}),
    "listed": (CLEAN, {"exclude": None, "features": ["wind_speed", " LOAD"]}),
    "row numbers": (
        "\n".join([f",{HEADER}", *(f"{i},{row}" for i, row in enumerate(ROWS))]),
        {"exclude": ["day", "column_1"]},
    ),
}


@pytest.mark.parametrize(("content", "options"), SAME.values(), ids=SAME)
def test_other_ways_to_save_a_table_give_its_numbers(read, content, options):
    domains = read(content, **options)
    assert (domains.X.tolist(), domains.y.tolist()) == (X, Y)
    assert domains.is_target.tolist() == [False, True, False, True]
    assert domains.rows_dropped == 0


BY_DATE = {"split": 'day >= "2012-01-01"', "exclude": ["site"]}
REFUSED = {
    "decimal commas": (SEMICOLONS.replace(".", ","), {}, 'row 2 .*set decimal: ","'),
    "decimal points": (SEMICOLONS, {"decimal": ","}, 'set decimal: "."'),
    "thousands commas": (CLEAN.replace("1200", '"1,200"'), {}, "without thousands separators"),
    "thousands spaces": (CLEAN.replace("1200", "1 200"), {}, "without thousands separators"),
    "thousands points": ("day;site;x;y\na;south;1.200;1\nb;north;87;2", {}, "marks thousands"),
    "unquoted comma": (CLEAN.replace("950.5", "950,5"), {}, "row 4 .* 6 fields where 5"),
    "short row": (CLEAN.replace(",800", ""), {}, "row 3 .* 4 fields where 5"),
    "short header": (CLEAN.replace("load,", ""), {}, "one more field in every row"),
    "open quote": (CLEAN.replace("800", '"800'), {}, "quotation mark"),
    "missing": (CLEAN.replace("800", "NA"), {}, "row 3: load is 'NA'.*missing: drop"),
    "missing side": (CLEAN.replace("31,north", "31,"), {}, "site is ''.*missing: drop"),
    "infinite": (CLEAN.replace("800", "1e999"), {}, "not a finite number"),
    "dirty": (CLEAN.replace("800", "8_00"), {"missing": "drop"}, "load is '8_00'"),
    "text": (CLEAN, {"exclude": None}, "day is .*text.*exclude"),
    "units": (CLEAN.replace(HEADER, HEADER + "\n,,m/s,kW,K"), {}, "row 2.*units"),
    "labelled totals": (CLEAN + "Total,north,1,2,3", {}, "row 6, sums up"),
    "bare totals": (HEADER + "\na,south,1,2,3" * 6 + "\n,north,6,12,18", {}, "row 8, sums up"),
    "sorted header": ("\n".join([ROWS[0], HEADER, *ROWS[1:]]), {}, "row 1, has numbers above"),
    "no header": ("\n".join(ROWS), {}, "no column 'y'.*header: false"),
    "a value as a name": ("\n".join(r[11:] for r in ROWS), {"response": "3.5"}, "header: false"),
    "numbers alone": ("0.3\t0.6\t15\n0.4\t0.8\t16", {}, "looks like data"),
    "a number as a name": ("0.3,0.6,15\n0.4,0.8,16", {"response": "15"}, "looks like data"),
    "no rows": (HEADER, {}, "no rows"),
    "empty": ("\n", {}, "is empty"),
    "unknown separator": (CLEAN.replace(",", ":"), {}, "set sep"),
    "long separator": (CLEAN, {"sep": "\\t"}, "one character"),
    "other encoding": (CLEAN.encode("utf-16"), {}, "set encoding"),
    "workbook": (b"PK\x03\x04\x14\x00\x00\x00", {}, "is a workbook"),
    "unknown encoding": (CLEAN, {"encoding": "ansi-1"}, "ansi-1 is unknown"),
    "unnamed": (CLEAN.replace("load", ""), {}, "add column_4 to exclude"),
    "one name twice": (CLEAN.replace("load", "Wind speed"), {}, "2 columns named"),
    "misspelt": (CLEAN, {"exclude": ["dya"]}, "named in exclude. Did you mean day"),
    "response as a feature": (CLEAN, {"exclude": None, "features": ["Y"]}, "the response"),
    "both lists": (CLEAN, {"features": ["load"]}, "not both"),
    "two origins": (CLEAN, {"dataset": "iris"}, "given file and dataset and split"),
    "misspelt label": (CLEAN, {"split": 'site in ["south", "nort"]'}, "Did you mean 'north'"),
    "absent number": (
        CLEAN,
        {"split": "load in [15, 801]", "exclude": ["day", "site"]},
        "nearest is 800",
    ),
    "dotted name": (CLEAN, {"split": "Wind.speed > 0"}, "write wind_speed"),
    "split of nothing": (CLEAN, {"split": 'site == "south" and load < −1'}, "target has no rows"),
    "split in two cases": (CLEAN.replace("01,south", "01,South", 1), {}, "one spelling"),
    "day-first dates": (CLEAN.replace("2011-01-31", "31/01/2011"), BY_DATE, "only dates like"),
}


@pytest.mark.parametrize(("content", "options", "message"), REFUSED.values(), ids=REFUSED)
def test_anything_else_is_refused_with_its_cause(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_dropped_rows_are_counted(read):
    domains = read(CLEAN.replace("800", "").replace("2011-01-31", ""), missing="drop")
    assert (domains.y.tolist(), domains.rows_dropped) == ([3.5, -0.001, 6], 1)


def test_a_split_by_date_or_number(read):
    assert read(CLEAN, **BY_DATE).is_target.tolist() == [False, False, True, True]
    domains = read(CLEAN, split="wind_speed < 0.2", exclude=["day", "site"])
    assert domains.is_target.tolist() == [True, True, False, False]
    assert domains.features == ("load",)


def test_two_files_are_matched_by_name(tmp_path):
    source, target = tmp_path / "source.csv", tmp_path / "target.csv"
    source.write_text("a,b,y\n1,2,3\n")
    target.write_text("Y;B;A\n6;5;4\n")
    both = origin(source=source, target=target, response="y")
    domains = load(both)
    assert (domains.X.tolist(), domains.y.tolist()) == ([[1, 2], [4, 5]], [3, 6])
    assert domains.is_target.tolist() == [False, True]

    target.write_text("a,b,c,y\n4,5,0,6\n")
    with pytest.raises(InputError, match=r"target.csv has a column 'c' and source.csv does not"):
        load(both)


def test_a_data_set_keeps_its_own_units():
    from sklearn.datasets import load_diabetes

    X, y = load_diabetes(return_X_y=True, scaled=False)
    domains = load(origin(dataset="diabetes", split="sex == 2"))
    np.testing.assert_array_equal(domains.X, np.delete(X, 1, axis=1))
    np.testing.assert_array_equal(domains.y, y)
    np.testing.assert_array_equal(domains.is_target, X[:, 1] == 2)
