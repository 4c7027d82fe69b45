import warnings

import numpy as np
import pandas as pd
import pytest

from kinlasso import TransferRegressor
from kinlasso._errors import DataWarning

N = 90


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.integers(30, 81, N), "z": rng.normal(size=N)}, dtype=float)
    frame["smoker"], frame["site"] = rng.integers(0, 2, N), np.repeat(["a", "b", "c"], N // 3)
    return frame.assign(y=2 * frame.z + rng.normal(size=N))


def messages(frame):
    model = TransferRegressor("pooled", params={"lambda_pool": 0.1})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        model.fit(frame.drop(columns=["y", "site"]), frame.y, frame.site)
    return [str(one.message) for one in caught if one.category is DataWarning]


@pytest.mark.parametrize(
    ("column", "code"),
    [("age", -9999), ("age", 999), ("age", -9), ("age", -1), ("z", -99), ("smoker", 9), ("y", -999)],
)
def test_a_code_for_missing_is_named_with_its_flag(table, column, code):
    table.loc[[3, 40], column] = code
    (message,) = messages(table)
    assert f"{code} in {column if column == 'y' else repr(column)} (2 cells)" in message
    assert f"--na {code}." in message


def test_codes_share_one_warning(table):
    table.loc[:2, "age"], table.loc[3, "age"], table.loc[50:, "z"] = 999, 998, -9999
    (message,) = messages(table)
    assert "--na 998 --na 999 --na -9999" in message


@pytest.mark.parametrize(("column", "value"), [("z", 999), ("z", -70.5), ("age", 6300), ("y", 1234)])
def test_an_outlying_cell_is_named(table, column, value):
    table.loc[17, column] = value
    (message,) = messages(table)
    assert f"{value} in {column if column == 'y' else repr(column)} at row 17" in message


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", np.arange(1, N + 1)),
        ("n", np.random.default_rng(0).permutation(N) + 1000),
        ("in_site", np.tile(np.arange(N // 3), 3)),
        ("PatientID", np.repeat(np.arange(N // 3) ** 2, 3)),
    ],
)
def test_an_identifier_is_named(table, name, values):
    (message,) = messages(table.assign(**{name: values}))
    assert f"features: {name!r}." in message
    assert "--drop" in message


@pytest.mark.parametrize("factor", [88, 1 / 88])
def test_a_column_in_other_units_in_one_task_is_named(table, factor):
    table.loc[table.site == "b", "age"] *= factor
    (message,) = messages(table)
    assert "other units in one task: 'age' in 'b'" in message


def test_ordinary_columns_get_no_warning(table):
    rng = np.random.default_rng(1)
    columns = {
        "old": np.r_[99, 98, 99, rng.integers(60, 98, N - 3)],
        "sign": rng.integers(-1, 2, N),
        "score": rng.integers(0, 10, N),
        "rare": np.eye(N)[0],
        "dose": 99 * rng.integers(0, 2, N),
        "lipid": rng.integers(100, 300, N),
    }
    columns |= {f"skewed{j}": rng.lognormal(0, 1.5, N) for j in range(200)}
    columns |= {f"count{j}": rng.negative_binomial(0.5, 0.1, N) for j in range(200)}
    columns |= {f"rank{j}": rng.permutation(N) for j in range(5)}
    assert messages(pd.concat([table, pd.DataFrame(columns)], axis=1)) == []
