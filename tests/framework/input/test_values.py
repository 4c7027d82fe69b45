"""Empty cells, labels, durations and times of day, in the containers that hold them."""

import dataclasses
import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kinlasso import TransferClassifier, TransferRegressor, load
from kinlasso._errors import DataWarning, InputError
from kinlasso._input.labels import as_vector, factorise, places
from kinlasso._input.learning import learn_schema
from kinlasso._input.schema import Schema
from kinlasso._input.values import as_array

DAY = dt.date(2020, 1, 31)
X = np.random.default_rng(0).normal(size=(12, 2))
Y = X[:, 0] + np.arange(12) % 2
FIXED = {"strategy": "separate", "params": {"lambda_task": 0.1}}


def labels(values):
    found, codes = factorise(as_vector(values, "task", len(values)))
    return [None if code < 0 else found[code] for code in codes]


def encode(X):
    return learn_schema(X).encode(X)[0]


HOLES = [
    *(pd.array([7, None], dtype) for dtype in ("Int64", "Float32", "int64[pyarrow]", "category")),
    *([7, hole] for hole in (pd.NA, pd.NaT, np.datetime64("NaT"), np.timedelta64("NaT"), np.ma.masked)),
    [Decimal(7), Decimal("NaN")],
    pa.array([7, None]),
    pa.array([7, None]).dictionary_encode(),
    list(pa.array([7, None])),
    pa.chunked_array([[7], [None]], pa.int8()),
    pl.Series([7, None], dtype=pl.Int128),
    pd.Index([7, None], "Int64"),
    np.ma.array([7, 8], mask=[0, 1]),
]


@pytest.mark.parametrize("values", HOLES)
def test_every_hole_is_empty(values):
    assert labels(values) == [7, None]
    with pytest.raises(InputError, match="sample_weight has an empty cell"):
        TransferRegressor(**FIXED).fit(X[:2], Y[:2], sample_weight=values)


@pytest.mark.parametrize(
    "holed",
    [
        lambda words: pd.Series([*words[:-1], None], dtype="string").values,
        lambda words: pd.Categorical([*words[:-1], None]),
        lambda words: pa.array([*words[:-1], None]),
        lambda words: np.ma.array(words, mask=np.arange(12) == 11),
    ],
)
def test_a_row_with_a_hole_is_left_out(holed):
    words = ["a", "b"] * 6
    with pytest.warns(DataWarning, match="1 row with an empty task"):
        model = TransferRegressor(**FIXED).fit(X, Y, holed(words))
    assert_allclose(model.coef_, TransferRegressor(**FIXED).fit(X[:-1], Y[:-1], words[:-1]).coef_)
    with pytest.warns(DataWarning, match="1 row with an empty y"):
        assert TransferClassifier(**FIXED).fit(X, holed(words)).classes_.tolist() == ["a", "b"]


@pytest.mark.parametrize("hole", [pd.NA, pd.NaT, Decimal("NaN"), np.ma.masked])
def test_a_hole_among_features_is_filled_in_a_frame_and_refused_in_an_array(hole):
    column = np.fromiter([1, hole, 3], object)
    with pytest.warns(DataWarning, match="Filled 1"):
        assert encode(pd.DataFrame({"a": column})).tolist() == [[1], [2], [3]]
    for array in column[:, None], np.ma.array([[1], [2]], mask=[[0], [1]]):
        with pytest.raises(InputError, match="NaN in column 'x0', first in row 1"):
            encode(array)


@pytest.mark.parametrize(
    ("label", "containers"),
    [
        (
            "2020-01-31",
            [
                *([day] for day in (DAY, dt.datetime(2020, 1, 31), pd.Timestamp(DAY), pd.Period(DAY, "D"))),
                *(np.array([DAY], f"M8[{unit}]") for unit in ("D", "h", "s", "us", "ns")),
                *(kind([DAY]) for kind in (pl.Series, pa.array, pd.to_datetime)),
                pd.Categorical(pd.to_datetime([DAY])),
                pd.Series([DAY], dtype="date32[pyarrow]"),
            ],
        ),
        ("9999-12-31", [[dt.date.max], np.array([dt.date.max], "M8[D]")]),
        (
            "2020-01-31 00:00:00+01:00",
            [
                kind(pd.Series([pd.Timestamp(DAY, tz="Europe/Paris")]))
                for kind in (pd.Series, pl.from_pandas, pa.array)
            ],
        ),
        (1.5, [kind([Decimal("1.50")]) for kind in (list, pd.Series, pl.Series, pa.array)]),
        (
            0.1,
            [
                np.float32([0.1]),
                pl.Series([0.1, None], dtype=pl.Float32),
                pd.array([0.1, None], "Float32"),
                pa.array([0.1, None], pa.float32()),
            ],
        ),
        (2**63 + 1, [pa.array([2**63 + 1, None], pa.uint64()), pd.array([2**63 + 1, None], "UInt64")]),
    ],
)
def test_one_value_is_one_label(label, containers):
    assert [labels(values)[0] for values in containers] == [label] * len(containers)


