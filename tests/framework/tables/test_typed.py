"""The types, formats, labels and encodings of Stata, SPSS, SAS and Parquet."""

import struct
from datetime import date, datetime
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from kinlasso._errors import DataWarning, InputError
from kinlasso._input.tables import open_table

pytestmark = pytest.mark.filterwarnings("error")

WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}


def column(path, name="x", kind="any", **options):
    return open_table(path, **options).read({name: kind})[name]


def cells(*arguments, **options):
    return column(*arguments, **options).to_list()


@pytest.fixture
def saved(tmp_path):
    def write(suffix, x, display=None, labels=None):
        options = {"variable_format": {"x": display}} if display else {}
        options |= {"variable_value_labels": {"x": labels}} if labels else {}
        WRITERS[suffix](pd.DataFrame({"x": x, "y": 1.5}), path := tmp_path / f"data.{suffix}", **options)
        return path

    return write


DAYS = (date(2020, 4, 1) - date(1960, 1, 1)).days
SPSS_SECONDS = (datetime(2020, 4, 1) - datetime(1582, 10, 14)).total_seconds()
DATES = [
    *[("dta", name, DAYS, "2020-04-01") for name in ("%td", "%tdDD/NN/CCYY", "%-td", "%dM_d,_CY")],
    ("dta", "%tm", -1, "1959-12-01"),
    ("dta", "%tmCCYY-NN", 723, "2020-04-01"),
    ("dta", "%tq", 241, "2020-04-01"),
    ("dta", "%th", 121, "2020-07-01"),
    ("dta", "%tw", 3122, "2020-01-15"),
    ("dta", "%tbnyse", 15, "15"),
    ("dta", "%tcDDmonCCYY_HH:MM", DAYS * 86_400_000 + 1500, "2020-04-01 00:00:01.500000"),
    ("dta", "%tcHH:MM", DAYS * 86_400_000 + 3_600_000, "01:00:00"),
    *[("sav", name, SPSS_SECONDS, "2020-04-01") for name in ("MOYR8", "QYR8", "WKYR10", "EDATE10")],
    ("sav", "DATETIME23.2", SPSS_SECONDS + 60.25, "2020-04-01 00:01:00.250000"),
    ("sav", "TIME8", 30_600, "08:30:00"),
    *[("xpt", name, DAYS, "2020-04-01") for name in ("MMYY7.", "YYQ6.", "date9.", "E8601DA10.", "NLDATE20.")],
    ("xpt", "DTDATE9.", DAYS * 86_400 + 60, "2020-04-01 00:01:00"),
    ("xpt", "TOD8.", DAYS * 86_400 + 60, "00:01:00"),
]


@pytest.mark.parametrize(("suffix", "display", "stored", "label"), DATES)
def test_a_date_in_any_display_format_is_a_date(saved, suffix, display, stored, label):
    path = saved(suffix, [stored, np.nan], display)
    assert column(path).dtype in (pl.Date, pl.Datetime, pl.Time)
    assert cells(path, kind="label") == [label, None]


@pytest.mark.parametrize("display", ["%td", "%tm", "%tc"])
def test_a_date_beyond_the_calendar_is_empty(saved, display):
    assert cells(saved("dta", [0, 1e18], display), kind="label") == ["1960-01-01", None]


@pytest.mark.parametrize(("suffix", "display"), [("dta", "%ty"), ("dta", "%9.0g"), ("xpt", "DOLLAR8.2")])
def test_other_display_formats_keep_their_numbers(saved, suffix, display):
    assert cells(saved(suffix, [2005.0], display)) == [2005]


@pytest.mark.parametrize(
    ("suffix", "display", "hours"),
    [
        ("sav", "DTIME11", 12),
        ("sav", "TIME8", 36),
        ("xpt", "TIME8.", -3),
        ("xpt", "HHMM5.", 24),
        ("xpt", "MMSS8.", 3),
    ],
)
def test_durations_are_days(saved, suffix, display, hours):
    assert cells(saved(suffix, [21_600, hours * 3600, np.nan], display)) == [0.25, hours / 24, None]
    assert cells(saved(suffix, [21_600.0], display), kind="number") == [0.25]


