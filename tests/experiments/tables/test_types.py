"""Files as other programs write them: what they say of types is kept, and the rest is named."""

import bz2
import gzip
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from orchestrator.errors import InputError
from orchestrator.experiments.tables.domains import load
from tests.experiments.tables.test_reading import origin

DATA = np.random.default_rng(0).normal(size=(12, 3)).round(4)
X, Y = DATA[:, :2], DATA[:, 2]
FRAME = pd.DataFrame(DATA, columns=["a", "b", "y"])
CSV = FRAME.to_csv(index=False)
ARFF = "% note\n@RELATION t\n@attribute a real\n@attribute 'b b' numeric\n@attribute y numeric\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(file=None, **options):
    return load(origin(file=file, **{"response": "y"} | options))


def write(name, content):
    with open(name, "wb") as file:  # noqa: PTH123
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def parquet(name, **columns):
    pq.write_table(pa.table({"a": X[:, 0], "y": Y, **columns}), name)
    return name


LIBSVM = "".join(f"{y} 1:{a} 2:{b}\n" for a, b, y in DATA)
READ = {
    "t.npz": (lambda name: np.savez_compressed(name, X=X.astype(">f8"), y=Y[:, None]), {}),
    "names.npz": (lambda name: np.savez(name, X=X, y=Y, names=["a", "b"]), {"exclude": "names"}),
    "t.svm": (lambda name: dump_svmlight_file(X, Y, name, comment="from zero"), {}),
    "t.libsvm.bz2": (lambda name: write(name, bz2.compress(LIBSVM.encode())), {}),
    "housing_scale": (lambda name: write(name, LIBSVM), {"format": "libsvm"}),
    "t.arff": (lambda name: write(name, f"{ARFF}@data\n{CSV[6:]}".replace("\n", "\r\n")), {}),
    "commas.txt": (lambda name: np.savetxt(name, DATA, delimiter=",", header="a,b,y"), {}),
    "ascii.mat": (lambda name: write(name, CSV), {}),
    "joined.csv": (
        lambda name: write(
            name, "\ufeff".join(FRAME[i : i + 4].to_csv(index=False) for i in (0, 4, 8))
        ),
        {},
    ),
}


@pytest.mark.parametrize("name", READ)
def test_each_format_gives_its_numbers(name):
    save, options = READ[name]
    save(name)
    found = read(name, **options)
    np.testing.assert_array_equal(np.column_stack([found.X, found.y]), DATA)
    assert found.rows_dropped == 0


