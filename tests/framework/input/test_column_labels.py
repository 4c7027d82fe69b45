"""Frames whose column labels are not strings."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from kinlasso import TransferRegressor, load
from kinlasso._errors import InputError

LABELS = {
    "integers": [30, 10, 20],
    "positions in another order": [2, 0, 1],
    "default": [0, 1, 2],
    "floats": [0.5, 2.0, 1.5],
    "tuples": pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
    "timestamps": pd.date_range("2020-01-30", periods=3),
    "mixed": ["a", 0, 2.5],
}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 3))
Y = X @ [3, -2, 1] + 0.1 * RNG.normal(size=40)
TASK = np.arange(40) % 2


def estimator(**settings):
    return TransferRegressor("separate", params={"lambda_task": 0.3}, **settings)


def copies(model, folder):
    model.save(folder / "model.kin")
    return model, load(folder / "model.kin"), pickle.loads(pickle.dumps(model))


@pytest.fixture(params=LABELS.values(), ids=LABELS)
def frame(request):
    return pd.DataFrame(X, columns=request.param)


def test_columns_are_matched_by_label(frame, tmp_path):
    expected = estimator().fit(X, Y).predict(X)
    for model in copies(estimator().fit(frame, Y), tmp_path):
        assert not hasattr(model, "feature_names_in_")
        assert_allclose(model.predict(frame.iloc[:, ::-1]), expected)
        assert_allclose(model.predict(X), expected)
        with pytest.raises(InputError, match="missing"):
            model.predict(frame.iloc[:, [2, 1, 1]].set_axis([*frame.columns[:0:-1], 99], axis=1))


@pytest.mark.parametrize(
    "settings",
    [
        lambda a, b, c: {"forced": b},
        lambda a, b, c: {"forced": [a, c]},
        lambda a, b, c: {"penalty_weights": {b: np.inf}},
        lambda a, b, c: {"penalty_weights": pd.Series([0.0, 1, 5], index=[c, a, b])},
        lambda a, b, c: {"penalty": "group", "feature_groups": {"g": [a, c], "h": b}},
        lambda a, b, c: {"penalty": "group", "feature_groups": pd.Series(list("ghg"), index=[c, b, a])},
    ],
)
def test_arguments_name_features_by_label(frame, settings, tmp_path):
    expected = estimator(**settings(*"abc")).fit(pd.DataFrame(X, columns=list("abc")), Y).coef_
    for model in copies(estimator(**settings(*frame.columns)).fit(frame, Y), tmp_path):
        assert_allclose(clone(model).fit(frame, Y).coef_, expected)


@pytest.mark.parametrize("key", [1, "x1"])
def test_what_is_no_label_stays_a_position(key):
    model = estimator(penalty_weights={key: np.inf}).fit(pd.DataFrame(X, columns=[30, 10, 20]), Y)
    assert (model.coef_[0] == 0).tolist() == [False, True, False]


def test_pretrained_is_matched_by_label(frame):
    lender = estimator().fit(frame, Y)
    for given in lender, dict(zip(frame.columns, lender.pooled_coef_, strict=True)):
        model = TransferRegressor("offset", pretrained=given, cv=2).fit(frame.iloc[:, ::-1], Y)
        assert_allclose(model.pooled_coef_, lender.pooled_coef_[::-1])


def test_the_task_column_is_found_by_label(frame, tmp_path):
    frame.iloc[:, 1] = TASK
    expected = estimator().fit(X[:, ::2], Y, TASK).predict(X[:, ::2], TASK)
    for model in copies(estimator(task_column=frame.columns[1]).fit(frame, Y), tmp_path):
        assert not hasattr(model, "feature_names_in_")
        assert_allclose(model.predict(frame.iloc[:, [1, 2, 0]]), expected)
        assert_allclose(model.predict(frame.to_numpy()), expected)


def test_a_model_that_stored_no_labels_matches_in_order():
    values = np.c_[X[:, :1], TASK, X[:, 1:]]
    model = estimator(task_column=1).fit(values, Y)
    expected = model.predict(values)
    schema = dataclasses.replace(model._model.schema, fill=np.zeros(3), other_labels=())
    del model._task_position
    model._model = dataclasses.replace(model._model, schema=schema)
    assert_allclose(model.predict(pd.DataFrame(values, columns=[1, 3, 2, 0])), expected)


@pytest.mark.parametrize(
    ("at_fit", "later"), [([0, 1, 2], list("cba")), (list("abc"), [30, 10, 20]), ([0, 1, 0], [0, 1, 0])]
)
def test_frames_without_labels_to_compare_match_in_order(at_fit, later):
    model = estimator().fit(pd.DataFrame(X, columns=at_fit), Y)
    assert_allclose(model.predict(pd.DataFrame(X, columns=later)), model.predict(X))


def test_the_labels_of_y_are_its_tasks():
    y = pd.DataFrame({20: Y, 10: -Y})
    model = estimator().fit(X, y)
    assert model.tasks_.tolist() == [20, 10]
    assert model.score(X, y[[10, 20]]) == model.score(X, y) > 0.5
