import sys
import tempfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from hypothesis import example, given
from hypothesis import strategies as st

from kinlasso._errors import DataWarning, InputError
from kinlasso._input.tables import open_table
from kinlasso._input.tables.table import as_integers

pytestmark = pytest.mark.filterwarnings("error")


def read(path, kind="any", **options):
    table = open_table(path, **options)
    return table.read(dict.fromkeys(table.columns, kind)).fill_nan(None)


def values(path, kind="any", **options):
    return read(path, kind, **options).to_dict(as_series=False)


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "data.txt").write_text(text, encoding)
        return tmp_path / "data.txt"

    return write


FROM_R = {
    "write.table": '"y" "the site"\n"1" 1.5 "a, b"\n"2" 2.5 "c d"\n',
    "decimal commas": '"y" "the site"\n"1" 1,5 "a, b"\n"2" 2,5 "c d"\n',
    "tabs": "y\tthe site\n1\t1.5\ta, b\n2\t2.5\tc d\n",
    "commas": '"y","the site"\n"1",1.5,"a, b"\n"2",2.5,"c d"\n',
    "write.csv": '"","y","the site"\n"1",1.5,"a, b"\n"2",2.5,"c d"\n',
}


@pytest.mark.parametrize("text", FROM_R.values(), ids=FROM_R)
def test_the_row_names_of_r_are_left_out(file, text):
    with pytest.warns(DataWarning, match="column 1 .* no name"):
        assert values(file(text)) == {"y": [1.5, 2.5], "the site": ["a, b", "c d"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"a" "b"\n1 "5\\" disk"\n', {"a": [1], "b": ['5" disk']}),
        ("a\tb\n1\t2\t\n3\t4\t\n", {"a": [1, 3], "b": [2, 4]}),
        ("the site\nNew York\nLos Angeles\n", {"the site": ["New York", "Los Angeles"]}),
        ("#id,y\na,1\nb,2\n", {"#id": ["a", "b"], "y": [1, 2]}),
        ("#id,y\na,NA\nb,2\n", {"#id": ["a", "b"], "y": [None, 2]}),
        ("## from a, b\n#id,y\na,1\nb,2\n", {"#id": ["a", "b"], "y": [1, 2]}),
        ("#id,y\n#a,1\nb,2\nc,3\n", {"#id": ["#a", "b", "c"], "y": [1, 2, 3]}),
        ("#id,y\n#a,1\n#b,2\n", {"#id": ["#a", "#b"], "y": [1, 2]}),
        ("#id,g\na,u\nb,v\n", {"#id": ["a", "b"], "g": ["u", "v"]}),
        ("#Id,G\n#1,1\nid,g\na,u\n", {"id": ["a"], "g": ["u"]}),
        (f"a,b\n1,{'x' * 200_000}\n", {"a": [1], "b": ["x" * 200_000]}),
    ],
    ids=lambda case: repr(case)[:30],
)
def test_headers_and_cells_that_look_like_something_else(file, text, expected):
    assert values(file(text)) == expected


@pytest.mark.full
@given(
    st.text(st.characters(codec="utf-8", min_codepoint=128), min_size=1), st.sampled_from(["utf-8", "utf-16"])
)
@example("Ã©", "utf-8")
@example("±§¶×÷" * 9, "utf-8")
def test_unicode_is_never_misread(word, encoding):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "data.csv")).write_text(f"a,b\n1,x{word}x\n", encoding)
        assert values(path, "label")["b"] == pl.Series([f"x{word}x"]).str.normalize("NFC").to_list()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
def test_the_sample_for_the_encoding_may_end_anywhere(file, monkeypatch, encoding):
    word = "é€x中😀é"
    path = file("\ufeff" * encoding.endswith("be") + "a,b\n" + f"1,{word}\n" * 9, encoding)
    for size in range(32, 72, 2):
        monkeypatch.setattr("kinlasso._input.tables.delimited.SAMPLE_BYTES", size)
        assert values(path)["b"] == [word] * 9


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "txt": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_codes_for_missing_values_and_labels_in_every_format(tmp_path, suffix):
    frame = pd.DataFrame({"x": [1.5, -9999, 2.25], "n": [-9999, 1, 2], "t": ["a", "b", "Refused"]})
    frame["day"] = [date(2020, 1, 31), date(2020, 2, 1), date(2020, 2, 1)]
    WRITERS[suffix](frame, path := tmp_path / f"data.{suffix}")
    na = ["-9999.00", "refused"]
    found = values(path, na=na)
    assert [found[name] for name in "xnt"] == [[1.5, None, 2.25], [None, 1, 2], ["a", "b", None]]
    assert values(path, "label", na=na) == {
        "x": ["1.5", None, "2.25"],
        "n": [None, "1", "2"],
        "t": ["a", "b", None],
        "day": ["2020-01-31", "2020-02-01", "2020-02-01"],
    }


