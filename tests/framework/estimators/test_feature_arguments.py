"""How `forced` and `max_features` are given, checked and stored."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kinlasso import TransferClassifier, TransferRegressor, compare, load
from kinlasso.plugin import InputError
from samples import related

numbers, y, task = related()
X = pd.DataFrame(numbers[:, :3], columns=["age", "dose", "bmi"]).assign(ward=np.resize(list("abcab"), len(y)))
NOTHING_ELSE = {"lambda_task": 1e3}


@pytest.mark.parametrize(
    ("forced", "expected"),
    [
        ("dose", ["dose"]),
        (0, ["age"]),
        (np.array([2, 0]), ["age", "bmi"]),
        (pd.Index(["bmi"]), ["bmi"]),
        (("ward=b", 1), ["dose", "ward=b"]),
        ([], []),
    ],
)
def test_features_are_forced_by_name_or_position(forced, expected, tmp_path):
    model = TransferRegressor("separate", params=NOTHING_ELSE, forced=forced).fit(X, y, task)
    assert model.coef_names_[model.coef_.any(axis=0)].tolist() == expected
    model.save(tmp_path / "model.kin")
    assert_array_equal(load(tmp_path / "model.kin").fit(X, y, task).coef_, model.coef_)


def test_a_text_column_is_forced_whole():
    model = TransferRegressor("separate", params=NOTHING_ELSE, forced="ward", tol=1e-12).fit(X, y, task)
    means = pd.Series(y).groupby([task, X.ward]).transform("mean")
    assert model.predict(X, task) == pytest.approx(means, abs=1e-4)


def test_a_numpy_integer_caps_the_features_and_is_stored(tmp_path):
    model = TransferClassifier("separate", params={"lambda_task": 1e-3}, max_features=np.int64(2))
    assert model.fit(numbers, y > np.median(y), task).coef_.any(axis=0).sum() == 2
    model.save(tmp_path / "model.kin")
    assert load(tmp_path / "model.kin").max_features == 2


def test_compare_takes_them():
    plain, forced = (
        compare(numbers, y, task, ["separate"], cv=2, params=NOTHING_ELSE, **more).error["separate"]
        for more in ({}, {"forced": range(8), "max_features": 8})
    )
    assert forced < 0.7 * plain


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"max_features": bad}, "max_features must be") for bad in (0, -1, True, 2.0, "few", [2])),
        *(({"forced": bad}, "forced must be") for bad in (True, np.ones(4, bool), {"age": 1})),
        *(({"forced": bad}, "forced names the unknown feature") for bad in ([1.0], [[0]])),
        ({"forced": "ag"}, "unknown feature 'ag'. The nearest is 'age'"),
        ({"forced": 4}, "unknown feature 4"),
        ({"forced": "age", "penalty_weights": {"age": np.inf}}, "'age', which an infinite weight"),
        ({"forced": "ward", "penalty_weights": {"age": 0}, "max_features": 1}, "2 columns .* 'age', 'ward'"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        TransferRegressor(**settings).fit(X, y, task)


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_column_that_is_left_out_cannot_be_forced():
    with pytest.raises(InputError, match="'id', a column that is left out"):
        TransferRegressor(forced="id").fit(X.assign(id=[f"p{i}" for i in range(len(y))]), y, task)
