"""Files as surveys, laboratories, other countries and other programs save them."""

import bz2
import gzip
import lzma
import os
import threading

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from kinlasso import TransferRegressor
from kinlasso._errors import DataWarning, InputError, quiet
from kinlasso._input.tables import open_table

pytestmark = pytest.mark.filterwarnings("error")


def values(path, kind="any", **options):
    table = open_table(path, **options)
    return table.read(dict.fromkeys(table.columns, kind)).fill_nan(None).to_dict(as_series=False)


@pytest.fixture
def file(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def labelled(labels):
    return "place;dose\r\n" + "".join(f"{label};{i},5\r\n" for i, label in enumerate(labels))


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(("cp1252", words) for words in ("é m", "Genève Bern", "Logroño Lugo", "Tromsø Oslo", "µg g")),
        ("cp1250", "Plzeň Győr Łódź"),
        ("cp1251", "да нет"),
        ("cp1253", "Αθήνα Πάτρα"),
        ("cp1254", "kadın erkek"),
        ("cp932", "喫煙 非喫煙"),
        ("cp949", "서울 부산"),
        ("gb18030", "北京 上海"),
    ],
)
def test_a_code_page_is_read_and_named(file, encoding, words):
    labels = words.split() * 40
    with pytest.warns(DataWarning, match=f"as {encoding}.*--encoding"):
        assert values(file(labelled(labels).encode(encoding)))["place"] == labels


@pytest.mark.parametrize(("encoding", "word"), [("utf-8", "é"), ("cp1252", "Zürich"), ("cp1251", "Москва")])
def test_the_first_letter_beyond_ascii_may_be_far_down_a_pipe(tmp_path, encoding, word):
    os.mkfifo(pipe := tmp_path / "pipe")
    content = labelled(["a plain and rather long label"] * 10_000 + [word]).encode(encoding)
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    with quiet():
        assert values(pipe)["place"][-1] == word


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text(file, suffix, module):
    path = file(module.compress(labelled(["Łódź"]).encode("utf-16")), f"data.csv.{suffix}")
    assert values(path) == {"place": ["Łódź"], "dose": [0.5]}


@pytest.mark.parametrize(("written", "given"), [("cp1257", "windows-1257"), ("utf-8-sig", "utf8")])
def test_the_encoding_can_be_given(file, written, given):
    assert values(file(labelled(["Rīga"]).encode(written)), encoding=given)["place"] == ["Rīga"]


@pytest.mark.parametrize(
    ("given", "message"), [("utf-8", "not utf-8"), ("ansi-7", "ansi-7 is unknown"), ("hex", "is unknown")]
)
def test_a_wrong_encoding_is_refused(file, given, message):
    with pytest.raises(InputError, match=message):
        values(file(labelled(["Zürich"]).encode("cp1252")), encoding=given)


def test_a_letter_past_the_sample_is_utf_8_or_refused(file, monkeypatch):
    monkeypatch.setattr("kinlasso._input.tables.delimited.SAMPLE_BYTES", 32)
    text = labelled(["a"] * 9 + ["Zürich"])
    assert values(file(text))["place"][-1] == "Zürich"
    with pytest.raises(InputError, match="--encoding"):
        values(file(text.encode("cp1252")))


HEADER = "id,age,smoker,y\n"
BODY = "".join(f"p{i},{30 + i},{'yes' if i % 2 else 'no'},{i}.5\n" for i in range(12))
UNDER_THE_HEADER = {
    "Qualtrics": "Response ID,Your age,Do you smoke?,10\n" + ",".join(['"{""ImportId"":""Q""}"'] * 4) + "\n",
    "SurveyMonkey": ",Open-Ended Response,Response,\n",
    "units": ",years,,mmol/L\n",
    "one unit": ",,,[a.u.]\n",
    "a currency": ",,,$\n",
    "REDCap": "Record ID,Age at entry,Smoker?,Score\n",
    "labels and units": "Record,Age at entry,Smoker?,Score\n-,years,-,kg\n",
    "types": "string,numeric,factor,numeric\n",
    "the names again": HEADER * 2,
}


@pytest.mark.parametrize("rows", UNDER_THE_HEADER.values(), ids=UNDER_THE_HEADER)
def test_rows_that_describe_the_columns_are_skipped(file, rows):
    clean = values(file(HEADER + BODY))
    with pytest.warns(DataWarning, match="Skipped lines? 2 "):
        assert values(file(HEADER + rows + BODY)) == clean


def test_questions_above_nothing_but_categories(file):
    with pytest.warns(DataWarning, match="Skipped line 2 "):
        found = values(file("a,b,c\nSmoke?,Run?,Swim?\n" + "yes,no,no\nno,no,yes\n" * 3))
    assert found["b"] == ["no"] * 6


@pytest.mark.parametrize(
    "row", ["p,high,no,1.5", "p,high,,", "p,high,no,low", "p,refused,,refused", "p,<18,,<0.1", "p,years,,2"]
)
def test_a_first_row_of_data_with_stray_words_is_refused(file, row):
    with pytest.raises(InputError, match="line 2: column 'age'"):
        values(file(f"{HEADER}{row}\n{BODY}"))


@pytest.mark.parametrize("row", ["p,NA,ex,", "p,refused,ex,unknown", "p,3,Response,1", "p,3,smoker,1"])
def test_an_unusual_first_row_of_data_is_kept(file, row):
    assert len(values(file(f"{HEADER}{row}\n{BODY}"), na=["refused", "unknown"])["id"]) == 13