def test_a_code_is_found_in_any_precision(tmp_path):
    single = pd.DataFrame({"x": np.float32([-99.9, 0.1, 123_456_792])})
    single.to_stata(tmp_path / "single.dta")
    single.astype(float).to_parquet(tmp_path / "widened.parquet")
    single.astype(float).to_csv(tmp_path / "widened.csv", index=False)
    single[:2].astype(np.float16).to_parquet(tmp_path / "half.parquet")
    for path in tmp_path.iterdir():
        found = column(path, na=["-99.9"]).fill_nan(None)
        assert found.is_null().arg_true().to_list() == [0], path.name
    assert cells(tmp_path / "single.dta", kind="label") == ["-99.9", "0.1", "123456792"]
    pl.DataFrame({"x": [1e8]}).write_parquet(path := tmp_path / "whole.parquet")
    assert cells(path, na=["99999999"]) == [1e8]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_codes_that_share_a_label_stay_apart(saved, suffix):
    labels = {1: "General", 2: "General", 3: "Royal", 4: "general"}
    path = saved(suffix, [1, 2, 3, 4], labels=labels)
    for kind in ("any", "label"):
        with pytest.warns(DataWarning, match="share a label"):
            assert cells(path, kind=kind) == ["General (1)", "General (2)", "Royal", "general (4)"]
    assert cells(path, na=["general"]) == [None, None, "Royal", None]
    with pytest.warns(DataWarning, match="share a label"):
        assert cells(saved(suffix, [2], labels=labels), kind="label") == ["General (2)"]


def test_a_refusal_is_empty_where_numbers_are_asked_for(saved):
    path = saved("sav", [1, 7, 9], labels={1: "never", 7: "always", 9: "refused"})
    with pytest.warns(DataWarning, match="9 = 'refused'"):
        assert cells(path, kind="number") == [1, 7, None]


def with_bytes(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new))
    return path


@pytest.mark.parametrize("suffix", WRITERS)
def test_text_in_another_encoding_is_read_with_its_name_or_left_unread(saved, suffix):
    path = with_bytes(saved(suffix, ["Z?rich", "Bern"]), b"Z?rich", b"Z\xfcrich")
    with pytest.raises(InputError, match=r"--encoding.* in 'x', which --drop"):
        column(path)
    assert cells(path, "y") == [1.5, 1.5]
    assert cells(path, encoding="latin-1") == ["Zürich", "Bern"]
    with pytest.raises(InputError, match="in the encoding 'klingon'"):
        column(path, encoding="klingon")


@pytest.mark.parametrize(
    ("encoding", "word"), [("mac_roman", "Zürich"), ("euc_kr", "서울"), ("sjis", "東京"), ("cp1251", "Киев")]
)
def test_encodings_have_the_names_that_they_have_for_text(saved, encoding, word):
    stored = word.encode(encoding)
    path = with_bytes(saved("xpt", ["?" * len(stored)]), b"?" * len(stored), stored)
    assert cells(path, encoding=encoding) == [word]


def test_a_message_names_an_encoding_that_is_not_unicode(tmp_path):
    frame = pd.DataFrame({"x": ["Zürich"], "plain": ["Bern"]})
    frame.to_stata(path := tmp_path / "data.dta", version=117)
    with pytest.warns(DataWarning, match="as WINDOWS-1252. --encoding"):
        assert cells(path) == ["Zürich"]
    assert cells(path, "plain") == ["Bern"]
    frame.to_stata(path, version=118)
    assert cells(path) == ["Zürich"]


