"""What all multi-task strategies promise, whatever their objective."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from kinlasso import TransferClassifier, TransferRegressor, compare
from kinlasso.plugin import InputError
from kinlasso_plugins.strategies.joint import JOINT as MULTI_TASK

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 4)) * (RNG.random((60, 4)) < 0.7)
TASK = np.arange(60) % 3
WIDE = X @ np.array([[2, 1, 0, 0], [1.5, 1, 0, 1], [1, 0.4, 0, 0]]).T + RNG.normal(size=(60, 3)) * [0.3, 1, 1]
Y = WIDE[np.arange(60), TASK]
OVERLAPPING = {"first": [0, 1], "second": [1, 2]}
JOINT = [name for name, strategy in MULTI_TASK.items() if strategy.joint]
# Coordinate descent takes seconds to compile for each further penalty.
EACH = [
    "gamtl",
    "amtl",
    *(pytest.param(name, marks=pytest.mark.full) for name in ("mtrl", "mtfl", "data-shared")),
]


def model(name, **settings):
    split = [(np.arange(42), np.arange(42, 60))]
    defaults = {"cv": split, "feature_groups": OVERLAPPING}
    return TransferRegressor(name, **defaults | settings)


@pytest.mark.parametrize("name", EACH)
def test_predictions_follow_the_units_of_y(name):
    plain, scaled = (model(name).fit(X, y, TASK).predict(X, TASK) for y in (Y, 1e6 * Y + 5))
    assert np.mean((plain - Y) ** 2) < Y.var() / 3
    assert_allclose((scaled - 5) / 1e6, plain, atol=1e-4)


@pytest.mark.parametrize("name", EACH)
def test_the_units_of_one_outcome_change_no_other(name):
    wide = np.where(np.random.default_rng(1).random(WIDE.shape) < 0.2, np.nan, WIDE)
    plain, scaled = (model(name).fit(X, y).predict(X) for y in (wide, wide * [1, 1000, 1]))
    assert_allclose(scaled / [1, 1000, 1], plain, atol=1e-4)


@pytest.mark.parametrize("name", EACH)
def test_sparse_weighted_rows_are_as_dense_repeated_ones(name):
    weight = 1 + np.arange(60) // 7 % 2
    rows = np.repeat(np.arange(60), weight)
    split = [(np.flatnonzero(rows < 42), np.flatnonzero(rows >= 42))]
    weighted = model(name, feature_groups=None).fit(sparse.csr_array(X), Y, TASK, sample_weight=weight)
    repeated = model(name, feature_groups=None, cv=split).fit(X[rows], Y[rows], TASK[rows])
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-3)


@pytest.mark.parametrize("name", EACH)
def test_a_task_of_one_row_and_a_constant_one_do_no_harm(name):
    task = np.r_[TASK[:-1], 3]  # The last task is empty in the training fold.
    found = model(name).fit(X, np.where(task == 2, 7, Y), task).predict(X, task)
    assert np.mean((found - Y)[task == 0] ** 2) < Y[task == 0].var() / 2
    assert_allclose(found[-1], Y[-1])


@pytest.mark.full
def test_compare_takes_them_by_name():
    params = {"lambda_links": 0.3, "lambda_pull": 0.5, "lambda_task": 0.05}
    params |= {"trace_ratio": 1, "clusters": 2, "task_ratio": 1}
    names = [name for name in MULTI_TASK if name not in ("amtl", "mt-sgl")]
    errors = compare(X, Y, TASK, names, cv=2, params=params, solver="fista", tol=1e-4).error
    assert errors.keys() == set(names)
    assert max(errors.values()) < Y.var() / 2


@pytest.mark.parametrize("name", JOINT)
@pytest.mark.parametrize(
    ("settings", "message"),
    [({"pretrained": {"x0": 1.0}}, "no pooled stage"), ({"sources": [0, 1]}, "also name the target")],
)
def test_what_no_joint_fit_can_do_is_refused(name, settings, message):
    with pytest.raises(InputError, match=message):
        model(name, **settings).fit(X, Y, TASK)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("gamtl", {"relax": True}, "cannot relax"),
        ("gamtl", {"penalty": "multitask"}, "one at a time"),
        ("gamtl", {"params": {"rounds": 0}}, "whole number"),
        ("gamtl", {"params": {"lambda_task": np.inf}}, "must be finite"),
        ("gamtl", {"params": {"lambda_pull": {0: 1.0}}}, "cannot differ by task"),
        ("amtl", {"params": {"lambda_task": 0.1}}, "fixes lambda_task at 0"),
        ("mtrl", {"penalty": "group"}, "penalty of its own"),
        ("mtrl", {"penalty_weights": [1, 1, 1, 2]}, "no penalty_weights"),
        ("mtrl", {"params": {"trace_ratio": 2}}, "at most 1"),
        ("mtfl", {"params": {"clusters": 1.5}}, "whole number"),
        ("data-shared", {"params": {"task_ratio": 0}}, "above 0"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(name, settings, message):
    with pytest.raises(InputError, match=message):
        model(name, **settings).fit(X, Y, TASK)


@pytest.mark.parametrize("name", ["gamtl", "amtl", "mtrl", "mtfl", "data-shared"])
def test_three_classes_are_refused(name):
    with pytest.raises(InputError, match="more than two classes"):
        TransferClassifier(name).fit(X, np.digitize(Y, [-1, 1]), TASK)