def test_the_sheet_is_the_first_that_shows_data_and_merged_cells_label_each_row(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "data.xlsx") as workbook:
        chart = workbook.add_chart({"type": "line"})
        chart.add_series({"values": "=Data!$C$3:$C$6"})
        workbook.add_chartsheet().set_chart(chart)
        hidden = workbook.add_worksheet("Lists")
        hidden.write_column(0, 0, ["codes", 1, 2])
        hidden.hide()
        workbook.add_worksheet("Empty")
        sheet = workbook.add_worksheet("Data")
        sheet.write_row("B2", ["site", "y"])
        sheet.write_column("C3", [1, 2, 3, 4])
        sheet.merge_range("B3:B5", "north")
    with pytest.warns(DataWarning, match="Reading 'Data'"):
        assert values(path) == {"site": ["north"] * 3 + [None], "y": [1, 2, 3, 4]}
    assert values(path, sheet="Lists") == {"codes": [1, 2]}


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "csv"])
def test_durations_are_days_and_times_stay_times(tmp_path, suffix):
    columns = {
        "span": [timedelta(hours=6), timedelta(days=400, hours=12)],
        "at": [time(8, 30), time(17, 45)],
        "when": [datetime(2020, 1, 31), datetime(2020, 1, 31, 12)],
    }
    path = tmp_path / f"data.{suffix}"
    if suffix == "xlsx":
        with xlsxwriter.Workbook(path) as workbook:
            sheet = workbook.add_worksheet()
            for j, (name, style) in enumerate(
                zip(columns, ["[h]:mm", "hh:mm", "yyyy-mm-dd hh:mm"], strict=True)
            ):
                sheet.write_column(0, j, [name, *columns[name]], workbook.add_format({"num_format": style}))
    else:
        WRITERS[suffix](pd.DataFrame(columns), path)
    assert values(path)["span"] == [0.25, 400.5]
    labels = values(path, "label")
    assert labels["at"] == ["08:30:00", "17:45:00"]
    assert list(map(datetime.fromisoformat, labels["when"])) == columns["when"]


@pytest.mark.parametrize("index", [pd.RangeIndex(7, 0, -4, name="id"), pd.Index(["7", "3"], name="id")])
def test_parquet_from_pandas(tmp_path, index):
    big = [2**53 + 1, 2**53]
    frame = pd.DataFrame({"stage": pd.Categorical([2, 1]), "n": [2, 1], "big": big})
    frame["dose"] = [Decimal("1.50"), Decimal("2.00")]
    frame.set_axis(index).to_parquet(path := tmp_path / "data.parquet")
    assert open_table(path).row_names == ("id",)
    assert (read(path)["stage"].dtype, read(path)["n"].dtype) == (pl.Categorical, pl.Int64)
    labels = read(path, "label")
    assert (labels["id"].to_list(), labels["stage"].to_list()) == (["7", "3"], ["2", "1"])
    assert as_integers(labels["big"]).to_list() == big
    assert list(map(float, labels["dose"])) == [1.5, 2]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_and_declared_missing_codes(tmp_path, suffix):
    code, declared = {
        "sav": (9, {"missing_ranges": {"sex": [9]}}),
        "dta": ("a", {"missing_user_values": {"sex": ["a"]}}),
    }[suffix]
    frame = pd.DataFrame({"sex": [1, 2, code], "age": [50.5, 999, 61]})
    labels = {"sex": {1: "male", 2: "female", code: "not asked"}, "age": {999: "refused"}}
    WRITERS[suffix](frame, path := tmp_path / f"data.{suffix}", variable_value_labels=labels, **declared)
    with pytest.warns(DataWarning, match=r"'age'.*999 = 'refused'"):
        assert values(path) == {"sex": ["male", "female", None], "age": [50.5, None, 61]}
    assert values(path, na=["999"])["age"] == values(path, na=["refused"])["age"] == [50.5, None, 61]
    with pytest.warns(DataWarning, match=r"'age'.*999 = 'refused'"):
        assert values(path, "number") == {"sex": [1, 2, None], "age": [50.5, None, 61]}


def test_a_foreign_file_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    (path := tmp_path / "data.sas7bdat").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="cannot be read as a file of SAS"):
        open_table(path)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"pip install 'kinlasso\[readstat\]'"):
        open_table(path)