@pytest.mark.parametrize("times", [["Before"], ["Before", "After"]])
@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_a_header_of_merged_cells(tmp_path, suffix, times):
    names = ["site", *(f"{time} {part}" for time in times for part in ("sys", "dia")), "y"]
    path, row = tmp_path / f"data.{suffix}", range(len(names))
    if suffix == "csv":
        header = f"site,{',,'.join(times)},,y\n,{'sys,dia,' * len(times)}\n"
        path.write_text(header + f"{','.join(map(str, row))}\n" * 4)
    else:
        with xlsxwriter.Workbook(path) as workbook:
            sheet = workbook.add_worksheet()
            sheet.merge_range(0, 0, 1, 0, "site")
            sheet.merge_range(0, row[-1], 1, row[-1], "y")
            for k, time in enumerate(times):
                sheet.merge_range(0, 2 * k + 1, 0, 2 * k + 2, time)
                sheet.write_row(1, 2 * k + 1, ["sys", "dia"])
            for i in range(2, 6):
                sheet.write_row(i, 0, row)
    with pytest.warns(DataWarning, match="Skipped line 2 "):
        assert values(path) == {name: [j] * 4 for j, name in enumerate(names)}


@pytest.mark.parametrize("word", ["<1.1", "> 200", "≤0.5", "<=0.5", "<LOD", "<5 mg/L", "n.d.", "BLQ"])
def test_a_column_that_is_mostly_beyond_a_limit_is_refused(file, word):
    cells = ["1.7", "3.38", *[word] * 18]
    with pytest.raises(InputError, match=f"line 4: column 'crp'.*'{word}'.*half of it.*--text crp"):
        values(file("crp,y\n" + "".join(f"{cell},1\n" for cell in cells)))
    with pytest.raises(InputError, match=f"row 2 .*'{word}'"):
        TransferRegressor().fit(pl.DataFrame({"crp": cells}), range(20))


def test_one_word_among_many_different_numbers_is_refused_however_common(file):
    with pytest.raises(InputError, match="'negative'"):
        values(file("crp,y\n" + "".join(f"{i}.5,1\n" + "negative,1\n" * 3 for i in range(10))))


@pytest.mark.parametrize(
    "levels", ["<18 18-65 >65", "<65 ≥65", "0 1-5 >5 >5", "<1:10 1:20 1:40", "neg neg neg 1 2"]
)
def test_bands_and_titres_are_categories(file, levels):
    cells = levels.split() * 3
    assert values(file("a,y\n" + "".join(f"{cell},1\n" for cell in cells)))["a"] == cells


def test_the_error_of_a_formula_is_no_task(file):
    assert values(file("site,y\nNA,1\n#REF!,2\n#N/A,3\n"), "label")["site"] == ["NA", None, None]


def test_arff_keeps_its_categories_in_their_order(file):
    head = "% note\n@relation r\n@attribute grade {3,1}\n@attribute 'the dose' numeric\n@data\n"
    path = file(head + "1,2.5\n?,?\n3,-9\n", "data.arff")
    assert values(path, na=["-9"]) == {"grade": ["1", None, "3"], "the dose": [2.5, None, None]}
    assert open_table(path).read({"grade": "any"}).dtypes == [pl.Enum(["3", "1"])]


WRITERS = {
    "feather": pd.DataFrame.to_feather,
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_arrow_and_json(tmp_path, suffix):
    columns = {"site": ["é", "b", "b"], "y": [1.5, None, 3]}
    WRITERS[suffix](pd.DataFrame(columns, [7, 2, 4]), tmp_path / f"data.{suffix}")
    assert values(tmp_path / f"data.{suffix}") == columns


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"a": pd.Categorical([1, 2])}),
        pd.DataFrame({"a": pd.period_range("2020-01", periods=2, freq="M")}),
        pd.DataFrame({"a": [1, 2]}, pd.Index(["u", "v"], name="record")),
    ],
)
def test_what_arrow_would_lose_of_a_pandas_frame_is_refused(tmp_path, frame):
    frame.to_feather(tmp_path / "data.feather")
    with pytest.raises(InputError, match=r"read_feather\('.*data.feather'\).to_parquet"):
        values(tmp_path / "data.feather")


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_other_shapes_of_json_are_refused(tmp_path, orient):
    pd.DataFrame({"a": [1, 2], "b": [3, 4]}).to_json(tmp_path / "data.json", orient=orient)
    with pytest.raises(InputError, match='orient="records"'):
        values(tmp_path / "data.json")


@pytest.mark.parametrize(
    ("name", "advice"),
    [("a.rds", "readRDS"), ("a.RData", "load"), ("a.h5ad", "read_h5ad"), ("a.tar.gz", "Unpack")],
)
def test_a_format_that_is_not_read_comes_with_its_conversion(file, name, advice):
    with pytest.raises(InputError, match=advice):
        values(file(gzip.compress(b"X\n\0\0"), name))


@pytest.mark.parametrize(
    "text",
    [
        "site,sex,smokes\nnorth,f,yes\n" + "south,m,no\n" * 3,
        "sex,smoker\nf,smoker\nm,non-smoker\nf,non-smoker\n",
        "sex,y\nf,Response\n" + "f,No response\nm,No response\n" * 40,
    ],
)
def test_a_first_row_of_rare_levels_is_data(file, text):
    assert {len(column) for column in values(file(text)).values()} == {text.count("\n") - 1}