@pytest.mark.parametrize(
    "distinct",
    [
        ["007", "7", 7, "NA", "1.5", "1.50"],
        [Decimal("0.1"), Decimal("0.1000000000000000000001")],
        np.array([0, 1], "M8[ns]"),
        [2**63, 2**63 + 1, -1],
    ],
)
def test_distinct_labels_stay_apart(distinct, tmp_path):
    task = [distinct[k % len(distinct)] for k in range(12)]
    y = np.arange(12) % len(distinct)
    TransferRegressor(**FIXED).fit(X, y, task).save(tmp_path / "model.kin")
    model = load(tmp_path / "model.kin")
    assert len(set(model.tasks_)) == len(distinct)
    assert_allclose(model.predict(X, task), y, atol=1e-9)


@pytest.mark.parametrize(
    ("wanted", "known", "place"),
    [
        ("1.50", [1, 1.5], 1),
        (1.5, ["a", "1.50"], 1),
        ("1.5", ["2", "1.50"], 1),
        ("true", [False, True], 1),
        ("2020-01-31T00:00:00.000", ["a", "2020-01-31"], 1),
        ("2020-01-30T23:00:00Z", ["2020-01-31 00:00:00+01:00"], 0),
        ("007", [7], None),
        (7, ["007"], None),
        ("250.00", ["250.0", "V10"], None),
        (1.1, ["1.10", "1.100"], None),
        ("2020-13-45", ["2020-01-31"], None),
    ],
)
def test_a_label_finds_its_value_in_another_spelling(wanted, known, place):
    assert places([wanted], known) == [place]


@pytest.mark.parametrize(
    ("task", "released"),
    [
        (np.array([0, 1], "M8[ns]"), ("1970-01-01T00:00:00.000000000", "1970-01-01T00:00:00.000000001")),
        (np.array([0, 1], "M8[M]"), ("1970-01", "1970-02")),
        (np.array([0, 1], "M8[Y]"), ("1970", "1971")),
        (pd.to_datetime([0, 1], unit="D"), ("1970-01-01 00:00:00", "1970-01-02 00:00:00")),
        ([Decimal("1.50"), Decimal("2.00")], ("1.50", "2.00")),
        (np.float32([0.1, 0.2]), (0.10000000149011612, 0.20000000298023224)),
        (np.array([1, 36], "m8[h]"), ("1:00:00", "1 day, 12:00:00")),
        (np.array([0, 36], "m8[h]").astype("m8[ns]"), (0, 36 * 3600 * 10**9)),
    ],
)
def test_a_model_with_the_spellings_of_release_0_1_finds_its_tasks(task, released):
    model = TransferRegressor(**FIXED).fit(X, Y, np.arange(12) % 2)
    expected = model.predict(X[:2], [0, 1])
    model._model = dataclasses.replace(model._model, tasks=released)
    assert_allclose(model.predict(X[:2], task), expected)
    assert_allclose(model.predict(X[1:2], task[1]), expected[1])


def test_dates_and_decimals_name_tasks_in_arguments_and_are_classes(tmp_path):
    days = np.array([DAY, dt.date(2021, 1, 1)] * 6, "M8[ns]")
    model = TransferClassifier("separate", params={"lambda_task": {days[0]: 0.1}}, target=DAY)
    model.fit(X, [Decimal("1.50")] * 6 + [Decimal("2.50")] * 6, days).save(tmp_path / "model.kin")
    model = load(tmp_path / "model.kin")
    assert model.classes_.tolist() == [1.5, 2.5]
    assert (model.target, model.params) == ("2020-01-31", {"lambda_task": {"2020-01-31": 0.1}})


