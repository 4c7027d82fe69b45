import csv
import gzip
import io
import itertools
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.sparse
import xlsxwriter
from hypothesis import example, given
from hypothesis import strategies as st

from kinlasso._errors import DataWarning, InputError
from kinlasso._input.limits import LIMITS
from kinlasso._input.tables import open_table
from kinlasso._input.tables.by_feature import read_coefficients, read_groups
from kinlasso._input.tables.sparse import read_sparse
from kinlasso._input.tables.table import as_integers
from kinlasso._printing import escaped, unescaped

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "site,y,dose,sex\nNA,1.5,1200.25,é\n007,-2.25,NA,m\n007,3,0.125,\nNA,4.5,,m\n"
VALUES = {
    "site": ["NA", "007", "007", "NA"],
    "y": [1.5, -2.25, 3, 4.5],
    "dose": [1200.25, None, 0.125, None],
    "sex": ["é", "m", None, "m"],
}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def values(path, **options):
    table = open_table(path, **options)
    frame = table.read({name: "label" if name == "site" else "any" for name in table.columns})
    return frame.fill_nan(None).to_dict(as_series=False)


@pytest.fixture
def file(tmp_path):
    def write(content, name="data [1].csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "thousands spaces": SEMICOLONS.replace("1200", "1\u202f200"),
    "byte-order mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "comments": "# made by a; b; c\n" * 100 + CLEAN,
    "a comment as wide as the header": "# one, two, three, four\n" + CLEAN,
    "cBioPortal": "#Site,Y,Dose,Sex\n#STRING,NUMBER,NUMBER,STRING\n#1,1,1,1\n"
    + CLEAN.replace(",NA,", ",[Not Available],"),
    "write.table": '"site" "y" "dose" "sex"\n"NA" 1.5 1200.25 "é"\n"007" -2.25 NA "m"\n"007" 3 0.125 NA\n'
    '"NA" 4.5  "m"\n',
    "aligned": "site y dose sex\nNA   1.5 1200.25 é\n007 -2.25 NA m \n 007 3 0.125 NA\nNA 4.5 NA m\n",
    "crlf": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "empty rows": CLEAN.replace("m\n", "m\n\n  \n,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "minus sign": CLEAN.replace("-", "−"),
    "dash for empty": CLEAN.replace(",NA,", ",-,"),
    "a formula's error": CLEAN.replace(",NA,", ",#DIV/0!,").replace("0.125,", "0.125,#WERT!"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_reads_like_the_clean_one(file, content):
    assert values(file(content)) == VALUES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Trial 7, export\n\n" + SEMICOLONS, "line 3 .* as the header"),
        ("sep=;\n" + SEMICOLONS, "line 2 .* as the header"),
        ("Patient,,Drug,\n" + CLEAN, "line 2 .* as the header"),
        (CLEAN.replace("\n", "\n,kg,mg,\n", 1), "line 2 .* part of the header: 'kg', 'mg'"),
        (CLEAN + "Total,6.75,1200.375,\n", "line 6 .* totals"),
        ("".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.split())), "column 1 .* no name"),
    ],
    ids=["title", "sep line", "two headers", "units", "totals", "index"],
)
def test_what_surrounds_the_table_is_left_out_with_a_message(file, content, message):
    with pytest.warns(DataWarning, match=message):
        assert values(file(content)) == VALUES


def test_a_task_called_total_is_kept(file):
    assert values(file("site,y\nTotal,1\nb,2\nTotal,3\n"))["y"] == [1, 2, 3]


def test_gzip_and_parquet(file, tmp_path):
    assert values(file(gzip.compress(CLEAN.encode()), "data.CSV.GZ")) == VALUES
    pl.DataFrame(VALUES, strict=False).rename({"y": " y"}).write_parquet(tmp_path / "a[1].parquet")
    assert values(tmp_path / "a[1].parquet") == VALUES


def test_a_workbook(tmp_path):
    path = tmp_path / "data.xlsx"
    with xlsxwriter.Workbook(path) as workbook:
        workbook.add_worksheet("Notes").write_column(0, 0, ["note", "none"])
        other = workbook.add_worksheet("Other")
        other.write_row(0, 0, ["a", "b"])
        other.write_row(1, 0, [1, 2])
        sheet = workbook.add_worksheet("Data")
        for j, (name, column) in enumerate(VALUES.items()):
            sheet.write_column(2, j, [name, *column])
    assert values(path, sheet="Data") == VALUES
    with pytest.warns(DataWarning, match="'Other', the first with a visible table of 3"):
        assert values(path) == {"a": [1], "b": [2]}
    with pytest.raises(InputError, match="nearest is 'Data'"):
        values(path, sheet="data1")