R_TABLE = '"a" "b" "y"\n' + FRAME.rename(lambda i: f"r{i}").to_csv(sep=" ", header=False)
REFUSED = {
    "r.txt": (lambda name: write(name, R_TABLE), "row names"),
    "n.txt": (lambda name: np.savetxt(name, DATA, header="a b y"), "a # before its header"),
    "two.txt": (
        lambda name: write(name, (CSV + "b,a,y\n1,2,3").replace(",", " ")),
        "row 14, is a second",
    ),
    "a1a": (lambda name: write(name, LIBSVM), "Set format: libsvm"),
    "weka.txt": (lambda name: write(name, ARFF), "Set format: arff"),
    "t.mat": (lambda name: savemat(name, {"X": X}), "is a MATLAB file"),
    "t.npy": (lambda name: np.save(name, DATA), "is one NumPy array"),
    "t.dta": (FRAME.to_stata, "is a Stata file"),
    "t.feather": (FRAME.to_feather, "is Arrow or Feather"),
    "t.json": (FRAME.to_json, "is JSON"),
    "t.jsonl": (lambda name: FRAME.to_json(name, orient="records", lines=True), "is JSON"),
    "t.html": (FRAME.to_html, "is HTML"),
    "t.rds": (lambda name: write(name, gzip.compress(b"X\n\0\0\0\3")), "is R data"),
    "t.bin": (lambda name: write(name, pickle.dumps(FRAME)), "is a Python pickle"),
    "t.csv.tar.gz": (FRAME.to_csv, "is an archive"),
    "t.parquet.gz": (lambda name: write(name, gzip.compress(b"PAR1")), "Unpack it"),
    "objects.npz": (lambda name: np.savez(name, X=X.astype(object), y=Y), "Object arrays"),
    "uneven.npz": (lambda name: np.savez(name, X=X[:5], y=Y), r"X is of shape \(5, 2\)"),
    "empty.npz": (np.savez, "has no rows"),
    "text.npz": (lambda name: write(name, CSV), "cannot be read"),
    "wide.svm": (lambda name: write(name, "1 2000000000:1\n"), "unpacks to over"),
    "text.svm": (lambda name: write(name, CSV), "cannot be read"),
    "long.arff": (lambda name: write(name, ARFF + "@data\n1,2,3\n1,2,3,4\n"), "in line 8"),
    "cut.arff": (lambda name: write(name, ARFF), "cannot be read"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_true_cause(name):
    save, cause = REFUSED[name]
    save(name)
    with pytest.raises(InputError, match=cause) as refusal:
        read(name, sep=" ")
    assert "encoding" not in str(refusal.value)


def test_an_index_that_one_libsvm_file_lacks_is_zero_there():
    found = read(source=write("s.svm", "1 1:2 3:4\n2 2:5\n"), target=write("t.svm", "3 1:6\n"))
    assert found.features == ("x1", "x2", "x3")
    np.testing.assert_array_equal(found.X, [[2, 0, 4], [0, 5, 0], [6, 0, 0]])


@pytest.mark.parametrize("kind", [pa.int8(), pa.float64()])
def test_an_integer_category_with_a_gap_shares_its_levels(kind):
    source = parquet("s.parquet", site=pa.array([1, 2, 10, None] * 3, kind))
    target = parquet("t.parquet", site=[1, 2, 10] * 4)
    found = read(source=source, target=target, categories="site", missing="impute")
    assert found.levels[1] == ("1", "10", "2")
    np.testing.assert_array_equal(found.X[:, 1], [0, 2, 1, np.nan] * 3 + [0, 2, 1] * 4)


def test_labels_that_the_file_declares_are_categories_although_they_are_digits():
    codes = [1, 2, 5] * 4
    for name, labels in {"numbers.parquet": codes, "text.parquet": map(str, codes)}.items():
        FRAME.assign(b=pd.Categorical(list(labels))).to_parquet(name)
    head = ARFF.replace("'b b' numeric", "b {1,2,5}") + "@data\n"
    write("t.arff", head + FRAME.assign(b=codes).to_csv(index=False, header=False))
    for name in ("numbers.parquet", "text.parquet", "t.arff"):
        assert read(name).levels == ((), ("1", "2", "5"))
    np.testing.assert_array_equal(read("t.arff", response="b").y, codes)


def test_decimals_periods_and_a_named_range_keep_their_meaning():
    months = pd.period_range("2020-01", periods=12, freq="M")
    table = FRAME.assign(b=[Decimal("1.50")] * 12, month=months).rename_axis("case")
    table.to_parquet("t.parquet")
    found = read("t.parquet", features=["case", "b"], split='month > "2020-09"', decimal=",")
    np.testing.assert_array_equal(found.X, [[i, 1.5] for i in range(12)])
    assert found.is_target.sum() == 3


@pytest.mark.parametrize(
    "odd",
    [
        pa.array([b"\xff"] * 12),
        pa.array([[1.0, 2.0]] * 12),
        pa.array([{"a": 1}] * 12),
        pa.array([2**30] * 12, pa.date32()),
        pa.array([1] * 12, pa.time64("ns")),
    ],
    ids=lambda odd: str(odd.type),
)
def test_a_column_of_an_unusual_type_matters_only_if_it_is_used(odd):
    assert read(parquet("t.parquet", odd=odd), exclude="odd").features == ("a",)
    with pytest.raises(InputError, match=r"odd is of type .*exclude"):
        read("t.parquet", categories="odd")


@pytest.mark.parametrize("column", ["A", "B", "C"])
def test_an_error_cell_is_neither_missing_nor_a_label(column):
    book = Workbook()
    for row in [["a", "site", "y"], *([a, "ab"[i % 2], y] for i, (a, _, y) in enumerate(DATA))]:
        book.active.append(row)
    book.active[f"{column}4"], book.active["A6"] = "#DIV/0!", "#N/A"
    book.save("t.xlsx")
    with pytest.raises(InputError, match=r"row 4: \w+ is '#DIV/0!', a formula's error"):
        read("t.xlsx", missing="drop")
    assert read("t.xlsx", missing="drop", missing_values="#DIV/0!").rows_dropped == 2


def test_arff_may_have_dates_strings_quotes_and_sparse_rows():
    text = """@relation t
        @attribute day DATE "yyyy-MM-dd"
        @attribute note string
        @attribute 'date site' {Zürich, 'near bay'}
        @attribute x integer
        @attribute y real
        @data
        2020-01-31,a,Zürich,1.5,2
        2020-02-01,'b, c','near bay',?,3
        {0 2020-03-01, 1 d, 4 7}
    """.replace("        ", "")
    found = read(
        write("t.arff", text), exclude="note", split='day > "2020-01-31"', missing="impute"
    )
    assert found.levels == (("Zürich", "near bay"), ()) and found.is_target.tolist() == [0, 1, 1]
    np.testing.assert_array_equal(found.X, [[0, 1.5], [1, np.nan], [0, 0]])
    np.testing.assert_array_equal(found.y, [2, 3, 7])
