"""What one command learns of a table holds in the others, and in Python."""

import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from kinlasso import TransferRegressor, compare, load
from kinlasso._cli import app
from kinlasso._errors import DataWarning, InputError

FIT = "fit data.csv --strategy pooled --set lambda_pool=0.01 --cv 2 -o new.kin"
SETTINGS = {"params": {"lambda_pool": 0.01}, "cv": 2}


def run(command, code=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def fit(frame, flags="--y y", code=0):
    frame.to_csv("data.csv", index=False)
    return run(f"{FIT} {flags}", code).stderr


def warnings_of(function, *arguments, **keywords):
    with warnings.catch_warnings(record=True, action="always") as caught:
        function(*arguments, **keywords)
    return [str(one.message) for one in caught if issubclass(one.category, DataWarning)]


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.integers(30, 80, 60), "b": rng.normal(size=60)})
    return frame.assign(y=frame.age / 10 + frame.b + rng.uniform(2, 3, 60))


@pytest.mark.filterwarnings("ignore:Filled")
@pytest.mark.parametrize(
    "container", [pd.DataFrame, pd.DataFrame.convert_dtypes, pl.from_pandas, pa.Table.from_pandas]
)
def test_a_loaded_model_applies_its_codes_in_python(data, container):
    data = data.assign(sex=["f", "m", "Refused"] * 20).set_axis(np.arange(60)[::-1])
    data.loc[:2, "age"] = -9999
    fit(data, "--y y --na -9999 --na refused")
    expected = pd.read_csv(io.StringIO(run("predict new.kin data.csv").stdout)).prediction
    assert expected.min() > 0
    assert_allclose(load("new.kin").predict(container(data)), expected)
    assert data.age.min() == -9999


@pytest.mark.filterwarnings("ignore:Filled")
@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_codes_are_applied_to_columns_without_names(data, container):
    fit(data, "--y y --na -9999")
    model = load("new.kin")
    assert_allclose(model.predict(container([[-9999, 1]])), model.predict(pd.DataFrame([[np.nan, 1]])))


def test_codes_at_predict_add_to_the_models(data):
    fit(data, "--y y --na -9999")
    pd.DataFrame({"age": [-9999, 777, None], "b": 0}).to_csv("new.csv", index=False)
    found = pd.read_csv(io.StringIO(run("predict new.kin new.csv --na 777").stdout)).prediction
    assert_allclose(found, found[2])


@pytest.mark.filterwarnings("ignore:Filled")
@pytest.mark.parametrize(("age", "empty"), [(-9999, True), (99999999, True), (99, False), (555, False)])
def test_a_code_that_is_new_at_predict(data, age, empty):
    fit(data)
    data.assign(age=data.age.mask(data.index == 3, age)).to_csv("new.csv", index=False)
    found = pd.read_csv(io.StringIO(run("predict new.kin new.csv").stdout)).prediction[3]
    assert found == pytest.approx(
        load("new.kin").predict(pd.DataFrame([[np.nan if empty else age, data.b[3]]]))[0]
    )


def test_the_report_of_proportions(data):
    fit(data.assign(y=data.y.round() / 20, n=20), "--y y --weight n --family binomial")
    run("report new.kin -o page.html")
    assert "the log odds of success" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("time", "event", "refused"),
    [
        ("time", "status", True),
        ("OS_MONTHS", "OS_STATUS", True),
        ("relapse_days", "relapse_event", True),
        ("futime", "vital_status", True),
        ("days", "smoking_status", False),
        ("weight", "status", False),
    ],
)
def test_an_event_left_among_the_features(data, time, event, refused):
    frame = data.rename(columns={"y": time}).assign(**{event: [1, 2] * 30})
    assert ("the status as --event" in fit(frame, f"--y {time}", 2 * refused)) == refused
    assert "Warning" not in fit(frame, f"--y {time} --as-is {event}")


def test_compare_tells_each_kind_of_suspect_once_and_of_all_rows(data):
    X = data[["age", "b"]].assign(age=data.age.mask(data.index < 5, -9999), id=range(60))
    expected = warnings_of(TransferRegressor("pooled", **SETTINGS).fit, X, data.y)
    assert len(expected) == 3
    assert warnings_of(compare, X, data.y, strategies=["pooled"], **SETTINGS) == expected


def test_the_years_of_a_panel_are_no_identifier(data):
    assert "Warning" not in fit(data.assign(year=range(1960, 2020)))
    assert "Left out column 'no'" in fit(data.assign(no=range(1960, 2020)))


def test_default_labels_meet_a_frame_that_lost_its_first_column(data):
    plain = pd.DataFrame(data[["age", "b"]].to_numpy())
    shifted = plain.set_axis([1, 2], axis=1)
    for fitted, given in (plain, shifted), (shifted, plain):
        model = TransferRegressor("pooled", **SETTINGS).fit(fitted, data.y)
        with pytest.warns(DataWarning, match="matched in order"):
            assert_allclose(model.predict(given), model.predict(fitted))
    with pytest.raises(InputError, match="missing"):
        model.predict(plain.set_axis([2, 3], axis=1))


def test_a_code_among_survival_times(data):
    frame = data.assign(y=data.y.mask(data.index < 4, 9999), status=[0, 1] * 30)
    assert "9999 in 'time' (4 cells)" in fit(frame, "--y y --event status")
    assert load("new.kin").event_times_.max() < 20