REFUSED = {
    "stray word": ("\n" + CLEAN.replace("-2.25", "high"), r"line 4: column 'y'.*'high'.*--text y"),
    "infinity": (CLEAN.replace("4.5", "inf"), "line 5: column 'y'.*'inf'"),
    "percentages": ("a,b\n1,5%\n2,5%\n3,7%\n", "line 2: column 'b'.*'5%'"),
    "two decimal marks": ("a;b\n1,5;2.5\n2,5;3\n", "line 2: column 'b'.*'2.5'"),
    "short row": (CLEAN + "007,1", "line 6: 2 cells under a header of 4"),
    "long row": (CLEAN.replace("1.5", "1,5"), "line 2: 5 cells under a header of 4"),
    "open quote": (CLEAN.replace("é", '"é'), "line 2.*quotation"),
    "duplicates": (CLEAN.replace("dose", " y"), "2 columns are named 'y'"),
    "no rows": ("a,b\n", "no rows"),
    "empty": ("", "is empty"),
    "binary": (b"PK\3\4\0\0", "binary data.*give it its extension"),
    "NUL": (CLEAN.replace("é", "é\0"), "NUL character, in 'NA,1.5"),
    "last name missing": ("a;b\n1;2;x\n1;3;y\n", "line 2: 3 cells under a header of 2"),
    "bare decimal commas": ("a,b\n1,2,5\n2,3,5\n", "line 2: 3 cells under a header of 2"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_fault_is_named_with_its_line(file, content, message):
    with pytest.raises(InputError, match=message):
        values(file(content))


@pytest.mark.parametrize(
    "name", ["a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.arff", "a.json", "a.feather", "a.parquet", "a.xlsx"]
)
def test_a_file_that_is_not_what_its_name_says(file, name):
    with pytest.raises(InputError, match=name):
        values(file(CLEAN, name))


@pytest.mark.parametrize(("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)])
def test_an_ambiguous_number_needs_the_decimal_mark(file, cell, point, comma):
    path = file(f"a;b\n7;{cell}\n")
    with pytest.raises(InputError, match=r"line 2.*may be.*--decimal"):
        values(path)
    assert (values(path, decimal=".")["b"], values(path, decimal=",")["b"]) == ([point], [comma])


def test_signs_are_levels_and_truths_are_booleans(file):
    assert values(file("a,b\n+,TRUE\n-,false\n-,\n")) == {"a": ["+", "-", "-"], "b": [True, False, None]}


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8),
    st.text(',;|" x', max_size=5),
    st.sampled_from([",.", ";,", "\t,", "\t.", "|.", ",,"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
@example([1.5, 2.25], ", ", ";,", csv.QUOTE_MINIMAL)  # Every row has more commas than separators.
@example([1.5, 2.25], ", ", "\t,", csv.QUOTE_MINIMAL)
def test_any_dialect_gives_back_what_was_written(numbers, word, marks, quoting):
    numbers, label, text = [0.5, *numbers], f"a{word}b", io.StringIO()
    rows = [("site", "y"), *((label, repr(number).replace(".", marks[1])) for number in numbers)]
    csv.writer(text, delimiter=marks[0], quoting=quoting).writerows(rows)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "data.csv")).write_text(text.getvalue(), newline="")
        assert values(path) == {"site": [label] * len(numbers), "y": numbers}


def test_batches_do_not_read_ahead_and_keep_their_line_numbers(file, monkeypatch):
    monkeypatch.setattr("kinlasso._input.tables.text.BATCH_CELLS", 200)
    batches = open_table(file("a,b\n" + "1,2\n" * 250 + "1,oops\n")).batches({"b": "number"})
    assert [len(frame) for frame in itertools.islice(batches, 2)] == [100, 100]
    with pytest.raises(InputError, match="line 252"):
        next(batches)


@pytest.mark.parametrize("limit", ["table columns", "line", "cells"])
def test_limits(file, monkeypatch, limit):
    monkeypatch.setitem(LIMITS, limit, LIMITS[limit]._replace(most=3))
    with pytest.raises(InputError, match="the limit is 3"):
        values(file(CLEAN))


def test_columns_are_found_in_any_case_unless_that_is_ambiguous(file):
    table = open_table(file("Age,x,X,Dose,DOSE\n1,2,3,4,5\n"))
    assert [table.get(name) for name in ("age", "x", "X", "dose")] == ["Age", "x", "X", None]


@pytest.mark.parametrize(
    ("labels", "expected"), [(["10", "-2", "3.0", None], [10, -2, 3, None]), (["007", "7"], ["007", "7"])]
)
def test_labels_become_integers_only_if_nothing_is_lost(labels, expected):
    assert as_integers(pl.Series(labels)).to_list() == expected


def test_tables_by_feature(file):
    assert read_groups(file("Group;Feature\ng;a\ng;b\n;c\n01;a\ng;total\n")) == {
        "g": ["a", "b", "total"],
        "01": ["a"],
    }
    assert read_coefficients(file("feature,coefficient\n(Intercept),3\n'=a,1.5\n")) == {"=a": 1.5}
    with pytest.raises(InputError, match="'a' twice"):
        read_coefficients(file("task,feature,coefficient\nu,a,1\nv,a,2\n"))


def test_only_formulas_are_escaped():
    formulas, plain = ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1"], ["-1", "-", "a=b", "<script>"]
    assert list(map(escaped, formulas + plain)) == [f"'{one}" for one in formulas] + plain
    assert [unescaped(escaped(one)) for one in formulas + plain] == formulas + plain


def test_svmlight_indices_never_shift(file):
    matrix, table = read_sparse(file("1.5 qid:7 1:2\n-1 qid:8 2:3\n", "a.svm"), width=4)
    assert matrix.toarray().tolist() == [[0, 2, 0, 0], [0, 0, 3, 0]]
    assert table.read({"label": "any", "qid": "label"}).rows() == [(1.5, "7"), (-1, "8")]
    with pytest.warns(DataWarning, match="above 1"):
        assert read_sparse(file("1 1:2 5:1\n", "a.svm"), width=2)[0].toarray().tolist() == [[0, 2]]


def test_faulty_sparse_files(file, tmp_path):
    np.savez(tmp_path / "dense.npz", X=np.eye(2))
    np.savez(tmp_path / "outside.npz", format="csr", shape=[1, 2], data=[1.0], indices=[9], indptr=[0, 1])
    scipy.sparse.save_npz(tmp_path / "wide.npz", scipy.sparse.coo_array((1, 10**12)))
    for path in (*tmp_path.glob("*.npz"), file(CLEAN, "text.npz"), file(CLEAN, "text.svm")):
        with pytest.raises(InputError, match=path.name):
            read_sparse(path)