def test_a_level_is_found_in_another_spelling():
    levels = {"dose": ("1.50", "none"), "day": ("2020-01-31 00:00:00", "never")}
    schema = Schema(("dose", "day"), True, levels, np.zeros(4))
    assert schema.encode(pl.DataFrame({"dose": [Decimal("1.5")], "day": [DAY]}))[0].tolist() == [[1, 0, 1, 0]]


SPANS = [dt.timedelta(hours=36), None, dt.timedelta(hours=12)]


@pytest.mark.parametrize(
    "spans",
    [
        *(np.array(SPANS, f"m8[{unit}]") for unit in ("h", "s", "ns")),
        *(pd.Series(SPANS, dtype=dtype) for dtype in (None, object, "duration[ms][pyarrow]")),
        pl.Series(SPANS),
        pa.array(SPANS),
    ],
)
def test_durations_are_days(spans):
    assert_array_equal(as_vector(spans, "y", 3).astype(float), [1.5, np.nan, 0.5])
    kind = {"polars": pl.DataFrame, "pyarrow": pa.table}.get(
        type(spans).__module__.split(".")[0], pd.DataFrame
    )
    with pytest.warns(DataWarning, match="Filled 1"):
        assert encode(kind({"stay": spans})).tolist() == [[1.5], [1], [0.5]]


def test_durations_of_any_shape_and_unit():
    assert as_array(np.array([[1], [2]], "m8[Y]")).tolist() == [[365.2425], [730.485]]
    assert as_array([[np.timedelta64(1, "W"), 1]]).tolist() == [[7, 1]]
    assert encode(np.array([[12], [24]], "m8[h]")).tolist() == [[0.5], [1]]


@pytest.mark.parametrize(
    ("kind", "times"),
    [
        *((kind, [dt.time(8, 30), dt.time(9)]) for kind in (pd.DataFrame, pl.DataFrame, pa.table)),
        (pd.DataFrame, ["08:30", "23:59"]),
        (pd.DataFrame, ["8:30:15 PM", "1:05 a.m."]),
    ],
)
def test_times_of_day_are_left_out(kind, times):
    with pytest.warns(DataWarning, match="Left out column 'at'.*times"):
        assert learn_schema(kind({"at": times * 6, "x": Y})).names == ("x",)


@pytest.mark.parametrize(
    ("frame", "levels"),
    [
        (pd.DataFrame({"c": ["1:20", "1:40"] * 3}), ("1:20", "1:40")),
        (pd.DataFrame({"c": pd.Categorical([1, 2, None] * 3)}), ("1", "2")),
        (pa.table({"c": pa.array([1, 2, None] * 3).dictionary_encode()}), ("1", "2")),
        (
            pa.table({"c": pa.array([1, 2, None] * 3).dictionary_encode()}).to_pandas(
                types_mapper=pd.ArrowDtype
            ),
            ("1", "2"),
        ),
    ],
)
def test_titres_and_integer_categories_are_levels(frame, levels):
    assert learn_schema(frame).levels == {"c": levels}


def test_a_large_arrow_integer_is_a_feature():
    table = pa.table({"n": [2**60 + 1, None, 2**60 + 1]})
    for frame in table, table.to_pandas(types_mapper=pd.ArrowDtype):
        with pytest.warns(DataWarning, match="Filled 1"):
            assert encode(frame).tolist() == [[2.0**60]] * 3


def test_a_long_cell_is_a_label_and_is_cut_short_in_messages():
    long = "ab1 " * 50_000
    frame = pd.DataFrame({"x": Y, "note": [long, long, "c"] * 4})
    model = TransferRegressor(**FIXED).fit(frame, Y, [long, "b"] * 6)
    assert model.tasks_.tolist() == [long, "b"]
    with pytest.raises(InputError, match="not seen") as error:
        model.predict(frame, long + "c")
    assert len(str(error.value)) < 600


def test_too_many_classes_for_the_rows_are_refused():
    with pytest.raises(InputError, match="300,000,000 rows × classes; the limit is 100,000,000"):
        TransferClassifier().fit(np.zeros((30_000, 1)), np.arange(30_000) % 10_000)