def write_catalog(path, name, code, label):
    """Write a SAS catalog in Windows-1252, with one format that labels one code of text."""
    size = 4096
    file = bytearray(5 * size)  # A header and four pages

    def put(at, layout, *values):
        struct.pack_into("<" + layout, file, at, *values)

    put(12, "20s", bytes.fromhex("c2ea8163b31411cfbd92080009c7318c181f1011"))
    put(37, "B32xB", 1, 62)
    put(196, "3I8x8s", size, size, 4, b"9.0401M6")
    put(2 * size + 856, "4sIH40xc", b"XLSR", 4, 16, b"O")
    block = 4 * size + 32
    put(block - 10, "H", 256)
    put(block + 8, "8s22x2I", name.ljust(8), 1, 1)
    put(block + 108, "H18x16s", 32, code.ljust(16))
    put(block + 152, f"H{len(label)}s", len(label), label)
    path.write_bytes(file)


@pytest.mark.parametrize("display", ["$A.", "$A8.", "$a8."])
def test_a_sas_format_keeps_its_labels_whatever_its_width(saved, tmp_path, display):
    write_catalog(tmp_path / "formats.sas7bcat", b"$A", b"z", b"Z\xfcrich")
    path = saved("xpt", ["z", "b"], display)
    with pytest.warns(DataWarning, match="formats.sas7bcat as WINDOWS-1252"):
        assert cells(path) == ["Zürich", "b"]
    assert cells(path, encoding="cp1251") == ["Zьrich", "b"]


def test_an_unreadable_catalog_matters_only_to_a_column_that_uses_it(saved, tmp_path):
    (tmp_path / "formats.sas7bcat").write_text("not a catalog")
    assert cells(saved("xpt", [1.0], "BEST12.")) == [1]
    assert cells(saved("xpt", ["a"], "$8.")) == ["a"]
    path = saved("xpt", [1.0], "SEX.")
    assert cells(path, "y") == [1.5]
    with pytest.raises(InputError, match=r"'x' has the format SEX.*formats.sas7bcat cannot be read"):
        column(path)


@pytest.mark.parametrize(
    "frequency", ["Y", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "min", "s", "ms"]
)
def test_periods_are_dates_and_have_the_labels_of_pandas(tmp_path, frequency):
    periods = [pd.Period("1969-11-05 08:30", frequency), pd.Period("2020-02-29", frequency)]
    pd.DataFrame({"x": [*periods, None]}).to_parquet(path := tmp_path / "data.parquet")
    assert column(path).dtype == pl.Date
    assert cells(path, kind="label") == [*map(str, periods), None]


@pytest.mark.parametrize("closed", ["left", "right", "both", "neither"])
def test_intervals_are_categories_or_dates(tmp_path, closed):
    ages = pd.IntervalIndex.from_tuples([(0, 17.5), (18, 65), None], closed)
    stays = pd.interval_range(pd.Timestamp("2020-01-01"), periods=3, closed=closed)
    pd.DataFrame({"x": ages, "stay": stays}).to_parquet(path := tmp_path / "data.parquet")
    assert cells(path) == cells(path, kind="label") == [*map(str, ages[:2]), None]
    assert column(path, "stay").dtype == pl.Datetime
    assert cells(path, "stay", "label") == list(map(str, stays))


@pytest.mark.parametrize("stored", [pa.uuid(), pa.binary(16), pa.binary()], ids=str)
def test_a_uuid_is_a_label(tmp_path, stored):
    ids = [UUID(int=1), UUID("c6356349-3179-4bfa-a987-b6abf6886c3c")]
    table = pa.table({"x": pa.array([*(one.bytes for one in ids), None], stored)})
    table = table.append_column("other", pa.array([b"sixteen letters.", "Zürich".encode(), b"\xff\x00"]))
    pq.write_table(table, path := tmp_path / "data.parquet")
    assert cells(path) == cells(path, kind="label") == [*map(str, ids), None]
    assert cells(path, "other") == ["sixteen letters.", "Zürich", "0xff00"]
